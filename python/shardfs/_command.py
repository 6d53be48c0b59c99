"""The `shardfs` command: finding it, building its arguments, running it, and reading its messages."""

import importlib.metadata
import logging
import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

Source: TypeAlias = str | os.PathLike[str]
Flag: TypeAlias = Source | float | Iterable[Source | float] | None

log = logging.getLogger("shardfs")

_FILE_FLAGS = {"ids", "exclude-ids", "log"}
_OWN_FLAGS = {"socket", "owner-fd", "remove-mountpoint"}
# Leaving out one of these flags keeps everything. An empty list would leave it out, so that is an error.
_CHOOSING_FLAGS = {"ids", "dataset", "only", "columns", "batch-arrays"}


def binary() -> str:
    """Return $SHARDFS_BINARY, or else the command that was installed with this package."""
    if os.environ.get("SHARDFS_BINARY"):
        return os.environ["SHARDFS_BINARY"]
    candidates = [Path(__file__).parents[1] / "bin/shardfs"]  # where `pip install --target` puts it
    for package in importlib.metadata.distributions(name="shardfs"):
        candidates += [Path(file.locate()) for file in package.files or () if file.match("bin/shardfs")]
    for path in candidates:
        if path.is_file():
            return str(path)
    raise OSError("the shardfs command was not installed with this package; set SHARDFS_BINARY to its path")


def arguments(sources: Sequence[Source], flags: Mapping[str, Flag]) -> list[str]:
    """Return the flags and then the sources, with absolute paths so that they work from any directory."""
    options = [option for keyword, value in flags.items() for option in _options(keyword, value)]
    return [*options, "--", *map(_absolute_source, sources)]


def _options(keyword: str, value: Flag) -> list[str]:
    name = keyword.removesuffix("_").replace("_", "-")
    if value is None or value is False:
        return []
    if name in _OWN_FLAGS:
        raise ValueError(f"{keyword} cannot be given, since this package sets it")
    if isinstance(value, str) or not isinstance(value, Iterable):
        value = [value]
    texts = [os.fspath(item) if isinstance(item, os.PathLike) else str(item) for item in value]
    if not texts and name in _CHOOSING_FLAGS:
        raise ValueError(f"{keyword} is empty, and so chooses nothing")
    return [f"--{name}={_absolute(text) if name in _FILE_FLAGS else text}" for text in texts]


def _absolute(path: Source) -> str:
    """Return an absolute path. Unlike os.path.abspath, take "link/.." as the parent of the link's target."""
    whole = Path(path).absolute()
    folder = next((folder for folder in (whole, *whole.parents) if folder.name == ".."), None)
    if folder is None or not os.path.isdir(folder):
        return str(whole)
    return str(folder.resolve() / whole.relative_to(folder))


def _absolute_source(source: Source) -> str:
    """Make the path in PATH or NAME=PATH absolute. Leave a URL or a missing path for the command to handle."""
    if not isinstance(source, str) or os.path.lexists(source):
        return _absolute(source)
    name, _, path = source.partition("=")
    return f"{name}={_absolute(path)}" if os.path.lexists(path) else source


def start(args: Sequence[str], stdout: int, stderr: int, pass_fds: Sequence[int] = ()) -> subprocess.Popen[bytes]:
    path = binary()
    try:
        return subprocess.Popen(
            [path, *args], stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, pass_fds=pass_fds
        )
    except OSError as error:  # a FileNotFoundError would look like a missing file in the tree
        raise OSError(f"cannot run {path}: {error.strerror}") from None


def run(*args: str) -> bytes:
    """Run a command to its end, and return its output."""
    with start(args, subprocess.PIPE, subprocess.PIPE) as process:
        try:
            output, stderr = process.communicate()
        finally:
            process.kill()  # after an interrupt
    messages = Messages()
    for line in stderr.splitlines():
        messages.add(line)
    if process.returncode != 0:
        raise OSError(messages.cause(process.returncode))
    return output


class Messages:
    """Sorts the command's stderr. Log lines go to the logger, and the others are kept as the cause of a failure."""

    def __init__(self) -> None:
        self._error_lines: list[str] = []

    def add(self, line: bytes) -> None:
        text = line.decode(errors="backslashreplace").rstrip("\n")
        if text.startswith("level="):
            level, _, message = text.removeprefix("level=").partition(" ")
            log.log(
                logging.getLevelNamesMapping().get(level, logging.ERROR), "shardfs: %s", message.removeprefix("msg=")
            )
        else:
            self._error_lines.append(text)

    def cause(self, status: int) -> str:
        ending = f"was killed by signal {-status}" if status < 0 else f"has ended with status {status}"
        return "\n".join(self._error_lines) or f"shardfs {ending}"
