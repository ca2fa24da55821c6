import warnings

import numpy as np
import pytest

from potentia import (
    InputError,
    JointInformation,
    Neutralized,
    PotentialityClassifier,
    PotentialityRegressor,
    PotentiaWarning,
    Rule,
)
from potentia.training import train

pytestmark = pytest.mark.filterwarnings("error")

X = np.random.default_rng(0).normal(size=(200, 3))
NOISE = np.random.default_rng(1).normal(size=200)
Y = X[:, 0] + X[:, 1] + NOISE / 2


def fit_model(rule, y=Y, sample_weight=None, **options):
    estimator_class = PotentialityClassifier if y.dtype == bool else PotentialityRegressor
    options = {"n_estimators": 2, "max_iter": 60, "random_state": 0, "interpret": "networks"} | options
    return estimator_class(rule, **options).fit(X, y, sample_weight)


class DivergingRule(Rule):
    """Sets the first layer to NaN at the third step."""

    def apply(self, layers, step, steps):
        if step == 3:
            layers[0][:] = np.nan


@pytest.mark.parametrize("y", [Y, Y > 0], ids=["regression", "binary"])
@pytest.mark.parametrize(
    ("rule", "learning_rate", "remedy"),
    [
        ("auto", 1e30, r"Lower learning_rate_init \(now 1e\+30\)"),
        (None, 1e30, "Lower learning_rate_init"),
        (None, 1e6, "Lower learning_rate_init"),
        (JointInformation(steps=2), 1e30, "Lower r_max or learning_rate_init"),
    ],
)
def test_divergence_raises_and_names_parameter(rule, learning_rate, remedy, y):
    with pytest.raises(InputError, match=f"Training diverged. {remedy}"):
        fit_model(rule, y, learning_rate_init=learning_rate)


def test_divergence_without_early_stopping_raises():
    with pytest.raises(InputError, match=r"diverged.*gamma_synchronic"):
        fit_model(Neutralized(gamma_synchronic=3), early_stopping=False)


@pytest.mark.parametrize(
    ("rule", "options", "message"),
    [
        (Neutralized(gamma_synchronic=3), {}, r"2 of 2 members diverged, and keep an earlier state.*gamma_synchronic"),
        (Neutralized(gamma_synchronic=0.1), {}, r"constant\. Each keeps its best earlier state.*gamma_synchronic"),
        (Neutralized(gamma_diachronic=1e4), {"early_stopping": False}, r"constant\. Lower gamma_diachronic or learn"),
        (None, {"weight_decay": 1e6, "early_stopping": False}, r"constant\. Lower weight_decay \(now 1e\+06\)"),
        (None, {"learning_rate_init": 0.3, "max_iter": 1}, "far worse than a constant. Lower learning_rate_init"),
        ("auto", {"learning_rate_init": 30}, r"underfit severely\. Lower learning_rate_init \(now 30\)"),
        ("auto", {"weight_decay": 1e6}, r"underfit severely\. Lower weight_decay"),
    ],
)
def test_training_failure_warns_and_appears_in_summary(rule, options, message):
    with pytest.warns(PotentiaWarning, match=message) as caught:
        model = fit_model(rule, interpret=True, **options)
    assert np.isfinite(model.predict(X)).all()
    assert str(caught[0].message) in " ".join(model.summary().split())


@pytest.mark.parametrize("rule", ["auto", None, Neutralized(per="input")], ids=repr)
@pytest.mark.parametrize("learning_rate", [0.1, 3, 100, 1e4, 1e8])
def test_high_learning_rate_gives_accurate_model_or_names_parameter(rule, learning_rate):
    with warnings.catch_warnings(record=True, action="always", category=PotentiaWarning) as caught:
        try:
            model = fit_model(rule, Y > 0, learning_rate_init=learning_rate, max_iter=20)
        except InputError as error:
            assert "learning_rate_init" in str(error)
            return
    assert np.isfinite(model.predict_proba(X)).all()
    assert model.score(X, Y > 0) > 0.75 or "learning_rate_init" in str(caught[0].message)


def test_member_diverging_before_first_snapshot_has_history(monkeypatch):
    monkeypatch.setattr(train, "_MAX_RECORDED_WEIGHTS", 1)  # As for a very large network, no snapshot fits.
    with pytest.warns(PotentiaWarning, match="diverged.*the rule's strength"):
        model = fit_model(DivergingRule())
    assert model.history()["member"].tolist() == [0, 1]
    assert np.isfinite(model.history()).all(axis=None)


@pytest.mark.parametrize("early_stopping", [True, False])
def test_pure_noise_target_does_not_warn(early_stopping):
    assert not fit_model("auto", NOISE, early_stopping=early_stopping, max_iter=5).fitted_.run.warnings


def test_class_balancing_weights_do_not_warn():
    y = np.arange(200) < 6
    assert not fit_model(None, y, np.where(y, 32, 1), max_iter=3).fitted_.run.warnings
