"""Findings with strata, primary sampling units and frequencies."""

import numpy as np
import pandas as pd
import pytest
from inference.helpers import (
    compute_known_findings,
    draw_binary,
    draw_gaussian,
    draw_inputs,
    fit_model,
    get_unit_effects,
    load_table,
)

from potentia import InputError

VISITOR_INPUTS = ["new", "device", "visits"]


def make_survey_table():
    """Return 20 strata with different slopes, each with 3 primary sampling units (PSUs) of 20 rows."""
    # The legacy generator's stream is frozen, so the reference values from R stay valid.
    random_state = np.random.RandomState(0)
    stratum = np.repeat(np.arange(20), 60)
    psu = np.tile(np.repeat([1, 2, 3], 20), 20)
    psu_input_effect, psu_target_effect = random_state.normal(size=(2, 60))[:, 3 * stratum + psu - 1]
    a = random_state.normal(size=1200)
    b = psu_input_effect + random_state.normal(size=1200)
    y = a * np.linspace(0, 2, 20)[stratum] + 0.5 * b + psu_target_effect + random_state.normal(size=1200)
    weight = random_state.uniform(1, 3, 1200)
    return pd.DataFrame({"a": a, "b": b, "y": y, "weight": weight, "psu": psu, "stratum": stratum})


def test_std_errors_match_r_survey():
    """The reference is svyglm(y ~ a + b, svydesign(~psu, strata=~stratum, weights=~weight, nest=TRUE)), survey 4.5."""
    table = make_survey_table()
    X = table[["a", "b"]]
    model = fit_model(X, table.y, table.weight, table.psu, strata=table.stratum)
    effects = model.effects(steps={"a": 1, "b": 1})
    assert effects.regression.tolist() == pytest.approx([0.958325, 0.439532], abs=1e-4)
    assert effects.std_error.tolist() == pytest.approx([0.060483, 0.083842], rel=0.15)

    unstratified_model = fit_model(X, table.y, table.weight, groups=3 * table.stratum + table.psu)
    assert unstratified_model.effects().std_error[0] > 1.4 * effects.std_error[0]

    # A split keeps each PSU together, and holds out at most one PSU per stratum.
    table["is_held_out"] = model.held_out_rows(X, table.y, table.weight, table.psu, strata=table.stratum)[0]
    assert (table.groupby(["stratum", "psu"]).is_held_out.nunique() == 1).all()
    assert table.groupby("stratum").is_held_out.mean().max() <= 1 / 3


def test_stratified_std_errors_match_r_survey_on_a_real_table():
    """The reference is svyglm(read ~ lunch + english + calworks, svydesign(~1, strata=~grades, weights=~w))."""
    schools = load_table("AER", "CASchools")
    X = schools[["lunch", "english", "calworks"]]
    findings = compute_known_findings(X, schools.read, sample_weight=schools.students**0.25, strata=schools.grades)
    effects = get_unit_effects(findings)
    assert effects.regression.tolist() == pytest.approx([-0.564296, -0.197547, 0.010501], abs=1e-5)
    assert effects.regression_std_error.tolist() == pytest.approx([0.034771, 0.031114, 0.055047], rel=0.05)


def test_clustered_logistic_std_errors_match_r_survey_on_a_real_table():
    """Against svyglm(use ~ age + urban + livch, svydesign(~district, strata=~s, weights=~w), quasibinomial)."""
    women = load_table("mlmRev", "Contraception")
    findings = compute_known_findings(
        women[["age", "urban", "livch"]],
        (women.use == "Y") * 1,
        sample_weight=1 + women.woman % 3,
        groups=women.district,
        strata=women.district % 5,
        reference={"urban": "N", "livch": "0"},
    )
    effects = get_unit_effects(findings)
    assert effects.regression.tolist() == pytest.approx([-0.022550, 0.875131, 1.225302, 1.378876, 1.276194], abs=1e-4)
    expected_std_errors = [0.007441, 0.201092, 0.201145, 0.189099, 0.221073]
    assert effects.regression_std_error.tolist() == pytest.approx(expected_std_errors, rel=0.07)


@pytest.fixture(scope="module")
def expanded_table():
    generator = np.random.default_rng(1)
    table = pd.DataFrame({"new": generator.integers(0, 2, 6000), "device": generator.choice(list("abc"), 6000)})
    table["visits"] = generator.integers(1, 6, 6000)
    table["bought"] = draw_binary(generator, 0.5 * table.new - (table.device == "b") + 0.2 * table.visits - 1)
    return table


@pytest.fixture(scope="module")
def aggregated_table(expanded_table):
    return expanded_table.value_counts().reset_index()


def test_frequencies_give_the_findings_of_the_expanded_table(expanded_table, aggregated_table):
    expanded_model = fit_model(expanded_table[VISITOR_INPUTS], expanded_table.bought)
    X = aggregated_table[VISITOR_INPUTS]
    y = aggregated_table.bought
    frequency = aggregated_table["count"]

    expected = expanded_model.effects()
    reference_device = expected.contrast[1][-1]  # The last letter of a contrast such as "a vs c".
    actual = fit_model(X, y, frequency=frequency, reference={"device": reference_device}).effects()
    assert actual.regression.to_numpy() == pytest.approx(expected.regression.to_numpy(), abs=5e-4)
    assert (np.abs(actual.effect - expected.effect) < 0.5 * expected.std_error).all()
    assert actual.std_error.to_numpy() == pytest.approx(expected.std_error.to_numpy(), rel=0.03)

    model = fit_model(X, y, frequency=frequency)
    assert model.scores().loss.to_numpy() == pytest.approx(expanded_model.scores().loss.to_numpy(), rel=0.01)
    assert model.curve("visits").rows.tolist() == expanded_model.curve("visits").rows.tolist()
    assert model.calibration().rows.sum() == 6000


def test_fit_warns_of_integer_weights_only_on_an_aggregated_table(expanded_table, aggregated_table):
    def collect_warning_kinds(table, weights):
        model = fit_model(table[VISITOR_INPUTS], table.bought, weights, interpret=False)
        return [warning.kind for warning in model.fitted_.run.warnings]

    assert "weights_look_like_counts" in collect_warning_kinds(aggregated_table, aggregated_table["count"])
    assert not collect_warning_kinds(aggregated_table, aggregated_table["count"] / 7)
    assert not collect_warning_kinds(expanded_table[:500], 1 + np.arange(500) % 3)


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ({"frequency": np.full(50, 1.5)}, "not a whole number in 50 rows.*sample_weight"),
        ({"frequency": np.r_[-1, np.ones(49)]}, "negative in 1 row"),
        ({"frequency": np.full(50, 1e18)}, "too large"),
        ({"strata": [None, *"a" * 49]}, "stratum is missing in 1 row"),
        ({"strata": np.arange(49)}, "one value for each of the 50 rows"),
    ],
)
def test_fit_rejects_invalid_frequencies_and_strata(design, message):
    generator = np.random.default_rng(2)
    X = draw_inputs(generator, 50, "a")
    y = draw_gaussian(generator, X.a)
    with pytest.raises(InputError, match=message):
        fit_model(X, y, **design)


def test_frequencies_of_distinct_rows_do_not_inflate_the_score():
    generator = np.random.default_rng(3)
    X = draw_inputs(generator, 300, "abc")
    model = fit_model(X, draw_gaussian(generator, X.a), frequency=np.full(300, 20), max_iter="auto")
    assert model.scores().loss["potentia"] > 0.9
    assert model.effects().std_error[0] == pytest.approx(6000**-0.5, rel=0.25)
