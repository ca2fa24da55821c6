"""Kernels that evaluate a trained network: outputs, outputs for changed inputs, gradients and slot contributions.

Every kernel first converts its arguments to raw pointers, whose names end in `_ptr`. `preactivations` are those of
the first hidden layer, and have shape (rows, layout.strides[0]).
"""

import numpy as np
from numpy.typing import NDArray

from potentia.engine.compiling import kernel, routine
from potentia.engine.layout import Layout, Weights, Workspace
from potentia.engine.lookup import add_table_entries, fill_lookup_table, locate_table_entries
from potentia.engine.passes import (
    FIRST_HIDDEN_LAYER,
    compute_first_preactivations,
    fill_zeros,
    gather_rows,
    get_layer_block,
    run_backward_pass,
    run_forward_pass,
    transpose_block_to_buffer,
    transpose_buffer_to_block,
)
from potentia.engine.simd import VECTOR_WIDTH, Pointer, broadcast, load, offset_pointer, reduce_sum, store, to_pointers
from potentia.engine.tiles import BLOCK_ROWS


@routine
def _copy_values(out: Pointer, source: Pointer, count: int) -> None:
    for index in range(0, count, VECTOR_WIDTH):
        store(out, index, load(source, index))


@kernel
def refresh_table(layout: Layout, weights: Weights) -> None:
    """Recompute `weights.lookup_table` from `weights.parameters`."""
    fill_lookup_table(to_pointers(layout), to_pointers(weights))


@kernel
def add_outputs(
    layout: Layout,
    weights: Weights,
    workspace: Workspace,
    encoded: NDArray,
    rows: NDArray,
    outputs: NDArray,
    preactivations: NDArray,
) -> None:
    """Add the outputs for `rows` of the table `encoded` to `outputs`. Also fill `preactivations` unless it is empty."""
    layout_ptr = to_pointers(layout)
    weights_ptr = to_pointers(weights)
    workspace_ptr = to_pointers(workspace)
    outputs_ptr = to_pointers(outputs)
    stride = layout_ptr.strides[0]
    output_count = outputs.shape[1]
    output_block = get_layer_block(layout_ptr, workspace_ptr.activations, layout_ptr.depth)
    for start in range(0, len(rows), BLOCK_ROWS):
        row_count = min(BLOCK_ROWS, len(rows) - start)
        block_rows = offset_pointer(to_pointers(rows), start)
        gather_rows(layout_ptr, workspace_ptr, to_pointers(encoded), block_rows, row_count)
        compute_first_preactivations(layout_ptr, weights_ptr, workspace_ptr, row_count)
        if len(preactivations):
            transpose_block_to_buffer(
                layout_ptr, workspace_ptr, workspace_ptr.activations, FIRST_HIDDEN_LAYER, row_count
            )
            block_preactivations = offset_pointer(to_pointers(preactivations), start * stride)
            _copy_values(block_preactivations, workspace_ptr.row_buffer, row_count * stride)
        run_forward_pass(layout_ptr, weights_ptr, workspace_ptr, row_count)
        for unit in range(output_count):
            for row in range(row_count):
                outputs_ptr[(start + row) * output_count + unit] += output_block[unit * BLOCK_ROWS + row]


@kernel
def add_changed_outputs(
    layout: Layout,
    weights: Weights,
    workspace: Workspace,
    preactivations: NDArray,
    rows: NDArray,
    slots: NDArray,
    values: NDArray,
    outputs: NDArray,
) -> None:
    """Add to `outputs[rows]` the outputs after `slots` change from `values[0]` to `values[1]`.

    `preactivations` are those before the change. `values` has shape (2, len(outputs), len(slots)).
    """
    layout_ptr = to_pointers(layout)
    weights_ptr = to_pointers(weights)
    workspace_ptr = to_pointers(workspace)
    outputs_ptr = to_pointers(outputs)
    stride = layout_ptr.strides[0]
    output_count = outputs.shape[1]
    output_block = get_layer_block(layout_ptr, workspace_ptr.activations, layout_ptr.depth)
    for start in range(0, len(rows), BLOCK_ROWS):
        row_count = min(BLOCK_ROWS, len(rows) - start)
        block_rows = offset_pointer(to_pointers(rows), start)
        block_preactivations = offset_pointer(to_pointers(preactivations), start * stride)
        _copy_values(workspace_ptr.row_buffer, block_preactivations, row_count * stride)
        # Subtract the contribution of the old values (version 0), then add that of the new values (version 1).
        for version in range(2):
            sign = np.float32(2 * version - 1)
            for index in range(len(slots)):
                slot = slots[index]
                slot_values = offset_pointer(to_pointers(values), version * len(outputs) * len(slots) + index)
                for row in range(row_count):
                    workspace_ptr.activations[(slot + 1) * BLOCK_ROWS + row] = slot_values[block_rows[row] * len(slots)]
                locate_table_entries(layout_ptr, workspace_ptr, slot, slot + 1, sign)
                add_table_entries(layout_ptr, weights_ptr, workspace_ptr, slot, slot + 1, row_count)
        transpose_buffer_to_block(layout_ptr, workspace_ptr, row_count)
        run_forward_pass(layout_ptr, weights_ptr, workspace_ptr, row_count)
        for unit in range(output_count):
            for row in range(row_count):
                outputs_ptr[block_rows[row] * output_count + unit] += output_block[unit * BLOCK_ROWS + row]


