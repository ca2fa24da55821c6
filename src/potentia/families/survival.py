"""The survival family, for a right-censored time to an event: a piecewise exponential model.

The time scale is the baseline cumulative hazard H0(t) (see `baseline_hazard`), cut into a few intervals. There is one
output per interval, and with competing events one block of such outputs per cause:

    hazard(t) = baseline_hazard(t) * exp(raw_prediction[:, k])    for t in interval k

The hazards of two rows are proportional if their raw predictions differ by a constant. A row is at risk from its entry
to its exit. Events that are tied at a knot have the likelihood of grouped times (Prentice and Gloeckler, 1978): each
occurred somewhere within the jump of H0. `survival_target` describes `y`.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray
from scipy.special import exprel

from potentia.families.base import TINY, Family, Terminology, compute_bounded_exp, compute_weighted_mean
from potentia.families.concordance import compute_concordance
from potentia.families.follow_up import CENSORED, EVENT, FollowUp
from potentia.families.pseudo_outcomes import compute_augmentation
from potentia.families.survival_target import SurvivalTarget, encode_follow_up
from potentia.families.time_grid import TimeGrid

#: Inverse probability of censoring weights are truncated at this value.
MAX_CENSORING_WEIGHT = 20.0

# The weight of the gradient's component that departs from proportional hazards.
# See `engine.losses.pool_output_gradients`.
_NONPROPORTIONAL_WEIGHT = 0.1
# Steps of the EM algorithm for the intercepts, whose missing data are the times within ties.
_INTERCEPT_STEPS = 8


@dataclass(frozen=True)
class Survival(Family):
    """A right-censored time to an event. The response is the risk of the event by `horizon`."""

    #: One of `times`.
    horizon: float
    #: The knots: rounded times from 0 to the end of the follow-up.
    times: tuple[float, ...]
    #: The left limit H0(t-) at each knot.
    baseline_before: tuple[float, ...]
    #: H0(t) at each knot. It exceeds the left limit where events are tied.
    baseline_after: tuple[float, ...]
    #: The edges of the outputs' intervals, on the scale of H0. Each is a value of `baseline_after`, or 0.
    edges: tuple[float, ...]
    #: A flattened matrix of shape (n_terms, n_knots). A row's observation terms times column j give -log of its
    #: probability of being under observation, if it has had no event, between knots j - 1 and j. Without delayed entry,
    #: the only term is the row's relative hazard of censoring, and this is the baseline cumulative hazard of censoring.
    censoring: tuple[float, ...]
    #: The inverse of that probability is truncated at this value.
    max_weight: float = MAX_CENSORING_WEIGHT

    name = "survival"
    terminology = Terminology(
        task="survival",
        regression="Cox regression",
        loss="negative log likelihood",
        response="risk",
        link_scale="log hazard",
        ratio="hazard ratio",
    )
    engine_loss = "hazard"
    is_probability = True
    is_censored = True
    ratio_column = "ratio"

    def __post_init__(self) -> None:
        for name, values in (("times", self.times), ("edges", self.edges)):
            if len(values) < 2 or values[0] != 0 or not np.diff(values).min() > 0:
                raise ValueError(f"`{name}` must be 2 or more strictly increasing numbers from 0, got {values}.")
        knot_fields = [self.times, *(values for baseline in self.baselines for values in baseline)]
        lengths = [len(values) for values in knot_fields]
        if len(set(lengths)) > 1 or len(self.censoring) % len(self.times):
            raise ValueError(
                f"`times` and the baselines must have one length, and `censoring` a multiple of it, got {lengths} and "
                f"{len(self.censoring)}."
            )
        if self.horizon not in self.times:
            raise ValueError(f"`horizon` must be one of `times`, got {self.horizon!r}.")
        if not np.isfinite(np.concatenate([*knot_fields, self.edges, self.censoring])).all():
            raise ValueError("`times`, the baselines, `edges` and `censoring` must be finite.")
        if not set(self.edges[1:]) <= set(self.baseline_after):
            raise ValueError(f"`edges` must be 0 and values of `baseline_after`, got {self.edges}.")

    @property
    def baselines(self) -> tuple[tuple[tuple[float, ...], tuple[float, ...]], ...]:
        """For each cause, H0(t-) and H0(t) at the knots."""
        return ((self.baseline_before, self.baseline_after),)

    @cached_property
    def grid(self) -> TimeGrid:
        baselines = np.transpose(self.baselines, (0, 2, 1)).reshape(self.index_count, -1)
        end_knots = [*map(self.baseline_after.index, self.edges[1:-1]), len(self.times) - 1]
        return TimeGrid(np.array(self.times), baselines, np.array(end_knots))

    @property
    def interval_count(self) -> int:
        return len(self.edges) - 1

    @property
    def output_count(self) -> int:
        return self.index_count * self.interval_count

    @property
    def index_count(self) -> int:
        """The number of causes. The first is the event of interest."""
        return len(self.baselines)

    @property
    def reported_index_count(self) -> int:
        return 1

    @property
    def trend(self) -> NDArray[np.float64]:
        """From 0 to 1 over the intervals of the event of interest, and 0 for a competing event."""
        return np.pad(np.linspace(0, 1, self.interval_count), (0, self.output_count - self.interval_count))

    @property
    def engine_constants(self) -> tuple[float, ...]:
        return _NONPROPORTIONAL_WEIGHT, self.index_count, *self.grid.edges.ravel().tolist()

    def encode_target(self, follow_up: FollowUp) -> NDArray[np.float64]:
        """Return `y` without its observation terms, which `training.survival_baseline` appends."""
        return encode_follow_up(self.grid, follow_up)

    def view_target(self, y: NDArray) -> SurvivalTarget:
        """Return the columns of `y` by name."""
        return SurvivalTarget(y, self.index_count)

    def compute_survival(self, raw_prediction: NDArray, times: NDArray) -> NDArray:
        """Return the probability S(t) of no event of any cause by each time, of shape (n_rows, n_times)."""
        return np.exp(-self._compute_cumulative_hazards(raw_prediction, times))

    def compute_incidence(self, raw_prediction: NDArray, times: NDArray) -> NDArray:
        """Return the probability of the event of interest by each time, of shape (n_rows, n_times)."""
        return -np.expm1(-self._compute_cumulative_hazards(raw_prediction, times))

    def compute_response(self, raw_prediction: NDArray) -> NDArray:
        """Return the cumulative incidence by `horizon`, of shape (n_rows, 1)."""
        return self.compute_incidence(raw_prediction, np.array([self.horizon]))

    def compute_variance(self, raw_prediction: NDArray) -> NDArray:
        risks = self.compute_response(raw_prediction)
        return risks * (1 - risks)

    def compute_observed(self, raw_prediction: NDArray, y: NDArray) -> NDArray:
        return self.compute_pseudo_outcomes(raw_prediction, y, np.array([self.horizon]))

    def compute_pseudo_outcomes(self, raw_prediction: NDArray, y: NDArray, times: NDArray) -> NDArray:
        """Return doubly robust pseudo-outcomes for the event of interest by each time, of shape (n_rows, n_times).

        Without censoring or delayed entry, a pseudo-outcome is 0 or 1. Its mean given the inputs is the cumulative
        incidence if either the hazards or the probabilities of being under observation are correct (Robins and
        Rotnitzky, 1992).
        """
        target = self.view_target(y)
        compute_weights = partial(self.compute_observation_weights, np.asfortranarray(target.observation_terms))
        precise_prediction = raw_prediction.astype(np.float64, copy=False)
        hazards = self._compute_hazards(precise_prediction).reshape(self.index_count, self.interval_count, -1)
        positions = self.grid.locate_times(np.asarray(times))
        augmentation = compute_augmentation(self.grid, hazards, target, compute_weights, positions)
        return (self.compute_incidence(precise_prediction, times) + augmentation).astype(raw_prediction.dtype)

    def compute_observation_weights(self, terms: NDArray, knots: NDArray[np.intp]) -> NDArray[np.float64]:
        """Return the truncated inverse probability of being under observation up to one knot, or one for each row."""
        log_weights = np.einsum("...k,k...->...", terms, self._get_observation_coefficients()[:, knots])
        return np.exp(np.minimum(log_weights, np.log(self.max_weight)))

    def compute_losses(self, raw_prediction: NDArray, y: NDArray) -> NDArray:
        """Return the negative log likelihood: the cumulative hazard, minus the log hazard at an observed event."""
        target = self.view_target(y)
        hazards = self._compute_hazards(raw_prediction)
        time_at_risk, tied_rows, tie_lengths = self._split_time_at_risk(target, hazards.dtype)
        event_output = target.event_output
        log_hazards = raw_prediction[np.arange(len(y)), event_output]
        losses = np.einsum("kr,kr->r", time_at_risk, hazards) - (event_output >= 0) * log_hazards
        # With x the tie's cumulative hazard, a tied event has the probability 1 - exp(-x) in place of x.
        tie_hazards = np.einsum("kr,kr->r", tie_lengths, hazards[:, tied_rows])
        losses[tied_rows] -= np.log(exprel(-tie_hazards))
        return losses

    def compute_event_counts(self, raw_prediction: NDArray, y: NDArray) -> tuple[NDArray, NDArray]:
        """Return each row's observed and expected events for each output, both of shape (n_rows, n_outputs).

        The expected events are the hazard times the time at risk. A tied event has its expected time within the tie.
        """
        target = self.view_target(y)
        hazards = self._compute_hazards(raw_prediction)
        time_at_risk, tied_rows, tie_lengths = self._split_time_at_risk(target, hazards.dtype)
        tie_hazards = np.einsum("kr,kr->r", tie_lengths, hazards[:, tied_rows])
        time_at_risk[:, tied_rows] += tie_lengths * _compute_tie_fractions(tie_hazards)
        observed = np.arange(self.output_count)[:, np.newaxis] == target.event_output
        return observed.T.astype(hazards.dtype), (time_at_risk * hazards).T

    def compute_gradient(self, raw_prediction: NDArray, y: NDArray) -> NDArray:
        observed, expected = self.compute_event_counts(raw_prediction, y)
        return expected - observed

    def compute_index(self, raw_prediction: NDArray) -> NDArray:
        """Return each cause's mean log hazard ratio over the intervals."""
        return raw_prediction @ (self._get_cause_indicators(raw_prediction.dtype).T / self.interval_count)

    def compute_score(
        self, raw_prediction: NDArray, y: NDArray, shift: NDArray | float = 0.0
    ) -> tuple[NDArray, NDArray]:
        """Return the score, which is the martingale residual, and the information, the expected number of events."""
        dtype = np.result_type(raw_prediction, shift)
        shifts = np.broadcast_to(np.asarray(shift, dtype), (len(y), self.index_count))
        scores = np.empty(shifts.shape, dtype)
        information = np.empty(shifts.shape, dtype)
        for index, is_of_cause in enumerate(self._get_cause_indicators(dtype)):
            observed, expected = self.compute_event_counts(raw_prediction + np.outer(shifts[:, index], is_of_cause), y)
            information[:, index] = expected @ is_of_cause
            scores[:, index] = observed @ is_of_cause - information[:, index]
        return scores, information

    def compute_trend_score(self, raw_prediction: NDArray, y: NDArray) -> tuple[NDArray, NDArray]:
        edges = np.array(self.edges)
        middle_knots = np.searchsorted(self.baseline_after, (edges[:-1] + edges[1:]) / 2)
        log_weights = self.view_target(y).observation_terms @ self._get_observation_coefficients()[:, middle_knots]
        incidence = self.compute_incidence(raw_prediction, self.grid.times[self.grid.end_knots])
        # The probability that the row's event of interest occurs in each interval and is observed.
        event_probabilities = np.maximum(np.diff(incidence, axis=1, prepend=0), 0) * compute_bounded_exp(-log_weights)
        event_probabilities += TINY

        trend = self.trend[: self.interval_count]
        mean_trend = event_probabilities @ trend / event_probabilities.sum(axis=1)
        centered_trend = trend - mean_trend[:, np.newaxis]
        gradient = self.compute_gradient(raw_prediction, y)[:, : self.interval_count]
        score = -(centered_trend * gradient).sum(axis=1)
        information = (event_probabilities * centered_trend**2).sum(axis=1)
        return score, information

    def fit_intercept(self, y: NDArray, weights: NDArray | None) -> NDArray[np.float64]:
        """Return log(events / time at risk) for each output.

        Both get a pseudocount of 0.5, which keeps the result finite for an interval without events.
        """
        if weights is None:
            weights = np.ones(len(y))
        target = self.view_target(y)
        event_counts = np.bincount(target.event_output + 1, weights, self.output_count + 1)[1:] + 0.5
        time_at_risk, tied_rows, tie_lengths = self._split_time_at_risk(target, np.dtype(np.float64))
        time_before_ties = time_at_risk @ weights + 0.5
        hazards = np.ones(self.output_count)
        for _ in range(_INTERCEPT_STEPS):
            time_in_ties = tie_lengths @ (weights[tied_rows] * _compute_tie_fractions(hazards @ tie_lengths))
            hazards = event_counts / (time_before_ties + time_in_ties)
        return np.log(hazards)

    def compute_metrics(self, raw_prediction: NDArray, y: NDArray, weights: NDArray) -> dict[str, NDArray]:
        """Return Harrell's C of the event of interest, and the Brier score of its risk by `horizon`."""
        risks = self.compute_response(raw_prediction)[:, 0]
        pseudo_outcomes = self.compute_observed(raw_prediction, y)[:, 0]
        # For a binary outcome, (outcome - risk)² is linear in the outcome, so a pseudo-outcome keeps it unbiased.
        squared_errors = pseudo_outcomes * (1 - 2 * risks) + risks**2
        target = self.view_target(y)
        index = self.compute_index(raw_prediction)[:, 0]
        concordance = compute_concordance(
            target.exit_position, target.cause == EVENT, index, weights, target.entry_position
        )
        return {"concordance": concordance, "brier": compute_weighted_mean(squared_errors, weights)}

    def count_events(self, y: NDArray, frequencies: NDArray) -> int:
        return round(frequencies @ (self.view_target(y).cause == EVENT))

    def standardize_target(self, y: NDArray, offset: float, scale: float) -> NDArray:
        return self.view_target(y).training_columns

    def assign_split_bins(self, y: NDArray) -> tuple[NDArray[np.int16], NDArray[np.bool_]]:
        """Return quantile bins of H0 at the exit, with the censored rows and each cause in separate bins."""
        target = self.view_target(y)
        _, at_exit = target.compute_total_baselines()
        quantile_bins, is_rare = super().assign_split_bins(np.where(target.cause == CENSORED, -at_exit, at_exit))
        return ((self.index_count + 1) * quantile_bins + target.cause).astype(np.int16), is_rare

    def _get_observation_coefficients(self) -> NDArray[np.float64]:
        return np.reshape(self.censoring, (-1, len(self.times)))

    def _get_cause_indicators(self, dtype: np.dtype) -> NDArray:
        """Return 1 where an output belongs to a cause, of shape (n_causes, n_outputs)."""
        return np.eye(self.index_count, dtype=dtype).repeat(self.interval_count, axis=1)

    def _compute_hazards(self, raw_prediction: NDArray) -> NDArray:
        """Return the hazard ratios to the baseline, of shape (n_outputs, n_rows)."""
        hazards = raw_prediction.T.copy()
        return compute_bounded_exp(hazards, out=hazards)

    def _compute_cumulative_hazards(self, raw_prediction: NDArray, times: NDArray) -> NDArray:
        """Return each row's cumulative hazard of any event at `times`, of shape (n_rows, n_times)."""
        grid = self.grid
        baselines = grid.interpolate_baselines(grid.locate_times(np.asarray(times))).astype(raw_prediction.dtype)
        return compute_bounded_exp(raw_prediction) @ grid.compute_time_at_risk(np.zeros_like(baselines), baselines)

    def _split_time_at_risk(self, target: SurvivalTarget, dtype: np.dtype) -> tuple[NDArray, NDArray[np.intp], NDArray]:
        """Return each row's time at risk before any tie, the rows with a tied event, and the lengths of their ties.

        The times are on the scale of H0, of shape (n_outputs, n_rows) and (n_outputs, n_tied_rows).
        """
        at_exit, at_tie, at_entry = target.split_baselines(dtype)
        tied_rows = np.flatnonzero((at_tie < at_exit).any(axis=0))
        tie_lengths = self.grid.compute_time_at_risk(at_tie[:, tied_rows], at_exit[:, tied_rows])
        return self.grid.compute_time_at_risk(at_entry, at_tie), tied_rows, tie_lengths


def _compute_tie_fractions(tie_hazards: NDArray) -> NDArray[np.float64]:
    """Return 1/x - 1/(exp(x) - 1): the expected fraction of a tie of cumulative hazard x that precedes its event."""
    x = np.maximum(tie_hazards, 1e-7, dtype=np.float64)  # Below this, the two terms cancel.
    return 1 / x + np.exp(-x) / np.expm1(-x)
