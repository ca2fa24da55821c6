"""Rows of unparsed text cells, and the predicates that distinguish comments and column names from data."""

import math
import re

from potentia.data.labels import is_non_response
from potentia.data.numbers import parse_number
from potentia.data.text_columns import guess_value_kind

Row = list[str]
# The number of the line on which a row starts, from 1, and its cells.
Record = tuple[int, Row]

# The number of rows that are inspected to detect the dialect, the header and the column types.
TOP_ROW_COUNT = 200
# The number of a column's first cells that decide whether it holds numbers or dates.
COLUMN_SAMPLE_SIZE = 20
YEAR_PATTERN = re.compile(r"(19|20)[0-9]{2}")

# Bounds the time for a very wide table.
_MAX_CHECKED_NAMES = 100
# A semicolon needs text after a space, since it is also a separator.
_COMMENT_PATTERN = re.compile(r"[#%!]|//|/\*|\*+\s|--\s|;+ +\w[^;]*$")


def has_content(row: Row) -> bool:
    """Return whether any cell of `row` has more than whitespace."""
    return any(map(str.strip, row))


def get_column_cells(rows: list[Row], column_index: int) -> list[str]:
    """Return the non-empty cells of one column. Rows may differ in length."""
    return [row[column_index] for row in rows if column_index < len(row) and row[column_index]]


def is_number(text: str) -> bool:
    """Return whether `text` is a number when the decimal mark is a point."""
    return not math.isnan(parse_number(text, "."))


def is_number_or_date(text: str) -> bool:
    return guess_value_kind([text]) is not None


def is_comment(text: str) -> bool:
    """Return whether `text` starts with a comment marker. A column name or a value may start with one too."""
    return _COMMENT_PATTERN.match(text) is not None


def is_comment_cell(cell: str) -> bool:
    """Return whether `cell` starts with a comment marker, whose trailing space may have been stripped."""
    return is_comment(f"{cell} ")


def is_header_row(row: Row, rows_below: list[Row]) -> bool:
    """Return whether `row` has only names, of which at least one is above numbers or dates."""
    return can_be_names(row, rows_below) and count_words_above_values(row, rows_below) > 0


def can_be_names(row: Row, rows_below: list[Row]) -> bool:
    """Return whether no cell of `row` is a number or recurs in its column. Repetitions of the whole row are ignored."""
    other_rows = [other_row for other_row in rows_below if other_row != row]
    for column_index, cell in enumerate(row[:_MAX_CHECKED_NAMES]):
        if cell and (is_number(cell) or cell in get_column_cells(other_rows, column_index)):
            return False
    return True


def count_words_above_values(row: Row, rows_below: list[Row]) -> int:
    """Return the number of cells of `row` that are words in a column of numbers or dates."""
    word_count = 0
    for column_index, cell in enumerate(row):
        if is_non_response(cell) or is_number_or_date(cell):
            continue
        sample = get_column_cells(rows_below, column_index)[:COLUMN_SAMPLE_SIZE]
        if guess_value_kind(sample) is not None:
            word_count += 1
    return word_count
