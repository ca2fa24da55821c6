"""Findings for tables on which a regression fails or is overconfident."""

import numpy as np
import pandas as pd
import pytest
from inference.helpers import (
    UNTRAINED,
    draw_binary,
    draw_gaussian,
    draw_inputs,
    draw_multiclass,
    fit_model,
    get_warning_columns,
    is_within_3_se,
)

from potentia.errors import InputError
from potentia.inference import config


def test_effects_of_excluded_columns_are_nan():
    generator = np.random.default_rng(0)
    X = draw_inputs(generator, 200, "a")
    X = X.assign(same=14.62, void=np.nan, key=[f"case {row}" for row in range(200)])
    model = fit_model(X, draw_gaussian(generator, X.a))
    assert list(model.inputs().kind) == ["numeric", "constant", "empty", "identifier"]
    assert list(model.inputs().pattern[1:]) == ["not tested"] * 3
    assert model.effects()[["effect", "per_unit", "regression"]][1:].isna().all(axis=None)
    with pytest.raises(InputError, match="constant"):
        model.curve("same")


@pytest.mark.parametrize("transform", [lambda a: a, lambda a: a**2, np.exp, lambda a: a + 0.01 * np.sin(1000 * a)])
@pytest.mark.parametrize("draw_target", [draw_gaussian, draw_binary])
def test_input_and_its_transform_form_a_collinear_set_with_a_direction(transform, draw_target):
    generator = np.random.default_rng(1)
    X = draw_inputs(generator, 800, "abc", correlation=0.3)
    y = draw_target(generator, X.a + X.b)
    X["a"] += 5
    X["transformed"] = transform(X.a)
    collinear_names = ["a", "transformed"]

    model = fit_model(X, y)

    inputs = model.inputs()
    sets = model.sets()
    assert [set(names) for names in sets.inputs] == [set(collinear_names)]
    assert sets.pattern[0] == "raises"
    assert sets.kind[0] == "collinear"
    assert sets.q_value[0] < 1e-3
    assert sets.importance[0] == pytest.approx(inputs.importance[collinear_names].sum())
    assert list(model.effects().effect.isna()) == [True, False, False, True]
    assert list(inputs.pattern[collinear_names]) == ["not tested"] * 2
    assert get_warning_columns(model)["determined_inputs"] == ("a", "transformed")


def test_jointly_missing_inputs_form_a_set_with_a_direction():
    generator = np.random.default_rng(1)
    X = draw_inputs(generator, 800, "abc")
    is_missing = generator.random(800) < 0.3
    y = draw_gaussian(generator, X.a - 2.0 * is_missing)
    X.loc[is_missing, ["a", "b"]] = np.nan
    model = fit_model(X, y)
    (input_set,) = model.sets().itertuples()
    assert set(input_set.inputs) == {"a", "b"}
    assert input_set.kind == "missing"
    assert input_set.pattern == "lowers"
    assert list(model.inputs().pattern[["a", "b"]]) == ["raises", "not established"]


def test_total_forms_a_set_with_its_summands_and_category_with_its_code():
    generator = np.random.default_rng(2)
    X = draw_inputs(generator, 600, "abcd", correlation=0.3)
    X["code"] = generator.integers(0, 4, 600).astype(float)
    X["total"] = X.a + X.b + X.c
    X["name"] = X.code.map(dict(enumerate("pqrs")))
    sets = fit_model(X, draw_gaussian(generator, X.a)).sets()
    assert [set(names) for names in sets.inputs] == [{"a", "b", "c", "total"}, {"code", "name"}]
    assert list(sets.p_value < 0.01) == [True, False]


@pytest.mark.parametrize(("outlier_count", "expected_contrasts"), [(1, []), (25, ["1000000000 vs the rest"])])
def test_outliers_do_not_change_the_slope_and_are_shown_only_if_frequent(outlier_count, expected_contrasts):
    generator = np.random.default_rng(3)
    X = draw_inputs(generator, 600, "ab")
    y = draw_binary(generator, X.a)
    X["a"] = 45 + 12 * X.a
    clean_model = fit_model(X, y)
    contaminated_model = fit_model(X.assign(a=X.a.mask(X.index < outlier_count, 1e9)), y)
    assert contaminated_model.effects().per_unit[0] == pytest.approx(clean_model.effects().per_unit[0], rel=0.1)
    assert contaminated_model.curve("a").value.max() < 100
    assert list(contaminated_model.effects().contrast[1:-1]) == expected_contrasts


