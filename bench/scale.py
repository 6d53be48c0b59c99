"""Time and memory at millions of calculations, and with the largest matrix."""

import json
import multiprocessing
import os
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from harness import corpus, index_folder, mean_ms, mounted, shardfs
from store import LARGEST_NBAS, fock_store, largest_store, many_store


def peak_mib(point: Path) -> float:
    """The most memory that a mount's daemon has had resident."""
    pid = json.loads(shardfs("status", "--json", point))["pid"]
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def _browse(millions: int) -> None:
    source, figures = many_store(1000 * millions), defaultdict(list)
    for _ in range(3):
        with index_folder() as indexes:
            start = time.perf_counter()
            with mounted(source, indexes=indexes) as point:
                figures["mount (s)"].append(time.perf_counter() - start)
                names = os.listdir(point / "p2/many")
                figures["mount and list (s)"].append(time.perf_counter() - start)
                picked = [names[k] for k in np.random.default_rng(0).integers(0, len(names), 3000)]
                coords = (point / "p2/many" / name / "coords.npy" for name in picked)
                figures["random coords.npy (ms)"].append(mean_ms(np.load, coords))
                figures["peak (MiB)"].append(peak_mib(point))
            start = time.perf_counter()
            with mounted(source, indexes=indexes) as point:
                (point / "p2/many" / picked[0]).stat()
                figures["indexed: mount and look up (s)"].append(time.perf_counter() - start)
            start = time.perf_counter()
            shardfs("select", "--where", "charge == 0 && gap_a > 1", source, indexes=indexes)
            figures["indexed: select (s)"].append(time.perf_counter() - start)
    medians = (f"{name} {statistics.median(values):.2f}" for name, values in figures.items())
    print(f"{millions} million", *medians, sep="; ", flush=True)


def million() -> None:
    """One dataset of 1,000 shards."""
    _browse(1)


def four_million() -> None:
    """One dataset of 4,000 shards."""
    _browse(4)


def _write_loose(folder: Path) -> None:
    folder.mkdir()
    rng = np.random.default_rng(0)
    for i in range(100_000):
        coords, fock = rng.random((3, 3)), np.eye(24)
        np.savez(folder / f"mol_{i}.npz", atomic_numbers=[8, 1, 1], coords=coords, fock_a=fock, e_total=-rng.random())


def _seconds(action: Callable[..., object], *args: object, **options: object) -> float:
    start = time.perf_counter()
    action(*args, **options)
    return time.perf_counter() - start


def loose() -> None:
    """One folder of 100,000 npz files."""
    source, figures = corpus("loose", _write_loose), defaultdict(list)
    for _ in range(3):
        start = time.perf_counter()
        with mounted(source) as point:
            figures["mount"].append(time.perf_counter() - start)
            for name, folder in (("ls -f", point / "p2/loose"), ("ls -f of the source", source)):
                figures[name].append(_seconds(subprocess.check_output, ["ls", "-f", folder]))
        with index_folder() as indexes:
            for name in ("select", "indexed: select"):
                figures[name].append(_seconds(shardfs, "select", "--where", "e_total < -0.5", source, indexes=indexes))
    print("loose", *(f"{name} {statistics.median(s):.3f} s" for name, s in figures.items()), sep="; ")


def sizing() -> None:
    """`info` and `export --dry-run` beside a `select`, on a million calculations with a saved index."""
    source = many_store(1000)
    commands = (("select", "--where", "charge == 0 && gap_a > 1"), ("info",), ("export", "--dry-run"))
    with index_folder() as indexes:
        shardfs("index", source, indexes=indexes)
        for _ in range(3):
            seconds = {}
            for command in commands:
                start = time.perf_counter()
                shardfs(*command, source, indexes=indexes)
                seconds[command[0]] = time.perf_counter() - start
            print(*(f"{name} {s:.2f} s ({s / seconds['select']:.1f}x)" for name, s in seconds.items()), sep="; ")


def _load(path: Path) -> None:
    np.load(path)


def _find(point: Path) -> None:
    subprocess.run(["find", point / "p2"], check=True, stdout=subprocess.DEVNULL)


def _crowd(point: Path) -> None:
    paths = sorted(point.glob("p2/*/*/fock_a.npy"))
    with multiprocessing.get_context("fork").Pool(32) as pool:
        pool.map(_load, [paths[k] for k in np.random.default_rng(0).integers(0, len(paths), 3000)], chunksize=4)


def _in_order(point: Path) -> None:
    np.load(next(point.glob("p2/*/*/fock_a.npy")))


def _at_random(point: Path) -> None:
    matrix = np.load(next(point.glob("p2/*/*/fock_a.npy")), mmap_mode="r")
    for i, j in np.random.default_rng(0).integers(0, LARGEST_NBAS, (100, 2)):
        np.testing.assert_equal(matrix[i, j], matrix[j, i])


def memory() -> None:
    """The daemon's peak memory under each kind of load."""
    loads: Sequence[tuple[str, Path, Callable[[Path], None]]] = (
        ("find over 100,000 calculations", many_store(100), _find),
        ("32 processes read 3,000 random Fock files", fock_store(), _crowd),
        (f"nbas {LARGEST_NBAS} in order", largest_store(), _in_order),
        (f"nbas {LARGEST_NBAS}, 200 random elements through mmap", largest_store(), _at_random),
    )
    for label, source, load in loads:
        for size in ("512MiB", "64MiB"):
            with mounted("--cache-size", size, source) as point:
                start = time.perf_counter()
                load(point)
                seconds = time.perf_counter() - start
                print(f"{label}, cache {size}: peak {peak_mib(point):.0f} MiB in {seconds:.1f} s", flush=True)
