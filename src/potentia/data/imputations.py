"""Read a table of stacked imputations, as mice, Stata and SPSS export them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia.data.column_data import ColumnData, to_column_data
from potentia.data.inputs import Inputs
from potentia.data.new_response import read_new_response
from potentia.data.row_selection import RowSelection
from potentia.data.schema import Column, Schema
from potentia.data.table_view import TableView, to_table_view
from potentia.data.types import TableLike, VectorLike
from potentia.diagnostics.phrases import format_count, quote_text
from potentia.diagnostics.records import make_note
from potentia.errors import InputError
from potentia.limits import MIN_ROWS

if TYPE_CHECKING:
    from potentia.data.sample import Sample

# Two imputations of a column are unrelated if Cohen's kappa between them is below this.
_MAX_CHANCE_KAPPA = 0.2


@dataclass(frozen=True)
class ImputationStack:
    """The rows of each imputation in the user's table."""

    table: TableView
    labels: tuple[str, ...]
    #: Of shape (n_imputations, n_rows). Each row of it is ascending.
    row_indices: NDArray[np.intp]
    #: The number of rows of the incomplete original, which is not among the imputations.
    original_row_count: int

    def select_rows(self, first_rows: RowSelection) -> list[RowSelection]:
        """Return the rows that correspond to `first_rows`, in each imputation after the first."""
        assert first_rows.source_rows is not None
        positions = np.searchsorted(self.row_indices[0], first_rows.source_rows)
        return [RowSelection(self.table, indices[positions]) for indices in self.row_indices[1:]]

    def require_equal_values(self, subject: str, values: NDArray) -> None:
        """Raise `InputError` unless `values`, one for each row of the table, are the same in all imputations."""
        first_values = values[self.row_indices[0]]
        for index, indices in enumerate(self.row_indices):
            is_different = ~_compare_cells(values[indices], first_values)
            if is_different.any():
                raise InputError(
                    f"{subject} differs between {self.describe_pair(index, is_different)}. It must be the same in all "
                    "imputations. Sort the table by the imputation and then by identifier."
                )

    def describe_pair(self, index: int, is_different: NDArray[np.bool_]) -> str:
        """Return the text that names the first row of `is_different` in the first imputation and in that at `index`."""
        position = is_different.argmax()
        descriptions = []
        for imputation in (0, index):
            row = self.table.describe_row(int(self.row_indices[imputation, position]))
            descriptions.append(f"{row} in imputation {quote_text(self.labels[imputation])}")
        return " and ".join(descriptions)


def read_imputation_stack(
    table: TableView, imputation: VectorLike, target: VectorLike | None, arguments: Mapping[str, VectorLike | None]
) -> ImputationStack:
    """Split the rows by `imputation`, and check that they correspond.

    `target` is `y` if it is one column. `arguments` are the other per-row arguments of `fit`, by name.
    """
    all_rows = RowSelection(table)
    numbering = all_rows.read_column(imputation, "imputation")
    all_rows.reject_rows(numbering.is_missing(), "The imputation is missing", "Give each row its imputation's number.")
    numbering = numbering.to_categorical()
    codes, label_indices = pd.factorize(numbering.values)
    labels = [numbering.labels[index] for index in label_indices]
    blocks = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])

    columns = [to_column_data(column) for column in table.columns]
    names = list(table.names)
    if target is not None:
        columns.append(all_rows.read_column(target, "y"))
        names.append("y")
    original_row_count = 0
    original = _find_original(labels, codes, columns)
    if original is not None:
        del labels[original]
        original_row_count = len(blocks.pop(original))
    _require_equal_lengths(table, labels, blocks)

    stack = ImputationStack(table, tuple(labels), np.array(blocks), original_row_count)
    for parameter, values in arguments.items():
        if values is not None and np.iterable(values):
            stack.require_equal_values(f"`{parameter}`", all_rows.read_column(values, parameter).values)
    for index in range(1, len(blocks)):
        _require_same_order(stack, index, names, columns)
    return stack


def add_imputations(
    sample: Sample, stack: ImputationStack, inputs: Inputs, X: TableLike, y: VectorLike, exposure: VectorLike | None
) -> Sample:
    """Return `sample`, which is the first imputation of `stack` and has `inputs`, with the other imputations."""
    if stack.original_row_count:
        note = make_note("original_before_imputation", rows=stack.original_row_count)
        sample = replace(sample, diagnostics=(*sample.diagnostics, note))
    table = stack.table
    selections = stack.select_rows(RowSelection(table, sample.source_rows))
    if not selections:
        return sample
    for index in sample.fixed_effects:
        subject = f"The fixed effect {quote_text(table.names[index])}"
        stack.require_equal_values(subject, to_column_data(table.columns[index]).values)
    is_censored = sample.target.family.is_censored
    if is_censored:
        for column in to_table_view(_name_fields(y)).columns:
            stack.require_equal_values("The follow-up in `y`", to_column_data(column).values)

    first_inputs, *other_inputs = _read_imputed_inputs(X, inputs, selections)
    sample = replace(sample, schema=replace(sample.schema, columns=first_inputs.columns))
    others = []
    for rows, imputed_inputs in zip(selections, other_inputs, strict=True):
        other = replace(sample, columns=imputed_inputs.arrays, unpooled_codes=imputed_inputs.unpooled_codes)
        if not is_censored:
            response = read_new_response(sample.target, y, rows, sample.design, exposure)
            other = replace(other, y=response.y, raw_targets=response.raw_targets)
        others.append(other)
    return replace(sample, other_imputations=tuple(others))


