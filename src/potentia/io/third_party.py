"""Helpers for the readers that call a third-party library: calamine, pyarrow or pyreadstat."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray

from potentia.data.column_data import to_column_data
from potentia.data.labels import clean_labels
from potentia.data.text_columns import ParsedColumn
from potentia.diagnostics.phrases import quote_text
from potentia.errors import InputError


def convert_typed_array(values: NDArray | ExtensionArray) -> ParsedColumn:
    """Return an array whose dtype the file declares as a column, with cleaned labels."""
    column_data = to_column_data(values)
    if column_data.has_labels:
        column_data = clean_labels(column_data)
    return ParsedColumn(column_data, is_ordered=getattr(values, "ordered", False))


def import_reader_module(module_name: str, format_name: str) -> ModuleType:
    """Import an optional dependency, or raise InputError with the command that installs it."""
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        package_name = module_name.partition(".")[0]
        raise InputError(
            f"Reading {format_name} files requires {package_name}. Install it with: pip install {package_name}"
        ) from error


@contextmanager
def convert_reader_errors(format_name: str) -> Iterator[None]:
    """Raise InputError for a corrupt file, for which each library has different exception types."""
    try:
        yield
    except InputError, MemoryError, PermissionError, UnicodeError:
        raise
    except Exception as error:
        raise InputError(
            f"The file cannot be read as {format_name}: {quote_text(str(error))}. Save or export it again."
        ) from error
