"""Sentences on an analysis of one input: its effects, their assumptions and their sensitivity."""

import math

import pandas as pd

from potentia.diagnostics.phrases import format_count
from potentia.reporting import terminology
from potentia.reporting.focus_view import FocusView
from potentia.reporting.formatting import format_p_value, join_names, join_nonempty
from potentia.reporting.tables.analysis_labels import (
    POPULATION_NAMES,
    build_formatter,
    extract_estimates,
    format_row_labels,
    get_labels,
)
from potentia.reporting.tables.estimates import SIGNIFICANCE_LEVEL, Estimate

#: The absolute standardized mean difference up to which a covariate is conventionally called balanced.
MAX_BALANCED_DIFFERENCE = 0.1
_MAX_SENTENCES = 7  # Enough for every class of a seven-point scale.


def describe_question(focus: FocusView) -> str:
    """Return a phrase that names the input, the target, the population and the adjustment."""
    subject = terminology.get_subject_name(focus.overview)
    covariates = format_count(len(focus.covariates), "other input") if focus.covariates else "nothing"
    return f"{focus.label} and {subject}, in {POPULATION_NAMES[focus.among]}, adjusted for {covariates}"


def describe_effects(focus: FocusView) -> list[str]:
    """Return a sentence for each contrast and class, up to `_MAX_SENTENCES`."""
    overview = focus.overview
    labels = get_labels(focus.effects)
    formatter = build_formatter(focus.effects, is_signed=True)
    sentences = []
    for record, estimate, ratio_sentence in zip(
        focus.effects.itertuples(), extract_estimates(focus.effects), _describe_ratios(focus), strict=True
    ):
        contrast = f"{labels.name}, {labels.get_text('contrast', record.contrast)}"
        if not estimate.has_interval:
            sentences.append(
                f"{contrast}: the difference is not estimable in {POPULATION_NAMES[focus.among]}.{ratio_sentence}"
            )
            continue
        response = terminology.describe_response(overview, record.outcome)
        value = join_nonempty(" ", [formatter.format_value(estimate), labels.unit])
        sentences.append(
            f"{contrast}: the {response} {_describe_direction(estimate)}: {value} "
            f"(95% CI {formatter.format_interval(estimate)}, {_format_p_clause(estimate.p_value)}).{ratio_sentence}"
        )
    distinct_sentences = list(dict.fromkeys(sentences))
    return _truncate_sentences(distinct_sentences)


def describe_subgroups(focus: FocusView) -> list[str]:
    """Return the sentences on the tests for interaction, each of which names the scale that it is on."""
    return [sentence for frame in focus.subgroup_frames for sentence in _describe_interaction_tests(focus, frame)]


def _describe_interaction_tests(focus: FocusView, subgroups: pd.DataFrame) -> list[str]:
    """Return a sentence on each contrast's test, or one for all if none is significant."""
    quantity = get_labels(subgroups).quantity.lower()
    contrasts = [label.contrast for label in format_row_labels(subgroups)]
    p_values = dict(zip(contrasts, subgroups["heterogeneity_p_value"], strict=True))
    if len(p_values) > 1 and all(p_value > SIGNIFICANCE_LEVEL for p_value in p_values.values()):
        min_p_clause = _format_p_clause(min(p_values.values()), "smallest p for interaction")
        return [
            f"In none of the {len(p_values):,} contrasts does the {quantity} vary significantly by {focus.by_label} "
            f"({min_p_clause})."
        ]

    sentences = []
    for contrast, p_value in p_values.items():
        if math.isnan(p_value):
            sentences.append(
                f"{contrast}: the data support no test of whether the {quantity} varies by {focus.by_label}."
            )
        else:
            conclusion = "varies" if p_value <= SIGNIFICANCE_LEVEL else "does not vary significantly"
            p_clause = _format_p_clause(p_value, "p for interaction")
            sentences.append(f"{contrast}: the {quantity} {conclusion} by {focus.by_label} ({p_clause}).")
    return _truncate_sentences(sentences)


