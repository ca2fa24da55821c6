"""Resolve a trailing minus from its whole column: 2,500- is negative in accounts, and "2,500 or less" in a census."""

import numpy as np
from numpy.typing import NDArray

from potentia.data import numbers
from potentia.data.column_data import ColumnData, RowDescriber
from potentia.data.notation import is_negligible_count
from potentia.diagnostics.phrases import quote_text
from potentia.errors import InputError


def check_trailing_minus(name: str, data: ColumnData, parsed: NDArray, describe_row: RowDescriber) -> None:
    """Raise InputError unless the column shows that each trailing minus is a sign. `parsed` has one value per label."""
    has_minus = _find_trailing_minus(data, parsed)
    if not has_minus.any():
        return
    has_other_negatives = np.any(parsed[~has_minus] < 0)
    # A single marked value at the top of the range may be an open interval, as in an age of 85-.
    may_be_top_code = np.count_nonzero(has_minus) == 1 and -parsed[has_minus][0] >= np.nanmax(parsed)
    if has_other_negatives or may_be_top_code or not _has_smaller_magnitudes(data, parsed, has_minus):
        raise _make_ambiguity_error(name, data, has_minus, describe_row)


def find_bottom_codes(name: str, data: ColumnData, parsed: NDArray, describe_row: RowDescriber) -> NDArray:
    """Return a mask of the labels whose trailing minus means "or less", as other bounds such as 250,000+ show."""
    has_minus = _find_trailing_minus(data, parsed)
    if not has_minus.any() or not any(map(numbers.is_bound, data.labels)):
        return np.zeros_like(has_minus)
    if _has_smaller_magnitudes(data, parsed, has_minus):
        raise _make_ambiguity_error(name, data, has_minus, describe_row)
    return has_minus


def _find_trailing_minus(data: ColumnData, parsed: NDArray) -> NDArray:
    has_minus = parsed < 0
    has_minus[has_minus] = [numbers.has_trailing_minus(data.labels[index]) for index in np.flatnonzero(has_minus)]
    return has_minus


def _has_smaller_magnitudes(data: ColumnData, parsed: NDArray, has_minus: NDArray) -> bool:
    """Return whether more than a few rows are below a supposed bottom code, which would have replaced them."""
    magnitudes = np.abs(parsed)
    is_smaller = (magnitudes > 0) & (magnitudes < magnitudes[has_minus].max())
    counts = data.count_labels()
    smaller_count = counts[is_smaller].sum()
    return smaller_count > 0 and not is_negligible_count(smaller_count, counts[magnitudes > 0].sum() - smaller_count)


def _make_ambiguity_error(name: str, data: ColumnData, has_minus: NDArray, describe_row: RowDescriber) -> InputError:
    row = data.find_first_row(has_minus)
    text = data.labels[data.values[row]]
    return InputError(
        f"Column {quote_text(name)} has {quote_text(text)} in {describe_row(row)}, and its other values do not show "
        f"whether the trailing minus is a negative sign or means 'or less' or 'or more'. "
        f"Write {quote_text('-' + text[:-1])}, or write a bound with <= or >= and pass --numeric, or read levels with "
        "--categorical (in Python, numeric= or categorical= of read_table)."
    )
