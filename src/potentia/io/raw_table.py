"""The table that every reader returns, the notation of its text, and the removal of its non-data rows and columns."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia.data.column_data import ColumnData, RowDescriber
from potentia.data.dates import vote_date_order
from potentia.data.file_metadata import LineIndex
from potentia.data.notation import (
    DATE_ORDERS,
    DECIMAL_MARKS,
    VOTE_EITHER,
    VOTE_FIRST,
    VOTE_LIST,
    VOTE_SECOND,
    Notation,
    count_votes,
    find_proven_format,
    is_negligible_count,
)
from potentia.data.numbers import vote_decimal_mark
from potentia.data.text_columns import ParsedColumn, guess_value_kind
from potentia.diagnostics.records import Diagnostic, make_note, make_warning
from potentia.errors import InputError
from potentia.io.footers import find_footer, parse_numbers_in_rows

# How pandas and R name the column of row labels that they write.
_INDEX_COLUMN_NAMES = ("", "Unnamed: 0")
_COMMENT_ROW_PATTERN = r"(?:#+|//)(?:\s|$)"
# A leading "#", unless the cell is a spreadsheet's error value such as #N/A, #DIV/0! or ####.
_HASH_COMMENT_PATTERN = re.compile(r"#(?!#*$|N/A|[A-ZÀ-Ý/0 ]+[!?]$|NV$)")
# At most this many distinct texts of a column vote on the file's notation.
_MAX_VOTING_LABELS = 1000


@dataclass(frozen=True)
class RawTable:
    """A file's columns, before the type of any text column is inferred."""

    names: list[str]
    columns: list[ParsedColumn]
    diagnostics: list[Diagnostic] = field(default_factory=list)
    line_index: LineIndex = field(default_factory=LineIndex)
    notation: Notation | None = None  # set if the reader already inferred it
    has_row_names: bool = False  # whether the format shows that the first column only labels the rows
    labels: dict[str, str] = field(default_factory=dict)  # the variable labels, by column name

    @property
    def row_count(self) -> int:
        return len(self.columns[0].data.values) if self.columns else 0


def infer_file_notation(
    columns: Iterable[ColumnData], proven_marks: Iterable[str] = (), separator: str = ""
) -> Notation:
    """Return the decimal mark and the date order that the text columns prove, as defaults for ambiguous columns.

    `proven_marks` holds the decimal marks of columns that were already parsed as numbers. `separator` is that of a
    text file. A mark or an order is None if no column proves it, or if columns disagree.
    """
    decimal_marks = set(proven_marks)
    date_orders = set()
    for column in columns:
        if column.kind != "text":
            continue
        stride = 1 + len(column.labels) // _MAX_VOTING_LABELS
        texts = column.labels[::stride]
        counts = column.count_labels()[::stride]
        if mark := find_proven_notation(vote_decimal_mark(texts, separator != ";"), counts, DECIMAL_MARKS):
            decimal_marks.add(mark)
        if order := find_proven_notation(vote_date_order(texts), counts, DATE_ORDERS):
            date_orders.add(order)

    # A semicolon separator implies decimal commas, so "1,2" is not a list unless a column proves decimal points.
    has_lists = separator != ";" or "." in decimal_marks
    if not decimal_marks and separator == ",":
        decimal_marks = {"."}
    return Notation(
        default_decimal=_get_only_element(decimal_marks),
        default_date_order=_get_only_element(date_orders),
        has_lists=has_lists,
    )


def find_proven_notation(votes: NDArray, counts: NDArray, choices: tuple[str, str]) -> str | None:
    """Return the one of `choices` that a non-negligible number of a column's cells prove, or None.

    `votes` and `counts` hold the vote and the row count of each distinct text.
    """
    rows_by_vote = count_votes(votes, counts)
    ambiguous_count = rows_by_vote[VOTE_EITHER] + rows_by_vote[VOTE_LIST]
    decisive_count = rows_by_vote[VOTE_FIRST] + rows_by_vote[VOTE_SECOND]
    if is_negligible_count(decisive_count, rows_by_vote.sum() - decisive_count):
        return None
    return find_proven_format(rows_by_vote, choices, ambiguous_count)


def _get_only_element(candidates: set[str]) -> str | None:
    return next(iter(candidates)) if len(candidates) == 1 else None


def trim_table(table: RawTable, *, keep_rows: bool) -> RawTable:
    """Return `table` without its empty unnamed columns, and with a name such as "column 3" for other unnamed ones.

    Unless `keep_rows` is set, as for prediction, also remove empty rows, repeated headers, comments, the footer and
    leading index columns.
    """
    is_data_row = np.ones(table.row_count, bool)
    diagnostics: list[Diagnostic] = []
    if not keep_rows:
        is_data_row, diagnostics = _find_data_rows(table)

    names: list[str] = []
    columns = []
    for index, (name, column) in enumerate(zip(table.names, table.columns, strict=True)):
        if not is_data_row.all():
            column = replace(column, data=column.data.take(is_data_row))
        if not name and column.data.is_missing().all():
            continue
        may_be_index = not keep_rows and not names and name in _INDEX_COLUMN_NAMES
        holds_row_names = table.has_row_names and index == 0
        if may_be_index and (holds_row_names or _is_index_column(column.data)):
            diagnostics.append(make_note("index_column"))
            continue
        names.append(name or f"column {index + 1}")
        columns.append(column)

    removed_rows = np.flatnonzero(~is_data_row)
    preceding_data_row_counts = removed_rows - np.arange(len(removed_rows))
    line_index = LineIndex(table.line_index.first, tuple(preceding_data_row_counts.tolist()))
    return replace(
        table, names=names, columns=columns, diagnostics=table.diagnostics + diagnostics, line_index=line_index
    )


