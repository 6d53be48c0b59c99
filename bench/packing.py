"""`pack` beside zarr-python, reading what it wrote, and packing at scale."""

import os
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from harness import BINARY, CORPORA, ROUNDS, compare, index_folder, mean_ms, mounted, shardfs
from store import FOCK_DATASETS, fock_store, many_store, save_array

SUBSET = ("--where", "hash(calc_id) < 0.5")


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def offsets_of(name: str) -> str:
    """The name of the offsets that would cut an array into calculations."""
    if name.startswith("atom_"):
        return "atom_offsets"
    return name.replace("occ_", "eps_").removesuffix("_index").removesuffix("_value") + "_offsets"


def pack_in_python(dataset: Path, chosen: set[str], to: Path) -> None:
    """Read each chosen calculation and write them as one shard, with the codecs of the real writer.

    It keeps arrays open and offsets in memory, so it does less work than the real reader.
    """
    pieces: dict[str, list[NDArray[Any]]] = defaultdict(list)
    lists: dict[str, list[str]] = defaultdict(list)
    for shard in sorted(dataset.glob("*.zarr")):
        group = zarr.open_group(shard, mode="r")
        attrs: dict[str, Any] = group.attrs.asdict()
        arrays = dict(group.arrays())
        offsets = {name: np.asarray(arrays.pop(name)).tolist() for name in list(arrays) if name.endswith("_offsets")}
        for row in (row for row, name in enumerate(attrs["calc_id"]) if name in chosen):
            for key in ("calc_id", "rel_path", "hftyp"):
                lists[key].append(attrs[key][row])
            for name, array in arrays.items():
                cuts = offsets.get(offsets_of(name), range(row + 2))
                pieces[name].append(np.asarray(array[cuts[row] : cuts[row + 1]]))
    if not lists:
        return
    group = zarr.open_group(to, mode="w", attributes=attrs | lists | {"n_calc": len(lists["calc_id"])})
    lengths = {offsets_of(name): [len(piece) for piece in parts] for name, parts in pieces.items()}
    for name in offsets:
        save_array(group, name, np.cumsum([0, *lengths[name]]))
    for name, parts in pieces.items():
        save_array(group, name, np.concatenate(parts), FOCK_DATASETS[dataset.name][3])


def pack() -> None:
    """Half of the Fock store. Python takes a minute or so, and runs once."""
    source, ours = fock_store(), []
    chosen = {Path(line).name for line in shardfs("select", *SUBSET, source).split()}
    with tempfile.TemporaryDirectory(dir=CORPORA) as scratch:
        for k in range(ROUNDS):
            start = time.perf_counter()
            shardfs("pack", *SUBSET, "--to", Path(scratch, str(k)), source)
            ours.append(time.perf_counter() - start)
        start = time.perf_counter()
        for dataset in FOCK_DATASETS:
            pack_in_python(source / "p2" / dataset, chosen, Path(scratch, "python", dataset, "shard.zarr"))
        theirs, median = time.perf_counter() - start, statistics.median(ours)
        growth = size_of(Path(scratch, "0")) / size_of(Path(scratch, "python"))
    print(
        f"pack {len(chosen)} calculations: shardfs {median:.2f} s",
        f"zarr-python {theirs:.1f} s ({theirs / median:.0f}x)",
        f"{growth:.3f} times its size",
        sep="; ",
        flush=True,
    )


def packed_read() -> None:
    """Up to 40 Fock matrices in random order, through mounts of a packed store and of its source."""
    source = fock_store()
    with tempfile.TemporaryDirectory(dir=CORPORA) as packed:
        shardfs("pack", "--to", packed, source)
        for dataset in FOCK_DATASETS:
            times = defaultdict(list)
            for _ in range(ROUNDS):
                for label, store in (("shardfs", packed), ("the original", source)):
                    with mounted(store) as point:
                        calcs = sorted((point / "p2" / dataset).iterdir())
                        order = np.random.default_rng(0).permutation(len(calcs))[:40]
                        times[label].append(mean_ms(np.load, (calcs[k] / "fock_a.npy" for k in order)))
            compare(f"packed {dataset}", times)


def pack_sample() -> None:
    """A random 100,000 of a million calculations, with the default cache."""
    source = many_store(1000)
    with tempfile.TemporaryDirectory(dir=CORPORA) as packed, index_folder() as indexes:
        start = time.perf_counter()
        env = os.environ | {"SHARDFS_CACHE_DIR": str(indexes)}
        child = subprocess.Popen([BINARY, "pack", "--sample", "100000", "--to", packed, source], env=env)
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, child.args)
        inodes = 1 + sum(1 for _ in Path(packed).rglob("*"))
    print(f"pack 100,000 of a million: {seconds:.1f} s; {inodes} inodes; peak {usage.ru_maxrss >> 10} MiB", flush=True)
