"""The base class of the classification families."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from potentia.families.base import Family, compute_weighted_mean
from potentia.families.concordance import compute_auc


@dataclass(frozen=True)
class ClassificationFamily(Family):
    """A family whose `y` holds class indices and whose response is a probability."""

    has_classes = True
    is_probability = True
    ratio_column = "odds_ratio"

    @abstractmethod
    def compute_probabilities(self, raw_prediction: NDArray) -> NDArray:
        """Return the probabilities of all classes, of shape (n_rows, n_classes), ordered by their index in `y`."""

    def compute_variance(self, raw_prediction: NDArray) -> NDArray:
        probabilities = self.compute_response(raw_prediction)
        return probabilities * (1 - probabilities)

    def compute_metrics(self, raw_prediction: NDArray, y: NDArray, weights: NDArray) -> dict[str, NDArray]:
        """Return the AUC, the accuracy and the Brier score.

        With more than two classes, the AUC is the one-vs-rest macro average and the Brier score is summed over classes.
        """
        probabilities = self.compute_response(raw_prediction)
        observed = self.compute_observed(raw_prediction, y)
        class_aucs = [
            compute_auc(is_case, class_probabilities, weights)
            for is_case, class_probabilities in zip(observed.T == 1, probabilities.T, strict=True)
            if 0 < is_case.sum() < len(y)
        ]
        auc = np.mean(class_aucs, axis=0) if class_aucs else np.nan * weights.sum(axis=-1)
        is_correct = self.compute_probabilities(raw_prediction).argmax(axis=1) == y
        squared_errors = np.square(probabilities - observed).sum(axis=1)
        return {
            "auc": auc,
            "accuracy": compute_weighted_mean(is_correct, weights),
            "brier": compute_weighted_mean(squared_errors, weights),
        }

    def assign_split_bins(self, y: NDArray) -> tuple[NDArray[np.int16], NDArray[np.bool_]]:
        """Return one bin per class, and a mask of the rows that are alone in their class."""
        class_sizes = np.bincount(y)
        # Bins are numbered in order of first appearance, so that renaming the classes does not change the splits.
        first_rows = np.zeros(len(class_sizes), np.intp)
        first_rows[y[::-1]] = np.arange(len(y))[::-1]
        class_bins = np.argsort(np.argsort(first_rows)).astype(np.int16)
        is_singleton = class_sizes == 1
        return class_bins[y], is_singleton[y]


def compute_log_class_counts(y: NDArray, weights: NDArray | None, class_count: int) -> NDArray[np.float64]:
    """Return log(weighted count + 0.5) for each class. The pseudocount keeps the result finite for an absent class."""
    return np.log(np.bincount(y.astype(np.intp), weights, class_count) + 0.5)
