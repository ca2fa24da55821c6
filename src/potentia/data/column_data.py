"""A column of any dataframe library, converted to numbers or to codes into distinct labels."""

import datetime
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pandas.api.extensions import ExtensionArray

from potentia.diagnostics.phrases import quote_text
from potentia.errors import InputError

#: Returns the text by which messages name the row at a position, such as "line 12 of the file".
type RowDescriber = Callable[[int], str]
#: A NumPy array, a pandas array, or a polars or narwhals series. polars is optional, so there is no static union.
type NativeColumn = Any

BOOLEAN_LABELS = ("False", "True")

# Up to this many rows, a Python loop is faster than building a hash table in pandas or polars.
_MAX_LOOP_ROWS = 50
# float64 represents every integer up to this magnitude.
_MAX_EXACT_INTEGER = 2**53
# pandas reads a zero in a SAS transport file as 16**-65, which an export to CSV may round to 5.4e-79.
_MIN_SAS_ZERO = 5.39e-79
_MAX_SAS_ZERO = 5.41e-79
_ONE_DAY = np.timedelta64(1, "D")


@dataclass(frozen=True)
class ColumnData:
    """The values of one column.

    By `kind`, `values` holds numbers or days since 1970 (NaN if missing), or indices into `labels` (-1 if missing).
    A "category" has a categorical dtype, and its labels are in display order. "text" may still hold numbers or dates.
    """

    kind: Literal["number", "date", "text", "category"]
    values: NDArray
    labels: tuple[str, ...] = ()
    # The pandas array that the text came from, while no label has changed. `to_pandas` reuses it.
    source: ExtensionArray | None = None

    @property
    def has_labels(self) -> bool:
        return self.kind in ("text", "category")

    def is_missing(self) -> NDArray:
        """Return a mask of the missing rows."""
        return self.values < 0 if self.has_labels else np.isnan(self.values)

    def count_labels(self) -> NDArray:
        """Return the row count of each label."""
        return self._label_counts

    @cached_property
    def _label_counts(self) -> NDArray:
        return np.bincount(self.values + 1, minlength=len(self.labels) + 1)[1:]

    def map_labels(self, per_label: ArrayLike, missing: float) -> NDArray:
        """Return the item of `per_label` for each row's label, and `missing` for the missing rows."""
        per_label = np.asarray(per_label)
        # The code -1 indexes the last item.
        lookup = np.concatenate([per_label, np.array([missing], per_label.dtype)])
        return lookup[self.values]

    def find_first_row(self, label_mask: NDArray) -> int:
        """Return the position of the first row whose label is selected by `label_mask`."""
        return int(self.map_labels(label_mask, False).argmax())

    def describe_first_cell(self, label_mask: NDArray, describe_row: RowDescriber) -> str:
        """Return the text and the row of the first cell that `label_mask` selects, for an error message."""
        row = self.find_first_row(label_mask)
        return f"{quote_text(self.labels[self.values[row]])} in {describe_row(row)}"

    def to_floats(self) -> NDArray:
        """Return `values` as floats, without a copy if they already are."""
        return self.values.astype(np.result_type(self.values.dtype, np.float32), copy=False)

    def take(self, rows: NDArray) -> ColumnData:
        """Return the column at `rows`, without the labels that only other rows have."""
        source = None if self.source is None else self.source[rows]
        subset = ColumnData(self.kind, self.values[rows], self.labels, source)
        if not self.has_labels:
            return subset
        counts = subset.count_labels()
        return subset.relabel([label if count else None for label, count in zip(self.labels, counts, strict=True)])

    def relabel(self, labels: list[str | None]) -> ColumnData:
        """Return the column with each label replaced. Equal replacements merge, and None marks a label as missing."""
        if tuple(labels) == self.labels:
            return self
        codes, distinct_labels = _factorize_labels(labels)
        return ColumnData(self.kind, self.map_labels(codes, -1), distinct_labels)

    def to_categorical(self) -> ColumnData:
        """Return numbers or dates as a category with ascending labels, and any other column unchanged."""
        if self.has_labels:
            return self
        codes, distinct_values = pd.factorize(self.values, sort=True)
        format_value = format_date_label if self.kind == "date" else format_label
        return ColumnData("category", codes, tuple(map(format_value, distinct_values)))

    def to_pandas(self, is_ordered: bool = False) -> NDArray | ExtensionArray:
        """Return an array of the dtype that pandas users expect for this kind of column."""
        if self.kind == "date":
            # Days as floats are exact to well under a millisecond.
            return np.round(self.values * 86_400_000).astype("datetime64[ms]").astype("datetime64[us]")
        if self.kind == "number":
            # The first rows rule out most float columns.
            if self.values.dtype.kind == "f" and _are_integers(self.values[:64]) and _are_integers(self.values):
                return self.values.astype(np.int64)
            return self.values
        if self.source is not None:
            return self.source
        if self.kind == "text":
            return pd.Series(np.array(self.labels, object)).array.take(self.values, allow_fill=True)
        if self.labels != BOOLEAN_LABELS:
            return pd.Categorical.from_codes(self.values, pd.Index(self.labels), is_ordered)
        is_missing = self.is_missing()
        if is_missing.any():
            return pd.arrays.BooleanArray(self.values == 1, is_missing)
        return self.values == 1


