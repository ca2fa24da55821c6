"""Selects the task from the options and the target's values, and creates the estimator for it."""

import csv
import re
from dataclasses import dataclass
from typing import Any

import pandas as pd

from potentia.cli.column_roles import ColumnRoles, TrainingData
from potentia.data.column_data import to_column_data
from potentia.data.labels import clean_text, normalize_label
from potentia.diagnostics.phrases import format_list, quote_text
from potentia.errors import InputError
from potentia.estimators import PotentialityClassifier, PotentialityRegressor, PotentialitySurvival
from potentia.estimators.base import Estimator

# Integers with at most this many distinct values may be class codes, which a regression would treat as quantities.
_MAX_CLASS_CODES = 10
# Integers with fewer rows per distinct value than this, on average, are not taken as class codes.
_MIN_ROWS_PER_CLASS = 4
# The skewness above which --task count or --task amount is suggested.
_MIN_COUNT_SKEWNESS = 0.5
_MIN_AMOUNT_SKEWNESS = 1
# The number of distinct labels that are searched for the words of a rating scale.
_MAX_SEARCHED_LABELS = 2 * _MAX_CLASS_CODES

_NUMERIC_TARGET_TASKS = ("regression", "count", "amount", "proportion", "survival")
# The tasks that accept each option. Without --task, the first option that is set selects its first task.
_TASKS_BY_OPTION = {
    "event": ("survival",),
    "horizon": ("survival",),
    "entry": ("survival",),
    "censored": ("survival",),
    "order": ("ordinal",),
    "exposure": ("count", "amount"),
    "positive": ("classification", "ordinal", "survival"),
}
_RATING_WORD = re.compile(
    r"\b((dis)?agree|(dis|un)?satisfied|never|rarely|sometimes|often|always|low|medium|high|poor|fair|good|excellent"
    r"|mild|moderate|severe|very|somewhat|not at all)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class TaskOptions:
    """The options that describe the target without naming a column. Each field has the name of its option."""

    task: str = "auto"
    positive: str | None = None
    order: str | None = None
    horizon: float | None = None
    censored: list[str] | None = None


def needs_numeric_target(task_options: TaskOptions, roles: ColumnRoles) -> bool:
    """Return whether the options alone imply a task whose target is numeric."""
    return task_options.task in _NUMERIC_TARGET_TASKS or roles.event is not None or roles.exposure is not None


def select_task(task_options: TaskOptions, roles: ColumnRoles, y: pd.Series) -> str:
    """Return --task, or else the task that the other options imply, or else the task that suits `y`."""
    option_values = vars(task_options) | vars(roles)
    active_options = [option for option in _TASKS_BY_OPTION if option_values[option] is not None]
    task = task_options.task
    if task == "auto":
        task = _infer_task(active_options, y)
    for option in active_options:
        accepted_tasks = _TASKS_BY_OPTION[option]
        if task not in accepted_tasks:
            raise InputError(f"--{option} requires --task {' or '.join(accepted_tasks)}, not {task}. Omit --{option}.")
    if task == "survival" and roles.event is None:
        raise InputError("A survival model requires --event, the column that says whether the event was observed.")
    return task


def is_regression_target(y: pd.Series) -> bool:
    """Return whether the values of `y` are more likely quantities than class labels."""
    is_datetime = y.dtype.kind == "M"
    if not (_is_numeric(y) or is_datetime):
        return False
    distinct_count = len(y.unique())
    if distinct_count <= 2:
        return False
    max_class_count = min(_MAX_CLASS_CODES, len(y) / _MIN_ROWS_PER_CLASS)
    return is_datetime or distinct_count > max_class_count or not _is_integer_valued(y)


def build_target(task_options: TaskOptions, data: TrainingData) -> pd.Series | pd.DataFrame:
    """Return the argument `y` of `fit`: the target, with its event indicator or its class order if it has one."""
    if data.event is not None:
        return pd.concat([data.y, data.event], axis="columns")
    if task_options.order is not None:
        return _to_ordered_categorical(data.y, task_options.order)
    return data.y


def create_estimator(task: str, task_options: TaskOptions, y: pd.Series, parameters: dict[str, Any]) -> Estimator:
    """Return the unfitted estimator for `task`."""
    if task == "survival":
        return PotentialitySurvival(
            horizon=task_options.horizon, positive=task_options.positive, censored=task_options.censored, **parameters
        )
    parameters = parameters | {"family": _select_family(task, y)}
    if task in _NUMERIC_TARGET_TASKS:
        return PotentialityRegressor(**parameters)
    return PotentialityClassifier(positive=task_options.positive, **parameters)


def describe_selected_task(task: str, y: pd.Series) -> str:
    """Return a message that names the inferred task, and any other task that the values of `y` suggest."""
    sentences = [f"The task is {task}."]
    if task in ("classification", "regression") and y.nunique() > 2:
        suggestion = _suggest_numeric_task(y) if _is_numeric(y) else _suggest_ordinal_task(y)
        if suggestion is not None:
            sentences.append(suggestion)
        if task == "classification" and _is_numeric(y):
            sentences.append("--task regression takes its values as numbers.")
    return " ".join(sentences)


def _infer_task(active_options: list[str], y: pd.Series) -> str:
    if not active_options:
        return "regression" if is_regression_target(y) else "classification"
    task = _TASKS_BY_OPTION[active_options[0]][0]
    if task == "count" and not _is_integer_valued(y):
        return "amount"
    return task


def _select_family(task: str, y: pd.Series) -> str:
    if task == "ordinal":
        return "ordinal"
    if task == "count":
        return "poisson"
    if task == "proportion":
        return "fractional"
    if task == "amount":
        is_positive = _is_numeric(y) and y.min() > 0
        return "gamma" if is_positive else "tweedie"
    return "auto"


def _suggest_ordinal_task(y: pd.Series) -> str | None:
    """Return a suggestion if the non-numeric `y` is ordered, or if most of its labels contain a rating word."""
    name = quote_text(str(y.name))
    if y.dtype == "category" and y.cat.ordered:
        return f"If the codes of {name} are a scale, --task ordinal keeps their order."
    labels = y.unique()[:_MAX_SEARCHED_LABELS]
    rating_count = sum(_RATING_WORD.search(str(label)) is not None for label in labels)
    if 2 * rating_count > y.nunique():
        return f"{name} looks like a scale: --task ordinal --order A,B,C keeps its order."
    return None


def _suggest_numeric_task(y: pd.Series) -> str | None:
    """Return a suggestion if the numeric `y` looks like a proportion, a count, a rating scale or an amount."""
    name = quote_text(str(y.name))
    if y.between(0, 1).all():
        return f"{name} lies from 0 to 1: --task proportion gives odds ratios, and no prediction outside that range."
    is_integer = _is_integer_valued(y)
    has_narrow_range = is_integer and y.max() - y.min() <= _MAX_CLASS_CODES
    # A narrow range that starts at 1 is more likely a rating scale than a count.
    count_minimums = (0,) if has_narrow_range else (0, 1)
    if is_integer and y.min() in count_minimums and y.skew() > _MIN_COUNT_SKEWNESS:
        return f"{name} looks like a count: --task count gives rate ratios, and no negative prediction."
    if has_narrow_range:
        return f"{name} looks like a scale: --task ordinal keeps its order."
    if y.min() >= 0 and y.skew() > _MIN_AMOUNT_SKEWNESS:
        return f"{name} looks like an amount: --task amount gives ratios of means, and no negative prediction."
    return None


def _is_numeric(y: pd.Series) -> bool:
    return y.dtype.kind in "iuf"


def _is_integer_valued(y: pd.Series) -> bool:
    return _is_numeric(y) and not y.mod(1).any()


def _to_ordered_categorical(y: pd.Series, order: str) -> pd.Series:
    """Return `y` as an ordered categorical. `order` is a CSV row, so a class that contains a comma is quoted."""
    order_fields = next(csv.reader([order], skipinitialspace=True), [])
    normalized_order = [normalize_label(clean_text(field)) for field in order_fields]
    column_data = to_column_data(y.array).to_categorical()
    label_counts = zip(column_data.labels, column_data.count_labels(), strict=True)
    classes = [label for label, count in label_counts if count]
    unlisted_classes = [label for label in classes if normalize_label(label) not in normalized_order]
    if unlisted_classes:
        raise InputError(
            f"--order lacks {format_list(unlisted_classes)}. List every class of the target, from the lowest to the "
            "highest, and declare a non-response with --missing-value."
        )
    classes.sort(key=lambda label: normalized_order.index(normalize_label(label)))
    categorical = pd.Categorical.from_codes(column_data.values, pd.Index(column_data.labels))
    categorical = categorical.set_categories(classes, ordered=True)
    # `__finalize__` copies `attrs`, which hold the file's metadata.
    return pd.Series(categorical, y.index, name=y.name).__finalize__(y)
