"""Tests of the reference implementation itself, against finite differences and worked examples."""

from types import SimpleNamespace

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose


@pytest.mark.parametrize("activation", reference.ACTIVATIONS)
@pytest.mark.parametrize(("loss", "output_count"), [("squared", 1), ("logistic", 1), ("softmax", 3)])
def test_compute_gradients_matches_finite_differences(make_case, activation, loss, output_count):
    case = make_case(1, (3,), (2,), (4, 3, output_count), activation, loss, row_count=11)
    arguments = (case.layers, activation, loss, case.expand_features(slice(None)), case.targets, case.weights, 0.3)
    for layer, gradient in zip(case.layers, reference.compute_gradients(*arguments), strict=True):
        for index in np.ndindex(layer.shape):
            weight = layer[index]
            layer[index] = weight + 1e-6
            objective_above = reference.compute_objective(*arguments)
            layer[index] = weight - 1e-6
            objective_below = reference.compute_objective(*arguments)
            layer[index] = weight
            assert gradient[index] == pytest.approx((objective_above - objective_below) / 2e-6, abs=1e-6)


def test_expand_basis_matches_worked_example():
    basis = SimpleNamespace(
        dense_count=1,
        numeric_count=2,
        widths=[1, 3, 2],
        knots=np.array([0, -1, 0, 3, 0, 0]),
        gain=np.array([1, 0, 2, 2, 1, 1]),
        row_fractions=np.array([0, 0.5, 0.25, 0.25, 0.75, 0.25]),
    )
    # The mean of the linear term is 0.25, and those of the ramps are 1 and 0.5.
    expected = [[7, 1.5 - 0.25, 2 - 1, 1 - 0.5, -0.75, 0.75], [-2, -1 - 0.25, -1, -0.5, 0, 0]]
    assert_allclose(reference.expand_basis(basis, [[7, 1.5, 1], [-2, 0, -1]]), expected)


def test_adam_matches_worked_example():
    adam = reference.Adam([np.array([[1.0]])])
    adam.apply_gradients([np.array([[2.0]])], 0.1)
    assert adam.layers[0].item() == pytest.approx(0.9)
    adam.apply_gradients([np.array([[-1.0]])], 0.1)
    assert adam.layers[0].item() == pytest.approx(0.9 - 0.1 * (0.08 / 0.19) / np.sqrt(0.0496 / 0.0199))
