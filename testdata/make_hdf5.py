"""Writes hdf5/: small files that use every structure of the HDF5 format, and what h5py reads from them.

Run it from this folder. It needs h5py, hdf5plugin, NumPy and numcodecs.
"""

import ctypes
import hashlib
import io
import json
import shutil
import struct
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin
import numcodecs
import numpy as np
from h5py import h5d, h5f, h5p, h5s, h5t

FOLDER = Path("hdf5")
REFUSED = FOLDER / "refused"
LZO = 305  # a filter that neither h5py nor hdf5plugin has
# h5py has no calls for some features. Its extension modules link to libhdf5, which does.
LIBHDF5 = ctypes.CDLL(h5py.h5p.__file__)


def ramp(*shape: int, dtype: str = "i2") -> np.ndarray:
    return (np.arange(np.prod(shape, dtype=int)) % 251 - 100).astype(dtype).reshape(shape)


def create(
    group: h5py.Group, name: str, data: np.ndarray, tune: Callable[[Any], object], stored: h5t.TypeID | None = None
) -> None:
    """Creates a dataset whose properties tune sets, stored as the given HDF5 type."""
    properties = h5p.create(h5p.DATASET_CREATE)
    properties.set_obj_track_times(False)
    tune(properties)
    dataset = h5d.create(
        group.id, name.encode(), stored or h5t.py_create(data.dtype), h5s.create_simple(data.shape), properties
    )
    dataset.write(h5s.ALL, h5s.ALL, data, mtype=stored if data.dtype.kind == "S" else None)


def types(f: h5py.File) -> None:
    for code in ("i1", "u1", "<i2", ">u4", ">i8", "<f2", ">f4", "<f8", "<c8", ">c16", "?"):
        f[code.replace("<", "le_").replace(">", "be_").replace("?", "bool")] = ramp(2, 3).astype(code)
    f["scalar"], f["scalar_text"], f["empty"] = 2.5, "größe", np.zeros((0, 3), "f4")
    f.create_dataset("enum", data=[2, 0, 7], dtype=h5py.enum_dtype({"A": 0, "B": 2, "C": 7}, "i2"))
    f.create_dataset("wide_bool", data=[1, 0, 1], dtype=h5py.enum_dtype({"FALSE": 0, "TRUE": 1}, ">i4"))
    f["dates"] = np.array(["2024-02-29"], "M8[s]").astype(h5py.opaque_dtype("M8[s]"))
    f.create_dataset("vectors", (4,), np.dtype(("f4", (3,))), chunks=(3,))[...] = ramp(4, 3)
    f.create_dataset("text", data=[["größe", ""], ["a", "x" * 40]], dtype=h5py.string_dtype())
    f.create_dataset("sparse_text", (5,), h5py.string_dtype(), chunks=(2,), compression="gzip")[2] = "only"
    for name, padding in (("terminated", h5t.STR_NULLTERM), ("zero", h5t.STR_NULLPAD), ("space", h5t.STR_SPACEPAD)):
        text = h5t.C_S1.copy()
        text.set_size(4)
        text.set_strpad(padding)
        create(f, f"padded_{name}", np.array([b"a\0b", b"a   ", b"abcd"]), lambda _: None, text)
    narrow = h5t.STD_I16BE.copy()
    narrow.set_precision(9)
    narrow.set_offset(3)
    create(f, "nine_bits", ramp(7), lambda _: None, narrow)
    f["named"] = np.dtype(">i4")
    f.create_dataset("committed", data=ramp(3), dtype=f["named"])


def layouts(f: h5py.File) -> None:
    cube = ramp(7, 5, 6)
    create(f, "compact", ramp(3, 2), lambda p: p.set_layout(h5d.COMPACT))
    create(f, "early", cube, lambda p: (p.set_chunk((2, 3, 4)), p.set_alloc_time(h5d.ALLOC_TIME_EARLY)))
    f.create_dataset("never_written", (3, 2), ">f4", fillvalue=1.5)
    f.create_dataset("single", data=cube, chunks=cube.shape, compression="gzip")
    f.create_dataset("fixed", data=cube, chunks=(2, 3, 4), maxshape=(9, 9, 9), compression="lzf")
    f.create_dataset(
        "growing", data=cube, chunks=(2, 3, 4), maxshape=(9, None, 9), shuffle=True, compression="gzip", fletcher32=True
    )
    f.create_dataset("growing_twice", data=ramp(15, 14), chunks=(1, 1), maxshape=(None, None))
    f.create_dataset("thick", (3, 1024), "i8", chunks=(2, 512))[:2, :512] = ramp(2, 512)
    f.create_dataset("paged", (2100,), "i1", chunks=(1,), fillvalue=-1)[2040:2060] = 5
    long = f.create_dataset("long", (140_000,), "i1", chunks=(1,), maxshape=(None,), fillvalue=3)
    long[:30], long[300], long[134_000] = 1, 2, 4


