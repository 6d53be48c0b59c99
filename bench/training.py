"""Epochs through the Python package, as a training loop reads them."""

import os
import sqlite3
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyscf import gto

import shardfs
import shardfs.torch
from harness import BINARY, ROUNDS, compare, corpus, mean_ms
from matrices import BATCH_SIZES, Peers, threaded_ms
from published import write_qh9
from store import fock_store

os.environ["SHARDFS_BINARY"] = str(BINARY)

MOLECULES, BATCH_SIZE, SHELLS, WIDTH = 2048, 32, (3, 2, 1), 14
# Where def2-SVP's functions go in a block, from PySCF's order: x, y, z of a p shell become y, z, x.
HYDROGEN_PLACES = [0, 1, 5, 3, 4]
HEAVY_PLACES = [0, 1, 2, 5, 3, 4, 8, 6, 7, 9, 10, 11, 12, 13]


def feed() -> None:
    """One shuffled epoch in float32: through a mount, through the page cache, and without FUSE."""
    source = fock_store()
    routes = {"mount": shardfs.mount, "--page-cache": partial(shardfs.mount, page_cache=True), "open": shardfs.open}
    for dataset, size in BATCH_SIZES.items():
        peers, times = Peers(source / "p2" / dataset), defaultdict(list)
        order = np.random.RandomState(0).permutation(len(peers.names)).tolist()
        first = peers.tensorstore(order[0], float32=True).ravel()
        flags: dict[str, Any] = {"dataset": dataset, "only": "fock_a.npy", "float32": True, "batch_size": size}
        for _ in range(ROUNDS):
            for label, route in routes.items():
                with route(f"store={source}", epochs=1, **flags) as root:  # type: ignore[operator]
                    epoch, start = root / "batches/store/seed_0", time.perf_counter()
                    elements = sum(shardfs.load(batch / "fock_a.npy").size for batch in epoch.iterdir())
                    times[label].append((time.perf_counter() - start) / len(order) * 1e3)
                    assert elements == sum(n * n for _, n, _ in peers.places)
                    np.testing.assert_array_equal(shardfs.load(epoch / "000000/fock_a.npy")[: first.size], first)
            times["TensorStore from threads"].append(threaded_ms(partial(peers.tensorstore, float32=True), order))
        compare(f"feed {dataset}", times, ours=list(routes))


def _write_molecules(folder: Path) -> None:
    """Molecules of QH9's usual size. A matrix is the overlap times an energy, which passes the order check."""
    rng, rows = np.random.default_rng(0), []
    numbers = np.array([6] * 7 + [7, 8] + [1] * 9, np.int32)
    for _ in range(64):
        positions = 1.4 * rng.permutation(np.argwhere(np.ones((3, 3, 2)))) + rng.normal(0, 0.1, (len(numbers), 3))
        mol = gto.M(atom=list(zip(numbers.tolist(), positions, strict=True)), basis="def2-svp", verbose=0)
        energy = np.array(
            [-10 if shell == "1s" and symbol != "H" else -0.3 for _, symbol, shell, _ in mol.ao_labels(0)]
        )
        fock = mol.intor("int1e_ovlp", hermi=1) * np.minimum.outer(energy, energy)
        rows.append((len(numbers), numbers.tobytes(), positions.tobytes(), fock.tobytes()))
    write_qh9(folder, MOLECULES, rows)


def _blocks_from_sqlite(db: sqlite3.Connection, ids: Sequence[int]) -> list[NDArray[Any]]:
    """The diagonal and off-diagonal blocks of a batch, their masks and the edges, in vectorised NumPy."""
    members = []
    for key in ids:
        z, fock = db.execute("SELECT Z, Ham FROM data WHERE id = ?", [key]).fetchone()
        numbers = np.frombuffer(z, np.int32).tolist()
        places = np.array(
            [WIDTH * a + p for a, n in enumerate(numbers) for p in (HEAVY_PLACES, HYDROGEN_PLACES)[n == 1]]
        )
        atoms, is_own = len(numbers), np.eye(len(numbers), dtype=bool)
        padded, is_used = np.zeros((atoms * WIDTH, atoms * WIDTH), np.float32), np.zeros(atoms * WIDTH, bool)
        padded[np.ix_(places, places)] = np.frombuffer(fock).reshape(len(places), -1)
        is_used[places] = True
        values, masks = (
            whole.reshape(atoms, WIDTH, atoms, WIDTH).transpose(2, 0, 1, 3)
            for whole in (padded, np.outer(is_used, is_used))
        )
        members.append((values[is_own], values[~is_own], masks[is_own], masks[~is_own], np.argwhere(~is_own)))
    return [np.concatenate(column) for column in zip(*members, strict=True)]


def blocks() -> None:
    """From a file like QH9's to the padded blocks of a shuffled epoch, in one process; time for each batch."""
    source, times = corpus("qh9-molecules", _write_molecules) / "qh9.db", defaultdict(list)
    batches = np.random.RandomState(0).permutation(MOLECULES).reshape(-1, BATCH_SIZE).tolist()
    with closing(sqlite3.connect(f"file:{source}?mode=ro", uri=True)) as db:
        for _ in range(ROUNDS):
            with shardfs.open(source, with_="e3nn", float32=True, batch_size=BATCH_SIZE, epochs=1) as root:
                start = time.perf_counter()
                for batch in shardfs.torch.Batches(root / "batches/qh9/seed_0"):
                    last = shardfs.torch.blocks(batch, SHELLS)
                times["shardfs"].append((time.perf_counter() - start) / len(batches) * 1e3)
            np.testing.assert_array_equal(last.off_diagonal, _blocks_from_sqlite(db, batches[-1])[1])
            times["SQLite and NumPy"].append(mean_ms(partial(_blocks_from_sqlite, db), batches))
    compare("QH9 to blocks", times)
