"""The base class of the Poisson, gamma and Tweedie families."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from potentia.families.base import compute_bounded_exp
from potentia.families.quasi_likelihood import QuasiLikelihoodFamily


@dataclass(frozen=True)
class LogLinkFamily(QuasiLikelihoodFamily):
    """A family with mean = exp(raw_prediction), variance ∝ mean ** power, and the deviance as its loss.

    With an exposure, `y` is a rate and each row's weight is multiplied by its exposure.
    """

    power: ClassVar[float]
    engine_loss = "tweedie"
    takes_exposure = True
    ratio_column = "ratio"

    @classmethod
    def from_target(cls, y: NDArray, weights: NDArray | None) -> Self:
        """Return the family with the dispersion of y / mean(y), or with 1 if `y` is constant."""
        relative_y = y / np.average(y, weights=weights)
        dispersion = float(np.average(np.square(relative_y - 1), weights=weights))
        return cls(dispersion or 1.0)

    @property
    def engine_constants(self) -> tuple[float, ...]:
        return self.power, self.dispersion

    @abstractmethod
    def compute_losses(self, raw_prediction: NDArray, y: NDArray) -> NDArray:
        """Return the unit deviance, of shape (n_rows,)."""

    def compute_response(self, raw_prediction: NDArray) -> NDArray:
        return compute_bounded_exp(raw_prediction)

    def compute_score(
        self, raw_prediction: NDArray, y: NDArray, shift: NDArray | float = 0.0
    ) -> tuple[NDArray, NDArray]:
        """Return the score, (y - mean) * mean ** (1 - power), and the information, mean ** (2 - power)."""
        log_mean = raw_prediction + shift
        information = compute_bounded_exp((2 - self.power) * log_mean)
        observed = y[:, np.newaxis].astype(log_mean.dtype, copy=False)
        score = observed * compute_bounded_exp((1 - self.power) * log_mean) - information
        return score, information

    def compute_variance(self, raw_prediction: NDArray) -> NDArray:
        return compute_bounded_exp(self.power * raw_prediction)

    def fit_intercept(self, y: NDArray, weights: NDArray | None) -> NDArray[np.float64]:
        mean = float(np.average(y, weights=weights))
        if mean == 0:
            mean = 0.5 / len(y)  # A pseudocount of 0.5 in total keeps the logarithm finite.
        return np.log([mean])

    def fit_target_scaling(self, y: NDArray, weights: NDArray | None) -> tuple[float, float]:
        log_mean = float(self.fit_intercept(y, weights)[0])
        return log_mean, 1.0

    def standardize_target(self, y: NDArray, offset: float, scale: float) -> NDArray:
        return y / np.exp(offset)

    def compute_loss_scale(self, offset: float, scale: float) -> float:
        # The deviance is homogeneous of degree 2 - power in (y, mean).
        return float(np.exp((2 - self.power) * offset))
