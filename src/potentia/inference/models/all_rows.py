"""Let all rows of a large table count, although the inference holds only a subsample.

A regression is refitted on all rows, a chunk at a time. Any other estimate is then corrected by that regression's
change, as a control variate (Chen and Chen, 2000).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from potentia import parallel
from potentia.families.base import TINY
from potentia.inference.glm.solver import fit_glm
from potentia.inference.linear_algebra import split_rows
from potentia.inference.model_terms import build_problem
from potentia.inference.models.regression_model import RegressionModel, center_network_index
from potentia.inference.sample import InferenceSample
from potentia.inference.variance.influence import Influence

# The subsample's information is within a few percent of the true one, so each step leaves a few percent of the error.
# Iteration ends after a step of less than one standard error.
_TOLERANCE = 1.0
_MAX_STEPS = 8
_MAX_TOTAL_CELLS = 8_000_000


@dataclass(frozen=True)
class AllRowsFit:
    """What all rows change in a regression on a subsample. Coefficients are flattened, by index and then by term."""

    coefficient_changes: NDArray[np.float64]
    inclusion_probabilities: NDArray[np.float64]
    #: If rows were drawn within clusters, the sandwich's meat from all rows and from the subsample.
    meats: tuple[NDArray, NDArray] | None

    def extend(self, influence: Influence, gradients: NDArray, weights: NDArray) -> Influence:
        """Return the all-rows version of a function of the coefficients.

        `gradients` are its derivatives, and `weights` turn the coefficients' scores into its error. Both have shape
        (n_outcomes, n_terms, n_coefficients).
        """
        if self.meats is None:
            factors = np.sqrt(self.inclusion_probabilities)
        else:
            full, subsample = (np.vecdot(weights @ meat, weights) + TINY for meat in self.meats)
            factors = np.sqrt(full / subsample)[..., np.newaxis]
        values = influence.values + gradients @ self.coefficient_changes
        return Influence(values, influence.contributions * factors, influence.loadings)

    def apply_control(self, influence: Influence, control: Influence, extended_control: Influence) -> Influence:
        """Return `influence` plus the multiple of the control's change that minimizes its variance."""
        row_count = len(self.inclusion_probabilities)
        controls = control.contributions.reshape(-1, row_count)
        weighted = controls * (1 - self.inclusion_probabilities)
        slopes = influence.contributions @ weighted.T @ np.linalg.pinv(weighted @ controls.T, hermitian=True)
        change = extended_control - control
        return Influence(
            influence.values + slopes @ change.values.ravel(),
            influence.contributions + slopes @ change.contributions.reshape(-1, row_count),
            influence.loadings,
        )


def refit_on_all_rows(model: RegressionModel, network_prediction: NDArray | None) -> AllRowsFit:
    """Take Newton steps with the subsample's information. `network_prediction` is that of all rows."""
    subsample = model.sample
    assert subsample.inclusion_probabilities is not None
    sample = subsample.expand_to_all_rows()
    problem = build_problem(sample, model.model_terms)
    likelihood = problem.likelihood
    separation = problem.separation if model.linear_slices else problem.separation.without_penalty()

    # The intercept is relative to the subsample's initial index.
    offset = model.likelihood.compute_initial_index()[:, :1] - likelihood.compute_initial_index()
    if network_prediction is not None:
        offset += model.network_weight * (center_network_index(likelihood, network_prediction) - offset)
    terms = _ChunkedTerms(model, sample)
    offset += terms.combine(model.fit.coefficients)
    no_terms = np.zeros((0, len(sample)))
    changes = np.zeros(model.fit.coefficients.size)
    fit = None
    for _ in range(_MAX_STEPS):
        # Without terms, this fits the fixed effects and evaluates the likelihood.
        fit = fit_glm(likelihood, no_terms, problem.indicators, separation, offset, start=fit)
        scores = fit.evaluation.weights * fit.evaluation.scores
        gradient = terms.sum_scores(scores).ravel()
        gradient -= model.fit.ridge * (model.fit.coefficients.ravel() + changes)
        step = model.fit.inverse_information @ gradient
        changes += step
        if step @ gradient < _TOLERANCE * likelihood.estimate_dispersion(fit.evaluation):
            break
        offset = terms.combine(step.reshape(model.fit.coefficients.shape))
    return AllRowsFit(changes, subsample.inclusion_probabilities, _compute_meats(model, sample, terms, scores))


class _ChunkedTerms:
    """The terms of `model` for all rows of `sample`. The linear ones are evaluated again in each pass."""

    def __init__(self, model: RegressionModel, sample: InferenceSample) -> None:
        self._model = model
        self._sample = sample
        # Each chunk's calls per input must outweigh the interpreter's time.
        self.chunks = split_rows(len(sample), len(model.terms) // 4)
        selected_terms = sample.map_parallel(lambda term: model.evaluate_term(term, sample, {}), model.selected_terms)
        self._selected_terms = np.reshape(list(selected_terms), (len(model.selected_terms), len(sample)))

    def evaluate(self, rows: slice) -> NDArray[np.float64]:
        model = self._model
        chunk = self._sample.slice_inputs(rows)
        linear_terms = model.model_terms.evaluate_linear(chunk) if model.linear_slices else np.ones((1, len(chunk)))
        return np.vstack([linear_terms, self._selected_terms[:, rows]]) if model.selected_terms else linear_terms

    def combine(self, coefficients: NDArray) -> NDArray[np.float64]:
        return np.hstack(list(parallel.map_parallel(lambda rows: coefficients @ self.evaluate(rows), self.chunks)))

    def sum_scores(self, scores: NDArray) -> NDArray[np.float64]:
        parts = parallel.map_parallel(lambda rows: scores[:, rows] @ self.evaluate(rows).T, self.chunks)
        return np.sum(list(parts), axis=0)


def _compute_meats(
    model: RegressionModel, sample: InferenceSample, terms: _ChunkedTerms, scores: NDArray
) -> tuple[NDArray, NDArray] | None:
    """Return the products of the clusters' score totals, unless the subsample has its clusters whole."""
    groups = sample.design.groups
    if groups is None or sample.design.cluster_count * model.fit.coefficients.size > _MAX_TOTAL_CELLS:
        return None
    drawn_groups = groups[model.sample.rows]
    if np.bincount(groups)[np.unique(drawn_groups)].sum() == len(drawn_groups):
        return None

    def sum_by_cluster(values: NDArray, row_scores: NDArray, labels: NDArray) -> NDArray:
        shape = (sample.design.cluster_count, len(labels))
        positions = (labels, np.arange(len(labels)))
        return np.hstack([sparse.csr_array((row, positions), shape) @ values.T for row in row_scores])

    totals = np.zeros((sample.design.cluster_count, model.fit.coefficients.size))
    for rows in terms.chunks:
        totals += sum_by_cluster(terms.evaluate(rows), scores[:, rows], groups[rows])
    evaluation = model.fit.evaluation
    drawn_totals = sum_by_cluster(model.terms, evaluation.weights * evaluation.scores, drawn_groups)
    return totals.T @ totals, drawn_totals.T @ drawn_totals
