"""Predictions against what was observed, in bins of the predictions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia.data.design import Design

_OBSERVATIONS_PER_BIN = 40
_MAX_BINS = 10


def split_calibration_bins(predicted: NDArray, frequencies: NDArray) -> list[NDArray[np.intp]]:
    """Return the rows of each bin, from the lowest predictions up. The bins have about equally many observations."""
    order = np.argsort(predicted)
    observation_count = frequencies.sum()
    bin_count = int(np.clip(observation_count // _OBSERVATIONS_PER_BIN, 1, _MAX_BINS))
    midpoints = np.cumsum(frequencies[order]) - frequencies[order] / 2
    boundaries = np.searchsorted(midpoints, np.arange(1, bin_count) * observation_count / bin_count)
    return [rows for rows in np.split(order, boundaries) if len(rows)]


def build_calibration_table(
    predicted: NDArray, observed: NDArray, design: Design, outcomes: Sequence[str]
) -> pd.DataFrame:
    """`predicted` and `observed` have shape (n_outcomes, n_rows)."""
    records = []
    for outcome, predictions, observations in zip(outcomes, predicted, observed, strict=True):
        for rows in split_calibration_bins(predictions, design.row_frequencies):
            means = np.average([predictions[rows], observations[rows]], axis=1, weights=design.row_weights[rows])
            records.append((outcome, *means, int(design.row_frequencies[rows].sum())))
    return pd.DataFrame(records, columns=["outcome", "predicted", "observed", "rows"])
