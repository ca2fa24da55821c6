import numpy as np
import pytest
from numpy.testing import assert_array_equal

from potentia.families import Gaussian
from potentia.training.early_stopping import Validator


def make_outputs(*values):
    return np.array(values, float)[:, np.newaxis]


def make_validator(weights=None):
    """Return a validator for four rows with target 0, of which the first two form one half."""
    return Validator(np.zeros(4), weights, np.array([True, True, False, False]), Gaussian())


def test_record_outputs_returns_weighted_mean_loss():
    validator = make_validator(weights=np.array([1, 1, 1, 5.0]))
    assert validator.record_outputs(make_outputs(1, 2, 3, 4)).raw == pytest.approx((1 + 4 + 9 + 5 * 16) / 8)


def test_out_of_fold_outputs_come_from_checkpoint_of_other_half():
    validator = make_validator()
    for values in [(5, 5, 5, 5), (1, 1, 7, 7), (8, 8, 2, 2), (3, 3, 3, 3)]:
        validator.record_outputs(make_outputs(*values))
    assert_array_equal(validator.out_of_fold_outputs, make_outputs(8, 8, 7, 7))


def test_reference_loss_outweighs_member_loss():
    validator = make_validator()
    assert validator.record_outputs(make_outputs(2, 2, 2, 2), reference_loss=1) == pytest.approx((4, 1.75))
    assert validator.record_outputs(make_outputs(1, 1, 1, 1), reference_loss=3) == pytest.approx((1, 2.5))
    assert_array_equal(validator.out_of_fold_outputs, make_outputs(2, 2, 2, 2))


@pytest.mark.parametrize("non_finite_value", [np.nan, np.inf])
def test_record_outputs_ignores_diverged_outputs(non_finite_value):
    validator = make_validator()
    validator.record_outputs(make_outputs(5, 5, 5, 5))
    assert validator.record_outputs(make_outputs(0, 0, 0, non_finite_value)).raw == np.inf
    assert_array_equal(validator.out_of_fold_outputs, make_outputs(5, 5, 5, 5))


def test_out_of_fold_outputs_have_no_selection_bias_on_pure_noise():
    generator = np.random.default_rng(0)
    min_losses = []
    out_of_fold_losses = []
    for _ in range(100):
        validator = Validator(np.zeros(20), None, np.arange(20) % 2 == 0, Gaussian())
        min_losses.append(min(validator.record_outputs(generator.normal(size=(20, 1))).raw for _ in range(30)))
        out_of_fold_losses.append(np.mean(validator.out_of_fold_outputs**2))
    assert np.mean(min_losses) < 0.6
    assert np.mean(out_of_fold_losses) == pytest.approx(1, abs=0.1)
