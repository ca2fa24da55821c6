"""Warnings about data that may change a conclusion: outliers, target leakage and classes with one row."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from potentia import limits
from potentia.data.column_data import RowDescriber, format_date_label
from potentia.data.column_diagnostics import truncate_diagnostics
from potentia.data.schema import Column
from potentia.data.target import Target
from potentia.diagnostics.records import Diagnostic, make_warning

# A value is an outlier if its gap to the other values exceeds this multiple of their range.
_MIN_OUTLIER_GAP = 10
# Fewer values than this have no outliers.
_MIN_OUTLIER_CHECK_ROWS = 8
# Sorting this many values rules out outliers in nearly every column.
_OUTLIER_SAMPLE_SIZE = 1000
# Values are divided by this, so that their differences cannot overflow.
_OVERFLOW_DIVISOR = 4

# A column leaks the target if its neighboring rows differ in the target by less than these fractions of what random
# pairs of rows do. They correspond to about 1 misclassified row in 100, and to an R² of 0.99.
_MAX_LEAKAGE_ERROR_RATIO = 0.04
_MAX_LEAKAGE_VARIANCE_RATIO = 0.01
_LEAKAGE_SAMPLE_SIZE = 4_000
# The sample is extended by this many rows of a binary target's minority class.
_MINORITY_SAMPLE_SIZE = 100
# With fewer clusters than this, the sample keeps all their rows.
_MIN_SAMPLED_CLUSTERS = 20
# With fewer rows than this outside the largest class, some column would separate them by chance.
_MIN_MINORITY_ROWS = 8


def detect_singleton_classes(target: Target, y: NDArray) -> list[Diagnostic]:
    """Return a warning about classes with one row. Ordered classes share their parameters, so they need none."""
    if not target.family.has_classes or target.family.is_ordered:
        return []
    counts = np.bincount(y)[target.class_order]
    labels = tuple(label for label, count in zip(target.labels, counts, strict=True) if count == 1)
    return [make_warning("lone_classes", labels=labels)] if labels else []


def detect_outliers(
    columns: Sequence[Column], arrays: Sequence[NDArray], describe_row: RowDescriber
) -> list[Diagnostic]:
    """Return a warning for each numeric column that has outliers."""
    warnings = []
    for column, values in zip(columns, arrays, strict=True):
        if not column.is_numeric or column.levels:
            continue
        rows = find_outlier_rows(column, values)
        if not len(rows):
            continue
        first_value = values[rows[0]]
        label = ""
        # Report the value only if `MIN_SHARED_ROWS` rows have it. A rarer value could identify a person.
        if np.count_nonzero(values[rows] == first_value) >= limits.MIN_SHARED_ROWS:
            label = format_date_label(first_value) if column.kind == "date" else f"{first_value:g}"
        first_row = describe_row(int(rows[0]))
        warnings.append(make_warning("wild_values", column.name, cells=len(rows), first=first_row, value=label))
    return truncate_diagnostics(warnings)


def find_outlier_rows(column: Column, values: NDArray) -> NDArray:
    """Return the rows, at most 5% at each end, that a wide gap separates from all the others."""
    no_rows = np.arange(0)
    column_width = column.high / _OVERFLOW_DIVISOR - column.low / _OVERFLOW_DIVISOR
    stride = len(values) // _OUTLIER_SAMPLE_SIZE
    if stride > 1 and _is_bulk_wide(_sort_scaled(values[::stride]), column_width):
        return no_rows
    ordered = _sort_scaled(values)
    if len(ordered) < _MIN_OUTLIER_CHECK_ROWS or _is_bulk_wide(ordered, column_width):
        return no_rows

    # Each tail runs outward from its end of the bulk.
    tail_size = _compute_tail_size(ordered)
    upper_tail = ordered[-1 - tail_size :]
    lower_tail = ordered[: tail_size + 1][::-1]
    if lower_tail[0] == upper_tail[0]:
        return no_rows
    follows_upper_gap = np.diff(upper_tail) / _MIN_OUTLIER_GAP > upper_tail[:-1] - lower_tail[0]
    follows_lower_gap = -np.diff(lower_tail) / _MIN_OUTLIER_GAP > upper_tail[0] - lower_tail[:-1]
    upper_threshold = _OVERFLOW_DIVISOR * upper_tail[1:][follows_upper_gap].min(initial=np.inf)
    lower_threshold = _OVERFLOW_DIVISOR * lower_tail[1:][follows_lower_gap].max(initial=-np.inf)
    return np.flatnonzero((values >= upper_threshold) | (values <= lower_threshold))


def detect_target_leakage(
    columns: Sequence[Column], arrays: Sequence[NDArray], target: Target, y: NDArray, groups: NDArray | None
) -> list[Diagnostic]:
    """Return a warning about the columns by which sorting puts rows with the same target next to each other."""
    rows = _sample_leakage_rows(target, y, groups)
    _, codes, counts = np.unique(y[rows], return_inverse=True, return_counts=True)
    # Ranks are robust to outliers.
    ranks = (np.cumsum(counts) - counts / 2)[codes]
    is_regression = not target.family.has_classes
    # For a random pair of rows, the expected squared difference in rank, or the probability of different classes.
    chance_difference = 2 * ranks.var() if is_regression else 1 - (counts @ counts) / len(rows) ** 2
    minority_fraction = 1 - counts.max() / len(rows)
    min_pair_count = _MIN_MINORITY_ROWS / max(minority_fraction, 1e-9)

    names = []
    for column, array in zip(columns, arrays, strict=True):
        if not column.is_used:
            continue
        differences = _compute_neighbor_differences(column, array[rows], ranks)
        pair_count = len(differences)
        if pair_count < min_pair_count:
            continue
        if is_regression:
            is_leak = differences @ differences < _MAX_LEAKAGE_VARIANCE_RATIO * chance_difference * pair_count
        else:
            # Even a number that separates the classes perfectly has a boundary between each two.
            boundary_count = len(counts) - 1 if column.is_numeric else 0
            error_count = np.count_nonzero(differences) - boundary_count
            is_leak = error_count < _MAX_LEAKAGE_ERROR_RATIO * (chance_difference * pair_count - boundary_count)
        if is_leak:
            names.append(column.name)
    return [make_warning("giveaways", *names, target=target.name)] if names else []


def _sort_scaled(values: NDArray) -> NDArray[np.float64]:
    """Return the values other than NaN in ascending order, divided by `_OVERFLOW_DIVISOR`."""
    ordered = np.sort(values).astype(np.float64, copy=False)
    return ordered[: ordered.searchsorted(np.inf)] / _OVERFLOW_DIVISOR


def _compute_tail_size(ordered: NDArray) -> int:
    return max(1, len(ordered) // 20)


def _is_bulk_wide(ordered: NDArray, column_width: float) -> bool:
    """Return whether the bulk, the middle 90%, spans so much of the column's range that no gap can be wide enough."""
    if len(ordered) < _MIN_OUTLIER_CHECK_ROWS:
        return False
    tail_size = _compute_tail_size(ordered)
    return column_width / _MIN_OUTLIER_GAP <= ordered[-1 - tail_size] - ordered[tail_size]


