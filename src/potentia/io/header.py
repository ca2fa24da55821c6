"""Find the column names at the top of a sheet or a text file, and the record at which the data start."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from potentia.data.labels import clean_text, is_non_response
from potentia.data.numbers import parse_number
from potentia.data.text_columns import guess_value_kind
from potentia.diagnostics.records import Diagnostic, make_note
from potentia.errors import InputError
from potentia.io.multirow_header import count_header_rows, join_header_rows
from potentia.io.text_rows import (
    COLUMN_SAMPLE_SIZE,
    TOP_ROW_COUNT,
    YEAR_PATTERN,
    Record,
    Row,
    can_be_names,
    count_words_above_values,
    get_column_cells,
    has_content,
    is_comment_cell,
    is_header_row,
    is_number_or_date,
)

# The header must be among this many rows below the leading comments.
_MAX_TITLE_ROWS = 50
# The header must be among this many rows if the rows above it are as wide as the table.
_MAX_PREAMBLE_ROWS = 10
# A text column is categorical if its distinct values have this many cells on average.
_MIN_CELLS_PER_LEVEL = 10


@dataclass(frozen=True)
class Header:
    names: list[str]
    body_start: int  # index of the first record below the header
    diagnostics: list[Diagnostic]


def read_header(top_records: list[Record], header_line: int | None, trained_names: Collection[str] | None) -> Header:
    """Return the header that starts on `header_line`, or detect it if that is None.

    `trained_names` holds a fitted model's column names when reading for prediction. Every row below the header then
    needs a prediction, so no row of units is skipped.
    """
    comment_count = _count_comment_rows(top_records)
    inspected_records = top_records[: (header_line or comment_count) + TOP_ROW_COUNT]
    rows = [list(map(clean_text, row)) for _, row in inspected_records]

    if header_line is None:
        start, is_guessed = _locate_header(top_records, rows, comment_count, trained_names)
    else:
        start = sum(line_number < header_line for line_number, _ in top_records)
        is_guessed = False
    if start >= len(rows):
        raise _make_missing_header_error(header_line or 1)

    start_line = top_records[start][0]
    header_row_count = count_header_rows(rows[start:])
    names = rows[start]
    if header_row_count == 2:
        names = join_header_rows(rows[start], rows[start + 1])
    names = names[: _get_filled_width(names)]
    if not names or (is_guessed and _is_numeric_data(names)):
        raise _make_missing_header_error(start_line)

    diagnostics = []
    if any(map(any, rows[:start])):
        diagnostics.append(make_note("lines_above_header", lines=start_line - 1))
    body_start = start + header_row_count
    if header_row_count > 1:
        diagnostics.append(make_note("header_of_several_rows", rows=header_row_count))
    elif trained_names is None:
        units_index = _find_units_row(rows, body_start)
        if units_index is not None:
            diagnostics.append(make_note("units_row", line=top_records[units_index][0]))
            body_start = units_index + 1
    return Header(names, body_start, diagnostics)


def _make_missing_header_error(line_number: int) -> InputError:
    return InputError(
        f"Line {line_number} does not look like column names. Add a row of names above the data, or give their line "
        "with --header (in Python, header=)."
    )


def _locate_header(
    top_records: list[Record], rows: list[Row], comment_count: int, trained_names: Collection[str] | None
) -> tuple[int, bool]:
    """Return the index of the header's first row, and whether it was guessed without matching `trained_names`."""
    start = _match_trained_names(rows, comment_count, trained_names)
    is_guessed = start is None
    if start is None:
        comment_count = _exclude_commented_header(top_records, rows, comment_count)
        start = comment_count + _find_names_row(rows[comment_count:])
        start = _skip_comments_below_title(rows, start)
    # The first row of a two-row header has empty cells, so it may have been skipped as a title.
    for index in range(comment_count, start + 1):
        if count_header_rows(rows[index:]) > 1:
            return index, is_guessed
    return start, is_guessed


def _count_comment_rows(top_records: list[Record]) -> int:
    """Return the number of records up to the last leading comment, or 0 if no other record follows."""
    comment_count = 0
    for index, (_, row) in enumerate(top_records):
        if row and is_comment_cell(row[0].strip()):
            comment_count = index + 1
        elif has_content(row):
            return comment_count
    return 0


def _match_trained_names(rows: list[Row], comment_count: int, trained_names: Collection[str] | None) -> int | None:
    """Return the index of the row that has the most of `trained_names`, or None if it has half of them or fewer."""
    if not trained_names:
        return None
    match_counts = [len(set(row).intersection(trained_names)) for row in rows[: comment_count + _MAX_TITLE_ROWS]]
    if 2 * max(match_counts, default=0) <= len(trained_names):
        return None
    # A comment may list the names too, so it loses a tie.
    return max(range(len(match_counts)), key=lambda index: (match_counts[index], index >= comment_count))


