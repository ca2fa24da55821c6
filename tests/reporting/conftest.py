"""Simulated tables with known effects, and models that are fitted to them once per session."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest

from potentia import PotentialityClassifier, PotentialityRegressor


@pytest.fixture(scope="session")
def fit_without_warnings():
    """A function that fits a seeded, single-threaded estimator and suppresses its warnings."""

    def fit_estimator(estimator_class, X, y, *, groups=None, **parameters):
        with warnings.catch_warnings(action="ignore"):
            return estimator_class(random_state=0, n_jobs=1, **parameters).fit(X, y, groups=groups)

    return fit_estimator


@pytest.fixture(scope="session")
def contains_numbers():
    """A function that returns whether `text` contains `template`, with each {} as a number of 1 to 3 decimals."""

    def match_template(text, template, *numbers):
        pattern, *literals = map(re.escape, template.split("{}"))
        for number, literal in zip(numbers, literals, strict=True):
            roundings = "|".join(re.escape(f"{number:.{decimals}f}") for decimals in (1, 2, 3))
            pattern += rf"\+?({roundings}){literal}"
        return re.search(pattern, text.replace("−", "-")) is not None

    return match_template


@pytest.fixture(scope="session")
def clinic_data():
    """X and a binary y. Dose and smoker have positive effects, ward C a negative one, and age peaks at 50."""
    generator = np.random.default_rng(0)
    row_count = 2000
    X = pd.DataFrame(
        {
            "dose": generator.normal(10, 2, row_count),
            "age": generator.integers(20, 81, row_count).astype(float),
            "ward": generator.choice(["A", "B", "C"], row_count, p=[0.5, 0.25, 0.25]),
            "smoker": generator.choice([0, 1], row_count, p=[0.3, 0.7]),
            "noise": np.where(generator.random(row_count) < 0.1, np.nan, generator.normal(size=row_count)),
            "site": "Oslo",
        }
    )
    log_odds = 0.5 * (X.dose - 10) - ((X.age - 50) / 17) ** 2 - 1.5 * (X.ward == "C") + X.smoker + 0.7
    is_cured = generator.logistic(size=row_count) < log_odds
    return X, pd.Series(np.where(is_cured, "yes", "no"), name="cured")


@pytest.fixture(scope="session")
def clinic_model(clinic_data, fit_without_warnings):
    return fit_without_warnings(PotentialityClassifier, *clinic_data, reference={"smoker": 1})


@pytest.fixture(scope="session")
def crude_model(clinic_data, fit_without_warnings):
    """A variant of `clinic_model` with fewer rows and inputs, another reference, and a larger default step of dose."""
    X, y = clinic_data
    X = X[["dose", "ward"]].assign(dose=X["dose"] * 100)
    return fit_without_warnings(PotentialityClassifier, X[:600], y[:600], reference={"ward": "B"}, n_estimators=5)


@pytest.fixture(scope="session")
def price_model(fit_without_warnings):
    """A clustered regression in large units, with a nonlinear date, an interaction and a duplicated column."""
    generator = np.random.default_rng(1)
    row_count = 1200
    days = generator.uniform(0, 1000, row_count)
    area, a, b = generator.normal(size=(3, row_count))
    sold = pd.Timestamp("2020-01-01") + pd.to_timedelta(days.round(), "D")
    X = pd.DataFrame({"sold": sold, "a": a, "b": b, "area": area, "area_again": area})
    y = 2e5 + 2e4 * (((days - 500) / 300) ** 2 + area + a * b + 0.5 * generator.normal(size=row_count))
    return fit_without_warnings(PotentialityRegressor, X, pd.Series(y, name="price"), groups=np.arange(row_count) // 2)


@pytest.fixture(scope="session")
def special_names():
    """Column names with characters that are special to a browser, a spreadsheet, LaTeX or a terminal."""
    return ["<script>alert(1)</script>", "=1+1", "a_b & 5%", "cost_$ in_k_$", "年齢", "red\x1b[31m\nline", "|*x*" * 30]


@pytest.fixture(scope="session")
def special_name_model(special_names, fit_without_warnings):
    """A three-class model with special characters in its column names, levels, classes and target name."""
    generator = np.random.default_rng(2)
    row_count = 900
    X = pd.DataFrame(generator.normal(size=(row_count, len(special_names))), columns=special_names)
    X["@level"] = generator.choice(["<img src=x>", "-2+3", "\\input{x}", "[bold]高い"], row_count)
    logits = np.c_[2 * X.iloc[:, 0] ** 2 - 2, 2 * X["年齢"] + X["=1+1"], 2 * (X["@level"] == "-2+3") + X.iloc[:, 6]]
    class_indices = (logits + generator.gumbel(size=(row_count, 3))).argmax(axis=1)
    y = np.array(["_$\\frac$", "</style>", "=SUM(A1)"])[class_indices]
    return fit_without_warnings(PotentialityClassifier, X, pd.Series(y, name="</title><b>結果"))


@pytest.fixture(scope="session")
def null_model(fit_without_warnings):
    """A classifier whose target is independent of its inputs."""
    generator = np.random.default_rng(3)
    X = generator.normal(size=(300, 4))
    y = generator.integers(0, 2, 300)
    return fit_without_warnings(PotentialityClassifier, X, y)
