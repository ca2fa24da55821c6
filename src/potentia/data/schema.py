"""The description of each training column, and the conversion of new rows to the same types."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from potentia.data.column_data import ColumnData, NativeColumn, RowDescriber, format_date_label, to_column_data
from potentia.data.column_diagnostics import list_column_warnings, truncate_diagnostics
from potentia.data.dates import DEFAULT_LAST_YEAR
from potentia.data.file_metadata import get_file_metadata
from potentia.data.labels import MISSING_TOKENS, clean_text, normalize_label
from potentia.data.notation import Notation
from potentia.data.numbers import parse_number
from potentia.data.table_view import TableView, to_table_view
from potentia.data.text_columns import ValueKind, convert_text_column
from potentia.data.types import TableLike
from potentia.data.units import check_unit_change
from potentia.diagnostics.phrases import format_count, format_list, quote_text, suggest_name
from potentia.diagnostics.records import Diagnostic, make_warning
from potentia.errors import InputError

# A new number gets a warning if it is outside the training range by more than this fraction of the range's width.
_RANGE_MARGIN = 0.5
# The code of a label, or of a missing value, that has no level. It contributes nothing to a prediction.
_NO_LEVEL = -1


@dataclass(frozen=True)
class Column:
    """The description of one column of the training table. Dates are days since 1970."""

    name: str
    kind: Literal["numeric", "date", "category", "constant", "empty", "identifier"]
    # For a category, its labels in display order, then the pooled and the missing level if it has them.
    # For a number or a date with two distinct values, their labels.
    levels: tuple[str, ...] = ()
    reference: int = 0  # An index into `levels`.
    missing_count: int = 0  # Training rows with a missing value.
    diagnostics: tuple[Diagnostic, ...] = ()
    # The range of a number or a date, rounded outward by `privacy.compute_private_bounds`.
    low: float = 0.0
    high: float = 0.0
    pooled_checksums: tuple[int, ...] = ()  # `compute_checksum` of the pooled labels, if known. A fit stores none.
    notation: str = ""  # The decimal mark or the date order, if the column was parsed from text.
    source_kind: ValueKind | None = None  # For a category that was built from a nearly constant number or date.
    row_count: int = 0  # Training rows, or 0 for an excluded column.
    unit: str = ""  # The symbol that its numbers were written with, such as %.
    codes: tuple[tuple[str, str], ...] = ()  # Declared (code, label) pairs. The label of a missing code is "".
    missing_ranges: tuple[tuple[float, float], ...] = ()  # Closed ranges that were declared missing.
    pooled_rows: int = 0  # Training rows in the pooled level. Their labels are not stored in any form.

    def __post_init__(self) -> None:
        # Compiled code does not check the bounds of level codes, and a loaded model may be corrupt.
        if self.kind == "category" and (len(self.levels) < 2 or not self.named_levels):
            raise ValueError(
                f"The category {quote_text(self.name)} has too few levels: {len(self.levels)}; expected at least 2, "
                "including one that is neither pooled nor missing."
            )
        if not 0 <= self.reference < max(1, len(self.levels)):
            raise ValueError(
                f"The reference of {quote_text(self.name)} is {self.reference}; expected an index into its "
                f"{len(self.levels)} levels."
            )

    @property
    def is_used(self) -> bool:
        return self.kind in ("numeric", "date", "category")

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("numeric", "date")

    @property
    def value_kind(self) -> ValueKind | None:
        """The kind that new text is converted to, or None if it is matched against the levels as written."""
        if self.is_numeric:
            return "date" if self.kind == "date" else "number"
        return self.source_kind

    @property
    def training_notation(self) -> Notation:
        """The formats of the training text, as defaults for ambiguous new text."""
        if self.value_kind != "date":
            return Notation(default_decimal=self.notation or ".", has_lists=self.notation != ",")
        last_year = DEFAULT_LAST_YEAR
        if self.is_numeric:
            # Two-digit years are mapped to the 100 years around the training range.
            middle_year = 1970 + (self.low + self.high) / 2 / 365.25
            last_year = int(middle_year) + 50
        return Notation(default_date_order=self.notation or None, last_year=last_year)

    @cached_property
    def missing_intervals(self) -> list[tuple[float, float]]:
        """`missing_ranges`, and each numeric missing code as a closed range of one value."""
        values = (parse_number(code, ".") for code, label in self.codes if not label)
        return [*self.missing_ranges, *((value, value) for value in values if not np.isnan(value))]

    @property
    def has_pooled_level(self) -> bool:
        return bool(self.pooled_rows or self.pooled_checksums)

    @property
    def unknown_code(self) -> int:
        """The code of a label without a level. Rare and new labels are indistinguishable, so both are pooled."""
        return len(self.named_levels) if self.pooled_rows else _NO_LEVEL

    @property
    def named_levels(self) -> tuple[str, ...]:
        """A category's levels without the pooled and the missing one."""
        return self.levels[: len(self.levels) - self.has_pooled_level - bool(self.missing_count)]

    def get_level_code(self, label: str) -> int | None:
        """Return the index of the level of `label`, -1 if it is unknown, or None if it means missing."""
        code = self._code_by_label.get(label)
        if code is not None:
            return code
        if self.pooled_checksums and compute_checksum(label) in self._pooled_checksum_set:
            return len(self._code_by_label)
        key = normalize_label(label)
        if key in self._code_by_normalized_label:
            return self._code_by_normalized_label[key]
        if clean_text(label) in MISSING_TOKENS or self._is_in_missing_interval(label):
            return None
        return _NO_LEVEL

    def _is_in_missing_interval(self, label: str) -> bool:
        if not self.missing_intervals:
            return False
        value = parse_number(clean_text(label), ".")
        return any(low <= value <= high for low, high in self.missing_intervals)

    @cached_property
    def _code_by_label(self) -> dict[str, int]:
        return {label: code for code, label in enumerate(self.named_levels)}

    @cached_property
    def _code_by_normalized_label(self) -> dict[str, int | None]:
        """The level of each normalized label or declared code. A missing code maps to None."""
        by_declared_code = {normalize_label(code): self._code_by_label.get(label) for code, label in self.codes}
        by_label = {normalize_label(label): code for label, code in self._code_by_label.items()}
        # If normalization merges two levels, labels must match exactly.
        if len(by_label) < len(self._code_by_label):
            return by_declared_code
        return by_declared_code | by_label

    @cached_property
    def _pooled_checksum_set(self) -> frozenset[int]:
        return frozenset(self.pooled_checksums)


