"""Functions of the other inputs that predict the treatment or the outcome, and the propensity that they give.

A product that predicts only one of the two is kept too. The outcome model can miss its weak part in the outcome, and
that part times its strong part in the treatment is bias (Belloni, Chernozhukov and Hansen, 2014).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.special import expit, logit

from potentia.families.base import TINY
from potentia.inference import config
from potentia.inference.cross_fit import CrossFit
from potentia.inference.linear_algebra import RIDGE, center_terms, compute_gram, standardize_terms
from potentia.inference.terms.base import InputTerms

# Products are chosen on this many rows, and on all those of a rare arm.
_MAX_ROWS = 12_000
_MAX_INPUTS = 40
_MAX_LEVELS = 4
_MAX_NONLINEAR_TERMS = 3
_MAX_OUTCOMES = 4
# Each round can multiply earlier products by one more input.
_ROUND_COUNT = 3
_PRODUCTS_PER_ROUND = 6
_ROWS_PER_PRODUCT = 30
_MAX_NEWTON_STEPS = 12
_NEWTON_TOLERANCE = 0.05
_MAX_STEP_DEVIATION = 2.0
_INITIAL_PENALTY = 10.0
_PENALTY_RANGE = (1.0, 1e6)


@dataclass(frozen=True)
class Confounders:
    """Arrays of shape (n_terms, n_rows). The terms are standardized."""

    main_terms: NDArray[np.float64]  # Slopes and levels, the most relevant first.
    products: NDArray[np.float64]
    predictions: NDArray[np.float64]  # Of each of the treatment's terms: a log-odds, or a mean.


class _RidgeFit(NamedTuple):
    coefficients: NDArray[np.float64]  # The intercept first.
    residuals: NDArray[np.float64]


def find_confounders(cross_fit: CrossFit, column: int, targets: NDArray, is_binary: bool) -> Confounders:
    """`targets` are the indicators of the treatment's levels, or its standardized value."""
    sample = cross_fit.sample
    rows, weights = _draw_rows(cross_fit, targets, is_binary)
    inputs = _rank_inputs(cross_fit, column, targets[:, rows], weights, rows)
    level_means = _compute_level_means(cross_fit, column, targets)
    no_terms = targets[:0]
    parts = [
        standardize_terms(
            terms.evaluate(
                sample.get_completed(terms.index), terms.main_count + min(terms.nonlinear_count, _MAX_NONLINEAR_TERMS)
            )
        )
        for terms in inputs
    ]
    leading_parts = [part[: 1 if terms.has_slope else _MAX_LEVELS] for terms, part in zip(inputs, parts, strict=True)]
    main_terms = np.clip(np.vstack([no_terms, *leading_parts]), -config.MAX_Z_SCORE, config.MAX_Z_SCORE)
    additive_terms = np.vstack([no_terms, *parts])
    outcomes = cross_fit.response_scale.observed[:_MAX_OUTCOMES, rows]
    outcomes = center_terms(outcomes, weights) / (np.ptp(outcomes) or 1)

    products = no_terms
    for round_index in range(_ROUND_COUNT + 1):
        features = np.vstack([additive_terms[:, rows], products[:, rows]])
        fits = [_fit_ridge(features, target, weights, is_binary) for target in targets[:, rows]]
        has_rows = (len(products) + 1) * _ROWS_PER_PRODUCT <= min(len(weights), weights.sum())
        if round_index == _ROUND_COUNT or not has_rows or not len(main_terms):
            break
        outcome_features = np.vstack([features, targets[:, rows]])
        residuals = [fit.residuals for fit in fits]
        residuals += [_fit_ridge(outcome_features, outcome, weights, is_binary=False).residuals for outcome in outcomes]
        factors = np.vstack([main_terms, products])
        firsts, seconds = _select_products(factors[:, rows], main_terms[:, rows], residuals, weights)
        if not len(firsts):
            break
        products = np.vstack([products, standardize_terms(factors[firsts] * main_terms[seconds])])
    coefficients = np.array([fit.coefficients for fit in fits])
    predictions = coefficients[:, :1] + coefficients[:, 1:] @ np.vstack([additive_terms, products])
    return Confounders(np.vstack([*level_means, main_terms]), products, predictions)


def _compute_level_means(cross_fit: CrossFit, column: int, targets: NDArray) -> list[NDArray[np.float64]]:
    """Return, for each column with absorbed levels, the mean treatment in each row's level.

    An effect that varies with the level mostly varies with this mean (Arkhangelsky and Imbens, 2024).
    """
    frequencies = cross_fit.sample.design.row_frequencies
    means = []
    for other in sorted(cross_fit.basis.absorbed.keys() - {column}):
        codes = cross_fit.sample.get_unpooled_codes(other)
        totals = np.array([np.bincount(codes, target * frequencies) for target in targets])
        means.append(standardize_terms((totals / np.bincount(codes, frequencies))[:, codes]))
    return means


