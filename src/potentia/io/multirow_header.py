"""Headers of two or three rows, as Qualtrics, SurveyMonkey and spreadsheets with merged cells write them.

A column group, such as a survey's matrix question, has one name above its first column, and an item name for each
of its columns in the second row.
"""

import re

from potentia.data.labels import is_non_response
from potentia.io.text_rows import YEAR_PATTERN, Row, count_words_above_values, get_column_cells, is_number_or_date

_QUALTRICS_IMPORT_ID_PATTERN = re.compile(r"""\{["']ImportId""")
_SURVEYMONKEY_PLACEHOLDERS = ("Response", "Open-Ended Response")


def count_header_rows(rows: list[Row]) -> int:
    """Return the number of rows, from 1 to 3, of a header that starts at `rows[0]`."""
    if len(rows) < 2 or _count_filled_cells(rows[0]) < 2:
        return 1
    # Qualtrics ends its header with a row of import ids.
    for row_count, row in enumerate(rows[1:3], start=2):
        if any(map(_QUALTRICS_IMPORT_ID_PATTERN.match, row)):
            return row_count

    first_row, second_row = _pad_to_equal_length(rows[0], rows[1])
    rows_below = rows[2:]
    grouped_columns = _find_grouped_columns(first_row, second_row)
    # Item names may be numbers. Outside a column group, a number or a date marks a row of data.
    ungrouped_cells = (cell for index, cell in enumerate(second_row) if index not in grouped_columns)
    if any(map(is_number_or_date, ungrouped_cells)):
        return 1
    if _is_survey_subheader(first_row, second_row, rows_below, grouped_columns):
        return 2
    if _has_item_names(first_row, second_row, rows_below, grouped_columns):
        return 2
    return 1


def join_header_rows(first_row: Row, second_row: Row) -> Row:
    """Return the column names of a two-row header. A grouped column gets a name such as "Trust - Police"."""
    first_row, second_row = _pad_to_equal_length(first_row, second_row)
    grouped_columns = _find_grouped_columns(first_row, second_row)
    names = []
    group_name = ""
    for index, (name, item_name) in enumerate(zip(first_row, second_row, strict=True)):
        group_name = name or group_name
        if index in grouped_columns:
            names.append(f"{group_name} - {item_name}")
        else:
            names.append(name or item_name)
    return names


def _is_survey_subheader(first_row: Row, second_row: Row, rows_below: list[Row], grouped_columns: set[int]) -> bool:
    """Return whether `second_row` is one that SurveyMonkey or Qualtrics writes below the column names."""
    for index, (name, cell) in enumerate(zip(first_row, second_row, strict=True)):
        if cell in _SURVEYMONKEY_PLACEHOLDERS and rows_below and cell not in get_column_cells(rows_below, index):
            return True
        # Qualtrics repeats its built-in names with spaces: "StartDate", and below it "Start Date".
        if " " in cell and cell.replace(" ", "") == name:
            return True
    # SurveyMonkey's first column.
    return first_row[0] == "Respondent ID" and not second_row[0] and bool(grouped_columns)


def _has_item_names(first_row: Row, second_row: Row, rows_below: list[Row], grouped_columns: set[int]) -> bool:
    """Return whether `second_row` names the items of column groups, and is neither data nor a header by itself."""
    if not grouped_columns or any(map(is_number_or_date, first_row)):
        return False
    for index in grouped_columns:
        cell = second_row[index]
        if is_non_response(cell) or cell in get_column_cells(rows_below, index):
            return False
        if is_number_or_date(cell) and not YEAR_PATTERN.fullmatch(cell):
            return False

    # If the second row names every column, except perhaps an index column, the first row is a title.
    has_unnamed_column = not all(second_row[1:]) or (first_row[0] and not second_row[0])
    has_distinct_names = len(set(second_row)) == len(second_row)
    if has_distinct_names and not has_unnamed_column:
        return False
    has_only_item_names = len(grouped_columns) == _count_filled_cells(second_row)
    return has_only_item_names or count_words_above_values(second_row, rows_below) > 0


def _find_grouped_columns(first_row: Row, second_row: Row) -> set[int]:
    """Return the indices of the columns that belong to any column group."""
    first_named_index = next(index for index, name in enumerate(first_row) if name)
    grouped_columns: set[int] = set()
    for index in range(first_named_index + 1, len(first_row)):
        if second_row[index] and not first_row[index]:
            grouped_columns.update((index - 1, index))
    return grouped_columns


def _count_filled_cells(row: Row) -> int:
    return len(row) - row.count("")


def _pad_to_equal_length(first_row: Row, second_row: Row) -> tuple[Row, Row]:
    length = max(len(first_row), len(second_row))
    padded_first_row = first_row + [""] * (length - len(first_row))
    padded_second_row = second_row + [""] * (length - len(second_row))
    return padded_first_row, padded_second_row
