"""The conversion of new_rows rows to the types of the training columns."""

import datetime
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from potentia.data.sample import prepare_sample
from potentia.data.schema import Column, Schema
from potentia.data.target import Target
from potentia.diagnostics.messages import format_diagnostic
from potentia.errors import InputError
from potentia.families import Binomial

pytestmark = pytest.mark.filterwarnings("error")

TRAINING_TABLE = pd.DataFrame(
    {
        "age": np.linspace(20, 80, 120),
        "region": ["north", "south"] * 58 + ["isle", "reef", None, None],
        "ward": pd.Categorical([1, 2, 3] * 40),
        "seen": ["13/01/2024", "01/02/2024", "05/03/2024"] * 40,
        "key": [f"case {row}" for row in range(120)],
    }
)


@pytest.fixture(scope="module")
def schema():
    return prepare_sample(TRAINING_TABLE, np.random.default_rng(0).normal(size=120), classify=False).schema


def make_row(**changes):
    return pd.DataFrame([{"age": 30, "region": "south", "ward": 2, "seen": "02/01/1970", **changes}])


def read_row(schema, **changes):
    return [values[0] for values in schema.read_columns(make_row(**{"seen": None, **changes}))[:3]]


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_read_columns_matches_by_name_and_needs_no_excluded_column(schema, library):
    new_rows = library({"extra": [0], "seen": ["02/01/2024"], "ward": [3], "region": ["north"], "age": [41]})
    assert [values[0] for values in schema.read_columns(new_rows)] == [41, 0, 2, 19724, 0]


def test_read_columns_converts_values_as_in_training(schema):
    assert read_row(schema, age="30.5", region=" SOUTH", ward="2.0") == [30.5, 1, 1]
    assert read_row(schema, region="reef", ward=3.0) == [30, 2, 2]
    assert_array_equal(read_row(schema, age=None, region=np.nan, ward=None), [np.nan, 3, -1])


def test_read_columns_warns_of_each_difference_from_training(schema):
    new_rows = pd.concat(
        [make_row(age=500, region="moon"), make_row(age="old", region="moon", ward=None)], ignore_index=True
    )
    columns, diagnostics = schema.read_columns_with_diagnostics(new_rows.assign(seen=["13/01/2024", "06/03/2024"]))
    assert {diagnostic.severity for diagnostic in diagnostics} == {"warning"}
    for fragment in (
        "'age' has 1 value far",
        "'age': 1 cell with no number like the others counted as missing, first in row 1 ",
        "'region' has 2 rows with a level that was rare or unseen in training",
        "'ward' is missing in 1 of 2 rows",
        "'seen' has 1 date outside those of training, 2024-01-13 to 2024-03-05",
    ):
        assert fragment in " ".join(map(format_diagnostic, diagnostics))
    assert_array_equal(columns[1], [2, 2])


def test_read_columns_gives_unknown_label_no_level_if_none_was_pooled(schema):
    columns, [diagnostic] = schema.read_columns_with_diagnostics(make_row(ward=9, seen="13/01/2024"))
    assert "'ward' has 1 row with a level unseen in training ('9')" in format_diagnostic(diagnostic)
    assert_array_equal(columns[2], [-1])


@pytest.mark.parametrize("dtype", [np.float64, np.float32, str])
def test_read_columns_masks_declared_codes_and_ranges_of_a_number(dtype):
    ranges = ((-sys.float_info.max, -1.0), (900.0, np.inf))
    column = Column(
        "x", "numeric", missing_count=50, row_count=100, low=0, high=200, codes=(("99.9", ""),), missing_ranges=ranges
    )
    new_rows = pd.DataFrame({"x": np.array([-7, -1, 0, 99.9, 100, 900, 950.5]).astype(dtype)})
    [values] = Schema((column,), has_names=True).read_columns(new_rows)
    assert_array_equal(values, [np.nan, np.nan, 0, np.nan, 100, np.nan, np.nan])


def test_read_columns_masks_declared_text_code_of_a_number():
    column = Column("x", "numeric", missing_count=50, row_count=100, low=0, high=9, codes=(("Not asked", ""),))
    [values] = Schema((column,), has_names=True).read_columns(pd.DataFrame({"x": ["Not asked", "Not asked", "3"]}))
    assert_array_equal(values, [np.nan, np.nan, 3])


def test_read_columns_masks_declared_codes_and_ranges_of_a_category():
    codes = (("1", "yes"), ("2", "no"), ("8", ""), ("Not asked", ""))
    column = Column(
        "x",
        "category",
        ("no", "yes", "(missing)"),
        missing_count=50,
        row_count=100,
        codes=codes,
        missing_ranges=((-9, -1),),
    )
    [values] = Schema((column,), has_names=True).read_columns(
        pd.DataFrame({"x": ["1", "no", "8.0", "NOT ASKED", "-4"]})
    )
    assert_array_equal(values, [1, 0, 2, 2, 2])


def test_read_columns_warns_only_of_far_more_missing_values_than_in_training(schema):
    for rows in (TRAINING_TABLE, TRAINING_TABLE[-1:]):
        _, diagnostics = schema.read_columns_with_diagnostics(rows)
        assert diagnostics == []
    region = TRAINING_TABLE["region"].mask(TRAINING_TABLE.index < 40)
    _, [diagnostic] = schema.read_columns_with_diagnostics(TRAINING_TABLE.assign(region=region))
    assert "'region' is missing in 42 of 120 rows" in format_diagnostic(diagnostic)


