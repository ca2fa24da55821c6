"""`read_table`: the selection of a reader for a file, and the conversion of its columns to a pandas frame."""

import gzip
import os
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from potentia.data.column_diagnostics import list_column_warnings, truncate_diagnostics
from potentia.data.file_metadata import ColumnMetadata, FileMetadata, attach_file_metadata, compute_text_checksum
from potentia.data.labels import clean_text
from potentia.data.row_checksums import attach_row_checksums
from potentia.data.schema import Schema
from potentia.data.text_columns import ParsedColumn
from potentia.diagnostics.messages import emit_warnings
from potentia.diagnostics.phrases import require_columns, require_distinct_names
from potentia.diagnostics.records import make_warning
from potentia.errors import InputError, require_number
from potentia.io.column_conversion import ColumnDeclarations, convert_column
from potentia.io.delimited import read_delimited
from potentia.io.dialect import ENCODING_REMEDY, inspect_text_file
from potentia.io.format_detection import detect_format
from potentia.io.missing_values import MissingValues, apply_missing_values, parse_missing_values
from potentia.io.parquet import read_parquet
from potentia.io.raw_table import RawTable, infer_file_notation, trim_table
from potentia.io.sheets import read_sheet
from potentia.io.statistical_files import read_statistical_file


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    last_year: int | None = None,
    header: int | None = None,
    categorical: Iterable[str] = (),
    numeric: Iterable[str] = (),
    drop: Iterable[str] = (),
    missing_values: Mapping[str, object] | None = None,
    schema: Schema | None = None,
) -> pd.DataFrame:
    r"""Read a CSV, TSV, Excel, OpenDocument, Parquet, SPSS, Stata or SAS file into a pandas frame.

    The format, the header and each column's type are inferred from the file. A text file may be compressed with gzip.

    Parameters
    ----------
    path : str or path-like
        The file to read.
    sheet : str or int, optional
        A workbook's sheet, by name or by number from 1. The default is the first visible sheet that holds a table.
    encoding : str, optional
        The file's text encoding, by any name that Python knows.
    separator : str, optional
        The field separator of a text file: one character, or ``"tab"``.
    decimal : {".", ","}, optional
        The decimal mark of values such as 1,234, in a column whose other values do not determine it.
    date_order : {"dmy", "mdy"}, optional
        The order of day and month in dates such as 01/02/2024, in a column whose other values do not determine it.
    last_year : int, optional
        The end of the 100 years to which two-digit years are mapped. Required if their century is ambiguous.
    header : int, optional
        The line number of the column names, from 1.
    categorical : str or iterable of str, default=()
        Columns whose values are read as levels, as written.
    numeric : str or iterable of str, default=()
        Columns to read as numbers or dates. A bound such as ``<2`` or a flagged number such as ``7*`` becomes its
        number, and other text is missing. For a column with value labels, the codes are read instead of the labels.
    drop : str or iterable of str, default=()
        Columns to omit.
    missing_values : mapping of str to scalar or iterable, optional
        The values that mean missing, by column name, such as ``{"trust": [77, 88, 99]}``. They may be numbers, dates,
        texts or value labels. A model that is fitted on the frame treats them as missing in new rows too.
    schema : Schema, optional
        A fitted model's ``fitted_.schema``. Its columns are then converted as in training, and every row below the
        header is returned, including empty rows and totals.

    Returns
    -------
    pandas.DataFrame
        Numeric, datetime, boolean, string and categorical columns. The frame's ``attrs`` record what the file declared
        and which cells were changed, for the summary and the report of a model that is fitted on it.

    Raises
    ------
    InputError
        If the file cannot be read, an argument is invalid or names an unknown column, or the layout or a column is
        ambiguous. The message then names the option that resolves the ambiguity.

    Warns
    -----
    PotentiaWarning
        If reading may change a conclusion, as when a few unparseable cells become missing.

    Examples
    --------
    >>> from pathlib import Path
    >>> from potentia import read_table
    >>> lines = ["ward;cost;seen;trust", "01;1.200,50;13.03.2024;4", "02;950,00;01.03.2024;99", "01;75,25;20.03.2024;2"]
    >>> _ = Path("visits.csv").write_text("\n".join(lines))
    >>> read_table("visits.csv", missing_values={"trust": 99})
      ward     cost       seen  trust
    0   01  1200.50 2024-03-13    4.0
    1   02   950.00 2024-03-01    NaN
    2   01    75.25 2024-03-20    2.0
    """
    path = Path(path).expanduser()
    if separator in ("tab", r"\t"):
        separator = "\t"
    _validate_options(encoding, decimal, date_order, last_year, header)
    declarations = ColumnDeclarations(
        categorical=_clean_names(categorical),
        numeric=_clean_names(numeric),
        drop=_clean_names(drop),
        user_missing_values=parse_missing_values(missing_values),
        schema=schema,
    )

    try:
        table, weight_column = _read_raw_table(path, sheet, encoding, separator, decimal, header, declarations)
    except UnicodeError as error:
        raise InputError(f"The file is not all in one known encoding. {ENCODING_REMEDY}") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"The compressed file {str(path)!r} is damaged or truncated. Copy it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror}. Check the path.") from error
    _validate_column_names(table, declarations)

    file_notation = table.notation or infer_file_notation(column.data for column in table.columns)
    notation = replace(file_notation, decimal=decimal, date_order=date_order, last_year=last_year)
    columns = {}
    for name, column in zip(table.names, table.columns, strict=True):
        if name not in declarations.drop:
            output_name = declarations.get_output_name(name)
            columns[output_name] = convert_column(name, column, declarations, notation, table.line_index.describe_row)

    _warn_about_file(table, columns, weight_column, declarations)
    return _build_frame(table, columns, weight_column, declarations)


