"""Read SPSS, Stata and SAS files, whose variables declare value labels, missing values and measurement levels."""

import codecs
import mmap
from collections.abc import Callable, Mapping
from pathlib import Path
from sys import float_info
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from potentia import limits
from potentia.data.column_data import ColumnData, format_label
from potentia.data.labels import clean_text, normalize_label
from potentia.data.numbers import parse_numbers
from potentia.data.schema import Column
from potentia.data.table_view import get_column_arrays
from potentia.data.text_columns import ParsedColumn
from potentia.diagnostics.records import make_note
from potentia.errors import InputError
from potentia.io.missing_values import MissingValues, apply_missing_values, is_in_ranges, record_missing_values
from potentia.io.raw_table import RawTable
from potentia.io.spss_weight import read_por_weight, read_sav_weight
from potentia.io.third_party import convert_reader_errors, convert_typed_array, import_reader_module
from potentia.io.time_formats import convert_times
from potentia.io.value_labels import resolve_variable_type

if TYPE_CHECKING:
    from pyreadstat import metadata_container

_PROGRAM_BY_FORMAT = {"sav": "SPSS", "por": "SPSS", "dta": "Stata", "xport": "SAS", "sas7bdat": "SAS"}
# pyreadstat takes iconv's encoding names, and not Python's.
_ICONV_NAMES = {"utf-8-sig": "utf-8", "mac-roman": "macintosh"}
_XPORT_MEMBER_HEADER = b"HEADER RECORD*******MEMB"


def read_statistical_file(
    path: Path,
    file_format: str,
    encoding: str | None,
    trained_columns: Mapping[str, Column],
    is_requested_numeric: Callable[[str], bool | None],
    is_needed: Callable[[str], bool],
    missing_values: Mapping[str, MissingValues],
) -> tuple[RawTable, str]:
    """Return the table and the name of its weight variable, which is "" if there is none.

    For a column name, `is_requested_numeric` returns True for numbers, False for levels or None to infer the type,
    and `is_needed` returns whether the caller will use the values. `missing_values` are masked in addition to those
    that the file declares.
    """
    program = _PROGRAM_BY_FORMAT[file_format]
    with convert_reader_errors(program):
        frame, metadata = _read_file(path, file_format, encoding)
        weight_column = _read_weight_column(path, file_format, metadata)

    names = []
    columns = []
    labels = {}
    for variable, values in zip(frame, get_column_arrays(frame), strict=True):
        name = clean_text(variable)
        column = convert_typed_array(values)
        value_labels = _get_value_labels(metadata, variable)
        file_missing = _get_missing_values(metadata, variable, value_labels, column.data)
        requested_missing = _add_labelled_codes(missing_values.get(name, MissingValues()), value_labels)
        display_format = metadata.original_variable_types.get(variable) or ""
        time_column = _convert_time_column(column.data, display_format, program)
        if time_column is not None:
            declared_missing = _convert_missing_times(file_missing, display_format, program) | requested_missing
            column = apply_missing_values(time_column, declared_missing)
        else:
            declared_missing = file_missing | requested_missing
            column = apply_missing_values(column, declared_missing)
            column = resolve_variable_type(
                name,
                column,
                value_labels,
                trained_columns.get(name),
                as_numbers=is_requested_numeric(name),
                is_nominal=is_needed(name) and metadata.variable_measure.get(variable) == "nominal",
            )
            column = record_missing_values(column, _add_missing_labels(declared_missing, value_labels))
        names.append(name)
        columns.append(column)
        labels[name] = " ".join(clean_text(metadata.column_names_to_labels.get(variable) or "").split())
    return RawTable(names, columns, labels=labels), clean_text(weight_column)


def _read_file(path: Path, file_format: str, encoding: str | None) -> tuple[pd.DataFrame, metadata_container]:
    pyreadstat = import_reader_module("pyreadstat", _PROGRAM_BY_FORMAT[file_format])
    read_format = getattr(pyreadstat, f"read_{file_format}")
    # pyreadstat would truncate a duration to its time of day, and does not convert months or quarters.
    options: dict[str, bool | str] = {"disable_datetime_conversion": True}
    if encoding and file_format != "por":  # A portable file contains its character table.
        codec_name = codecs.lookup(encoding).name
        options["encoding"] = _ICONV_NAMES.get(codec_name, codec_name.replace("_", "-"))
    if file_format == "xport":
        _require_one_dataset(path)
    # pyreadstat reports an SPSS file's missing values only with `user_missing`, and masks them only without it.
    metadata_options = {"user_missing": True} if file_format == "sav" else {}
    _, metadata = read_format(str(path), metadataonly=True, **options, **metadata_options)
    limits.check_column_count(metadata.number_columns)
    frame, _ = read_format(str(path), **options)
    return frame, metadata