def format_label(value: object) -> str:
    """Return the text of `value`, independent of its type: 1 and 1.0 are both "1"."""
    if isinstance(value, float | np.floating) and abs(float(value)) < 1e16 and value == int(value):
        return str(int(value))
    if isinstance(value, Decimal) and _is_integer_decimal(value):
        return str(int(value))
    if isinstance(value, datetime.date | np.datetime64):
        return str(pd.Timestamp(value)).removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(value)


def format_date_label(days: float) -> str:
    """Return the text of a date that is given in days since 1970."""
    return format_label(np.datetime64(round(days * 86_400), "s"))


def to_epoch_days(timestamps: NativeColumn) -> NDArray:
    """Convert NumPy or pandas timestamps to days since 1970 in UTC."""
    if getattr(timestamps, "tz", None) is not None:
        timestamps = timestamps.tz_convert(None)
    return (np.asarray(timestamps) - np.datetime64(0, "s")) / _ONE_DAY


def mask_with_none(values: NDArray, is_missing: NDArray) -> NDArray:
    """Return a copy of `values` with dtype object, and None where `is_missing`."""
    values = values.astype(object)
    values[is_missing] = None
    return values


def get_series_array(series: pd.Series) -> NativeColumn:
    """Return the NumPy array or the extension array that backs `series`."""
    return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array


def convert_arrow_column(values: NativeColumn) -> NativeColumn:
    """Convert an Arrow column to a pandas array. Nullable 64-bit integers stay integers, which floats could merge."""
    if values.null_count and str(values.type) in ("int64", "uint64"):
        return pd.arrays.ArrowExtensionArray(values)
    return get_series_array(values.to_pandas())


def to_column_data(column: NativeColumn) -> ColumnData:
    """Convert a column of any supported library. Floats are not copied."""
    if isinstance(column, np.ndarray):
        return _convert_numpy(column)
    if isinstance(column, nw.Series):
        return _convert_narwhals(column)
    if nw.dependencies.is_polars_series(column):
        return _convert_polars(column)
    if isinstance(column, pd.Categorical):
        return _convert_categorical(column)
    return _convert_extension_array(column)


def _convert_categorical(column: pd.Categorical) -> ColumnData:
    labels = tuple(map(format_label, column.categories.tolist()))
    data = ColumnData("category", column.codes.astype(np.int32), labels)
    # Distinct categories such as 1 and "1" may have the same label.
    codes, distinct_labels = _factorize_labels(labels)
    if len(distinct_labels) == len(labels):
        return data
    return ColumnData("category", data.map_labels(codes, -1), distinct_labels)


