"""The plain-text summary of a fitted model."""

from collections import defaultdict
from collections.abc import Iterator

from rich.cells import cell_len

from potentia.diagnostics.phrases import format_count
from potentia.inference.config import FDR_LEVEL
from potentia.reporting import terminology
from potentia.reporting.formatting import (
    choose_weight_decimals,
    escape_control_characters,
    format_number,
    join_names,
)
from potentia.reporting.tables.effect_table import PATTERN_NAMES, EffectRow, EffectTable
from potentia.reporting.text.digest import Digest, build_digest
from potentia.reporting.text.layout import (
    INDENT,
    LINE_WIDTH,
    Summary,
    align_columns,
    format_bullets,
    format_labeled_row,
    format_list_section,
    format_table,
    join_paragraphs,
    wrap_text,
)
from potentia.reporting.views import NOT_ESTABLISHED, NOT_TESTED, FindingsView, ModelOverview

_MAX_EFFECT_ROWS = 64
_MAX_COLUMN_NOTES = 9
_MAX_PROTOTYPE_WEIGHTS = 6
_MIN_LABEL_WIDTH = 12


def render_summary(view: FindingsView) -> Summary:
    """Render a model's findings as plain text."""
    digest = build_digest(view, _MAX_EFFECT_ROWS, prefer_ratios=True)
    paragraphs = [
        wrap_text(f"Modelled: {digest.task}. {digest.constraints}".strip()),
        format_list_section("Warnings", view.warnings),
        _format_findings_section(digest),
    ]
    for table in digest.score_tables:
        paragraphs.append([table.title, *format_table(table.rows), *wrap_text(table.note, INDENT)])
    paragraphs += _iter_effect_paragraphs(view, digest)
    paragraphs += [_format_prototype_section(view), format_preprocessing_section(view)]
    return join_paragraphs(paragraphs)


def format_preprocessing_section(overview: ModelOverview) -> list[str]:
    """Return the notes on the table and on its columns. Columns with the same note share an item."""
    names_by_note = defaultdict(list)
    for name, note in overview.column_notes.items():
        if note:
            names_by_note[note].append(name)
    items = [f"{join_names(names)}: {note}" for note, names in names_by_note.items()]
    if len(items) > _MAX_COLUMN_NOTES:
        shown_count = _MAX_COLUMN_NOTES - 1
        omitted_name_lists = list(names_by_note.values())[shown_count:]
        omitted_count = sum(map(len, omitted_name_lists))
        items[shown_count:] = [f"The report has notes on {format_count(omitted_count, 'more column')}."]
    return format_list_section("Data preparation", [*overview.notes, *items])


def _format_findings_section(digest: Digest) -> list[str]:
    finding_lines = wrap_text(digest.significant_inputs, INDENT)
    if digest.statements:
        finding_lines += format_bullets([f"{statement.subject}: {statement.text}" for statement in digest.statements])
        finding_lines += wrap_text(digest.causality_caveat, INDENT)
    skill_lines = wrap_text(digest.skill, INDENT)
    if digest.show_skill_first:
        return ["Findings", *skill_lines, *finding_lines]
    return ["Findings", *finding_lines, *skill_lines]


def _iter_effect_paragraphs(view: FindingsView, digest: Digest) -> Iterator[list[str]]:
    """Yield the effect tables, and then the paragraph that explains their columns."""
    for table in digest.effect_tables:
        yield [*wrap_text(table.title), *_format_effect_table(table)]
    if digest.omitted_outcomes:
        yield wrap_text(f"The effects table has the other classes too: {join_names(digest.omitted_outcomes)}.")
    regression_name = terminology.get_regression_name(view)
    regression_note = f"Regression is the same contrast by {regression_name}."
    if all(table.equals_regression for table in digest.effect_tables):
        regression_note = f"The estimates and intervals equal those of {regression_name}."
    yield wrap_text(
        f"{regression_note} Each p tests the estimate beside it, unadjusted. An input is significant if the joint test "
        f"of its terms passes a false discovery rate of {FDR_LEVEL:.0%}."
    )


