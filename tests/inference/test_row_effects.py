"""`predict_effects` and `evaluate_effects`, on simulated data with known effects."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from inference.helpers import KnownOutcomeModel, draw_binary, draw_gaussian, draw_inputs, draw_multiclass, fit_model
from scipy.special import expit

from potentia import InputError, PotentialityRegressor, PotentialitySurvival, PotentiaWarning, parallel
from potentia.data.sample import prepare_sample
from potentia.inference.imputations import iter_cross_fits
from potentia.inference.treatment.effect_scores import Member
from potentia.inference.treatment.row_effects import RowEffects
from potentia.inference.treatment.treatment_effects import TreatmentEffects
from potentia.inference.treatment.treatment_fit import Question


def draw_study(seed, row_count):
    generator = np.random.default_rng(seed)
    X = draw_inputs(generator, row_count, "abc")
    return generator, X.assign(t=draw_binary(generator, 0.5 * X.a))


def compute_mean(X, modification=1.0):
    return X.a + 2 * np.abs(X.b) + X.t * (1 + modification * X.c)


def build_known_row_effects(X, y, function, **question):
    """Return the row effects of t, with `function` in place of the networks."""
    sample = prepare_sample(X, y, classify=False)
    make_model = partial(KnownOutcomeModel, function, sample)
    member = Member(lambda columns: make_model(columns, slice(None), {}).predict_out_of_fold({}), np.ones(len(X), bool))
    with parallel.single_threaded_blas:
        cross_fits = list(iter_cross_fits(sample, make_model, np.ones(X.shape[1]), seed=0))
        effects = TreatmentEffects(cross_fits, X.columns.get_loc("t"), sample)
        return RowEffects(effects, Question(**question), [member])


def fit_and_analyze(X, y, **design):
    return fit_model(X, y, **design, interpret=False).analyze(X, y, **design)


@pytest.mark.parametrize("predicted_modification", [1.0, 3.0])
def test_predictions_are_calibrated_to_the_true_effects(predicted_modification):
    generator, X = draw_study(0, 3000)
    y = draw_gaussian(generator, compute_mean(X))
    # The model also lacks the average effect, as members that prune the treatment do.
    row_effects = build_known_row_effects(X, y, lambda X: compute_mean(X, predicted_modification) - X.t)
    assert np.sqrt(np.mean(np.square(row_effects.predict()[0] - (1 + X.c)))) < 0.12

    table = row_effects.tabulate_groups(0.95)
    expected = (1 + X.c).groupby(pd.qcut(X.c, 5), observed=True).mean().to_numpy()
    assert (np.abs(table.effect - expected) < 3 * table.std_error).all()
    assert table.rows.tolist() == [600] * 5
    assert table.heterogeneity_p_value[0] < 1e-6


def test_predictions_in_the_wrong_order_are_shrunk_to_the_average_effect():
    generator, X = draw_study(1, 1000)
    y = draw_gaussian(generator, compute_mean(X))
    row_effects = build_known_row_effects(X, y, lambda X: compute_mean(X, -1))
    assert np.ptp(row_effects.predict()) == 0
    assert row_effects.tabulate_groups(0.95).heterogeneity_p_value[0] > 0.99


def test_spurious_predictions_of_a_constant_effect_are_rarely_significant():
    p_values = []
    for seed in range(40):
        generator, X = draw_study(seed, 300)
        y = draw_gaussian(generator, compute_mean(X, 0))
        p_values.append(build_known_row_effects(X, y, compute_mean).tabulate_groups(0.95).heterogeneity_p_value[0])
    assert np.isfinite(p_values).all()
    assert np.sum(np.array(p_values) < 0.05) <= 4


def test_step_of_a_numeric_treatment_has_each_rows_slope():
    generator, X = draw_study(2, 3000)
    X["t"] = 0.5 * X.a + generator.normal(size=len(X))
    y = draw_gaussian(generator, compute_mean(X))
    [predictions] = build_known_row_effects(X, y, compute_mean, step=0.5).predict()
    assert np.sqrt(np.mean(np.square(predictions - 0.5 * (1 + X.c)))) < 0.05


def test_linear_model_predicts_its_coefficient_for_all_rows():
    generator, X = draw_study(3, 400)
    y = draw_gaussian(generator, X.a + X.t)
    analysis = fit_and_analyze(X, y)
    expected = sm.OLS(y, sm.add_constant(X)).fit().params["t"]
    np.testing.assert_allclose(analysis.predict_effects("t").effect, expected, rtol=1e-5)
    [row] = analysis.evaluate_effects("t").itertuples()
    assert row.effect == pytest.approx(expected, rel=1e-5)
    assert np.isnan(row.heterogeneity_p_value)
    assert "the same in all rows" in " ".join(analysis.summary("t").split())


def test_logistic_model_predicts_its_risk_differences_for_new_rows():
    generator, X = draw_study(4, 600)
    y = draw_binary(generator, X.a + X.t - 1)
    new_rows = draw_study(5, 20)[1].set_axis(range(100, 120))
    logit = sm.Logit(y, X.assign(constant=1)).fit(disp=False)
    expected = logit.predict(new_rows.assign(t=1, constant=1)) - logit.predict(new_rows.assign(t=0, constant=1))
    predictions = fit_and_analyze(X, y).predict_effects("t", new_rows)
    pd.testing.assert_series_equal(predictions.effect, expected, check_names=False, atol=1e-4)


def test_networks_find_heterogeneity_with_weights_groups_and_missing_values(tmp_path):
    generator, X = draw_study(6, 1500)
    y = draw_gaussian(generator, compute_mean(X))
    X.loc[generator.random(len(X)) < 0.1, "b"] = np.nan
    weights = generator.uniform(1, 2, len(X))
    weights[0] = 0
    analysis = fit_and_analyze(X, y, sample_weight=weights, groups=X.index // 10)

    predictions = analysis.predict_effects("t").effect
    assert predictions.isna().tolist() == (weights == 0).tolist()
    assert predictions.corr(X.c) > 0.8
    assert np.average(predictions[1:], weights=weights[1:]) == pytest.approx(analysis.effect("t").effect[0])
    assert analysis.predict_effects("t", X).effect.corr(X.c) > 0.8
    assert analysis.evaluate_effects("t").heterogeneity_p_value[0] < 1e-6
    analysis.report(tmp_path / "report.html", "t")
    page = (tmp_path / "report.html").read_text()
    assert "by fifth of the predicted effect" in page
    assert "Demirer" in page


def test_each_contrast_and_class_has_a_block_of_predictions():
    generator, X = draw_study(7, 900)
    X["t"] = generator.choice(list("pqr"), len(X))
    y = draw_multiclass(generator, [0 * X.a, X.a + (X.t == "q"), 2 * np.abs(X.b) - 1])
    analysis = fit_and_analyze(X, y)
    means = analysis.predict_effects("t").groupby(["contrast", "outcome"], sort=False).effect.mean()
    np.testing.assert_allclose(means, analysis.effect("t").effect, atol=1e-6)
    assert len(analysis.evaluate_effects("t")) == 2 * 3 * 5


@pytest.mark.parametrize("curvature", [0, 1])
@pytest.mark.parametrize("family", ["poisson", "gamma", "fractional", "survival"])
def test_predictions_follow_the_true_differences_in_each_family(family, curvature):
    generator, X = draw_study(8, 1000)
    index = 0.7 * X.a + curvature * (np.abs(X.b) - 1) - 1.5
    rates = np.exp(index + X.t)
    options = {"random_state": 0, "n_jobs": 1, "n_estimators": 5, "max_iter": 30, "interpret": False}
    if family == "survival":
        times = generator.exponential(1 / rates)
        model, y = PotentialitySurvival(horizon=0.3, **options), np.column_stack([np.minimum(times, 2), times < 2])
    else:
        draws = {
            "poisson": generator.poisson(3 * rates),
            "gamma": generator.gamma(5, rates),
            "fractional": generator.binomial(20, expit(index + X.t)) / 20,
        }
        model, y = PotentialityRegressor(family=family, **options), draws[family]
    with warnings.catch_warnings(action="ignore", category=PotentiaWarning):
        analysis = model.fit(X, y).analyze(X, y)
    assert analysis.predict_effects("t").effect.corr(index, method="spearman") > 0.6
    assert analysis.evaluate_effects("t").effect.notna().all()


def test_staggered_adoption_raises_an_error():
    generator = np.random.default_rng(9)
    unit, year = np.divmod(np.arange(240), 8)
    X = pd.DataFrame({"state": unit, "year": year, "t": (year >= 2 + 2 * (unit % 4)).astype(int)})
    y = draw_gaussian(generator, X.t + unit / 10)
    analysis = fit_model(X, y, groups=unit, fixed_effects=["state", "year"], interpret=False).analyze(X, y, groups=unit)
    with pytest.raises(InputError, match="at different times"):
        analysis.predict_effects("t")
    assert "Predicted effects" not in analysis.summary("t", among="treated")
