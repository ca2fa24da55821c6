"""Read CSV and other delimited text.

The top of the file selects the columns that pandas may parse as numbers, which is much faster than parsing them from
text later. If the rest of the file shows that pandas may have changed a value, the file is parsed again with that
column as text.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from potentia import limits
from potentia.data.column_data import ColumnData, to_column_data
from potentia.data.dates import is_iso_format
from potentia.data.file_metadata import LineIndex
from potentia.data.labels import MISSING_TOKENS, clean_labels
from potentia.data.notation import DECIMAL_MARKS, Notation
from potentia.data.numbers import vote_decimal_mark
from potentia.data.text_columns import ParsedColumn, guess_value_kind
from potentia.diagnostics.records import Diagnostic, make_note
from potentia.io.body_parser import BodyParser
from potentia.io.dialect import WHITESPACE, TextFile
from potentia.io.header import read_header
from potentia.io.leading_zeros import count_zero_padded_in_columns, count_zero_padded_in_file
from potentia.io.raw_table import RawTable, find_proven_notation, infer_file_notation
from potentia.io.text_rows import TOP_ROW_COUNT, Record, has_content
from potentia.io.unmatched_quotes import check_merged_rows
from potentia.io.whitespace import align_header, check_cell_counts

# Only this many columns vote on the decimal mark, which bounds the time for a very wide table.
_MAX_VOTING_COLUMNS = 100
# From this many rows on, a text column is sampled to detect timestamps and identifiers.
_MIN_SAMPLED_COLUMN_ROWS = 100_000
_CARDINALITY_SAMPLE_SIZE = 1000
_MIN_DISTINCT_COUNT = 500
_MIN_DISTINCT_FRACTION = 0.9
# float64 cannot represent every integer from here on.
_FLOAT_INTEGER_LIMIT = 2**53
_NAIVE_TIMESTAMP_LENGTH = len("2000-01-01 00:00:00")
_IDENTIFIER_PLACEHOLDER = "a key"

# By decimal mark: a number without leading zeros or thousands separators, and with at most 15 integer digits.
_PLAIN_NUMBER_PATTERNS = {
    mark: re.compile(rf"[-+]?(?:0|[1-9][0-9]{{0,14}})(?:[{mark}][0-9]+)?(?:[eE][-+]?[0-9]+)?") for mark in ".,"
}
# A word or a date, which pandas cannot parse as a number or a boolean.
_NON_NUMERIC_PATTERN = re.compile(r"(?!(?:true|false|nan|inf|infinity)$)[a-z].*|[0-9]+[-/][0-9].*", re.IGNORECASE)


def read_delimited(
    source: TextFile,
    decimal: str | None,
    header_line: int | None,
    trained_names: Collection[str] | None,
    is_text_column: Callable[[str], bool],
) -> RawTable:
    """Return the columns of `source`, as numbers where pandas parses them exactly and otherwise as text.

    `decimal` and `header_line` are the user's options. `trained_names` holds a fitted model's column names when
    reading for prediction. `is_text_column` returns, for a column name, whether its cells must stay as written.
    """
    top_records, has_row_names = align_header(source)
    limits.check_column_count(max((len(row) - row.count("") for _, row in top_records), default=0))
    header = read_header(top_records, header_line or source.header_line, trained_names)
    column_count = len(header.names)
    body_records = [(line_number, row) for line_number, row in top_records[header.body_start :] if has_content(row)]
    diagnostics = source.diagnostics + header.diagnostics + _report_short_rows(body_records, column_count)
    if header.body_start >= len(top_records):
        check_merged_rows(source, pd.DataFrame(), body_records, column_count)
        empty_columns = [ParsedColumn(to_column_data(pd.array([], object))) for _ in header.names]
        return RawTable(header.names, empty_columns, diagnostics)

    first_line = top_records[header.body_start][0]
    reader = _ColumnReader(
        source,
        body_records,
        first_line=first_line,
        requires_text=[is_text_column(name) for name in header.names],
        declared_decimal=decimal,
        # For training, a blank line stays a row, so that row indices map to line numbers. It needs no prediction,
        # unless it is the missing value of a single column.
        skip_blank_lines=trained_names is not None and column_count > 1,
    )
    body = reader.read_body()
    check_merged_rows(source, body.frame, body_records, column_count)
    if source.separator == WHITESPACE and body.frame[column_count - 1].hasnans:
        check_cell_counts(source, first_line, len(body.frame), column_count)
    return RawTable(header.names, body.columns, diagnostics, LineIndex(first_line), body.notation, has_row_names)


def _report_short_rows(body_records: list[Record], column_count: int) -> list[Diagnostic]:
    """Return a diagnostic for the first row that has several cells, but fewer than the header."""
    for line_number, row in body_records:
        if 1 < len(row) < column_count:
            return [make_note("short_rows", line=line_number)]
    return []


class _ParsedBody(NamedTuple):
    frame: pd.DataFrame  # as pandas returned it
    columns: list[ParsedColumn]
    notation: Notation


class _ColumnReader:
    """Parses a file's body until every column that pandas returns as numbers is known to be exact."""

    def __init__(
        self,
        source: TextFile,
        body_records: list[Record],
        *,
        first_line: int,
        requires_text: list[bool],
        declared_decimal: str | None,
        skip_blank_lines: bool,
    ) -> None:
        self.source = source
        self.body_records = body_records
        self.requires_text = requires_text
        self.declared_decimal = declared_decimal
        self.column_indices = range(len(requires_text))
        self.proven_marks = self._find_proven_marks()
        self.decimal_mark = self._select_decimal_mark()
        self.parser = BodyParser(source, first_line, len(requires_text), self.decimal_mark, skip_blank_lines)
        self.text_indices: set[int] = set()
        self.string_dtype_indices: set[int] = set()  # the text columns for which pandas must not infer a dtype
        self._select_text_columns()

    def read_body(self) -> _ParsedBody:
        with ThreadPoolExecutor(2) as executor:
            zero_padded_count = executor.submit(count_zero_padded_in_file, self.source)
            width = self.parser.measure_width(self.body_records)
            frame = self.parser.parse_frame(width, self.text_indices, self.string_dtype_indices)
            inexact_indices = self._find_unexpected_dtypes(frame)
            convert_series = partial(_convert_series, decimal_mark=self.decimal_mark)
            while True:
                if inexact_indices:
                    self.text_indices |= inexact_indices
                    self.string_dtype_indices |= inexact_indices
                    frame = self.parser.parse_frame(frame.shape[1], self.text_indices, self.string_dtype_indices)
                series_iterator = (frame[index] for index in self.column_indices)
                columns = list(executor.map(convert_series, series_iterator, self.requires_text))
                body = _ParsedBody(frame, columns, self._infer_notation(columns))
                inexact_indices = self._find_lost_zeros(body, zero_padded_count) | self._find_misread_decimals(body)
                if not inexact_indices:
                    return body
                del body  # It would keep this frame alive while the next one is converted.

    @property
    def numeric_indices(self) -> list[int]:
        return [index for index in self.column_indices if index not in self.text_indices]

    def _find_proven_marks(self) -> dict[int, str]:
        """Return, by column index, the decimal marks that the top of the file proves."""
        separator = self.source.separator
        if separator == ",":
            return {}
        proven_marks = {}
        for index in self.column_indices[:_MAX_VOTING_COLUMNS]:
            cell_counts = Counter(row[index].strip() for _, row in self.body_records if index < len(row))
            texts = list(cell_counts.keys() - MISSING_TOKENS)
            votes = vote_decimal_mark(texts, separator != ";")
            counts = np.array([cell_counts[text] for text in texts])
            if mark := find_proven_notation(votes, counts, DECIMAL_MARKS):
                proven_marks[index] = mark
        return proven_marks

    def _select_decimal_mark(self) -> str | None:
        """Return the decimal mark for pandas, or None if it is unknown."""
        if self.declared_decimal and self.source.separator != ",":
            return self.declared_decimal
        return infer_file_notation([], self.proven_marks.values(), self.source.separator).default_decimal

    def _select_text_columns(self) -> None:
        """Mark as text the columns that require it, or whose first cells are not plain numbers."""
        rows = [row for _, row in self.body_records[:TOP_ROW_COUNT]]
        for index in self.column_indices:
            sample = {row[index].strip() for row in rows if index < len(row)} - MISSING_TOKENS
            if not self.requires_text[index] and _has_only_plain_numbers(sample, self.decimal_mark):
                continue
            self.text_indices.add(index)
            # pandas is fastest when it infers the string dtype itself, which a word or a date ensures.
            if not any(map(_NON_NUMERIC_PATTERN.fullmatch, sample)):
                self.string_dtype_indices.add(index)

    def _infer_notation(self, columns: list[ParsedColumn]) -> Notation:
        numeric_marks = [mark for index, mark in self.proven_marks.items() if index not in self.text_indices]
        return infer_file_notation((column.data for column in columns), numeric_marks, self.source.separator)

    def _find_unexpected_dtypes(self, frame: pd.DataFrame) -> set[int]:
        """Return the indices of the columns whose inferred dtype contradicts the top of the file."""
        return {
            index
            for index in self.column_indices
            if index not in self.string_dtype_indices
            and not _has_expected_dtype(frame[index], is_text=index in self.text_indices)
        }

    def _find_lost_zeros(self, body: _ParsedBody, zero_padded_count: Future[int]) -> set[int]:
        """Return the indices of the integer columns if the file has cells such as 007 outside its text columns."""
        numeric_indices = self.numeric_indices
        if not numeric_indices or not zero_padded_count.result():
            return set()
        column_data = [column.data for column in body.columns]
        if zero_padded_count.result() == count_zero_padded_in_columns(column_data, self.source):
            return set()
        return {index for index in numeric_indices if not np.any(column_data[index].values % 1 > 0)}

    def _find_misread_decimals(self, body: _ParsedBody) -> set[int]:
        """Return the indices of the float columns if the whole file does not confirm the mark that pandas used."""
        confirmed_mark = self.declared_decimal or body.notation.default_decimal
        if not self.decimal_mark or self.decimal_mark == confirmed_mark:
            return set()
        return {index for index in self.numeric_indices if body.frame[index].dtype.kind == "f"}