@kernel
def compute_input_gradients(
    layout: Layout,
    weights: Weights,
    workspace: Workspace,
    preactivations: NDArray,
    output_weights: NDArray,
    gradients: NDArray,
) -> None:
    """Fill `gradients[row]` with the gradient of `outputs[row] · output_weights[row]` at `preactivations[row]`."""
    layout_ptr = to_pointers(layout)
    weights_ptr = to_pointers(weights)
    workspace_ptr = to_pointers(workspace)
    output_weights_ptr = to_pointers(output_weights)
    stride = layout_ptr.strides[0]
    output_count = output_weights.shape[1]
    output_deltas = get_layer_block(layout_ptr, workspace_ptr.deltas, layout_ptr.depth)
    for start in range(0, len(preactivations), BLOCK_ROWS):
        row_count = min(BLOCK_ROWS, len(preactivations) - start)
        block_preactivations = offset_pointer(to_pointers(preactivations), start * stride)
        _copy_values(workspace_ptr.row_buffer, block_preactivations, row_count * stride)
        transpose_buffer_to_block(layout_ptr, workspace_ptr, row_count)
        run_forward_pass(layout_ptr, weights_ptr, workspace_ptr, row_count)
        for unit in range(output_count):
            for row in range(row_count):
                output_deltas[unit * BLOCK_ROWS + row] = output_weights_ptr[(start + row) * output_count + unit]
        run_backward_pass(layout_ptr, weights_ptr, workspace_ptr, row_count)
        transpose_block_to_buffer(layout_ptr, workspace_ptr, workspace_ptr.deltas, FIRST_HIDDEN_LAYER, row_count)
        block_gradients = offset_pointer(to_pointers(gradients), start * stride)
        _copy_values(block_gradients, workspace_ptr.row_buffer, row_count * stride)


@kernel
def add_slot_contributions(
    layout: Layout,
    weights: Weights,
    workspace: Workspace,
    encoded: NDArray,
    rows: NDArray,
    gradients: NDArray,
    contributions: NDArray,
) -> None:
    """Add to `contributions[row, slot]` the dot product of `gradients[row]` and the slot's preactivation term."""
    layout_ptr = to_pointers(layout)
    weights_ptr = to_pointers(weights)
    workspace_ptr = to_pointers(workspace)
    contributions_ptr = to_pointers(contributions)
    stride = layout_ptr.strides[0]
    slot_count = layout_ptr.sizes[0]
    for start in range(0, len(rows), BLOCK_ROWS):
        row_count = min(BLOCK_ROWS, len(rows) - start)
        block_rows = offset_pointer(to_pointers(rows), start)
        block_gradients = offset_pointer(to_pointers(gradients), start * stride)
        gather_rows(layout_ptr, workspace_ptr, to_pointers(encoded), block_rows, row_count)
        for slot in range(slot_count):
            fill_zeros(workspace_ptr.row_buffer, row_count * stride)
            locate_table_entries(layout_ptr, workspace_ptr, slot, slot + 1, np.float32(1))
            add_table_entries(layout_ptr, weights_ptr, workspace_ptr, slot, slot + 1, row_count)
            for row in range(row_count):
                products = broadcast(0)
                for offset in range(row * stride, (row + 1) * stride, VECTOR_WIDTH):
                    products = products + load(workspace_ptr.row_buffer, offset) * load(block_gradients, offset)
                contributions_ptr[(start + row) * slot_count + slot] += reduce_sum(products)
