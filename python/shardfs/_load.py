"""Loading files and folders as Python values."""

import collections
import errno
import fcntl
import io
import json
import math
import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from shardfs import _command
from shardfs._pin import Pin, mount_version
from shardfs._served import ServedPath

# O_DIRECT is faster from this size on. From Linux 6.6 on it gains less, since a mount
# then bypasses the page cache by itself.
_KERNEL = [int(number) for number in re.findall(r"\d+", os.uname().release)[:2]]
_MIN_DIRECT_SIZE = 8 << 20 if _KERNEL >= [6, 6] else 1 << 20
# NumPy's own limit of 10,000 bytes is too low for a record of a few hundred fields.
_MAX_HEADER_SIZE = 1 << 20


def load(path: ServedPath | str | os.PathLike[str]) -> Any:  # noqa: ANN401 (the type depends on the file)
    """Return a .npy file as a writable array, a .json file parsed, and any other as text.

    A folder gives a dict of all files below it, keyed by their paths without the last suffix.
    Files whose keys would clash keep their suffixes. If the folder changes while it is
    loaded, this raises OSError with ESTALE. Pickles are never loaded.
    """
    if isinstance(path, ServedPath):
        return _load(path)
    path = Path(path)
    try:
        return _load(path)
    except OSError as error:
        if error.errno in (errno.EIO, errno.ESTALE) and error.strerror == os.strerror(error.errno):
            raise OSError(error.errno, _latest_error(path) or error.strerror, str(path)) from None
        raise


def _load(path: ServedPath | Path) -> object:
    try:
        return _load_file(path)
    except IsADirectoryError:
        pin = Pin(path)
    with pin.reading() as folder:
        files = dict(_load_below(folder, ""))
    if not files and isinstance(path, Path) and not mount_version(path):
        raise OSError(errno.ENOTCONN, "the folder has no files, and nothing is mounted there", str(path))
    stems = {name: posixpath.splitext(name)[0] for name in files}
    uses = collections.Counter([*stems.values(), *(name for name, stem in stems.items() if name != stem)])
    return {stem if uses[stem] == 1 else name: files[name] for name, stem in stems.items()}


def _load_below(folder: ServedPath | Path, prefix: str) -> Iterator[tuple[str, object]]:
    for child in folder.iterdir():
        try:
            yield prefix + child.name, _load_file(child)
        except IsADirectoryError:
            yield from _load_below(child, f"{prefix}{child.name}/")


def _load_file(path: ServedPath | Path) -> object:
    with path.open("rb") as file:
        if isinstance(path, Path):
            _bypass_page_cache(file.fileno())
        try:
            if path.name.endswith(".npy"):
                return _read_array(cast(io.BufferedReader, file))
            text = file.read().decode(errors="surrogateescape")
            return json.loads(text) if path.name.endswith(".json") else text
        except ValueError as error:
            raise OSError(errno.EINVAL, str(error), str(path)) from error


def _read_array(file: io.BufferedReader) -> NDArray[Any]:
    """Read a .npy file. Unlike np.load, this reads any stream straight into the array, without a copy."""
    if npy.read_magic(file) != (1, 0):  # later versions are only for very many or non-Latin field names
        return _read_with_numpy(file)
    shape, fortran_order, dtype = npy.read_array_header_1_0(file, max_header_size=_MAX_HEADER_SIZE)
    if dtype.hasobject:
        raise ValueError("the array holds pickles, which are never loaded")
    data = np.empty(math.prod(shape) * dtype.itemsize, np.uint8)
    filled = 0
    while filled < data.size:
        count = file.readinto(data[filled:].data)
        if not count:
            raise ValueError(f"the array ends after {filled} of its {data.size} bytes")
        filled += count
    return np.ndarray(shape, dtype, data, order="F" if fortran_order else "C")


def _read_with_numpy(file: IO[bytes]) -> NDArray[Any]:
    file.seek(0)
    return npy.read_array(file, allow_pickle=False, max_header_size=_MAX_HEADER_SIZE)


def _bypass_page_cache(fd: int) -> None:
    """Set O_DIRECT on a large file of a shardfs mount, to save a copy. Other filesystems would need aligned reads."""
    stat = os.fstat(fd)
    if stat.st_size < _MIN_DIRECT_SIZE:
        return
    device = b" %d:%d " % (os.major(stat.st_dev), os.minor(stat.st_dev))
    mounts = Path("/proc/self/mountinfo").read_bytes().splitlines()
    if any(device in line and b" - fuse.shardfs " in line for line in mounts):
        fcntl.fcntl(fd, fcntl.F_SETFL, os.O_DIRECT)


def _latest_error(path: Path) -> str | None:
    """Return the latest error message of the mount that holds path, since the kernel passes on only an errno."""
    path = Path(os.path.realpath(path))
    point = next(folder for folder in (path, *path.parents) if os.path.ismount(folder))
    try:
        problems = json.loads(_command.run("status", "--json", "--", str(point)))["recent_errors"]
    except OSError:  # it is another filesystem
        return None
    errors = [problem["message"] for problem in problems if problem["level"] == "ERROR"]
    return f"the mount's latest error is: {errors[-1]}" if errors else None
