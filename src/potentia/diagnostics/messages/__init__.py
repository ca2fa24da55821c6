"""The message of each diagnostic kind. To add a kind, decorate its formatter with `register_message`."""

import warnings
from collections.abc import Iterable

# Importing these modules registers their formatters.
from potentia.diagnostics.messages import (  # noqa: F401
    columns,
    deployment,
    designs,
    files,
    follow_up,
    inference,
    metadata,
    outcomes,
    rows,
    training,
)
from potentia.diagnostics.messages.registry import FORMATTER_BY_KIND
from potentia.diagnostics.records import Diagnostic
from potentia.errors import PotentiaWarning


def format_diagnostic(diagnostic: Diagnostic) -> str:
    """Return the user-facing message of `diagnostic`."""
    formatter = FORMATTER_BY_KIND[diagnostic.kind]
    return formatter(*diagnostic.columns, **diagnostic.facts)


def emit_warnings(diagnostics: Iterable[Diagnostic], stacklevel: int = 2) -> None:
    """Emit a `PotentiaWarning` for each diagnostic whose severity is "warning"."""
    for diagnostic in diagnostics:
        if diagnostic.severity == "warning":
            warnings.warn(format_diagnostic(diagnostic), PotentiaWarning, stacklevel=stacklevel + 1)
