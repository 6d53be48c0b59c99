"""Matrices over basis functions as one padded block for each atom and each pair of atoms."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd import forward_ad

from shardfs.torch._batches import Batch
from shardfs.torch._layout import Indices, Layout, edges, layout_of


@dataclasses.dataclass(frozen=True, eq=False)
class Blocks:
    """The blocks of a batch with A atoms and E edges, for a model of the width W.

    A member is one calculation of the batch. A mask is false for padding, and for every block of
    a member that lacks the matrix. The blocks are 0 there.
    """

    diagonal: Tensor  # (A, W, W)
    off_diagonal: Tensor  # (E, W, W)
    diagonal_mask: Tensor
    off_diagonal_mask: Tensor
    edge_index: Tensor  # (2, E): row atoms and column atoms, sorted by column and then by row
    atomic_numbers: Tensor  # (A)
    positions: Tensor  # (A, 3): x, y, z in Å, of the blocks' type
    member: Tensor  # (A): the calculation of each atom
    _layout: Layout = dataclasses.field(repr=False)

    def assemble(self, diagonal: Tensor, off_diagonal: Tensor) -> list[Tensor]:
        """Return each member's dense matrix in e3nn's order, with gradients. It is 0 beyond the cutoff."""
        got, want = (diagonal.shape, off_diagonal.shape), (self.diagonal.shape, self.off_diagonal.shape)
        if got != want:
            raise ValueError(f"the blocks have the shapes {got}, and not {want}")
        nbas, device = self._layout.nbas.tolist(), self.member.device
        sizes, atoms = [n * n for n in nbas], torch.arange(len(self.member), device=device)
        flat = diagonal.new_zeros(sum(sizes), dtype=torch.result_type(diagonal, off_diagonal))
        functions = torch.as_tensor(self._layout.functions, device=device)
        row_starts = torch.as_tensor(self._layout.row_starts(), device=device)
        for values, (rows, columns) in ((diagonal, (atoms, atoms)), (off_diagonal, self.edge_index)):
            index = row_starts[rows][:, :, None] + functions[columns][:, None, :]
            mask = (functions[rows] >= 0)[:, :, None] & (functions[columns] >= 0)[:, None, :]
            flat[index[mask]] = values[mask].to(flat.dtype)
        return [matrix.view(n, n) for matrix, n in zip(torch.split(flat, sizes), nbas, strict=True)]


def blocks(
    batch: Mapping[str, Tensor], shells: Sequence[int], cutoff: float | None = None, name: str = "fock_a"
) -> Blocks:
    """Cut a batch's matrices in e3nn's order into padded blocks, on the batch's device.

    `shells` is the model's number of shells for each l, so (3, 2, 1) is a width of 14. An
    atom with fewer shells of some l fills the first slots for that l, and the rest is padding.
    `cutoff` is the longest edge in Å.
    """
    if cutoff is not None and not cutoff >= 0:
        raise ValueError(f"cutoff is {cutoff}, and not a length")
    key = f"e3nn/{name}"
    if isinstance(batch, Batch) and key in batch.absent:
        batch = _with_no_matrices(batch, key)
    for needed in (key, "e3nn/ao", "e3nn/positions", "atomic_numbers"):
        if needed not in batch or f"{needed}.offsets" not in batch:
            raise ValueError(f"the batch lacks {needed} or its offsets; it needs with_='e3nn', and that file in names")
    flat, offsets, layout = batch[key], batch[f"{key}.offsets"].numpy(force=True), layout_of(batch, shells)
    has_matrix = np.diff(offsets) != 0
    if flat.shape != (offsets[-1],) or (has_matrix & (np.diff(offsets) != layout.nbas**2)).any():
        raise ValueError(f"{key} is not a square matrix over the basis functions")

    positions = batch["e3nn/positions"].roll(1, dims=1)  # it has y, z, x
    atoms, edge_index = np.arange(len(layout.member)), edges(layout, positions, cutoff)
    own_pairs, is_used = np.stack([atoms, atoms]), (layout.functions >= 0) & has_matrix[layout.member, None]
    diagonal, off_diagonal = _cut(flat, offsets, layout, [own_pairs, edge_index])
    diagonal_mask, off_diagonal_mask = _masks(is_used, [own_pairs, edge_index], flat.device)
    return Blocks(
        diagonal=diagonal,
        off_diagonal=off_diagonal,
        diagonal_mask=diagonal_mask,
        off_diagonal_mask=off_diagonal_mask,
        edge_index=torch.as_tensor(edge_index, device=flat.device),
        atomic_numbers=batch["atomic_numbers"].long(),
        positions=positions.to(flat.dtype),
        member=torch.as_tensor(layout.member, device=flat.device),
        _layout=layout,
    )


def _with_no_matrices(batch: Batch, key: str) -> Mapping[str, Tensor]:
    """Return a batch of closed shells as if it had the second spin's file, with nothing in it."""
    first_spin = f"{key.removesuffix('_b')}_a"
    if first_spin not in batch:
        raise ValueError(f"no member of the batch has {key}; for blocks of zeros, give {first_spin} in names too")
    return {**batch, key: batch[first_spin][:0], f"{key}.offsets": torch.zeros_like(batch[f"{first_spin}.offsets"])}


