"""The AUC, the concordance and batches of weights, against scikit-learn and a count of all pairs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

from potentia.families import Multinomial
from potentia.families.concordance import compute_auc, compute_concordance


@pytest.mark.parametrize("score_count", [1, 3, 1000])
def test_compute_auc_matches_sklearn_with_weights_and_ties(score_count):
    generator = np.random.default_rng(0)
    is_case = generator.random(300) < 0.3
    scores = generator.integers(score_count, size=300) / score_count
    weights = generator.exponential(size=(4, 300))
    expected = [roc_auc_score(is_case, scores, sample_weight=draw) for draw in weights]
    assert_allclose(compute_auc(is_case, scores, weights), expected)
    assert_allclose(compute_auc(is_case, scores, weights[0]), expected[0])


def test_multinomial_auc_matches_sklearn_one_versus_rest():
    generator = np.random.default_rng(0)
    family = Multinomial(7)
    y = generator.integers(7, size=400)
    raw_prediction = generator.integers(2, size=(400, 7)) + np.eye(7)[y]
    weights = generator.exponential(size=(3, 400))
    probabilities = family.compute_response(raw_prediction)
    expected = [roc_auc_score(y, probabilities, sample_weight=draw, multi_class="ovr") for draw in weights]
    assert_allclose(family.compute_metrics(raw_prediction, y, weights)["auc"], expected)


@pytest.mark.parametrize(("time_count", "risk_count"), [(1, 5), (4, 1), (4, 1000), (1000, 5), (1000, 1000)])
def test_concordance_matches_count_of_all_pairs(time_count, risk_count):
    generator = np.random.default_rng(0)
    time = generator.integers(time_count, size=200)
    risk = generator.integers(risk_count, size=200)
    event = generator.random(200) < 0.6
    weights = generator.exponential(size=(3, 200))
    is_comparable = event[:, None] & ((time[:, None] < time) | ((time[:, None] == time) & ~event))
    pair_scores = is_comparable * (np.sign(risk[:, None] - risk) + 1) / 2
    expected = [draw @ pair_scores @ draw / (draw @ is_comparable @ draw) for draw in weights]
    assert_allclose(compute_concordance(time, event, risk, weights), expected)


@pytest.mark.parametrize("value_count", [3, 40, 10**6])
def test_concordance_with_weight_vector_matches_count_of_all_pairs(value_count):
    generator = np.random.default_rng(value_count)
    time, risk = generator.integers(value_count, size=(2, 300))
    event = generator.random(300) < 0.6
    weights = generator.exponential(size=300)
    is_comparable = event[:, None] & ((time[:, None] < time) | ((time[:, None] == time) & ~event))
    pair_scores = (1 + np.sign(risk[:, None] - risk)) / 2
    expected = np.average(pair_scores, weights=is_comparable * np.outer(weights, weights))
    assert compute_concordance(time, event, risk, weights) == pytest.approx(expected)


def test_concordance_without_comparable_pair_is_nan():
    assert np.isnan(compute_concordance(np.arange(5), np.zeros(5, bool), np.arange(5), np.ones(5)))
