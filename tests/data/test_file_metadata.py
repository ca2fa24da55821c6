"""The metadata that passes from `read_table` to the fit, and that type inference runs once per column."""

import pickle

import numpy as np
import pandas as pd
import pytest

from potentia import read_table
from potentia.data import column_inference
from potentia.data.file_metadata import get_file_metadata
from potentia.data.sample import prepare_sample
from potentia.data.text_columns import parse_text_column

COLUMNS = {
    "region": ["north", "South", "south", "NA"] * 15,
    "ward": ["01", "02", "03"] * 20,
    "children": ["0", "1", "2", "3 or more"] * 15,
    "smokes": ["true", "false"] * 30,
    "rate": [f"{row}%" for row in range(60)],
}


@pytest.fixture
def table(tmp_path):
    pd.DataFrame(COLUMNS).to_csv(tmp_path / "table.csv", index=False)
    return read_table(tmp_path / "table.csv", missing_values={"rate": 59})


@pytest.fixture
def inferred_names(monkeypatch):
    """The names of the columns whose type a fit has inferred."""
    names = []

    def record_inference(name, *arguments):
        names.append(name)
        return parse_text_column(name, *arguments)

    monkeypatch.setattr(column_inference, "parse_text_column", record_inference)
    return names


def build_columns(X):
    sample = prepare_sample(X, np.random.default_rng(0).normal(size=len(X)), classify=False)
    return {column.name: column for column in sample.schema.columns}


def test_fit_does_not_repeat_the_inference_of_read_table(table, inferred_names):
    columns = build_columns(table)
    assert inferred_names == []
    assert columns["ward"].levels == ("01", "02", "03")
    assert [diagnostic.kind for diagnostic in columns["ward"].diagnostics] == ["read_as_codes"]


def test_fit_infers_the_type_of_changed_and_added_columns(table, inferred_names):
    table["children"] = table["children"].replace("3 or more", "3")
    table["copy"] = table["ward"]
    columns = build_columns(table)
    assert inferred_names == ["children", "copy"]
    assert columns["children"].kind == "numeric"


def test_fit_infers_the_type_again_after_rows_are_removed(table):
    assert build_columns(table[table["children"] != "3 or more"])["children"].kind == "numeric"


def test_missing_tokens_and_booleans_are_converted_only_in_files(table):
    from_file = build_columns(table)
    from_frame = build_columns(pd.DataFrame(COLUMNS))
    assert from_file["region"].levels == ("north", "South", "(missing)")
    assert from_frame["region"].levels == ("NA", "north", "South")
    assert from_file["smokes"].levels == ("False", "True")
    assert from_frame["smokes"].levels == ("false", "true")


def test_metadata_survives_pickle_concat_and_parquet(table, tmp_path):
    expected = get_file_metadata(table)
    assert expected.get_column("rate").unit == "%"
    assert expected.get_column("rate").codes == (("59", ""),)
    table.to_parquet(tmp_path / "table.parquet")
    assert get_file_metadata(pd.read_parquet(tmp_path / "table.parquet")) == expected
    assert get_file_metadata(pickle.loads(pickle.dumps(table))) == expected
    assert get_file_metadata(pd.concat([table[:30], table[30:]])) == expected
