"""Parse the lines below a text file's header with `pandas.read_csv`, and report malformed rows by line number."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pandas as pd

from potentia.data.labels import MISSING_TOKENS
from potentia.errors import InputError
from potentia.io.dialect import WHITESPACE, TextFile, is_gzip
from potentia.io.text_rows import Record, has_content

# Passed as an unknown decimal mark, so that pandas returns a column with either real mark as text.
_UNMATCHABLE_DECIMAL_MARK = "\a"


@dataclass(frozen=True)
class BodyParser:
    """The `pandas.read_csv` settings that stay the same when a file is parsed again."""

    source: TextFile
    first_line: int  # the first line below the header, from 1
    column_count: int  # of the header
    decimal_mark: str | None  # None if unknown
    skip_blank_lines: bool

    def parse_frame(self, width: int, text_indices: set[int], string_dtype_indices: set[int]) -> pd.DataFrame:
        """Return a frame of at least `width` columns, labelled from 0. Those from `column_count` on are empty.

        Only empty cells are missing in the columns `text_indices`. pandas infers no dtype for `string_dtype_indices`.
        """
        try:
            frame = self._read_csv(width, text_indices, string_dtype_indices)
        except pd.errors.ParserError as error:
            # Either a row has more than `width` cells, or the file ends inside a quoted cell.
            required_width = self.measure_width(self._iter_body_records())
            if required_width == width:
                last_line = max(line_number for line_number, _ in self.source.iter_records())
                raise InputError(
                    f'A quotation mark (") on line {last_line} is not closed. Remove it, or close it.'
                ) from error
            return self.parse_frame(required_width, text_indices, string_dtype_indices)
        if frame.iloc[:, self.column_count :].notna().any(axis=None):
            # Raises with the line number, unless the extra cells hold only whitespace.
            self.measure_width(self._iter_body_records())
        return frame

    def measure_width(self, records: Iterable[Record]) -> int:
        """Return the maximum cell count of the header and `records`. Raise for a filled cell beyond the header."""
        width = self.column_count
        for line_number, row in records:
            if len(row) <= self.column_count:
                continue
            if has_content(row[self.column_count :]):
                raise InputError(
                    f"Line {line_number} has {len(row)} cells, but the header has {self.column_count}. Put quotes "
                    f"around a value that contains {self.source.separator!r}, or give the correct --separator or "
                    "--header (in Python, separator= or header=)."
                )
            width = max(width, len(row))
        return width

    def _iter_body_records(self) -> Iterator[Record]:
        for line_number, row in self.source.iter_records():
            if line_number >= self.first_line:
                yield line_number, row

    def _read_csv(self, width: int, text_indices: set[int], string_dtype_indices: set[int]) -> pd.DataFrame:
        source = self.source
        missing_tokens = sorted(MISSING_TOKENS)
        na_values = {index: [""] if index in text_indices else missing_tokens for index in range(width)}
        dtypes = dict.fromkeys([*string_dtype_indices, *range(self.column_count, width)], str)
        with self._open_body() as input_arguments, warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            return pd.read_csv(
                **input_arguments,
                sep=r"\s+" if source.separator == WHITESPACE else source.separator,
                names=range(width),
                dtype=dtypes or None,
                keep_default_na=False,
                na_values=na_values,
                escapechar=source.escape_character,
                skipinitialspace=source.is_padded,
                decimal=self.decimal_mark or _UNMATCHABLE_DECIMAL_MARK,
                skip_blank_lines=self.skip_blank_lines,
            )

    @contextmanager
    def _open_body(self) -> Iterator[dict[str, Any]]:
        """Yield the keyword arguments with which `pandas.read_csv` starts at `first_line`."""
        source = self.source
        skipped_line_count = self.first_line - 1
        with source.open_stream() as stream:
            for _ in range(skipped_line_count):
                stream.readline()
            # pandas can use several cores if it gets a path, but would miscount the lines to skip in other files.
            is_plain_utf8 = source.encoding == "utf-8" and stream.newlines in ("\n", "\r\n")
            if skipped_line_count == 1 and is_plain_utf8 and not is_gzip(source.path):
                yield {"filepath_or_buffer": str(source.path.absolute()), "skiprows": 1, "compression": None}
            else:
                yield {"filepath_or_buffer": stream}
