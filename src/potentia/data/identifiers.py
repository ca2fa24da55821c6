"""Detection of columns that identify or number the rows. Row order often leaks the target, so they are excluded."""

import re

import numpy as np
import pandas as pd

from potentia.data.column_data import ColumnData
from potentia.data.notation import is_negligible_count
from potentia.data.text_columns import guess_value_kind
from potentia.diagnostics.records import Diagnostic, make_note, make_warning

_IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[ _.-])?id|[psu]id|row[ _.]?names?|obs|unnamed: \d+|(.*[ _.-])?((tele)?phone|mobile|ssn)([ _.]?n[a-z]*)?"
    r"|(row|case|record|serial|subj(ect)?|participant|resp(ondent)?|patient|person|customer|user|hh)"
    r"[ _.]?(id|no|nr|num(ber)?)?)|.*[a-z](Id|ID)"
)
_PERSON_NAME = re.compile(
    r"(?i:p?id|u?subjid|(subj(ect)?|participant|respondent|patient|person|individual|customer)"
    r"[ _.]?(id|no|nr|num(ber)?)?|(case|record|resp|user|hh|household|child|pupil|student|employee|member)[ _.]?id)"
)
# Columns with these names may count the rows as an identifier does, but are real inputs.
_SEQUENCE_NAME = re.compile(
    r"[a-z]|(?i:.*(year|yr|quarter|month|week|day|hour|minute|time|date|period|trial|age|rank).*)"
)
# Consecutive integers in this range are taken for years.
_MIN_YEAR = 1500
_MAX_YEAR = 2200
# A shorter table may have one row for each dose or distance.
_MIN_COUNTER_LENGTH = 100
# Above this many rows, unique text is recognized from a sample, because parsing every label would be slow.
_MAX_PARSED_UNIQUE_LABELS = 10_000


def is_long_unique_text(data: ColumnData) -> bool:
    """Return whether a long column has a different label in each row, and these are neither numbers nor dates."""
    return len(data.labels) == len(data.values) > _MAX_PARSED_UNIQUE_LABELS and guess_value_kind(data.labels) is None


def is_text_identifier(name: str, data: ColumnData) -> bool:
    """Return whether the column has the name of an identifier, and none of its labels repeats."""
    return is_identifier_name(name) and data.count_labels().max(initial=0) == 1


def detect_numeric_identifier(name: str, data: ColumnData, low: float, high: float) -> Diagnostic | None:
    """Return the diagnostic that excludes a numeric identifier, or None. `low` and `high` are the column's range.

    Integers that rarely repeat are an identifier if the name says so, or if they leave few gaps, as a counter does.
    """
    has_identifier_name = is_identifier_name(name)
    if not has_identifier_name and not _MIN_COUNTER_LENGTH <= high - low + 1 <= 2 * len(data.values):
        return None
    is_missing = data.is_missing()
    values = data.values[~is_missing]
    if not low < high or high - low < len(values) / 2 or np.any(values % 1):
        return None
    distinct_count = len(pd.unique(values))
    if not is_negligible_count(len(values) - distinct_count, distinct_count):
        return None
    if has_identifier_name:
        return make_note("set_aside", reason="key")

    is_counter = distinct_count >= max(_MIN_COUNTER_LENGTH, (high - low) / 2)
    # A float dtype suggests a measurement, unless missing values required it.
    is_measurement = values.dtype.kind == "f" and not is_missing.any()
    is_sequence = is_sequence_name(name) or _MIN_YEAR <= low <= high <= _MAX_YEAR
    if is_counter and not is_measurement and not is_sequence:
        return make_warning("taken_for_key")
    return None


def is_sequence_name(name: str) -> bool:
    """Return whether `name` is typical of a time, an age or a rank, whose integers are real values."""
    return _SEQUENCE_NAME.fullmatch(name.strip()) is not None


def is_person_name(name: str) -> bool:
    """Return whether `name` is typical of a column that identifies people."""
    return _PERSON_NAME.fullmatch(name.strip()) is not None


def is_identifier_name(name: str) -> bool:
    """Return whether `name` is typical of a column that identifies rows or subjects."""
    return _IDENTIFIER_NAME.fullmatch(name.strip()) is not None
