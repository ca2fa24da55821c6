"""Fixed effects, differences in differences, staggered adoption and slopes that vary by level."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from inference.helpers import compute_known_findings, draw_gaussian, fit_model, get_unit_effects, load_table

from potentia import InputError, PotentiaWarning


def list_diagnostic_kinds(findings):
    return [diagnostic.kind for diagnostic in findings.diagnostics]


def test_two_way_fixed_effects_match_fixest():
    """The references are feols and fepois with `| state + year` and `cluster = ~state`, which use CR1."""
    table = load_table("AER", "Fatalities")
    options = {"fixed_effects": ["state", "year"], "groups": table.state}
    rates = table.fatal / table["pop"] * 1e4
    effects = get_unit_effects(compute_known_findings(table[["beertax", "state", "year"]], rates, **options))
    assert list(effects.index) == ["beertax"]
    assert effects.regression["beertax"] == pytest.approx(-0.639980, abs=1e-5)
    assert effects.regression_std_error["beertax"] == pytest.approx(0.357078, rel=0.07)

    X = table[["beertax", "unemp", "state", "year"]]
    effects = get_unit_effects(
        compute_known_findings(X, table.fatal, family="poisson", exposure=table["pop"], **options)
    )
    assert effects.regression.tolist() == pytest.approx([-0.267960, -0.045572], abs=1e-4)
    assert effects.regression_std_error.tolist() == pytest.approx([0.129916, 0.006213], rel=0.2)


def test_two_by_two_difference_in_differences_equals_the_cell_means_whatever_the_outcome_model_learned():
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.integers(0, 2, (800, 2)), columns=["post", "exposed"])
    X["policy"] = X.post * X.exposed
    X["z"] = generator.normal(size=800)

    def compute_mean(X):
        return np.abs(X.z) - 0.5 * X.post * X.exposed

    y = draw_gaussian(generator, compute_mean(X) + X.post)
    findings = compute_known_findings(X, y, compute_mean)
    expected = smf.ols("y ~ post + exposed + policy + z", X.assign(y=y)).fit()
    assert findings.methods.uses_networks
    assert get_unit_effects(findings).effect["policy"] == pytest.approx(expected.params.policy)
    assert "assumed_additivity" in list_diagnostic_kinds(findings)


def draw_staggered_panel(generator, unit_count=45):
    """Return X, the untreated mean, and each row's effect, which grows with the time since adoption."""
    unit = np.repeat(np.arange(unit_count), 10)
    year = np.tile(np.arange(10), unit_count)
    start = np.array([2, 5, 8])[unit % 3]
    X = pd.DataFrame({"unit": [f"u{code}" for code in unit], "year": 2000 + year, "policy": (year >= start) * 1})
    return X, generator.normal(size=unit_count)[unit] + np.sin(year), X.policy * (1 + year - start)


def test_staggered_adoption_matches_the_imputation_estimator_on_a_real_panel():
    """The reference is the treated rows' mean residual from feols(l_homicide ~ 1 | sid + year) on untreated rows."""
    table = load_table("causaldata", "castle")
    X = table[["sid", "year", "post"]]
    findings = compute_known_findings(X, table.l_homicide, groups=table.sid)
    assert findings.methods.staggered_inputs == ("post",)
    assert get_unit_effects(findings).effect["post"] == pytest.approx(0.066900, abs=1e-5)


def test_staggered_adoption_has_calibrated_intervals_where_two_way_fixed_effects_fail():
    generator = np.random.default_rng(1)
    z_scores = []
    for _ in range(25):
        X, untreated_mean, row_effects = draw_staggered_panel(generator)
        y = untreated_mean + row_effects + generator.normal(size=(45, 10)).cumsum(axis=1).ravel() / 2
        effect = get_unit_effects(compute_known_findings(X, y, groups=X.unit)).loc["policy"]
        # From 2008 on, every unit is treated.
        expected = row_effects[(X.policy == 1) & (X.year < 2008)].mean()
        assert effect.regression < expected - 1
        z_scores.append((effect.effect - expected) / effect.std_error)
    assert 0.6 < np.sqrt(np.mean(np.square(z_scores))) < 1.35


