"""The first layer's knot and level slots, evaluated by table lookup so that the expanded basis is never built."""

import numpy as np

from potentia.engine.compiling import routine
from potentia.engine.layout import Layout, Weights, Workspace
from potentia.engine.simd import VECTOR_WIDTH, Pointer, broadcast, load, offset_pointer, store
from potentia.engine.tiles import BLOCK_ROWS

# Slots are processed in groups, so that their part of the lookup table stays in the L1 cache.
_SLOTS_PER_GROUP = 8


@routine
def fill_lookup_table(layout: Layout, weights: Weights) -> None:
    """Compute the lookup table from the first matrix.

    The entry of a knot is the prefix sum of the slot's ramps plus its linear term. The entries of every slot are
    centered on their mean over the training rows.
    """
    stride = layout.strides[0]
    matrix = weights.parameters
    table = weights.lookup_table
    for unit in range(0, stride, VECTOR_WIDTH):
        for slot in range(layout.dense_count, layout.sizes[0]):
            first_row = layout.row_offsets[slot]
            end_row = layout.row_offsets[slot + 1]
            slope = load(matrix, first_row * stride + unit)
            ramp_sum = broadcast(0)
            mean = broadcast(0)
            for row in range(first_row, end_row):
                value = layout.gain[row] * load(matrix, row * stride + unit)
                if slot < layout.numeric_count:
                    ramp_sum = ramp_sum + value
                    value = ramp_sum + layout.knots[row] * slope
                mean = mean + layout.row_fractions[row] * value
                store(table, row * stride + unit, value)
            for row in range(first_row, end_row):
                store(table, row * stride + unit, load(table, row * stride + unit) - mean)


@routine
def backpropagate_lookup_table(layout: Layout, gradient: Pointer) -> None:
    """Convert the lookup table's gradient to the first matrix's, in place. It is the adjoint of `fill_lookup_table`."""
    stride = layout.strides[0]
    for unit in range(0, stride, VECTOR_WIDTH):
        # Every row of the batch adds its delta to a slot exactly once, so a slot's gradients sum to the bias's.
        bias_gradient = load(gradient, unit)
        for slot in range(layout.dense_count, layout.sizes[0]):
            first_row = layout.row_offsets[slot]
            suffix_sum = broadcast(0)
            slope_gradient = broadcast(0)
            for row in range(layout.row_offsets[slot + 1] - 1, first_row - 1, -1):
                value = load(gradient, row * stride + unit) - layout.row_fractions[row] * bias_gradient
                if slot < layout.numeric_count:
                    slope_gradient = slope_gradient + layout.knots[row] * value
                    suffix_sum = suffix_sum + value
                    value = suffix_sum
                store(gradient, row * stride + unit, layout.gain[row] * value)
            if slot < layout.numeric_count:
                store(gradient, first_row * stride + unit, slope_gradient)


@routine
def locate_table_entries(layout: Layout, workspace: Workspace, first_slot: int, end_slot: int, sign: float) -> None:
    """Compute the workspace's table offsets and interpolation coefficients for a range of slots in the input block.

    The coefficients are multiplied by `sign`. An unknown category points to row 0 of the table, which is zero. A
    dense slot points to its row of the first matrix, with its value as the coefficient.
    """
    stride = np.int32(layout.strides[0])
    for slot in range(first_slot, end_slot):
        values = offset_pointer(workspace.activations, (slot + 1) * BLOCK_ROWS)
        first_row = np.int32(layout.row_offsets[slot])
        is_dense = slot < layout.dense_count
        table_offsets = offset_pointer(workspace.table_offsets, slot * BLOCK_ROWS)
        lower_coefficients = offset_pointer(workspace.lower_coefficients, slot * BLOCK_ROWS)
        upper_coefficients = offset_pointer(workspace.upper_coefficients, slot * BLOCK_ROWS)
        for row in range(BLOCK_ROWS):
            value = values[row]
            index = np.int32(0) if is_dense else np.int32(value)
            fraction = sign * (value - np.float32(index))
            table_offsets[row] = np.int32(0) if index < 0 else np.int32(np.int32(first_row + index) * stride)
            lower_coefficients[row] = fraction if is_dense else sign - fraction
            upper_coefficients[row] = fraction


@routine
def add_table_entries(
    layout: Layout, weights: Weights, workspace: Workspace, first_slot: int, end_slot: int, row_count: int
) -> None:
    """Add the preactivation terms of a range of slots to `workspace.row_buffer`, after `locate_table_entries`."""
    stride = layout.strides[0]
    group_start = first_slot
    while group_start < end_slot:
        # All slots of a group have the same kind.
        is_dense = group_start < layout.dense_count
        has_knots = not is_dense and group_start < layout.numeric_count
        if is_dense:
            kind_end = layout.dense_count
        elif has_knots:
            kind_end = layout.numeric_count
        else:
            kind_end = end_slot
        group_end = min(group_start + _SLOTS_PER_GROUP, kind_end, end_slot)
        for unit in range(0, stride, VECTOR_WIDTH):
            table = offset_pointer(weights.parameters if is_dense else weights.lookup_table, unit)
            for row in range(row_count):
                preactivations = load(workspace.row_buffer, row * stride + unit)
                for slot in range(group_start, group_end):
                    index = slot * BLOCK_ROWS + row
                    offset = workspace.table_offsets[index]
                    term = workspace.lower_coefficients[index] * load(table, offset)
                    if has_knots:
                        term = term + workspace.upper_coefficients[index] * load(table, offset + stride)
                    preactivations = preactivations + term
                store(workspace.row_buffer, row * stride + unit, preactivations)
        group_start = group_end


@routine
def scatter_table_gradients(layout: Layout, workspace: Workspace, gradient: Pointer, row_count: int) -> None:
    """Add the deltas in `workspace.row_buffer` to the gradient of the table entries that `add_table_entries` read."""
    stride = layout.strides[0]
    for unit in range(0, stride, VECTOR_WIDTH):
        table = offset_pointer(gradient, unit)
        for group_start in range(layout.dense_count, layout.sizes[0], _SLOTS_PER_GROUP):
            for row in range(row_count):
                delta = load(workspace.row_buffer, row * stride + unit)
                for slot in range(group_start, min(group_start + _SLOTS_PER_GROUP, layout.sizes[0])):
                    index = slot * BLOCK_ROWS + row
                    offset = workspace.table_offsets[index]
                    store(table, offset, load(table, offset) + workspace.lower_coefficients[index] * delta)
                    if slot < layout.numeric_count:
                        offset_above = offset + stride
                        store(
                            table, offset_above, load(table, offset_above) + workspace.upper_coefficients[index] * delta
                        )
