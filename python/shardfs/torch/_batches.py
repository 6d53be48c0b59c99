"""An epoch of batches as a dataset."""

import contextlib
import copy
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed

from shardfs._command import log
from shardfs._load import load
from shardfs._pin import Pin
from shardfs._served import ServedPath

_NOT_ARRAYS = {"paths": "paths.txt", "scalars": "scalars.json"}
_WITHOUT_OFFSETS = ("sample_index", "nbas", *_NOT_ARRAYS)
_DEFAULTS = ("sample_index", "paths", "nbas", "atomic_numbers")
_DEFAULTS_IN_E3NN = ("e3nn/positions", "e3nn/ao", "e3nn/fock_a", "e3nn/fock_b")
_DEFAULTS_AS_STORED = ("coords", "fock_a", "fock_b")


class Batch(dict[str, Any]):
    """A batch's files, keyed by their paths without the suffix. Numeric arrays are tensors, and the rest are lists."""

    # The second spins, such as "e3nn/fock_b", that were asked for and that no member has.
    absent: frozenset[str] = frozenset()

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> "Batch":
        """Return the batch with its tensors on a device."""
        moved = copy.copy(self)
        for name, value in self.items():
            if isinstance(value, torch.Tensor):
                moved[name] = value.to(device, non_blocking=non_blocking)
        return moved


class Batches(torch.utils.data.Dataset[Batch]):
    """One rank's batches of an epoch, such as `root / "batches/store/seed_0"`, from step `start` on.

    Rank r of n takes every n-th batch from r on. All ranks must take the same number of steps, so
    the batches of a last, incomplete round are left out. `rank` and `ranks` default to those
    of torch.distributed. Give a DataLoader `batch_size=None`, since these are batches already.

    `names` are the files to load, such as "e3nn/overlap", each with its offsets. A missing
    file is an error, unless it is a second spin such as "fock_b" and the first spin is there.
    For calculations, the default is "sample_index", "paths", "nbas", the atoms and the Fock
    matrices, in the form that `blocks` needs if the batch has it. For other data it is all files.

    If the epoch changes after this object was made, loading a batch raises OSError with ESTALE.
    """

    def __init__(
        self,
        epoch: ServedPath | str | os.PathLike[str],
        names: Iterable[str] | None = None,
        rank: int | None = None,
        ranks: int | None = None,
        start: int = 0,
    ) -> None:
        self._names = None if names is None else [names] if isinstance(names, str) else list(names)
        if self._names == []:
            raise ValueError("names is empty, and so chooses nothing")
        rank, ranks = _place_in_job(rank, ranks)
        self._epoch = Pin(epoch if isinstance(epoch, ServedPath) else Path(epoch))
        with self._epoch.reading() as path:
            folders = [folder.name for folder in path.iterdir()]
        if not all(map(str.isdecimal, folders)):
            raise ValueError(f"{epoch} is no epoch; name a folder such as batches/NAME/seed_0")
        steps, left_out = divmod(len(folders), ranks)
        if steps == 0:
            raise ValueError(f"{epoch} has {len(folders)} batches, too few for {ranks} ranks")
        if not 0 <= start <= steps:
            raise ValueError(f"start is {start}, but each rank has {steps} steps in {epoch}")
        if left_out and rank == 0:
            log.warning("shardfs: %s: %d ranks leave out the last %d of its batches", epoch, ranks, left_out)
        folders.sort(key=int)
        self._folders = folders[start * ranks + rank : steps * ranks : ranks]
        with self._epoch.reading() as path:
            self._defaults = _default_names(path / folders[0])

    def __len__(self) -> int:
        return len(self._folders)

    def __iter__(self) -> Iterator[Batch]:
        return (self[step] for step in range(len(self)))

    def __getitem__(self, step: int) -> Batch:
        name = self._folders[step]
        with self._epoch.reading() as epoch:
            folder = epoch / name
            files = _load_default(folder, self._defaults) if self._names is None else _load_named(folder, self._names)
        batch = Batch((name, _converted(name, value)) for name, value in files.items())
        batch.absent = frozenset(self._names or self._defaults or ()).difference(files)
        return batch


def _place_in_job(rank: int | None, ranks: int | None) -> tuple[int, int]:
    in_job = torch.distributed.is_available() and torch.distributed.is_initialized()
    if ranks is None:
        ranks = torch.distributed.get_world_size() if in_job else 1
    if rank is None:
        rank = 0 if ranks == 1 else torch.distributed.get_rank() if in_job else None
    if rank is None or not 0 <= rank < ranks:
        raise ValueError(f"with ranks={ranks}, rank must be from 0 to {ranks - 1}, and not {rank}")
    return rank, ranks


def _exists(path: ServedPath | Path) -> bool:
    """Like Path.exists, but raise other errors. From Python 3.14 on, that returns False for any error."""
    if isinstance(path, ServedPath):
        return path.exists()
    try:
        path.stat()
    except FileNotFoundError:
        return False
    return True


def _default_names(batch: ServedPath | Path) -> tuple[str, ...] | None:
    """Return the default names for a batch of calculations, or None for any other batch."""
    if not _exists(batch / _NOT_ARRAYS["paths"]):
        return None
    return _DEFAULTS + (_DEFAULTS_IN_E3NN if _exists(batch / "e3nn") else _DEFAULTS_AS_STORED)


def _load_default(folder: ServedPath | Path, names: tuple[str, ...] | None) -> dict[str, object]:
    if names is None:
        return dict(load(folder))
    try:
        return _load_named(folder, names)
    except FileNotFoundError as error:
        cause = "the batch lacks a file of the default names; open another tier or more files, or give names"
        raise FileNotFoundError(error.errno, cause, error.filename) from None


def _load_named(folder: ServedPath | Path, names: Iterable[str]) -> dict[str, object]:
    files: dict[str, object] = {}
    for name in names:
        try:
            files[name] = load(folder / _NOT_ARRAYS.get(name, f"{name}.npy"))
        except FileNotFoundError:
            first_spin = f"{name.removesuffix('_b')}_a"
            if not (name.endswith("_b") and (first_spin in files or _exists(folder / f"{first_spin}.npy"))):
                raise
        else:
            if name not in _WITHOUT_OFFSETS:  # this saves a request that would fail
                with contextlib.suppress(FileNotFoundError):
                    files[f"{name}.offsets"] = load(folder / f"{name}.offsets.npy")
    return files


def _converted(name: str, value: object) -> object:
    if isinstance(value, np.ndarray):
        return torch.from_numpy(value) if value.dtype.kind in "biufc" else value.tolist()
    if name == "paths" and isinstance(value, str):
        return value.split("\n")[:-1]
    return value
