"""A server or a mount that ends with the process that started it.

The daemon holds one end of a socket pair, and exits when this process's end (the "link")
closes. The kernel closes it even if this process is killed. A parent-death signal would
not work, since it is sent when the thread that started the daemon ends.

The daemon writes a zero byte to the socket when it is ready. Its stderr is the same
socket, so its first warnings arrive before that byte.
"""

import os
import socket
import subprocess
import threading

from shardfs import _command

# A forked child closes its copies of the links, or it would keep the daemons alive.
# The lock keeps a fork from coming while a link is not yet in the set.
_links: set[socket.socket] = set()
_links_lock = threading.RLock()


def _after_fork_in_child() -> None:
    for link in _links:
        os.close(link.detach())
    _links.clear()
    _links_lock.release()


os.register_at_fork(
    before=_links_lock.acquire, after_in_parent=_links_lock.release, after_in_child=_after_fork_in_child
)


class Daemon:
    """Starts `shardfs COMMAND ARGS...`, and waits until the tree answers."""

    def __init__(self, command: str, *args: str) -> None:
        self._messages = _command.Messages()
        with _links_lock:
            self._link, theirs = socket.socketpair()
            self._link.settimeout(None)  # whatever socket.setdefaulttimeout says
            with theirs:
                theirs.settimeout(None)
                fd = theirs.fileno()
                self._process = _command.start([command, f"--owner-fd={fd}", *args], subprocess.DEVNULL, fd, [fd])
            _links.add(self._link)
        self._ready, self._starting = False, threading.Event()
        self._listener = threading.Thread(target=self._listen, name="shardfs", daemon=True)
        self._listener.start()
        try:
            self._starting.wait()
        except BaseException:
            self.close()
            raise
        if not self._ready:
            raise OSError(self._messages.cause(self._process.returncode))

    def _listen(self) -> None:
        try:
            # A buffered reader has a lock, which a forked child would find taken.
            with self._link.makefile("rb", buffering=0) as stderr:
                while first := stderr.read(1):
                    if first == b"\0":
                        self._ready = True
                        self._starting.set()
                    else:
                        self._messages.add(first if first == b"\n" else first + stderr.readline())
        finally:
            with _links_lock:
                _links.remove(self._link)
                self._link.close()
            self._process.wait()
            self._starting.set()

    def end(self) -> None:
        """Tell the daemon to end. In a forked child this does nothing."""
        with _links_lock:
            if self._link in _links:
                self._link.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        """End the daemon and wait for it."""
        self.end()
        self._listener.join()

    def is_running(self) -> bool:
        """Return whether the daemon is running. A forked child cannot tell, and gets False."""
        return self._link in _links

    def failure(self) -> str | None:
        """Return why the daemon has failed, if it is known to have."""
        status = self._process.returncode
        return self._messages.cause(status) if status else None
