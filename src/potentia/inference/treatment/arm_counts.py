"""The observations and the events of a treatment's arms, without any from which a few rows' outcomes would follow."""

import numpy as np
from numpy.typing import NDArray

from potentia.inference import config
from potentia.inference.sample import InferenceSample
from potentia.inference.treatment.subgroups import Subgroups


def count_arm(
    sample: InferenceSample, column: int, is_member: NDArray[np.bool_], subgroups: Subgroups
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return, by subgroup, the observations and the events of the rows `is_member`, which share a value of `column`."""
    rows = subgroups.sum_values(sample.design.row_frequencies * is_member)
    rows[rows < config.MIN_ROWS] = np.nan
    if sample.event_counts is None or _is_complementary(sample, column, is_member, subgroups):
        return rows, np.full(len(rows), np.nan)
    events = subgroups.sum_values(sample.event_counts * is_member).round()
    return rows, np.where(np.isnan(rows), np.nan, events)


def _is_complementary(sample: InferenceSample, column: int, is_member: NDArray, subgroups: Subgroups) -> bool:
    """Return whether the arm's events must be suppressed, so that those of a small cell cannot be found by subtraction.

    The events of the whole table, of each level and of each subgroup are published elsewhere. Without subgroups, the
    smallest shown level is the complement. With them, a small cell has margins both ways, and no events are shown.
    """
    frequencies = sample.design.row_frequencies
    _, levels = np.unique(sample.get_observed(column), return_inverse=True)
    level_sizes = np.bincount(levels, frequencies)
    is_shown = level_sizes >= config.MIN_ROWS
    pooled_levels = np.where(is_shown[levels], levels + 1, 0)
    cell_sizes = np.bincount(pooled_levels * (len(subgroups.labels) + 1) + subgroups.codes + 1, frequencies)
    if not ((cell_sizes > 0) & (cell_sizes < config.MIN_ROWS)).any():
        return False
    smallest_level = np.where(is_shown, level_sizes, np.inf).argmin()
    return len(subgroups.labels) > 1 or bool((levels[is_member] == smallest_level).any())
