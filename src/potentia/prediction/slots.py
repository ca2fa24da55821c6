"""Fitting the slots of one input column: a standardized value, a piecewise linear basis, or categorical levels.

`ordered` is always a column's non-missing observations in ascending order, from `privacy.sort_observations`. These
functions run once per column, so on wide tables their cost is the number of NumPy calls.
"""

from dataclasses import dataclass, field
from math import ceil
from sys import float_info
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from potentia.data import privacy
from potentia.engine.encoded_table import KNOTS, LEVEL, MISSING, VALUE
from potentia.limits import MIN_SHARED_ROWS

# Soft clipping leaves a z-score in [-2, 2] almost unchanged, and maps every z-score into (-3.5, 3.5).
_SOFTNESS = 3.5**-4
# A value further from the central 98% than this many times their range would dominate the scale.
_MAX_TAIL_LENGTH = 20
# In an exponential tail, this puts the clipping limit between the largest value and the second largest.
_TAIL_EXTRAPOLATION = 2
_NORMAL_IQR = 1.35  # The interquartile range of the standard normal distribution.
_MIN_KNOT_SPACING = 1e-6


class Scaling(NamedTuple):
    """How a slot clips and standardizes its raw value. See `Encoding`."""

    low: float = 0
    high: float = 0
    center: float = 0
    scale: float = 1
    softness: float = 0


@dataclass(frozen=True)
class Slot:
    """One slot's part of an `Encoding`."""

    source: int  # The index of the input column.
    kind: int
    scaling: Scaling = field(default_factory=Scaling)
    knots: NDArray = field(default_factory=lambda: np.zeros(1))
    gain: NDArray = field(default_factory=lambda: np.ones(1))


def fit_level_slot(source: int, codes: NDArray, level_counts: NDArray, should_shrink: bool) -> Slot:
    """Return the slot of a categorical column. `level_counts` are each level's observations in the whole table."""
    level_count = len(level_counts)
    # Levels get their rows of weights in order of first appearance, so that renaming a level changes no result.
    first_indices = np.full(level_count, len(codes))
    first_indices[codes[::-1]] = np.arange(len(codes))[::-1]
    level_rows = np.argsort(np.argsort(first_indices, kind="stable"))
    # With separate weights, a small pooled or missing level could reproduce its rows' targets.
    most_frequent_row = level_rows[level_counts == level_counts.max()].min()
    level_rows[level_counts < MIN_SHARED_ROWS] = most_frequent_row
    # With more levels, each has fewer observations. A lower gain makes weight decay shrink them more.
    gain = 1.5 * min(4 / level_count, 1) ** 0.3 if should_shrink else 1
    return Slot(source, LEVEL, knots=level_rows, gain=np.full(level_count, gain))


def fit_numeric_slots(
    source: int, values: NDArray, frequencies: NDArray | None, has_missing: bool, n_knots: int
) -> list[Slot]:
    """Return the slot of a numeric column's values if they vary, and its missing indicator if `has_missing`."""
    ordered = privacy.sort_observations(values, frequencies)
    slots = []
    if len(ordered) >= MIN_SHARED_ROWS and ordered[0] < ordered[-1]:
        slots.append(_fit_value_slot(source, ordered, n_knots))
    if has_missing:
        missing_fraction = np.clip(np.isnan(values).mean(), 1 / len(values), 1 - 1 / len(values))
        scale = 1 if n_knots else np.sqrt(missing_fraction * (1 - missing_fraction))
        slots.append(Slot(source, MISSING, Scaling(low=0, high=1, center=missing_fraction, scale=scale)))
    return slots


def compute_unit_free_bounds(
    ordered: NDArray[np.float64], moments: tuple[float, float] | None = None
) -> tuple[float, float]:
    """Return `privacy.compute_private_bounds`, rounded on the standardized scale so that units do not change the fit.

    `moments` are the mean and the standard deviation of `ordered`, if the caller has already computed them.
    """
    mean, std = moments or _compute_moments(ordered)
    tails = ordered
    if len(ordered) > 2 * MIN_SHARED_ROWS:
        tails = np.concatenate([ordered[:MIN_SHARED_ROWS], ordered[-MIN_SHARED_ROWS:]])
    rounded_z_scores = privacy.compute_private_bounds((tails - mean) / std)
    rounded_bounds = [min(max(mean + std * z, -float_info.max), float_info.max) for z in rounded_z_scores]
    extremes = ordered[[0, -1]]
    low, high = np.where(privacy.is_shared(ordered, extremes), extremes, rounded_bounds).tolist()
    return low, high


def _compute_moments(ordered: NDArray[np.float64]) -> tuple[float, float]:
    """Return the mean and the standard deviation."""
    width = ordered[-1] - ordered[0]
    # In units of the range, so that squares of very large or very small values stay finite.
    normalized = (ordered - ordered[0]) / width
    return float(ordered[0] + width * normalized.mean()), float(width * normalized.std())


