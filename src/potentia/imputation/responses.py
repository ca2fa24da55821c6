"""What an imputation model predicts about a number or a category, and how it turns predictions into values."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from potentia.families.base import TINY
from potentia.imputation.features import Term
from potentia.imputation.matching import Donors, draw_donors
from potentia.imputation.multinomial import draw_levels, sum_by_level
from potentia.imputation.regression import LeastSquares, RandomIntercepts, draw_predictions
from potentia.imputation.selection import ForwardSelector, SelectionRows

_MAX_LEVEL_SCORES = 10
# Levels times rows. Beyond it, a multinomial model is too slow, and levels are drawn by matching.
_MAX_MULTINOMIAL_SIZE = 5_000_000
_MIN_POOL_SIZE = 5
# A linear prediction of the spread can be negative, so it is at least this fraction of the mean.
_MIN_RELATIVE_SPREAD = 0.25
# A value that this fraction of the donors share, such as 0 for "none", is copied without adjustment.
_MIN_POINT_MASS = 0.05


class Draw(NamedTuple):
    """One posterior draw of an imputation model. Its rows are the donors, followed by the recipients."""

    regression: LeastSquares
    effects: list[RandomIntercepts]
    donors: Donors
    rng: np.random.Generator

    def predict(self, response: NDArray) -> NDArray:
        return draw_predictions(self.regression, self.effects, response, self.rng)

    def match(self, scores: NDArray) -> NDArray[np.intp]:
        """Return a donor for each recipient. With more scores, a pool of the same size holds worse matches."""
        pool_size = max(np.sqrt(self.donors.counts.sum()) / len(scores), _MIN_POOL_SIZE)
        return draw_donors(scores, self.donors, pool_size, self.rng)


class Response(Protocol):
    terms: list[Term]

    def draw_sources(self, draw: Draw) -> NDArray[np.intp]:
        """Return for each recipient the index of the donor whose value it gets."""


class NumericResponse:
    """Matches on the predicted location and spread, and adds the donor's residual to the recipient's prediction.

    The spread carries U-shaped relations, which the location misses. The residual corrects for an imperfect match
    (Schenker and Taylor, 1996). The result is rounded to the nearest observed value.
    """

    def __init__(self, scales: NDArray, counts: NDArray, selector: ForwardSelector, subsample: SelectionRows) -> None:
        """`scales` holds the donors' standardized values and their normal scores. The more predictable row is used."""
        fits = [selector.select_terms(scale[np.newaxis, subsample.donor_indices]) for scale in scales]
        best = int(np.argmin([np.square(residuals[0]) @ subsample.counts for _, residuals in fits]))
        location_terms, residuals = fits[best]
        spread_terms, _ = selector.select_terms(np.abs(residuals))
        self.terms = list(dict.fromkeys(selector.required + location_terms + spread_terms))

        self._values = scales[best]
        distinct_values, self._first_donors, codes = np.unique(self._values, return_index=True, return_inverse=True)
        self._midpoints = (distinct_values[:-1] + distinct_values[1:]) / 2
        value_counts = np.bincount(codes, counts)
        self._is_point_mass = value_counts[codes] >= max(_MIN_POINT_MASS * counts.sum(), _MIN_POOL_SIZE)

    def draw_sources(self, draw: Draw) -> NDArray[np.intp]:
        location = draw.predict(self._values)
        donor_count = len(self._values)
        residuals = self._values - location[:donor_count]
        spread = draw.regression.predict(np.abs(residuals))
        matches = draw.match(np.array([location, spread]))
        spread = np.maximum(spread, _MIN_RELATIVE_SPREAD * np.abs(residuals).mean() + TINY)
        errors = residuals[matches] * spread[donor_count:] / spread[matches]
        nearest_values = np.searchsorted(self._midpoints, location[donor_count:] + _compute_error_scale(draw) * errors)
        return np.where(self._is_point_mass[matches], matches, self._first_donors[nearest_values])


class CategoricalResponse:
    """Predicts the most predictable scorings of the levels, their canonical variates, and draws a level given those.

    Matching in several dimensions leaves residual confounding, so a multinomial model draws among three or more levels.
    """

    def __init__(self, codes: NDArray, counts: NDArray, selector: ForwardSelector, subsample: SelectionRows) -> None:
        _, self._first_donors, self._codes = np.unique(codes, return_index=True, return_inverse=True)
        level_fractions = np.bincount(self._codes, counts) / counts.sum()
        frequent_codes = np.argsort(-level_fractions, kind="stable")[:_MAX_LEVEL_SCORES]
        indicators = np.equal.outer(frequent_codes, self._codes[subsample.donor_indices])
        responses = indicators[: max(len(level_fractions) - 1, 1)]
        self.terms = selector.required + selector.select_terms(responses)[0]

    def draw_sources(self, draw: Draw) -> NDArray[np.intp]:
        level_scores = self._compute_level_scores(draw)
        predictions = np.array([draw.predict(scores[self._codes]) for scores in level_scores])
        level_count = len(self._first_donors)
        if level_count > 2 and level_count * predictions.shape[1] <= _MAX_MULTINOMIAL_SIZE:
            return self._first_donors[draw_levels(predictions, self._codes, draw.donors.weights, draw.rng)]
        return draw.match(predictions)

    def _compute_level_scores(self, draw: Draw) -> NDArray:
        """Return standardized scores, of shape (n_scores, n_levels)."""
        regression = draw.regression
        weights = regression.weights
        level_weights = np.bincount(self._codes, weights)
        if len(level_weights) <= 2:
            return np.arange(len(level_weights), dtype=np.float64)[np.newaxis]
        level_sums = sum_by_level(regression.donor_terms, self._codes, weights)
        level_sums -= np.outer(level_weights / weights.sum(), level_sums.sum(axis=0))
        moments = level_sums / np.sqrt(level_weights)[:, np.newaxis]
        _, vectors = np.linalg.eigh(moments @ regression.solve(moments).T)
        rank = len(regression.terms) - 1 + len(draw.effects) * len(level_weights)
        score_count = max(min(len(level_weights) - 1, rank, _MAX_LEVEL_SCORES), 1)
        scores = vectors.T[-score_count:] * np.sqrt(weights.sum() / level_weights)
        return scores * np.sign(scores[:, :1])


def _compute_error_scale(draw: Draw) -> float:
    """Return the factor that undoes the shrinkage of the residuals by the fit, which unequal weights increase."""
    counts, weights = draw.donors
    design_effect = np.sum(np.square(weights) / counts) * counts.sum() / weights.sum() ** 2
    slope_count = len(draw.regression.terms) - 1
    return np.sqrt(1 + design_effect * slope_count / max(counts.sum() - slope_count, 1))
