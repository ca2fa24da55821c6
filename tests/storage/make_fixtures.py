"""Save the model files that every later release must load, each with its predictions and tables at that time.

Run this once per new format, with the code of the release: python tests/storage/make_fixtures.py OUTPUT_DIRECTORY
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from potentia import PRESETS, PotentialityClassifier, PotentialityRegressor, PotentialitySurvival

SMALL_MODEL = {"n_estimators": 5, "hidden_layer_sizes": (6, 4), "n_knots": 6, "random_state": 0}
TABLE_METHODS = (
    "effects",
    "inputs",
    "interactions",
    "sets",
    "scores",
    "calibration",
    "columns",
    "prototype",
    "history",
)
ROW_COUNT = 400
PREDICTED_ROW_COUNT = 12


def generate_dataset(generator):
    """Return a table with a column of each kind, and a signal with a nonlinear term and an interaction."""
    age = generator.normal(45, 12, ROW_COUNT).round()
    dose = generator.gamma(2, 1.5, ROW_COUNT).round(2)
    region_probabilities = [0.4, 0.3, 0.29, 0.005, 0.005]
    X = pd.DataFrame(
        {
            "age": np.where(generator.random(ROW_COUNT) < 0.08, np.nan, age),
            "dose": dose,
            "dose_mg": 1000 * dose + generator.normal(0, 100, ROW_COUNT).round(),
            "smokes": (generator.random(ROW_COUNT) < 0.4).astype(int),
            "region": generator.choice(["north", "south", "east", "a", "b"], ROW_COUNT, p=region_probabilities),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(generator.integers(0, 900, ROW_COUNT), "D"),
            "site": 7,
        }
    )
    signal = ((age - 45) / 12) ** 2 / 2 + np.log(dose + 1) + X["smokes"] * (age - 45) / 6 + (X["region"] == "south")
    return X, signal + generator.normal(size=ROW_COUNT)


def fit_models(X, signal, generator):
    """Yield the name and the fitted model of each fixture."""
    ill = pd.Series(np.where(signal > 2, "yes", "no"), name="ill")
    grade = pd.qcut(signal, 3, ["low", "middle", "high"]).astype(str).rename("grade")
    design = {"sample_weight": generator.uniform(0.5, 2, len(X)), "groups": np.arange(len(X)) // 5}
    preset = PRESETS["joint"] | {"n_estimators": 4, "max_iter": 20, "random_state": 0}
    yield "binary", PotentialityClassifier(**SMALL_MODEL, reference={"region": "east"}).fit(X, ill)
    yield "multiclass", PotentialityClassifier(**SMALL_MODEL).fit(X, grade)
    yield "regression", PotentialityRegressor(**SMALL_MODEL).fit(X, signal.rename("score"), **design)
    yield "preset", PotentialityClassifier(**preset).fit(X, ill)
    yield "uninterpreted", PotentialityClassifier(**SMALL_MODEL, interpret=False).fit(X, ill)

    years = pd.Series(generator.uniform(0.5, 3, len(X)), name="years")
    mean = np.exp(signal.clip(-3, 6) / 3)
    visits = pd.Series(generator.poisson(mean * years), name="visits")
    cost = pd.Series(generator.gamma(2, 50 * mean), name="cost")
    event_time = generator.exponential(10 / mean)
    censoring_time = generator.uniform(2, 12, len(X))
    follow_up = pd.DataFrame({"time": np.minimum(event_time, censoring_time), "died": event_time < censoring_time})
    survey_design = design | {"strata": np.arange(len(X)) // 100}
    ordered_grade = grade.astype(pd.CategoricalDtype(["low", "middle", "high"], ordered=True))
    yield "poisson", PotentialityRegressor(**SMALL_MODEL, family="poisson").fit(X, visits, exposure=years)
    yield "gamma", PotentialityRegressor(**SMALL_MODEL, family="gamma").fit(X, cost, time=np.arange(len(X)))
    yield "tweedie", PotentialityRegressor(**SMALL_MODEL, family="tweedie").fit(X, cost * (visits > 1), **survey_design)
    yield "ordinal", PotentialityClassifier(**SMALL_MODEL, family="ordinal").fit(X, ordered_grade)
    yield "survival", PotentialitySurvival(**SMALL_MODEL, horizon=5).fit(X, follow_up)
    yield "monotone", PotentialityClassifier(**SMALL_MODEL, monotonic_cst={"dose": 1}).fit(X, ill, frequency=visits + 1)


def collect_tables(model, X):
    """Return the model's predictions for `X` and its tables, as JSON data. A model from an older file has fewer."""
    fitted = model.fitted_
    predict = getattr(model, "predict_proba", model.predict)
    tables = {"predictions": pd.DataFrame(predict(X)), "explain": model.explain(X)}
    if model.interpret:
        tables |= {name: getattr(model, name)() for name in TABLE_METHODS}
        tables |= {f"curve {name}": model.curve(name) for name in ("age", "region", "joined")}
        tables["link effects"] = model.effects(scale="link")
    if fitted.temporal_holdout is not None:
        tables["time scores"] = model.scores(split="time")
    if fitted.intervals is not None:
        tables["intervals"] = model.predict_interval(X)
    if fitted.target.family.is_censored:
        tables["survival"] = pd.DataFrame(model.predict_survival(X, [1, 5, 9]))
    if fitted.profiles:
        profile_values = [[*profile.bins.edges, *profile.fractions] for profile in fitted.profiles]
        tables["profiles"] = pd.DataFrame(np.hstack(profile_values))
    return {
        name: json.loads(table.reset_index().to_json(orient="split", index=False, date_format="iso"))
        for name, table in tables.items()
    }


def write_fixtures(output_directory):
    generator = np.random.default_rng(0)
    X, signal = generate_dataset(generator)
    predicted_rows = X[:PREDICTED_ROW_COUNT]
    output_directory.mkdir(exist_ok=True)
    predicted_rows.to_csv(output_directory / "rows.csv", index=False)
    for name, model in fit_models(X, signal, generator):
        model.save(output_directory / f"{name}.npz")
        (output_directory / f"{name}.json").write_text(json.dumps(collect_tables(model, predicted_rows)) + "\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    write_fixtures(Path(sys.argv[1]))