def _draw_rows(cross_fit: CrossFit, targets: NDArray, is_binary: bool) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Return equally many random rows of each large arm, and how many independent observations each stands for."""
    sample = cross_fit.sample
    design = sample.design
    weights = design.row_frequencies
    if sample.inclusion_probabilities is not None:
        weights = weights / sample.inclusion_probabilities * sample.inclusion_probabilities.mean()
    if design.groups is not None and design.is_constant_within_groups(targets):  # Each cluster was treated once.
        weights = weights / design.sum_by_cluster(weights)[design.groups]
    if len(sample) <= _MAX_ROWS:
        return np.arange(len(sample)), weights
    arms = (np.arange(1, len(targets) + 1) @ targets).astype(np.intp) if is_binary else np.zeros(len(sample), np.intp)
    sizes = np.bincount(arms)
    probabilities = np.minimum(_MAX_ROWS / np.count_nonzero(sizes) / np.maximum(sizes, 1), 1)[arms]
    rows = np.flatnonzero(np.random.default_rng(0).random(len(sample)) < probabilities)
    return rows, weights[rows] / probabilities[rows]


def _rank_inputs(
    cross_fit: CrossFit, column: int, targets: NDArray, weights: NDArray, rows: NDArray
) -> list[InputTerms]:
    """Return the inputs with the largest sum of relevance to the outcome and correlation with the treatment."""
    sample = cross_fit.sample
    inputs = [
        terms
        for terms in cross_fit.model_terms.regressors
        if terms.index != column and terms.main_count and terms.index not in sample.source.fixed_effects
    ]
    weighted_targets = center_terms(targets, weights) * weights
    covariances = np.zeros(len(inputs))
    for position, terms in enumerate(inputs):
        values = terms.evaluate(sample.get_completed(terms.index)[rows], _MAX_LEVELS)
        covariances[position] = np.abs(standardize_terms(values) @ weighted_targets.T).max()
    relevance = cross_fit.choices.relevance
    scores = covariances / (covariances.sum() or 1) + relevance[[terms.index for terms in inputs]] / (
        relevance.sum() or 1
    )
    return [inputs[position] for position in np.argsort(-scores, kind="stable")[:_MAX_INPUTS]]


def _fit_ridge(features: NDArray, target: NDArray, weights: NDArray, is_binary: bool) -> _RidgeFit:
    """Fit a linear or logistic regression at the ridge penalty of greatest evidence (MacKay, 1992).

    The penalty keeps a trial's propensity flat, however many covariates there are.
    """
    matrix = np.vstack([np.ones(len(target)), features])
    is_slope = np.arange(len(matrix)) > 0
    coefficients = np.zeros(len(matrix))
    mean = np.average(target, weights=weights)
    coefficients[0] = logit(np.clip(mean, RIDGE, 1 - RIDGE)) if is_binary else mean
    penalty = _INITIAL_PENALTY
    information = None if is_binary else compute_gram(matrix, weights)

    def predict() -> NDArray[np.float64]:
        return expit(coefficients @ matrix) if is_binary else coefficients @ matrix

    for _ in range(_MAX_NEWTON_STEPS):
        fitted = predict()
        if is_binary or information is None:
            information = compute_gram(matrix, weights * fitted * (1 - fitted))
        dispersion = 1.0 if is_binary else np.average(np.square(target - fitted), weights=weights)
        penalties = is_slope * dispersion * penalty + RIDGE * (information.diagonal() + 1)
        inverse = linalg.inv(information + np.diag(penalties), check_finite=False)
        step = inverse @ (matrix @ (weights * (target - fitted)) - penalties * coefficients)
        # Where an arm is rare, a full first step can overshoot.
        step_size = min(1, _MAX_STEP_DEVIATION / (np.std(step @ matrix) + TINY)) if is_binary else 1
        coefficients += step_size * step
        effective_count = (1 - penalties * inverse.diagonal())[1:].sum()
        penalty = float(np.clip(effective_count / (np.square(coefficients[1:]).sum() + RIDGE), *_PENALTY_RANGE))
        if step @ information @ step < _NEWTON_TOLERANCE * dispersion:
            break
    return _RidgeFit(coefficients, target - predict())


def _select_products(
    factors: NDArray, main_terms: NDArray, residuals: list[NDArray], weights: NDArray
) -> tuple[NDArray[np.intp], ...]:
    """Return the indices of the factors and main terms whose products stand out from chance in any of `residuals`."""
    z_scores = np.zeros((len(factors), len(main_terms)))
    squared_factors = np.square(factors)
    squared_terms = np.square(main_terms)
    for residual in residuals:
        totals = (factors * (residual * weights)) @ main_terms.T
        variances = (squared_factors * (np.square(residual * weights) / weights.min())) @ squared_terms.T
        z_scores = np.maximum(z_scores, np.abs(totals) / np.sqrt(variances + TINY))
    z_scores[: len(main_terms)] = np.triu(z_scores[: len(main_terms)], 1)
    # The universal threshold, which the largest of that many normal scores rarely exceeds (Donoho and Johnstone, 1994).
    threshold = np.sqrt(2 * np.log(2 + np.count_nonzero(z_scores)))
    best = np.argsort(-z_scores, axis=None, kind="stable")[:_PRODUCTS_PER_ROUND]
    return np.unravel_index(best[z_scores.flat[best] > threshold], z_scores.shape)
