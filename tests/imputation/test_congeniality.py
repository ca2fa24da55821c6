"""A regression on the completed tables finds what it would on the complete table, with valid standard errors."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from imputation.helpers import (
    delete_values,
    estimate_pooled,
    fit_least_squares,
    list_completed_tables,
    make_confounded_table,
    make_sample,
    pool_fits,
)
from scipy.special import expit


def assert_near_complete_fit(X, incomplete, y, tolerance, transform=lambda table: table, **options):
    expected, _ = fit_least_squares(transform(X), y)
    actual = estimate_pooled(make_sample(incomplete, y, **options), y, transform)
    np.testing.assert_allclose(actual.drop("intercept"), expected.drop("intercept"), atol=tolerance)


def test_deletion_that_depends_on_the_outcome_causes_no_bias():
    rng = np.random.default_rng(0)
    X = make_confounded_table(10_000, rng)
    y = X.z + rng.normal(size=len(X))
    assert_near_complete_fit(X, delete_values(X, ["z"], expit(y - 1), rng), y, 0.04)


@pytest.mark.parametrize("level_count", [2, 3, 12])
def test_categorical_confounder_gives_null_treatment_no_effect(level_count):
    rng = np.random.default_rng(0)
    level = rng.integers(0, level_count, 10_000)
    effects = rng.permutation(np.linspace(-1.2, 1.2, level_count))[level]
    X = pd.DataFrame({"t": (rng.random(10_000) < expit(1.5 * effects - 2)) * 1.0, "z": [f"z{k}" for k in level]})
    y = effects + rng.normal(size=len(X))
    estimates = estimate_pooled(make_sample(delete_values(X, ["z"], 0.3, rng), y), y)
    assert estimates["t"] == pytest.approx(fit_least_squares(X, y)[0]["t"], abs=0.04)


def test_interaction_is_preserved():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"t": rng.integers(0, 2, 5000) * 1.0, "z": rng.normal(size=5000)})
    y = X.t * X.z + rng.normal(size=len(X))
    assert_near_complete_fit(X, delete_values(X, ["z"], 0.3, rng), y, 0.05, lambda table: table.eval("tz = t * z"))


def test_u_shape_is_preserved():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"z": rng.normal(size=5000)})
    y = X.z**2 + rng.normal(size=len(X))
    assert_near_complete_fit(X, delete_values(X, ["z"], 0.3, rng), y, 0.04, lambda table: table.eval("zz = z * z"))


def test_correlated_columns_that_are_missing_together_are_redrawn():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(4000, 1)) + 0.1 * rng.normal(size=(4000, 3)), columns=["a", "b", "c"])
    y = X.a + rng.normal(size=len(X))
    is_missing = rng.random(len(X)) < 0.3
    incomplete = delete_values(X, X.columns, np.where(is_missing, 1, 0.02), rng)
    first, second = list_completed_tables(make_sample(incomplete, y), 2)
    # Given y, a has half of its variance. So that is the correlation of two independent draws.
    assert first.a[is_missing].corr(second.a[is_missing]) == pytest.approx(0.5, abs=0.08)
    assert second.a[is_missing].corr(second.c[is_missing]) > 0.98


@pytest.mark.parametrize("family", ["binomial", "multinomial", "ordinal", "poisson", "survival"])
def test_outcome_of_each_family_is_used(family):
    rng = np.random.default_rng(0)
    X = make_confounded_table(5000, rng)
    z = X.z.to_numpy()
    options = {"family": family}
    glm_family = sm.families.Binomial()
    exposure = None
    if family == "poisson":
        exposure = options["exposure"] = rng.uniform(0.2, 3, len(X))
        y = response = rng.poisson(exposure * np.exp(0.7 * z))
        glm_family = sm.families.Poisson()
    elif family == "survival":
        event_time = rng.exponential(np.exp(-0.7 * z))
        exposure = np.minimum(event_time, rng.exponential(2, len(X)))
        response = (exposure == event_time) * 1
        y = pd.DataFrame({"time": exposure, "event": response})
        glm_family = sm.families.Poisson()
    else:
        y = np.digitize(z + rng.logistic(size=len(X)), [0] if family == "binomial" else [0, 1])
        response = (y > 0) * 1
        options = {"family": family if family == "ordinal" else "auto", "classify": True}

    def fit_glm(table):
        return sm.GLM(response, sm.add_constant(table), glm_family, exposure=exposure).fit()

    tables = list_completed_tables(make_sample(delete_values(X, ["z"], 0.3, rng), y, **options))
    estimates = np.mean([fit_glm(table).params for table in tables], axis=0)
    expected = fit_glm(X)
    # Imputing without the outcome would move the coefficient of z by at least seven standard errors.
    assert np.abs((estimates - expected.params) / expected.bse).max() < 2


def test_informative_weights_are_used():
    rng = np.random.default_rng(0)
    X = make_confounded_table(20_000, rng)
    y = X.z + rng.normal(size=len(X))
    probabilities = 0.1 + 0.9 * expit(2 * X.z * y - 2)
    is_sampled = rng.random(len(X)) < probabilities
    X, y, weights = X[is_sampled], y[is_sampled], 1 / probabilities[is_sampled].to_numpy()
    sample = make_sample(delete_values(X, ["z"], 0.3, rng), y, sample_weight=weights)
    expected, _ = fit_least_squares(X, y, weights)
    np.testing.assert_allclose(estimate_pooled(sample, y, weights=weights), expected, atol=0.05)


@pytest.mark.parametrize("declaration", ["groups", "fixed_effects"])
def test_relations_within_clusters_are_preserved(declaration):
    rng = np.random.default_rng(0)
    unit = np.repeat(np.arange(1000), 4)
    first_trait, second_trait = rng.normal(size=(2, 1000))[:, unit]
    z = 2 * first_trait + rng.normal(size=len(unit))
    X = pd.DataFrame({"t": z + second_trait + rng.normal(size=len(unit)), "z": z})
    y = z - 3 * first_trait + 2 * second_trait + rng.normal(size=len(unit))
    incomplete = delete_values(X, ["z"], 0.3, rng)
    options = {"groups": unit}
    if declaration == "fixed_effects":
        incomplete["unit"] = unit
        options = {"fixed_effects": ["unit"]}

    def subtract_means(table):
        return table[["t", "z"]] - table[["t", "z"]].groupby(unit).transform("mean")

    assert_near_complete_fit(X, incomplete, y, 0.04, subtract_means, **options)


def test_column_that_is_constant_within_clusters_stays_so():
    rng = np.random.default_rng(0)
    unit = np.repeat(np.arange(1000), rng.integers(2, 8, 1000))
    X = make_confounded_table(1000, rng).assign(kind=rng.choice(["a", "b", "c"], 1000)).iloc[unit]
    X = X.reset_index(drop=True)
    y = X.z + 2 * rng.normal(size=len(X))
    is_unit_missing = (rng.random(1000) < 0.25)[unit]
    incomplete = delete_values(X, ["z", "kind"], np.where(is_unit_missing, 1, 0.1), rng)
    completed = list_completed_tables(make_sample(incomplete, y, groups=unit), 1)[0]
    assert (completed.groupby(unit).nunique() == 1).all(axis=None)
    assert_near_complete_fit(X, incomplete, y, 0.12, groups=unit)


@pytest.mark.parametrize("kind", ["number", "binary", "category"])
def test_between_variance_includes_parameter_uncertainty(kind):
    """With half of the values missing and no predictor, the pooled mean is as uncertain as the observed mean."""
    rng = np.random.default_rng(0)
    values = {"number": rng.normal(size=400), "binary": np.arange(400) % 2.0, "category": np.arange(400) % 3}[kind]
    X = pd.DataFrame({"z": np.where(np.arange(400) < 200, values, np.nan)})
    sample = make_sample(X, rng.normal(size=400), categorical=["z"] if kind == "category" else None)
    columns = [table.z.astype(float) for table in list_completed_tables(sample, 300)]
    _, standard_error = pool_fits([(pd.Series(z.mean()), pd.Series(z.var() / 400)) for z in columns])
    # Draws from a fixed distribution would give a ratio of 0.87.
    assert standard_error[0] / X.z.sem() == pytest.approx(1, abs=0.06)