def _read_imputed_inputs(X: TableLike, first: Inputs, selections: Sequence[RowSelection]) -> list[Inputs]:
    """Return the inputs of the first imputation and of each of `selections`, all with the same columns.

    The first imputation alone decides which levels are rare. In the stack, one person's value occurs in many rows.
    """
    table = selections[0].table
    stacked_arrays = Schema(first.columns, table.has_names).read_columns(X)
    columns = list(first.columns)
    others = []
    for rows in selections:
        arrays = list(first.arrays)
        unpooled_codes = dict(first.unpooled_codes)
        for index, column in enumerate(columns):
            if not column.is_used:
                continue
            values = rows.take(stacked_arrays[index])
            if index in unpooled_codes:
                original_levels = rows.read_cells(table.columns[index]).values
                unpooled_codes[index] = np.unique(original_levels, return_inverse=True)[1].astype(np.int32)
            if not np.array_equal(values, arrays[index], equal_nan=True):
                columns[index] = _extend_column(column, values, rows)
                arrays[index] = values
        others.append(first._replace(arrays=tuple(arrays), unpooled_codes=unpooled_codes))
    return [inputs._replace(columns=tuple(columns)) for inputs in (first, *others)]


def _extend_column(column: Column, values: NDArray, rows: RowSelection) -> Column:
    """Return `column` with a range that includes `values`. Raise `InputError` for a value that it cannot represent."""
    subject = f"Column {quote_text(column.name)}"
    is_missing = np.isnan(values) if column.is_numeric else values < 0
    if not column.missing_count or not column.is_numeric:
        remedy = "Impute only levels that were observed, and fill the same cells in every imputation."
        rows.reject_rows(is_missing, f"{subject} is missing, or has a level that the first imputation lacks,", remedy)
    if not column.is_numeric:
        return column
    observed = values[~is_missing]
    if column.levels and not np.isin(observed, np.array([column.low, column.high], values.dtype)).all():
        column = replace(column, levels=(), reference=0)
    # A value beyond the first imputation's range was not observed, so it needs no rounding for privacy.
    low = float(observed.min(initial=column.low))
    high = float(observed.max(initial=column.high))
    return replace(column, low=low, high=high)


def _find_original(labels: Sequence[str], codes: NDArray, columns: Sequence[ColumnData]) -> int | None:
    """Return the index in `labels` of the incomplete original, which is numbered 0 or else comes first."""
    if len(labels) == 1:
        return None
    candidate = labels.index("0") if "0" in labels else 0
    row_missing_counts = np.zeros(len(codes))
    for column in columns:
        row_missing_counts += column.is_missing()
    missing_counts = np.bincount(codes, row_missing_counts)
    has_most_missing_cells = missing_counts[candidate] > np.delete(missing_counts, candidate).max()
    return candidate if has_most_missing_cells else None


def _require_equal_lengths(table: TableView, labels: Sequence[str], blocks: Sequence[NDArray]) -> None:
    expected = len(blocks[0])
    for label, block in zip(labels, blocks, strict=True):
        if len(block) == expected:
            continue
        longer_block = max(block, blocks[0], key=len)
        unpaired_row = table.describe_row(int(longer_block[min(len(block), expected)]))
        raise InputError(
            f"Imputation {quote_text(label)} has {format_count(len(block), 'row')}, but imputation "
            f"{quote_text(labels[0])} has {expected:,}, so {unpaired_row} has no counterpart. Each imputation must "
            "hold all rows. In Stata, run `mi convert flong` before the export."
        )


def _require_same_order(
    stack: ImputationStack, index: int, names: Sequence[str], columns: Sequence[ColumnData]
) -> None:
    """Raise `InputError` if the imputation at `index` is plainly not in the first one's order.

    Observed cells are equal in all imputations, so most columns agree far beyond chance, and an identifier exactly.
    """
    row_count = stack.row_indices.shape[1]
    if row_count < MIN_ROWS:
        return
    unrelated_columns = []
    reordered_columns = []
    varying_count = 0
    for name, column in zip(names, columns, strict=True):
        codes, _ = pd.factorize(column.values[stack.row_indices[[0, index]].ravel()], use_na_sentinel=False)
        first_codes, other_codes = np.split(codes, 2)
        first_counts = np.bincount(first_codes, minlength=codes.max() + 1)
        other_counts = np.bincount(other_codes, minlength=codes.max() + 1)
        if first_counts.max() == row_count:
            continue
        varying_count += 1
        is_different = first_codes != other_codes
        is_permutation = is_different.any() and np.array_equal(first_counts, other_counts)
        if is_permutation and first_counts.max() == 1:
            raise _make_order_error(stack, index, name, is_different)
        chance_disagreement = 1 - first_counts @ other_counts / row_count**2
        if is_different.mean() > (1 - _MAX_CHANCE_KAPPA) * chance_disagreement:
            unrelated_columns.append((name, is_different))
            if is_permutation:
                reordered_columns.append((name, is_different))

    if reordered_columns and 2 * len(unrelated_columns) >= varying_count:
        raise _make_order_error(stack, index, *reordered_columns[0])
    if unrelated_columns and len(unrelated_columns) == varying_count:
        raise _make_order_error(stack, index, *unrelated_columns[0])


def _make_order_error(stack: ImputationStack, index: int, name: str, is_different: NDArray[np.bool_]) -> InputError:
    return InputError(
        f"The imputations are not in the same order: {quote_text(name)} differs between "
        f"{stack.describe_pair(index, is_different)}. Sort the table by the imputation and then by identifier."
    )


def _name_fields(y: VectorLike) -> TableLike:
    """Return scikit-survival's structured array as a frame, and any other `y` unchanged."""
    if isinstance(y, np.ndarray) and y.dtype.names:
        return pd.DataFrame(y)
    return y


def _compare_cells(first: NDArray, second: NDArray) -> NDArray[np.bool_]:
    return (first == second) | (np.isnan(first) & np.isnan(second))
