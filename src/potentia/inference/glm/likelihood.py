"""The interface of a classical model's likelihood, and the likelihoods of independent rows.

A likelihood is a function of the *index*, the linear predictor of shape (n_indices, n_rows). Thresholds, baseline
hazards and the intercepts of matched sets are profiled or conditioned out, so one solver serves all models.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import softmax

from potentia.families import Gaussian
from potentia.families.base import TINY
from potentia.inference.linear_algebra import compute_gram, sum_over_chunks
from potentia.inference.sample import InferenceSample

#: The least information of a row, relative to the mean. It keeps a working response finite.
MIN_RELATIVE_INFORMATION = 1e-12


class Intercepts(NamedTuple):
    """The estimating equations of the intercepts that a likelihood profiles out, one per output of the family."""

    scores: NDArray | sparse.csr_array  # Unweighted, of shape (n_outputs, n_rows).
    cross_information: NDArray | sparse.csr_array  # With each row's index, weighted, of shape (n_outputs, n_rows).
    information: NDArray  # Of shape (n_outputs, n_outputs).


@dataclass
class Evaluation:
    """A likelihood and its derivatives at one index. This class has no nuisance parameters."""

    loss: float  # The negative weighted log likelihood.
    #: Each row's unweighted score and information for each index, of shape (n_indices, n_rows).
    scores: NDArray[np.float64]
    information: NDArray[np.float64]
    weights: NDArray[np.float64]

    def __post_init__(self) -> None:
        self.information = np.maximum(self.information, MIN_RELATIVE_INFORMATION * (self.information.mean() or 1))

    @property
    def working_weights(self) -> NDArray[np.float64]:
        """The weights of iteratively reweighted least squares, averaged over the indices."""
        return self.weights * self.information.mean(axis=0)

    def compute_information(self, terms: NDArray) -> NDArray[np.float64]:
        """Return the information of the coefficients of `terms`, ordered by index and then by term."""
        index_count = len(self.scores)
        blocks = np.zeros((index_count, len(terms), index_count, len(terms)))
        for index, information in enumerate(self.information):
            gram = compute_gram(terms, self.weights * information)
            blocks[index, :, index] = gram - self.compute_nuisance_information(terms, terms, index)
        return blocks.reshape(2 * [index_count * len(terms)])

    def compute_nuisance_information(self, left: NDArray, right: NDArray, index: int) -> NDArray | float:
        """Return the part of the cross information of two sets of terms that the nuisance parameters take."""
        return 0.0

    def compute_nuisance_scores(self, terms: NDArray, index: int) -> NDArray | float:
        """Return what the nuisance parameters add to each row's weighted score for `terms`."""
        return 0.0

    def compute_efficient_fractions(self, terms: NDArray, index: int) -> NDArray[np.float64]:
        """Return the fraction of each term's information that the nuisance parameters leave, of shape (n_terms, 1)."""
        totals = np.square(terms) @ (self.weights * self.information[index]) + TINY
        nuisance_parts = np.diagonal(np.atleast_2d(self.compute_nuisance_information(terms, terms, index)))
        return np.clip(1 - nuisance_parts / totals, 0, 1)[:, np.newaxis]

    def center_scores(self, scores: NDArray) -> NDArray[np.float64]:
        """Return weighted `scores` without their component along any direction in which the likelihood is constant."""
        return scores


