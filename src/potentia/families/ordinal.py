"""The ordinal family, for three or more ordered classes: a cumulative logit model.

There is one output per threshold between adjacent classes:

    logit P(y > k) = thresholds[k] + raw_prediction[:, k]

The odds of two rows are proportional if their raw predictions differ by a constant.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit

from potentia.families.base import TINY, Terminology, compute_weighted_mean
from potentia.families.classes import ClassificationFamily, compute_log_class_counts
from potentia.families.concordance import compute_concordance

#: Adjacent cumulative logits differ by at least this fraction of the gap between their thresholds, even if they cross.
MIN_GAP_FRACTION = 0.1
# A finite substitute for the infinite logits of P(y >= 0) = 1 and P(y >= n_classes) = 0.
_MAX_LOGIT = 1e4
# The weight of the gradient's component that departs from proportional odds. See `engine.losses.pool_output_gradients`.
_NONPROPORTIONAL_WEIGHT = 0.2


class _SortedLogits(NamedTuple):
    """Cumulative logits in decreasing order, and the permutation that sorted them."""

    logits: NDArray  # logit P(y >= k), of shape (n_classes + 1, n_rows).
    crossed_rows: NDArray[np.intp]  # The rows whose logits had to be sorted.
    sort_order: NDArray[np.intp]  # Of shape (n_thresholds, len(crossed_rows)).


@dataclass(frozen=True)
class Ordinal(ClassificationFamily):
    """Ordered classes with the cumulative logit link."""

    #: logit P(y > k) in the whole sample, which is strictly decreasing in k.
    thresholds: tuple[float, ...]

    name = "ordinal"
    terminology = Terminology(
        task="ordinal",
        regression="proportional odds regression",
        loss="log loss",
        response="probability",
        link_scale="log-odds of a higher class",
        ratio="cumulative odds ratio",
    )
    engine_loss = "cumulative"
    is_ordered = True

    def __post_init__(self) -> None:
        thresholds = self.thresholds
        if len(thresholds) < 2 or not np.isfinite(thresholds).all() or np.diff(thresholds).max() >= 0:
            raise ValueError(f"`thresholds` must be 2 or more finite, strictly decreasing numbers, got {thresholds}.")

    @classmethod
    def from_target(cls, y: NDArray, weights: NDArray | None, class_count: int) -> Self:
        """Return the family whose thresholds are the marginal cumulative logits of `y`."""
        thresholds = _compute_marginal_logits(y, weights, class_count)
        return cls(tuple(thresholds.tolist()))

    @property
    def class_count(self) -> int:
        return len(self.thresholds) + 1

    @property
    def output_count(self) -> int:
        return len(self.thresholds)

    @property
    def index_count(self) -> int:
        return 1

    @property
    def engine_constants(self) -> tuple[float, ...]:
        return _NONPROPORTIONAL_WEIGHT, *self.thresholds

    @property
    def trend(self) -> NDArray[np.float64]:
        """Linear in the thresholds. It narrows all classes by one factor, so that a rare class has no extreme score."""
        return (self.thresholds[0] - np.array(self.thresholds)) / (self.thresholds[0] - self.thresholds[-1])

    def compute_cumulative_logits(self, raw_prediction: NDArray) -> NDArray:
        """Return logit P(y > k), of shape (n_rows, n_thresholds).

        Logits that cross are sorted, which preserves monotonicity in an input.
        """
        return self._sort_logits(raw_prediction).logits[1:-1].T

    def compute_probabilities(self, raw_prediction: NDArray) -> NDArray:
        logits = self._sort_logits(raw_prediction).logits
        # expit(a) - expit(b) = expit(a) * expit(-b) * (1 - exp(b - a)), which avoids cancellation in the tails.
        return (expit(logits[:-1]) * expit(-logits[1:]) * -np.expm1(logits[1:] - logits[:-1])).T

    def compute_response(self, raw_prediction: NDArray) -> NDArray:
        return self.compute_probabilities(raw_prediction)

    def compute_observed(self, raw_prediction: NDArray, y: NDArray) -> NDArray:
        """Return the one-hot encoding of `y`."""
        return (y == np.arange(self.class_count)[:, np.newaxis]).astype(raw_prediction.dtype).T

    def compute_losses(self, raw_prediction: NDArray, y: NDArray) -> NDArray:
        """Return the log loss, with the probability factorized as in `compute_probabilities`."""
        lower, upper = _get_class_boundaries(self._sort_logits(raw_prediction).logits, y)
        return -log_expit(lower) - log_expit(-upper) - np.log(_compute_gap_factor(lower, upper))

    def compute_gradient(self, raw_prediction: NDArray, y: NDArray) -> NDArray:
        logits, crossed_rows, sort_order = self._sort_logits(raw_prediction)
        lower, upper = _get_class_boundaries(logits, y)
        gap_gradient = 1 / _compute_gap_factor(lower, upper) - 1
        classes = y.astype(np.intp)
        rows = np.arange(len(y))
        gradient = np.zeros_like(logits)
        gradient[classes, rows] = -expit(-lower) - gap_gradient
        gradient[classes + 1, rows] = expit(upper) + gap_gradient
        # Drop the two constant logits, and undo the sort.
        gradient = gradient[1:-1]
        gradient[sort_order, crossed_rows] = gradient[:, crossed_rows]
        return gradient.T

    def compute_index(self, raw_prediction: NDArray) -> NDArray:
        """Return the mean of the outputs, weighted by each threshold's marginal information on a common odds ratio."""
        exceedance = expit([np.inf, *self.thresholds, -np.inf])
        information = exceedance[1:-1] * (1 - exceedance[1:-1]) * (exceedance[:-2] - exceedance[2:])
        output_weights = (information / information.sum()).astype(raw_prediction.dtype)
        return raw_prediction @ output_weights[:, np.newaxis]

    def compute_score(
        self, raw_prediction: NDArray, y: NDArray, shift: NDArray | float = 0.0
    ) -> tuple[NDArray, NDArray]:
        """Return the score, P(Y < y) - P(Y > y), and the information, (1 - Σ P(Y = k)³) / 3 (Whitehead, 1993)."""
        exceedance = expit(self._sort_logits(raw_prediction + shift).logits)
        lower, upper = _get_class_boundaries(exceedance, y)
        score = 1 - lower - upper
        information = (1 - ((exceedance[:-1] - exceedance[1:]) ** 3).sum(axis=0)) / 3
        return score[:, np.newaxis], np.maximum(information, 0)[:, np.newaxis]

    def compute_trend_score(self, raw_prediction: NDArray, y: NDArray) -> tuple[NDArray, NDArray]:
        trend = np.pad(self.trend, 1)[:, np.newaxis]
        exceedance = expit(self._sort_logits(raw_prediction).logits)
        probabilities = self.compute_probabilities(raw_prediction).T + TINY

        # Scores have shape (n_classes, n_rows): entry k is the row's score if its class were k.
        trend_scores = -np.diff(trend * exceedance * (1 - exceedance), axis=0) / probabilities
        index_scores = 1 - exceedance[:-1] - exceedance[1:]
        covariance = (probabilities * trend_scores * index_scores).sum(axis=0)
        index_information = (probabilities * index_scores**2).sum(axis=0) + TINY
        efficient_scores = trend_scores - covariance / index_information * index_scores

        score = efficient_scores[y.astype(np.intp), np.arange(len(y))]
        information = (probabilities * efficient_scores**2).sum(axis=0)
        return score, information

    def fit_intercept(self, y: NDArray, weights: NDArray | None) -> NDArray[np.float64]:
        return _compute_marginal_logits(y, weights, self.class_count) - self.thresholds

    def compute_metrics(self, raw_prediction: NDArray, y: NDArray, weights: NDArray) -> dict[str, NDArray]:
        """Return the concordance, the accuracy, and the ranked probability score (the mean Brier score of y > k)."""
        is_above = y[:, np.newaxis] > np.arange(self.output_count)
        squared_errors = np.square(expit(self.compute_cumulative_logits(raw_prediction)) - is_above).mean(axis=1)
        is_correct = self.compute_probabilities(raw_prediction).argmax(axis=1) == y
        index = self.compute_index(raw_prediction)[:, 0]
        return {
            # For Harrell's C, a higher class corresponds to an earlier uncensored event.
            "concordance": compute_concordance(-y, np.ones(len(y), bool), index, weights),
            "accuracy": compute_weighted_mean(is_correct, weights),
            "ranked_probability_score": compute_weighted_mean(squared_errors, weights),
        }

    def assign_split_bins(self, y: NDArray) -> tuple[NDArray[np.int16], NDArray[np.bool_]]:
        # A singleton class may be held out, because its neighbors are informative about it. Out-of-fold estimates
        # that omitted it would be biased.
        return y.astype(np.int16), np.zeros(len(y), bool)

    def _sort_logits(self, raw_prediction: NDArray) -> _SortedLogits:
        """Return each row's cumulative logits, sorted where they cross so that every class probability is positive."""
        thresholds = np.array(self.thresholds, raw_prediction.dtype)[:, np.newaxis]
        logits = np.empty((self.class_count + 1, len(raw_prediction)), raw_prediction.dtype)
        logits[0] = _MAX_LOGIT
        logits[-1] = -_MAX_LOGIT
        inner_logits = logits[1:-1]
        # MIN_GAP_FRACTION of the thresholds is added only after the sort, which guarantees the minimum gap.
        np.clip(
            raw_prediction.T + (1 - MIN_GAP_FRACTION) * thresholds, -_MAX_LOGIT / 2, _MAX_LOGIT / 2, out=inner_logits
        )
        crossed_rows = np.flatnonzero((inner_logits[1:] > inner_logits[:-1]).any(axis=0))
        sort_order = np.argsort(-inner_logits[:, crossed_rows], axis=0)
        inner_logits[:, crossed_rows] = inner_logits[sort_order, crossed_rows]
        inner_logits += MIN_GAP_FRACTION * thresholds
        return _SortedLogits(logits, crossed_rows, sort_order)


def _compute_marginal_logits(y: NDArray, weights: NDArray | None, class_count: int) -> NDArray[np.float64]:
    """Return the sample's logit P(y > k), of shape (n_classes - 1,)."""
    counts = np.exp(compute_log_class_counts(y, weights, class_count))
    cumulative_counts = np.cumsum(counts)[:-1]
    return np.log((counts.sum() - cumulative_counts) / cumulative_counts)


def _get_class_boundaries(values: NDArray, y: NDArray) -> tuple[NDArray, NDArray]:
    """Return each row's `values` at the lower and the upper boundary of its class.

    `values` has shape (n_classes + 1, n_rows).
    """
    classes = y.astype(np.intp)
    rows = np.arange(len(y))
    return values[classes, rows], values[classes + 1, rows]


def _compute_gap_factor(lower: NDArray, upper: NDArray) -> NDArray:
    """Return 1 - exp(upper - lower), bounded below so that rounding cannot make it zero."""
    return np.maximum(-np.expm1(upper - lower), np.finfo(lower.dtype).eps)
