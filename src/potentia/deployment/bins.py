"""Coarse bins of one column, for drift profiles and for the scale factors of prediction intervals."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from potentia.data import privacy
from potentia.data.schema import Column

_MAX_RANGES = 10
_MAX_LEVELS = 20
_MIN_ROWS_PER_BIN = 10


@dataclass(frozen=True)
class Bins:
    """Ranges of a numeric column, or the most frequent levels of a categorical column.

    One further bin, the last, holds the missing numbers or all other levels.
    """

    column: int  # Index in the schema.
    is_numeric: bool
    edges: NDArray[np.float64]  # Ascending: the edges between ranges, or the codes of the levels.

    def __post_init__(self) -> None:
        if self.edges.ndim != 1 or not (np.diff(self.edges) > 0).all():
            raise ValueError(f"The bin edges of column {self.column} must be a strictly increasing vector.")

    @classmethod
    def from_values(cls, column_index: int, column: Column, values: NDArray) -> Self:
        """Return the bins for `values`, which are numbers or level codes."""
        edges = _compute_quantile_edges(values) if column.is_numeric else _select_frequent_levels(values)
        return cls(column_index, column.is_numeric, edges.astype(np.float64))

    @property
    def count(self) -> int:
        """The number of bins, including the last one for missing numbers or other levels."""
        regular_count = len(self.edges) + 1 if self.is_numeric else len(self.edges)
        return regular_count + 1

    def assign_bins(self, values: NDArray) -> NDArray[np.intp]:
        """Return the bin index of each value."""
        bin_indices = np.searchsorted(self.edges, values)
        if self.is_numeric:
            is_in_last_bin = np.isnan(values)
        else:
            padded_codes = np.append(self.edges, np.nan)  # `searchsorted` can return `len(edges)`.
            is_in_last_bin = padded_codes[bin_indices] != values
        bin_indices[is_in_last_bin] = self.count - 1
        return bin_indices


def _compute_quantile_edges(values: NDArray) -> NDArray:
    """Return the edges of ranges with about equal row counts.

    An edge lies midway between two adjacent values if `MIN_SHARED_ROWS` rows have each of them. Otherwise it is the
    lower value, rounded so that it reveals no single row.
    """
    sorted_values = privacy.sort_observations(values)
    value_count = len(sorted_values)
    range_count = min(max(value_count // _MIN_ROWS_PER_BIN, 2), _MAX_RANGES)
    quantile_indices = np.arange(1, range_count) * value_count // range_count
    quantiles = sorted_values[quantile_indices] if value_count else sorted_values

    # Split after each quantile's ties, and also before them if they are enough to fill a range.
    tie_starts = np.searchsorted(sorted_values, quantiles, "left")
    tie_ends = np.searchsorted(sorted_values, quantiles, "right")
    fills_range = (tie_ends - tie_starts) * range_count >= value_count
    split_indices = np.union1d(tie_ends, tie_starts[fills_range])
    split_indices = split_indices[(split_indices > 0) & (split_indices < value_count)]

    below = sorted_values[split_indices - 1]
    above = sorted_values[split_indices]
    are_shared = privacy.is_shared(sorted_values, below) & privacy.is_shared(sorted_values, above)
    edges = np.where(are_shared, below / 2 + above / 2, privacy.round_locations(sorted_values, below))
    return np.unique(edges[~np.isnan(edges)])


def _select_frequent_levels(codes: NDArray) -> NDArray:
    """Return the ascending codes of the levels that get a bin each."""
    levels, first_rows, counts = np.unique(codes, return_index=True, return_counts=True)
    # Ties go to the level that appears first, so that the result does not depend on the levels' names.
    top_levels = np.lexsort((first_rows, -counts))[:_MAX_LEVELS]
    selected = top_levels[counts[top_levels] >= _MIN_ROWS_PER_BIN]
    return np.sort(levels[selected])
