"""Messages about the rows and the sampling design."""

from potentia.diagnostics.messages.registry import register_message
from potentia.diagnostics.phrases import format_count, quote_text


@register_message("weightless_rows")
def format_zero_weight_rows(*, rows: int) -> str:
    return f"{format_count(rows, 'row')} of weight 0 left out."


@register_message("file_weight_unused")
def format_unused_file_weight(column: str) -> str:
    return (
        f"The file declares {quote_text(column)} as its weight variable, but these results are unweighted. To use it, "
        "pass it as sample_weight (--weights) or frequency (--frequency)."
    )


@register_message("duplicate_rows")
def format_duplicate_rows(*, rows: int) -> str:
    return (
        f"{format_count(rows, 'row')} with the same inputs as an earlier row stayed with it in every split, so that "
        "duplicates do not inflate the score."
    )


@register_message("weights_look_like_counts")
def format_frequency_like_weights(*, rows: int, total: float) -> str:
    return (
        f"The weights are whole numbers, and the table looks aggregated. As weights, they leave the precision of "
        f"{format_count(rows, 'row')}. If they count {total:,.0f} observations, pass them as frequency (--frequency)."
    )


@register_message("lonely_units")
def format_singleton_strata(*, strata: int) -> str:
    return (
        f"There is only one primary sampling unit in {format_count(strata, 'stratum', 'strata')}. Such a unit is "
        "set against the mean of all, which widens the intervals. Merge its stratum with a similar one."
    )
