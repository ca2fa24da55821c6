"""Draw stratified, grouped training and validation splits, for the ensemble's members and for comparison models.

A *split unit* is what a split keeps together: a label of `Design.split_groups`, or one row if that is None.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from potentia.data.design import Design
from potentia.errors import InputError
from potentia.families import Family


@dataclass(frozen=True)
class Splits:
    """Masks of shape (n_members, n_rows). A row can be in neither, like the rows of a temporal holdout."""

    training: NDArray[np.bool_]
    validation: NDArray[np.bool_]


def draw_splits(family: Family, y: NDArray, design: Design, fractions: Sequence[float], seed: int) -> Splits:
    """Return one split per member, which validates on its entry of `fractions` and trains on all other rows.

    Equal `fractions` must be adjacent.
    """
    masks = []
    for index, (fraction, member_count) in enumerate(Counter(fractions).items()):
        # The second entry selects a random stream. Multiples of 5 avoid the streams that other modules use.
        seed_sequence = np.random.SeedSequence([seed, 5 * index])
        masks.append(draw_validation(family, y, design, member_count, fraction, seed_sequence))
    validation = np.concatenate(masks)
    return Splits(training=~validation, validation=validation)


def draw_validation(
    family: Family, y: NDArray, design: Design, member_count: int, fraction: float, seed: np.random.SeedSequence
) -> NDArray[np.bool_]:
    """Return validation masks of shape (n_members, n_rows), stratified by the design's strata and by bins of `y`.

    If `1 / fraction` is an integer k, the members are the folds of a repeated k-fold split. Otherwise, each member
    draws an independent sample.
    """
    generator = np.random.default_rng(seed)
    unit_bins, can_hold_out = _assign_unit_bins(family, y, design)
    bin_ends = np.cumsum(np.bincount(unit_bins))
    units_by_bin = np.split(np.argsort(unit_bins, kind="stable").astype(np.int32), bin_ends[:-1])
    unit_count = int(can_hold_out.sum())
    if unit_count < 2:
        raise InputError(
            f"Too few groups or rows per class: {unit_count} can be held out, and at least 2 are required, one for "
            "training and one for validation."
        )
    fold_count = round(1 / fraction)
    is_k_fold = fold_count > 1 and abs(fold_count * fraction - 1) < 1e-9
    fold_count = min(fold_count, unit_count) if is_k_fold else 1
    holdout_count = min(max(round(unit_count * fraction), 1), unit_count - 1)

    validation = np.zeros((member_count, len(y)), bool)
    for member in range(member_count):
        fold = member % fold_count
        if fold == 0:
            # The units are shuffled within their bins, so that a systematic sample of this order is stratified.
            order = np.concatenate([generator.permutation(units[can_hold_out[units]]) for units in units_by_bin])
            order = np.roll(order, generator.integers(unit_count))
        is_held_out = np.zeros(len(unit_bins), bool)
        if is_k_fold:
            is_held_out[order[fold::fold_count]] = True
        else:
            is_held_out[order[np.arange(holdout_count) * unit_count // holdout_count]] = True
        validation[member] = is_held_out if design.split_groups is None else is_held_out[design.split_groups]

    if design.split_blocks is not None:
        _, is_rare = family.assign_split_bins(y)
        validation &= ~is_rare
    return validation


def can_split_rows(family: Family, y: NDArray, design: Design) -> bool:
    """Return whether `draw_validation` has enough split units."""
    _, can_hold_out = _assign_unit_bins(family, y, design)
    return bool(can_hold_out.sum() >= 2)


def split_in_half(rows: NDArray[np.integer], groups: NDArray | None) -> NDArray[np.bool_]:
    """Return a mask over `rows` that selects every second group, or every second row if `groups` is None."""
    units = rows if groups is None else groups[rows]
    _, unit_ranks = np.unique(units, return_inverse=True)
    return unit_ranks % 2 == 0


def _assign_unit_bins(family: Family, y: NDArray, design: Design) -> tuple[NDArray[np.integer], NDArray[np.bool_]]:
    """Return the stratification bin of each split unit, and whether the unit can be held out."""
    row_bins: NDArray[np.integer]
    row_bins, is_rare = family.assign_split_bins(y)
    if design.strata is not None:
        _, row_bins = np.unique(design.strata * np.int64(row_bins.max() + 1) + row_bins, return_inverse=True)
    if design.split_groups is None:
        return row_bins, ~is_rare
    if design.split_blocks is not None:
        # A rare row does not keep its whole block in training. `draw_validation` exempts the row alone.
        is_rare = np.zeros_like(is_rare)
    unit_bins = np.zeros(design.split_groups.max() + 1, row_bins.dtype)
    unit_bins[design.split_groups] = row_bins
    rare_row_counts = np.bincount(design.split_groups, is_rare)
    return unit_bins, rare_row_counts == 0
