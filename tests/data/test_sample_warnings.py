"""The warnings of `prepare_sample` about outliers and target leakage."""

import numpy as np
import pandas as pd
import pytest

from potentia.data.sample import prepare_sample
from potentia.diagnostics.messages import format_diagnostic


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def X(rng):
    return pd.DataFrame({"age": rng.uniform(18, 90, 200), "region": rng.choice(["north", "south"], 200)})


def format_only_warning(sample):
    (warning,) = sample.warnings
    return format_diagnostic(warning)


@pytest.mark.parametrize("outlier", [1e9, 999, -999])
def test_outlier_warning_names_the_source_row(X, outlier):
    X.loc[57, "age"] = outlier
    sample = prepare_sample(X, [0, 1] * 100, classify=True, sample_weight=[0] * 5 + [1] * 195)
    assert "'age' has a value in row 57 " in format_only_warning(sample)


def test_outlier_warning_shows_a_shared_value_but_no_index_label(X):
    X = X.set_axis([f"Person {row}" for row in range(200)])
    X.iloc[57:62, 0] = 9999
    message = format_only_warning(prepare_sample(X, [0, 1] * 100, classify=True))
    assert "'age' has 9999 in row 57 " in message
    assert "Person" not in message


def test_outlier_in_the_target_gives_a_warning(X, rng):
    y = np.r_[rng.normal(size=199), 1e6]
    assert "'y' has a value in row 199 " in format_only_warning(prepare_sample(X, y, classify=False))


def test_skewed_and_sparse_columns_give_no_outlier_warning(rng):
    skewed = rng.lognormal(0, 1.5, (5000, 20))
    sparse = rng.exponential(size=(5000, 20)) * (rng.random((5000, 20)) < 0.01)
    sample = prepare_sample(np.c_[skewed, sparse], rng.integers(0, 2, 5000), classify=True)
    assert sample.warnings == ()


@pytest.mark.parametrize(
    "make_leaking_column",
    [
        lambda y: y,
        lambda y: np.array(["kept", "left"])[y],
        lambda y: y + np.linspace(0, 0.9, len(y)),
        lambda y: np.where(y, np.arange(len(y)), np.nan),
    ],
)
@pytest.mark.parametrize(("row_count", "event_rate"), [(60, 0.5), (1000, 0.05), (30_000, 0.001)])
def test_leakage_warning_names_a_column_that_determines_the_class(rng, make_leaking_column, row_count, event_rate):
    y = (rng.random(row_count) < event_rate).astype(int)
    X = pd.DataFrame({"correlated": y + rng.normal(size=row_count), "outcome": make_leaking_column(y)})
    message = format_only_warning(prepare_sample(X, y, classify=True))
    assert message.startswith("Possible target leakage")
    assert "from column 'outcome'" in message


def test_leakage_warning_names_a_function_of_a_numeric_target(rng):
    y = rng.lognormal(size=500)
    X = pd.DataFrame({"correlated": np.log(y) + rng.normal(0, 0.25, 500), "logarithm": np.log(y)})
    message = format_only_warning(prepare_sample(X, y, classify=False))
    assert "from column 'logarithm'" in message


def test_sorted_target_or_repeated_measures_give_no_leakage_warning(rng):
    sorted_y = np.arange(2000) // 1000
    assert prepare_sample(rng.integers(0, 2, (2000, 3)), sorted_y, classify=True).warnings == ()

    subjects = np.arange(4000) // 100
    X = rng.normal(size=(40, 3))[subjects]
    y = rng.integers(0, 2, 40)[subjects]
    assert prepare_sample(X, y, classify=True, groups=subjects).warnings == ()
