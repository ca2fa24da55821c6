"""The table and the sentences on the predicted effects of rows. They show only the means of groups."""

import math

import pandas as pd

from potentia.reporting.focus_view import FocusView
from potentia.reporting.formatting import NO_VALUE, format_p_value, join_nonempty
from potentia.reporting.tables.analysis_labels import POPULATION_NAMES, format_row_labels, get_labels
from potentia.reporting.tables.estimates import SIGNIFICANCE_LEVEL, Estimate, EstimateFormatter
from potentia.reporting.tables.paper_table import PaperRow, PaperTable


def build_row_effects_table(focus: FocusView) -> PaperTable | None:
    """Return the predicted and the estimated effect in each group, or None if the predictions are constant."""
    if not focus.has_row_effect_groups:
        return None
    evaluations = _split_by_contrast(focus)
    estimates = {label: _extract_estimates(groups) for label, groups in evaluations.items()}
    all_estimates = [estimate for by_group in estimates.values() for estimate in by_group]
    formatter = EstimateFormatter.from_estimates(all_estimates, is_signed=False)
    rows = []
    for label, groups in evaluations.items():
        rows.append(PaperRow(f"{label}, in {POPULATION_NAMES[groups['among'].iloc[0]]}", {}))
        suffixes = {1: " (lowest)", len(groups): " (highest)"} if len(groups) > 1 else {}
        for record, estimate in zip(groups.to_dict("records"), estimates[label], strict=True):
            cells = {"predicted": NO_VALUE, "estimate": formatter.format_with_interval(estimate)}
            if not math.isnan(record["predicted"]):
                cells["rows"] = f"{record['rows']:,}"
                cells["predicted"] = formatter.format_at_precision(record["predicted"], estimate)
            rows.append(PaperRow(f"{record['group']}{suffixes.get(record['group'], '')}", cells, depth=1))
    labels = get_labels(focus.effects)
    return PaperTable(
        caption=join_nonempty(", ", [f"{labels.quantity} by fifth of the predicted effect", labels.unit]),
        label_heading="Group",
        headings={"rows": "n", "predicted": "Predicted", "estimate": "Estimated (95% CI)"},
        rows=tuple(rows),
    )


def describe_row_effects(focus: FocusView) -> list[str]:
    """Return a sentence on each contrast's test of heterogeneity."""
    sentences = []
    for label, groups in _split_by_contrast(focus).items():
        p_value = groups["heterogeneity_p_value"].iloc[0]
        p_clause = f"p for heterogeneity {format_p_value(p_value)}"
        if len(groups) < 2:
            finding = "the predicted difference is the same in all rows"
        elif math.isnan(p_value):
            finding = "too few groups have an estimate to test the predictions"
        elif p_value <= SIGNIFICANCE_LEVEL:
            finding = f"the estimated difference rises with the predicted one ({p_clause})"
        else:
            finding = f"the estimated difference does not rise significantly with the predicted one ({p_clause})"
        sentences.append(f"{focus.label}, {label}: {finding}.")
    return sentences


def _split_by_contrast(focus: FocusView) -> dict[str, pd.DataFrame]:
    """Return the groups of each contrast and outcome, by its display label. They are in the order of `effects`."""
    if focus.row_effects is None:
        return {}
    parts = focus.row_effects.groupby(["contrast", "outcome"], sort=False)
    labels = format_row_labels(focus.effects)
    return {label.contrast: groups for label, (_, groups) in zip(labels, parts, strict=True)}


def _extract_estimates(groups: pd.DataFrame) -> list[Estimate]:
    return [Estimate(*values) for values in groups[["effect", "std_error", "ci_low", "ci_high"]].to_numpy().tolist()]
