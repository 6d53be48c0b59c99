"""The paths of a tree that is served without FUSE."""

import errno
import http.client
import io
import json
import os
import posixpath
from collections.abc import Iterator
from http import HTTPStatus
from importlib.resources.abc import Traversable
from pathlib import PurePosixPath
from typing import IO, Any, Literal, Self, overload

from shardfs import _command, _http
from shardfs._command import Flag, Source
from shardfs._server import Server


class ServedPath(Traversable):
    """A file or folder of a served tree. It can be pickled, and used from threads and after a fork.

    FileNotFoundError, or False from exists(), means only that the tree has no such name.
    Any other failure raises an OSError with its cause.
    """

    def __init__(self, server: Server, path: str, pins: _http.Query = ()) -> None:
        self._server, self._path, self._pins = server, path, pins

    def __reduce__(self) -> tuple[type[Self], tuple[Server, str, _http.Query]]:
        return type(self), (self._server, self._path, self._pinned()._pins)

    def _pinned(self) -> "ServedPath":
        """Return this path pinned to its current version.

        Once that version changes, reads of the result, and of paths made from it, raise ESTALE.
        """
        if any(PurePosixPath(self._path).is_relative_to(pin[pin.index("/") :]) for _, pin in self._pins):
            return self
        with _http.request(self._server, "GET", self._path, (*self._pins, ("version", ""))) as response:
            return ServedPath(self._server, self._path, (*self._pins, ("pin", response.read().decode() + self._path)))

    def __str__(self) -> str:
        return self._path

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._path!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ServedPath) and self._key() == other._key()

    def __lt__(self, other: "ServedPath") -> bool:
        return self._key() < other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[str, str]:
        return self._server.identity, self._path

    @property
    def name(self) -> str:
        return posixpath.basename(self._path)

    @property
    def parent(self) -> "ServedPath":
        return self / ".."

    def joinpath(self, *descendants: str | os.PathLike[str]) -> "ServedPath":
        path = posixpath.normpath(posixpath.join(self._path, *descendants))
        return ServedPath(self._server, "/" + path.lstrip("/"), self._pins)

    def __truediv__(self, child: str | os.PathLike[str]) -> "ServedPath":
        return self.joinpath(child)

    def _kind(self) -> Literal["file", "folder", "missing"]:
        try:
            with _http.request(self._server, "HEAD", self._path, self._pins) as response:
                return "file" if response.status == HTTPStatus.OK and self._path != "/" else "folder"
        except FileNotFoundError:
            return "missing"

    def exists(self) -> bool:
        return self._kind() != "missing"

    def is_dir(self) -> bool:
        return self._kind() == "folder"

    def is_file(self) -> bool:
        return self._kind() == "file"

    def iterdir(self) -> Iterator["ServedPath"]:
        folder = posixpath.join(self._path, "")
        try:
            with _http.request(self._server, "GET", folder, self._pins) as response:
                names = json.load(response)
        except FileNotFoundError:
            raise _http.os_error(errno.ENOTDIR if self.is_file() else errno.ENOENT, self._path) from None
        except http.client.HTTPException as error:
            raise _http.broken(self._path) from error
        return (ServedPath(self._server, folder + name.removesuffix("/"), self._pins) for name in names)

    def read_bytes(self) -> bytes:
        with self.open("rb") as file:
            return file.read()

    def read_text(self, encoding: str | None = None, errors: str | None = None) -> str:
        with self.open(encoding=encoding, errors=errors) as file:
            return file.read()

    @overload
    def open(self, mode: Literal["r"] = "r", *, encoding: str | None = None, errors: str | None = None) -> IO[str]: ...

    @overload
    def open(self, mode: Literal["rb"]) -> IO[bytes]: ...

    def open(self, mode: str = "r", *args: Any, **kwargs: Any) -> IO[str] | IO[bytes]:
        """Open the file as a seekable stream. Further arguments are those of io.TextIOWrapper."""
        if mode not in ("r", "rt", "rb"):
            raise ValueError(f"the tree is read-only, so the mode is 'r' or 'rb', and not {mode!r}")
        file = io.BufferedReader(_http.File(self._server, self._path, self._pins))
        return file if mode == "rb" else io.TextIOWrapper(file, *args, **kwargs)


class ServedRoot(ServedPath):
    """The root of a served tree."""

    def close(self) -> None:
        """Close the tree in this process, and stop the server if this process started it."""
        self._server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def open(*sources: Source, **flags: Flag) -> ServedRoot:
    """Serve the sources without FUSE, until `close()` or the end of this process."""
    return ServedRoot(Server(_command.arguments(sources, flags)), "/")
