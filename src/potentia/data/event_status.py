"""Read the event column of a survival target: which rows are censored, and which have an event of which cause."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia.data.column_data import ColumnData, format_label
from potentia.data.labels import clean_labels, normalize_label
from potentia.data.row_selection import RowSelection
from potentia.data.target import Target
from potentia.diagnostics.phrases import format_list, quote_text
from potentia.errors import InputError
from potentia.families.follow_up import CENSORED, COMPETING_EVENT, EVENT

_EVENT_LABELS = frozenset(map(normalize_label, ("1", "true", "yes", "event", "dead", "died")))
_CENSORED_LABELS = frozenset(map(normalize_label, ("0", "false", "no", "censored", "alive")))
# These labels state the outcome. The meaning of all others, such as 1 or yes, depends on the column's name.
_EXPLICIT_OUTCOME_LABELS = frozenset(map(normalize_label, ("event", "dead", "died", "censored", "alive")))
# Matches the words of a column name that means that the event did not occur.
_NO_EVENT_NAME_PATTERN = re.compile(
    r"(?<!li)cens(?!us)|cnsr|zensi|alive|surviv|[uü]e?berleb|free\b|\b(cen|cns|csr|surv|live[sd]?|living|lebend|lebt"
    r"|viv[oa]s?|vivante?|no|not|non|without|lost|ltfu|still|active|ongoing|retained|stayed|remain(s|ed)?)\b"
    r"|\b(no|non|not)(event|dead|death)|\blost(fu|to)"
)
# Matches one word of a name in snake_case, camelCase or capitals.
_WORD_PATTERN = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*")
# With more than two values, only these mark censoring by default.
_DEFAULT_CENSORED_LABELS = ("0", "censored")
# A column with more values is taken for a time or a measurement that was passed by mistake.
_MAX_LABELS = 100


@dataclass(frozen=True)
class EventStatus:
    """An event column, and the meaning of each of its values."""

    name: str
    labels: list[str]  # The distinct values.
    codes: NDArray[np.intp]  # Each row's index into `labels`.
    event_label: str  # The value that marks the event of interest.
    #: The values that mark censoring, if all others mark competing events. Empty if every other value marks censoring.
    censored_labels: tuple[str, ...] = ()

    @property
    def label_causes(self) -> NDArray[np.int8]:
        """The cause that each of `labels` marks, as in `FollowUp.cause`."""
        causes = np.full(len(self.labels), CENSORED, np.int8)
        if self.censored_labels:
            causes[~_match_labels(self.labels, self.censored_labels)] = COMPETING_EVENT
        causes[_match_labels(self.labels, [self.event_label])] = EVENT
        return causes

    @property
    def causes(self) -> NDArray[np.int8]:
        """The cause of each row."""
        return self.label_causes[self.codes]


def read_event_status(
    name: str, column_data: ColumnData, rows: RowSelection, positive: object, censored: object
) -> EventStatus:
    """Read the event column of training rows. `positive` and `censored` are the estimator's parameters."""
    labels, codes = _factorize_labels(name, column_data, rows)
    if censored is None and _count_distinct(labels) <= 2:
        event_labels = _select_event_labels(name, labels, positive)
        event_label = next((label for label in labels if normalize_label(label) in event_labels), "")
        return EventStatus(name, labels, codes, event_label)

    if censored is None:
        censored_labels = tuple(label for label in _DEFAULT_CENSORED_LABELS if _match_labels(labels, [label]).any())
    else:
        censored_labels = _read_censored_labels(name, labels, censored)
    other_labels = [label for label in labels if not _match_labels([label], censored_labels)[0]]
    if positive is None and _count_distinct(other_labels) > 1:
        _raise_for_third_value(
            EventStatus(name, labels, codes, ""),
            rows,
            "For competing events, name the event of interest with positive (--positive), and the value that marks "
            "censoring with censored (--censored) unless it is 0. If this column is the time, swap the two: the time "
            "comes first in y, and is the --target.",
        )
    if positive is None:
        return EventStatus(name, labels, codes, next(iter(other_labels), ""), censored_labels)

    event_label = _find_positive_label(name, labels, positive)
    if not censored_labels or event_label not in other_labels:
        raise InputError(
            f"The event column {quote_text(name)} has {format_list(labels, 10)}, and {quote_text(event_label)} marks "
            "the event (positive). Name the other values that mark censoring with censored (--censored). The rest are "
            "competing events. If no row is censored, pass censored=0."
        )
    return EventStatus(name, labels, codes, event_label, censored_labels)


def read_new_event_status(target: Target, name: str, column_data: ColumnData, rows: RowSelection) -> EventStatus:
    """Read the event column of new rows, with the meaning that its values had in the fit of `target`."""
    labels, codes = _factorize_labels(name, column_data, rows)
    # The event column of an array gets the default name "event", which says nothing about its coding.
    are_both_named = "event" not in (name, target.event)
    is_reversed = are_both_named and is_no_event_name(name) != is_no_event_name(target.event)
    if is_reversed and normalize_label(target.event_label) not in _EXPLICIT_OUTCOME_LABELS:
        raise InputError(
            f"The name of the event column {quote_text(name)} says the opposite of {quote_text(target.event)}, in "
            f"which {quote_text(target.event_label)} marked an event in the fit (positive). Code and name it as in the "
            "fit."
        )

    status = EventStatus(name, labels, codes, target.event_label, target.censored_labels)
    remedy = "The model was fitted without competing events. Code the column as in the fit, or fit again with them."
    if not target.censored_labels and _count_distinct(labels) > 2:
        _raise_for_third_value(status, rows, remedy)
    if _count_distinct(labels) > 1 + bool(target.censored_labels):
        _find_positive_label(name, labels, target.event_label)
    if target.family.index_count == 1:
        problem = f"The event column {quote_text(name)} has a value that marks neither the event nor censoring"
        rows.reject_rows(status.causes == COMPETING_EVENT, problem, remedy)
    return status


