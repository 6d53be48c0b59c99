"""Synthetic calculation stores, in the layout and with the codecs of the real ones."""

import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.codecs import BloscCodec

from harness import ROOT, corpus

SAMPLE = ROOT / "testdata/store/p2/radicals/shard_0000_00.zarr/zarr.json"
FUNCTIONS_PER_ATOM = 24
FUNCTIONS_PER_ORBITAL = 9  # for each occupied one
# Dataset: the median nbas, calculations in a shard, shards, and the elements in a chunk.
FOCK_DATASETS = {"small": (430, 100, 2, 1 << 16), "medium": (1250, 24, 2, 10**6), "large": (3300, 4, 1, 1 << 22)}
LARGEST_NBAS = 9243


def triangle(rng: np.random.Generator, nbas: int) -> NDArray[np.int32]:
    """Micro-Hartree that fall off with the distance between atoms. They pack about 4.5 times, as real ones do."""
    atoms = rng.uniform(0, 8.2, (nbas // FUNCTIONS_PER_ATOM + 1, 3))
    centres = atoms[np.arange(nbas) // FUNCTIONS_PER_ATOM]
    scales = (1e6 * np.exp(-2.45 * np.linalg.norm(centres[i:] - centres[i], axis=1)) for i in range(nbas))
    return np.concatenate([np.rint(rng.normal(0, scale)).astype(np.int32) for scale in scales])


@dataclass
class Molecule:
    """Atoms in Å, and orbitals in ORCA's order, one in each row."""

    numbers: NDArray[np.int16]
    coords: NDArray[np.float64]
    orbitals: NDArray[np.float32]


def save_array(group: zarr.Group, name: str, data: NDArray[Any], fock_chunk: int = 1 << 16) -> None:
    """Write an array with the chunks and codecs of the real writer."""
    fock = name == "fock_a"
    codec = BloscCodec(cname="zstd", clevel=9 if fock else 5, shuffle="bitshuffle" if fock else "shuffle")
    rows = max(1, min(len(data), fock_chunk if fock else 1 << 18))
    group.create_array(
        name,
        data=data,
        chunks=(rows, *data.shape[1:]),
        shards=(rows * min(256, max(1, -(-len(data) // rows))), *data.shape[1:]),
        compressors=None if name.startswith("cmo") else codec,
    )


def write_shard(
    path: Path,
    rng: np.random.Generator,
    sizes: Sequence[int],
    fock_chunk: int = 1 << 16,
    molecules: Sequence[Molecule] = (),
) -> None:
    """Write closed-shell calculations with these numbers of basis functions.

    Without molecules, the atoms are random and there are no orbitals.
    """
    attrs = json.loads(SAMPLE.read_text())["attributes"]
    attrs = {k: v for k, v in attrs.items() if molecules or not k.startswith("mo_")}
    n, nbas = len(sizes), np.array(sizes)
    ids = [f"{path.stem}_{row}" for row in range(n)]
    attrs |= {"n_calc": n, "dataset": path.parent.name, "calc_id": ids, "rel_path": ids, "hftyp": ["RHF"] * n}
    group = zarr.open_group(path, mode="w", attributes=attrs)
    save = partial(save_array, group, fock_chunk=fock_chunk)

    def cut(name: str, lengths: NDArray[Any]) -> int:
        save(f"{name}_offsets", np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64))
        return int(lengths.sum())

    integers = rng.integers(-2, 3, (n, len(attrs["scalar_i_cols"])))
    integers[:, attrs["scalar_i_cols"].index("nbas")] = nbas
    integers[:, attrs["scalar_i_cols"].index("mult")] = 1
    save("scalar_i", integers)
    floats = rng.normal(size=(n, len(attrs["scalar_f8_cols"])))
    floats[:, attrs["scalar_f8_cols"].index("e_nuc_rep")] = np.nan
    save("scalar_f8", floats)
    save("vec", rng.normal(size=(n, len(attrs["vec_cols"]))))
    save("flags", rng.integers(0, 2, (n, len(attrs["flag_cols"])), dtype=np.int8))
    counts = np.array([len(m.numbers) for m in molecules]) if molecules else np.maximum(nbas // FUNCTIONS_PER_ATOM, 1)
    atoms = cut("atom", counts)
    numbers, by_atom = rng.integers(1, 30, atoms, dtype=np.int16), rng.normal(size=(atoms, len(attrs["atom_f8_cols"])))
    if molecules:
        numbers = np.concatenate([m.numbers for m in molecules])
        columns = [attrs["atom_f8_cols"].index(f"coords_{axis}") for axis in "xyz"]
        by_atom[:, columns] = np.concatenate([m.coords for m in molecules])
    save("atom_z", numbers)
    save("atom_f8", by_atom)
    save("atom_shell", rng.random((atoms, len(attrs["atom_shell_cols"])), dtype=np.float32))
    for name in attrs["pair_names"]:
        pairs = cut(f"pair_{name}", nbas // FUNCTIONS_PER_ATOM)
        save(f"pair_{name}_index", rng.integers(1, 9, (pairs, 2), dtype=np.int32))
        save(f"pair_{name}_value", rng.random(pairs, dtype=np.float32))
    for spin, functions in (("a", nbas), ("b", 0 * nbas)):
        orbitals = cut(f"eps_{spin}", functions)
        save(f"eps_{spin}", rng.normal(size=orbitals))
        save(f"occ_{spin}", np.full(orbitals, 2.0))
        cut(f"fock_{spin}", functions * (functions + 1) // 2)
        save(f"fock_{spin}", np.concatenate([np.zeros(0, np.int32), *(triangle(rng, k) for k in functions if k)]))
        if molecules:
            coefficients = [m.orbitals.ravel() if spin == "a" else np.zeros(0, np.float32) for m in molecules]
            cut(f"cmo_{spin}", np.array([c.size for c in coefficients]))
            save(f"cmo_{spin}", np.concatenate(coefficients))
            save(f"gbw_eps_{spin}", rng.normal(size=cut(f"gbw_eps_{spin}", functions)))
            save(f"gbw_occ_{spin}", np.full(cut(f"gbw_occ_{spin}", functions), 2.0))
    if molecules:
        orbital_counts = {"gbw_dim": nbas, "nocc_a": nbas // FUNCTIONS_PER_ORBITAL, "nocc_b": 0 * nbas}
        save("mo_i", np.stack([orbital_counts[name] for name in attrs["mo_i_cols"]], axis=1))
        save("mo_f8", np.full((n, len(attrs["mo_f8_cols"])), 1e-7))
        save("mo_flags", np.ones((n, len(attrs["mo_flag_cols"])), np.int8))


def fock_store() -> Path:
    """A dataset for each chunk size that the real writer uses."""

    def write(root: Path) -> None:
        rng = np.random.default_rng(0)
        for dataset, (median, count, shards, chunk) in FOCK_DATASETS.items():
            for shard in range(shards):
                sizes = (median * rng.lognormal(0, 0.2, count)).astype(int).tolist()
                write_shard(root / f"p2/{dataset}/shard_{shard:04d}_00.zarr", rng, sizes, chunk)

    return corpus("fock", write)


def largest_store() -> Path:
    """One calculation as large as the largest real one."""

    def write(root: Path) -> None:
        write_shard(root / "p2/largest/shard_0000_00.zarr", np.random.default_rng(0), [LARGEST_NBAS], 1 << 22)

    return corpus("largest", write)


def many_store(shards: int) -> Path:
    """One dataset of shards with 1,000 tiny calculations, which share their arrays through hard links."""

    def write(root: Path) -> None:
        rng, template = np.random.default_rng(0), root.parent / "many/template.zarr"
        write_shard(template, rng, [48] * 1000)
        metadata = json.loads((template / "zarr.json").read_text())
        (template / "zarr.json").unlink()
        for shard in range(shards):
            path = root / f"p2/many/shard_{shard:04d}_00.zarr"
            shutil.copytree(template, path, copy_function=os.link)
            ids = [f"complex_{tag:012x}_{shard}_{row}_0_1" for row, tag in enumerate(rng.integers(0, 2**48, 1000))]
            metadata["attributes"] |= {"calc_id": ids, "rel_path": [f"many/{name}" for name in ids]}
            (path / "zarr.json").write_text(json.dumps(metadata, indent=2))

    return corpus(f"many{shards}k", write)
