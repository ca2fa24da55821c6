"""The description and the values that `prepare_sample` builds for each kind of column, in each library."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from potentia import limits
from potentia.data.sample import prepare_sample
from potentia.diagnostics.messages import format_diagnostic
from potentia.errors import InputError


def build_sample(X, **options):
    return prepare_sample(X, np.random.default_rng(0).normal(size=len(X)), classify=False, **options)


def build_column(values, **options):
    """Return the description and the array of a table's first column, or of a column of `values`."""
    table = values if isinstance(values, pl.DataFrame | pa.Table) else pd.DataFrame({"a": values})
    sample = build_sample(table, **options)
    return sample.schema.columns[0], sample.columns[0]


def iter_containers(values, pandas_dtypes, polars_dtypes):
    """Yield a column of `values` in each library and dtype, and with each of pandas' missing values."""
    for missing_value in (None, np.nan, pd.NA, pd.NaT):
        yield pd.Series([missing_value if value is None else value for value in values], dtype=object)
    yield from (pd.Series(values, dtype=dtype) for dtype in pandas_dtypes)
    yield from (pl.DataFrame({"a": pl.Series(values).cast(dtype)}) for dtype in polars_dtypes)
    yield pa.table({"a": values})
    yield pa.table({"a": values}).to_pandas(types_mapper=pd.ArrowDtype)["a"]


@pytest.mark.parametrize("repeat_count", [5, 30])
def test_missing_numbers_are_nan_in_every_dtype(repeat_count):
    containers = iter_containers(
        [1, None, 3, 7] * repeat_count, ["float32", "Int8", "UInt64", "Float64"], [pl.Int16, pl.Float64]
    )
    other_containers = [
        pl.DataFrame({"a": [1, np.nan, 3, 7] * repeat_count}, strict=False),
        [Decimal(1), None, Decimal(3), Decimal(7)] * repeat_count,
    ]
    for container in [*containers, *other_containers]:
        column, values = build_column(container)
        assert (column.kind, column.missing_count) == ("numeric", repeat_count)
        assert_array_equal(values, [1, np.nan, 3, 7] * repeat_count)


@pytest.mark.parametrize("repeat_count", [5, 30])
def test_missing_labels_get_a_level_in_every_dtype(repeat_count):
    labels = ["b", None, "a", "b"] * repeat_count
    containers = iter_containers(labels, ["string", "category"], [pl.String, pl.Categorical, pl.Enum(["a", "b"])])
    dictionary_encoded = pa.table({"a": pa.array(["a", *labels]).dictionary_encode()[1:]})
    for container in [
        *containers,
        dictionary_encoded,
        dictionary_encoded.to_pandas(types_mapper=pd.ArrowDtype)["a"],
        [" b", "", "a ", "b"] * repeat_count,
    ]:
        column, values = build_column(container)
        assert (column.levels, column.reference, column.missing_count) == (("a", "b", "(missing)"), 1, repeat_count)
        assert_array_equal(values, [1, 2, 0, 1] * repeat_count)


def test_booleans_are_a_category_in_every_dtype():
    for container in iter_containers([True, None, False, False] * 20, ["boolean"], [pl.Boolean]):
        column, values = build_column(container)
        assert column.levels == ("False", "True", "(missing)")
        assert_array_equal(values, [1, 2, 0, 0] * 20)


def test_dates_are_epoch_days_in_every_dtype():
    timestamps = [
        datetime.datetime(1970, 1, 11),
        None,
        datetime.datetime(1971, 1, 1),
        datetime.datetime(1969, 12, 31),
    ] * 20
    zoned = pd.Series(timestamps).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    texts = ["1970-01-11", None, "1 Jan 1971", "31/12/1969"] * 20
    containers = iter_containers(
        timestamps, ["datetime64[s]", "datetime64[ns]", "period[D]"], [pl.Date, pl.Datetime("ms")]
    )
    for container in [*containers, zoned, pl.DataFrame({"a": zoned}), pd.Series(timestamps).dt.date, texts]:
        column, values = build_column(container)
        assert column.kind == "date"
        assert_array_equal(values, [10, np.nan, 365, -1] * 20)


