"""Positions for the forest plot that `effects.css` draws inside the effects table.

As part of the table, a marker stays beside its row however the names wrap, on a phone and across printed pages.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

from potentia.reporting.formatting import choose_decimals, format_number
from potentia.reporting.tables.effect_table import EffectRow, EffectTable
from potentia.reporting.tables.estimates import get_null_value

_MAX_TICK_INTERVALS = 4.5  # The axis spans at most this many tick steps, and so has at most five ticks.
_MAGNITUDE_SUFFIXES = ((1e9, "bn"), (1e6, "M"), (1e3, "k"))


class Tick(NamedTuple):
    position: float
    label: str


class Marker(NamedTuple):
    css_class: str
    css_style: str


@dataclass(frozen=True)
class ForestAxis:
    """The x axis from `low` to `high`. A position is a percentage of its width."""

    low: float
    high: float
    is_ratio: bool = False  # Ratios get a logarithmic axis.

    @classmethod
    def from_table(cls, table: EffectTable) -> Self:
        low, high = table.compute_axis_limits()
        return cls(low, high, table.is_ratio)

    @property
    def null_position(self) -> float:
        """The position of the value that means no effect."""
        return self.compute_position(get_null_value(self.is_ratio))

    def compute_position(self, value: float) -> float:
        """Return the position of `value`, clipped to [0, 100]."""
        if self.is_ratio:
            fraction = math.log(max(value, self.low) / self.low) / math.log(self.high / self.low)
        else:
            fraction = (value - self.low) / (self.high - self.low)
        return round(min(max(100 * fraction, 0), 100), 1)

    def compute_ticks(self) -> list[Tick]:
        """Return two to five ticks at round values."""
        if self.is_ratio and self.high / self.low > 4:
            return self._compute_geometric_ticks()
        return self._compute_arithmetic_ticks()

    def compute_markers(self, row: EffectRow) -> list[Marker]:
        """Return the markers for the row's interval, the regression's effect and the estimate, in drawing order."""
        if row.is_reference:
            return [self._create_point_marker("base", get_null_value(self.is_ratio))]
        estimate = row.estimate
        if estimate is None or not estimate.has_value:
            return []

        markers = []
        if estimate.has_interval:
            is_clipped = estimate.low < self.low or estimate.high > self.high
            left = self.compute_position(estimate.low)
            right = 100 - self.compute_position(estimate.high)
            markers.append(Marker("ci cut" if is_clipped else "ci", f"left:{left:g}%;right:{right:.3g}%"))
        if self.low <= row.regression.value <= self.high:
            markers.append(self._create_point_marker("reg", row.regression.value))

        if estimate.value < self.low:
            css_class = "off left"
        elif estimate.value > self.high:
            css_class = "off"
        elif estimate.has_interval:
            css_class = "dot"
        else:
            css_class = "cross"
        markers.append(self._create_point_marker(css_class, estimate.value))
        return markers

    def _create_point_marker(self, css_class: str, value: float) -> Marker:
        return Marker(css_class, f"left:{self.compute_position(value):g}%")

    def _compute_geometric_ticks(self) -> list[Tick]:
        """Return ticks at the powers of 2, 5, 10 or 100."""
        base = next((base for base in (2, 5, 10) if base**_MAX_TICK_INTERVALS > self.high / self.low), 100)
        min_exponent = math.ceil(math.log(self.low, base))
        max_exponent = math.floor(math.log(self.high, base))
        ticks = []
        for exponent in range(min_exponent, max_exponent + 1):
            value = base**exponent
            label = f"{value:.2g}" if exponent < 0 else f"{value:,}"
            ticks.append(Tick(self.compute_position(value), label))
        return ticks

    def _compute_arithmetic_ticks(self) -> list[Tick]:
        """Return ticks at the multiples of a step that is 1, 2 or 5 times a power of ten."""
        min_step = (self.high - self.low) / _MAX_TICK_INTERVALS
        power_of_ten = 10.0 ** math.floor(math.log10(min_step))
        step = next(power_of_ten * factor for factor in (1, 2, 5, 10) if power_of_ten * factor >= min_step)
        unit, suffix = next(((unit, suffix) for unit, suffix in _MAGNITUDE_SUFFIXES if step >= unit), (1, ""))
        decimals = choose_decimals(step / unit, 1)
        ticks = []
        for multiple in range(math.ceil(self.low / step), math.floor(self.high / step) + 1):
            value = multiple * step
            label = "0" if multiple == 0 else format_number(value / unit, decimals=decimals) + suffix
            ticks.append(Tick(self.compute_position(value), label))
        return ticks
