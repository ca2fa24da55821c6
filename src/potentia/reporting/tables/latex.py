"""The LaTeX writer. Its output compiles whatever characters the names contain."""

import re
import unicodedata
from collections.abc import Sequence

from potentia.reporting.formatting import MINUS, escape_control_characters
from potentia.reporting.tables.paper_table import PaperRow, PaperTable

PREAMBLE = r"""% Needs \usepackage{booktabs}, and \usepackage{longtable} if a table runs over a page.
% A letter that this engine cannot set shows as its code point. LuaLaTeX and XeLaTeX set any that the font has.
\providecommand{\potentialetter}[2]{\ifdefined\Umathchar#1\else
  \ifcsname u8:\detokenize{#1}\endcsname#1\else[U+#2]\fi\fi}
"""

_MAX_LINES_PER_PAGE = 36
_MAX_UNBROKEN_WORD_LENGTH = 11  # Text with a longer word may break at its underscores.
_MIN_LABEL_LENGTH = 24  # The characters that a row label should have before it wraps.
_MIN_LABEL_WIDTH_FRACTION = 0.12
_MAX_SPANNING_LENGTH = 60  # A longer heading row wraps in the column of the labels.
_INDENT_LENGTH = 2  # The characters of one level of indentation.
#: The characters that fill a line of the article class, from the largest font to the smallest.
_LINE_LENGTH_BY_FONT_SIZE = {r"\footnotesize": 76, r"\scriptsize": 85, r"\fontsize{6}{7}\selectfont": 91, r"\tiny": 97}

_GREEK_LETTERS = "αβγδεζηθικλμνξπρστυφχψω"
_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon "
    "phi chi psi omega"
)
_ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    # Braces stop these from combining with the preceding token.
    **{character: f"{{{character}}}" for character in "[]*'"},
    **{letter: rf"$\{name}$" for letter, name in zip(_GREEK_LETTERS, _GREEK_NAMES.split(), strict=True)},
    # LaTeX's default font encoding lacks these.
    **{character: rf"{{\fontencoding{{T1}}\selectfont {character}}}" for character in '"«»‹›‚„ÐðÞþĐđŊŋĄąĘęĮįŲųǪǫ˛'},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    "|": r"\textbar{}",
    "<": "$<$",
    ">": "$>$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "∞": r"$\infty$",
    "–": r"\textendash{}",
    MINUS: "$-$",
}


def render_latex(tables: Sequence[PaperTable]) -> str:
    """Return LaTeX source for `tables`, to be included in a document."""
    return PREAMBLE + "\n".join(map(_render_table, tables))


def escape_latex(text: str) -> str:
    """Return LaTeX source that typesets `text` literally."""
    normalized = unicodedata.normalize("NFC", escape_control_characters(text))
    escaped = "".join(map(_escape_character, normalized))
    escaped = re.sub("-(?=-)", "-{}", escaped)  # Two hyphens would become a dash.
    if any(len(word) > _MAX_UNBROKEN_WORD_LENGTH for word in text.split(" ")):
        escaped = escaped.replace(r"\_", r"\_\allowbreak{}")
    return escaped


def _render_table(table: PaperTable) -> str:
    """Render a `table` float if the rows fit on a page, and otherwise a `longtable`."""
    font_size, label_width = _choose_layout(table)
    style = font_size + r"\setlength{\tabcolsep}{3pt}"
    alignments = "c" * len(table.headings)
    column_spec = rf"{{@{{\extracolsep{{\fill}}}}p{{{label_width:.2f}\linewidth}}{alignments}@{{}}}}"
    caption = rf"\caption{{{escape_latex(table.caption)}.}}"
    footnotes = [rf"\textsuperscript{{{letter}}}\,{escape_latex(text)}" for letter, text in table.footnotes.items()]
    note_text = "\\par\n".join([escape_latex(table.note), *footnotes])
    note = rf"\par\smallskip\noindent\parbox{{\linewidth}}{{\raggedright {note_text}}}"

    header = [r"\toprule", _render_header(table), r"\midrule"]
    body = [_render_row(table, row) for row in table.rows]
    if table.footer_rows:
        body.append(r"\midrule")
        body += [_render_row(table, row) for row in table.footer_rows]

    if len(body) <= _MAX_LINES_PER_PAGE:
        opening = [
            r"\begin{table}[htbp]",
            r"\centering" + style,
            caption + r"\smallskip",
            r"\begin{tabular*}{\linewidth}" + column_spec,
            *header,
        ]
        closing = [r"\end{tabular*}", note, r"\end{table}"]
    else:
        opening = [
            r"\begingroup" + style + r"\setlength{\LTleft}{0pt}\setlength{\LTright}{0pt}",
            r"\begin{longtable}" + column_spec,
            caption + r"\\",
            *header,
            r"\endfirsthead",
            *header,
            r"\endhead",
        ]
        closing = [r"\end{longtable}", note, r"\par\endgroup"]
    return "\n".join([*opening, *body, r"\bottomrule", *closing, ""])


def _choose_layout(table: PaperTable) -> tuple[str, float]:
    """Return the largest font size at which the table fits, and the label column's fraction of the line width."""
    # All lengths are in characters.
    cells_length = sum(max(map(_measure_text, [*lines, *cells])) + 1 for lines, cells in table.iter_columns()) - 4
    rows = [row for row in table.all_rows if not _is_spanning(row)]
    label_lengths = [len(row.label) + len(table.get_marks(row)) + _INDENT_LENGTH * row.depth for row in rows]
    label_length = max([len(table.label_heading), *label_lengths])
    required_length = cells_length + min(label_length, _MIN_LABEL_LENGTH)
    font_size = next(
        (size for size, length in _LINE_LENGTH_BY_FONT_SIZE.items() if required_length <= length), r"\tiny"
    )

    line_length = _LINE_LENGTH_BY_FONT_SIZE[font_size]
    available_fraction = 0.98 - cells_length / line_length
    preferred_fraction = 1.2 * label_length / line_length
    return font_size, max(min(available_fraction, preferred_fraction), _MIN_LABEL_WIDTH_FRACTION)


def _measure_text(text: str) -> float:
    """Return the width of a cell in characters. A minus sign is half as wide again as a digit."""
    return len(text) + text.count(MINUS) / 2


def _is_spanning(row: PaperRow) -> bool:
    return row.is_heading and len(row.label) <= _MAX_SPANNING_LENGTH


def _escape_character(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    if ord(character) <= 0xFF:  # Every engine can set the rest of Latin-1.
        return character
    return rf"\protect\potentialetter{{{character}}}{{{ord(character):04X}}}"


def _render_header(table: PaperTable) -> str:
    cells = [rf"\raggedright {escape_latex(table.label_heading)}"]
    for lines, _ in table.iter_columns():
        text = r"\\".join(map(escape_latex, lines))
        cells.append(rf"\begin{{tabular}}[b]{{@{{}}c@{{}}}}{text}\end{{tabular}}" if len(lines) > 1 else text)
    return " & ".join(cells) + r" \\"


def _render_row(table: PaperTable, row: PaperRow) -> str:
    label = escape_latex(row.label)
    if marks := table.get_marks(row):
        label += rf"\textsuperscript{{{marks}}}"
    if _is_spanning(row):
        label = rf"\rlap{{{label}}}"
    indent = rf"\leftskip{row.depth}em" if row.depth else ""
    label = rf"\raggedright{indent}\hangindent1em\leavevmode {label}"
    return " & ".join([label, *map(escape_latex, table.get_cells(row))]) + r" \\"
