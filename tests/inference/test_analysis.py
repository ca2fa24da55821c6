"""`analyze()`, on simulated data with known effects."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from inference.helpers import draw_binary, draw_gaussian, draw_inputs, fit_model, is_within_3_se
from scipy.special import expit

import potentia
from potentia import InputError, PotentialityRegressor, PotentiaWarning


class Study(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    model: PotentialityRegressor
    propensity: pd.Series
    individual_effects: pd.Series


def fit_and_analyze(X, y, **design):
    return fit_model(X, y, **design, interpret=False).analyze(X, y, **design)


@pytest.fixture(scope="module")
def study():
    """The treatment t is confounded by a product that is weak in the outcome, and its effect is largest if treated."""
    generator = np.random.default_rng(0)
    X = draw_inputs(generator, 6000, "abcd")
    X["site"] = generator.choice(list("pqr"), 6000)
    propensity = expit(X.a + 0.7 * X.b * X.c - 0.5)
    individual_effects = 1 + 0.5 * X.a + (X.site == "r")
    X["t"] = (generator.random(6000) < propensity).astype(int)
    y = draw_gaussian(generator, X.a + 0.2 * X.b * X.c + np.abs(X.d) + X.t * individual_effects)
    return Study(X, y, fit_model(X, y), propensity, individual_effects)


@pytest.fixture(scope="module")
def analysis(study):
    return study.model.analyze(study.X, study.y)


@pytest.mark.parametrize("among", ["all", "treated", "overlap"])
def test_ate_att_and_ato_match_the_truth_and_the_difference_of_means(study, analysis, among):
    propensity = study.propensity
    population_weights = {"all": None, "treated": propensity, "overlap": propensity * (1 - propensity)}[among]
    estimate = analysis.effect("t", among=among).iloc[0]
    means = analysis.means("t", among=among)["mean"]
    assert is_within_3_se(estimate, np.average(study.individual_effects, weights=population_weights))
    assert estimate.std_error < 0.05
    assert means.diff().iloc[1] == pytest.approx(estimate.effect)
    assert 1000 < estimate.effective_rows < 6000
    if among == "treated":
        assert estimate.rows == study.X.t.sum()
        assert means[1] == pytest.approx(study.y[study.X.t == 1].mean())
    else:
        assert estimate.rows == 6000


def test_effect_by_a_modifier_matches_the_subgroup_effects(study, analysis):
    effects = analysis.effect("t", by="site")
    assert list(effects.group) == list("pqr")
    assert is_within_3_se(effects, study.individual_effects.groupby(study.X.site).mean().to_numpy())
    assert effects.heterogeneity_p_value[0] < 1e-6


def test_effect_by_a_numeric_non_modifier_uses_quartiles_and_finds_no_heterogeneity(analysis):
    effects = analysis.effect("t", by="d")
    assert effects.heterogeneity_p_value[0] > 0.01
    assert list(effects.rows) == pytest.approx([1500] * 4, abs=8)  # Rounding moves each edge by up to four rows.


def test_modifiers_finds_the_true_modifiers(analysis):
    modifiers = analysis.modifiers("t")
    assert set(modifiers.index[modifiers.q_value <= 0.01]) == {"a", "site"}


def test_balance_reports_standardized_differences_before_and_after_adjustment(study, analysis):
    X = study.X
    balance = analysis.balance("t")
    assert balance.before["a"] == pytest.approx(X.a.groupby(X.t).mean().diff()[1] / X.a.std(), abs=1e-3)
    assert balance.after.abs().max() < 0.01


def test_overlap_counts_all_rows_of_each_treatment_value(study, analysis):
    row_counts = analysis.overlap("t").groupby("value").rows.sum()
    assert row_counts.tolist() == study.X.t.value_counts().sort_index().tolist()


def test_joint_test_rejects_for_inputs_with_effects(analysis):
    assert analysis.test(["d", "site"]) < 1e-9


def test_predictions_are_out_of_fold_and_have_the_index_of_the_table(study, analysis):
    predictions = analysis.predictions()
    assert 1 < np.std(predictions - study.y) < 1.1
    assert predictions.index.equals(study.X.index)


def test_effect_of_a_numeric_input_supports_step_values_and_overlap(study, analysis):
    X = study.X
    step_effect = analysis.effect("d", step=0.5).iloc[0]
    assert step_effect.contrast == "per 0.5"
    assert is_within_3_se(step_effect, np.mean(np.abs(X.d + 0.5) - np.abs(X.d)))
    assert is_within_3_se(analysis.effect("d", values=(0.5, -1.5)).iloc[0], 1)
    default = study.model.effects().set_index("input").loc["a"]
    assert analysis.effect("a", among="overlap").effect[0] == pytest.approx(default.effect, abs=default.std_error / 5)


def test_loaded_model_gives_the_same_effect_and_rejects_other_rows(study, analysis, tmp_path):
    X = study.X
    y = study.y
    study.model.save(tmp_path / "model.npz")
    loaded_model = potentia.load(tmp_path / "model.npz")
    pd.testing.assert_frame_equal(loaded_model.analyze(X, y).effect("t"), analysis.effect("t"))

    fewer_rows = (X[1:], y[1:])
    changed_target = (X, y + (X.index == 7))
    added_weights = (X, y, 1 + X.t)
    for arguments in (fewer_rows, changed_target, added_weights):
        with pytest.raises(InputError, match="not the rows"):
            loaded_model.analyze(*arguments)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("sight", {}, "Did you mean 'site'"),
        ("t", {"by": "t"}, "by itself"),
        ("t", {"among": "everyone"}, "'overlap'"),
        ("t", {"step": 1}, "takes no step"),
        ("t", {"scale": "odds_ratio"}, "probability"),
        ("site", {"values": ("p", "z")}, "'p', 'q', 'r'"),
        ("site", {"values": "p"}, "two or more"),
        ("a", {"values": (0, 40)}, "outside the data"),
        ("a", {"values": (0, 1), "step": 1}, "not both"),
        ("a", {"step": 100}, "smaller"),
        ("a", {"among": "treated"}, "are the treated"),
    ],
)
def test_effect_rejects_invalid_arguments(analysis, name, options, message):
    with pytest.raises(InputError, match=message):
        analysis.effect(name, **options)


@pytest.fixture(scope="module")
def trial_table():
    """A randomized trial with a binary outcome y and 14 null covariates, two of which have rare values."""
    generator = np.random.default_rng(1)
    table = draw_inputs(generator, 1500, "abcdefghijkl")
    table["drug"] = generator.choice(["placebo", "active"], 1500)
    table["tiny"] = table.index < 7
    table["town"] = ["p", "q"] * 749 + ["r"] * 2
    table["y"] = draw_binary(generator, -1 - 0.7 * (table.drug == "active"))
    return table


@pytest.fixture(scope="module")
def trial_analysis(trial_table):
    return fit_and_analyze(trial_table.drop(columns="y"), trial_table.y.to_numpy())


@pytest.mark.parametrize(("scale", "statistic"), [("ratio", "log_riskratio"), ("odds_ratio", "log_oddsratio")])
def test_trial_ratios_match_the_crude_ratios_despite_many_covariates(trial_table, trial_analysis, scale, statistic):
    contingency_table = sm.stats.Table2x2(pd.crosstab(trial_table.drug, 1 - trial_table.y).to_numpy())
    expected_log_ratio = getattr(contingency_table, statistic)
    expected_std_error = getattr(contingency_table, f"{statistic}_se")
    estimate = trial_analysis.effect("drug", values=("placebo", "active"), scale=scale).iloc[0]
    assert np.log(estimate.effect) == pytest.approx(expected_log_ratio, abs=expected_std_error / 2)
    assert np.log(estimate.ci_high / estimate.ci_low) == pytest.approx(3.92 * expected_std_error, rel=0.1)


def test_effect_by_subgroup_excludes_small_subgroups(trial_analysis):
    with pytest.raises(InputError, match="no two subgroups of 10 rows"):
        trial_analysis.effect("drug", by="tiny")
    with pytest.warns(PotentiaWarning, match="left out"):
        assert trial_analysis.effect("drug", by="town").rows.tolist() == [749, 749]


def test_e_value_and_robustness_value_satisfy_their_definitions(trial_analysis):
    sensitivity = trial_analysis.sensitivity("drug").iloc[0]

    risk_ratio = trial_analysis.effect("drug", scale="ratio").effect[0]
    bias_factor = sensitivity.e_value**2 / (2 * sensitivity.e_value - 1)
    assert bias_factor == pytest.approx(max(risk_ratio, 1 / risk_ratio))

    difference = trial_analysis.effect("drug").iloc[0]
    partial_f = sensitivity.robustness_value / np.sqrt(1 - sensitivity.robustness_value)
    assert partial_f * np.sqrt(1440) == pytest.approx(abs(difference.effect) / difference.std_error, rel=0.02)


def test_ate_without_overlap_is_nan_and_the_warning_suggests_att_or_ato():
    generator = np.random.default_rng(2)
    X = draw_inputs(generator, 4000, "ab")
    X["t"] = (X.a > 0.5) & (generator.random(4000) < 0.4)
    analysis = fit_and_analyze(X, draw_gaussian(generator, X.a + X.t))
    with pytest.warns(PotentiaWarning, match="among='treated' or among='overlap'"):
        assert analysis.effect("t")[["effect", "ci_low", "p_value"]].isna().all(axis=None)
    assert 1500 < analysis.notes("t")[0].facts["lacking"] < (X.a <= 0.5).sum()
    assert is_within_3_se(analysis.effect("t", among="treated").iloc[0], 1)


def test_multilevel_effect_on_a_multiclass_target_with_weights_and_groups_matches_the_truth():
    generator = np.random.default_rng(3)
    groups = np.arange(3000) // 10
    X = draw_inputs(generator, 3000, "a")
    arm_codes = np.digitize(X.a / 2 + generator.normal(size=300)[groups], [-0.5, 0.5])
    X["arm"] = np.array(list("pqr"))[arm_codes]
    weights = np.exp(X.a / 2).to_numpy()
    y = np.digitize(X.a + (X.arm == "r") + generator.logistic(size=3000), [-1, 1])

    effects = fit_and_analyze(X, y, sample_weight=weights, groups=groups).effect("arm", values=("p", "q", "r"))

    # The effects of arm r on P(y > 0) and on P(y > 1).
    above_0, above_1 = (np.average(expit(X.a + 1 - cut) - expit(X.a - cut), weights=weights) for cut in (-1, 1))
    assert list(effects.contrast) == ["q vs p"] * 3 + ["r vs p"] * 3
    assert is_within_3_se(effects, [0, 0, 0, -above_0, above_0 - above_1, above_1])


def test_subgroup_slopes_are_unbiased_when_other_inputs_predict_the_treatment():
    generator = np.random.default_rng(5)
    X = draw_inputs(generator, 3000, "xz")
    X["second"] = generator.random(3000) < 0.5
    X["x"] += 2 * X.z
    analysis = fit_and_analyze(X, draw_gaussian(generator, X.x * (1 + X.second)))
    assert is_within_3_se(analysis.effect("x", among="overlap", by="second", step=1), [1, 2])


def test_ate_interval_has_nominal_coverage_under_confounding():
    generator = np.random.default_rng(4)
    relative_errors = []
    for _ in range(25):
        X = draw_inputs(generator, 500, "abc")
        X["t"] = draw_binary(generator, X.a * X.b / 2 + X.c)
        y = draw_gaussian(generator, X.a * X.b / 3 + X.c**2 + X.t * (1 + X.c))
        estimate = fit_and_analyze(X, y).effect("t").iloc[0]
        relative_errors.append((estimate.effect - 1) / (estimate.ci_high - estimate.effect))
    assert np.mean(np.abs(relative_errors) <= 1) >= 0.84
    assert 0.3 < np.sqrt(np.mean(np.square(relative_errors))) < 0.7


def test_cluster_randomized_effect_is_estimated_when_covariates_identify_the_clusters():
    generator = np.random.default_rng(0)
    school = np.arange(1200) // 40
    X = draw_inputs(generator, 30, "abcd").iloc[school].reset_index(drop=True)
    X["t"] = school % 2
    X["age"] = generator.normal(size=1200)
    y = draw_gaussian(generator, X.t + X.a + generator.normal(0, 0.3, 30)[school])
    estimate = fit_and_analyze(X, y, groups=school).effect("t")
    assert is_within_3_se(estimate, 1)
    assert estimate.std_error[0] < 0.4


def test_att_weights_clinics_by_their_treatment_rate():
    generator = np.random.default_rng(0)
    clinic = np.arange(6000) // 40
    clinic_effect = generator.normal(size=150)[clinic]
    X = draw_inputs(generator, 6000, "ab")
    X["clinic"] = [f"c{code}" for code in clinic]
    X["t"] = draw_binary(generator, 1.5 * clinic_effect)
    individual_effects = 1 + clinic_effect
    y = draw_gaussian(generator, X.a + X.t * individual_effects)
    estimate = fit_and_analyze(X, y).effect("t", among="treated")
    assert is_within_3_se(estimate, individual_effects[X.t == 1].mean())
    assert not is_within_3_se(estimate, 1)


def test_effect_at_a_value_in_a_gap_of_the_support_is_nan():
    generator = np.random.default_rng(0)
    X = draw_inputs(generator, 2000, "a")
    X["x"] = (generator.random(2000) < 0.3) * generator.uniform(1000, 1500, 2000)
    analysis = fit_and_analyze(X, draw_gaussian(generator, X.x > 0))
    assert is_within_3_se(analysis.effect("x", values=(0, 1200)), 1)
    with pytest.warns(PotentiaWarning, match="lack overlap"):
        assert analysis.effect("x", values=(0, 500)).effect.isna().all()


def test_warning_counts_the_rows_of_excluded_levels():
    generator = np.random.default_rng(0)
    X = draw_inputs(generator, 4000, "a")
    X["k"] = [f"k{row % 50}" for row in range(4000)]
    y = draw_gaussian(generator, X.a)
    with pytest.warns(PotentiaWarning, match="rarer levels") as records:
        effects = fit_and_analyze(X, y).effect("k")
    excluded_count = 4000 - effects.rows[0]
    assert any(f"{excluded_count:,} rows" in str(record.message) for record in records)


def test_singleton_groups_do_not_change_effective_rows_when_controls_are_subsampled():
    generator = np.random.default_rng(0)
    X = draw_inputs(generator, 30_000, "ab")
    X["t"] = draw_binary(generator, 2 * X.a - 5)
    y = draw_gaussian(generator, X.a + X.t)
    ungrouped = fit_and_analyze(X, y).effect("t", among="overlap")
    grouped = fit_and_analyze(X, y, groups=np.arange(30_000)).effect("t", among="overlap")
    assert grouped.effective_rows[0] == pytest.approx(ungrouped.effective_rows[0], rel=0.01)
