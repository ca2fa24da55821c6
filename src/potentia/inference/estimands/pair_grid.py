"""What a pair of inputs does, as a small table that a plot can draw."""

import numpy as np
from numpy.typing import NDArray

from potentia.families.base import TINY
from potentia.inference import config
from potentia.inference.cross_fit import CrossFit

_BIN_COUNT = 5


def compute_pair_grid(cross_fit: CrossFit, columns: tuple[int, int], outcome: int) -> dict[str, NDArray]:
    """Return, in each cell of the two inputs, the mean outcome less its prediction at their typical values."""
    sample = cross_fit.sample
    scale = cross_fit.response_scale
    first, second = (
        cross_fit.inputs[column].assign_bins(sample.get_observed(column), _BIN_COUNT) for column in columns
    )
    typical = {
        column: np.full(len(sample), bins.typical_value) for column, bins in zip(columns, (first, second), strict=True)
    }
    differences = (scale.observed - scale.transform(cross_fit.predict(typical, scale.model)))[outcome]
    differences = differences - np.average(differences, weights=sample.weights)

    first_count = len(first.points.values)
    second_count = len(second.points.values)
    is_binned = (first.codes >= 0) & (second.codes >= 0)
    cells = (first.codes * second_count + second.codes)[is_binned]

    def sum_by_cell(values: NDArray) -> NDArray[np.float64]:
        return np.bincount(cells, values[is_binned], first_count * second_count)

    counts = sum_by_cell(sample.design.row_frequencies)
    means = sum_by_cell(sample.weights * differences) / (sum_by_cell(sample.weights) + TINY)
    return {
        "first_value": np.repeat(first.points.values, second_count),
        "first_label": np.repeat(first.points.labels, second_count),
        "second_value": np.tile(second.points.values, first_count),
        "second_label": np.tile(second.points.labels, first_count),
        "effect": np.where(counts >= config.MIN_ROWS, means, np.nan),
        "rows": counts,
    }
