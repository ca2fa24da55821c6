"""Rank the covariates by their relevance to an incomplete column, so that a wide table costs little per column."""

import numpy as np
from numpy.typing import NDArray

from potentia.imputation.features import Feature, build_term_matrix, list_linear_terms

_MAX_ROWS = 5000


def draw_subsample(row_count: int, max_row_count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Return the sorted indices of at most `max_row_count` random rows."""
    if row_count <= max_row_count:
        return np.arange(row_count)
    return np.sort(rng.choice(row_count, max_row_count, replace=False))


class CovariateRanker:
    """A covariate's relevance is its greatest absolute correlation with a feature of the column or of the outcome."""

    def __init__(
        self, covariates: list[Feature], outcome: list[Feature], frequencies: NDArray, rng: np.random.Generator
    ) -> None:
        self._covariates = covariates
        self._columns = np.array([feature.column for feature in covariates])
        self._rows = draw_subsample(len(frequencies), _MAX_ROWS, rng)
        self._frequencies = frequencies[self._rows]
        self._normalized_covariates = self._normalize(covariates)
        self._outcome_relevance = self._compute_relevance(outcome)

    def rank_covariates(self, column: int, features: list[Feature], max_count: int) -> list[Feature]:
        """Return up to `max_count` covariates of other columns, the most relevant to `features` first."""
        relevance = np.maximum(self._compute_relevance(features), self._outcome_relevance)
        order = np.argsort(-relevance.round(9), kind="stable")
        order = order[self._columns[order] != column]
        return [self._covariates[index] for index in order[:max_count]]

    def _compute_relevance(self, features: list[Feature]) -> NDArray[np.float64]:
        correlations = self._normalized_covariates @ self._normalize(features).T
        return np.abs(correlations).max(axis=1, initial=0)

    def _normalize(self, features: list[Feature]) -> NDArray[np.float64]:
        """Return vectors whose dot products are the rank-based correlations of `features`. A constant becomes 0."""
        values = build_term_matrix(list_linear_terms([feature.factor for feature in features]), self._rows)
        values -= (values @ self._frequencies / self._frequencies.sum())[:, np.newaxis]
        values *= np.sqrt(self._frequencies)
        values /= np.sqrt(np.vecdot(values, values))[:, np.newaxis] + 1e-6
        return values
