"""The multinomial family, for three or more unordered classes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from potentia.families.base import Terminology
from potentia.families.classes import ClassificationFamily, compute_log_class_counts

_MIN_ODDS = 1e-13  # Keeps the one-vs-rest log-odds finite.


@dataclass(frozen=True)
class Multinomial(ClassificationFamily):
    """Unordered classes with the softmax link. The raw prediction has one logit per class."""

    n_classes: int

    name = "multinomial"
    terminology = Terminology(
        task="multiclass",
        regression="multinomial regression",
        loss="log loss",
        response="probability",
        link_scale="log-odds",
        ratio="odds ratio",
    )
    engine_loss = "softmax"

    @property
    def class_count(self) -> int:
        return self.n_classes

    @property
    def output_count(self) -> int:
        return self.n_classes

    def compute_response(self, raw_prediction: NDArray) -> NDArray:
        odds = np.exp(_subtract_max_logit(raw_prediction))
        return (odds / odds.sum(axis=0)).T

    def compute_probabilities(self, raw_prediction: NDArray) -> NDArray:
        return self.compute_response(raw_prediction)

    def compute_losses(self, raw_prediction: NDArray, y: NDArray) -> NDArray:
        """Return the log loss, logsumexp(logits) - logits[y]."""
        logits = _subtract_max_logit(raw_prediction)
        log_normalizer = np.log(np.exp(logits).sum(axis=0))
        return log_normalizer - logits[y.astype(np.intp), np.arange(len(y))]

    def fit_intercept(self, y: NDArray, weights: NDArray | None) -> NDArray[np.float64]:
        log_counts = compute_log_class_counts(y, weights, self.class_count)
        return log_counts - log_counts.mean()

    def compute_observed(self, raw_prediction: NDArray, y: NDArray) -> NDArray:
        """Return the one-hot encoding of `y`."""
        return (y == np.arange(self.class_count)[:, np.newaxis]).astype(raw_prediction.dtype).T

    def compute_index(self, raw_prediction: NDArray) -> NDArray:
        """Return the one-vs-rest log-odds of each class."""
        logits = _subtract_max_logit(raw_prediction)
        odds = np.exp(logits)
        return (logits - np.log(np.maximum(odds.sum(axis=0) - odds, _MIN_ODDS))).T

    def compute_score(
        self, raw_prediction: NDArray, y: NDArray, shift: NDArray | float = 0.0
    ) -> tuple[NDArray, NDArray]:
        """Return the binomial score and information of each class against the rest."""
        probabilities = expit(self.compute_index(raw_prediction) + shift)
        score = self.compute_observed(raw_prediction, y) - probabilities
        information = probabilities * (1 - probabilities)
        return score, information


def _subtract_max_logit(raw_prediction: NDArray) -> NDArray:
    """Return the logits minus each row's maximum, so that `exp` cannot overflow.

    The result is transposed to shape (n_classes, n_rows), because NumPy is slow to reduce a short last axis.
    """
    logits = np.ascontiguousarray(raw_prediction.T)
    return logits - logits.max(axis=0)
