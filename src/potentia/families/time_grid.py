"""The baseline cumulative hazards H0(t) of a survival family, as functions of a position on its knots.

The knots cut time into *pieces*. Piece 2j is the instant of knot j, at which H0 jumps if events are tied there. Piece
2j + 1 is the time between knots j and j + 1, over which H0 is linear. A *position* is the index of a piece plus the
fraction of it that has passed, so it orders rows as their times do, and can lie before or after a tie.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class TimeGrid:
    """The knots, each cause's H0 at the boundaries of the pieces, and the intervals that the outputs belong to."""

    times: NDArray[np.float64]  # (n_knots,)
    baselines: NDArray[np.float64]  # (n_causes, 2 * n_knots) H0 at the positions 0, 1, 2 and so on
    end_knots: NDArray[np.intp]  # (n_intervals,) The index of the knot that ends each interval.

    @cached_property
    def edges(self) -> NDArray[np.float64]:
        """The edges of the intervals on each cause's H0, of shape (n_causes, n_intervals + 1)."""
        return self.baselines[:, np.append(0, 2 * self.end_knots + 1)]

    @cached_property
    def last_event_times(self) -> NDArray[np.float64]:
        """For each cause, the knot from which its H0 is constant."""
        at_knots = self.baselines[:, 1::2]
        return self.times[np.argmax(at_knots == at_knots[:, -1:], axis=1)]

    def locate_times(self, times: NDArray) -> NDArray[np.float64]:
        """Return the position just after each of `times`. A time beyond the last knot gets that knot's position."""
        knots = np.searchsorted(self.times, times, "right") - 1
        lengths = np.append(np.diff(self.times), np.inf)
        return 2 * knots + 1 + (times - self.times[knots]) / lengths[knots]

    def interpolate_baselines(self, positions: NDArray) -> NDArray[np.float64]:
        """Return H0 at `positions`, of shape (n_causes, n_positions)."""
        pieces = positions.astype(np.intp)
        increments = np.diff(self.baselines, append=self.baselines[:, -1:])
        return self.baselines[:, pieces] + increments[:, pieces] * (positions - pieces)

    def split_steps(self, positions: NDArray) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.intp]]:
        """Cut the pieces at `positions`, and end at the last of those.

        Return the steps' boundaries, their increments of H0 of shape (n_causes, n_steps), and each step's piece.
        """
        boundaries = np.union1d(np.arange(positions.max(initial=0)), positions)
        increments = np.maximum(np.diff(self.interpolate_baselines(boundaries)), 0)
        return boundaries, increments, boundaries[:-1].astype(np.intp)

    def find_intervals(self, pieces: NDArray[np.intp]) -> NDArray[np.intp]:
        """Return the index of the interval that contains each of `pieces`."""
        return np.searchsorted(self.end_knots, find_knots(pieces))

    def compute_time_at_risk(self, start: NDArray, end: NDArray) -> NDArray:
        """Return the length of (start, end] in each interval, of shape (n_causes * n_intervals, n_rows).

        `start` and `end` are values of H0, of shape (n_causes, n_rows). The result has their dtype.
        """
        edges = self.edges.astype(end.dtype)[:, :, np.newaxis]
        lengths = np.minimum(end[:, np.newaxis], edges[:, 1:])
        lengths -= np.maximum(start[:, np.newaxis], edges[:, :-1])
        np.maximum(lengths, 0, out=lengths)
        return lengths.reshape(len(edges) * len(self.end_knots), -1)


def find_pieces(positions: NDArray) -> NDArray[np.intp]:
    """Return the piece that ends at each of `positions`, or else contains it."""
    return np.ceil(positions).astype(np.intp) - 1


def find_knots(pieces: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return the index of the knot at which each of `pieces` ends."""
    return (pieces + 1) // 2
