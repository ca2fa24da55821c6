"""The training kernel, which makes a sequence of Adam updates in one compiled call."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from potentia.engine.compiling import kernel, routine
from potentia.engine.layout import Layout, Weights, Workspace
from potentia.engine.lookup import backpropagate_lookup_table, fill_lookup_table
from potentia.engine.losses import compute_output_deltas, pool_output_gradients
from potentia.engine.passes import (
    accumulate_gradients,
    compute_first_preactivations,
    gather_rows,
    round_up_to_tile,
    run_backward_pass,
    run_forward_pass,
)
from potentia.engine.simd import (
    VECTOR_WIDTH,
    Pointer,
    broadcast,
    load,
    offset_pointer,
    rsqrt,
    store,
    to_pointers,
    where_less,
)
from potentia.engine.tiles import BLOCK_ROWS

# Indices into `AdamState.counters`.
EPOCH_POSITION, UPDATE_COUNT, RANDOM_STATE = range(3)

_MOMENTUM_DECAY = 0.9
_VARIANCE_DECAY = 0.99
_EPSILON = 1e-8
# Added to the momentum. It keeps the momentum of an unused weight, and any weight that a rule shrinks repeatedly,
# out of the subnormal range, in which some processors are a hundred times slower.
_MOMENTUM_FLOOR = 1e-14
# Turns the strict comparison in `_clamp_signs` into `weight * sign >= 0`.
_SIGN_TOLERANCE = 1e-30


class TrainingData(NamedTuple):
    """The whole table. `AdamState.row_order` selects a member's training rows from it."""

    encoded: NDArray[np.float32]  # (rows, slots), padded after the last row
    targets: NDArray[np.float32]  # (rows, target columns) values or class indices
    weights: NDArray[np.float32]  # (rows,), or empty if the rows are unweighted


class AdamState(NamedTuple):
    """The optimizer's settings and all its state, so that results do not depend on how updates are split into calls."""

    batch_size: int
    swap_count: int  # Swap noise: the number of replacements among each slot's BLOCK_ROWS values.
    gradient: NDArray[np.float32]
    # The two moments are decaying sums and not means, which saves two multiplications.
    momentum: NDArray[np.float32]
    variance: NDArray[np.float32]
    row_order: NDArray[np.int32]  # The training rows, shuffled batch by batch during the epoch.
    counters: NDArray[np.int64]  # Indexed by EPOCH_POSITION, UPDATE_COUNT and RANDOM_STATE.
    batch: NDArray[np.float32]  # (1 + target columns, BLOCK_ROWS) the current block's row weights and targets
    signs: NDArray[np.float32]  # Required sign of each parameter: 0 if free, NaN if fixed at 0. Empty if all are free.


@routine
def _draw_integer(random_state: int, bound: int) -> tuple[np.int64, np.intp]:
    """Return the next state of a 64-bit linear congruential generator, and a random integer in [0, bound)."""
    next_state = np.uint64(random_state) * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    high_bits = next_state >> np.uint64(32)
    return np.int64(next_state), np.intp(high_bits * np.uint64(bound) >> np.uint64(32))


@routine
def _shuffle_batch(state: AdamState, batch_start: int, batch_end: int, row_count: int) -> None:
    """Continue a Fisher-Yates shuffle of `state.row_order` over the next batch."""
    random_state = state.counters[RANDOM_STATE]
    order = state.row_order
    for index in range(batch_start, batch_end):
        random_state, distance = _draw_integer(random_state, row_count - index)
        order[index], order[index + distance] = order[index + distance], order[index]
    state.counters[RANDOM_STATE] = random_state


