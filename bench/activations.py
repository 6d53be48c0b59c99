"""Layers of an activation cache, whole and in shuffled batches, beside a memory map in NumPy."""

import json
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from harness import ROUNDS, compare, corpus, mean_ms, mounted

SHARD = "model/dataset/train"
MOUNTS: tuple[tuple[str, list[str]], ...] = (("shardfs", []), ("--page-cache", ["--page-cache"]))


def cache(name: str, examples: int, layers: int, width: int) -> Path:
    def write(root: Path) -> None:
        shard, rng = root / SHARD, np.random.default_rng(0)
        shard.mkdir(parents=True)
        rows = [rng.standard_normal((layers, width), "f4").astype("f2") for _ in range(examples)]
        np.save(shard / "acts.npy", np.stack(rows))
        for array in ("labels", "ids"):
            np.save(shard / array, np.arange(examples))
        (shard / "meta.json").write_text(json.dumps({"pooling": "mean"}))

    return corpus(name, write)


def whole() -> None:
    """Each layer of 1,500 examples, 25 layers and width 2,048."""
    source, times = cache("acts", 1500, 25, 2048), defaultdict(list)

    def in_process(layer: int) -> NDArray[np.float32]:
        mapped = np.load(source / SHARD / "acts.npy", mmap_mode="r")
        values: NDArray[np.float32] = mapped[:, layer].astype(np.float32)
        return values if np.isfinite(values).all() else np.nan_to_num(values, posinf=65504, neginf=-65504)

    for _ in range(ROUNDS):
        for label, flags in MOUNTS:
            with mounted(*flags, source) as point:
                times[label].append(mean_ms(np.load, (point / f"acts/model/{k}.npy" for k in range(25))))
                np.testing.assert_array_equal(np.load(point / "acts/model/3.npy"), in_process(3))
        times["NumPy mmap"].append(mean_ms(in_process, range(25)))
    compare("activation layer", times, ours=[label for label, _ in MOUNTS])


def batches() -> None:
    """An epoch of one layer of 32,768 examples of width 2,048, through a fresh mount or a fresh map.

    NumPy only indexes and converts. Unlike shardfs, it does not look for NaN and infinity.
    """
    examples, layer = 32_768, 2
    source = cache("acts-epoch", examples, 4, 2048)

    def through_mount(epoch: Path, number: int) -> NDArray[np.float32]:
        batch: NDArray[np.float32] = np.load(f"{epoch}/{number:06d}/{layer}.npy")
        return batch

    def in_process(mapped: NDArray[np.float16], rows: NDArray[np.int64]) -> NDArray[np.float32]:
        batch: NDArray[np.float32] = mapped[rows, layer].astype(np.float32)
        return batch

    for size in (32, 256, 1024, 4096):
        times = defaultdict(list)
        for seed in range(ROUNDS):
            rows = np.random.RandomState(seed).permutation(examples).reshape(-1, size)
            mapped = partial(in_process, np.load(source / SHARD / "acts.npy", mmap_mode="r"))
            times["NumPy mmap"].append(mean_ms(mapped, rows) * len(rows))
            for label, flags in MOUNTS:
                with mounted(*flags, "--batch-size", size, "--epochs", 1, "--seed", seed, source) as point:
                    read = partial(through_mount, point / f"batches/model/seed_{seed}")
                    times[label].append(mean_ms(read, range(len(rows))) * len(rows))
                    np.testing.assert_array_equal(read(3), mapped(rows[3]))
        compare(f"epoch of an activation layer, in batches of {size}", times, ours=[label for label, _ in MOUNTS])