def _convert_extension_array(column: NativeColumn) -> ColumnData:
    dtype = column.dtype
    is_arrow = isinstance(dtype, pd.ArrowDtype)
    if is_arrow and str(dtype.pyarrow_dtype) == "string_view":
        return to_column_data(get_series_array(column.__arrow_array__().cast("large_string").to_pandas()))
    if isinstance(dtype, pd.PeriodDtype):
        return _convert_numpy(column.to_timestamp().to_numpy())
    if dtype.kind in "iu":
        integer_dtype = dtype.kind + "8"
        if not column.isna().any():
            return _convert_numpy(column.to_numpy(dtype=integer_dtype))
        if _exceeds_float_precision(column.dropna().to_numpy(dtype=integer_dtype)):
            return _convert_objects(np.asarray(column.astype(object)))
    if dtype.kind in "iuf":
        return _convert_numpy(column.to_numpy(dtype=np.float64, na_value=np.nan))
    if dtype.kind == "M":
        timestamps = np.asarray(column.__arrow_array__()) if is_arrow else column
        return ColumnData("date", to_epoch_days(timestamps))
    if dtype.kind == "m":
        return _convert_numpy(pd.to_timedelta(column).to_numpy())
    is_dictionary_encoded = is_arrow and hasattr(dtype.pyarrow_dtype, "index_type")
    if is_dictionary_encoded:
        return to_column_data(column.__arrow_array__().to_pandas().array)
    if isinstance(dtype, pd.StringDtype) and len(column) > _MAX_LOOP_ROWS:
        codes, labels = column.factorize()
        return ColumnData("text", codes, tuple(labels.to_numpy(dtype=object)), column)
    return _convert_objects(np.asarray(column, dtype=object))


def _convert_numpy(values: NDArray) -> ColumnData:
    if isinstance(values, np.ma.MaskedArray):
        return _convert_objects(mask_with_none(values.data, np.ma.getmaskarray(values)))
    match values.dtype.kind:
        case "f":
            if values.itemsize <= 4:
                return ColumnData("number", values.astype(np.float32, copy=False))
            return ColumnData("number", _restore_sas_zeros(values.astype(np.float64, copy=False)))
        case "i" | "u":
            return ColumnData("number", values)
        case "b":
            return ColumnData("category", values.astype(np.int8), BOOLEAN_LABELS)
        case "M":
            return ColumnData("date", to_epoch_days(values))
        case "m":
            return ColumnData("number", values / _ONE_DAY)
        case "c":
            raise InputError("Complex data not supported. Pass the real and imaginary parts as separate columns.")
    return _convert_objects(values.astype(object, copy=False))


def _restore_sas_zeros(values: NDArray) -> NDArray:
    # For a strided column, one copy is faster than a second pass.
    contiguous = np.ascontiguousarray(values)
    is_zero = (contiguous > _MIN_SAS_ZERO) & (contiguous < _MAX_SAS_ZERO)
    return np.where(is_zero, 0.0, values) if is_zero.any() else values


def _convert_objects(values: NDArray) -> ColumnData:
    """Convert an array of dtype object by the Python type of its items. Mixed types become text."""
    if len(values) <= _MAX_LOOP_ROWS and all(type(value) is str for value in values):
        return ColumnData("text", *_factorize_labels(values.tolist()))
    is_missing = pd.isna(values)
    observed = values[~is_missing]
    match pd.api.types.infer_dtype(observed):
        case "integer" if not is_missing.any() and np.abs(observed).max() < 2**63:
            return ColumnData("number", values.astype(np.int64))
        case "integer" if _exceeds_float_precision(observed):
            pass  # These are identifiers, and become text.
        case "decimal" if np.abs(observed).max() > _MAX_EXACT_INTEGER and all(map(_is_integer_decimal, observed)):
            # Databases export long identifiers as decimals, and floats would merge them.
            integers = mask_with_none(values, is_missing)
            integers[~is_missing] = [int(value) for value in observed]
            return _convert_objects(integers)
        case "time":
            texts = mask_with_none(values, is_missing)
            texts[~is_missing] = [f"{time:%H:%M:%S.%f}" for time in observed]
            return _convert_numpy(pd.to_timedelta(texts.tolist()).to_numpy())
        case "integer" | "floating" | "mixed-integer-float" | "decimal" | "empty":
            return ColumnData("number", np.where(is_missing, np.nan, values).astype(np.float64))
        case "boolean":
            return ColumnData("category", np.where(is_missing, -1, values).astype(np.int8), BOOLEAN_LABELS)
        case "date" | "datetime" | "datetime64":
            return ColumnData("date", to_epoch_days(pd.to_datetime(mask_with_none(values, is_missing), utc=True)))
        case "timedelta":
            return _convert_numpy(pd.to_timedelta(mask_with_none(values, is_missing)).to_numpy())
        case "complex":
            return _convert_numpy(observed.astype(complex))
        case "string":
            codes, distinct_texts = pd.factorize(values)
            return ColumnData("text", codes, tuple(map(str, distinct_texts)))
    labels = [None if is_null else format_label(value) for value, is_null in zip(values, is_missing, strict=True)]
    return ColumnData("text", *_factorize_labels(labels))


