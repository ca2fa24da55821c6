"""Read per-row arguments for a subset of the user's rows, and name the user's rows in errors."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from potentia.data.column_data import ColumnData, NativeColumn, to_column_data
from potentia.data.notation import DATAFRAME_NOTATION
from potentia.data.table_view import TableView, read_vector
from potentia.data.text_columns import parse_text_column
from potentia.data.types import VectorLike
from potentia.diagnostics.phrases import format_count, format_list
from potentia.errors import InputError


@dataclass(frozen=True)
class RowSelection:
    """The rows of `table` that a sample uses. A row of weight 0 is omitted, and one with a frequency may repeat."""

    table: TableView
    #: The index in `table` of each selected row. None selects every row once.
    source_rows: NDArray[np.intp] | None = None

    def describe_row(self, row: int) -> str:
        """Return the text that identifies the selected row `row` in the user's table."""
        source_row = row if self.source_rows is None else int(self.source_rows[row])
        return self.table.describe_row(source_row)

    def take(self, column: NativeColumn) -> NativeColumn:
        """Return the selected rows of `column`, which has one value per row of `table`."""
        return column if self.source_rows is None else column[self.source_rows]

    def read_cells(self, column: NativeColumn, indices: NDArray[np.intp] | None = None) -> ColumnData:
        """Return the selected rows of `column`, or those of them at `indices`, converting as few cells as possible."""
        source_rows = self.source_rows
        if indices is not None:
            source_rows = indices if source_rows is None else source_rows[indices]
        if source_rows is None:
            return to_column_data(column)
        try:
            return to_column_data(column[source_rows])
        except NotImplementedError:  # Arrow cannot take rows of a string_view column.
            return to_column_data(column).take(source_rows)

    def reject_rows(self, is_invalid: NDArray[np.bool_], problem: str, remedy: str) -> None:
        """Raise `InputError` with the number of invalid rows and the first of them, if there are any."""
        if not is_invalid.any():
            return
        invalid_count = format_count(int(is_invalid.sum()), "row")
        first_row = self.describe_row(int(is_invalid.argmax()))
        raise InputError(f"{problem} in {invalid_count}, first in {first_row}. {remedy}")

    def read_column(self, values: VectorLike, parameter: str) -> ColumnData:
        """Return the selected rows of `values`, which is the argument named `parameter`."""
        column = read_vector(values, parameter, self.table.row_count).column
        return to_column_data(self.take(column))

    def read_numbers(
        self, values: VectorLike, parameter: str, subject: str, *, allow_dates: bool = False
    ) -> NDArray[np.float64]:
        """Return the selected rows of `values` as finite numbers. Durations are in days, and dates in days since 1970.

        `subject` starts the error messages, as in "The exposure".
        """
        column_data = self.read_column(values, parameter)
        if column_data.has_labels:
            text = ColumnData("text", column_data.values, column_data.labels)
            column_data = parse_text_column(parameter, text, DATAFRAME_NOTATION, self.describe_row).data
        if column_data.has_labels:
            expected = "numbers or dates" if allow_dates else "numbers"
            raise InputError(f"{subject} must be {expected}, but it has {format_list(column_data.labels)}.")
        if column_data.kind == "date" and not allow_dates:
            raise InputError(f"{subject} must be numbers, but it has dates. Subtract each row's start date.")
        numbers = column_data.values.astype(np.float64)
        self.reject_rows(~np.isfinite(numbers), f"{subject} is missing or infinite", "Remove those rows.")
        return numbers

    def read_exposure(self, values: VectorLike) -> NDArray[np.float64]:
        """Return the selected rows of the `exposure` argument, which must be positive beyond rounding error."""
        exposure = self.read_numbers(values, "exposure", "The exposure")
        rounding_error = np.finfo(np.float64).eps * exposure.max(initial=0)
        self.reject_rows(exposure <= rounding_error, "The exposure is not positive", "Remove the unexposed rows.")
        return exposure
