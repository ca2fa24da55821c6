"""Detect a text file's compression, encoding, separator and escape character."""

import codecs
import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, takewhile
from pathlib import Path

import chardet

from potentia.data.dates import match_date
from potentia.diagnostics.records import Diagnostic, make_warning
from potentia.errors import InputError
from potentia.io.text_rows import TOP_ROW_COUNT, Record, Row, is_comment, is_number

ENCODING_REMEDY = "Name its encoding with --encoding (in Python, encoding=), or save it as CSV UTF-8."
# As a separator, a space stands for any run of spaces and tabs.
WHITESPACE = " "

_GZIP_SIGNATURE = b"\x1f\x8b"
_BYTE_ORDER_MARK = "\ufeff"
_BLOCK_SIZE = 2**18
_ENCODING_SAMPLE_BYTES = 2**22
_DETECTED_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252")
# The inspected top of a file has at least this many characters and at least this many lines.
_MIN_TOP_CHARACTERS = 2**18
_MIN_TOP_LINES = 60
# Bounds the memory for a table in which every row starts with a comment marker.
_MAX_COMMENT_LINES = 100_000
# On a tie the comma loses, since it also occurs within numbers.
_SEPARATORS = "\t;|,"
# Excel's first line "sep=;".
_SEPARATOR_DECLARATION_PATTERN = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_QUOTED_CELL_PATTERN = re.compile(r'"[^"]*"')
_DOUBLED_QUOTE_PATTERN = re.compile(r'[^\\\s]""')
# How R's write.table starts a file: several quoted names, or one above a quoted row name and a value.
_R_TABLE_START_PATTERN = re.compile(r'"[^"]*"(?:(?: +"[^"]*")+ *\n|\n"[^"]*" +[^\s,;|])')


@dataclass(frozen=True)
class TextFile:
    """A delimited text file with its dialect and its first records."""

    path: Path
    encoding: str
    separator: str
    is_padded: bool  # whether spaces follow separators; skipping them slows pandas by half
    top_records: list[Record]
    top_lines: list[str]  # the unparsed text of `top_records`
    diagnostics: list[Diagnostic]
    header_line: int | None  # set if the format fixes it
    escape_character: str | None  # precedes a quotation mark in a quoted cell; None if the mark is doubled

    def open_stream(self) -> io.TextIOWrapper:
        return _open_text(self.path, self.encoding)

    def iter_blocks(self) -> Iterator[bytes]:
        """Yield the whole file in blocks of complete lines, in an ASCII-compatible encoding."""
        if self.encoding.startswith(("utf-16", "utf-32")):
            with self.open_stream() as text_stream:
                while text := text_stream.read(_BLOCK_SIZE) + text_stream.readline():
                    yield text.encode()
        else:
            with _open_bytes(self.path) as byte_stream:
                while block := byte_stream.read(_BLOCK_SIZE) + byte_stream.readline():
                    yield block

    def iter_records(self) -> Iterator[Record]:
        """Yield every record of the file. This is far slower than pandas, but gives line numbers."""
        with self.open_stream() as stream:
            yield from _parse_records(stream, self.separator, self.escape_character)


