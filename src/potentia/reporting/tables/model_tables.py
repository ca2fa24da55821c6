"""The effects of one model, or of several side by side, as tables for a paper."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from potentia.errors import InputError
from potentia.reporting import terminology
from potentia.reporting.estimands import describe_marginal_effects, get_wording
from potentia.reporting.formatting import (
    format_interval_name,
    format_p_value,
    join_names,
    join_nonempty,
)
from potentia.reporting.tables.design_notes import (
    build_footer_rows,
    describe_design,
    describe_imputation,
    describe_status,
    list_covariates,
)
from potentia.reporting.tables.effect_table import EffectRow, EffectTable, InputBlock, build_effect_tables
from potentia.reporting.tables.estimates import get_counts_heading
from potentia.reporting.tables.paper_table import PaperRow, PaperTable, select_filled_columns
from potentia.reporting.views import FindingsView

_REFERENCE = "Reference"
_NONLINEAR_FOOTNOTE = "The association is significantly nonlinear, and the estimate is its average slope."
_INTERACTION_FOOTNOTE = "The association depends significantly on another variable, and the estimate is an average."
_STAGGERED_FOOTNOTE = (
    "Staggered adoption: the estimate is the average effect on the treated, against a model of the untreated "
    "observations alone. The regression's coefficient can be biased if the effect changes over time."
)


def build_model_tables(view: FindingsView, scale: str, inputs: Sequence[str] | None = None) -> Iterator[PaperTable]:
    """Yield one model's effects, as a table for each outcome. `inputs` selects and orders the rows."""
    names = view.reported_inputs if inputs is None else inputs
    regression_name = terminology.get_regression_name(view)
    for table in _build_unsigned_tables(view, scale, names):
        rows = [row for block in table.blocks for row in _build_block_rows(view, table, block)]
        interval_name = format_interval_name(view.level)
        headings = {
            "counts": get_counts_heading(row.counts for row in table.rows),
            "estimate": f"{table.quantity} ({interval_name})",
            "std_error": "SE",
            "p_value": "p",
            "regression": table.format_regression_heading(regression_name),
        }
        regression_note = f"The last column is from plain {regression_name} with the same variables."
        if table.equals_regression:
            del headings["regression"]
            regression_note = "" if view.is_classical else f"They equal those of plain {regression_name}."
        else:
            del headings["std_error"]  # Two intervals fill the page.
        headings = select_filled_columns(headings, rows)
        sentences = [
            _get_estimand_note([view]),
            regression_note,
            "" if table.is_ratio else describe_marginal_effects(view),
            _describe_adjustment([view], names),
            describe_imputation(view, view.methods),
            describe_design([view]),
            "The p-values are not adjusted for multiple testing.",
            "CI, confidence interval; SE, standard error." if "std_error" in headings else "CI, confidence interval.",
        ]
        yield PaperTable(
            caption=table.title,
            label_heading="Variable",
            headings=headings,
            rows=tuple(rows),
            footer_rows=build_footer_rows({"estimate": view}),
            note=join_nonempty(" ", sentences),
        )


def build_comparison_table(
    views: Mapping[str, FindingsView], scale: str, uncertainty: str | None, inputs: Sequence[str] | None = None
) -> PaperTable:
    """Return a table with a column for each model and outcome. `views` is keyed by the models' names.

    `uncertainty`, "std_error" or "interval", selects what stands under each estimate. None selects intervals if any
    column holds ratios, and otherwise standard errors. `inputs` selects and orders the rows.
    """
    if uncertainty not in (None, "std_error", "interval"):
        raise InputError(f"uncertainty must be 'std_error' or 'interval', not {uncertainty!r}.")
    names = inputs or list(dict.fromkeys(name for view in views.values() for name in view.reported_inputs))

    # These three share the column keys.
    headings: dict[str, str] = {}
    tables = {}
    column_views = {}
    for model_name, view in views.items():
        model_tables = list(_build_unsigned_tables(view, scale, names))
        for table in model_tables:
            key = str(len(headings))
            class_label = view.labels.get_value_label(view.target.name, table.outcome)
            headings[key] = model_name if len(model_tables) == 1 else f"{model_name}: {class_label}"
            tables[key] = table
            column_views[key] = view

    first_table = tables["0"]
    has_ratios = any(table.is_ratio for table in tables.values())
    show_intervals = has_ratios if uncertainty is None else uncertainty == "interval"
    interval_name = f"{100 * first_table.confidence_level:g}% confidence intervals"
    model_views = list(views.values())
    sentences = [
        _get_estimand_note(model_views),
        _describe_adjustment(model_views, names),
        f"In parentheses are {interval_name if show_intervals else 'standard errors'}.",
        *dict.fromkeys(describe_imputation(view, view.methods) for view in model_views),
        describe_design(model_views),
    ]
    caption = first_table.title
    if any(table.title != caption for table in tables.values()):
        subjects = dict.fromkeys(map(terminology.get_subject_name, model_views))
        caption = f"Adjusted associations with {join_names(subjects)}"
        sentences += [f"{headings[key]}: {table.title}." for key, table in tables.items()]

    return PaperTable(
        caption=caption,
        label_heading="Variable",
        headings=headings,
        rows=tuple(row for name in names for row in _build_comparison_rows(tables, name, show_intervals)),
        footer_rows=build_footer_rows(column_views),
        note=join_nonempty(" ", sentences),
    )


def _build_unsigned_tables(view: FindingsView, scale: str, names: Sequence[str]) -> Iterator[EffectTable]:
    """Yield the tables with the inputs `names` in that order, and without plus signs, which journals omit."""
    for table in build_effect_tables(view, scale):
        block_by_name = {block.name: block for block in table.blocks}
        blocks = tuple(_drop_imputed_level(view, block_by_name[name]) for name in names if name in block_by_name)
        yield replace(table, blocks=blocks, formatter=replace(table.formatter, is_signed=False))


