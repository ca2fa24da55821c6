"""Rounding of the values that a fit stores or prints, so that none of them identifies a row.

A value is *shared* if at least `MIN_SHARED_ROWS` observations have it, and otherwise *rare*. A stored location on a
column's axis (a bound, knot, quantile or bin edge) is either a shared value, or a round number whose precision is set
by the spread of `MIN_SHARED_ROWS` observations. This limits disclosure, and is not differential privacy.

These functions run several times per column, so on wide tables their cost is the number of NumPy calls.
"""

from sys import float_info

import numpy as np
from numpy.typing import ArrayLike, NDArray

from potentia.limits import MIN_SHARED_ROWS

# Candidate rounding steps, coarsest first, in hundredths of the largest power of ten within a window's width.
_STEPS = (1000, 500, 200, 100, 50, 20, 10, 5, 2, 1)
# A step's multiple nearest to the middle of a window may be a rare value, so the next multiple is a candidate too.
_CANDIDATE_STEPS = np.repeat(_STEPS, 2).astype(np.float64)
_CANDIDATE_OFFSETS = np.tile([0.0, 1.0], len(_STEPS))
# The minimum distance from a rounded location to a rare value, as a fraction of the window's width.
_MIN_CLEARANCE = 0.01
# Keeps the reciprocal of a step's unit finite.
_MIN_STEP_EXPONENT = -300
# Enough observations per end to tell whether any of the outermost `MIN_SHARED_ROWS` is shared.
_EXTREME_COUNT = 2 * MIN_SHARED_ROWS


def sort_observations(values: NDArray, counts: NDArray | None = None) -> NDArray[np.float64]:
    """Return the values other than NaN in ascending order, which is the `ordered` argument of this module.

    `counts` are the observations in each row.
    """
    ordered = np.sort(_repeat_rows(values, counts))
    return ordered[: len(ordered) - np.count_nonzero(np.isnan(ordered))].astype(np.float64, copy=False)


def sort_extremes(values: NDArray, counts: NDArray | None = None) -> NDArray[np.float64]:
    """Return the first and the last `_EXTREME_COUNT` items of `sort_observations`, in linear time.

    `is_nearly_constant` and `compute_private_bounds` return the same for these as for all observations.
    """
    observations = _repeat_rows(values, counts).copy()
    is_missing = np.isnan(observations)
    if is_missing.any():
        observations = observations[~is_missing]
    if len(observations) > 2 * _EXTREME_COUNT:
        # NumPy vectorizes a partition at one index, but not at several.
        observations.partition(_EXTREME_COUNT)
        observations[_EXTREME_COUNT:].partition(-_EXTREME_COUNT)
        observations = np.concatenate([observations[:_EXTREME_COUNT], observations[-_EXTREME_COUNT:]])
    observations.sort()
    return observations.astype(np.float64, copy=False)


def is_shared(ordered: NDArray, values: ArrayLike) -> NDArray[np.bool_]:
    """Return whether at least `MIN_SHARED_ROWS` observations equal each of `values`."""
    counts = ordered.searchsorted(values, "right") - ordered.searchsorted(values, "left")
    return counts >= MIN_SHARED_ROWS


def is_nearly_constant(ordered: NDArray) -> bool:
    """Return whether too few observations vary for an effect to be fitted without singling them out."""
    if len(ordered) < MIN_SHARED_ROWS:
        return True
    low = ordered[0]
    high = ordered[-1]
    has_at_most_two_values = ordered.searchsorted(low, "right") >= ordered.searchsorted(high, "left")
    if has_at_most_two_values:
        return bool(low == high or not is_shared(ordered, [low, high]).all())
    inner_low = ordered[MIN_SHARED_ROWS - 1]
    return bool(inner_low == ordered[-MIN_SHARED_ROWS] and is_shared(ordered, inner_low))


def round_locations(ordered: NDArray, locations: ArrayLike) -> NDArray[np.float64]:
    """Return a value that may be stored for each location, or NaN if `ordered` has too few observations.

    It is the roundest number inside the narrowest window of `MIN_SHARED_ROWS` rare observations around the location.
    If there is no such window, or the rounding would pass a shared value, it is the nearest shared value.
    """
    targets = np.atleast_1d(np.asarray(locations, np.float64))
    shared, rare = _split_shared_and_rare(ordered)
    if len(rare) >= MIN_SHARED_ROWS:
        rounded = _round_within_windows(rare, *_find_narrowest_windows(rare, targets))
    else:
        rounded = np.full(len(targets), np.nan)
    if len(shared):
        nearest = shared[_find_nearest(shared, targets)]
        start = shared.searchsorted(np.minimum(targets, rounded), "left")
        end = shared.searchsorted(np.maximum(targets, rounded), "right")
        rounded = np.where(np.isnan(rounded) | (start < end), nearest, rounded)
    return rounded


def round_up(ordered: NDArray, value: float) -> float:
    """Return an observed `value` if it is shared, and otherwise a round number above it.

    The rounding step is at least the width of the narrowest window of `MIN_SHARED_ROWS` observations around `value`.
    """
    if is_shared(ordered, value):
        return float(value)
    [low], [high] = _find_narrowest_windows(ordered, np.array([value]))
    return _round_above(float(value), float(high - low))


