"""The effect on the treated under staggered adoption (Borusyak, Jaravel and Spiess, 2024).

Unit effects, period effects and the other inputs are fitted on the untreated rows. The effect is the treated rows' mean
difference from that fit. Rows of units or periods without untreated rows drop out.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from potentia.data.design import renumber_labels
from potentia.data.target import Target
from potentia.families import Gaussian
from potentia.inference.adjustment.basis import Block
from potentia.inference.cross_fit import CrossFit
from potentia.inference.estimability import Estimability, assess_levels
from potentia.inference.estimands.adoption import Adoption
from potentia.inference.fixed_effects import build_indicators
from potentia.inference.glm.likelihood import GlmLikelihood
from potentia.inference.glm.separation import Separation
from potentia.inference.glm.solver import GlmFit, fit_glm
from potentia.inference.sample import InferenceSample
from potentia.inference.scales import LinkScale, ResponseScale, Scale
from potentia.inference.terms.base import InputTerms
from potentia.inference.variance.covariance import CovarianceEstimator
from potentia.inference.variance.estimate import Estimate, stack_outcomes
from potentia.inference.variance.influence import Influence
from potentia.inference.variance.leverage import HatMatrix

# The treated rows stay in the fit with this relative weight, so that they get its predictions.
_NEGLIGIBLE_WEIGHT = 1e-9


class StaggeredEffect:
    """Trends are parallel in the log mean for a family with a log link, and otherwise in the mean."""

    def __init__(self, cross_fit: CrossFit, terms: InputTerms, adoption: Adoption) -> None:
        self._adoption = adoption
        sample = cross_fit.sample
        if sample.design.groups is None or sample.source.grouped_by == "duplicates":
            sample = replace(sample, design=replace(sample.design, groups=adoption.units.astype(np.int32), strata=None))
        self._sample = sample
        self._has_log_link = sample.family.takes_exposure
        # The main term indicates the level other than the reference.
        is_other_level = terms.evaluate(sample.get_observed(terms.index))[0] == 1
        self._sign = 1 if np.array_equal(is_other_level, adoption.is_treated) else -1

        columns = [terms.index, adoption.unit_column, adoption.period_column]
        linear = cross_fit.basis.get_block(Block.LINEAR)
        self._terms = cross_fit.basis.linear_terms[~np.isin(linear.columns[:, 0], columns)]
        other_levels = [codes for index, codes in cross_fit.basis.absorbed.items() if index not in columns]
        self._levels = [adoption.units, adoption.periods, *other_levels]
        self._status = assess_levels(sample, adoption.is_compared.astype(np.intp), 2)[1]

    def estimate(self, scale: Scale, response_scale: ResponseScale) -> Estimate:
        """Return the effect on `scale`, with one term."""
        is_link = isinstance(scale, LinkScale)
        observed = response_scale.observed[: len(scale.outcomes)]
        estimates = [
            self._estimate_outcome(outcome, status, is_link)
            for outcome, status in zip(observed, scale.status, strict=True)
        ]
        estimate = stack_outcomes(estimates).restrict(self._status)
        if is_link and not self._has_log_link:
            return estimate.restrict(Estimability.NOT_IDENTIFIED)
        return estimate

    def _estimate_outcome(self, observed: NDArray, status: int, is_link: bool) -> Estimate:
        sample = self._sample
        fit = self._fit_untreated(observed)
        family = fit.likelihood.family
        expected = family.compute_response(fit.index.T)[:, 0]
        derivatives = expected if self._has_log_link else np.ones(len(sample))
        fractions = sample.weights * self._adoption.is_compared
        fractions /= fractions.sum()
        if is_link and self._has_log_link:
            ratio = max(fractions @ observed, 0.5 / len(sample) * observed.mean()) / (fractions @ expected)
            value = np.log(ratio)
            treated_residuals = observed - ratio * expected
            treated_loadings = fractions / (ratio * (fractions @ expected))
            index_gradient = -fractions * derivatives / (fractions @ expected)
        else:
            value = fractions @ (observed - expected)
            treated_residuals = observed - expected - value
            treated_loadings = fractions
            index_gradient = -fractions * derivatives

        # The weights with which the untreated rows' scores move the imputed outcomes.
        weights = fit.evaluation.working_weights
        hat_matrix = HatMatrix(fit.centered_terms, weights, self._levels, sample.design)
        projection = _project(fit, index_gradient)
        is_treated = self._adoption.is_treated
        # In the residuals' unit, the score is the residual times information / derivative.
        loadings = np.where(is_treated, treated_loadings, projection * weights / derivatives)
        residuals = np.where(is_treated, self._center_by_event_time(treated_residuals), observed - expected)
        variances = family.compute_variance(fit.index.T).T
        covariance = CovarianceEstimator(sample, hat_matrix, residuals[np.newaxis], variances, np.array([status]))
        loadings = self._sign * loadings[np.newaxis, np.newaxis]
        return covariance.estimate(
            Influence(np.array([[self._sign * value]]), loadings * covariance.residuals, loadings)
        )

    def _fit_untreated(self, observed: NDArray) -> GlmFit:
        sample = self._sample
        source = sample.source
        y = np.zeros(len(source.y))
        y[sample.rows] = observed
        target = source.target if self._has_log_link else Target(source.target.name, Gaussian())
        weights = sample.design.row_weights * np.where(self._adoption.is_treated, _NEGLIGIBLE_WEIGHT, 1)
        untreated = InferenceSample(
            replace(source, target=target, y=y, follow_up=None),
            sample.rows,
            replace(sample.design, weights=weights),
            sample.completed_columns,
        )
        likelihood = GlmLikelihood(untreated)
        return fit_glm(likelihood, self._terms, build_indicators(self._levels, len(sample)), Separation(likelihood))

    def _center_by_event_time(self, residuals: NDArray) -> NDArray[np.float64]:
        """Remove the mean effect at each time since adoption. Other heterogeneity stays, which is conservative."""
        adoption = self._adoption
        event_times = adoption.periods - adoption.start_periods[adoption.units]
        cells = renumber_labels(np.where(adoption.is_compared, event_times + 1, 0))
        weights = self._sample.weights
        means = np.bincount(cells, weights * residuals) / np.bincount(cells, weights)
        unit_cells = np.unique(cells * np.int64(len(cells)) + adoption.units) // len(cells)
        unit_counts = np.bincount(unit_cells)[cells]
        corrections = np.sqrt(unit_counts / np.maximum(unit_counts - 1, 1))
        # A cell of one unit has no spread of its own, and keeps its distance from the overall effect.
        deviations = np.where(unit_counts > 1, (residuals - means[cells]) * corrections, residuals)
        return np.where(adoption.is_compared, deviations, 0.0)


def _project(fit: GlmFit, gradient: NDArray) -> NDArray[np.float64]:
    """Return X (Xᵀ W X)⁻¹ Xᵀ `gradient`, where X holds the terms and the fixed effects of `fit`."""
    indicators = fit.fixed_effects.indicators
    level_part = fit.fixed_effects.solve((indicators @ gradient)[np.newaxis])[0] @ indicators
    return level_part + fit.inverse_information @ (fit.centered_terms @ gradient) @ fit.centered_terms
