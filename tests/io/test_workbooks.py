"""Formulas, date systems and distant cells in .xlsx, .xls and .ods files."""

import struct
import zipfile

import numpy as np
import openpyxl
import pytest
import xlwt
from numpy.testing import assert_allclose, assert_array_equal
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import CoveredTableCell, Table, TableCell, TableRow
from odf.text import P

from potentia.errors import InputError, PotentiaWarning
from potentia.io.files import read_table

ROWS = [["x", "y"], *([index * 1.5, index % 7] for index in range(30))]
FORMULA_ROWS = [["x", "double", "y"], *([index, f"=A{index + 2}*2", index % 3] for index in range(30))]


def to_cell_map(rows):
    """Return the values of `rows` by their row and column index."""
    return {(row, column): value for row, values in enumerate(rows) for column, value in enumerate(values)}


def write_xlsx(path, *sheets, number_format="General", is_1904=False):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    if is_1904:
        workbook.epoch = openpyxl.utils.datetime.CALENDAR_MAC_1904
    for cells in sheets:
        sheet = workbook.create_sheet()
        for (row, column), value in cells.items():
            sheet.cell(row + 1, column + 1, value).number_format = number_format
    workbook.save(path)


def write_xls(path, *sheets, number_format="General", is_1904=False):
    workbook = xlwt.Workbook()
    workbook.dates_1904 = is_1904
    style = xlwt.easyxf(num_format_str=number_format)
    for index, cells in enumerate(sheets):
        sheet = workbook.add_sheet(f"Sheet{index}")
        for (row, column), value in cells.items():
            if str(value).startswith("="):
                value = xlwt.Formula(value[1:])
            sheet.write(row, column, value, style)
    workbook.save(path)


def make_ods_cell(value, **attributes):
    if isinstance(value, int | float):
        return TableCell(valuetype="float", value=value, **attributes)
    if not isinstance(value, str):
        return value
    if value.startswith("="):
        return TableCell(formula="of:" + value)
    cell = TableCell(valuetype="string", **attributes)
    cell.addElement(P(text=value))
    return cell


def write_ods(path, rows, row_repeat_counts=None):
    document = OpenDocumentSpreadsheet()
    table = Table(name="Data")
    for index, values in enumerate(rows):
        row = TableRow(numberrowsrepeated=(row_repeat_counts or {}).get(index, 1))
        for value in values:
            row.addElement(make_ods_cell(value))
        table.addElement(row)
    document.spreadsheet.addElement(table)
    document.save(str(path))