def test_durations_are_converted_to_days():
    assert_array_equal(build_column(pd.to_timedelta([12, None, 48, 24] * 5, "h"))[1], [0.5, np.nan, 2, 1] * 5)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([14.62] * 1000, "constant"),
        (["same"] * 20, "constant"),
        ([np.nan] * 20, "empty"),
        ([None] * 20, "empty"),
        ([f"case {row}" for row in range(200)], "identifier"),
        ([f"{row:05}" for row in range(200)], "identifier"),
        ([f"case {row}" for row in range(11_000)], "identifier"),
        (pd.Categorical([f"case {row // 2}" for row in range(200)]), "identifier"),
    ],
)
def test_uninformative_column_is_excluded_and_uses_no_memory(values, kind):
    column, array = build_column(values)
    assert (column.kind, column.is_used, array.strides, len(array)) == (kind, False, (0,), len(values))
    assert format_diagnostic(column.diagnostics[-1]).startswith("Excluded")


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("pid", 10_000 + 37 * np.arange(100), "identifier"),
        ("Record No", np.arange(100), "identifier"),
        ("phone", 7_700_900_000 + 991 * np.arange(100), "identifier"),
        ("lfdn", np.arange(100) + np.arange(100) // 7, "identifier"),
        ("lfdn", np.r_[np.nan, 5, np.arange(120)], "identifier"),
        ("lfdn", np.arange(100.0), "numeric"),
        ("Jahr", np.arange(1920, 2020), "numeric"),
        ("day", np.arange(100), "numeric"),
        ("paid", 37 * np.arange(100), "numeric"),
        ("patient", np.arange(100) // 4, "identifier"),
    ],
)
def test_numeric_identifier_is_detected_by_name_and_values_in_any_row_order(name, values, kind):
    for ordered_values in (values, np.random.default_rng(0).permutation(values)):
        assert build_sample(pd.DataFrame({name: ordered_values})).schema.columns[0].kind == kind


def test_counter_without_identifier_name_warns():
    (warning,) = build_sample(pd.DataFrame({"lfdn": range(100)})).warnings
    assert "'lfdn': excluded" in format_diagnostic(warning)


def test_nullable_large_integers_stay_distinct_in_every_dtype():
    keys = [2**60, 2**60 + 1, None, 2**60 + 2] * 15
    for container in iter_containers(keys, ["Int64", "UInt64"], [pl.Int64, pl.Int128]):
        assert build_column(container)[0].levels == (*(str(2**60 + offset) for offset in range(3)), "(missing)")


def test_int128_and_string_view_columns_are_supported():
    assert_array_equal(build_column(pl.DataFrame({"a": pl.Series([1, 2, 5] * 20, dtype=pl.Int128)}))[1], [1, 2, 5] * 20)
    assert prepare_sample(np.eye(12), pl.Series(range(12), dtype=pl.Int128), classify=False).y[-1] == 11
    views = pa.table({"a": pa.array(["x", "y", None] * 20, pa.string_view())})
    for container in (views, views.to_pandas(types_mapper=pd.ArrowDtype)["a"]):
        assert build_column(container)[0].levels == ("x", "y", "(missing)")


def test_times_of_day_are_converted_to_days_in_every_dtype():
    times = [datetime.time(6), None, datetime.time(18), datetime.time(0, 45)] * 20
    for container in [*iter_containers(times, [], [pl.Time]), ["6:00 AM", None, "6:00 p.m.", "00:45"] * 20]:
        assert_array_equal(build_column(container)[1], [0.25, np.nan, 0.75, 1 / 32] * 20)


def test_label_of_one_row_is_not_a_level():
    assert build_column(["a", "b"] * 100 + ["Head office"])[0].levels == ("a", "b", "(other)")
    assert "Ann" not in repr(build_column([None] * 200 + ["Ann rang"])[0])


