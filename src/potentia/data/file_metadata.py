"""Metadata that `read_table` passes to the fit and the report, in the `attrs` of its frame.

It is stored as a JSON string. `DataFrame.to_parquet` serializes `attrs` with `json.dumps`, which rejects any other
object, and pandas deep-copies `attrs` on every column access, which is free only for a string.
"""

import json
import zlib
from bisect import bisect_right
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from potentia.data.column_data import ColumnData
from potentia.data.column_diagnostics import assign_column
from potentia.diagnostics.records import Diagnostic

# Saved frames keep their `attrs`, so an incompatible change to the classes below needs a new key.
_ATTRS_KEY = "potentia_file_metadata"


@dataclass(frozen=True)
class ColumnMetadata:
    """What a column's text or value labels declared, which its values no longer show. See `Column` for the fields."""

    diagnostics: tuple[Diagnostic, ...] = ()
    label: str = ""  # The variable label of an SPSS, Stata or SAS file.
    notation: str = ""
    unit: str = ""
    codes: tuple[tuple[str, str], ...] = ()
    missing_ranges: tuple[tuple[float, float], ...] = ()
    is_declared_numeric: bool = False
    # `compute_text_checksum` of a column that type inference left as text. `attrs` outlive changes to the column.
    text_checksum: int | None = None

    def is_inferred_text(self, data: ColumnData) -> bool:
        """Return whether `data` is unchanged since `read_table` inferred that it holds levels."""
        return self.text_checksum is not None and self.text_checksum == compute_text_checksum(data)


_EMPTY_COLUMN_METADATA = ColumnMetadata()


@dataclass(frozen=True)
class LineIndex:
    """The mapping from a table's rows to the lines of its file."""

    first: int = 0  # The line below the header, or 0 for a format without lines.
    skipped: tuple[int, ...] = ()  # For each skipped row, the number of retained rows before it.

    def describe_row(self, row: int) -> str:
        """Return the text by which messages name the row at a position."""
        offset = row + bisect_right(self.skipped, row)
        if self.first:
            return f"line {self.first + offset} of the file"
        return f"row {offset + 1} of the file"


@dataclass(frozen=True)
class FileMetadata:
    """What a file declared, and what `read_table` did to it."""

    diagnostics: tuple[Diagnostic, ...] = ()
    columns: dict[str, ColumnMetadata] = field(default_factory=dict)
    lines: LineIndex | None = None
    weight_column: str = ""  # The weight variable that an SPSS file declares.

    def get_column(self, name: str) -> ColumnMetadata:
        """Return the metadata of a column, which is empty for an unknown name."""
        return self.columns.get(name, _EMPTY_COLUMN_METADATA)


def compute_text_checksum(data: ColumnData) -> int:
    """Return a checksum of the labels and their row counts, which determine the result of type inference."""
    counts_checksum = zlib.crc32(data.count_labels().astype(np.int64).tobytes())
    return zlib.crc32("\0".join(data.labels).encode(errors="surrogatepass"), counts_checksum)


def attach_file_metadata(frame: pd.DataFrame, metadata: FileMetadata) -> None:
    """Store `metadata` in `frame.attrs`."""
    frame.attrs[_ATTRS_KEY] = json.dumps(metadata, default=vars)


def get_file_metadata(X: object) -> FileMetadata:
    """Return the metadata of a frame or a series from `read_table`, and empty metadata for anything else."""
    if isinstance(X, pd.DataFrame | pd.Series) and _ATTRS_KEY in X.attrs:
        return _decode_file_metadata(X.attrs[_ATTRS_KEY])
    return FileMetadata()


def get_file_diagnostics(X: object, y: object, target_name: str) -> list[Diagnostic]:
    """Return the diagnostics from reading the file as a whole, and from reading the target's column."""
    target_metadata = get_file_metadata(y).get_column(target_name)
    return [*get_file_metadata(X).diagnostics, *assign_column(target_name, target_metadata.diagnostics)]


# One fit reads the metadata of the same frame several times.
@lru_cache(maxsize=4)
def _decode_file_metadata(text: str) -> FileMetadata:
    fields = _convert_lists_to_tuples(json.loads(text))
    return FileMetadata(
        diagnostics=_decode_diagnostics(fields),
        columns={
            name: ColumnMetadata(**column_fields | {"diagnostics": _decode_diagnostics(column_fields)})
            for name, column_fields in fields["columns"].items()
        },
        lines=LineIndex(**fields["lines"]),
        weight_column=fields["weight_column"],
    )


def _decode_diagnostics(fields: dict[str, Any]) -> tuple[Diagnostic, ...]:
    return tuple(Diagnostic(**diagnostic_fields) for diagnostic_fields in fields["diagnostics"])


def _convert_lists_to_tuples(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_convert_lists_to_tuples, value))
    if isinstance(value, dict):
        return {key: _convert_lists_to_tuples(item) for key, item in value.items()}
    return value
