"""Header alignment and cell counts for whitespace-separated tables, as R's write.table and NumPy's savetxt write."""

from collections.abc import Iterable

import numpy as np

from potentia.diagnostics.phrases import format_count
from potentia.errors import InputError
from potentia.io.dialect import WHITESPACE, TextFile
from potentia.io.text_rows import TOP_ROW_COUNT, Record, has_content, is_comment, is_comment_cell, is_header_row


def align_header(source: TextFile) -> tuple[list[Record], bool]:
    """Return the top records with one header cell per column, and whether the first column holds row names.

    R's write.table omits the header cell above the row names. NumPy's savetxt puts "# " before the header.
    """
    records = list(source.top_records)
    rows = [row for _, row in records]
    filled_indices = [index for index, row in enumerate(rows) if has_content(row)]
    if len(filled_indices) > TOP_ROW_COUNT:
        filled_indices.pop()  # The last record may be truncated.
    if not filled_indices:
        return records, False
    body_width = len(rows[filled_indices[-1]])
    header_index = next((index for index in reversed(filled_indices) if len(rows[index]) != body_width), None)
    if header_index is None:
        return records, False

    line_number, names = records[header_index]
    body_records = [records[index] for index in filled_indices if index > header_index]
    if len(names) == body_width - 1 and _has_row_names(source, line_number, body_records):
        records[header_index] = (line_number, ["", *names])
        return records, True
    has_marker_cell = source.separator == WHITESPACE and len(names) == body_width + 1 and names[0] == "#"
    if has_marker_cell and not _has_leading_header(body_records):
        records[header_index] = (line_number, names[1:])
    return records, False


def _has_leading_header(records: list[Record]) -> bool:
    first_row, *rows_below = (row for _, row in records[:TOP_ROW_COUNT])
    return is_header_row(first_row, rows_below)


def _has_row_names(source: TextFile, header_line: int, body_records: list[Record]) -> bool:
    """Return whether the first column holds row names. One extra cell in every row can have other causes too."""
    rows = [row for _, row in body_records]
    row_names = [row[0] for row in rows]
    has_trailing_separator = 2 * sum(not row[-1].strip() for row in rows) >= len(rows)
    if has_trailing_separator or len(set(row_names)) < len(rows) or _has_leading_header(body_records):
        return False
    header_text = source.top_lines[header_line - 1]
    is_numbered = len(rows) > 1 and row_names == [str(number) for number in range(1, len(rows) + 1)]
    row_texts = [source.top_lines[line_number - 1] for line_number, _ in body_records]
    is_quoted = all(text.startswith('"') for text in (header_text, *row_texts))
    is_indented = source.separator == WHITESPACE and header_text.startswith(" ")
    return not is_comment(header_text) and (is_numbered or is_quoted or is_indented)


def check_cell_counts(source: TextFile, first_line: int, row_count: int, column_count: int) -> None:
    """Raise InputError for a row with too few cells: whitespace does not show which of its columns are empty."""
    header_text = "".join(source.top_lines[: first_line - 1]).encode()
    body_cell_count = _count_cells(source.iter_blocks()) - _count_cells([header_text])
    if body_cell_count == row_count * column_count:
        return
    for line_number, row in source.iter_records():
        if 0 < len(row) < column_count and line_number >= first_line and not is_comment_cell(row[0]):
            raise InputError(
                f"Line {line_number} has {format_count(len(row), 'cell')}, but the header has {column_count}, and the "
                "separator is whitespace. Write NA in empty cells and quote names that contain spaces, or give "
                "--separator or --header (in Python, separator= or header=)."
            )


def _count_cells(blocks: Iterable[bytes]) -> int:
    """Count the whitespace-separated cells in blocks of whole lines, several times faster than the csv module."""
    cell_count = 0
    starts_quoted = False
    for block in blocks:
        byte_values = np.frombuffer(block + b"\n", np.uint8)
        is_separator = byte_values <= ord(" ")
        if starts_quoted or b'"' in block:
            is_quoted = np.logical_xor.accumulate(byte_values == ord('"')) ^ starts_quoted
            is_separator &= ~is_quoted
            starts_quoted = bool(is_quoted[-1])
        cell_count += int(np.count_nonzero(is_separator[1:] & ~is_separator[:-1]))
    return cell_count
