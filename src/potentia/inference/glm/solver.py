"""Newton's method for every classical model, with fixed effects absorbed as in Frisch, Waugh and Lovell's theorem."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from potentia.inference.fixed_effects import FixedEffects
from potentia.inference.glm.likelihood import Evaluation, Likelihood
from potentia.inference.glm.separation import Separation
from potentia.inference.linear_algebra import RIDGE, combine_terms

_MAX_STEPS = 40
_MAX_HALVINGS = 12
# Of the Newton decrement, the squared length of a step in standard errors. The last step is still taken.
_TOLERANCE = 1e-3
# A normal prior with standard deviation 300 on each coefficient. It keeps a fit finite under complete separation.
_PRIOR_PRECISION = 1e-5
_MAX_FIXED_EFFECT_STEP = 3.0
_DIFFERENCE_STEP = 1e-5


@dataclass(frozen=True)
class GlmFit:
    likelihood: Likelihood
    coefficients: NDArray[np.float64]  # Of shape (n_indices, n_terms).
    shared_coefficient: float  # Of `fit_glm`'s `shared_term`.
    index: NDArray[np.float64]  # Of shape (n_indices, n_rows), with the fixed effects.
    evaluation: Evaluation  # At `index`. Its scores include the penalty for separation.
    fixed_effects: FixedEffects  # With the working weights.
    centered_terms: NDArray[np.float64]  # The terms with the fixed effects absorbed.
    information: NDArray[np.float64]  # Of the flattened coefficients, with the ridge.
    ridge: NDArray[np.float64]

    @cached_property
    def inverse_information(self) -> NDArray[np.float64]:
        return linalg.cho_solve(linalg.cho_factor(self.information), np.eye(len(self.information)))


def fit_glm(
    likelihood: Likelihood,
    terms: NDArray,
    indicators: sparse.csr_array,
    separation: Separation,
    offset: NDArray | float = 0.0,
    start: GlmFit | None = None,
    shared_term: NDArray | None = None,
) -> GlmFit:
    """Maximize `likelihood` over the coefficients of `terms` and of the fixed effects' `indicators`.

    `offset` is added to the index. `start` is a fit on the first of `terms`. `shared_term`, of shape
    (n_indices, n_rows), has one coefficient for all indices.
    """
    solver = _NewtonSolver(likelihood, terms, indicators, separation, offset, start, shared_term)
    with np.errstate(over="ignore", invalid="ignore"):  # A trial step may go too far.
        for _ in range(_MAX_STEPS):
            decrement = solver.update_fixed_effects() + solver.update_coefficients()
            if likelihood.is_quadratic or not decrement > _TOLERANCE * solver.estimate_dispersion():
                break
    return solver.build_fit()


class _NewtonSolver:
    """The parameters are the flattened coefficients, followed by that of the shared term if there is one."""

    def __init__(
        self,
        likelihood: Likelihood,
        terms: NDArray,
        indicators: sparse.csr_array,
        separation: Separation,
        offset: NDArray | float,
        start: GlmFit | None,
        shared_term: NDArray | None,
    ) -> None:
        self._likelihood = likelihood
        self._terms = terms
        self._indicators = indicators
        self._separation = separation
        self._shared_term = shared_term

        coefficients = np.zeros((likelihood.family.index_count, len(terms)))
        shared_coefficient = 0.0
        if start is None:
            self._index = likelihood.compute_initial_index() + separation.offset + offset
        else:
            self._index = start.index + offset
            coefficients[:, : start.coefficients.shape[1]] = start.coefficients
            shared_coefficient = start.shared_coefficient
        self._shape = coefficients.shape
        self._size = coefficients.size
        self._parameters = np.append(coefficients, [] if shared_term is None else shared_coefficient)
        self._evaluation = likelihood.evaluate(self._index)

        squares = np.einsum("kr,kr,r->k", terms, terms, self._evaluation.working_weights)
        ridge = RIDGE * (squares + RIDGE * self._evaluation.working_weights.sum())
        if not likelihood.is_quadratic:
            ridge += _PRIOR_PRECISION * self.estimate_dispersion()
        self._ridge = np.zeros(len(self._parameters))
        self._ridge[: self._size] = np.tile(ridge, len(coefficients))

    def estimate_dispersion(self) -> float:
        return self._likelihood.estimate_dispersion(self._evaluation)

    def update_fixed_effects(self) -> float:
        """Take a Newton step in the fixed effects of each index, and return its decrement."""
        if not self._indicators.shape[0]:
            return 0.0
        evaluation = self._evaluation
        penalty_scores = self._separation.compute_penalty_scores(evaluation, self.estimate_dispersion())
        scores = evaluation.weights * evaluation.scores + penalty_scores
        direction = np.empty_like(scores)
        for index, information in enumerate(evaluation.information):
            fixed_effects = FixedEffects(self._indicators, evaluation.weights * information)
            steps = fixed_effects.solve((self._indicators @ scores[index])[np.newaxis])[0]
            if not self._likelihood.is_quadratic:
                steps = np.clip(steps, -_MAX_FIXED_EFFECT_STEP, _MAX_FIXED_EFFECT_STEP)
            direction[index] = steps @ self._indicators
        self._search_line(direction, np.zeros_like(self._parameters), penalty_scores)
        return float(np.vdot(scores, direction))

    def update_coefficients(self) -> float:
        """Take a Newton step in the coefficients, and return its decrement."""
        evaluation = self._evaluation
        self._fixed_effects = FixedEffects(self._indicators, evaluation.working_weights)
        self._centered_terms = terms = self._fixed_effects.absorb(self._terms)
        penalty_scores = self._separation.compute_penalty_scores(evaluation, self.estimate_dispersion())
        scores = evaluation.weights * evaluation.scores + penalty_scores
        gradient = (scores @ terms.T).ravel()
        information = evaluation.compute_information(terms)
        shared_term = None
        if self._shared_term is not None:
            shared_term = self._fixed_effects.absorb(self._shared_term)
            gradient = np.append(gradient, np.vdot(scores, shared_term))
            information = self._border_information(information, shared_term)

        gradient -= self._ridge * self._parameters
        information[np.diag_indices_from(information)] += self._ridge
        self._information = information
        step = _solve_positive_definite(information, gradient)
        direction = combine_terms(step[: self._size].reshape(self._shape), terms)
        if shared_term is not None:
            direction += step[-1] * shared_term
        self._search_line(direction, step, penalty_scores)
        return float(step @ gradient)

    def build_fit(self) -> GlmFit:
        evaluation = self._evaluation
        penalty_scores = self._separation.compute_penalty_scores(evaluation, self.estimate_dispersion())
        evaluation.scores = evaluation.scores + penalty_scores / evaluation.weights
        return GlmFit(
            likelihood=self._likelihood,
            coefficients=self._parameters[: self._size].reshape(self._shape),
            shared_coefficient=float(self._parameters[self._size :].sum()),
            index=self._index,
            evaluation=evaluation,
            fixed_effects=self._fixed_effects,
            centered_terms=self._centered_terms,
            information=self._information[: self._size, : self._size],
            ridge=self._ridge[: self._size],
        )

    def _border_information(self, information: NDArray, shared_term: NDArray) -> NDArray[np.float64]:
        """Add the shared term's row and column, from a finite difference of the scores."""
        step = 1.0 if self._likelihood.is_quadratic else _DIFFERENCE_STEP / np.abs(shared_term).max()
        shifted = self._likelihood.evaluate(self._index + step * shared_term)
        product = self._evaluation.weights * (self._evaluation.scores - shifted.scores) / step
        border = (product @ self._centered_terms.T).reshape(1, -1)
        return np.block([[information, border.T], [border, np.vdot(product, shared_term)]])

    def _search_line(self, direction: NDArray, step: NDArray, penalty_scores: NDArray) -> None:
        """Move the index along `direction` and the parameters along `step`, halving both until the loss falls."""
        penalty_slope = np.vdot(penalty_scores, direction)
        objective = self._evaluation.loss + self._ridge @ np.square(self._parameters) / 2
        for halvings in range(_MAX_HALVINGS):
            size = 0.5**halvings
            index = self._index + size * direction
            parameters = self._parameters + size * step
            evaluation = self._likelihood.evaluate(index)
            new_objective = evaluation.loss + self._ridge @ np.square(parameters) / 2 - size * penalty_slope
            if new_objective <= objective + RIDGE * abs(objective):
                self._index = index
                self._parameters = parameters
                self._evaluation = evaluation
                return


def _solve_positive_definite(matrix: NDArray, vector: NDArray) -> NDArray[np.float64]:
    """Solve by Cholesky's method. If approximate derivatives left `matrix` indefinite, raise its diagonal in place."""
    damping = RIDGE * np.abs(matrix.diagonal())
    while True:
        factor, failed_pivot = linalg.lapack.dpotrf(matrix) if len(matrix) else (matrix, 0)
        if not failed_pivot:
            return linalg.cho_solve((factor, False), vector, check_finite=False)
        damping = 100 * damping + RIDGE**2
        matrix[np.diag_indices_from(matrix)] += damping
