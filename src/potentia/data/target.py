"""The description of a target, and the readers of numeric and class targets."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia import limits
from potentia.data.column_data import ColumnData, NativeColumn, format_label, to_column_data
from potentia.data.labels import merge_spellings, normalize_label
from potentia.data.notation import DATAFRAME_NOTATION
from potentia.data.row_selection import RowSelection
from potentia.data.schema import compute_finite_range
from potentia.data.text_columns import parse_text_column
from potentia.diagnostics.phrases import format_list, quote_text
from potentia.errors import InputError
from potentia.families import Binomial, Family, Gaussian, Multinomial, Survival

_CLASS_DTYPE_PATTERN = re.compile(r"object|bool|(u?int|float)[0-9]+|[<>]U[0-9]{1,5}|datetime64\[\w+\]")


@dataclass(frozen=True)
class Target:
    """What a fitted model stores about its target."""

    #: The name of the target column. For survival, that is the time column.
    name: str
    family: Family
    #: The text of each class, in the order of `classes`.
    labels: tuple[str, ...] = ()
    #: For a binary target, the index of the positive class in `labels`.
    positive: int = 0
    #: The NumPy dtype of `classes`.
    dtype: str = "object"
    #: The name of the exposure, or empty if there was none.
    exposure: str = ""
    #: For survival, the name of the event column.
    event: str = ""
    #: For survival, the value that marks an event.
    event_label: str = ""
    #: For survival, the values that mark censoring. If there are none, every value but `event_label` does.
    censored_labels: tuple[str, ...] = ()
    #: For survival, the name of the entry, or empty if there was none.
    entry: str = ""

    def __post_init__(self) -> None:
        subject = f"The target {quote_text(self.name)}"
        if len(self.labels) != self.family.class_count:
            raise ValueError(
                f"{subject} has {len(self.labels)} `labels`, but its family has {self.family.class_count} classes."
            )
        if self.positive not in (0, 1):
            raise ValueError(f"{subject} has positive={self.positive!r}; expected 0 or 1.")
        if not _CLASS_DTYPE_PATTERN.fullmatch(self.dtype):
            raise ValueError(f"{subject} has dtype={quote_text(self.dtype)}, which is not supported for classes.")

    @property
    def task(self) -> str:
        return self.family.terminology.task

    @property
    def classes(self) -> NDArray:
        """The classes in the user's dtype: in ascending order for an ordinal target, and otherwise sorted."""
        if self.dtype == "bool":
            return np.array([label == "True" for label in self.labels])
        return np.array(self.labels, dtype=self.dtype)

    @property
    def outcomes(self) -> tuple[str, ...]:
        """The name of each column of the family's response."""
        if isinstance(self.family, Survival):
            return (f"{self.event} by {self.name} = {format_label(self.family.horizon)}",)
        if not self.labels:
            return (self.name,)
        if len(self.labels) == 2:
            return (self.labels[self.positive],)
        return self.labels

    @property
    def class_order(self) -> NDArray[np.int64]:
        """The family's class index for each of `labels`. The positive class of a binary target has index 1."""
        if len(self.labels) == 2 and self.positive == 0:
            return np.array([1, 0], np.int64)
        return np.arange(len(self.labels), dtype=np.int64)

    @property
    def index_names(self) -> tuple[str, ...]:
        """The name of each of the family's reported indices."""
        if self.event:
            return (self.event,)
        return self.outcomes if len(self.outcomes) == self.family.index_count else (self.name,)


def read_numeric_target(name: str, column: NativeColumn, rows: RowSelection) -> tuple[Target, NDArray[np.float64]]:
    """Return a Gaussian target and its values. `column` holds only the selected `rows`."""
    subject = f"The target {quote_text(name)}"
    column_data = _convert_to_numbers(name, _read_target_column(column), rows)
    _reject_missing_values(name, column_data, rows)
    low, high = compute_finite_range(name, column_data.values, rows.describe_row)
    if low == high and len(column_data.values) > 1:
        raise InputError(f"{subject} is constant ({format_label(low)}), so there is nothing to model.")
    if low < high:
        limits.check_span(limits.TARGET_SPAN, low, high, subject)
    return Target(name, Gaussian()), column_data.values.astype(np.float64, copy=False)


