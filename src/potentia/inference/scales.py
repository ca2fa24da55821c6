"""A fitted model on the response scale or the link scale, as the residuals and weights of a linear model."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from potentia.families import Family
from potentia.inference import config
from potentia.inference.estimability import Estimability, StatusArray, assess_outcomes
from potentia.inference.glm.likelihood import Evaluation
from potentia.inference.models.regression_model import RegressionModel
from potentia.inference.sample import InferenceSample
from potentia.inference.variance.covariance import CovarianceEstimator

# Relative to the mean. It keeps a row whose outcome is all but certain from dominating a working response.
_MIN_MEAN_INFORMATION = 1e-4


class Scale(ABC):
    """Arrays have shape (n_outcomes, n_rows). `sample` has the user's family, which `model` may have replaced."""

    #: The reported columns of the family's response or index, and their names.
    outcomes: NDArray[np.intp]
    names: tuple[str, ...]
    status: StatusArray
    residuals: NDArray[np.float64]
    #: The derivative of the residuals' expectation by this scale. Its first axis may have length 1.
    information: NDArray[np.float64]
    #: The residuals' variance under the model, up to a factor.
    variances: NDArray[np.float64]
    #: The likelihood's derivatives, if it has nuisance parameters that an effect on this scale shares information with.
    profiled_evaluation: Evaluation | None = None

    def __init__(self, sample: InferenceSample, model: RegressionModel) -> None:
        self.sample = sample
        self.model = model

    @abstractmethod
    def convert(self, family: Family, raw_prediction: NDArray) -> NDArray[np.float64]:
        """Return a raw prediction of `family` on this scale."""

    @abstractmethod
    def compute_null_residuals(self) -> NDArray[np.float64]:
        """Return the residuals of a model without inputs, up to a constant."""

    def transform(self, raw_prediction: NDArray) -> NDArray[np.float64]:
        """Return a raw prediction of `model` on this scale."""
        return self.convert(self.model.sample.family, raw_prediction)

    @cached_property
    def fitted(self) -> NDArray[np.float64]:
        return self.transform(self.model.raw_prediction)

    @cached_property
    def mean_information(self) -> NDArray[np.float64]:
        """The information averaged over the outcomes, by which all of them weight their adjustment."""
        information = self.information.mean(axis=0)
        return np.maximum(information, _MIN_MEAN_INFORMATION * information.mean())

    @property
    def weights(self) -> NDArray[np.float64]:
        return self.sample.weights * self.mean_information

    @cached_property
    def covariance(self) -> CovarianceEstimator:
        relative_error = config.MIN_NETWORK_ERROR if self.model.network_weight else config.MIN_CLASSICAL_ERROR
        min_error = relative_error * self.compute_null_residuals().std(axis=1)
        return CovarianceEstimator(
            self.sample, self.model.hat_matrix, self.residuals, self.variances, self.status, min_error
        )


class ResponseScale(Scale):
    """The mean, probability or risk. Every row has the same information."""

    def __init__(self, sample: InferenceSample, model: RegressionModel, design_status: Estimability) -> None:
        super().__init__(sample, model)
        self.outcomes, self.names = _select_outcomes(sample, sample.source.target.outcomes)
        self.status = np.maximum(assess_outcomes(sample)[self.outcomes], design_status)
        family = model.sample.family
        self.observed = family.compute_observed(model.raw_prediction, model.sample.y).T[self.outcomes]
        self.residuals = self.observed - self.fitted
        self.information = np.ones((1, len(sample)))
        self.variances = family.compute_variance(model.raw_prediction).T[self.outcomes]

    def convert(self, family: Family, raw_prediction: NDArray) -> NDArray[np.float64]:
        return family.compute_response(raw_prediction).T[self.outcomes]

    def compute_null_residuals(self) -> NDArray[np.float64]:
        return self.observed


class LinkScale(Scale):
    """The index. The residuals are the likelihood's scores, and each row counts by its information."""

    def __init__(self, sample: InferenceSample, model: RegressionModel, design_status: Estimability) -> None:
        super().__init__(sample, model)
        self.outcomes, self.names = _select_outcomes(sample, sample.source.target.index_names)
        outcome_status = assess_outcomes(sample)
        if len(outcome_status) != sample.family.index_count:  # Ordered classes share their index.
            outcome_status = outcome_status.min(keepdims=True)
        self.status = np.maximum(outcome_status[self.outcomes], design_status)
        evaluation = model.fit.evaluation
        if not model.likelihood.has_intercept:
            self.profiled_evaluation = evaluation
        self.residuals = evaluation.scores[self.outcomes]
        self.information = self.variances = evaluation.information[self.outcomes]

    def convert(self, family: Family, raw_prediction: NDArray) -> NDArray[np.float64]:
        return family.compute_index(raw_prediction).T[self.outcomes]

    def compute_null_residuals(self) -> NDArray[np.float64]:
        likelihood = self.model.likelihood
        return likelihood.evaluate(likelihood.compute_initial_index()).scores[self.outcomes]


def _select_outcomes(sample: InferenceSample, names: tuple[str, ...]) -> tuple[NDArray[np.intp], tuple[str, ...]]:
    """Return the indices and the names of all outcomes or, of very many classes, of the most frequent."""
    indices = np.arange(len(names))
    if len(names) > config.MAX_OUTCOMES:
        indices = np.sort(np.argsort(-np.bincount(sample.source.y), kind="stable")[: config.MAX_OUTCOMES])
    return indices, tuple(names[index] for index in indices)
