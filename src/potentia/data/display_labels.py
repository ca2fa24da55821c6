"""The text by which tables, sentences and figures name the columns, their units and their values."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from potentia.data.column_data import format_label
from potentia.data.file_metadata import get_file_metadata
from potentia.data.labels import normalize_label
from potentia.data.schema import Schema
from potentia.data.target import Target
from potentia.data.types import ColumnKey
from potentia.diagnostics.phrases import format_list, quote_text, require_columns
from potentia.errors import InputError

type TextByColumn = Mapping[ColumnKey, str]
type ValueLabelsByColumn = Mapping[ColumnKey, Mapping[Hashable, str]]


@dataclass(frozen=True)
class DisplayLabels:
    """Labels by column name. An absent or empty entry leaves the name or the value as it is."""

    columns: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    values: dict[str, dict[str, str]] = field(default_factory=dict)  # The inner keys are from `normalize_label`.

    def has_label(self, name: str) -> bool:
        return bool(self.columns.get(name))

    def get_label(self, name: str) -> str:
        """Return the column's label. The name is appended to a label that several columns share."""
        if not self.has_label(name):
            return name
        label = self.columns[name]
        if self._column_counts[label] > 1:
            return f"{label} ({name})"
        return label

    def get_heading(self, name: str) -> str:
        """Return the label for the start of a table cell. A name, or a word such as "eGFR", keeps its case."""
        label = self.get_label(name)
        if self.has_label(name) and label.split()[0].islower() and label[0].isascii():
            return label[0].upper() + label[1:]
        return label

    def get_axis_label(self, name: str) -> str:
        """Return the heading, followed by the unit in parentheses."""
        unit = self.get_unit(name)
        if not unit:
            return self.get_heading(name)
        return f"{self.get_heading(name)} ({unit})"

    def get_unit(self, name: str) -> str:
        return self.units.get(name, "")

    def get_value_label(self, name: str, value: str) -> str:
        return self.values.get(name, {}).get(normalize_label(value)) or value

    def merge(
        self,
        schema: Schema,
        target: Target,
        labels: TextByColumn | None,
        units: TextByColumn | None,
        value_labels: ValueLabelsByColumn | None,
    ) -> Self:
        """Validate the arguments of `set_labels`, and return a copy in which they replace the same entries."""
        names = list_column_names(schema, target)
        levels_by_column = {column.name: column.levels for column in schema.columns} | {target.name: target.labels}
        values = dict(self.values)
        for name, mapping in _read_column_mapping(value_labels, "value_labels", names).items():
            values[name] = values.get(name, {}) | _read_value_labels(name, mapping, levels_by_column.get(name, ()))
        return type(self)(
            columns=self.columns | _read_texts(labels, "labels", names),
            units=self.units | _read_texts(units, "units", names),
            values=values,
        )

    @cached_property
    def _column_counts(self) -> Counter[str]:
        return Counter(self.columns.values())


def list_column_names(schema: Schema, target: Target) -> list[str]:
    """Return the names of all columns that a model's outputs can mention."""
    return [*schema.names, *filter(None, (target.name, target.event, target.exposure))]


def read_file_labels(schema: Schema, target: Target, X: object, y: object) -> DisplayLabels:
    """Return the variable labels of the model's columns that `read_table` found in the file of `X` or of `y`."""
    columns = get_file_metadata(y).columns | get_file_metadata(X).columns
    labels = {name: columns[name].label for name in list_column_names(schema, target) if name in columns}
    return DisplayLabels({name: label for name, label in labels.items() if label})


def _read_column_mapping(mapping: object, parameter: str, names: list[str]) -> dict[str, object]:
    if mapping is None:
        return {}
    if not isinstance(mapping, Mapping):
        raise InputError(f"`{parameter}` must be a dict by column name, not {type(mapping).__name__}.")
    items = {format_label(key): item for key, item in mapping.items()}
    require_columns(items, names, parameter)
    return items


def _read_texts(mapping: object, parameter: str, names: list[str]) -> dict[str, str]:
    items = _read_column_mapping(mapping, parameter, names)
    return {name: _read_text(item, f"{parameter}[{quote_text(name)}]") for name, item in items.items()}


def _read_value_labels(name: str, mapping: object, levels: tuple[str, ...]) -> dict[str, str]:
    """Return the labels by normalized value. If the column has `levels`, each value must be one of them."""
    subject = f"value_labels[{quote_text(name)}]"
    if not isinstance(mapping, Mapping):
        raise InputError(f"{subject} must be a dict such as {{0: 'No', 1: 'Yes'}}, not {type(mapping).__name__}.")
    level_keys = set(map(normalize_label, levels))
    labels = {}
    for value, label in mapping.items():
        value_text = format_label(value)
        key = normalize_label(value_text)
        if levels and key not in level_keys:
            raise InputError(
                f"Cannot label the value {quote_text(value_text)} of {quote_text(name)}: its levels in the model are "
                f"{format_list(levels)}."
            )
        labels[key] = _read_text(label, f"{subject}[{quote_text(value_text)}]")
    return labels


def _read_text(text: object, subject: str) -> str:
    if not isinstance(text, str):
        raise InputError(f"{subject} must be a string, not {text!r}.")
    return " ".join(text.split())
