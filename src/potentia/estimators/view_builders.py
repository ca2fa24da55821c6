"""Fill the plain views of `reporting` from a fitted estimator or an analysis."""

import warnings
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING

import pandas as pd

from potentia.data.column_data import format_label
from potentia.data.types import ColumnKey
from potentia.diagnostics.messages import format_diagnostic
from potentia.diagnostics.phrases import quote_text, require_columns
from potentia.diagnostics.records import Diagnostic
from potentia.errors import InputError, PotentiaWarning
from potentia.estimators.fitted_model import FittedModel
from potentia.estimators.types import Population, Steps
from potentia.reporting.focus_view import FocusView
from potentia.reporting.views import (
    MAX_NAMED_LEVELS,
    FindingsView,
    ModelOverview,
    RuleTables,
    is_nonlinear,
    is_significant,
)

if TYPE_CHECKING:
    from potentia.estimators.analysis import Analysis
    from potentia.estimators.base import Estimator

# Limits on the number of figures in a report.
_MAX_CURVES = 18
_MAX_PAIRS = 12
_MAX_RANKINGS = 2
# The contrasts times the classes whose predicted effects a report evaluates. Each takes a regression of its own.
_MAX_EVALUATED_EFFECTS = 4

_COUNT_COLUMNS = ["rows", "events", "reference_rows", "reference_events"]

# The kinds of diagnostic that a methods section must state.
_METHOD_DEVIATION_KINDS = frozenset(
    {
        "rows_without_target",
        "sampled_rows",
        "sampled_flexible_terms",
        "partly_adjusted",
        "adjusted_for_small_levels",
        "crowded_table",
        "assumed_additivity",
    }
)


def build_overview(model: FittedModel, *, with_findings: bool = True) -> ModelOverview:
    """Build the overview of a model.

    With `with_findings=False`, the diagnostics of the default findings are omitted. They do not apply to an analysis.
    """
    fitted = model.fitted_
    diagnostics = fitted.run.diagnostics
    if with_findings and fitted.findings is not None:
        diagnostics = (*diagnostics, *fitted.findings.diagnostics)

    table_warnings = _select_warnings(diagnostics)
    reported_keys = {(warning.kind, name) for warning in table_warnings for name in warning.columns}
    column_warnings = []
    column_notes = {}
    for column in fitted.schema.columns:
        column_notes[column.name] = " ".join(_format_diagnostics(column.diagnostics))
        for warning in _select_warnings(column.diagnostics):
            if (warning.kind, column.name) not in reported_keys:
                column_warnings.append(f"{column.name}: {format_diagnostic(warning)}")

    return ModelOverview(
        target=fitted.target,
        schema=fitted.schema,
        run=fitted.run,
        labels=fitted.labels,
        has_findings=fitted.findings is not None,
        warnings=(*_format_diagnostics(table_warnings), *column_warnings),
        notes=_format_notes(diagnostics),
        column_notes=column_notes,
        method_deviations=_format_method_deviations(diagnostics),
    )


