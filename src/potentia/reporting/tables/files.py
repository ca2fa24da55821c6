"""The writing of tables for a paper, in the format that a file's suffix selects."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from potentia.errors import InputError
from potentia.io.atomic_write import write_atomically
from potentia.reporting.tables.latex import render_latex
from potentia.reporting.tables.markdown import render_markdown
from potentia.reporting.tables.paper_table import PaperTable

PAPER_SUFFIXES = (".md", ".tex", ".docx")


def write_paper_tables(tables: Sequence[PaperTable], path: str | PathLike[str]) -> None:
    """Write `tables` atomically to one Markdown, LaTeX or Word file."""
    suffix = Path(path).suffix.lower()
    if suffix not in PAPER_SUFFIXES:
        raise InputError(f"Cannot infer the format of `path` {str(path)!r}. Use the suffix .md, .tex or .docx.")
    with write_atomically(path) as temporary_path:
        if suffix == ".md":
            temporary_path.write_text(render_markdown(tables), encoding="utf-8")
        elif suffix == ".tex":
            temporary_path.write_text(render_latex(tables), encoding="utf-8")
        else:
            from potentia.reporting.tables.word import write_docx  # python-docx is slow to import.

            write_docx(tables, temporary_path)
