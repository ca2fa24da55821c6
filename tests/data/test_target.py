"""How `prepare_sample` reads and validates the target."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import DataConversionWarning

from potentia.data.sample import prepare_sample
from potentia.diagnostics.messages import format_diagnostic
from potentia.errors import InputError


@pytest.fixture
def X():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"age": rng.uniform(18, 90, 200), "region": rng.choice(["north", "south"], 200)})


@pytest.mark.parametrize(
    "make_vector",
    [list, np.array, pd.Series, pd.Categorical, pd.array, pl.Series, lambda values: pa.chunked_array([values])],
)
@pytest.mark.parametrize("classes", [[False, True], [0, 1], [2, 10], [0.0, 1.0], ["no", "yes"]])
def test_binary_target_is_encoded_identically_for_every_container(X, make_vector, classes):
    sample = prepare_sample(X, make_vector([classes[1], classes[0]] * 100), classify=True)
    assert_array_equal(sample.y, [1, 0] * 100)
    assert sample.y.dtype == np.int32
    assert sample.target.task == "binary"
    actual_classes = sample.target.classes.tolist()
    assert actual_classes == classes
    assert type(actual_classes[0]) is type(classes[0])


def test_positive_selects_the_modeled_class(X):
    sample = prepare_sample(X, pd.Series(["yes", "no"] * 100, name="vote"), classify=True, positive="no")
    assert sample.target.name == "vote"
    assert sample.target.outcomes == ("no",)
    assert sample.target.labels == ("no", "yes")
    assert_array_equal(sample.y, [0, 1] * 100)


def test_positive_defaults_to_the_higher_of_two_ordered_categories(X):
    y = pd.Categorical(["Case", "Control"] * 100, ["Control", "Case", "Unused"], ordered=True)
    sample = prepare_sample(X, y, classify=True)
    assert sample.target.labels == ("Case", "Control")
    assert sample.target.outcomes == ("Case",)
    assert_array_equal(sample.y, [1, 0] * 100)


def test_singleton_class_is_retained_with_a_warning(X):
    y = np.array(["b", "a"] * 99 + ["c", "a"])
    sample = prepare_sample(X, y, classify=True)
    assert_array_equal(sample.target.classes[sample.y], y)
    (warning,) = sample.warnings
    assert "class 'c' has only one row" in format_diagnostic(warning)


def test_singleton_warning_names_a_positive_class_that_sorts_first(X):
    sample = prepare_sample(X, ["a"] + ["b"] * 199, classify=True, positive="a")
    assert "'a'" in format_diagnostic(sample.warnings[0])


def test_column_vector_target_is_accepted_with_a_warning(X):
    with pytest.warns(DataConversionWarning):
        sample = prepare_sample(X[["region"]], X[["age"]], classify=False)
    assert sample.target.name == "age"


def test_class_spellings_are_merged_like_category_levels(X):
    sample = prepare_sample(X, ["yes", "Yes", "yes", "no"] * 50, classify=True)
    assert sample.target.labels == ("no", "yes")
    assert_array_equal(sample.y, [1, 1, 1, 0] * 50)
    assert prepare_sample(X, ["mW", "MW"] * 100, classify=True).target.labels == ("MW", "mW")


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (None, {}, "requires y"),
        ([0, 1] * 50, {}, "200 rows"),
        (["a", "b", None, " "] * 50, {}, "missing .* in 100 rows, first in row 2 "),
        ([1] * 200, {}, "one class"),
        ([1.5] * 200, {"classify": False}, "constant"),
        ([0, np.inf] * 100, {"classify": False}, "infinity"),
        (["a", "b"] * 100, {"classify": False}, "needs numbers"),
        ([*map(str, range(2, 201)), "<2"], {"classify": False}, "'<2' in row 199 "),
        (np.linspace(0, 1, 200), {}, "continuous"),
        ([0, 1] * 100, {"positive": 2}, "no class '2'"),
        ([0, 1, 2, 3] * 50, {"positive": 2}, "two classes"),
        ([0, 1] * 100, {"sample_weight": [0, 1] * 100}, "one class"),
    ],
)
def test_invalid_target_raises_an_error_that_names_the_cause(X, y, options, message):
    with pytest.raises(InputError, match=message):
        prepare_sample(X, y, **{"classify": True, **options})


def test_single_class_error_precedes_too_few_rows_error():
    with pytest.raises(InputError, match="one class"):
        prepare_sample([[1.0]], [1], classify=True)


def test_too_many_classes_are_rejected():
    with pytest.raises(InputError, match="501 classes, and the limit is 500"):
        prepare_sample(np.arange(1002.0)[:, None], np.arange(1002) // 2, classify=True)


def test_unknown_family_is_rejected():
    with pytest.raises(InputError, match="no family 'beta'"):
        prepare_sample(np.eye(12), np.arange(12), classify=False, family="beta")
