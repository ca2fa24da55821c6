import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from potentia import InputError, PotentialityClassifier, PotentialityRegressor, PotentiaWarning
from potentia.prediction import predictor

SMALL_PARAMETERS = {"n_estimators": 3, "max_iter": 20, "random_state": 0, "interpret": False}


@pytest.fixture(scope="module")
def model(table):
    return PotentialityRegressor(activation="relu", **SMALL_PARAMETERS).fit(*table)


def test_explain_sums_to_the_prediction_and_keeps_labels(model, table):
    X, _ = table
    contributions = model.explain(X)
    assert contributions.columns.tolist() == [*X, "baseline"]
    assert contributions.index.equals(X.index)
    assert_allclose(contributions.sum(axis=1), model.predict(X), rtol=1e-12)
    assert not contributions["constant"].any()
    assert contributions["baseline"].nunique() == 1


@pytest.mark.parametrize(
    ("thresholds", "positive", "outcome", "class_index"),
    [([50], None, None, 1), ([50], 0, None, 0), ([48, 54], None, None, 0), ([48, 54], None, 2, 2)],
)
def test_explain_sums_to_the_log_odds_of_the_outcome(table, thresholds, positive, outcome, class_index):
    X, scores = table
    y = np.digitize(scores, thresholds)
    model = PotentialityClassifier(positive=positive, **SMALL_PARAMETERS).fit(X, y)
    contributions = model.explain(X, outcome)
    probabilities = model.predict_proba(X)
    odds = probabilities[:, class_index] / np.delete(probabilities, class_index, axis=1).sum(axis=1)
    assert_allclose(contributions.sum(axis=1), np.log(odds), atol=1e-9)
    expected_sign = -1 if class_index == 0 else 1
    assert np.corrcoef(contributions["dose"], X["dose"])[0, 1] * expected_sign > 0.9
    with pytest.raises(InputError, match="no outcome '7'"):
        model.explain(X, 7)


def test_explain_does_not_depend_on_other_rows_or_chunk_size(model, table, monkeypatch):
    X = table[0]
    expected = model.explain(X)
    for rows in (slice(None), slice(77, 78), slice(None, None, -7)):
        assert_frame_equal(model.explain(X.iloc[rows]), expected.iloc[rows], rtol=1e-12, atol=1e-12)
    monkeypatch.setattr(predictor, "_VALUES_PER_CHUNK", 1)
    assert_frame_equal(model.explain(X), expected, rtol=1e-12, atol=1e-12)


def test_explain_equals_centered_partial_dependence_in_an_additive_model(table):
    X, y = table
    model = PotentialityRegressor(activation="identity", **SMALL_PARAMETERS).fit(X, y)
    contributions = model.explain(X)
    assert contributions["baseline"].iloc[0] == pytest.approx(model.predict(X).mean(), abs=1e-4)
    for name in X:
        partial_dependence = model.predict(X.iloc[[0] * len(X)].assign(**{name: X[name].to_numpy()}))
        assert_allclose(contributions[name], partial_dependence - partial_dependence.mean(), atol=1e-4)


def test_explain_recovers_true_additive_terms():
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.uniform(-2, 2, (1500, 3)), columns=["linear", "quadratic", "noise"])
    X["level"] = generator.choice(list("abc"), 1500)
    true_terms = X.assign(quadratic=X["quadratic"] ** 2, noise=0, level=X["level"].map({"a": 0, "b": 2, "c": -1}))
    model = PotentialityRegressor(**SMALL_PARAMETERS).fit(X, true_terms.sum(axis=1) + generator.normal(size=1500) / 2)
    # Each true term has a standard deviation of about 1.2.
    assert (model.explain(X)[X.columns] - true_terms).std().max() < 0.2


def test_explain_splits_a_product_equally_between_its_factors():
    X = np.random.default_rng(0).uniform(-1, 1, (1000, 2))
    model = PotentialityRegressor(None, n_knots=0, activation="tanh", learning_rate_init=0.02, **SMALL_PARAMETERS)
    contributions = model.fit(X, X.prod(axis=1)).explain(X)
    # Half of the product has a standard deviation of 0.17.
    assert contributions[["x0", "x1"]].sub(X.prod(axis=1) / 2, axis=0).std().max() < 0.04


def test_explain_gives_zero_for_an_unknown_level(model, table):
    with pytest.warns(PotentiaWarning, match="unseen"):
        assert_allclose(model.explain(table[0].assign(ward="new"))["ward"], 0, atol=1e-12)


def test_explain_renames_its_baseline_if_an_input_has_that_name(table):
    X = table[0].rename(columns={"dose": "baseline"})
    contributions = PotentialityRegressor(**SMALL_PARAMETERS).fit(X, table[1]).explain(X)
    assert contributions["baseline"].std() > 1
    assert contributions["(baseline)"].nunique() == 1
