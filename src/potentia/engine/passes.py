"""The forward pass and the backward pass over one block of at most `BLOCK_ROWS` rows."""

import numpy as np

from potentia.engine.activations import apply_activation, multiply_by_derivative
from potentia.engine.compiling import routine
from potentia.engine.layout import Layout, Weights, Workspace
from potentia.engine.lookup import add_table_entries, locate_table_entries, scatter_table_gradients
from potentia.engine.simd import VECTOR_WIDTH, Pointer, broadcast, offset_pointer, store
from potentia.engine.tiles import (
    BLOCK_ROWS,
    TILE_WIDTH,
    DotProductSpec,
    MatmulSpec,
    add_dot_products,
    multiply_matrices,
    transpose_matrix,
)

# Numba types a Python number as a literal, and would compile each routine that receives one a second time.
FIRST_HIDDEN_LAYER = np.intp(1)
_POSITIVE_SIGN = np.float32(1)
_CONTIGUOUS_STRIDE = np.intp(1)
_BLOCK_STRIDE = np.intp(BLOCK_ROWS)
_FALSE = np.intp(0)
_TRUE = np.intp(1)


@routine
def round_up_to_tile(row_count: int) -> int:
    """Round `row_count` up to a multiple of `TILE_WIDTH`."""
    return (row_count + TILE_WIDTH - 1) // TILE_WIDTH * TILE_WIDTH


@routine
def get_layer_block(layout: Layout, blocks: Pointer, layer: int) -> Pointer:
    """Return the block of `layer` in `blocks` (a workspace's activations or deltas), after its bias unit."""
    return offset_pointer(blocks, layout.block_offsets[layer] + BLOCK_ROWS)


@routine
def fill_zeros(values: Pointer, count: int) -> None:
    """Set the first `count` values to zero. `count` is a multiple of `VECTOR_WIDTH`."""
    for index in range(0, count, VECTOR_WIDTH):
        store(values, index, broadcast(0))


@routine
def transpose_buffer_to_block(layout: Layout, workspace: Workspace, row_count: int) -> None:
    """Copy the preactivations in `workspace.row_buffer` into the first hidden layer's block."""
    block = offset_pointer(workspace.activations, layout.block_offsets[1] + BLOCK_ROWS)
    padded_row_count = round_up_to_tile(row_count)
    transpose_matrix(
        block, _BLOCK_STRIDE, workspace.row_buffer, workspace.buffer_row_offsets, padded_row_count, layout.sizes[1]
    )


@routine
def transpose_block_to_buffer(
    layout: Layout, workspace: Workspace, blocks: Pointer, layer: int, row_count: int
) -> None:
    """Copy the block of `layer` in `blocks` into `workspace.row_buffer`, in row-major order."""
    stride = layout.strides[layer - 1]
    block = get_layer_block(layout, blocks, layer)
    transpose_matrix(workspace.row_buffer, stride, block, workspace.unit_offsets, stride, row_count)


@routine
def gather_rows(layout: Layout, workspace: Workspace, encoded: Pointer, rows: Pointer, row_count: int) -> None:
    """Copy `rows` of the encoded table into the input block. A partial block is padded by repeating its last row."""
    slot_count = layout.sizes[0]
    for row in range(BLOCK_ROWS):
        workspace.input_row_offsets[row] = rows[min(row, row_count - 1)] * slot_count
    input_block = offset_pointer(workspace.activations, BLOCK_ROWS)
    padded_row_count = round_up_to_tile(row_count)
    transpose_matrix(input_block, _BLOCK_STRIDE, encoded, workspace.input_row_offsets, padded_row_count, slot_count)


@routine
def compute_first_preactivations(layout: Layout, weights: Weights, workspace: Workspace, row_count: int) -> None:
    """Compute the first hidden layer's preactivations from the input block."""
    slot_count = layout.sizes[0]
    stride = layout.strides[0]
    has_lookup_slots = np.intp(slot_count > layout.dense_count)
    if has_lookup_slots:
        fill_zeros(workspace.row_buffer, row_count * stride)
        locate_table_entries(layout, workspace, layout.dense_count, slot_count, _POSITIVE_SIGN)
        add_table_entries(layout, weights, workspace, layout.dense_count, slot_count, row_count)
        transpose_buffer_to_block(layout, workspace, row_count)
    # The biases and the dense slots.
    spec = MatmulSpec(
        height=layout.sizes[1],
        depth=layout.dense_count + 1,
        width=round_up_to_tile(row_count),
        left_row_stride=_CONTIGUOUS_STRIDE,
        left_column_stride=stride,
        row_stride=_BLOCK_STRIDE,
        accumulate=has_lookup_slots,
    )
    hidden_block = offset_pointer(workspace.activations, layout.block_offsets[1] + BLOCK_ROWS)
    multiply_matrices(hidden_block, weights.parameters, workspace.activations, spec)


