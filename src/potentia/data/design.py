"""The sampling design of the rows, and design-based variances of sums over them.

In every array argument, the rows are on the last axis.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

# From this number of elements, `sum_by_label` multiplies one vector at a time, which avoids a transposed copy.
_MIN_SIZE_FOR_VECTOR_PRODUCTS = 1 << 17


class SharedGroups(NamedTuple):
    """The groups that have more than one row."""

    rows: NDArray[np.intp] | slice  # The rows of these groups.
    sum_by_group: Callable[[NDArray], NDArray]  # Maps `values[..., rows]` to one sum per group.
    group_indices: NDArray[np.int32]  # For each of `rows`, the index of its group in those sums.


@dataclass(frozen=True)
class Design:
    """Weights, frequencies, groups and strata.

    A *cluster* is an independently sampled unit: a group if there are groups, and otherwise one observation.
    The *totals* are the entries of `sum_by_cluster`: one per group if there are groups, and otherwise one per row.
    """

    row_count: int
    #: The total weight of each row, including its frequency, normalized to mean 1. None if all are equal.
    weights: NDArray[np.float64] | None = None
    #: The number of observations that each row represents. None if all are 1.
    frequencies: NDArray[np.float64] | None = None
    #: Consecutive labels from 0. Each group is nested in one stratum.
    groups: NDArray[np.int32] | None = None
    #: Consecutive labels from 0.
    strata: NDArray[np.int32] | None = None
    #: Labels of blocks of rows that are independent, but that a split must not divide. Used with frequencies.
    split_blocks: NDArray[np.int32] | None = None

    @property
    def split_groups(self) -> NDArray[np.int32] | None:
        """Labels such that rows with the same label are on the same side of every split."""
        return self.split_blocks if self.groups is None else self.groups

    @property
    def observation_count(self) -> int:
        return self.row_count if self.frequencies is None else int(self.frequencies.sum())

    @cached_property
    def cluster_count(self) -> int:
        return self.observation_count if self.groups is None else int(self.groups.max()) + 1

    @cached_property
    def stratum_count(self) -> int:
        return 1 if self.strata is None else int(self.strata.max()) + 1

    @cached_property
    def row_weights(self) -> NDArray[np.float64]:
        """`weights`, or ones if it is None."""
        return np.ones(self.row_count) if self.weights is None else self.weights

    @cached_property
    def row_frequencies(self) -> NDArray[np.float64]:
        """`frequencies`, or ones if it is None."""
        return np.ones(self.row_count) if self.frequencies is None else self.frequencies

    @cached_property
    def stratum_sizes(self) -> NDArray[np.float64]:
        """The number of clusters in each stratum."""
        return np.bincount(self._stratum_per_total, self._clusters_per_total).astype(float)

    @cached_property
    def shared_groups(self) -> SharedGroups:
        """The groups that need summing. Groups of duplicates are mostly single rows, and skipping those saves time."""
        assert self.groups is not None
        is_shared = np.bincount(self.groups)[self.groups] > 1
        if not is_shared.any():
            is_shared[0] = True  # The membership matrix must not be empty.
        rows = slice(None) if is_shared.all() else np.flatnonzero(is_shared)
        group_indices = renumber_labels(self.groups[rows])
        membership = build_membership_matrix(group_indices)
        return SharedGroups(rows, partial(sum_by_label, membership), group_indices)

    def take(self, rows: NDArray[np.integer], weight_factors: NDArray | float = 1.0) -> Design:
        """Return the design of the subset `rows`, with its weights multiplied by `weight_factors`."""

        def take_labels(labels: NDArray[np.int32] | None) -> NDArray[np.int32] | None:
            return None if labels is None else renumber_labels(labels[rows])

        return Design(
            row_count=len(rows),
            weights=normalize_weights(self.row_weights[rows] * weight_factors),
            frequencies=None if self.frequencies is None else self.frequencies[rows],
            groups=take_labels(self.groups),
            strata=take_labels(self.strata),
            split_blocks=take_labels(self.split_blocks),
        )

    def is_constant_within_groups(self, values: NDArray) -> bool:
        """Return whether all rows of each group have equal `values`, like a cluster-randomized treatment."""
        if self.groups is None:
            return False
        group_values = np.empty((*values.shape[:-1], self.cluster_count), values.dtype)
        group_values[..., self.groups] = values
        return np.array_equal(group_values[..., self.groups], values)

    def sum_by_cluster(self, values: NDArray) -> NDArray:
        """Return the sums of `values` by group, or `values` itself if there are no groups."""
        if self.groups is None:
            return values
        shared = self.shared_groups
        totals = values.take(self._representative_rows, axis=-1)
        totals[..., self._shared_group_labels] = shared.sum_by_group(values[..., shared.rows])
        return totals

    def compute_cluster_deviations(self, scores: NDArray) -> NDArray:
        """Return D such that D @ D.T estimates the covariance of the sums of `scores`, which are already weighted.

        Each cluster's total is centered on its stratum's mean (Binder, 1983). The only cluster of a stratum is centered
        on zero, which is conservative.
        """
        totals = self.sum_by_cluster(scores)
        if self.frequencies is not None:
            totals = totals / self._clusters_per_total.astype(scores.dtype)
        sizes = self.stratum_sizes
        if self.stratum_count == 1:
            means = (totals @ self._clusters_per_total.astype(scores.dtype))[..., np.newaxis] / float(sizes[0])
        else:
            inverse_sizes = ((sizes > 1) / sizes).astype(scores.dtype)
            stratum_means = sum_by_label(self._stratum_membership, totals) * inverse_sizes
            means = stratum_means[..., self._stratum_per_total]
        deviations = totals - means
        deviations *= self._deviation_factors
        return deviations

    def estimate_variance(self, scores: NDArray) -> NDArray[np.float64]:
        """Return the cluster-robust variance of the sum of the weighted `scores` over the rows."""
        deviations = self.compute_cluster_deviations(scores)
        return np.einsum("...u,...u->...", deviations, deviations, dtype=np.float64)

    def count_effective_clusters(self, contributions: NDArray) -> NDArray[np.float64]:
        """Return Kish's effective sample size, (Σ c)² / Σ c², where c is a cluster's sum of `contributions`."""
        totals = self.sum_by_cluster(contributions)
        squares = np.square(totals)
        if self.frequencies is not None:
            squares = squares / self._clusters_per_total
        return np.square(totals.sum(axis=-1), dtype=np.float64) / np.maximum(squares.sum(axis=-1), 1e-37)

    def compute_degrees_of_freedom(self, contributions: NDArray) -> NDArray[np.float64]:
        """Return Satterthwaite's degrees of freedom of a variance, given each row's expected contribution to it.

        With equal contributions, the result is `cluster_count - stratum_count`.
        """
        residual_fraction = max(1 - self.stratum_count / self.cluster_count, 1 / self.cluster_count)
        return self.count_effective_clusters(contributions) * residual_fraction

    @cached_property
    def _representative_rows(self) -> NDArray[np.intp]:
        """One row of each group."""
        rows = np.empty(self.cluster_count, np.intp)
        rows[self.groups] = np.arange(self.row_count)
        return rows

    @cached_property
    def _shared_group_labels(self) -> NDArray[np.int32]:
        """The sorted labels of `shared_groups`."""
        assert self.groups is not None
        return np.unique(self.groups[self.shared_groups.rows])

    @cached_property
    def _deviation_factors(self) -> NDArray[np.float32]:
        """For each total, sqrt(its number of clusters * n / (n - 1)), where n is the size of its stratum."""
        bessel_corrections = self.stratum_sizes / np.maximum(self.stratum_sizes - 1, 1)
        return np.sqrt(bessel_corrections[self._stratum_per_total] * self._clusters_per_total).astype(np.float32)

    @cached_property
    def _clusters_per_total(self) -> NDArray[np.float64]:
        """The number of clusters that each total represents."""
        return self.row_frequencies if self.groups is None else np.ones(self.cluster_count)

    @cached_property
    def _stratum_per_total(self) -> NDArray[np.int32]:
        """The stratum of each total."""
        strata = np.zeros(len(self._clusters_per_total), np.int32)
        if self.strata is None:
            return strata
        if self.groups is None:
            strata[:] = self.strata
        else:
            strata[self.groups] = self.strata
        return strata

    @cached_property
    def _stratum_membership(self) -> sparse.csr_array:
        """The matrix that sums per-cluster values by stratum, of shape (n_strata, n_totals)."""
        return build_membership_matrix(self._stratum_per_total, self._clusters_per_total)


def normalize_weights(weights: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """Return `weights` scaled to mean 1, or None if they are all equal."""
    if weights.min() == weights.max():
        return None
    return weights / weights.mean()


def renumber_labels(labels: NDArray[np.integer]) -> NDArray[np.int32]:
    """Return consecutive labels from 0 that have the same order and define the same partition as `labels`."""
    new_labels = np.cumsum(np.bincount(labels) > 0, dtype=np.int32) - 1
    return new_labels[labels]


def build_membership_matrix(
    labels: NDArray[np.integer], weights: NDArray | None = None, label_count: int | None = None
) -> sparse.csr_array:
    """Return the matrix of shape (n_labels, n_rows) whose entry (labels[i], i) is weights[i], or 1 by default."""
    values = np.ones(len(labels), np.float32) if weights is None else weights.astype(np.float32)
    shape = (label_count or int(labels.max()) + 1, len(labels))
    return sparse.csr_array((values, (labels, np.arange(len(labels)))), shape=shape)


def sum_by_label(membership: sparse.csr_array, values: NDArray) -> NDArray:
    """Sum `values` of shape (..., n_rows) to shape (..., n_labels), with a matrix from `build_membership_matrix`."""
    vectors = values.reshape(-1, values.shape[-1])
    if vectors.size < _MIN_SIZE_FOR_VECTOR_PRODUCTS:
        sums = (membership @ vectors.T).T
    else:
        sums = np.array([membership @ vector for vector in vectors])
    return sums.reshape(*values.shape[:-1], membership.shape[0])
