"""Find an input that identifies the subject, cluster or matched set of several rows, which are then dependent.

Ordinary categories, counts and codes repeat too. An identifier therefore needs many levels of similar frequency, and
either an unambiguous name or the layout of a panel, of matched sets or of a file that is stored cluster by cluster.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia.data.column_data import ColumnData, NativeColumn, to_column_data
from potentia.data.fixed_effects import find_nested_columns, has_mostly_repeated_labels, is_nested
from potentia.data.identifiers import is_person_name, is_sequence_name
from potentia.data.notation import is_negligible_count
from potentia.data.row_selection import RowSelection

_KEY_NAME = re.compile(r"(?i:.*[ _.-]id|id[ _.-].*|[su]id)|.*[a-z](Id|ID)")
# Numbers with these names may also be counts or measurements, such as "lipid" or years of "school".
_AMBIGUOUS_NAME = re.compile(
    r"(?i:.*id|id.*|(case|resp|user|hh|household|family|mother|child|pupil|student|teacher|class|school|firm|company"
    r"|store|clinic|hospital|site|cent(er|re)|cluster|psu|village|community|city|district|county|state|country|litter"
    r"|herd|animal|pair)[ _.]?(no|nr|num(ber)?|code)?)"
)
_PERIOD_NAME = re.compile(r"(?i:t|yr|(.*[ _.])?(year|quarter|month|week|day|date|time|period|wave|visit|round)s?)")
# The minimum effective number of levels, 1 / Σ fraction², with and without an unambiguous name.
_MIN_NAMED_LEVELS = 8
_MIN_UNNAMED_LEVELS = 15
# A code with more rows per level, such as that of a product type, is a category unless the table is sorted by it.
_MAX_ROWS_PER_NAMED_LEVEL = 200
# A panel has rows for at least this fraction of the combinations of its units and periods.
_MIN_PANEL_DENSITY = 0.5
# The first rows rule out most columns without a pass over all rows.
_SCREENED_ROW_COUNT = 1000


@dataclass(frozen=True)
class RepeatedIdentifier:
    """An input whose levels become the groups."""

    name: str
    #: Whether the rows are compared only within its levels. Otherwise it is excluded from the inputs.
    is_fixed_effect: bool


@dataclass(frozen=True)
class _Candidate:
    """A column of integers or labels."""

    name: str
    data: ColumnData
    codes: NDArray[np.intp]  # See `encode_identifier`.

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.codes)

    @property
    def effective_level_count(self) -> float:
        counts = np.bincount(self.codes, ~self.data.is_missing())
        return float(counts.sum()) ** 2 / max(float(counts @ counts), 1)

    @property
    def is_contiguous(self) -> bool:
        return bool((np.diff(self.codes) >= 0).all())


def find_repeated_identifier(
    rows: RowSelection, target: ColumnData | None, ordinary_names: Collection[str]
) -> RepeatedIdentifier | None:
    """Return the input that defines the groups, if there is one. `ordinary_names` are never taken for it.

    `target` has the selected rows of `y`, and is None for survival.
    """
    periods = list(_iter_period_codes(rows))
    is_case = _find_cases(target)
    identifiers = []
    for name, column in zip(rows.table.names, rows.table.columns, strict=True):
        if name in ordinary_names:
            continue
        is_named = is_person_name(name) or _KEY_NAME.fullmatch(name.strip()) is not None
        if not is_named and not _may_be_unnamed_identifier(name, rows, column, periods, is_case):
            continue
        data = rows.read_cells(column)
        if not _is_discrete(data):
            continue
        candidate = _Candidate(name, data, encode_identifier(data))
        if is_case is not None and _is_matched_set(candidate, is_case):
            return RepeatedIdentifier(name, is_fixed_effect=True)
        if _is_named_identifier(candidate) if is_named else _is_unnamed_identifier(candidate, rows, periods):
            identifiers.append(candidate)
    if not identifiers:
        return None
    identifier = _select_outermost(identifiers)
    return RepeatedIdentifier(identifier.name, _is_fixed_effect(identifier, rows, target))


def encode_identifier(data: ColumnData) -> NDArray[np.intp]:
    """Return codes from 0 in order of first appearance. Each row with a missing value gets its own."""
    codes, distinct_values = pd.factorize(data.values)
    is_missing = data.is_missing()
    if not is_missing.any():
        return codes
    codes[is_missing] = len(distinct_values) + np.arange(is_missing.sum())
    return pd.factorize(codes)[0]


def _is_discrete(data: ColumnData) -> bool:
    return data.has_labels or (data.kind == "number" and not np.any(data.values[np.isfinite(data.values)] % 1))


def _find_cases(target: ColumnData | None) -> NDArray[np.bool_] | None:
    """Return a mask of the rarer value of a binary target, or None for any other target."""
    if target is None or len(pd.unique(target.values)) != 2:
        return None
    is_first_value = target.values == target.values[0]
    return is_first_value if is_first_value.mean() <= 0.5 else ~is_first_value


def _iter_period_codes(rows: RowSelection) -> Iterator[NDArray[np.intp]]:
    for name, column in zip(rows.table.names, rows.table.columns, strict=True):
        if _PERIOD_NAME.fullmatch(name.strip()) or to_column_data(column[:1]).kind == "date":
            yield encode_identifier(rows.read_cells(column))


def _may_be_unnamed_identifier(
    name: str, rows: RowSelection, column: NativeColumn, periods: list[NDArray], is_case: NDArray[np.bool_] | None
) -> bool:
    """Screen a column on a few rows. A set has one case, and a panel's unit has one row in each period."""
    if _AMBIGUOUS_NAME.fullmatch(name.strip()):
        return True
    if is_sequence_name(name):
        return False
    masks = [codes == codes[0] for codes in periods]
    if is_case is not None:
        masks.append(is_case)
    for mask in masks:
        data = rows.read_cells(column, np.flatnonzero(mask)[:_SCREENED_ROW_COUNT])
        # A float dtype suggests a measurement.
        if data.values.dtype.kind != "f" and len(pd.unique(data.values)) == len(data.values):
            return True
    return False


