"""Effects for the log-link, ordinal and survival families, against statsmodels and the true values."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import expit
from statsmodels.miscmodels.ordinal_model import OrderedModel

import potentia
from potentia import InputError, PotentialityClassifier, PotentialityRegressor, PotentialitySurvival, PotentiaWarning

ROW_COUNT = 3000
OPTIONS = {"n_estimators": 5, "random_state": 0}
ORDINAL_CUTPOINTS = [-2, -0.5, 0, 1.5]


def draw_inputs():
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.normal(size=(ROW_COUNT, 2)), columns=["age", "noise"])
    X["treated"] = (X["age"] / 2 + generator.logistic(size=ROW_COUNT) > 0).astype(float)
    return X


def compute_linear_predictor(table):
    return 0.5 * table["age"] - 0.6 * table["treated"]


X = draw_inputs()
LINEAR_PREDICTOR = compute_linear_predictor(X).to_numpy()


class FittedCase(NamedTuple):
    model: PotentialityClassifier | PotentialityRegressor | PotentialitySurvival
    statsmodels_result: object
    y: np.ndarray
    exposure: np.ndarray | None = None


def draw_survival_target(generator, shape=1.0):
    """Draw Weibull times with S(t) = exp(-t ** shape * exp(LINEAR_PREDICTOR)). Older rows are censored sooner."""
    event_time = (generator.exponential(size=ROW_COUNT) / np.exp(LINEAR_PREDICTOR)) ** (1 / shape)
    censoring_time = generator.exponential(3 * np.exp(-X["age"] / 2))
    return np.column_stack([np.minimum(event_time, censoring_time), event_time <= censoring_time])


def fit_survival_case(generator, has_ties):
    y = draw_survival_target(generator)
    if has_ties:
        y[:, 0] = np.ceil(5 * y[:, 0]) / 5
    model = PotentialitySurvival(horizon=1, **OPTIONS).fit(X, y)
    return FittedCase(model, sm.PHReg(y[:, 0], X, y[:, 1], ties="efron").fit(), y)


def fit_ordinal_case(generator):
    y = np.digitize(LINEAR_PREDICTOR + generator.logistic(size=ROW_COUNT), ORDINAL_CUTPOINTS)
    model = PotentialityClassifier(family="ordinal", **OPTIONS).fit(X, y)
    return FittedCase(model, OrderedModel(y, X, distr="logit").fit(method="bfgs", disp=0), y)


def fit_log_link_case(generator, family_name):
    exposure = None
    if family_name == "poisson":
        exposure = generator.uniform(0.1, 3, ROW_COUNT)
        overdispersion = generator.gamma(2, 0.5, ROW_COUNT)
        y = generator.poisson(exposure * np.exp(LINEAR_PREDICTOR) * overdispersion)
        family = sm.families.Poisson()
    elif family_name == "gamma":
        y = generator.gamma(2, 50 * np.exp(LINEAR_PREDICTOR))
        family = sm.families.Gamma(sm.families.links.Log())
    else:
        claim_counts = generator.poisson(np.exp(LINEAR_PREDICTOR / 2))
        y = generator.gamma(claim_counts, 50 * np.exp(LINEAR_PREDICTOR / 2))
        family = sm.families.Tweedie(sm.families.links.Log(), var_power=1.5)
    model = PotentialityRegressor(family=family_name, **OPTIONS).fit(X, y, exposure=exposure)
    result = sm.GLM(y, sm.add_constant(X, prepend=False), family, exposure=exposure).fit(cov_type="HC1")
    return FittedCase(model, result, y, exposure)


@cache
def fit_case(case_name):
    generator = np.random.default_rng(1)
    if case_name in ("survival", "tied survival"):
        return fit_survival_case(generator, has_ties=case_name == "tied survival")
    if case_name == "ordinal":
        return fit_ordinal_case(generator)
    return fit_log_link_case(generator, case_name)


def analyze_case(case_name):
    case = fit_case(case_name)
    return case.model.analyze(X, case.y, exposure=case.exposure)


def compute_true_survival(times, **input_values):
    """Return the mean survival at `times` if all rows had `input_values`."""
    hazards = np.exp(compute_linear_predictor(X.assign(**input_values)))
    return np.exp(-np.outer(times, hazards)).mean(axis=1)


@pytest.mark.parametrize("case_name", ["poisson", "gamma", "tweedie", "ordinal", "survival", "tied survival"])
def test_effects_of_a_linear_model_match_statsmodels(case_name):
    case = fit_case(case_name)
    expected_effects = np.asarray(case.statsmodels_result.params)[:3]
    expected_std_errors = np.asarray(case.statsmodels_result.bse)[:3]
    regression_tolerance = 0.15 if "survival" in case_name else 0.02
    ratio_column = "odds_ratio" if case_name == "ordinal" else "ratio"

    effects = case.model.effects(scale="link").set_index("input").loc[X.columns]

    assert effects["shift"].tolist() == [1, 1, 1]
    assert_allclose((effects["regression"] - expected_effects) / expected_std_errors, 0, atol=regression_tolerance)
    assert_allclose((effects["effect"] - expected_effects) / expected_std_errors, 0, atol=0.5)
    assert_allclose(effects["std_error"], expected_std_errors, rtol=0.1)
    assert_allclose(np.log(effects[ratio_column]), effects["effect"])
    assert case.model.interactions().empty
    assert not case.model.fitted_.findings.warnings


def test_risk_difference_and_adjusted_survival_curves_match_the_truth():
    model = fit_case("survival").model
    effect = model.effects().set_index("input").loc["treated"]
    true_effect = (compute_true_survival([1], treated=0) - compute_true_survival([1], treated=1)).item()
    assert abs(effect["effect"] - true_effect) < 2.5 * effect["std_error"] < 0.06

    curves = model.survival_curves().query("input != 'noise'")
    for (name, value), curve in curves.groupby(["input", "value"]):
        assert_allclose(curve["survival"], compute_true_survival(curve["time"], **{name: float(value)}), atol=0.05)
        assert (curve["ci_high"] - curve["ci_low"])[curve["time"] > 0].between(0.005, 0.15).all()

    survival_at_horizon = model.survival_curves("treated").query("time == 1")["survival"]
    # The effect is the Cox model's, whereas the curves do not assume proportional hazards.
    assert effect["adjustment"] == "linear"
    assert -np.diff(survival_at_horizon).item() == pytest.approx(effect["effect"], abs=effect["std_error"])


def test_survival_curves_are_equal_after_save_and_load(tmp_path):
    model = fit_case("survival").model
    model.save(tmp_path / "model.npz")
    assert_frame_equal(potentia.load(tmp_path / "model.npz").survival_curves(), model.survival_curves())


def test_survival_curves_rejects_an_unknown_input():
    with pytest.raises(InputError, match="no input named 'agee'"):
        fit_case("survival").model.survival_curves("agee")


def test_fit_warns_of_nonproportional_hazards():
    y = draw_survival_target(np.random.default_rng(2), shape=1 + X["treated"].to_numpy())
    with pytest.warns(PotentiaWarning, match="hazards are not proportional in 'treated'.*higher late"):
        PotentialitySurvival(**OPTIONS).fit(X, y)


def test_fit_warns_of_nonproportional_odds():
    noise = np.random.default_rng(2).logistic(size=ROW_COUNT) * (1 + X["treated"])
    y = np.digitize(LINEAR_PREDICTOR + noise, [-2, 0, 2])
    with pytest.warns(PotentiaWarning, match="odds are not proportional in 'treated'.*higher at the top"):
        PotentialityClassifier(family="ordinal", **OPTIONS).fit(X, y)


def test_ordinal_std_errors_include_the_uncertainty_of_the_thresholds():
    """If the networks' thresholds were treated as known, the standard error of age would be 20% too small."""
    noise = np.random.default_rng(3).logistic(size=ROW_COUNT)
    y = np.digitize(4 * LINEAR_PREDICTOR + noise, [-4, -2, -1, 1])
    effects = PotentialityClassifier(family="ordinal", **OPTIONS).fit(X, y).effects(scale="link")
    expected = OrderedModel(y, X, distr="logit").fit(method="bfgs", disp=0)
    assert_allclose(effects["std_error"], expected.bse[:3], rtol=0.1)
    assert_allclose((effects["effect"] - expected.params[:3].to_numpy()) / effects["std_error"], 0, atol=0.8)


