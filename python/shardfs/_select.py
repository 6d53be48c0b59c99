"""Tables of calculations."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from shardfs import _command
from shardfs._command import Flag, Source

if TYPE_CHECKING:
    import pandas
    import pyarrow


def select(*sources: Source, columns: Iterable[str] | None = None, **flags: Flag) -> "pandas.DataFrame":
    """Return a row for each calculation that matches, with the named columns or all. It needs pandas and PyArrow."""
    import pandas
    import pyarrow.parquet

    # Parquet carries the types, which a reader of text would have to guess.
    args = _command.arguments(sources, {**flags, "columns": columns, "format": "parquet"})
    table = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(_command.run("select", *args))).read()
    return pandas.DataFrame({name: _series(table[name]) for name in table.column_names}, copy=False)


def _series(column: "pyarrow.ChunkedArray") -> "pandas.Series":
    import pandas
    import pyarrow

    # Without nullable types, a missing value would turn integers into floats, and booleans into objects.
    nullable = {pyarrow.int64(): pandas.Int64Dtype(), pyarrow.bool_(): pandas.BooleanDtype()}
    return column.to_pandas(types_mapper=nullable.get if column.null_count else None)
