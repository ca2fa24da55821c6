"""Functions of a regression's coefficients with their influence: the coefficients, and standardized means."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from potentia.inference import config
from potentia.inference.glm.likelihood import Intercepts
from potentia.inference.linear_algebra import RIDGE, center_terms, combine_terms, compute_gram
from potentia.inference.models.all_rows import AllRowsFit
from potentia.inference.models.regression_model import RegressionModel, Transform
from potentia.inference.terms.base import InputTerms, Scenarios
from potentia.inference.variance.influence import Influence

_DIFFERENCE_STEP = 1e-5
# An average effect uses as many rows as these evaluations of the response allow, but at least `_MAX_GRADIENT_ROWS`.
_MAX_AVERAGED_CELLS = 10_000_000
# Its gradient affects only the standard error, and uses fewer rows the more evaluations each takes.
_MAX_GRADIENT_CELLS = 1_000_000
_MIN_GRADIENT_ROWS = 1000
_MAX_GRADIENT_ROWS = 5000
# The derivatives by profiled intercepts affect only the standard error, and only slightly.
_MAX_INTERCEPT_ROWS = 300

type Rows = NDArray[np.intp] | slice


class Functional(NamedTuple):
    """One function of the coefficients for each outcome."""

    values: NDArray[np.float64]  # Of shape (n_outcomes,).
    gradient: NDArray[np.float64]  # Of shape (n_outcomes, n_indices, n_terms).
    intercept_gradient: NDArray[np.float64]  # By profiled intercepts, of shape (n_outcomes, n_outputs).


class DeltaMethod:
    """`scores` are the model's bias-reduced scores, of shape (n_indices, n_rows)."""

    def __init__(self, model: RegressionModel, scores: NDArray, all_rows: AllRowsFit | None) -> None:
        self._model = model
        self._weighted_scores = scores * model.sample.weights
        self.all_rows = all_rows
        self._terms = model.fit.centered_terms
        if not model.likelihood.has_intercept:
            self._terms = center_terms(self._terms, model.fit.evaluation.working_weights)
            self._terms[0] = 0

    def select_coefficients(self, terms: InputTerms, indices: NDArray[np.intp]) -> list[Functional]:
        """Return each of the input's linear coefficients, with one outcome for each of `indices`."""
        coefficients = self._model.fit.coefficients
        no_intercepts = np.zeros((len(indices), self._model.sample.family.output_count))
        functionals = []
        for position in range(len(self._terms))[self._model.linear_slices[terms.index]]:
            gradient = np.zeros((len(indices), *coefficients.shape))
            gradient[np.arange(len(indices)), indices, position] = 1
            functionals.append(Functional(coefficients[indices, position], gradient, no_intercepts))
        return functionals

    def average_effects(self, terms: InputTerms, transform: Transform) -> list[Functional]:
        """Return the average marginal effect of each of the input's linear terms on the scale of `transform`."""
        sample = self._model.sample
        completed = sample.get_completed(terms.index)
        value_rows, gradient_rows, gradient_terms = self._averaged_rows

        def normalize(weights: NDArray) -> NDArray:
            return weights / weights.sum()

        scenarios = terms.build_marginal_scenarios(completed[value_rows])
        fractions = normalize(sample.weights[value_rows])
        means = [
            transform(prediction) @ fractions for prediction in self._iter_predictions(terms, scenarios, value_rows)
        ]
        values = scenarios.contrasts @ np.array(means)
        scenarios = terms.build_marginal_scenarios(completed[gradient_rows])
        fractions = normalize(sample.weights[gradient_rows])
        gradients = self._differentiate_means(terms, scenarios, transform, fractions, gradient_rows, gradient_terms)
        return [Functional(*parts) for parts in zip(values, *gradients, strict=True)]

    def standardize(
        self, terms: InputTerms, change: NDArray, transform: Transform, fractions: NDArray
    ) -> tuple[Functional, NDArray[np.float64]]:
        """Return the mean of `transform` under a `change` of the linear terms, and its value in each row."""
        scenarios = Scenarios(change, np.zeros((1, len(change))), np.ones((1, 1)))
        [row_values] = map(transform, self._iter_predictions(terms, scenarios, slice(None)))
        [gradient], [intercept_gradient] = self._differentiate_means(
            terms, scenarios, transform, fractions, slice(None), self._terms
        )
        return Functional(row_values @ fractions, gradient, intercept_gradient), row_values

    def linearize(
        self, functionals: Sequence[Functional], indices: NDArray[np.intp], uses_all_rows: bool = True
    ) -> Influence:
        """Return the influence of `functionals`, one term each. Outcome o's loadings are on the index `indices[o]`."""
        model = self._model
        values, gradients, intercept_gradients = (np.stack(parts, axis=1) for parts in zip(*functionals, strict=True))
        shape = (*values.shape, len(model.sample))
        contributions = np.zeros(shape)
        if intercept_gradients.any():
            gradients = gradients + self._profile_intercepts(intercept_gradients, contributions)
        gradients = gradients.reshape(*values.shape, -1)
        weights = (gradients.reshape(values.size, -1) @ model.fit.inverse_information).reshape(gradients.shape)

        loadings = np.empty(shape)
        for index, index_weights in enumerate(np.split(weights, len(self._weighted_scores), axis=2)):
            index_loadings = combine_terms(index_weights.reshape(values.size, -1), self._terms)
            index_contributions = index_loadings * self._weighted_scores[index]
            index_contributions += model.fit.evaluation.compute_nuisance_scores(index_loadings, index)
            contributions += index_contributions.reshape(shape)
            if not model.likelihood.has_intercept:
                index_loadings *= np.sqrt(model.fit.evaluation.compute_efficient_fractions(index_loadings, index))
            loadings[indices == index] = index_loadings.reshape(shape)[indices == index]
        loadings *= model.sample.weights
        influence = Influence(values, contributions, loadings)
        if self.all_rows is None or not uses_all_rows:
            return influence
        return self.all_rows.extend(influence, gradients, self._uncenter(weights))

    def find_aliased_terms(self, terms: InputTerms) -> NDArray[np.bool_]:
        """Return a mask of the input's linear terms that only the ridge identifies, such as those of exact copies."""
        return self._is_aliased[self._model.linear_slices[terms.index]]

    @cached_property
    def _is_aliased(self) -> NDArray[np.bool_]:
        # An exact dependence of m terms gives each about 1 / m of its precision from the ridge.
        weights = self._model.fit.evaluation.working_weights
        gram = compute_gram(self._model.fit.centered_terms, weights)
        ridge = RIDGE * (np.einsum("kr,kr,r->k", self._model.terms, self._model.terms, weights) + RIDGE * weights.sum())
        return np.linalg.inv(gram + np.diag(ridge)).diagonal() * ridge > 1 / config.MAX_VIF

    @cached_property
    def _averaged_rows(self) -> tuple[Rows, Rows, NDArray[np.float64]]:
        """The rows of an average effect, those of its gradient, and the terms of the latter."""
        sample = self._model.sample
        cells_per_row = len(self._terms) * sample.family.output_count
        value_rows = sample.draw_positions(max(_MAX_AVERAGED_CELLS // cells_per_row, _MAX_GRADIENT_ROWS))
        gradient_row_count = _MAX_GRADIENT_CELLS // cells_per_row // sample.family.index_count
        gradient_rows = sample.draw_positions(int(np.clip(gradient_row_count, _MIN_GRADIENT_ROWS, _MAX_GRADIENT_ROWS)))
        return value_rows, gradient_rows, self._terms[:, gradient_rows]

    def _iter_predictions(self, terms: InputTerms, scenarios: Scenarios, rows: Rows) -> Iterator[NDArray[np.float64]]:
        model = self._model
        coefficients = model.fit.coefficients[:, model.linear_slices[terms.index]]
        common = model.raw_prediction[rows] + model.likelihood.expand_index(coefficients @ scenarios.common_change)
        for change in model.likelihood.expand_index(coefficients @ scenarios.further_changes.T):
            yield common + change

    def _differentiate_means(
        self,
        terms: InputTerms,
        scenarios: Scenarios,
        transform: Transform,
        fractions: NDArray,
        rows: Rows,
        term_values: NDArray,
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the gradients and the intercept gradients of the scenarios' contrasts."""
        model = self._model
        index_directions = model.likelihood.expand_index(np.eye(model.sample.family.index_count))
        gradients = []
        intercept_gradients = []
        for prediction, change in zip(
            self._iter_predictions(terms, scenarios, rows), scenarios.further_changes, strict=True
        ):
            jacobian = fractions * _differentiate(transform, prediction, index_directions)
            flat_jacobian = jacobian.reshape(-1, len(fractions))
            gradient = flat_jacobian @ term_values.T
            input_gradient = flat_jacobian @ scenarios.common_change.T + np.outer(flat_jacobian.sum(axis=1), change)
            gradient[:, model.linear_slices[terms.index]] += input_gradient
            gradients.append(gradient.reshape(*jacobian.shape[:2], -1))
            intercept_gradients.append(self._differentiate_intercepts(transform, prediction, fractions))
        return np.tensordot(scenarios.contrasts, gradients, 1), np.tensordot(
            scenarios.contrasts, intercept_gradients, 1
        )

    def _differentiate_intercepts(self, transform: Transform, raw_prediction: NDArray, fractions: NDArray) -> NDArray:
        """Return the derivatives of the mean by the profiled intercepts, of shape (n_outcomes, n_outputs)."""
        output_count = raw_prediction.shape[1]
        if self._intercepts is None:
            return np.zeros((len(transform(raw_prediction[:1])), output_count))
        # A systematic sample with probabilities proportional to `fractions`.
        count = min(len(fractions), _MAX_INTERCEPT_ROWS)
        rows = np.searchsorted(np.cumsum(fractions), (np.arange(count) + 0.5) / count * fractions.sum())
        return _differentiate(transform, raw_prediction[rows], np.eye(output_count)).mean(axis=-1)

    @cached_property
    def _intercepts(self) -> Intercepts | None:
        return self._model.likelihood.compute_intercepts(self._model.fit.index)

    @cached_property
    def _intercept_slopes(self) -> NDArray[np.float64]:
        """The cross information of the intercepts and the terms, of shape (n_outputs, n_terms)."""
        assert self._intercepts is not None
        return self._intercepts.cross_information @ self._terms.T

    def _profile_intercepts(self, intercept_gradients: NDArray, contributions: NDArray) -> NDArray[np.float64]:
        """Add the intercepts' own error to `contributions`, and return what their dependence adds to the gradients."""
        intercepts = self._intercepts
        assert intercepts is not None
        weights = intercept_gradients @ np.linalg.inv(intercepts.information)
        intercept_errors = weights.reshape(-1, weights.shape[-1]) @ intercepts.scores
        contributions += intercept_errors.reshape(contributions.shape) * self._model.sample.weights
        index_count = len(self._weighted_scores)
        slopes = self._intercept_slopes.reshape(index_count, -1, len(self._terms))
        return -np.einsum("oqkj,kjp->oqkp", weights.reshape(*weights.shape[:2], index_count, -1), slopes)

    def _uncenter(self, weights: NDArray) -> NDArray[np.float64]:
        """Return `weights` for the model's uncentered terms."""
        model = self._model
        if model.likelihood.has_intercept:
            return weights
        means = np.average(model.terms, axis=1, weights=model.fit.evaluation.working_weights)
        by_index = weights.reshape(*weights.shape[:2], -1, len(means)).copy()
        by_index[..., 0] = -by_index[..., 1:] @ means[1:]
        return by_index.reshape(weights.shape)


def _differentiate(transform: Transform, raw_prediction: NDArray, directions: NDArray) -> NDArray[np.float64]:
    """Return the derivatives of `transform` along each direction, of shape (n_outcomes, n_directions, n_rows)."""
    base = transform(raw_prediction)
    # The identity link has the target's unit, so the step follows the prediction's size.
    step = _DIFFERENCE_STEP * max(1, np.abs(raw_prediction).mean())
    return np.stack([transform(raw_prediction + step * direction) - base for direction in directions], axis=1) / step
