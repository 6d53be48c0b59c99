import itertools

import numpy as np
import pytest
import torch

import shardfs
from shardfs.torch import Batches, blocks
from support import CHECKOUT, STORE

SHELLS = (7, 4, 3, 1)
EPOCH = "batches/store/seed_0"


@pytest.fixture(scope="module")
def root():
    with shardfs.open(STORE, with_="e3nn", batch_size=2, epochs=1) as root:
        yield root


@pytest.fixture(scope="module")
def batch():
    """All of the store, in which only some calculations have a second spin."""
    with shardfs.open(STORE, with_="e3nn", batch_size=9) as root:
        return Batches(root / "batches/store/ordered")[0]


def rows(batches):
    return [batch["sample_index"].tolist() for batch in batches]


def test_ranks_take_turns_and_as_many_steps(root, caplog):
    whole = rows(Batches(root / EPOCH))
    assert sorted(itertools.chain(*whole)) == list(range(9)) and not caplog.records
    assert [rows(Batches(root / EPOCH, rank=rank, ranks=2)) for rank in (0, 1)] == [whole[0:4:2], whole[1:4:2]]
    assert "leave out the last 1 " in caplog.text
    assert [rows(Batches(root / EPOCH, rank=1, ranks=2, start=start)) for start in (1, 2)] == [[whole[3]], []]
    for wrong in ({"rank": 2, "ranks": 2}, {"ranks": 2}, {"rank": 0, "ranks": 6}, {"start": 6}, {"start": -1}):
        pytest.raises(ValueError, Batches, root / EPOCH, **wrong)
    pytest.raises(ValueError, Batches, root / "batches/store").match("is no epoch")


def test_workers_come_and_go(opener):
    with opener(STORE, batch_size=2, epochs=1) as root:
        data = Batches(root / EPOCH)
        loader = torch.utils.data.DataLoader(data, batch_size=None, num_workers=2, multiprocessing_context="fork")
        assert rows(loader) == rows(loader) == rows(data)
        first = next(iter(loader))
        matrices = [shardfs.load(root / path / "fock_a.npy").ravel() for path in first["paths"]]
        assert np.array_equal(first["fock_a"], np.concatenate(matrices))
        assert first.to("meta")["fock_a"].is_meta
        pytest.raises(ValueError, blocks, first, SHELLS).match("with_='e3nn'")


def test_names_choose_the_files(root):
    first = Batches(root / "batches/store/ordered", names=["e3nn/overlap", "scalars", "fock_b"])[0]
    assert list(first) == ["e3nn/overlap", "e3nn/overlap.offsets", "scalars"] and first["scalars"][0]["nbas"] == 58
    pytest.raises(FileNotFoundError, list, Batches(root / EPOCH, names=["fock"]))


@pytest.mark.parametrize("name", ["fok_b", "e3nn/fock_b"])
def test_a_second_spin_may_be_absent_only_beside_the_first(name):
    with shardfs.open(STORE, batch_size=2) as root:
        pytest.raises(FileNotFoundError, list, Batches(root / "batches/store/ordered", ["fock_a", name])).match(name)
        pytest.raises(ValueError, Batches, root / "batches/store/ordered", [])


@pytest.mark.parametrize("flags", [{"tier": "p1"}, {"only": "fock_a.npy"}])
def test_the_default_names_are_needed(flags):
    with shardfs.open(STORE, batch_size=2, with_="e3nn", **flags) as root:
        pytest.raises(FileNotFoundError, list, Batches(root / "batches/store/ordered")).match("give names")


def test_assemble_takes_the_wider_of_two_types(batch):
    got = blocks(batch, SHELLS)
    for one, other in itertools.permutations([torch.float32, torch.bfloat16]):
        diagonal, off_diagonal = got.diagonal.to(one), got.off_diagonal.to(other)
        mixed, want = got.assemble(diagonal, off_diagonal), got.assemble(diagonal.float(), off_diagonal.float())
        torch.testing.assert_close(mixed, want, rtol=0, atol=0)


def test_batches_of_arrays_have_all_files():
    with shardfs.open(CHECKOUT / "testdata/training.zarr", batch_size=4) as root:
        first = Batches(root / "batches/training/ordered")[0]
        assert np.array_equal(first["X"], shardfs.load(root / "arrays/training/X.npy")[:4]) and len(first["y"]) == 4


def padded(calc, name):
    """A calculation's matrix as (atom, atom, place, place), with NaN for padding."""
    width, atoms = sum(n * (2 * degree + 1) for degree, n in enumerate(SHELLS)), len(calc["atomic_numbers"])
    places = [(degree, k, m) for degree, n in enumerate(SHELLS) for k in range(n) for m in range(-degree, degree + 1)]
    ao, slots = calc["e3nn/ao"].tolist(), []
    for atom, shell, degree, m in ao:
        first = min(row[1] for row in ao if (row[0], row[2]) == (atom, degree))
        slots.append(atom * width + places.index((degree, shell - first, m)))
    whole = np.full((atoms * width,) * 2, np.nan)
    whole[np.ix_(slots, slots)] = calc.get(f"e3nn/{name}", np.nan)
    return whole.reshape(atoms, width, atoms, width).transpose(0, 2, 1, 3)


