"""The tables that only the HTML reports have, as formatted cells."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from potentia.data.schema import Column
from potentia.diagnostics.phrases import format_count
from potentia.reporting import terminology
from potentia.reporting.formatting import format_number, format_p_value, join_names
from potentia.reporting.tables.effect_table import (
    PATTERN_NAMES,
    EffectTable,
    build_effect_tables,
    find_significant_sets,
    format_pattern,
)
from potentia.reporting.text.statements import format_pair_name
from potentia.reporting.views import FindingsView, ModelOverview, is_significant

_MAX_IMPORTANCE_ROWS = 500
_MAX_PATTERN_COLUMNS = 5  # With more classes, the importance table has a single column of patterns.
_MAX_LISTED_SET_INPUTS = 40


@dataclass(frozen=True)
class ImportanceRow:
    name: str
    set_name: str
    importance: str
    bar_width: float  # As a percentage of the largest importance.
    q_value: str
    is_significant: bool
    patterns: tuple[str, ...]  # One for each class, or only that of the class which the input affects most.


@dataclass(frozen=True)
class ColumnRow:
    names: str
    column_type: str
    notes: str


@dataclass(frozen=True)
class ReportTables:
    importance_rows: tuple[ImportanceRow, ...]
    pattern_headings: tuple[str, ...]
    ratio_tables: tuple[EffectTable, ...]
    leads_with_ratios: bool
    interaction_rows: tuple[tuple[str, ...], ...]
    set_rows: tuple[tuple[str, ...], ...]
    link_unit: str
    weight_unit: str


def build_report_tables(view: FindingsView, outcomes: list[str], max_rows: int) -> ReportTables:
    """Return the tables of a report on `outcomes`, whose tables of ratios have at most about `max_rows` rows."""
    pattern_classes = view.outcomes if 1 < len(view.outcomes) <= _MAX_PATTERN_COLUMNS else ()
    class_labels = tuple(view.labels.get_value_label(view.target.name, name) for name in pattern_classes)
    return ReportTables(
        importance_rows=_build_importance_rows(view, pattern_classes),
        pattern_headings=class_labels or ("Pattern",),
        ratio_tables=_build_ratio_tables(view, outcomes, max_rows),
        leads_with_ratios=terminology.should_lead_with_ratios(view),
        interaction_rows=tuple(_format_interaction_row(view, pair) for pair in view.interactions.itertuples()),
        set_rows=tuple(_format_set_row(view, record) for record in view.sets.itertuples()),
        link_unit=terminology.get_link_unit(view),
        weight_unit=terminology.get_weight_unit(view),
    )


def build_column_rows(overview: ModelOverview) -> tuple[ColumnRow, ...]:
    """Return the table of how the columns were read. Columns with the same type and notes share a row."""
    names_by_description: dict[tuple[str, str], list[str]] = {}
    for name, column in overview.columns.items():
        description = (_describe_column_type(column), overview.column_notes[name])
        names_by_description.setdefault(description, []).append(_format_column_name(overview, name))
    return tuple(
        ColumnRow(", ".join(names), column_type, notes) for (column_type, notes), names in names_by_description.items()
    )


def _build_ratio_tables(view: FindingsView, outcomes: list[str], max_rows: int) -> tuple[EffectTable, ...]:
    """Return a table for each of `outcomes`, or a single one if they share their ratios."""
    target = view.target
    if not target.family.ratio_column:
        return ()
    index_names = [name for name in target.index_names if name in outcomes] or target.index_names[:1]
    tables = build_effect_tables(view, "link", index_names)
    return tuple(table.truncate_rows(max_rows // len(index_names)) for table in tables)


def _format_interaction_row(view: FindingsView, pair: Any) -> tuple[str, ...]:
    return format_pair_name(view, pair.first, pair.second), format_number(pair.strength), format_p_value(pair.q_value)


def _format_set_row(view: FindingsView, set_record: Any) -> tuple[str, ...]:
    return (
        f"{set_record.set}: {join_names(map(view.labels.get_label, set_record.inputs), _MAX_LISTED_SET_INPUTS)}",
        set_record.kind,
        PATTERN_NAMES[set_record.pattern],
        f"{set_record.importance:.1%}",
        format_p_value(set_record.q_value),
    )


def _build_importance_rows(view: FindingsView, pattern_classes: tuple[str, ...]) -> tuple[ImportanceRow, ...]:
    """Return a row per input, with a pattern for each of `pattern_classes`, or a single one if that is empty."""
    inputs = view.inputs.head(_MAX_IMPORTANCE_ROWS)
    significant_sets = find_significant_sets(view)
    if pattern_classes:
        pattern_columns = [
            _format_patterns(view.inputs_by_outcome[outcome].loc[inputs.index], significant_sets, name_class=False)
            for outcome in pattern_classes
        ]
    else:
        pattern_columns = [_format_patterns(inputs, significant_sets, name_class=len(view.outcomes) > 1)]

    max_importance = inputs["importance"].max() or 1
    return tuple(
        ImportanceRow(
            name=view.labels.get_heading(record.Index),
            set_name=record.set,
            importance=f"{record.importance:.1%}",
            bar_width=round(100 * record.importance / max_importance, 1),
            q_value=format_p_value(record.q_value),
            is_significant=bool(is_significant(record)),
            patterns=tuple(patterns),
        )
        for record, *patterns in zip(inputs.itertuples(), *pattern_columns, strict=True)
    )


def _format_patterns(inputs: pd.DataFrame, significant_sets: set[str], *, name_class: bool) -> list[str]:
    """Return each input's pattern. With `name_class`, that of a significant input is followed by its class."""
    patterns = []
    for record in inputs.itertuples():
        pattern = format_pattern(record, significant_sets)
        if name_class and is_significant(record):
            pattern += f" ({record.outcome})"
        patterns.append(pattern)
    return patterns


def _format_column_name(overview: ModelOverview, name: str) -> str:
    if not overview.labels.has_label(name):
        return name
    return f"{name} ({overview.labels.columns[name]})"


def _describe_column_type(column: Column) -> str:
    if not column.is_used:
        return f"not used ({column.kind})"
    kind = "categorical" if column.kind == "category" else column.kind
    if not column.levels:
        return kind
    levels = format_count(len(column.levels), "value" if column.is_numeric else "level")
    return f"{kind}, {levels}, reference {column.levels[column.reference]}"
