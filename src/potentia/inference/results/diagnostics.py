"""The diagnostics that say where the data support no estimate or no interval, and what was assumed."""

from collections.abc import Mapping, Sequence

import numpy as np

from potentia.diagnostics.records import Diagnostic, make_note, make_warning
from potentia.inference import config
from potentia.inference.cross_fit import CrossFit
from potentia.inference.estimability import Estimability, assess_outcomes
from potentia.inference.estimands.partial_effect import InputPlan
from potentia.inference.findings import Methods
from potentia.inference.results.input_summary import InputSummary
from potentia.inference.sample import InferenceSample

# A missing interval is worth a warning for this many leading inputs, and for any that seem to matter.
_LEADING_INPUT_COUNT = 10
_KIND_BY_STATUS = {
    Estimability.COLLINEAR: "determined_inputs",
    Estimability.TOO_FEW_CLUSTERS: "too_few_groups",
    Estimability.TOO_FEW_ROWS: "too_few_rows",
}


def describe_methods(cross_fit: CrossFit, plans: Sequence[InputPlan], imputation_count: int) -> Methods:
    return Methods(
        uses_networks=cross_fit.choices.uses_networks,
        imputation_count=imputation_count,
        imputed_inputs=tuple(terms.column.name for _, terms in sorted(cross_fit.inputs.items()) if terms.is_imputed),
        is_conditional=cross_fit.is_conditional,
        staggered_inputs=tuple(plan.terms.column.name for plan in plans if plan.is_staggered),
    )


def diagnose_design(cross_fit: CrossFit) -> list[Diagnostic]:
    """Return what limits every estimate from these rows."""
    sample = cross_fit.sample
    source = sample.source
    design = sample.design
    observation_count = source.design.observation_count
    diagnostics = []
    if sample.is_subsample:
        kind = "sampled_flexible_terms" if cross_fit.has_classical_model else "sampled_rows"
        diagnostics.append(make_note(kind, rows=design.observation_count, of=observation_count))
    if cross_fit.status == Estimability.TOO_FEW_CLUSTERS:
        cluster_count = int(min(design.cluster_count, sample.effective_row_count))
        diagnostics.append(make_warning("too_few_units", units=cluster_count, least=config.MIN_CLUSTERS))
    elif (
        not source.has_unit_root
        and design.groups is not None
        and design.cluster_count - design.stratum_count + 1 < config.FEW_CLUSTERS
    ):
        diagnostics.append(make_warning("few_groups", groups=design.cluster_count))
    effective_count = InferenceSample.from_sample(source).effective_row_count
    if source.is_weighted and effective_count < config.MIN_EFFECTIVE_FRACTION * observation_count:
        diagnostics.append(make_warning("few_effective_rows", effective=round(effective_count), rows=observation_count))
    if cross_fit.model_terms.has_too_many_terms:
        diagnostics.append(make_warning("crowded_table", rows=design.observation_count))
    return diagnostics + _diagnose_outcomes(cross_fit)


def diagnose_models(cross_fit: CrossFit) -> list[Diagnostic]:
    """Return what the default effects are adjusted for, where that is not simply every other input."""
    source = cross_fit.sample.source
    names = source.schema.names
    model_terms = cross_fit.model_terms
    diagnostics = []
    described_columns = {*cross_fit.inputs, *source.fixed_effects}
    if absorbed := [names[index] for index in cross_fit.basis.absorbed if index not in described_columns]:
        diagnostics.append(make_note("adjusted_for_small_levels", *absorbed))
    if not model_terms.is_complete and not model_terms.has_too_many_terms:
        diagnostics.append(make_warning("partly_adjusted", inputs=len(model_terms.regressors)))
    trends = cross_fit.choices.nonproportional_trends
    if trends and cross_fit.status < Estimability.TOO_FEW_CLUSTERS:
        kind = "hazards_not_proportional" if source.target.family.is_censored else "odds_not_proportional"
        columns = dict.fromkeys(names[trend.column] for trend in trends)
        diagnostics.append(make_warning(kind, *columns, level=trends[0].level, change=trends[0].change))
    return diagnostics


def diagnose_plans(source_names: Sequence[str], plans: Sequence[InputPlan]) -> list[Diagnostic]:
    """Return the assumptions of the treatments that are step functions of other inputs."""
    diagnostics = []
    if additive := [plan.terms.column.name for plan in plans if plan.adoption and not plan.is_staggered]:
        diagnostics.append(make_warning("assumed_additivity", *additive))
    for plan in plans:
        if plan.adoption is not None and plan.is_staggered:
            diagnostics.append(
                make_note(
                    "staggered_adoption",
                    plan.terms.column.name,
                    unit=source_names[plan.adoption.unit_column],
                    period=source_names[plan.adoption.period_column],
                    excluded=int(plan.adoption.is_treated.sum() - plan.adoption.is_compared.sum()),
                )
            )
    return diagnostics


def diagnose_inputs(summaries: Mapping[int, InputSummary], design_status: Estimability) -> list[Diagnostic]:
    """Return the inputs of which some effect lacks an interval. `summaries` are in descending order of importance."""
    if design_status != Estimability.OK:
        return []
    columns_by_key: dict[tuple[bool, str], list[int]] = {}
    for rank, (column, summary) in enumerate(summaries.items()):
        is_central = rank < _LEADING_INPUT_COUNT or summary.p_value < config.PATTERN_LEVEL
        is_listed = [contrast.is_listed for contrast in summary.terms.contrasts]
        for status in np.unique(summary.effects[0].effect.status[is_listed].min(axis=1)).tolist():
            if status in _KIND_BY_STATUS:
                is_note = not is_central or status == Estimability.TOO_FEW_ROWS
                columns_by_key.setdefault((is_note, _KIND_BY_STATUS[status]), []).append(column)
    return [
        (make_note if is_note else make_warning)(
            kind, *(summaries[index].terms.column.name for index in sorted(columns))
        )
        for (is_note, kind), columns in sorted(columns_by_key.items())
    ]


def _diagnose_outcomes(cross_fit: CrossFit) -> list[Diagnostic]:
    target = cross_fit.sample.source.target
    scale = cross_fit.response_scale
    diagnostics = []
    if len(scale.names) < len(target.outcomes):
        diagnostics.append(make_warning("frequent_classes_only", shown=len(scale.names), classes=len(target.outcomes)))
    is_rare = assess_outcomes(cross_fit.sample)[scale.outcomes] != Estimability.OK
    if is_rare.any() and target.family.has_classes:
        is_binary = len(scale.names) == 1
        classes = target.labels if is_binary else tuple(np.compress(is_rare, scale.names).tolist())
        diagnostics.append(make_warning("rare_classes", classes=classes, least=config.MIN_ROWS, is_either=is_binary))
    elif is_rare.any():
        diagnostics.append(make_warning("too_few_events", least=config.MIN_ROWS))
    return diagnostics
