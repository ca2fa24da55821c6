"""Distinguish a quoted cell with line breaks from rows that an unmatched quotation mark merged into one cell."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import pandas as pd

from potentia.data.labels import is_non_response
from potentia.errors import InputError
from potentia.io.dialect import WHITESPACE, TextFile
from potentia.io.text_rows import COLUMN_SAMPLE_SIZE, TOP_ROW_COUNT, Record, has_content, is_number_or_date

# Above 0, so that a few malformed rows cannot hide the other merged rows.
_MAX_MISMATCH_FRACTION = 0.25
# A column holds numbers or dates if this fraction of its first cells does.
_MIN_VALUE_FRACTION = 0.9
# Among many multiline cells of prose, a few short ones look like rows by chance.
_MIN_PROSE_CELLS = 20
_MAX_CHANCE_LINE_BREAKS = 3
# "Dear Ann," is prose, although it fits a table of two columns.
_SALUTATION_PATTERN = re.compile(r"[^,\t]+,\s*")
_DIGIT_PATTERN = re.compile(r"\d")


@dataclass(frozen=True)
class RowPattern:
    """The structure of a table's rows. A cell whose lines have this structure consists of merged rows."""

    separator: str
    column_count: int
    value_columns: frozenset[int]  # indices of the columns of numbers or dates

    @classmethod
    def from_records(cls, records: list[Record], column_count: int, separator: str) -> Self:
        rows = [row for _, row in records[:TOP_ROW_COUNT] if len(row) >= column_count]
        value_columns = set()
        for index in range(column_count):
            cells = (row[index].strip() for row in rows)
            texts = [cell for cell in cells if not is_non_response(cell)][:COLUMN_SAMPLE_SIZE]
            if texts and sum(map(_is_value, texts)) >= _MIN_VALUE_FRACTION * len(texts):
                value_columns.add(index)
        return cls(separator, column_count, frozenset(value_columns))

    def is_merged_cell(self, cell: str, column_index: int, *, is_header: bool = False) -> bool:
        """Return whether the lines of `cell` are rows of the table if its quotation marks are ordinary characters."""
        # Merged rows contain as many cells as a row. Requiring only half of them allows for short rows.
        if 2 * len(self._split_line(cell)) < self.column_count:
            return False
        first_line, *inner_lines, last_line = cell.split("\n")
        if not inner_lines and _SALUTATION_PATTERN.fullmatch(first_line):
            return False
        if is_header:
            # Column names are not values, so only their count is compared.
            first_line = self.separator.join("NA" for _ in self._split_line(first_line))
        # The first row starts before the cell, and the last row ends after it.
        fragments = [(last_line, range(column_index + 1)), (first_line, range(column_index, self.column_count))]
        fragments += [(line, range(self.column_count)) for line in inner_lines if line.strip()]
        mismatch_count = 0
        for line, expected_columns in fragments:
            if not self._is_row_fragment(line, expected_columns):
                mismatch_count += 1
            if mismatch_count > _MAX_MISMATCH_FRACTION * len(fragments):
                return False
        return True

    def _split_line(self, line: str) -> list[str]:
        return line.split(None if self.separator == WHITESPACE else self.separator)

    def _is_row_fragment(self, line: str, expected_columns: range) -> bool:
        """Return whether `line` fits the table from the first of `expected_columns` on.

        If it has fewer cells than `expected_columns`, it needs a number or a date.
        """
        start = expected_columns.start
        cells = self._split_line(line)
        if has_content(cells[self.column_count - start :]):
            return False
        has_value = False
        for index, cell in enumerate(cells, start):
            text = cell.strip(' \r"')
            if index in self.value_columns and not is_non_response(text):
                if not _is_value(text):
                    return False
                has_value = True
        return start + len(cells) >= expected_columns.stop or (has_value and len(cells) > 1)


def _is_value(text: str) -> bool:
    """Return whether `text` is a number or a date. The digit search is a fast path for prose."""
    return _DIGIT_PATTERN.search(text) is not None and is_number_or_date(text)


def check_merged_rows(source: TextFile, frame: pd.DataFrame, body_records: list[Record], column_count: int) -> None:
    """Raise InputError if a cell of the header or of `frame`, which pandas parsed from `source`, contains rows.

    `body_records` holds the records of `source.top_records` below the header.
    """
    first_line = body_records[0][0] if body_records else math.inf
    header_records = [(line_number, row) for line_number, row in source.top_records if line_number < first_line]
    has_multiline_name = any("\n" in cell for _, row in header_records for cell in row)
    multiline_cells = _find_multiline_cells(frame)
    if not multiline_cells and not has_multiline_name:
        return
    pattern = RowPattern.from_records(body_records, column_count, source.separator)
    _check_records(header_records, pattern, min_line_breaks=1, is_header=True)
    row_like_cells = [cell for cell, index in multiline_cells if pattern.is_merged_cell(cell, index)]
    prose_cell_count = len(multiline_cells) - len(row_like_cells)
    min_line_breaks = 1
    if prose_cell_count >= max(_MIN_PROSE_CELLS, len(row_like_cells)):
        min_line_breaks = _MAX_CHANCE_LINE_BREAKS + 1
    if any(cell.count("\n") >= min_line_breaks for cell in row_like_cells):
        # Only the slower csv module gives line numbers.
        _check_records(source.iter_records(), pattern, min_line_breaks)


def _find_multiline_cells(frame: pd.DataFrame) -> list[tuple[str, int]]:
    """Return each distinct cell that has a line break, with the index of its column."""
    cells = []
    for index, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O":
            series = frame.iloc[:, index]
            has_line_break = series.str.contains("\n", regex=False, na=False)
            cells += [(cell, index) for cell in series[has_line_break].unique().tolist()]
    return cells


def _check_records(
    records: Iterable[Record], pattern: RowPattern, min_line_breaks: int, *, is_header: bool = False
) -> None:
    """Raise InputError for the first cell with at least `min_line_breaks` whose lines match `pattern`."""
    for start_line, row in records:
        for index, cell in enumerate(row):
            end_line = start_line + cell.count("\n")
            if end_line - start_line >= min_line_breaks and pattern.is_merged_cell(cell, index, is_header=is_header):
                raise InputError(
                    f'A quotation mark (") in column {index + 1} on line {start_line} opens a cell that ends on '
                    f"line {end_line}, but these lines look like separate rows. If they are, remove the mark, or "
                    'quote the cell and double the mark (""). If they are one cell, remove its line breaks.'
                )
            start_line = end_line
