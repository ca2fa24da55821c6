"""Sentences on what was modeled and on what was found.

A record is a named tuple from `itertuples()` of the view's `inputs` or `sets`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia.data.schema import Column
from potentia.diagnostics.phrases import format_count
from potentia.fitted import Run
from potentia.inference.config import FDR_LEVEL
from potentia.reporting import terminology
from potentia.reporting.formatting import (
    choose_decimals,
    format_interval_name,
    format_number,
    join_names,
    join_nonempty,
)
from potentia.reporting.tables.effect_table import (
    EffectRow,
    EffectTable,
    build_effect_tables,
    get_significance_sort_key,
)
from potentia.reporting.tables.estimates import Estimate, get_null_value
from potentia.reporting.views import FindingsView, ModelOverview, is_nonlinear, is_significant

_MAX_FINDINGS = 5
_MAX_LISTED_PAIRS = 3
_MAX_NAME_LIST_LENGTH = 140  # In characters.


@dataclass(frozen=True)
class Statement:
    """A finding, displayed as "subject: text"."""

    subject: str
    text: str


def describe_task(overview: ModelOverview) -> str:
    """Return a noun phrase such as "the mean of price from 5 inputs, on 1,200 rows"."""
    prediction = _describe_prediction(overview)
    inputs = format_count(len(overview.reported_inputs), "input")
    if overview.fixed_effects:
        inputs += f" and fixed effects for {join_names(map(overview.labels.get_label, overview.fixed_effects))}"
    return f"the {prediction} from {inputs}, on {_describe_sample(overview.run)}"


def describe_constraints(overview: ModelOverview) -> str:
    """Return a sentence on the monotonic constraints, or "" if there are none."""
    clauses = []
    for sign, forbidden_change in ((1, "fall"), (-1, "rise")):
        names = [
            overview.labels.get_label(name) for name, direction in overview.run.monotone.items() if direction == sign
        ]
        if names:
            clauses.append(f"never to {forbidden_change} as {' or '.join(names)} rises")
    if not clauses:
        return ""
    return f"The prediction was constrained {', and '.join(clauses)}."


def describe_significant_inputs(view: FindingsView) -> str:
    """Return the sentences that count the significant inputs and sets, and list the inputs."""
    input_count = len(view.inputs)
    subject = terminology.get_subject_name(view)
    names = [view.labels.get_label(name) for name in view.inputs.index[is_significant(view.inputs)]]
    set_count = int(is_significant(view.sets).sum())
    sets_sentence = ""
    if set_count:
        verb = "is" if set_count == 1 else "are"
        sets_sentence = f" {format_count(set_count, 'set')} of inputs {verb} jointly significant."

    criterion = f"At a false discovery rate of {FDR_LEVEL:.0%},"
    if view.inputs["q_value"].isna().all():
        return f"These data support no test of the single inputs.{sets_sentence}"
    if not names:
        text = f"{criterion} no single input is significantly associated with {subject}"
        if set_count:
            return f"{text}.{sets_sentence}"
        return f"{text}, which does not prove that there is no association."
    if input_count == 1:
        return f"The one input is significantly associated with {subject}."

    if len(names) == input_count:
        inputs = f"each of the {input_count:,} inputs is"
    else:
        verb = "is" if len(names) == 1 else "are"
        inputs = f"{len(names):,} of {input_count:,} inputs {verb}"
    name_list = _join_names_within_length(names, 8)
    return (
        f"{criterion} {inputs} significantly associated with {subject}, given the others: {name_list}.{sets_sentence}"
    )


def describe_leading_findings(view: FindingsView) -> tuple[Statement, ...]:
    """Return a statement for each of the most important significant inputs and sets, and one for all interactions."""
    inputs = view.inputs[is_significant(view.inputs)].head(_MAX_FINDINGS)
    outcomes = inputs["outcome"].unique().tolist()
    table_by_outcome = {table.outcome: table for table in build_effect_tables(view, outcomes=outcomes)}
    ratio_table = None
    if terminology.should_lead_with_ratios(view):
        ratio_table = next(build_effect_tables(view, "link"))

    candidates: list[tuple[float, Statement]] = []  # Each statement with its importance.
    for input_record in inputs.itertuples():
        text = _describe_input(view, input_record, table_by_outcome[input_record.outcome], ratio_table)
        candidates.append((input_record.importance, Statement(view.labels.get_heading(input_record.Index), text)))
    for set_record in view.sets[is_significant(view.sets)].itertuples():
        subject = f"{join_names(map(view.labels.get_label, set_record.inputs), 4)} (set {set_record.set})"
        candidates.append((set_record.importance, Statement(subject, _describe_set(view, set_record))))
    candidates.sort(key=lambda candidate: -candidate[0])
    statements = [statement for _, statement in candidates[:_MAX_FINDINGS]]

    if not view.interactions.empty:
        statements.append(_describe_interactions(view))
    return tuple(statements)


def format_pair_name(overview: ModelOverview, first: str, second: str) -> str:
    return f"{overview.labels.get_heading(first)} × {overview.labels.get_heading(second)}"


def _describe_prediction(overview: ModelOverview) -> str:
    target = overview.target
    class_labels = {name: overview.labels.get_value_label(target.name, name) for name in target.labels}
    if len(target.outcomes) > 1:
        class_list = _join_names_within_length(list(class_labels.values()), 10)
        subject = terminology.get_subject_name(overview)
        return f"probabilities of the {len(target.labels):,} classes of {subject} ({class_list})"
    text = terminology.describe_response(overview, target.outcomes[0])
    other_classes = [label for name, label in class_labels.items() if name not in target.outcomes]
    if other_classes and not text.endswith(f" of {terminology.get_subject_name(overview)}"):
        text += f" (against {join_names(other_classes)})"
    return text


def _describe_sample(run: Run) -> str:
    text = format_count(run.rows, "weighted row" if run.weighted else "row")
    if run.observations != run.rows:
        text += f" that stand for {format_count(run.observations, 'observation')}"
    if run.is_clustered and run.groups:
        cluster_names = ("block of time", "blocks of time") if run.grouped_by == "time" else ("cluster", "clusters")
        text += f" in {format_count(run.groups, *cluster_names)}"
    if run.strata:
        text += f" from {format_count(run.strata, 'stratum', 'strata')}"
    if run.events is not None:
        text += f", with {format_count(run.events, 'event')}"
    if run.imputations:
        text += f", pooled over {run.imputations:,} imputations"
    return text


def _describe_interactions(view: FindingsView) -> Statement:
    pair_names = [format_pair_name(view, pair.first, pair.second) for pair in view.interactions.itertuples()]
    text = "the association of one input depends on the value of the other."
    if len(pair_names) > 1:
        text = f"in each pair, {text}"
    return Statement(join_names(pair_names, _MAX_LISTED_PAIRS), text)


def _describe_set(view: FindingsView, set_record: Any) -> str:
    first_input = set_record.inputs[0]
    response = _describe_response_briefly(view, view.inputs.loc[first_input, "outcome"])
    direction = {"raises": "higher", "lowers": "lower"}.get(set_record.pattern)
    if set_record.kind == "missing":
        change = f"is {direction}" if direction else "differs"
        return f"they are missing together, and the {response} {change} in those rows."
    text = "they are jointly significant, but too collinear to separate."
    if direction:
        text += (
            f" As {view.labels.get_label(first_input)} increases and the others follow, the {response} is {direction}."
        )
    return text


def _describe_input(
    view: FindingsView, input_record: Any, difference_table: EffectTable, ratio_table: EffectTable | None
) -> str:
    """Describe a significant input by its pattern and by its most significant effect, as a ratio if there are any.

    A direction is stated only beside an estimate whose interval excludes the null value.
    """
    column = view.columns[input_record.Index]
    pattern = input_record.pattern
    response = _describe_response_briefly(view, input_record.outcome)
    if pattern == "turns":
        return f"non-monotonic. The {response} {_describe_turning_point(view.curves[column.name])}."
    if pattern == "differs" and column.is_numeric and column.levels:
        return f"the {response} differs between the rows that have a value and those that have none."

    table = ratio_table or difference_table
    rows = _select_pattern_rows(table, column, pattern)
    if not rows and pattern == "differs" and column.is_numeric:
        return f"the {response} varies with it, without a significant slope."
    if not rows:
        return "it is significant, but its effects cannot be estimated."
    row = min(rows, key=get_significance_sort_key)
    assert row.estimate is not None
    effect = _format_effect(view, table, column, row)

    if pattern == "interacts":
        other_inputs = _list_interacting_inputs(view, column.name)
        return f"its association with the {response} depends on {other_inputs}. On average: {effect}."
    if not row.estimate.is_different_from(get_null_value(table.is_ratio)):
        return f"significant in the joint test of all its terms, but not in this estimate alone: {effect}."

    change = _describe_change(view, table, row.estimate.value, response)
    if len(column.levels) > 2:
        text = f"the most significant level is associated with {change}: {effect}."
    elif row.level:
        text = f"associated with {change}: {effect}."
    else:
        text = _describe_slope(column, input_record, change, effect)
    is_matched = view.methods is not None and view.methods.is_conditional  # The sampling then fixes the probabilities.
    if ratio_table is not None and not is_matched:
        text += _describe_absolute_effect(view, difference_table, column, row.level)
    return text


def _describe_change(view: FindingsView, table: EffectTable, value: float, response: str) -> str:
    """Return a phrase such as "a higher risk", which names the quantity that `table` compares."""
    direction = "higher" if value > get_null_value(table.is_ratio) else "lower"
    ratio_name = view.target.family.terminology.ratio
    if not table.is_ratio or not ratio_name.endswith(("odds ratio", "hazard ratio")):
        return f"a {direction} {response}"
    event = terminology.describe_event(view, table.outcome)
    if ratio_name.endswith("odds ratio"):
        return f"{direction} odds of {event}"
    return f"a {direction} hazard of {event}"


def _describe_slope(column: Column, input_record: Any, change: str, effect: str) -> str:
    increase = "later dates" if column.kind == "date" else "higher values"
    text = f"{increase} are associated with {change}"
    if is_nonlinear(input_record):
        return f"{text}, nonlinearly: on average, {effect}."
    return f"{text}: {effect}."


def _describe_absolute_effect(view: FindingsView, table: EffectTable, column: Column, level: str) -> str:
    """Return the sentence on the difference that accompanies a ratio, or "" if it has no interval."""
    estimate = next(row.estimate for row in table.get_input_rows(column.name) if row.estimate and row.level == level)
    if not estimate.has_interval:
        return ""
    response = _describe_response_briefly(view, table.outcome)
    value = _format_difference(view, table, estimate)
    return f" The difference in the {response} is {value} ({table.formatter.format_interval(estimate)})."


def _select_pattern_rows(table: EffectTable, column: Column, pattern: str) -> list[EffectRow]:
    """Return the input's rows that have an estimate and that `pattern` refers to."""
    rows = [row for row in table.get_input_rows(column.name) if row.estimate and row.estimate.has_value]
    if column.levels:
        return rows
    # For a numeric input, "differs" refers to its isolated or missing values, and every other pattern to its slope.
    if pattern == "differs":
        return [row for row in rows if row.level]
    return [row for row in rows if not row.level]


