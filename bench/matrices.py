"""Fock matrices through a mount, beside in-process readers."""

import json
import multiprocessing
import os
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import tensorstore as ts
import zarr
from numpy.typing import NDArray
from scipy.linalg.lapack import dtpttr, stpttr

from harness import ROUNDS, compare, mean_ms, mounted
from store import FOCK_DATASETS, fock_store

Matrix = NDArray[np.floating]
BATCH_SIZES = dict(zip(FOCK_DATASETS, (16, 4, 1), strict=True))
READERS = 8
WORKERS = 4


class Peers:
    """Readers of one dataset, with its shards open and its offsets in memory."""

    def __init__(self, folder: Path) -> None:
        self.names: list[str] = []
        self.places: list[tuple[Path, int, slice]] = []
        shards = sorted(folder.glob("*.zarr"))
        for shard in shards:
            attrs = json.loads((shard / "zarr.json").read_text())["attributes"]
            nbas = np.asarray(zarr.open_array(shard / "scalar_i", mode="r"))[:, attrs["scalar_i_cols"].index("nbas")]
            offsets = np.asarray(zarr.open_array(shard / "fock_a_offsets", mode="r")).tolist()
            self.names += attrs["calc_id"]
            self.places += [(shard, int(n), slice(*offsets[row : row + 2])) for row, n in enumerate(nbas)]
        self.arrays = {shard: zarr.open_array(shard / "fock_a", mode="r") for shard in shards}
        self.stores = {s: ts.open({"driver": "zarr3", "kvstore": f"file://{s}/fock_a"}).result() for s in shards}

    def zarr_python(self, k: int) -> Matrix:
        shard, n, span = self.places[k]
        return unpack(np.asarray(self.arrays[shard][span]), n)

    def tensorstore(self, k: int, float32: bool = False) -> Matrix:
        shard, n, span = self.places[k]
        return unpack(self.stores[shard][span].read().result(), n, float32)


def unpack(triangle: NDArray[np.int32], n: int, float32: bool = False) -> Matrix:
    """The fastest way that we know in Python: LAPACK's unpacker, then a mirror by blocks."""
    values = triangle * 1e-6
    matrix: Matrix = (stpttr(n, values.astype("f4"), uplo="L") if float32 else dtpttr(n, values, uplo="L"))[0].T
    for i in range(0, n, 128):
        j = i + 128
        matrix[i:j, i:j] += np.triu(matrix[i:j, i:j], 1).T
        matrix[j:, i:j] = matrix[i:j, j:].T
    return matrix


def fock_paths(point: Path, dataset: str, peers: Peers, order: Sequence[int]) -> list[Path]:
    paths = [point / "p2" / dataset / peers.names[k] / "fock_a.npy" for k in order]
    paths[0].parent.stat()  # the peers start with their shards open too
    return paths


def fock() -> None:
    """One reader, who takes up to 40 matrices in random order."""
    source = fock_store()
    for dataset in FOCK_DATASETS:
        peers, times = Peers(source / "p2" / dataset), defaultdict(list)
        order = np.random.default_rng(0).permutation(len(peers.names))[:40].tolist()
        for _ in range(ROUNDS):
            for label, flags in (("shardfs", []), ("--page-cache", ["--page-cache"])):
                with mounted(*flags, source) as point:
                    paths = fock_paths(point, dataset, peers, order)
                    times[label].append(mean_ms(np.load, paths))
                    np.testing.assert_array_equal(np.load(paths[0]), peers.tensorstore(order[0]))
            with mounted("--float32", source) as point:
                paths = fock_paths(point, dataset, peers, order)
                times["--float32"].append(mean_ms(np.load, paths))
                np.testing.assert_array_equal(np.load(paths[0]), peers.tensorstore(order[0]).astype(np.float32))
            times["TensorStore"].append(mean_ms(peers.tensorstore, order))
            times["zarr-python"].append(mean_ms(peers.zarr_python, order[:10]))
        compare(f"fock {dataset}", times, ours=("shardfs", "--page-cache", "--float32"))


