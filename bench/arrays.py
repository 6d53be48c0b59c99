"""A 1 GiB Blosc-compressed array, whole and in shuffled batches, beside in-process readers."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import tensorstore as ts
import zarr
from numpy.typing import NDArray
from zarr.codecs import BloscCodec

from harness import ROUNDS, compare, corpus, mean_ms, mounted

Compressor = Literal["lz4", "zstd"]
ROWS, WIDTH, CHUNK_ROWS = 262_144, 1024, 1024
BATCH_SIZE, BATCHES = 32, 100
PEER_BATCHES = 20  # they keep nothing between batches, so each takes as long


def training(compressor: Compressor = "zstd", rounded: bool = False) -> Path:
    """Normal float32 in chunks of 4 MiB. Rounded, they keep about 12 significant bits, and pack twice as well."""

    def write(path: Path) -> None:
        rng, codec = np.random.default_rng(0), BloscCodec(cname=compressor, clevel=5, shuffle="shuffle")
        array = zarr.open_group(path, mode="w").create_array(
            "X", shape=(ROWS, WIDTH), chunks=(CHUNK_ROWS, WIDTH), dtype="f4", compressors=codec
        )
        step = 16 * CHUNK_ROWS
        for start in range(0, ROWS, step):
            values = rng.standard_normal((step, WIDTH), "f4")
            array[start : start + step] = np.round(values * 1024) / 1024 if rounded else values

    return corpus(compressor + "-rounded" * rounded, write)


def peers(source: Path) -> tuple[zarr.Array, ts.TensorStore]:
    store = ts.open({"driver": "zarr3", "kvstore": f"file://{source}/X"}).result()
    return zarr.open_array(source / "X", mode="r"), store


def check(got: NDArray[np.float32], want: object) -> None:
    if not np.array_equal(got, np.asarray(want)):
        raise SystemExit("shardfs and zarr-python read different values")


def time_whole(read: Callable[[], object]) -> float:
    # In a virtual machine, memory that has lain free costs a second to touch again, which would fall on one reader.
    np.ones((ROWS, WIDTH), "f4")
    return mean_ms(lambda _: read(), [None])


def whole() -> None:
    """Read all of each array through a fresh mount."""
    for source in (training("lz4"), training("zstd"), training("zstd", rounded=True)):
        compare(f"whole array, {source.name}", whole_times(source))


def whole_times(source: Path) -> dict[str, list[float]]:
    array, store = peers(source)
    times: dict[str, list[float]] = defaultdict(list)
    for _ in range(ROUNDS):
        with mounted(f"training={source}") as point:
            times["shardfs"].append(time_whole(partial(np.load, point / "arrays/training/X.npy")))
        times["zarr-python"].append(time_whole(lambda: array[...]))
        times["TensorStore"].append(time_whole(lambda: store.read().result()))
    with mounted(f"training={source}") as point:
        check(np.load(point / "arrays/training/X.npy"), array[...])
    return times


def load_batch(epoch: Path, number: int) -> NDArray[np.float32]:
    batch: NDArray[np.float32] = np.load(epoch / f"{number:06d}/X.npy")
    return batch


def batches() -> None:
    """Read the first batches of an epoch through a fresh mount, which is the worst of it, and then a whole epoch."""
    source = training()
    array, store = peers(source)
    rows = np.random.RandomState(0).permutation(ROWS).reshape(-1, BATCH_SIZE)
    readers: dict[str, Callable[[int], object]] = {
        "zarr-python": lambda number: array.oindex[rows[number]],
        "TensorStore": lambda number: store.oindex[rows[number]].read().result(),
    }

    def through_mount(count: int) -> float:
        with mounted("--batch-size", BATCH_SIZE, "--epochs", 1, f"training={source}") as point:
            read = partial(load_batch, point / "batches/training/seed_0")
            each = mean_ms(read, range(count))
            check(read(count - 1), readers["zarr-python"](count - 1))
        return each

    times: dict[str, list[float]] = defaultdict(list)
    for _ in range(ROUNDS):
        times["shardfs"].append(through_mount(BATCHES))
        for name, reader in readers.items():
            times[name].append(mean_ms(reader, range(PEER_BATCHES)))
    compare(f"shuffled batch of {BATCH_SIZE}, first {BATCHES}", times)
    compare(
        f"shuffled batch of {BATCH_SIZE}, one whole epoch", times | {"shardfs": [through_mount(len(rows))] * ROUNDS}
    )