def _convert_polars(series: NativeColumn) -> ColumnData:
    dtype = series.dtype
    # NumPy has neither 128-bit nor nullable integers.
    if dtype.is_integer() and ("128" in str(dtype) or series.null_count()):
        floats = series.cast(float).to_numpy()
        if np.any(np.abs(floats) >= _MAX_EXACT_INTEGER):
            return _convert_objects(np.array(series.to_list(), object))
        return _convert_numpy(floats)
    if dtype.is_float() or dtype.is_integer():
        return _convert_numpy(series.to_numpy())
    if len(series) <= _MAX_LOOP_ROWS and str(dtype) in ("String", "Boolean"):
        return _convert_numpy(series.to_numpy())
    return _convert_narwhals(nw.from_native(series, series_only=True))


def _convert_narwhals(series: nw.Series) -> ColumnData:
    if series.implementation.is_pyarrow():
        return to_column_data(convert_arrow_column(series.to_native()))
    dtype = series.dtype
    if series.implementation.is_polars() and dtype.is_integer():
        return _convert_polars(series.to_native())
    if isinstance(dtype, nw.Enum):
        labels = tuple(dtype.categories)
        return ColumnData("category", _encode_series(series, labels), labels)
    if dtype == nw.Categorical or (dtype == nw.String and len(series) > _MAX_LOOP_ROWS):
        labels = tuple(sorted(series.drop_nulls().unique().to_list()))
        return ColumnData("text" if dtype == nw.String else "category", _encode_series(series, labels), labels)
    if dtype.is_nested():
        return _convert_objects(np.fromiter(series.to_list(), object, len(series)))
    return _convert_numpy(series.to_numpy())


def _encode_series(series: nw.Series, labels: tuple[str, ...]) -> NDArray:
    """Return each row's index into `labels`, or -1 for null."""
    if not labels:
        return np.full(len(series), -1, np.int32)
    codes = series.cast(nw.String).replace_strict(labels, list(range(len(labels))), return_dtype=nw.Int32)
    return codes.fill_null(-1).to_numpy()


def _factorize_labels(labels: Iterable[str | None]) -> tuple[NDArray, tuple[str, ...]]:
    """Return each label's code, or -1 for None, and the distinct labels in order of first occurrence."""
    code_by_label: dict[str, int] = {}
    codes = [-1 if label is None else code_by_label.setdefault(label, len(code_by_label)) for label in labels]
    return np.array(codes, np.int32), tuple(code_by_label)


def _are_integers(values: NDArray) -> bool:
    return bool(np.all((np.abs(values) < _MAX_EXACT_INTEGER) & (values == np.round(values))))


def _is_integer_decimal(value: Decimal) -> bool:
    return value.is_finite() and value == value.to_integral_value()


def _exceeds_float_precision(integers: NDArray) -> bool:
    """Return whether a conversion to float64, which missing values require, could merge distinct integers."""
    return max(int(integers.max(initial=0)), -int(integers.min(initial=0))) > _MAX_EXACT_INTEGER
