"""Choose a workbook's sheet and load its cells, in memory that is proportional to its content."""

import datetime
import re
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from string import ascii_uppercase
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from potentia import limits
from potentia.diagnostics.phrases import format_count, quote_text, suggest_name
from potentia.errors import InputError
from potentia.io.third_party import convert_reader_errors
from potentia.io.workbook_scan.ods import scan_ods
from potentia.io.workbook_scan.sheet_scan import CellRange, Position, SheetScan
from potentia.io.workbook_scan.xls import scan_xls
from potentia.io.workbook_scan.xlsb import scan_xlsb
from potentia.io.workbook_scan.xlsx import scan_xlsx_sheet

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook

# The grid has an element for every cell from A1 to the last value. Its maximum size is the base size plus an
# allowance per stored value.
_BASE_GRID_SIZE = 4_000_000
_GRID_SIZE_PER_VALUE = 20
_ISO_DURATION_PATTERN = re.compile(
    r"(-?)P(?:([0-9]+)D)?T(?=[0-9])(?:([0-9]+)H)?(?:([0-9]+)M)?(?:([0-9]+(?:\.[0-9]+)?)S)?"
)


@dataclass(frozen=True)
class Sheet:
    """The cells of one sheet, and the metadata that is needed to interpret them."""

    name: str
    sheet_names: list[str]  # of the whole workbook
    grid: NDArray  # objects, of shape (n_rows, n_columns) from A1, with "" in empty cells
    merged_ranges: list[CellRange]
    uncalculated_cells: list[Position]  # formulas without a stored result
    is_1904: bool  # whether dates count from 1904


def load_sheet(path: Path, sheet: str | int | None) -> Sheet:
    """Load the sheet with this name or number from 1, or by default the first that holds a table."""
    from python_calamine import CalamineWorkbook

    with convert_reader_errors("a spreadsheet"), path.open("rb") as stream:
        workbook_format = _detect_workbook_format(path)
        get_scan = _prepare_scans(path, workbook_format)
        workbook = CalamineWorkbook.from_filelike(stream)
        names = workbook.sheet_names
        index = _find_first_table(workbook, get_scan) if sheet is None else _find_sheet(sheet, names)
        scan = get_scan(index)
        _check_grid_size({index: scan})
        is_ods = workbook_format == "ods"
        content = workbook.get_sheet_by_index(index, load_merged_cells=not is_ods)
        limits.check_column_count(content.width)
        merged_ranges = scan.merged_ranges if is_ods else content.merged_cell_ranges
        grid = np.array(content.to_python(skip_empty_area=False), dtype=object, ndmin=2)
    if is_ods:
        grid[...] = np.frompyfunc(_parse_duration, 1, 1)(grid)
    for position, value in scan.negative_values.items():
        # calamine returns the time -6:00 as 18:00.
        if isinstance(grid[position], datetime.time):
            grid[position] = datetime.timedelta(days=value)
    for row, column in scan.uncalculated_cells:
        grid[row : row + 1, column : column + 1] = ""
    return Sheet(names[index], names, grid, merged_ranges, scan.uncalculated_cells, scan.is_1904)


def format_cell_address(row: int, column: int) -> str:
    """Return a cell's address, such as B7."""
    letters = ""
    while column >= 0:
        letters = ascii_uppercase[column % 26] + letters
        column = column // 26 - 1
    return f"{letters}{row + 1}"


def _detect_workbook_format(path: Path) -> str:
    with path.open("rb") as stream:
        if stream.read(2) != b"PK":
            return "xls"
    with zipfile.ZipFile(path) as archive:
        members = archive.namelist()
    if "content.xml" in members:
        return "ods"
    return "xlsb" if "xl/workbook.bin" in members else "xlsx"


def _prepare_scans(path: Path, workbook_format: str) -> Callable[[int], SheetScan]:
    """Return a function from a sheet's index to its scan."""
    if workbook_format == "xlsx":
        return cache(partial(scan_xlsx_sheet, path))
    scanners = {"ods": scan_ods, "xls": scan_xls, "xlsb": scan_xlsb}
    scans = scanners[workbook_format](path)
    if workbook_format != "xlsb":
        # calamine loads all sheets of these formats when it opens the file.
        _check_grid_size(dict(enumerate(scans)))
    return scans.__getitem__


def _check_grid_size(scans: dict[int, SheetScan]) -> None:
    """Reject sheets, given by index, whose grids together are far larger than their content."""
    sizes = {index: scan.row_count * scan.column_count for index, scan in scans.items()}
    excess_sizes = {index: sizes[index] - _GRID_SIZE_PER_VALUE * scan.cell_count for index, scan in scans.items()}
    if sum(excess_sizes.values()) <= _BASE_GRID_SIZE:
        return
    index = max(excess_sizes, key=excess_sizes.__getitem__)
    scan = scans[index]
    last_cell = format_cell_address(scan.row_count - 1, scan.column_count - 1)
    raise InputError(
        f"Sheet {index + 1} of the workbook stores {format_count(scan.cell_count, 'value')} but spans A1:{last_cell} "
        f"({sizes[index]:,} cells). Delete the cells that are far from the table, or save the table as CSV."
    )


def _find_first_table(workbook: CalamineWorkbook, get_scan: Callable[[int], SheetScan]) -> int:
    """Return the index of the first visible sheet with enough values to model, or else of the one with the most."""
    from python_calamine import SheetVisibleEnum

    entries = workbook.sheets_metadata
    indices = [index for index, entry in enumerate(entries) if entry.visible == SheetVisibleEnum.Visible]
    indices = indices or list(range(len(entries)))
    for index in indices:
        scan = get_scan(index)
        if scan.column_count > 1 and min(scan.row_count, scan.cell_count) > limits.MIN_ROWS:
            return index
    return max(indices, key=lambda index: get_scan(index).cell_count)


def _find_sheet(sheet: str | int, names: list[str]) -> int:
    if isinstance(sheet, str) and sheet in names:
        return names.index(sheet)
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
        return int(sheet) - 1
    raise InputError(f"The workbook has no sheet {quote_text(str(sheet))}. {suggest_name(str(sheet), names)}")


def _parse_duration(value: object) -> object:
    """Convert an OpenDocument duration such as PT30H00M00S, which calamine returns as text unless it is under a day."""
    if not isinstance(value, str):
        return value
    match = _ISO_DURATION_PATTERN.fullmatch(value)
    if match is None:
        return value
    days, hours, minutes, seconds = (float(part or 0) for part in match.groups()[1:])
    duration = datetime.timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
    is_negative = bool(match[1])
    return -duration if is_negative else duration
