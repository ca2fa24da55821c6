"""Missing values, weight variables, time formats and encodings of SPSS and Stata files."""

import struct

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_array_equal

import potentia
from potentia.data.file_metadata import get_file_metadata
from potentia.data.sample import prepare_sample
from potentia.errors import PotentiaWarning
from potentia.io.files import read_table

WRITERS = {"sav": pyreadstat.write_sav, "por": pyreadstat.write_por, "dta": pyreadstat.write_dta}


@pytest.fixture
def write_sav(tmp_path):
    """Return a function that writes the variable "a" with pyreadstat's keyword arguments, and returns the path."""

    def write_file(values, **metadata):
        path = tmp_path / "survey.sav"
        options = {keyword: {"a": value} for keyword, value in metadata.items()}
        pyreadstat.write_sav(pd.DataFrame({"a": values}), path, **options)
        return path

    return write_file


def infer_schema(table):
    return prepare_sample(table, range(len(table)), classify=False).schema


def test_saved_model_masks_the_inside_of_an_unbounded_missing_range(tmp_path, write_sav, read_text):
    table = read_table(write_sav([-8.0, *range(39)], missing_ranges=[{"lo": -np.inf, "hi": -1}, 99]))
    model = potentia.PotentialityRegressor(interpret=False, random_state=0).fit(table, np.arange(40) % 7 * 1.5)
    model.save(tmp_path / "model.npz")
    schema = potentia.load(tmp_path / "model.npz").fitted_.schema
    assert_array_equal(read_text("a\n-5\n-1e9\n99\n0\n", schema=schema)["a"], [np.nan, np.nan, np.nan, 0])


def test_missing_range_of_a_date_is_converted_to_days(write_sav, read_text):
    seconds = [(141_428 + day) * 86_400.0 for day in range(20)]
    path = write_sav(seconds, variable_format="ADATE10", missing_ranges=[{"lo": seconds[0], "hi": seconds[2]}])
    table = read_text("a\n1970-01-02\n1970-01-04\n", schema=infer_schema(read_table(path)))
    assert table["a"].isna().tolist() == [True, False]


def test_missing_codes_and_their_labels_are_masked_in_an_export(write_sav, read_text):
    labels = {1: "no", 2: "yes", -1: "Not asked"}
    path = write_sav([1.0, 2, -1] * 5, variable_value_labels=labels, missing_ranges=[{"lo": -9, "hi": -1}])
    table = read_text("a\nyes\nNot asked\n-1\n-7\n", schema=infer_schema(read_table(path)))
    assert table["a"].isna().tolist() == [False, True, True, True]


def test_missing_string_is_masked_in_an_export(write_sav, read_text):
    schema = infer_schema(read_table(write_sav(["north", "south", "XX"] * 5, missing_ranges=["XX"])))
    assert read_text("a\nnorth\nXX\n", schema=schema)["a"].isna().tolist() == [False, True]


def test_stata_special_missing_value_is_masked_in_the_file_and_in_an_export(tmp_path, read_text):
    path = tmp_path / "survey.dta"
    labels = {"a": {1: "no", 2: "yes", "b": "Not asked"}}
    frame = pd.DataFrame({"a": [1, 2, "b"] * 5})
    pyreadstat.write_dta(frame, path, variable_value_labels=labels, missing_user_values={"a": ["b"]})
    table = read_table(path)
    assert table["a"].isna().tolist() == [False, False, True] * 5
    assert read_text("a\n1\n.b\nNot asked\n", schema=infer_schema(table))["a"].isna().tolist() == [False, True, True]


@pytest.mark.filterwarnings("error")
def test_sav_weight_variable_is_found_after_a_long_string(tmp_path):
    path = tmp_path / "survey.sav"
    frame = pd.DataFrame({"x": [1.0], "remark": ["a" * 20], "design_weight": [2.0], "y": [3.0]})
    pyreadstat.write_sav(frame, path, column_labels={"x": "Label"}, missing_ranges={"x": [{"lo": 7, "hi": 9}]})
    assert get_file_metadata(read_table(path)).weight_column == ""
    content = bytearray(path.read_bytes())
    # Set the header's weight index, at offset 76. The string occupies the variable records 2 to 4.
    struct.pack_into("<i", content, 76, 5)
    path.write_bytes(content)
    with pytest.warns(PotentiaWarning, match="'design_weight' as its weight variable"):
        read_table(path)
    assert get_file_metadata(read_table(path, numeric="design_weight")).weight_column == "design_weight"


def test_por_weight_variable_is_found(tmp_path):
    path = tmp_path / "survey.por"
    pyreadstat.write_por(pd.DataFrame({"X": [1.0], "W": [2.0]}), path)
    assert get_file_metadata(read_table(path)).weight_column == ""
    # Insert a weight record before the first variable record, and wrap the lines again at 80 characters.
    content = path.read_bytes().replace(b"\r\n", b"").replace(b"70/1/X", b"61/W70/1/X") + b"Z" * 76
    path.write_bytes(b"".join(content[start : start + 80] + b"\r\n" for start in range(0, len(content), 80)))
    with pytest.warns(PotentiaWarning, match="'W' as its weight variable"):
        assert read_table(path)["W"].tolist() == [2]


@pytest.mark.parametrize(
    ("suffix", "display_format", "number", "expected"),
    [
        ("dta", "%tm", 721, pd.Timestamp("2020-02-01")),
        ("dta", "%tq", -1, pd.Timestamp("1959-10-01")),
        ("dta", "%th", 121, pd.Timestamp("2020-07-01")),
        ("dta", "%tw", 3122, pd.Timestamp("2020-01-15")),
        ("dta", "%tdDD/NN/CCYY", 366, pd.Timestamp("1961-01-01")),
        ("dta", "%ty", 2020, 2020),
        ("dta", "%tcHH:MM", 6 * 3_600_000, 0.25),
        ("sav", "TIME8", 30 * 3600, 1.25),
        ("sav", "DTIME11", 60 * 3600, 2.5),
        ("sav", "ADATE10", 141_428 * 86_400, pd.Timestamp("1970-01-01")),
    ],
)
def test_read_table_converts_times_by_display_format(tmp_path, suffix, display_format, number, expected):
    path = tmp_path / f"times.{suffix}"
    WRITERS[suffix](pd.DataFrame({"a": [number, np.nan]}), path, variable_format={"a": display_format})
    converted_value, missing_value = read_table(path)["a"]
    assert converted_value == expected
    assert pd.isna(missing_value)


@pytest.mark.parametrize("suffix", ["sav", "por"])
@pytest.mark.parametrize("encoding", ["latin-1", "cp1252", "utf_8"])
def test_read_table_accepts_python_encoding_names(tmp_path, suffix, encoding):
    path = tmp_path / f"table.{suffix}"
    WRITERS[suffix](pd.DataFrame({"A": ["x", "y"]}), path)
    assert read_table(path, encoding=encoding)["A"].tolist() == ["x", "y"]