def is_no_event_name(name: str) -> bool:
    """Return whether the column name `name` suggests that a true value marks censoring or survival."""
    words = " ".join(_WORD_PATTERN.findall(name)).casefold()
    return _NO_EVENT_NAME_PATTERN.search(words) is not None


def _factorize_labels(name: str, column_data: ColumnData, rows: RowSelection) -> tuple[list[str], NDArray[np.intp]]:
    """Return the distinct values as text, and each row's index into them."""
    subject = f"The event column {quote_text(name)}"
    if column_data.kind == "text":
        column_data = clean_labels(column_data)
    rows.reject_rows(column_data.is_missing(), f"{subject} is missing", "Remove those rows.")

    codes, distinct_values = pd.factorize(column_data.values)
    is_continuous = not column_data.has_labels and len(distinct_values) > 2 and np.any(distinct_values % 1)
    if is_continuous or len(distinct_values) > _MAX_LABELS:
        raise InputError(
            f"{subject} has {len(distinct_values):,} distinct values; expected a few codes, such as 0 and 1. If this "
            "column is the time, swap the two: the time comes first in y, and is the --target."
        )
    if column_data.has_labels:
        return [column_data.labels[value] for value in distinct_values], codes
    return [format_label(value) for value in distinct_values], codes


def _count_distinct(labels: Iterable[str]) -> int:
    return len(set(map(normalize_label, labels)))


def _match_labels(labels: Iterable[str], candidates: Iterable[str]) -> NDArray[np.bool_]:
    """Return whether each of `labels` is one of `candidates`, after normalization."""
    normalized_candidates = set(map(normalize_label, candidates))
    return np.array([normalize_label(label) in normalized_candidates for label in labels], bool)


def _raise_for_third_value(status: EventStatus, rows: RowSelection, remedy: str) -> NoReturn:
    """Raise `InputError` with the first row whose value is not one of the two most frequent."""
    top_two_codes = np.argsort(-np.bincount(status.codes), kind="stable")[:2]
    third_row = int(np.argmax(~np.isin(status.codes, top_two_codes)))
    raise InputError(
        f"The event column {quote_text(status.name)} has more than two values ({format_list(status.labels)}): a third "
        f"is in {rows.describe_row(third_row)}. {remedy} Declare a code for no answer with --missing-value."
    )


def _read_censored_labels(name: str, labels: list[str], censored: object) -> tuple[str, ...]:
    """Return the parameter `censored`, which is one value or several, as labels."""
    values = censored if isinstance(censored, Iterable) and not isinstance(censored, str) else [censored]
    censored_labels = tuple(map(format_label, values))
    # A default value may be absent, since all rows may have an event. Any other absent value is likely a typing error.
    if not censored_labels or not _match_labels(censored_labels, [*labels, *_DEFAULT_CENSORED_LABELS]).all():
        raise InputError(
            f"censored must name values of the event column {quote_text(name)}, which has {format_list(labels, 10)}. "
            f"Got {format_list(censored_labels) or 'none'}."
        )
    return censored_labels


def _find_positive_label(name: str, labels: list[str], positive: object) -> str:
    """Return the one of `labels` that equals `positive` after normalization."""
    positive_label = format_label(positive)
    is_positive = _match_labels(labels, [positive_label])
    if not is_positive.any():
        raise InputError(
            f"The event column {quote_text(name)} has no value {quote_text(positive_label)} to mark an event "
            f"(positive): it has {format_list(labels)}."
        )
    return labels[is_positive.argmax()]


def _select_event_labels(name: str, labels: list[str], positive: object) -> frozenset[str]:
    """Return the normalized labels that mark an event in the column `name`, whose distinct values are `labels`."""
    subject = f"The event column {quote_text(name)}"
    observed_labels = frozenset(map(normalize_label, labels))
    if positive is not None:
        if len(observed_labels) == 2:
            positive = _find_positive_label(name, labels, positive)
        return frozenset({normalize_label(format_label(positive))})

    if is_no_event_name(name) and observed_labels.isdisjoint(_EXPLICIT_OUTCOME_LABELS):
        raise InputError(
            f"{subject} has {format_list(labels)}, and its name suggests that it marks censoring or survival. Name the "
            "value that marks an event with positive (--positive): for CDISC's CNSR, that is 0."
        )
    if observed_labels & _CENSORED_LABELS:
        return observed_labels - _CENSORED_LABELS
    # 1 is ambiguous next to any value but 0: with the coding 1 and 2, programs differ on which is the event.
    unambiguous_labels = _EVENT_LABELS - {normalize_label("1")}
    if len(observed_labels) == 1 or observed_labels & unambiguous_labels:
        return _EVENT_LABELS
    raise InputError(
        f"{subject} has {format_list(labels)}. Name the value that marks an event with positive (--positive)."
    )
