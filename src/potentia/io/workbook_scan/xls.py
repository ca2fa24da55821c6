"""Scan the sheets of an Excel 97-2003 workbook."""

import struct
from collections.abc import Iterator
from pathlib import Path

import olefile

from potentia.io.workbook_scan.sheet_scan import SheetScan

# Record types of [MS-XLS].
_EOF = 0x0A
_DATE_MODE = 0x22
_FILEPASS = 0x2F
_BOUND_SHEET = 0x85
_RECALC_ID = 0x1C1
_FORMULA = 0x06
_MULTIPLE_RK = 0xBD
_NUMBER = 0x203
_RK = 0x27E
_TEXT_AND_BOOLEAN_RECORDS = (0xFD, 0x204, 0xD6, 0x205)
_CELL_RECORDS = frozenset([_FORMULA, _NUMBER, _RK, _MULTIPLE_RK, *_TEXT_AND_BOOLEAN_RECORDS])
_EMPTY_RESULT = b"\x03\x00\x00\x00\x00\x00\xff\xff"


def scan_xls(path: Path) -> list[SheetScan]:
    """Return a scan per sheet, or none for an encrypted or unknown file, which calamine then rejects."""
    with olefile.OleFileIO(str(path)) as container:
        stream_name = next(filter(container.exists, ("Workbook", "Book")), None)
        if stream_name is None:
            return []
        content = container.openstream(stream_name).read()
    records = list(_read_records(content, 0))
    settings = dict(records)
    if _FILEPASS in settings:
        return []
    is_1904 = settings.get(_DATE_MODE) == b"\x01\x00"
    offsets = [int.from_bytes(body[:4], "little") for record_type, body in records if record_type == _BOUND_SHEET]
    return [_scan_xls_sheet(content, offset, is_1904, _RECALC_ID in settings) for offset in offsets]


def _read_records(content: bytes, offset: int) -> Iterator[tuple[int, bytes]]:
    """Yield the type and body of each record, up to the first end-of-substream record."""
    while offset + 4 <= len(content):
        record_type, size = struct.unpack_from("<HH", content, offset)
        if record_type == _EOF:
            return
        offset += 4 + size
        yield record_type, content[offset - size : offset]


def _scan_xls_sheet(content: bytes, offset: int, is_1904: bool, was_calculated: bool) -> SheetScan:
    scan = SheetScan(is_1904=is_1904)
    empty_formulas = []
    for record_type, body in _read_records(content, offset):
        if record_type not in _CELL_RECORDS:
            continue
        row, column = struct.unpack_from("<HH", body)
        # A MulRk record has 6 bytes of indices, and 6 bytes per cell.
        count = (len(body) - 6) // 6 if record_type == _MULTIPLE_RK else 1
        scan.add_cells(row, column + count - 1, count)
        if record_type == _FORMULA and body[6:14] == _EMPTY_RESULT:
            empty_formulas.append((row, column))
        elif record_type == _FORMULA:
            was_calculated = True
        if is_1904:
            values = enumerate(_decode_numbers(record_type, body, count), column)
            scan.negative_values |= {(row, index): value for index, value in values if value < 0}
    # xlwt stores empty text for every formula.
    if not was_calculated:
        scan.uncalculated_cells = empty_formulas
    return scan


def _decode_numbers(record_type: int, body: bytes, count: int) -> Iterator[float]:
    if record_type in (_NUMBER, _FORMULA):
        # A formula's other results are encoded as NaN.
        yield struct.unpack_from("<d", body, 6)[0]
    elif record_type in (_RK, _MULTIPLE_RK):
        for [bits] in struct.iter_unpack("<2xi", body[4 : 4 + 6 * count]):
            yield _decode_rk_number(bits)


def _decode_rk_number(bits: int) -> float:
    """Decode 30 bits of an integer or of a double, followed by the flags "integer" and "multiplied by 100"."""
    is_integer = bits & 2
    is_scaled = bits & 1
    if is_integer:
        value = bits >> 2
    else:
        [value] = struct.unpack("<d", struct.pack("<4xi", bits & ~3))
    return value / 100 if is_scaled else value
