"""The `missing_values` parameter of `read_table`."""

import datetime

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_array_equal

from potentia.data.file_metadata import get_file_metadata
from potentia.data.sample import prepare_sample
from potentia.errors import InputError
from potentia.io.files import read_table

WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "parquet": pd.DataFrame.to_parquet,
    "sav": pyreadstat.write_sav,
    "dta": lambda frame, path: frame.to_stata(path, write_index=False, version=118),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_read_table_masks_declared_numbers_texts_and_dates(tmp_path, suffix):
    frame = pd.DataFrame(
        {
            "rating": [1, 77, 3, 99] * 5,
            "town": ["Bern", "Not asked", "Basel", "NOT ASKED"] * 5,
            "dose": ["1.5", "skipped", "2.5", "9,999.0"] * 5,
            "seen": pd.to_datetime(["2020-01-05", "1999-09-09", "2021-03-04", "1999-09-09"] * 5),
            "age": [77, 99, 20, 30] * 5,
        }
    )
    path = tmp_path / f"table.{suffix}"
    WRITERS[suffix](frame, path)
    declared = {"rating": [77, "88", 99.0], "town": "not asked", "dose": ["skipped", 9999]}
    table = read_table(path, missing_values=declared | {"seen": datetime.date(1999, 9, 9)})
    assert_array_equal(table["rating"], [1, np.nan, 3, np.nan] * 5)
    assert_array_equal(table["dose"], [1.5, np.nan, 2.5, np.nan] * 5)
    assert_array_equal(table[["town", "seen"]].isna().T, [[False, True] * 10] * 2)
    assert_array_equal(table["age"], frame["age"])
    assert get_file_metadata(table).get_column("rating").codes == (("77", ""), ("88", ""), ("99", ""))

    schema = prepare_sample(table, range(20), classify=False).schema
    assert_array_equal(read_table(path, schema=schema).isna(), table.isna())


@pytest.mark.parametrize("declared", [[8, 9], ["can't say", "Skipped"]])
def test_read_table_masks_labelled_codes_by_code_or_label(tmp_path, declared):
    labels = {"rating": {1: "low", 2: "high", 8: "Can't say", 9: "Skipped"}}
    path = tmp_path / "survey.sav"
    pyreadstat.write_sav(pd.DataFrame({"rating": [1.0, 2, 8, 9] * 5}), path, variable_value_labels=labels)
    table = read_table(path, missing_values={"rating": declared})
    assert table["rating"].cat.categories.tolist() == ["low", "high"]
    sample = prepare_sample(table, range(20), classify=False)
    assert_array_equal(sample.schema.read_columns(pd.DataFrame({"rating": [1, 2, 8, 9]}))[0], [0, 1, 2, 2])


def test_model_treats_declared_codes_as_missing_in_a_plain_frame(read_text):
    table = read_text("\n".join(map(str, ["rating", *range(11), 77])), missing_values={"rating": [77, 88]})
    schema = prepare_sample(table, range(12), classify=False).schema
    assert_array_equal(schema.read_columns(pd.DataFrame({"rating": [3, 77, 88]}))[0], [3, np.nan, np.nan])


def test_read_table_masks_a_code_written_with_a_decimal_comma(read_text):
    table = read_text("a;b\n1,5;1\n99,9;2\n", missing_values={"a": "99,9"})
    assert_array_equal(table["a"], [1.5, np.nan])
    assert get_file_metadata(table).get_column("a").codes == (("99.9", ""),)


def test_read_table_does_not_mask_number_whose_thousands_equal_a_code(read_text):
    table = read_text('income,b\n"99,000",1\n99,2\n"1,250,000",3\n', missing_values={"income": 99})
    assert_array_equal(table["income"], [99_000, np.nan, 1_250_000])


def test_read_table_masks_a_code_in_float32_and_keeps_long_integers_distinct(tmp_path):
    frame = pd.DataFrame({"a": np.float32([1, 99.9, 2]), "key": [2**60, -1, 2**60 + 1]})
    frame.to_parquet(tmp_path / "table.parquet")
    table = read_table(tmp_path / "table.parquet", missing_values={"a": 99.9, "key": -1})
    assert_array_equal(table["a"], [1, np.nan, 2])
    assert table["key"].nunique() == 2


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"ratnig": [9]}, "Did you mean 'rating'"),
        ([9], "must map column names"),
        ({"rating": [(1, 9)]}, "single numbers"),
    ],
)
def test_read_table_rejects_invalid_missing_values(read_text, declared, message):
    with pytest.raises(InputError, match=message):
        read_text("rating,x\n1,2\n9,3\n", missing_values=declared)
