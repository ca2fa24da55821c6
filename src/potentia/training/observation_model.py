"""Model G(t | x), the probability that a row without an event is under observation at time t.

Without delayed entry, G is the probability of being uncensored, from a Cox model. With it, rows also join the risk set,
and start-stop rows leave it without any loss of follow-up. G is then defined by

    P(at risk at t | x) = S(t | x) G(t | x),

with S the event-free survival, and log G is fitted between each pair of knots by a Poisson regression.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from potentia.data.sample import Sample
from potentia.families import Survival
from potentia.families.base import TINY, compute_bounded_exp
from potentia.families.follow_up import CENSORED, FollowUp, RiskSets
from potentia.families.survival import MAX_CENSORING_WEIGHT
from potentia.training.nuisance_cox import draw_fitting_rows, estimate_breslow_increments, fit_log_hazard_ratios

# Equivalent to a standard normal prior on each coefficient of a Poisson regression.
_RIDGE_PENALTY = 1.0
_MAX_NEWTON_STEPS = 12
_NEWTON_TOLERANCE = 0.05
# A Newton step may raise a row's log mean by this much. A Poisson regression overshoots only upward.
_MAX_LOG_INCREASE = 2.0


def fit_observation_model(
    sample: Sample, follow_up: FollowUp, family: Survival, y: NDArray
) -> tuple[Survival, NDArray[np.float64]]:
    """Return `family` with the coefficients of -log G, and their terms, of shape (n_rows, n_terms)."""
    if follow_up.entry is None:
        terms, coefficients = _fit_censoring_model(sample, family, y)
        max_weight = MAX_CENSORING_WEIGHT
    else:
        terms, coefficients, max_fraction_at_risk = _fit_at_risk_model(sample, follow_up, follow_up.entry, family, y)
        # If each subject has ten rows, no more than a tenth of the rows are ever at risk, and weights start near 10.
        max_weight = MAX_CENSORING_WEIGHT / max_fraction_at_risk
    return replace(family, censoring=tuple(coefficients.ravel().tolist()), max_weight=max_weight), terms


def _fit_censoring_model(sample: Sample, family: Survival, y: NDArray) -> tuple[NDArray, NDArray]:
    """Return each row's relative hazard of censoring, and its baseline midway between each knot and the previous."""
    target = family.view_target(y)
    # On the scale of H0, an event precedes a censoring at the same time.
    _, exit_baselines = target.compute_total_baselines()
    boundaries = _compute_knot_baselines(family)
    # Censoring after the last event loses no information, so it does not count.
    is_censored = (target.cause == CENSORED) & (exit_baselines < boundaries[-1])
    censoring = FollowUp(None, exit_baselines, is_censored.astype(np.int8))
    relative_hazards = np.exp(fit_log_hazard_ratios(sample, censoring))

    weights = sample.design.row_weights
    risk_sets = RiskSets(censoring)
    increments = estimate_breslow_increments(risk_sets, weights * is_censored, weights * relative_hazards)
    baseline = risk_sets.sum_until(increments, _compute_midpoints(boundaries), inclusive=False)
    return relative_hazards[:, np.newaxis], baseline


def _fit_at_risk_model(
    sample: Sample, follow_up: FollowUp, entry: NDArray, family: Survival, y: NDArray
) -> tuple[NDArray, NDArray, float]:
    """Return the terms and the coefficients of -log G, and the largest fraction of the rows that is at risk at once."""
    is_censored = follow_up.cause == CENSORED
    any_event = follow_up._replace(cause=(~is_censored).astype(np.int8))
    event_index = fit_log_hazard_ratios(sample, any_event)
    censoring_index = fit_log_hazard_ratios(sample, follow_up._replace(cause=is_censored.astype(np.int8)))
    # In reversed time, the rows that enter at the origin are censored, and do not form one large tie.
    entry_index = fit_log_hazard_ratios(sample, FollowUp(None, -entry, (entry > 0).astype(np.int8)))
    # The square lets the rows at risk be a middle range of an input that determines the entry, such as age.
    terms = np.column_stack([np.ones(len(y)), event_index, censoring_index, entry_index, entry_index**2])

    rows, weights = draw_fitting_rows(sample)
    relative_hazards = np.exp(event_index[rows])
    risk_sets = RiskSets(any_event.take(rows))
    increments = estimate_breslow_increments(risk_sets, weights * ~is_censored[rows], weights * relative_hazards)
    event_baseline = risk_sets.sum_until(increments, np.array((0, *family.times)), inclusive=True)
    log_survival = -np.outer(relative_hazards, _compute_midpoints(event_baseline))

    # For each row, the fraction of the increase of H0 between two knots for which it is at risk.
    boundaries = _compute_knot_baselines(family)
    entry_baselines, exit_baselines = family.view_target(y[rows]).compute_total_baselines()
    overlaps = np.minimum.outer(exit_baselines, boundaries[1:]) - np.maximum.outer(entry_baselines, boundaries[:-1])
    fractions_at_risk = np.maximum(overlaps, 0) / (np.diff(boundaries) + TINY)

    coefficients = _fit_poisson_regressions(terms[rows], fractions_at_risk, log_survival, weights)
    max_fraction_at_risk = max((weights @ fractions_at_risk).max(), 1) / weights.sum()
    return terms, -coefficients, float(max_fraction_at_risk)


def _fit_poisson_regressions(terms: NDArray, outcomes: NDArray, offsets: NDArray, weights: NDArray) -> NDArray:
    """Return the coefficients of one log-linear regression per column of `outcomes`, of shape (n_terms, n_columns).

    The first term is the constant. The penalty shrinks toward the regression that has only that term.
    """
    term_count = terms.shape[1]
    weighted_terms = terms.T * weights
    weighted_products = (weighted_terms[:, np.newaxis] * terms.T).reshape(term_count**2, -1)
    observed_sums = weighted_terms @ outcomes

    prior = np.zeros_like(observed_sums)
    prior[0] = np.log((observed_sums[0] + 0.5) / (weights @ np.exp(offsets) + 0.5))
    coefficients = prior.copy()
    for _ in range(_MAX_NEWTON_STEPS):
        means = compute_bounded_exp(offsets + terms @ coefficients)
        gradients = observed_sums - weighted_terms @ means - _RIDGE_PENALTY * (coefficients - prior)
        hessians = (weighted_products @ means).T.reshape(-1, term_count, term_count)
        hessians += _RIDGE_PENALTY * np.eye(term_count)
        steps = np.linalg.solve(hessians, gradients.T[..., np.newaxis])[..., 0].T
        max_increases = (terms @ steps).max(axis=0)
        coefficients += steps / np.maximum(max_increases / _MAX_LOG_INCREASE, 1)
        if np.abs(steps).max() < _NEWTON_TOLERANCE:
            break
    return coefficients


def _compute_knot_baselines(family: Survival) -> NDArray[np.float64]:
    """Return 0, and then the sum over the causes of H0 at each knot."""
    return np.append(0, np.sum([after for _, after in family.baselines], axis=0))


def _compute_midpoints(values: NDArray) -> NDArray:
    return (values[:-1] + values[1:]) / 2