def _require_one_dataset(path: Path) -> None:
    """Reject a transport file with several data sets, since pyreadstat returns the others as rows of the first."""
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if content.find(_XPORT_MEMBER_HEADER) != content.rfind(_XPORT_MEMBER_HEADER):
            raise InputError("The SAS transport file contains several data sets. Export each to a separate file.")


def _read_weight_column(path: Path, file_format: str, metadata: metadata_container) -> str:
    if file_format == "sav":
        storage_types = metadata.readstat_variable_types
        numeric_names = [name for name in metadata.column_names if storage_types[name] != "string"]
        return read_sav_weight(path, numeric_names)
    if file_format == "por":
        return read_por_weight(path)
    return ""


def _get_value_labels(metadata: metadata_container, variable: str) -> dict[str, str]:
    """Return the non-empty label of each code, with the codes as text."""
    is_numeric = metadata.readstat_variable_types[variable] != "string"
    value_labels = {}
    for code, label in metadata.variable_value_labels.get(variable, {}).items():
        code_text = clean_text(format_label(code))
        if is_numeric and isinstance(code, str):
            # pyreadstat returns Stata's missing values .a to .z as letters.
            code_text = "." + code_text
        if label_text := clean_text(label):
            value_labels[code_text] = label_text
    return value_labels


def _get_missing_values(
    metadata: metadata_container, variable: str, value_labels: dict[str, str], column_data: ColumnData
) -> MissingValues:
    """Return the values that the file declares missing. A model stores them, since a CSV export has them as codes."""
    codes = []
    ranges = []
    # The bounds are texts for a string variable, which has only single values.
    for bounds in cast("list[dict[str, float]]", metadata.missing_ranges.get(variable, [])):
        if bounds["lo"] == bounds["hi"]:
            codes.append(clean_text(format_label(bounds["lo"])))
        else:
            # pyreadstat returns SPSS's LO and HI as infinities, which JSON cannot store.
            low = max(bounds["lo"], -float_info.max)
            high = min(bounds["hi"], float_info.max)
            ranges.append((low, high))
    if not column_data.has_labels:
        # A labelled code that is not a number is one of Stata's missing values .a to .z.
        numbers = parse_numbers(list(value_labels), ".")
        is_missing = is_in_ranges(numbers, ranges) | np.isnan(numbers)
        codes += [code for index, code in enumerate(value_labels) if is_missing[index]]
    return MissingValues(tuple(filter(None, codes)), tuple(ranges))


def _convert_time_column(column_data: ColumnData, display_format: str, program: str) -> ParsedColumn | None:
    """Return a variable with a date or time format in days, or None for any other variable."""
    if column_data.has_labels:
        return None
    days = convert_times(column_data.values, display_format, program)
    if days is None:
        return None
    if days.kind == "number":
        return ParsedColumn(days, (make_note("times_as_days"),))
    return ParsedColumn(days)


def _convert_missing_times(declared: MissingValues, display_format: str, program: str) -> MissingValues:
    """Return the missing values of a date or time variable as ranges of days."""
    numbers = parse_numbers(declared.codes, ".")
    single_value_ranges = [(number, number) for number in numbers[~np.isnan(numbers)]]
    bounds = np.array([*declared.ranges, *single_value_ranges]).reshape(-1, 2)
    day_bounds = convert_times(bounds, display_format, program)
    assert day_bounds is not None
    return MissingValues(ranges=tuple(map(tuple, day_bounds.values.tolist())))


def _add_labelled_codes(declared: MissingValues, value_labels: dict[str, str]) -> MissingValues:
    """Add the codes whose value label is declared missing. A text that is itself a labelled code means that code."""
    declared_labels = {normalize_label(text) for text in declared.codes if text not in value_labels}
    codes = tuple(code for code, label in value_labels.items() if normalize_label(label) in declared_labels)
    return declared | MissingValues(codes)


def _add_missing_labels(declared: MissingValues, value_labels: dict[str, str]) -> MissingValues:
    """Add the labels that only missing codes have, since an export may write labels instead of codes."""
    missing_labels = [value_labels[code] for code in declared.codes if code in value_labels]
    # A label that is a number, a code or the label of a valid code would mask valid cells.
    is_text = np.isnan(parse_numbers(missing_labels, "."))
    reserved_texts = {normalize_label(label) for code, label in value_labels.items() if code not in declared.codes}
    reserved_texts.update(map(normalize_label, value_labels))
    unambiguous_labels = tuple(
        label
        for index, label in enumerate(missing_labels)
        if is_text[index] and normalize_label(label) not in reserved_texts
    )
    return declared | MissingValues(unambiguous_labels)