def _cut(flat: Tensor, offsets: Indices, layout: Layout, pair_lists: list[Indices]) -> list[Tensor]:
    """Return the blocks for each list of pairs of atoms, which is sorted by member.

    Indexing each element would take five times as long. So each matrix is first padded: every atom's columns
    to the model's width, plus a last row of zeros. Each row of a block is then a contiguous slice of it.
    """
    width, atoms = layout.functions.shape[1], np.diff(layout.atom_offsets)
    row_runs = np.where(layout.functions >= 0, layout.functions, layout.nbas[layout.member, None])
    row_runs *= atoms[layout.member, None]
    row_runs -= layout.atom_offsets[layout.member, None]  # column atoms are numbered across the whole batch
    results = [flat.new_empty(pairs.shape[1], width, width) for pairs in pair_lists]
    bounds = [np.searchsorted(pairs[1], layout.atom_offsets).tolist() for pairs in pair_lists]
    for m, n in enumerate(layout.nbas.tolist()):
        places = np.flatnonzero(layout.functions[layout.atom_offsets[m] : layout.atom_offsets[m + 1]] >= 0)
        runs = _pad(flat[offsets[m] : offsets[m + 1]].view(-1, n), places, (n + 1, atoms[m] * width)).view(-1, width)
        for result, (rows, columns), starts in zip(results, pair_lists, bounds, strict=True):
            own = slice(starts[m], starts[m + 1])
            _take(runs, row_runs.take(rows[own], axis=0) + columns[own, None], result[own])
    return results


def _masks(is_used: NDArray[np.bool_], pair_lists: list[Indices], device: torch.device) -> list[Tensor]:
    """Return the masks for each list of pairs. Atoms have few padding patterns, so masks come from a table."""
    width = is_used.shape[1]
    _, examples, kind = np.unique(is_used.view(f"V{width}").ravel(), return_index=True, return_inverse=True)
    used = is_used[examples]
    table = torch.as_tensor((used[:, None, :, None] & used[None, :, None, :]).reshape(-1, width, width), device=device)
    results = [table.new_empty(pairs.shape[1], width, width) for pairs in pair_lists]
    for result, (rows, columns) in zip(results, pair_lists, strict=True):
        _take(table, kind[rows] * len(used) + kind[columns], result)
    return results


def _pad(matrix: Tensor, places: Indices, shape: tuple[int, int]) -> Tensor:
    """Return a zero matrix of the given shape, with the columns of matrix copied to the indexes in places."""
    if _suits_numpy(matrix):
        padded = np.zeros(shape, matrix.numpy().dtype)
        padded[: len(matrix), places] = matrix.numpy()
        return torch.from_numpy(padded)
    result = matrix.new_zeros(shape)
    result[: len(matrix), torch.as_tensor(places, device=matrix.device)] = matrix
    return result


def _take(source: Tensor, index: Indices, result: Tensor) -> None:
    """Set result to source[index]."""
    if _suits_numpy(source):
        source.numpy().take(index, axis=0, out=result.numpy(), mode="clip")  # the default mode fills a copy first
    else:
        result.copy_(source[torch.as_tensor(index, device=source.device)])


def _suits_numpy(values: Tensor) -> bool:
    """Return whether NumPy can copy these values.

    NumPy is preferred because it uses one core. PyTorch would wake threads on all cores,
    which then spin while the server needs the cores to decode.
    """
    tangent = forward_ad.unpack_dual(values).tangent  # type: ignore[no-untyped-call]
    has_derivatives = values.requires_grad or tangent is not None
    return values.is_cpu and not has_derivatives and values.dtype != torch.bfloat16
