"""Writes conventions.zip: files whose writers store something else than they read back.

Each expected/PATH in it is what shardfs should serve at /arrays/sources/PATH under
--with decoded. Of the netCDF and MATLAB files, those are all arrays.
Run it from this folder. It needs anndata, xarray, netCDF4 and zarr.
"""

import pickle
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import anndata
import h5py
import netCDF4
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

Expected = Iterator[tuple[str, NDArray[Any]]]


def read_by_row(variable: netCDF4.Variable) -> np.ma.MaskedArray:
    """In one read of several rows that are too short, netCDF 4.10 moves their values."""
    return np.ma.stack([variable[i] for i in range(len(variable))]) if variable.ndim > 1 else variable[...]


def records(folder: Path) -> Expected:
    """The longest variable of `step` is in a subgroup, and that of `run` is a coordinate with two axes."""
    with netCDF4.Dataset(folder / "records.nc", "w") as f:
        for name, length in (("step", None), ("level", 2), ("run", None), ("grid", None)):
            f.createDimension(name, length)
        f.createVariable("level", "f4", ("step", "level"))[:] = np.arange(6).reshape(3, 2)
        f.createVariable("step", "f8", "step")[:2] = [1, 2]
        f.createVariable("grid", "i4", ("grid", "run"))[:1, :3] = [[1, 2, 3]]
        f.createVariable("late", ">f8", "step", fill_value=-9.0, endian="big")[:2] = [5, 6]
        f.createVariable("unfilled", "i2", "step", fill_value=False)[:1] = 1
        f.createVariable("names", str, "step", fill_value="nameless")[0] = "a"
        f.createVariable("both", "i4", ("level", "run"), zlib=True)[:, :2] = [[1, 2], [3, 4]]
        f.createVariable("whole", "i4", "level")[:] = [7, 8]
        f.createVariable("scalar", "f4")
        for dtype in ("i1", "u1", "u2", "u4", "i8", "u8"):
            f.createVariable(dtype, dtype, "level")[0] = 3
        scaled = f.createVariable("scaled", "i2", "level")
        scaled.scale_factor = 0.5
        scaled[0] = 4
        f.createGroup("inner").createVariable("long", "f8", "step")[:4] = [1, 2, 3, 4]
    with netCDF4.Dataset(folder / "records.nc") as f:
        for name, variable in (*f.variables.items(), ("inner/long", f["inner/long"])):
            masked = read_by_row(variable)
            if np.ma.is_masked(masked):
                yield f"records/{name}.decoded", np.where(masked.mask, np.nan, masked.data.astype("f8"))
            variable.set_auto_maskandscale(False)
            stored = np.asarray(read_by_row(variable))
            yield f"records/{name}", stored.astype(str if stored.dtype == object else stored.dtype.newbyteorder("<"))


def types(folder: Path) -> Expected:
    data = xr.Dataset({"flag": ("x", [True, False]), "raw": ("x", [b"ab", b"c"]), "text": ("x", ["größe", ""])})
    data["byte"] = ("x", np.array([-127, 5], "i1"), {"_Unsigned": "true"})
    data.to_netcdf(folder / "types.nc", encoding={"text": {"dtype": "S1"}})
    with netCDF4.Dataset(folder / "types.nc", "a") as f:
        f.createVariable("letter", "S1", "x")[:] = [b"y", b"n"]
    with xr.open_dataset(folder / "types.nc") as read, h5py.File(folder / "types.nc") as stored:
        for name, variable in read.items():
            yield f"types/{name}", stored[name][:]
            if name != "letter":
                yield f"types/{name}.decoded", np.array(variable.values.tolist()) if name == "text" else variable.values


def placeholders(folder: Path) -> Expected:
    with h5py.File(folder / "matlab.mat", "w", userblock_size=512) as f:
        for name, dtype in (
            ("double", "f8"),
            ("single", "f4"),
            ("int16", "i2"),
            ("logical", "u1"),
            ("char", "u2"),
            ("cell", "f8"),
        ):
            f.create_dataset(name, data=np.array([0, 3], "u8")).attrs.update(
                MATLAB_class=np.bytes_(name), MATLAB_empty=np.uint8(1)
            )
            yield f"matlab/{name}", np.empty((3, 0), dtype)
    with h5py.File(folder / "frame.h5", "w") as f:  # as write_array_empty of pandas leaves them
        f.attrs["name"] = np.bytes_("größe".encode("latin-1"))
        for name, dtype in (("float32", "f4"), ("bool", "?"), ("object", "U1"), ("timedelta64[ns]", "m8[ns]")):
            f.create_dataset(name, data=[[7.0]]).attrs.update(
                value_type=np.bytes_(name), shape=np.bytes_(pickle.dumps((2, 0), 0))
            )
            yield f"frame/{name}", np.empty((2, 0), dtype)
    with h5py.File(folder / "scales.h5", "w") as f:  # not netCDF, so nothing is filled up
        f.create_dataset("x", data=[1, 2, 3], maxshape=(None,)).make_scale("x")
        f.create_dataset("short", data=[4], maxshape=(None,)).dims[0].attach_scale(f["x"])
        yield from ((f"scales/{name}", f[name][:]) for name in f)
    with h5py.File(folder.parent / "object.mat", "w", userblock_size=512) as f:
        handle = f.create_dataset("when", data=np.array([[0xDD000000, 2, 1, 1, 1, 1]], "u4"))
        handle.attrs.update(MATLAB_class=np.bytes_("datetime"), MATLAB_object_decode=np.int32(3))
        f.create_group("colour").attrs.update(MATLAB_class=np.bytes_("Colour"), MATLAB_object_decode=np.int32(3))


def cells(folder: Path) -> Expected:
    anndata.settings.allow_write_nullable_strings = True
    anndata.settings.auto_shard_zarr_v3 = False
    columns = {
        "age": (pd.array([30, None, 52], "Int64"), [30, np.nan, 52]),
        "count": (pd.array([1, 2, 3], "UInt8"), np.array([1, 2, 3], "u1")),
        "sick": (pd.array([True, None, False], "boolean"), [1, np.nan, 0]),
        "note": (pd.array(["größe", None, "b"], "string"), ["größe", "", "b"]),
    }
    obs = pd.DataFrame(
        {name: column for name, (column, _) in columns.items()}, index=pd.array(["a", "bb", "c"], "string")
    )
    data = anndata.AnnData(np.eye(3, dtype="f4"), obs, uns={"log1p": {"base": None}, "method": "umap"})
    data.write_h5ad(folder / "cells.h5ad", convert_strings_to_categoricals=False)
    data.write_zarr(folder / "cells.zarr", convert_strings_to_categoricals=False)
    for top in ("cells", "cells.zarr"):
        yield f"{top}/obs/_index.decoded", np.array(["a", "bb", "c"])
        for name, (_, values) in columns.items():
            yield f"{top}/obs/{name}.decoded", np.array(values)


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary, zipfile.ZipFile("conventions.zip", "w") as out:
        root = Path(temporary)
        (sources := root / "sources").mkdir()
        for name, array in (*records(sources), *types(sources), *placeholders(sources), *cells(sources)):
            (root / "expected" / name).parent.mkdir(parents=True, exist_ok=True)
            np.save(root / "expected" / f"{name}.npy", array)
        for path in sorted(path for path in root.rglob("*") if path.is_file()):
            out.writestr(zipfile.ZipInfo(str(path.relative_to(root))), path.read_bytes(), zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    main()
