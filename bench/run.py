"""Run the named benchmarks, or all. `make bench CASES=...` calls it."""

import sys
from collections.abc import Callable

import activations
import arrays
import chemistry
import matrices
import packing
import plot
import published
import remote
import scale
import single_cell
import training
import walking

CASES: dict[str, Callable[[], None]] = {
    "fock": matrices.fock,
    "fock-parallel": matrices.fock_parallel,
    "reordered": chemistry.reordered,
    "overlap": chemistry.overlap,
    "derived-memory": chemistry.memory,
    "collated": matrices.collated,
    "feed": training.feed,
    "qh9-blocks": training.blocks,
    "acts": activations.whole,
    "acts-batches": activations.batches,
    "array": arrays.whole,
    "batches": arrays.batches,
    "features": single_cell.features,
    "sparse-batches": single_cell.sparse_batches,
    "tokens": single_cell.tokens,
    "experiment": single_cell.experiment,
    "walk": walking.walk,
    "copy": walking.copy,
    "million": scale.million,
    "four-million": scale.four_million,
    "loose": scale.loose,
    "qh9": published.qh9,
    "qh9-tenfold": published.qh9_tenfold,
    "sizing": scale.sizing,
    "memory": scale.memory,
    "remote": remote.speed,
    "remote-requests": remote.requests,
    "remote-memory": remote.memory,
    "pack": packing.pack,
    "packed-read": packing.packed_read,
    "pack-sample": packing.pack_sample,
}

if __name__ == "__main__":
    if unknown := [name for name in sys.argv[1:] if name not in CASES]:
        sys.exit(f"no case {unknown[0]!r}; there are: {', '.join(CASES)}")
    for name in sys.argv[1:] or CASES:
        CASES[name]()
    plot.draw()
