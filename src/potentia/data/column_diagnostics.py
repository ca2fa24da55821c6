"""Collection of the diagnostics of many columns into one list."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from potentia.diagnostics.records import Diagnostic

_MAX_DIAGNOSTICS_PER_KIND = 10


def assign_column(name: str, diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Return copies of a column's `diagnostics` that name the column."""
    return [replace(diagnostic, columns=(name,)) for diagnostic in diagnostics]


def list_column_warnings(diagnostics_by_column: Mapping[str, Iterable[Diagnostic]]) -> list[Diagnostic]:
    """Return the diagnostics of severity "warning", each with the name of its column."""
    return [
        replace(diagnostic, columns=(name,))
        for name, diagnostics in diagnostics_by_column.items()
        for diagnostic in diagnostics
        if diagnostic.severity == "warning"
    ]


def truncate_diagnostics(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Return the first few diagnostics of each kind, followed by one that names the remaining columns."""
    diagnostics_by_kind = defaultdict(list)
    for diagnostic in diagnostics:
        diagnostics_by_kind[diagnostic.kind].append(diagnostic)
    truncated = []
    for group in diagnostics_by_kind.values():
        truncated += group[:_MAX_DIAGNOSTICS_PER_KIND]
        omitted_names = tuple(name for diagnostic in group[_MAX_DIAGNOSTICS_PER_KIND:] for name in diagnostic.columns)
        if omitted_names:
            truncated.append(Diagnostic("likewise", group[0].severity, omitted_names))
    return truncated
