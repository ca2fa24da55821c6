"""Time of the deployment methods beside `predict`, on one row and on many.

python benchmarks/in_use.py [ROWS]
"""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from common import create_parser, measure_seconds

from potentia import PotentialityClassifier, PotentialityRegressor, export

TRAINING_ROW_COUNT = 10_000
MIN_VALIDATION_ROWS = 100


def generate_table(row_count, seed):
    """Return 16 numeric and 4 categorical inputs, and a target whose noise grows with x3."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(row_count, 16))).add_prefix("x")
    for name in "abcd":
        X[name] = pd.Categorical.from_codes(rng.integers(0, 6, row_count), list("uvwxyz"))
    signal = np.sin(2 * X["x0"]) + X["x1"] * X["x2"] + (X["a"] == "u")
    return X, signal + np.exp(X["x3"] / 2) * rng.normal(size=row_count)


def measure_min_seconds(function):
    """Call `function` until one second has elapsed, and return the minimum duration."""
    durations = []
    while sum(durations) < 1:
        durations.append(measure_seconds(function))
    return min(durations)


def create_onnx_session(model):
    session_options = onnxruntime.SessionOptions()
    session_options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "model.onnx"
        export.write_onnx(model, path)
        return onnxruntime.InferenceSession(path, session_options)


def measure_calls(regressor, classifier, session, row_count):
    """Return the milliseconds of each call on `row_count` rows, by name."""
    X, _ = generate_table(row_count, seed=1)
    X_validation, y_validation = generate_table(max(row_count, MIN_VALIDATION_ROWS), seed=1)
    onnx_inputs = {name: values.to_numpy(float if name.startswith("x") else object) for name, values in X.items()}
    calls = {
        "predict": lambda: regressor.predict(X),
        "predict_interval": lambda: regressor.predict_interval(X),
        "reasons": lambda: regressor.reasons(X),
        "onnxruntime": lambda: session.run(None, onnx_inputs),
        "validate, a number": lambda: regressor.validate(X_validation, y_validation),
        "validate, two classes": lambda: classifier.validate(X_validation, y_validation > 0),
    }
    return {name: 1000 * measure_min_seconds(call) for name, call in calls.items()}


def measure_fits(X, y):
    """Return the seconds of a fit with each option, and their ratios to a fit without options."""
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(len(X)) // 10, "D")
    constraints = {"x4": 1, "x5": -1, "x6": 1}
    fits = {
        "free": lambda: PotentialityRegressor(random_state=0).fit(X, y),
        "with three constraints": lambda: PotentialityRegressor(monotonic_cst=constraints, random_state=0).fit(X, y),
        "with a time split": lambda: PotentialityRegressor(random_state=0).fit(X, y, time=dates),
    }
    seconds = pd.Series({name: min(measure_min_seconds(fit) for _ in range(3)) for name, fit in fits.items()})
    return pd.DataFrame({"seconds": seconds, "ratio": seconds / seconds["free"]})


def main():
    parser = create_parser(__doc__)
    parser.add_argument("rows", type=int, nargs="?", default=1_000_000, help="the row count of the large batch")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    X, y = generate_table(TRAINING_ROW_COUNT, seed=0)
    regressor = PotentialityRegressor(interpret=False, random_state=0).fit(X, y)
    classifier = PotentialityClassifier(interpret=False, random_state=0).fit(X, y > 0)
    session = create_onnx_session(regressor)
    print(f"Milliseconds on one core. `validate` takes at least {MIN_VALIDATION_ROWS} rows here.")
    milliseconds = {
        f"{row_count:,}": measure_calls(regressor, classifier, session, row_count) for row_count in (1, arguments.rows)
    }
    print(pd.DataFrame(milliseconds).round(3))
    print(measure_fits(X, y).round(2))


if __name__ == "__main__":
    main()
