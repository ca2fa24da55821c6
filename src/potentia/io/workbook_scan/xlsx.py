"""Scan one sheet of an Office Open XML workbook."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO
from xml.etree import ElementTree

from potentia.io.workbook_scan.sheet_scan import Position, SheetScan

_CHUNK_SIZE = 1 << 22
# An XML parser would call Python for each element, which takes longer than reading the sheet.
# _CELL_START captures the column letters, the row number and the remaining attributes.
_CELL_START = rb"""<(?:\w+:)?c\s(?:[^>]*?\s)??r=["']([A-Z]+)([0-9]+)["']([^>]*+)(?<!/)>\s*+"""
_FORMULA_ELEMENT = rb"<(?:\w+:)?f\b[^>]*+>(?:[^<]*+</(?:\w+:)?f>)?\s*+"
_VALUE_START = rb"<(?:\w+:)?v\b[^>]*+>"
_FILLED_CELL_PATTERN = re.compile(_CELL_START + rb"(?!</)")
_FORMULA_CELL_PATTERN = re.compile(rb"%b%b(%b([^<]*+))?" % (_CELL_START, _FORMULA_ELEMENT, _VALUE_START))
_NEGATIVE_CELL_PATTERN = re.compile(
    rb"%b(?:%b)?%b(-[0-9.]+(?:[eE][-+]?[0-9]+)?)<" % (_CELL_START, _FORMULA_ELEMENT, _VALUE_START)
)


def scan_xlsx_sheet(path: Path, sheet_index: int) -> SheetScan:
    """Return the scan of the sheet with this index, from 0."""
    with zipfile.ZipFile(path) as archive:
        package_relationships = read_relationships(archive, "")
        workbook_part = next(
            part for relationship_type, part in package_relationships.values() if relationship_type == "officeDocument"
        )
        workbook = ElementTree.fromstring(archive.read(workbook_part))
        sheet = workbook.findall("{*}sheets/{*}sheet")[sheet_index]
        relationship_id = next(value for key, value in sheet.items() if key.endswith("}id"))
        _, sheet_part = read_relationships(archive, workbook_part)[relationship_id]
        with archive.open(sheet_part) as stream:
            return _scan_xlsx_cells(
                stream,
                is_1904=_is_flag_set(workbook, "workbookPr", "date1904"),
                needs_calculation=_is_flag_set(workbook, "calcPr", "fullCalcOnLoad"),
            )


def read_relationships(archive: zipfile.ZipFile, part: str) -> dict[str, tuple[str, str]]:
    """Map each relationship id of `part` to its type and the name of its target in the archive."""
    directory, separator, name = part.rpartition("/")
    directory += separator
    # Part names are case-insensitive.
    members = {member.lower().replace("\\", "/"): member for member in archive.namelist()}
    relationships = {}
    for element in ElementTree.fromstring(archive.read(members[f"{directory}_rels/{name}.rels".lower()])):
        target = element.attrib["Target"]
        target = target[1:] if target.startswith("/") else directory + target
        relationship_type = element.attrib["Type"].rpartition("/")[2]
        relationships[element.attrib["Id"]] = (relationship_type, members.get(target.lower(), target))
    return relationships


def _is_flag_set(workbook: ElementTree.Element, tag: str, attribute: str) -> bool:
    return any(element.get(attribute) in ("1", "true") for element in workbook.findall("{*}" + tag))


def _scan_xlsx_cells(stream: IO[bytes], *, is_1904: bool, needs_calculation: bool) -> SheetScan:
    scan = SheetScan(is_1904=is_1904)
    zero_formulas = []
    has_results = False
    for chunk in _read_whole_rows(stream):
        if cell_matches := _FILLED_CELL_PATTERN.findall(chunk):
            last_column = max(map(_parse_column_index, {letters for letters, _, _ in cell_matches}))
            last_row = max(map(int, {row_number for _, row_number, _ in cell_matches})) - 1
            scan.add_cells(last_row, last_column, len(cell_matches))
        may_have_formulas = b"<f" in chunk or b":f" in chunk
        formulas = _FORMULA_CELL_PATTERN.findall(chunk) if may_have_formulas else []
        for letters, row_number, attributes, value_element, value in formulas:
            if value == b"0":
                zero_formulas.append(_parse_position(letters, row_number))
            elif value or (value_element and b"str" in attributes) or b"inlineStr" in attributes:
                # A text result may be empty, or stored inline without a value element.
                has_results = True
            else:
                scan.uncalculated_cells.append(_parse_position(letters, row_number))
        if is_1904:
            for letters, row_number, _, value in _NEGATIVE_CELL_PATTERN.findall(chunk):
                scan.negative_values[_parse_position(letters, row_number)] = float(value)
    # XlsxWriter stores 0 for every formula, and asks the spreadsheet program to calculate them.
    if needs_calculation and not has_results:
        scan.uncalculated_cells += zero_formulas
    return scan


def _read_whole_rows(stream: IO[bytes]) -> Iterator[bytes]:
    """Yield the XML in chunks that split no cell."""
    remainder = b""
    while chunk := stream.read(_CHUNK_SIZE):
        rows, _, remainder = (remainder + chunk).rpartition(b"row>")
        yield rows


def _parse_position(letters: bytes, row_number: bytes) -> Position:
    return int(row_number) - 1, _parse_column_index(letters)


def _parse_column_index(letters: bytes) -> int:
    """Return 0 for column A, 26 for column AA, and so on."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number - 1