def _drop_imputed_level(view: FindingsView, block: InputBlock) -> InputBlock:
    """Remove the row for being missing from an input whose missing values were imputed."""
    if view.methods is None or block.name not in view.methods.imputed_inputs:
        return block
    column = view.columns[block.name]
    missing_level = column.levels[-1] if column.kind == "category" else "missing"
    return replace(
        block,
        rows=tuple(row for row in block.rows if row.level != missing_level),
        level_rows=tuple(row for row in block.level_rows if row.level != missing_level),
    )


def _get_estimand_note(views: Sequence[FindingsView]) -> str:
    """Describe how the models were estimated. They must share their estimand."""
    estimands = sorted({view.estimand for view in views})
    if len(estimands) > 1:
        raise InputError(
            f"Cannot compare models with different estimands: {join_names(map(repr, estimands))}. "
            "One of them holds 'shift' effects. Fit it again to compare it."
        )
    notes = [get_wording(view).describe_estimates(view) for view in views]
    if len(set(notes)) == 1:
        return notes[0]
    return " ".join(f"Model {number}: {note}" for number, note in enumerate(notes, 1))


def _describe_adjustment(views: Sequence[FindingsView], shown_names: Sequence[str]) -> str:
    """Describe what the estimates are adjusted for, and name the inputs that have no row."""
    hidden_names = [[name for name in view.reported_inputs if name not in shown_names] for view in views]
    if any(names != hidden_names[0] for names in hidden_names):
        clauses = [
            f"{list_covariates(view, names) or 'nothing'} in model {number}"
            for number, (view, names) in enumerate(zip(views, hidden_names, strict=True), 1)
        ]
        return f"Each estimate is adjusted for the other variables of its model. Not shown: {'; '.join(clauses)}."
    adjustments = [
        "the other variables shown" if len(shown_names) > 1 else "",
        list_covariates(views[0], hidden_names[0]),
        "the fixed effects" if any(view.fixed_effects for view in views) else "",
    ]
    if not any(adjustments):
        return ""
    return f"Each estimate is adjusted for {join_nonempty(', and for ', adjustments)}."


def _build_block_rows(view: FindingsView, table: EffectTable, block: InputBlock) -> list[PaperRow]:
    """Return an input's rows. With counts, each level of a binary input has its own row."""
    rows = block.rows
    if block.level_rows and all(row.counts.is_known for row in block.level_rows):
        rows = (EffectRow(block.label, ""), *block.level_rows)
    paper_rows = []
    for row in rows:
        footnotes = _list_footnotes(view, block, row)
        paper_rows.append(PaperRow(row.label, _format_cells(table, row), int(not row.name), footnotes))
    return paper_rows


def _list_footnotes(view: FindingsView, block: InputBlock, row: EffectRow) -> tuple[str, ...]:
    footnotes = []
    if row.name and view.methods is not None and block.name in view.methods.staggered_inputs:
        footnotes.append(_STAGGERED_FOOTNOTE)
    if row.name and block.is_nonlinear:
        footnotes.append(_NONLINEAR_FOOTNOTE)
    if row.name and block.has_interaction:
        footnotes.append(_INTERACTION_FOOTNOTE)
    if row.estimate and not row.estimate.has_interval:
        footnotes.append(describe_status(row.status))
    return tuple(footnotes)


def _format_cells(table: EffectTable, row: EffectRow) -> dict[str, str]:
    cells = {"counts": row.counts.format()}
    if row.is_reference:
        return cells | {"estimate": _REFERENCE}
    if row.estimate is None:
        return cells
    cells["estimate"] = table.formatter.format_with_interval(row.estimate)
    cells["regression"] = table.format_regression(row)
    if row.estimate.has_interval:
        cells["p_value"] = format_p_value(row.estimate.p_value)
    if row.estimate.has_interval and not table.is_ratio:
        cells["std_error"] = table.formatter.format_std_error(row.estimate)
    return cells


def _build_comparison_rows(tables: Mapping[str, EffectTable], name: str, show_intervals: bool) -> Iterator[PaperRow]:
    """Yield a row of estimates and a row of uncertainties for each contrast of the input `name`."""
    block_by_key = {key: block for key, table in tables.items() for block in table.blocks if block.name == name}
    # (contrast, level) -> column key -> row.
    rows_by_contrast: dict[tuple[str, str], dict[str, EffectRow]] = {}
    for key, block in block_by_key.items():
        for row in block.rows:
            rows_by_contrast.setdefault((row.contrast, row.level), {})[key] = row

    for row_by_key in rows_by_contrast.values():
        values = {}
        uncertainties = {}
        for key, row in row_by_key.items():
            values[key], uncertainties[key] = _format_comparison_cells(tables[key], row, show_intervals)
        first_row = next(iter(row_by_key.values()))
        yield PaperRow(first_row.label, values, depth=int(not first_row.name))
        if any(uncertainties.values()):
            yield PaperRow("", uncertainties)


def _format_comparison_cells(table: EffectTable, row: EffectRow, show_intervals: bool) -> tuple[str, str]:
    """Return the estimate and the uncertainty under it."""
    if row.is_reference:
        return _REFERENCE, ""
    if row.estimate is None:
        return "", ""
    value = table.formatter.format_value(row.estimate)
    if not row.estimate.has_value:
        return value, ""
    if show_intervals:
        return value, f"({table.formatter.format_interval(row.estimate)})"
    return value, f"({table.formatter.format_std_error(row.estimate)})"