def _fit_value_slot(source: int, ordered: NDArray[np.float64], n_knots: int) -> Slot:
    """Return a KNOTS slot, or a VALUE slot if `n_knots` is 0 or the data support fewer than three knots."""
    trimmed = _trim_far_tails(ordered)
    clipped = _clip_rare_extremes(trimmed)
    mean, std = _compute_moments(clipped)
    low, high = compute_unit_free_bounds(clipped, (mean, std))
    if not n_knots:
        # As in the papers, the column is standardized by its ordinary mean and standard deviation.
        center, scale = _compute_moments(trimmed)
        margin = high - low
        return Slot(source, VALUE, Scaling(low - margin, high + margin, center, scale))

    # Like the bounds, the center and the knots are rounded on the standardized scale.
    standardized = (ordered.clip(low, high) - mean) / std
    run_edges = np.concatenate([[True], standardized[1:] != standardized[:-1], [True]]).nonzero()[0]
    distinct_values = standardized[run_edges[:-1]]
    if len(distinct_values) == 2:
        return Slot(source, VALUE, Scaling(low, high, center=mean, scale=high / 2 - low / 2))

    lower_quartile, median, upper_quartile = standardized[np.arange(1, 4) * (len(ordered) - 1) // 4]
    # The average of a robust scale and of the standard deviation, which is 1 here.
    relative_scale = ((upper_quartile - lower_quartile) / _NORMAL_IQR + 1) / 2
    quantiles = _choose_knot_values(distinct_values, run_edges[1:] - run_edges[:-1], n_knots)
    rounded_median, *inner_knots = privacy.round_locations(standardized, [median, *quantiles])
    scaling = Scaling(low, high, center=mean + std * rounded_median, scale=std * relative_scale, softness=_SOFTNESS)

    outer_knots = (np.array([low, high]) - mean) / std
    supported_knots = _drop_unsupported_knots(standardized, np.unique([*outer_knots, *inner_knots]))
    knots = _soft_clip_knots((supported_knots - rounded_median) / relative_scale)
    if len(knots) < 3:
        return Slot(source, VALUE, scaling)
    # With gains proportional to 1 / √knots, the penalty on a curve does not depend on the number of knots.
    gain = np.full(len(knots), 2 / len(knots) ** 0.5)
    gain[0] = 0  # The first feature is the linear term, and has no ramp.
    return Slot(source, KNOTS, scaling, knots, gain)


def _soft_clip_knots(z_scores: NDArray[np.float64]) -> NDArray[np.float32]:
    """Apply the values' soft clipping to knots, and drop those that then nearly equal the previous knot."""
    knots = np.unique((z_scores / (1 + _SOFTNESS * z_scores**4) ** 0.25).astype(np.float32))
    spacings = np.subtract(knots[1:], knots[:-1], dtype=np.float64)
    return knots[np.concatenate([[True], spacings > _MIN_KNOT_SPACING])]


def _trim_far_tails(ordered: NDArray[np.float64]) -> NDArray[np.float64]:
    """Drop the observations further than `_MAX_TAIL_LENGTH` times the range of the central 98% from that range."""
    tail_count = ceil(len(ordered) / 100)
    low = ordered[tail_count]
    high = ordered[-1 - tail_count]
    if low >= high:
        return ordered
    max_distance = _MAX_TAIL_LENGTH * (high - low)
    start = ordered.searchsorted(low - max_distance, "left")
    end = ordered.searchsorted(high + max_distance, "right")
    return ordered[start:end]


def _clip_rare_extremes(ordered: NDArray[np.float64]) -> NDArray[np.float64]:
    """Clip the few most extreme observations, so that none is far enough from the others to be fitted individually."""
    if len(ordered) < 2 * MIN_SHARED_ROWS:
        return ordered
    low = -_compute_upper_limit(-ordered[: 2 * MIN_SHARED_ROWS][::-1])
    high = _compute_upper_limit(ordered[-2 * MIN_SHARED_ROWS :])
    if low >= high:
        return ordered
    return ordered.clip(low, high)


def _compute_upper_limit(largest: NDArray[np.float64]) -> float:
    """Extrapolate from the lower half of the `2 * MIN_SHARED_ROWS` largest observations, which no outlier affects."""
    last_supported = float(largest[MIN_SHARED_ROWS])
    if privacy.is_shared(largest, last_supported):
        return last_supported
    return last_supported + _TAIL_EXTRAPOLATION * (last_supported - float(largest[0]))


def _choose_knot_values(
    distinct_values: NDArray[np.float64], counts: NDArray[np.intp], n_knots: int
) -> NDArray[np.float64]:
    """Return about `n_knots` quantiles of a column that has `counts` observations of its `distinct_values`.

    A value's count is capped at the number of observations between two knots, so that ties do not use up knots.
    """
    if len(distinct_values) <= n_knots:
        return distinct_values
    # The cap depends on the capped total, so it is found by fixed-point iteration.
    max_count = counts.sum() / n_knots
    for _ in range(4):
        max_count = np.minimum(counts, max_count).sum() / n_knots
    cumulative_counts = np.minimum(counts, max_count).cumsum()
    quantile_indices = cumulative_counts.searchsorted(np.linspace(0, cumulative_counts[-1], max(n_knots, 2)))
    # A point mass, such as many zeros, also gets knots at both adjacent values, and thereby a separate effect.
    point_masses = np.flatnonzero(counts > 3 * max_count)
    indices = np.concatenate([quantile_indices, point_masses - 1, point_masses, point_masses + 1])
    return distinct_values[np.unique(indices.clip(0, len(distinct_values) - 1))]


def _drop_unsupported_knots(ordered: NDArray[np.float64], knots: NDArray[np.float64]) -> NDArray[np.float64]:
    """Keep both ends, and the inner knots with which every knot's weight depends on `MIN_SHARED_ROWS` observations."""
    count_below = ordered.searchsorted(knots, "left").tolist()
    count_up_to = ordered.searchsorted(knots, "right").tolist()
    supported_indices = [0]
    for index in range(1, len(knots) - 1):
        count_between_neighbors = count_below[index + 1] - count_up_to[supported_indices[-1]]
        count_above = len(ordered) - count_up_to[index]
        if min(count_between_neighbors, count_below[index], count_above) >= MIN_SHARED_ROWS:
            supported_indices.append(index)
    return knots[[*supported_indices, len(knots) - 1]]
