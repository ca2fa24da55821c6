"""Doubly robust means of the outcome, had some rows been given each arm.

The working model's mean for an arm is corrected by a regression of its residuals on the treatment's terms, given the
basis and the confounders. That is the same as weighting the residuals by the least variable weights that balance all of
those (Bruns-Smith and others, 2023), so the mean is right if either the model or the weights are.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from potentia.inference import config
from potentia.inference.adjustment.residualizer import Adjustment
from potentia.inference.cross_fit import CrossFit
from potentia.inference.estimands.partial_effect import InputFit
from potentia.inference.linear_algebra import RIDGE, compute_gram, compute_sums_of_squares, find_independent_terms
from potentia.inference.scales import ResponseScale
from potentia.inference.treatment.arms import Arm, Comparison, Treatment
from potentia.inference.variance.influence import Influence


class _ArmChange(NamedTuple):
    """What an arm changes in each row."""

    prediction: NDArray[np.float64]
    terms: NDArray[np.float64]


class Correction:
    """The regression of the residuals of `scale`. It serves every population, within the subgroups `members`.

    Without `is_flexible`, it has only the treatment's leading terms, as the classical model does. Given a numeric
    treatment's default fit as `slope`, rows move along that slope and not along the working model.
    """

    def __init__(
        self,
        cross_fit: CrossFit,
        scale: ResponseScale,
        treatment: Treatment,
        comparison: Comparison,
        members: NDArray[np.bool_],
        adjustment: Adjustment,
        is_flexible: bool,
        slope: InputFit | None = None,
    ) -> None:
        self._cross_fit = cross_fit
        self._scale = scale
        self._treatment = treatment
        self._comparison = comparison
        self._is_slope = slope is not None
        self._has_further_terms = is_flexible and slope is None
        self._subgroup_count = len(members)
        is_in_no_subgroup = ~members.any(axis=0)
        self._members = np.vstack([members, is_in_no_subgroup]) if is_in_no_subgroup.any() else members
        self._changes: dict[str, _ArmChange] = {}

        observed = cross_fit.sample.get_observed(treatment.terms.index)
        self._observed_terms = self._evaluate_terms(observed)
        controls = self._build_controls(observed, is_flexible)
        residuals = scale.residuals
        adjusted_residuals = scale.covariance.residuals
        treatment_terms = self._observed_terms
        if slope is not None:
            # The default equation has taken out the model's part for the predicted value, so its terms must as well.
            unexplained = slope.working_changes[0].unexplained
            residuals = residuals + unexplained
            adjusted_residuals = adjusted_residuals + unexplained
            treatment_terms = self._members * slope.main_terms[0].residuals[0]
        self._regress(
            np.vstack([controls, treatment_terms]), len(controls), observed, adjustment, residuals, adjusted_residuals
        )

    def is_identified(self, arm: Arm, fractions: NDArray) -> bool:
        """Return whether the rows vary in the leading terms that `arm` moves, given the other inputs."""
        count = self._treatment.leading_count * self._subgroup_count
        is_moved = np.abs(self._compute_change(arm).terms[:count] @ fractions) > RIDGE
        return bool(self._is_independent[:count][is_moved].all())

    def estimate_mean(self, arm: Arm, fractions: NDArray) -> Influence:
        """Return the mean under `arm` of the population with `fractions`, as one term."""
        change = self._compute_change(arm)
        term_changes = change.terms[self._is_independent]
        shifted = self._scale.observed + change.prediction + self._coefficients @ term_changes
        loadings = fractions + (term_changes @ fractions) @ self._loadings
        smoothed = shifted - self._errors
        # The population is only a sample, too.
        spread = fractions * (smoothed - (smoothed @ fractions)[:, np.newaxis])
        contributions = loadings * self._adjusted_errors + spread
        return Influence(
            (shifted @ fractions)[:, np.newaxis], contributions[:, np.newaxis], loadings[np.newaxis, np.newaxis]
        )

    def _build_controls(self, observed: NDArray, is_flexible: bool) -> NDArray[np.float64]:
        terms = self._treatment.terms
        subgroups = self._members[1:]
        parts = [subgroups.astype(np.float64)]
        if is_flexible:
            controls = self._treatment.compute_controls()
            parts += [subgroups * controls[:1], *([] if self._is_slope else [controls])]
        if not self._has_further_terms:  # The indicators of missing and isolated values.
            parts.append(terms.evaluate(observed, terms.main_count)[self._treatment.leading_count :])
        return np.vstack(parts)

    def _regress(
        self,
        terms: NDArray,
        control_count: int,
        observed: NDArray,
        adjustment: Adjustment,
        residuals: NDArray,
        adjusted_residuals: NDArray,
    ) -> None:
        residualizer = self._cross_fit.fits[0].residualizer
        weights = residualizer.weights
        undefined_cells = self._treatment.terms.find_undefined_cells(observed, 1)
        if undefined_cells is not None:
            needs_value = (np.arange(len(terms)) >= control_count) & ~terms[:, undefined_cells[0]].any(axis=1)
            undefined_cells = np.outer(needs_value, undefined_cells[0])
        [term_residuals] = residualizer.residualize([terms], [adjustment], [undefined_cells])
        gram = compute_gram(term_residuals, weights)
        is_independent = find_independent_terms(gram, compute_sums_of_squares(terms, weights))
        term_residuals = term_residuals[is_independent]
        loadings = np.linalg.inv(gram[np.ix_(is_independent, is_independent)]) @ (term_residuals * weights)
        coefficients = residuals @ loadings.T
        fitted = coefficients @ term_residuals
        self._errors = residuals - fitted

        # The working model's hat matrix already has the direction of the treatment's leading terms.
        leverage = np.einsum("kr,kr->r", loadings, term_residuals) / self._cross_fit.sample.design.row_frequencies
        leverage *= max(1 - self._treatment.leading_count / max(len(term_residuals), 1), 0)
        self._adjusted_errors = (adjusted_residuals - fitted) / np.sqrt(np.maximum(1 - leverage, 1 / config.SET_VIF))
        is_treatment_term = np.flatnonzero(is_independent) >= control_count
        self._is_independent = is_independent[control_count:]
        self._loadings = loadings[is_treatment_term]
        self._coefficients = coefficients[:, is_treatment_term]

    def _compute_change(self, arm: Arm) -> _ArmChange:
        if arm.label not in self._changes:
            scale = self._scale
            prediction_change = np.zeros_like(scale.fitted)
            if not self._is_slope:
                prediction_change = scale.transform(self._predict(arm.values)) - scale.fitted
            self._changes[arm.label] = _ArmChange(
                prediction_change, self._evaluate_terms(arm.values) - self._observed_terms
            )
        return self._changes[arm.label]

    def _predict(self, values: NDArray) -> NDArray[np.float64]:
        sample = self._cross_fit.sample
        column = self._treatment.terms.index
        if self._treatment.terms.is_imputed and self._treatment.terms.has_slope:
            values = np.where(np.isnan(values), sample.get_completed(column), values)
        return self._cross_fit.predict({column: values}, self._scale.model)

    def _evaluate_terms(self, values: NDArray) -> NDArray[np.float64]:
        leading_terms = self._treatment.evaluate_leading_terms(values)
        by_subgroup = (self._members[:, np.newaxis] * leading_terms).reshape(-1, len(values))
        if not self._has_further_terms:
            return by_subgroup
        return np.vstack([by_subgroup, self._treatment.evaluate_further_terms(values, self._comparison)])
