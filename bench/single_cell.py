"""Single-cell data through a mount, against plain readers in the same process."""

import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Literal

import anndata
import h5py
import numpy as np
import yaml
from numpy.typing import NDArray
from scipy import sparse

from harness import ROUNDS, compare, corpus, mean_ms, mounted, shardfs

FEATURE_SHAPE = (24, 5000, 512)
FEATURE_LAYOUTS: dict[str, dict[str, object]] = {
    "contiguous": {},
    "chunked": {"chunks": True},
    "gzip": {"chunks": (1, *FEATURE_SHAPE[1:]), "compression": "gzip"},
}
CONTEXTS = ("K562", "RPE1")
LIBRARY_SIZE, MAX_TOKENS = 10_000, 512
SPARSE_CELLS, MEAN_COUNT = 50_000, 0.075  # which leaves 7% of the values other than zero
SPARSE_LAYOUTS: dict[str, tuple[int, Literal["gzip"] | None]] = {
    "plain": (20_000, None),
    "gzip": (20_000, "gzip"),
    "narrow": (4000, None),
}
BATCH_SIZE, PEER_BATCHES = 128, 40


def _write_features(layout: dict[str, object], path: Path) -> None:
    rng = np.random.default_rng(0)
    with h5py.File(path, "w") as f:
        f.create_dataset("features", data=rng.standard_normal(FEATURE_SHAPE, np.float32).astype("f2"), **layout)
        f["norm_mean"], f["norm_var"] = rng.random((2, FEATURE_SHAPE[2]), np.float32)
        f["cell_names"] = [str(row) for row in range(FEATURE_SHAPE[0])]


def _normalised(f: h5py.File, row: int) -> NDArray[np.float32]:
    values: NDArray[np.float32] = f["features"][row].astype(np.float32)
    values -= f["norm_mean"][:]
    values /= np.sqrt(f["norm_var"][:]) + np.float32(1e-6)
    return values


def features() -> None:
    """Cells of 5,000 genes by 512 dimensions, in random order."""
    rows = np.random.default_rng(0).permutation(FEATURE_SHAPE[0]).tolist()
    for name, layout in FEATURE_LAYOUTS.items():
        source, times = corpus(f"features_{name}", partial(_write_features, layout)), defaultdict(list)
        for _ in range(ROUNDS):
            with mounted(source) as point, h5py.File(source) as f:
                paths = [point / f"features/{source.name}/cells/{row}.npy" for row in rows]
                times["shardfs"].append(mean_ms(np.load, paths))
                times["h5py"].append(mean_ms(partial(_normalised, f), rows))
                np.testing.assert_array_equal(np.load(paths[0]), _normalised(f, rows[0]))
        compare(f"feature cell, {name}", times)


