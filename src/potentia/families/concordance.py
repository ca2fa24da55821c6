"""Weighted rank statistics: the AUC and Harrell's concordance.

`weights` has shape (n_rows,), or (n_draws, n_rows) for one result per draw. All draws share each sort.
"""

import numpy as np
from numpy.typing import NDArray


def compute_auc(is_case: NDArray[np.bool_], scores: NDArray, weights: NDArray) -> NDArray[np.float64]:
    """Return the fraction of case-control pairs in which the case has the higher score. A tie counts half."""
    cases = np.flatnonzero(is_case)
    controls = np.flatnonzero(~is_case)
    concordant_weight = _sum_concordant_pairs(scores, cases, controls, weights, -np.inf)
    return concordant_weight / ((weights @ is_case) * (weights @ ~is_case))


def compute_concordance(
    time: NDArray, event: NDArray[np.bool_], risk: NDArray, weights: NDArray, entry: NDArray | None = None
) -> NDArray[np.float64]:
    """Return Harrell's C: the fraction of comparable pairs in which the row with the earlier event has higher `risk`.

    A pair is comparable if one row is known to have had its event first. A row that is censored at the time of an event
    has outlived it. A tie in `risk` counts half. Without any comparable pair, the result is NaN. A row is
    comparable only with events after its `entry`.
    """
    if entry is not None and entry.any():
        # A copy that is censored at the row's entry, and has a negative weight, cancels its pairs up to that time.
        is_delayed = entry > 0
        time = np.append(time, entry[is_delayed])
        event = np.append(event, np.zeros(is_delayed.sum(), bool))
        risk = np.append(risk, risk[is_delayed])
        weights = np.concatenate([weights, -weights[..., is_delayed]], axis=-1)

    # An event is comparable with exactly the rows that have a lower exit rank.
    time_ranks = _compute_dense_ranks(-time.astype(np.float64))
    exit_ranks = _compute_dense_ranks(2 * time_ranks + event)
    risk_ranks = _compute_dense_ranks(risk)
    events = np.flatnonzero(event)
    all_rows = np.arange(len(time))
    comparable_weight = _sum_concordant_pairs(exit_ranks, events, all_rows, weights, 0, tie_weight=0)

    # Each pair is counted at the highest bit in which its exit ranks differ. The bits above it define a stratum.
    concordant_weight = np.zeros(weights.shape[:-1])
    for bit in range(int(exit_ranks.max()).bit_length()):
        has_bit = ((exit_ranks >> bit) & 1).astype(bool)
        stratum_offsets = (exit_ranks >> (bit + 1)) * len(time)
        cases = np.flatnonzero(has_bit & event)
        controls = np.flatnonzero(~has_bit)
        keys = stratum_offsets + risk_ranks
        concordant_weight += _sum_concordant_pairs(keys, cases, controls, weights, stratum_offsets[cases])
    return concordant_weight / np.where(comparable_weight > 0, comparable_weight, np.nan)


def _compute_dense_ranks(values: NDArray) -> NDArray[np.intp]:
    return np.unique(values, return_inverse=True)[1]


def _sum_concordant_pairs(
    keys: NDArray,
    cases: NDArray[np.intp],
    controls: NDArray[np.intp],
    weights: NDArray,
    min_keys: NDArray | float,
    tie_weight: float = 0.5,
) -> NDArray[np.float64]:
    """Sum the weight products of the pairs whose control has a key from the case's `min_keys` up to the case's key."""
    controls = controls[np.argsort(keys[controls])]
    control_keys = keys[controls]
    cumulative_weights = np.zeros((*weights.shape[:-1], len(controls) + 1))
    np.cumsum(weights.take(controls, axis=-1), axis=-1, out=cumulative_weights[..., 1:])
    excluded = cumulative_weights.take(np.searchsorted(control_keys, np.atleast_1d(min_keys)), axis=-1)
    below = cumulative_weights.take(np.searchsorted(control_keys, keys[cases], "left"), axis=-1)
    below_or_tied = cumulative_weights.take(np.searchsorted(control_keys, keys[cases], "right"), axis=-1)
    return np.vecdot(weights.take(cases, axis=-1), below - excluded + tie_weight * (below_or_tied - below))
