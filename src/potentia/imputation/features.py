"""Features: the numeric vectors that the terms of an imputation model multiply, and their means by group."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

#: The `column` of a feature of the outcome or of the design.
NO_COLUMN = -1

# Normal scores are interpolated between these quantiles. The first and the last round to the extreme values.
_SCORE_QUANTILES = np.concatenate([[0], ndtr(np.linspace(-4, 4, 61)), [1]])


@dataclass(frozen=True, eq=False)
class Grouping:
    """A partition of the rows: clusters, strata, or the levels of a fixed effect or of a high-cardinality category."""

    codes: NDArray[np.intp]  # Consecutive from 0.
    frequencies: NDArray[np.float64]  # The number of observations in each row.
    column: int = NO_COLUMN

    @classmethod
    def from_labels(cls, labels: NDArray, frequencies: NDArray, column: int = NO_COLUMN) -> Grouping:
        return cls(pd.factorize(labels)[0], frequencies, column)

    @cached_property
    def sizes(self) -> NDArray[np.float64]:
        """The number of observations in each group."""
        return np.bincount(self.codes, self.frequencies).astype(np.float64)

    def compute_means(self, values: NDArray) -> NDArray[np.float64]:
        return np.bincount(self.codes, values * self.frequencies) / self.sizes


@dataclass(eq=False)
class Feature:
    """A standardized number or an indicator. The features of an imputed column change in place as the chain runs.

    Numbers are stored as float32 to save memory. All arithmetic on them is in float64.
    """

    values: NDArray  # One per row, or one per group of `grouping`.
    column: int = NO_COLUMN
    score: Feature | None = None  # The normal scores of a number that has more than two values.
    grouping: Grouping | None = None
    _group_means: dict[Grouping, Feature] = field(default_factory=dict)

    @property
    def factor(self) -> Feature:
        """The form that enters nonlinear terms, in which outliers have little leverage."""
        return self.score or self

    def take(self, rows: NDArray) -> NDArray:
        """Return a copy of the values at `rows`."""
        if self.grouping is not None:
            rows = self.grouping.codes.take(rows)
        return self.values.take(rows)

    def average_by(self, grouping: Grouping) -> Feature:
        """Return the feature of each row's group mean, which `copy_rows` keeps up to date."""
        if grouping not in self._group_means:
            score = self.score and self.score.average_by(grouping)
            self._group_means[grouping] = Feature(grouping.compute_means(self.values), self.column, score, grouping)
        return self._group_means[grouping]

    def copy_rows(self, source_rows: NDArray, target_rows: NDArray) -> None:
        self.values[target_rows] = self.values[source_rows]
        for grouping, feature in self._group_means.items():
            feature.values = grouping.compute_means(self.values)
        if self.score is not None:
            self.score.copy_rows(source_rows, target_rows)


#: The product of some features. The empty product is the intercept.
type Term = tuple[Feature, ...]


def list_linear_terms(features: Sequence[Feature]) -> list[Term]:
    return [(feature,) for feature in features]


def list_columns(term: Term) -> list[int]:
    return [feature.column for feature in term]


def build_term_matrix(terms: Sequence[Term], rows: NDArray) -> NDArray[np.float64]:
    """Return the values of `terms` at `rows`, of shape (n_terms, n_rows)."""
    values_by_feature: dict[Feature, NDArray] = {}
    matrix = np.empty((len(terms), len(rows)))
    for term_values, term in zip(matrix, terms, strict=True):
        if len(term) == 1:
            term_values[:] = term[0].take(rows)
            continue
        term_values[:] = 1
        for feature in term:
            if feature not in values_by_feature:
                values_by_feature[feature] = feature.take(rows)
            term_values *= values_by_feature[feature]
    return matrix


def encode_numbers(values: NDArray, column: int = NO_COLUMN) -> list[Feature]:
    """Return the one feature of `values`, in which NaN becomes the mean, or none if they are constant."""
    is_observed = ~np.isnan(values)
    observed = values[is_observed].astype(np.float64, copy=False)
    low = observed.min(initial=np.inf)
    span = observed.max(initial=-np.inf) - low
    if span <= 0:
        return []
    observed = (observed - low) / span  # Squares of the original values could overflow.
    feature = Feature(_standardize(observed, is_observed), column)
    if ((observed > 0) & (observed < 1)).any():
        feature.score = Feature(_standardize(_compute_normal_scores(observed), is_observed), column)
    return [feature]


def encode_levels(codes: NDArray, column: int = NO_COLUMN) -> list[Feature]:
    """Return an indicator for each of the consecutive `codes`, or only one for two levels. -1 is a missing value."""
    level_count = int(codes.max()) + 1
    first_code = int(level_count <= 2)
    return [Feature(codes == code, column) for code in range(first_code, level_count)]


def _standardize(observed: NDArray[np.float64], is_observed: NDArray[np.bool_]) -> NDArray[np.float32]:
    standardized = np.zeros(len(is_observed), np.float32)
    standardized[is_observed] = (observed - observed.mean()) / observed.std()
    return standardized


def _compute_normal_scores(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the normal quantiles of the midranks of `values`."""
    sorted_values = np.sort(values)
    knots = np.unique(sorted_values[np.rint(_SCORE_QUANTILES * (len(values) - 1)).astype(np.intp)])
    midranks = (np.searchsorted(sorted_values, knots, "left") + np.searchsorted(sorted_values, knots, "right")) / 2
    return np.interp(values, knots, ndtri(midranks / len(values)))