_peers: dict[Path, Peers] = {}


def _open_peers(folder: Path) -> None:
    _peers[folder] = Peers(folder)


def _read_in_process(folder: Path, k: int) -> None:
    _peers[folder].tensorstore(k)


def _read_mounted(paths: Sequence[Path], k: int) -> None:
    np.load(paths[k])


def fock_parallel() -> None:
    """Eight processes that share out all of a dataset's matrices; wall time for each matrix."""
    source = fock_store()
    for dataset in FOCK_DATASETS:
        folder, times = source / "p2" / dataset, defaultdict(list)
        peers = Peers(folder)
        order = np.random.default_rng(0).permutation(len(peers.names)).tolist()
        with multiprocessing.get_context("spawn").Pool(READERS, _open_peers, (folder,)) as pool:

            def wall_ms(read: Callable[[int], None], keys: Sequence[int] = order) -> float:
                start = time.perf_counter()
                pool.map(read, keys, chunksize=max(1, len(keys) // (2 * READERS)))
                return (time.perf_counter() - start) / len(keys) * 1e3

            pool.map(time.sleep, [2] * READERS, chunksize=1)  # until every worker is up
            for _ in range(ROUNDS):
                with mounted(source) as point:
                    paths = fock_paths(point, dataset, peers, range(len(order)))
                    times["shardfs"].append(wall_ms(partial(_read_mounted, paths)))
                times["TensorStore"].append(wall_ms(partial(_read_in_process, folder)))
        compare(f"fock {dataset}, {READERS} readers", times)


def read_batches(epoch: Path, workers: int, worker: int) -> int:
    """Load every n-th batch, and return the number of matrices."""
    count = 0
    for batch in sorted(epoch.iterdir())[worker::workers]:
        count += len(np.load(batch / "fock_a.offsets.npy")) - 1
        np.load(batch / "fock_a.npy")
    return count


def threaded_ms(read: Callable[[int], Matrix], order: Sequence[int]) -> float:
    """Wall time for each matrix, from two threads for each core."""
    with ThreadPoolExecutor(2 * len(os.sched_getaffinity(0))) as threads:
        start = time.perf_counter()
        list(threads.map(lambda k: read(k).size, order))
        return (time.perf_counter() - start) / len(order) * 1e3


def collated() -> None:
    """One shuffled epoch of batches, by one reader and by several workers; wall time for each matrix."""
    source = fock_store()
    with multiprocessing.get_context("spawn").Pool(WORKERS) as pool:
        pool.map(time.sleep, [2] * WORKERS, chunksize=1)  # until every worker is up
        for dataset, size in BATCH_SIZES.items():
            peers, times = Peers(source / "p2" / dataset), defaultdict(list)
            order = np.random.RandomState(0).permutation(len(peers.names)).tolist()
            flags = ("--dataset", dataset, "--only", "fock_a.npy", "--batch-size", size, "--epochs", 1)
            for _ in range(ROUNDS):
                for label, workers in (("shardfs", 1), (f"{WORKERS} workers", WORKERS)):
                    with mounted(*flags, f"store={source}") as point:
                        epoch, start = point / "batches/store/seed_0", time.perf_counter()
                        count = sum(pool.map(partial(read_batches, epoch, workers), range(workers), chunksize=1))
                        times[label].append((time.perf_counter() - start) / count * 1e3)
                        first = peers.tensorstore(order[0]).ravel()
                        np.testing.assert_array_equal(np.load(epoch / "000000/fock_a.npy")[: first.size], first)
                times["TensorStore"].append(mean_ms(peers.tensorstore, order))
                times["TensorStore from threads"].append(threaded_ms(peers.tensorstore, order))
            compare(f"collated {dataset}", times)
