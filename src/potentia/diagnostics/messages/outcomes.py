"""Messages about ordinal and survival targets, and about missing-value codes in a target."""

from math import exp

from potentia.diagnostics.messages.registry import register_message
from potentia.diagnostics.phrases import format_count, format_list, quote_text

_MAX_LISTED_CLASSES = 12
# Limits a displayed ratio to about 8,100, and prevents overflow.
_MAX_LOG_RATIO = 9


@register_message("class_order")
def format_class_order(target: str, *, labels: tuple[str, ...]) -> str:
    return f"The classes of {quote_text(target)} are ordered {_format_class_order(labels)}."


@register_message("alphabetical_classes")
def format_alphabetical_classes(target: str, *, labels: tuple[str, ...]) -> str:
    return (
        f"The classes of {quote_text(target)} are taken in the order of their categorical type, which is the "
        f"alphabet's: {_format_class_order(labels)}. Declare their order by pd.Categorical(y, [...], ordered=True) or "
        "by --order."
    )


@register_message("events")
def format_event_count(column: str, *, label: str, events: int, rows: int) -> str:
    return (
        f"The event was seen in {events:,} of {format_count(rows, 'observation')}, those in which {quote_text(column)} "
        f"is {quote_text(label)}."
    )


@register_message("event_may_be_censoring")
def format_ambiguous_event_label(column: str, *, label: str) -> str:
    return (
        f"{quote_text(label)} in {quote_text(column)} is taken to mark an event, although the column's name suggests "
        "the opposite. Name the value that marks an event, by positive (--positive)."
    )


@register_message("target_missing_values")
def format_target_missing_values(
    column: str, *, codes: tuple[str, ...], lows: tuple[str, ...], highs: tuple[str, ...]
) -> str:
    ranges = [f"{low} to {high}" for low, high in zip(lows, highs, strict=True)]
    return (
        f"These values of {quote_text(column)} mean missing, in validation too: {format_list([*codes, *ranges], 10)}."
    )


@register_message("target_codes_unchecked")
def format_unchecked_target_codes(target: str) -> str:
    return f"All values of {quote_text(target)} were taken as real, with no check for codes that mean no answer."


@register_message("hazards_not_proportional")
def format_nonproportional_hazards(*inputs: str, level: str, change: float) -> str:
    return (
        f"The hazards are not proportional in {format_list(inputs)}. The hazard ratio of "
        f"{_format_contrast(inputs[0], level)} is about {_format_ratio_change(change)} late in the follow-up than "
        "early. One hazard ratio is then an average over the follow-up. The effects on the risk by the horizon do not "
        "assume proportional hazards."
    )


@register_message("odds_not_proportional")
def format_nonproportional_odds(*inputs: str, level: str, change: float) -> str:
    return (
        f"The odds are not proportional in {format_list(inputs)}. The odds ratio of "
        f"{_format_contrast(inputs[0], level)} is about {_format_ratio_change(change)} at the top of the scale than at "
        "the bottom. One odds ratio is then an average over the scale. The effects on each class's probability do not "
        "assume proportional odds."
    )


def _format_contrast(name: str, level: str) -> str:
    if level:
        return f"{quote_text(level)} against the rest of {quote_text(name)}"
    return f"a high against a low {quote_text(name)}"


def _format_ratio_change(log_ratio: float) -> str:
    ratio = exp(min(abs(log_ratio), _MAX_LOG_RATIO))
    direction = "higher" if log_ratio > 0 else "lower"
    return f"{ratio:.1f} times {direction}"


def _format_class_order(labels: tuple[str, ...]) -> str:
    quoted_labels = [quote_text(label) for label in labels]
    if len(quoted_labels) > _MAX_LISTED_CLASSES:
        quoted_labels = [*quoted_labels[:3], "…", *quoted_labels[-3:]]
    return " < ".join(quoted_labels)
