"""A table for a paper, as formatted cells that the text, HTML, Markdown, LaTeX and Word writers lay out."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from string import ascii_lowercase

# A parenthesis such as "(95% CI)" counts as one word.
_HEADING_WORD_PATTERN = re.compile(r"\([^()]{1,12}\)|\S+")
_MIN_HEADING_WIDTH = 10  # In characters.


@dataclass(frozen=True)
class PaperRow:
    label: str
    cells: Mapping[str, str]  # By column key. An absent cell is blank.
    depth: int = 0  # The level of indentation.
    footnotes: tuple[str, ...] = ()

    @property
    def is_heading(self) -> bool:
        """Whether the row has only a label, which may then extend over the other columns."""
        return not any(self.cells.values())


@dataclass(frozen=True)
class PaperTable:
    caption: str
    label_heading: str
    headings: Mapping[str, str]  # By column key, from left to right.
    rows: tuple[PaperRow, ...]
    footer_rows: tuple[PaperRow, ...] = ()  # The sample sizes and the fixed effects, below a horizontal rule.
    note: str = ""

    @property
    def all_rows(self) -> tuple[PaperRow, ...]:
        return *self.rows, *self.footer_rows

    @cached_property
    def footnotes(self) -> dict[str, str]:
        """The text of each footnote, by its letter, in order of first use."""
        texts = dict.fromkeys(text for row in self.rows for text in row.footnotes)
        return dict(zip(ascii_lowercase, texts, strict=False))

    def get_cells(self, row: PaperRow) -> list[str]:
        return [row.cells.get(key, "") for key in self.headings]

    def get_marks(self, row: PaperRow) -> str:
        """Return the letters of the row's footnotes, such as "a,c"."""
        return ",".join(letter for letter, text in self.footnotes.items() if text in row.footnotes)

    def iter_columns(self) -> Iterator[tuple[list[str], list[str]]]:
        """Yield each column's heading, as lines that are about as wide as its cells, and its cells."""
        for key, heading in self.headings.items():
            cells = [row.cells.get(key, "") for row in self.all_rows]
            yield _wrap_heading(heading, max(_MIN_HEADING_WIDTH, *map(len, cells))), cells


def select_filled_columns(headings: Mapping[str, str], rows: Sequence[PaperRow]) -> dict[str, str]:
    """Return the `headings` of the columns in which any of `rows` has text."""
    return {key: heading for key, heading in headings.items() if any(row.cells.get(key) for row in rows)}


def _wrap_heading(heading: str, width: int) -> list[str]:
    lines: list[str] = []
    for word in _HEADING_WORD_PATTERN.findall(heading):
        if lines and len(f"{lines[-1]} {word}") <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines or [""]
