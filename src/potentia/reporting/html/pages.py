"""A model's HTML report, the report on one input, and the notebook display."""

from os import PathLike

from potentia.reporting import terminology
from potentia.reporting.estimands import get_wording
from potentia.reporting.focus_view import FocusView
from potentia.reporting.html.forest_axis import ForestAxis
from potentia.reporting.html.rendering import render_template, write_page
from potentia.reporting.html.report_tables import build_column_rows, build_report_tables
from potentia.reporting.tables.analysis_table import build_focus_tables
from potentia.reporting.tables.row_effects import build_row_effects_table, describe_row_effects
from potentia.reporting.text import focus_statements
from potentia.reporting.text.digest import build_digest
from potentia.reporting.text.methods import build_focus_methods_section, build_methods_section
from potentia.reporting.text.statements import describe_task
from potentia.reporting.views import FindingsView, ModelOverview, RuleTables

# These limits count the rows of the effect tables of all classes.
_MAX_REPORT_ROWS = 1400  # With the next, it keeps the report under one megabyte.
_MAX_REPORT_RATIO_ROWS = 400
_MAX_NOTEBOOK_ROWS = 40


def write_report(view: FindingsView, path: str | PathLike[str], rule_tables: RuleTables | None = None) -> None:
    """Write a model's report. With `rule_tables`, it starts with the weights and their history by layer."""
    # matplotlib is slow to import, and `render_notebook` does not need it.
    from potentia.reporting.html.figures import render_report_figures
    from potentia.reporting.html.network_sections import (
        build_prototype_section,
        render_first_layer_charts,
        render_layer_history_charts,
    )

    rule_charts = None
    if rule_tables is not None:
        layer_count = len(view.run.hidden_layer_sizes) + 1
        rule_charts = {
            "first_layer": render_first_layer_charts(
                rule_tables.first_layer, rule_tables.joint_prototypes, layer_count
            ),
            "layer_histories": render_layer_history_charts(rule_tables.layer_history),
        }
    digest = build_digest(view, _MAX_REPORT_ROWS)
    outcomes = [table.outcome for table in digest.effect_tables]
    write_page(
        path,
        "reporting/html/templates/report.html",
        view=view,
        digest=digest,
        estimand_description=get_wording(view).describe_meaning(view.target),
        regression_name=terminology.get_regression_name(view),
        tables=build_report_tables(view, outcomes, _MAX_REPORT_RATIO_ROWS),
        column_rows=build_column_rows(view),
        figures=render_report_figures(view),
        prototype=build_prototype_section(view.prototype, view.member_prototypes, view.fidelity),
        rule_charts=rule_charts,
        methods=build_methods_section(view),
        build_axis=ForestAxis.from_table,
    )


def write_focus_report(focus: FocusView, path: str | PathLike[str]) -> None:
    """Write the report on an analysis of one input."""
    from potentia.reporting.html.figures import render_focus_figures

    table, *subgroup_tables = build_focus_tables(focus)
    write_page(
        path,
        "reporting/html/templates/focus.html",
        focus=focus,
        statements=focus_statements,
        subject=terminology.get_subject_name(focus.overview),
        task=describe_task(focus.overview),
        table=table,
        subgroup_tables=subgroup_tables,
        row_effects_table=build_row_effects_table(focus),
        row_effects_sentences=describe_row_effects(focus),
        figures=render_focus_figures(focus),
        column_rows=build_column_rows(focus.overview),
        methods=build_focus_methods_section(focus),
    )


def render_notebook(overview: ModelOverview, view: FindingsView | None) -> str:
    """Return the HTML that a notebook displays for a model. `view` is None if the model has no findings."""
    digest = None if view is None else build_digest(view, _MAX_NOTEBOOK_ROWS, prefer_ratios=True)
    return render_template(
        "reporting/html/templates/notebook.html",
        overview=overview,
        digest=digest,
        subject=terminology.get_subject_name(overview),
        task=describe_task(overview),
        build_axis=ForestAxis.from_table,
    )
