"""`scores()`, `calibration()` and the overall skill of a model."""

import numpy as np
import pytest
from inference.helpers import draw_binary, draw_gaussian, draw_inputs, draw_multiclass, fit_model
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_validate


def compute_brier_score(model, X, y):
    """scikit-learn's Brier score supports more than two classes only from version 1.7."""
    squared_errors = np.square(model.predict_proba(X) - (y[:, np.newaxis] == model.classes_))
    if len(model.classes_) == 2:
        return squared_errors.mean()
    return squared_errors.sum(axis=1).mean()


REGRESSION_SCORERS = {"loss": "neg_root_mean_squared_error", "r2": "r2", "mae": "neg_mean_absolute_error"}
CLASS_SCORERS = {"loss": "neg_log_loss", "auc": "roc_auc_ovr", "accuracy": "accuracy", "brier": compute_brier_score}


@pytest.mark.parametrize(
    ("task", "regression", "scorers"),
    [
        ("regression", LinearRegression(), REGRESSION_SCORERS),
        ("binary", LogisticRegression(), CLASS_SCORERS),
        ("multiclass", LogisticRegression(), CLASS_SCORERS),
    ],
)
def test_regression_scores_match_sklearn_cross_validation(task, regression, scorers):
    generator = np.random.default_rng(0)
    X = draw_inputs(generator, 1500, "abc")
    if task == "regression":
        y = draw_gaussian(generator, X.a) * 7 + 100
    elif task == "binary":
        y = draw_binary(generator, X.a)
    else:
        y = draw_multiclass(generator, [X.a, np.ones(1500), -X.b])
    fold_scores = cross_validate(regression, X, y, scoring=scorers)
    model = fit_model(X, y)
    for name in scorers:
        expected = abs(fold_scores[f"test_{name}"].mean())
        assert model.scores()[name]["regression"] == pytest.approx(expected, rel=0.015)
    assert model.fitted_.findings.skill == "as regression"


def test_score_matches_test_set_error_and_beats_regression_on_a_nonlinear_target():
    generator = np.random.default_rng(1)
    X = draw_inputs(generator, 23_000, "abc")
    y = draw_gaussian(generator, np.abs(X.a) * 2)
    model = fit_model(X[:3000], y[:3000])

    scores = model.scores()
    test_error = np.std(model.predict(X[3000:]) - y[3000:])
    assert scores.loss["potentia"] == pytest.approx(test_error, rel=0.04)
    # The variance of 2 * |a| is 4 - 8 / π, none of which a linear model explains.
    true_gain = np.sqrt(1 + 4 - 8 / np.pi) - 1
    assert scores.gain_low["regression"] < true_gain < scores.gain_high["regression"] + 0.03
    assert model.fitted_.findings.skill == "beyond regression"

    calibration = model.calibration()
    assert calibration.rows.sum() == 3000
    assert calibration.observed.to_numpy() == pytest.approx(calibration.predicted.to_numpy(), abs=0.25)


def test_200_noise_inputs_give_no_skill_and_no_significant_input():
    generator = np.random.default_rng(2)
    model = fit_model(generator.normal(size=(500, 200)), generator.integers(0, 2, 500))
    assert model.fitted_.findings.skill == "none"
    assert (model.inputs().pattern == "not established").all()


def test_random_group_labels_show_skill_only_if_groups_are_ignored():
    generator = np.random.default_rng(3)
    groups = np.arange(800) // 8
    X = generator.normal(size=(100, 6))[groups] + 0.01 * generator.normal(size=(800, 6))
    y = generator.integers(0, 2, 100)[groups]
    grouped_model = fit_model(X, y, groups=groups)
    assert grouped_model.fitted_.findings.skill == "none"
    assert (grouped_model.inputs().pattern == "not established").all()
    assert fit_model(X, y).fitted_.findings.skill != "none"
