"""The Gaussian, binomial and multinomial families."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.metrics import log_loss

from potentia.families import Binomial, Gaussian, Multinomial


@pytest.mark.parametrize("family", [Binomial(), Multinomial(4)], ids=repr)
def test_log_loss_matches_sklearn_and_does_not_overflow(family):
    generator = np.random.default_rng(0)
    raw_prediction = generator.normal(size=(50, family.output_count))
    y = generator.integers(family.class_count, size=50)
    expected = log_loss(y, family.compute_probabilities(raw_prediction))
    assert family.compute_losses(raw_prediction, y).mean() == pytest.approx(expected)
    assert np.isfinite(family.compute_losses(1e5 * raw_prediction, y)).all()
    assert np.isfinite(family.compute_response(1e5 * raw_prediction)).all()


@pytest.mark.parametrize("family", [Gaussian(), Binomial(), Multinomial(3)], ids=repr)
def test_gradient_matches_finite_differences(family):
    generator = np.random.default_rng(0)
    raw_prediction = generator.normal(size=(20, family.output_count))
    y = generator.integers(2, size=20)
    derivatives = [
        (family.compute_losses(raw_prediction + step, y) - family.compute_losses(raw_prediction - step, y)) / 2e-6
        for step in 1e-6 * np.eye(family.output_count)
    ]
    assert_allclose(family.compute_gradient(raw_prediction, y), np.transpose(derivatives), atol=1e-6)


def test_fit_intercept_uses_weights_and_is_finite_for_an_absent_class():
    y = np.array([0, 1, 1])
    weights = np.array([3.5, 0.5, 1])
    assert_allclose(Gaussian().fit_intercept(y, weights), [0.3])
    assert_allclose(Binomial().fit_intercept(y, weights), [np.log(2 / 4)])
    assert_allclose(softmax(Multinomial(3).fit_intercept(y, weights)), np.array([4, 2, 0.5]) / 6.5)


def test_fit_target_scaling_of_a_constant_target_has_scale_one():
    assert Gaussian().fit_target_scaling(np.full(3, 2.0), None) == (2, 1)
