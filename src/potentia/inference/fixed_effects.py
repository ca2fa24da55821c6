"""Exact weighted least squares on the indicators of any number of levels, as a sparse matrix."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from potentia.families.base import TINY
from potentia.inference.linear_algebra import solve_conjugate_gradients

_TOLERANCE = 1e-8
_MAX_STEPS = 1000
# A sparse product transposes its dense operand, so terms are processed a few at a time.
_TERMS_PER_CHUNK = 16


class FixedEffects:
    """The projection on `indicators`, of shape (n_levels, n_rows). Its entries may also be a covariate's values."""

    def __init__(self, indicators: sparse.csr_array, weights: NDArray) -> None:
        self.indicators = indicators
        self._weights = weights
        self.level_count = indicators.shape[0]
        if not self.level_count:
            return
        # Often only the few rows of rare levels have an indicator.
        used_rows = np.flatnonzero(np.bincount(indicators.indices, minlength=len(weights)))
        self._rows = used_rows if 2 * len(used_rows) < len(weights) else slice(None)
        used_indicators = indicators[:, used_rows] if isinstance(self._rows, np.ndarray) else indicators
        self._transposed = used_indicators.T
        self._weighted = used_indicators.copy()
        self._weighted.data *= weights[self._rows][self._weighted.indices]
        self._gram = self._weighted @ self._transposed
        self._diagonal = self._gram.diagonal() + TINY

    def sum_by_level(self, terms: NDArray) -> NDArray[np.float64]:
        """Return the weighted sums, of shape (n_terms, n_levels)."""
        sums = np.empty((len(terms), self.level_count))
        if self.level_count:
            for chunk in _split_terms(len(terms)):
                sums[chunk] = (self._weighted @ terms[chunk, self._rows].T).T
        return sums

    def solve(self, sums: NDArray) -> NDArray[np.float64]:
        """Return the levels' coefficients, given `sum_by_level` of some terms."""
        if not self.level_count:
            return sums
        if self._gram.nnz <= self.level_count:  # No row has two levels.
            return sums / self._diagonal
        target_norms = _TOLERANCE**2 * np.vecdot(sums, sums / self._diagonal)
        return solve_conjugate_gradients(
            lambda values: (self._gram @ values.T).T, sums, self._diagonal, target_norms, _MAX_STEPS
        )

    def subtract(self, terms: NDArray, coefficients: NDArray) -> None:
        """Subtract each row's `coefficients`, of shape (n_terms, n_levels), from `terms` in place."""
        if self.level_count:
            for chunk in _split_terms(len(terms)):
                terms[chunk, self._rows] -= (self._transposed @ coefficients[chunk].T).T

    def compute_within_squares(self, terms: NDArray) -> NDArray[np.float64]:
        """Return the weighted sum of squares of each term's residuals."""
        sums = self.sum_by_level(terms)
        return np.einsum("kr,kr,r->k", terms, terms, self._weights) - np.vecdot(sums, self.solve(sums))

    def absorb(self, terms: NDArray) -> NDArray[np.float64]:
        """Return the residuals of `terms`. Without levels, the result is `terms` itself."""
        if not self.level_count:
            return terms
        residuals = terms.copy()
        self.subtract(residuals, self.solve(self.sum_by_level(terms)))
        return residuals


def build_indicators(
    factors: Sequence[NDArray[np.integer]], row_count: int, multipliers: Sequence[NDArray] | None = None
) -> sparse.csr_array:
    """Return the matrix of shape (n_levels, n_rows). A factor gives each row a level, or -1 for none.

    With one array of `multipliers` per factor, the levels have slopes on it instead of intercepts.
    """
    blocks = [sparse.csr_array((0, row_count))]
    for index, codes in enumerate(factors):
        rows = np.flatnonzero(codes >= 0)
        values = np.ones(len(rows)) if multipliers is None else multipliers[index][rows]
        blocks.append(sparse.csr_array((values, (codes[rows], rows)), shape=(codes.max() + 1, row_count)))
    return sparse.vstack(blocks, format="csr")


def _split_terms(term_count: int) -> list[slice]:
    return [slice(start, start + _TERMS_PER_CHUNK) for start in range(0, term_count, _TERMS_PER_CHUNK)]
