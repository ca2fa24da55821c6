from collections import Counter

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal

from potentia.engine.network import split_layers
from potentia.engine.tiles import BLOCK_ROWS


def make_learning_rates(count, initial_rate=0.01):
    return np.linspace(initial_rate, initial_rate / 2, count, dtype=np.float32)


def compute_first_gradients(optimizer, penalty):
    """Return the gradient of each matrix. After one update, it equals the momentum."""
    optimizer.run_updates(make_learning_rates(1), penalty)
    return split_layers(optimizer.network.layout, optimizer.state.momentum)


@pytest.mark.parametrize(("row_count", "is_weighted", "penalty"), [(1, False, 0), (21, True, 0), (131, True, 0.1)])
def test_gradients_match_reference(case, row_count, is_weighted, penalty):
    rows = case.draw_rows(row_count)
    row_weights = case.weights[rows] if is_weighted else np.ones(row_count)
    expected_gradients = case.compute_reference_gradients(rows, row_weights / row_count, penalty)
    actual_gradients = compute_first_gradients(case.create_optimizer(rows, 500, is_weighted), penalty)
    for actual, expected in zip(actual_gradients, expected_gradients, strict=True):
        assert np.abs(expected).max() > 0
        assert_allclose(actual, expected, atol=2e-4 * np.abs(expected).max())


@pytest.mark.parametrize(("loss", "output_count"), [("logistic", 1), ("softmax", 4)])
def test_gradients_match_reference_for_saturated_outputs(make_case, loss, output_count):
    case = make_case(3, (), (), (5, output_count), "identity", loss)
    case.layers[-1] *= 200
    rows = case.draw_rows(150)
    expected = case.compute_reference_gradients(rows, case.weights[rows] / 150)
    actual = compute_first_gradients(case.create_optimizer(rows, 150), 0)
    assert_allclose(actual[-1], expected[-1], atol=1e-4)


@pytest.mark.parametrize(("batch_size", "is_weighted"), [(7, True), (32, False), (64, True), (100, True)])
def test_run_updates_matches_reference_adam_with_partial_last_batch(case, batch_size, is_weighted):
    penalty = 0.05
    optimizer = case.create_optimizer(case.draw_rows(batch_size + batch_size // 3), batch_size, is_weighted)
    reference_adam = reference.Adam(case.layers)
    batches_of_two_epochs = [slice(batch_size), slice(batch_size, None)] * 2
    for learning_rate, batch in zip(make_learning_rates(4), batches_of_two_epochs, strict=True):
        optimizer.run_updates(np.array([learning_rate]), penalty)
        rows = optimizer.state.row_order[batch]
        row_weights = case.weights[rows] if is_weighted else np.ones(len(rows))
        gradients = case.compute_reference_gradients(rows, row_weights / batch_size, penalty)
        reference_adam.apply_gradients(gradients, learning_rate)
    for actual, expected in zip(optimizer.network.layers, reference_adam.layers, strict=True):
        assert_allclose(actual, expected, atol=2e-5)  # Each update changes a weight by about 1e-2.


def test_run_updates_does_not_depend_on_split_into_calls(case):
    rows = case.draw_rows(101)
    learning_rates = make_learning_rates(23)
    one_call = case.create_optimizer(rows, 40, swap_count=2)
    one_call.run_updates(learning_rates, 0.01)
    many_calls = case.create_optimizer(rows, 40, swap_count=2)
    for chunk in np.split(learning_rates, [1, 1, 3, 10]):
        many_calls.run_updates(chunk, 0.01)
        # Validation uses the same workspace between calls.
        many_calls.network.compute_outputs(many_calls.workspace, case.encoded, case.draw_rows(70))
    assert_array_equal(many_calls.network.parameters, one_call.network.parameters)


def test_run_updates_reads_only_training_rows(mixed_case):
    rows = mixed_case.draw_rows(90)
    before = mixed_case.create_optimizer(rows, 32, swap_count=9)
    before.run_updates(make_learning_rates(9))
    other_rows = np.setdiff1d(np.arange(mixed_case.row_count), rows)
    for array in (mixed_case.encoded.matrix, mixed_case.targets, mixed_case.weights):
        array[other_rows] = np.nan
    after = mixed_case.create_optimizer(rows, 32, swap_count=9)
    after.run_updates(make_learning_rates(9))
    assert np.isfinite(after.network.parameters).all()
    assert_array_equal(after.network.parameters, before.network.parameters)


def test_row_order_is_uniform_permutation_in_each_epoch(mixed_case):
    optimizer = mixed_case.create_optimizer(np.array([3, 5, 8]), 2)
    order_counts = Counter()
    for _ in range(1200):
        optimizer.run_updates(make_learning_rates(2, 0))
        order_counts[tuple(optimizer.state.row_order.tolist())] += 1
    assert [sorted(order) for order in order_counts] == [[3, 5, 8]] * 6
    assert all(150 < count < 250 for count in order_counts.values())


def test_reset_moments_makes_next_step_equal_learning_rate(mixed_case):
    optimizer = mixed_case.create_optimizer(mixed_case.draw_rows(50), 50)
    optimizer.run_updates(make_learning_rates(5), 0.1)
    optimizer.reset_moments()
    before = optimizer.network.layers[0].copy()
    optimizer.run_updates(make_learning_rates(1), 0.1)
    assert_allclose(np.abs(optimizer.network.layers[0] - before), 0.01, rtol=1e-3)


@pytest.mark.parametrize("row_count", [20, 64])
def test_swap_noise_replaces_values_by_same_input_of_other_batch_rows(make_case, row_count):
    case = make_case(5, (), (), (3, 1), "relu", "squared")
    optimizer = case.create_optimizer(case.draw_rows(row_count), 64, swap_count=4)
    changed_masks = []
    for _ in range(300):
        optimizer.run_updates(make_learning_rates(1))
        noisy_inputs = optimizer.workspace.activations.reshape(-1, BLOCK_ROWS)[1:6, :row_count]
        original_inputs = case.encoded.matrix[optimizer.state.row_order].T
        for noisy, original in zip(noisy_inputs, original_inputs, strict=True):
            assert np.isin(noisy, original).all()
        changed_masks.append(noisy_inputs != original_inputs)
    assert_allclose(np.mean(changed_masks, axis=(0, 2)), 4 / 64, atol=0.015)
