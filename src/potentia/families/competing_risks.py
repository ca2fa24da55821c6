"""The survival family with a competing event, which prevents the event of interest."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from potentia.families.base import compute_bounded_exp
from potentia.families.survival import Survival

# Rows times steps in one chunk, whose arrays stay in the processor's cache.
_CHUNK_CELLS = 1 << 15


class _Steps(NamedTuple):
    """Periods in which both hazards are constant. Lengths are values of H0, of shape (n_steps, len(outputs))."""

    outputs: NDArray[np.intp]  # Those of the intervals that the steps reach, for the event and then its competitor.
    lengths: NDArray[np.float64]
    cumulative_lengths: NDArray[np.float64]
    last_steps: NDArray[np.intp]  # For each requested time, the last step that has ended by it.


@dataclass(frozen=True)
class CompetingRisks(Survival):
    """Two cause-specific hazards. The response is the cumulative incidence of the event of interest by `horizon`."""

    #: As `baseline_before` and `baseline_after`, for the competing event.
    competing_before: tuple[float, ...] = ()
    competing_after: tuple[float, ...] = ()

    name = "competing_risks"
    terminology = replace(
        Survival.terminology,
        regression="cause-specific Cox regression",
        response="cumulative incidence",
        ratio="cause-specific hazard ratio",
    )

    @property
    def baselines(self) -> tuple[tuple[tuple[float, ...], tuple[float, ...]], ...]:
        return *super().baselines, (self.competing_before, self.competing_after)

    def compute_incidence(self, raw_prediction: NDArray, times: NDArray) -> NDArray:
        return _integrate_incidence(raw_prediction, self._build_steps(times))

    def compute_response(self, raw_prediction: NDArray) -> NDArray:
        return _integrate_incidence(raw_prediction, self._horizon_steps)

    @cached_property
    def _horizon_steps(self) -> _Steps:
        """The inference evaluates the response thousands of times, on few rows."""
        return self._build_steps(np.array([self.horizon]))

    def _build_steps(self, times: NDArray) -> _Steps:
        grid = self.grid
        positions = grid.locate_times(np.asarray(times))
        boundaries, increments, pieces = grid.split_steps(positions)
        ends = boundaries[1:][increments.any(axis=0)]
        # A first step of length 0 gives the incidence before any event.
        ends = np.append(0, ends)
        baselines = grid.interpolate_baselines(ends)
        last_interval = grid.find_intervals(pieces).max(initial=0)
        outputs = np.flatnonzero(np.arange(self.output_count) % self.interval_count <= last_interval)
        cumulative_lengths = grid.compute_time_at_risk(np.zeros_like(baselines), baselines)[outputs].T
        lengths = np.maximum(np.diff(cumulative_lengths, axis=0, prepend=0), 0)
        return _Steps(outputs, lengths, cumulative_lengths, np.searchsorted(ends, positions, "right") - 1)


def _integrate_incidence(raw_prediction: NDArray, steps: _Steps) -> NDArray:
    """Return the Aalen-Johansen integral ∫ S dH1, with S the event-free survival, of shape (n_rows, n_times)."""
    dtype = raw_prediction.dtype
    lengths = steps.lengths.astype(dtype, copy=False)
    cumulative_lengths = steps.cumulative_lengths.astype(dtype, copy=False)
    interval_count = lengths.shape[1] // 2
    incidences = np.empty((len(raw_prediction), len(steps.last_steps)), dtype)
    chunk_size = _CHUNK_CELLS // len(lengths) + 1
    for start in range(0, len(raw_prediction), chunk_size):
        rows = slice(start, start + chunk_size)
        hazards = compute_bounded_exp(raw_prediction[rows].T[steps.outputs])
        survival = np.exp(-cumulative_lengths @ hazards)
        # The event of interest has its fraction of each step's hazard, and so of the step's decrease in survival.
        increases = lengths[:, :interval_count] @ hazards[:interval_count]
        increases /= lengths @ hazards + np.finfo(dtype).tiny
        increases[1:] *= np.maximum(survival[:-1] - survival[1:], 0)
        if len(steps.last_steps) == 1:  # A sum is several times faster.
            incidences[rows, 0] = increases.sum(axis=0)
        else:
            incidences[rows] = increases.cumsum(axis=0)[steps.last_steps].T
    return np.minimum(incidences, 1, out=incidences)
