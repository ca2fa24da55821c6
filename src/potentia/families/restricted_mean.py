"""The restricted mean survival time (RMST): the expected time without the event of interest, up to the horizon.

It is the horizon less the integral of the cumulative incidence, which is taken by the trapezoidal rule on the knots.
"""

import numpy as np
from numpy.typing import NDArray

from potentia.families.follow_up import EVENT
from potentia.families.survival import Survival
from potentia.families.time_grid import find_knots, find_pieces


def compute_restricted_means(family: Survival, raw_prediction: NDArray) -> NDArray[np.float64]:
    """Return each row's RMST, of shape (n_rows,)."""
    times, weights = _build_quadrature(family)
    return family.horizon - family.compute_incidence(raw_prediction, times) @ weights


def compute_restricted_variances(family: Survival, raw_prediction: NDArray) -> NDArray[np.float64]:
    """Return the variance of each row's restricted time, in units of the squared horizon."""
    times, weights = _build_quadrature(family)
    losses = family.compute_incidence(raw_prediction, times) * (weights / family.horizon)
    return np.maximum(2 * losses @ (1 - times / family.horizon) - np.square(losses.sum(axis=1)), 0)


def compute_restricted_pseudo_outcomes(family: Survival, raw_prediction: NDArray, y: NDArray) -> NDArray[np.float64]:
    """Return doubly robust pseudo-outcomes for the RMST. Without censoring, each is the row's restricted time."""
    times, weights = _build_quadrature(family)
    pseudo_outcomes = family.horizon - family.compute_pseudo_outcomes(raw_prediction, y, times) @ weights

    # The trapezoidal rule puts an event midway between two knots. Move it to its own time.
    target = family.view_target(y)
    pieces = find_pieces(target.exit_position)
    is_between_knots = (target.cause == EVENT) & (pieces % 2 == 1)
    rows = np.flatnonzero(is_between_knots & (find_knots(pieces) <= family.times.index(family.horizon)))
    knots = find_knots(pieces[rows])
    offsets = (target.exit_position[rows] - pieces[rows] - 0.5) * np.diff(family.times)[knots - 1]
    pseudo_outcomes[rows] += offsets * family.compute_observation_weights(target.observation_terms[rows], knots)
    return pseudo_outcomes


def _build_quadrature(family: Survival) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the times and the weights of the integral up to the horizon. Each jump is approached from both sides."""
    knots = family.grid.times[family.grid.times <= family.horizon]
    has_jump = np.not_equal(family.baseline_before, family.baseline_after)[: len(knots)]
    times = np.union1d(knots, np.nextafter(knots[has_jump], 0))
    lengths = np.diff(times)
    return times, (np.append(lengths, 0) + np.append(0, lengths)) / 2
