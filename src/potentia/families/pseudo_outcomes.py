"""The augmentation term that turns a predicted cumulative incidence into a doubly robust pseudo-outcome."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from potentia.families.base import TINY
from potentia.families.follow_up import CENSORED, EVENT
from potentia.families.survival_target import SurvivalTarget
from potentia.families.time_grid import TimeGrid, find_knots


def compute_augmentation(
    grid: TimeGrid,
    hazards: NDArray[np.float64],
    target: SurvivalTarget,
    compute_weights: Callable[[NDArray[np.intp]], NDArray],
    positions: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Return, for the time τ of each of `positions`, each row's integral from 0 to τ of

        w(t) [dM1(t) - R(t, τ) dM(t)].

    M1 is the martingale of the event of interest, and M that of any event. R(t, τ) is the cumulative incidence by τ of
    a row without an event by t. `compute_weights(knot)` returns w, the inverse probability of being under observation,
    between that knot and the previous one. `hazards` has shape (n_causes, n_intervals, n_rows), and the result
    (n_rows, n_positions).
    """
    cause = target.cause
    entry_position = np.ascontiguousarray(target.entry_position)
    exit_position = np.ascontiguousarray(target.exit_position)
    has_entry = entry_position.any()
    event_rows = np.flatnonzero(cause != CENSORED)

    # The hazards and the weights are constant within each step.
    boundaries, increments, pieces = grid.split_steps(positions)
    event_steps = np.searchsorted(boundaries, exit_position[event_rows]) - 1
    steps = np.arange(len(pieces))
    steps = steps[increments.any(axis=0) | np.isin(steps, event_steps)]
    last_steps = np.searchsorted(boundaries[steps + 1], positions, "right") - 1

    results = np.zeros((len(positions), len(cause)))
    augmentation = np.zeros(len(cause))
    # ∫ w(t) S(now) / S(t) dM(t), with S the event-free survival. Without the factor S(now) it could overflow.
    martingale_sum = np.zeros(len(cause))
    for index, step in enumerate(steps):
        start, end = boundaries[step : step + 2]
        step_hazards = hazards[:, grid.find_intervals(pieces[step])] * increments[:, step, np.newaxis]
        total_hazard = step_hazards.sum(axis=0)
        event_fraction = step_hazards[0] / (total_hazard + TINY)
        survival = np.exp(-total_hazard)
        weights = compute_weights(find_knots(pieces[step]))

        # The probabilities of surviving to the end of the step from the row's entry and from its exit.
        from_entry = survival
        if has_entry:
            from_entry = np.exp(total_hazard * np.clip((entry_position - end) / (end - start), -1, 0))
        from_exit = np.exp(total_hazard * np.clip((exit_position - end) / (end - start), -1, 0))
        rows = event_rows[event_steps == step]
        from_exit[rows] = 0
        martingale = weights * (from_entry - from_exit)

        augmentation += event_fraction * (martingale - (1 - survival) * martingale_sum)
        augmentation[rows] += weights[rows] * ((cause[rows] == EVENT) - event_fraction[rows])
        martingale_sum *= survival
        martingale_sum += martingale
        results[last_steps == index] = augmentation
    return results.T
