"""What every benchmark needs: cached corpora, fresh mounts, timing and reporting."""

import contextlib
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parent.parent
BINARY = Path(os.environ.get("SHARDFS", ROOT / "bin/shardfs")).resolve()
CORPORA = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "shardfs-bench")
ROUNDS = 5
# What `compare` has printed in this run: the times of each reader, by label.
RESULTS: dict[str, Mapping[str, Sequence[float]]] = {}

Key = TypeVar("Key")


def corpus(name: str, write: Callable[[Path], None]) -> Path:
    """Return the path that write made, calling it only the first time."""
    path, done = CORPORA / name / name, CORPORA / name / "done"
    if not done.exists():
        print(f"writing {path}", flush=True)
        shutil.rmtree(path.parent, ignore_errors=True)
        path.parent.mkdir(parents=True)
        write(path)
        done.touch()
    return path


@contextlib.contextmanager
def index_folder() -> Iterator[Path]:
    """An empty folder for saved indexes."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def shardfs(*args: object, indexes: Path | None = None) -> str:
    """Run the binary and return its output. Without indexes it has none saved."""
    with index_folder() as empty:
        env = os.environ | {"SHARDFS_CACHE_DIR": str(indexes or empty)}
        return subprocess.run([BINARY, *map(str, args)], check=True, env=env, stdout=subprocess.PIPE, text=True).stdout


@contextlib.contextmanager
def mounted(*args: object, indexes: Path | None = None) -> Iterator[Path]:
    """Yield the mountpoint of `shardfs mount ARGS...`."""
    with tempfile.TemporaryDirectory() as point, index_folder() as empty:
        shardfs("mount", *args, point, indexes=indexes or empty)
        try:
            yield Path(point)
        finally:
            shardfs("unmount", point)


def mean_ms(read: Callable[[Key], object], keys: Iterable[Key]) -> float:
    """Milliseconds for each call of read."""
    todo = list(keys)
    start = time.perf_counter()
    for key in todo:
        read(key)
    return (time.perf_counter() - start) / len(todo) * 1e3


def ratios(theirs: Sequence[float], ours: Sequence[float]) -> list[float]:
    """How many times longer the other reader takes, round by round."""
    return [t / o for t, o in zip(theirs, ours, strict=True)]


def compare(label: str, times: Mapping[str, Sequence[float]], ours: Sequence[str] = ("shardfs",)) -> None:
    """Print median milliseconds, and how many times longer each other reader takes than each of ours."""
    RESULTS[label], parts = times, []
    for name, taken in times.items():
        against = [] if name in ours else [f"{statistics.median(ratios(taken, times[own])):.2f}x" for own in ours]
        parts.append(f"{name} {statistics.median(taken):.2f} ms" + (f" ({', '.join(against)})" if against else ""))
    print(f"{label}: {'; '.join(parts)}", flush=True)
