"""Cox's partial likelihood, with Efron's method for ties, delayed entry, strata and one index per cause.

A time with d tied events has d *nodes*. At the k-th, counted from 0, the fraction k / d of those rows has left the risk
set (Efron, 1977). Weights enter as in Therneau and Grambsch (2000), and the score residuals are Lin and Wei's (1989).
"""

from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from potentia.families import Survival
from potentia.families.base import TINY
from potentia.inference.glm.likelihood import Evaluation, Intercepts, Likelihood
from potentia.inference.sample import InferenceSample

# More ties are represented by this many nodes with the same mean fraction, which bounds the work for counted rows.
_MAX_NODES_PER_TIME = 256
_MAX_INDEX = 30.0
_MAX_BASELINE_STEPS = 20
_BASELINE_TOLERANCE = 1e-3
# It keeps the hazard finite in an interval without events.
_MIN_EVENTS = 1e-6


class _RiskSets:
    """The event times of one cause. Row i is at risk at the times `starts[i]` to `stops[i] - 1`."""

    def __init__(self, entry: NDArray, exit_time: NDArray, is_event: NDArray, sample: InferenceSample) -> None:
        times = np.unique(exit_time[is_event])
        self.time_count = len(times)
        self.starts = np.searchsorted(times, entry, "right")
        self.stops = np.searchsorted(times, exit_time, "right")
        self.has_late_entry = bool(self.starts.any())
        self.event_rows = np.flatnonzero(is_event)
        self.event_times = self.stops[self.event_rows] - 1

        tie_counts = self.sum_events(sample.design.row_frequencies)
        node_counts = np.minimum(tie_counts, _MAX_NODES_PER_TIME).astype(np.intp)
        self.node_times = np.repeat(np.arange(len(times)), node_counts)
        node_ranks = np.arange(len(self.node_times)) - (np.cumsum(node_counts) - node_counts)[self.node_times]
        self.node_fractions = (node_ranks + 0.5) / node_counts[self.node_times] - 0.5 / tie_counts[self.node_times]
        self.event_weights = self.sum_events(sample.weights)
        self.node_weights = (self.event_weights / node_counts)[self.node_times]

    def sum_events(self, values: NDArray) -> NDArray[np.float64]:
        return np.bincount(self.event_times, values[self.event_rows], self.time_count)

    def sum_at_nodes(self, values: NDArray) -> NDArray[np.float64]:
        """Return the sum of the rows' `values` over the risk set of each node."""
        changes = np.bincount(self.stops, values, self.time_count + 1)
        if self.has_late_entry:
            changes -= np.bincount(self.starts, values, self.time_count + 1)
        at_risk = np.cumsum(changes[:0:-1])[::-1]
        return at_risk[self.node_times] - self.node_fractions * self.sum_events(values)[self.node_times]

    def sum_over_follow_up(self, node_values: NDArray) -> NDArray[np.float64]:
        """Return, for each row, the sum of `node_values` over the nodes at which it is at risk."""
        cumulative = np.append(0, np.cumsum(np.bincount(self.node_times, node_values, self.time_count)))
        totals = cumulative[self.stops] - cumulative[self.starts]
        departed = np.bincount(self.node_times, node_values * self.node_fractions, self.time_count)
        totals[self.event_rows] -= departed[self.event_times]
        return totals


class _CauseState(NamedTuple):
    risk_sets: _RiskSets
    hazards: NDArray  # Each row's weight times exp(index).
    node_hazards: NDArray  # Their sum over each node's risk set.


