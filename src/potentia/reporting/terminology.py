"""Names of a model's quantities, shared by all outputs and composed from the family's `Terminology` and the labels."""

import re
from collections.abc import Sequence
from typing import cast

from potentia.data.column_data import format_label
from potentia.data.labels import normalize_label
from potentia.data.target import Target
from potentia.diagnostics.phrases import format_list, quote_text
from potentia.errors import InputError
from potentia.families import Survival
from potentia.reporting.formatting import capitalize_first
from potentia.reporting.views import FindingsView, ModelOverview

_METRIC_ABBREVIATIONS = {"auc": "AUC", "r2": "R²", "mae": "MAE", "d2": "D²", "ranked_probability_score": "RPS"}
_TIME_UNITS = ("seconds", "minutes", "hours", "days", "weeks", "months", "years", "person-years")
_REGULAR_PLURAL_PATTERN = re.compile("(percentage )?[a-z]{3,}[^eius]s")
_AFFIRMATIVE_VALUES = ("1", "yes")  # After `normalize_label`, which turns True into "1".


def get_metric_name(target: Target, metric: str) -> str:
    """Return the heading for the column `metric` of `scores()`."""
    if metric == "loss":
        return capitalize_first(target.family.terminology.loss)
    if metric in _METRIC_ABBREVIATIONS:
        return _METRIC_ABBREVIATIONS[metric]
    return capitalize_first(metric.replace("_", " "))


def get_model_names(target: Target) -> dict[str, str]:
    """Return the display name of each row of `scores()`."""
    return {"potentia": "potentia", "regression": target.family.terminology.regression, "constant": "constant"}


def get_regression_name(view: FindingsView) -> str:
    """Return the name of the classical model that stands beside the effects."""
    family = view.target.family
    if view.methods is None or not view.methods.is_conditional:
        return family.terminology.regression
    kind = "stratified" if family.is_censored else "conditional"
    return f"{kind} {family.terminology.regression}"


def choose_outcome(outcomes: Sequence[str], outcome: object) -> str:
    """Return the label of `outcome`, which must be one of `outcomes`. None selects the first."""
    label = outcomes[0] if outcome is None else format_label(outcome)
    if label not in outcomes:
        raise InputError(f"There is no outcome {quote_text(label)}. `outcome` must be one of {format_list(outcomes)}.")
    return label


def get_subject_name(overview: ModelOverview) -> str:
    """Return the label of the event column for a survival target, and otherwise that of the target."""
    return overview.labels.get_label(overview.target.event or overview.target.name)


def should_lead_with_ratios(view: FindingsView) -> bool:
    """Return whether ratios are conventionally reported first. Otherwise percentage points or differences are."""
    family = view.target.family
    if view.methods is not None and view.methods.is_conditional:  # Matched sets have no meaningful probabilities.
        return True
    return bool(family.ratio_column) and (family.is_ordered or family.is_censored or not family.is_probability)


def has_competing_events(target: Target) -> bool:
    return target.family.is_censored and target.family.index_count > 1


def describe_event(overview: ModelOverview, outcome: str) -> str:
    """Describe an outcome or an index: a class as "vote = Y", and a numeric outcome by its label."""
    target = overview.target
    if target.event:
        return _describe_survival_event(overview)
    if not target.labels:
        return get_subject_name(overview)
    if outcome not in target.labels:
        return f"a higher class of {get_subject_name(overview)}"
    if len(target.labels) == 2 and _is_named_by_label(overview, target.name, outcome):
        return get_subject_name(overview)
    return f"{get_subject_name(overview)} = {overview.labels.get_value_label(target.name, outcome)}"


def describe_response(overview: ModelOverview, outcome: str) -> str:
    """Describe the predicted quantity, such as "mean price" or "risk of death at 5 years"."""
    target = overview.target
    response = target.family.terminology.response
    event = describe_event(overview, outcome)
    text = f"mean {event}" if response == "mean" else f"{response} of {event}"
    if target.event:
        return f"{text} at {describe_horizon(overview)}"
    if target.exposure:
        return f"{text} {_describe_exposure(overview)}"
    return text