def _validate_options(
    encoding: str | None, decimal: str | None, date_order: str | None, last_year: int | None, header: int | None
) -> None:
    try:
        "text".encode(encoding or "ascii")
    except LookupError as error:
        raise InputError(
            f"Python has no encoding {encoding!r}; expected one such as utf-8, utf-16, cp1252 or shift_jis."
        ) from error
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ','; got {decimal!r}.")
    if date_order not in (None, "dmy", "mdy"):
        raise InputError(f"date_order must be 'dmy' or 'mdy'; got {date_order!r}.")
    if header is not None and header < 1:
        raise InputError(f"header must be a line number from 1; got {header!r}.")
    if last_year is not None:
        require_number("last_year", last_year, at_least=1000, below=10_000, integer=True)


def _clean_names(names: Iterable[str] | None) -> list[str]:
    if isinstance(names, str):
        names = [names]
    return [clean_text(name) for name in names or ()]


def _read_raw_table(
    path: Path,
    sheet: str | int | None,
    encoding: str | None,
    separator: str | None,
    decimal: str | None,
    header: int | None,
    declarations: ColumnDeclarations,
) -> tuple[RawTable, str]:
    """Return the file's data rows with declared missing values masked, and its weight variable's name or ""."""
    file_format = detect_format(path)
    if sheet is not None and file_format != "excel":
        raise InputError(f"sheet={sheet!r} was passed, but the file has no sheets. Omit --sheet.")
    has_schema = declarations.schema is not None
    trained_names = declarations.trained_columns.keys() if has_schema else None

    if file_format == "text":
        text_file = inspect_text_file(path, encoding, separator)
        table = read_delimited(text_file, decimal, header, trained_names, declarations.is_text)
        table = trim_table(table, keep_rows=has_schema)
    elif file_format == "excel":
        table = read_sheet(path, sheet, header, trained_names, declarations.is_needed)
        table = trim_table(table, keep_rows=has_schema)
    elif file_format == "parquet":
        table = read_parquet(path)
    else:
        # This reader masks the missing codes itself, before it replaces codes with their labels.
        return read_statistical_file(
            path,
            file_format,
            encoding,
            declarations.trained_columns,
            declarations.is_numeric,
            declarations.is_needed,
            declarations.missing_values,
        )

    columns = []
    for name, column in zip(table.names, table.columns, strict=True):
        if name not in declarations.drop:
            column = apply_missing_values(column, declarations.missing_values.get(name, MissingValues()))
        columns.append(column)
    return replace(table, columns=columns), ""


def _validate_column_names(table: RawTable, declarations: ColumnDeclarations) -> None:
    require_distinct_names(table.names)
    require_columns(declarations.categorical, table.names, "--categorical")
    require_columns(declarations.numeric, table.names, "--numeric")
    require_columns(declarations.drop, table.names, "--drop")
    require_columns(declarations.user_missing_values, table.names, "--missing-value")


def _warn_about_file(
    table: RawTable, columns: dict[str, ParsedColumn], weight_column: str, declarations: ColumnDeclarations
) -> None:
    diagnostics = list(table.diagnostics)
    # With a schema, the model warns about its columns when it predicts.
    if declarations.schema is None:
        column_warnings = list_column_warnings({name: column.diagnostics for name, column in columns.items()})
        diagnostics += truncate_diagnostics(column_warnings)
    emit_warnings(diagnostics)
    is_weight_declared = weight_column in declarations.numeric or weight_column in declarations.drop
    if weight_column and declarations.schema is None and not is_weight_declared:
        emit_warnings([make_warning("file_weight", weight_column)])


def _build_frame(
    table: RawTable, columns: dict[str, ParsedColumn], weight_column: str, declarations: ColumnDeclarations
) -> pd.DataFrame:
    """Return a frame of `columns` that has the file's metadata in its `attrs`."""
    arrays = {name: column.data.to_pandas(column.is_ordered) for name, column in columns.items()}
    frame = pd.DataFrame(arrays, copy=False)

    metadata_by_column = {}
    for name, column in columns.items():
        is_inferred_text = column.data.kind == "text" and declarations.is_numeric(name) is None
        metadata = ColumnMetadata(
            diagnostics=column.diagnostics,
            label=table.labels.get(name, ""),
            notation=column.notation,
            unit=column.unit,
            codes=column.codes,
            missing_ranges=column.missing_ranges,
            is_declared_numeric=name in declarations.numeric,
            text_checksum=compute_text_checksum(column.data) if is_inferred_text else None,
        )
        if metadata != ColumnMetadata():
            metadata_by_column[name] = metadata
    # Rows that were skipped below the last data row shift no line number, and a sheet may have a million of them.
    skipped = tuple(position for position in table.line_index.skipped if position < len(frame))
    lines = replace(table.line_index, skipped=skipped)
    attach_file_metadata(frame, FileMetadata(tuple(table.diagnostics), metadata_by_column, lines, weight_column))
    attach_row_checksums(frame)
    return frame
