"""Values that the user, the file or a fitted model declares to mean missing."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia.data.column_data import ColumnData, format_label, to_column_data
from potentia.data.dates import DEFAULT_LAST_YEAR, parse_dates
from potentia.data.labels import clean_labels, clean_text, normalize_label
from potentia.data.notation import VOTE_EITHER
from potentia.data.numbers import parse_numbers, vote_decimal_mark
from potentia.data.schema import Column
from potentia.data.text_columns import ParsedColumn
from potentia.diagnostics.records import make_note
from potentia.errors import InputError


@dataclass(frozen=True)
class MissingValues:
    """The missing codes of one column, as text, and its closed ranges of missing numbers or dates."""

    codes: tuple[str, ...] = ()
    ranges: tuple[tuple[float, float], ...] = ()

    def __or__(self, other: MissingValues) -> MissingValues:
        codes = tuple(dict.fromkeys(self.codes + other.codes))
        ranges = tuple(dict.fromkeys(self.ranges + other.ranges))
        return MissingValues(codes, ranges)

    def __bool__(self) -> bool:
        return bool(self.codes or self.ranges)


def parse_missing_values(option: Mapping[str, object] | None) -> dict[str, MissingValues]:
    """Validate the `missing_values` parameter of `read_table`, and convert its values to text."""
    if option is None:
        return {}
    if not isinstance(option, Mapping):
        raise InputError(
            f"missing_values must map column names to values, such as {{'trust': [77, 88]}}; got {option!r}."
        )
    declared = {}
    for name, values in option.items():
        if isinstance(values, str | bytes) or not isinstance(values, Iterable):
            values = [values]
        values = list(values)
        if not all(map(pd.api.types.is_scalar, values)):
            raise InputError(f"missing_values[{name!r}] must list single numbers, dates or texts; got {values!r}.")
        codes = (clean_text(format_label(value)) for value in values if not pd.isna(value))
        declared[clean_text(format_label(name))] = MissingValues(tuple(dict.fromkeys(filter(None, codes))))
    return declared


def get_trained_missing_values(column: Column) -> MissingValues:
    """Return the values that were declared missing when `column` was trained."""
    # A value label may be spelled like another level's missing code.
    codes = (code for code, label in column.codes if not label and code not in column.named_levels)
    return MissingValues(tuple(codes), column.missing_ranges)


def apply_missing_values(column: ParsedColumn, declared: MissingValues) -> ParsedColumn:
    """Mask the declared cells, and record the declaration so that a model applies it to new rows."""
    if not declared:
        return column
    column_data = column.data
    if column_data.source is not None:
        # The text reader passes a column of identifiers through under one placeholder label.
        column_data = clean_labels(to_column_data(column_data.source))
    if column_data.has_labels:
        masked = _mask_labels(column_data, declared)
    else:
        declared = _resolve_codes(declared, column_data.kind, column.notation)
        masked = _mask_values(column_data, declared)

    diagnostics = column.diagnostics
    masked_count = int(np.count_nonzero(masked.is_missing() & ~column_data.is_missing()))
    if masked_count:
        diagnostics += (make_note("declared_missing", cells=masked_count, codes=declared.codes),)
    return record_missing_values(replace(column, data=masked, diagnostics=diagnostics), declared)


def record_missing_values(column: ParsedColumn, declared: MissingValues) -> ParsedColumn:
    """Add `declared` to the column's metadata, where a missing code has an empty label."""
    codes = dict(column.codes) | dict.fromkeys(declared.codes, "")
    ranges = dict.fromkeys(column.missing_ranges + declared.ranges)
    return replace(column, codes=tuple(codes.items()), missing_ranges=tuple(ranges))


def is_in_ranges(values: NDArray, ranges: Iterable[tuple[float, float]]) -> NDArray:
    """Return a boolean mask of the `values` that lie in any of the closed `ranges`."""
    is_inside = np.zeros(len(values), bool)
    for low, high in ranges:
        is_inside |= (values >= np.float64(low)) & (values <= np.float64(high))
    return is_inside


def _resolve_codes(declared: MissingValues, value_kind: str, date_order: str) -> MissingValues:
    """Add each code's value in the form that a model stores: a number with a decimal point, or a range of days."""
    if value_kind == "date":
        days = parse_dates(declared.codes, date_order or "dmy", DEFAULT_LAST_YEAR)
        return declared | MissingValues(ranges=tuple((day, day) for day in days[~np.isnan(days)].tolist()))
    numbers = parse_numbers(declared.codes, ".").tolist()
    codes = (
        format_label(number) if np.isfinite(number) else code
        for code, number in zip(declared.codes, numbers, strict=True)
    )
    return replace(declared, codes=tuple(dict.fromkeys(codes)))


def _mask_labels(column_data: ColumnData, declared: MissingValues) -> ColumnData:
    missing_keys = set(_normalize_texts(declared.codes))
    is_missing = np.array([key in missing_keys for key in _normalize_texts(column_data.labels)], bool)
    if declared.ranges:
        is_unambiguous = vote_decimal_mark(column_data.labels) != VOTE_EITHER
        is_missing |= is_unambiguous & is_in_ranges(parse_numbers(column_data.labels, "."), declared.ranges)
    return column_data.relabel([None if is_missing[index] else label for index, label in enumerate(column_data.labels)])


def _normalize_texts(texts: Sequence[str]) -> list[str]:
    """Return keys for comparison. "99,000" stays as written, since its value depends on the decimal mark."""
    is_ambiguous = vote_decimal_mark(texts) == VOTE_EITHER
    return [text if is_ambiguous[index] else normalize_label(text) for index, text in enumerate(texts)]


def _mask_values(column_data: ColumnData, declared: MissingValues) -> ColumnData:
    is_missing = is_in_ranges(column_data.values, declared.ranges)
    if column_data.kind == "number":
        values = column_data.to_floats()
        # A float32 column holds the code 99.9 rounded to float32.
        with np.errstate(over="ignore"):
            is_missing |= np.isin(values, parse_numbers(declared.codes, ".").astype(values.dtype))
    if not is_missing.any():
        return column_data
    if column_data.values.dtype.kind == "f":
        return ColumnData(column_data.kind, np.where(is_missing, np.nan, column_data.values))
    return to_column_data(pd.arrays.IntegerArray(column_data.values, is_missing))
