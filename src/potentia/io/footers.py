"""Detect the totals, summary statistics and remarks below a table's data."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from potentia import limits
from potentia.data.column_data import ColumnData
from potentia.data.labels import is_non_response
from potentia.data.numbers import parse_numbers
from potentia.data.text_columns import guess_value_kind
from potentia.io.text_rows import is_number_or_date

_MAX_FOOTER_ROWS = 30
# A footer needs this many rows above it, and a sum this many nonzero terms.
_MIN_DATA_ROWS = limits.MIN_ROWS // 2
# Relative tolerances, since totals are often rounded.
_SUM_TOLERANCE = 1e-3
_MEAN_TOLERANCE = 1e-2
_TOTAL_LABEL_PATTERN = re.compile(r"(grand |overall |sub-?)?(totals?|sum|mean|average|avg)\b.*", re.IGNORECASE)
_STATISTIC_LABEL_PATTERN = re.compile(
    r"(median|min|minimum|max|maximum|count|n|sd|st(an)?d(ard)?\.? ?dev.*):?", re.IGNORECASE
)


@dataclass(frozen=True)
class _FooterCandidate:
    """A row that has missing cells or the label of a summary statistic, and so may not be an observation."""

    has_total_label: bool
    is_remark: bool  # whether it has only words and missing cells


def find_footer(columns: list[ColumnData], rows: NDArray) -> tuple[int, int | None]:
    """Return the position in `rows` at which the footer starts, and the row index of an unconfirmed total.

    `rows` holds the indices of the non-empty rows. The position is `len(rows)` if there is no footer. An unconfirmed
    total is labelled as one, but its numbers do not match, so it stays in the data. Its index is None if there is none.
    """
    candidates = _find_footer_candidates(columns, rows)
    # A total without a label, or with one in another language, may be the row just above the candidates.
    first_position = max(len(rows) - len(candidates) - 1, _MIN_DATA_ROWS)
    unconfirmed_total_row = None
    for position in range(first_position, len(rows)):
        has_total_label = position in candidates and candidates[position].has_total_label
        rows_so_far = rows[: position + 1]
        if _is_total_row(columns, rows_so_far, has_total_label):
            return position, unconfirmed_total_row
        if has_total_label and _has_first_missing_text(columns, rows_so_far):
            return position, unconfirmed_total_row
        if position in candidates and all(candidates[later].is_remark for later in range(position, len(rows))):
            return position, unconfirmed_total_row
        if has_total_label:
            unconfirmed_total_row = int(rows[position])
    return len(rows), unconfirmed_total_row


def parse_numbers_in_rows(column: ColumnData, rows: NDArray) -> NDArray:
    """Return the cells of `column` at the indices `rows` as float64, with NaN for text that is not a number."""
    if not column.has_labels:
        return column.values[rows].astype(np.float64)
    distinct_codes, inverse = np.unique(column.values[rows], return_inverse=True)
    texts = [column.labels[code] if code >= 0 else "" for code in distinct_codes]
    return parse_numbers(texts, ".")[inverse]


def _find_footer_candidates(columns: list[ColumnData], rows: NDArray) -> dict[int, _FooterCandidate]:
    """Return the candidates below the last clear observation, by their position in `rows`."""
    candidates = {}
    min_position = max(_MIN_DATA_ROWS, len(rows) - _MAX_FOOTER_ROWS)
    for position in reversed(range(min_position, len(rows))):
        candidate = _classify_row(columns, rows[position])
        if candidate is None:
            break
        candidates[position] = candidate
    return candidates


def _classify_row(columns: list[ColumnData], row: int) -> _FooterCandidate | None:
    """Return None for a clear observation: it shares a level with another row, or is complete and not a summary."""
    unique_texts = []
    value_count = 0
    for column in columns:
        if not column.has_labels:
            value_count += not np.isnan(column.values[row])
            continue
        code = column.values[row]
        if code < 0 or is_non_response(column.labels[code]):
            continue
        if column.source is not None and column.source[row] != column.labels[code]:
            # The text reader passes a column of identifiers through under one placeholder label.
            unique_texts.append(column.source[row])
        elif _is_column_value(column, code):
            value_count += 1
        elif column.count_labels()[code] > 1:
            return None
        else:
            unique_texts.append(column.labels[code])

    words = [text for text in unique_texts if not is_number_or_date(text)]
    row_label = words[0] if len(words) == 1 and value_count else ""
    has_total_label = _TOTAL_LABEL_PATTERN.fullmatch(row_label) is not None
    has_missing_cell = len(unique_texts) + value_count < len(columns)
    if not (has_missing_cell or has_total_label or _STATISTIC_LABEL_PATTERN.fullmatch(row_label)):
        return None
    is_remark = has_missing_cell and bool(words) and not value_count
    return _FooterCandidate(has_total_label, is_remark)


def _is_column_value(column: ColumnData, code: int) -> bool:
    """Return whether the label `code` is a number or a date that either recurs or is among other such values."""
    if not is_number_or_date(column.labels[code]):
        return False
    if column.count_labels()[code] > 1:
        return True
    other_labels = column.labels[:code] + column.labels[code + 1 :]
    return guess_value_kind(other_labels) is not None


def _has_first_missing_text(columns: list[ColumnData], rows: NDArray) -> bool:
    """Return whether the last of `rows` is missing in a text column in which none of the other `rows` is."""
    for column in columns:
        if column.has_labels and column.values[rows[-1]] < 0 and column.values[rows[:-1]].min() >= 0:
            return True
    return False


def _is_total_row(columns: list[ColumnData], rows: NDArray, has_total_label: bool) -> bool:
    """Return whether most numbers in the last of `rows` are column sums or, if `has_total_label`, column means."""
    number_count = 0
    match_count = 0
    for column in columns:
        if column.kind == "date":
            continue
        trailing_values = parse_numbers_in_rows(column, rows[-_MAX_FOOTER_ROWS:])
        last_value = trailing_values[-1]
        if np.isnan(last_value):
            continue
        number_count += 1
        # A sum exceeds the values just above it, which is faster to check than summing the column.
        if not has_total_label and abs(last_value) <= np.fmax.reduce(np.abs(trailing_values[:-1])):
            continue
        values = parse_numbers_in_rows(column, rows[:-1])
        values = values[~np.isnan(values)]
        if _is_sum(last_value, values) or (has_total_label and _is_mean(last_value, values)):
            match_count += 1
    return 2 * match_count > number_count


def _is_sum(total: float, values: NDArray) -> bool:
    return bool(np.count_nonzero(values) >= _MIN_DATA_ROWS and np.isclose(total, values.sum(), rtol=_SUM_TOLERANCE))


def _is_mean(mean: float, values: NDArray) -> bool:
    return bool(len(values) > 0 and np.isclose(mean, values.mean(), rtol=_MEAN_TOLERANCE))
