"""Read Parquet files, whose columns declare their types."""

from pathlib import Path

from potentia import limits
from potentia.data.column_data import convert_arrow_column, format_label
from potentia.data.labels import clean_text
from potentia.data.table_view import get_column_arrays
from potentia.io.raw_table import RawTable
from potentia.io.third_party import convert_reader_errors, convert_typed_array, import_reader_module


def read_parquet(path: Path) -> RawTable:
    """Return the file's columns, including those that pandas stored as a named index."""
    parquet = import_reader_module("pyarrow.parquet", "Parquet")
    with convert_reader_errors("Parquet"), parquet.ParquetFile(path) as parquet_file:
        limits.check_column_count(len(parquet_file.schema_arrow))
        arrow_table = parquet_file.read()
        frame = arrow_table.to_pandas()
    # An index without a name only numbers the rows.
    index_names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if index_names:
        frame = frame.reset_index(index_names)

    int64_indices = {
        field.name: index for index, field in enumerate(arrow_table.schema) if str(field.type).endswith("int64")
    }
    columns = []
    for name, values in zip(frame, get_column_arrays(frame), strict=True):
        # pandas converts integers with nulls to floats, which would merge long identifiers.
        if name in int64_indices and values.dtype.kind == "f":
            values = convert_arrow_column(arrow_table.column(int64_indices[name]))
        columns.append(convert_typed_array(values))
    names = [clean_text(format_label(name)) for name in frame]
    return RawTable(names, columns)