def build_findings_view(model: Estimator, level: float = 0.95, steps: Steps | None = None) -> FindingsView:
    """Build the view of all findings. `level` and `steps` are those of `effects`."""
    scores = model.scores()  # Called first, because its error names the remedy if the model has no findings.
    findings = model.fitted_.findings
    assert findings is not None
    overview = build_overview(model)

    inputs = _select_reported_inputs(model.inputs(), overview)
    nonlinear_names = [row.Index for row in inputs.itertuples() if is_nonlinear(row)]
    high_cardinality_names = [
        name for name in inputs.index[is_significant(inputs)] if len(overview.columns[name].levels) > MAX_NAMED_LEVELS
    ]
    interactions = model.interactions()
    pairs = []
    if findings.estimand != "shift":  # Findings with that estimand have no tables of pairs.
        pairs = [(row.first, row.second) for row in interactions.itertuples()]

    return FindingsView(
        **{field.name: getattr(overview, field.name) for field in fields(overview)},
        estimand=findings.estimand,
        methods=findings.methods,
        skill=findings.skill,
        level=level,
        effects={"response": model.effects(level, "response", steps), "link": model.effects(level, "link", steps)},
        counts={
            "response": findings.effect_table[_COUNT_COLUMNS],
            "link": findings.link_table[_COUNT_COLUMNS],
        },
        inputs=inputs,
        inputs_by_outcome={
            outcome: _select_reported_inputs(model.inputs(outcome), overview) for outcome in findings.outcomes
        },
        curves={name: model.curve(name, level=level) for name in nonlinear_names[:_MAX_CURVES]},
        rankings={name: model.curve(name, level=level) for name in high_cardinality_names[:_MAX_RANKINGS]},
        interactions=interactions,
        pairs={pair: model.pair(*pair) for pair in pairs[:_MAX_PAIRS]},
        sets=model.sets(),
        survival=findings.get_survival_curves(None, level),
        scores=scores,
        temporal_holdout=model.fitted_.temporal_holdout,
        calibration=model.calibration(),
        fidelity=model.fidelity_,
        prototype=model.prototype(),
        member_prototypes=model.prototype(members=True),
        history=model.history(),
    )


def build_comparable_views(models: Sequence[Estimator], level: float, steps: Steps | None) -> list[FindingsView]:
    """Build one view per model, with the same step for a numeric input in all of them.

    An input that `steps` omits gets its default step in the first model that uses it.
    """
    common_steps = {format_label(name): step for name, step in (steps or {}).items()}
    default_views = [build_findings_view(model, level) for model in models]
    require_columns(common_steps, [name for view in default_views for name in view.columns], "steps")

    views = []
    for model, view in zip(models, default_views, strict=True):
        slope_rows = view.effects["response"].query("level == ''")
        default_steps = {row.input: row.shift for row in slope_rows.itertuples() if view.columns[row.input].is_used}
        if view.estimand != "shift":  # A shift cannot be rescaled, and does not set the other models' steps.
            common_steps = default_steps | common_steps
        changed_steps = {
            name: step for name, step in common_steps.items() if name in default_steps and step != default_steps[name]
        }
        if changed_steps:
            view = build_findings_view(model, level, changed_steps)
        views.append(view)
    return views


def select_inputs(inputs: Sequence[ColumnKey] | None, views: Sequence[FindingsView]) -> list[str] | None:
    """Validate the `inputs` argument of a table of effects, and return its distinct names."""
    if inputs is None:
        return None
    names = list(dict.fromkeys(map(format_label, [inputs] if isinstance(inputs, str) else inputs)))
    if not names:
        raise InputError("`inputs` is empty. Name at least one input, or omit it to show all.")
    require_columns(names, [name for view in views for name in view.columns], "inputs or --row")
    reported_names = {name for view in views for name in view.reported_inputs}
    for name in names:
        if name not in reported_names:
            raise InputError(
                f"{quote_text(name)} has no effects to show: it is a fixed effect, or was excluded from the model. "
                "Remove it from `inputs` (--row)."
            )
    return names


def build_rule_tables(model: Estimator) -> RuleTables | None:
    """Build the report's additional tables for a model that was fitted with a rule. Other models have none."""
    if model.fitted_.run.rule in (None, "auto"):
        return None
    return RuleTables(
        first_layer=pd.DataFrame(model.weights(0)[0], model.encoded_inputs_),
        joint_prototypes=model.prototype("joint", members=True),
        layer_history=model.history(by_layer=True),
    )


