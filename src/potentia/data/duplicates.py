"""Find duplicated rows, so that no split puts copies of a row on both sides.

A *match set* is a set of two or more rows with identical inputs. Its rows are not always duplicates: with a few
discrete inputs, rows collide by chance, and holding them out together would keep the model from learning their mean.
Two criteria distinguish duplicates from collisions. Duplicates have the same target, and they occur where the marginal
frequencies of the columns make a collision unlikely.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import comb

from potentia.data.schema import Column

# Thresholds on the expected number of collisions of a match set. Below the first, a collision is unlikely. From the
# second, collisions are the norm, and a new row would have matches in the training rows too.
_UNLIKELY_COLLISION_COUNT = 0.1
_COMMON_COLLISION_COUNT = 2.0
# A group with a larger fraction of the rows would unbalance the folds.
_MAX_GROUP_FRACTION = 0.05
# An unlikely match set of at most this size is grouped even if its targets differ.
_MAX_SMALL_SET_SIZE = 10
# With fewer distinct rows, their counts could have a common divisor by chance.
_MIN_DISTINCT_TILED_ROWS = 16
# A target is continuous if two random rows have the same value with less than this probability.
_MAX_CONTINUOUS_TIE_PROBABILITY = 0.01
# Equal targets in a match set are duplicates if they are this many times as frequent as between other rows.
_MIN_TIE_RATIO = 3
# After hashing these numbers of columns, the rows that are already unique are dropped.
_PRUNING_COLUMN_COUNTS = (2, 8, 32, 128, 512)
# 2**64 divided by the golden ratio, as in Fibonacci hashing.
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def find_duplicate_groups(
    columns: Sequence[Column], arrays: Sequence[NDArray], y: NDArray, *, groups_chance_ties: bool = False
) -> NDArray[np.int32] | None:
    """Return consecutive group labels from 0 that only duplicates share, or None if there are no duplicates."""
    row_count = len(y)
    inputs = [(column, array) for column, array in zip(columns, arrays, strict=True) if column.is_used]
    if not inputs:
        return None
    # Columns without levels come first, because their many values separate most rows at once.
    inputs.sort(key=lambda pair: bool(pair[0].levels))
    rows, set_labels = _find_match_sets([array for _, array in inputs])
    if not len(rows):
        return None

    target_codes = pd.factorize(y)[0].astype(np.int32)
    target_counts = np.bincount(target_codes)
    target_fractions = target_counts / row_count
    target_codes = target_codes[rows]
    is_duplicate_set, has_one_target = _classify_match_sets(inputs, rows, set_labels, target_codes, target_fractions)
    # Each row points to the first row of its group.
    representatives = np.arange(row_count, dtype=np.int32)
    first_rows = rows[_find_first_indices(set_labels)]
    representatives[rows] = np.where(is_duplicate_set[set_labels], first_rows[set_labels], rows)

    # The other sets can still contain duplicates, among their rows that also have the same target.
    may_be_tiled = len(rows) == row_count and not has_one_target.all()
    tie_probability = target_fractions @ target_fractions - 1 / row_count
    is_continuous = tie_probability < _MAX_CONTINUOUS_TIE_PROBABILITY
    if may_be_tiled or is_continuous:
        is_ungrouped = ~is_duplicate_set[set_labels]
        rows = rows[is_ungrouped]
        set_labels = set_labels[is_ungrouped]
        subset_labels = pd.factorize(set_labels * np.int64(len(target_fractions)) + target_codes[is_ungrouped])[0]
        subset_sizes = np.bincount(subset_labels)
        tile_count = np.gcd.reduce(subset_sizes)
        if may_be_tiled and tile_count > 1 and len(subset_sizes) >= _MIN_DISTINCT_TILED_ROWS:
            # Chance does not give all counts a common divisor: the whole table is repeated `tile_count` times.
            sorted_rows = rows[np.argsort(subset_labels, kind="stable")]
            representatives[sorted_rows] = np.repeat(sorted_rows[::tile_count], tile_count)
        elif is_continuous and (groups_chance_ties or _has_excess_ties(target_counts, set_labels, subset_sizes)):
            # A continuous target rarely repeats by chance, so it identifies duplicates in a set with mixed targets.
            is_in_mixed_set = ~has_one_target[set_labels]
            first_rows = rows[_find_first_indices(subset_labels)]
            representatives[rows[is_in_mixed_set]] = first_rows[subset_labels[is_in_mixed_set]]

    is_representative = representatives == np.arange(row_count, dtype=np.int32)
    if is_representative.all():
        return None
    return (np.cumsum(is_representative, dtype=np.int32) - 1)[representatives]


def _has_excess_ties(target_counts: NDArray, set_labels: NDArray, subset_sizes: NDArray) -> bool:
    """Return whether targets tie far more often within match sets than between other rows.

    `subset_sizes` counts the rows of each combination of a match set and a target value.
    """
    within_pairs = comb(np.bincount(set_labels), 2).sum()
    within_ties = comb(subset_sizes, 2).sum()
    other_pairs = comb(target_counts.sum(), 2) - within_pairs
    other_ties = comb(target_counts, 2).sum() - within_ties
    return bool(within_ties * other_pairs >= _MIN_TIE_RATIO * other_ties * within_pairs)


def _classify_match_sets(
    inputs: Sequence[tuple[Column, NDArray]],
    rows: NDArray,
    set_labels: NDArray,
    target_codes: NDArray,
    target_fractions: NDArray,
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Return, for each match set, whether its rows are duplicates, and whether they all have the same target.

    `set_labels` and `target_codes` have one entry for each of `rows`. `target_fractions` is indexed by target code.
    """
    row_count = len(inputs[0][1])
    set_sizes = np.bincount(set_labels)
    first_indices = _find_first_indices(set_labels)
    max_set_size = max(2, _MAX_GROUP_FRACTION * row_count)
    collision_counts, dominates_level = _estimate_collision_counts(inputs, rows[first_indices], set_sizes)

    first_targets = target_codes[first_indices]
    has_one_target = np.ones(len(set_sizes), bool)
    has_one_target[set_labels[target_codes != first_targets[set_labels]]] = False
    chance_agreement = target_fractions[first_targets] ** (set_sizes - 1)

    # A small, unlikely set is grouped whatever its targets. That costs nothing unless it is most of a level's rows.
    is_unlikely = collision_counts < _UNLIKELY_COLLISION_COUNT
    is_duplicate_set = is_unlikely & ~dominates_level & (set_sizes <= min(max_set_size, _MAX_SMALL_SET_SIZE))

    # The other sets are classified jointly, per range of the collision count. Grouping only those with one target would
    # spread the conflicting rows of the rest over the folds, where they mislead each other and lower the score.
    is_plausible = ~is_unlikely & (collision_counts < _COMMON_COLLISION_COUNT)
    for is_in_range in (is_unlikely, is_plausible):
        is_candidate = is_in_range & (set_sizes <= max_set_size) & ~is_duplicate_set
        if not is_candidate.any():
            continue
        min_agreement = (1 + chance_agreement[is_candidate].mean()) / 2  # Cohen's kappa of 0.5.
        if has_one_target[is_candidate].mean() >= min_agreement:
            is_duplicate_set |= is_candidate
    return is_duplicate_set, has_one_target


