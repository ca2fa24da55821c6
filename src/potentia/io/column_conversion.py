"""Conversion of a file's column to the type that a model's schema or the user declares, or else to the inferred one."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from potentia.data.column_data import ColumnData, RowDescriber
from potentia.data.labels import clean_text, get_sort_key
from potentia.data.notation import Notation
from potentia.data.schema import Column, Schema
from potentia.data.text_columns import (
    ParsedColumn,
    convert_text_column,
    guess_value_kind,
    mask_missing_tokens,
    parse_text_column,
)
from potentia.diagnostics.phrases import quote_text
from potentia.errors import InputError
from potentia.io.missing_values import MissingValues, apply_missing_values, get_trained_missing_values


@dataclass(frozen=True)
class ColumnDeclarations:
    """What the arguments of `read_table` declare about columns, by their names in the file."""

    categorical: list[str]
    numeric: list[str]
    drop: list[str]
    user_missing_values: dict[str, MissingValues]
    schema: Schema | None

    @cached_property
    def trained_columns(self) -> dict[str, Column]:
        """The columns that the model of `schema` uses."""
        if self.schema is None:
            return {}
        return {clean_text(column.name): column for column in self.schema.columns if column.is_used}

    @cached_property
    def missing_values(self) -> dict[str, MissingValues]:
        """The missing values that were declared by the user or in training."""
        combined = {name: get_trained_missing_values(column) for name, column in self.trained_columns.items()}
        for name, values in self.user_missing_values.items():
            combined[name] = values | combined.get(name, MissingValues())
        return combined

    def is_numeric(self, name: str) -> bool | None:
        """Return whether the column is declared to hold numbers or dates, or None if its type must be inferred."""
        if name in self.numeric or (name in self.trained_columns and self.trained_columns[name].is_numeric):
            return True
        if self.schema is not None or name in self.categorical:
            return False
        return None

    def is_text(self, name: str) -> bool:
        """Return whether the reader must keep the column's cells as written."""
        return self.is_numeric(name) is False

    def is_needed(self, name: str) -> bool:
        """Return whether a fit, or the model of `schema`, may use the column's values."""
        return name not in self.drop and (self.schema is None or name in self.trained_columns)

    def get_output_name(self, name: str) -> str:
        """Return the column's name in the frame. A name from training may have whitespace that readers strip."""
        return self.trained_columns[name].name if name in self.trained_columns else name


def convert_column(
    name: str, column: ParsedColumn, declarations: ColumnDeclarations, notation: Notation, describe_row: RowDescriber
) -> ParsedColumn:
    """Convert `column` as the schema declares, else as the user declares, else to its inferred type."""
    if declarations.is_needed(name) and name not in declarations.categorical and not notation.date_order:
        _reject_swapped_dates(name, column)

    if name in declarations.trained_columns:
        converted = _convert_as_trained(column, declarations.trained_columns[name], notation, describe_row)
    elif name in declarations.numeric:
        converted = _convert_to_numeric(name, column, notation, describe_row)
    elif name in declarations.categorical:
        converted = _convert_to_category(column)
    elif declarations.schema is None and column.data.kind == "text":
        converted = _merge_metadata(
            column, parse_text_column(name, column.data, notation, describe_row, is_from_file=True)
        )
    else:
        return column

    # A parsed value may equal a missing code that its text did not match, as "9,999" equals 9999.
    if column.data.has_labels and not converted.data.has_labels:
        return apply_missing_values(converted, declarations.missing_values.get(name, MissingValues()))
    return converted


def _reject_swapped_dates(name: str, column: ParsedColumn) -> None:
    if any(diagnostic.facts.get("may_be_swapped") for diagnostic in column.diagnostics):
        raise InputError(
            f"Column {quote_text(name)} has date cells among dates typed as text, and none has a day above 12, so the "
            "spreadsheet may have swapped their days and months. Import them again, or accept them as they are by "
            "passing the text's order in --date-order (in Python, date_order=)."
        )


def _convert_as_trained(
    column: ParsedColumn, trained_column: Column, notation: Notation, describe_row: RowDescriber
) -> ParsedColumn:
    kind = trained_column.value_kind
    if kind is None or column.data.kind != "text":
        return column
    notation = replace(notation, last_year=notation.last_year or trained_column.training_notation.last_year)
    if kind == "date":
        notation = replace(
            notation, default_date_order=_find_common_format(trained_column.notation, notation.default_date_order)
        )
    else:
        notation = replace(
            notation, default_decimal=_find_common_format(trained_column.notation, notation.default_decimal)
        )
    return _merge_metadata(column, convert_text_column(trained_column.name, column.data, kind, notation, describe_row))


def _find_common_format(training_format: str, file_format: str | None) -> str | None:
    """Return the format of the training file or of this file, or None if they conflict."""
    if training_format and file_format and training_format != file_format:
        return None
    return training_format or file_format or None


def _convert_to_numeric(
    name: str, column: ParsedColumn, notation: Notation, describe_row: RowDescriber
) -> ParsedColumn:
    if not column.data.has_labels:
        return column
    kind = guess_value_kind(column.data.labels) or "number"
    converted = convert_text_column(name, column.data, kind, notation, describe_row)
    # The user asked for this conversion, so its losses need no warning.
    diagnostics = tuple(replace(diagnostic, severity="note") for diagnostic in converted.diagnostics)
    return _merge_metadata(column, replace(converted, diagnostics=diagnostics))


def _convert_to_category(column: ParsedColumn) -> ParsedColumn:
    if column.data.kind != "text":
        return replace(column, data=column.data.to_categorical())
    masked = mask_missing_tokens(column.data)
    labels = masked.data.labels
    order = sorted(range(len(labels)), key=lambda index: get_sort_key(labels[index]))
    codes = masked.data.map_labels(np.argsort(order), -1)
    data = ColumnData("category", codes, tuple(labels[index] for index in order))
    return replace(column, data=data, diagnostics=column.diagnostics + masked.diagnostics)


def _merge_metadata(original: ParsedColumn, converted: ParsedColumn) -> ParsedColumn:
    """Return `converted` with the diagnostics, codes and missing ranges that the reader attached to `original`."""
    diagnostics = tuple(dict.fromkeys(original.diagnostics + converted.diagnostics))
    return replace(converted, diagnostics=diagnostics, codes=original.codes, missing_ranges=original.missing_ranges)