class CoxLikelihood(Likelihood):
    has_intercept = False

    def __init__(self, sample: InferenceSample, strata: NDArray[np.integer] | None = None) -> None:
        super().__init__(sample)
        follow_up = sample.source.follow_up
        assert follow_up is not None
        exit_time = follow_up.exit[sample.rows]
        entry = np.full(len(sample), -np.inf) if follow_up.entry is None else follow_up.entry[sample.rows]
        if strata is not None:
            # Each stratum gets its own stretch of the time axis.
            distinct, ranks = np.unique([entry, exit_time], return_inverse=True)
            entry, exit_time = ranks + strata * np.int64(len(distinct))
        self._is_event = follow_up.cause[sample.rows] == np.arange(1, self.family.index_count + 1)[:, np.newaxis]
        self._risk_sets = [_RiskSets(entry, exit_time, is_event, sample) for is_event in self._is_event]

    def evaluate(self, index: NDArray) -> Evaluation:
        index = _center_index(index)
        loss = 0.0
        expected_events = np.empty_like(index)
        causes = []
        for cause, risk_sets in enumerate(self._risk_sets):
            relative_hazards = np.exp(index[cause])
            hazards = self.weights * relative_hazards
            node_hazards = np.maximum(risk_sets.sum_at_nodes(hazards), hazards.min())
            loss += (
                risk_sets.node_weights @ np.log(node_hazards) - risk_sets.sum_events(self.weights * index[cause]).sum()
            )
            cumulative_hazards = risk_sets.sum_over_follow_up(risk_sets.node_weights / node_hazards)
            expected_events[cause] = relative_hazards * cumulative_hazards
            causes.append(_CauseState(risk_sets, hazards, node_hazards))
        return _CoxEvaluation(loss, self._is_event - expected_events, expected_events, self.weights, causes)

    def find_boundary_signs(self) -> NDArray[np.integer]:
        return self._is_event.astype(np.int8) - 1

    def compute_raw_prediction(self, index: NDArray) -> NDArray[np.float64]:
        """Return the index plus the baseline that matches the number of events in each of the family's intervals."""
        raw_prediction = self.expand_index(_center_index(index))
        # Without ties one step is exact.
        for _ in range(_MAX_BASELINE_STEPS):
            observed, expected = cast(Survival, self.family).compute_event_counts(raw_prediction, self.sample.y)
            step = np.log((self.weights @ observed + _MIN_EVENTS) / (self.weights @ expected + _MIN_EVENTS))
            raw_prediction += step
            if np.abs(step).max() < _BASELINE_TOLERANCE:
                break
        return raw_prediction

    def compute_intercepts(self, index: NDArray) -> Intercepts:
        raw_prediction = self.compute_raw_prediction(index)
        observed, expected = cast(Survival, self.family).compute_event_counts(raw_prediction, self.sample.y)
        cross_information = expected.T * self.weights
        return Intercepts((observed - expected).T, cross_information, np.diag(cross_information.sum(axis=1) + TINY))


def _center_index(index: NDArray) -> NDArray[np.float64]:
    """Shift each cause's index to a mean of 0, which the likelihood ignores, and bound it."""
    return np.clip(index - index.mean(axis=1, keepdims=True), -_MAX_INDEX, _MAX_INDEX)


@dataclass
class _CoxEvaluation(Evaluation):
    causes: list[_CauseState]

    def compute_nuisance_information(self, left: NDArray, right: NDArray, index: int) -> NDArray:
        left_means = self._average_at_nodes(left, index)
        right_means = left_means if right is left else self._average_at_nodes(right, index)
        return (left_means * self.causes[index].risk_sets.node_weights) @ right_means.T

    def compute_nuisance_scores(self, terms: NDArray, index: int) -> NDArray:
        risk_sets, hazards, node_hazards = self.causes[index]
        scores = np.empty_like(terms)
        for term, means in enumerate(self._average_at_nodes(terms, index)):
            weighted_means = means * risk_sets.node_weights
            scores[term] = hazards * risk_sets.sum_over_follow_up(weighted_means / node_hazards)
            event_means = np.bincount(risk_sets.node_times, weighted_means) / risk_sets.event_weights
            scores[term, risk_sets.event_rows] -= (
                self.weights[risk_sets.event_rows] * event_means[risk_sets.event_times]
            )
        return scores

    def center_scores(self, scores: NDArray) -> NDArray[np.float64]:
        expected_events = self.weights * self.information
        return scores - expected_events * (scores.sum(axis=1) / expected_events.sum(axis=1))[:, np.newaxis]

    def _average_at_nodes(self, terms: NDArray, index: int) -> NDArray[np.float64]:
        """Return each term's hazard-weighted mean in each node's risk set, of shape (n_terms, n_nodes)."""
        risk_sets, hazards, node_hazards = self.causes[index]
        sums = [risk_sets.sum_at_nodes(hazards * term) for term in terms]
        return np.reshape(sums, (len(terms), len(node_hazards))) / node_hazards
