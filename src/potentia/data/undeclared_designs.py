"""Reject an input that plainly describes the rows, and belongs in an argument of `fit`."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia.data.column_data import ColumnData, to_column_data
from potentia.data.row_selection import RowSelection
from potentia.data.table_view import TableView
from potentia.diagnostics.phrases import quote_text
from potentia.errors import InputError
from potentia.limits import MIN_ROWS, MIN_SHARED_ROWS

# The names that mice, Stata, SPSS, SAS and Amelia give to the imputation's number.
_IMPUTATION_NAME = re.compile(r"(?i:[._]?(imp|imputation|impute|mi|mi_m|mj|mult)[ _.]?(id|no|nr|num(ber)?)?_?)")
_ENTRY_NAME = re.compile(
    r"(?i:_?t[ _.]?[01]|time[ _.]?[01]|((t|time|age|day|year)[ _.]?(at[ _.])?)?(start|entry|enter|begin)"
    r"|(start|entry)[ _.]?(time|age|day))"
)


def reject_imputation_input(table: TableView, target: ColumnData | None, ordinary_names: Collection[str]) -> None:
    """Raise `InputError` if an input numbers stacked imputations. `target` is None for survival."""
    for name, column in zip(table.names, table.columns, strict=True):
        if name in ordinary_names or not _IMPUTATION_NAME.fullmatch(name.strip()):
            continue
        codes, numbers = pd.factorize(to_column_data(column).values)
        # The first level may be the incomplete original.
        if len(numbers) > 1 and _are_copies(table, target, codes == len(numbers) - 2, codes == len(numbers) - 1):
            raise InputError(
                f"Column {quote_text(name)} numbers stacked imputations, whose rows are not independent. Pass it as "
                "`imputation` (--imputation). If it is an ordinary input, name it in categorical_features "
                "(--categorical)."
            )


def reject_entry_input(rows: RowSelection, exit_times: NDArray, exit_name: str) -> None:
    """Raise `InputError` if an input is the start of the intervals that end at `exit_times`."""
    for name, column in zip(rows.table.names, rows.table.columns, strict=True):
        if to_column_data(column[:1]).kind != "number":
            continue
        data = rows.read_cells(column)
        if data.kind != "number" or not ((data.values >= 0) & (data.values <= exit_times)).all():
            continue
        late_rows = np.flatnonzero(data.values > 0)
        if len(np.unique(data.values[late_rows])) < MIN_SHARED_ROWS:
            continue
        continues_previous_row = data.values[late_rows] == exit_times[late_rows - 1]
        if _ENTRY_NAME.fullmatch(name.strip()) or continues_previous_row.all():
            raise InputError(
                f"Column {quote_text(name)} looks like the time at which each row came under observation: it never "
                f"exceeds {quote_text(exit_name)}. Pass it as `entry` (--entry), with the subject's identifier as "
                "`groups` (--groups) if a subject has several rows. If it is an ordinary input, rename it."
            )


def _are_copies(
    table: TableView, target: ColumnData | None, is_first: NDArray[np.bool_], is_second: NDArray[np.bool_]
) -> bool:
    """Return whether two sets of rows share the majority of their cells and of their targets, in order."""
    if not is_first.sum() == is_second.sum() >= MIN_ROWS:
        return False

    def compute_agreement(data: ColumnData) -> float:
        return float(np.mean(data.values[is_first] == data.values[is_second]))

    if target is not None and compute_agreement(target) <= 0.5:
        return False
    # The numbering itself always differs.
    agreement = sum(compute_agreement(to_column_data(column)) for column in table.columns)
    return agreement > (len(table.columns) - 1) / 2
