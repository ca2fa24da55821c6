"""Value labels and measurement levels decide whether an SPSS or Stata variable is numeric or categorical."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_array_equal

from potentia.data.file_metadata import get_file_metadata
from potentia.data.sample import prepare_sample
from potentia.errors import InputError
from potentia.io.files import read_table

WRITERS = {"sav": pyreadstat.write_sav, "dta": pyreadstat.write_dta}


@pytest.fixture
def write_variable(tmp_path):
    """Return a function that writes the variable "a" with pyreadstat's keyword arguments, and returns the path."""

    def write_file(values, suffix="sav", **metadata):
        path = tmp_path / f"survey.{suffix}"
        options = {keyword: {"a": value} for keyword, value in metadata.items()}
        WRITERS[suffix](pd.DataFrame({"a": np.array(values, float)}), path, **options)
        return path

    return write_file


@pytest.mark.parametrize(
    ("suffix", "missing_keyword", "missing_code"), [("sav", "missing_ranges", 9.0), ("dta", "missing_user_values", "a")]
)
def test_value_labels_become_levels_and_declared_codes_are_missing(tmp_path, suffix, missing_keyword, missing_code):
    path = tmp_path / f"survey.{suffix}"
    frame = pd.DataFrame({"rating": [3.0, 1.0, 2.0, missing_code] * 5, "age": [99.0, *range(20, 39)]})
    labels = {"rating": {1: "low", 2: "medium", 3: "high"}, "age": {99: "Refused"}}
    WRITERS[suffix](frame, path, variable_value_labels=labels, **{missing_keyword: {"rating": [missing_code]}})

    table = read_table(path)
    sample = prepare_sample(table, [0, 1] * 10, classify=True)
    assert sample.schema.columns[0].levels == ("low", "medium", "high", "(missing)")
    assert_array_equal(sample.columns[0], [2, 0, 1, 3] * 5)
    assert_array_equal(table["age"], [np.nan, *range(20, 39)])
    assert_array_equal(sample.schema.read_columns(read_table(path, schema=sample.schema)), sample.columns)
    assert_array_equal(read_table(path, numeric=["rating"])["rating"], [3, 1, 2, np.nan] * 5)


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize(
    ("values", "labels", "missing_codes"),
    [
        (range(11), {0: "Unhappy", 10: "Happy"}, []),
        ([*range(1, 6), 8, 9], {1: "Not at all", 5: "Fully", 8: "Weiß nicht", 9: "Keine Angabe"}, [8, 9]),
        ([-3, -1, *range(15)], {-1: "Ne sait pas", -3: "Refus", 0: "Aucune"}, [-3, -1]),
        ([*range(60, 90), 95, 99], {95: "95 or older", 99: "Not asked"}, [99]),
        ([0, *range(1000, 90_000, 4000), 99_999], {0: "No income", 99_999: "Withheld"}, [99_999]),
    ],
)
def test_labelled_codes_outside_measured_range_are_missing(write_variable, suffix, values, labels, missing_codes):
    table = read_table(write_variable(values, suffix, variable_value_labels=labels))
    expected = np.where(np.isin(values, missing_codes), np.nan, values)
    assert_array_equal(table["a"], expected)


@pytest.mark.filterwarnings("error")
def test_schema_maps_codes_and_their_labels_to_same_levels(write_variable, read_text):
    codes = [1, 2, 3, 4, 9] * 5
    labels = {1: "Never", 2: "-", 3: "-", 4: "Always", 9: "Not asked"}
    path = write_variable(codes, variable_value_labels=labels, missing_ranges=[9])
    csv_export = "\n".join(map(str, ["a", *codes]))

    labelled_sample = prepare_sample(read_table(path), range(25), classify=False)
    labelled_schema = labelled_sample.schema
    assert labelled_schema.columns[0].levels == ("Never", "- (2)", "- (3)", "Always", "(missing)")
    exported_table = read_text(csv_export, schema=labelled_schema)
    assert_array_equal(labelled_schema.read_columns(exported_table), labelled_sample.columns)

    export_schema = prepare_sample(read_text(csv_export, categorical="a"), range(25), classify=False).schema
    labelled_table = read_table(path, schema=export_schema)
    assert_array_equal(export_schema.read_columns(labelled_table)[0], [0, 1, 2, 3, -1] * 5)


def test_schema_masks_non_response_code_in_csv_export_and_in_short_file(write_variable, read_text):
    labels = {-1: "Ne sait pas", 99: "Refus"}
    training_table = read_table(write_variable([-1, *range(20)], "dta", variable_value_labels=labels))
    schema = prepare_sample(training_table, range(21), classify=False).schema
    exported_table = read_text("a\n99\n3\n", schema=schema)
    short_table = read_table(write_variable([99, 3], "dta", variable_value_labels=labels), schema=schema)
    for table in (exported_table, short_table):
        assert_array_equal(schema.read_columns(table)[0], [np.nan, 3])


@pytest.mark.parametrize(
    ("values", "measure", "is_categorical"),
    [
        (np.arange(60.0) % 6, "nominal", True),
        (np.arange(1000.0) % 200, "nominal", True),
        (np.arange(60.0) % 6, "unknown", False),
        (np.arange(60.0) % 6, "scale", False),
        (np.arange(60.0) % 2, "nominal", False),
        (np.arange(600.0) % 50 / 4, "nominal", False),
        (np.arange(60.0) * 17, "nominal", False),
    ],
)
def test_nominal_variable_is_categorical_if_its_values_can_be_levels(write_variable, values, measure, is_categorical):
    path = write_variable(values, variable_measure=measure)
    table = read_table(path)
    assert (table["a"].dtype == "category") == is_categorical
    assert_array_equal(table["a"].astype(float), values)
    assert read_table(path, numeric="a")["a"].dtype.kind in "if"


def test_nominal_variable_with_one_label_is_categorical(write_variable):
    path = write_variable([1, 2, 3, 4, 9] * 5, variable_measure="nominal", variable_value_labels={9: "Abroad"})
    assert read_table(path)["a"].tolist() == ["1", "2", "3", "4", "Abroad"] * 5


def test_nominal_variable_with_many_rare_integers_is_rejected(write_variable):
    path = write_variable(np.arange(600) // 2, variable_measure="nominal")
    with pytest.raises(InputError, match=r"'a' is declared nominal.*300 distinct.*--categorical"):
        read_table(path)
    assert read_table(path, categorical="a")["a"].nunique() == 300
    assert read_table(path, drop="a").columns.empty


def test_diagnostics_omit_labels_of_fewer_than_five_rows(write_variable):
    path = write_variable([*range(20, 50), 95, -1], variable_value_labels={95: "95 or older", -1: "In prison"})
    diagnostics = repr(get_file_metadata(read_table(path)).get_column("a").diagnostics)
    assert "missing" in diagnostics
    assert "prison" not in diagnostics
    assert "older" not in diagnostics
