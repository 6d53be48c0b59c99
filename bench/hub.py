"""A stand-in for the Hugging Face Hub on the loopback interface, which counts requests and can delay them."""

import contextlib
import hashlib
import json
import os
import re
import socketserver
import threading
import time
from collections import Counter
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from unittest import mock
from urllib.parse import parse_qs, quote, unquote, urlsplit

URL = "hf://datasets/lab/data"
PAGE = 1000


class Hub(socketserver.ThreadingTCPServer):
    """Serves a folder as the dataset at URL, and below `plain` as a web server would."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, folder: Path, delay: float) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.delay = folder, delay
        self.endpoint = f"http://127.0.0.1:{self.server_address[1]}"
        self.plain = f"{self.endpoint}/files"
        self.entries = {str(path.relative_to(folder)): self.describe(path) for path in sorted(folder.rglob("*"))}
        self.counts: Counter[str] = Counter()
        self.lock = threading.Lock()

    def describe(self, path: Path) -> dict[str, str | int]:
        data = b"" if path.is_dir() else path.read_bytes()
        kind, name = "directory" if path.is_dir() else "file", str(path.relative_to(self.folder))
        oid = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()  # as Git names it, which shardfs checks
        return {"type": kind, "path": name, "size": len(data), "oid": oid}

    def count(self, what: str, n: int = 1) -> None:
        with self.lock:
            self.counts[what] += n


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Hub

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        time.sleep(self.server.delay)
        url = urlsplit(self.path)
        route = re.fullmatch(r"/(?:files|(?:api/)?datasets/lab/data/(\w+)/\w+)/?(.*)", unquote(url.path))
        assert route, self.path
        verb, name = route.groups()
        self.server.count({"resolve": "resolves", None: "downloads"}.get(verb, "API requests"))
        if verb == "revision":
            self.reply(200, json.dumps({"sha": "0" * 40}).encode(), {})
        elif verb == "tree":
            self.tree(name, {key: values[0] for key, values in parse_qs(url.query).items()})
        elif verb == "resolve":
            self.reply(302, b"", {"Location": f"{self.server.plain}/{quote(name)}"})
        else:
            self.file(name)

    def reply(self, status: int, body: bytes, headers: dict[str, str]) -> None:
        self.send_response(status)
        for key, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(key, value)
        with contextlib.suppress(ConnectionError):  # a mount may end while it reads ahead
            self.end_headers()
            self.wfile.write(body)

    def tree(self, name: str, query: dict[str, str]) -> None:
        prefix, first, deep = f"{name}/".lstrip("/"), int(query.get("cursor", 0)), query["recursive"]
        below = [
            entry
            for path, entry in self.server.entries.items()
            if path.startswith(prefix) and (deep == "true" or "/" not in path[len(prefix) :])
        ]
        link = {"Link": f'<?recursive={deep}&cursor={first + PAGE}>; rel="next"'} if first + PAGE < len(below) else {}
        self.reply(200, json.dumps(below[first : first + PAGE]).encode(), link)

    def file(self, name: str) -> None:
        entry = self.server.entries[name]
        size, headers = int(entry["size"]), {"ETag": f'"{entry["oid"]}"'}
        start, stop = 0, size
        if span := re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", "")):
            start, stop = (int(span[1]), int(span[2] or size - 1) + 1) if span[1] else (size - int(span[2]), size)
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
        with (self.server.folder / name).open("rb") as file:
            self.server.count("bytes", stop - start)
            self.reply(206 if span else 200, os.pread(file.fileno(), stop - start, start), headers)


@contextlib.contextmanager
def serving(folder: Path, delay: float = 0.0) -> Iterator[Hub]:
    """Run a Hub, and point child processes at it."""
    with Hub(folder, delay) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        settings = {"HF_ENDPOINT": hub.endpoint, "HF_TOKEN": "none", "no_proxy": "127.0.0.1"}
        try:
            with mock.patch.dict(os.environ, settings):
                yield hub
        finally:
            hub.shutdown()
