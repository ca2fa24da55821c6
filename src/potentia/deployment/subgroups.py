"""The subgroups of a validation: the levels of a column, or the quartile ranges of a number or a date."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from potentia.data import privacy
from potentia.data.column_data import ColumnData, format_date_label, format_label, to_column_data
from potentia.data.labels import clean_labels
from potentia.data.notation import Notation
from potentia.data.table_view import TableView, read_vector
from potentia.data.text_columns import parse_text_column
from potentia.data.types import ColumnKey, VectorLike
from potentia.diagnostics.phrases import format_range_labels, require_columns
from potentia.limits import MIN_SHARED_ROWS

_MAX_SUBGROUPS = 20
# A number or a date with more distinct values than this, NaN included, is split at its quartiles.
_MAX_DISTINCT_VALUES = 11


def read_subgroup_column(by: ColumnKey | VectorLike, table: TableView) -> tuple[str, ColumnData]:
    """Return the name and the values of `by`, which is a column of `table` or has one value per row."""
    if not np.isscalar(by):
        name, values, _ = read_vector(by, "by", table.row_count)
        return name or "group", to_column_data(values)
    if isinstance(by, int) and not table.has_names:
        by = f"x{by}"
    name = format_label(by)
    require_columns([name], list(table.names), "by")
    return name, to_column_data(table.columns[table.names.index(name)])


def iter_subgroups(column_data: ColumnData, frequencies: NDArray) -> Iterator[tuple[str, NDArray[np.intp]]]:
    """Yield the label and the row indices of each subgroup.

    Levels that are too rare to name, or beyond the `_MAX_SUBGROUPS` largest, are pooled as "(other)".
    """
    column_data = _discretize_column(column_data, frequencies)
    labels = (*column_data.labels, "(missing)")
    codes = np.where(column_data.is_missing(), len(column_data.labels), column_data.values)
    sizes = np.bincount(codes, frequencies, len(labels))
    largest_codes = np.argsort(-sizes, kind="stable")[:_MAX_SUBGROUPS]
    named_codes = sorted(largest_codes[sizes[largest_codes] >= MIN_SHARED_ROWS])
    if column_data.kind == "text":
        named_codes.sort(key=lambda code: labels[code])
    for code in named_codes:
        yield labels[code], np.flatnonzero(codes == code)

    other_rows = np.flatnonzero(~np.isin(codes, named_codes))
    if frequencies[other_rows].sum() >= MIN_SHARED_ROWS:
        yield "(other)", other_rows


def _discretize_column(column_data: ColumnData, frequencies: NDArray) -> ColumnData:
    """Return the column as labels and codes."""
    if column_data.kind == "text":
        column_data = clean_labels(column_data)
        if len(column_data.labels) > _MAX_SUBGROUPS:  # The labels may be numbers or dates.
            column_data = parse_text_column("by", column_data, Notation(decimal=".")).data
    if column_data.has_labels:
        return column_data
    if len(np.unique(column_data.values)) <= _MAX_DISTINCT_VALUES:
        return column_data.to_categorical()
    return _split_at_quartiles(column_data, frequencies)


def _split_at_quartiles(column_data: ColumnData, frequencies: NDArray) -> ColumnData:
    """Return a categorical column of the ranges between the rounded quartiles."""
    values = column_data.values.astype(np.float64)
    quartiles = np.nanquantile(values, [0.25, 0.5, 0.75])
    # Rounding for display could still leave one row's value in a small table, so round for privacy first.
    private_quartiles = privacy.round_locations(privacy.sort_observations(values, frequencies), quartiles)
    if column_data.kind == "date":
        edges = np.unique(private_quartiles.round())
        edge_labels = [format_date_label(edge) for edge in edges]
    else:
        spread = np.ptp(quartiles) or np.nanstd(values)
        decimals = 1 - int(np.floor(np.log10(spread)))  # Two significant digits of the spread.
        edges = np.unique(private_quartiles.round(decimals))
        edge_labels = [format_label(edge) for edge in edges]
    codes = np.where(column_data.is_missing(), -1, np.searchsorted(edges, column_data.values))
    return ColumnData("category", codes, tuple(format_range_labels(edge_labels)))