@pytest.mark.parametrize(("name", "cutoff"), [("fock_a", None), ("fock_a", 1.2), ("fock_b", None), ("fock_a", 0)])
@pytest.mark.parametrize("requires_grad", [False, True])  # which takes the path of a GPU
def test_blocks_equal_those_of_a_loop(root, batch, name, cutoff, requires_grad):
    batch = {**batch, f"e3nn/{name}": batch[f"e3nn/{name}"].clone().requires_grad_(requires_grad)}
    with torch.device("meta"):  # so that a tensor that is not made on the batch's device shows
        got = blocks(batch, SHELLS, cutoff, name)
    diagonal, off_diagonal, edges, members, positions = [], [], [], [], []
    for member, path in enumerate(batch["paths"]):
        calc = shardfs.load(root / path)
        matrix, xyz, first = padded(calc, name), calc["coords"], len(members)
        for column, row in itertools.product(range(len(xyz)), repeat=2):
            if row == column:
                diagonal.append(matrix[row, row])
            elif cutoff is None or np.linalg.norm(xyz[row] - xyz[column]) <= cutoff:
                off_diagonal.append(matrix[row, column])
                edges.append([first + row, first + column])
        members += [member] * len(xyz)
        positions += xyz.tolist()
    assert got.edge_index.T.tolist() == edges and got.member.tolist() == members
    assert got.positions.tolist() == positions
    want = np.array(diagonal + off_diagonal)
    assert np.array_equal(torch.cat([got.diagonal, got.off_diagonal]).detach(), np.nan_to_num(want))
    assert np.array_equal(torch.cat([got.diagonal_mask, got.off_diagonal_mask]), ~np.isnan(want))


def test_a_batch_of_closed_shells_has_masked_blocks_for_the_second_spin(root):
    loader = torch.utils.data.DataLoader(Batches(root / "batches/store/ordered"), batch_size=None, num_workers=1)
    closed = next(batch for batch in loader if "e3nn/fock_b" not in batch).to("cpu")
    got, first = blocks(closed, SHELLS, name="fock_b"), blocks(closed, SHELLS)
    assert got.off_diagonal.shape == first.off_diagonal.shape and got.diagonal.dtype == first.diagonal.dtype
    assert not any(part.any() for part in (got.diagonal, got.off_diagonal, got.diagonal_mask, got.off_diagonal_mask))
    names = ["atomic_numbers", "e3nn/ao", "e3nn/positions", "e3nn/fock_a"]
    not_loaded = Batches(root / "batches/store/ordered", names)[0]
    pytest.raises(ValueError, blocks, not_loaded, SHELLS, name="fock_b").match("lacks e3nn/fock_b")


def test_blocks_keep_forward_derivatives(batch):
    flat = batch["e3nn/fock_a"]
    with torch.autograd.forward_ad.dual_level():
        got = blocks({**batch, "e3nn/fock_a": torch.autograd.forward_ad.make_dual(flat, torch.ones_like(flat))}, SHELLS)
        assert torch.equal(torch.autograd.forward_ad.unpack_dual(got.diagonal).tangent, got.diagonal_mask.double())


@pytest.mark.parametrize("cutoff", [-1, float("nan")])
def test_a_cutoff_is_a_length(batch, cutoff):
    pytest.raises(ValueError, blocks, batch, SHELLS, cutoff).match("not a length")


def test_blocks_refuse_matrices_that_their_offsets_do_not_describe(batch):
    short = batch["e3nn/fock_a"][: -batch["nbas"][-1]]
    pytest.raises(ValueError, blocks, {**batch, "e3nn/fock_a": short}, SHELLS).match("square matrix")


def test_assemble_undoes_blocks_with_gradients(batch):
    flat = torch.rand_like(batch["e3nn/fock_a"], requires_grad=True)  # it need not be symmetric
    with torch.device("meta"):
        got = blocks({**batch, "e3nn/fock_a": flat}, SHELLS)
        matrices = got.assemble(got.diagonal + ~got.diagonal_mask, got.off_diagonal)
    assert [len(matrix) for matrix in matrices] == batch["nbas"].tolist()
    back = torch.cat([matrix.flatten() for matrix in matrices])
    back.square().sum().backward()
    assert torch.equal(back, flat) and torch.equal(flat.grad, 2 * flat)
    pytest.raises(ValueError, got.assemble, got.off_diagonal, got.diagonal).match("shapes")


@pytest.mark.parametrize("shells", [(3, 2, 1), (9, 9, 9), (9, 3, 9, 9)])
def test_an_atom_with_more_shells_is_an_error(batch, shells):
    pytest.raises(ValueError, blocks, batch, shells).match(r"element 8 has the shells \(6, 4, 3, 1\)")