def inspect_text_file(path: Path, encoding: str | None, separator: str | None) -> TextFile:
    """Read the top of a text file and detect its dialect, including `encoding` and `separator` if they are None."""
    diagnostics = []
    codec_name = codecs.lookup(encoding or _detect_encoding(path)).name
    if codec_name == "cp1252" and not encoding:
        diagnostics.append(make_warning("legacy_encoding"))
    with _open_text(path, codec_name) as stream:
        lines = _read_top_lines(stream)
    if any("\0" in line for line in lines):
        raise InputError(f"The file contains null bytes, so it is not text in {codec_name}. {ENCODING_REMEDY}")

    if lines:
        lines[0] = lines[0].removeprefix(_BYTE_ORDER_MARK)
        if declaration := _SEPARATOR_DECLARATION_PATTERN.fullmatch(lines[0]):
            separator = separator or declaration[1]
            lines[0] = "\n"  # A blank line preserves the line numbers.
    comment_count = _count_comment_lines(lines)
    table_lines = lines[comment_count:] or lines
    separator = separator or _detect_separator(table_lines[:TOP_ROW_COUNT])
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise InputError(
            "--separator (in Python, separator=) must be 'tab' or one ASCII character other than a quotation mark or "
            f"a line break; got {separator!r}."
        )

    header_line = None
    if separator == WHITESPACE and _is_r_table(table_lines):
        header_line = comment_count + 1
    escape_character = _detect_escape_character(table_lines, separator)
    return TextFile(
        path=path,
        encoding=codec_name,
        separator=separator,
        is_padded=any(separator + " " in line or line.startswith(" ") for line in lines),
        top_records=list(_parse_records(lines, separator, escape_character)),
        top_lines=lines,
        diagnostics=diagnostics,
        header_line=header_line,
        escape_character=escape_character,
    )


def is_gzip(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(len(_GZIP_SIGNATURE)) == _GZIP_SIGNATURE


def _open_bytes(path: Path) -> gzip.GzipFile | io.BufferedReader:
    if is_gzip(path):
        return gzip.open(path)
    return path.open("rb")


def _open_text(path: Path, encoding: str) -> io.TextIOWrapper:
    # The wrapper translates every kind of line ending to \n.
    return io.TextIOWrapper(_open_bytes(path), encoding)


def _detect_encoding(path: Path) -> str:
    with _open_bytes(path) as stream:
        prefix = stream.read(_ENCODING_SAMPLE_BYTES + 1)
    detection = chardet.detect(prefix, include_encodings=_DETECTED_ENCODINGS, max_bytes=_ENCODING_SAMPLE_BYTES)
    encoding = detection["encoding"]
    if encoding is None:
        raise InputError(f"The file is not text in UTF-8, UTF-16 or Windows-1252. {ENCODING_REMEDY}")
    return "utf-8" if encoding == "ascii" else encoding


def _read_top_lines(stream: io.TextIOWrapper) -> list[str]:
    """Read the leading comments, and the top of the table below them."""
    comment_lines: list[str] = []
    line = stream.readline()
    while line and _is_blank_or_comment(line) and len(comment_lines) < _MAX_COMMENT_LINES:
        comment_lines.append(line)
        line = stream.readline()
    if not line:
        return comment_lines
    table_lines = [line, *stream.readlines(_MIN_TOP_CHARACTERS)]
    table_lines += islice(stream, max(0, _MIN_TOP_LINES - len(table_lines)))
    return comment_lines + table_lines


def _count_comment_lines(lines: Iterable[str]) -> int:
    """Return the number of leading lines that are blank or start with a comment marker."""
    return sum(1 for _ in takewhile(_is_blank_or_comment, lines))


def _is_blank_or_comment(line: str) -> bool:
    return not line.strip() or is_comment(line.lstrip(_BYTE_ORDER_MARK + " "))


def _is_r_table(lines: list[str]) -> bool:
    return _R_TABLE_START_PATTERN.match("".join(lines[:2])) is not None


def _parse_records(lines: Iterable[str], separator: str, escape_character: str | None = None) -> Iterator[Record]:
    lines = iter(lines)
    if separator == WHITESPACE:
        lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
    create_reader = partial(csv.reader, delimiter=separator, escapechar=escape_character, skipinitialspace=True)
    line_number = 1
    try:
        # Leading comments are parsed one by one, so that a quotation mark in them cannot span lines.
        for line in lines:
            if not _is_blank_or_comment(line):
                lines = chain([line], lines)
                break
            yield line_number, next(create_reader([line.rstrip("\n")]))
            line_number += 1
        first_line_number = line_number
        reader = create_reader(lines)
        for row in reader:
            yield line_number, row
            line_number = first_line_number + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"Line {line_number} starts a cell of over {csv.field_size_limit():,} characters. If a quotation mark is "
            "not closed there, close it. Otherwise remove that column."
        ) from error


