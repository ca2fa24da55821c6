import threading
from itertools import count

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from pandas.testing import assert_frame_equal
from threadpoolctl import threadpool_info, threadpool_limits

from potentia import PotentialityClassifier, PotentialityRegressor, Rule, parallel


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    monkeypatch.setattr(parallel, "_get_core_count", lambda: 4)


@pytest.mark.parametrize(("n_jobs", "expected"), [(None, 1), (1, 1), (3, 3), (64, 4), (-1, 4), (-2, 3), (-9, 1)])
def test_use_threads_interprets_n_jobs_as_scikit_learn_does(n_jobs, expected):
    with parallel.use_threads(n_jobs):
        assert parallel.get_thread_count() == expected
    assert parallel.get_thread_count() == 1


def test_use_threads_defaults_to_joblib_config():
    with parallel_config("threading", n_jobs=2), parallel.use_threads(None):
        assert parallel.get_thread_count() == 2


def test_map_parallel_runs_concurrently_keeps_order_and_nests():
    barrier = threading.Barrier(3, timeout=60)

    def sum_range(item):
        barrier.wait()
        return sum(parallel.map_parallel(abs, range(item)))

    with parallel.use_threads(3):
        assert list(parallel.map_parallel(sum_range, range(30))) == [item * (item - 1) // 2 for item in range(30)]


def test_map_parallel_bounds_prefetching():
    items = count()
    with parallel.use_threads(2):
        assert next(parallel.map_parallel(abs, items)) == 0
    assert next(items) < 10


def test_run_parallel_propagates_exception():
    with parallel.use_threads(2), pytest.raises(ZeroDivisionError):
        parallel.run_parallel(lambda item: 1 / item, [2, 1, 0])


def test_single_threaded_blas_restores_limit_after_outermost_exit():
    def get_blas_thread_counts():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        original_counts = get_blas_thread_counts()
        with parallel.single_threaded_blas:
            with parallel.single_threaded_blas:
                pass
            assert get_blas_thread_counts() <= {1}
        assert get_blas_thread_counts() == original_counts


def test_last_members_are_time_sliced(monkeypatch):
    # The schedule is for two threads but runs in one, so the order is deterministic.
    monkeypatch.setattr(parallel, "get_thread_count", lambda: 2)
    recorded_steps = []

    class StepRecorder(Rule):
        def apply(self, layers, step, steps):
            recorded_steps.append(step)

    X = np.random.default_rng(0).normal(size=(100, 2))
    settings = {"n_estimators": 3, "max_iter": 32, "early_stopping": False, "interpret": False}
    PotentialityRegressor(StepRecorder(), **settings).fit(X[:, :1], X[:, 1])
    assert recorded_steps[-12:] == sorted([29, 30, 31, 32] * 3)


@pytest.mark.parametrize("class_count", [2, 3])
def test_results_do_not_depend_on_n_jobs_for_large_table(class_count):
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.normal(size=(18_000, 4)), columns=list("abcd"))
    X["town"] = generator.integers(60, size=len(X)).astype(str).astype(object) + " town"
    y = pd.qcut(X.a * X.b + X.c + generator.normal(size=len(X)), class_count, labels=False)
    settings = {"n_estimators": 5, "max_iter": 3, "random_state": 0}
    serial_model = PotentialityClassifier(n_jobs=1, **settings).fit(X, y)
    parallel_model = PotentialityClassifier(n_jobs=3, **settings).fit(X, y)
    assert len(serial_model.interactions())
    for method in "effects", "inputs", "interactions", "scores", "prototype", "history":
        assert_frame_equal(getattr(serial_model, method)(), getattr(parallel_model, method)(), check_exact=True)
    assert_frame_equal(serial_model.explain(X), parallel_model.explain(X), check_exact=True)