def _find_data_rows(table: RawTable) -> tuple[NDArray, list[Diagnostic]]:
    """Return a boolean mask of the data rows, and diagnostics for the other rows."""
    columns = [column.data for column in table.columns]
    describe_row = table.line_index.describe_row
    diagnostics = []

    is_empty = _find_empty_rows(table)
    is_repeated_header = _find_repeated_headers(table)
    is_data_row = ~is_empty & ~is_repeated_header
    if is_repeated_header.any():
        diagnostics.append(make_note("repeated_headers", rows=int(is_repeated_header.sum())))

    comment_rows = np.union1d(_find_comment_rows(columns), _find_comments_in_numeric_column(columns, describe_row))
    if len(comment_rows):
        is_data_row[comment_rows] = False
        first_comment = describe_row(int(comment_rows[0]))
        diagnostics.append(make_note("comment_rows", rows=len(comment_rows), first=first_comment))

    remaining_rows = np.flatnonzero(is_data_row)
    footer_start, unconfirmed_total_row = find_footer(columns, remaining_rows)
    data_rows = remaining_rows[:footer_start]
    footer_rows = remaining_rows[footer_start:]
    if len(footer_rows):
        is_data_row[footer_rows] = False
        diagnostics.append(make_note("rows_below_data", rows=len(footer_rows), first=describe_row(int(footer_rows[0]))))
    if unconfirmed_total_row is not None:
        diagnostics.append(make_warning("doubtful_total", first=describe_row(unconfirmed_total_row)))

    # Empty rows below the data are not reported.
    if len(data_rows):
        empty_row_count = int(np.count_nonzero(is_empty[: data_rows[-1]]))
        if empty_row_count:
            diagnostics.append(make_note("empty_rows", rows=empty_row_count))
    return is_data_row, diagnostics


def _find_empty_rows(table: RawTable) -> NDArray:
    """Return a boolean mask of the rows in which every cell is missing."""
    is_empty = np.ones(table.row_count, bool)
    for column in table.columns:
        if not is_empty.any():
            break
        is_empty &= column.data.is_missing()
    return is_empty


def _find_repeated_headers(table: RawTable) -> NDArray:
    """Return a boolean mask of the rows that repeat the column names, as in concatenated files."""
    named_columns = [(name, column.data) for name, column in zip(table.names, table.columns, strict=True) if name]
    if len(named_columns) < 2 or any(name not in column.labels for name, column in named_columns):
        return np.zeros(table.row_count, bool)
    is_repeated_header = np.ones(table.row_count, bool)
    for name, column in named_columns:
        is_repeated_header &= column.values == column.labels.index(name)
    return is_repeated_header


def _find_comment_rows(columns: list[ColumnData]) -> NDArray:
    """Return the indices of the rows that start with "# " or "// ", end before the last column and have no number."""
    first_column, *other_columns = columns
    if not other_columns or not first_column.has_labels:
        return np.empty(0, np.intp)
    rows = np.flatnonzero(other_columns[-1].is_missing() & ~first_column.is_missing())
    if first_column.source is None:
        texts = np.array(first_column.labels, object)[first_column.values[rows]]
    else:
        texts = first_column.source[rows]
    has_marker = pd.Series(texts, dtype="str").str.match(_COMMENT_ROW_PATTERN).to_numpy(bool)
    rows = rows[has_marker]
    for column in other_columns:
        rows = rows[np.isnan(parse_numbers_in_rows(column, rows))]
    return rows


def _find_comments_in_numeric_column(columns: list[ColumnData], describe_row: RowDescriber) -> NDArray:
    """Return the indices of the rows that start with "#" in a first column of numbers or dates.

    Such a row that has further numbers may be commented out or may be data, so it is rejected.
    """
    first_column, *other_columns = columns
    if not other_columns or first_column.kind != "text":
        return np.empty(0, np.intp)
    has_marker = np.array([bool(_HASH_COMMENT_PATTERN.match(label)) for label in first_column.labels], bool)
    rows = np.flatnonzero(first_column.map_labels(has_marker, False))
    if not len(rows) or not is_negligible_count(len(rows), len(first_column.values) - len(rows)):
        return np.empty(0, np.intp)
    if guess_value_kind(list(compress(first_column.labels, ~has_marker))) is None:
        return np.empty(0, np.intp)
    for column in other_columns:
        numeric_rows = rows[~np.isnan(parse_numbers_in_rows(column, rows))]
        if len(numeric_rows):
            raise InputError(
                f"The row in {describe_row(int(numeric_rows[0]))} starts with '#' but has numbers, so it may be a "
                "comment or data. Delete the row, or remove the '#'."
            )
    return rows


def _is_index_column(column: ColumnData) -> bool:
    """Return whether `column` holds only integers or only unique texts."""
    if column.has_labels:
        return bool(np.all(column.count_labels() <= 1)) or all(map(str.isdigit, column.labels))
    return column.kind == "number" and not np.any(column.values % 1)