@pytest.mark.parametrize(
    ("values", "probabilities", "isolated_values"),
    [
        ([1, 2, 3, 4, 5, 99], [0.18] * 5 + [0.1], ["99"]),
        ([-9, 1, 2, 3, 4, 5, 9], [0.05] + [0.18] * 5 + [0.05], ["-9", "9"]),
        ([0, 1, 2, 3, 97, 98], [0.225] * 4 + [0.05] * 2, ["97", "98"]),
        ([0, 1, 2], [0.85, 0.1, 0.05], []),
        ([0, 10, 11, 12, 13, 20], [0.85] + [0.03] * 5, []),
    ],
)
def test_isolated_values_get_separate_contrasts(values, probabilities, isolated_values):
    generator = np.random.default_rng(3)
    X = draw_inputs(generator, 1000, "z")
    X["answer"] = generator.choice(values, 1000, p=probabilities)
    is_isolated = X.answer.astype(str).isin(isolated_values)
    y = draw_gaussian(generator, np.where(is_isolated, X.answer[~is_isolated].mean() - 2, X.answer))
    effects = fit_model(X, y).effects(steps={"answer": 1})[1:]
    assert list(effects.level) == ["", *isolated_values]
    assert is_within_3_se(effects, [1] + [-2] * len(isolated_values))


def test_label_of_an_isolated_range_contains_no_exact_value():
    generator = np.random.default_rng(3)
    X = draw_inputs(generator, 500, "a")
    y = draw_gaussian(generator, X.a)
    X["a"] += 100 * (X.index < 20)
    assert fit_model(X, y).effects().level[1] == "over 50"


def test_single_influential_row_makes_no_input_significant():
    generator = np.random.default_rng(3)
    X = draw_inputs(generator, 500, "abc")
    y = draw_gaussian(generator, np.zeros(500))
    X.loc[0] = 3.5
    y = np.r_[30, y[1:]]
    extreme_weight_model = fit_model(X, y, sample_weight=np.r_[1e4, np.ones(499)])
    large_weight_model = fit_model(X, y, sample_weight=np.r_[50, np.ones(499)])
    high_leverage_model = fit_model(X.mask(X == 3.5, 6), y)
    assert "few_effective_rows" in get_warning_columns(extreme_weight_model)
    for model in (extreme_weight_model, large_weight_model, high_leverage_model):
        assert not (model.inputs().p_value < 0.02).any()


def test_level_without_events_is_not_significant_and_strong_level_is_not_overestimated():
    generator = np.random.default_rng(3)
    X = draw_inputs(generator, 4000, "a")
    X["town"] = np.repeat(["p", "none", "many"], [3860, 40, 100])
    y = draw_binary(generator, -3 + 3 * (X.town == "many") - 30 * (X.town == "none"))
    model = fit_model(X, y, **UNTRAINED)
    # Under the null hypothesis, the probability of no event in 40 rows is 0.14.
    assert model.effects().set_index("level").p_value["none"] > 0.01
    strong_level = model.effects(scale="link").set_index("level").loc["many"]
    assert strong_level.effect == pytest.approx(strong_level.regression, abs=0.15)


@pytest.mark.parametrize("transform", [lambda a: a, lambda a: np.where(a > 0, "yes", "no")])
def test_perfect_separation_gives_finite_effects(transform):
    X = draw_inputs(np.random.default_rng(4), 400, "ab")
    y = (X.a > 0).astype(int)
    model = fit_model(X.assign(a=transform(X.a)), y)
    for scale in ("response", "link"):
        assert np.isfinite(model.effects(scale=scale)[["effect", "ci_low", "ci_high", "regression"]]).all(axis=None)
    assert list(model.inputs().q_value[["a", "b"]] < 0.01) == [True, False]


def test_more_columns_than_rows_give_p_values_but_no_intervals():
    generator = np.random.default_rng(5)
    X = generator.normal(size=(120, 150))
    model = fit_model(X, draw_gaussian(generator, 2 * X[:, 70]))
    assert model.effects()[["ci_low", "regression"]].isna().all(axis=None)
    assert "crowded_table" in get_warning_columns(model)
    assert model.inputs().pattern["x70"] == "raises"
    assert (model.inputs().q_value <= 0.05).sum() <= 2


def test_few_clusters_rare_levels_and_rare_classes_get_no_interval():
    generator = np.random.default_rng(6)
    X = draw_inputs(generator, 300, "ab")
    clustered_model = fit_model(X, draw_gaussian(generator, X.a), groups=np.arange(300) % 4)
    assert clustered_model.effects().ci_low.isna().all()
    assert (clustered_model.inputs().pattern == "not tested").all()
    assert "too_few_units" in get_warning_columns(clustered_model)

    y = np.where(X.index < 2, 2, draw_binary(generator, X.a))
    X["flag"] = (X.index >= 297).astype(float)
    model = fit_model(X, y)
    assert list(model.effects().ci_low.isna()) == [False, False, True] * 2 + [True] * 3
    assert model.effects()[["effect", "model", "regression"]][6:].isna().all(axis=None)
    assert model.inputs().pattern["flag"] == "not tested"
    assert "rare_classes" in get_warning_columns(model)