@dataclass(frozen=True)
class Schema:
    """The columns of the training table."""

    columns: tuple[Column, ...]
    has_names: bool  # False for an array, whose columns are named x0, x1, ...

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    def read_columns(self, X: TableLike) -> tuple[NDArray, ...]:
        """Return one array per training column, matched by name and converted as in training."""
        arrays, _ = self.read_columns_with_diagnostics(X)
        return arrays

    def read_columns_with_diagnostics(self, X: TableLike) -> tuple[tuple[NDArray, ...], list[Diagnostic]]:
        """Return the arrays of `read_columns`, and warnings about how they differ from the training rows."""
        table = to_table_view(X)
        file_metadata = get_file_metadata(X)
        native_columns, warnings = self._match_columns(table)
        arrays = []
        diagnostics_by_column = {}
        for column, native_column in zip(self.columns, native_columns, strict=True):
            if not column.is_used:
                arrays.append(make_placeholder_column(table.row_count))
                continue
            data = to_column_data(native_column)
            metadata = file_metadata.get_column(column.name)
            if column.is_numeric:
                values, diagnostics = _read_numbers(column, data, metadata.unit, table.describe_row)
            else:
                values, diagnostics = _read_levels(column, data, table.describe_row)
            arrays.append(values)
            diagnostics_by_column[column.name] = [*metadata.diagnostics, *diagnostics]
        warnings += list_column_warnings(diagnostics_by_column)
        return tuple(arrays), truncate_diagnostics(warnings)

    def _match_columns(self, table: TableView) -> tuple[list[NativeColumn], list[Diagnostic]]:
        """Return the table's column for each training column, and any warning. An excluded column may be None."""
        names = self.names
        if table.names == names:
            return table.columns, []
        column_by_name = dict(zip(table.names, table.columns, strict=True))
        if self.has_names:
            self._require_used_columns(table)
            return [column_by_name.get(name) for name in names], []

        if table.has_names:
            positions = tuple(map(str, range(len(names))))
            for keys in (names, positions):
                if all(key in column_by_name for key in keys):
                    return [column_by_name[key] for key in keys], []
        if len(table.names) != len(names):
            raise InputError(
                f"X has {len(table.names)} features, but potentia is expecting {len(names)} features as input."
            )
        return table.columns, [make_warning("names_ignored")]

    def _require_used_columns(self, table: TableView) -> None:
        if not table.has_names:
            raise InputError(
                f"The model was fitted on named columns ({format_list(self.names)}), but X has no names. Pass a "
                "frame, such as pandas.DataFrame(X, columns=model.feature_names_in_)."
            )
        table_names = set(table.names)
        absent_names = [column.name for column in self.columns if column.is_used and column.name not in table_names]
        if not absent_names:
            return
        remedy = "Add each, with empty cells where unknown."
        if extra_names := sorted(table_names - set(self.names)):
            suggestion = suggest_name(absent_names[0], extra_names)
            if suggestion.endswith("?"):
                remedy = f"{suggestion} Rename it if so."
        raise InputError(
            f"The table lacks {format_count(len(absent_names), 'column')} that the model needs: "
            f"{format_list(absent_names, 20)}. {remedy}"
        )


