"""An estimate with its interval, its rounding in a table, and the axis limits of a forest plot."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from potentia.reporting.formatting import NO_VALUE, choose_decimals, format_number

#: The level at which a single, unadjusted p-value is worded as significant.
SIGNIFICANCE_LEVEL = 0.05

_MAX_SIGNIFICANT_DIGITS = 6
_MAX_RATIO_DECIMALS = 6
_MIN_RATIO = 1e-300  # Keeps the logarithm of a ratio finite.
_MAX_ABS_LOG_LIMIT = 30  # Keeps the limits of a ratio axis finite.
_AXIS_PADDING_FRACTION = 0.04


@dataclass(frozen=True)
class Estimate:
    """A point estimate with its confidence interval from `low` to `high`. Any field may be NaN.

    All fields but `p_value` are on one scale: the standard error of a ratio is not that of its logarithm.
    """

    value: float = math.nan
    std_error: float = math.nan
    low: float = math.nan
    high: float = math.nan
    p_value: float = math.nan

    @property
    def has_value(self) -> bool:
        return not math.isnan(self.value)

    @property
    def has_interval(self) -> bool:
        return not math.isnan(self.low)

    @property
    def margin_of_error(self) -> float:
        """The distance from `value` to the nearer bound of the interval."""
        return min(self.value - self.low, self.high - self.value)

    def is_different_from(self, null_value: float) -> bool:
        """Return whether the interval excludes `null_value`."""
        return self.low > null_value or self.high < null_value


@dataclass(frozen=True)
class Counts:
    """The observations and the events of one arm or level. NaN stands for a count that is unknown or private."""

    rows: float = math.nan
    events: float = math.nan

    @property
    def is_known(self) -> bool:
        return not math.isnan(self.rows)

    def format(self) -> str:
        """Return "events/rows", the rows alone, or "" if they are unknown."""
        if not self.is_known:
            return ""
        if math.isnan(self.events):
            return f"{self.rows:,.0f}"
        return f"{self.events:,.0f}/{self.rows:,.0f}"


@dataclass(frozen=True)
class EstimateFormatter:
    """The rounding of one table. All rows have `decimals` decimals, unless a row's precision requires others."""

    is_ratio: bool
    decimals: int
    is_signed: bool = True

    @classmethod
    def from_estimates(cls, estimates: Sequence[Estimate], *, is_ratio: bool = False, is_signed: bool = True) -> Self:
        """Return a formatter that shows two significant digits of the median standard error, or ratios to 0.01."""
        if is_ratio:
            return cls(is_ratio=True, decimals=2, is_signed=False)
        magnitudes = [estimate.margin_of_error for estimate in estimates if estimate.margin_of_error > 0]
        if not magnitudes:
            magnitudes = [abs(estimate.value) for estimate in estimates if estimate.has_value]
        typical_std_error = float(np.median(magnitudes or [0])) / 2  # A 95% margin is about two standard errors.
        return cls(is_ratio=False, decimals=choose_decimals(typical_std_error, 2), is_signed=is_signed)

    def format_value(self, estimate: Estimate) -> str:
        return self.format_at_precision(estimate.value, estimate)

    def format_interval(self, estimate: Estimate) -> str:
        if not estimate.has_interval:
            return NO_VALUE
        low = self.format_at_precision(estimate.low, estimate)
        high = self.format_at_precision(estimate.high, estimate)
        return f"{low} to {high}"

    def format_std_error(self, estimate: Estimate) -> str:
        decimals = 3 if self.is_ratio else self._choose_row_decimals(estimate)
        # Dividing by 3 adds a second digit if the first is 1 or 2, where the relative rounding error is largest.
        min_decimals = choose_decimals(estimate.std_error / 3, 1)
        return format_number(estimate.std_error, decimals=max(decimals, min_decimals))

    def format_with_interval(self, estimate: Estimate) -> str:
        if not estimate.has_interval:
            return self.format_value(estimate)
        return f"{self.format_value(estimate)} ({self.format_interval(estimate)})"

    def format_at_precision(self, value: float, estimate: Estimate) -> str:
        """Format `value` with the precision of the table row that holds `estimate`."""
        decimals = self._choose_row_decimals(estimate)
        null_value = get_null_value(self.is_ratio)
        distance_from_null = max(estimate.low - null_value, null_value - estimate.high)
        if 0 < distance_from_null < 0.5 * 10**-decimals:
            decimals += 1  # Otherwise a bound that excludes the null value would round to it.
        if self.is_ratio and value < 10:
            decimals = max(decimals, choose_decimals(value, 2))
        elif self.is_ratio:
            decimals = choose_decimals(value, 3)
        return format_number(value, signed=self.is_signed, decimals=decimals)

    def _choose_row_decimals(self, estimate: Estimate) -> int:
        """Return `decimals`, clipped to the range that the precision of `estimate` supports."""
        magnitude = abs(estimate.value)
        margin = estimate.margin_of_error
        if self.is_ratio and margin > 0:
            min_decimals = choose_decimals(margin * 10, 2)
            max_decimals = _MAX_RATIO_DECIMALS
        elif self.is_ratio:
            return self.decimals
        elif margin > 0:
            # At least one significant digit of the margin and two of the outer bound; at most three of the margin.
            margin = max(margin, magnitude / 10 ** (_MAX_SIGNIFICANT_DIGITS - 1))
            min_decimals = choose_decimals(min(margin * 10, magnitude + margin), 2)
            max_decimals = choose_decimals(margin, 3)
        else:
            # Without an interval, two or three significant digits of the value.
            min_decimals = choose_decimals(magnitude, 2)
            max_decimals = choose_decimals(magnitude, 3) if magnitude else 3
        return min(max(self.decimals, min_decimals), max_decimals)


