"""The bias reduction of residuals, HC2 and CR2, and its degrees of freedom (Bell and McCaffrey, 2002).

With H the hat matrix of the weighted fit, each cluster's residuals are multiplied by the inverse square root of its
block of I - H. A row that is alone in its cluster is thus divided by √(1 - h), as in MacKinnon and White (1985).
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from potentia.data.design import Design, build_membership_matrix
from potentia.families.base import TINY
from potentia.inference.linear_algebra import RIDGE, combine_terms, compute_gram

# A direction with a smaller eigenvalue of I - H is fitted exactly. It is left out, as by a pseudoinverse.
_MIN_EIGENVALUE = 1e-6
# Clusters are padded to sizes that grow by this factor, so that each batch of equal sizes takes one call.
_PADDING_FACTOR = 1.25
# Above the first count of effective clusters, leverage does not change a t quantile in the third digit. Above the
# second, the lower bound on the degrees of freedom is as good as the exact value.
_MAX_ADJUSTED_DF = 300
_MAX_EXACT_DF = 30
# The exact part covers as many clusters as these multiplications allow.
_MAX_EXACT_MULTIPLICATIONS = 400_000


class _ClusterBatch(NamedTuple):
    rows: NDArray[np.intp]  # Of shape (n_clusters, size). Padding has the index n_rows.
    eigenvectors: NDArray[np.float64]  # Of the clusters' blocks of H, of shape (n_clusters, size, rank).
    increments: NDArray[np.float64]  # Each eigenvector's factor minus 1, of shape (n_clusters, rank, 1).


class HatMatrix:
    """The hat matrix of a weighted fit on `terms`, from which the fixed effects `absorbed` have been removed."""

    def __init__(self, terms: NDArray, weights: NDArray, absorbed: Sequence[NDArray], design: Design) -> None:
        self._design = design
        self._root_weights = np.sqrt(weights)
        gram = compute_gram(terms, weights)
        gram[np.diag_indices_from(gram)] += RIDGE * (gram.diagonal() + weights.sum())
        whitening = linalg.solve_triangular(linalg.cholesky(gram, lower=True), np.eye(len(gram)), lower=True)
        #: H is its transpose times itself.
        self._root = combine_terms(whitening, terms)
        self._root *= self._root_weights

        leverage = np.einsum("kr,kr->r", self._root, self._root)
        fitted_df = leverage.sum() + sum(codes.max() + 1 for codes in absorbed)
        #: The mean fraction of an error's variance that its residual keeps.
        self.residual_fraction = max(1 - fitted_df / design.observation_count, 1 / design.observation_count)
        self._batches = []
        if design.groups is not None:
            self._batches = self._decompose_clusters(design.groups)
            leverage[np.bincount(design.groups)[design.groups] > 1] = 0
        leverage += _compute_level_leverage(absorbed, weights, design)
        if design.groups is None:
            leverage /= design.row_frequencies
        self._row_factors = _invert_root(1 - leverage)

    def residualize(self, values: NDArray) -> NDArray[np.float64]:
        """Return the residuals of `values`, from which the fixed effects have been removed."""
        scaled = values * self._root_weights
        return (scaled - scaled @ self._root.T @ self._root) / self._root_weights

    def adjust(self, values: NDArray) -> NDArray[np.float64]:
        """Return the bias-reduced version of `values`, which are standardized and have the rows on their last axis."""
        if not self._batches:
            return values * self._row_factors
        padded = np.zeros((values[..., 0].size, values.shape[-1] + 1))
        padded[:, :-1] = values.reshape(-1, values.shape[-1])
        for rows, eigenvectors, increments in self._batches:
            padded.T[rows] += eigenvectors @ (increments * (eigenvectors.mT @ padded.T[rows]))
            padded[:, -1] = 0
        return (padded[:, :-1] * self._row_factors).reshape(values.shape)

    def compute_df(self, loadings: NDArray) -> NDArray[np.float64]:
        """Return the degrees of freedom of sums of standardized errors with `loadings` of shape (..., n_rows).

        With ã the adjusted loadings, and Γ[g, h] = ã[g]ᵀ (I - H)[g, h] ã[h] for clusters g and h, they are
        tr(Γ)² / tr(Γ²). Kish's count of the clusters is an upper bound, which ignores the off-diagonal entries.
        """
        flat = loadings.reshape(-1, loadings.shape[-1])
        diagonals = self._design.sum_by_cluster(np.square(flat))
        totals = diagonals.sum(axis=1, keepdims=True) + TINY
        diagonals /= totals
        copies = self._design.row_frequencies if self._design.groups is None else np.ones(diagonals.shape[1])
        df = 1 / (np.square(diagonals) @ (1 / copies) + 1 / self._design.observation_count**2)

        few = np.flatnonzero((df < _MAX_ADJUSTED_DF) & diagonals.any(axis=1))
        if len(few):
            adjusted = self.adjust(flat[few]) / np.sqrt(totals[few])
            norms = np.maximum(self._design.sum_by_cluster(np.square(adjusted)), diagonals[few])
            # Because H is a projection, this is an upper bound on each cluster's part of tr(Γ²).
            bounds = diagonals[few] * norms / copies
            df[few] = 1 / bounds.sum(axis=1)
            if self._design.frequencies is None:
                for position in np.flatnonzero(df[few] < _MAX_EXACT_DF):
                    term = few[position]
                    df[term] = 1 / self._compute_trace(adjusted[position], diagonals[term], norms[position])
        return df.reshape(loadings.shape[:-1])

    def _compute_trace(self, adjusted: NDArray, diagonal: NDArray, norms: NDArray) -> float:
        """Return tr(Γ²): exact among the clusters that contribute most, and with the bound for the others."""
        count = min(len(norms), int(np.sqrt(_MAX_EXACT_MULTIPLICATIONS / len(self._root))))
        leading = np.argpartition(-norms, count - 1)[:count]
        if self._design.groups is None:
            projections = self._root_by_row[leading] * adjusted[leading, np.newaxis]
        else:
            membership = self._membership[leading]
            membership.data *= adjusted[membership.indices]
            projections = membership @ self._root_by_row
        products = projections @ projections.T
        # Fixed effects are not in `_root`, so the part of a cluster's leverage that they cause keeps its bound.
        level_parts = np.maximum(norms[leading] - diagonal[leading] - products.diagonal(), 0) @ diagonal[leading]
        np.fill_diagonal(products, diagonal[leading])
        others = diagonal @ norms - diagonal[leading] @ norms[leading]
        return float(min(np.square(products).sum() + level_parts + others, diagonal @ norms))

    @cached_property
    def _root_by_row(self) -> NDArray[np.float64]:
        return np.ascontiguousarray(self._root.T)

    @cached_property
    def _membership(self) -> sparse.csr_array:
        assert self._design.groups is not None
        return build_membership_matrix(self._design.groups).astype(np.float64)

    def _decompose_clusters(self, groups: NDArray) -> list[_ClusterBatch]:
        row_count = len(groups)
        sizes = np.bincount(groups)
        ordered_rows = np.append(np.argsort(groups, kind="stable"), row_count)
        starts = np.cumsum(sizes) - sizes
        size_classes = np.ceil(np.log(sizes) / np.log(_PADDING_FACTOR)).astype(np.intp)
        batches = []
        for size_class in np.unique(size_classes[sizes > 1]):
            clusters = np.flatnonzero(size_classes == size_class)[:, np.newaxis]
            offsets = np.arange(sizes[clusters].max())
            rows = ordered_rows[np.where(offsets < sizes[clusters], starts[clusters] + offsets, row_count)]
            blocks = self._root.T[np.minimum(rows, row_count - 1)] * (rows < row_count)[..., np.newaxis]
            if blocks.shape[1] <= blocks.shape[2]:
                eigenvalues, eigenvectors = np.linalg.eigh(blocks @ blocks.mT)
            else:  # The smaller product has the same nonzero eigenvalues.
                eigenvalues, right_vectors = np.linalg.eigh(blocks.mT @ blocks)
                eigenvalues = np.maximum(eigenvalues, _MIN_EIGENVALUE)
                eigenvectors = blocks @ (right_vectors / np.sqrt(eigenvalues)[:, np.newaxis])
            increments = _invert_root(1 - eigenvalues) - 1
            batches.append(_ClusterBatch(rows, eigenvectors, increments[..., np.newaxis]))
        return batches


def _invert_root(eigenvalues: NDArray) -> NDArray[np.float64]:
    return 1 / np.sqrt(np.where(eigenvalues > _MIN_EIGENVALUE, eigenvalues, np.inf))


def _compute_level_leverage(absorbed: Sequence[NDArray], weights: NDArray, design: Design) -> NDArray[np.float64]:
    """Return each row's leverage from the fixed effects.

    A level that lies within one cluster needs no adjustment (Pustejovsky and Tipton, 2018, theorem 2).
    """
    leverage = np.zeros(len(weights))
    for codes in absorbed:
        rows = np.flatnonzero(codes >= 0)
        levels = codes[rows]
        fractions = weights[rows] / np.bincount(levels, weights[rows])[levels]
        if design.groups is not None:
            group_by_level = np.zeros(levels.max() + 1, design.groups.dtype)
            group_by_level[levels] = design.groups[rows]
            spans_clusters = np.bincount(levels, group_by_level[levels] != design.groups[rows]) > 0
            fractions *= spans_clusters[levels]
        leverage[rows] += fractions * (1 - leverage[rows])
    return leverage
