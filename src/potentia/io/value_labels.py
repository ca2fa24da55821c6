"""Decide from its value labels and measurement level whether an SPSS, Stata or SAS variable is numeric or categorical.

Throughout, `value_labels` maps each labelled code, as text, to its label.
"""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia import limits
from potentia.data.column_data import ColumnData
from potentia.data.labels import is_non_response
from potentia.data.notation import is_negligible_count
from potentia.data.numbers import parse_numbers
from potentia.data.schema import Column
from potentia.data.text_columns import ParsedColumn
from potentia.diagnostics.phrases import quote_text
from potentia.diagnostics.records import make_note
from potentia.errors import InputError

# A nominal variable with at most this many distinct values is categorical, however few rows it has.
_MAX_UNCONDITIONAL_LEVELS = 10
# Fewer distinct unlabelled values do not define a measured range.
_MIN_MEASURED_VALUES = 3
# Conventional missing codes such as 97, 99 and 998.
_NINES_CODE_PATTERN = re.compile(r"9+[0-9]")


def resolve_variable_type(
    name: str,
    column: ParsedColumn,
    value_labels: dict[str, str],
    trained_column: Column | None,
    *,
    as_numbers: bool | None,
    is_nominal: bool,
) -> ParsedColumn:
    """Return `column` as levels or as numbers.

    `as_numbers` is True or False if the user or a fitted model requests a type, and None to infer it.
    `trained_column` is the model's column when reading for prediction.
    """
    column_data = column.data
    is_undecided_nominal = is_nominal and as_numbers is None and not column_data.has_labels
    if is_undecided_nominal and not value_labels:
        resolved = _resolve_unlabelled_nominal(name, column_data)
    elif is_undecided_nominal and _can_be_levels(column_data):
        resolved = _convert_to_levels(column_data.to_categorical(), value_labels, trained_column)
    elif value_labels:
        resolved = _resolve_labelled(column_data, value_labels, trained_column, as_numbers)
    else:
        return column
    return replace(resolved, diagnostics=column.diagnostics + resolved.diagnostics)


def _can_be_levels(column_data: ColumnData) -> bool:
    """Return whether the distinct numbers are few, or are integers that repeat often enough to be levels."""
    values = column_data.values[~column_data.is_missing()]
    distinct_count = len(pd.unique(values))
    if distinct_count <= _MAX_UNCONDITIONAL_LEVELS:
        return True
    return distinct_count * limits.MIN_SHARED_ROWS <= len(values) and not np.any(values % 1)


def _resolve_unlabelled_nominal(name: str, column_data: ColumnData) -> ParsedColumn:
    """Return a nominal variable as levels only if its values agree, since programs also assign "nominal" by default."""
    values = column_data.values[~column_data.is_missing()]
    distinct_count = len(pd.unique(values))
    # Two numbers give the same contrast as two levels, and keep the lower one as the reference.
    if distinct_count <= 2:
        return ParsedColumn(column_data)
    if _can_be_levels(column_data):
        categorical = column_data.to_categorical()
        codes = tuple((code, code) for code in categorical.labels)
        return ParsedColumn(categorical, (make_note("nominal_as_levels"),), codes=codes)
    # Fractions are measurements, and integers that do not repeat are measurements or identifiers.
    duplicate_count = len(values) - distinct_count
    if np.any(values % 1) or is_negligible_count(duplicate_count, distinct_count):
        return ParsedColumn(column_data, (make_note("nominal_as_numbers", values=distinct_count),))
    raise InputError(
        f"Column {quote_text(name)} is declared nominal, but has {distinct_count:,} distinct values in "
        f"{len(values):,} rows. Read it as levels with --categorical or as numbers with --numeric, or exclude it with "
        "--drop (in Python, categorical=, numeric= or drop= of read_table)."
    )


