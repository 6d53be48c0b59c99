"""Writes decoded.zip: a folder of arrays as xarray and anndata store them, and what those read from it.

Each expected/PATH in it is what shardfs should serve at /arrays/sources/PATH.
Run it from this folder. It needs anndata, xarray, netCDF4 and zarr.
"""

import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import anndata
import netCDF4
import numpy as np
import pandas as pd
import scipy.io
import xarray as xr
import zarr
from numpy.typing import NDArray
from scipy import sparse

Expected = Iterator[tuple[str, NDArray[Any]]]


def weather(folder: Path) -> Expected:
    days = pd.date_range("2020-02-27", periods=4, freq="36h")
    data = xr.Dataset(
        {
            "t2m": (("time", "x"), [[280.25, np.nan], [271.5, 300], [np.nan, 280], [290, 291]]),
            "plain": ("time", [0, 1.5, np.nan, 3]),
            "time_bnds": (("time", "ends"), np.stack([days, days + pd.Timedelta("36h")], axis=1)),
            "seen": ("time", pd.to_datetime(["1999-12-31 23:59:59.5", None, "1950-01-01 00:00:00.0", None])),
        },
        {"time": ("time", days, {"bounds": "time_bnds"})},
    )
    data.t2m.encoding = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280.0, "_FillValue": -32768}
    data.time.encoding = {"units": "hours since 1900-01-01"}
    data.to_netcdf(folder / "weather.nc")
    data.to_zarr(folder / "weather2", zarr_format=2, consolidated=False)
    data.to_zarr(folder / "weather3", zarr_format=3, consolidated=False)
    for path, engine in (("weather.nc", "netcdf4"), ("weather2", "zarr"), ("weather3", "zarr")):
        with xr.open_dataset(folder / path, engine=engine) as read:
            for name in ("t2m", "time", "time_bnds", "seen"):
                yield f"{Path(path).stem}/{name}", read[name].values


def calendars(folder: Path) -> Expected:
    with netCDF4.Dataset(folder / "calendars.nc", "w") as f:
        f.createDimension("time", 2)
        for name, attributes, values in (
            ("julian_origin", {"units": "hours since 1-1-1 00:00:0.0"}, [17067072, 17067078.5]),
            ("zone", {"units": "minutes since 2001-02-03 04:05:06 -6:00"}, [0.1, -7]),
            ("noleap", {"units": "days since 2000-01-01", "calendar": "noleap"}, [0, 59]),
        ):
            variable = f.createVariable(name, "f8", "time")
            variable.setncatts(attributes)
            variable[:] = values
    with xr.open_dataset(folder / "calendars.nc") as read:
        for name in ("julian_origin", "zone"):
            yield f"calendars/{name}", read[name].values


def cells(folder: Path) -> Expected:
    def matrix(values: list[float], dtype: str) -> sparse.csr_matrix:
        """Its indices are unsorted and repeated, and two rows are empty."""
        return sparse.csr_matrix((np.array(values, dtype), [2, 1, 1, 1, 0, 2], [0, 4, 4, 6, 6]), shape=(4, 3))

    obs = pd.DataFrame(
        {
            "kind": pd.Categorical(["T", None, "größe", "T"], ["größe", "T", "never used"]),
            "dose": pd.Categorical([10, None, 5, 5]),
            "plate": pd.Categorical([7, 7, 3, 7]),
        },
        index=list("abcd"),
    )
    layers = {"wraps": matrix([1, 100, 100, 100, 4, 5], "i1"), "by_column": sparse.csc_matrix(np.eye(4, 3))}
    data = anndata.AnnData(matrix([6, 2**24, 1, 1, -0.0, 7], "f4"), obs, layers=layers)
    data.write_h5ad(folder / "cells.h5ad")
    read = anndata.read_h5ad(folder / "cells.h5ad")
    yield "cells/X", read.X.toarray()
    yield "cells/layers/wraps", read.layers["wraps"].toarray()
    yield "cells/obs/kind", np.array(["" if pd.isna(kind) else kind for kind in read.obs.kind])
    yield "cells/obs/dose", np.asarray(read.obs.dose)
    yield "cells/obs/plate", np.asarray(read.obs.plate)
    yield "cells/obs/_index", np.array(list(read.obs_names))
    yield "cells/var/_index", np.array(list(read.var_names))
    group = zarr.open_group(folder / "parts", mode="w")
    anndata.io.write_elem(group, "X", data.X)
    anndata.io.write_elem(group, "plate", data.obs.plate.array)
    yield "parts/X", read.X.toarray()
    yield "parts/plate", np.asarray(read.obs.plate)


def old_formats(folder: Path) -> None:
    xr.Dataset({"x": ("x", [1.0])}).to_netcdf(folder / "classic.nc", format="NETCDF3_CLASSIC")
    scipy.io.savemat(folder / "old.mat", {"x": [1.0]})


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary, zipfile.ZipFile("decoded.zip", "w") as out:
        root = Path(temporary)
        (sources := root / "sources").mkdir()
        old_formats(sources)
        for name, array in (*weather(sources), *calendars(sources), *cells(sources)):
            (root / "expected" / name).parent.mkdir(parents=True, exist_ok=True)
            np.save(root / "expected" / f"{name}.decoded.npy", np.ascontiguousarray(array))
        for path in sorted(path for path in root.rglob("*") if path.is_file()):
            out.writestr(zipfile.ZipInfo(str(path.relative_to(root))), path.read_bytes(), zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    main()
