"""Diagnostics as plain records. `potentia.diagnostics.messages` formats them as text."""

from dataclasses import dataclass, field
from typing import Literal

Fact = int | float | str | tuple[str, ...]


@dataclass(frozen=True)
class Diagnostic:
    """A note or a warning about a table or a fit.

    Diagnostics are saved and shared with a model, so `facts` never holds a value that could identify a person.

    Attributes
    ----------
    kind : str
        Stable identifier of the condition, such as "wild_values". It selects the message.
    severity : {"note", "warning"}
        "warning" if the condition could change a conclusion, otherwise "note".
    columns : tuple of str
        Names of the columns concerned. It may be empty.
    facts : dict
        The counts and labels that the message reports, by name. The names depend on `kind`.
    """

    kind: str
    severity: Literal["note", "warning"]
    columns: tuple[str, ...] = ()
    facts: dict[str, Fact] = field(default_factory=dict, hash=False)


def make_note(kind: str, *columns: str, **facts: Fact) -> Diagnostic:
    """Return an informational diagnostic."""
    return Diagnostic(kind, "note", columns, facts)


def make_warning(kind: str, *columns: str, **facts: Fact) -> Diagnostic:
    """Return a diagnostic about a condition that could change a conclusion."""
    return Diagnostic(kind, "warning", columns, facts)