def _describe_response_briefly(view: FindingsView, outcome: str) -> str:
    """Describe the response by the class label alone, unless the target has a label or the class is a numeric code."""
    target = view.target
    class_label = view.labels.get_value_label(target.name, outcome)
    if target.labels and not view.labels.has_label(target.name) and any(map(str.isalpha, class_label)):
        return f"{target.family.terminology.response} of “{class_label}”"
    return terminology.describe_response(view, outcome)


def _format_effect(view: FindingsView, table: EffectTable, column: Column, row: EffectRow) -> str:
    """Format the row's effect with its unit, its contrast and its interval."""
    estimate = row.estimate
    assert estimate is not None
    if table.is_ratio:
        text = f"{table.quantity.lower()} {table.formatter.format_value(estimate)}"
    else:
        text = _format_difference(view, table, estimate)
    text += f" for {row.contrast}" if row.level else f" {row.contrast}"
    if len(column.levels) > 2:
        text += f" vs {view.labels.get_value_label(column.name, column.levels[column.reference])}"
    if estimate.has_interval:
        text += f" ({format_interval_name(table.confidence_level)} {table.formatter.format_interval(estimate)})"
    return text


def _format_difference(view: FindingsView, table: EffectTable, estimate: Estimate) -> str:
    return join_nonempty(" ", [table.formatter.format_value(estimate), terminology.get_difference_unit(view)])


