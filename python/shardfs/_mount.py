"""Mounts that end with this process."""

import atexit
import contextlib
import os
import tempfile
from pathlib import Path, PosixPath
from typing import Self

from shardfs import _command
from shardfs._command import Flag, Source
from shardfs._daemon import Daemon


class Mount(PosixPath):
    """The root of a mount. It is pickled as a plain path, which is valid only on this machine."""

    _daemon: Daemon | None = None
    _is_temporary = False

    def close(self) -> None:
        """Unmount, if this process created the mount."""
        daemon, self._daemon = self._daemon, None
        if daemon is None:
            return
        daemon.close()
        if daemon.failure():  # it may have left a dead mount
            with contextlib.suppress(OSError):
                _command.run("unmount", "--lazy", "--", str(self))
                if self._is_temporary:
                    self.rmdir()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[type[Path], tuple[str]]:
        return Path, (str(self),)


def mount(*sources: Source, at: str | os.PathLike[str] | None = None, **flags: Flag) -> Mount:
    """Mount the sources on the folder `at`, or a new one, until `close()` or the end of this process."""
    args = _command.arguments(sources, flags)
    root = Mount(os.path.realpath(tempfile.mkdtemp(prefix="shardfs-") if at is None else at))
    root._is_temporary = at is None
    try:
        root._daemon = Daemon("mount", f"--remove-mountpoint={root._is_temporary}", *args, str(root))
    except BaseException:
        if root._is_temporary:
            with contextlib.suppress(OSError):
                root.rmdir()
        raise
    # The daemon would unmount by itself, but a scheduler may kill it as soon as this process has ended.
    atexit.register(root.close)
    return root
