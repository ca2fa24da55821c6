"""Activation functions and their derivatives, on SIMD vectors."""

from potentia.engine.compiling import routine
from potentia.engine.layout import LOGISTIC, RELU, TANH
from potentia.engine.simd import VECTOR_WIDTH, Pointer, Vector, load, store, where_less
from potentia.engine.tiles import BLOCK_ROWS

# The rational approximation in `tanh` is closest to 1 here. With this clipping its error is below 1e-5 everywhere.
_MAX_TANH_ARGUMENT = 6.29


@routine
def tanh(x: Vector) -> Vector:
    """Approximate tanh by nine terms of Lambert's continued fraction. The math library's tanh does not vectorize."""
    x = where_less(_MAX_TANH_ARGUMENT, x, _MAX_TANH_ARGUMENT, x)
    x = where_less(x, -_MAX_TANH_ARGUMENT, -_MAX_TANH_ARGUMENT, x)
    square = x * x
    numerator = (((square + 990.0) * square + 135135.0) * square + 4729725.0) * square + 34459425.0
    denominator = (((45.0 * square + 13860.0) * square + 945945.0) * square + 16216200.0) * square + 34459425.0
    return x * numerator / denominator


@routine
def logistic(x: Vector) -> Vector:
    """Return 1 / (1 + exp(-x))."""
    return 0.5 * tanh(0.5 * x) + 0.5


@routine
def apply_activation(block: Pointer, unit_count: int, row_count: int, activation: int) -> None:
    """Replace the preactivations in `block` by their activations."""
    for row in range(0, row_count, VECTOR_WIDTH):
        for unit in range(unit_count):
            value = load(block, unit * BLOCK_ROWS + row)
            if activation == RELU:
                # Selecting between zero and `value` would compile to a masked store, which is slow on AMD processors.
                value = value - where_less(value, 0, value, 0)
            elif activation == TANH:
                value = tanh(value)
            elif activation == LOGISTIC:
                value = logistic(value)
            store(block, unit * BLOCK_ROWS + row, value)


@routine
def multiply_by_derivative(deltas: Pointer, block: Pointer, unit_count: int, row_count: int, activation: int) -> None:
    """Multiply `deltas` in place by the activation's derivative, computed from the activations in `block`."""
    for row in range(0, row_count, VECTOR_WIDTH):
        for unit in range(unit_count):
            delta = load(deltas, unit * BLOCK_ROWS + row)
            value = load(block, unit * BLOCK_ROWS + row)
            if activation == RELU:
                delta = delta * where_less(0, value, 1, 0)
            elif activation == TANH:
                delta = delta * (1 - value * value)
            elif activation == LOGISTIC:
                delta = delta * (value - value * value)
            store(deltas, unit * BLOCK_ROWS + row, delta)