def _has_only_plain_numbers(sample: set[str], decimal_mark: str | None) -> bool:
    """Return whether pandas parses `sample` exactly. A decimal point is ambiguous if `decimal_mark` is unknown."""
    if decimal_mark is None and any("." in text for text in sample):
        return False
    return all(map(_PLAIN_NUMBER_PATTERNS[decimal_mark or "."].fullmatch, sample))


def _has_expected_dtype(series: pd.Series, *, is_text: bool) -> bool:
    if is_text:
        return pd.api.types.infer_dtype(series) == "string"
    if series.dtype.kind not in "iuf":
        return False
    # Larger numbers are identifiers, which floats would merge.
    maximum = np.fmax.reduce(series.to_numpy(), initial=0)
    return not _FLOAT_INTEGER_LIMIT <= maximum < np.inf


def _convert_series(series: pd.Series, requires_text: bool, *, decimal_mark: str | None) -> ParsedColumn:
    if series.dtype.kind in "iuf":
        notation = "," if decimal_mark == "," else ""
        return ParsedColumn(ColumnData("number", series.to_numpy()), notation=notation)
    if not requires_text and len(series) >= _MIN_SAMPLED_COLUMN_ROWS:
        column_data = _convert_high_cardinality_text(series)
        if column_data is not None:
            return ParsedColumn(column_data)
    return ParsedColumn(clean_labels(to_column_data(series.array)))