def describe_balance(focus: FocusView) -> str:
    """Describe the covariates' balance before and after weighting, or return "" if it was not measured."""
    before = focus.balance["before"].abs().dropna()
    after = focus.balance["after"].abs().dropna()
    if after.empty:
        return ""
    covariate = focus.overview.labels.get_label(before.idxmax())
    text = f"Before weighting, the largest standardised mean difference is {before.max():.2f}, in {covariate}."
    if focus.effects["effect"].isna().all():
        return text

    unbalanced_names = after[after > MAX_BALANCED_DIFFERENCE].sort_values(ascending=False).index
    if unbalanced_names.empty:
        upper_bound = math.floor(100 * after.max() + 1) / 100
        text += f" After it, all are under {upper_bound:.2f}: the weights are built to balance the measured inputs."
    else:
        names = join_names(map(focus.overview.labels.get_label, unbalanced_names))
        text += (
            f" It stays above {MAX_BALANCED_DIFFERENCE} for {names}, where the estimate relies on the outcome model."
        )
    effective_sizes = focus.effects.loc[focus.effects["effect"].notna(), "effective_rows"]
    bound = "" if effective_sizes.nunique() == 1 else "at least "
    return f"{text} The effective sample size is {bound}{effective_sizes.min():,.0f}."


def describe_assumptions(focus: FocusView) -> list[str]:
    """Return the assumptions under which the estimate is the input's causal effect."""
    name = focus.label
    subject = terminology.get_subject_name(focus.overview)
    scope = f"beyond {join_names(focus.covariates, 12)}" if focus.covariates else "at all"
    comparability = [
        f"No unmeasured confounding. Nothing {scope} affects both {name} and {subject}, and {subject} does not affect "
        f"{name}. This holds by design if {name} was randomised, and cannot be checked from the table.",
        f"Overlap (positivity). Each row could have had another value of {name}. This alone is checked here.",
    ]
    if focus.name in focus.methods.staggered_inputs:
        comparability = [
            f"Parallel trends. Without {name}, {subject} would have changed alike in all units, given the covariates.",
            f"No anticipation. A unit's adoption of {name} has no effect before it.",
        ]
    return [
        *comparability,
        f"No adjustment for mediators or colliders. No other input is itself changed by {name} or by {subject}. Leave "
        "out any that was measured afterwards.",
        f"Consistency and no interference. A value of {name} means the same in every row, and affects no other row.",
    ]


def describe_sensitivity(focus: FocusView) -> list[str]:
    """Describe the robustness value and the E-value of each estimate that has an interval."""
    subject = terminology.get_subject_name(focus.overview)
    sentences = []
    for label, estimate, sensitivity in zip(
        format_row_labels(focus.effects), extract_estimates(focus.effects), focus.sensitivity.itertuples(), strict=True
    ):
        if not estimate.has_interval or math.isnan(sensitivity.robustness_value):
            continue
        is_significant = estimate.is_different_from(0)
        text = (
            f"{label.contrast}: to bring the difference to zero, an unmeasured confounder would have to explain "
            f"{sensitivity.robustness_value:.1%} of the residual variance of both {focus.label} and {subject} "
            "(the robustness value). "
        )
        if is_significant:
            text += f"With {sensitivity.robustness_value_ci:.1%}, the interval would reach zero."
        else:
            text += "The interval includes zero even without one."
        if "e_value" in focus.sensitivity and not math.isnan(sensitivity.e_value):
            text += f" As a risk ratio with both, it would need {sensitivity.e_value:.2f} (the E-value)"
            text += f", or {sensitivity.e_value_ci:.2f} for the interval." if is_significant else "."
        sentences.append(text)
    return _truncate_sentences(sentences)


def _describe_ratios(focus: FocusView) -> list[str]:
    """Return, for each row of `focus.effects`, the sentences to append on its ratios that have an interval."""
    texts = [""] * len(focus.effects)
    for frame in (focus.ratios, focus.hazard_ratios):
        if frame is None:
            continue
        quantity = get_labels(frame).quantity.lower()
        formatter = build_formatter(frame)
        for index, ratio in enumerate(extract_estimates(frame)):
            if ratio.has_interval:
                texts[index] += f" The {quantity} is {formatter.format_with_interval(ratio)}."
    return texts


def _describe_direction(estimate: Estimate) -> str:
    if estimate.low > 0:
        return "is higher"
    if estimate.high < 0:
        return "is lower"
    return "is not significantly different"


def _format_p_clause(p_value: float, name: str = "p") -> str:
    """Return a clause such as "p = 0.30" or "p < 0.001"."""
    text = format_p_value(p_value)
    if text.startswith(("<", ">")):
        return f"{name} {text[0]} {text[1:]}"
    return f"{name} = {text}"


def _truncate_sentences(sentences: list[str]) -> list[str]:
    """Keep the first sentences and count the rest. Selecting the most significant would bias the summary."""
    if len(sentences) <= _MAX_SENTENCES:
        return sentences
    shown_count = _MAX_SENTENCES - 1
    return [*sentences[:shown_count], f"There are {len(sentences) - shown_count:,} more contrasts."]
