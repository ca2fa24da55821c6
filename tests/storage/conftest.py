import numpy as np
import pandas as pd
import pytest

from potentia import PotentialityClassifier


@pytest.fixture(scope="session")
def dataset():
    """A table with a column of each kind, and a numeric target that depends on two of them."""
    generator = np.random.default_rng(0)
    row_count = 240
    X = pd.DataFrame(
        {
            "age": np.where(generator.random(row_count) < 0.1, np.nan, generator.normal(40, 10, row_count)),
            "array": generator.choice(["north", "<south>", "年齢", None], row_count),
            "smokes": generator.random(row_count) < 0.4,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(generator.integers(0, 900, row_count), "D"),
            "site": 14.62,
            "name": [f"person-{index:04}" for index in range(row_count)],
        }
    )
    y = (X["age"].fillna(40) - 40) / 5 + X["smokes"] + generator.normal(size=row_count)
    return X, y.rename("risk")


@pytest.fixture(scope="session")
def model_path(dataset, tmp_path_factory):
    """The path of a saved binary classifier."""
    X, y = dataset
    path = tmp_path_factory.mktemp("saved") / "model.npz"
    PotentialityClassifier(n_estimators=5, max_iter=5, random_state=0).fit(X, y > 0).save(path)
    return path
