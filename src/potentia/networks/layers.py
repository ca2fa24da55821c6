"""The measures of a single layer."""

from numpy.typing import ArrayLike, NDArray

from potentia import measures
from potentia.arrays import convert_to_numpy

LAYER_MEASURES = ("potentiality", "entropy")


def measure_matrix(weights: ArrayLike) -> dict[str, NDArray]:
    """Return the `LAYER_MEASURES` of a matrix, or of each in a stack.

    The synchronic potentiality is divided by the number of weights, so that layers of any size are comparable.
    """
    matrix = convert_to_numpy(weights)
    weight_count = matrix.shape[-2] * matrix.shape[-1]
    return {
        "potentiality": measures.synchronic_potentiality(matrix) / weight_count,
        "entropy": measures.entropy(matrix),
    }
