"""Finding the server of a tree, or starting one."""

import collections
import contextlib
import errno
import os
import secrets
import socket
import struct
import tempfile
import threading
import weakref
from collections.abc import Callable

from shardfs._daemon import Daemon


class Server:
    """A handle on a `shardfs serve` process. The path of its first socket identifies it in every process.

    An unpickled copy starts its own server if it cannot connect, as on another machine. The
    original never restarts a server that was killed. After close(), neither starts one.
    """

    def __init__(self, args: list[str], first_socket: str | None = None) -> None:
        self._args, self._is_copy = args, first_socket is not None
        self._daemon: Daemon | None = None
        self._is_closed = False
        self.identity = self._socket = first_socket or self._start()

    def __reduce__(self) -> tuple[Callable[[list[str], str], "Server"], tuple[list[str], str]]:
        return _copy_of, (self._args, self.identity)

    def _start(self) -> str:
        path = os.path.join(tempfile.gettempdir(), f"shardfs-{secrets.token_hex(8)}.sock")
        self._daemon = Daemon("serve", f"--socket={path}", *self._args)
        if self._is_copy:
            weakref.finalize(self, self._daemon.end)
        return path

    def connect(self) -> socket.socket:
        if self._is_closed:
            raise OSError(errno.ENOTCONN, "the shardfs server has ended, since its root was closed")
        tried = self._socket
        connection = _connect(tried)
        if connection is None and self._is_copy:
            with _starting:
                if self._socket == tried and not self._is_closed:  # unless another thread has already started one
                    self._end_daemon()
                    self._socket = self._start()
            connection = _connect(self._socket)
        if connection is None:
            raise OSError(errno.ENOTCONN, self._why_unreachable())
        return connection

    def _why_unreachable(self) -> str:
        if self._daemon and self._daemon.is_running() and not os.path.exists(self._socket):
            return f"the shardfs server's socket {self._socket} was removed; set TMPDIR to a folder that is not cleaned"
        failure = self._daemon.failure() if self._daemon else None
        return failure or f"the shardfs server has ended, or its socket {self._socket} was removed"

    def close(self) -> None:
        """End the server if this process has started it, and start no other."""
        with _starting:
            self._is_closed = True
        with _copying:
            if _copies.get(self.identity) is self:
                del _copies[self.identity]
        self._end_daemon()

    def _end_daemon(self) -> None:
        if self._daemon:
            self._daemon.close()
            if self._daemon.failure():
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(self._socket)


# All paths that a process unpickles from one tree share a Server, which ends when the last of them is
# collected. _latest keeps the most recent ones alive, since a worker holds no path between two tasks.
_copies: weakref.WeakValueDictionary[str, Server] = weakref.WeakValueDictionary()
_latest: collections.deque[Server] = collections.deque(maxlen=4)
_starting = threading.Lock()
_copying = threading.Lock()


def _copy_of(args: list[str], identity: str) -> Server:
    with _copying:
        server = _copies.setdefault(identity, Server(args, identity))
        if server in _latest:
            _latest.remove(server)
        _latest.append(server)
    return server


def _renew_locks() -> None:
    global _starting, _copying
    _starting, _copying = threading.Lock(), threading.Lock()


os.register_at_fork(after_in_child=_renew_locks)


def _connect(path: str) -> socket.socket | None:
    """Return a connection, or None if no server of this user is at path."""
    with contextlib.ExitStack() as cleanup:
        connection = cleanup.enter_context(socket.socket(socket.AF_UNIX))
        connection.settimeout(None)
        try:
            fd = os.open(path, os.O_PATH)  # a socket address is limited to 107 bytes, so go through /proc
            cleanup.callback(os.close, fd)
            connection.connect(f"/proc/self/fd/{fd}")
        except (FileNotFoundError, PermissionError, ConnectionRefusedError):
            return None
        # Once a server has ended, another user could create a socket at its path, so check the peer.
        _, uid, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        return connection.dup() if uid == os.geteuid() else None
