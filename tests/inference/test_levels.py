"""High-cardinality inputs: exact adjustment for them as fixed effects, and the effects of their levels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from inference.helpers import draw_binary, draw_gaussian, fit_model, get_warning_columns, is_within_3_se

from potentia import PotentialityRegressor


def draw_clinic_table(generator, clinic_sizes):
    """Return a table whose input x is its clinic's effect plus noise, and each row's clinic effect."""
    clinic = np.repeat(np.arange(len(clinic_sizes)), clinic_sizes)
    clinic_effect = generator.normal(size=len(clinic_sizes))[clinic]
    x = clinic_effect + generator.normal(size=len(clinic))
    return pd.DataFrame({"x": x, "clinic": [f"c{code}" for code in clinic]}), clinic_effect


@pytest.mark.parametrize(
    "clinic_sizes", [[6] * 300, [2, 3, 4, 5, 6, 7] * 50, [2] * 500, [200, 100, 1, 1, 2, 3] * 4], ids=len
)
def test_slope_confounded_by_a_category_matches_the_within_estimator(clinic_sizes):
    generator = np.random.default_rng(0)
    X, clinic_effect = draw_clinic_table(generator, clinic_sizes)
    y = draw_gaussian(generator, clinic_effect)
    demeaned_x = X.x - X.groupby("clinic").x.transform("mean")
    within_sum_of_squares = demeaned_x @ demeaned_x

    model = fit_model(X, y)

    slope = model.effects(steps={"x": 1}).iloc[0]
    assert slope.regression == pytest.approx(demeaned_x @ y / within_sum_of_squares, abs=0.002)
    assert abs(slope.effect - slope.regression) < slope.std_error / 2
    assert slope.std_error == pytest.approx(within_sum_of_squares**-0.5, rel=0.12)
    expected_pattern = "not tested" if max(clinic_sizes) == 2 else "differs"
    assert model.inputs().pattern["clinic"] == expected_pattern


def test_panel_slope_matches_fixed_effects_with_clustered_std_errors():
    generator = np.random.default_rng(1)
    X, clinic_effect = draw_clinic_table(generator, [8] * 60)
    input_random_walk, target_random_walk = generator.normal(size=(2, 60, 8)).cumsum(axis=2).reshape(2, -1)
    X["x"] = clinic_effect + input_random_walk
    X["year"] = np.tile(list("abcdefgh"), 60)
    y = 0.5 * X.x + 2 * clinic_effect + target_random_walk
    groups, _ = pd.factorize(X.clinic)
    ols = smf.ols("y ~ x + year + clinic", X.assign(y=y)).fit(cov_type="cluster", cov_kwds={"groups": groups})

    model = fit_model(X, y, groups=groups)

    slope = model.effects(steps={"x": 1}).iloc[0]
    assert abs(slope.effect - ols.params.x) < ols.bse.x / 2
    assert slope.std_error == pytest.approx(ols.bse.x, rel=0.2)
    assert model.inputs().pattern["clinic"] == "not tested"


@pytest.mark.parametrize(("draw_target", "build_regression"), [(draw_gaussian, smf.ols), (draw_binary, smf.logit)])
def test_effects_of_absorbed_levels_match_statsmodels(draw_target, build_regression):
    generator = np.random.default_rng(2)
    X, clinic_effect = draw_clinic_table(generator, [150] + [60] * 49)
    y = draw_target(generator, 0.5 * clinic_effect + 0.3 * X.x)
    regression = build_regression("y ~ x + clinic", X.assign(y=y)).fit(disp=0)

    effects = fit_model(X, y).effects(scale="link")[1:]

    terms = [f"clinic[T.{level}]" for level in effects.level]
    expected_std_errors = regression.bse[terms].to_numpy()
    assert effects.regression.to_numpy() == pytest.approx(regression.params[terms].to_numpy(), abs=0.01)
    assert np.abs((effects.effect - effects.regression) / expected_std_errors).max() < 0.7
    assert effects.std_error.to_numpy() == pytest.approx(expected_std_errors, rel=0.25)


def test_null_high_cardinality_input_has_the_nominal_type_1_error_rate():
    generator = np.random.default_rng(3)
    p_values = []
    for _ in range(20):
        X, _ = draw_clinic_table(generator, generator.integers(2, 12, 80))
        y = X.x + generator.exponential(size=len(X)) * (1 + (X.x > 0))
        model = fit_model(X, y.to_numpy(), max_iter=8)
        p_values.append(model.inputs().p_value["clinic"])
        slope = model.effects(steps={"x": 1}).iloc[0]
        assert is_within_3_se(slope, slope.regression)
    assert np.mean(np.array(p_values) <= 0.05) <= 0.15
    assert min(p_values) > 1e-3


def test_input_that_is_constant_within_levels_is_tested_only_as_a_set():
    generator = np.random.default_rng(4)
    X, clinic_effect = draw_clinic_table(generator, [8] * 100)
    model = fit_model(X.assign(x=clinic_effect), draw_gaussian(generator, clinic_effect))
    assert model.inputs().pattern["x"] == "not tested"
    sets = model.sets()
    assert [set(names) for names in sets.inputs] == [{"x", "clinic"}]
    assert sets.p_value[0] < 1e-4


@pytest.mark.parametrize("has_fixed_effects", [True, False])
def test_difference_in_differences_recovers_the_treatment_effect(has_fixed_effects):
    generator = np.random.default_rng(5)
    firm = np.repeat(np.arange(300), 4)
    year = np.tile(np.arange(4), 300)
    is_in_treated_group = firm < 150
    is_after = year >= 2
    X = pd.DataFrame({"treated": (is_in_treated_group & is_after).astype(int), "w": generator.normal(size=1200)})
    mean = 2 * X.treated + is_in_treated_group + is_after
    firm_effect = generator.normal(size=300)[firm]
    if has_fixed_effects:
        X = X.assign(firm=[f"u{code}" for code in firm], year=[f"{code}y" for code in year])
        mean = mean + firm_effect
    else:
        X = X.assign(group=is_in_treated_group, after=is_after)

    model = fit_model(X, draw_gaussian(generator, mean), max_iter="auto")

    estimate = model.effects().iloc[0]
    assert estimate.effect == pytest.approx(estimate.regression, abs=estimate.std_error)
    assert is_within_3_se(estimate, 2)
    if not has_fixed_effects:
        assert get_warning_columns(model)["assumed_additivity"] == ("treated",)


def test_null_inputs_that_identify_panel_clusters_have_calibrated_z_scores():
    generator = np.random.default_rng(6)
    firm = np.repeat(np.arange(50), 20)
    year = np.tile(np.arange(20), 50)
    z_scores = []
    for _ in range(6):
        intercepts, trends = generator.normal(size=(2, 4, 50))[:, :, firm]
        inputs = 3 * intercepts + (1 + trends / 2) * year / 10 + generator.normal(size=(4, 1000)) / 10
        X = pd.DataFrame(inputs.T).add_prefix("x")
        X = X.assign(firm=[f"u{code}" for code in firm], year=[f"y{code}" for code in year])
        y = draw_gaussian(generator, 10 * generator.normal(size=50)[firm] + year / 5)
        effects = fit_model(X, y, groups=firm, max_iter="auto").effects()[:4]
        z_scores.extend(effects.effect / effects.std_error)
    assert np.sqrt(np.mean(np.square(z_scores))) < 1.4


def test_effects_of_level_with_tiny_weights_are_unbiased():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"x": generator.normal(size=400), "g": generator.choice(list("abc"), 400, p=[0.4, 0.3, 0.3])})
    y = X["x"] + generator.normal(size=400)
    model = PotentialityRegressor(random_state=0).fit(X, y, sample_weight=np.where(X["g"] == "c", 1e-5, 1))
    assert model.effects().query("input == 'g'")["effect"].abs().max() < 0.5
