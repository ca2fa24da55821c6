"""The Markdown writer."""

import html
import re
from collections.abc import Sequence

from potentia.reporting.formatting import escape_control_characters
from potentia.reporting.tables.paper_table import PaperRow, PaperTable

# An underscore between letters or digits is not markup and is common in names, so it is not matched.
_MARKUP_PATTERN = re.compile(r"[\\`*\[\]|$~^@#]|(?<![^\W_])_|_(?![^\W_])")


def render_markdown(tables: Sequence[PaperTable]) -> str:
    """Return `tables` as pipe tables, each between its caption and its notes."""
    return "\n".join(map(_render_table, tables))


def escape_markdown(text: str) -> str:
    """Return Markdown source that displays `text` literally."""
    escaped = _MARKUP_PATTERN.sub(r"\\\g<0>", escape_control_characters(text))
    return html.escape(escaped, quote=False)


def _render_table(table: PaperTable) -> str:
    header = [escape_markdown(heading) for heading in (table.label_heading, *table.headings.values())]
    rows = [header, [":--", *["--:"] * len(table.headings)]]
    for row in table.all_rows:
        rows.append([_render_label(table, row), *map(escape_markdown, table.get_cells(row))])
    body = "\n".join(f"| {' | '.join(cells)} |" for cells in rows)
    footnotes = [f"<sup>{letter}</sup> {escape_markdown(text)}" for letter, text in table.footnotes.items()]
    return "\n\n".join([f"{escape_markdown(table.caption)}.", body, escape_markdown(table.note), *footnotes]) + "\n"


def _render_label(table: PaperTable, row: PaperRow) -> str:
    label = "&emsp;" * row.depth + escape_markdown(row.label)
    marks = table.get_marks(row)
    return f"{label}<sup>{marks}</sup>" if marks else label