def replace_in_first_sheet(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    sheet = members["xl/worksheets/sheet1.xml"].replace(b"<v />", b"<v/>").replace(b"<v></v>", b"<v/>")
    assert old in sheet
    members["xl/worksheets/sheet1.xml"] = sheet.replace(old, new)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


WRITERS = {
    "xlsx": lambda path, rows: write_xlsx(path, to_cell_map(rows)),
    "xls": lambda path, rows: write_xls(path, to_cell_map(rows)),
    "ods": write_ods,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_read_table_rejects_uncalculated_formulas_unless_dropped(tmp_path, suffix):
    path = tmp_path / f"book.{suffix}"
    WRITERS[suffix](path, FORMULA_ROWS)
    with pytest.raises(InputError, match=r"'double' has a formula.*B2 \(30 such"):
        read_table(path)
    assert read_table(path, drop="double").shape == (30, 2)


@pytest.mark.parametrize("suffix", WRITERS)
def test_read_table_ignores_an_uncalculated_total_but_not_a_row_of_formulas(tmp_path, suffix):
    path = tmp_path / f"book.{suffix}"
    WRITERS[suffix](path, [*ROWS, ["Total", "=SUM(B2:B31)"]])
    assert_array_equal(read_table(path), ROWS[1:])
    WRITERS[suffix](path, [*ROWS, ["=A31+1", "=B31+1"]])
    with pytest.raises(InputError, match=r"formula.*A32"):
        read_table(path)


def test_read_table_reads_stored_results_but_rejects_placeholder_zeros(tmp_path):
    path = tmp_path / "book.xlsx"
    write_xlsx(path, to_cell_map(FORMULA_ROWS))
    replace_in_first_sheet(path, b"<v/>", b"<v>0</v>")
    with pytest.raises(InputError, match="formula"):
        read_table(path)
    replace_in_first_sheet(path, b"A3*2</f><v>0</v>", b"A3*2</f><v>2</v>")
    replace_in_first_sheet(path, b"><f>A4*2</f><v>0</v>", b' t="str"><f>A4*2</f><v/>')
    assert_array_equal(read_table(path)["double"][:3], [0, 2, np.nan])


@pytest.mark.parametrize("write_workbook", [write_xlsx, write_xls])
@pytest.mark.parametrize("number_format", ["h:mm", "[h]:mm"])
@pytest.mark.parametrize(
    ("is_1904", "days"), [(False, [0.25, 1.25, 2, 61.5]), (True, [0.25, 1.25, 2, 61.5, -0.25, -2, -1 / 24, -0.01])]
)
def test_read_table_reads_durations_in_both_date_systems(tmp_path, write_workbook, number_format, is_1904, days):
    cells = to_cell_map([["a", "b"], *([value, value] for value in days)])
    write_workbook(tmp_path / "book", cells, number_format=number_format, is_1904=is_1904)
    assert_allclose(read_table(tmp_path / "book")["b"], days)


def test_read_table_reads_opendocument_durations(tmp_path):
    cells = [TableCell(valuetype="time", timevalue=text) for text in ("PT06H00M00S", "PT30H00M00S", "-PT6H", "P1DT12H")]
    write_ods(tmp_path / "book.ods", [["a"], *([cell] for cell in cells)])
    assert_array_equal(read_table(tmp_path / "book.ods")["a"], [0.25, 1.25, -0.25, 1.5])


def test_read_table_fills_merged_opendocument_cells(tmp_path):
    rows = [["diet", "gain"], [make_ods_cell("A", numberrowsspanned=2), 1], [CoveredTableCell(), 2], ["B", 3]]
    write_ods(tmp_path / "book.ods", rows)
    assert read_table(tmp_path / "book.ods")["diet"].tolist() == ["A", "A", "B"]


def test_read_table_rejects_a_distant_cell_before_loading_the_sheet(tmp_path):
    write_xlsx(tmp_path / "book.xlsx", to_cell_map(ROWS) | {(1_048_575, 78): "checked"})
    with pytest.raises(InputError, match="63 values but spans A1:CA1048576"):
        read_table(tmp_path / "book.xlsx")


def test_read_table_reads_a_far_right_column(tmp_path):
    far_column = {(row, 16_383): values[0] * 2 for row, values in enumerate(ROWS)}
    write_xlsx(tmp_path / "book.xlsx", to_cell_map(ROWS) | far_column)
    table = read_table(tmp_path / "book.xlsx")
    assert list(table) == ["x", "y", "xx"]
    assert_array_equal(table["xx"], 2 * table["x"])


def test_read_table_does_not_load_another_sheet_with_a_distant_cell(tmp_path):
    write_xlsx(tmp_path / "book.xlsx", {(0, 0): "Notes", (1_048_575, 16_383): "end"}, to_cell_map(ROWS))
    with pytest.warns(PotentiaWarning, match="was read"):
        assert_array_equal(read_table(tmp_path / "book.xlsx"), ROWS[1:])


def test_read_table_rejects_distant_cells_in_any_xls_sheet(tmp_path):
    write_xls(tmp_path / "book.xls", to_cell_map(ROWS), {(0, 0): "Notes", (65_535, 255): "end"})
    with pytest.raises(InputError, match=r"Sheet 2 .* spans A1:IV65536"):
        read_table(tmp_path / "book.xls", sheet=1)


def test_read_table_ignores_repeated_empty_cells_but_rejects_repeated_values(tmp_path):
    path = tmp_path / "book.ods"
    write_ods(path, [*ROWS, [TableCell(numbercolumnsrepeated=16_384)]], {len(ROWS): 1_048_000})
    assert_array_equal(read_table(path), ROWS[1:])
    write_ods(path, [*ROWS, [make_ods_cell(1, numbercolumnsrepeated=1024)]], {len(ROWS): 1_048_000})
    with pytest.raises(InputError, match="spans A1:AMJ1048031"):
        read_table(path)


def test_read_table_clips_a_merged_range_to_the_values(tmp_path):
    path = tmp_path / "book.xlsx"
    write_xlsx(path, to_cell_map([*ROWS, ["Source: survey"]]))
    merged = b'</sheetData><mergeCells count="1"><mergeCell ref="A32:XFD1048576"/></mergeCells>'
    replace_in_first_sheet(path, b"</sheetData>", merged)
    assert_array_equal(read_table(path), ROWS[1:])


# Record types of [MS-XLSB].
BRT_ROW_HDR = 0
BRT_CELL_REAL = 5
BRT_CELL_ST = 6
BRT_BEGIN_SHEET = 129
BRT_END_SHEET = 130
BRT_BEGIN_BOOK = 131
BRT_END_BOOK = 132
BRT_END_BUNDLE_SHS = 144
BRT_BEGIN_SHEET_DATA = 145
BRT_END_SHEET_DATA = 146
BRT_WS_DIM = 148
BRT_BUNDLE_SH = 156


def write_xlsb(path, cells):
    """Write one sheet of numbers and inline strings in the records of [MS-XLSB]."""

    def pack_record(record_type, body=b""):
        prefix = bytes([record_type]) if record_type < 128 else bytes([record_type & 127 | 128, record_type >> 7])
        return prefix + bytes([len(body)]) + body

    def pack_text(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    sheet = pack_record(BRT_BEGIN_SHEET) + pack_record(BRT_WS_DIM, bytes(16)) + pack_record(BRT_BEGIN_SHEET_DATA)
    for (row, column), value in cells.items():
        sheet += pack_record(BRT_ROW_HDR, struct.pack("<I13x", row))
        if isinstance(value, str):
            sheet += pack_record(BRT_CELL_ST, struct.pack("<I4x", column) + pack_text(value))
        else:
            sheet += pack_record(BRT_CELL_REAL, struct.pack("<I4xd", column, value))
    sheet_entry = pack_record(BRT_BUNDLE_SH, struct.pack("<II", 0, 1) + pack_text("rId1") + pack_text("Data"))
    workbook = pack_record(BRT_BEGIN_BOOK) + sheet_entry + pack_record(BRT_END_BUNDLE_SHS) + pack_record(BRT_END_BOOK)
    sheet += pack_record(BRT_END_SHEET_DATA) + pack_record(BRT_END_SHEET)
    relationships = (
        '<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships"><Relationship Id="rId1" '
        'Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/{}" Target="{}"/></Relationships>'
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("_rels/.rels", relationships.format("officeDocument", "xl/workbook.bin"))
        archive.writestr("xl/_rels/workbook.bin.rels", relationships.format("worksheet", "worksheets/sheet1.bin"))
        archive.writestr("xl/workbook.bin", workbook)
        archive.writestr("xl/worksheets/sheet1.bin", sheet)


def test_read_table_reads_xlsb_and_rejects_its_distant_cell(tmp_path):
    path = tmp_path / "book.xlsb"
    write_xlsb(path, to_cell_map(ROWS))
    assert_array_equal(read_table(path), ROWS[1:])
    write_xlsb(path, to_cell_map(ROWS) | {(1_048_575, 78): "checked"})
    with pytest.raises(InputError, match="spans A1:CA1048576"):
        read_table(path)
