"""SAS transport and data set files."""

import struct
from functools import partial

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from sas_writer import write_sas7bdat

from potentia.data.sample import prepare_sample
from potentia.errors import InputError
from potentia.io.files import read_table

TABLE = pd.DataFrame(
    {"DOSE": [0, 0.25, np.nan, -3.5], "COUNT": [0, 1, 2, 0], "TOWN": ["Zürich", "Bern", "Bern", "Chur"]}
)


def write_xport(frame, path, formats=None, *, version):
    pyreadstat.write_xport(frame, path, file_format_version=version, variable_format=formats)


WRITERS = {
    "5.xpt": partial(write_xport, version=5),
    "8.xpt": partial(write_xport, version=8),
    "a.sas7bdat": write_sas7bdat,
}


def test_sas7bdat_writer_output_is_read_by_pandas(tmp_path):
    write_sas7bdat(TABLE, tmp_path / "table.sas7bdat")
    table = pd.read_sas(tmp_path / "table.sas7bdat", encoding="infer")
    assert_frame_equal(table, TABLE, check_dtype=False)


@pytest.mark.parametrize("name", WRITERS)
def test_read_table_reads_sas_values_and_exact_zeros(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](TABLE, path)
    assert_frame_equal(read_table(path), TABLE, check_exact=True)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(InputError, match="cannot be read as SAS"):
        read_table(path)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    ("display_format", "number", "expected"),
    [
        ("DATE", 366, pd.Timestamp("1961-01-01")),
        ("YYMMDD", -1, pd.Timestamp("1959-12-31")),
        ("E8601DA", 21_915, pd.Timestamp("2020-01-01")),
        ("DATETIME", 86_400 + 3600, pd.Timestamp("1960-01-02 01:00")),
        ("E8601DT", 86_400, pd.Timestamp("1960-01-02")),
        ("TIME", 30 * 3600, 1.25),
        ("BEST", 366, 366),
    ],
)
def test_read_table_converts_sas_times_by_format(tmp_path, name, display_format, number, expected):
    width = "20." if name.endswith("xpt") else ""
    WRITERS[name](pd.DataFrame({"A": [number, np.nan], "B": 1.0}), tmp_path / name, {"A": display_format + width})
    converted_value, missing_value = read_table(tmp_path / name)["A"]
    assert converted_value == expected
    assert pd.isna(missing_value)


@pytest.mark.parametrize("letter", [b"A", b"Z", b"_"])
def test_read_table_masks_special_missing_values_in_a_transport_file(tmp_path, letter):
    path = tmp_path / "table.xpt"
    write_xport(pd.DataFrame({"A": [1, np.nan, 2]}), path, version=5)
    content = path.read_bytes()
    assert content.count(b"." + bytes(7)) == 1
    path.write_bytes(content.replace(b"." + bytes(7), letter + bytes(7)))
    assert_array_equal(read_table(path)["A"], [1, np.nan, 2])


def test_read_table_masks_special_missing_values_in_a_data_set(tmp_path):
    [missing_a] = struct.unpack("<d", bytes(5) + b"\xfd\xff\xff")
    write_sas7bdat(pd.DataFrame({"A": [1, missing_a, 2]}), tmp_path / "table.sas7bdat")
    assert_array_equal(read_table(tmp_path / "table.sas7bdat")["A"], [1, np.nan, 2])


def test_read_table_rejects_a_transport_file_with_two_data_sets(tmp_path):
    path = tmp_path / "table.xpt"
    write_xport(TABLE, path, version=5)
    content = path.read_bytes()
    path.write_bytes(content + content[240:])
    with pytest.raises(InputError, match="several data sets"):
        read_table(path)


def test_read_table_requires_encoding_of_non_utf8_transport_file(tmp_path):
    path = tmp_path / "table.xpt"
    write_xport(TABLE, path, version=5)
    path.write_bytes(path.read_bytes().replace("Zürich".encode(), "Zürich ".encode("cp1252")))
    with pytest.raises(InputError, match="--encoding"):
        read_table(path)
    assert_frame_equal(read_table(path, encoding="cp1252"), TABLE)


@pytest.mark.parametrize("zero", [16.0**-65, 5.397605e-79])
def test_prepare_sample_restores_zeros_that_pandas_misreads(zero):
    sample = prepare_sample(pd.DataFrame({"smokes": [zero, 1] * 10}), range(20), classify=False)
    assert sample.schema.columns[0].levels == ("0", "1")
