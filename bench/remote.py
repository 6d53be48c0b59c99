"""A store on a stand-in for the Hub: time beside TensorStore, metered requests, and memory."""

import multiprocessing
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tensorstore as ts

from harness import ROUNDS, compare, corpus, index_folder, mean_ms, mounted, shardfs
from hub import URL, serving
from matrices import Peers, fock_paths, read_batches
from scale import peak_mib
from store import FUNCTIONS_PER_ORBITAL, Molecule, fock_store, write_shard

DELAY = 0.03
THREADS = 16


def _remote_peers(folder: Path, url: str) -> Peers:
    """TensorStore keeps the index of a shard once it has it, and is spared the Hub's redirects."""
    peers, context = Peers(folder), ts.Context({"cache_pool": {"total_bytes_limit": 1 << 29}})
    for shard in peers.stores:
        spec = {"driver": "zarr3", "kvstore": f"{url}/{shard.name}/fock_a/", "recheck_cached_data": False}
        peers.stores[shard] = ts.open(spec, context=context).result()
    return peers


def speed() -> None:
    """Every request takes 30 ms, and each mount has an empty disk cache."""
    source, single, epoch, first = fock_store(), defaultdict(list), defaultdict(list), []
    with serving(source, DELAY) as hub, ThreadPoolExecutor(THREADS) as threads:
        for _ in range(ROUNDS):
            peers, in_turn, threaded = (_remote_peers(source / "p2/medium", f"{hub.plain}/p2/medium") for _ in range(3))
            count, start = len(peers.names), time.perf_counter()
            order = np.random.default_rng(0).permutation(np.arange(3, count - 3, 3)).tolist()
            with mounted(URL) as point:
                paths = fock_paths(point, "medium", peers, range(count))
                np.load(paths[0])
                first.append((time.perf_counter() - start) / DELAY)
                for k in (0, count - 1):  # so that both have met both shards
                    np.testing.assert_array_equal(np.load(paths[k]), peers.tensorstore(k))
                single["shardfs"].append(mean_ms(np.load, [paths[k] for k in order]))
            single["TensorStore"].append(mean_ms(peers.tensorstore, order))

            order = np.random.RandomState(0).permutation(count).tolist()
            flags = ("--dataset", "medium", "--only", "fock_a.npy", "--batch-size", 4, "--epochs", 1)
            with mounted(*flags, URL) as point:
                start = time.perf_counter()
                assert read_batches(point / "batches/data/seed_0", 1, 0) == count
                epoch["shardfs"].append((time.perf_counter() - start) / count * 1e3)
            epoch["TensorStore"].append(mean_ms(in_turn.tensorstore, order))
            start = time.perf_counter()
            assert all(matrix.size for matrix in threads.map(threaded.tensorstore, order))
            epoch[f"{THREADS} threads"].append((time.perf_counter() - start) / count * 1e3)
    print(f"remote mount and first matrix: {statistics.median(first):.0f} round trips")
    compare("remote single", single)
    compare("remote epoch", epoch)


def _write_distinct_shards(root: Path) -> None:
    rng = np.random.default_rng(0)
    for shard in range(100):
        sizes = rng.integers(30, 70, 300).tolist()
        molecules = [
            Molecule(
                rng.integers(1, 30, atoms, dtype=np.int16),
                rng.normal(size=(atoms, 3)),
                rng.random((nbas // FUNCTIONS_PER_ORBITAL, nbas), dtype=np.float32),
            )
            for nbas, atoms in zip(sizes, rng.integers(2, 9, len(sizes)).tolist(), strict=True)
        ]
        write_shard(root / f"p2/set/shard_{shard:04d}_00.zarr", rng, sizes, molecules=molecules)


def requests() -> None:
    """What commands cost on 100 shards of 300 small calculations, first with empty caches and then again."""
    with serving(corpus("distinct", _write_distinct_shards)) as hub:
        for call in (
            ["select", "--where", "nbas < 40"],
            ["select", "--where", 'nbas < 40 && "O" in elements'],
            ["export", "--sample", "300", "--only", "fock_a.npy", "--to"],
            ["pack", "--sample", "300", "--to"],
        ):
            with index_folder() as caches:
                for label in (" ".join(call), "  again"):
                    hub.counts.clear()
                    with tempfile.TemporaryDirectory() as out:
                        shardfs(*call, *[out] * (call[-1] == "--to"), URL, indexes=caches)
                    print(f"{label}: {dict(hub.counts)}", flush=True)


def _load(path: Path) -> None:
    np.load(path)


def memory() -> None:
    """64 processes read every Fock matrix three times, in random order."""
    source = fock_store()
    with serving(source, DELAY), multiprocessing.get_context("fork").Pool(64) as pool:
        for size in ("512MiB", "64MiB"):
            with index_folder() as caches:
                with mounted("--cache-size", size, "--disk-cache", "32MiB", URL, indexes=caches) as point:
                    paths = [calc / "fock_a.npy" for calc in point.glob("p2/*/*")] * 3
                    order = np.random.default_rng(0).permutation(len(paths))
                    pool.map(_load, [paths[k] for k in order], chunksize=1)
                    peak = peak_mib(point)
                used = subprocess.check_output(["du", "-sk", *caches.glob("fetched-*")], text=True).split()[0]
                print(f"64 remote readers, cache {size}: peak {peak:.0f} MiB; disk {int(used) / 1024:.1f} of 32 MiB")