def compute_private_bounds(ordered: NDArray) -> tuple[float, float]:
    """Return the minimum and the maximum, each rounded outward unless it is shared.

    Only the first and the last `MIN_SHARED_ROWS` observations are read.
    """
    negated_lowest = [-value for value in reversed(ordered[:MIN_SHARED_ROWS].tolist())]
    highest = ordered[-MIN_SHARED_ROWS:].tolist()
    # Unlike negation, subtraction from 0.0 never returns -0.0.
    return 0.0 - _round_maximum(negated_lowest), _round_maximum(highest)


def _repeat_rows(values: NDArray, counts: NDArray | None) -> NDArray:
    """Return one value per observation. More than `MIN_SHARED_ROWS` copies of a row would change no result."""
    if counts is None:
        return values
    return np.repeat(values, np.minimum(counts, MIN_SHARED_ROWS).astype(np.intp))


def _split_shared_and_rare(ordered: NDArray) -> tuple[NDArray, NDArray]:
    """Return the distinct shared values, and the observations of the rare values."""
    lag = MIN_SHARED_ROWS - 1
    if not (ordered[lag:] == ordered[:-lag]).any():
        return ordered[:0], ordered
    run_edges = np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]).nonzero()[0]
    run_starts = run_edges[:-1]
    run_lengths = run_edges[1:] - run_starts
    is_shared_run = run_lengths >= MIN_SHARED_ROWS
    return ordered[run_starts[is_shared_run]], ordered[(~is_shared_run).repeat(run_lengths)]


def _find_nearest(ordered: NDArray, targets: NDArray) -> NDArray[np.intp]:
    """Return the index of the observation nearest to each target."""
    above = np.minimum(ordered.searchsorted(targets), len(ordered) - 1)
    below = np.maximum(above - 1, 0)
    return np.where(targets - ordered[below] < ordered[above] - targets, below, above)


def _find_narrowest_windows(ordered: NDArray, targets: NDArray) -> tuple[NDArray, NDArray]:
    """Return the ends of the narrowest run of `MIN_SHARED_ROWS` observations that has each target's nearest one."""
    size = min(MIN_SHARED_ROWS, len(ordered))
    starts = _find_nearest(ordered, targets)[:, np.newaxis] - np.arange(size)
    starts = np.minimum(np.maximum(starts, 0), len(ordered) - size)
    window_ends = ordered[size - 1 :]
    widths = window_ends[starts] - ordered[starts]
    # The tolerance keeps floating-point error from choosing among equally wide windows.
    is_narrowest = widths * (1 - 1e-6) <= widths.min(axis=1, keepdims=True)
    start = starts[np.arange(len(targets)), is_narrowest.argmax(axis=1)]
    return ordered[start], window_ends[start]


def _round_within_windows(rare: NDArray, low: NDArray, high: NDArray) -> NDArray[np.float64]:
    """Return the roundest number inside each window that is not close to a rare value."""
    width = (high - low)[:, np.newaxis]
    middle = (low / 2 + high / 2)[:, np.newaxis]
    numerator, denominator = _compute_step_unit(width)
    with np.errstate(over="ignore"):
        multiples = np.rint(middle * denominator / numerator / _CANDIDATE_STEPS) + _CANDIDATE_OFFSETS
        candidates = multiples * _CANDIDATE_STEPS * numerator / denominator
    clearance = np.abs(rare[_find_nearest(rare, candidates)] - candidates)
    is_valid = (np.abs(candidates - middle) < width / 2) & (clearance > _MIN_CLEARANCE * width)
    roundest = candidates[np.arange(len(low)), is_valid.argmax(axis=1)]
    return np.where(is_valid.any(axis=1), roundest, middle[:, 0])


def _round_maximum(window: list[float]) -> float:
    """Return the last value of an ascending `window` if it is shared, and otherwise a round number above it."""
    if len(window) == MIN_SHARED_ROWS and window[0] == window[-1]:
        return float(window[-1])
    return _round_above(float(window[-1]), float(window[-1] - window[0]))


def _round_above(value: float, window_width: float) -> float:
    """Return the next multiple above `value` of the finest step that is at least `window_width`."""
    width = window_width or abs(value) or 1.0
    numerator, denominator = map(float, _compute_step_unit(width))
    step = min((step for step in _STEPS if step * numerator / denominator >= width), default=_STEPS[0])
    multiple = float(np.floor(value * denominator / numerator / step + _MIN_CLEARANCE)) + 1
    rounded = multiple * step * numerator / denominator
    return min(max(rounded, value), float_info.max)


def _compute_step_unit(widths: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the power of ten that is the unit of `_STEPS` for each width, as a numerator and a denominator.

    A fraction keeps the results round: 3 / 10 is the float 0.3, and 3 * 0.1 is not.
    """
    exponents = np.maximum(np.floor(np.log10(widths)) - 2, _MIN_STEP_EXPONENT)
    return 10.0 ** np.maximum(exponents, 0), 10.0 ** np.maximum(-exponents, 0)