@routine
def _apply_swap_noise(layout: Layout, workspace: Workspace, state: AdamState, row_count: int) -> None:
    """Replace random values in the input block by the same slot's values in other rows.

    This keeps the network from relying on a single input where other inputs carry the same information.
    """
    random_state = state.counters[RANDOM_STATE]
    for slot in range(layout.sizes[0]):
        values = offset_pointer(workspace.activations, (slot + 1) * BLOCK_ROWS)
        for _ in range(state.swap_count):
            # One draw encodes both the source row and the destination row.
            random_state, row_pair = _draw_integer(random_state, row_count * BLOCK_ROWS)
            values[row_pair % BLOCK_ROWS] = values[row_pair // BLOCK_ROWS]
    state.counters[RANDOM_STATE] = random_state


@routine
def _update_parameters(
    layout: Layout, parameters: Pointer, state: AdamState, learning_rate: float, penalty: float
) -> None:
    """Make one Adam update from `state.gradient` and the L2 `penalty`, and reset the gradient to zero."""
    state.counters[UPDATE_COUNT] += 1
    update_count = np.float64(state.counters[UPDATE_COUNT])
    # These convert the decaying sums to bias-corrected means.
    momentum_scale = (1 - _MOMENTUM_DECAY) / (1 - _MOMENTUM_DECAY**update_count)
    variance_scale = (1 - _VARIANCE_DECAY) / (1 - _VARIANCE_DECAY**update_count)
    step_size = broadcast(learning_rate * momentum_scale / np.sqrt(variance_scale))
    for index in range(0, layout.matrix_offsets[layout.depth], VECTOR_WIDTH):
        weight = load(parameters, index)
        gradient = load(state.gradient, index) + penalty * weight
        momentum = _MOMENTUM_DECAY * load(state.momentum, index) + (gradient + _MOMENTUM_FLOOR)
        variance = _VARIANCE_DECAY * load(state.variance, index) + (gradient * gradient + _EPSILON**2)
        store(parameters, index, weight - step_size * momentum * rsqrt(variance))
        store(state.momentum, index, momentum)
        store(state.variance, index, variance)
        store(state.gradient, index, broadcast(0))


@routine
def _clamp_signs(layout: Layout, parameters: Pointer, signs: Pointer) -> None:
    """Set every parameter that violates its entry of `signs` to zero."""
    for index in range(0, layout.matrix_offsets[layout.depth], VECTOR_WIDTH):
        weight = load(parameters, index)
        is_allowed = where_less(-_SIGN_TOLERANCE, weight * load(signs, index), 1, 0)
        # Multiplying by the mask propagates NaN, so that divergence is still detected.
        store(parameters, index, weight * is_allowed)


@kernel
def run_updates(
    layout: Layout,
    weights: Weights,
    workspace: Workspace,
    state: AdamState,
    data: TrainingData,
    learning_rates: NDArray,
    penalty: float,
) -> None:
    """Make one Adam update per entry of `learning_rates`. The last batch of an epoch may be smaller.

    The objective is the mean loss plus `penalty / 2` times the sum of the squared parameters.
    """
    training_row_count = len(state.row_order)
    is_weighted = len(data.weights) > 0
    target_count = data.targets.shape[1]
    layout_ptr = to_pointers(layout)
    weights_ptr = to_pointers(weights)
    workspace_ptr = to_pointers(workspace)
    state_ptr = to_pointers(state)
    data_ptr = to_pointers(data)
    for update in range(len(learning_rates)):
        batch_start = state_ptr.counters[EPOCH_POSITION]
        batch_end = min(batch_start + state_ptr.batch_size, training_row_count)
        state_ptr.counters[EPOCH_POSITION] = batch_end if batch_end < training_row_count else 0
        _shuffle_batch(state_ptr, batch_start, batch_end, training_row_count)
        # A smaller last batch keeps the divisor of a full one, so that its rows have no more weight than the others.
        scale = np.float32(1 / min(state_ptr.batch_size, training_row_count))
        for start in range(batch_start, batch_end, BLOCK_ROWS):
            block_rows = offset_pointer(state_ptr.row_order, start)
            row_count = min(BLOCK_ROWS, batch_end - start)
            for row in range(row_count):
                state_ptr.batch[row] = scale * data_ptr.weights[block_rows[row]] if is_weighted else scale
            for column in range(target_count):
                block_targets = offset_pointer(state_ptr.batch, (1 + column) * BLOCK_ROWS)
                for row in range(row_count):
                    block_targets[row] = data_ptr.targets[block_rows[row] * target_count + column]
            for row in range(row_count, BLOCK_ROWS):
                state_ptr.batch[row] = 0  # Padding rows have zero weight.
            gather_rows(layout_ptr, workspace_ptr, data_ptr.encoded, block_rows, row_count)
            _apply_swap_noise(layout_ptr, workspace_ptr, state_ptr, row_count)
            compute_first_preactivations(layout_ptr, weights_ptr, workspace_ptr, row_count)
            run_forward_pass(layout_ptr, weights_ptr, workspace_ptr, row_count)
            compute_output_deltas(layout_ptr, workspace_ptr, state_ptr.batch, round_up_to_tile(row_count))
            run_backward_pass(layout_ptr, weights_ptr, workspace_ptr, row_count)
            accumulate_gradients(layout_ptr, workspace_ptr, state_ptr.gradient, row_count)
        backpropagate_lookup_table(layout_ptr, state_ptr.gradient)
        pool_output_gradients(layout_ptr, state_ptr.gradient)
        _update_parameters(layout_ptr, weights_ptr.parameters, state_ptr, learning_rates[update], penalty)
        if len(state.signs):
            _clamp_signs(layout_ptr, weights_ptr.parameters, state_ptr.signs)
        fill_lookup_table(layout_ptr, weights_ptr)
