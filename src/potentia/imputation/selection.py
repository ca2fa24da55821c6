"""Select the terms of an imputation model.

The outcome and all linear terms are in every model that has enough donors for them, because leaving out even a weak
term biases its effect in the analysis. Nonlinear terms and products enter by forward selection.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri

from potentia.imputation.features import Feature, Grouping, Term, build_term_matrix, list_linear_terms
from potentia.imputation.regression import LeastSquares

#: Less relevant covariates are not even candidates.
MAX_COVARIATES = 200

_MIN_DONORS_PER_TERM = 3
# Terms that were picked by their correlations overfit more than the same number of given terms.
_MIN_DONORS_PER_SCREENED_TERM = 50
_MAX_REQUIRED_TERMS = 150
_MAX_SELECTED_TERMS = 15
# The probability that forward selection adds any term to a correct model.
_FAMILYWISE_LEVEL = 0.1
# The most relevant covariates get powers, group means and products with the outcome, and fewer get mutual products.
_MAX_NONLINEAR_FEATURES = 20
_MAX_PAIRED_FEATURES = 8


class Candidates(NamedTuple):
    """The features that may predict one column."""

    outcome: list[Feature]
    covariates: list[Feature]  # The most relevant first.
    indicators: list[Feature]  # Whether another imputed column is missing.
    groupings: list[Grouping]  # These have random intercepts.


class SelectionRows(NamedTuple):
    """The random subsample of the donors on which terms are selected."""

    donor_indices: NDArray[np.intp]
    rows: NDArray[np.intp]  # Their indices in the sample.
    counts: NDArray[np.float64]  # The number of observations in each.
    total_count: float  # The number of observations of all donors.


class ForwardSelector:
    """Forward selection among `optional` terms, in a regression that has the `required` terms."""

    def __init__(self, required: list[Term], optional: list[Term], subsample: SelectionRows) -> None:
        self.required = required
        self._optional = optional
        self._root_counts = np.sqrt(subsample.counts)
        self._residual_df = subsample.counts.sum() - len(required)
        self._regression = LeastSquares(build_term_matrix(required, subsample.rows), subsample.counts)
        self._optional_residuals = self._residualize(build_term_matrix(optional, subsample.rows))
        self._squared_norms = np.vecdot(self._optional_residuals, self._optional_residuals)

    def select_terms(self, responses: NDArray, level: float = _FAMILYWISE_LEVEL) -> tuple[list[Term], NDArray]:
        """Return the optional terms that explain `responses`, of shape (n_responses, n_rows), and the residuals."""
        residuals = self._residualize(responses.astype(np.float64))
        candidates = self._optional_residuals
        squared_norms = self._squared_norms.copy()
        moments = candidates @ residuals.T
        threshold = chdtri(len(responses), level / max(len(candidates), 1))
        selected: list[Term] = []
        basis = np.empty((0, residuals.shape[1]))
        while len(selected) < min(_MAX_SELECTED_TERMS, len(candidates), self._residual_df // _MIN_DONORS_PER_TERM):
            variances = np.vecdot(residuals, residuals) / (self._residual_df - len(selected)) + 1e-6
            # The 1 excludes terms that are collinear with the model, or that single out one observation.
            statistics = np.square(moments) @ (1 / variances) / (np.maximum(squared_norms, 0) + 1)
            best = int(statistics.argmax())
            if statistics[best] < threshold:
                break
            selected.append(self._optional[best])
            direction = candidates[best] - (basis @ candidates[best]) @ basis
            direction /= np.linalg.norm(direction)
            basis = np.vstack([basis, direction])
            projections = candidates @ direction
            coefficients = residuals @ direction
            squared_norms -= np.square(projections)
            moments -= np.outer(projections, coefficients)
            residuals -= np.outer(coefficients, direction)
        return selected, residuals / self._root_counts

    def _residualize(self, values: NDArray) -> NDArray:
        """Overwrite `values` with their weighted residuals from the required terms."""
        values -= self._regression.predict(values)
        values *= self._root_counts
        return values


def build_selector(candidates: Candidates, subsample: SelectionRows) -> ForwardSelector:
    """Return a selector that requires as many of the linear terms as the donors support."""
    outcome = list_linear_terms(candidates.outcome)
    required: list[Term] = [(), *outcome, *_list_group_means(candidates.outcome, candidates.groupings)]
    optional: list[Term] = []
    group_means = _list_group_means(candidates.covariates[:_MAX_NONLINEAR_FEATURES], candidates.groupings)
    for terms in (list_linear_terms(candidates.covariates), group_means):
        max_count = min(subsample.total_count // _MIN_DONORS_PER_TERM, _MAX_REQUIRED_TERMS)
        if len(required) + len(terms) > max_count:
            max_count = min(subsample.total_count // _MIN_DONORS_PER_SCREENED_TERM, _MAX_REQUIRED_TERMS)
        count = max(int(max_count) - len(required), 0)
        required += terms[:count]
        optional += terms[count:]
    if optional and outcome:
        # Double selection: a term that explains the outcome changes what the outcome says about the column.
        outcome_selector = ForwardSelector([term for term in required if term not in outcome], optional, subsample)
        required += outcome_selector.select_terms(build_term_matrix(outcome, subsample.rows))[0]
    optional += list_linear_terms(candidates.indicators)
    optional += _list_nonlinear_terms(candidates)
    return ForwardSelector(required, optional, subsample)


def _list_nonlinear_terms(candidates: Candidates) -> list[Term]:
    """Return powers of normal scores, products with the outcome, and products of two covariates."""
    outcome = candidates.outcome[:_MAX_PAIRED_FEATURES]
    covariates = candidates.covariates[:_MAX_NONLINEAR_FEATURES]
    scores = [feature.score for feature in outcome + covariates if feature.score is not None]
    pairs = [(first, second) for first in outcome for second in covariates]
    pairs += combinations(outcome, 2)
    pairs += combinations(covariates[:_MAX_PAIRED_FEATURES], 2)
    powers: list[Term] = [(score,) * power for score in scores for power in (1, 2, 3)]
    return powers + [(first.factor, second.factor) for first, second in pairs]


def _list_group_means(features: list[Feature], groupings: list[Grouping]) -> list[Term]:
    """Return the terms that separate relations within groups from those between groups (Mundlak, 1978)."""
    return [(feature.average_by(grouping),) for feature in features for grouping in groupings]
