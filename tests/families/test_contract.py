"""The `Family` interface of the log-link, fractional, ordinal and survival families."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import d2_tweedie_score, log_loss, mean_tweedie_deviance

from potentia.families import FAMILIES, Family, Ordinal
from potentia.families.baseline_hazard import fit_survival_family
from potentia.families.follow_up import FollowUp

ROW_COUNT = 300
LOG_LINK_FAMILY_NAMES = ["poisson", "gamma", "tweedie"]
FAMILY_NAMES = [*LOG_LINK_FAMILY_NAMES, "fractional", "ordinal", "survival", "competing_risks"]


class Problem(NamedTuple):
    family: Family
    raw_prediction: np.ndarray
    y: np.ndarray
    weights: np.ndarray


def make_problem(family_name):
    generator = np.random.default_rng(0)
    if family_name == "ordinal":
        y = generator.integers(5, size=ROW_COUNT)
        family = Ordinal.from_target(y, None, 5)
    elif family_name in ("survival", "competing_risks"):
        # Half of the times are tied, and half of the entries are delayed.
        time = generator.exponential(size=ROW_COUNT)
        time[::2] = np.ceil(2 * time[::2]) / 2
        entry = time * np.maximum(generator.uniform(-1, 1, ROW_COUNT), 0)
        cause = generator.choice([0, 1, 1] if family_name == "survival" else [0, 1, 1, 2], ROW_COUNT)
        follow_up = FollowUp(entry, time, cause.astype(np.int8))
        ones = np.ones(ROW_COUNT)
        family = fit_survival_family(follow_up, weights=ones, frequencies=ones, horizon=1.0)
        y = np.column_stack([family.encode_target(follow_up), ones])
    elif family_name == "fractional":
        family = FAMILIES[family_name]()
        y = generator.binomial(5, 0.3, ROW_COUNT) / 5
    elif family_name == "gamma":
        family = FAMILIES[family_name]()
        y = generator.gamma(2, size=ROW_COUNT)
    else:
        family = FAMILIES[family_name]()
        y = generator.poisson(2, ROW_COUNT).astype(float)
    # For the ordinal family, many of these cumulative logits cross.
    raw_prediction = generator.normal(size=(ROW_COUNT, family.output_count))
    weights = generator.uniform(0.5, 1.5, ROW_COUNT)
    return Problem(family, raw_prediction, y, weights)


@pytest.mark.parametrize("family_name", FAMILY_NAMES)
def test_gradient_and_score_match_finite_differences(family_name):
    family, raw_prediction, y, _ = make_problem(family_name)
    derivatives = [
        (family.compute_losses(raw_prediction + step, y) - family.compute_losses(raw_prediction - step, y)) / 2e-6
        for step in 1e-6 * np.eye(family.output_count)
    ]
    expected_gradient = np.transpose(derivatives)
    assert_allclose(family.compute_gradient(raw_prediction, y), expected_gradient, atol=1e-6)

    in_index = family.index_weights > 0 if family.is_censored else np.ones(family.output_count)
    score, _ = family.compute_score(raw_prediction - 0.3 * in_index, y, shift=0.3)
    factor = 2 if family.has_dispersion else 1  # A deviance is twice a negative log likelihood.
    assert_allclose(-factor * score[:, 0], expected_gradient @ in_index, atol=1e-6)


@pytest.mark.parametrize("family_name", FAMILY_NAMES)
def test_index_shifts_with_the_raw_prediction(family_name):
    family, raw_prediction, _, _ = make_problem(family_name)
    assert_allclose(family.compute_index(raw_prediction + 0.3), family.compute_index(raw_prediction) + 0.3)


@pytest.mark.parametrize("family_name", FAMILY_NAMES)
def test_mean_gradient_is_zero_at_the_intercept(family_name):
    family, raw_prediction, y, weights = make_problem(family_name)
    # The weights depend on y, and are large enough to make the pseudocounts negligible.
    weights = 1000 * weights * (1 + (y.reshape(ROW_COUNT, -1)[:, 0] > 0.5))
    raw_prediction[:] = family.fit_intercept(y, weights)
    gradient = family.compute_gradient(raw_prediction, y)
    assert_allclose(np.average(gradient, axis=0, weights=weights), 0, atol=1e-4)


@pytest.mark.parametrize("family_name", FAMILY_NAMES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_extreme_raw_predictions_give_finite_results_of_the_same_dtype(family_name, dtype):
    family, raw_prediction, y, _ = make_problem(family_name)
    raw_prediction = (1e5 * raw_prediction).astype(dtype)
    results = [
        *family.compute_score(raw_prediction, y),
        family.compute_response(raw_prediction),
        family.compute_variance(raw_prediction),
        family.compute_index(raw_prediction),
    ]
    for result in results:
        assert result.dtype == dtype
        assert np.isfinite(result).all()
    assert np.isfinite(family.compute_losses(raw_prediction, y)).all()
    assert np.isfinite(family.compute_observed(raw_prediction, y)).all()


@pytest.mark.parametrize("family_name", LOG_LINK_FAMILY_NAMES)
def test_deviance_and_d2_match_sklearn(family_name):
    family, raw_prediction, y, weights = make_problem(family_name)
    means = np.exp(raw_prediction[:, 0])
    options = {"power": family.power, "sample_weight": weights}
    mean_deviance = np.average(family.compute_losses(raw_prediction, y), weights=weights)
    assert mean_deviance == pytest.approx(mean_tweedie_deviance(y, means, **options))
    d2 = family.compute_metrics(raw_prediction, y, weights)["d2"]
    assert d2 == pytest.approx(d2_tweedie_score(y, means, **options))


@pytest.mark.parametrize("family_name", LOG_LINK_FAMILY_NAMES)
def test_loss_scale_converts_the_standardized_deviance(family_name):
    family, raw_prediction, y, weights = make_problem(family_name)
    offset, scale = family.fit_target_scaling(y, weights)
    standardized_losses = family.compute_losses(raw_prediction - offset, family.standardize_target(y, offset, scale))
    expected = family.compute_losses(raw_prediction, y)
    assert_allclose(family.compute_loss_scale(offset, scale) * standardized_losses, expected)


def test_ordinal_probabilities_are_positive_when_logits_cross():
    family, raw_prediction, y, _ = make_problem("ordinal")
    probabilities = family.compute_probabilities(raw_prediction)
    assert probabilities.min() > 0
    assert_allclose(probabilities.sum(axis=1), 1)
    assert family.compute_losses(raw_prediction, y).mean() == pytest.approx(log_loss(y, probabilities))


def test_ordinal_probabilities_follow_the_cumulative_logit_model_when_logits_do_not_cross():
    family, raw_prediction, _, _ = make_problem("ordinal")
    raw_prediction = raw_prediction / 10
    exceedance = 1 - np.cumsum(family.compute_probabilities(raw_prediction), axis=1)[:, :-1]
    assert_allclose(exceedance, expit(raw_prediction + family.thresholds))


def test_ordinal_cumulative_logits_are_monotone_in_the_raw_prediction():
    family, raw_prediction, _, _ = make_problem("ordinal")
    increased = raw_prediction + np.random.default_rng(1).exponential(size=raw_prediction.shape)
    assert (family.compute_cumulative_logits(increased) >= family.compute_cumulative_logits(raw_prediction)).all()


def test_ordinal_information_is_the_variance_of_the_score():
    family, raw_prediction, _, _ = make_problem("ordinal")
    class_scores = np.hstack([family.compute_score(raw_prediction, np.full(ROW_COUNT, label))[0] for label in range(5)])
    expected = (family.compute_probabilities(raw_prediction) * class_scores**2).sum(axis=1)
    _, information = family.compute_score(raw_prediction, np.zeros(ROW_COUNT))
    assert_allclose(information[:, 0], expected)
