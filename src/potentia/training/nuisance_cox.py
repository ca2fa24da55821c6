"""A small ridge-penalized Cox model on linear splines of the inputs, for the nuisance models of a survival target."""

from collections.abc import Iterator
from heapq import nlargest
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from potentia.data.sample import Sample
from potentia.families.follow_up import EVENT, FollowUp, RiskSets

# A nuisance model is fitted on a random subsample of at most this size.
_MAX_ROWS = 20_000
_MAX_TERMS = 60
_MIN_EVENTS_PER_TERM = 10
# Only the most frequent levels of a categorical input are candidate terms.
_MAX_LEVELS = 30
# The knots of a numeric input's spline. The outer two winsorize it, so that no outlier dominates the fit.
_KNOT_QUANTILES = (0.005, 0.2, 0.5, 0.8, 0.995)
# Equivalent to a normal prior with standard deviation 0.5 on the coefficient of each standardized term.
_RIDGE_PENALTY = 4.0
# Bounds the absolute log hazard ratio of a row to the typical row.
_MAX_LOG_HAZARD_RATIO = 10.0


class _Term(NamedTuple):
    """A column of the design matrix: a ramp of a numeric input, or an indicator of a level or of a missing value."""

    column_index: int
    kind: Literal["ramp", "level", "missing"]
    low: float = 0.0  # A ramp clips the input to [low, high].
    high: float = 0.0
    level_code: int = 0


class _StandardizedTerm(NamedTuple):
    values: NDArray[np.float64]
    mean: float
    scale: float


def fit_log_hazard_ratios(sample: Sample, follow_up: FollowUp, cause: int = EVENT) -> NDArray[np.float64]:
    """Return each row's log hazard ratio of `cause` to the typical row."""
    log_hazard_ratios = _fit_linear_predictor(sample, follow_up, follow_up.cause == cause)
    return np.clip(log_hazard_ratios, -_MAX_LOG_HAZARD_RATIO, _MAX_LOG_HAZARD_RATIO)


def draw_fitting_rows(sample: Sample) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Return the rows that a nuisance model is fitted on, and their weights in units of one observation."""
    design = sample.design
    rows = np.sort(np.random.default_rng(0).permutation(design.row_count)[:_MAX_ROWS])
    return rows, design.row_weights[rows] * design.observation_count / design.row_count


def estimate_breslow_increments(risk_sets: RiskSets, event_weights: NDArray, weighted_hazards: NDArray) -> NDArray:
    """Return the increments of Breslow's baseline cumulative hazard at `risk_sets.times`."""
    return risk_sets.sum_exits(event_weights) / risk_sets.sum_at_risk(weighted_hazards)


def _fit_linear_predictor(sample: Sample, follow_up: FollowUp, event: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Select terms and fit a Cox model on a subsample, and return its linear predictor for all rows."""
    rows, weights = draw_fitting_rows(sample)
    event_weights = weights * event[rows]
    risk_sets = RiskSets(follow_up.take(rows))

    # Select the terms that correlate most with the martingale residuals of the null model.
    null_increments = estimate_breslow_increments(risk_sets, event_weights, weights)
    residuals = event_weights - weights * risk_sets.sum_over_follow_up(null_increments)
    event_count = float(sample.design.row_frequencies[rows] @ event[rows])
    term_count = int(min(event_count / _MIN_EVENTS_PER_TERM, _MAX_TERMS))
    terms = nlargest(
        term_count,
        _iter_candidate_terms(sample, rows),
        key=lambda term: abs(_standardize_term(term, sample, rows).values @ residuals),
    )
    log_hazard_ratios = np.zeros(len(event))
    if not terms:
        return log_hazard_ratios

    design_matrix = np.empty((len(terms), len(rows)))
    means = np.empty(len(terms))
    scales = np.empty(len(terms))
    for index, term in enumerate(terms):
        design_matrix[index], means[index], scales[index] = _standardize_term(term, sample, rows)
    coefficients = _fit_cox_coefficients(design_matrix, risk_sets, event_weights, weights)
    for term, coefficient, mean, scale in zip(terms, coefficients, means, scales, strict=True):
        log_hazard_ratios += coefficient * (_evaluate_term(term, sample.columns[term.column_index]) - mean) / scale
    return log_hazard_ratios


def _fit_cox_coefficients(
    design_matrix: NDArray, risk_sets: RiskSets, event_weights: NDArray, weights: NDArray
) -> NDArray[np.float64]:
    """Maximize the ridge-penalized Breslow partial likelihood. `design_matrix` has shape (n_terms, n_rows)."""
    from scipy.optimize import minimize

    total_event_weight = event_weights.sum()
    event_sums = risk_sets.sum_exits(event_weights)

    def compute_loss_and_gradient(coefficients: NDArray) -> tuple[float, NDArray]:
        linear_predictor = np.clip(coefficients @ design_matrix, -100, 100)
        weighted_hazards = weights * np.exp(linear_predictor)
        risk_sums = risk_sets.sum_at_risk(weighted_hazards)
        penalty = _RIDGE_PENALTY / 2 * coefficients @ coefficients
        loss = event_sums @ np.log(risk_sums) - event_weights @ linear_predictor + penalty

        expected_events = weighted_hazards * risk_sets.sum_over_follow_up(event_sums / risk_sums)
        gradient = design_matrix @ (expected_events - event_weights) + _RIDGE_PENALTY * coefficients
        return loss / total_event_weight, gradient / total_event_weight

    initial_coefficients = np.zeros(len(design_matrix))
    result = minimize(
        compute_loss_and_gradient, initial_coefficients, jac=True, method="L-BFGS-B", options={"maxiter": 40}
    )
    return result.x


def _iter_candidate_terms(sample: Sample, rows: NDArray) -> Iterator[_Term]:
    """Yield the candidate terms of each used input, based on its values in `rows`."""
    for column_index, (column, array) in enumerate(zip(sample.schema.columns, sample.columns, strict=True)):
        if not column.is_used:
            continue
        values = array[rows]
        if not column.is_numeric:
            level_counts = np.bincount(values[values >= 0])
            for code in np.argsort(-level_counts, kind="stable")[:_MAX_LEVELS]:
                yield _Term(column_index, "level", level_code=code)
            continue
        observed_values = values[~np.isnan(values)]
        if len(observed_values) < len(values):
            yield _Term(column_index, "missing")
        if len(observed_values):
            knots = np.unique(np.quantile(observed_values, _KNOT_QUANTILES, method="nearest"))
            for knot in knots[:-1]:
                yield _Term(column_index, "ramp", low=float(knot), high=float(knots[-1]))


def _standardize_term(term: _Term, sample: Sample, rows: NDArray) -> _StandardizedTerm:
    """Return the values of `term` in `rows` with mean 0 and variance 1, and their original mean and scale."""
    values = _evaluate_term(term, sample.columns[term.column_index][rows])
    mean = values.mean()
    value_range = np.ptp(values) or 1.0
    # Squares in the original units could overflow.
    standard_deviation = value_range * np.std((values - mean) / value_range)
    scale = standard_deviation or 1.0
    return _StandardizedTerm((values - mean) / scale, mean, scale)


def _evaluate_term(term: _Term, values: NDArray) -> NDArray[np.float64]:
    """Return the design-matrix column of `term`, given the `values` of its input."""
    match term.kind:
        case "ramp":
            return np.nan_to_num(np.clip(values.astype(np.float64), term.low, term.high), nan=term.low)
        case "level":
            return (values == term.level_code).astype(np.float64)
        case "missing":
            return np.isnan(values).astype(np.float64)