def test_staggered_adoption_gives_the_rate_ratio_of_a_count():
    generator = np.random.default_rng(2)
    X, untreated_mean, _ = draw_staggered_panel(generator, unit_count=90)
    y = generator.poisson(20 * np.exp(untreated_mean / 2 + 0.3 * X.policy))
    effect = get_unit_effects(compute_known_findings(X, y, family="poisson", groups=X.unit)).loc["policy"]
    assert effect.effect == pytest.approx(0.3, abs=3 * effect.std_error)
    assert 0.01 < effect.std_error < 0.04


def test_staggered_adoption_is_found_with_periods_whose_labels_are_out_of_order():
    generator = np.random.default_rng(5)
    X, untreated_mean, row_effects = draw_staggered_panel(generator)
    y = draw_gaussian(generator, untreated_mean + row_effects)
    expected = get_unit_effects(compute_known_findings(X, y, groups=X.unit)).effect["policy"]
    X["year"] = np.array(list("qdmazbkxfc"))[X.year - 2000]
    findings = compute_known_findings(X, y, groups=X.unit)
    assert findings.methods.staggered_inputs == ("policy",)
    assert get_unit_effects(findings).effect["policy"] == pytest.approx(expected, abs=0.3)


@pytest.mark.parametrize("family", ["ordinal", "auto"])
def test_staggered_adoption_compares_classes_with_untreated_rows(family):
    generator = np.random.default_rng(6)
    X, _, _ = draw_staggered_panel(generator, unit_count=150)
    highest_probability = 0.1 + 0.5 * X.policy
    y = np.where(generator.random(len(X)) < highest_probability, 2, generator.integers(0, 2, len(X)))
    findings = compute_known_findings(X, y, family=family, fixed_effects=["unit", "year"], groups=X.unit)
    assert findings.methods.staggered_inputs == ("policy",)
    highest = findings.effect_table.iloc[-1]
    assert highest.effect == pytest.approx(0.5, abs=0.12)


def test_staggered_treatment_with_missing_values_is_rejected():
    generator = np.random.default_rng(7)
    X, untreated_mean, row_effects = draw_staggered_panel(generator)
    X["policy"] = X.policy.mask(generator.random(len(X)) < 0.1)
    with pytest.raises(InputError, match="at different times, and it has missing values"):
        compute_known_findings(X, draw_gaussian(generator, untreated_mean + row_effects), groups=X.unit)


def test_analyze_gives_only_the_effect_on_the_treated_under_staggered_adoption():
    generator = np.random.default_rng(3)
    X, untreated_mean, row_effects = draw_staggered_panel(generator)
    y = draw_gaussian(generator, untreated_mean + row_effects)
    model = fit_model(X, y, groups=X.unit)
    analysis = model.analyze(X, y, groups=X.unit)
    expected = model.effects().set_index("input").effect["policy"]
    assert analysis.effect("policy", among="treated").effect[0] == pytest.approx(expected)
    assert "policy" in analysis.summary("policy", among="treated")
    with pytest.warns(PotentiaWarning, match="among='treated'"):
        assert analysis.effect("policy").status[0] == "not identified"
    with pytest.raises(InputError, match="subgroup"):
        analysis.effect("policy", among="treated", by="year")


def test_slopes_that_differ_by_level_do_not_confound():
    generator = np.random.default_rng(4)
    clinic = generator.integers(0, 60, 2000)
    z = generator.normal(size=2000)
    shared = generator.normal(size=60)[clinic] * z
    X = pd.DataFrame({"x": draw_gaussian(generator, shared), "z": z, "clinic": [f"c{code}" for code in clinic]})
    y = draw_gaussian(generator, shared)
    effect = get_unit_effects(compute_known_findings(X, y)).loc["x"]
    expected = smf.ols("y ~ x + clinic * z", X.assign(y=y)).fit()
    assert effect.effect == pytest.approx(expected.params.x, abs=expected.bse.x / 2)
    assert effect.regression_ci_low > 0.3
