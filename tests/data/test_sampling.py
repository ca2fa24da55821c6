"""How `prepare_sample` reads weights and groups."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from potentia.data.sample import prepare_sample
from potentia.diagnostics.messages import format_diagnostic
from potentia.errors import InputError

Y = [0, 1] * 100


@pytest.fixture
def X():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"age": rng.uniform(18, 90, 200), "region": rng.choice(["north", "south"], 200)})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_weight": [0] * 200}, "weights are zero"),
        ({"sample_weight": [1, -1] * 100}, "negative in 100 rows"),
        ({"sample_weight": [1, None] * 100}, "weight is missing"),
        ({"sample_weight": np.ones((200, 2))}, "sample_weight"),
        ({"groups": ["a", None] * 100}, "group is missing in 100 rows"),
        ({"groups": [7] * 200}, "one group"),
    ],
)
def test_invalid_weights_or_groups_raise_an_error_that_names_the_cause(X, options, message):
    with pytest.raises(InputError, match=message):
        prepare_sample(X, Y, classify=True, **options)


def test_equal_weights_become_none(X):
    sample = prepare_sample(X, Y, classify=True, sample_weight=[0.001] * 200)
    assert sample.design.weights is None


def test_weights_are_normalized_to_mean_one_without_overflow(X):
    sample = prepare_sample(X, Y, classify=True, sample_weight=[1e307, 3e307] * 100)
    assert_allclose(sample.design.weights, [0.5, 1.5] * 100)


@pytest.mark.parametrize("library", [pd, pl])
def test_zero_weight_rows_do_not_affect_the_sample(X, library):
    invalid_rows = pd.DataFrame({"age": [np.inf, 1e9] * 5, "region": "elsewhere"})
    table = library.DataFrame(pd.concat([invalid_rows, X]).to_dict("list"))
    y = library.Series([None, "maybe"] * 5 + ["no", "yes"] * 100)
    weights = [0] * 10 + [2.5] * 200
    groups = [None] * 10 + [*range(200)]

    actual = prepare_sample(table, y, classify=True, sample_weight=weights, groups=groups)

    expected = prepare_sample(X, y[10:], classify=True, groups=range(200))
    assert actual.schema == expected.schema
    assert actual.target == expected.target
    assert actual.design.weights is None
    assert actual.warnings == ()
    assert_array_equal(actual.columns, expected.columns)
    assert_array_equal(actual.y, expected.y)
    assert_array_equal(actual.design.groups, expected.design.groups)
    assert list(map(format_diagnostic, actual.diagnostics)) == ["10 rows of weight 0 left out."]


def test_group_labels_beyond_float_precision_stay_distinct(X):
    sample = prepare_sample(X, Y, classify=True, groups=2**60 + np.arange(200) // 4)
    assert_array_equal(sample.design.groups, np.arange(200) // 4)
