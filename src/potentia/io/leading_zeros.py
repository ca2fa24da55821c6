"""Count zero-padded integers such as 007 in a text file, since pandas drops their leading zeros without notice."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from potentia.data.column_data import ColumnData
from potentia.io.dialect import WHITESPACE, TextFile

_ZERO_BYTE = np.uint8(ord("0"))


def count_zero_padded_in_file(source: TextFile) -> int:
    """Return the number of zero-padded integers in the whole file."""
    return sum(_count_zero_padded(block, source) for block in source.iter_blocks())


def count_zero_padded_in_columns(columns: Iterable[ColumnData], source: TextFile) -> int:
    """Return the number of zero-padded integers in those of `columns` that were read from `source` as text."""
    total_count = 0
    for column in columns:
        if column.has_labels:
            cells = np.repeat(np.array(column.labels, object), column.count_labels())
            total_count += _count_zero_padded("\n".join(cells).encode(errors="replace"), source)
    return total_count


def _count_zero_padded(block: bytes, source: TextFile) -> int:
    """Count the runs of two or more digits that start with a zero and lie between cell boundaries."""
    is_boundary = _build_boundary_table(source)
    byte_values = np.frombuffer(b"".join((b"\n", block, b"\n")), np.uint8)
    preceding_bytes = byte_values[:-2]
    first_bytes = byte_values[1:-1]
    second_bytes = byte_values[2:]

    # Comparisons are many times faster than a table lookup per byte, and leave few candidates to look up.
    # Every boundary byte but the separator sorts before the comma.
    is_candidate = preceding_bytes <= ord(",")
    if source.separator > ",":
        is_candidate |= preceding_bytes == ord(source.separator)
    is_candidate &= first_bytes == _ZERO_BYTE
    is_candidate &= second_bytes >= _ZERO_BYTE
    candidates = np.flatnonzero(is_candidate)
    starts = candidates[is_boundary[preceding_bytes[candidates]] & _is_digit(second_bytes[candidates])]

    # Advance through all runs together, from the byte that follows the boundary and the first two digits.
    offsets = starts + 3
    run_count = 0
    while len(offsets):
        next_bytes = byte_values[offsets]
        run_count += int(np.count_nonzero(is_boundary[next_bytes]))
        offsets = offsets[_is_digit(next_bytes)] + 1
    return run_count


def _build_boundary_table(source: TextFile) -> NDArray:
    """Return, for each of the 256 byte values, whether it can start or end a cell."""
    boundaries = source.separator + '\r\n"'
    if source.is_padded:
        boundaries += " "
    if source.separator == WHITESPACE:
        boundaries += "\t"
    is_boundary = np.zeros(256, bool)
    is_boundary[list(boundaries.encode())] = True
    return is_boundary


def _is_digit(byte_values: NDArray) -> NDArray:
    # The uint8 subtraction wraps around for bytes below "0".
    return byte_values - _ZERO_BYTE < 10
