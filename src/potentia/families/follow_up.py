"""The periods in which rows are at risk of an event, and sums over their risk sets."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from potentia.families.base import TINY

CENSORED, EVENT, COMPETING_EVENT = range(3)


class FollowUp(NamedTuple):
    """The period (entry, exit] in which each row is at risk, and how it ends."""

    entry: NDArray[np.float64] | None  # None if all rows are at risk from the time origin.
    exit: NDArray[np.float64]
    cause: NDArray[np.int8]  # 0 if censored, 1 for the event of interest, and 2 for any competing event.

    @property
    def causes(self) -> range:
        """The codes of the kinds of event that occur."""
        return range(EVENT, int(self.cause.max()) + 1)

    def find_at_risk(self, time: float) -> NDArray[np.bool_]:
        """Return a mask of the rows that are at risk at `time`. At time 0, those are the rows that start there."""
        if self.entry is None:
            return time <= self.exit
        return ((self.entry < time) | (self.entry == 0)) & (time <= self.exit)

    def take(self, rows: NDArray) -> FollowUp:
        """Return the follow-up of the subset `rows`."""
        entry = None if self.entry is None else self.entry[rows]
        return FollowUp(entry, self.exit[rows], self.cause[rows])


class RiskSets:
    """The rows that are at risk at each distinct exit time, which are those with entry < time <= exit."""

    def __init__(self, follow_up: FollowUp) -> None:
        self.times, self.exit_ranks = np.unique(follow_up.exit, return_inverse=True)
        # The number of `times` that are over when each row enters.
        self._entry_ranks = None
        if follow_up.entry is not None:
            self._entry_ranks = np.searchsorted(self.times, follow_up.entry, "right")

    def sum_exits(self, values: NDArray) -> NDArray[np.float64]:
        """Return, for each of `times`, the sum of `values` over the rows that exit at it."""
        return np.bincount(self.exit_ranks, values).astype(np.float64, copy=False)

    def sum_at_risk(self, values: NDArray) -> NDArray[np.float64]:
        """Return, for each of `times`, the sum of the non-negative `values` over its risk set. Never 0."""
        exit_sums = self.sum_exits(values)
        changes = exit_sums.copy()
        if self._entry_ranks is not None:
            changes[:-1] -= np.bincount(self._entry_ranks, values, len(self.times))[1:]
        # The rows that exit at a time are at risk at it, which bounds the rounding error of the subtraction.
        return np.maximum(np.cumsum(changes[::-1])[::-1], exit_sums) + TINY

    def sum_over_follow_up(self, increments: NDArray) -> NDArray[np.float64]:
        """Return, for each row, the sum of `increments` over those of `times` at which it is at risk."""
        totals = np.append(0, np.cumsum(increments))
        if self._entry_ranks is None:
            return totals[self.exit_ranks + 1]
        return totals[self.exit_ranks + 1] - totals[self._entry_ranks]

    def sum_until(self, increments: NDArray, times: NDArray, *, inclusive: bool) -> NDArray[np.float64]:
        """Return the step function that jumps by `increments`, at `times` or just before them."""
        ranks = np.searchsorted(self.times, times, "right" if inclusive else "left")
        return np.append(0, np.cumsum(increments))[ranks]
