import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from potentia import (
    InputError,
    JointInformation,
    Neutralized,
    PotentialityClassifier,
    PotentialityRegressor,
    PotentialitySurvival,
    PotentiaWarning,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*(disagree|outside|beyond)")

ROW_COUNT = 600
GENERATOR = np.random.default_rng(0)
X = pd.DataFrame(GENERATOR.normal(size=(ROW_COUNT, 3)), columns=["up", "down", "free"])
X["flag"] = GENERATOR.integers(2, size=ROW_COUNT)
X["level"] = GENERATOR.choice(list("abc"), ROW_COUNT)
NOISE = GENERATOR.normal(size=ROW_COUNT)
MONOTONE_Y = X["up"] - np.tanh(2 * X["down"]) + X["flag"] + X["free"] ** 2 + NOISE / 2
# Every constraint is false somewhere, so an unconstrained fit violates it.
NON_MONOTONE_Y = X["up"] + 2 * np.sin(3 * X["up"]) + X["down"] * (X["free"] - 0.5) - X["flag"] * X["free"] + NOISE / 2
X.loc[::11, "up"] = np.nan
X.loc[::13, "free"] = np.nan
DIRECTIONS = {"up": 1, "down": -1, "flag": 1}
FAST_OPTIONS = {"n_estimators": 5, "interpret": False, "random_state": 0}
CASES = {
    "gaussian": (PotentialityRegressor(), NON_MONOTONE_Y),
    "binomial": (PotentialityClassifier(), NON_MONOTONE_Y > 0),
    "poisson": (PotentialityRegressor(family="poisson"), GENERATOR.poisson(np.exp(NON_MONOTONE_Y / 4))),
    "gamma": (PotentialityRegressor(family="gamma"), np.exp(NON_MONOTONE_Y / 4)),
    "ordinal": (PotentialityClassifier(family="ordinal"), np.digitize(NON_MONOTONE_Y, [-2, 0, 2])),
    "survival": (PotentialitySurvival(), np.column_stack([np.exp(-NON_MONOTONE_Y / 2), NOISE < 1])),
    "plain": (PotentialityRegressor(None, activation="tanh", n_knots=0, max_iter=20), NON_MONOTONE_Y),
    "one unit": (PotentialityRegressor(hidden_layer_sizes=1), NON_MONOTONE_Y),
    "neutralized": (PotentialityRegressor(Neutralized(), hidden_layer_sizes=(7, 40, 3), max_iter=20), NON_MONOTONE_Y),
    "joint": (PotentialityRegressor(JointInformation(steps=2), activation="logistic", max_iter=20), NON_MONOTONE_Y),
}


def predict_on_grid(model, column):
    """Return predictions of shape (n_values, n_rows, n_outputs), for values of `column` in and far beyond its range."""
    grid = np.r_[-1e6, np.linspace(-5, 5, 101), 1e6]
    rows = pd.concat([X[:40].assign(**{column: value}) for value in grid])
    if hasattr(model, "predict_proba"):
        predicted = 1 - model.predict_proba(rows).cumsum(axis=1)[:, :-1]
    elif hasattr(model, "predict_survival"):
        predicted = np.column_stack([model.predict(rows), -np.asarray(model.predict_survival(rows, [0.5, 1, 3]))])
    else:
        predicted = model.predict(rows)
    return predicted.reshape(len(grid), 40, -1)


@pytest.mark.parametrize("case", CASES)
def test_predictions_satisfy_constraints(case):
    model, y = CASES[case]
    model.set_params(monotonic_cst=DIRECTIONS, **FAST_OPTIONS).fit(X, y)
    for column, direction in DIRECTIONS.items():
        assert (direction * np.diff(predict_on_grid(model, column), axis=0)).min() > -1e-5
    assert np.ptp(predict_on_grid(model, "up"), axis=0).min() > 1e-3
    assert model.fitted_.run.monotone == DIRECTIONS


def test_unconstrained_fit_violates_every_constraint():
    model = PotentialityRegressor(**FAST_OPTIONS).fit(X, NON_MONOTONE_Y)
    for column, direction in DIRECTIONS.items():
        assert (direction * np.diff(predict_on_grid(model, column), axis=0)).min() < -0.01


def test_true_constraints_keep_accuracy_and_do_not_warn():
    unconstrained = PotentialityRegressor(**FAST_OPTIONS).fit(X[:400], MONOTONE_Y[:400])
    constrained = PotentialityRegressor(monotonic_cst=DIRECTIONS, **FAST_OPTIONS).fit(X[:400], MONOTONE_Y[:400])
    unconstrained_score = unconstrained.score(X[400:], MONOTONE_Y[400:])
    assert constrained.score(X[400:], MONOTONE_Y[400:]) > unconstrained_score - 0.02
    assert not constrained.fitted_.run.warnings


@pytest.mark.parametrize(("column", "direction"), [("up", -1), ("flag", -1), ("free", 1)])
def test_false_constraint_warns(column, direction):
    with pytest.warns(PotentiaWarning, match=f"disagree with the constraint on .{column}") as caught:
        PotentialityRegressor(monotonic_cst={"down": -1, column: direction}, **FAST_OPTIONS).fit(X, MONOTONE_Y)
    assert len(caught) == 1


def test_monotonic_cst_accepts_names_indices_and_sequences():
    def fit_and_predict(constraints):
        return (
            PotentialityRegressor(monotonic_cst=constraints, max_iter=2, **FAST_OPTIONS)
            .fit(X, NON_MONOTONE_Y)
            .predict(X)
        )

    expected = fit_and_predict(DIRECTIONS)
    for constraints in [
        {0: 1, 1: -1, 2: 0, 3: 1},
        [1, -1, 0, 1, 0],
        np.array([1.0, -1, 0, 1, 0]),
        pd.Series(DIRECTIONS),
    ]:
        assert_array_equal(fit_and_predict(constraints), expected)


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ({"level": 1}, "level. is a category"),
        ({"upp": 1}, "upp"),
        ({"up": "rising"}, r"must be 1 \(up\), -1 \(down\) or 0"),
        ({"up": 2}, "but is 2 for"),
        ([1, 0], "has 2 values, but the table has 5 columns"),
        ("up", "must map columns to directions"),
    ],
)
def test_invalid_monotonic_cst_raises(constraints, message):
    with pytest.raises(InputError, match=message):
        PotentialityRegressor(monotonic_cst=constraints).fit(X, NON_MONOTONE_Y)


def test_monotonic_cst_with_unordered_classes_raises():
    with pytest.raises(InputError, match=r"no order.*ordinal"):
        PotentialityClassifier(monotonic_cst={"up": 1}).fit(X, np.digitize(NON_MONOTONE_Y, [-1, 1]))