def filters(f: h5py.File) -> dict[str, np.ndarray]:
    """Returns the arrays whose filters h5py cannot undo without plugins."""
    data = ramp(600, dtype="i4")
    create(
        f, "checksum_first", data, lambda p: (p.set_chunk((250,)), p.set_fletcher32(), p.set_shuffle(), p.set_deflate())
    )
    masked = f.create_dataset("masked", data=data, chunks=(300,), shuffle=True, compression="gzip")
    masked.id.write_direct_chunk((0,), data[:300].view("u1").reshape(-1, 4).T.tobytes(), filter_mask=0b10)
    masked.id.write_direct_chunk((300,), data[300:].tobytes(), filter_mask=0b11)
    create(
        f,
        "raw_edges",
        data,
        lambda p: (p.set_chunk((250,)), p.set_deflate(), LIBHDF5.H5Pset_chunk_opts(ctypes.c_int64(p.id), 2)),
    )
    for name, number, codec in (("blosc", 32001, numcodecs.Blosc()), ("zstd", 32015, numcodecs.Zstd())):
        dataset = f.create_dataset(
            name, data.shape, data.dtype, chunks=data.shape, compression=number, allow_unknown_filter=True
        )
        dataset.id.write_direct_chunk((0,), codec.encode(data))
    return {"blosc": data, "zstd": data}


def plugins(f: h5py.File) -> None:
    data, noise = ramp(41, 67, dtype="f4") // 9, np.random.default_rng(0).integers(0, 256, 2503, "u1")
    f.create_dataset("lz4", data=data, chunks=(30, 50), **hdf5plugin.LZ4())
    f.create_dataset("lz4_blocks", data=data, chunks=data.shape, shuffle=True, fletcher32=True, **hdf5plugin.LZ4(1000))
    f.create_dataset("lz4_grown", data=noise, chunks=noise.shape, **hdf5plugin.LZ4(2))
    for name in ("none", "lz4", "zstd"):
        for suffix, values, length in (
            ("", data, 0),
            ("_grown", noise, 8),
            ("_few", ramp(5, dtype=">i8"), 0),
            ("_text", ramp(203).astype("S3"), 64),
        ):
            plugin = hdf5plugin.Bitshuffle(length, cname=name)
            f.create_dataset(f"bitshuffle_{name}{suffix}", data=values, chunks=values.shape, **plugin)


def records(f: h5py.File) -> dict[str, np.ndarray]:
    """Returns the arrays that are served otherwise than h5py reads them."""
    inner = np.dtype([("größe", ">f4"), ("it's", "S3"), ("z", "<c8")], align=True)
    table = np.zeros((4, 3), np.dtype([("ok", "?"), ("inner", inner, (2,)), ("日本", ">i2", (2, 3))], align=True))
    table["ok"], table["日本"] = ramp(4, 3) % 2, ramp(4, 3, 2, 3)
    for name in ("größe", "it's", "z"):
        table["inner"][name] = ramp(4, 3, 2) + 100
    f["padded"], f["one_record"], f["packed"] = table, table[1, 1], ramp(12).view("i2,2i2")
    f.create_dataset("filtered", (9, 3), table.dtype, chunks=(3, 2), compression="gzip", fillvalue=table[2, 2])[:4] = (
        table
    )
    f["reordered"] = ramp(40).view({"names": ["b", "a"], "formats": [">i4", "i2"], "offsets": [12, 2], "itemsize": 20})
    text = h5py.string_dtype()
    f["with_text"] = np.array(
        [(1, "größe", (b"\xb5m", b"K")), (2, "", (b"", b"abc"))], [("n", ">i2"), ("name", text), ("units", text, (2,))]
    )
    f.create_dataset("latin", data=[b"\xb5m", "größe".encode()], dtype=text)
    f["integer_pair"] = ramp(4).view([("real", "i2"), ("imag", "i2")])
    f["matlab"] = ramp(2, 6, dtype=">f8").view([("real", ">f8"), ("imag", ">f8")])
    f.create_dataset("filter_never_applied", data=ramp(5), chunks=(2,), compression=LZO, allow_unknown_filter=True)
    singles = ramp(7, dtype="f4")
    halves = singles.view("u2")[1::2].copy()
    f.create_dataset("keras", data=halves.view("V2"), chunks=(3,)).attrs["dtype"] = "bfloat16"
    native = h5t.IEEE_F32BE.copy()
    native.set_fields(15, 7, 8, 0, 7)
    native.set_precision(16)
    native.set_size(2)
    create(f, "bfloat16", singles, lambda _: None, native)

    odd = f.create_group("unsupported")
    odd["unmarked"] = halves.view("V2")
    odd.create_dataset("szip", data=ramp(64, 64), compression="szip")
    odd.create_dataset("pickled", (1,), h5py.vlen_dtype("u1")).attrs["PSEUDOATOM"] = np.bytes_("object")
    once = odd.create_dataset("applied_once", data=ramp(5), chunks=(2,), compression=LZO, allow_unknown_filter=True)
    once.id.write_direct_chunk((4,), b"data")
    odd.create_dataset("many_records", (2**40,), f["with_text"].dtype, chunks=(2**20,))
    return {"matlab": ramp(2, 6, dtype="f8").view("c16"), "keras": singles}


