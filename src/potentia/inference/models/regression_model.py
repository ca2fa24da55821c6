"""A fitted regression: the classical model, or the working model that extends it by terms and by the networks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from potentia.inference.adjustment.basis import BasisPlan, Term
from potentia.inference.fixed_effects import FixedEffects
from potentia.inference.glm.likelihood import Likelihood
from potentia.inference.glm.solver import GlmFit
from potentia.inference.model_terms import ClassicalProblem, ModelTerms
from potentia.inference.models.outcome_model import Overrides
from potentia.inference.sample import InferenceSample
from potentia.inference.variance.leverage import HatMatrix

#: Maps a raw prediction to one scale, of shape (n_outcomes, n_rows).
type Transform = Callable[[NDArray], NDArray]


@dataclass(frozen=True)
class RegressionModel:
    """index = linear terms + selected terms + fixed effects + `network_weight` × the networks' index."""

    sample: InferenceSample
    model_terms: ModelTerms
    problem: ClassicalProblem
    #: The constant, the linear terms unless the networks replace them, and the selected terms.
    terms: NDArray[np.float64]
    fit: GlmFit
    selected_terms: Sequence[Term] = ()
    plan: BasisPlan | None = None  # Of `selected_terms`.
    network_weight: float = 0.0
    #: The networks' out-of-fold raw prediction, if they have a weight.
    network_prediction: NDArray[np.float64] | None = None

    @property
    def likelihood(self) -> Likelihood:
        return self.problem.likelihood

    @property
    def linear_slices(self) -> dict[int, slice]:
        has_linear_terms = len(self.terms) - len(self.selected_terms) == self.model_terms.linear_count
        return self.model_terms.linear_slices if has_linear_terms else {}

    @cached_property
    def hat_matrix(self) -> HatMatrix:
        absorbed = list(self.problem.absorbed.values())
        return HatMatrix(self.fit.centered_terms, self.fit.evaluation.working_weights, absorbed, self.sample.design)

    @cached_property
    def raw_prediction(self) -> NDArray[np.float64]:
        raw_prediction = self.likelihood.compute_raw_prediction(self.fit.index)
        if self.network_prediction is not None:
            departures = self._compute_departures(self.network_prediction)
            raw_prediction += departures - np.average(departures, axis=0, weights=self.sample.weights)
        return raw_prediction

    def predict(self, overrides: Overrides, network_prediction: NDArray | None) -> NDArray[np.float64]:
        """Return the raw prediction under `overrides`, given the networks' prediction under the same ones."""
        coefficients = self.fit.coefficients
        index_change = np.zeros_like(self.fit.index)
        for column, values in overrides.items():
            if column in self.linear_slices:
                terms = self.linear_slices[column]
                new_terms = self.model_terms.inputs[column].evaluate_linear(values)
                index_change += coefficients[:, terms] @ (new_terms - self.terms[terms])
        for position, term in enumerate(self.selected_terms, len(self.terms) - len(self.selected_terms)):
            if not overrides.keys().isdisjoint(term.columns):
                term_change = self.evaluate_term(term, self.sample, overrides) - self.terms[position]
                index_change += np.outer(coefficients[:, position], term_change)

        raw_prediction = self.raw_prediction
        if self.network_prediction is not None and network_prediction is not None:
            network_change = network_prediction - self.network_prediction
            index_change += self.network_weight * self.likelihood.extract_index(network_change)
            raw_prediction = raw_prediction + self._compute_departures(network_change)
        return raw_prediction + self.likelihood.expand_index(index_change)

    def evaluate_term(self, term: Term, sample: InferenceSample, overrides: Overrides) -> NDArray[np.float64]:
        assert self.plan is not None
        observed = {column: sample.get_observed(column) for column in term.columns}
        completed = {column: sample.get_completed(column) for column in term.columns}
        return self.plan.evaluate_term(term, {**observed, **overrides}, {**completed, **overrides})

    def compute_fixed_effects(self, column: int) -> NDArray[np.float64]:
        """Return what the absorbed levels of `column` add to each row's index."""
        total = self.fit.index - self.likelihood.compute_initial_index() - self.fit.coefficients @ self.terms
        if self.network_prediction is not None:
            total -= self.network_weight * center_network_index(self.likelihood, self.network_prediction)
        if column not in self.problem.absorbed:
            return np.zeros_like(total)
        # Unweighted, because a separated level has no working weight.
        fixed_effects = FixedEffects(self.problem.indicators, np.ones(len(self.sample)))
        coefficients = fixed_effects.solve(fixed_effects.sum_by_level(total))
        level_counts = [codes.max() + 1 for codes in self.problem.absorbed.values()]
        is_in_column = np.repeat([index == column for index in self.problem.absorbed], level_counts)
        return (coefficients * is_in_column) @ self.problem.indicators

    def _compute_departures(self, network_prediction: NDArray) -> NDArray[np.float64]:
        """Return the networks' departures from proportional odds or hazards, which the index does not hold."""
        family = self.sample.family
        if family.index_count == family.output_count:
            return np.zeros_like(network_prediction)
        proportional = self.likelihood.expand_index(self.likelihood.extract_index(network_prediction))
        return min(self.network_weight, 1) * (network_prediction - proportional)


def center_network_index(likelihood: Likelihood, network_prediction: NDArray) -> NDArray[np.float64]:
    """Return the networks' index less that of the model without inputs."""
    return likelihood.extract_index(network_prediction) - likelihood.compute_initial_index()