def build_focus_view(
    overview: ModelOverview,
    analysis: Analysis,
    name: ColumnKey,
    among: Population = "all",
    by: ColumnKey | None = None,
    step: float | None = None,
    values: Sequence[Hashable] | None = None,
) -> FocusView:
    """Build the view of one input's effect. The arguments from `name` on are those of `Analysis.effect`."""
    diagnostics = list(analysis.notes(name, among, None, step, values))
    if by is not None:
        # A diagnostic of the whole population is not repeated for each subgroup.
        reported_keys = {(diagnostic.kind, diagnostic.columns) for diagnostic in diagnostics}
        for diagnostic in analysis.notes(name, among, by, step, values):
            if (diagnostic.kind, diagnostic.columns) not in reported_keys:
                diagnostics.append(diagnostic)
    warning_texts = (*_format_diagnostics(_select_warnings(diagnostics)), *overview.warnings)
    focus_overview = replace(
        overview,
        notes=(*_format_notes(diagnostics), *overview.notes),
        method_deviations=(*overview.method_deviations, *_format_method_deviations(diagnostics)),
    )

    # These calls would warn of what `diagnostics` already holds.
    with warnings.catch_warnings(action="ignore", category=PotentiaWarning):
        effects = analysis.effect(name, among, None, step, values)
        is_estimable = effects["effect"].notna().any()
        ratios = None
        if is_estimable and overview.target.family.ratio_column:
            ratios = analysis.effect(name, among, None, step, values, "ratio")
        # The ATT and the ATO have one population per contrast, so several contrasts have no common means.
        means = None
        if is_estimable and (among == "all" or effects["contrast"].nunique() == 1):
            means = analysis.means(name, None, values, among, step)
        subgroups = None
        if by is not None:
            subgroups = analysis.effect(name, among, by, step, values)
        hazard_ratios = None
        subgroup_hazard_ratios = None
        if is_estimable and overview.target.family.is_censored:
            hazard_ratios = analysis.effect(name, among, None, step, values, "hazard_ratio")
            if by is not None:
                subgroup_hazard_ratios = analysis.effect(name, among, by, step, values, "hazard_ratio")
        row_effects = None
        if is_estimable and len(effects) <= _MAX_EVALUATED_EFFECTS and not analysis._is_staggered(name):
            row_effects = analysis.evaluate_effects(name, step, values)
        overlap = analysis.overlap(name)
        balance = analysis.balance(name, among, step, values)
        sensitivity = analysis.sensitivity(name, among, step, values)

    label = format_label(name)
    return FocusView(
        overview=focus_overview,
        name=label,
        among=among,
        by=None if by is None else format_label(by),
        is_step=values is None and not overview.columns[label].levels,
        methods=analysis._describe_methods(name),
        warnings=tuple(dict.fromkeys(warning_texts)),
        effects=effects,
        ratios=_drop_unestimated(ratios, "effect"),
        hazard_ratios=_drop_unestimated(hazard_ratios, "effect"),
        means=_drop_unestimated(means, "mean"),
        subgroups=subgroups,
        subgroup_hazard_ratios=_drop_unestimated(subgroup_hazard_ratios, "effect"),
        row_effects=row_effects,
        overlap=overlap,
        balance=balance,
        sensitivity=sensitivity,
    )


def _drop_unestimated(table: pd.DataFrame | None, column: str) -> pd.DataFrame | None:
    """Return None for a table without any estimate in `column`."""
    if table is None or table[column].isna().all():
        return None
    return table


def _select_reported_inputs(inputs: pd.DataFrame, overview: ModelOverview) -> pd.DataFrame:
    return inputs[inputs.index.isin(overview.reported_inputs)]


def _select_warnings(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    return [diagnostic for diagnostic in diagnostics if diagnostic.severity == "warning"]


def _format_notes(diagnostics: Iterable[Diagnostic]) -> tuple[str, ...]:
    return _format_diagnostics(diagnostic for diagnostic in diagnostics if diagnostic.severity != "warning")


def _format_method_deviations(diagnostics: Iterable[Diagnostic]) -> tuple[str, ...]:
    return _format_diagnostics(diagnostic for diagnostic in diagnostics if diagnostic.kind in _METHOD_DEVIATION_KINDS)


def _format_diagnostics(diagnostics: Iterable[Diagnostic]) -> tuple[str, ...]:
    """Return the distinct messages of `diagnostics`, in order."""
    return tuple(dict.fromkeys(map(format_diagnostic, diagnostics)))
