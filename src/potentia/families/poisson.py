"""The Poisson family, for a count or a rate per unit of exposure."""

from dataclasses import dataclass

from numpy.typing import NDArray
from scipy.special import xlogy

from potentia.families.base import Terminology, compute_bounded_exp
from potentia.families.log_link import LogLinkFamily


@dataclass(frozen=True)
class Poisson(LogLinkFamily):
    """A count or a rate. Only the mean is modeled (quasi-Poisson), so the target may be overdispersed."""

    name = "poisson"
    terminology = Terminology(
        task="count",
        regression="Poisson regression",
        loss="Poisson deviance",
        response="rate",
        link_scale="log rate",
        ratio="rate ratio",
    )
    power = 1.0
    is_count = True

    def compute_losses(self, raw_prediction: NDArray, y: NDArray) -> NDArray:
        """Return the unit deviance, 2 * (y * log(y / mean) - y + mean)."""
        log_mean = raw_prediction[:, 0]
        return 2 * (xlogy(y, y) - y * log_mean - y + compute_bounded_exp(log_mean))

    def count_events(self, y: NDArray, frequencies: NDArray) -> int:
        return round(frequencies @ y)
