"""The interface of an outcome family: its link function, loss, score and metrics.

Predictions exist on three scales:

- The *raw prediction*, of shape (n_rows, n_outputs), is the networks' output on the link scale.
- The *response*, of shape (n_rows, n_outcomes), is the prediction that users see, such as a probability.
- An *index*, of shape (n_rows, n_indices), is the linear predictor that a link-scale effect shifts, such as the
  log-odds of one class against all others.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

#: Added to a non-negative denominator to prevent division by zero.
TINY = 1e-300

_SPLIT_BIN_COUNT = 8
# The edges of the split bins are quantiles of a systematic subsample of at least this size.
_SPLIT_BIN_SAMPLE_SIZE = 10_000


@dataclass(frozen=True)
class Terminology:
    """The standard names of a family's quantities, for reports."""

    task: str  # The value of "task" in `potentia fit --json`.
    regression: str  # The corresponding classical model.
    loss: str
    response: str
    link_scale: str
    ratio: str = ""  # The name of an exponentiated link-scale effect. Empty if it has no meaning.


@dataclass(frozen=True)
class Family(ABC):
    """Base class of the outcome families. A subclass's fields are its fitted parameters."""

    name: ClassVar[str]
    terminology: ClassVar[Terminology]
    #: One of `engine.losses.LOSSES`.
    engine_loss: ClassVar[str]
    #: Whether `y` holds class indices.
    has_classes: ClassVar[bool] = False
    #: Whether the response is a probability, so that effects are shown in percentage points.
    is_probability: ClassVar[bool] = False
    #: Whether the loss must be divided by a dispersion parameter to give a log likelihood.
    has_dispersion: ClassVar[bool] = False
    #: The column of `effects(scale="link")` that holds the exponentiated effect. Empty if there is none.
    ratio_column: ClassVar[str] = ""
    #: Whether the classes are ordered.
    is_ordered: ClassVar[bool] = False
    #: Whether the target is a right-censored time to an event. The family is then a `Survival`.
    is_censored: ClassVar[bool] = False
    #: Whether the mean can be proportional to an exposure.
    takes_exposure: ClassVar[bool] = False
    #: Whether the target must be strictly positive.
    is_positive: ClassVar[bool] = False
    #: The upper bound of a numeric target.
    max_target: ClassVar[float] = np.inf
    #: Whether the target is a count.
    is_count: ClassVar[bool] = False

    @property
    def is_quantity(self) -> bool:
        """Whether the target is numeric and uncensored."""
        return not (self.has_classes or self.is_censored)

    @property
    def engine_constants(self) -> tuple[float, ...]:
        """The parameters of `engine_loss`."""
        return ()

    @property
    def class_count(self) -> int:
        """The number of classes, or 0 if the target has none."""
        return 0

    @property
    def output_count(self) -> int:
        """The number of columns of the raw prediction."""
        return 1

    @property
    def index_count(self) -> int:
        """The number of indices: one per output, or one per block of outputs, which increases by δ when they do."""
        return self.output_count

    @property
    def reported_index_count(self) -> int:
        """The number of leading indices that users see."""
        return self.index_count

    @property
    def index_weights(self) -> NDArray[np.float64]:
        """The weight of each output in the index, of shape (n_outputs,), if `reported_index_count` is 1."""
        return self.compute_index(np.eye(self.output_count))[:, 0]

    @property
    def trend(self) -> NDArray[np.float64]:
        """The direction of non-proportionality for outputs that share one index: 0 at the first, 1 at the last."""
        return np.linspace(0, 1, self.output_count)

    @abstractmethod
    def compute_response(self, raw_prediction: NDArray) -> NDArray:
        """Apply the inverse link function. The result has shape (n_rows, n_outcomes)."""

    @abstractmethod
    def compute_losses(self, raw_prediction: NDArray, y: NDArray) -> NDArray:
        """Return the pointwise loss, of shape (n_rows,)."""

    @abstractmethod
    def fit_intercept(self, y: NDArray, weights: NDArray | None) -> NDArray[np.float64]:
        """Return the raw prediction of the intercept-only model, of shape (n_outputs,)."""

    @abstractmethod
    def compute_variance(self, raw_prediction: NDArray) -> NDArray:
        """Return the variance function: the variance of `compute_observed`, up to a constant factor."""

    @abstractmethod
    def compute_metrics(self, raw_prediction: NDArray, y: NDArray, weights: NDArray) -> dict[str, NDArray]:
        """Return the family's standard metrics other than the loss, by name.

        `weights` has shape (n_rows,), or (n_draws, n_rows) for one value of each metric per bootstrap draw.
        """

    def compute_observed(self, raw_prediction: NDArray, y: NDArray) -> NDArray:
        """Return the observed outcomes whose expectation is the response, of shape (n_rows, n_outcomes).

        The values depend on `raw_prediction` only if the outcome is censored.
        """
        return y[:, np.newaxis]

    def compute_gradient(self, raw_prediction: NDArray, y: NDArray) -> NDArray:
        """Return the gradient of the pointwise loss with respect to `raw_prediction`.

        The default, response - observed, holds for a canonical link.
        """
        return self.compute_response(raw_prediction) - self.compute_observed(raw_prediction, y)

    def compute_index(self, raw_prediction: NDArray) -> NDArray:
        """Return the indices, of shape (n_rows, n_indices)."""
        return raw_prediction

    def compute_score(
        self, raw_prediction: NDArray, y: NDArray, shift: NDArray | float = 0.0
    ) -> tuple[NDArray, NDArray]:
        """Return each row's score and Fisher information for each index, both of shape (n_rows, n_indices).

        The score is the derivative of the log likelihood with respect to the index. Both are evaluated with `shift`
        added to that index alone, and may omit a common constant factor.
        """
        shifted = raw_prediction + shift
        score = self.compute_observed(shifted, y) - self.compute_response(shifted)
        return score, self.compute_variance(shifted)

    def compute_trend_score(self, raw_prediction: NDArray, y: NDArray) -> tuple[NDArray, NDArray]:
        """Return each row's efficient score and information along `trend`, both of shape (n_rows,).

        The score for the row's index is projected out. Only families with several outputs per index implement this.
        """
        raise NotImplementedError

    def to_reported_loss(self, mean_loss: NDArray) -> NDArray:
        """Convert the mean of `compute_losses` to the quantity that `terminology.loss` names."""
        return mean_loss

    def fit_target_scaling(self, y: NDArray, weights: NDArray | None) -> tuple[float, float]:
        """Return (offset, scale) such that raw_prediction = offset + scale * network output."""
        return 0.0, 1.0

    def standardize_target(self, y: NDArray, offset: float, scale: float) -> NDArray:
        """Return the target that the networks train on, whose raw prediction is their unscaled output."""
        return y

    def compute_loss_scale(self, offset: float, scale: float) -> float:
        """Return the factor that converts the reported loss of the standardized target to that of the original."""
        return scale

    def count_events(self, y: NDArray, frequencies: NDArray) -> int | None:
        """Return the number of observed events, or None if the family has no events.

        `frequencies` is each row's number of observations, multiplied by its exposure if there is one.
        """
        return None

    def assign_split_bins(self, y: NDArray) -> tuple[NDArray[np.int16], NDArray[np.bool_]]:
        """Return each row's bin for stratified splits, and a mask of the rows that are too rare to hold out."""
        stride = max(len(y) // _SPLIT_BIN_SAMPLE_SIZE, 1)
        subsample = np.sort(y[::stride])
        edges = subsample[np.arange(1, _SPLIT_BIN_COUNT) * len(subsample) // _SPLIT_BIN_COUNT]
        bins = np.searchsorted(edges, y).astype(np.int16)
        return bins, np.zeros(len(y), bool)


def compute_weighted_mean(values: NDArray, weights: NDArray) -> NDArray:
    """Return one mean of `values` for each row of `weights`, or a scalar if `weights` is a vector."""
    return weights @ values / weights.sum(axis=-1)


def compute_bounded_exp(x: NDArray, out: NDArray | None = None) -> NDArray:
    """Return exp(x), with `x` clipped so that the result is positive and its sums and products stay finite."""
    max_exponent = float(np.log(np.finfo(x.dtype).max)) * 0.75
    return np.exp(np.clip(x, -max_exponent, max_exponent, out=out), out=out)
