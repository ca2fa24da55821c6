"""Messages about new rows, validation and the temporal holdout."""

from potentia.diagnostics.messages.registry import register_message
from potentia.diagnostics.phrases import format_count, quote_text


@register_message("stored_text")
def format_stored_text(*_columns: str, text: str) -> str:
    """Return the message of a diagnostic that holds its complete text instead of facts."""
    return text


@register_message("rows_not_validated")
def format_unvalidated_rows(target: str, *, rows: int) -> str:
    return f"{format_count(rows, 'row')} with no {quote_text(target)} left out. The scores are those of the others."


@register_message("later_rows_worse")
def format_worse_temporal_holdout(*, measure: str, loss: float) -> str:
    rounded_loss = float(f"{loss:.3g}")
    return (
        "The model does significantly worse on later rows than on rows held out at random. If you predict ahead in "
        f"time, expect a {measure} of about {rounded_loss:,g}, as on the latest rows from a fit on the earlier ones."
    )


@register_message("training_rows")
def format_validation_on_training_rows() -> str:
    return "These are the rows that the model was fitted on, so the scores are optimistic. Validate on other rows."


@register_message("intervals_extrapolated")
def format_extrapolated_intervals(column: str, *, rows: int) -> str:
    return (
        f"The prediction interval is NaN in {format_count(rows, 'row')}: {quote_text(column)} is so far outside its "
        "training range that its effect there is unknown. Fit on rows that cover these values."
    )


@register_message("intervals_not_stationary")
def format_nonstationary_intervals() -> str:
    return (
        "The prediction intervals are NaN: the residuals change with `time`, which is not an input, so no interval "
        "holds for later rows. Add the time as an input, or fit on recent rows only."
    )
