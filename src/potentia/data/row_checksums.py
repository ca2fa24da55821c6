"""Checksums that show whether a frame's index labels still identify the rows of its file.

`attrs` survive `reset_index`, after which a sorted or filtered frame's labels would name the wrong lines.
"""

import json
import zlib

import pandas as pd

from potentia.data.column_data import format_label, get_series_array

_ATTRS_KEY = "potentia_row_checksums"
# Larger tables are hashed at evenly spaced rows, so that the cost of reading a file does not grow.
_MAX_HASHED_ROWS = 10_000


def attach_row_checksums(frame: pd.DataFrame) -> None:
    """Record the content of `frame`, whose ascending index labels are the row numbers in its file."""
    # One string, because pandas deep-copies the attributes whenever a column is taken.
    frame.attrs[_ATTRS_KEY] = json.dumps(_compute_checksums(frame))


def has_file_index(frame: pd.DataFrame) -> bool:
    """Return whether each index label has the values that it had when the checksums were attached."""
    if _ATTRS_KEY not in frame.attrs or frame.index.dtype.kind != "i":
        return False
    recorded = json.loads(frame.attrs[_ATTRS_KEY])
    current = _compute_checksums(frame.sort_index())
    shared_names = recorded.keys() & current.keys()
    return bool(shared_names) and all(recorded[name] == current[name] for name in shared_names)


def _compute_checksums(frame: pd.DataFrame) -> dict[str, int]:
    """Return a checksum per column, of its values together with the index."""
    rows = frame.iloc[:: 1 + len(frame) // _MAX_HASHED_ROWS]
    index_checksum = zlib.crc32(rows.index.to_numpy("int64").tobytes(), len(frame))
    checksums = {}
    for name, column in rows.items():
        values = get_series_array(column.astype(str) if column.dtype == object else column)
        checksums[format_label(name)] = zlib.crc32(pd.util.hash_array(values).tobytes(), index_checksum)
    return checksums
