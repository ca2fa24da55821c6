"""Find the inputs that repeat the `groups` argument. They are fixed effects by default."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia.data.column_data import ColumnData, format_label
from potentia.data.identifiers import is_identifier_name
from potentia.data.row_selection import RowSelection

# This many pairs of rows from the same group rule out most columns without converting them.
_SCREENED_PAIR_COUNT = 32


def find_group_columns(rows: RowSelection, groups: ColumnData, group_labels: NDArray) -> list[str]:
    """Return the names of the columns that label the groups. `group_labels` numbers `groups` from 0."""
    if not has_mostly_repeated_labels(group_labels):
        return []
    group_count = int(group_labels.max()) + 1
    names = []
    for name, data in find_nested_columns(rows, group_labels).items():
        is_same_partition = len(pd.unique(data.values)) == group_count
        if is_same_partition and _is_label_column(name, data, groups):
            names.append(name)
    return names


def has_mostly_repeated_labels(labels: NDArray) -> bool:
    """Return whether most rows share their label. A fixed effect leaves nothing to compare a single row with."""
    counts = np.bincount(labels)
    return bool(2 * counts[counts > 1].sum() > len(labels))


def find_nested_columns(rows: RowSelection, labels: NDArray) -> dict[str, ColumnData]:
    """Return the columns, by name, that have one value for each of `labels`. Missing counts as a value."""
    partners = _find_representatives(labels)
    screened_rows = np.flatnonzero(partners != np.arange(len(labels)))
    screened_rows = screened_rows[:: len(screened_rows) // _SCREENED_PAIR_COUNT + 1]
    pairs = np.concatenate([screened_rows, partners[screened_rows]])

    columns = {}
    for name, column in zip(rows.table.names, rows.table.columns, strict=True):
        if not _has_equal_halves(rows.read_cells(column, pairs).values):
            continue
        data = rows.read_cells(column)
        if is_nested(data.values, labels):
            columns[name] = data
    return columns


def is_nested(values: NDArray, labels: NDArray) -> bool:
    """Return whether all rows with the same label have equal `values`."""
    return np.array_equal(values, values[_find_representatives(labels)], equal_nan=True)


def _find_representatives(labels: NDArray) -> NDArray[np.intp]:
    """Return, for each row, the index of the last row with its label."""
    representatives = np.empty(labels.max() + 1, np.intp)
    representatives[labels] = np.arange(len(labels))
    return representatives[labels]


def _has_equal_halves(values: NDArray) -> bool:
    first_half, second_half = np.split(values, 2)
    return np.array_equal(first_half, second_half, equal_nan=True)


def _is_label_column(name: str, data: ColumnData, groups: ColumnData) -> bool:
    """Return whether a column with one value for each group names the groups, and does not measure them.

    A cluster's size or mean income also has a distinct value in each group.
    """
    if data.has_labels or is_identifier_name(name):
        return True
    distinct_values = np.unique(data.values)
    is_numbering = distinct_values[0] in (0, 1) and (np.diff(distinct_values) == 1).all()
    if is_numbering:
        return True
    if not groups.has_labels:
        return bool(np.isin(distinct_values, groups.values).all())
    group_labels = set(groups.labels)
    return all(format_label(value) in group_labels for value in distinct_values)
