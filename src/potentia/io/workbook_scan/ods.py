"""Scan the sheets of an OpenDocument workbook."""

import zipfile
from pathlib import Path
from xml.parsers import expat

from potentia.io.workbook_scan.sheet_scan import SheetScan

_TABLE_NAMESPACE = "urn:oasis:names:tc:opendocument:xmlns:table:1.0 "
_OFFICE_NAMESPACE = "urn:oasis:names:tc:opendocument:xmlns:office:1.0 "
_PARAGRAPH_TAG = "urn:oasis:names:tc:opendocument:xmlns:text:1.0 p"
_CELL_TAGS = (_TABLE_NAMESPACE + "table-cell", _TABLE_NAMESPACE + "covered-table-cell")
_VALUE_ATTRIBUTES = frozenset(
    _OFFICE_NAMESPACE + name for name in ("value", "date-value", "time-value", "boolean-value", "string-value")
)


def scan_ods(path: Path) -> list[SheetScan]:
    """Return a scan per sheet."""
    scanner = _Scanner()
    parser = expat.ParserCreate(namespace_separator=" ")
    parser.StartElementHandler = scanner.start_element
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as stream:
        parser.ParseFile(stream)
    return scanner.scans


class _Scanner:
    """Tracks the current position, since OpenDocument cells have repeat counts instead of addresses."""

    def __init__(self) -> None:
        self.scans: list[SheetScan] = []
        self.row = 0
        self.next_row = 0
        self.next_column = 0
        self.awaits_result = False  # whether the current cell is a formula for which no result was seen yet

    def start_element(self, tag: str, attributes: dict[str, str]) -> None:
        if tag in _CELL_TAGS:
            self.awaits_result = False
            self._add_cell(attributes)
        elif tag == _PARAGRAPH_TAG and self.awaits_result:
            # LibreOffice stores a result of empty text as a paragraph without a value.
            self.scans[-1].uncalculated_cells.pop()
            self.awaits_result = False
        elif tag == _TABLE_NAMESPACE + "table-row":
            self.row = self.next_row
            self.next_row += int(attributes.get(_TABLE_NAMESPACE + "number-rows-repeated", 1))
            self.next_column = 0
        elif tag == _TABLE_NAMESPACE + "table":
            self.scans.append(SheetScan())
            self.next_row = 0

    def _add_cell(self, attributes: dict[str, str]) -> None:
        scan = self.scans[-1]
        column = self.next_column
        self.next_column += int(attributes.get(_TABLE_NAMESPACE + "number-columns-repeated", 1))
        is_string = attributes.get(_OFFICE_NAMESPACE + "value-type") == "string"
        has_value = is_string or not _VALUE_ATTRIBUTES.isdisjoint(attributes)
        has_formula = _TABLE_NAMESPACE + "formula" in attributes
        if not (has_value or has_formula):
            return
        scan.add_cells(self.next_row - 1, self.next_column - 1)
        if not has_value:
            scan.uncalculated_cells.append((self.row, column))
            self.awaits_result = True
        row_span = int(attributes.get(_TABLE_NAMESPACE + "number-rows-spanned", 1))
        column_span = int(attributes.get(_TABLE_NAMESPACE + "number-columns-spanned", 1))
        if row_span * column_span > 1:
            first_cell = (self.row, column)
            last_cell = (self.row + row_span - 1, column + column_span - 1)
            scan.merged_ranges.append((first_cell, last_cell))
