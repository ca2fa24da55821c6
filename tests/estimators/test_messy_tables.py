"""Tables with realistic defects, from `fit` through the findings and the summary to `predict`."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from potentia import InputError, PotentiaWarning, export

pytestmark = pytest.mark.filterwarnings("error")


def get_summary_text(model):
    """Return the summary without its line breaks."""
    return " ".join(model.summary().split())


def get_effect(model, name):
    return model.effects().set_index("input").loc[name]


def assert_recovers_true_effects(model):
    assert model.inputs().loc[["age", "ward"], "pattern"].tolist() == ["raises", "differs"]
    slope = model.effects().query("input == 'age' and level == ''")  # Isolated values have separate rows.
    assert slope["per_unit"].item() == pytest.approx(0.1, rel=0.2)


def test_fit_gives_same_effects_for_boolean_integer_and_text_targets(fit_model, X, y):
    model = fit_model(X, y > 0)
    assert get_effect(model, "age")["effect"] > 0
    for classes in (np.array([0, 1]), np.array(["no", "yes"])):
        recoded_model = fit_model(X, pd.Series(classes[(y > 0).astype(int)], name="outcome"))
        assert_frame_equal(recoded_model.effects().drop(columns="outcome"), model.effects().drop(columns="outcome"))
        assert recoded_model.predict(X).tolist() == classes[model.predict(X).astype(int)].tolist()
        assert str(classes[1]) in recoded_model.summary().splitlines()[0]
    assert model.predict(X).dtype == bool


def test_positive_reverses_effects_but_not_probabilities(fit_model, X, y):
    default_model = fit_model(X, y > 0)
    reversed_model = fit_model(X, y > 0, positive=False)
    assert_allclose(reversed_model.predict_proba(X), default_model.predict_proba(X), atol=0.01)
    assert_allclose(reversed_model.effects()["effect"], -default_model.effects()["effect"], atol=0.01)


@pytest.mark.parametrize(
    ("corrupt_arguments", "message"),
    [
        (lambda X, y: (X, y.mask(y.index < 3)), "missing.* 3 rows"),
        (lambda X, y: (X[:4], ["yes"] * 4), "only one class"),
        (lambda X, y: (X, 0 * y + 2.5), "constant"),
        (lambda X, y: (X[:9], y[:9]), "Too few rows"),
        (lambda X, y: (X.assign(age=X["age"].mask(X.index == 17, np.inf)), y), "'age' has infinity in row 17"),
        (lambda X, y: (X, y, np.where(X.index == 5, -1, 1)), "negative"),
        (lambda X, y: (X, y, np.zeros(len(y))), "weights are zero"),
        (lambda X, y: (X, y * 1e100), "'outcome' runs from.*too wide"),
        (lambda X, y: (X, y * 1e-100), "'outcome' runs from.*too narrow"),
        (lambda X, y: (X.assign(age=(X["age"] - 45) * 6e306), y), "'age' runs from.*too wide"),
        (lambda X, y: (X.assign(age=X["age"] * 1e-320), y), "'age' runs from.*too narrow"),
    ],
)
def test_fit_rejects_invalid_data(fit_model, X, y, corrupt_arguments, message):
    with pytest.raises(InputError, match=message):
        fit_model(*corrupt_arguments(X, y))


def test_fit_warns_of_a_singleton_class_and_never_holds_it_out(fit_model, X, y):
    labels = np.where(X.index == 7, "single", np.where(y > 0, "high", "low"))
    with pytest.warns(PotentiaWarning, match="'single'"):
        model = fit_model(X, labels)
    assert not model.held_out_rows(X, labels)[:, 7].any()
    assert (model.predict_proba(X) > 0).all()
    assert model.inputs("high").loc["age", "pattern"] == "raises"
    assert "'single' has only one row" in get_summary_text(model)


def test_fit_excludes_constant_empty_and_identifier_columns(fit_model, X, y):
    unusable_columns = pd.DataFrame({"same": 14.62, "none": np.nan, "id": [f"P{row}x" for row in X.index]})
    model = fit_model(unusable_columns.join(X), y)
    clean_model = fit_model(X, y)
    assert_array_equal(model.predict(unusable_columns.join(X)), clean_model.predict(X))
    assert_array_equal(model.feature_importances_, [0, 0, 0, *clean_model.feature_importances_])
    assert get_effect(model, list(unusable_columns))["effect"].isna().tolist() == [True] * 3
    assert model.columns()["kind"][:3].tolist() == ["constant", "empty", "identifier"]
    assert all(word in get_summary_text(model) for word in ("same", "none", "identifier"))


def test_fit_accepts_a_column_that_is_empty_in_one_members_training_rows(fit_model, X, y):
    X.insert(0, "rare", np.nan)
    is_held_out = fit_model(X, y, interpret=False).held_out_rows(X, y)[0]
    X.loc[np.flatnonzero(is_held_out)[:2], "rare"] = [1, 2]
    model = fit_model(X, y)
    assert X["rare"][~model.held_out_rows(X, y)[0]].isna().all()
    assert_recovers_true_effects(model)
    assert model.inputs().loc["rare", "pattern"] == "not tested"


def test_fit_treats_all_missing_value_representations_alike(fit_model, X, y):
    X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(X.index % 50, "D")
    X = X.mask(np.random.default_rng(1).random(X.shape) < 0.1)
    model = fit_model(X, y)
    assert "240 rows" in get_summary_text(model)
    for frame in (
        X.astype(object).where(X.notna(), None),
        X.astype(object).where(X.notna(), pd.NA),
        X.convert_dtypes(),
        X.copy().convert_dtypes(dtype_backend="pyarrow"),  # The oldest versions overwrite the missing dates of X.
        X.astype({"ward": "category"}),
        pl.from_pandas(X),
        pl.from_pandas(X, nan_to_null=False),
        pl.from_pandas(X).to_arrow(),
    ):
        assert_array_equal(model.predict(frame), model.predict(X))
        assert_frame_equal(fit_model(frame, y).effects(), model.effects())


def test_fit_reads_integer_categorical_as_levels(fit_model, X, y):
    model = fit_model(
        X.assign(ward=X["ward"].map({"a": 1, "b": 2, "c": 3}).astype("category")), y, reference={"ward": 1}
    )
    assert_recovers_true_effects(model)
    assert_allclose(get_effect(model, "ward").set_index("level")["effect"][["2", "3"]], [2, 0], atol=0.5)


def test_fit_reads_a_few_words_in_a_numeric_column_as_missing(fit_model, X, y):
    X_with_text = X.astype({"age": object})
    X_with_text.loc[:3, "age"] = ["refused", "?", "refused", "?"]
    X.loc[:3, "age"] = np.nan
    model = fit_model(X_with_text, y)
    assert_frame_equal(model.effects(), fit_model(X, y).effects())
    assert "refused" in get_summary_text(model)
    assert_array_equal(model.predict(X_with_text), model.predict(X))


def test_fit_pools_rare_levels(fit_model, X, y):
    X.loc[:11, "ward"] = [f"annex {letter}" for letter in "defghijklmno"]
    model = fit_model(X, y)
    assert model.curve("ward")["value"].tolist() == ["a", "b", "c", "(other)"]
    assert "pooled" in get_summary_text(model)
    with pytest.warns(PotentiaWarning, match="rare or unseen"):
        assert np.ptp(model.predict(X[:12].assign(age=30, noise=0))) == 0


def test_fit_treats_dates_as_numeric_inputs(fit_model, X, y):
    X["age"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(X["age"], "D")
    model = fit_model(X, y)
    assert_recovers_true_effects(model)
    assert model.curve("age")["value"].between(X["age"].min(), X["age"].max()).all()


@pytest.mark.parametrize("outlier_count", [1, 8])
def test_fit_warns_of_outliers_and_is_robust_to_them(fit_model, X, y, outlier_count):
    expected = fit_model(X, y, interpret=False).predict(X)
    X.loc[: outlier_count - 1, "age"] = 1e9
    with pytest.warns(PotentiaWarning, match="'age' has .*in row 0"):
        model = fit_model(X, y)
    assert np.std(model.predict(X)[outlier_count:] - expected[outlier_count:]) < 0.25 * expected.std()
    assert_recovers_true_effects(model)
    assert "row 0" in get_summary_text(model)


@pytest.mark.parametrize("make_leak", [lambda y: y, lambda y: np.where(y > 0, "in", "out")], ids=["number", "level"])
def test_fit_warns_of_target_leakage_and_stays_finite(fit_model, X, y, make_leak):
    X["leak"] = make_leak(y)
    with pytest.warns(PotentiaWarning, match="without error from column 'leak'"):
        model = fit_model(X, y > 0)
    for values in (model.predict_proba(X), model.effects(scale="link")["effect"], model.scores()["loss"]):
        assert np.isfinite(values).all()
    assert "without error from column 'leak'" in get_summary_text(model)


@pytest.mark.parametrize("power", [1, 2])
def test_sets_groups_a_column_with_its_copy_or_square(fit_model, X, y, power):
    with pytest.warns(PotentiaWarning, match="'age', 'copy' cannot be estimated"):
        model = fit_model(X.assign(copy=X["age"] ** power), y)
    (collinear_set,) = model.sets().itertuples()
    assert sorted(collinear_set.inputs) == ["age", "copy"]
    assert collinear_set.p_value < 1e-6
    assert collinear_set.importance > 0.3
    assert get_effect(model, ["age", "copy"])["effect"].isna().all()
    assert "copy" in get_summary_text(model)


@pytest.mark.parametrize("has_groups", [True, False], ids=["repeated people", "duplicate rows"])
def test_scores_are_at_chance_for_random_labels_on_repeated_rows(fit_model, has_groups):
    generator = np.random.default_rng(0)
    person = np.tile(np.arange(80), 5)
    X = generator.normal(size=(80, 6))[person]
    y = generator.integers(2, size=80)[person]
    groups = None
    if has_groups:
        groups = person
        X += generator.normal(size=X.shape) / 100
    model = fit_model(X, y, groups=groups, max_iter=60)
    held_out = model.held_out_rows(X, y, groups=groups)
    assert_array_equal(held_out, held_out[:, person])
    loss = model.scores()["loss"]
    assert 0.95 < loss["potentia"] / loss["constant"] < 1.2
    assert "significantly on a constant" in get_summary_text(model)


def test_standard_errors_do_not_shrink_when_grouped_rows_are_repeated(fit_model, X, y):
    rows = np.repeat(X.index, 4)
    repeated_model = fit_model(X.loc[rows], y[rows], groups=rows)
    assert_allclose(repeated_model.effects()["std_error"], fit_model(X, y).effects()["std_error"], rtol=0.25)


def test_fit_ignores_equal_weights_and_drops_rows_of_weight_zero(fit_model, X, y):
    clean_model = fit_model(X[20:], y[20:])
    X.loc[:19] = (1e9, -np.inf, "elsewhere")
    y[:20] = 1e12
    model = fit_model(X, y, np.where(X.index < 20, 0, 0.001))
    assert_array_equal(model.predict(X[20:]), clean_model.predict(X[20:]))
    assert_frame_equal(model.effects(), clean_model.effects())
    assert "20 rows of weight 0" in get_summary_text(model)


def test_predict_matches_columns_by_name(fit_model, X, y):
    model = fit_model(X, y, interpret=False)
    assert_array_equal(model.predict(X.assign(extra=1).iloc[:, ::-1]), model.predict(X))
    with pytest.raises(InputError, match=r"lacks.*'noise'"):
        model.predict(X.drop(columns="noise"))
    with pytest.raises(InputError, match="no names"):
        model.predict(X.to_numpy())


@pytest.mark.parametrize("n_knots", ["auto", 0])
def test_predict_warns_of_unknown_levels_and_clips_extreme_values(fit_model, X, y, n_knots):
    model = fit_model(X, y, n_knots=n_knots, interpret=False)
    with pytest.warns(PotentiaWarning, match="'ward' has 240 rows") as caught:
        unknown_level_predictions = model.predict(X.assign(ward="new"))
    assert len(caught) == 1
    assert unknown_level_predictions.mean() == pytest.approx(model.predict(X).mean(), abs=0.2)
    assert unknown_level_predictions.mean() > model.predict(X.assign(ward="a")).mean() + 0.4
    with pytest.warns(PotentiaWarning, match="'age' has 2 values"):
        extrapolated = model.predict(X[:2].assign(age=[1e6, 1e300], noise=0, ward="a"))
    assert extrapolated[0] == extrapolated[1] < 3 * y.max()


def test_outputs_escape_special_characters_in_names_and_levels(fit_model, X, y, tmp_path):
    X = X.assign(ward=X["ward"].map({"a": "cost_$ in_k_$", "b": "=1+1", "c": "a_b & 5%"}))
    X.columns = ["<script>", "年齢", "=2+2"]
    model = fit_model(X, y)
    assert model.inputs().index.tolist() == ["<script>", "=2+2", "年齢"]
    assert all(text in get_summary_text(model) for text in ("<script>", "=1+1", "cost_$ in_k_$"))
    assert "<script>" not in model._repr_html_()
    assert r"a\_b \& 5\%" in export.effects_latex(model)
    export.write_effects(model, tmp_path / "effects.csv")
    assert not pd.read_csv(tmp_path / "effects.csv")["input"].str.startswith("=").any()