class Likelihood(ABC):
    """The weighted log likelihood of the rows of `sample`."""

    #: Whether the likelihood depends on a constant shift of the index.
    has_intercept = True
    #: Whether one Newton step maximizes it.
    is_quadratic = False

    def __init__(self, sample: InferenceSample) -> None:
        self.sample = sample
        self.family = sample.family
        self.weights = sample.weights

    @abstractmethod
    def evaluate(self, index: NDArray) -> Evaluation: ...

    @abstractmethod
    def find_boundary_signs(self) -> NDArray[np.integer]:
        """Return -1 or 1 where a row's likelihood keeps increasing as its index tends to -∞ or ∞, and 0 elsewhere."""

    def estimate_dispersion(self, evaluation: Evaluation) -> float:
        """Return Pearson's estimate, or 1 if the family has no dispersion."""
        if not self.family.has_dispersion:
            return 1.0
        squared_scores = np.square(evaluation.scores[0]) * self.sample.exposure
        return float(self.weights @ squared_scores / evaluation.working_weights.sum())

    def compute_initial_index(self) -> NDArray[np.float64]:
        """Return the index of the model without inputs."""
        return np.zeros((self.family.index_count, len(self.sample)))

    def compute_raw_prediction(self, index: NDArray) -> NDArray[np.float64]:
        """Return the family's raw prediction at `index`, with the nuisance parameters fitted."""
        return self.expand_index(index)

    def compute_intercepts(self, index: NDArray) -> Intercepts | None:
        return None

    def expand_index(self, index: NDArray) -> NDArray[np.float64]:
        """Return the change in the raw prediction, of shape (n_rows, n_outputs), for a change in `index`."""
        return np.repeat(index.T, self.family.output_count // self.family.index_count, axis=1)

    def extract_index(self, raw_prediction: NDArray) -> NDArray[np.float64]:
        return self.family.compute_index(raw_prediction).T


class GlmLikelihood(Likelihood):
    """The likelihood or quasi-likelihood of a family with one output."""

    def __init__(self, sample: InferenceSample) -> None:
        super().__init__(sample)
        self.is_quadratic = isinstance(self.family, Gaussian)

    def evaluate(self, index: NDArray) -> Evaluation:
        y = self.sample.y
        scores, information = self.family.compute_score(index.T, y)
        loss = self.weights @ self.family.compute_losses(index.T, y)
        # The loss of a family with a dispersion is the deviance, which is twice the negative log likelihood.
        return Evaluation(loss / 2 if self.family.has_dispersion else loss, scores.T, information.T, self.weights)

    def find_boundary_signs(self) -> NDArray[np.integer]:
        y = self.sample.y
        signs = np.zeros((1, len(y)), np.int8)
        if not self.is_quadratic:
            signs[0, y == 0] = -1
        if self.family.is_probability:
            signs[0, y == 1] = 1
        return signs

    def compute_initial_index(self) -> NDArray[np.float64]:
        return np.full((1, len(self.sample)), self.family.fit_intercept(self.sample.y, self.weights)[0])


class MultinomialLikelihood(Likelihood):
    """One index per class. Their common shift is not identified, and the solver's ridge sets it to 0."""

    def evaluate(self, index: NDArray) -> Evaluation:
        y = self.sample.y
        probabilities = softmax(index, axis=0)
        scores = self.family.compute_observed(index.T, y).T - probabilities
        loss = self.weights @ self.family.compute_losses(index.T, y)
        return _MultinomialEvaluation(loss, scores, probabilities * (1 - probabilities), self.weights, probabilities)

    def find_boundary_signs(self) -> NDArray[np.integer]:
        return -(self.sample.y != np.arange(self.family.class_count)[:, np.newaxis]).astype(np.int8)

    def compute_initial_index(self) -> NDArray[np.float64]:
        intercepts = self.family.fit_intercept(self.sample.y, self.weights)
        return np.repeat(intercepts[:, np.newaxis], len(self.sample), axis=1)

    def extract_index(self, raw_prediction: NDArray) -> NDArray[np.float64]:
        return raw_prediction.T - raw_prediction.mean(axis=1)


@dataclass
class _MultinomialEvaluation(Evaluation):
    probabilities: NDArray[np.float64]

    def compute_information(self, terms: NDArray) -> NDArray[np.float64]:
        """Return the sum over rows of (diag(p) - p pᵀ) ⊗ x xᵀ."""
        class_count = len(self.probabilities)
        size = class_count * len(terms)

        def multiply_chunk(rows: slice) -> NDArray:
            scaled_terms = terms[:, rows] * np.sqrt(self.weights[rows])
            products = (self.probabilities[:, np.newaxis, rows] * scaled_terms).reshape(size, scaled_terms.shape[1])
            return products @ products.T

        blocks = -sum_over_chunks(multiply_chunk, len(self.weights), size)
        blocks = blocks.reshape(class_count, len(terms), class_count, len(terms))
        classes = np.arange(class_count)
        # The probabilities sum to 1, so each row of blocks sums to 0.
        blocks[classes, :, classes] -= blocks.sum(axis=2)
        return blocks.reshape(size, size)

    def center_scores(self, scores: NDArray) -> NDArray[np.float64]:
        return scores - self.probabilities * scores.sum(axis=0)
