"""A file in the layout of QH9 Stable: the time to one matrix, to the listing and to a selection."""

import sqlite3
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from harness import ROOT, corpus, index_folder, mounted, shardfs
from scale import peak_mib

ROWS = 130_831


def write_qh9(folder: Path, count: int, rows: Sequence[tuple[object, ...]] = ()) -> None:
    """Write qh9.db by repeating some rows of N, Z, pos and Ham, or else those of the sample.

    The sample's molecules are smaller than QH9's, but each row has a page of its own, as there.
    """
    folder.mkdir()
    with closing(sqlite3.connect(f"file:{ROOT}/testdata/published/qh9.db?mode=ro", uri=True)) as sample:
        (table,) = sample.execute("SELECT sql FROM sqlite_schema").fetchone()
        rows = rows or sample.execute("SELECT N, Z, pos, Ham FROM data").fetchall()
    with closing(sqlite3.connect(folder / "qh9.db")) as db, db:
        db.execute(table)
        db.executemany("INSERT INTO data VALUES (?, ?, ?, ?, ?)", ((k, *rows[k % len(rows)]) for k in range(count)))


def _measure(name: str, count: int) -> None:
    source, figures = corpus(name, lambda folder: write_qh9(folder, count)) / "qh9.db", defaultdict(list)
    validation = ("--where", 'split_random == "val"', source)
    for _ in range(3):
        start = time.perf_counter()
        with mounted(source) as point:
            np.load(point / f"p2/qh9/{count // 2}/fock_a.npy")
            figures["mount and one matrix, s"].append(time.perf_counter() - start)
            start = time.perf_counter()
            subprocess.check_output(["ls", "-f", point / "p2/qh9"])
            figures["ls -f, s"].append(time.perf_counter() - start)
        with index_folder() as indexes:
            for label in ("select, s", "indexed: select, s"):
                start = time.perf_counter()
                assert shardfs("select", *validation, indexes=indexes).count("\n") == int(0.1 * count)
                figures[label].append(time.perf_counter() - start)
    with mounted(*validation) as point:
        figures["peak of a mount that selects, MiB"].append(peak_mib(point))
    print(name, *(f"{label} {statistics.median(values):.2f}" for label, values in figures.items()), sep="; ")


def qh9() -> None:
    _measure("qh9", ROWS)


def qh9_tenfold() -> None:
    _measure("qh9-tenfold", 10 * ROWS)
