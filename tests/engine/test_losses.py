"""Tests of the losses that have constants: the engine against the reference, and that against finite differences."""

from functools import partial

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose

from potentia.engine.network import split_layers

DEVIATION_FACTOR = 0.25
EDGES = np.array([0, 0.5, 0.75, 2])


def draw_hazard_targets(generator, size, cause_count):
    """Some times are on an edge or after the last one, and some events are tied. Cause c's edges are c * `EDGES`."""
    exits = generator.integers(1, 11, size) / 4
    is_event = (exits <= EDGES[-1]) & (generator.random(size) < 0.6)
    tie_starts = exits - is_event * generator.integers(2, size=size) / 4
    entries = tie_starts * generator.integers(3, size=size) / 4
    event_outputs = 3 * generator.integers(cause_count, size=size) + np.searchsorted(EDGES, exits) - 1
    times = np.kron(np.column_stack([exits, tie_starts, entries]), np.arange(1, cause_count + 1))
    return np.column_stack([times, np.where(is_event, event_outputs, -1)])


# The loss, its number of outputs, its constants, and a function that draws its targets.
LOSS_CASES = {
    "poisson": ("tweedie", 1, (1, 2.5), lambda generator, size: generator.poisson(2, size)),
    "tweedie": ("tweedie", 1, (1.5, 0.7), lambda generator, size: generator.poisson(1, size) * 1.7),
    "gamma": ("tweedie", 1, (2, 0.3), lambda generator, size: generator.gamma(2, size=size)),
    "ordinal": (
        "cumulative",
        3,
        (DEVIATION_FACTOR, 1.5, 0.25, -2),
        lambda generator, size: generator.integers(4, size=size),
    ),
    "fractional": ("fractional", 1, (0.3,), lambda generator, size: generator.integers(5, size=size) / 4),
    "survival": ("hazard", 3, (DEVIATION_FACTOR, 1, *EDGES), partial(draw_hazard_targets, cause_count=1)),
    "competing": ("hazard", 6, (DEVIATION_FACTOR, 2, *EDGES, *2 * EDGES), partial(draw_hazard_targets, cause_count=2)),
}


@pytest.fixture(params=LOSS_CASES)
def case(request, make_case):
    loss, output_count, constants, draw_targets = LOSS_CASES[request.param]
    case = make_case(2, (5,), (3,), (9, 6, output_count), "tanh", loss)
    case.layout = case.layout._replace(loss_constants=np.array(constants, np.float32))
    case.targets = draw_targets(case.generator, case.row_count).astype(np.float32)
    case.constants = constants
    return case


def test_reference_loss_gradients_match_finite_differences(case):
    outputs = case.generator.normal(size=(case.row_count, case.layers[-1].shape[1]))

    def compute_losses(shift):
        losses, _ = reference.compute_row_losses(case.loss, outputs + shift, case.targets, case.constants)
        return losses

    expected = [(compute_losses(shift) - compute_losses(-shift)) / 2e-6 for shift in 1e-6 * np.eye(outputs.shape[1])]
    _, gradients = reference.compute_row_losses(case.loss, outputs, case.targets, case.constants)
    assert_allclose(gradients, np.transpose(expected), atol=1e-6)


@pytest.mark.parametrize("output_scale", [1, 8])
def test_pooled_gradients_match_reference(case, output_scale):
    case.layers[-1] *= output_scale  # A large scale tests the exponential far from zero.
    rows = case.draw_rows(131)
    expected_gradients = case.compute_reference_gradients(rows, case.weights[rows] / len(rows), 0, case.constants)
    block_count = case.constants[1] if case.loss == "hazard" else 1
    for block in np.split(expected_gradients[-1][1:], block_count, axis=1):
        block[:] = DEVIATION_FACTOR * block + (1 - DEVIATION_FACTOR) * block.mean(axis=1, keepdims=True)

    optimizer = case.create_optimizer(rows, 500)
    optimizer.run_updates(np.full(1, 0.01, np.float32))  # After one update, the momentum equals the gradient.
    actual_gradients = split_layers(case.layout, optimizer.state.momentum)
    for actual, expected in zip(actual_gradients, expected_gradients, strict=True):
        assert np.abs(expected).max() > 0
        assert_allclose(actual, expected, atol=3e-4 * np.abs(expected).max())


def test_extreme_outputs_keep_weights_finite(case):
    case.layers[-1] *= 1000
    optimizer = case.create_optimizer(case.draw_rows(64), 64)
    optimizer.run_updates(np.full(3, 0.01, np.float32))
    assert np.isfinite(optimizer.network.parameters).all()
