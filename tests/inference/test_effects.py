"""`effects()`, against statsmodels and known true effects."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from inference.helpers import (
    UNTRAINED,
    draw_binary,
    draw_gaussian,
    draw_inputs,
    draw_multiclass,
    fit_model,
    is_within_3_se,
)
from scipy.special import expit

from potentia.errors import InputError

# For the columns of `build_design_matrix`.
TRUE_COEFFICIENTS = [0.5, 0.8, 0, -0.03, 0, 0.7]


class Survey(NamedTuple):
    X: pd.DataFrame
    linear_predictor: pd.Series
    weights: np.ndarray


@pytest.fixture(scope="module")
def survey():
    generator = np.random.default_rng(0)
    X = draw_inputs(generator, 1500, "ab", correlation=0.4)
    X["paid"] = generator.choice([10.0, 30.0], 1500)
    X["town"] = generator.choice(["p", "q", "r"], 1500, p=[0.2, 0.5, 0.3])
    linear_predictor = 0.8 * X.a - 0.03 * X.paid + 0.7 * (X.town == "r") + 0.5
    return Survey(X, linear_predictor, generator.uniform(0.3, 3, 1500))


def build_design_matrix(X):
    return np.column_stack([np.ones(len(X)), X.a, X.b, X.paid, X.town == "p", X.town == "r"]).astype(float)


def compute_marginal_effects(predict, X, weights):
    """Return the average marginal effects in the order of `effects()`. `predict` takes a design matrix."""

    def compute_difference(name, high, low):
        high_prediction = predict(build_design_matrix(X.assign(**{name: high})))
        low_prediction = predict(build_design_matrix(X.assign(**{name: low})))
        return high_prediction - low_prediction

    row_effects = [
        compute_difference("a", X.a + 1e-4, X.a - 1e-4) / 2e-4,
        compute_difference("b", X.b + 1e-4, X.b - 1e-4) / 2e-4,
        compute_difference("paid", 30.0, 10.0),
        compute_difference("town", "p", "q"),
        compute_difference("town", "r", "q"),
    ]
    return np.hstack([np.average(effects, axis=0, weights=weights) for effects in row_effects])


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("draw_target", "family"), [(draw_gaussian, sm.families.Gaussian()), (draw_binary, sm.families.Binomial())]
)
def test_regression_column_matches_statsmodels_and_effects_match_the_truth(survey, draw_target, family, is_weighted):
    X = survey.X
    y = draw_target(np.random.default_rng(1), survey.linear_predictor)
    weights = survey.weights if is_weighted else None
    glm = sm.GLM(y, build_design_matrix(X), family, var_weights=weights).fit(cov_type="HC0")
    model = fit_model(X, y, weights)

    effects = model.effects()
    assert effects.regression.to_numpy() == pytest.approx(compute_marginal_effects(glm.predict, X, weights), abs=1e-4)
    true_effects = compute_marginal_effects(lambda matrix: family.link.inverse(matrix @ TRUE_COEFFICIENTS), X, weights)
    assert is_within_3_se(effects, true_effects)

    link_effects = model.effects(scale="link")
    assert link_effects.regression.to_numpy()[3:] == pytest.approx(glm.params[4:], abs=1e-3)
    std_errors_per_unit = link_effects.std_error / link_effects["shift"].fillna(1)
    assert std_errors_per_unit.to_numpy() == pytest.approx(glm.bse[1:], rel=0.12)
    assert abs(link_effects.per_unit[2] + 0.03) < 3 * link_effects.std_error[2] / 20


def test_multiclass_effects_match_multinomial_regression_and_sum_to_zero(survey):
    X = survey.X
    y = draw_multiclass(np.random.default_rng(2), [np.zeros(len(X)), survey.linear_predictor, -0.5 * X.b])
    multinomial_logit = sm.MNLogit(y, build_design_matrix(X)).fit(disp=0)
    expected = compute_marginal_effects(multinomial_logit.predict, X, None)
    effects = fit_model(X, y).effects()
    assert list(effects.outcome[:3]) == ["0", "1", "2"]
    assert effects.regression.to_numpy() == pytest.approx(expected, abs=1e-4)
    assert (np.abs(effects.effect - expected) < effects.std_error * 1.5).all()
    assert effects.effect.to_numpy().reshape(-1, 3).sum(axis=1) == pytest.approx(0, abs=1e-5)


def test_effects_respect_reference_positive_and_level(survey):
    y = draw_binary(np.random.default_rng(3), survey.linear_predictor)
    model = fit_model(survey.X, y)
    default_effects = model.effects()
    reversed_effects = fit_model(survey.X, y, reference={"town": "r"}, positive=0).effects()
    assert list(reversed_effects.contrast[3:]) == ["p vs r", "q vs r"]
    assert reversed_effects.effect[4] == pytest.approx(default_effects.effect[4], abs=0.01)
    assert reversed_effects.effect[0] == pytest.approx(-default_effects.effect[0], abs=0.01)

    one_sigma_effects = model.effects(level=0.6827, scale="link")
    half_widths = one_sigma_effects.ci_high - one_sigma_effects.effect
    assert half_widths.to_numpy() == pytest.approx(one_sigma_effects.std_error.to_numpy(), rel=0.01)
    assert np.log(one_sigma_effects.odds_ratio_low).to_numpy() == pytest.approx(one_sigma_effects.ci_low.to_numpy())

    with pytest.raises(InputError, match=r"0\.95"):
        model.effects(level=95)
    with pytest.raises(InputError, match="'link'"):
        model.effects(scale="odds")


def test_std_errors_are_cluster_robust():
    generator = np.random.default_rng(4)
    groups = generator.permutation(np.arange(1200) % 120)
    X = draw_inputs(generator, 1200, "ab")
    X["treated"] = groups % 2.0
    y = draw_gaussian(generator, X.a + 0.5 * X.treated + generator.normal(size=120)[groups])
    ols = sm.OLS(y, sm.add_constant(X)).fit(cov_type="cluster", cov_kwds={"groups": groups})
    assert fit_model(X, y, groups=groups).effects().std_error[2] == pytest.approx(ols.bse["treated"], rel=0.1)
    assert fit_model(X, y).effects().std_error[2] < ols.bse["treated"] / 2


def test_effects_are_unbiased_with_untrained_networks():
    generator = np.random.default_rng(5)
    X = draw_inputs(generator, 3000, "abc", correlation=0.5)
    effects = fit_model(X, draw_binary(generator, X.a - 1), **UNTRAINED).effects()
    true_effect = np.mean(expit(X.a - 1) * expit(1 - X.a))
    assert is_within_3_se(effects, [true_effect, 0, 0])
    assert (effects.std_error < 0.015).all()
    assert effects.model.abs().max() < 0.01


def test_null_input_confounded_by_a_square_has_no_effect():
    generator = np.random.default_rng(6)
    X = draw_inputs(generator, 2000, "ab")
    X["b"] += X.a**2
    null_effect = fit_model(X, draw_gaussian(generator, X.a**2)).effects().iloc[1]
    assert null_effect.regression > 0.6
    assert abs(null_effect.effect) < 3 * null_effect.std_error < 0.15


def test_effects_are_equivariant_under_a_change_of_units():
    generator = np.random.default_rng(7)
    X = draw_inputs(generator, 400, "ab")
    y = draw_gaussian(generator, X.a)
    original = fit_model(X, y).effects()
    scaled = fit_model(X.assign(a=X.a * 1e6 + 1e9), y * 1e-9).effects()
    assert scaled.effect.to_numpy() * 1e9 == pytest.approx(original.effect.to_numpy(), abs=0.01)
    assert scaled.per_unit[0] * 1e15 == pytest.approx(original.per_unit[0], abs=0.01)


def test_contraception_example_has_the_expected_patterns():
    X = pd.read_csv(Path(__file__).parents[2] / "examples/contraception.csv")
    y = X.pop("uses_contraception")
    inputs = fit_model(X, y, n_estimators="auto", max_iter="auto").inputs()
    assert list(inputs.pattern[["age", "children", "education"]]) == ["lowers", "raises", "differs"]
    assert not inputs.linear["children"]


def test_effect_weights_slopes_by_the_conditional_variance_of_the_input():
    generator = np.random.default_rng(8)
    is_wide = generator.random(4000) < 0.5
    X = pd.DataFrame({"x": generator.normal(size=4000) * np.where(is_wide, 3, 1), "wide": is_wide})
    slope = fit_model(X, draw_gaussian(generator, X.x * is_wide)).effects(steps={"x": 1}).iloc[0]
    assert is_within_3_se(slope, 9 / (9 + 1))
    assert slope.std_error < 0.02


def test_level_contrast_is_not_contaminated_by_the_effects_of_other_levels():
    generator = np.random.default_rng(9)
    site = generator.integers(0, 2, 6000)
    arm_probabilities = np.array([[0.5, 0.05, 0.45], [0.1, 0.45, 0.45]])[site]
    arm_codes = (generator.random((6000, 1)) > arm_probabilities.cumsum(axis=1)).sum(axis=1)
    arm = np.array(list("abc"))[arm_codes]
    X = pd.DataFrame({"arm": arm, "site": site})
    y = draw_gaussian(generator, 3.0 * (arm == "c") * site)
    null_effect = fit_model(X, y, reference={"arm": "a"}).effects().iloc[0]
    assert null_effect.contrast == "b vs a"
    assert is_within_3_se(null_effect, 0)
    assert abs(null_effect.regression) > 8 * null_effect.std_error


def test_steps_default_to_round_numbers_and_can_be_overridden():
    generator = np.random.default_rng(10)
    X = pd.DataFrame(
        {
            "children": generator.poisson(0.1, 600) * generator.integers(1, 4, 600),
            "age": generator.integers(18, 70, 600),
            "income": generator.lognormal(10, 0.5, 600),
            "fraction": generator.beta(2, 20, 600),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(generator.integers(0, 120, 600), "D"),
            "town": generator.choice(["p", "q"], 600),
        }
    )
    model = fit_model(X, draw_gaussian(generator, X.age / 20))

    default = model.effects()[:5]
    assert list(default.contrast) == ["per 1", "per 10", "per 10000", "per 0.1", "per 30 days"]
    assert list(default["shift"]) == [1, 10, 10_000, 0.1, 30]

    overridden = model.effects(steps={"age": 2.5})[:5]
    assert overridden.contrast[1] == "per 2.5"
    assert overridden["shift"][1] == 2.5
    for column in ("effect", "ci_low", "model", "regression"):
        assert (overridden[column] / default[column]).tolist() == pytest.approx([1, 0.25, 1, 1, 1])

    for steps, message in [({"town": 1}, "no slope"), ({"agee": 1}, "'age'"), ({"age": 0}, "above 0"), (10, "map")]:
        with pytest.raises(InputError, match=message):
            model.effects(steps=steps)


def test_missing_values_do_not_attenuate_a_slope():
    generator = np.random.default_rng(11)
    X = draw_inputs(generator, 4000, "ab", correlation=0.6)
    y = draw_gaussian(generator, 2 * X.a + X.b)
    for missing_probability in (0.5, expit(3 * X.b)):
        X_incomplete = X.assign(a=X.a.mask(generator.random(4000) < missing_probability))
        model = fit_model(X_incomplete, y)
        slope = model.effects().iloc[0]
        assert is_within_3_se(slope, 2)
        assert slope.std_error < 0.04
        analysis = model.analyze(X_incomplete, y)
        assert is_within_3_se(analysis.effect("a", among="overlap"), 2)
        assert is_within_3_se(analysis.effect("a", step=0.5), 1)


@pytest.mark.parametrize("seed", range(3))
def test_slope_is_unbiased_when_missingness_depends_on_a_product_of_inputs(seed):
    generator = np.random.default_rng(seed)
    X = draw_inputs(generator, 3000, "abcd", correlation=0.5)
    y = draw_gaussian(generator, X.a + X.b + X.c**2)
    X["a"] = X.a.mask(generator.random(3000) < expit(3 * X.b * X.c - 1))
    assert is_within_3_se(fit_model(X, y).effects().iloc[0], 1)


def test_bimodal_confounder_is_adjusted_for_within_its_distant_mode():
    generator = np.random.default_rng(0)
    X = draw_inputs(generator, 2000, "abc")
    is_in_distant_mode = generator.random(2000) < 0.15
    y = draw_gaussian(generator, 2 * X.b)
    X["a"] = X.b + X.a / 2
    X["b"] = np.where(is_in_distant_mode, 100 + 10 * X.b, 3 * X.b)
    assert is_within_3_se(fit_model(X, y).effects().iloc[0], 0)


def test_confounder_that_interacts_with_missingness_is_adjusted_for():
    generator = np.random.default_rng(0)
    X = draw_inputs(generator, 3000, "abcd")
    is_missing = generator.random(3000) < 0.3
    confounder = X.b * np.where(is_missing, 1, -1)
    X["a"] += confounder
    X["c"] = X.c.mask(is_missing)
    y = draw_gaussian(generator, confounder)
    assert is_within_3_se(fit_model(X, y).effects().iloc[0], 0)
