"""Convert a sheet of an Excel or OpenDocument workbook to a table."""

import datetime
from bisect import bisect_right
from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from potentia.data.column_data import ColumnData, format_label, mask_with_none, to_column_data
from potentia.data.dates import vote_date_order
from potentia.data.file_metadata import LineIndex
from potentia.data.labels import clean_labels
from potentia.data.notation import VOTE_EITHER, VOTE_NEITHER
from potentia.data.numbers import vote_decimal_mark
from potentia.data.text_columns import ParsedColumn
from potentia.diagnostics.phrases import format_count, quote_text
from potentia.diagnostics.records import make_note, make_warning
from potentia.errors import InputError
from potentia.io.header import read_header
from potentia.io.raw_table import RawTable, trim_table
from potentia.io.text_rows import TOP_ROW_COUNT
from potentia.io.workbook_scan.sheet_scan import CellRange
from potentia.io.workbooks import Sheet, format_cell_address, load_sheet

# A sheet counts days from its epoch, so calamine returns a time of 26 hours as a date just after it.
_EPOCH_1900 = datetime.datetime(1899, 12, 31)
_EPOCH_1904 = datetime.datetime(1904, 1, 1)
# The 1900 date system counts a 29 February 1900, which did not exist.
_DAY_AFTER_FALSE_LEAP_DAY = datetime.datetime(1900, 3, 1)
_MAX_CONSECUTIVE_EMPTY_COLUMNS = 100


def read_sheet(
    path: Path,
    sheet: str | int | None,
    header_line: int | None,
    trained_names: Collection[str] | None,
    is_needed: Callable[[str], bool],
) -> RawTable:
    """Return the columns of the sheet with this name or number from 1, or by default of the first that has a table.

    `trained_names` holds a fitted model's column names when reading for prediction. `is_needed` returns, for a column
    name, whether the caller will use its values.
    """
    loaded_sheet = load_sheet(path, sheet)
    grid = loaded_sheet.grid
    column_indices = _find_columns_near_values(grid)
    top_rows = grid[: TOP_ROW_COUNT + (header_line or 0), column_indices].tolist()
    top_records = [(line_number, list(map(format_label, row))) for line_number, row in enumerate(top_rows, start=1)]
    header = read_header(top_records, header_line, trained_names)

    diagnostics = []
    if sheet is None and len(loaded_sheet.sheet_names) > 1:
        diagnostics.append(
            make_warning("sheet_chosen", sheet=loaded_sheet.name, sheets=tuple(loaded_sheet.sheet_names))
        )
    diagnostics += header.diagnostics
    merged_range_count = _fill_merged_ranges(grid, loaded_sheet.merged_ranges, header.body_start)
    if merged_range_count:
        diagnostics.append(make_note("merged_cells", ranges=merged_range_count))

    names = header.names + [""] * (len(column_indices) - len(header.names))
    columns = [_convert_column(grid[header.body_start :, index], loaded_sheet.is_1904) for index in column_indices]
    table = RawTable(names, columns, diagnostics, LineIndex(header.body_start + 1))
    if loaded_sheet.uncalculated_cells:
        _reject_uncalculated_formulas(loaded_sheet, table, column_indices, is_needed)
    return table


def _find_columns_near_values(grid: NDArray) -> list[int]:
    """Return the column indices, with each run of empty columns truncated. A far-right remark can cause a long run."""
    indices = []
    last_filled_index = 0
    for index, values in enumerate(grid.T):
        if any(value != "" for value in values):
            last_filled_index = index
        if index - last_filled_index <= _MAX_CONSECUTIVE_EMPTY_COLUMNS:
            indices.append(index)
    return indices


def _fill_merged_ranges(grid: NDArray, merged_ranges: list[CellRange], first_data_row: int) -> int:
    """Copy, in place, the first cell of each merged range below the header to its other cells.

    Return the number of ranges that were filled.
    """
    row_count, column_count = grid.shape
    filled_count = 0
    for (top, left), (bottom, right) in merged_ranges:
        if not (first_data_row <= top < row_count and left < column_count):
            continue
        value = grid[top, left]
        if isinstance(value, str):
            # Text that spans columns is a remark, and is not a value of the other columns.
            right = left
        grid[top : bottom + 1, left : right + 1] = value
        if (top, left) != (bottom, right):
            filled_count += 1
    return filled_count


