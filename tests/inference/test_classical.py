"""Where the data support no more than the classical model, its estimates and intervals are the result."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from inference.helpers import (
    compute_known_findings,
    draw_binary,
    draw_gaussian,
    draw_inputs,
    fit_model,
    get_unit_effects,
    load_table,
)
from scipy import stats
from scipy.special import expit
from statsmodels.discrete.conditional_models import ConditionalLogit
from statsmodels.miscmodels.ordinal_model import OrderedModel

from potentia import InputError

NAMES = ["a", "b", "t"]


@pytest.fixture(scope="module")
def inputs():
    generator = np.random.default_rng(0)
    X = draw_inputs(generator, 300, "ab", correlation=0.3)
    return X.assign(t=(generator.random(300) < 0.4) * 1.0)


@pytest.fixture(scope="module")
def linear_predictor(inputs):
    return (0.5 * inputs.a - 0.4 * inputs.t).to_numpy()


def assert_is_classical(effects):
    assert (effects.adjustment == "linear").all()
    assert (effects.status == "ok").all()
    for name in ("std_error", "ci_low", "ci_high"):
        assert effects[name].to_numpy() == pytest.approx(effects[f"regression_{name}"].to_numpy())
    assert effects.effect.to_numpy() == pytest.approx(effects.regression.to_numpy())


def compute_cr2(matrix, y, groups):
    """Return the first coefficient's CR2 standard error and Bell-McCaffrey df, from the n-by-n matrices."""
    projector = np.linalg.pinv(matrix)
    annihilator = np.eye(len(y)) - matrix @ projector
    columns = []
    for group in np.unique(groups):
        rows = groups == group
        eigenvalues, eigenvectors = np.linalg.eigh(annihilator[np.ix_(rows, rows)])
        inverse_root = eigenvectors / np.sqrt(eigenvalues) @ eigenvectors.T
        columns.append(annihilator[:, rows] @ inverse_root @ projector[0, rows])
    gram = np.array(columns) @ np.transpose(columns)
    return np.linalg.norm(np.array(columns) @ y), np.trace(gram) ** 2 / np.square(gram).sum()


def test_numeric_target_gives_ols_with_hc2(inputs, linear_predictor):
    y = draw_gaussian(np.random.default_rng(1), linear_predictor)
    expected = sm.OLS(y, sm.add_constant(inputs)).fit(cov_type="HC2")
    effects = get_unit_effects(compute_known_findings(inputs, y))
    assert_is_classical(effects)
    assert effects.effect.to_numpy() == pytest.approx(expected.params[NAMES].to_numpy(), rel=1e-6)
    assert effects.std_error.to_numpy() == pytest.approx(expected.bse[NAMES].to_numpy(), rel=1e-6)


@pytest.mark.parametrize(("treated_count", "cluster_sizes"), [(3, [6] * 30), (4, [2, 3, 9, 20] * 6), (6, [1] * 80)])
def test_few_treated_clusters_get_cr2_with_bell_mccaffrey_df(treated_count, cluster_sizes):
    generator = np.random.default_rng(2)
    groups = np.repeat(np.arange(len(cluster_sizes)), cluster_sizes)
    X = pd.DataFrame({"t": (groups < treated_count) * 1.0, "z": generator.normal(size=len(groups))})
    y = draw_gaussian(generator, X.z + generator.normal(size=len(cluster_sizes))[groups])
    std_error, df = compute_cr2(np.column_stack([X, np.ones(len(X))]), y, groups)
    effect = get_unit_effects(compute_known_findings(X, y, groups=groups)).loc["t"]
    assert effect.regression_std_error == pytest.approx(std_error, rel=1e-4)
    assert effect.regression_ci_high - effect.regression == pytest.approx(std_error * stats.t.ppf(0.975, df), rel=1e-4)


