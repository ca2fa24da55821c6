"""Weighted least squares with random intercepts, for one posterior draw of an imputation model."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, lapack

from potentia.imputation.features import Grouping

# In observations. It only makes collinear terms and levels without donors harmless.
RIDGE_PENALTY = 0.05
_CHUNK_SIZE = 4096
_BACKFITTING_CYCLES = 3


class LeastSquares:
    """A regression on `terms`, of shape (n_terms, n_rows), whose first term is the intercept.

    It is fitted on the first `len(weights)` rows, the donors. `weights` are in observations.
    """

    def __init__(self, terms: NDArray, weights: NDArray) -> None:
        self.terms = terms
        self.weights = weights
        self.donor_terms = terms[:, : len(weights)]
        gram = np.diag(np.full(len(terms), RIDGE_PENALTY))
        gram[0, 0] = 0
        for start in range(0, len(weights), _CHUNK_SIZE):
            chunk = slice(start, start + _CHUNK_SIZE)
            weighted_terms = self.donor_terms[:, chunk] * np.sqrt(weights[chunk])
            gram += weighted_terms @ weighted_terms.T
        gram[np.diag_indices(len(gram))] *= 1 + 1e-12  # The penalty is lost to rounding if frequencies are huge.
        self._factor, _ = cho_factor(gram, check_finite=False)

    def solve(self, moments: NDArray) -> NDArray:
        """Multiply `moments`, of shape (n_responses, n_terms), by the inverse of the Gram matrix."""
        solution, _ = lapack.dpotrs(self._factor, moments.T)
        return solution.T

    def predict(self, responses: NDArray) -> NDArray:
        """Fit `responses`, of shape (n_responses, n_donors), and return the predictions for all rows."""
        return self.solve((responses * self.weights) @ self.donor_terms.T) @ self.terms


class RandomIntercepts:
    """The normal random intercepts of one grouping, with variances estimated by the method of moments."""

    def __init__(self, grouping: Grouping, rows: NDArray, counts: NDArray, weights: NDArray) -> None:
        """`rows` are the donors and then the recipients. `counts` and `weights` describe the donors."""
        self.codes = grouping.codes[rows]
        self._donor_codes = self.codes[: len(weights)]
        self._weights = weights
        self._group_count = len(grouping.sizes)
        self._group_weights = np.maximum(self._sum_by_group(weights), np.finfo(np.float64).tiny)
        weight_fractions = weights / self._group_weights[self._donor_codes]
        inverse_sizes = self._sum_by_group(weight_fractions**2 / counts)
        self._has_donors = inverse_sizes > 0
        self._inverse_sizes = inverse_sizes[self._has_donors]
        self._within_weight = weights.sum() - self._group_weights @ inverse_sizes

    def estimate_posterior(self, residuals: NDArray) -> tuple[NDArray, NDArray]:
        """Return the posterior mean and standard deviation of each group's intercept, given the donors' `residuals`."""
        group_means = self._sum_by_group(residuals * self._weights) / self._group_weights
        within_squares = np.square(residuals - group_means[self._donor_codes]) @ self._weights
        if self._within_weight < 0.5:  # No group has two donors.
            return np.zeros(self._group_count), np.zeros(self._group_count)
        error_variances = within_squares / self._within_weight * self._inverse_sizes
        between_variance = max(np.mean(np.square(group_means[self._has_donors]) - error_variances), 1e-12)
        reliabilities = np.zeros(self._group_count)
        reliabilities[self._has_donors] = between_variance / (between_variance + error_variances)
        return reliabilities * group_means, np.sqrt(between_variance * (1 - reliabilities))

    def _sum_by_group(self, values: NDArray) -> NDArray:
        return np.bincount(self._donor_codes, values, self._group_count)


def draw_predictions(
    regression: LeastSquares, effects: Sequence[RandomIntercepts], response: NDArray, rng: np.random.Generator
) -> NDArray:
    """Return the prediction of the donors' `response` for all rows, including a posterior draw of each of `effects`."""
    donor_count = len(response)
    fixed_part = regression.predict(response)
    if not effects:
        return fixed_part
    random_parts = np.zeros((len(effects), len(fixed_part)))
    noise = np.zeros_like(random_parts)
    for _ in range(_BACKFITTING_CYCLES):
        for index, effect in enumerate(effects):
            random_parts[index] = 0
            residuals = response - (fixed_part + random_parts.sum(axis=0))[:donor_count]
            means, deviations = effect.estimate_posterior(residuals)
            random_parts[index] = means[effect.codes]
            noise[index] = rng.normal(0, deviations)[effect.codes]
        fixed_part = regression.predict(response - random_parts.sum(axis=0)[:donor_count])
    return fixed_part + random_parts.sum(axis=0) + noise.sum(axis=0)