@pytest.mark.filterwarnings("ignore::potentia.PotentiaWarning")
def test_ordinal_regression_converges_with_many_rare_classes():
    noise = np.random.default_rng(4).logistic(size=ROW_COUNT)
    y = np.round(8 * LINEAR_PREDICTOR + 2 * noise)[:300].astype(int)
    _, class_sizes = np.unique(y, return_counts=True)
    assert (class_sizes == 1).sum() >= 3
    effects = PotentialityClassifier(family="ordinal", **OPTIONS).fit(X[:300], y).effects(scale="link")
    expected = OrderedModel(y, X[:300], distr="logit").fit(method="bfgs", disp=0, maxiter=500)
    assert_allclose(effects["regression"], expected.params[:3], atol=0.01)


@pytest.mark.parametrize("case_name", ["poisson", "gamma", "tweedie"])
def test_analysis_ratio_of_means_matches_the_truth(case_name):
    (ratio,) = analyze_case(case_name).effect("treated", scale="ratio").itertuples()
    assert abs(ratio.effect - np.exp(-0.6)) < 3 * ratio.std_error < 0.15


def test_analysis_mean_risks_match_the_truth():
    risks = analyze_case("survival").means("treated").sort_values("value")
    true_risks = [1 - compute_true_survival([1], treated=value).item() for value in (0, 1)]
    assert_allclose(risks["mean"], true_risks, atol=0.035)


def test_analysis_effects_on_ordinal_class_probabilities_match_the_truth():
    def compute_true_probabilities(treated):
        linear_predictor = compute_linear_predictor(X.assign(treated=treated)).to_numpy()
        exceedance = expit(linear_predictor[:, np.newaxis] - [-np.inf, *ORDINAL_CUTPOINTS, np.inf]).mean(axis=0)
        return -np.diff(exceedance)

    true_effects = compute_true_probabilities(treated=1) - compute_true_probabilities(treated=0)
    effects = analyze_case("ordinal").effect("treated")
    assert_allclose((effects["effect"] - true_effects) / effects["std_error"], 0, atol=3)
