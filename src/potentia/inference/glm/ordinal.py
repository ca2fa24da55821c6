"""The proportional odds likelihood, with its thresholds profiled out: logit P(y > k) = thresholds[k] + index."""

from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit

from potentia.families import Ordinal
from potentia.families.base import TINY
from potentia.inference.glm.likelihood import Evaluation, Intercepts, Likelihood
from potentia.inference.linear_algebra import RIDGE
from potentia.inference.sample import InferenceSample

_MAX_STEPS = 50
_TOLERANCE = 1e-9  # Of the Newton decrement, in units of the log likelihood.
_MAX_STEP_SIZE = 4.0


class OrdinalLikelihood(Likelihood):
    has_intercept = False

    def __init__(self, sample: InferenceSample) -> None:
        super().__init__(sample)
        self._marginal_thresholds = np.array(cast(Ordinal, self.family).thresholds)
        # Successive evaluations are close, so each starts from the last one's thresholds.
        self._thresholds = self._marginal_thresholds

    def evaluate(self, index: NDArray) -> _OrdinalEvaluation:
        evaluation = self._evaluate_at(index[0], self._thresholds)
        for _ in range(_MAX_STEPS):
            gradient = evaluation.intercepts.scores @ self.weights
            step = np.linalg.solve(evaluation.intercepts.information, gradient)
            if not step @ gradient > _TOLERANCE:
                break
            # No gap between thresholds may shrink by more than half in one step.
            shrinkage = 2 * np.diff(step) / -np.diff(evaluation.thresholds)
            step /= max(1, shrinkage.max(), np.abs(step).max() / _MAX_STEP_SIZE)
            candidate = self._evaluate_at(index[0], evaluation.thresholds + step)
            while candidate.loss > evaluation.loss and step @ gradient > _TOLERANCE:
                step /= 2
                candidate = self._evaluate_at(index[0], evaluation.thresholds + step)
            evaluation = candidate
        self._thresholds = evaluation.thresholds
        return evaluation

    def find_boundary_signs(self) -> NDArray[np.integer]:
        y = self.sample.y[np.newaxis]
        return (y == self.family.class_count - 1).astype(np.int8) - (y == 0)

    def compute_raw_prediction(self, index: NDArray) -> NDArray[np.float64]:
        return index.T + (self.evaluate(index).thresholds - self._marginal_thresholds)

    def compute_intercepts(self, index: NDArray) -> Intercepts:
        return self.evaluate(index).intercepts

    def _evaluate_at(self, index: NDArray, thresholds: NDArray) -> _OrdinalEvaluation:
        y = self.sample.y
        padded = np.concatenate([[np.inf], thresholds, [-np.inf]])
        # P(class or above) and P(above the class), and their densities.
        lower = expit(padded[y] + index)
        upper = expit(padded[y + 1] + index)
        lower_density = lower * (1 - lower)
        upper_density = upper * (1 - upper)
        # The probability is lower * (1 - upper) * gap_factor, which avoids cancellation in the tails.
        gap_factors = -np.expm1(np.diff(padded))
        probabilities = lower * expit(-padded[y + 1] - index) * gap_factors[y]
        gap_scores = 1 / gap_factors - 1

        scores = self._scatter(1 - lower + gap_scores[y], -upper - gap_scores[y])
        cross_information = self._scatter(self.weights * lower_density, self.weights * upper_density)
        gap_information = np.bincount(y, self.weights, len(gap_factors))[1:-1] * (gap_scores / gap_factors)[1:-1]
        differences = np.diff(np.eye(len(thresholds)), axis=0)
        information = np.diag(cross_information.sum(axis=1) + RIDGE) + differences.T * gap_information @ differences
        return _OrdinalEvaluation(
            loss=-self.weights @ np.log(probabilities + TINY),
            scores=(1 - lower - upper)[np.newaxis],
            information=(lower_density + upper_density)[np.newaxis],
            weights=self.weights,
            thresholds=thresholds,
            intercepts=Intercepts(scores, cross_information, information),
        )

    def _scatter(self, at_lower: NDArray, at_upper: NDArray) -> sparse.csr_array:
        """Return the matrix of shape (n_thresholds, n_rows) with each row's values at its class's two thresholds."""
        y = self.sample.y
        threshold_count = self.family.output_count
        # The outer classes have only one threshold, so their other value is dropped.
        values = np.column_stack([at_lower * (y > 0), at_upper * (y < threshold_count)]).ravel()
        indices = np.column_stack([np.maximum(y - 1, 0), np.minimum(y, threshold_count - 1)]).ravel()
        return sparse.csr_array((values, indices, 2 * np.arange(len(y) + 1)), shape=(len(y), threshold_count)).T


@dataclass
class _OrdinalEvaluation(Evaluation):
    thresholds: NDArray[np.float64]
    intercepts: Intercepts

    def compute_nuisance_information(self, left: NDArray, right: NDArray, index: int) -> NDArray:
        return (self.intercepts.cross_information @ left.T).T @ self._solve_thresholds(right)

    def compute_nuisance_scores(self, terms: NDArray, index: int) -> NDArray:
        return -(self.intercepts.scores.T @ self._solve_thresholds(terms)).T * self.weights

    def center_scores(self, scores: NDArray) -> NDArray[np.float64]:
        return scores - self.working_weights * (scores.sum() / self.working_weights.sum())

    def _solve_thresholds(self, terms: NDArray) -> NDArray:
        """Return how far the thresholds fall per unit of each term's coefficient, of shape (n_thresholds, n_terms)."""
        return np.linalg.solve(self.intercepts.information, self.intercepts.cross_information @ terms.T)
