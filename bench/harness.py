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


def compare(label: str, times: Mapping[str, Sequence[float]]) -> None:
    """Print median milliseconds, and how many times longer than "shardfs" each other one takes, round by round."""
    ours = times["shardfs"]
    peers = (
        f"{name} {statistics.median(theirs):.2f} ms "
        f"({statistics.median(t / o for t, o in zip(theirs, ours, strict=True)):.2f}x)"
        for name, theirs in times.items()
        if name != "shardfs"
    )
    print(f"{label}: shardfs {statistics.median(ours):.2f} ms", *peers, sep="; ", flush=True)