@pytest.mark.parametrize(
    ("family", "reference_family", "draw_target"),
    [
        ("auto", sm.families.Binomial(), draw_binary),
        ("poisson", sm.families.Poisson(), lambda generator, index: generator.poisson(np.exp(index))),
        (
            "gamma",
            sm.families.Gamma(sm.families.links.Log()),
            lambda generator, index: generator.gamma(3, np.exp(index)),
        ),
        ("fractional", sm.families.Binomial(), lambda generator, index: generator.binomial(9, expit(index)) / 9),
    ],
)
def test_glm_families_match_statsmodels_on_both_scales(inputs, linear_predictor, family, reference_family, draw_target):
    y = draw_target(np.random.default_rng(3), linear_predictor)
    expected = sm.GLM(y, sm.add_constant(inputs), reference_family).fit(cov_type="HC0", tol=1e-12)
    findings = compute_known_findings(inputs, y, family=family)

    link_effects = get_unit_effects(findings)
    assert_is_classical(link_effects)
    assert link_effects.effect.to_numpy() == pytest.approx(expected.params[NAMES].to_numpy(), abs=1e-4)
    # HC2 exceeds HC0 by about 1%, and statsmodels uses the observed information for a link that is not canonical.
    assert link_effects.std_error.to_numpy() == pytest.approx(expected.bse[NAMES].to_numpy(), rel=0.08)

    effects = get_unit_effects(findings, "response")
    assert_is_classical(effects)
    margins = expected.get_margeff(dummy=True)
    assert effects.effect.to_numpy() == pytest.approx(margins.margeff, abs=2e-4)
    assert effects.std_error.to_numpy() == pytest.approx(margins.margeff_se, rel=0.08)


def test_logistic_std_errors_match_r_sandwich():
    """The reference is vcovHC(glm(low ~ smoke + lwt + ht, binomial, birthwt), "HC2")."""
    table = load_table("MASS", "birthwt")
    effects = get_unit_effects(compute_known_findings(table[["smoke", "lwt", "ht"]], table.low))
    assert effects.regression.tolist() == pytest.approx([0.683910, -0.018046, 1.822025], abs=1e-5)
    assert effects.regression_std_error.tolist() == pytest.approx([0.335918, 0.007302, 0.752736], rel=2e-3)


def test_ordinal_target_gives_proportional_odds(inputs, linear_predictor):
    generator = np.random.default_rng(4)
    y = np.digitize(linear_predictor + generator.logistic(size=300), [-1, 0, 1.5])
    expected = OrderedModel(y, inputs, distr="logit").fit(method="newton", disp=0, cov_type="HC0")
    effects = get_unit_effects(compute_known_findings(inputs, y, family="ordinal"))
    assert_is_classical(effects)
    assert effects.effect.to_numpy() == pytest.approx(expected.params[NAMES].to_numpy(), abs=1e-4)
    assert effects.std_error.to_numpy() == pytest.approx(expected.bse[NAMES].to_numpy(), rel=0.02)


def test_survival_target_gives_cox_with_efron_ties():
    """The reference is coxph(Surv(time, status) ~ ., veteran, robust = TRUE), which does not adjust for leverage."""
    table = load_table("survival", "veteran")
    findings = compute_known_findings(
        table.drop(columns=["time", "status"]), table[["time", "status"]], family="survival"
    )
    effects = get_unit_effects(findings).loc[["trt", "karno", "age"]]
    assert_is_classical(effects)
    assert effects.effect.tolist() == pytest.approx([0.2946, -0.03282, -0.008706], rel=1e-3)
    assert (effects.std_error / [0.1887, 0.005220, 0.01030]).between(1, 1.15).all()
    assert findings.get_inputs().q_value["celltype"] < 0.05


@pytest.mark.parametrize("set_size", [2, 5])
def test_small_sets_with_a_binary_outcome_give_the_conditional_logit(set_size):
    generator = np.random.default_rng(5)
    sets = np.arange(800) // set_size
    set_effects = generator.normal(size=800)[sets]
    X = draw_inputs(generator, 800, "ab").add(set_effects, axis=0)
    y = draw_binary(generator, X.a + set_effects)
    with pytest.warns(UserWarning, match="Dropped"):
        expected = ConditionalLogit(y, X, groups=sets).fit(method="newton", disp=0)

    findings = compute_known_findings(X.assign(set=sets), y, fixed_effects=["set"])

    assert findings.methods.is_conditional
    effects = get_unit_effects(findings)
    assert effects.regression.to_numpy() == pytest.approx(expected.params.to_numpy(), abs=1e-4)
    assert effects.regression_std_error.to_numpy() == pytest.approx(expected.bse.to_numpy(), rel=0.15)
    within = (X - X.groupby(sets).transform("mean")).to_numpy()
    linear_probability_slopes = np.linalg.lstsq(within, y)[0]
    assert get_unit_effects(findings, "response").regression.to_numpy() == pytest.approx(linear_probability_slopes)


