import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def table():
    """Return (X, y), with categorical, constant, numeric and partly missing columns, not in the engine's order."""
    generator = np.random.default_rng(0)
    row_count = 300
    X = pd.DataFrame({"ward": generator.choice(list("cab"), row_count, p=[0.5, 0.3, 0.2]), "constant": 1.0})
    X[["dose", "gaps", "noise"]] = generator.normal(size=(row_count, 3)) * [10, 1, 1]
    y = 50 + X["dose"] / 2 - 3 * X["gaps"] + 6 * (X["ward"] == "b") + generator.normal(size=row_count)
    X.loc[::6, "gaps"] = np.nan
    return X.set_axis(X.index[::-1] + 1000), y.to_numpy()


@pytest.fixture(scope="session")
def numeric_table():
    """Return (X, y) with only numeric inputs. Without knots, they are the rows of the first weight matrix."""
    generator = np.random.default_rng(1)
    X = generator.normal(size=(200, 4)) * [1, 5, 0.1, 1] + 3
    y = X[:, 0] - X[:, 1] / 10 + np.abs(X[:, 3] - 3) + generator.normal(size=200) / 2
    return X, y