def describe_horizon(overview: ModelOverview) -> str:
    """Describe the horizon of a survival target, such as "5 years"."""
    horizon = cast(Survival, overview.target.family).horizon
    unit = get_time_unit(overview)
    if not unit:
        return f"follow-up time {horizon:,.10g}"
    if horizon == 1 and unit in _TIME_UNITS:
        unit = unit.removesuffix("s")
    return f"{horizon:,.10g} {unit}"


def get_time_unit(overview: ModelOverview) -> str:
    """Return the unit of the follow-up time, or "" if it is unknown. A column named "days" is in days."""
    name = overview.target.name
    if not overview.labels.get_unit(name) and name.lower() in _TIME_UNITS:
        return name.lower()
    return overview.labels.get_unit(name)


def describe_step(contrast: str, unit: str) -> str:
    """Append `unit` to a contrast such as "per 10"."""
    if not unit:
        return contrast
    if unit == "%":
        return contrast + unit
    if contrast != "per 1" or not unit.endswith("s"):
        return f"{contrast} {unit}"
    if unit in _TIME_UNITS or _REGULAR_PLURAL_PATTERN.fullmatch(unit):
        return f"per {unit.removesuffix('s')}"
    return f"per unit ({unit})"  # The singular of any other plural is unknown.


def describe_differences(overview: ModelOverview, outcome: str) -> str:
    """Return the caption of a table of effects on the response scale, with their unit."""
    response = describe_response(overview, outcome)
    if not response.startswith("mean "):
        response = f"the {response}"
    return append_unit(f"Adjusted differences in {response}", get_difference_unit(overview))


def describe_ratios(overview: ModelOverview, index_name: str) -> str:
    """Return the caption of a table of exponentiated effects on the link scale."""
    ratios = overview.target.family.terminology.ratio.replace("ratio", "ratios")
    return f"Adjusted {ratios} for {describe_event(overview, index_name)}"


def get_difference_unit(overview: ModelOverview) -> str:
    """Return the unit of a displayed effect on the response scale, or "" if it is unknown."""
    if overview.target.family.is_probability:
        return "percentage points"
    return overview.labels.get_unit(overview.target.name)


def append_unit(text: str, unit: str) -> str:
    return f"{text}, in {unit}" if unit else text


def get_display_factor(target: Target) -> int:
    """Return the factor by which effects are scaled for display: probabilities become percentage points."""
    return 100 if target.family.is_probability else 1


def get_link_unit(overview: ModelOverview) -> str:
    """Return the unit of the link scale."""
    family = overview.target.family
    if family.ratio_column:
        return family.terminology.link_scale
    return get_difference_unit(overview) or f"units of {get_subject_name(overview)}"


def get_weight_unit(overview: ModelOverview) -> str:
    """Return the unit of the prototype's weights."""
    family = overview.target.family
    if family.ratio_column:
        return family.terminology.link_scale
    return f"standard deviations of {get_subject_name(overview)}"


def _describe_survival_event(overview: ModelOverview) -> str:
    target = overview.target
    if not has_competing_events(target) and _is_named_by_label(overview, target.event, target.event_label):
        return get_subject_name(overview)
    value_label = overview.labels.get_value_label(target.event, target.event_label)
    if value_label != target.event_label:
        return value_label
    return f"the event ({get_subject_name(overview)} = {target.event_label})"


def _is_named_by_label(overview: ModelOverview, name: str, value: str) -> bool:
    """Return whether the label of a binary column, such as "death", says all that `name = value` does."""
    value_label = overview.labels.get_value_label(name, value)
    return overview.labels.has_label(name) and normalize_label(value_label) in _AFFIRMATIVE_VALUES


def _describe_exposure(overview: ModelOverview) -> str:
    name = overview.target.exposure
    unit = overview.labels.get_unit(name)
    if unit:
        return describe_step("per 1", unit)
    return f"per unit of {overview.labels.get_label(name)}"
