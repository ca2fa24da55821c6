"""Uniform access to the tables and vectors that users pass, whatever their library."""

import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd

from potentia import limits
from potentia.data.column_data import NativeColumn, RowDescriber, format_label, get_series_array
from potentia.data.file_metadata import LineIndex, get_file_metadata
from potentia.data.row_checksums import has_file_index
from potentia.data.types import TableLike, VectorLike
from potentia.diagnostics.phrases import describe_row_position, require_distinct_names
from potentia.errors import InputError


@dataclass(frozen=True)
class TableView:
    """The columns of the user's table, not yet converted by `to_column_data`."""

    names: tuple[str, ...]
    has_names: bool  # False if `names` are the defaults x0, x1, ...
    columns: list[NativeColumn]
    row_count: int
    describe_row: RowDescriber


class VectorView(NamedTuple):
    """An argument with one value per row, not yet converted by `to_column_data`."""

    name: str | None
    column: NativeColumn
    is_two_dimensional: bool  # Whether it was passed as a table with one column.


def to_table_view(X: TableLike) -> TableView:
    """Return a view of `X`. Raise InputError unless it is two-dimensional, with distinct column names."""
    if isinstance(X, pd.DataFrame):
        return _make_pandas_view(X)
    # Wrapping each polars column in narwhals would dominate the time of a one-row prediction.
    is_polars = nw.dependencies.is_polars_dataframe(X)
    table: Any = X
    if not is_polars and not isinstance(X, np.ndarray):
        table = nw.from_native(table, pass_through=True)
    if isinstance(table, nw.LazyFrame):
        raise InputError("X is a lazy frame; expected an eager one. Pass X.collect().")
    if is_polars or isinstance(table, nw.DataFrame):
        _check_column_count(table.shape)
        return TableView(tuple(table.columns), True, list(table.iter_columns()), len(table), describe_row_position)
    return _make_array_view(_convert_to_numpy(X, "X"))


def read_vector(values: VectorLike, parameter: str, row_count: int) -> VectorView:
    """Return a view of the argument `parameter`. Raise InputError unless it has one value per row."""
    vector: Any = values
    if not isinstance(vector, np.ndarray | pd.Series | pd.DataFrame):
        vector = nw.from_native(vector, pass_through=True, allow_series=True)
    if isinstance(vector, pd.Index | pd.api.extensions.ExtensionArray):
        vector = pd.Series(vector)
    if not isinstance(vector, pd.Series | pd.DataFrame | nw.Series | nw.DataFrame):
        vector = _convert_to_numpy(vector, parameter)
    if vector.shape not in ((row_count,), (row_count, 1)):
        raise InputError(
            f"{parameter} should be a 1d array with one value for each of the {row_count:,} rows of X, but its shape "
            f"is {vector.shape}."
        )
    is_two_dimensional = len(vector.shape) == 2
    if is_two_dimensional:
        vector = vector.iloc[:, 0] if isinstance(vector, pd.DataFrame) else vector[:, 0]
    name = getattr(vector, "name", None)
    if not isinstance(name, str) or not name:
        name = None
    if isinstance(vector, pd.Series):
        vector = get_series_array(vector)
    return VectorView(name, vector, is_two_dimensional)


def get_column_arrays(frame: pd.DataFrame) -> list[NativeColumn]:
    """Return the array that backs each column of `frame`."""
    # A Series per column would dominate the time of a one-row prediction. The faster method is private to pandas.
    if hasattr(frame, "_iter_column_arrays"):
        return list(frame._iter_column_arrays())
    return [get_series_array(series) for _, series in frame.items()]


def _make_pandas_view(frame: pd.DataFrame) -> TableView:
    _check_column_count(frame.shape)
    column_labels = frame.columns.tolist()
    has_names = column_labels != list(range(len(column_labels)))
    names = tuple(map(format_label, column_labels)) if has_names else _make_default_names(len(column_labels))
    require_distinct_names(names)
    return TableView(names, has_names, get_column_arrays(frame), len(frame), _PandasRowDescriber(frame))


def _make_array_view(array: np.ndarray) -> TableView:
    if array.ndim != 2:
        raise InputError(
            f"X has shape {array.shape}; expected a table of rows and columns. Reshape your data with "
            "reshape(-1, 1) if it is one column, or with reshape(1, -1) if it is one row."
        )
    _check_column_count(array.shape)
    return TableView(_make_default_names(array.shape[1]), False, list(array.T), len(array), describe_row_position)


def _convert_to_numpy(values: object, parameter: str) -> np.ndarray:
    # A sparse matrix implies that scipy.sparse is loaded, and importing it here would slow every start.
    sparse = sys.modules.get("scipy.sparse")
    if sparse and sparse.issparse(values):
        raise InputError(f"Sparse data is not supported. Convert {parameter} with toarray().")
    if isinstance(values, np.ma.MaskedArray):
        return values
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"The rows of {parameter} differ in length; expected equally many values in each.") from error
    # NumPy converts every item to text if a list mixes text with numbers or NaN.
    if isinstance(values, list | tuple) and array.dtype.kind == "U":
        return np.array(values, dtype=object)
    return array


def _check_column_count(shape: tuple[int, ...]) -> None:
    if shape[1] == 0:
        raise InputError(f"The table has no inputs: 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    limits.check_column_count(shape[1])


def _make_default_names(column_count: int) -> tuple[str, ...]:
    return tuple(f"x{index}" for index in range(column_count))


class _PandasRowDescriber:
    """The `RowDescriber` of a pandas frame.

    Its text is saved in diagnostics, so it never shows a named or non-integer index, which could identify a person.
    """

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame

    def __call__(self, row: int) -> str:
        index = self._frame.index
        label = index[row]
        if not isinstance(label, int | np.integer) or index.name is not None:
            return describe_row_position(row)
        if self._line_index is not None:
            return self._line_index.describe_row(int(label))
        if label == row:
            return describe_row_position(row)
        return f"row {row} (counting from 0; index {label})"

    @cached_property
    def _line_index(self) -> LineIndex | None:
        if not has_file_index(self._frame):
            return None
        return get_file_metadata(self._frame).lines
