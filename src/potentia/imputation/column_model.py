"""The imputation model of one column, and the current values of its missing rows."""

import numpy as np
from numpy.typing import NDArray

from potentia.data.sample import Sample
from potentia.imputation.features import Feature, Grouping, build_term_matrix, list_columns, list_linear_terms
from potentia.imputation.matching import Donors
from potentia.imputation.predictors import Predictors, compute_sampling_weights, find_missing_rows, number_levels
from potentia.imputation.regression import LeastSquares, RandomIntercepts
from potentia.imputation.responses import CategoricalResponse, Draw, NumericResponse, Response
from potentia.imputation.screening import CovariateRanker, draw_subsample
from potentia.imputation.selection import MAX_COVARIATES, Candidates, SelectionRows, build_selector

_MAX_SELECTION_ROWS = 5000
# In a large table, the donors are a subsample that adds about this fraction to a pooled variance, within the limits.
_SUBSAMPLING_VARIANCE = 0.02
_DONOR_LIMITS = (20_000, 200_000)


class ColumnModel:
    """Draws the missing values of the column `index`.

    A *unit* gets one value: it is a row, or a group if the column is constant within the groups of a clustering. One
    row represents each unit. A *donor* is a unit with an observed value, and a *recipient* is one without.
    """

    def __init__(
        self, sample: Sample, index: int, predictors: Predictors, ranker: CovariateRanker, rng: np.random.Generator
    ) -> None:
        self.index = index
        self._values = sample.columns[index]
        self.is_missing = find_missing_rows(sample, index)
        self._missing_rows = np.flatnonzero(self.is_missing)
        self._features = [feature for feature in predictors.covariates if feature.column == index]
        covariates = ranker.rank_covariates(index, self._features, MAX_COVARIATES)
        related_columns = {feature.column for feature in covariates}
        indicators = [feature for feature in predictors.indicators if feature.column in related_columns]
        random_effects = [grouping for grouping in predictors.random_effects if grouping.column != index]
        candidates = Candidates(predictors.outcome, covariates, indicators, random_effects)
        counts = sample.design.row_frequencies
        weights = compute_sampling_weights(sample)

        representative_rows = np.arange(len(self._values))
        if units := self._find_constant_clustering(predictors.clusterings):
            representative_rows = self._find_representative_rows(units)
            candidates = _aggregate_candidates(candidates, units)
            random_effects = [grouping for grouping in random_effects if _is_coarser(grouping, representative_rows)]
            counts = np.ones(len(counts))
            weights = units.compute_means(weights)[units.codes]
        is_representative = representative_rows == np.arange(len(self._values))
        self._donor_rows = np.flatnonzero(is_representative & ~self.is_missing)
        self.recipient_rows = np.flatnonzero(is_representative & self.is_missing)
        if not random_effects and sample.design.frequencies is None:  # A group's intercept needs all of its donors.
            self._donor_rows = _subsample_donors(self._donor_rows, len(self.recipient_rows), rng)
        self._missing_units = representative_rows[self._missing_rows]
        # For the row that represents a unit, the row whose value it has.
        self._source_rows = np.where(self.is_missing, self._donor_rows[0], np.arange(len(self._values)))

        self._random_effects = random_effects
        self._counts = counts[self._donor_rows]
        self._weights = weights[self._donor_rows] * self._counts
        self._weights *= self._counts.sum() / self._weights.sum()
        self._clusters = None if sample.design.groups is None else sample.design.groups[self._donor_rows]
        self._response = self._build_response(candidates, rng)

    def draw_values(self, rows: NDArray, excluded_columns: frozenset[int], rng: np.random.Generator) -> None:
        """Impute `rows`, a subset of `recipient_rows`, without the terms that use any of `excluded_columns`."""
        if len(rows):
            terms = [term for term in self._response.terms if excluded_columns.isdisjoint(list_columns(term))]
            all_rows = np.concatenate([self._donor_rows, rows])
            weights = self._draw_bootstrap_weights(rng)
            regression = LeastSquares(build_term_matrix(terms, all_rows), weights)
            effects = [
                RandomIntercepts(grouping, all_rows, self._counts, self._weights) for grouping in self._random_effects
            ]
            draw = Draw(regression, effects, Donors(self._counts, weights), rng)
            self._source_rows[rows] = self._donor_rows[self._response.draw_sources(draw)]
        source_rows = self._source_rows[self._missing_units]
        for feature in self._features:
            feature.copy_rows(source_rows, self._missing_rows)

    def complete_column(self) -> NDArray:
        """Return a copy of the column with its current imputations."""
        values = self._values.copy()
        values[self._missing_rows] = self._values[self._source_rows[self._missing_units]]
        return values

    def _draw_bootstrap_weights(self, rng: np.random.Generator) -> NDArray[np.float64]:
        """Return the donors' weights in a Bayesian bootstrap of the clusters, which makes the imputations proper."""
        if self._clusters is None:
            return self._weights * rng.standard_gamma(self._counts) / self._counts
        return self._weights * rng.standard_exponential(self._clusters.max() + 1)[self._clusters]

    def _build_response(self, candidates: Candidates, rng: np.random.Generator) -> Response:
        indices = draw_subsample(len(self._donor_rows), _MAX_SELECTION_ROWS, rng)
        subsample = SelectionRows(indices, self._donor_rows[indices], self._counts[indices], self._counts.sum())
        selector = build_selector(candidates, subsample)
        match self._features:
            case [Feature(score=Feature() as score) as feature]:
                scales = build_term_matrix(list_linear_terms([feature, score]), self._donor_rows)
                return NumericResponse(scales, self._counts, selector, subsample)
        codes = number_levels(self._values, self.is_missing)
        return CategoricalResponse(codes[self._donor_rows], self._counts, selector, subsample)

    def _find_constant_clustering(self, clusterings: list[Grouping]) -> Grouping | None:
        """Return the coarsest clustering in which observed values repeat within groups, and never differ."""
        is_observed = ~self.is_missing
        for clustering in sorted(clusterings, key=lambda clustering: len(clustering.sizes)):
            observed_representatives = self._find_representative_rows(clustering)[is_observed]
            has_repeats = (observed_representatives != np.flatnonzero(is_observed)).any()
            if has_repeats and np.array_equal(self._values[observed_representatives], self._values[is_observed]):
                return clustering
        return None

    def _find_representative_rows(self, grouping: Grouping) -> NDArray[np.intp]:
        """Return for each row one row of its group, which is observed if any is."""
        rows = np.empty(len(grouping.sizes), np.intp)
        rows[grouping.codes] = np.arange(len(grouping.codes))
        rows[grouping.codes[~self.is_missing]] = np.flatnonzero(~self.is_missing)
        return rows[grouping.codes]


def _subsample_donors(donor_rows: NDArray, recipient_count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Return enough of `donor_rows`. The model's error enters an estimate in proportion to the missing fraction."""
    unit_count = len(donor_rows) + recipient_count
    required_count = recipient_count**2 / unit_count / _SUBSAMPLING_VARIANCE
    return donor_rows[draw_subsample(len(donor_rows), int(np.clip(required_count, *_DONOR_LIMITS)), rng)]


def _is_coarser(grouping: Grouping, representative_rows: NDArray) -> bool:
    """Return whether each unit lies within one group of `grouping`."""
    return np.array_equal(grouping.codes[representative_rows], grouping.codes)


def _aggregate_candidates(candidates: Candidates, units: Grouping) -> Candidates:
    """Return the means of the features by unit. The outcome's sums are added, since a larger unit says more."""
    outcome = [feature.average_by(units) for feature in candidates.outcome]
    covariates = [feature.average_by(units) for feature in candidates.covariates]
    if np.ptp(units.sizes):
        relative_sizes = units.sizes / units.sizes.mean()
        outcome += [Feature(feature.values * relative_sizes, grouping=units) for feature in outcome]
        covariates.insert(0, Feature(relative_sizes, grouping=units))
    return Candidates(outcome, covariates, [], [])
