"""Read the `entry` argument: the time at which each row of a survival target came under observation."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from potentia.data.column_data import format_label
from potentia.data.row_selection import RowSelection
from potentia.data.table_view import read_vector
from potentia.data.types import VectorLike
from potentia.diagnostics.phrases import quote_text

# Spells overlap by no more than this fraction of the time if they were computed, or stored in single precision.
_ROUNDING_TOLERANCE = 1e-7


class ParsedEntry(NamedTuple):
    name: str  # Empty if there is no `entry` argument.
    times: NDArray[np.float64] | None  # None if all rows are at risk from the time origin.
    is_clustered: bool  # Whether the groups are clusters of subjects, whose spells may overlap.


def read_entry(
    entry: VectorLike | None, exit_name: str, exit_times: NDArray, rows: RowSelection, groups: NDArray | None
) -> ParsedEntry:
    """Validate `entry` against the `exit_times` and the `groups` of the selected `rows`."""
    if entry is None:
        return ParsedEntry("", None, is_clustered=False)
    name = read_vector(entry, "entry", rows.table.row_count).name or "entry"
    subject = f"The entry {quote_text(name)}"
    times = rows.read_numbers(entry, "entry", subject)
    rows.reject_rows(times < 0, f"{subject} is negative", "Use 0 for a row that was observed from the time origin.")
    is_empty = times >= exit_times
    row = is_empty.argmax()
    rows.reject_rows(
        is_empty,
        f"{subject} is not before the time {quote_text(exit_name)}",
        f"There they are {format_label(times[row])} and {format_label(exit_times[row])}. Measure both from the same "
        "origin, in the same unit. If a row left on the day that it entered, add half a day to its time.",
    )

    is_clustered = False
    if groups is not None:
        open_spell_counts = _count_open_spells(times, exit_times, groups)
        # A subject's miscoded spell overlaps a neighbor. In a hospital or a sampling unit, most rows overlap several.
        is_clustered = bool(times.any() and np.median(open_spell_counts) > 1)
        is_overlapping = (open_spell_counts > 0) & (not is_clustered)
        row = is_overlapping.argmax()
        rows.reject_rows(
            is_overlapping,
            f"The spell from {quote_text(name)} to {quote_text(exit_name)} overlaps another of the same group",
            f"There it is from {format_label(times[row])} to {format_label(exit_times[row])}. With entry, the rows of "
            "a group are one subject's start-stop rows, so each must start at or after the end of the previous one.",
        )
    return ParsedEntry(name, times if times.any() else None, is_clustered)


def _count_open_spells(entry_times: NDArray, exit_times: NDArray, groups: NDArray) -> NDArray[np.intp]:
    """Return, for each row, the number of other spells of its group that have started and not ended at its entry."""
    row_count = len(groups)
    ends = np.maximum(exit_times * (1 - _ROUNDING_TOLERANCE), np.nextafter(entry_times, np.inf))
    # The sort is stable, so an exit precedes an entry at the same time. Each group's changes sum to 0.
    order = np.lexsort((np.concatenate([ends, entry_times]), np.tile(groups, 2)))
    open_counts = np.empty(2 * row_count, np.intp)
    open_counts[order] = np.cumsum(np.where(order < row_count, -1, 1))
    return open_counts[row_count:] - 1
