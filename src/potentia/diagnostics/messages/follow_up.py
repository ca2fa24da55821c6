"""Messages about competing events, delayed entry and hazard ratios."""

from potentia.diagnostics.messages.registry import register_message
from potentia.diagnostics.phrases import format_count, format_list, quote_text


@register_message("competing_events")
def format_competing_events(column: str, *, labels: tuple[str, ...], events: int) -> str:
    values = f" ({format_list(labels)})" if labels else ""
    return (
        f"The other values of {quote_text(column)}{values} mark a competing event, in "
        f"{format_count(events, 'observation')}. Risks are cumulative incidences, and hazard ratios are cause-specific."
    )


@register_message("delayed_entry")
def format_delayed_entry(column: str) -> str:
    return (
        f"Each row is at risk only after its entry, {quote_text(column)}. Risks are those of a row that keeps its "
        "inputs from the first entry on."
    )


@register_message("no_hazard_ratio")
def format_undefined_hazard_ratio(column: str) -> str:
    return (
        f"A hazard ratio for {quote_text(column)} is not given in a subgroup where a compared level has no events. "
        "Ask for the difference, or choose broader subgroups."
    )


@register_message("overlapping_spells")
def format_overlapping_spells(column: str) -> str:
    return (
        "Most spells overlap several others of their group, so the groups are taken as clusters of different subjects. "
        f"If they are single subjects, correct {quote_text(column)}: each row must start after the previous one ends."
    )
