"""The gamma family, for a strictly positive amount."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from potentia.families.base import Terminology, compute_bounded_exp
from potentia.families.log_link import LogLinkFamily


@dataclass(frozen=True)
class Gamma(LogLinkFamily):
    """A positive amount whose standard deviation is proportional to its mean."""

    name = "gamma"
    terminology = Terminology(
        task="amount",
        regression="gamma regression",
        loss="gamma deviance",
        response="mean",
        link_scale="log mean",
        ratio="ratio of means",
    )
    power = 2.0
    is_positive = True

    def compute_losses(self, raw_prediction: NDArray, y: NDArray) -> NDArray:
        """Return the unit deviance, 2 * (y / mean - log(y / mean) - 1)."""
        log_ratio = np.log(y) - raw_prediction[:, 0]
        return 2 * (compute_bounded_exp(log_ratio) - log_ratio - 1)
