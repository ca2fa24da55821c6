"""The fractional family, for a proportion: the quasi-binomial model of Papke and Wooldridge (1996)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr, expit, logit

from potentia.families.base import Terminology
from potentia.families.quasi_likelihood import QuasiLikelihoodFamily


@dataclass(frozen=True)
class Fractional(QuasiLikelihoodFamily):
    """A target from 0 to 1, with mean = expit(raw_prediction) and variance ∝ mean * (1 - mean)."""

    name = "fractional"
    terminology = Terminology(
        task="proportion",
        regression="fractional logistic regression",
        loss="binomial deviance",
        response="mean",
        link_scale="log-odds",
        ratio="odds ratio",
    )
    engine_loss = "fractional"
    is_probability = True
    ratio_column = "odds_ratio"
    max_target = 1.0

    @classmethod
    def from_target(cls, y: NDArray, weights: NDArray | None) -> Self:
        """Return the family with the dispersion of `y`, or with 1 if `y` is constant."""
        mean = np.average(y, weights=weights)
        variance = np.average(np.square(y - mean), weights=weights)
        if variance == 0:
            return cls()
        return cls(float(variance / (mean * (1 - mean))))

    @property
    def engine_constants(self) -> tuple[float, ...]:
        return (self.dispersion,)

    def compute_response(self, raw_prediction: NDArray) -> NDArray:
        return expit(raw_prediction)

    def compute_variance(self, raw_prediction: NDArray) -> NDArray:
        # 1 - mean would round to 0 for a large log-odds.
        return expit(raw_prediction) * expit(-raw_prediction)

    def compute_observed(self, raw_prediction: NDArray, y: NDArray) -> NDArray:
        return y[:, np.newaxis].astype(raw_prediction.dtype, copy=False)

    def compute_losses(self, raw_prediction: NDArray, y: NDArray) -> NDArray:
        """Return the unit deviance: twice the cross-entropy of `y` and the mean, less the entropy of `y`."""
        log_odds = raw_prediction[:, 0]
        cross_entropy = np.log1p(np.exp(-np.abs(log_odds))) + np.maximum(log_odds, 0) - y * log_odds
        y = y.astype(np.float64, copy=False)  # The two terms nearly cancel if the dispersion is small.
        return 2 * (cross_entropy - entr(y) - entr(1 - y))

    def fit_intercept(self, y: NDArray, weights: NDArray | None) -> NDArray[np.float64]:
        mean = float(np.average(y, weights=weights))
        if not 0 < mean < 1:
            mean = (mean * len(y) + 0.5) / (len(y) + 1)  # A pseudocount of 0.5 keeps the log-odds finite.
        return logit([mean])
