"""Layout of plain text, 80 columns wide. A paragraph is a list of lines, and widths are in terminal columns."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich.cells import cell_len, chop_cells

from potentia.reporting.formatting import MINUS, escape_control_characters
from potentia.reporting.tables.paper_table import PaperTable

LINE_WIDTH = 80
INDENT = "  "
_COLUMN_SEPARATOR = "  "
# A legacy console or a redirected stream on Windows cannot encode these characters of `format_number`.
_ASCII_REPLACEMENTS = str.maketrans({MINUS: "-", "∞": "inf"})


class Summary(str):
    """A string that the REPL and notebooks display without quotes or escapes."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


def join_paragraphs(paragraphs: Iterable[Sequence[str]]) -> Summary:
    """Join the paragraphs that are not empty, with a blank line between them."""
    text = "\n\n".join("\n".join(lines) for lines in paragraphs if lines)
    return Summary(text.translate(_ASCII_REPLACEMENTS))


def format_list_section(heading: str, items: Sequence[str]) -> list[str]:
    """Return `heading` above a bulleted list, or no lines if `items` is empty."""
    if not items:
        return []
    return [heading, *format_bullets(items)]


def format_bullets(items: Sequence[str]) -> list[str]:
    return [line for item in items for line in wrap_text(item, INDENT + "- ", 2 * INDENT)]


def format_table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return an indented table. The first cell of each row is its label, and the others are right-aligned."""
    labels = [INDENT + escape_control_characters(row[0]) for row in rows]
    aligned_rows = align_columns([row[1:] for row in rows])
    available_width = max(LINE_WIDTH - cell_len(aligned_rows[0]), 0)
    label_width = min(max(map(cell_len, labels)), available_width)
    lines = []
    for label, aligned_cells in zip(labels, aligned_rows, strict=True):
        lines += format_labeled_row(label, aligned_cells, label_width)
    return lines


def format_paper_table(table: PaperTable, max_rows: int) -> list[str]:
    """Return the caption, at most `max_rows` rows and the footnotes of `table`."""
    heading_lines = [list(map(escape_control_characters, lines)) for lines, _ in table.iter_columns()]
    line_count = max(map(len, heading_lines))
    padded_headings = [[""] * (line_count - len(lines)) + lines for lines in heading_lines]
    rows = [("", *cells) for cells in zip(*padded_headings, strict=True)]
    for row in table.rows[:max_rows]:
        marks = table.get_marks(row)
        label = f"{row.label} [{marks}]" if marks else row.label
        rows.append((INDENT * row.depth + label, *table.get_cells(row)))
    lines = [*wrap_text(table.caption), *format_table(rows)]
    if len(table.rows) > max_rows:
        lines.append(f"The report has {len(table.rows) - max_rows:,} more lines.")
    for letter, text in table.footnotes.items():
        lines += wrap_text(f"[{letter}] {text}", INDENT)
    return lines


def align_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return each row as one string of right-aligned cells. All strings have the same width."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    return [
        "".join(
            _COLUMN_SEPARATOR + " " * (width - cell_len(cell)) + cell for cell, width in zip(row, widths, strict=True)
        )
        for row in rows
    ]


def format_labeled_row(label: str, aligned_cells: str, label_width: int) -> list[str]:
    """Return `label` and `aligned_cells` on one line. A label wider than `label_width` stands above the cells."""
    if cell_len(label) <= label_width:
        padding = " " * (label_width - cell_len(label))
        return [(label + padding + aligned_cells).rstrip()]
    indent = next(prefix for prefix in (2 * INDENT, INDENT, "") if label.startswith(prefix))
    lines = wrap_text(label.removeprefix(indent), indent, indent + 2 * INDENT)
    if aligned_cells.strip():
        lines.append((" " * label_width + aligned_cells).rstrip())
    return lines


def wrap_text(text: str, initial_indent: str = "", subsequent_indent: str | None = None) -> list[str]:
    """Wrap `text` to `LINE_WIDTH`. `subsequent_indent` defaults to `initial_indent`.

    `textwrap.wrap` is not used because it counts an East Asian wide character as one column.
    """
    if subsequent_indent is None:
        subsequent_indent = initial_indent
    max_word_width = LINE_WIDTH - max(len(initial_indent), len(subsequent_indent))
    lines: list[str] = []
    for word in escape_control_characters(text).split(" "):
        for fragment in chop_cells(word, max_word_width):
            if not lines:
                lines.append(initial_indent + fragment)
            elif cell_len(f"{lines[-1]} {fragment}") <= LINE_WIDTH:
                lines[-1] += f" {fragment}"
            else:
                lines.append(subsequent_indent + fragment)
    return lines or [initial_indent]