def _is_matched_set(candidate: _Candidate, is_case: NDArray[np.bool_]) -> bool:
    """Return whether each level has exactly one case, which chance does not produce."""
    if candidate.effective_level_count < _MIN_UNNAMED_LEVELS:
        return False
    return bool((np.bincount(candidate.codes, is_case) == 1).all())


def _is_named_identifier(candidate: _Candidate) -> bool:
    missing_count = int(candidate.data.is_missing().sum())
    level_count = len(candidate.counts) - missing_count
    row_count = len(candidate.codes) - missing_count
    if is_negligible_count(row_count - level_count, level_count):
        return False
    if candidate.effective_level_count < _MIN_NAMED_LEVELS:
        return False
    return row_count <= _MAX_ROWS_PER_NAMED_LEVEL * level_count or candidate.is_contiguous


def _is_unnamed_identifier(candidate: _Candidate, rows: RowSelection, periods: list[NDArray]) -> bool:
    if candidate.effective_level_count < _MIN_UNNAMED_LEVELS or not has_mostly_repeated_labels(candidate.codes):
        return False
    is_panel = any(_is_panel(candidate.codes, period_codes) for period_codes in periods)
    if candidate.data.has_labels:
        return is_panel  # Other labels need no groups: as a category, they are adjusted for.
    has_ambiguous_name = _AMBIGUOUS_NAME.fullmatch(candidate.name.strip()) is not None
    if is_panel and has_ambiguous_name:
        return True
    is_stored_by_level = candidate.is_contiguous or _has_between_inputs(candidate, rows)
    return is_stored_by_level and (is_panel or has_ambiguous_name)


def _is_panel(unit_codes: NDArray, period_codes: NDArray) -> bool:
    period_count = int(period_codes.max()) + 1
    cell_count = (int(unit_codes.max()) + 1) * period_count
    if len(unit_codes) < _MIN_PANEL_DENSITY * cell_count:
        return False
    return bool(np.bincount(unit_codes * period_count + period_codes).max() == 1)


def _has_between_inputs(candidate: _Candidate, rows: RowSelection) -> bool:
    """Return whether another input varies between the levels and not within them, and does not just rename them."""
    for name, data in find_nested_columns(rows, candidate.codes).items():
        value_count = len(pd.unique(data.values))
        is_alias = value_count == len(candidate.counts) and (data.has_labels or name == candidate.name)
        if value_count > 1 and not is_alias:
            return True
    return False


def _select_outermost(identifiers: list[_Candidate]) -> _Candidate:
    """Return the coarsest identifier that contains the finest, such as the schools of pupils, if it has many levels."""
    finest = max(identifiers, key=lambda candidate: len(candidate.counts))
    containers = [
        candidate
        for candidate in identifiers
        if candidate.effective_level_count >= _MIN_UNNAMED_LEVELS and is_nested(candidate.codes, finest.codes)
    ]
    return min(containers, key=lambda candidate: len(candidate.counts), default=finest)


def _is_fixed_effect(identifier: _Candidate, rows: RowSelection, target: ColumnData | None) -> bool:
    """Return whether to compare rows within the identifier's levels, which is right unless it absorbs what varies."""
    if identifier.data.has_labels and not is_person_name(identifier.name):
        return True  # A category such as a panel's state stays adjusted for.
    if target is None or is_nested(target.values, identifier.codes):
        return False
    return has_mostly_repeated_labels(identifier.codes) and not _has_between_inputs(identifier, rows)