def _format_prototype_section(view: FindingsView) -> list[str]:
    """Return the largest collective weights, which describe the networks and are not tests."""
    weights = view.prototype["weight"]
    decimals = choose_weight_decimals(weights.abs().max())
    fixed_effect_prefixes = tuple(f"{name} = " for name in view.fixed_effects)
    rows = []
    for key, weight in weights.sort_values(key=abs, ascending=False, kind="stable").items():
        label = f"{key[1]} (class {key[0]})" if isinstance(key, tuple) else str(key)
        if not label.startswith(fixed_effect_prefixes):
            rows.append((label, format_number(weight, signed=True, decimals=decimals)))
        if len(rows) == _MAX_PROTOTYPE_WEIGHTS:
            break
    if not rows:
        return []
    note = (
        f"In {terminology.get_weight_unit(view)} per standard deviation of the input, with a level set against all "
        f"others. This linear prototype reproduces {view.fidelity:.0%} of the variance of the networks' output."
    )
    return ["Largest collective connection weights of the networks", *format_table(rows), *wrap_text(note, INDENT)]


def _align_effect_cells(table: EffectTable) -> list[str]:
    """Return the aligned headings, and then the aligned cells of each row."""
    quantity, *other_headings = table.headings
    headings = ("Ratio" if table.is_ratio else quantity, *other_headings)
    rows = [headings, *map(table.format_cells, table.rows)]
    if table.equals_regression:
        return align_columns([cells[:-1] for cells in rows])
    aligned_rows = align_columns(rows)
    if len(aligned_rows[0]) <= LINE_WIDTH - _MIN_LABEL_WIDTH:
        return aligned_rows
    # Long numbers leave no room for the regression's interval.
    return align_columns([(*cells[:-1], cells[-1].partition(" (")[0]) for cells in rows])


def _format_effect_table(table: EffectTable) -> list[str]:
    # The columns are aligned over the whole table. The loop below consumes its rows in order.
    aligned_rows = iter(_align_effect_cells(table))
    aligned_headings = next(aligned_rows)
    label_width = LINE_WIDTH - len(aligned_headings)
    lines = [*format_labeled_row("Input", aligned_headings, label_width), "-" * LINE_WIDTH]

    significant_block_count = sum(block.is_significant_alone_or_in_set for block in table.blocks)
    for block_index, block in enumerate(table.blocks):
        if block_index == significant_block_count:  # The significant blocks come first.
            if len(lines) > 2:  # No blank line directly under the header.
                lines.append("")
            is_tested = any(other.rows[0].pattern != PATTERN_NAMES[NOT_TESTED] for other in table.blocks[block_index:])
            lines.append("Not significant" if is_tested else "Not tested")
        for row in block.rows:
            lines += _format_effect_row(row, next(aligned_rows), label_width)
    if table.omitted_input_count:
        lines += wrap_text(f"The effects table has {format_count(table.omitted_input_count, 'more input')}.")
    return lines


def _format_effect_row(row: EffectRow, aligned_cells: str, label_width: int) -> list[str]:
    """Return the row's lines. If its label is wider than `label_width`, the name stands above the contrast."""
    name = escape_control_characters(row.name)
    contrast = escape_control_characters(row.contrast)
    if not name:
        return format_labeled_row(INDENT + contrast, aligned_cells, label_width)
    pattern_suffix = "" if row.pattern == PATTERN_NAMES[NOT_ESTABLISHED] else f": {row.pattern}"
    label = escape_control_characters(row.label) + pattern_suffix
    if contrast and cell_len(label) > label_width:
        name_lines = wrap_text(name + pattern_suffix, subsequent_indent=2 * INDENT)
        return name_lines + format_labeled_row(INDENT + contrast, aligned_cells, label_width)
    return format_labeled_row(label, aligned_cells, label_width)
