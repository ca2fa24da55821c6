"""The Word writer. Its tables have only horizontal rules, as in journals."""

from collections.abc import Sequence
from pathlib import Path

import docx
import numpy as np
from docx.document import Document
from docx.enum.table import WD_CELL_VERTICAL_ALIGNMENT
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches, Length, Pt
from docx.table import _Cell, _Row
from docx.text.paragraph import Paragraph
from docx.text.run import Run

from potentia.reporting.formatting import escape_control_characters
from potentia.reporting.tables.paper_table import PaperTable

_PAGE_MARGIN = Inches(1)
_TEXT_WIDTH = Inches(6.5)
_MIN_LABEL_WIDTH = Inches(1.5)
_FONT_NAME = "Times New Roman"
_FONT_SIZE = Pt(9.5)
_CAPTION_FONT_SIZE = Pt(11)
_CELL_PADDING = Pt(12)
_INDENT = Pt(9)
_CHARACTER_WIDTH = Pt(4.9)  # That of a digit or of an average bold letter.
_MAX_CHARACTER_WIDTH = Pt(6.2)  # The same in the wider fonts that may substitute for it.
_MAX_UNSPLIT_ROWS = 36  # A longer table may run over a page.


def write_docx(tables: Sequence[PaperTable], path: Path) -> None:
    """Write `tables` as a Word document, each between its caption and its note."""
    document = docx.Document()
    document.core_properties.author = ""
    document.core_properties.comments = ""
    document.sections[0].left_margin = _PAGE_MARGIN
    document.sections[0].right_margin = _PAGE_MARGIN
    style = document.styles["Normal"]
    style.font.name = _FONT_NAME
    style.font.size = _FONT_SIZE
    style.paragraph_format.space_before = Pt(1)
    style.paragraph_format.space_after = Pt(1)
    style.paragraph_format.line_spacing = 1
    for table in tables:
        caption = document.add_paragraph()
        caption_font = _add_text(caption, f"{table.caption}.").font
        caption_font.bold = True
        caption_font.size = _CAPTION_FONT_SIZE
        caption.paragraph_format.keep_with_next = True
        caption.paragraph_format.space_before = Pt(18)
        caption.paragraph_format.space_after = Pt(6)
        _add_table(document, table)
        note = document.add_paragraph()
        note.paragraph_format.space_before = Pt(4)
        _add_text(note, table.note)
        for letter, text in table.footnotes.items():
            footnote = document.add_paragraph()
            _add_text(footnote, letter).font.superscript = True
            _add_text(footnote, f" {text}")
    document.save(str(path))


def _add_table(document: Document, table: PaperTable) -> None:
    word_table = document.add_table(0, 1 + len(table.headings))
    word_table.autofit = False
    for column, width in zip(word_table.columns, _compute_column_widths(table), strict=True):
        column.width = width

    _fill_header(word_table.add_row(), table)
    for row_number, row in enumerate(table.all_rows, 1):
        cells = word_table.add_row().cells
        if row.is_heading:
            cells = (cells[0].merge(cells[-1]),)
        label = cells[0].paragraphs[0]
        label.paragraph_format.keep_with_next = len(table.all_rows) <= _MAX_UNSPLIT_ROWS
        label.paragraph_format.left_indent = _INDENT * (row.depth + 1)
        label.paragraph_format.first_line_indent = -_INDENT
        _add_text(label, row.label)
        _add_text(label, table.get_marks(row)).font.superscript = True
        for cell, text in zip(cells[1:], table.get_cells(row), strict=False):
            cell.paragraphs[0].alignment = WD_ALIGN_PARAGRAPH.CENTER
            _add_text(cell.paragraphs[0], text)
        if row_number in (len(table.rows), len(table.all_rows)):
            _add_borders(cells, ("bottom",))


def _fill_header(word_row: _Row, table: PaperTable) -> None:
    cells = word_row.cells
    _add_borders(cells, ("top", "bottom"))  # The schema requires a cell's borders before its alignment.
    _add_text(cells[0].paragraphs[0], table.label_heading).bold = True
    for cell, (lines, _) in zip(cells[1:], table.iter_columns(), strict=True):
        paragraph = cell.paragraphs[0]
        paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER
        _add_text(paragraph, *lines).bold = True
    for cell in cells:
        cell.paragraphs[0].paragraph_format.keep_with_next = True
        cell.vertical_alignment = WD_CELL_VERTICAL_ALIGNMENT.BOTTOM
    word_row._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))  # Repeats the header on each page.


def _add_text(paragraph: Paragraph, *lines: str) -> Run:
    return paragraph.add_run("\n".join(map(escape_control_characters, lines)))


def _compute_column_widths(table: PaperTable) -> list[Length]:
    """Return the width of the label column, followed by those of the cells' columns.

    The cells get the width of their text as far as the page allows, and the labels get the remainder. Columns that
    can wrap between words shrink first, so that no number is split over two lines. Any spare width is shared equally.
    """
    columns = [[*lines, *cells] for lines, cells in table.iter_columns()]
    wrapped_widths = np.array(
        [_estimate_max_width(" ".join(column).split(), _MAX_CHARACTER_WIDTH) for column in columns]
    )
    extra_widths = np.maximum([_estimate_max_width(column) for column in columns] - wrapped_widths, 0)
    available_width = _TEXT_WIDTH - _MIN_LABEL_WIDTH
    extra_fraction = np.clip((available_width - wrapped_widths.sum()) / max(extra_widths.sum(), 1), 0, 1)
    widths = wrapped_widths + extra_fraction * extra_widths
    widths *= min(1, available_width / widths.sum())

    labels = [table.label_heading, *(row.label for row in table.all_rows if not row.is_heading)]
    remaining_width = _TEXT_WIDTH - widths.sum() - max(_estimate_max_width(labels), _MIN_LABEL_WIDTH)
    widths += max(remaining_width, 0) / (len(widths) + 1)
    cell_widths = [Length(round(width)) for width in widths]
    return [Length(_TEXT_WIDTH - sum(cell_widths)), *cell_widths]


def _estimate_max_width(texts: Sequence[str], character_width: int = _CHARACTER_WIDTH) -> int:
    return max(map(len, texts), default=0) * character_width + _CELL_PADDING


def _add_borders(cells: Sequence[_Cell], sides: Sequence[str]) -> None:
    """Add the XML of cell borders, for which python-docx has no API."""
    for cell in cells:
        borders = OxmlElement("w:tcBorders")
        borders.extend([OxmlElement(f"w:{side}", {qn("w:val"): "single", qn("w:sz"): "6"}) for side in sides])
        cell._tc.get_or_add_tcPr().append(borders)
