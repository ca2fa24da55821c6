"""The Tweedie family, for an amount that may be zero."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from potentia.families.base import Terminology, compute_bounded_exp
from potentia.families.log_link import LogLinkFamily


@dataclass(frozen=True)
class Tweedie(LogLinkFamily):
    """A compound Poisson-gamma amount, such as the total of a year's insurance claims."""

    name = "tweedie"
    terminology = Terminology(
        task="amount",
        regression="Tweedie regression",
        loss="Tweedie deviance",
        response="mean",
        link_scale="log mean",
        ratio="ratio of means",
    )
    # Midway between Poisson and gamma. A misspecified power costs efficiency, but biases neither the means nor the
    # standard errors.
    power = 1.5

    def compute_losses(self, raw_prediction: NDArray, y: NDArray) -> NDArray:
        """Return the unit deviance for power 1.5, which is 4 * (√y - √mean)² / √mean."""
        root_mean = compute_bounded_exp(raw_prediction[:, 0] / 2)
        root_residual = np.sqrt(y) - root_mean
        return 4 * root_residual * (root_residual / root_mean)