def structure(f: h5py.File) -> None:
    f["a/b/data"] = ramp(2)
    f["a/soft"], f["a/b/up"], f["hard"] = h5py.SoftLink("b/data"), f["a"], f["a/b/data"]
    many = f.create_group("many", track_order=True)
    for i in range(150):
        many[f"link {i:03d}"] = f["hard"]
    for i in range(12):
        many.attrs[f"n{i}"] = i
    many.attrs["huge"] = np.zeros(600)
    f.attrs.update(
        text="größe",
        fixed=np.bytes_("abc"),
        flag=True,
        half=np.float16(0.5),
        largest=np.uint64(2**64 - 1),
        missing=np.nan,
        matrix=ramp(2, 2, dtype=">i4"),
        names=["x", "y"],
        nothing=h5py.Empty("f4"),
        pair=1 + 2j,
        target=f["a/b"].ref,
        record=np.array((1, [2.0, 3.0]), [("n", "i1"), ("xy", "f4", (2,))]),
    )
    f.attrs.create("ragged", np.array([np.arange(1), np.arange(2)], object), dtype=h5py.vlen_dtype("i8"))
    odd = f.create_group("unsupported")
    odd["dangling"], odd["loop"] = h5py.SoftLink("/nowhere"), h5py.SoftLink("loop")
    odd["external"] = h5py.ExternalLink("other.h5", "/")
    odd.create_dataset("compound", (2,), np.dtype([("n", "i4"), ("to", h5py.ref_dtype)]))
    odd["null"] = h5py.Empty("f4")
    odd.create_dataset("scaleoffset", data=ramp(9), scaleoffset=0)
    odd.create_dataset("outside", (2,), "i4", external=[("other.bin", 0, 8)])
    odd.create_virtual_dataset("virtual", h5py.VirtualLayout((2,), "i4"))


def quirks(f: h5py.File) -> None:
    """Writes what libhdf5 stores in ways that the specification does not mention."""
    f.create_dataset(
        "shuffled_text", data=["a", "größe", ""], dtype=h5py.string_dtype(), shuffle=True, compression="gzip"
    )
    f.create_dataset("shared_fill", (4,), "i2", chunks=(2,), fillvalue=7)[:2] = 1
    f.create_dataset("same_fill", (3,), "i2", chunks=(2,), fillvalue=7)
    f.create_dataset("largest_limit", data=ramp(3), chunks=(2,), maxshape=(2**63 - 1,))
    f.create_dataset("long_sparse_text", (40_000,), h5py.string_dtype(), chunks=(16,))[20_000] = "x"


def write_claims() -> None:
    """Writes small files whose datasets are huge, since nothing was written to them."""
    with h5py.File(REFUSED / "claims.h5", "w", libver="latest") as f:
        f.create_dataset("many_chunks", (2**27,), h5py.string_dtype(), chunks=(1,))
        f.create_dataset("many_strings", (2**27,), h5py.string_dtype(), chunks=(2**20,))
        f.create_dataset("too_many_strings", (2**40,), h5py.string_dtype(), chunks=(2**20,))
    for name, cells, indptr in (("many_cells", 2**27, None), ("long_row", 1, [0, 2**40])):
        with h5py.File(REFUSED / f"{name}.h5ad", "w", libver="latest") as f:
            x = f.create_group("X")
            x.attrs.update({"encoding-type": np.bytes_("csr_matrix"), "shape": [cells, 3]})
            x.create_dataset("indptr", (cells + 1,), "i8", indptr)
            x.create_dataset("data", (2**40,), "f4", chunks=(2**20,))
            x.create_dataset("indices", (2**40,), "i4", chunks=(2**20,))