def read_class_target(
    name: str, column: NativeColumn, rows: RowSelection, positive: object = None
) -> tuple[Target, NDArray[np.int32]]:
    """Return a binomial or multinomial target, and each row's class index for its family.

    `column` holds only the selected `rows`. `positive` is the positive class of a binary target.
    """
    subject = f"The target {quote_text(name)}"
    column_data = _read_target_column(column)
    _reject_missing_values(name, column_data, rows)
    if not column_data.has_labels:
        compute_finite_range(name, column_data.values, rows.describe_row)  # Rejects infinite values.
    if column_data.kind == "text":
        column_data, merged_spellings = merge_spellings(column_data)
        if merged_spellings:
            column = np.array(column_data.labels, object)[column_data.values]
    elif column_data.kind == "number" and getattr(column, "dtype", None) == np.float64:
        column = column_data.values  # `to_column_data` has replaced SAS's encoding of zero by 0.

    classes, y = _factorize_classes(name, column, column_data)
    labels = tuple(map(format_label, classes))
    dtype = str(classes.dtype)
    if len(labels) == 1:
        raise InputError(f"{subject} has only one class, {quote_text(labels[0])}. At least two classes are required.")
    if len(labels) > 2:
        if positive is not None:
            raise InputError(
                f"positive applies to a target of two classes, but {quote_text(name)} has {len(labels)}. Omit it."
            )
        return Target(name, Multinomial(len(labels)), labels, dtype=dtype), y

    if positive is None and getattr(column, "ordered", False):
        # The higher category is the positive class, such as Case after Control, regardless of alphabetical order.
        positive = column_data.labels[column_data.values.max()]
    positive_index = 1 if positive is None else _find_positive_index(name, format_label(positive), labels)
    if positive_index == 0:
        y = 1 - y
    return Target(name, Binomial(), labels, positive_index, dtype), y


def _read_target_column(column: NativeColumn) -> ColumnData:
    """Convert `column` to `ColumnData` in which blank text is missing."""
    column_data = to_column_data(column)
    if column_data.kind != "text":
        return column_data
    return column_data.relabel([label if label.strip() else None for label in column_data.labels])


def _reject_missing_values(name: str, column_data: ColumnData, rows: RowSelection) -> None:
    rows.reject_rows(column_data.is_missing(), f"The target {quote_text(name)} is missing (NaN)", "Remove those rows.")


def _convert_to_numbers(name: str, column_data: ColumnData, rows: RowSelection) -> ColumnData:
    """Parse a boolean, text or categorical target as numbers."""
    if not column_data.has_labels:
        return column_data
    if column_data.labels == ("False", "True"):
        return ColumnData("number", column_data.map_labels([0.0, 1.0], np.nan))
    text = ColumnData("text", column_data.values, column_data.labels)
    numbers = parse_text_column(name, text, DATAFRAME_NOTATION, rows.describe_row).data
    if numbers.has_labels:
        raise InputError(
            f"A regression needs numbers, but the target {quote_text(name)} has {format_list(column_data.labels)}. "
            "Model its classes with PotentialityClassifier, or correct the values. To read labeled codes as numbers, "
            "use --numeric (numeric= of read_table)."
        )
    return numbers


def _factorize_classes(name: str, column: NativeColumn, column_data: ColumnData) -> tuple[NDArray, NDArray[np.int32]]:
    """Return the sorted classes in the dtype of `column`, and each row's index into them."""
    subject = f"The target {quote_text(name)}"
    values = column_data.values
    is_fractional = column_data.kind == "number" and values.dtype.kind == "f" and np.any(values % 1)
    codes, distinct_values = pd.factorize(values)
    class_count = len(distinct_values)
    if is_fractional and class_count > 2:
        raise InputError(
            f"Unknown label type: the target {quote_text(name)} is continuous. Model it with PotentialityRegressor, "
            "or bin it into classes."
        )
    remedy = "Model a quantity as a regression, or merge the classes into broader ones."
    limits.check_limit(limits.MAX_CLASSES, class_count, subject, "classes", remedy)

    # Codes are numbered by first appearance, so their running maximum increases at each class's first row.
    first_rows = np.searchsorted(np.maximum.accumulate(codes), np.arange(class_count))
    classes = _convert_classes_to_numpy(column[first_rows])
    order = np.argsort(classes, kind="stable")
    class_ranks = np.argsort(order).astype(np.int32)
    return classes[order], class_ranks[codes]


def _convert_classes_to_numpy(classes: NativeColumn) -> NDArray:
    """Return `classes` as a NumPy array of the simplest dtype that holds them. Mixed types become text."""
    if isinstance(classes, np.ndarray) and classes.dtype.kind in "biufUM":
        return np.asarray(classes, classes.dtype.newbyteorder("="))
    items = classes.to_list() if hasattr(classes, "to_list") else classes.tolist()
    if pd.api.types.infer_dtype(items) in ("integer", "floating", "mixed-integer-float", "boolean"):
        return np.array(items)
    return np.array([format_label(item) for item in items], dtype=object)


def _find_positive_index(name: str, positive_label: str, labels: tuple[str, ...]) -> int:
    """Return the index of `positive_label` in `labels`. It matches exactly, or else after normalization."""
    if positive_label in labels:
        return labels.index(positive_label)
    for index, label in enumerate(labels):
        if normalize_label(label) == normalize_label(positive_label):
            return index
    raise InputError(
        f"The target {quote_text(name)} has no class {quote_text(positive_label)} to use as positive. Its classes are "
        f"{format_list(labels)}."
    )
