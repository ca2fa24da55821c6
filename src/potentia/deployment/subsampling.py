"""The rows from which histograms and quantiles are estimated, and their sampling design."""

import numpy as np
from numpy.typing import NDArray

from potentia.data.design import Design
from potentia.data.sample import Sample

# Bin fractions and quantiles are precise enough with this many rows.
_MAX_ROWS = 30_000


def draw_subsample(row_count: int) -> NDArray[np.intp]:
    """Return the ascending indices of all rows, or of a reproducible random subset of `_MAX_ROWS`."""
    if row_count <= _MAX_ROWS:
        return np.arange(row_count)
    return np.sort(np.random.default_rng(0).choice(row_count, _MAX_ROWS, replace=False))


def build_sampling_design(sample: Sample, rows: NDArray[np.intp]) -> Design:
    """Return the design of `rows` with sampling weights only. The weights of `sample.design` include the exposure."""
    weight_factors = 1.0 if sample.exposure is None else 1 / sample.exposure[rows]
    return sample.design.take(rows, weight_factors)
