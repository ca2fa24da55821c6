import openpyxl
import pytest

from potentia.io.files import read_table


@pytest.fixture
def read_text(tmp_path):
    """Return a function that writes a string or bytes to a .csv file and calls `read_table` on it."""

    def write_and_read(content, **options):
        if isinstance(content, str):
            content = content.encode()
        path = tmp_path / "table.csv"
        path.write_bytes(content)
        return read_table(path, **options)

    return write_and_read


@pytest.fixture
def read_xlsx(tmp_path):
    """Return a function that writes rows to an .xlsx file and calls `read_table` on it."""

    def write_and_read(rows, merged_ranges=(), number_formats=(), **options):
        workbook = openpyxl.Workbook()
        sheet = workbook.active
        for row in rows:
            sheet.append(list(row))
        for cell_range in merged_ranges:
            sheet.merge_cells(cell_range)
        for column_number, number_format in enumerate(number_formats, start=1):
            for row_number in range(2, len(rows) + 1):
                sheet.cell(row_number, column_number).number_format = number_format
        path = tmp_path / "book.xlsx"
        workbook.save(path)
        return read_table(path, **options)

    return write_and_read
