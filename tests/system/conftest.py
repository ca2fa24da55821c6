import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def table():
    """Return X and y. The target depends only on `dose` and `ward`."""
    rng = np.random.default_rng(0)
    row_count = 400
    X = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=["dose", "noise", "incomplete"])
    X["ward"] = rng.choice(["a", "b", "c"], row_count)
    X.loc[::9, "incomplete"] = np.nan
    y = 3 * X["dose"] + 3 * (X["ward"] == "b") - 1 + rng.logistic(size=row_count) > 0
    return X, y.to_numpy().astype(int)
