"""The input columns of a fit, built from the user's table and arguments."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from potentia import limits
from potentia.data.column_data import format_label, to_column_data
from potentia.data.column_diagnostics import list_column_warnings, truncate_diagnostics
from potentia.data.column_inference import ColumnOptions, TrainingColumn, build_training_column
from potentia.data.file_metadata import FileMetadata
from potentia.data.row_selection import RowSelection
from potentia.data.schema import Column, make_placeholder_column
from potentia.data.structure import Structure
from potentia.data.table_view import TableView
from potentia.diagnostics.phrases import require_columns
from potentia.diagnostics.records import Diagnostic
from potentia.errors import InputError

_PLAIN_STRUCTURE = Structure()


class Inputs(NamedTuple):
    """The description and the training rows of each column. See `TrainingColumn`."""

    columns: tuple[Column, ...]
    arrays: tuple[NDArray, ...]
    unpooled_codes: dict[int, NDArray]  # The `unpooled_codes` of the columns that have them, by column position.
    warnings: tuple[Diagnostic, ...]  # About cells that may change a conclusion.


def read_columns(
    rows: RowSelection,
    frequencies: NDArray | None,
    categorical: object,
    reference: Mapping[Any, object] | None,
    metadata: FileMetadata,
    structure: Structure = _PLAIN_STRUCTURE,
) -> Inputs:
    """Build each input from the selected rows.

    `categorical` and `reference` are the user's `categorical_features` and `reference`, not yet validated.
    """
    table = rows.table
    reference_labels = _resolve_references(reference, table)
    categorical_names = set(resolve_column_names(categorical, table, "categorical_features"))

    # A row with a frequency is split into several. Columns are built before the split, or identifiers would repeat.
    split_indices = None
    if frequencies is not None and rows.source_rows is not None:
        source_rows, split_indices = np.unique(rows.source_rows, return_inverse=True)
        rows = RowSelection(table, source_rows)
        frequencies = np.bincount(split_indices, frequencies)

    columns = []
    arrays = []
    unpooled = {}
    level_count = 0
    for position, (name, native_column) in enumerate(zip(table.names, table.columns, strict=True)):
        data = to_column_data(native_column)
        if rows.source_rows is not None:
            data = data.take(rows.source_rows)
        options = ColumnOptions(
            name=name,
            has_name=table.has_names,
            is_categorical=name in categorical_names,
            is_fixed_effect=name in structure.fixed_effects,
            labels_groups=name == structure.identifier,
            reference=reference_labels.get(name),
            frequencies=frequencies,
        )
        result = build_training_column(data, metadata.get_column(name), options, rows.describe_row)
        if split_indices is not None:
            result = _take_rows(result, split_indices)
        if result.column.kind == "category":
            level_count += len(result.column.levels)
            remedy = "Merge levels into broader ones, or drop the columns with the most levels."
            limits.check_limit(limits.MAX_TOTAL_LEVELS, level_count, "The table", "levels or more", remedy)
        columns.append(result.column)
        arrays.append(result.values)
        if result.unpooled_codes is not None:
            unpooled[position] = result.unpooled_codes

    warnings = truncate_diagnostics(list_column_warnings({column.name: column.diagnostics for column in columns}))
    return Inputs(tuple(columns), tuple(arrays), unpooled, tuple(warnings))


def list_typed_names(
    table: TableView, categorical: object, reference: Mapping[Any, object] | None, metadata: FileMetadata
) -> set[str]:
    """Return the names of the columns that the user has declared to be categories or numbers."""
    numeric_names = [name for name in table.names if metadata.get_column(name).is_declared_numeric]
    categorical_names = resolve_column_names(categorical, table, "categorical_features")
    return {*numeric_names, *categorical_names, *_resolve_references(reference, table)}


def _take_rows(training_column: TrainingColumn, rows: NDArray) -> TrainingColumn:
    column, values, unpooled_codes = training_column
    values = values[rows] if column.is_used else make_placeholder_column(len(rows))
    if unpooled_codes is not None:
        unpooled_codes = unpooled_codes[rows]
    return TrainingColumn(column, values, unpooled_codes)


def _resolve_references(reference: Mapping[Any, object] | None, table: TableView) -> dict[str, str | None]:
    """Return the label of each reference level, by column name."""
    if reference is None:
        return {}
    if not isinstance(reference, Mapping):
        raise InputError(f"reference must map columns to levels, such as {{'region': 'north'}}; got {reference!r}.")
    names = resolve_column_names(list(reference), table, "reference")
    labels = [None if level is None else format_label(level) for level in reference.values()]
    return dict(zip(names, labels, strict=True))


def resolve_column_names(selection: Any, table: TableView, parameter: str) -> list[str]:
    """Return the names of the columns that `selection` gives by name, by position or as a boolean mask."""
    if selection is None:
        return []
    keys = list(selection) if np.iterable(selection) and not isinstance(selection, str) else [selection]
    if keys and all(isinstance(key, bool | np.bool_) for key in keys):
        if len(keys) != len(table.names):
            raise InputError(
                f"{parameter} is a mask of {len(keys)} values, but the table has {len(table.names)} columns."
            )
        return [name for name, is_selected in zip(table.names, keys, strict=True) if is_selected]
    names = [_resolve_column_key(key, table.names) for key in keys]
    require_columns(names, table.names, parameter)
    return names


def _resolve_column_key(key: object, names: tuple[str, ...]) -> str:
    """Return the name for a key. An integer is a position, unless a column has it as its name."""
    if isinstance(key, int | np.integer) and str(key) not in names and 0 <= key < len(names):
        return names[key]
    return format_label(key)