def _detect_escape_character(lines: list[str], separator: str) -> str | None:
    """Return a backslash if quoted cells contain \\", as R's write.table writes a quotation mark."""
    text = "".join(lines)
    if separator not in (WHITESPACE, "\t") or not text.startswith('"') or _DOUBLED_QUOTE_PATTERN.search(text):
        return None
    # Before a separator or a line end, the mark may instead close a cell that ends in a backslash.
    has_escaped_quote = re.search(rf'\\"[^\n{re.escape(separator)}]', text)
    return "\\" if has_escaped_quote else None


def _detect_separator(lines: list[str]) -> str:
    """Return the separator that splits the most lines, and into equally many cells.

    `csv.Sniffer` fails on titles and decimal commas.
    """
    filled_lines = [line for line in lines if line.strip()]
    if _is_r_table(filled_lines):
        return WHITESPACE
    scores = {separator: _score_separator(lines, separator) for separator in _SEPARATORS}
    best_separator = max(scores, key=scores.__getitem__)
    # A table of one column has no separator, although a few of its cells may contain one.
    is_frequent = scores[best_separator] > len(filled_lines) / 4
    may_be_whitespace = len(filled_lines) > 1 and (not is_frequent or _is_cell_content(best_separator, filled_lines))
    if may_be_whitespace and _has_whitespace_columns(filled_lines):
        return WHITESPACE
    return best_separator if is_frequent else ","


def _score_separator(lines: list[str], separator: str) -> int:
    """Return the number of lines that `separator` splits. Those with the most frequent cell count are counted twice."""
    width_counts = Counter(len(row) for row in _split_lines(lines, separator) if len(row) > 1)
    return width_counts.total() + max(width_counts.values(), default=0)


def _split_lines(lines: list[str], separator: str) -> list[Row]:
    """Split each line separately, so that an unmatched quotation mark cannot hide the following lines."""
    max_length = csv.field_size_limit()
    return [row for line in lines for _, row in _parse_records([line[:max_length]], separator)]


def _has_whitespace_columns(lines: list[str]) -> bool:
    """Return whether spaces separate columns, and not the words of a single column."""
    header, *rows = _split_lines(lines, WHITESPACE)
    row_texts = [line.strip() for line in lines[1:]]
    if all(match_date(text) or is_number(text) for text in row_texts):
        return False
    if len(header) > 2 and all(len(row) == len(header) for row in rows):
        return True
    multicolumn_row_count = 0
    for text, row in zip(row_texts, rows, strict=True):
        number_count = sum(map(is_number, row))
        if len(header) > 1:
            is_aligned = "  " in text or "\t" in text
            multicolumn_row_count += len(row) > 1 and (number_count > 0 or is_aligned)
        else:
            # The first line is a title of one word, or the name of a single column such as "address".
            multicolumn_row_count += number_count > 1
    return multicolumn_row_count > len(rows) / 2


def _is_cell_content(separator: str, lines: list[str]) -> bool:
    """Return whether `separator` only occurs in the cells, or in the padding, of a whitespace-separated table."""
    header, *rows = _split_lines(lines, WHITESPACE)
    width_counts = Counter(len(row) for row in rows)
    if separator == "\t":
        # Tabs that align columns vary in number from row to row.
        tab_counts = {line.rstrip().count("\t") for line in lines[1:]}
        return width_counts.keys() == {len(header)} and len(tab_counts) > 1
    # Row names add one cell to each row.
    matches_header = width_counts[len(header)] + width_counts[len(header) + 1] > len(rows) / 2
    unquoted_header = _QUOTED_CELL_PATTERN.sub("", lines[0])
    unquoted_first_row = _QUOTED_CELL_PATTERN.sub("", lines[1])
    return matches_header and separator not in unquoted_header and f"{separator} " not in unquoted_first_row
