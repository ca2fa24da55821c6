"""Handle missing-value codes in a target: reject undeclared ones, and apply the fit's declared ones to new rows."""

import re
from collections.abc import Iterable
from itertools import compress
from typing import NoReturn, cast

import numpy as np
from numpy.typing import NDArray

from potentia.data.column_data import ColumnData, format_label
from potentia.data.event_status import EventStatus
from potentia.data.file_metadata import ColumnMetadata, FileMetadata
from potentia.data.labels import is_non_response, normalize_label
from potentia.data.numbers import parse_numbers
from potentia.data.response import Response
from potentia.data.target import Target
from potentia.diagnostics.phrases import format_list, quote_text
from potentia.diagnostics.records import Diagnostic, make_note
from potentia.errors import InputError
from potentia.families.follow_up import COMPETING_EVENT
from potentia.limits import MIN_SHARED_ROWS

# The missing-value codes of surveys: 7 to 9, 55 to 88, 777, 95 to 99, 9998, 999.9, and -1 to -9, -88, -999 and so on.
_CODE_PATTERN = re.compile(r"[7-9]|-[1-9]|-?(([5-8])\2+|9+[5-9]|99+\.9+)")
# The last value before a gap has at least this many rows if it ends a rating scale, and fewer in a sparse tail.
_MIN_SCALE_END_ROWS = 20
_MIN_SCALE_VALUES = 3
_MAX_SCALE_VALUES = 25  # A measurement with more values can have a code-like value beyond a gap by chance.
# Of the rows beyond the widest gap, this fraction must have codes. A second mode has them only by chance.
_MIN_CODE_FRACTION = 1 / 3
_NON_RESPONSE_PATTERN = re.compile(
    r"\b((do not|does not|don.?t|doesn.?t) (know|remember|recall|apply)|refus(ed|al)|declined to|(prefer|rather) not"
    r"|no (answer|response|opinion)|not (answered|applicable|asked|ascertained|stated|sure|available)|inapplicable"
    r"|(can.?t|cannot) (choose|say)|non.?response|skipped|unsure|dk|iap)\b",
    re.IGNORECASE,
)
# These labels are valid as the lowest class of a test result (-, +, ++), a treatment response, or a confidence scale.
_LOWEST_CLASS_PATTERN = re.compile(r"\W+|no(n.?| )response|not sure|unsure", re.IGNORECASE)


def reject_target_codes(response: Response, metadata: ColumnMetadata) -> None:
    """Raise `InputError` if the target, or a survival target's time, has values that look like missing-value codes."""
    target, values = response.raw_columns[0]
    frequencies = response.design.row_frequencies
    if response.status is not None:
        _reject_status_codes(response.status, frequencies)
    if not target.labels:
        missing_codes = find_missing_codes(values, frequencies)
        if missing_codes:
            _raise_for_codes(target.name, [format_label(code) for code in missing_codes])
        return
    if len(target.labels) <= 2:
        return

    labels = list(target.labels)
    code_by_label = {}
    if target.family.is_ordered:
        is_order_declared = all(diagnostic.kind != "alphabetical_classes" for diagnostic in response.diagnostics)
        non_responses = _find_non_response_labels(labels, is_order_declared=is_order_declared)
        if non_responses:
            _raise_for_codes(target.name, non_responses)
        code_by_label = {label: code for code, label in metadata.codes}
    class_codes = parse_numbers([code_by_label.get(label, label) for label in labels], ".")
    if np.isnan(class_codes).any():
        return
    class_sizes = np.bincount(values, frequencies, len(labels))
    missing_codes = find_missing_codes(class_codes, class_sizes)
    if missing_codes:
        missing_indices = np.flatnonzero(np.isin(class_codes, missing_codes))
        _raise_for_codes(target.name, [labels[index] for index in missing_indices])


def _reject_status_codes(status: EventStatus, frequencies: NDArray) -> None:
    """Raise `InputError` if a value that would count as a competing event looks like a missing-value code."""
    numbers = parse_numbers(status.labels, ".")
    if np.isnan(numbers).any():
        return
    is_code = np.isin(numbers, find_missing_codes(numbers, np.bincount(status.codes, frequencies)))
    labels = list(compress(status.labels, is_code & (status.label_causes == COMPETING_EVENT)))
    if labels:
        _raise_for_codes(status.name, labels)


def find_missing_codes(values: NDArray, frequencies: NDArray) -> list[float]:
    """Return the customary missing-value codes among `values` that a gap separates from the valid values."""
    return _find_outermost_codes(values, frequencies) or _find_codes_beyond_widest_gap(values, frequencies)


def _find_codes_beyond_widest_gap(values: NDArray, frequencies: NDArray) -> list[float]:
    """Return the codes of an integer scale where other values, such as a typing error, lie beyond the scale too."""
    if np.any(values % 1):
        return []
    distinct, inverse = np.unique(values, return_inverse=True)
    if len(distinct) < _MIN_SCALE_VALUES + 2:
        return []
    counts = np.bincount(inverse, frequencies)
    gaps = np.diff(distinct)
    is_outside = distinct > distinct[gaps.argmax()]
    if 2 * counts[is_outside].sum() > counts.sum():
        is_outside = ~is_outside
    scale = distinct[~is_outside]
    if not _MIN_SCALE_VALUES <= len(scale) <= _MAX_SCALE_VALUES or gaps.max() <= 2 * np.diff(scale).max():
        return []
    codes = [value for value in distinct[is_outside].tolist() if _is_code(value)]
    code_count = counts[np.isin(distinct, codes)].sum()
    if code_count < max(MIN_SHARED_ROWS, _MIN_CODE_FRACTION * counts[is_outside].sum()):
        return []
    return codes


