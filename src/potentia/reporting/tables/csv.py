"""The CSV writer, which guards against formula injection in spreadsheets."""

import re
from collections.abc import Iterator
from itertools import chain
from os import PathLike
from typing import TextIO

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia.io.atomic_write import write_atomically

# A spreadsheet evaluates a cell that starts with =, +, - or @, unless it is a plain number or consists of signs.
_FORMULA_PATTERN = re.compile(r"(?![+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?%?\Z|[+-]+\Z)\s*[=+\-@]")
_NEEDS_QUOTES_PATTERN = re.compile('[",;\t\r\n]')
_MAX_CELLS_PER_CHUNK = 50_000


def write_csv(table: pd.DataFrame, target: str | PathLike[str] | TextIO, *, index: bool = False) -> None:
    """Write a table as CSV that is safe to open in a spreadsheet.

    Text that a spreadsheet would evaluate as a formula, such as ``=1+1`` or ``@SUM(A1)``, gets a leading apostrophe,
    in the header as well as in the cells. Floats keep every digit, and missing values are empty cells.

    Parameters
    ----------
    table : pandas.DataFrame
        The table to write. It is not modified.
    target : str, path or text stream
        The output file, or an open text stream such as ``sys.stdout``. An existing file is replaced atomically.
        A file is encoded as UTF-8, with the byte-order mark that Excel needs if it has any non-ASCII character.
    index : bool, default=False
        Whether to write the index as the leading columns. Set it for tables whose index holds the labels, such as
        that of ``model.inputs()``.

    See Also
    --------
    write_effects : Write a model's effects as CSV, Markdown, LaTeX or Word.

    Examples
    --------
    >>> import sys
    >>> import pandas as pd
    >>> from potentia.export import write_csv
    >>> table = pd.DataFrame({"input": ["age", "=1+1"], "effect": [0.25, None]})
    >>> write_csv(table, sys.stdout)
    input,effect
    age,0.25
    '=1+1,
    """
    if index:
        table = table.reset_index(allow_duplicates=True)
    header = [_escape_cell(name) for name in table.columns]
    columns = [_prepare_column(column) for _, column in table.items()]
    chunks = _iter_chunks(header, columns, len(table))
    if not isinstance(target, str | PathLike):
        target.writelines(chunks)
        return

    # Excel needs the byte-order mark to read UTF-8. An ASCII file gets none, because some parsers mishandle it.
    text_cells = chain(header, *(column for column in columns if column.dtype == object))
    encoding = "utf-8" if all(cell.isascii() for cell in text_cells) else "utf-8-sig"
    with write_atomically(target) as temporary_path, temporary_path.open("w", encoding=encoding, newline="") as file:
        file.writelines(chunks)


def _prepare_column(column: pd.Series) -> NDArray:
    """Return a float column as float64, and any other as escaped cells. Each distinct value is escaped once."""
    if column.dtype.kind == "f":
        return column.to_numpy(np.float64, na_value=np.nan)
    codes, distinct_values = pd.factorize(column)
    # A missing value has the code -1, which selects the final empty cell.
    distinct_cells = np.array([*map(_escape_cell, distinct_values), ""], dtype=object)
    return distinct_cells[codes]


def _escape_cell(value: object) -> str:
    text = str(value)
    if _FORMULA_PATTERN.match(text):
        text = f"'{text}"
    if _NEEDS_QUOTES_PATTERN.search(text):
        text = '"' + text.replace('"', '""') + '"'
    return text


def _iter_chunks(header: list[str], columns: list[NDArray], row_count: int) -> Iterator[str]:
    """Yield the file's text in chunks of whole lines.

    Joining escaped cells takes about half the time of `DataFrame.to_csv`, which inspects every cell.
    """
    yield ",".join(header) + "\n"
    rows_per_chunk = max(_MAX_CELLS_PER_CHUNK // max(len(columns), 1), 1)
    for start in range(0, row_count, rows_per_chunk):
        cells_by_column = (_format_cells(column[start : start + rows_per_chunk]) for column in columns)
        lines = map(",".join, zip(*cells_by_column, strict=True))
        # Parsers skip a blank line, which would shift the rows after it.
        yield "\n".join([line or '""' for line in lines]) + "\n"


def _format_cells(values: NDArray) -> list[str]:
    """Return the cells of a slice of what `_prepare_column` returned."""
    if values.dtype == object:
        return values.tolist()
    cells = list(map(repr, values.tolist()))
    for index in np.flatnonzero(np.isnan(values)).tolist():
        cells[index] = ""
    return cells
