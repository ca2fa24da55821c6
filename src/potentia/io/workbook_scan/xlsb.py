"""Scan the sheets of an Excel binary workbook for their extent."""

import struct
import zipfile
from collections.abc import Iterator
from pathlib import Path

from potentia.io.workbook_scan.sheet_scan import SheetScan
from potentia.io.workbook_scan.xlsx import read_relationships

_WORKBOOK_PART = "xl/workbook.bin"
# Record types of [MS-XLSB].
_ROW_HEADER = 0
_VALUE_RECORDS = range(2, 12)
_WORKBOOK_PROPERTIES = 153
_SHEET = 156


def scan_xlsb(path: Path) -> list[SheetScan]:
    """Return a scan per sheet."""
    scans = []
    is_1904 = False
    with zipfile.ZipFile(path) as archive:
        relationships = read_relationships(archive, _WORKBOOK_PART)
        for record_type, body in _read_records(archive.read(_WORKBOOK_PART)):
            if record_type == _WORKBOOK_PROPERTIES:
                is_1904 = bool(body[0] & 1)
            elif record_type == _SHEET:
                [id_length] = struct.unpack_from("<I", body, 8)
                relationship_id = body[12 : 12 + 2 * id_length].decode("utf-16-le")
                _, sheet_part = relationships[relationship_id]
                scans.append(_scan_sheet(archive.read(sheet_part), is_1904))
    return scans


def _scan_sheet(content: bytes, is_1904: bool) -> SheetScan:
    scan = SheetScan(is_1904=is_1904)
    row = 0
    for record_type, body in _read_records(content):
        if record_type == _ROW_HEADER:
            row = int.from_bytes(body[:4], "little")
        elif record_type in _VALUE_RECORDS:
            scan.add_cells(row, int.from_bytes(body[:4], "little"))
    return scan


def _read_records(content: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the type and body of each record."""
    offset = 0
    while offset < len(content):
        record_type, offset = _read_varint(content, offset)
        size, offset = _read_varint(content, offset)
        yield record_type, content[offset : offset + size]
        offset += size


def _read_varint(content: bytes, offset: int) -> tuple[int, int]:
    """Return an integer stored in 7 bits per byte, and the offset after it."""
    value = 0
    for index in range(4):
        byte = content[offset + index]
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            break
    return value, offset + index + 1
