"""A claim of one of the publications, and its verdict from paired runs over several seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from potentia.reporting.formatting import choose_decimals, format_number

#: Names of controls.
PLAIN_TRAINING = "plain training"
TUNED_WEIGHT_DECAY = "tuned weight decay"
#: Ordered from the least to the most favourable.
VERDICTS = ("not testable", "did not hold", "unclear", "held")


@dataclass(frozen=True)
class Claim:
    """The claim that `values` lie on one `side` of each of the `controls`. Every series has one value per seed."""

    statement: str
    published: str
    measure: str
    values: pd.Series
    side: Literal["above", "below"]
    controls: Mapping[str, pd.Series | float]
    # The same measure under plain training. It is displayed, and does not affect the verdict.
    plain_values: pd.Series | None = None
    # Test rows per modelling row, for Nadeau and Bengio's variance correction when all seeds split the same table.
    # It is 0 if each seed has an independent table.
    test_ratio: float = 0.0
    # The size of the published difference. The claim also fails if the interval excludes half of it.
    published_gain: float = 0.0

    @property
    def verdict(self) -> str:
        return self.compute_verdict(self.deciding_control)

    @property
    def deciding_control(self) -> str:
        """The control with the least favourable verdict."""
        return min(self.controls, key=lambda control: VERDICTS.index(self.compute_verdict(control)))

    def compute_interval(self, control: str) -> tuple[float, float]:
        """Return the 95% t interval for the mean of `values` minus the control, paired by seed."""
        differences = (self.values - self.controls[control]).dropna()
        seed_count = len(differences)
        if seed_count < 2:
            return np.nan, np.nan
        standard_error = differences.std() * np.sqrt(1 / seed_count + self.test_ratio)
        half_width = stdtrit(seed_count - 1, 0.975) * standard_error
        return differences.mean() - half_width, differences.mean() + half_width

    def compute_verdict(self, control: str) -> str:
        interval = np.array(self.compute_interval(control))
        if np.isnan(interval).any():
            return "not testable"
        if self.side == "below":
            interval = -interval
        if interval.min() > 0:
            return "held"
        if interval.max() <= self.published_gain / 2:
            return "did not hold"
        return "unclear"

    def format_interval(self, control: str) -> str:
        bounds = self.compute_interval(control)
        decimals = _choose_decimals(np.ptp(bounds))
        return " to ".join(format_number(bound, signed=True, decimals=decimals) for bound in bounds)


def tabulate_claims(claims: Sequence[Claim]) -> pd.DataFrame:
    """Return claims.csv: one row per claim, with the statistics of its deciding control."""
    rows = []
    for claim in claims:
        control = claim.deciding_control
        ci_low, ci_high = claim.compute_interval(control)
        plain_values = claim.controls.get(PLAIN_TRAINING, claim.plain_values)
        rows.append(
            {
                "claim": claim.statement,
                "verdict": claim.verdict,
                "published": claim.published,
                "measure": claim.measure,
                "ours": claim.values.mean(),
                "ours_std": claim.values.std(),
                "claimed_side": claim.side,
                "control": control,
                "control_value": pd.Series(claim.controls[control]).mean(),
                "difference": (ci_low + ci_high) / 2,
                "ci_low": ci_low,
                "ci_high": ci_high,
                "plain": pd.Series(plain_values, dtype=float).mean(),
                "seeds": claim.values.count(),
            }
        )
    return pd.DataFrame(rows)


def format_values(values: pd.Series | float) -> str:
    """Format a series as its mean ± standard deviation, and a fixed threshold as it is."""
    if not isinstance(values, pd.Series):
        return f"{values:g}"
    decimals = _choose_decimals(values.std())
    return f"{format_number(values.mean(), decimals=decimals)} ± {format_number(values.std(), decimals=decimals)}"


def _choose_decimals(spread: float) -> int:
    """Show two significant digits of `spread`, but at most the four decimals that the publications print."""
    if spread > 0:
        return min(choose_decimals(spread, digits=2), 4)
    return 2
