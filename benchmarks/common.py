"""Helpers that the benchmarks share: argument parsing, fitting, the test loss, timing and Markdown output."""

import argparse
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.metrics import log_loss, root_mean_squared_error

from potentia import PotentialityClassifier, PotentialityRegressor


def create_parser(description, parts=()):
    """Return an argument parser with `description` as its help, and with `--part` if there are `parts`."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    if parts:
        parser.add_argument("--part", nargs="+", choices=list(parts), default=list(parts))
    return parser


def create_estimator(task, **parameters):
    """Return potentia's default estimator for `task`, on one core and without inference unless `parameters` differ."""
    estimator_class = PotentialityRegressor if task == "regression" else PotentialityClassifier
    defaults = {"random_state": 0, "n_jobs": 1, "interpret": False}
    return estimator_class(**(defaults | parameters))


def fit_quietly(model, X, y):
    """Fit `model` with warnings ignored, since they would be printed inside a Markdown table."""
    with warnings.catch_warnings(action="ignore"):
        return model.fit(X, y)


def compute_loss(task, model, X, y):
    """Return the root mean squared error of a regressor, or the log loss of a classifier."""
    with warnings.catch_warnings(action="ignore"):
        if task == "regression":
            return root_mean_squared_error(y, model.predict(X))
        return log_loss(y, model.predict_proba(X), labels=model.classes_)


def measure_seconds(function, *arguments, timer=time.perf_counter, repeat_count=1):
    """Return the minimum duration of `function(*arguments)` over `repeat_count` calls."""
    durations = []
    for _ in range(repeat_count):
        start = timer()
        function(*arguments)
        durations.append(timer() - start)
    return min(durations)


def measure_cpu_seconds(function, *arguments, repeat_count=1):
    """Return the minimum CPU time of `function(*arguments)`, summed over threads."""
    return measure_seconds(function, *arguments, timer=time.process_time, repeat_count=repeat_count)


def run_cli(*arguments, environment=None):
    """Run the `potentia` command that is installed beside this Python."""
    executable = Path(sys.executable).with_name("potentia")
    subprocess.run([executable, *arguments], check=True, capture_output=True, env=environment)


def compute_geometric_mean(values):
    return float(np.exp(np.log(values).mean()))


def format_duration(seconds):
    if seconds < 0.9995:  # Anything longer would round to 1e+03 ms.
        return f"{seconds * 1000:.3g} ms"
    if seconds < 100:
        return f"{seconds:.3g} s"
    return f"{seconds:.0f} s"


def print_header(*names):
    """Print the header of a Markdown table."""
    print(f"\n| {' | '.join(names)} |\n|{'---|' * len(names)}", flush=True)


def print_row(*cells, float_format=".3f"):
    """Print a row of a Markdown table. NaN becomes an empty cell."""
    texts = [_format_cell(cell, float_format) for cell in cells]
    print(f"| {' | '.join(texts)} |", flush=True)


def _format_cell(cell, float_format):
    if not isinstance(cell, float):
        return str(cell)
    return "" if np.isnan(cell) else format(cell, float_format)
