"""Estimate the baseline cumulative hazard H0(t) of each cause, which is that of a typical row.

Survival models use H0(t) as their time scale. On it the baseline hazard is 1, so a piecewise constant hazard needs only
a few intervals, and results do not depend on the unit or any monotone transformation of time, as in Cox's model.
For privacy, H0 is stored at rounded times (the knots), never at an individual's exact time.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from potentia.families.base import TINY
from potentia.families.competing_risks import CompetingRisks
from potentia.families.follow_up import CENSORED, COMPETING_EVENT, EVENT, FollowUp, RiskSets
from potentia.families.survival import Survival

_MAX_KNOTS = 40
_MIN_EVENTS_PER_KNOT = 5
_MAX_INTERVALS = 10


def fit_survival_family(
    follow_up: FollowUp,
    weights: NDArray,
    frequencies: NDArray,
    horizon: float,
    relative_hazards: Sequence[NDArray | float] = (1.0, 1.0),
    knots: NDArray | None = None,
) -> Survival:
    """Return the family with the baseline of these rows, and with `censoring` set to zeros.

    `relative_hazards` has, for each cause, an initial estimate of each row's hazard ratio to the baseline. `knots`
    defaults to exact event times, so pass rounded ones for a family that will be stored.
    """
    if knots is None:
        event_knots = [select_knots(follow_up, cause, weights, frequencies) for cause in follow_up.causes]
        knots = np.append(np.concatenate(event_knots), follow_up.exit.max())
    times = np.union1d(knots, [0.0, horizon])
    risk_sets = RiskSets(follow_up)
    observation_weight = weights.sum() / frequencies.sum()

    def estimate_baseline(cause: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
        increments = _estimate_marginal_increments(risk_sets, follow_up, cause, weights, observation_weight)
        increments *= risk_sets.sum_at_risk(weights) / risk_sets.sum_at_risk(weights * relative_hazards[cause - EVENT])
        before = risk_sets.sum_until(increments, times, inclusive=False)
        after = risk_sets.sum_until(increments, times, inclusive=True)
        return tuple(before.tolist()), tuple(after.tolist())

    before, after = estimate_baseline(EVENT)
    # The intervals contain about equally many events of interest, and end at knots.
    is_event = follow_up.cause == EVENT
    interval_count = int(np.clip(np.sqrt(frequencies @ is_event) / 3, 1, _MAX_INTERVALS))
    end_times = _compute_even_quantiles(follow_up.exit[is_event], weights[is_event], interval_count)
    edges = np.unique([0, *np.take(after, np.searchsorted(times, end_times))])

    fields = (float(horizon), tuple(times.tolist()), before, after, tuple(edges.tolist()), (0.0,) * len(times))
    if COMPETING_EVENT not in follow_up.causes:
        return Survival(*fields)
    competing_before, competing_after = estimate_baseline(COMPETING_EVENT)
    return CompetingRisks(*fields, competing_before=competing_before, competing_after=competing_after)


def compute_weighted_quantiles(values: NDArray, weights: NDArray, probabilities: NDArray | float) -> NDArray:
    """Return weighted quantiles without interpolation, so that each is one of `values`."""
    return np.quantile(values, probabilities, weights=weights, method="inverted_cdf")


def select_knots(follow_up: FollowUp, cause: int, weights: NDArray, frequencies: NDArray) -> NDArray[np.float64]:
    """Return equally spaced quantiles of the times of the events of `cause`, ending with its last event."""
    is_event = follow_up.cause == cause
    max_knot_count = _MAX_KNOTS // len(follow_up.causes)
    knot_count = int(np.clip(frequencies @ is_event // _MIN_EVENTS_PER_KNOT, 1, max_knot_count))
    return _compute_even_quantiles(follow_up.exit[is_event], weights[is_event], knot_count)


def _compute_even_quantiles(values: NDArray, weights: NDArray, count: int) -> NDArray[np.float64]:
    return compute_weighted_quantiles(values, weights, np.arange(1, count + 1) / count)


def _estimate_marginal_increments(
    risk_sets: RiskSets, follow_up: FollowUp, cause: int, weights: NDArray, observation_weight: float
) -> NDArray[np.float64]:
    """Return the increments of the cumulative hazard of `cause` at `risk_sets.times`, ignoring the inputs.

    With d the weight of all events at a time and n that of the risk set, -log(Kaplan-Meier) increases by

        -log(1 - d / (n + observation_weight / 2)).

    The extra half observation keeps the last one finite. The causes share it in proportion to their events.
    """
    event_weight = risk_sets.sum_exits(weights * (follow_up.cause != CENSORED))
    cause_weight = risk_sets.sum_exits(weights * (follow_up.cause == cause))
    increments = -np.log1p(-event_weight / (risk_sets.sum_at_risk(weights) + observation_weight / 2))
    return increments * (cause_weight / (event_weight + TINY))
