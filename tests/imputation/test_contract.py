"""Which columns are imputed, what the arrays hold, and what the result does not depend on."""

import numpy as np
import pandas as pd
import pytest
from imputation.helpers import delete_values, list_completed_tables, make_sample

from potentia.imputation import iter_imputations, list_imputed_columns
from potentia.parallel import use_threads

INCOMPLETE_NAMES = ["number", "amount", "binary", "category", "date"]


def make_mixed_table(row_count=400, seed=0):
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=row_count)
    noisy = latent + rng.normal(size=(6, row_count))
    X = pd.DataFrame(
        {
            "complete": noisy[0],
            "number": noisy[1].astype(np.float32),
            "amount": np.maximum(noisy[2], 0) ** 2,
            "binary": (noisy[3] > 0) * 1.0,
            "category": np.array(["low", "middle", "high"])[np.digitize(noisy[4], [-0.7, 0.7])],
            "date": pd.Timestamp("2020-01-01") + pd.to_timedelta(np.round(100 * noisy[5]), "D"),
        }
    )
    return delete_values(X, INCOMPLETE_NAMES, 0.2, rng), latent + rng.normal(size=row_count)


def assert_completed(sample, arrays):
    imputed_columns = list_imputed_columns(sample)
    for index, (column, before, after) in enumerate(zip(sample.schema.columns, sample.columns, arrays, strict=True)):
        if index not in imputed_columns:
            assert after is before
            continue
        is_observed = ~np.isnan(before) if column.is_numeric else before < len(column.levels) - 1
        assert not is_observed.all()
        assert after.dtype == before.dtype
        assert np.array_equal(after[is_observed], before[is_observed])
        assert np.isin(after, before[is_observed]).all()


def test_imputations_hold_observed_values_and_share_complete_columns():
    sample = make_sample(*make_mixed_table())
    imputations = list(iter_imputations(sample, 3, 0))
    assert list_imputed_columns(sample) == [1, 2, 3, 4, 5]
    assert len(imputations) == 3
    for arrays in imputations:
        assert_completed(sample, arrays)
    for index in range(1, 6):
        assert not np.array_equal(imputations[0][index], imputations[1][index])


def test_columns_that_keep_their_indicator_are_not_imputed():
    X, y = make_mixed_table()
    rng = np.random.default_rng(0)
    X = X[["number", "category"]].assign(
        sparse=np.where(rng.random(400) < 0.6, np.nan, y + rng.normal(size=400)),
        checkbox=np.where(rng.random(400) < 0.3, None, "yes"),
        empty=np.nan,
    )
    sample = make_sample(X, y, fixed_effects=["category"])
    assert list_imputed_columns(sample) == [0]
    assert_completed(sample, next(iter_imputations(sample, 1, 0)))


def test_missing_fraction_counts_observations():
    X, y = make_mixed_table()
    sample = make_sample(X[["number", "amount"]], y, frequency=np.where(X.number.isna(), 6, 1))
    assert list_imputed_columns(sample) == [1]


def test_complete_table_is_returned_unchanged():
    X, y = make_mixed_table()
    sample = make_sample(X[["complete"]], y)
    assert list_imputed_columns(sample) == []
    assert [arrays[0] is sample.columns[0] for arrays in iter_imputations(sample, 2, 0)] == [True, True]


def test_result_depends_on_seed_but_not_on_count_or_threads():
    sample = make_sample(*make_mixed_table())
    expected = list_completed_tables(sample, 2)[1]
    with use_threads(2):
        assert list_completed_tables(sample, 4)[1].equals(expected)
    assert not list_completed_tables(sample, 2, seed=1)[1].equals(expected)


@pytest.mark.parametrize("scale", [1e-200, 3.7, 1e200])
def test_result_does_not_depend_on_units_or_level_names(scale):
    X, y = make_mixed_table()
    names = {"low": "a", "middle": "c", "high": "b"}
    converted = X.assign(complete=(X.complete + 10) * scale, amount=X.amount * scale, category=X.category.map(names))
    expected = list_completed_tables(make_sample(X, y), 2)[1]
    actual = list_completed_tables(make_sample(converted, 1000 * y - 5), 2)[1]
    assert actual.category.equals(expected.category.map(names))
    assert actual.number.equals(expected.number)
    np.testing.assert_allclose(actual.amount / scale, expected.amount)


def test_point_mass_keeps_its_probability():
    X, y = make_mixed_table(3000)
    completed = list_completed_tables(make_sample(X, y), 1)[0]
    assert (completed.amount[X.amount.isna()] == 0).mean() == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize(("row_count", "column_count"), [(12, 1), (12, 30), (60, 300)])
def test_tiny_and_wide_tables_are_completed(row_count, column_count):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(row_count, column_count))).add_prefix("x")
    for position in range(min(column_count, 3)):
        X.iloc[position : position + 2, position] = np.nan
    sample = make_sample(X, rng.normal(size=row_count))
    assert len(list_imputed_columns(sample)) == min(column_count, 3)
    assert_completed(sample, next(iter_imputations(sample, 1, 0)))


def test_redundant_columns_stay_consistent():
    rng = np.random.default_rng(0)
    level = rng.integers(0, 4, 600)
    celsius = rng.integers(0, 30, 600) * 1.0
    X = pd.DataFrame({"celsius": celsius, "fahrenheit": 1.8 * celsius + 32, "code": [f"c{k}" for k in level]})
    X["name"] = X.code.str.replace("c", "n")
    incomplete = delete_values(X, X.columns, 0.25, rng)
    completed = list_completed_tables(make_sample(incomplete, level + celsius / 10 + rng.normal(size=600)))[-1]
    assert np.isclose(completed.fahrenheit, 1.8 * completed.celsius + 32).mean() > 0.98
    assert (completed.name == completed.code.str.replace("c", "n")).mean() > 0.98


def test_category_with_a_thousand_levels_follows_the_outcome():
    rng = np.random.default_rng(0)
    level = rng.integers(0, 1000, 15_000)
    level_effects = rng.normal(size=1000)
    X = delete_values(pd.DataFrame({"town": [f"t{k}" for k in level]}), ["town"], 0.2, rng)
    y = level_effects[level] + 0.5 * rng.normal(size=len(X))
    towns = list_completed_tables(make_sample(X, y), 1)[0].town
    is_imputed = X.town.isna() & (towns != "(other)")
    imputed_effects = level_effects[towns[is_imputed].str[1:].astype(int)]
    assert np.corrcoef(imputed_effects, y[is_imputed])[0, 1] == pytest.approx(1 / np.sqrt(1.25), abs=0.03)