def test_conditional_logit_rejects_weights_that_vary_within_sets():
    generator = np.random.default_rng(6)
    X = draw_inputs(generator, 200, "a").assign(pair=np.arange(200) // 2)
    with pytest.raises(InputError, match="one sample_weight per set"):
        compute_known_findings(
            X, np.arange(200) % 2, fixed_effects=["pair"], sample_weight=generator.uniform(1, 2, 200)
        )


def test_level_without_events_gets_half_an_event_and_leaves_other_coefficients_unchanged():
    generator = np.random.default_rng(7)
    X = draw_inputs(generator, 1000, "a").assign(exposed=(np.arange(1000) < 200) * 1.0)
    y = generator.poisson(np.exp(0.5 * X.a)) * (1 - X.exposed)
    unexposed = sm.GLM(y[200:], sm.add_constant(X.a[200:]), sm.families.Poisson()).fit()
    expected_events = unexposed.predict(sm.add_constant(X.a[:200])).sum()

    effects = get_unit_effects(compute_known_findings(X, y, family="poisson"))

    assert effects.regression["a"] == pytest.approx(unexposed.params.a, abs=1e-3)
    assert effects.regression["exposed"] == pytest.approx(np.log(0.5 / expected_events), abs=0.3)
    assert np.exp(effects.ci_high["exposed"]) < 0.05


@pytest.mark.parametrize("draw_target", [draw_gaussian, draw_binary])
def test_seed_and_row_order_do_not_change_classical_effects_and_analyze_agrees(inputs, linear_predictor, draw_target):
    y = pd.Series(draw_target(np.random.default_rng(8), linear_predictor))
    model = fit_model(inputs, y)
    effects = model.effects().drop(columns="model")
    order = np.random.default_rng(9).permutation(300)
    reordered = fit_model(inputs.iloc[order], y.iloc[order], random_state=1).effects().drop(columns="model")
    pd.testing.assert_frame_equal(reordered, effects, rtol=1e-5)

    estimate = model.analyze(inputs, y).effect("t").iloc[0]
    assert estimate.adjustment == "linear"
    assert estimate.effect == pytest.approx(effects.regression[2], rel=1e-6)
    assert estimate.std_error == pytest.approx(effects.regression_std_error[2], rel=0.01)


def test_true_function_removes_confounding_that_the_regression_keeps():
    generator = np.random.default_rng(10)
    X = draw_inputs(generator, 1500, "abx")

    def compute_mean(X):
        return np.sin(2 * X.a) * np.abs(X.b)

    X["x"] += compute_mean(X)
    findings = compute_known_findings(X, draw_gaussian(generator, 2 * compute_mean(X)), lambda X: 2 * compute_mean(X))
    effect = get_unit_effects(findings).loc["x"]
    assert findings.methods.uses_networks
    assert effect.adjustment == "interactions"
    assert effect.ci_low < 0 < effect.ci_high
    assert effect.regression_ci_low > 0.4


def test_robustness_value_is_a_function_of_the_partial_r_squared():
    generator = np.random.default_rng(11)
    X = draw_inputs(generator, 600, "z").assign(t=(generator.random(600) < 0.15) * 1.0)
    y = 0.5 * X.t + X.z + generator.normal(size=600) * np.where(X.t, 0.3, 1)
    ols = sm.OLS(y, sm.add_constant(X)).fit()
    value = fit_model(X, y, interpret=False).analyze(X, y).sensitivity("t").robustness_value[0]
    # A confounder with this partial R² with both the treatment and the outcome has a bias that equals the estimate.
    assert ols.bse.t * np.sqrt(value**2 / (1 - value) * ols.df_resid) == pytest.approx(ols.params.t, rel=1e-3)
