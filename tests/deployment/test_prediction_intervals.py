from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats
from sklearn.base import clone

from potentia import InputError, PotentialityRegressor, PotentiaWarning, load
from potentia.deployment.bins import Bins
from potentia.deployment.interval_fitting import fit_intervals
from potentia.families import Gaussian

pytestmark = pytest.mark.filterwarnings("ignore::potentia.PotentiaWarning")


def compute_row_coverage(model, X, y, level=0.9, **arguments):
    """Return whether each value of `y` lies in its prediction interval."""
    bounds = model.predict_interval(X, level, **arguments)
    return y.between(bounds["low"], bounds["high"])


# An interval whose bound is a count or zero includes that point mass, so its coverage exceeds the level.
@pytest.mark.parametrize(
    ("family", "max_coverage"), [("gaussian", 0.94), ("gamma", 0.94), ("poisson", 0.99), ("tweedie", 0.98)]
)
def test_predict_interval_covers_each_prediction_quintile(
    family, max_coverage, get_model, large_training_data, new_data
):
    # With the 1,500 rows of the shared models, a quintile's coverage would vary by 0.02 by chance alone.
    data = large_training_data
    model = clone(get_model(family)).fit(data.X, data.targets[family], **data.get_arguments(family))
    is_covered = compute_row_coverage(model, new_data.X, new_data.targets[family], **new_data.get_arguments(family))
    quintiles = pd.qcut(model.predict(new_data.X), 5).codes
    coverage_by_quintile = is_covered.groupby(quintiles).mean()
    assert coverage_by_quintile.between(0.85, max_coverage).all(), coverage_by_quintile


def test_interval_width_follows_heteroscedastic_input(get_model, new_data):
    model = get_model("gaussian")
    X = new_data.X
    y = new_data.targets["gaussian"]
    assert compute_row_coverage(model, X, y).groupby(X["children"]).mean().between(0.86, 0.94).all()
    widths = model.predict_interval(X).diff(axis=1)["high"].groupby(X["children"]).mean()
    assert widths[1] > 2.5 * widths[0]


def test_count_interval_has_integer_bounds_and_covers_at_any_exposure(get_model, new_data):
    model = get_model("poisson")
    exposure = new_data.exposure
    bounds = model.predict_interval(new_data.X, exposure=exposure)
    assert (bounds % 1 == 0).all(axis=None)
    assert bounds["low"].min() == 0
    is_covered = compute_row_coverage(model, new_data.X, new_data.targets["poisson"], exposure=exposure)
    assert is_covered.groupby(exposure > 1).mean().between(0.88, 0.99).all()


@pytest.mark.parametrize("level", [0.5, 0.8, 0.98])
def test_predict_interval_covers_at_level_and_survives_saving(level, get_model, new_data, tmp_path):
    model = get_model("gamma")
    X = new_data.X
    y = new_data.targets["gamma"]
    assert compute_row_coverage(model, X, y, level).mean() == pytest.approx(
        level, abs=0.09 * np.sqrt(level * (1 - level))
    )
    model.save(tmp_path / "model.npz")
    assert_frame_equal(load(tmp_path / "model.npz").predict_interval(X, level), model.predict_interval(X, level))


def fit_constant_intervals(residuals, binned_inputs=()):
    ones = np.ones(len(residuals))
    return fit_intervals(Gaussian(), np.zeros((len(residuals), 1)), residuals, 1.0, ones, ones, binned_inputs)


def fit_regressor(X, y, family="auto", **arguments):
    return PotentialityRegressor(family=family, interpret=False, random_state=0).fit(X, y, **arguments)


@pytest.mark.parametrize("distribution", [stats.norm(), stats.t(3), stats.lognorm(1)], ids=["normal", "t", "lognormal"])
@pytest.mark.parametrize(("row_count", "level"), [(19, 0.9), (99, 0.9), (299, 0.99)])
def test_bounds_have_nominal_mean_coverage(distribution, row_count, level):
    coverages = []
    for residuals in distribution.rvs((100, row_count), random_state=0):
        low, high = fit_constant_intervals(residuals).compute_bounds(Gaussian(), np.zeros((1, 1)), 1.0, [], level)
        coverages.append(distribution.cdf(high) - distribution.cdf(low))
    assert 1 - np.mean(coverages) == pytest.approx(1 - level, rel=0.45)


@pytest.mark.parametrize("row_count", [19, 99, 400])
def test_fit_intervals_stores_no_single_residual(row_count):
    residuals = np.random.default_rng(0).standard_t(3, row_count)
    intervals = fit_constant_intervals(residuals)
    stored = intervals.quantiles[0] * intervals.scales[0]
    assert not np.isclose(stored[:, np.newaxis], residuals, rtol=1e-7, atol=0).any()


def test_fit_intervals_gives_bin_of_two_rows_multiplier_one():
    bin_indices = np.r_[np.arange(400) % 2, 2, 2]
    residuals = np.random.default_rng(0).normal(size=402) * np.array([1, 5, 50])[bin_indices]
    [factor] = fit_constant_intervals(residuals, [(Bins(0, True, np.array([0.5])), bin_indices)]).scale_factors
    assert factor.multipliers[0] < factor.multipliers[2] == 1 < factor.multipliers[1]