def test_row_subsampling_preserves_the_effect_on_a_rare_event(monkeypatch):
    generator = np.random.default_rng(7)
    X = draw_inputs(generator, 20_000, "ab")
    y = draw_binary(generator, X.a - 4.5)
    full_model = fit_model(X, y, max_iter=4)
    monkeypatch.setattr(config, "MAX_ROWS", 3000)
    subsampled_model = fit_model(X, y, max_iter=4)

    assert subsampled_model.fitted_.findings.diagnostics[0].kind == "sampled_flexible_terms"
    actual = subsampled_model.effects().iloc[0]
    expected = full_model.effects().iloc[0]
    assert actual.effect == pytest.approx(expected.effect, rel=0.15)
    assert 0.95 < actual.std_error / expected.std_error < 2
    assert subsampled_model.scores().loss["constant"] == pytest.approx(full_model.scores().loss["constant"], rel=0.05)


def test_effects_do_not_depend_on_the_batch_size(monkeypatch):
    generator = np.random.default_rng(8)
    X = draw_inputs(generator, 1500, "abcdefghijkl", correlation=0.3)
    y = draw_gaussian(generator, X.a - 0.3 * X.k)
    expected = fit_model(X, y).effects()
    monkeypatch.setattr(config, "BATCH_CELLS", 1)
    pd.testing.assert_frame_equal(fit_model(X, y).effects(), expected, atol=1e-4)


def test_effects_omit_the_rarest_classes_above_the_outcome_limit(monkeypatch):
    generator = np.random.default_rng(9)
    X = draw_inputs(generator, 1500, "ab")
    rare_logit = np.full(1500, -2.0)
    y = draw_multiclass(generator, [rare_logit, X.a, rare_logit, -X.a, X.b])
    expected = fit_model(X, y).effects().query("outcome in ['1', '3', '4']")
    monkeypatch.setattr(config, "MAX_OUTCOMES", 3)
    model = fit_model(X, y)
    assert model.effects().effect.to_numpy() == pytest.approx(expected.effect.to_numpy(), abs=0.005)
    assert "frequent_classes_only" in get_warning_columns(model)


def draw_random_table(generator, row_count):
    """Return 1 to 7 columns of random kinds and scales, with random fractions of missing values."""
    column_factories = [
        lambda: generator.normal(size=row_count) * 10.0 ** generator.integers(-30, 30),
        lambda: generator.standard_cauchy(row_count) ** 3,
        lambda: generator.integers(0, generator.integers(1, 5), row_count),
        lambda: (generator.random(row_count) < 0.1) * generator.random(row_count),
        lambda: generator.choice(list("pqrstu")[: generator.integers(1, 7)], row_count),
        lambda: pd.to_datetime(generator.integers(0, generator.choice([2, 9000]), row_count), unit="D"),
    ]
    column_count = generator.integers(1, 8)
    X = pd.DataFrame({f"x{index}": column_factories[generator.integers(6)]() for index in range(column_count)})
    is_missing = generator.random(X.shape) < generator.choice([0, 0, 0.2, 0.8], column_count)
    return X.mask(is_missing)


@pytest.mark.parametrize("seed", range(24))
def test_random_small_table_gives_complete_findings(seed):
    generator = np.random.default_rng(seed)
    row_count = int(generator.choice([10, 14, 30, 90]))
    X = draw_random_table(generator, row_count)
    y = generator.permutation(np.arange(row_count) % (2 + seed % 3))
    if seed % 3 == 2:
        y = y.astype(float)
    weights = generator.exponential(size=row_count) if seed % 4 == 1 else None
    groups = np.arange(row_count) // 3 if seed % 5 == 1 else None

    model = fit_model(X, y, weights, groups, n_estimators=int(generator.choice([1, 5])), max_iter=4)

    inputs = model.inputs()
    assert set(inputs.index) == set(X.columns)
    assert (inputs.p_value.between(0, 1) == (inputs.pattern != "not tested")).all()
    assert not np.isinf(model.effects().select_dtypes(float)).any(axis=None)
    assert np.isfinite(model.scores().loss).all()
    for name in inputs.index[inputs.kind.isin(["numeric", "date", "category"])]:
        assert not np.isinf(model.curve(name).effect).any()
    assert model.summary()


@pytest.mark.parametrize("draw_target", [draw_gaussian, draw_binary])
def test_regression_column_is_missing_for_an_input_and_its_rounded_copy(draw_target):
    generator = np.random.default_rng(0)
    X = draw_inputs(generator, 2000, "ab")
    y = draw_target(generator, X.a + X.b / 2)
    without_copy = fit_model(X, y).effects(scale="link").set_index("input").regression
    X["copy"] = (1.7 * X.a).round(3)
    with_copy = fit_model(X, y).effects(scale="link").set_index("input").regression
    assert with_copy[["a", "copy"]].isna().all()
    assert with_copy.b == pytest.approx(without_copy.b, abs=0.01)