def _estimate_collision_counts(
    inputs: Sequence[tuple[Column, NDArray]], first_rows: NDArray, set_sizes: NDArray
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Return, for each match set, its expected number of collisions, and whether it is the majority of some level.

    The first is the number of rows that would have the set's inputs if the columns were independent. It is only an
    upper bound once all counts are below `_UNLIKELY_COLLISION_COUNT`.
    """
    row_count = len(inputs[0][1])
    collision_counts = np.full(len(set_sizes), float(row_count))
    dominates_level = np.zeros(len(set_sizes), bool)
    for column, array in inputs:
        if column.is_numeric and collision_counts.max() < _UNLIKELY_COLLISION_COUNT:
            continue
        codes = pd.factorize(array, use_na_sentinel=False)[0] if column.is_numeric else array
        value_counts = np.bincount(codes)[codes[first_rows]]
        if column.levels:
            # The model learns a level only from that level's rows, so the set's rows count.
            collision_counts *= value_counts / row_count
            dominates_level |= 2 * set_sizes > value_counts
        else:
            # The set's rows are no evidence that a numeric value is common, and the model can interpolate it.
            collision_counts *= (value_counts - set_sizes) / row_count
    return collision_counts, dominates_level


def _find_match_sets(arrays: Sequence[NDArray]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return the rows that equal another row in all `arrays`, and their set labels, numbered by first appearance."""
    row_count = len(arrays[0])
    rows = np.arange(row_count, dtype=np.int32)
    hashes = np.zeros(row_count, np.uint64)
    for column_count, array in enumerate(arrays, 1):
        _update_hashes(hashes, array if len(rows) == row_count else array[rows])
        is_last_column = column_count == len(arrays)
        if column_count not in _PRUNING_COLUMN_COUNTS and not is_last_column:
            continue
        repeated_hashes, repeat_count = _find_repeated_hashes(hashes)
        if repeat_count == 0:
            return np.empty(0, np.int32), np.empty(0, np.int32)
        if repeat_count < len(rows) / 2 or is_last_column:
            is_repeated = pd.Series(hashes, copy=False).isin(repeated_hashes).to_numpy()
            rows = rows[is_repeated]
            hashes = hashes[is_repeated]
    return rows, pd.factorize(hashes)[0].astype(np.int32)


def _update_hashes(hashes: NDArray[np.uint64], array: NDArray) -> None:
    """Mix each row's value in `array` into its hash, in place."""
    # Equal values need equal bits. Adding zero converts -0.0 to 0.0, and NaN has many bit patterns.
    values = np.add(array, 0.0, dtype=np.float64)
    values[np.isnan(values)] = np.inf
    hashes ^= values.view(np.uint64)
    hashes ^= hashes >> np.uint64(32)
    hashes *= _HASH_MULTIPLIER
    hashes ^= hashes >> np.uint64(29)


def _find_repeated_hashes(hashes: NDArray[np.uint64]) -> tuple[NDArray[np.uint64], int]:
    """Return the distinct hashes that occur more than once, and the number of entries that repeat an earlier one."""
    sorted_hashes = np.sort(hashes)
    is_repeat = sorted_hashes[1:] == sorted_hashes[:-1]
    is_first_repeat = is_repeat & ~np.r_[False, is_repeat[:-1]]
    return sorted_hashes[1:][is_first_repeat], int(is_repeat.sum())


def _find_first_indices(labels: NDArray) -> NDArray[np.intp]:
    """Return the index of the first occurrence of each label. `labels` must be numbered by first appearance."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(labels), prepend=-1))
