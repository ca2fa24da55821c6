"""Fits and predictions in threads and forked processes equal sequential ones."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from installed import TIMEOUT_SECONDS
from pandas.testing import assert_frame_equal

from potentia import PotentialityClassifier


def fit_model(X, y, seed=0):
    return PotentialityClassifier(n_estimators=5, max_iter=10, n_jobs=2, random_state=seed).fit(X, y)


def test_concurrent_fits_equal_sequential_fits(table):
    with ThreadPoolExecutor(3) as executor:
        concurrent_results = list(executor.map(lambda seed: fit_model(*table, seed), range(3)))
    for seed, model in enumerate(concurrent_results):
        assert_frame_equal(model.effects(), fit_model(*table, seed).effects(), check_exact=True)


def test_concurrent_predictions_equal_sequential_predictions(table):
    model = fit_model(*table)
    batches = [table[0].sample(3000, replace=True, random_state=seed) for seed in range(8)]

    def predict_and_explain(batch):
        return model.predict_proba(batch), model.explain(batch[:100]).to_numpy()

    with ThreadPoolExecutor(4) as executor:
        concurrent_results = list(executor.map(predict_and_explain, batches))
    np.testing.assert_equal(concurrent_results, list(map(predict_and_explain, batches)))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="This system cannot fork.")
@pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork")
def test_fit_in_forked_process_equals_fit_in_parent(table):
    model = fit_model(*table)
    context = multiprocessing.get_context("fork")

    def check_child_fit():
        assert_frame_equal(fit_model(*table).effects(), model.effects(), check_exact=True)
        assert model.score(*table) > 0.8

    child = context.Process(target=check_child_fit)
    child.start()
    child.join(TIMEOUT_SECONDS)
    child.kill()
    assert child.exitcode == 0
