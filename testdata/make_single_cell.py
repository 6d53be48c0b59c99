"""Writes scgpt.h5 and replogle/: random numbers in the layouts of a feature cache and a Perturb-seq experiment.

Run it from this folder, and then `shardfs prepare --force replogle`. It needs anndata, h5py, NumPy, pandas and SciPy.
"""

from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from scipy import sparse

CONFIG = """\
seed: 7
split:
  fractions: [0.6, 0.2, 0.2]
  iid_test_fraction: 0.25
  population_size: 2
data:
  contexts: [K562, RPE1]
  files:
    K562: {filename: k562.h5ad}
    RPE1: {filename: rpe1.h5ad}
  min_condition_cells: 4
  hvg_count: 16
  library_size: 10_000
stage1:
  admission_policy: controls_and_k562_dynamics_train_only
  max_tokens: 12
"""
CELLS_BY_TARGET = {"non-targeting": 6, "RARE": 2, "GATA1": 10, "MYC": 6, "RPL3": 4, "SF3B1": 7, "TP53": 5}
TEXT = h5py.string_dtype()


def write_features(rng: np.random.Generator) -> None:
    with h5py.File("scgpt.h5", "w") as f:
        f.create_dataset(
            "features", data=rng.normal(size=(5, 6, 20)).astype("f2"), chunks=(1, 3, 20), compression="gzip"
        )
        f["norm_mean"], f["norm_var"] = rng.standard_normal(20, "f4"), rng.random(20, "f4")
        f["norm_var"][0] = 0
        f["cell_names"] = ["AAAC-1", "plate/7", "AAAC-1", "plate%2F7", "zelle_ü"]


def screen(rng: np.random.Generator, prefix: str, genes: int) -> anndata.AnnData:
    targets = rng.permutation([target for target, cells in CELLS_BY_TARGET.items() for _ in range(cells)])
    counts = rng.poisson(rng.gamma(0.7, 2, genes), (len(targets), genes)).astype("f4")
    obs = pd.DataFrame(
        {
            "gene": pd.Categorical(targets),
            "gem_group": rng.integers(1, 4, len(targets)),
            "UMI_count": counts.sum(1) + 3,
        },
        index=[f"{prefix}{row:02d}-1" for row in range(len(targets))],
    )
    return anndata.AnnData(counts, obs, pd.DataFrame(index=[f"ENSG{k:03d}" for k in rng.permutation(30)[:genes]]))


def write_legacy(path: Path, data: anndata.AnnData) -> None:
    """Writes a dense file as anndata 0.7 did, which is how the screens were published."""
    with h5py.File(path, "w") as f:
        f["X"] = data.X
        for name, index, labels, columns in (
            ("obs", "cell_barcode", data.obs_names, list(data.obs)),
            ("var", "gene_id", data.var_names, []),
        ):
            table = f.create_group(name)
            table.attrs.update({"encoding-type": "dataframe", "encoding-version": "0.1.0", "_index": index})
            table.attrs["column-order"] = np.array(columns, TEXT)
            table[index] = list(labels)
        targets = data.obs["gene"].cat
        f["obs/gem_group"], f["obs/UMI_count"] = data.obs["gem_group"], data.obs["UMI_count"]
        f["obs/gene"], f["obs/__categories/gene"] = targets.codes, list(targets.categories)
        f["obs/gene"].attrs["categories"] = f["obs/__categories/gene"].ref


def write_experiment(rng: np.random.Generator) -> None:
    raw, configs = Path("replogle/data/raw"), Path("replogle/configs")
    raw.mkdir(parents=True, exist_ok=True)
    configs.mkdir(exist_ok=True)
    (configs / "replogle.yaml").write_text(CONFIG)
    write_legacy(raw / "k562.h5ad", screen(rng, "ACGT", 26))
    current = screen(rng, "TGCA", 28)
    current.X = sparse.csr_matrix(current.X, dtype="i4")
    current.write_h5ad(raw / "rpe1.h5ad")


def write_columns() -> None:
    """Writes a file with a column of each kind, and sparse rows that repeat and reorder their columns."""
    obs = pd.DataFrame(
        {
            "integer": np.array([1, -2, 3], "i1"),
            "unsigned": np.array([0, 1, 2**64 - 1], "u8"),
            "single": np.array([0.1, 2, np.nan], "f4"),
            "flag": [True, False, True],
            "text": ["a", "größe", ""],
            "category": pd.Categorical(["x", None, "y"]),
            "numeric_category": pd.Categorical([4, None, 5]),
            "nullable": pd.array([1, 2, None], "Int32"),
        },
        index=["r0", "r1", "r2"],
    )
    counts = sparse.csr_matrix((np.array([1, 2**24, 5, 1, 1, 7], "f4"), [2, 1, 2, 1, 1, 0], [0, 5, 5, 6]), (3, 3))
    anndata.AnnData(counts, obs).write_h5ad("columns.h5ad", convert_strings_to_categoricals=False)


if __name__ == "__main__":
    write_features(np.random.default_rng(0))
    write_experiment(np.random.default_rng(1))
    write_columns()