@routine
def run_forward_pass(layout: Layout, weights: Weights, workspace: Workspace, row_count: int) -> None:
    """Compute all later blocks of `workspace.activations` from the first hidden layer's preactivations."""
    padded_row_count = round_up_to_tile(row_count)
    for layer in range(1, layout.depth):
        block = get_layer_block(layout, workspace.activations, layer)
        apply_activation(block, layout.sizes[layer], padded_row_count, layout.activation)
        matrix = offset_pointer(weights.parameters, layout.matrix_offsets[layer])
        block_with_bias = offset_pointer(workspace.activations, layout.block_offsets[layer])
        spec = MatmulSpec(
            height=layout.sizes[layer + 1],
            depth=layout.sizes[layer] + 1,
            width=padded_row_count,
            left_row_stride=_CONTIGUOUS_STRIDE,
            left_column_stride=layout.strides[layer],
            row_stride=_BLOCK_STRIDE,
            accumulate=_FALSE,
        )
        multiply_matrices(get_layer_block(layout, workspace.activations, layer + 1), matrix, block_with_bias, spec)


@routine
def run_backward_pass(layout: Layout, weights: Weights, workspace: Workspace, row_count: int) -> None:
    """Compute the hidden layers' blocks of `workspace.deltas` from the output layer's."""
    padded_row_count = round_up_to_tile(row_count)
    for layer in range(layout.depth - 1, 0, -1):
        stride = layout.strides[layer]
        deltas = get_layer_block(layout, workspace.deltas, layer)
        matrix_without_biases = offset_pointer(weights.parameters, layout.matrix_offsets[layer] + stride)
        spec = MatmulSpec(
            height=layout.sizes[layer],
            depth=layout.sizes[layer + 1],
            width=padded_row_count,
            left_row_stride=stride,
            left_column_stride=_CONTIGUOUS_STRIDE,
            row_stride=_BLOCK_STRIDE,
            accumulate=_FALSE,
        )
        multiply_matrices(deltas, matrix_without_biases, get_layer_block(layout, workspace.deltas, layer + 1), spec)
        activations = get_layer_block(layout, workspace.activations, layer)
        multiply_by_derivative(deltas, activations, layout.sizes[layer], padded_row_count, layout.activation)


@routine
def accumulate_gradients(layout: Layout, workspace: Workspace, gradient: Pointer, row_count: int) -> None:
    """Add the block's gradient of every matrix to `gradient`.

    For knot and level slots this is the gradient of the lookup table. `backpropagate_lookup_table` converts it.
    """
    for layer in range(layout.depth):
        source_count = 1 + (layout.sizes[layer] if layer else layout.dense_count)
        target_count = layout.sizes[layer + 1]
        matrix_gradient = offset_pointer(gradient, layout.matrix_offsets[layer])
        sources = offset_pointer(workspace.activations, layout.block_offsets[layer])
        has_lookup_slots = layer == 0 and layout.sizes[0] > layout.dense_count
        targets_fill_tiles = target_count % TILE_WIDTH == 0
        if has_lookup_slots or targets_fill_tiles:
            transpose_block_to_buffer(layout, workspace, workspace.deltas, layer + 1, row_count)
        if has_lookup_slots:
            scatter_table_gradients(layout, workspace, gradient, row_count)
        if targets_fill_tiles:
            # Vectorizing over the targets avoids the horizontal sums of `add_dot_products`.
            matmul_spec = MatmulSpec(
                height=source_count,
                depth=row_count,
                width=target_count,
                left_row_stride=_BLOCK_STRIDE,
                left_column_stride=_CONTIGUOUS_STRIDE,
                row_stride=target_count,
                accumulate=_TRUE,
            )
            multiply_matrices(matrix_gradient, sources, workspace.row_buffer, matmul_spec)
        else:
            dot_spec = DotProductSpec(source_count, target_count, layout.strides[layer], round_up_to_tile(row_count))
            add_dot_products(matrix_gradient, sources, get_layer_block(layout, workspace.deltas, layer + 1), dot_spec)