def _sample_leakage_rows(target: Target, y: NDArray, groups: NDArray | None) -> NDArray:
    """Return a shuffled sample of rows. Otherwise ties in a table sorted by its target would look like a leak."""
    generator = np.random.default_rng(0)
    rows = generator.choice(len(y), min(len(y), _LEAKAGE_SAMPLE_SIZE), replace=False)
    if len(target.labels) == 2 and len(rows) < len(y):
        minority_class = y.mean() < 0.5
        minority_rows = np.flatnonzero(y == minority_class)
        extra_rows = generator.choice(minority_rows, min(len(minority_rows), _MINORITY_SAMPLE_SIZE), replace=False)
        rows = generator.permutation(np.union1d(rows, extra_rows))
    if groups is None:
        return rows
    # The rows of one cluster are similar in every column, so only the first of each is compared.
    _, first_indices = np.unique(groups[rows], return_index=True)
    if len(first_indices) < _MIN_SAMPLED_CLUSTERS:
        return rows
    return rows[np.sort(first_indices)]


def _compute_neighbor_differences(column: Column, values: NDArray, ranks: NDArray) -> NDArray:
    """Return the differences in `ranks` between rows that are adjacent in `values`, for a category within a level."""
    order = np.argsort(values)
    differences = np.diff(ranks[order])
    if column.is_numeric:
        return differences
    return differences[np.diff(values[order]) == 0]
