"""The binomial family, for a binary target."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from potentia.families.base import Terminology
from potentia.families.classes import ClassificationFamily, compute_log_class_counts


@dataclass(frozen=True)
class Binomial(ClassificationFamily):
    """Two classes with the logit link. The raw prediction is the log-odds of the positive class, where `y` is 1."""

    name = "binomial"
    terminology = Terminology(
        task="binary",
        regression="logistic regression",
        loss="log loss",
        response="probability",
        link_scale="log-odds",
        ratio="odds ratio",
    )
    engine_loss = "logistic"

    @property
    def class_count(self) -> int:
        return 2

    def compute_response(self, raw_prediction: NDArray) -> NDArray:
        return expit(raw_prediction)

    def compute_probabilities(self, raw_prediction: NDArray) -> NDArray:
        return expit(raw_prediction * [-1, 1])

    def compute_losses(self, raw_prediction: NDArray, y: NDArray) -> NDArray:
        """Return the log loss, log(1 + exp(log_odds)) - y * log_odds, in a form that cannot overflow."""
        log_odds = raw_prediction[:, 0]
        return np.log1p(np.exp(-np.abs(log_odds))) + np.maximum(log_odds, 0) - y * log_odds

    def fit_intercept(self, y: NDArray, weights: NDArray | None) -> NDArray[np.float64]:
        return np.diff(compute_log_class_counts(y, weights, self.class_count))

    def count_events(self, y: NDArray, frequencies: NDArray) -> int:
        return round(frequencies @ y)