def _join_names_within_length(names: Sequence[str], max_count: int) -> str:
    """Join names as `join_names` does, but list fewer than `max_count` if they are long."""
    cumulative_lengths = np.cumsum([len(name) for name in names])
    fitting_count = int(np.sum(cumulative_lengths <= _MAX_NAME_LIST_LENGTH))
    return join_names(names, max(2, min(max_count, fitting_count + 1)))


def _list_interacting_inputs(view: FindingsView, name: str) -> str:
    other_names = []
    for pair in view.interactions.itertuples():
        if pair.first == name:
            other_names.append(pair.second)
        elif pair.second == name:
            other_names.append(pair.first)
    return join_names(map(view.labels.get_label, other_names), 3) or "other inputs"


def _describe_turning_point(curve: pd.DataFrame) -> str:
    """Describe the curve's maximum or minimum, if one is over twice as prominent as the other."""
    curve = curve[curve["value"].notna()]
    effects = curve["effect"].to_numpy()
    peak_prominences = _compute_prominences(effects)
    trough_prominences = _compute_prominences(-effects)
    peak_height = peak_prominences.max()
    trough_depth = trough_prominences.max()
    if min(peak_height, trough_depth) >= 0.5 * max(peak_height, trough_depth):
        return "both rises and falls"
    if peak_height > trough_depth:
        location = _format_location(curve["value"], peak_prominences.argmax())
        return f"rises to a peak near {location} and then falls"
    location = _format_location(curve["value"], trough_prominences.argmax())
    return f"falls to a minimum near {location} and then rises"


def _compute_prominences(values: NDArray) -> NDArray:
    """Return each value's height above the higher of two minima: that to its left and that to its right."""
    left_minima = np.minimum.accumulate(values)
    right_minima = np.minimum.accumulate(values[::-1])[::-1]
    return values - np.maximum(left_minima, right_minima)


def _format_location(grid: pd.Series, index: int | np.intp) -> str:
    """Format the grid value at `index`: a date to the day, and a number to two digits of the grid's range."""
    value = grid.iloc[index]
    if isinstance(value, pd.Timestamp):
        return f"{value:%Y-%m-%d}"
    decimals = 0 if value % 1 == 0 else choose_decimals(grid.max() - grid.min(), 2)
    text = format_number(value, decimals=decimals)
    if abs(value) < 10_000:
        return text.replace(",", "")  # It may be a year.
    return text
