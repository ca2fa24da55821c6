"""The binned distribution of an input, and measures of its drift between the training rows and new rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from potentia.data.design import Design
from potentia.deployment.bins import Bins


@dataclass(frozen=True)
class InputProfile:
    """The weighted histogram of one input."""

    bins: Bins
    fractions: NDArray[np.float64]  # (n_bins,) The fraction of the total row weight in each bin.
    effective_size: float  # The number of independent rows that would estimate `fractions` as precisely.

    def __post_init__(self) -> None:
        if self.fractions.shape != (self.bins.count,):
            raise ValueError(
                f"A profile's `fractions` has shape {self.fractions.shape}; expected ({self.bins.count},)."
            )
        if not self.effective_size > 0:
            raise ValueError(f"A profile's `effective_size` is {self.effective_size}; expected a positive number.")

    @classmethod
    def from_bins(cls, bins: Bins, bin_indices: NDArray[np.integer], design: Design) -> Self:
        """Return the profile of the rows of `design`, given the bin index of each."""
        weights = design.row_weights
        fractions = np.bincount(bin_indices, weights, bins.count) / weights.sum()
        return cls(bins, fractions, _compute_effective_size(fractions, bin_indices, design))


def compute_stability_index(reference: InputProfile, current: InputProfile) -> float:
    """Return the population stability index (PSI) between two profiles with the same bins."""
    is_occupied = (reference.fractions + current.fractions) > 0
    reference_fractions = _smooth_fractions(reference, is_occupied)
    current_fractions = _smooth_fractions(current, is_occupied)
    return float((current_fractions - reference_fractions) @ np.log(current_fractions / reference_fractions))


def compute_drift_p_value(reference: InputProfile, current: InputProfile) -> float:
    """Return the p-value of Pearson's chi-squared test of H0: both profiles have the same distribution."""
    pooled_counts = reference.fractions * reference.effective_size + current.fractions * current.effective_size
    pooled_fractions = pooled_counts / (reference.effective_size + current.effective_size)
    is_occupied = pooled_fractions > 0
    squared_differences = np.square(current.fractions - reference.fractions)
    distance = np.sum(squared_differences[is_occupied] / pooled_fractions[is_occupied])
    statistic = distance / (1 / reference.effective_size + 1 / current.effective_size)
    degrees_of_freedom = max(is_occupied.sum() - 1, 1)
    return float(chdtrc(degrees_of_freedom, statistic))


def compute_probability_higher(reference: InputProfile, current: InputProfile) -> float:
    """Return the probability that a current value exceeds a reference value, or NaN for a categorical input.

    Two values in the same bin count as one half. Missing values, which are in the last bin, are ignored.
    """
    reference_fractions = reference.fractions[:-1]
    current_fractions = current.fractions[:-1]
    if not (reference.bins.is_numeric and reference_fractions.any() and current_fractions.any()):
        return np.nan
    reference_below = np.cumsum(reference_fractions) - reference_fractions / 2
    return float(current_fractions @ reference_below / (reference_fractions.sum() * current_fractions.sum()))


def _smooth_fractions(profile: InputProfile, is_occupied: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return the fractions of the occupied bins with half a row added to each, which keeps their logarithms finite."""
    smoothed_counts = profile.fractions[is_occupied] * profile.effective_size + 0.5
    return smoothed_counts / (profile.effective_size + is_occupied.sum() / 2)


def _compute_effective_size(fractions: NDArray, bin_indices: NDArray[np.integer], design: Design) -> float:
    """Return Kish's effective sample size or, with clusters, the size that the variance of `fractions` implies.

    The latter is the first-order correction of Rao and Scott (1981), and is at most Kish's size.
    """
    weights = design.row_weights
    occupied_bins = np.flatnonzero(fractions)
    kish_size = weights.sum() ** 2 / (np.square(weights) @ (1 / design.row_frequencies))
    if design.groups is None or len(occupied_bins) < 2:
        return float(kish_size)
    deviations = (bin_indices == occupied_bins[:, np.newaxis]) - fractions[occupied_bins, np.newaxis]
    variances = design.estimate_variance(deviations * (weights / weights.sum()))
    inverse_size = np.sum(variances / fractions[occupied_bins]) / (len(occupied_bins) - 1)
    return float(1 / max(inverse_size, 1 / kish_size))
