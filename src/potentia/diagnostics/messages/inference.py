"""Messages about the limits of the effects, tests and intervals."""

from potentia.diagnostics.messages.registry import register_message
from potentia.diagnostics.phrases import format_count, format_list, quote_text


@register_message("sampled_rows")
def format_sampled_rows(*, rows: int, of: int) -> str:
    return f"The findings rest on a random sample of {rows:,} of the {of:,} rows, and their intervals allow for that."


@register_message("sampled_flexible_terms")
def format_sampled_flexible_terms(*, rows: int, of: int) -> str:
    return (
        f"The effects use all {of:,} rows. Their nonlinear adjustments, the curves, the interactions and the scores "
        f"rest on a sample of {rows:,} rows, which favors events and rare levels. The intervals allow for that."
    )


@register_message("too_few_events")
def format_too_few_events(*, least: int) -> str:
    return f"No tests or intervals are given: they need at least {least} events."


@register_message("staggered_adoption")
def format_staggered_adoption(column: str, *, unit: str, period: str, excluded: int) -> str:
    text = (
        f"The levels of {quote_text(unit)} adopt {quote_text(column)} at different values of {quote_text(period)}. Its "
        "effect is therefore the mean over the treated rows, compared with untreated rows only, and assumes parallel "
        "trends."
    )
    if excluded:
        text += (
            f" {format_count(excluded, 'treated row')} with no untreated row in the same unit or period dropped out."
        )
    return text


@register_message("too_few_units")
def format_too_few_clusters(*, units: int, least: int) -> str:
    return f"No tests or intervals are given: they need {least} similarly weighted clusters, and there are {units}."


@register_message("few_groups")
def format_few_groups(*, groups: int) -> str:
    return f"With only {format_count(groups, 'cluster')}, the intervals and tests are approximate."


@register_message("few_effective_rows")
def format_few_effective_rows(*, effective: int, rows: int) -> str:
    return (
        f"The weights are so uneven that the {rows:,} rows are worth about {effective:,} of equal weight. The "
        "intervals allow for that. Check the largest weights, and consider trimming them."
    )


@register_message("frequent_classes_only")
def format_frequent_classes_only(*, shown: int, classes: int) -> str:
    return f"Effects, curves and tests cover the {shown} most frequent of the {classes} classes."


@register_message("rare_classes")
def format_rare_classes(*, classes: tuple[str, ...], least: int, is_either: bool) -> str:
    subject = f"one of {format_list(classes)}" if is_either else format_list(classes)
    return (
        f"No intervals or tests are given for a class of fewer than {least} rows: {subject}. The model file and the "
        "report name every class, so merge such a class with another before sharing them."
    )


@register_message("adjusted_for_small_levels")
def format_small_level_adjustment(*columns: str) -> str:
    return (
        f"The levels of {format_list(columns)} are too small to predict with, but the findings compare rows "
        "within them."
    )


@register_message("crowded_table")
def format_too_many_terms(*, rows: int) -> str:
    return (
        f"No intervals are given: {format_count(rows, 'row')} are too few for so many inputs and levels. The tests can "
        "still find strong inputs, but not tell them from their close correlates."
    )


@register_message("partly_adjusted")
def format_partial_adjustment(*, inputs: int) -> str:
    return f"Each input is adjusted for the networks' predictions and for the {inputs:,} most important inputs only."


@register_message("determined_inputs")
def format_collinear_inputs(*columns: str) -> str:
    return f"Some effects of {format_list(columns)} cannot be estimated, because they are collinear with other inputs."


@register_message("assumed_additivity")
def format_assumed_additivity(*columns: str) -> str:
    return (
        f"The other inputs together determine {format_list(columns)}, as in a difference in differences. The effect "
        "therefore assumes that theirs are additive (parallel trends)."
    )


@register_message("too_few_rows")
def format_too_few_rows(*columns: str) -> str:
    return f"Some effects of {format_list(columns)} are not given, because they rest on too few rows."


@register_message("too_few_groups")
def format_too_few_groups(*columns: str) -> str:
    return f"Some effects of {format_list(columns)} have no interval, because each lies in at most two clusters."


@register_message("no_overlap")
def format_no_overlap(
    column: str, *, among: str, group: str, is_step: bool, lacking: int, rows: int, works: tuple[str, ...]
) -> str:
    """`works` lists the values of `among` with enough overlap, and `lacking` counts the rows without overlap."""
    alternatives = [f"among={population!r}" for population in works]
    if is_step:
        alternatives.append("a smaller step")
    if alternatives:
        remedy = f"The data can answer with {' or '.join(alternatives)}."
    else:
        remedy = "The arms hardly overlap at all."
    return (
        f"The effect of {quote_text(column)} with among={among!r} is not given{_format_subgroup_clause(group)}: "
        f"{lacking:,} of the {rows:,} rows lack overlap with the other value. {remedy}"
    )


@register_message("only_treated")
def format_only_treated(column: str) -> str:
    return (
        f"Units adopt {quote_text(column)} at different times, so only its effect on the treated is identified. Use "
        "among='treated' (--among treated)."
    )


@register_message("thin_arm")
def format_small_treatment_arm(column: str, *, group: str, least: int) -> str:
    return (
        f"The effect of {quote_text(column)} is not given{_format_subgroup_clause(group)}: a level has fewer than "
        f"{least} rows there."
    )


@register_message("determined_treatment")
def format_collinear_treatment(column: str, *, group: str) -> str:
    return (
        f"The effect of {quote_text(column)} is not given{_format_subgroup_clause(group)}: it is collinear with the "
        "other inputs. If it is the product of two of them, leave it out, and ask about one of those by the other."
    )


@register_message("impossible_mean")
def format_out_of_range_mean(column: str, *, group: str) -> str:
    return (
        f"The effect of {quote_text(column)} is not given{_format_subgroup_clause(group)}: an adjusted probability "
        "falls outside 0 to 1, so the rows overlap too little. Try among='overlap', or fewer other inputs."
    )


@register_message("small_subgroups")
def format_small_subgroups(column: str, *, groups: tuple[str, ...], least: int) -> str:
    return (
        f"Subgroups of {quote_text(column)} with fewer than {least} rows are left out: {format_list(groups)}. Merge "
        "them into broader groups to include them."
    )


@register_message("rarer_levels")
def format_excluded_rare_levels(column: str, *, rows: int) -> str:
    return (
        f"The rarer levels of {quote_text(column)} are not compared, and their {rows:,} rows are not in the "
        "population. Merge them into broader levels to include them."
    )


@register_message("no_ratio")
def format_undefined_ratio(column: str) -> str:
    return (
        f"A ratio for {quote_text(column)} is not given where an adjusted mean is out of its range. "
        "Ask for the difference."
    )


def _format_subgroup_clause(group: str) -> str:
    return f" in the subgroup {quote_text(group)}" if group else ""