def _exclude_commented_header(top_records: list[Record], rows: list[Row], comment_count: int) -> int:
    """Return `comment_count` without the header, if that starts with a comment marker, as "#id" or "% change" do."""
    while comment_count:
        last_comment = rows[comment_count - 1]
        table_rows = [row for row in rows[comment_count:] if any(row)]
        first_row, *rows_below = table_rows
        table_width = max(map(_get_filled_width, table_rows))
        matches_table_width = table_width <= _get_filled_width(last_comment) <= len(first_row)
        if not matches_table_width or is_header_row(first_row, rows_below):
            break
        # Years can be names or values, and so can words that do not recur.
        if can_be_names([YEAR_PATTERN.sub("year", cell) for cell in first_row], rows_below):
            line_number = top_records[comment_count - 1][0]
            raise InputError(
                f"Line {line_number} may be a comment or the column names. Give the line of the column names with "
                "--header (in Python, header=)."
            )
        comment_count -= 1
        if can_be_names(last_comment, table_rows):
            break
    return comment_count


def _find_names_row(rows: list[Row]) -> int:
    """Return the index of the row of column names, which titles and blank rows may precede."""
    filled_columns_by_row = {}
    for row_index, row in enumerate(rows):
        if any(row):
            filled_columns_by_row[row_index] = {column_index for column_index, cell in enumerate(row) if cell}
    if not filled_columns_by_row:
        raise InputError("The file is empty. Save the table with its column names in the first row.")

    table_columns = _find_table_columns(filled_columns_by_row.values())
    required_columns = set(table_columns)
    if len(table_columns) > 1:
        # The first column may be an index column, which has no name.
        required_columns.remove(min(table_columns))
    candidates = [
        row_index
        for row_index, filled_columns in list(filled_columns_by_row.items())[:_MAX_TITLE_ROWS]
        if len(filled_columns & table_columns) > len(table_columns) / 2 or required_columns <= filled_columns
    ]
    if not candidates:
        return min(filled_columns_by_row)

    # A preamble of "key, value" rows may be as wide as a narrow table. A blank row ends it.
    for row_index in candidates[1:]:
        starts_block = row_index - 1 not in filled_columns_by_row and row_index + 1 in filled_columns_by_row
        is_complete = table_columns <= filled_columns_by_row[row_index]
        may_follow_preamble = starts_block and is_complete and row_index < _MAX_PREAMBLE_ROWS
        if may_follow_preamble and is_header_row(rows[row_index], rows[row_index + 1 :]):
            return row_index
    for row_index in candidates:
        if not can_be_names(rows[row_index], rows[row_index + 1 :]):
            break
        if required_columns <= filled_columns_by_row[row_index]:
            return row_index
    return candidates[0]


def _find_table_columns(filled_column_sets: Collection[set[int]]) -> set[int]:
    """Return the columns that are filled in over a fifth of the rows, or all filled columns if there is none."""
    cell_counts = Counter(index for filled_columns in filled_column_sets for index in filled_columns)
    dense_columns = {index for index, cell_count in cell_counts.items() if cell_count > len(filled_column_sets) / 5}
    return dense_columns or set(cell_counts)


def _skip_comments_below_title(rows: list[Row], start: int) -> int:
    """Return the index of the header that follows the comments at `start`, or `start` if there is none."""
    for index in range(start, len(rows)):
        if not any(rows[index]) or is_comment_cell(rows[index][0]):
            continue
        if index > start and is_header_row(rows[index], rows[index + 1 :]):
            return index
        break
    return start


def _get_filled_width(row: Row) -> int:
    """Return the length of `row` without its trailing empty cells."""
    return max((index + 1 for index, cell in enumerate(row) if cell), default=0)


def _is_numeric_data(names: Row) -> bool:
    """Return whether most of `names` are numbers, which are not sorted."""
    values = np.array([parse_number(name, ".") for name in names if name])
    differences = np.diff(values[np.isfinite(values)])
    is_mostly_numeric = len(differences) + 1 > len(values) / 2
    # Years, item numbers and wavelengths are valid names, but they are monotonic along the row.
    is_monotonic = np.all(differences > 0) or np.all(differences < 0)
    return is_mostly_numeric and not is_monotonic


def _find_units_row(rows: list[Row], body_start: int) -> int | None:
    """Return the index of the first non-empty row from `body_start` on if it holds units, and otherwise None."""
    index = next((index for index in range(body_start, len(rows)) if any(rows[index])), None)
    if index is not None and _is_units_row(rows[index], rows[index + 1 :]):
        return index
    return None


def _is_units_row(row: Row, rows_below: list[Row]) -> bool:
    """Return whether `row` has no value and no level, but only dashes or words that do not fit their columns."""
    words = {index: cell for index, cell in enumerate(row) if not is_non_response(cell)}
    if not words:
        return row.count("-") > 1
    other_rows = [other_row for other_row in rows_below if other_row != row]
    columns = {index: get_column_cells(other_rows, index) for index in words}
    if any(is_number_or_date(word) or word in columns[index] for index, word in words.items()):
        return False
    # One word is enough if it is above values and the other cells are empty, since such a row has no data.
    if len(words) == 1:
        return len(row) > 1 and count_words_above_values(row, other_rows) == 1
    mismatch_count = sum(map(_has_values_or_levels, columns.values()))
    return mismatch_count > 1


def _has_values_or_levels(cells: list[str]) -> bool:
    """Return whether `cells` hold numbers, dates or a few repeated levels, as opposed to free text."""
    if guess_value_kind(cells[:COLUMN_SAMPLE_SIZE]) is not None:
        return True
    return 0 < _MIN_CELLS_PER_LEVEL * len(set(cells)) <= len(cells)
