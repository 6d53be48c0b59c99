"""The files of --with: reordered Fock matrices, the overlap beside PySCF, and memory at the largest size."""

import json
import time
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import NDArray
from pyscf import gto

from harness import ROOT, ROUNDS, compare, corpus, mean_ms, mounted
from scale import peak_mib
from store import FOCK_DATASETS, FUNCTIONS_PER_ORBITAL, Molecule, write_shard

# Half of the atoms are hydrogen, as in an organic molecule. They have 23.3 functions on average.
ELEMENTS = np.array([6, 1, 6, 1, 8, 1, 6, 1, 7, 1], np.int16)
FUNCTIONS_PER_ATOM = 23.3
BOHR_PER_ANGSTROM = 1.8897261339
EVERYTHING = "density,orca,pyscf,e3nn,molden,extxyz"


@cache
def shells() -> dict[int, list[list[Any]]]:
    """Each element's shells in ORCA's order, as PySCF takes them."""
    elements = map(json.loads, (ROOT / "internal/calc/basis/def2-tzvpd.jsonl").read_text().splitlines())
    return {
        e["z"]: [[s["l"], *([p["exponent"], p["coefficient"]] for p in s["primitives"])] for s in e["shells"]]
        for e in elements
    }


def to_orca(numbers: NDArray[np.int16], orbitals: NDArray[np.float64]) -> NDArray[np.float32]:
    """Bring the columns from PySCF's order into ORCA's."""
    stored = [
        (atom, shell[0], place, m)
        for atom, z in enumerate(numbers)
        for place, shell in enumerate(shells()[int(z)])
        for m in sorted(range(-shell[0], shell[0] + 1), key=lambda m: (abs(m), -m))
    ]
    # PySCF sorts an atom's shells by l, and has m rising, except for x, y, z.
    by_pyscf = sorted(stored, key=lambda f: (*f[:3], (1, -1, 0).index(f[3]) if f[1] == 1 else f[3]))
    column = {function: i for i, function in enumerate(by_pyscf)}
    signs = np.array([-1 if abs(f[3]) >= 3 else 1 for f in stored], np.float32)
    return orbitals.astype(np.float32)[:, [column[f] for f in stored]] * signs


def molecule(rng: np.random.Generator, atoms: int, virtuals: bool = False) -> Molecule:
    """A compact cluster at the density of a liquid, with random orthonormal orbitals."""
    numbers, side = np.resize(ELEMENTS, atoms), int(np.ceil(atoms ** (1 / 3)))
    lattice = np.stack(np.unravel_index(np.arange(atoms), (side,) * 3), axis=1)
    coords = 2.1 * lattice + rng.normal(0, 0.2, (atoms, 3))
    mol = gto.M(
        atom=[(int(z), r * BOHR_PER_ANGSTROM) for z, r in zip(numbers, coords, strict=True)],
        unit="Bohr",
        spin=None,
        basis={int(z): sorted(shells()[int(z)], key=lambda shell: shell[0]) for z in set(numbers)},
    )
    metric = mol.intor_symmetric("int1e_ovlp")
    if virtuals:
        start = np.eye(mol.nao)
    else:
        start = rng.normal(size=(mol.nao // FUNCTIONS_PER_ORBITAL, mol.nao))
        metric = start @ metric @ start.T
    orbitals = scipy.linalg.solve_triangular(np.linalg.cholesky(metric), start, lower=True)
    return Molecule(numbers, coords, to_orca(numbers, orbitals))


def write_molecules(folder: Path, rng: np.random.Generator, molecules: list[Molecule], fock_chunk: int) -> None:
    sizes = [m.orbitals.shape[1] for m in molecules]
    write_shard(folder / "shard_0000_00.zarr", rng, sizes, fock_chunk, molecules)


def molecule_store() -> Path:
    """The sizes of the Fock benchmark, and molecules of 100 atoms."""

    def write(root: Path) -> None:
        rng = np.random.default_rng(0)
        for dataset, (median, count, _, chunk) in FOCK_DATASETS.items():
            atoms = median / FUNCTIONS_PER_ATOM * rng.lognormal(0, 0.2, min(count, 40))
            write_molecules(root / "p2" / dataset, rng, [molecule(rng, int(k)) for k in atoms], chunk)
        write_molecules(root / "p2/hundred", rng, [molecule(rng, 100) for _ in range(4)], 1 << 22)

    return corpus("molecules", write)


def reordered() -> None:
    """Each matrix once, in random order. The time includes the check that guards against scrambling."""
    source = molecule_store()
    for dataset in FOCK_DATASETS:
        times = defaultdict(list)
        for _ in range(ROUNDS):
            for label, folder in (("shardfs", ""), ("orca", "orca"), ("pyscf", "pyscf"), ("e3nn", "e3nn")):
                with mounted("--with", EVERYTHING, source) as point:
                    calcs = sorted((point / "p2" / dataset).iterdir())
                    order = np.random.default_rng(0).permutation(len(calcs))
                    times[label].append(mean_ms(np.load, (calcs[k] / folder / "fock_a.npy" for k in order)))
        compare(f"fock {dataset}, plain and reordered", times)


def overlap() -> None:
    """The overlap of 100 atoms. PySCF starts with its molecule built, and uses all cores too."""
    source, times = molecule_store(), defaultdict(list)
    with mounted("--with", "pyscf", source) as point:
        names = [calc.name for calc in (point / "p2/hundred").iterdir()]
        arguments = [json.loads((point / "p2/hundred" / name / "pyscf/mol.json").read_text()) for name in names]
    mols = [gto.M(**given | {"spin": None}) for given in arguments]  # the charges are random
    for _ in range(ROUNDS):
        with mounted("--with", "pyscf", source) as point:
            paths = [point / "p2/hundred" / name / "pyscf/overlap.npy" for name in names]
            times["shardfs"].append(mean_ms(np.load, paths))
            np.testing.assert_allclose(np.load(paths[0]), mols[0].intor("int1e_ovlp"), rtol=0, atol=1e-10)
        times["PySCF"].append(mean_ms(lambda mol: mol.intor("int1e_ovlp"), mols))
        times["PySCF, one triangle"].append(mean_ms(lambda mol: mol.intor_symmetric("int1e_ovlp"), mols))
    compare(f"overlap of 100 atoms, nbas {mols[0].nao}", times)


def memory() -> None:
    """The daemon's peak memory while each derived file is read, at nbas 9,000 with all orbitals."""

    def write(root: Path) -> None:
        rng = np.random.default_rng(0)
        write_molecules(root / "p2/largest", rng, [molecule(rng, 387, virtuals=True)], 1 << 22)

    source = corpus("largest-molecule", write)
    names = [f"e3nn/{stem}.npy" for stem in ("fock_a", "overlap", "C_occ_a", "C_a", "density_a")]
    for name in (*names, "orbitals.molden"):
        for size in ("512MiB", "64MiB"):
            with mounted("--with", EVERYTHING, "--cache-size", size, source) as point:
                start = time.perf_counter()
                with (next(point.glob("p2/*/*")) / name).open("rb", buffering=0) as file:
                    while file.read(16 << 20):
                        pass
                seconds = time.perf_counter() - start
                print(f"{name}, cache {size}: peak {peak_mib(point):.0f} MiB in {seconds:.1f} s", flush=True)