def _find_outermost_codes(values: NDArray, frequencies: NDArray) -> list[float]:
    """Return the codes that lie beyond all other values."""
    if not (_is_code(values.min()) or _is_code(values.max())):
        return []
    distinct, inverse = np.unique(values, return_inverse=True)
    counts = np.bincount(inverse, frequencies)
    if np.array_equal(distinct, -distinct[::-1]) and np.all(np.diff(distinct) <= 2):
        return []  # A symmetric scale such as -2, -1, 1, 2.

    # distinct[start:stop] are the values that cannot be codes.
    start = 0
    stop = len(distinct)
    while start < stop and distinct[start] < 0 and _is_code(distinct[start]):
        start += 1
    while start < stop and distinct[stop - 1] > 0 and _is_code(distinct[stop - 1]):
        stop -= 1
    if stop - start < _MIN_SCALE_VALUES and distinct[start:stop].tolist() not in ([0, 1], [1, 2]):
        return []  # The other values are too few to form a scale.
    max_step = max(1.0, np.diff(distinct[start:stop]).max())
    # Valid values often skip one step, as 6 and 8 cylinders do. Such a gap suffices only for 9, the most common code.
    high_gap = max_step if distinct[-1] == 9 else 2 * max_step
    # If the valid values are non-negative, the sign identifies a code regardless of their spacing.
    low_gap = 1.0 if distinct[start] >= 0 else 2 * max_step
    low_count = _count_separated_values(distinct[: start + 1], counts[: start + 1], low_gap)
    high_count = _count_separated_values(distinct[stop - 1 :][::-1], counts[stop - 1 :][::-1], high_gap)
    return [*distinct[:low_count].tolist(), *distinct[len(distinct) - high_count :].tolist()]


def describe_declared_codes(target: Target, metadata: FileMetadata, *, is_checked: bool) -> list[Diagnostic]:
    """Return the diagnostics that record the missing-value codes declared for the target and the event column.

    `is_checked` is the fit's `check_target_codes`. Validation reads both back, to treat new rows in the same way.
    """
    diagnostics = []
    for name in filter(None, (target.name, target.event)):
        column = metadata.get_column(name)
        codes = tuple(code for code, label in column.codes if not label)
        if codes or column.missing_ranges:
            lows = tuple(format_label(low) for low, _ in column.missing_ranges)
            highs = tuple(format_label(high) for _, high in column.missing_ranges)
            diagnostics.append(make_note("target_missing_values", name, codes=codes, lows=lows, highs=highs))
    if not is_checked:
        diagnostics.append(make_note("target_codes_unchecked", target.name))
    return diagnostics


def is_declared_missing(column_data: ColumnData, name: str, fit_diagnostics: Iterable[Diagnostic]) -> NDArray[np.bool_]:
    """Return a mask of the values that were declared missing for the fit's target or event column `name`."""
    declarations = [
        diagnostic
        for diagnostic in fit_diagnostics
        if diagnostic.kind == "target_missing_values" and name in diagnostic.columns
    ]
    if not declarations:
        return np.zeros(len(column_data.values), bool)
    facts = cast(dict[str, tuple[str, ...]], declarations[0].facts)
    column_data = column_data.to_categorical()
    codes = set(map(normalize_label, facts["codes"]))
    is_missing_label = np.array([normalize_label(label) in codes for label in column_data.labels], bool)
    numbers = parse_numbers(column_data.labels, ".")
    for low, high in zip(facts["lows"], facts["highs"], strict=True):
        is_missing_label |= (numbers >= float(low)) & (numbers <= float(high))
    return column_data.map_labels(is_missing_label, False)


def _find_non_response_labels(labels: list[str], *, is_order_declared: bool) -> list[str]:
    """Return the non-responses among the ascending `labels`, unless a declared order puts them inside the scale."""
    non_responses = [label for label in labels if is_non_response(label) or _NON_RESPONSE_PATTERN.search(label)]
    is_lowest = labels[0] in non_responses and not _LOWEST_CLASS_PATTERN.fullmatch(labels[0])
    is_highest = labels[-1] in non_responses
    if is_lowest or is_highest or not is_order_declared:
        return non_responses
    return []


def _is_code(value: float) -> bool:
    # Rounding undoes the error of float32, which stores 99.9 as 99.90000153.
    decimals = 3 if abs(value) > 99 else 12
    return _CODE_PATTERN.fullmatch(format_label(round(float(value), decimals))) is not None


def _count_separated_values(values: NDArray, counts: NDArray, max_gap: float) -> int:
    """Return how many of `values`, which run from the outermost code inward, lie beyond a gap above `max_gap`."""
    for index in range(len(values) - 1, 0, -1):
        gap = abs(values[index] - values[index - 1])
        are_codes_frequent = counts[:index].sum() >= MIN_SHARED_ROWS
        is_scale_end = counts[index] >= _MIN_SCALE_END_ROWS
        if gap > max_gap and (are_codes_frequent or is_scale_end):
            return index
    return 0


def _raise_for_codes(name: str, labels: list[str]) -> NoReturn:
    example = quote_text(f"{name}={labels[0]}")
    raise InputError(
        f"The target {quote_text(name)} has {format_list(labels, 10)} besides its other values, which suggests codes "
        f"for no answer. Declare each with --missing-value {example} (in Python, pass missing_values to read_table and "
        "remove those rows). If they are real values, fit with --no-check-target-codes (check_target_codes=False)."
    )