@pytest.mark.parametrize("values", [np.linspace(0, 1, 100), ["a", "b"] * 50])
@pytest.mark.parametrize("training_missing_count", [0, 1, 4, 5])
def test_missing_value_warning_says_never_only_if_training_had_none(values, training_missing_count):
    X = pd.DataFrame({"x": values})
    training_table = X.mask(np.arange(100)[:, np.newaxis] < training_missing_count)
    schema = prepare_sample(training_table, range(100), classify=False).schema
    _, [diagnostic] = schema.read_columns_with_diagnostics(X.mask(np.arange(100)[:, np.newaxis] < 50))
    assert diagnostic.kind == "newly_missing"
    assert diagnostic.facts["never"] == (training_missing_count == 0)


@pytest.mark.parametrize(
    ("training_format", "new_value", "expected"),
    [
        ("{}%", "30 %", 30),
        ("{}%", 30, 30),
        ("{}%", 0.3, None),
        ("{}", "30%", 30),
        ("0.{:02}", "30%", None),
        ("0.{:02}", "1%", None),
        ("${}", "€30", None),
        ("${}", 30, 30),
        ("{},000", "30,000", 30_000),
        ("{},05", "1,250", 1.25),
        ("{}:00", datetime.time(6), 0.25),
        ("{}:00", 360, None),
        ("{}", "50+", 50),
    ],
)
def test_read_columns_converts_to_training_scale_or_rejects_value(training_format, new_value, expected):
    X = pd.DataFrame({"rate": [training_format.format(1 + 7 * row % 59) for row in range(20)]})
    schema = prepare_sample(X, range(20), classify=False).schema
    if expected is None:
        with pytest.raises(InputError, match=r"'rate'.*scale"):
            schema.read_columns(pd.DataFrame({"rate": [new_value]}))
    else:
        assert schema.read_columns(pd.DataFrame({"rate": [new_value]}))[0] == [expected]


@pytest.mark.parametrize(
    ("new_rows", "message"),
    [
        (make_row().drop(columns="region"), "lacks 1 column .*'region'"),
        (make_row().rename(columns={"age": "Age"}), "Did you mean 'Age'"),
        (TRAINING_TABLE.to_numpy(), "no names"),
        (make_row(region=2), "'region' had levels such as 'north'.*only numbers"),
        (make_row(age=np.inf), "'age' has infinity in row 0"),
        (make_row(seen=45000), "'seen' held dates"),
    ],
)
def test_read_columns_error_names_the_cause(schema, new_rows, message):
    with pytest.raises(InputError, match=message):
        schema.read_columns(new_rows)


def test_unnamed_schema_matches_numbered_columns_and_checks_their_count():
    X = np.random.default_rng(0).normal(size=(20, 3))
    schema = prepare_sample(pd.DataFrame(X), [0, 1] * 10, classify=True).schema
    assert_array_equal(schema.read_columns(pd.DataFrame(X)[[2, 0, 1]]), X.T)
    with pytest.raises(InputError, match="X has 2 features, but potentia is expecting 3"):
        schema.read_columns(X[:, :2])


def test_read_columns_recognizes_single_valued_text_column():
    X = pd.DataFrame({"fee": ["$5", None] * 10, "left": ["13/01/2024", None] * 10})
    assert_array_equal(prepare_sample(X, range(20), classify=False).schema.read_columns(X[:2]), [[0, 1], [0, 1]])


def test_read_columns_returns_empty_arrays_for_no_rows(schema):
    assert [len(values) for values in schema.read_columns(TRAINING_TABLE[:0])] == [0] * 5


def test_inconsistent_column_or_target_is_rejected():
    with pytest.raises(ValueError, match="reference"):
        Column("a", "category", ("x", "y"), reference=2)
    with pytest.raises(ValueError, match="too few levels"):
        Column("a", "category", ("x",))
    with pytest.raises(ValueError, match="3 `labels`, but its family has 2 classes"):
        Target("y", Binomial(), ("a", "b", "c"))


VALUE_STRATEGIES = [
    st.floats(allow_infinity=False),
    st.integers(-(2**70), 2**70),
    st.booleans(),
    st.text(max_size=4),
    st.text("aAbB 01.,-%", max_size=5),
    st.dates(),
    st.sampled_from(["NA", "1", "1.0", "True", "2024-01-31", "13/01/2024"]),
]
VALUE_POOLS = st.one_of(
    [
        st.lists(st.none() | strategy, min_size=1, max_size=15)
        for strategy in [*VALUE_STRATEGIES, st.one_of(VALUE_STRATEGIES)]
    ]
)


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(VALUE_POOLS, st.sampled_from([12, 70]), st.booleans())
def test_read_columns_reproduces_training_arrays_of_any_accepted_column(pool, row_count, categorical):
    generator = np.random.default_rng(0)
    X = pd.DataFrame(
        {"a": pd.Series([pool[index] for index in generator.integers(len(pool), size=row_count)], dtype=object)}
    )
    try:
        sample = prepare_sample(X, generator.normal(size=row_count), classify=False, categorical=[categorical])
    except InputError:
        return
    assert_array_equal(sample.schema.read_columns(X), sample.columns)


@pytest.mark.parametrize(("rare_label", "expected_level"), [(False, "0"), ("NA", "(missing)"), ("c", "(other)")])
def test_rare_label_has_the_same_level_in_training_and_prediction(rare_label, expected_level):
    X = pd.DataFrame({"a": pd.Series([rare_label, *[0.0, "b", None] * 10], dtype=object)})
    sample = prepare_sample(X, np.arange(len(X)) % 7, classify=False, categorical=[True])
    [codes] = sample.schema.read_columns(X)
    assert sample.schema.columns[0].levels[codes[0]] == expected_level
    assert_array_equal(codes, sample.columns[0])
