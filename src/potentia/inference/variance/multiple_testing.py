"""Combinations and adjustments of p-values. NaN stands for a test that could not be made."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray


def combine_p_values(p_values: ArrayLike, weights: Sequence[float] | None = None) -> float:
    """Return the p-value that all null hypotheses hold, by the weighted Simes rule (Benjamini and Hochberg, 1997)."""
    p_values = np.ravel(p_values).astype(np.float64)
    is_made = ~np.isnan(p_values)
    if not is_made.any():
        return np.nan
    test_weights = (np.ones(len(p_values)) if weights is None else np.array(weights))[is_made]
    order = np.argsort(p_values[is_made])
    return float((p_values[is_made][order] * test_weights.sum() / np.cumsum(test_weights[order])).min())


def compute_q_values(p_values: ArrayLike) -> NDArray[np.float64]:
    """Return Benjamini and Hochberg's (1995) adjustment over the tests that were made."""
    from scipy.stats import false_discovery_control  # `scipy.stats` is slow to import.

    q_values = np.array(p_values, np.float64)
    is_made = ~np.isnan(q_values)
    q_values[is_made] = false_discovery_control(np.clip(q_values[is_made], 0, 1))
    return q_values