def test_single_value_with_missing_rows_is_a_category():
    column, values = build_column([1.0, np.nan] * 10)
    assert column.levels == ("1", "(missing)")
    assert_array_equal(values, [0, 1] * 10)


def test_two_valued_number_stays_numeric_with_levels():
    column, _ = build_column([2.5, 1.0] * 10, reference={"a": 2.5})
    assert (column.kind, column.levels, column.reference) == ("numeric", ("1", "2.5"), 1)
    assert build_column([0, 1] * 100 + [0.5])[0].levels == ()


def test_integer_categorical_keeps_its_order_and_drops_unused_levels():
    column, values = build_column(pd.Categorical([1, 3, 2] * 10, categories=[3, 9, 2, 1]))
    assert (column.kind, column.levels) == ("category", ("3", "2", "1"))
    assert_array_equal(values[:3], [2, 0, 1])


@pytest.mark.parametrize("selection", [["a"], "a", [0], [True], np.array([0])])
def test_categorical_option_accepts_names_positions_and_masks(selection):
    assert build_column([10, 2, 1] * 10, categorical=selection)[0].levels == ("1", "2", "10")


def test_few_words_among_numbers_are_missing_and_reported():
    ages = [str(age) for age in range(18, 89)] * 3
    ages[:3] = "refused", "?", "ask later"
    column, values = build_column(ages)
    assert (column.kind, column.missing_count, values[3]) == ("numeric", 3, 21)
    non_response_message, invalid_message = map(format_diagnostic, column.diagnostics[:2])
    assert "2 cells with '?', 'refused'" in non_response_message
    assert "row 2 " in invalid_message
    assert "later" not in invalid_message


@pytest.mark.parametrize(
    "levels",
    [
        ("0", "1", "2", "3 or more"),
        ("01", "02", "10"),
        ("1", "2", "never"),
        ("AA", "Aa", "aa"),
        ("MW", "mW"),
        ("1", "1,2", "1,2,3"),
        ("None", "Some"),
    ],
)
def test_text_resembling_numbers_or_missing_values_stays_levels(levels):
    assert build_column(list(levels) * 10)[0].levels == levels


def test_spellings_of_one_level_are_merged():
    column, _ = build_column(["yes", "yes", "Yes", "YES ", "no"] * 5)
    assert column.levels == ("no", "yes")
    assert "10 cells" in format_diagnostic(column.diagnostics[0])


def test_rare_levels_are_pooled_and_their_labels_not_stored():
    column, values = build_column(["(other)"] * 60 + ["b"] * 60 + ["Ann", "Bob", "Bob", None])
    assert column.levels == ("(other)", "b", "((other))", "(missing)")
    assert_array_equal(values[-4:], [2, 2, 2, 3])
    assert "Bob" not in repr(column)


def test_high_cardinality_column_keeps_all_frequent_levels():
    column, values = build_column([f"town {row % 3000}" for row in range(18_000)])
    assert column.levels == tuple(f"town {number}" for number in range(3000))
    assert_array_equal(values, np.arange(18_000) % 3000)


def test_reference_tie_goes_to_first_occurring_level():
    for first, second in (("a", "z"), ("z", "a")):
        column, _ = build_column([first, second] * 10)
        assert column.levels[column.reference] == first


def test_rare_reference_is_rejected_and_no_other_rare_label_is_suggested():
    labels = ["a"] * 100 + ["b"] * 5 + ["x", "y", "leprosy"]
    with pytest.raises(InputError, match="reference 'y' of column 'a' has under 5 rows"):
        build_column(labels, reference={"a": "y"})
    with pytest.raises(InputError, match=r"Its levels are 'a', 'b'\.$"):
        build_column(labels, reference={"a": "leprosi"})


@pytest.mark.parametrize(
    "values",
    [
        [0] * 96 + [1] * 4,
        [True] * 99 + [False],
        ["no"] * 96 + ["yes"] * 4,
        ["x"] * 97 + [None] * 3,
        [1] * 96 + [0, 2] * 2,
    ],
)
def test_column_that_varies_in_under_five_rows_is_excluded(values):
    column, _ = build_column(values)
    assert (column.kind, column.levels, column.low, column.high) == ("constant", (), 0, 0)


