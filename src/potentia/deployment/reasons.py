"""Reason codes: each row's largest contributions, with the row's values of those inputs."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia.data.column_data import to_column_data
from potentia.data.schema import Schema
from potentia.data.table_view import to_table_view
from potentia.data.types import TableLike
from potentia.errors import InputError, require_number

# Maps a contribution to its rank key. Only contributions with a positive key are reasons.
_RANK_KEY_BY_DIRECTION = {"both": np.abs, "up": np.positive, "down": np.negative}
_NO_REASON = -1  # pandas' code for a missing category.

type ColumnValues = NDArray | pd.api.extensions.ExtensionArray


def get_raw_values(schema: Schema, X: TableLike) -> dict[str, ColumnValues]:
    """Return the values of each used column as they are in `X`, including pooled and unknown levels."""
    table = to_table_view(X)
    column_by_name = dict(zip(table.names, table.columns, strict=True))
    raw_values = {}
    for column_index, column in enumerate(schema.columns):
        if not column.is_used:
            continue
        values = column_by_name[column.name] if column.name in column_by_name else table.columns[column_index]
        raw_values[column.name] = to_column_data(values).to_pandas()
    return raw_values


def check_reason_arguments(top: int, direction: str) -> None:
    """Raise `InputError` if `top` or `direction` is invalid."""
    require_number("top", top, at_least=1, integer=True)
    if direction not in _RANK_KEY_BY_DIRECTION:
        raise InputError(f"direction must be 'both', 'up' or 'down', not {direction!r}.")


def build_reason_table(
    contributions: NDArray[np.float64], raw_values: dict[str, ColumnValues], top: int, direction: str
) -> pd.DataFrame:
    """Return the columns reason_1, value_1, contribution_1 and so on. A row with fewer reasons has missing values.

    `contributions` has one column per item of `raw_values`, in the same order.
    """
    rank_keys = _RANK_KEY_BY_DIRECTION[direction](contributions)
    rows = np.arange(len(contributions))
    table = {}
    for rank in range(1, min(top, len(raw_values)) + 1):
        input_indices = rank_keys.argmax(axis=1)
        input_indices[rank_keys[rows, input_indices] <= 0] = _NO_REASON
        has_reason = input_indices != _NO_REASON
        table[f"reason_{rank}"] = pd.Categorical.from_codes(input_indices, list(raw_values))
        table[f"value_{rank}"] = _gather_values(list(raw_values.values()), input_indices)
        table[f"contribution_{rank}"] = np.where(has_reason, contributions[rows, input_indices], np.nan)
        rank_keys[rows, input_indices] = 0  # Exclude these inputs from the following ranks.
    return pd.DataFrame(table, copy=False)


def _gather_values(columns: list[ColumnValues], input_indices: NDArray[np.intp]) -> pd.Series:
    """Return `columns[input_indices[row]][row]` for each row, or None where the index is `_NO_REASON`."""
    values = np.full(len(input_indices), None, object)
    for input_index in np.unique(input_indices[input_indices != _NO_REASON]):
        rows = np.flatnonzero(input_indices == input_index)
        values[rows] = pd.Series(columns[input_index][rows]).to_numpy(object, na_value=None)
    return pd.Series(values, dtype=object)