def write_cache_image() -> None:
    """Writes a file whose dataset has grown, which only its metadata cache image says."""
    path = REFUSED / "cache_image.h5"
    with h5py.File(path, "w", libver="latest") as f:
        f.create_dataset("data", data=ramp(3), maxshape=(None,), chunks=(8,))
    access = h5p.create(h5p.FILE_ACCESS)
    access.set_libver_bounds(h5f.LIBVER_LATEST, h5f.LIBVER_LATEST)
    # The version, whether to write an image, whether to save the cache's size, and no age limit.
    LIBHDF5.H5Pset_mdc_image_config(ctypes.c_int64(access.id), struct.pack("i??i", 1, True, False, -1))
    with h5py.File(h5f.open(bytes(path), h5f.ACC_RDWR, access)) as f:
        f["data"].resize((5,))


def write_spread() -> None:
    """Writes files with the drivers that use several, and keeps the first of each."""
    with tempfile.TemporaryDirectory() as folder:
        with h5py.File(f"{folder}/family%d.h5", "w", driver="family", memb_size=1024, libver="latest") as f:
            f["data"] = ramp(2000)
        with h5py.File(f"{folder}/split", "w", driver="split") as f:
            f["data"] = ramp(3)
        for name in ("family0.h5", "split-m.h5"):
            shutil.copyfile(f"{folder}/{name}", REFUSED / name)


def served(array: np.ndarray) -> np.ndarray:
    """Returns the array little-endian, without padding, and with strings of a fixed width."""
    if array.dtype.names:
        parts = {name: served(array[name]) for name in array.dtype.names}
        packed = np.zeros(array.shape, [(name, part.dtype, part.shape[array.ndim :]) for name, part in parts.items()])
        for name, part in parts.items():
            packed[name] = part
        return packed
    if array.dtype.kind != "O":
        return array.astype(np.dtype(array.dtype.str).newbyteorder("<"))
    try:
        return np.array([text.decode() for text in array.ravel()]).reshape(array.shape)
    except UnicodeDecodeError:
        return np.array(array.tolist())


def digest(array: np.ndarray) -> str:
    """Returns the start of the SHA-256 of the array as shardfs serves it."""
    saved = io.BytesIO()
    np.save(saved, served(array))
    return hashlib.sha256(saved.getvalue()).hexdigest()[:16]


def write(name: str, fill: Callable[[h5py.File], dict[str, np.ndarray] | None], latest: bool) -> dict[str, str]:
    creation, access = h5p.create(h5p.FILE_CREATE), h5p.create(h5p.FILE_ACCESS)
    access.set_libver_bounds(h5f.LIBVER_LATEST if latest else h5f.LIBVER_EARLIEST, h5f.LIBVER_LATEST)
    creation.set_obj_track_times(False)
    if fill is types:
        creation.set_userblock(1024)
    if fill is filters and latest:
        creation.set_sizes(4, 4)
    if (fill is filters and latest) or fill is quirks:  # all messages go into the shared table
        LIBHDF5.H5Pset_shared_mesg_nindexes(ctypes.c_int64(creation.id), 1)
        LIBHDF5.H5Pset_shared_mesg_index(ctypes.c_int64(creation.id), 0, 0x182A, 1)
    with h5py.File(h5f.create(bytes(FOLDER / name), h5f.ACC_TRUNC, creation, access)) as f:
        arrays = fill(f) or {}
    with h5py.File(FOLDER / name) as f:
        paths = (
            ["a/soft", "many/link 149"] if fill is structure else [key for key in f if isinstance(f[key], h5py.Dataset)]
        )
        return {path: digest(arrays[path] if path in arrays else np.asarray(f[path][()])) for path in paths}


if __name__ == "__main__":
    REFUSED.mkdir(parents=True, exist_ok=True)
    digests = {}
    for kind in (types, layouts, filters, records, structure):
        for generation in ("earliest", "latest"):
            file_name = f"{kind.__name__}_{generation}.h5"
            digests[file_name] = write(file_name, kind, generation == "latest")
    digests["quirks_earliest.h5"] = write("quirks_earliest.h5", quirks, latest=False)
    digests["plugins_latest.h5"] = write("plugins_latest.h5", plugins, latest=True)
    write_claims()
    write_cache_image()
    write_spread()
    (FOLDER / "digests.json").write_text(json.dumps(digests, indent=1) + "\n")