def get_counts_heading(counts: Iterable[Counts]) -> str:
    return "n" if all(math.isnan(item.events) for item in counts) else "Events/n"


def get_null_value(is_ratio: bool) -> float:
    """Return the value that means no effect: 1 for a ratio, and 0 for a difference."""
    return 1.0 if is_ratio else 0.0


def compute_axis_limits(
    estimates_by_input: Sequence[Sequence[Estimate]], *, is_ratio: bool = False
) -> tuple[float, float]:
    """Return the limits of a forest plot's axis, such that no single imprecise estimate determines them.

    The limits include the null value, every interval that is significant after a Bonferroni adjustment within its
    input, and the innermost interval of three quarters of the inputs. Other values are included if they are at most
    1.5 times as far from the null value. The rest are clipped.
    """
    all_values = [np.zeros(1)]
    significant_distances = [0.0]
    innermost_distances = []
    for estimates in estimates_by_input:
        # Shape (n_estimates, 3), on a scale whose null value is 0.
        values = np.array([(estimate.value, estimate.low, estimate.high) for estimate in estimates]).reshape(-1, 3)
        if is_ratio:
            values = np.log(np.maximum(values, _MIN_RATIO))
        all_values.append(values.ravel())

        is_significant = [estimate.p_value * len(estimates) <= SIGNIFICANCE_LEVEL for estimate in estimates]
        significant_distances += np.abs(values[is_significant]).ravel().tolist()

        has_interval = [estimate.has_interval for estimate in estimates]
        if any(has_interval):
            outer_bound_distances = np.abs(values[has_interval, 1:]).max(axis=1)
            innermost_distances.append(outer_bound_distances.min())

    typical_distance = np.quantile(innermost_distances or [0], 0.75, method="lower")
    max_distance = 1.5 * max(*significant_distances, typical_distance) or np.inf
    values = np.concatenate(all_values)
    visible_values = values[np.isfinite(values) & (np.abs(values) <= max_distance)]
    padding = _AXIS_PADDING_FRACTION * np.ptp(visible_values) or 1.0
    limits = np.array([visible_values.min() - padding, visible_values.max() + padding])
    if is_ratio:
        limits = np.exp(np.clip(limits, -_MAX_ABS_LOG_LIMIT, _MAX_ABS_LOG_LIMIT))
    return float(limits[0]), float(limits[1])
