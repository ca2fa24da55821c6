"""The prototype, the history and both rules, for counts, amounts, ordered classes and survival."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from potentia import (
    JointInformation,
    Neutralized,
    PotentialityClassifier,
    PotentialityRegressor,
    PotentialitySurvival,
    papers,
    plot,
)

FAMILIES = ["poisson", "gamma", "tweedie", "ordinal", "survival"]
SMALL_PARAMETERS = {
    "n_estimators": 2,
    "n_knots": 0,
    "learning_rate_init": 0.02,
    "random_state": 0,
    "interpret": "networks",
}
SLOPES = np.array([0.8, -0.4, 0.0])


def draw_dataset(family):
    """Return (X, y) whose linear predictor (a log mean, a log-odds or a log hazard) has the slopes `SLOPES`."""
    generator = np.random.default_rng(0)
    row_count = 1500
    X = pd.DataFrame(generator.normal(size=(row_count, 3)), columns=["up", "down", "noise"])
    linear_predictor = X.to_numpy() @ SLOPES
    event_times = generator.exponential(np.exp(-linear_predictor))
    censoring_times = generator.exponential(3, row_count)
    targets = {
        "poisson": generator.poisson(3 * np.exp(linear_predictor)),
        "gamma": generator.gamma(4, np.exp(linear_predictor)),
        "tweedie": generator.gamma(generator.poisson(2 * np.exp(linear_predictor))),
        "ordinal": np.digitize(linear_predictor + generator.logistic(size=row_count), [-1, 0, 1]),
        "survival": pd.DataFrame(
            {"time": np.minimum(event_times, censoring_times), "event": event_times < censoring_times}
        ),
    }
    return X, targets[family]


def fit_model(family, rule, **settings):
    if family == "survival":
        return PotentialitySurvival(potentiality=rule, **SMALL_PARAMETERS, **settings).fit(*draw_dataset(family))
    estimator_class = PotentialityClassifier if family == "ordinal" else PotentialityRegressor
    return estimator_class(potentiality=rule, family=family, **SMALL_PARAMETERS, **settings).fit(*draw_dataset(family))


@pytest.mark.parametrize("rule", [Neutralized(), JointInformation(steps=3)], ids=repr)
@pytest.mark.parametrize("family", FAMILIES)
def test_prototype_recovers_the_slopes_of_the_linear_predictor(family, rule):
    model = fit_model(family, rule, hidden_layer_sizes=6, activation="tanh", max_iter=15)
    prototype = model.prototype()
    assert prototype.index.tolist() == ["up", "down", "noise"]
    assert_allclose(prototype["weight"], SLOPES, atol=0.15)
    assert_allclose(prototype["correlation"] / prototype["correlation"]["up"], SLOPES / 0.8, atol=0.15)
    if rule.retrains:  # Eq. 11 reads one neuron, which represents the network only under this rule.
        assert model.prototype("joint", papers.optimal_step(model))["weight"]["up"] > 0
    assert model.fidelity_ > 0.85
    assert np.isfinite(model.history()).all(axis=None)
    assert model.history()["divergence"].min() < 0.2


@pytest.mark.parametrize("family", FAMILIES)
def test_prototype_equals_the_linear_predictor_with_identity_activations(family):
    model = fit_model(family, Neutralized(), hidden_layer_sizes=(5, 4), activation="identity", max_iter=3)
    X, _ = draw_dataset(family)
    predictor = model.fitted_.predictor
    raw_prediction = predictor.predict_raw(model.fitted_.schema.read_columns(X))
    linear_predictor = predictor.family.compute_index(raw_prediction)[:, 0]
    for method in ("slopes", "product"):
        assert_allclose(
            model.encode(X) @ model.prototype(method)["weight"], linear_predictor - linear_predictor.mean(), atol=1e-3
        )
    assert model.fidelity_ == pytest.approx(1)


@pytest.mark.parametrize("family", ["ordinal", "survival"])
def test_plots_draw_one_outcome_for_ordinal_and_survival_models(family):
    model = fit_model(family, Neutralized(), max_iter=3)
    for plot_function in (plot.prototype, plot.collective_weights, plot.compare_prototypes, plot.individual_ratios):
        ax = plot_function(model, ax=Figure().add_subplot())
        assert sorted(label.get_text() for label in ax.get_yticklabels()) == ["down", "noise", "up"]
    assert plot.peaks(model, ax=Figure().add_subplot()).lines
