"""The same table is read from Excel, OpenDocument, Parquet, SPSS and Stata files."""

import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import xlwt
from pandas.testing import assert_frame_equal

from potentia.errors import InputError, PotentiaWarning
from potentia.io.files import read_table

TABLE = pd.DataFrame(
    {
        "town": ["Zürich", "None", None] * 5,
        "age": np.arange(20, 35),
        "dose": [np.nan, *np.arange(14) / 8],
        "seen": pd.date_range("2024-01-05 06:30", periods=15, unit="us"),
    }
)


def write_xls(frame, path):
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("Data")
    date_style = xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm")
    for column, name in enumerate(frame):
        sheet.write(0, column, name)
        style = date_style if frame[name].dtype.kind == "M" else xlwt.Style.default_style
        for row, value in frame[name].dropna().items():
            sheet.write(row + 1, column, value, style)
    workbook.save(path)


WRITERS = {
    "xls": write_xls,
    "ods": lambda frame, path: frame.to_excel(path, index=False),
    "zsav": lambda frame, path: pyreadstat.write_sav(frame, path, compress=True),
    "old.dta": lambda frame, path: frame.to_stata(path, write_index=False, version=114),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "parquet": pd.DataFrame.to_parquet,
    "sav": pyreadstat.write_sav,
    "dta": lambda frame, path: frame.to_stata(path, write_index=False, version=118),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_read_table_reads_each_format_and_rejects_truncated_file(tmp_path, suffix):
    path = tmp_path / f"table.{suffix}"
    WRITERS[suffix](TABLE, path)
    assert_frame_equal(read_table(path), TABLE)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match="cannot be read"):
        read_table(path)


def test_read_table_reads_a_portable_spss_file(tmp_path):
    expected = TABLE.replace({"Zürich": "Bern"}).rename(columns=str.upper)
    pyreadstat.write_por(expected, tmp_path / "table.por")
    assert_frame_equal(read_table(tmp_path / "table.por"), expected)


@pytest.mark.parametrize("name", ["PAR1", "$FL2", "$FL3", "<stata_dta>", "HEADER RECORD*******LIBRARY"])
def test_read_table_reads_text_that_starts_with_a_signature(read_text, name):
    assert read_text(f"{name},y\n1,2\n3,4\n")[name].tolist() == [1, 3]


def test_read_table_selects_sheet_and_finds_offset_table(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as writer:
        pd.DataFrame({"About": ["Made in 2024"]}).to_excel(writer, sheet_name="Notes", index=False)
        TABLE.to_excel(writer, sheet_name="Data", startrow=3, startcol=2)
        writer.sheets["Data"]["A1"] = "A survey"
    with pytest.warns(PotentiaWarning, match="'Data' was read"):
        assert_frame_equal(read_table(path), TABLE)
    for sheet in ("Data", 2, "2"):
        assert_frame_equal(read_table(path, sheet=sheet), TABLE)
    with pytest.raises(InputError, match="Did you mean 'Data'"):
        read_table(path, sheet="data ")


def test_read_table_error_names_missing_optional_dependency(tmp_path, monkeypatch):
    pyreadstat.write_sav(TABLE, tmp_path / "table.sav")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match="pip install pyreadstat"):
        read_table(tmp_path / "table.sav")
