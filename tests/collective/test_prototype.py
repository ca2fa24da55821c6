import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit

from potentia import InputError, Neutralized, PotentialityClassifier, PotentialityRegressor, measures

SMALL_PARAMETERS = {
    "n_estimators": 3,
    "max_iter": 20,
    "learning_rate_init": 0.02,
    "random_state": 0,
    "interpret": "networks",
}
TOLERANCES = {"rtol": 1e-4, "atol": 1e-4}


def center_columns(values):
    return values - values.mean(axis=0)


def predict_scaled(model, X, y):
    """Return predictions on the prototype's scale: target standard deviations, log-odds, or centered logits."""
    if isinstance(model, PotentialityRegressor):
        return model.predict(X)[:, np.newaxis] / y.std()
    probabilities = model.predict_proba(X)
    if probabilities.shape[1] == 2:
        return logit(probabilities[:, 1:])
    return center_columns(np.log(probabilities).T).T


@pytest.mark.parametrize("method", ["slopes", "product"])
@pytest.mark.parametrize("thresholds", [None, [50], [48, 54]], ids=["regression", "binary", "multiclass"])
def test_prototype_equals_the_network_with_identity_activations(table, thresholds, method):
    X, y = table
    estimator_class = PotentialityRegressor
    if thresholds:
        estimator_class = PotentialityClassifier
        y = np.digitize(y, thresholds)
    options = SMALL_PARAMETERS | {
        "hidden_layer_sizes": (7, 5, 3),
        "activation": "identity",
        "n_knots": 0,
        "max_iter": 3,
    }
    model = estimator_class(None, **options).fit(X, y)
    inputs = model.encode(X)
    # Each level is contrasted with all others, so a sum over all levels counts the contrast more than once.
    for level, fraction in X["ward"].value_counts(normalize=True).items():
        inputs[f"ward = {level}"] *= 1 - fraction
    weights = model.prototype(method)["weight"].to_numpy().reshape(-1, inputs.shape[1]).T
    assert_allclose(inputs.to_numpy() @ weights, center_columns(predict_scaled(model, X, y)), **TOLERANCES)
    assert model.fidelity_ == pytest.approx(1)


def test_prototype_of_a_curve_is_its_least_squares_slope(numeric_table):
    X, y = numeric_table
    X = X[:, 3:]
    y = np.exp(X[:, 0] / 2) + y
    model = PotentialityRegressor(None, activation="identity", n_knots=12, **SMALL_PARAMETERS).fit(X, y)
    standardized = model.encode(X)["x0"]
    predictions = predict_scaled(model, X, y)[:, 0]
    assert model.prototype()["weight"].item() == pytest.approx(np.polyfit(standardized, predictions, 1)[0], rel=1e-4)
    assert model.fidelity_ == pytest.approx(np.corrcoef(standardized, predictions)[0, 1] ** 2, rel=1e-4)
    assert model.fidelity_ < 0.95


@pytest.fixture(scope="module")
def shallow_model(numeric_table):
    model = PotentialityRegressor(Neutralized(), hidden_layer_sizes=6, activation="tanh", n_knots=0, **SMALL_PARAMETERS)
    return model.fit(*numeric_table)


def test_default_prototype_is_the_mean_slope_of_the_prediction(shallow_model, numeric_table):
    X, y = numeric_table
    shifts = np.diag(X.std(axis=0)) * 0.01
    slopes = [
        np.mean(shallow_model.predict(X + shift) - shallow_model.predict(X - shift)) / 0.02 / y.std()
        for shift in shifts
    ]
    assert_allclose(shallow_model.prototype()["weight"], slopes, atol=1e-3)


@pytest.mark.parametrize("step", [None, 1, 7])
def test_product_and_joint_prototypes_match_their_formulas(shallow_model, step):
    members = [shallow_model.weights(member, step) for member in range(3)]
    products = np.hstack([measures.compress(layers) for layers in members])
    assert_allclose(shallow_model.prototype("product", step, members=True), products, **TOLERANCES)
    joint = measures.collective_weights([first for first, _ in members], [output[:, 0] for _, output in members])
    assert_allclose(shallow_model.prototype("joint", step)["weight"], joint, **TOLERANCES)


def test_prototype_table_summarizes_the_members(shallow_model):
    table = shallow_model.prototype(step=1)
    members = shallow_model.prototype(step=1, members=True)
    assert_allclose(table["weight"], members.mean(axis=1))
    assert_allclose(table["spread"], members.std(axis=1))
    assert_allclose(table["agreement"], members.mul(table["weight"], axis=0).gt(0).mean(axis=1))
    assert_allclose(table["ratio"], measures.individual_ratios(table["weight"], table["correlation"]))


@pytest.mark.parametrize("weighted", [False, True])
def test_supposed_prototype_is_the_correlation_with_each_class(table, weighted):
    X, scores = table
    y = np.array(["low", "middle", "high"])[np.digitize(scores, [48, 54])]
    counts = np.ones(len(y), int)
    if weighted:
        counts += np.arange(len(y)) % 3
    model = PotentialityClassifier(None, **SMALL_PARAMETERS).fit(X, y, sample_weight=counts)
    inputs = pd.DataFrame(np.repeat(model.encode(X), counts, axis=0))
    for label in model.classes_:
        expected = inputs.corrwith(pd.Series(np.repeat(y == label, counts)))
        assert_allclose(model.prototype().loc[label, "correlation"], expected, atol=1e-9)


def test_prototype_has_the_names_and_signs_of_the_inputs(table):
    X, y = table
    weights = PotentialityRegressor(**SMALL_PARAMETERS).fit(X, y).prototype()["weight"]
    assert weights.index.tolist() == ["ward = a", "ward = b", "ward = c", "dose", "gaps", "gaps is missing", "noise"]
    assert np.sign(weights.iloc[:5]).tolist() == [-1, 1, -1, 1, -1]
    assert weights["dose"] == pytest.approx(X["dose"].std() / 2 / y.std(), rel=0.15)
    assert weights.iloc[5:].abs().max() < 0.05


def test_encoded_inputs_name_the_rows_of_the_first_matrix(table):
    X, y = table
    model = PotentialityRegressor(None, activation="identity", n_knots=0, **SMALL_PARAMETERS).fit(X, y)
    products = np.mean([measures.compress(model.weights(member))[:, 0] for member in range(3)], axis=0)
    weight_by_feature = pd.Series(products, model.encoded_inputs_) * y.std()
    contrast = model.predict(X[:1].assign(ward="b")) - model.predict(X[:1].assign(ward="c"))
    assert weight_by_feature["ward = b"] - weight_by_feature["ward = c"] == pytest.approx(contrast.item(), rel=1e-3)


def test_prototype_rejects_an_unknown_method(shallow_model):
    with pytest.raises(InputError, match="'slopes', 'product', 'joint', not 'mean'"):
        shallow_model.prototype("mean")