def compute_checksum(label: str) -> int:
    """Return the checksum by which `Column.pooled_checksums` identifies a label."""
    return zlib.crc32(normalize_label(label).casefold().encode(errors="replace"))


def make_placeholder_column(row_count: int) -> NDArray:
    """Return the array of an excluded column: zeros that use no memory."""
    return np.broadcast_to(np.float32(0), row_count)


def select_code_dtype(level_count: int) -> type:
    """Return the smallest signed integer type for the codes of `level_count` levels."""
    if level_count < 127:
        return np.int8
    if level_count < 32_767:
        return np.int16
    return np.int32


def compute_finite_range(name: str, values: NDArray, describe_row: RowDescriber) -> tuple[float, float]:
    """Return the minimum and the maximum, or NaN if all values are missing. Raise InputError for infinity."""
    if len(values) <= 1:
        low = high = float(values[0]) if len(values) else np.nan
    else:
        low = float(np.fmin.reduce(values))
        high = float(np.fmax.reduce(values))
    if low == -np.inf or high == np.inf:
        reject_infinity(name, values, describe_row)
    return low, high


def reject_infinity(name: str, values: NDArray, describe_row: RowDescriber) -> None:
    """Raise InputError if any of `values` is infinite."""
    rows = np.flatnonzero(np.isinf(values))
    if not len(rows):
        return
    location = describe_row(int(rows[0]))
    if len(rows) > 1:
        location += f" and {len(rows) - 1:,} more"
    raise InputError(
        f"Column {quote_text(name)} has infinity in {location}. Replace it with a number or a missing value."
    )


def _read_numbers(
    column: Column, data: ColumnData, file_unit: str, describe_row: RowDescriber
) -> tuple[NDArray, list[Diagnostic]]:
    """Return the new values of a number or a date, and diagnostics. `file_unit` is the unit that `read_table` found."""
    kind = column.value_kind
    assert kind is not None
    diagnostics: list[Diagnostic] = []
    unit = file_unit
    if data.has_labels:
        # A declared missing code may be a word, which the conversion would report as invalid.
        if column.codes:
            data = data.relabel([None if (label, "") in column.codes else label for label in data.labels])
        parsed = convert_text_column(column.name, data, kind, column.training_notation, describe_row)
        data = parsed.data
        diagnostics += parsed.diagnostics
        unit = file_unit or parsed.unit
    elif data.kind != kind and not data.is_missing().all():
        raise InputError(
            f"Column {quote_text(column.name)} held {kind}s in training, but has {data.kind}s. Convert it to {kind}s."
        )

    values = data.to_floats()
    for start, end in column.missing_intervals:
        # A bound is compared in the precision of the values, and may overflow float32.
        with np.errstate(over="ignore"):
            values = np.where((values >= start) & (values <= end), np.nan, values)
    low, high = compute_finite_range(column.name, values, describe_row)
    if unit != column.unit:
        training_magnitude = max(abs(column.low), abs(column.high))
        check_unit_change(column.name, column.unit, training_magnitude, unit, max(abs(low), abs(high)))
    diagnostics += _check_training_range(column, values, low, high)
    diagnostics += _check_missing_fraction(column, np.isnan(values))
    return values, diagnostics