def _resolve_labelled(
    column_data: ColumnData, value_labels: dict[str, str], trained_column: Column | None, as_numbers: bool | None
) -> ParsedColumn:
    """Return a variable with value labels as numbers if most of its distinct values are unlabelled, or as levels."""
    categorical = column_data.to_categorical()
    if column_data.has_labels or as_numbers is False:
        return _convert_to_levels(categorical, value_labels, trained_column)

    present_codes = categorical.labels
    is_unlabelled = _find_rows_with_codes(categorical, set(present_codes) - value_labels.keys())
    measured_values = np.unique(column_data.values[is_unlabelled])
    missing_codes = {code for code, label in value_labels.items() if is_non_response(label)}
    if trained_column is not None:
        trained_range = np.array([trained_column.low, trained_column.high])
        missing_codes |= _find_out_of_range_codes(value_labels, trained_range)
    else:
        out_of_range_codes = _find_out_of_range_codes(value_labels, measured_values)
        # A few unlabelled codes among many labelled ones are not a measured range.
        min_measured_count = max(_MIN_MEASURED_VALUES, len(out_of_range_codes.intersection(present_codes)))
        if len(measured_values) >= min_measured_count:
            missing_codes |= out_of_range_codes

    # Most values are unlabelled in a scale with labelled endpoints, and in a measurement with special codes.
    labelled_valid_count = sum(code in value_labels and code not in missing_codes for code in present_codes)
    if as_numbers or len(measured_values) > labelled_valid_count:
        return _convert_to_numbers(column_data, categorical, value_labels, missing_codes)
    return _convert_to_levels(categorical, value_labels, trained_column)


def _find_rows_with_codes(categorical: ColumnData, codes: set[str]) -> NDArray:
    """Return a boolean mask of the rows whose value is one of `codes`."""
    return categorical.map_labels([code in codes for code in categorical.labels], False).astype(bool)


def _find_out_of_range_codes(value_labels: dict[str, str], measured_values: NDArray) -> set[str]:
    """Return the labelled codes that lie clearly outside the range of `measured_values`, which are sorted."""
    if len(measured_values) < 2:
        return set()
    low = measured_values[0]
    high = measured_values[-1]
    out_of_range_codes = set()
    for code, value in zip(value_labels, parse_numbers(list(value_labels), "."), strict=True):
        # Zero is a valid amount, and so is a top or bottom code, such as 95 for "95 or older".
        if value == 0 or re.search(rf"(?<![-\d]){re.escape(code)}(\+| or | and )", value_labels[code]):
            continue
        is_conventional_code = value < 0 <= low or _NINES_CODE_PATTERN.fullmatch(code)
        max_distance = 0 if is_conventional_code else np.diff(measured_values).max()
        if max(low - value, value - high) > max_distance:
            out_of_range_codes.add(code)
    return out_of_range_codes


def _convert_to_numbers(
    column_data: ColumnData, categorical: ColumnData, value_labels: dict[str, str], missing_codes: set[str]
) -> ParsedColumn:
    """Return the numbers of `column_data` with NaN for `missing_codes`. `categorical` holds the same cells as codes."""
    is_masked = _find_rows_with_codes(categorical, missing_codes)
    masked_count = int(is_masked.sum())
    # Diagnostics are saved with the model, so they omit rare labels, which could identify a person.
    frequent_codes = [
        code
        for code, row_count in zip(categorical.labels, categorical.count_labels(), strict=True)
        if row_count >= limits.MIN_SHARED_ROWS
    ]
    masked_labels = tuple(value_labels[code] for code in frequent_codes if code in missing_codes)
    valid_labels = tuple(
        f"{code} = {value_labels[code]}"
        for code in frequent_codes
        if code in value_labels and code not in missing_codes
    )

    diagnostics = []
    if masked_labels:
        diagnostics.append(make_note("labelled_missing", cells=masked_count, labels=masked_labels))
    elif masked_count:
        diagnostics.append(make_note("rare_labels_missing", cells=masked_count))
    if valid_labels:
        diagnostics.append(make_note("labelled_numbers", labels=valid_labels))
    numbers = ColumnData("number", np.where(is_masked, np.nan, column_data.values))
    return ParsedColumn(numbers, tuple(diagnostics), codes=tuple((code, "") for code in sorted(missing_codes)))


def _convert_to_levels(
    categorical: ColumnData, value_labels: dict[str, str], trained_column: Column | None
) -> ParsedColumn:
    """Return one level per code, in the order of the codes. A label that is not unique gets its code appended."""
    unlabelled_codes = [code for code in categorical.labels if code not in value_labels]
    name_counts = Counter([*value_labels.values(), *unlabelled_codes])
    level_names = {
        code: label if name_counts[label] == 1 else f"{label} ({code})" for code, label in value_labels.items()
    }

    def select_level_name(code: str) -> str:
        level_name = level_names.get(code, code)
        if trained_column is not None:
            # The model may have been trained on an export that has the plain labels or the codes.
            for spelling in (level_name, value_labels.get(code, code), code):
                if trained_column.get_level_code(spelling) != -1:
                    return spelling
        return level_name

    relabelled = categorical.relabel([select_level_name(code) for code in categorical.labels])
    levels = ColumnData("category", relabelled.values, relabelled.labels)
    return ParsedColumn(levels, (make_note("labels_as_levels"),), codes=tuple(level_names.items()), is_ordered=True)
