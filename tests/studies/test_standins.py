"""The stand-ins match the baselines on which they were calibrated."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from potentia.studies import joint_table, neutralized_table, protocol


def test_joint_table_has_a_collinear_pair_and_a_dominant_input():
    X, y = joint_table()
    assert X.shape == (1340, 19)
    assert_allclose(X.x17, X.x16**2)
    assert X.corrwith(y).abs().idxmax() == "x8"


@pytest.mark.filterwarnings("ignore::potentia.PotentiaWarning")
def test_joint_table_has_the_published_baseline_errors():
    estimator = protocol.build_estimator("joint", rule=None)
    errors = []
    for split in protocol.generate_standin_data(joint_table, range(1000, 1010)).splits:
        plain = protocol.fit_model(estimator, split, n_estimators=1)
        logistic = LogisticRegression(alpha=0.01, solver="newton-cholesky").fit(split.X, split.y)
        assert logistic.coef_[0, 15] > 0 > logistic.coef_[0, 16]
        X, y = joint_table(split.seed + 1000)
        errors.append([1 - model.score(X, y == 1) for model in (logistic, plain)])
    assert_allclose(np.mean(errors, axis=0), [0.2106, 0.1788], atol=0.012)


def test_neutralized_table_has_four_linear_and_three_nonlinear_inputs():
    X, y = neutralized_table(seed=0)
    latent = np.random.default_rng(0).normal(size=len(y))
    assert_array_equal(y, latent > 0)
    X["x7"] = X["x7"].abs()
    linear_residuals = np.polyfit(latent, X, 1, full=True)[1]
    cubic_residuals = np.polyfit(latent, X, 3, full=True)[1]
    assert (cubic_residuals < 0.98 * linear_residuals).tolist() == [False] * 4 + [True] * 3


def test_neutralized_table_leaves_a_gain_over_logistic_regression():
    tables = [neutralized_table(seed) for seed in range(1000, 1020)]
    X = pd.concat([X for X, _ in tables], ignore_index=True)
    y = pd.concat([y for _, y in tables], ignore_index=True)
    logistic = LogisticRegression().fit(X[:5000], y[:5000])
    boosting = HistGradientBoostingClassifier(max_iter=30, random_state=0).fit(X[:5000], y[:5000])
    assert logistic.score(X[5000:], y[5000:]) == pytest.approx(0.783, abs=0.01)
    assert 0.959 < boosting.score(X[5000:], y[5000:]) < 0.975

    correlations = X.corrwith(y)
    assert correlations["x7"] / correlations.drop("x7").mean() == pytest.approx(0.1, abs=0.04)
