"""Proportions, from the deviance to a fitted model."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import potentia
from potentia import InputError, PotentialityRegressor
from potentia.families import Fractional


def draw_proportions(row_count, intercept, trial_count, seed=0):
    generator = np.random.default_rng(seed)
    X = pd.DataFrame(generator.normal(size=(row_count, 2)), columns=["x", "z"])
    successes = generator.binomial(trial_count, expit(intercept + X["x"] + X["z"] / 2))
    return X, pd.Series(successes / trial_count, name="share")


@pytest.fixture(scope="module")
def model():
    return PotentialityRegressor(family="fractional", n_estimators=5, random_state=0).fit(*draw_proportions(800, 1, 8))


def test_deviance_and_gradient_match_statsmodels():
    X, y = draw_proportions(200, 0, 5)
    regression = sm.GLM(y, sm.add_constant(X), sm.families.Binomial()).fit()
    raw_prediction = regression.predict(which="linear")[:, np.newaxis]
    family = Fractional()
    assert family.compute_losses(raw_prediction, y.to_numpy()).sum() == pytest.approx(regression.deviance)
    assert_allclose(family.compute_gradient(raw_prediction, y.to_numpy())[:, 0], -2 * regression.resid_response)
    d2 = family.compute_metrics(raw_prediction, y.to_numpy(), np.ones(200))["d2"]
    assert d2 == pytest.approx(1 - regression.deviance / regression.null_deviance)


def test_link_effect_matches_the_quasi_binomial_regression(model):
    X, y = draw_proportions(800, 1, 8)
    expected = sm.GLM(y, sm.add_constant(X), sm.families.Binomial()).fit(cov_type="HC1")
    effect = model.effects(scale="link", steps={"x": 1}).set_index("input").loc["x"]
    assert effect["effect"] == pytest.approx(expected.params["x"], abs=expected.bse["x"])
    assert effect["std_error"] == pytest.approx(expected.bse["x"], rel=0.2)


def test_intervals_lie_in_the_unit_interval_and_cover_the_mass_at_one(model):
    X, y = draw_proportions(4000, 1, 8, seed=1)
    interval = model.predict_interval(X, level=0.9).dropna()
    assert interval["low"].min() == 0
    assert interval["high"].max() == 1
    assert 0.88 < y[interval.index].between(interval["low"], interval["high"]).mean() < 0.97


def test_small_proportions_are_learned():
    X, y = draw_proportions(400, -8, 100_000)
    fitted = PotentialityRegressor(family="fractional", n_estimators=5, interpret=False, random_state=0).fit(X, y)
    assert fitted.score(*draw_proportions(1000, -8, 100_000, seed=1)) > 0.9
    assert fitted.predict(X).mean() == pytest.approx(y.mean(), rel=0.03)


def test_saved_model_predicts_the_same(model, tmp_path):
    X, _ = draw_proportions(50, 1, 8)
    model.save(tmp_path / "model.npz")
    loaded = potentia.load(tmp_path / "model.npz")
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))


def test_percentages_are_rejected_with_the_row(model):
    X, y = draw_proportions(50, 1, 8)
    y[7] = 62.5
    message = r"'share' is outside the range of a proportion.*first in row 7 .*There it is 62\.5\. Divide"
    for method in (PotentialityRegressor(family="fractional").fit, model.validate, model.score):
        with pytest.raises(InputError, match=message):
            method(X, y)