def _check_training_range(column: Column, values: NDArray, low: float, high: float) -> list[Diagnostic]:
    """Return a warning if `values`, whose range is `low` to `high`, extend beyond the training range."""
    # Any later date is an extrapolation, whereas a measurement is expected to exceed the range a little.
    margin = 0 if column.kind == "date" else _RANGE_MARGIN * column.high - _RANGE_MARGIN * column.low
    min_value = np.float64(column.low - margin)
    max_value = np.float64(column.high + margin)
    if not (low < min_value or high > max_value):
        return []
    outside_count = int(np.count_nonzero((values < min_value) | (values > max_value)))
    if column.kind != "date":
        return [make_warning("far_values", cells=outside_count)]
    first_day = format_date_label(min_value)[:10]
    last_day = format_date_label(max_value)[:10]
    return [make_warning("dates_beyond_training", cells=outside_count, first=first_day, last=last_day)]


def _read_levels(column: Column, data: ColumnData, describe_row: RowDescriber) -> tuple[NDArray, list[Diagnostic]]:
    """Return the level code of each new row of a category, and diagnostics."""
    if column.source_kind and data.kind == "text":
        data = convert_text_column(column.name, data, column.source_kind, column.training_notation, describe_row).data
    data = data.to_categorical()
    label_codes = [column.get_level_code(label) for label in data.labels]
    diagnostics = []
    if _NO_LEVEL in label_codes:
        diagnostics += _check_unknown_labels(column, data, label_codes)
    is_missing = data.map_labels(np.array([code is None for code in label_codes], bool), True)
    diagnostics += _check_missing_fraction(column, is_missing)

    missing_code = len(column.levels) - 1 if column.missing_count else _NO_LEVEL
    replacements = {None: missing_code, _NO_LEVEL: column.unknown_code}
    level_codes = [replacements.get(code, code) for code in label_codes]
    code_dtype = select_code_dtype(len(column.levels))
    return data.map_labels(np.array(level_codes, code_dtype), missing_code), diagnostics


def _check_unknown_labels(column: Column, data: ColumnData, label_codes: list[int | None]) -> list[Diagnostic]:
    """Return a warning about unknown labels, unless they are no more frequent than pooled labels were in training."""
    counts = data.count_labels()
    unknown_indices = [index for index, code in enumerate(label_codes) if code == _NO_LEVEL and counts[index]]
    if not unknown_indices:
        return []
    if all(code in (_NO_LEVEL, None) for code in label_codes):
        _reject_unlabeled_codes(column, data.labels)
    unknown_count = int(counts[unknown_indices].sum())
    if not column.pooled_rows:
        labels = tuple(data.labels[index] for index in unknown_indices)
        return [make_warning("unseen_levels", cells=unknown_count, levels=labels)]
    if unknown_count * column.row_count <= column.pooled_rows * len(data.values):
        return []
    return [make_warning("unknown_levels_pooled", cells=unknown_count, level=column.levels[column.unknown_code])]


def _reject_unlabeled_codes(column: Column, labels: tuple[str, ...]) -> None:
    """Raise InputError if the new `labels` are all integers, and training had only words without declared codes."""
    if column.codes or any(map(_is_integer_text, column.named_levels)):
        return
    if all(_is_integer_text(label) or label in MISSING_TOKENS for label in labels):
        raise InputError(
            f"Column {quote_text(column.name)} had levels such as {quote_text(column.levels[0])} in training, but has "
            "only numbers here. If they are codes, export the table with their labels."
        )


def _is_integer_text(text: str) -> bool:
    return text.lstrip("-").isdigit()


def _check_missing_fraction(column: Column, is_missing: NDArray) -> list[Diagnostic]:
    """Return a warning if values are missing and none was in training, or a far smaller fraction was."""
    missing_count = int(np.count_nonzero(is_missing))
    row_count = len(is_missing)
    if not missing_count:
        return []
    if column.missing_count:
        training_fraction = column.missing_count / column.row_count
        standard_deviation = np.sqrt(row_count * training_fraction * (1 - training_fraction))
        excess_count = missing_count - training_fraction * row_count
        if excess_count <= max(row_count / 10, 4 * standard_deviation, 1):
            return []
    return [make_warning("newly_missing", cells=missing_count, rows=row_count, never=int(not column.missing_count))]