def _reject_uncalculated_formulas(
    sheet: Sheet, table: RawTable, column_indices: list[int], is_needed: Callable[[str], bool]
) -> None:
    """Raise for a formula without a result, unless it is in a title, a footer or a column that is not needed."""
    header_row = table.line_index.first - 2  # Lines count from 1, and rows from 0.
    trimmed_table = trim_table(table, keep_rows=False)
    skipped_row_count = bisect_right(trimmed_table.line_index.skipped, trimmed_table.row_count - 1)
    last_data_row = header_row + trimmed_table.row_count + skipped_row_count
    names = dict(zip(column_indices, table.names, strict=True))
    positions = []
    for row, column in sheet.uncalculated_cells:
        # A row that has only formulas also looks empty, and is not a footer.
        is_footer = row > last_data_row and np.any(sheet.grid[row : row + 1] != "")
        is_data = row > header_row and not is_footer
        if row == header_row or (is_data and is_needed(names.get(column, ""))):
            positions.append((row, column))
    if not positions:
        return

    row, column = min(positions)
    subject = f"Sheet {quote_text(sheet.name)}"
    remedy = "Open the workbook in a spreadsheet program, recalculate and save it"
    if name := names.get(column):
        subject = f"Column {quote_text(name)}"
        remedy += ", or exclude the column with --drop (in Python, drop=)"
    raise InputError(
        f"{subject} has a formula without a stored result in cell {format_cell_address(row, column)} "
        f"({format_count(len(positions), 'such formula')} in the sheet). {remedy}."
    )


def _convert_column(values: NDArray, is_1904: bool) -> ParsedColumn:
    """Convert an object array of cell values, whose types may be mixed, to a column."""
    values = mask_with_none(values, values == "")
    value_types = set(map(type, values))
    has_dates = not value_types.isdisjoint({datetime.date, datetime.datetime})
    has_times = not value_types.isdisjoint({datetime.time, datetime.timedelta})
    diagnostics = []
    if has_times:
        if has_dates or str not in value_types:
            values = np.array([_convert_to_days(value, is_1904) for value in values], object)
        diagnostics.append(make_note("times_as_days"))

    column_data = to_column_data(values)
    if column_data.kind != "text":
        return ParsedColumn(column_data, tuple(diagnostics))
    column_data = clean_labels(_pad_ambiguous_numbers(column_data, values))
    if has_dates and np.any(vote_date_order(column_data.labels) != VOTE_NEITHER):
        # A spreadsheet program that expects the other date order swaps day and month where that gives a valid date,
        # and leaves the other dates as text.
        days = [value.day for value in values if isinstance(value, datetime.date)]
        diagnostics.append(make_warning("dates_among_text", cells=len(days), may_be_swapped=int(max(days) <= 12)))
    return ParsedColumn(column_data, tuple(diagnostics))


def _pad_ambiguous_numbers(column_data: ColumnData, values: NDArray) -> ColumnData:
    """Append a zero to the label of a numeric cell such as 1.234, so that its point is not a thousands separator."""
    number_labels = list({format_label(value) for value in values if isinstance(value, float)})
    votes = vote_decimal_mark(number_labels)
    padded_labels = {
        label: label + "0" for label, vote in zip(number_labels, votes, strict=True) if vote == VOTE_EITHER
    }
    return column_data.relabel([padded_labels.get(label, label) for label in column_data.labels])


def _convert_to_days(value: object, is_1904: bool) -> object:
    """Return the number that the sheet stores for a time of day or a duration, and any other value unchanged."""
    epoch = _EPOCH_1904 if is_1904 else _EPOCH_1900
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(epoch, value)
    elif type(value) is datetime.date:
        value = datetime.datetime.combine(value, datetime.time())
    if isinstance(value, datetime.datetime) and value.year <= epoch.year + 1:
        false_leap_days = int(not is_1904 and value >= _DAY_AFTER_FALSE_LEAP_DAY)
        value = value - epoch + datetime.timedelta(days=false_leap_days)
    if isinstance(value, datetime.timedelta):
        return value / datetime.timedelta(days=1)
    return value
