"""find, du and rsync through a mount, beside squashfuse serving the same files."""

import contextlib
import shutil
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from harness import compare, corpus, mean_ms, mounted, shardfs
from store import fock_store, many_store

SHARDS = 2


def _write_image(source: Sequence[object], image: Path) -> None:
    with tempfile.TemporaryDirectory() as tree:
        shardfs("export", "--where", "true", "--to", tree, *source)
        subprocess.run(["mksquashfs", tree, image, "-comp", "zstd", "-no-xattrs", "-quiet", "-no-progress"], check=True)


@contextlib.contextmanager
def _squashed(image: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as point:
        subprocess.run(["squashfuse_ll", image, point], check=True)
        try:
            yield Path(point)
        finally:
            subprocess.run(["fusermount3", "-u", point], check=True)


def _ms(tool: str, point: Path) -> float:
    with tempfile.TemporaryDirectory(dir="/dev/shm") as copy:
        options = {"find": [], "du": ["-s"], "rsync": ["-a"]}[tool]
        command = [tool, *options, str(point / "p2"), *([copy] if tool == "rsync" else [])]
        return mean_ms(lambda _: subprocess.run(command, check=True, stdout=subprocess.DEVNULL), [None])


def _beside_squashfuse(case: str, source: Sequence[object], tools: Sequence[str]) -> None:
    """Each tool goes once over a fresh mount. squashfuse serves an image of an export."""
    if not shutil.which("mksquashfs") or not shutil.which("squashfuse_ll"):
        print(f"{case}: skipped, since it needs squashfs-tools and squashfuse")
        return
    image = corpus(f"squashfs-{case}", partial(_write_image, source))
    for tool in tools:
        times = defaultdict(list)
        for _ in range(3):
            with mounted(*source) as point:
                times["shardfs"].append(_ms(tool, point))
            with _squashed(image) as point:
                times["squashfuse"].append(_ms(tool, point))
        compare(f"{case} {tool}", times)


def walk() -> None:
    """2,000 small calculations."""
    _beside_squashfuse("walk", [many_store(SHARDS)], ["find", "du", "rsync"])


def copy() -> None:
    """Calculations of the usual size."""
    _beside_squashfuse("copy", ["--dataset", "medium", fock_store()], ["rsync"])
