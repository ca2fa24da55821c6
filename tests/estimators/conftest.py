import numpy as np
import pandas as pd
import pytest

from potentia import PotentialityClassifier, PotentialityRegressor, PotentialitySurvival


@pytest.fixture
def table():
    """Return a new (X, y) for each test. The target increases with age, and is higher in ward b."""
    generator = np.random.default_rng(0)
    row_count = 240
    X = pd.DataFrame(
        {"age": generator.integers(20, 70, row_count).astype(float), "noise": generator.normal(size=row_count)}
    )
    X["ward"] = generator.choice(list("abc"), row_count, p=[0.45, 0.35, 0.2])
    y = (X["age"] - 45) / 10 + 2 * (X["ward"] == "b") + generator.normal(size=row_count)
    return X, y.rename("outcome")


@pytest.fixture
def X(table):
    return table[0]


@pytest.fixture
def y(table):
    return table[1]


def select_estimator_class(y):
    if np.ndim(y) == 2 and np.shape(y)[1] == 2:
        return PotentialitySurvival
    if np.asarray(y).dtype.kind == "f":
        return PotentialityRegressor
    return PotentialityClassifier


@pytest.fixture(scope="session")
def fit_model():
    """Return a function that runs a short fit of the estimator that suits `y`."""

    def fit_model(X, y, sample_weight=None, groups=None, **options):
        parameters = {"n_estimators": 5, "max_iter": 12, "random_state": 0} | options
        return select_estimator_class(y)(**parameters).fit(X, y, sample_weight, groups)

    return fit_model
