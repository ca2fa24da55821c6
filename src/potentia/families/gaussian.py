"""The Gaussian family, for a real-valued target."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from potentia.families.base import Family, Terminology, compute_weighted_mean


@dataclass(frozen=True)
class Gaussian(Family):
    """A real-valued target with the identity link and the squared error."""

    name = "gaussian"
    terminology = Terminology(
        task="regression",
        regression="linear regression",
        loss="root mean squared error",
        response="mean",
        link_scale="mean",
    )
    engine_loss = "squared"
    has_dispersion = True

    def compute_response(self, raw_prediction: NDArray) -> NDArray:
        return raw_prediction

    def compute_losses(self, raw_prediction: NDArray, y: NDArray) -> NDArray:
        return np.square(raw_prediction[:, 0] - y)

    def compute_gradient(self, raw_prediction: NDArray, y: NDArray) -> NDArray:
        return 2 * super().compute_gradient(raw_prediction, y)

    def fit_intercept(self, y: NDArray, weights: NDArray | None) -> NDArray[np.float64]:
        return np.array([np.average(y, weights=weights)], np.float64)

    def compute_variance(self, raw_prediction: NDArray) -> NDArray:
        return np.ones_like(raw_prediction)

    def compute_metrics(self, raw_prediction: NDArray, y: NDArray, weights: NDArray) -> dict[str, NDArray]:
        """Return R², which is NaN for a constant `y`, and the mean absolute error."""
        residuals = raw_prediction[:, 0] - y
        deviations = y - compute_weighted_mean(y, weights)[..., np.newaxis]
        residual_sum_of_squares = weights @ residuals**2
        total_sum_of_squares = np.vecdot(weights, deviations**2)
        return {
            "r2": 1 - residual_sum_of_squares / np.where(total_sum_of_squares > 0, total_sum_of_squares, np.nan),
            "mae": compute_weighted_mean(np.abs(residuals), weights),
        }

    def to_reported_loss(self, mean_loss: NDArray) -> NDArray:
        return np.sqrt(mean_loss)

    def fit_target_scaling(self, y: NDArray, weights: NDArray | None) -> tuple[float, float]:
        """Return the weighted mean and standard deviation of `y`."""
        mean = np.average(y, weights=weights)
        max_deviation = np.abs(y - mean).max()
        if max_deviation == 0:  # A subset of the rows can be constant although the whole sample is not.
            return float(mean), 1.0
        # Squares in the original units could overflow.
        scaled_variance = np.average(((y - mean) / max_deviation) ** 2, weights=weights)
        return float(mean), float(max_deviation * np.sqrt(scaled_variance))

    def standardize_target(self, y: NDArray, offset: float, scale: float) -> NDArray:
        return (y - offset) / scale
