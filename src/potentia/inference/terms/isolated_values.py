"""Values of a numeric input that lie far from the rest, such as the code 99 beside a scale from 1 to 5."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from potentia.inference import config

# More isolated values than this on one side form one range.
_MAX_SEPARATE_VALUES = 3
_RANK_QUANTILES = np.linspace(0, 1, 11)


@dataclass(frozen=True)
class IsolatedRange:
    """One isolated value, or several on the same side."""

    low: float
    high: float
    #: Quantiles of its values, if it is a second mode with enough rows for terms of its own. Otherwise empty.
    quantiles: NDArray[np.float64]

    def contains(self, values: NDArray) -> NDArray[np.bool_]:
        return (values >= self.low) & (values <= self.high)

    def evaluate_within(self, values: NDArray) -> NDArray[np.float64]:
        """Return the value, the rank and its square inside the range. It can confound there as anywhere else."""
        if not len(self.quantiles):
            return np.zeros((0, len(values)))
        is_inside = self.contains(values)
        ranks = np.interp(values[is_inside], self.quantiles, _RANK_QUANTILES) - 0.5
        terms = np.zeros((3, len(values)))
        terms[:, is_inside] = [(values[is_inside] - self.low) / (self.high - self.low) - 0.5, ranks, ranks**2]
        return terms


def split_isolated_values(distinct: NDArray, counts: NDArray) -> tuple[slice, list[IsolatedRange]]:
    """Return the slice of the sorted `distinct` values that are regular, and the ranges of the others."""
    start, stop = _find_regular_values(distinct, counts)
    ranges = [*_group_values(distinct[:start], counts[:start]), *_group_values(distinct[stop:], counts[stop:])]
    return slice(start, stop), ranges


def _find_regular_values(distinct: NDArray, counts: NDArray) -> tuple[int, int]:
    """Grow a run from the central values until it meets a gap as wide as itself. Return its start and stop."""
    cumulative_fractions = np.cumsum(counts) / counts.sum()
    central_fractions = [config.MAX_ISOLATED_FRACTION, 1 - config.MAX_ISOLATED_FRACTION]
    first, last = np.searchsorted(cumulative_fractions, central_fractions).tolist()
    halves = distinct / 2  # Differences of the values themselves could overflow.
    gaps = np.diff(halves)
    if len(distinct) < 3 or gaps.max() < halves[last] - halves[first]:
        return 0, len(distinct)
    if first == last:  # One value has most rows, so the run starts from the central distinct values.
        first = min(first, int(len(distinct) * central_fractions[0]))
        last = max(last, int((len(distinct) - 1) * central_fractions[1]))
    while True:
        spacing = np.median(gaps[first : max(last, first + 1)])
        wide_gaps = np.flatnonzero(gaps >= max(halves[last] - halves[first], config.MIN_GAP_SPACINGS * spacing))
        new_first = int(wide_gaps[wide_gaps < first].max(initial=-1)) + 1
        new_last = int(wide_gaps[wide_gaps >= last].min(initial=len(gaps)))
        if (new_first, new_last) == (first, last):
            return (first, last + 1) if first < last else (0, len(distinct))
        first = new_first
        last = new_last


def _group_values(distinct: NDArray, counts: NDArray) -> list[IsolatedRange]:
    no_quantiles = np.zeros(0)
    if not len(distinct):
        return []
    if len(distinct) <= _MAX_SEPARATE_VALUES and counts.max() >= config.MIN_ROWS:
        return [IsolatedRange(value, value, no_quantiles) for value in distinct.tolist()]
    quantiles = no_quantiles
    if counts.sum() >= len(_RANK_QUANTILES):
        quantiles = np.quantile(distinct, _RANK_QUANTILES, weights=counts, method="inverted_cdf")
    return [IsolatedRange(float(distinct[0]), float(distinct[-1]), quantiles)]
