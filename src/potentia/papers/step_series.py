"""Series of one member's measures, indexed by training step: smoothing, collapse and peak detection."""

import numpy as np
import pandas as pd

from potentia.collective.prototype import estimate_member_prototypes
from potentia.fitted import FittedState

#: The minimum width of a peak or plateau, as a fraction of the steps. Narrower ones are single-epoch noise.
MIN_WIDTH_FRACTION = 0.02
# A network has collapsed to a constant if no input changes its output by more than this per standard deviation.
_COLLAPSE_SLOPE = 0.01


def mask_collapsed_steps(series: pd.Series, fitted: FittedState, member: int = 0) -> pd.Series:
    """Set `series` to NaN at the steps where the network is constant, since its prototype is then rounding noise."""
    collective = fitted.collective
    if collective is None or collective.snapshots is None:
        return series
    snapshots = collective.snapshots
    is_member = snapshots.members == member
    layers = [layer[is_member] for layer in snapshots.layers]
    slopes = estimate_member_prototypes(
        fitted.predictor, collective.inputs, layers, snapshots.slopes[is_member], "slopes"
    )
    max_slopes = pd.Series(np.abs(slopes).max(axis=(1, 2)), snapshots.steps[is_member])
    # A loaded model has the weights of only some steps.
    max_slopes = max_slopes.reindex(series.index, method="nearest")
    return series.where(max_slopes > _COLLAPSE_SLOPE)


def smooth_series(series: pd.Series) -> pd.Series:
    """Return the moving median, which removes a spike where a moving mean would spread it."""
    half_window = int(len(series) * MIN_WIDTH_FRACTION / 2)
    medians = series.rolling(2 * half_window + 1, center=True, min_periods=1).median()
    return medians.where(series.notna())


def find_peak_steps(series: pd.Series, prominence: float = 0.1) -> list[int]:
    """Return the steps of the smoothed series' peaks that have at least `prominence` and the minimum width."""
    from scipy.signal import find_peaks  # Slow to import.

    smoothed = smooth_series(series).dropna()
    values = smoothed.to_numpy()
    candidates, _ = find_peaks(values, prominence=prominence, width=len(series) * MIN_WIDTH_FRACTION)

    # A moving median repeats values, and SciPy gives each of several equal maxima the whole peak's prominence.
    # So two maxima are separate peaks only if the minimum between them is `prominence` below both.
    peak_indices: list[int] = []
    for index in candidates:
        if peak_indices:
            between = values[peak_indices[-1] : index + 1]
            if min(between[0], between[-1]) - between.min() < prominence:
                continue
        peak_indices.append(index)
    return smoothed.index[peak_indices].tolist()


def count_longest_run(mask: pd.Series) -> int:
    """Return the largest number of consecutive true entries."""
    run_ids = (~mask).cumsum()
    run_lengths = mask.groupby(run_ids).sum()
    return int(run_lengths.to_numpy().max(initial=0))
