"""The patterns of `inputs()`, and `interactions()`, `pair()` and `curve()`."""

import numpy as np
import pandas as pd
import pytest
from inference.helpers import UNTRAINED, draw_binary, draw_gaussian, draw_inputs, draw_multiclass, fit_model

from potentia.errors import InputError


def list_interacting_pairs(model):
    return model.interactions()[["first", "second"]].to_numpy().tolist()


@pytest.mark.parametrize("draw_target", [draw_gaussian, draw_binary])
def test_inputs_reports_every_kind_of_pattern(draw_target):
    generator = np.random.default_rng(0)
    X = draw_inputs(generator, 3000, "abcdef", correlation=0.3)
    X["town"] = generator.choice(list("pqr"), 3000)
    raw_prediction = np.tanh(2 * X.a) - 0.6 * X.b + 0.6 * X.c**2 + 0.8 * X.d * X.e - (X.town == "q")
    model = fit_model(X, draw_target(generator, raw_prediction))

    inputs = model.inputs()
    expected_patterns = ["raises", "lowers", "turns", "interacts", "interacts", "differs"]
    assert list(inputs.pattern[X.columns.drop("f")]) == expected_patterns
    assert inputs.p_value["f"] > 0.01
    assert list(inputs.linear[list("abc")]) == [False, True, False]
    assert inputs.importance.is_monotonic_decreasing

    assert list_interacting_pairs(model) == [["d", "e"]]
    # The true strength is 0.8 times the conditional standard deviations of d and e, weighted by information.
    assert 0.3 < model.interactions().strength[0] < 0.8
    grid = model.pair("e", "d")
    assert np.corrcoef(grid["first"] * grid["second"], grid.effect)[0, 1] > 0.85
    assert grid.rows.sum() == 3000


def test_model_that_is_additive_on_the_link_scale_has_no_interactions():
    generator = np.random.default_rng(1)
    X = draw_inputs(generator, 8000, "abc", correlation=0.3)

    binary_y = draw_binary(generator, 2 * X.a + 2 * X.b - 2)
    binary_model = fit_model(X, binary_y, max_iter="auto")
    assert binary_model.interactions().empty
    assert binary_model.inputs().linear.tolist() == [True, True, True]

    multiclass_y = draw_multiclass(generator, [np.zeros(8000), 2 * X.a, 2 * X.b - X.a])
    multiclass_model = fit_model(X, multiclass_y, max_iter="auto")
    assert multiclass_model.interactions().empty
    # One-vs-rest log-odds are nonlinear even if the logits are linear.
    assert multiclass_model.inputs().linear.tolist() == [False, False, True]


def test_interaction_of_a_category_with_a_numeric_input_is_detected():
    generator = np.random.default_rng(2)
    X = draw_inputs(generator, 1500, "ab")
    X["town"] = generator.choice(list("pqr"), 1500)
    y = draw_gaussian(generator, X.a * (1 + 0.5 * (X.town == "q")) + X.b)
    assert list_interacting_pairs(fit_model(X, y)) == [["a", "town"]]


def test_pure_three_way_interaction_is_detected():
    generator = np.random.default_rng(3)
    X = pd.DataFrame(generator.choice([-1.0, 1.0], (1500, 3)), columns=list("abc"))
    X["d"] = generator.normal(size=1500)
    patterns = fit_model(X, draw_gaussian(generator, X.a * X.b * X.c)).inputs().pattern
    assert list(patterns[list("abcd")]) == ["interacts"] * 3 + ["not established"]


def test_interaction_among_many_inputs_is_detected_with_untrained_networks():
    generator = np.random.default_rng(6)
    X = generator.normal(size=(1500, 40))
    model = fit_model(X, draw_gaussian(generator, 0.25 * X[:, 31] * X[:, 38]), **UNTRAINED)
    assert list_interacting_pairs(model) == [["x31", "x38"]]


def test_outcome_argument_selects_the_class():
    generator = np.random.default_rng(4)
    X = draw_inputs(generator, 2000, "ab")
    labels = ["low", "mid", "high"]
    y = np.array(labels)[draw_multiclass(generator, [-2 * X.a, np.ones(2000), 2 * X.a])]
    model = fit_model(X, y)
    assert [model.inputs(outcome).pattern["a"] for outcome in labels] == ["lowers", "turns", "raises"]
    assert model.curve("a", outcome="low").effect.iloc[[0, -1]].to_numpy() == pytest.approx([0.7, -0.3], abs=0.08)
    with pytest.raises(InputError, match="'high', 'low', 'mid'"):
        model.inputs("top")


@pytest.fixture(scope="module")
def mixed_type_fit():
    """A table with missing values, a category and a date, and its fitted model."""
    generator = np.random.default_rng(5)
    X = draw_inputs(generator, 2000, "abc")
    X["town"] = generator.choice(list("pqr"), 2000, p=[0.3, 0.5, 0.2])
    days = generator.integers(0, 1000, 2000)
    X["a"] = X.a.mask(generator.random(2000) < 0.2)
    X["c"] = X.c.mask(generator.random(2000) < 0.2)
    X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    y = draw_gaussian(generator, np.abs(X.a).fillna(3) + days / 500 + (X.town == "r") + X.c.isna())
    return X, fit_model(X, y)


def test_curve_matches_the_truth_and_ends_with_a_point_for_missing_values(mixed_type_fit):
    X, model = mixed_type_fit
    curve = model.curve("a")
    expected = curve.value.abs().fillna(3) - X.a.abs().mean()
    assert expected.between(curve.ci_low, curve.ci_high).mean() > 0.8
    assert (curve.ci_high - curve.ci_low).median() < 0.45
    assert np.isnan(curve.value.iloc[-1])
    assert curve.effect.iloc[-1] == pytest.approx(expected.iloc[-1], abs=0.2)
    assert curve.rows.iloc[-1] == X.a.isna().sum()
    assert curve.rows.sum() == len(X)
    assert model.inputs().pattern["c"] == "differs"


def test_date_input_has_a_curve_over_dates_and_a_slope_per_day(mixed_type_fit):
    X, model = mixed_type_fit
    assert model.curve("day").value.between(X.day.min(), X.day.max()).all()
    assert model.effects().set_index("input").per_unit["day"] == pytest.approx(1 / 500, rel=0.15)


def test_curve_of_a_category_has_one_point_per_level(mixed_type_fit):
    X, model = mixed_type_fit
    curve = model.curve("town")
    assert list(curve.value) == ["p", "q", "r"]
    assert curve.effect.to_numpy() == pytest.approx([0, 0, 1], abs=0.2)
    assert list(curve.rows) == list(X.town.value_counts().sort_index())


def test_curve_suggests_a_name_for_an_unknown_input(mixed_type_fit):
    _, model = mixed_type_fit
    with pytest.raises(InputError, match="Did you mean 'town'"):
        model.curve("twon")
