"""Writes deflate64.zip, whose copies reach further back than Deflate's can. It needs 7-Zip's `7zz`."""

import hashlib
import subprocess
import tempfile
from pathlib import Path

PERIOD = b"".join(hashlib.sha256(bytes([i])).digest() for i in range(20)) + bytes(60_000)


def main() -> None:
    archive = Path(__file__).resolve().with_name("deflate64.zip")
    archive.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "small").write_bytes(2 * PERIOD)
        Path(folder, "large").write_bytes(10 * PERIOD)
        subprocess.run(["7zz", "a", "-tzip", "-mm=Deflate64", archive, "small", "large"], cwd=folder, check=True)


if __name__ == "__main__":
    main()
