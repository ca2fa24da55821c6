"""Predictive mean matching on one or more scores, with weights and exact treatment of ties."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Scores are quantized to this many bits, so that rounding errors do not break ties.
_SCORE_BITS = 20
# A cell's index, a score and a row's index must fit in 63 bits.
_MAX_CELLS = 4096


class Donors(NamedTuple):
    """The rows in which a column is observed."""

    counts: NDArray[np.float64]  # The number of observations in each row.
    weights: NDArray[np.float64]  # Proportional to each row's probability of being drawn.


class _SortedDonors:
    """Donors in the order of a score within cells. A *run* is a maximal sequence of donors with equal keys."""

    def __init__(self, keys: NDArray[np.int64], counts: NDArray) -> None:
        sorted_keys, self.order = _sort_keys(keys)
        self.run_bounds = _find_run_bounds(sorted_keys)
        self.run_keys = sorted_keys[self.run_bounds[:-1]]
        # A *position* is a cumulative number of observations.
        self.bound_positions = np.cumulative_sum(counts[self.order], include_initial=True)[self.run_bounds]
        self.cell_positions = self.bound_positions[_find_run_bounds(self.run_keys >> (_SCORE_BITS + 1))]

    def find_nearest_runs(self, keys: NDArray[np.int64]) -> NDArray[np.intp]:
        return np.searchsorted((self.run_keys[:-1] + self.run_keys[1:]) // 2, keys)

    def locate_runs(self, runs: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Return the central position of each of `runs`, and the first and last position of its cell."""
        centers = (self.bound_positions[runs] + self.bound_positions[runs + 1]) / 2
        cells = self.run_keys[runs] >> (_SCORE_BITS + 1)
        return centers, self.cell_positions[cells], self.cell_positions[cells + 1]


def draw_donors(scores: NDArray, donors: Donors, pool_size: float, rng: np.random.Generator) -> NDArray[np.intp]:
    """Return for each recipient the index of a donor, drawn from about `pool_size` observations with similar scores.

    `scores` has shape (n_scores, n_donors + n_recipients), with the donors first. The rows are divided into cells by
    quantiles of the scores that vary less. Within its cell, a recipient's pool is a window on the remaining score.
    """
    donor_count = len(donors.counts)
    deviations = scores[:, :donor_count].std(axis=1)
    *minor_scores, major_score = scores[np.argsort(deviations)]
    slice_counts = _allocate_slices(np.sort(deviations), min(donors.counts.sum() / pool_size, _MAX_CELLS))
    cells = np.zeros(scores.shape[1], np.int64)
    for score, slice_count in zip(minor_scores, slice_counts, strict=False):
        if slice_count > 1:
            cells = _slice_cells(_build_keys(cells, score, donor_count), donors.counts, slice_count)

    keys = _build_keys(cells, major_score, donor_count)
    sorted_donors = _SortedDonors(keys[:donor_count], donors.counts)
    recipient_keys, recipient_order = _sort_keys(keys[donor_count:])  # Searches are faster in order.
    runs = sorted_donors.find_nearest_runs(recipient_keys)
    centers, cell_starts, cell_stops = sorted_donors.locate_runs(runs)
    starts = np.maximum(centers - pool_size / 2, cell_starts)
    stops = np.minimum(centers + pool_size / 2, cell_stops)

    cumulative_weights = np.cumulative_sum(donors.weights[sorted_donors.order], include_initial=True)
    bound_weights = cumulative_weights[sorted_donors.run_bounds]
    low, high = np.interp([starts, stops], sorted_donors.bound_positions, bound_weights)
    # A run is drawn first, so that all of its donors are eligible even if the window covers only a part of it.
    runs = _draw_intervals(bound_weights, low, high, rng)
    positions = _draw_intervals(cumulative_weights, bound_weights[runs], bound_weights[runs + 1], rng)
    matches = np.empty(len(positions), np.intp)
    matches[recipient_order] = sorted_donors.order[positions]
    return matches


def _allocate_slices(sorted_deviations: NDArray, cell_count: float) -> list[int]:
    """Return the number of slices of each score, such that about `cell_count` cells have equal sides."""
    slice_counts = []
    log_deviations = np.log(sorted_deviations + np.finfo(np.float64).tiny)
    for index, log_deviation in enumerate(log_deviations):
        remaining = log_deviations[index:]
        log_side = (remaining.sum() - np.log(cell_count)) / len(remaining)
        slice_counts.append(max(round(np.exp(log_deviation - log_side)), 1))
        cell_count /= slice_counts[-1]
    return slice_counts


def _build_keys(cells: NDArray[np.int64], score: NDArray, donor_count: int) -> NDArray[np.int64]:
    """Return integers that sort by cell and then by score. The nearest donor's key is always in the same cell."""
    low = score[:donor_count].min()
    high = score[:donor_count].max()
    scale = (2**_SCORE_BITS - 1) / max(high - low, 2.0**-_SCORE_BITS)
    quantized = np.rint((np.clip(score, low, high) - low) * scale).astype(np.int64)
    return (cells << (_SCORE_BITS + 1)) + quantized


def _slice_cells(keys: NDArray[np.int64], counts: NDArray, slice_count: int) -> NDArray[np.int64]:
    """Return each row's consecutive cell index, after each cell is divided at `slice_count` quantiles of its donors."""
    donor_count = len(counts)
    sorted_donors = _SortedDonors(keys[:donor_count], counts)
    centers, cell_starts, cell_stops = sorted_donors.locate_runs(np.arange(len(sorted_donors.run_keys)))
    slices = np.floor(slice_count * (centers - cell_starts) / (cell_stops - cell_starts))
    is_new_cell = (np.diff(slices) != 0) | (np.diff(cell_starts) != 0)
    first_runs = np.flatnonzero(is_new_cell) + 1
    boundaries = (sorted_donors.run_keys[first_runs - 1] + sorted_donors.run_keys[first_runs]) // 2
    return np.searchsorted(boundaries, keys).astype(np.int64)


def _sort_keys(keys: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the sorted `keys` and their indices. This is stable, and several times faster than `argsort`."""
    index_bits = len(keys).bit_length()
    packed = np.sort((keys << index_bits) + np.arange(len(keys)))
    return packed >> index_bits, packed & ((1 << index_bits) - 1)


def _find_run_bounds(sorted_values: NDArray) -> NDArray[np.intp]:
    """Return the index of the first item of each run of equal values, followed by the number of items."""
    is_bound = np.ones(len(sorted_values) + 1, bool)
    is_bound[1:-1] = sorted_values[1:] != sorted_values[:-1]
    return np.flatnonzero(is_bound)


def _draw_intervals(bounds: NDArray, low: NDArray, high: NDArray, rng: np.random.Generator) -> NDArray[np.intp]:
    """Return the index of the interval between `bounds` that contains a uniform draw from `low` to `high`."""
    return np.searchsorted(bounds[1:-1], low + (high - low) * rng.random(len(low)), "right")
