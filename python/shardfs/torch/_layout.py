"""Where the basis functions of a batch go in a model's blocks. These indices are small, and are made on the CPU."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

Indices: TypeAlias = NDArray[np.int64]


@dataclasses.dataclass(frozen=True)
class Layout:
    """The atoms and the basis functions of a batch."""

    functions: Indices  # (atoms, width): the function at each place, counted within its member, or -1
    member: Indices  # (atoms)
    atom_offsets: Indices  # (members + 1)
    nbas: Indices  # (members)

    def row_starts(self) -> Indices:
        """Return where the row of each of `functions` starts in the flattened matrices of all members."""
        sizes = self.nbas**2
        starts: Indices = (np.cumsum(sizes) - sizes)[self.member, None] + self.functions * self.nbas[self.member, None]
        return starts


def layout_of(batch: Mapping[str, Tensor], shells: Sequence[int]) -> Layout:
    """Return the layout for a model with shells[l] shells of each l."""
    atom_offsets, function_offsets, ao = (
        batch[name].numpy(force=True) for name in ("atomic_numbers.offsets", "e3nn/ao.offsets", "e3nn/ao")
    )
    nbas = np.diff(function_offsets)
    if (nbas == 0).any():
        raise ValueError("a member of the batch has no basis functions in e3nn/ao")
    atom, degree = ao[:, 0] + atom_offsets[:-1].repeat(nbas), ao[:, 2].astype(np.int64)
    # The functions are sorted by atom and then by l, so those that share both are a run.
    run, function = atom * (degree.max() + 1) + degree, np.arange(len(ao))
    place_in_run = function - np.searchsorted(run, run)

    # Any l above the model's highest maps to an extra last entry of width 0, so it is reported below.
    widths = np.array([count * (2 * k + 1) for k, count in enumerate(shells)] + [0])
    starts, entry = np.cumsum(widths) - widths, degree.clip(max=len(shells))
    too_many = place_in_run >= widths[entry]
    if too_many.any():
        culprit = atom[too_many][0]
        has = tuple(np.bincount(degree[(atom == culprit) & (ao[:, 3] == 0)]).tolist())
        element = int(batch["atomic_numbers"][culprit])
        raise ValueError(f"an atom of element {element} has the shells {has}, which do not fit into {tuple(shells)}")

    functions = np.full((atom_offsets[-1], starts[-1]), -1)
    functions[atom, starts[entry] + place_in_run] = function - function_offsets[:-1].repeat(nbas)
    return Layout(functions, np.arange(len(nbas)).repeat(np.diff(atom_offsets)), atom_offsets, nbas)


def edges(layout: Layout, positions: Tensor, cutoff: float | None) -> Indices:
    """Return the row atoms and the column atoms of all pairs within a member and within the cutoff."""
    partners = np.diff(layout.atom_offsets)[layout.member]  # each atom is paired with all of its member, and itself
    columns = np.arange(len(partners)).repeat(partners)
    rows = np.arange(len(columns)) + (layout.atom_offsets[layout.member] - (partners.cumsum() - partners))[columns]
    kept = rows != columns
    if cutoff is not None:
        points = positions.double().numpy(force=True)
        kept &= np.linalg.norm(points[rows] - points[columns], axis=1) <= cutoff
    return np.stack([rows[kept], columns[kept]])
