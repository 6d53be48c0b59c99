"""Reading several files of one version of a folder."""

import contextlib
import errno
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from shardfs._served import ServedPath

_VERSION_IOCTL = 0x8008F700  # see fs/version.go
_UNKNOWN_IOCTL = (errno.ENOTTY, errno.ENOSYS, errno.EINVAL, errno.EOPNOTSUPP)


class Pin:
    """A folder and its current version.

    A server checks the version with each request. On a mount, it is checked after the reads.
    """

    def __init__(self, folder: ServedPath | Path) -> None:
        self._folder = folder._pinned() if isinstance(folder, ServedPath) else folder.absolute()
        self._version = mount_version(folder) if isinstance(folder, Path) else None

    @contextlib.contextmanager
    def reading(self) -> Iterator[ServedPath | Path]:
        """Yield the folder, and raise ESTALE if what was read from it may be of another version."""
        try:
            yield self._folder
        finally:
            if self._version and isinstance(self._folder, Path) and mount_version(self._folder) != self._version:
                cause = "the folder has changed since it was first read, or its mount has ended"
                raise OSError(errno.ESTALE, cause, str(self._folder))


def mount_version(folder: Path) -> bytes | None:
    """Return the version of a folder in a shardfs mount, or None if it is missing or in no such mount."""
    try:
        fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        return None
    try:
        return fcntl.ioctl(fd, _VERSION_IOCTL, bytes(8))
    except OSError as error:
        if error.errno in _UNKNOWN_IOCTL:
            return None
        raise OSError(error.errno, error.strerror, str(folder)) from None
    finally:
        os.close(fd)
