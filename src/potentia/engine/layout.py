"""The memory layout of a network in the flat arrays that the kernels work on.

The encoded table has one *slot* (column) per value that the first layer reads. There are three kinds, in this order:

- A dense slot holds a value that multiplies one row of weights.
- A knot slot holds a position between two knots: 3.25 is a quarter of the way from knot 3 to knot 4.
- A level slot holds the index of a category, or -1 for an unknown category.

A *feature* is a row of weights in the first matrix. A knot slot has one feature for its linear term, and one for the
ramp between each pair of adjacent knots. A level slot has one feature per level. Every layer's matrix has shape
(1 + fan_in, fan_out), with the biases in its first row.

The kernels process `BLOCK_ROWS` table rows at a time, and store each layer's values as a *block*: see `tiles`.
"""

import mmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from potentia.engine.simd import VECTOR_WIDTH
from potentia.engine.tiles import BLOCK_ROWS

ACTIVATIONS = ("identity", "relu", "tanh", "logistic")
IDENTITY, RELU, TANH, LOGISTIC = range(len(ACTIVATIONS))
_FLOAT32_BYTES = 4
_CACHE_LINE_BYTES = 64
# malloc would retain the large arrays that each thread frees, which doubles the memory of a fit on a wide table.
_MIN_MMAP_COUNT = 1 << 18


class Layout(NamedTuple):
    """The architecture and offsets that all members of an ensemble share."""

    activation: int  # Index into `ACTIVATIONS`.
    loss: int  # Index into `losses.LOSSES`.
    depth: int  # Number of weight matrices.
    dense_count: int  # Number of dense slots.
    numeric_count: int  # Number of dense slots plus knot slots.
    sizes: NDArray[np.int64]  # (depth + 1,) number of slots, then of units in each layer
    strides: NDArray[np.int64]  # (depth,) row stride of each matrix
    matrix_offsets: NDArray[np.int64]  # (depth + 1,) offset of each matrix in the parameters, then their total size
    block_offsets: NDArray[np.int64]  # (depth + 2,) offset of each layer's block, which begins with a bias unit of ones
    row_offsets: NDArray[np.int64]  # (slots + 1,) first row of each slot in the first matrix
    # The next three have shape (1 + features,): the arrays of `network.Basis`, after a zero for the bias row.
    knots: NDArray[np.float32]
    gain: NDArray[np.float32]
    row_fractions: NDArray[np.float32]
    loss_constants: NDArray[np.float32]  # See `losses`.


class Weights(NamedTuple):
    """The arrays of one member."""

    parameters: NDArray[np.float32]  # All weight matrices, at `Layout.matrix_offsets`.
    lookup_table: NDArray[np.float32]  # The first-layer preactivation term of each knot and level. Row 0 stays zero.


class Workspace(NamedTuple):
    """One thread's scratch arrays for one block of rows."""

    activations: NDArray[np.float32]  # One block per layer, from the inputs to the outputs.
    deltas: NDArray[np.float32]  # One block per layer: the gradient of the loss with respect to its preactivations.
    row_buffer: NDArray[np.float32]  # (BLOCK_ROWS, stride) one layer's preactivations or deltas, in row-major order
    table_offsets: NDArray[np.int32]  # (slots, BLOCK_ROWS) offset of the lookup table's row for each input value
    lower_coefficients: NDArray[np.float32]  # (slots, BLOCK_ROWS) interpolation coefficient of that row
    upper_coefficients: NDArray[np.float32]  # (slots, BLOCK_ROWS) interpolation coefficient of the next row
    input_row_offsets: NDArray[np.int64]  # (BLOCK_ROWS,) offset of each of the block's rows in the encoded table
    buffer_row_offsets: NDArray[np.int64]  # (BLOCK_ROWS,) offset of each row in `row_buffer`, for the first layer
    unit_offsets: NDArray[np.int64]  # (max stride,) offset of each unit in a block


def round_up_to_width(count: int) -> int:
    """Round `count` up to a multiple of `VECTOR_WIDTH`."""
    return (count + VECTOR_WIDTH - 1) // VECTOR_WIDTH * VECTOR_WIDTH


def allocate_aligned(count: int) -> NDArray[np.float32]:
    """Return `count` zeros aligned to a cache line, so that no vector spans two cache lines."""
    if count >= _MIN_MMAP_COUNT:
        pages = mmap.mmap(-1, _FLOAT32_BYTES * int(count), access=mmap.ACCESS_COPY)
        return np.frombuffer(pages, np.float32)
    buffer = np.zeros(count + _CACHE_LINE_BYTES // _FLOAT32_BYTES, np.float32)
    padding_bytes = -buffer.ctypes.data % _CACHE_LINE_BYTES
    start = padding_bytes // _FLOAT32_BYTES
    return buffer[start : start + count]


def copy_aligned(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return a copy of the vector `values` that is aligned to a cache line."""
    copy = allocate_aligned(len(values))
    copy[:] = values
    return copy


def allocate_workspace(layout: Layout) -> Workspace:
    """Return a workspace for networks with `layout`, with the bias units set to one."""
    first_stride = int(layout.strides[0])
    max_stride = int(layout.strides.max())
    input_value_count = int(layout.sizes[0]) * BLOCK_ROWS
    activations = allocate_aligned(layout.block_offsets[-1])
    bias_units = layout.block_offsets[:-1] // BLOCK_ROWS
    activations.reshape(-1, BLOCK_ROWS)[bias_units] = 1
    return Workspace(
        activations=activations,
        deltas=allocate_aligned(len(activations)),
        row_buffer=allocate_aligned(BLOCK_ROWS * max_stride),
        table_offsets=np.zeros(input_value_count, np.int32),
        lower_coefficients=allocate_aligned(input_value_count),
        upper_coefficients=allocate_aligned(input_value_count),
        input_row_offsets=np.zeros(BLOCK_ROWS, np.int64),
        buffer_row_offsets=np.arange(0, BLOCK_ROWS * first_stride, first_stride, dtype=np.int64),
        unit_offsets=np.arange(0, max_stride * BLOCK_ROWS, BLOCK_ROWS, dtype=np.int64),
    )
