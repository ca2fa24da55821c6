from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from potentia import PotentialityClassifier, PotentialityRegressor, PotentialitySurvival

SMALL_MODEL = {"n_estimators": 5, "hidden_layer_sizes": (8, 6), "max_iter": 12, "random_state": 0, "interpret": False}


@dataclass(frozen=True)
class Dataset:
    X: pd.DataFrame
    targets: dict  # By the name of the family.
    exposure: pd.Series  # Of the Poisson target.

    def take_first(self, row_count):
        targets = {family: y[:row_count] for family, y in self.targets.items()}
        return Dataset(self.X[:row_count], targets, self.exposure[:row_count])

    def get_arguments(self, family):
        """Return the keyword arguments that the target of `family` requires in `fit`, `predict` and `validate`."""
        return {"exposure": self.exposure} if family == "poisson" else {}


def generate_dataset(row_count, seed):
    """Return a table with a column of each kind, and a target of each family."""
    generator = np.random.default_rng(seed)
    standardized_age = generator.normal(size=row_count)
    dose = generator.gamma(2, 1, row_count)
    towns = np.array(["Bern", "Köln", "007", "年齢", None, *(f"hamlet {number}" for number in range(20))], object)
    town_probabilities = [0.4, 0.2, 0.15, 0.15, 0.08, *[0.001] * 20]
    X = pd.DataFrame(
        {
            "age": np.where(generator.random(row_count) < 0.1, np.nan, 45 + 10 * standardized_age),
            "dose": dose,
            "smokes": generator.random(row_count) < 0.4,
            "children": generator.integers(0, 2, row_count),
            "town": generator.choice(towns, row_count, p=town_probabilities),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(generator.integers(0, 900, row_count), "D"),
            "site": 7,
        }
    )
    signal = (0.7 * standardized_age + 0.5 * np.log(dose) + 0.5 * X["smokes"] + 0.4 * (X["town"] == "Köln")).to_numpy()
    years = pd.Series(generator.uniform(0.2, 3, row_count), name="years")
    latent = 2 * signal + generator.logistic(size=row_count)
    event_time = generator.exponential(np.exp(-signal))
    censoring_time = generator.uniform(0, 4, row_count)
    values_by_family = {
        "gaussian": 1e6 + signal + generator.normal(size=row_count) * np.where(X["children"], 1.5, 0.3),
        "poisson": generator.poisson(years * np.exp(signal + 1)),
        "gamma": generator.gamma(2, np.exp(signal) / 2),
        "tweedie": generator.gamma(generator.poisson(np.exp(signal)), 50),
        "binomial": np.where(latent > 1, "ill", "well"),
        "multinomial": np.array(["b", "c", "a"])[np.digitize(latent, [0, 2])],
        "ordinal": np.digitize(latent, [-1, 0.5, 2]),
    }
    values_by_family["fractional"] = generator.binomial(20, expit(signal)) / 20
    targets = {family: pd.Series(values, name="outcome") for family, values in values_by_family.items()}
    targets["survival"] = pd.DataFrame(
        {"time": np.minimum(event_time, censoring_time), "died": event_time < censoring_time}
    )
    status = targets["survival"]["died"] * generator.choice([1, 1, 1, 2], row_count)
    targets["competing_risks"] = targets["survival"].assign(died=status)
    return Dataset(X, targets, years)


@pytest.fixture(scope="session")
def training_data():
    return generate_dataset(1500, seed=0)


@pytest.fixture(scope="session")
def new_data():
    return generate_dataset(5000, seed=1)


@pytest.fixture(scope="session")
def large_training_data():
    return generate_dataset(12_000, seed=2)


@pytest.fixture(scope="session")
def get_model(training_data):
    """A function that returns the model of a family, which is fitted once per session."""
    estimators = {
        "gaussian": PotentialityRegressor(),
        "poisson": PotentialityRegressor(family="poisson"),
        "gamma": PotentialityRegressor(family="gamma"),
        "tweedie": PotentialityRegressor(family="tweedie"),
        "fractional": PotentialityRegressor(family="fractional"),
        "binomial": PotentialityClassifier(positive="ill"),
        "multinomial": PotentialityClassifier(),
        "ordinal": PotentialityClassifier(family="ordinal"),
        "survival": PotentialitySurvival(),
        "competing_risks": PotentialitySurvival(positive=1),
    }

    @cache
    def fit_model(family):
        estimator = estimators[family].set_params(**SMALL_MODEL)
        return estimator.fit(training_data.X, training_data.targets[family], **training_data.get_arguments(family))

    return fit_model
