"""All of an input's terms together, which give its curve and the tests of its shape."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from potentia.inference import config
from potentia.inference.adjustment.basis import Block
from potentia.inference.adjustment.residualizer import Adjustment
from potentia.inference.cross_fit import CrossFit, ScaleFit
from potentia.inference.estimands.equation import AdjustedTerms, WorkingChange, adjust_terms, solve_equation
from potentia.inference.estimands.partial_effect import InputFit, evaluate_terms
from potentia.inference.terms.numeric import NumericTerms
from potentia.inference.variance.estimate import Estimate


@dataclass(frozen=True)
class Shape:
    """The coefficients of an input's main and nonlinear terms. Collinear terms are 0, with that status."""

    estimates: list[Estimate]  # One per scale.
    gram: NDArray[np.float64]  # Of the adjusted terms on the link scale.
    #: At each point of a numeric input's grid, what the working model draws beyond the terms on the response scale,
    #: such as a sharp step, and its variance. Both have shape (n_outcomes, n_points).
    detail: NDArray[np.float64]
    detail_variance: NDArray[np.float64]

    def inflate(self, factors: Sequence[NDArray]) -> Shape:
        """Return the shape with each scale's covariances multiplied by its factor for each outcome."""
        estimates = [estimate.inflate(factor) for estimate, factor in zip(self.estimates, factors, strict=True)]
        return replace(self, estimates=estimates)


def adjust_all_terms(
    cross_fit: CrossFit, fits: Sequence[InputFit], controls: Sequence[NDArray] | None = None
) -> list[list[AdjustedTerms]]:
    """Return each input's adjusted terms by scale. Any `controls` of an input are partialled out as well."""
    adjusted = [[terms._replace(instruments=None) for terms in fit.main_terms] for fit in fits]
    positions = [position for position, fit in enumerate(fits) if fit.plan.terms.nonlinear_count]
    batch = [fits[position].plan.terms for position in positions]
    values, undefined_cells = evaluate_terms(cross_fit, batch, is_whole=True)
    # Nonlinear terms of correlated inputs are correlated too, so they are always adjusted for each other.
    adjustments = [_include_additive_terms(fits[position].plan.adjustment) for position in positions]
    if cross_fit.choices.uses_networks:
        adjustments = cross_fit.selector.select(values, adjustments, undefined_cells)
    for scale, fit in enumerate(cross_fit.fits):
        by_input = adjust_terms(fit, values, adjustments, undefined_cells)
        if controls is not None:
            residuals = fit.residualizer.residualize([controls[position] for position in positions], adjustments)
            by_input = [_partial_out(fit, *pair) for pair in zip(by_input, residuals, strict=True)]
        for position, terms in zip(positions, by_input, strict=True):
            adjusted[position][scale] = terms
    return adjusted


def estimate_shape(cross_fit: CrossFit, fit: InputFit, adjusted: Sequence[AdjustedTerms]) -> Shape:
    terms = fit.plan.terms
    status = np.maximum(terms.term_status, fit.plan.status)
    detail = detail_variance = np.zeros((len(cross_fit.response_scale.outcomes), len(terms.counts)))
    if not isinstance(terms, NumericTerms) or not terms.nonlinear_count:
        estimates = [solved.estimate.restrict(np.maximum(status, solved.status)) for solved in fit.solved]
        return Shape(estimates, fit.solved[-1].gram, detail, detail_variance)

    scales = [scale_fit.scale for scale_fit in cross_fit.fits]
    solutions = [solve_equation(*parts) for parts in zip(scales, adjusted, fit.working_changes, strict=True)]
    estimates = [solution.estimate(scale).restrict(status) for scale, solution in zip(scales, solutions, strict=True)]
    if cross_fit.choices.uses_networks:
        detail, detail_variance = _compute_detail(
            cross_fit, terms, fit.working_changes[0], adjusted[0], solutions[0].model_values
        )
    return Shape(estimates, solutions[-1].gram, detail, detail_variance)


def build_partner_products(cross_fit: CrossFit, column: int, partners: Sequence[int]) -> NDArray[np.float64]:
    """Return an input's products with its `partners`. Where they are correlated, those would pass for curvature."""
    sample = cross_fit.sample
    slope = cross_fit.inputs[column].evaluate(sample.get_observed(column), 1)
    factors = []
    for partner in partners:
        terms = cross_fit.inputs[partner]
        observed, completed = sample.get_both_versions(partner)
        factors.append(terms.evaluate(completed, 1) if terms.has_slope else terms.evaluate_factors(observed, completed))
    bounds = (-config.MAX_Z_SCORE, config.MAX_Z_SCORE)
    return np.clip(slope, *bounds) * np.clip(np.vstack(factors), *bounds)


def _include_additive_terms(adjustment: Adjustment) -> Adjustment:
    return replace(adjustment, block=max(adjustment.block, Block.ADDITIVE))


def _partial_out(fit: ScaleFit, terms: AdjustedTerms, controls: NDArray) -> AdjustedTerms:
    root_weights = np.sqrt(fit.residualizer.weights)
    slopes = np.linalg.lstsq((controls * root_weights).T, (terms.residuals * root_weights).T, 1 / config.MAX_VIF)[0]
    return terms._replace(residuals=terms.residuals - slopes.T @ controls)


def _compute_detail(
    cross_fit: CrossFit, terms: NumericTerms, change: WorkingChange, adjusted: AdjustedTerms, coefficients: NDArray
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the mean of what the terms leave of `change` near each point of the grid, and its variance.

    No residual corrects that detail, so its standard error counts as half its size, smoothed over three points.
    """
    sample = cross_fit.sample
    observed = sample.get_observed(terms.index)
    points = terms.grid.find_nearest(observed)
    weights = sample.weights * (terms.assign_codes(observed) == 0)
    remainders = (change.unexplained - coefficients @ adjusted.residuals) * weights

    def sum_by_point(rows: NDArray) -> NDArray[np.float64]:
        return np.array([np.bincount(points, row, len(terms.counts)) for row in rows])

    totals = sum_by_point(weights[np.newaxis])
    totals[totals == 0] = np.inf
    detail = sum_by_point(remainders) / totals
    sampling_variance = sum_by_point(np.square(remainders) / sample.design.row_frequencies) / np.square(totals)
    padded = np.pad(np.square(detail / 2), ((0, 0), (1, 1)), mode="edge")
    return detail, sampling_variance + (padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]) / 3
