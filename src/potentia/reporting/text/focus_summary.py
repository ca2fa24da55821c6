"""The plain-text summary of an analysis of one input."""

from potentia.reporting.focus_view import FocusView
from potentia.reporting.tables.analysis_table import build_focus_tables
from potentia.reporting.tables.row_effects import build_row_effects_table, describe_row_effects
from potentia.reporting.text import focus_statements
from potentia.reporting.text.layout import (
    INDENT,
    Summary,
    format_list_section,
    format_paper_table,
    join_paragraphs,
    wrap_text,
)
from potentia.reporting.text.statements import describe_task
from potentia.reporting.text.summary import format_preprocessing_section

_MAX_TABLE_ROWS = 40


def render_focus_summary(focus: FocusView) -> Summary:
    """Render the analysis of one input as plain text."""
    header = wrap_text(f"Question: {focus_statements.describe_question(focus)}.")
    header += wrap_text(f"Modelled: {describe_task(focus.overview)}.")
    answers = [*focus_statements.describe_effects(focus), *focus_statements.describe_subgroups(focus)]
    paragraphs = [header, format_list_section("Warnings", focus.warnings), format_list_section("Answer", answers)]

    paragraphs += [format_paper_table(table, _MAX_TABLE_ROWS) for table in build_focus_tables(focus)]

    paragraphs.append(format_list_section("Predicted effects for each row", describe_row_effects(focus)))
    if row_effects_table := build_row_effects_table(focus):
        paragraphs.append(format_paper_table(row_effects_table, _MAX_TABLE_ROWS))

    balance = focus_statements.describe_balance(focus)
    if balance:
        paragraphs.append(["Balance", *wrap_text(balance, INDENT)])

    paragraphs += [
        format_list_section("Assumptions of a causal interpretation", focus_statements.describe_assumptions(focus)),
        format_list_section("Sensitivity to unmeasured confounding", focus_statements.describe_sensitivity(focus)),
        format_preprocessing_section(focus.overview),
    ]
    return join_paragraphs(paragraphs)
