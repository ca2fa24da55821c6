"""The exact conditional likelihood of a binary outcome, given the number of cases in each set (Cox, 1970)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit, logit

from potentia.engine.compiling import kernel
from potentia.families.base import TINY
from potentia.inference.glm.likelihood import Evaluation, Likelihood
from potentia.inference.sample import InferenceSample

# The step of the index for the derivative of the conditional probabilities.
_DIFFERENCE_STEP = 1e-6
_MAX_INDEX = 25.0


class ConditionalLikelihood(Likelihood):
    """The rows of each set must have equal weights."""

    has_intercept = False

    def __init__(self, sample: InferenceSample, sets: NDArray[np.integer]) -> None:
        super().__init__(sample)
        self._sets = sets
        self._order = np.argsort(sets, kind="stable")
        self._sizes = np.bincount(sets)
        self._case_counts = np.bincount(sets, sample.y).astype(np.intp)
        self._set_weights = np.bincount(sets, self.weights) / self._sizes

    def evaluate(self, index: NDArray) -> Evaluation:
        y = self.sample.y
        log_odds = self._center_log_odds(index[0])
        probabilities, total_probabilities = self.compute_probabilities(log_odds)
        log_likelihood = self.weights @ log_expit(np.where(y == 1, log_odds, -log_odds))
        loss = self._set_weights @ np.log(total_probabilities) - log_likelihood
        # With this factor, least squares within the sets has the exact information for pairs.
        size_factors = (self._sizes / np.maximum(self._sizes - 1, 1))[self._sets]
        information = probabilities * (1 - probabilities) * size_factors
        return _ConditionalEvaluation(
            loss, (y - probabilities)[np.newaxis], information[np.newaxis], self.weights, self, log_odds, probabilities
        )

    def find_boundary_signs(self) -> NDArray[np.integer]:
        return np.zeros((1, len(self.sample)), np.int8)

    def compute_probabilities(self, log_odds: NDArray) -> tuple[NDArray, NDArray]:
        """Return each row's probability of being a case given its set's total, and each total's probability."""
        ordered = expit(log_odds[self._order])
        totals = np.empty(len(self._sizes))
        workspace = np.empty((self._sizes.max() + 2, self._case_counts.max() + 1))
        _condition_on_totals(ordered, self._sizes, self._case_counts, totals, workspace)
        probabilities = np.empty_like(ordered)
        probabilities[self._order] = ordered
        return probabilities, totals

    def _center_log_odds(self, index: NDArray) -> NDArray[np.float64]:
        """Shift each set so that its observed total is likely. That cancels, and prevents underflow."""
        shifts = logit((self._case_counts + 0.5) / (self._sizes + 1)) - np.bincount(self._sets, index) / self._sizes
        return np.clip(index + shifts[self._sets], -_MAX_INDEX, _MAX_INDEX)


@dataclass
class _ConditionalEvaluation(Evaluation):
    likelihood: ConditionalLikelihood
    log_odds: NDArray[np.float64]
    probabilities: NDArray[np.float64]

    def compute_nuisance_information(self, left: NDArray, right: NDArray, index: int) -> NDArray:
        differences = right * self.information
        for term, difference in zip(right, differences, strict=True):
            step = _DIFFERENCE_STEP / (np.abs(term).max() or 1)
            shifted, _ = self.likelihood.compute_probabilities(self.log_odds + step * term)
            difference -= (shifted - self.probabilities) / step
        return left @ (differences * self.weights).T


@kernel
def _condition_on_totals(
    probabilities: NDArray, sizes: NDArray, case_counts: NDArray, totals: NDArray, workspace: NDArray
) -> None:
    """Overwrite `probabilities` of consecutive sets with the conditional ones, and fill `totals`.

    This is the recursion of Gail, Lubin and Rubinstein (1981), run forward and backward.
    """
    # forward[i, k] is the probability of k cases in the first i rows, and backward[k] that in the rows after one.
    forward = workspace[:-1]
    backward = workspace[-1]
    start = 0
    for set_index in range(len(sizes)):
        size = sizes[set_index]
        case_count = case_counts[set_index]
        for count in range(case_count + 1):
            forward[0, count] = count == 0
            backward[count] = count == 0
        for row in range(size):
            probability = probabilities[start + row]
            forward[row + 1, 0] = forward[row, 0] * (1 - probability)
            for count in range(1, case_count + 1):
                forward[row + 1, count] = (
                    forward[row, count] * (1 - probability) + forward[row, count - 1] * probability
                )
        totals[set_index] = forward[size, case_count] + TINY

        for row in range(size - 1, -1, -1):
            probability = probabilities[start + row]
            others = 0.0
            for count in range(case_count):
                others += forward[row, count] * backward[case_count - 1 - count]
            probabilities[start + row] = probability * others / totals[set_index]
            for count in range(case_count, 0, -1):
                backward[count] = backward[count] * (1 - probability) + backward[count - 1] * probability
            backward[0] *= 1 - probability
        start += size
