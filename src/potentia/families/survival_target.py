"""The columns of a survival family's `y`, which has one row for each row of the sample."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from potentia.families.follow_up import CENSORED, EVENT, FollowUp
from potentia.families.time_grid import TimeGrid, find_pieces


@dataclass(frozen=True)
class SurvivalTarget:
    """Named views of the columns of `y`. Training needs only those of `training_columns`."""

    y: NDArray
    cause_count: int

    @property
    def training_columns(self) -> NDArray:
        """The columns that `split_baselines` returns, and `event_output`. `engine.losses` relies on their order."""
        return self.y[:, : self._baseline_count + 1]

    @property
    def event_output(self) -> NDArray[np.intp]:
        """The output whose cause and interval contain the row's event, or -1."""
        return self.y[:, self._baseline_count].astype(np.intp)

    @property
    def cause(self) -> NDArray:
        """As `FollowUp.cause`."""
        return self.y[:, self._baseline_count + 1]

    @property
    def entry_position(self) -> NDArray:
        """The position of the entry on the `TimeGrid`. It is 0 in all rows unless the entry is delayed."""
        return self.y[:, self._baseline_count + 2]

    @property
    def exit_position(self) -> NDArray:
        return self.y[:, self._baseline_count + 3]

    @property
    def observation_terms(self) -> NDArray:
        """The terms of the model of being under observation, of shape (n_rows, n_terms). See `Survival.censoring`."""
        return self.y[:, self._baseline_count + 4 :]

    def split_baselines(self, dtype: np.dtype) -> NDArray:
        """Return H0 at the exit, at the start of the tie and at the entry, of shape (3, n_causes, n_rows).

        A tied event occurred somewhere between the start of its tie and its exit. For other rows the two are equal.
        """
        columns = np.ascontiguousarray(self.y[:, : self._baseline_count].T, dtype)
        return columns.reshape(3, self.cause_count, -1)

    def compute_total_baselines(self) -> tuple[NDArray, NDArray]:
        """Return the sum over the causes of H0 at the entry and at the exit. A tied event exits midway in its tie."""
        at_exit, at_tie, at_entry = self.split_baselines(self.y.dtype).sum(axis=1)
        return at_entry, (at_tie + at_exit) / 2

    @property
    def _baseline_count(self) -> int:
        return 3 * self.cause_count


def encode_follow_up(grid: TimeGrid, follow_up: FollowUp) -> NDArray[np.float64]:
    """Return `y`, without its observation terms. An event after the last knot is treated as censored."""
    cause = np.where(follow_up.exit <= grid.times[-1], follow_up.cause, CENSORED)
    exit_position = grid.locate_times(follow_up.exit)
    entry_position = np.zeros(len(cause))
    if follow_up.entry is not None:
        entry_position = grid.locate_times(follow_up.entry)

    # A hazard is undefined after the last training event of its cause, so a later event adds nothing to the loss.
    cause_index = cause - EVENT
    has_event = (cause != CENSORED) & (follow_up.exit <= grid.last_event_times[cause_index])
    exit_piece = find_pieces(exit_position)
    event_output = np.where(has_event, cause_index * len(grid.end_knots) + grid.find_intervals(exit_piece), -1)
    is_at_knot = exit_piece % 2 == 0
    tie_position = np.where(has_event & is_at_knot, exit_piece, exit_position)

    baselines = [grid.interpolate_baselines(position).T for position in (exit_position, tie_position, entry_position)]
    return np.column_stack([*baselines, event_output, cause, entry_position, exit_position])
