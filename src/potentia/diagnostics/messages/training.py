"""Messages about training failures and monotonic constraints."""

from potentia.diagnostics.messages.registry import register_message
from potentia.diagnostics.phrases import quote_text


@register_message("members_diverged")
def format_diverged_members(*, count: int, members: int, lower: tuple[str, ...]) -> str:
    return f"{count} of {members} members diverged, and keep an earlier state. {_format_remedy(lower)}"


@register_message("worse_than_constant")
def format_worse_than_constant(*, lower: tuple[str, ...]) -> str:
    return f"The members predict far worse than a constant. {_format_remedy(lower)}"


@register_message("members_learned_nothing")
def format_underfitted_members(*, count: int, members: int, lower: tuple[str, ...]) -> str:
    return f"{count} of {members} members underfit severely. {_format_remedy(lower)}"


@register_message("members_collapsed")
def format_collapsed_members(*, count: int, members: int, restored: int, lower: tuple[str, ...]) -> str:
    restore_sentence = " Each keeps its best earlier state." if restored else ""
    return f"{count} of {members} members ended up predicting a constant.{restore_sentence} {_format_remedy(lower)}"


@register_message("constraint_disagrees")
def format_constraint_conflict(column: str, *, direction: int) -> str:
    allowed = "rise" if direction > 0 else "fall"
    observed = "falls" if direction > 0 else "rises"
    return (
        f"The data disagree with the constraint on {quote_text(column)}: the prediction may only {allowed} with it, "
        f"but over some of its range the target {observed}. Fit without the constraint to see where."
    )


def _format_remedy(parameter_names: tuple[str, ...]) -> str:
    return f"Lower {' or '.join(parameter_names)}."
