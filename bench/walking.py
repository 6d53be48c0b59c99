"""find, du and rsync through a mount, beside squashfuse serving the same files."""

import contextlib
import shutil
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from harness import compare, corpus, mean_ms, mounted, shardfs
from store import many_store

SHARDS = 2


def _write_image(image: Path) -> None:
    with tempfile.TemporaryDirectory() as tree:
        shardfs("export", "--where", "true", "--to", tree, many_store(SHARDS))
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


def walk() -> None:
    """Each tool goes once over a fresh mount of 2,000 small calculations."""
    if not shutil.which("mksquashfs") or not shutil.which("squashfuse_ll"):
        print("walk: passed over, since it needs squashfs-tools and squashfuse")
        return
    image = corpus("squashfs", _write_image)
    for tool in ("find", "du", "rsync"):
        times = defaultdict(list)
        for _ in range(3):
            with mounted(many_store(SHARDS)) as point:
                times["shardfs"].append(_ms(tool, point))
            with _squashed(image) as point:
                times["squashfuse"].append(_ms(tool, point))
        compare(tool, times)
