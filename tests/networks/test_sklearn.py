import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline

from potentia import InputError, Networks

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=["dose", "age", "noise"])
SCORE = 2 * X["dose"] - X["age"]
GRADES = pd.cut(SCORE, [-np.inf, -1, 1, np.inf], labels=["low", "middle", "high"]).astype(str)
SMALL = {"hidden_layer_sizes": (6, 4), "max_iter": 30, "learning_rate_init": 0.03, "random_state": 0}


@pytest.mark.parametrize("activation", ["identity", "relu", "tanh", "logistic"])
def test_regressor_outputs_equal_its_predictions(activation):
    regressor = MLPRegressor(activation=activation, **SMALL).fit(X, np.c_[SCORE, X["noise"]])
    assert_allclose(Networks.from_sklearn(regressor).compute_outputs(X)[0], regressor.predict(X))


def test_poisson_regressor_outputs_are_log_means():
    regressor = MLPRegressor(loss="poisson", **SMALL).fit(X, np.exp(SCORE / 4))
    assert_allclose(np.exp(Networks.from_sklearn(regressor).compute_outputs(X)[0, :, 0]), regressor.predict(X))


def test_binary_prototype_points_toward_the_second_class():
    y = np.where(SCORE > 0, "yes", "no")
    classifiers = [MLPClassifier(**SMALL | {"random_state": seed}).fit(X, y) for seed in range(2)]
    networks = Networks.from_sklearn(classifiers)
    assert_allclose(expit(networks.compute_outputs(X)[1, :, 0]), classifiers[1].predict_proba(X)[:, 1])
    table = networks.compute_prototype(X, y)
    assert_allclose(table["correlation"], X.corrwith(SCORE.gt(0).astype(float)))
    assert table["weight"]["dose"] > 0 > table["weight"]["age"]


def test_multiclass_prototype_is_centered_and_labeled_by_class():
    classifier = MLPClassifier(**SMALL).fit(X, GRADES)
    networks = Networks.from_sklearn(classifier)
    assert_allclose(softmax(networks.compute_outputs(X)[0], axis=1), classifier.predict_proba(X))
    table = networks.compute_prototype(X, GRADES)
    assert_allclose(table["weight"].groupby("input").sum(), 0, atol=1e-12)
    assert table.loc[("high", "dose"), "weight"] > 0 > table.loc[("low", "dose"), "weight"]
    assert_allclose(table.loc["middle", "correlation"], X.corrwith(GRADES.eq("middle").astype(float)))
    with pytest.raises(InputError, match="y has the label 'top'"):
        networks.compute_prototype(X, GRADES.replace("high", "top"))


def test_multilabel_outputs_are_independent_logits():
    y = (X[["dose", "age"]] > 0).to_numpy(int)
    classifier = MLPClassifier(**SMALL).fit(X, y)
    networks = Networks.from_sklearn(classifier)
    assert_allclose(expit(networks.compute_outputs(X)[0]), classifier.predict_proba(X))
    uncentered = np.linalg.multi_dot(classifier.coefs_).T * X.std(ddof=0).to_numpy()
    assert_allclose(networks.compute_prototype(X, y, "product")["weight"], uncentered.ravel())


def test_from_sklearn_rejects_unusable_estimators():
    regressor = MLPRegressor(**SMALL).fit(X, SCORE)
    reordered = MLPRegressor(**SMALL).fit(X.iloc[:, ::-1], SCORE)
    cases = [(MLPRegressor(), "not fitted"), (make_pipeline(regressor), r"pipeline\[-1\]"), ([], "empty")]
    for estimators, message in [*cases, ([regressor, reordered], "differ in feature_names_in_")]:
        with pytest.raises(InputError, match=message):
            Networks.from_sklearn(estimators)
