import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from potentia import Neutralized, PotentialityClassifier, PotentialityRegressor

SMALL_PARAMETERS = {
    "n_estimators": 2,
    "hidden_layer_sizes": (5, 4),
    "max_iter": 5,
    "random_state": 0,
    "interpret": "networks",
}


@pytest.mark.filterwarnings("ignore::potentia.PotentiaWarning")
@pytest.mark.parametrize("options", [{}, {"potentiality": None, "n_knots": 0}, {"interpret": False}], ids=str)
def test_get_networks_reproduces_predictions_with_rare_and_unknown_levels(table, options):
    X, y = table
    X = X.assign(ward=["rare", "single", *X["ward"][2:]])
    model = PotentialityRegressor(**SMALL_PARAMETERS | options).fit(X, y)
    rows = X.assign(ward=[*X["ward"][:-1], "unknown"], dose=2 * X["dose"])
    networks = model.get_networks()
    features = model.encode_features(rows)
    assert_allclose(networks.compute_outputs(features).mean(axis=0)[:, 0], model.predict(rows), rtol=1e-5)
    assert features.index.equals(X.index)
    for actual, expected in zip(networks.get_weights(1), model.weights(1), strict=True):
        assert_array_equal(actual, expected)


@pytest.mark.parametrize("method", ["slopes", "product", "joint"])
@pytest.mark.parametrize(
    ("labels", "options"), [(["no", "yes"], {}), (["no", "yes"], {"positive": "no"}), (["c", "a", "b"], {})]
)
def test_get_networks_gives_the_prototype_of_the_model(numeric_table, labels, options, method):
    X, scores = numeric_table
    y = np.array(labels)[scores.argsort().argsort() * len(labels) // len(scores)]
    model = PotentialityClassifier(None, n_knots=0, activation="tanh", **SMALL_PARAMETERS, **options).fit(X, y)
    networks = model.get_networks()
    features = model.encode_features(X)
    actual = networks.compute_prototype(features, y, method)
    expected = model.prototype(method)
    assert actual.index.equals(expected.index)
    assert actual.columns.equals(expected.columns)
    assert_allclose(actual[["weight", "correlation"]], expected[["weight", "correlation"]], atol=1e-4)
    assert networks.compute_fidelity(features) == pytest.approx(model.fidelity_, abs=1e-4)


@pytest.mark.parametrize("thresholds", [[50], [48, 54]])
def test_get_networks_at_a_step_reproduces_staged_probabilities(table, thresholds):
    X, y = table
    model = PotentialityClassifier(Neutralized(), **SMALL_PARAMETERS).fit(X, np.digitize(y, thresholds))
    logits = model.get_networks(step=2).compute_outputs(model.encode_features(X)).mean(axis=0)
    actual = expit(logits) if len(thresholds) == 1 else softmax(logits, axis=1)
    assert_allclose(actual[:, -1], list(model.staged_predict_proba(X))[1][:, -1], atol=1e-5)
