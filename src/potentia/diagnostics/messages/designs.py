"""Messages about a study's design: stacked imputations, and dependence that the table shows."""

from potentia.diagnostics.messages.registry import register_message
from potentia.diagnostics.phrases import format_count, quote_text


@register_message("original_before_imputation")
def format_original_before_imputation(*, rows: int) -> str:
    return f"{format_count(rows, 'row')} left out: they are the incomplete original of the imputations."


@register_message("absorbed_levels")
def format_absorbed_levels(*, levels: int) -> str:
    return f"A fixed effect with {levels:,} levels. The effects are adjusted for it, but predictions do not use it."


@register_message("group_labels")
def format_group_labels() -> str:
    return "Excluded: it labels the clusters."


@register_message("repeated_identifier")
def format_repeated_identifier(column: str, *, groups: int, is_fixed_effect: int) -> str:
    if is_fixed_effect:
        advice = (
            "It is also a fixed effect, so only rows of the same group are compared. To confirm this, pass it as "
            "groups (--groups with --fixed-effect)."
        )
    else:
        advice = (
            "It is not adjusted for. To confirm this, move it from X to groups (--groups). To compare only rows of "
            "the same group, name it in fixed_effects (--fixed-effect)."
        )
    return (
        f"{quote_text(column)} identifies {groups:,} groups of rows, so the splits and the standard errors are "
        f"clustered on it. {advice} If it is an ordinary input, or you only predict further rows of these groups, "
        "name it in categorical_features (--categorical)."
    )


@register_message("serial_correlation")
def format_serial_correlation(*columns: str, blocks: int) -> str:
    time = quote_text(columns[0]) if columns else "time"
    return (
        f"The residuals of rows that are close in {time} are correlated, so the splits and the standard errors are "
        f"clustered on {blocks:,} blocks of consecutive times."
    )


@register_message("unit_root")
def format_unit_root(*columns: str) -> str:
    time = quote_text(columns[0]) if columns else "time"
    return (
        f"Along {time}, the residuals are close to a random walk, and unrelated series would look related. No test or "
        "interval is given. Fit the differences between consecutive times, of the target and of the inputs."
    )
