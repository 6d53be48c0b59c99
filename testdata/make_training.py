"""Writes training.zarr: 100 noisy 6x5 images in ten classes, as arrays X and y."""

from pathlib import Path

import numpy as np
import zarr
from zarr.codecs import BloscCodec

rng = np.random.default_rng(0)
labels = rng.integers(0, 10, 100)
images = (labels[:, None, None] + rng.integers(-8, 9, (100, 6, 5)) / 16).astype("f4")
group = zarr.open_group(Path(__file__).with_name("training.zarr"), mode="w", attributes={"classes": 10})
group.create_array("X", data=images, chunks=(32, 3, 5), shards=(64, 6, 5), compressors=BloscCodec(shuffle="shuffle"))
group.create_array("y", data=labels, chunks=(60,))
