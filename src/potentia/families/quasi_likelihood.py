"""The base class of the families that model only a mean and its variance function, with the deviance as the loss."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from potentia.families.base import Family, compute_weighted_mean


@dataclass(frozen=True)
class QuasiLikelihoodFamily(Family):
    """A family for a non-negative numeric target, whose `compute_losses` is the unit deviance."""

    #: The Pearson dispersion of the standardized target. It sets the weight of the data relative to the penalties.
    dispersion: float = 1.0

    has_dispersion = True

    def __post_init__(self) -> None:
        if not 0 < self.dispersion < np.inf:
            raise ValueError(f"`dispersion` must be positive and finite, got {self.dispersion!r}.")

    @classmethod
    @abstractmethod
    def from_target(cls, y: NDArray, weights: NDArray | None) -> Self:
        """Return the family with the dispersion of `y`, or with 1 if `y` is constant."""

    def compute_gradient(self, raw_prediction: NDArray, y: NDArray) -> NDArray:
        score, _ = self.compute_score(raw_prediction, y)
        return -2 * score

    def compute_metrics(self, raw_prediction: NDArray, y: NDArray, weights: NDArray) -> dict[str, NDArray]:
        """Return D², the fraction of the null deviance that is explained, and the mean absolute error."""

        def compute_null_deviance(row_weights: NDArray) -> float:
            null_prediction = np.full_like(raw_prediction, self.fit_intercept(y, row_weights)[0])
            null_deviance = row_weights @ self.compute_losses(null_prediction, y)
            return null_deviance or np.nan

        deviance = weights @ self.compute_losses(raw_prediction, y)
        null_deviance = np.apply_along_axis(compute_null_deviance, -1, weights)
        absolute_errors = np.abs(self.compute_response(raw_prediction)[:, 0] - y)
        return {"d2": 1 - deviance / null_deviance, "mae": compute_weighted_mean(absolute_errors, weights)}
