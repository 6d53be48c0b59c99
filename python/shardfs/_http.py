"""Requests to a server. Each has its own connection, so threads and forks share nothing."""

import errno
import http.client
import io
import os
import urllib.parse
from http import HTTPStatus
from typing import TYPE_CHECKING, TypeAlias

from shardfs._server import Server

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

# The names and values after the ? of a URL.
Query: TypeAlias = tuple[tuple[str, str], ...]


def request(server: Server, method: str, path: str, query: Query, start: int = 0) -> http.client.HTTPResponse:
    """Return a successful response, or raise OSError. A folder without a trailing slash gives a redirect."""
    connection = http.client.HTTPConnection("localhost")
    connection.sock = server.connect()
    headers = {"Connection": "close"} | ({"Range": f"bytes={start}-"} if start else {})
    url = urllib.parse.quote(path, errors="surrogateescape")
    url += "?" + urllib.parse.urlencode(query, errors="surrogateescape")
    try:
        connection.request(method, url, headers=headers)
        response = connection.getresponse()
        if response.status < HTTPStatus.BAD_REQUEST:
            return response
        cause = response.read().decode(errors="backslashreplace").strip()
    except (OSError, http.client.HTTPException) as error:
        connection.close()
        raise broken(path) from error
    if response.status == HTTPStatus.NOT_FOUND:
        raise os_error(errno.ENOENT, path)
    if method == "HEAD":  # its response has no body, so repeat it as GET to learn the cause
        return request(server, "GET", path, query)
    raise OSError(errno.ESTALE if response.headers["Shardfs-Error"] == "stale" else errno.EIO, cause, path)


def os_error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


def broken(path: str) -> OSError:
    return OSError(errno.EIO, "the connection to the shardfs server broke", path)


class File(io.RawIOBase):
    """A served file. A read returns the right bytes or raises, so a broken connection never looks like EOF."""

    _response: http.client.HTTPResponse | None = None

    def __init__(self, server: Server, path: str, query: Query) -> None:
        self.name, self._server, self._position, self._pid = path, server, 0, os.getpid()
        self._query = query
        self._response = request(server, "GET", path, query)
        if self._response.status != HTTPStatus.OK or path == "/":
            self.close()
            raise os_error(errno.EISDIR, path)
        self._size, self._etag = int(self._response.headers["Content-Length"]), self._response.headers["ETag"]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise os_error(errno.EINVAL, self.name)
        if position != self._position:
            self._hang_up()
        self._position = position
        return position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if self._position >= self._size or not memoryview(buffer).nbytes:
            return 0
        if self._pid != os.getpid():  # after a fork, the parent may still use this connection
            self._hang_up()
            self._pid = os.getpid()
        # A server that fails midway can only close the connection. A second request then gets the cause.
        count = self._receive(buffer) or self._receive(buffer)
        if not count:
            raise broken(self.name)
        self._position += count
        return count

    def _receive(self, buffer: "WriteableBuffer") -> int:
        """Read into buffer, connecting first if necessary. Close the connection if it gives no bytes."""
        count = 0
        try:
            if self._response is None:
                self._response = request(self._server, "GET", self.name, self._query, self._position)
                if self._response.headers["ETag"] != self._etag:
                    raise OSError(errno.ESTALE, "the file has changed since it was opened", self.name)
            count = self._response.readinto(buffer)
        finally:
            if not count:  # also after an interrupt, when the position in the stream is unknown
                self._hang_up()
        return count

    def readall(self) -> bytes:
        rest = memoryview(bytearray(max(self._size - self._position, 0)))
        filled = 0
        while filled < len(rest):
            filled += self.readinto(rest[filled:])
        return bytes(rest)

    def _hang_up(self) -> None:
        if self._response is not None:
            self._response.close()
            self._response = None

    def close(self) -> None:
        self._hang_up()
        super().close()
