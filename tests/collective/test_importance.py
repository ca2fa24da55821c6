import numpy as np
import pandas as pd
import pytest

from potentia import PotentialityClassifier, PotentialityRegressor

SMALL_PARAMETERS = {"n_estimators": 5, "max_iter": 20, "interpret": False}


def test_importances_sum_to_one_and_rank_the_true_effects(table):
    model = PotentialityRegressor(random_state=0, **SMALL_PARAMETERS).fit(*table)
    importances = pd.Series(model.feature_importances_, table[0].columns)
    assert importances.sum() == pytest.approx(1)
    assert importances["dose"] > importances[["gaps", "ward"]].max()
    assert importances[["gaps", "ward"]].min() > 4 * importances["noise"] >= importances["constant"] == 0


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("rule", ["auto", None])
@pytest.mark.parametrize("estimator_class", [PotentialityRegressor, PotentialityClassifier])
def test_importances_rank_a_weak_input_above_high_cardinality_noise(estimator_class, rule, seed):
    generator = np.random.default_rng(seed)
    row_count = 1500
    X = pd.DataFrame({"strong": generator.normal(size=row_count), "weak": generator.integers(2, size=row_count)})
    X["many levels"] = generator.integers(100, size=row_count).astype(str).astype(object) + "th"
    X["many knots"] = generator.lognormal(size=row_count)
    y = X["strong"] + 0.5 * X["weak"] + generator.normal(size=row_count)
    if estimator_class is PotentialityClassifier:
        y = y > 0
    model = estimator_class(rule, random_state=seed, **SMALL_PARAMETERS).fit(X, y)
    strong, weak, *noise = model.feature_importances_
    assert strong > weak > max(noise)


def test_importances_rank_interacting_inputs_above_noise():
    X = np.random.default_rng(0).normal(size=(800, 4))
    importances = (
        PotentialityClassifier(random_state=0, **SMALL_PARAMETERS).fit(X, X[:, 1] * X[:, 3] > 0).feature_importances_
    )
    assert importances[[1, 3]].min() > 3 * importances[[0, 2]].max()


def test_importances_follow_sample_weights():
    X = np.random.default_rng(0).normal(size=(600, 2))
    is_heavy = np.arange(600) % 2 == 0
    y = np.where(is_heavy, X[:, 0], X[:, 1])
    model = PotentialityRegressor(random_state=0, **SMALL_PARAMETERS)
    importances = model.fit(X, y, np.where(is_heavy, 30, 1)).feature_importances_
    assert importances[0] > 4 * importances[1]