def _write_sparse(genes: int, compression: Literal["gzip"] | None, path: Path) -> None:
    rng = np.random.default_rng(0)
    rates = rng.gamma(0.5, 2 * MEAN_COUNT, genes)
    blocks = [sparse.csr_matrix(rng.poisson(rates, (1000, genes)).astype("f4")) for _ in range(SPARSE_CELLS // 1000)]
    anndata.AnnData(sparse.vstack(blocks, "csr")).write_h5ad(path.with_suffix(".h5ad"), compression=compression)
    path.with_suffix(".h5ad").rename(path)


def _dense_rows(data: anndata.AnnData, rows: NDArray[np.intp]) -> NDArray[np.float32]:
    dense: NDArray[np.float32] = data.X[rows].toarray()
    return dense


def sparse_batches() -> None:
    """An epoch of shuffled, dense batches from a CSR matrix. anndata's all take as long, so it reads fewer."""
    order = np.random.RandomState(0).permutation(SPARSE_CELLS)
    rows = [order[start : start + BATCH_SIZE] for start in range(0, len(order), BATCH_SIZE)]
    for layout, (genes, compression) in SPARSE_LAYOUTS.items():
        name = f"sparse_{layout}"
        source, times = corpus(name, partial(_write_sparse, genes, compression)), defaultdict(list)
        in_process = partial(_dense_rows, anndata.read_h5ad(source, backed="r"))
        for _ in range(ROUNDS):
            with mounted("--batch-size", BATCH_SIZE, "--epochs", 1, "--batch-arrays", "X", source) as point:
                paths = [point / f"batches/{name}/seed_0/{number:06d}/X.npy" for number in range(len(rows))]
                times["shardfs"].append(mean_ms(np.load, paths))
                times["anndata"].append(mean_ms(in_process, rows[:PEER_BATCHES]))
                np.testing.assert_array_equal(np.load(paths[-1]), in_process(rows[-1]))
        compare(
            f"shuffled batch of {BATCH_SIZE} sparse rows of {genes} genes, {compression or 'not compressed'}", times
        )


def _write_experiment(root: Path, cells: tuple[int, int], genes: int, vocabulary: int, targets: int) -> None:
    rng = np.random.default_rng(0)
    for folder in ("configs", "data/raw"):
        (root / folder).mkdir(parents=True)
    config = {
        "seed": 0,
        "split": {"fractions": [0.7, 0.1, 0.2], "iid_test_fraction": 0.2, "population_size": 32},
        "data": {
            "contexts": list(CONTEXTS),
            "files": {context: {"filename": f"{context}.h5ad"} for context in CONTEXTS},
            "min_condition_cells": 64,
            "hvg_count": vocabulary,
            "library_size": LIBRARY_SIZE,
        },
        "stage1": {"admission_policy": "controls_and_k562_dynamics_train_only", "max_tokens": MAX_TOKENS},
    }
    (root / "configs/replogle.yaml").write_text(yaml.safe_dump(config))
    rates, labels = rng.gamma(0.5, 3, genes), ["non-targeting", *(f"G{k}" for k in range(targets))]
    for context, n in zip(CONTEXTS, cells, strict=True):
        data = anndata.AnnData(np.concatenate([rng.poisson(rates, (n // 20, genes)).astype("f4") for _ in range(20)]))
        data.obs_names = [f"ACGTACGT{row:08d}-1" for row in range(n)]
        data.var_names = [f"ENSG{k:011d}" for k in rng.permutation(genes)]
        data.obs["gene"], data.obs["gem_group"] = rng.choice(labels, n), rng.integers(1, 49, n)
        data.obs["UMI_count"] = data.X.sum(axis=1)
        data.write_h5ad(root / f"data/raw/{context}.h5ad")
    shardfs("prepare", root)


def _tokens(data: anndata.AnnData, columns: NDArray[np.intp], row: int) -> tuple[NDArray[np.generic], ...]:
    counts = data.X[row]
    expression = np.log1p(counts[columns] * (LIBRARY_SIZE / counts.sum()))
    top = np.argsort(-expression, kind="stable")[:MAX_TOKENS]
    padding = expression[top] == 0
    return np.where(padding, len(columns), top), expression[top], padding


def tokens() -> None:
    """A role's three stacked arrays, from dense rows of 8,563 genes; the time is for 1,000 cells."""
    write = partial(_write_experiment, cells=(30_000, 6000), genes=8563, vocabulary=3000, targets=60)
    source, times = corpus("tokens", write), defaultdict(list)
    data = anndata.read_h5ad(source / "data/raw/K562.h5ad", backed="r")
    for _ in range(ROUNDS):
        with mounted(source) as point:
            role = point / "cells/tokens/dynamics_train"
            rows = np.load(role / "source_row.npy").tolist()
            in_process = partial(_tokens, data, data.var_names.get_indexer(np.load(role.parent / "genes.npy")))
            paths = [role / f"{name}.npy" for name in ("gene_ids", "values", "padding_mask")]
            times["shardfs"].append(mean_ms(np.load, paths) * len(paths) / len(rows) * 1000)
            times["anndata"].append(mean_ms(in_process, rows[:2000]) * 1000)
            np.testing.assert_array_equal(np.load(paths[0])[-1], in_process(rows[-1])[0])
    compare("tokens of 1,000 cells", times)


def experiment() -> None:
    """From the start of `shardfs mount` to a first file, with 300,000 cells."""
    write = partial(_write_experiment, cells=(200_000, 100_000), genes=200, vocabulary=100, targets=1000)
    source, times = corpus("experiment", write), []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        with mounted(source) as point:
            np.load(point / "cells/experiment/dynamics_train/source_row.npy")
            times.append((time.perf_counter() - start) * 1e3)
    compare("mounting 300,000 cells", {"shardfs": times})