@pytest.mark.parametrize("family", ["auto", "poisson", "tweedie"])
def test_low_is_zero_only_where_zeros_are_likely(family):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(3400, 2))
    counts = generator.poisson(np.exp(0.5 + 1.2 * X[:, 0]))
    censored = np.maximum(1.2 + 2 * X[:, 0] + generator.normal(size=3400), 0)
    y = {"auto": censored, "poisson": counts, "tweedie": generator.gamma(counts)}[family]
    assert np.mean(y == 0) > 0.25
    bounds = fit_regressor(X[:400], y[:400], family).predict_interval(X[400:])
    assert (bounds["low"][X[400:, 0] > 1.3] > 0).mean() > 0.9
    assert (bounds["low"][X[400:, 0] < -0.5] == 0).all()
    assert np.mean(y[400:] < bounds["low"]) < 0.08


def generate_trend(slope):
    """Return 900 days, of which the first 600 are for training. The noise has a standard deviation of 1."""
    generator = np.random.default_rng(0)
    days = np.arange(900)
    X = pd.DataFrame({"day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"), "x": generator.normal(size=900)})
    return X, X["x"] + slope * days + generator.normal(size=900)


def test_interval_beyond_dates_of_trend_covers_or_is_nan():
    X, y = generate_trend(slope=0.03)
    model = fit_regressor(X[:600], y[:600])
    with pytest.warns(PotentiaWarning, match="interval is NaN.*'day'"):
        bounds = model.predict_interval(X[600:])
    assert bounds[:50].notna().all(axis=None)
    assert bounds[-100:].isna().all(axis=None)
    coverage = compute_row_coverage(model, X[600:], y[600:])[bounds["low"].notna()].mean()
    assert coverage > 0.85
    assert model.validate(X[600:], y[600:]).scores().loc["interval_coverage", "estimate"] == pytest.approx(coverage)
    assert_frame_equal(model.predict_interval(X[615:616]), bounds[15:16], rtol=1e-4)


def test_validate_without_any_interval_reports_nan_coverage(tmp_path):
    X, y = generate_trend(slope=0.03)
    validation = fit_regressor(X[:600], y[:600]).validate(X[800:], y[800:], by="x")
    assert validation.scores().loc["interval_coverage"].isna().all()
    assert "interval is NaN" in validation.summary()
    validation.report(tmp_path / "validation.html")
    assert "interval is NaN" in (tmp_path / "validation.html").read_text("utf-8")


def test_interval_beyond_dates_without_effect_keeps_its_width():
    X, y = generate_trend(slope=0)
    bounds = fit_regressor(X[:600], y[:600]).predict_interval(X[600:])
    assert np.mean(bounds["high"].to_numpy() - bounds["low"].to_numpy()) == pytest.approx(2 * 1.645, rel=0.25)


@pytest.mark.parametrize("sign", [-1, 1])
def test_interval_beyond_numeric_range_widens_and_then_is_nan(sign):
    X, y = generate_trend(slope=0)
    model = fit_regressor(X, y)
    assert compute_row_coverage(model, X.assign(x=5 * sign), y - X["x"] + 5 * sign).mean() > 0.85
    assert model.predict_interval(X.assign(x=30 * sign)).isna().all(axis=None)


def test_interval_is_nan_only_if_residuals_follow_time_argument(tmp_path):
    X, y = generate_trend(slope=0)
    assert fit_regressor(X[["x"]], y, time=X["day"]).predict_interval(X[["x"]]).notna().all(axis=None)
    X, y = generate_trend(slope=0.01)
    fit_regressor(X[["x"]], y, time=X["day"]).save(tmp_path / "model.npz")
    with pytest.warns(PotentiaWarning, match="residuals change with"):
        assert load(tmp_path / "model.npz").predict_interval(X[["x"]]).isna().all(axis=None)


def test_predict_interval_covers_weighted_population():
    generator = np.random.default_rng(0)
    is_noisy = generator.random(1500) < 0.5
    X = generator.normal(size=(1500, 1))
    y = generator.normal(size=1500) * np.where(is_noisy, 10, 1)
    model = PotentialityRegressor(None, max_iter=2, n_estimators=5, interpret=False, random_state=0)
    bounds = model.fit(X, y, sample_weight=np.where(is_noisy, 1e-4, 1)).predict_interval(X)
    assert (bounds["high"] - bounds["low"]).mean() == pytest.approx(2 * 1.645, rel=0.15)


@pytest.mark.parametrize(
    ("family", "arguments", "message"),
    [
        ("binomial", {}, "predict_proba"),
        ("survival", {}, "predict_survival"),
        ("gamma", {"level": 90}, "level must be"),
        ("gamma", {"level": 0.9999}, "at most 0.99"),
        ("gaussian", {"exposure": 2}, "An exposure applies"),
    ],
)
def test_predict_interval_rejects_invalid_request(family, arguments, message, get_model, new_data):
    with pytest.raises(InputError, match=message):
        get_model(family).predict_interval(new_data.X, **arguments)


def test_model_without_intervals_or_profiles_asks_for_refit():
    directory = Path(__file__).parents[1] / "storage/fixtures/format-1"
    model = load(directory / "regression.npz")
    X = pd.read_csv(directory / "rows.csv")
    with pytest.raises(InputError, match="Fit it again"):
        model.predict_interval(X)
    validation = model.validate(X, np.arange(len(X)))
    assert "loss" in validation.scores().index
    with pytest.raises(InputError, match="Fit it again"):
        validation.drift()
