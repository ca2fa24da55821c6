"""The grid on which a numeric input's nonlinear terms are tabulated. They are linear between its points."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from potentia.data import privacy
from potentia.data.schema import Column
from potentia.inference import config

_POINT_COUNT_RANGE = (10, 40)
_MAX_NONLINEAR_TERMS = 9
# A candidate term is kept if the earlier terms leave this fraction of its variance.
_MIN_NEW_VARIANCE = 0.03
# In this fraction of the rows at each end, the blend follows the rank alone.
_TAIL_FRACTION = 0.005
# A value with more than this fraction of the rows is a point mass.
_MIN_POINT_MASS = 0.1


@dataclass(frozen=True)
class Grid:
    """Every array has one entry per point on its last axis."""

    values: NDArray[np.float64]
    #: Each point as it may be stored or printed. Neighbors may coincide.
    rounded_values: NDArray[np.float64]
    #: The observations that are nearest to each point.
    counts: NDArray[np.float64]
    ranks: NDArray[np.float64]
    #: The centered sum of the rank and the winsorized value. The rank resolves ties, and the value resolves the tails.
    blend: NDArray[np.float64]
    #: Bounded, orthonormal over the rows, and orthogonal to the slope.
    nonlinear_terms: NDArray[np.float64]

    def interpolate(self, table: NDArray, values: NDArray) -> NDArray:
        """Return `table`, of shape (n_terms, n_points), at `values`. It is constant beyond the grid."""
        positions = self._find_positions(values)
        lower_points = np.minimum(positions.astype(np.intp), len(self.values) - 2)
        result = np.diff(table).take(lower_points, axis=1)
        result *= (positions - lower_points).astype(table.dtype)
        result += table.take(lower_points, axis=1)
        return result

    def find_nearest(self, values: NDArray) -> NDArray[np.intp]:
        return np.rint(self._find_positions(values)).astype(np.intp)

    def _find_positions(self, values: NDArray) -> NDArray[np.float64]:
        """Return fractional indices into the grid, with 0 for a missing value."""
        return np.fmax(np.interp(values, self.values, np.arange(len(self.values))), 0)


def build_grid(
    column: Column, distinct: NDArray, counts: NDArray, mean: float, spread: float, independent_count: float
) -> Grid:
    """Return the grid of the sorted `distinct` values, of which `independent_count` observations are independent."""
    values = _choose_points(distinct, counts)
    nearest_points = np.searchsorted(values[:-1] / 2 + values[1:] / 2, distinct)
    point_counts = np.bincount(nearest_points, counts, len(values))
    rounded_values = privacy.round_locations(privacy.sort_observations(distinct, counts), values)
    if np.isnan(rounded_values).any():  # The rows are too few to round over.
        rounded_values = np.linspace(column.low, column.high, len(values))

    ranks = _compute_midranks(point_counts)
    z_scores = (values - mean) / spread
    low, high = np.interp([_TAIL_FRACTION, 1 - _TAIL_FRACTION], ranks, z_scores)
    blend = ranks + np.clip((z_scores - low) / (high - low), 0, 1) - 1
    fractions = point_counts / point_counts.sum()
    # A smoother's optimal number of terms grows with the cube root of the sample size: 2 at 200, and 5 at 2,000.
    term_count = int(min(np.cbrt(independent_count) / 2.4, _MAX_NONLINEAR_TERMS))
    nonlinear_terms = _build_nonlinear_terms(z_scores, blend, fractions, term_count)
    return Grid(values, rounded_values, point_counts, ranks, blend - fractions @ blend, nonlinear_terms)


def _choose_points(distinct: NDArray, counts: NDArray) -> NDArray[np.float64]:
    """Return quantiles that are denser at the ends. A point mass also gets both its neighbors."""
    point_count = int(np.clip(np.sqrt(counts.sum()) / 1.5, *_POINT_COUNT_RANGE))
    if len(distinct) <= point_count:
        return distinct
    probabilities = (1 - np.cos(np.linspace(0, np.pi, point_count))) / 2
    quantile_indices = np.interp(probabilities, _compute_midranks(np.sqrt(counts)), np.arange(len(distinct))).round()
    point_masses = np.flatnonzero(counts > _MIN_POINT_MASS * counts.sum())
    indices = np.concatenate([quantile_indices, point_masses - 1, point_masses, point_masses + 1])
    return distinct[np.unique(np.clip(indices, 0, len(distinct) - 1).astype(np.intp))]


def _compute_midranks(counts: NDArray) -> NDArray[np.float64]:
    return (np.cumsum(counts) - counts / 2) / counts.sum()


def _build_nonlinear_terms(z_scores: NDArray, blend: NDArray, fractions: NDArray, count: int) -> NDArray[np.float64]:
    """Orthonormalize the winsorized square and Legendre's polynomials of `blend`, after a constant and the slope."""
    square = np.square(np.clip(z_scores, -config.MAX_Z_SCORE, config.MAX_Z_SCORE))
    polynomials = np.polynomial.legendre.legvander(blend, count + 1).T[1:]
    centered = z_scores - fractions @ z_scores
    basis = np.array([np.ones(len(blend)), centered / np.sqrt(fractions @ centered**2)])
    for candidate in np.vstack([square, polynomials]):
        residual = candidate - (basis * fractions) @ candidate @ basis
        residual_variance = fractions @ residual**2
        # The second moment keeps a constant candidate, whose variance is rounding error, from passing.
        min_variance = _MIN_NEW_VARIANCE * (fractions @ (candidate - fractions @ candidate) ** 2)
        min_variance += np.finfo(float).eps * (1 + fractions @ candidate**2)
        if len(basis) - 2 < count and residual_variance > min_variance:
            basis = np.vstack([basis, residual / np.sqrt(residual_variance)])
    return basis[2:]