def test_indicator_of_five_rows_is_used():
    column, _ = build_column([0] * 95 + [1] * 5)
    assert (column.kind, column.levels) == ("numeric", ("0", "1"))


def test_nearly_constant_number_keeps_its_missingness_and_not_its_rare_value():
    column, _ = build_column([1.0] * 50 + [4711.0] * 2 + [np.nan] * 48)
    assert column.levels == ("1", "(other)", "(missing)")


def test_small_table_pools_levels_of_under_five_rows():
    column, _ = build_column(["a"] * 6 + ["b"] * 5 + ["c"] * 4)
    assert (column.levels, column.pooled_rows, column.pooled_checksums) == (("a", "b", "(other)"), 4, ())


def test_float_columns_are_not_copied_and_frame_is_not_modified():
    array = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)
    sample = build_sample(array)
    assert (sample.schema.has_names, sample.schema.names) == (False, ("x0", "x1", "x2"))
    assert all(np.shares_memory(values, array) for values in sample.columns)
    frame = pd.DataFrame({"a": array[:, 0], "b": [" Yes", "yes"] * 25})
    original = frame.copy()
    assert np.shares_memory(build_sample(frame).columns[0], frame["a"].to_numpy())
    pd.testing.assert_frame_equal(frame, original)


def test_list_of_mixed_rows_is_typed_by_column():
    sample = build_sample([[row / 2, "ab"[row % 2], np.nan if row == 0 else row] for row in range(20)])
    assert [(column.kind, column.missing_count) for column in sample.schema.columns] == [
        ("numeric", 0),
        ("category", 0),
        ("numeric", 1),
    ]


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (pd.DataFrame({"dose": [*range(17), np.inf, 1, 2]}), {}, "'dose' has infinity in row 17 "),
        (pd.DataFrame({"dose": [*map(str, range(19)), "-inf"]}), {}, "'dose' has infinity in row 19 "),
        (pd.DataFrame(np.eye(20)[:, :2], columns=["a", "a"]), {}, "2 columns named 'a'"),
        (pd.DataFrame({"region": range(20)}), {"categorical": ["regoin"]}, "Did you mean 'region'"),
        (pd.DataFrame({"a": ["x", "y"] * 10}), {"reference": {"a": "w"}}, "no level 'w'.*'x', 'y'"),
        (pd.DataFrame({"a": range(20)}), {"reference": {"a": 3}}, "categorical_features"),
        (pd.DataFrame({"a": ["01/02/2024", "03/04/2024"] * 10}), {}, "two ways.*date_order"),
        (np.arange(20), {}, "Reshape your data"),
        (np.ones((20, 2)) * 1j, {}, "Complex data not supported"),
        (np.empty((20, 0)), {}, r"0 feature\(s\)"),
        (np.eye(9), {}, "9 samples.*at least 10"),
        (np.broadcast_to(0.0, (20, limits.MAX_COLUMNS + 1)), {}, "20,001 columns, and the limit is 20,000"),
        ([[1, 2], [3]] * 10, {}, "differ in length"),
    ],
)
def test_invalid_table_raises_error_that_names_the_cause(X, options, message):
    with pytest.raises(InputError, match=message):
        build_sample(X, **options)


def test_sparse_input_is_rejected():
    with pytest.raises(InputError, match="Sparse"):
        prepare_sample(scipy.sparse.eye_array(20), np.arange(20), classify=False)


def test_too_many_levels_are_rejected(monkeypatch):
    codes = np.arange(5 * (limits.MAX_LEVELS + 1)) // 5
    with pytest.raises(InputError, match="'a' has 20,001 levels"):
        build_column(codes, categorical=["a"])
    monkeypatch.setattr(limits, "MAX_TOTAL_LEVELS", 30)
    with pytest.raises(InputError, match="The table has 40 levels"):
        build_sample(np.c_[codes[:100], codes[:100]], categorical=[0, 1])