def _convert_high_cardinality_text(series: pd.Series) -> ColumnData | None:
    """Convert a column of ISO timestamps or of identifiers, or return None for any other column.

    They differ in every row, so processing each distinct text in Python would take longer than reading the file.
    """
    sample = series.iloc[:: len(series) // _CARDINALITY_SAMPLE_SIZE].dropna().tolist()
    distinct_count = len(set(sample))
    if distinct_count < max(_MIN_DISTINCT_COUNT, _MIN_DISTINCT_FRACTION * len(sample)):
        return None
    if is_iso_format(sample):
        return _parse_iso_timestamps(series, sample[0])
    if distinct_count == len(sample) and guess_value_kind(sample) is None and MISSING_TOKENS.isdisjoint(sample):
        # The identifiers pass through in `source`. The codes only distinguish filled cells (0) from empty ones (-1).
        codes = -series.isna().to_numpy("int8")
        return ColumnData("text", codes, (_IDENTIFIER_PLACEHOLDER,), series.array)
    return None


def _parse_iso_timestamps(series: pd.Series, first_text: str) -> ColumnData | None:
    """Return `series` as dates, or None if any cell is not an ISO 8601 timestamp."""
    is_arrow = getattr(series.dtype, "storage", None) == "pyarrow"
    try:
        if is_arrow and len(first_text) <= _NAIVE_TIMESTAMP_LENGTH:
            timestamps = series.astype("timestamp[us][pyarrow]")
        else:
            timestamps = pd.to_datetime(series, format="ISO8601", utc=True)
        return to_column_data(timestamps.array)
    except ValueError:
        return None
