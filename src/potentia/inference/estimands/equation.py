"""The one estimating equation behind every default effect and test.

Let v be some terms less their fit on the other inputs, f the working model, g that model without the terms' inputs, r
its residuals, w their information and s the weights. The coefficients θ solve

    Σ s v [r + w (f - g - θ v)] = 0.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from potentia.inference import config
from potentia.inference.adjustment.basis import Block
from potentia.inference.adjustment.residualizer import Adjustment
from potentia.inference.cross_fit import ScaleFit
from potentia.inference.estimability import Estimability, StatusArray, flag
from potentia.inference.linear_algebra import RIDGE, compute_sums_of_squares, find_independent_terms
from potentia.inference.scales import Scale
from potentia.inference.variance.estimate import Estimate
from potentia.inference.variance.influence import Influence


class AdjustedTerms(NamedTuple):
    """Some terms less their fit on the other inputs, on one scale."""

    residuals: NDArray[np.float64]  # v
    total_squares: NDArray[np.float64]  # Of the terms before the fit.
    #: The terms before the fit, with fitted values in the cells that have none.
    values: NDArray[np.float64]
    #: What multiplies the equation in place of v, if not v itself.
    instruments: NDArray[np.float64] | None = None


class WorkingChange(NamedTuple):
    """What the working model attributes to the terms' inputs. Both have shape (n_outcomes, n_rows)."""

    change: NDArray[np.float64]  # f - g
    #: What to add to the bias-reduced r for r + w (f - g) less its fit on the other inputs.
    unexplained: NDArray[np.float64]


class Solution(NamedTuple):
    """A term that is collinear with the earlier ones has the coefficient 0."""

    influence: Influence
    #: The coefficients without the residuals' correction.
    model_values: NDArray[np.float64]
    #: Σ s w v vᵀ, with the mean information.
    gram: NDArray[np.float64]
    #: COLLINEAR for the terms that were dropped.
    status: StatusArray

    def estimate(self, scale: Scale) -> Estimate:
        return scale.covariance.estimate(self.influence).restrict(self.status)


def adjust_terms(
    fit: ScaleFit,
    batch: Sequence[NDArray],
    adjustments: Sequence[Adjustment],
    undefined_cells: Sequence[NDArray | None] | None = None,
) -> list[AdjustedTerms]:
    residualizer = fit.residualizer
    filled = batch if undefined_cells is None else residualizer.fill(batch, adjustments, undefined_cells)
    residuals = residualizer.residualize(filled, adjustments, undefined_cells, is_filled=True)
    return [
        AdjustedTerms(term_residuals, compute_sums_of_squares(terms, residualizer.weights), filled_terms)
        for term_residuals, terms, filled_terms in zip(residuals, batch, filled, strict=True)
    ]


def adjust_changes(fit: ScaleFit, changes: Sequence[NDArray], adjustments: Sequence[Adjustment]) -> list[WorkingChange]:
    scale = fit.scale
    residualizer = fit.residualizer
    residuals = scale.covariance.residuals
    responses = []
    for change, adjustment in zip(changes, adjustments, strict=True):
        response = scale.information * change
        if adjustment.block > Block.LINEAR:
            # What the further blocks fit of the residuals is no error of the estimate, but costs degrees of freedom.
            added_df = residualizer.count_df(adjustment) - residualizer.count_df(
                replace(adjustment, block=Block.LINEAR)
            )
            kept_fraction = 1 - added_df / (
                scale.sample.design.observation_count * scale.model.hat_matrix.residual_fraction
            )
            response = response + residuals / np.sqrt(max(kept_fraction, 1 - config.MAX_TERMS_PER_ROW))
        responses.append(response / scale.mean_information)
    working_changes = []
    for change, adjustment, errors in zip(
        changes, adjustments, residualizer.residualize(responses, adjustments), strict=True
    ):
        errors = errors * scale.mean_information
        working_changes.append(WorkingChange(change, errors - residuals if adjustment.block > Block.LINEAR else errors))
    return working_changes


def solve_equation(scale: Scale, terms: AdjustedTerms, working_change: WorkingChange) -> Solution:
    """Solve for θ. On the link scale this is one Newton step from the working model, which has the linear terms."""
    gram = (terms.residuals * scale.weights) @ terms.residuals.T
    is_independent = find_independent_terms(gram, terms.total_squares)
    residuals = terms.residuals if is_independent.all() else terms.residuals * is_independent[:, np.newaxis]
    instruments = residuals if terms.instruments is None else terms.instruments * is_independent[:, np.newaxis]
    weighted = instruments * scale.sample.weights

    jacobian = np.array([(weighted * information) @ residuals.T for information in scale.information])
    jacobian += np.diag(RIDGE * gram.diagonal() + ~is_independent)
    model_values = _solve(jacobian, (scale.information * working_change.change) @ weighted.T)
    nuisance = scale.profiled_evaluation
    if nuisance is not None:
        jacobian -= nuisance.compute_nuisance_information(instruments, residuals, 0)
    inverse = np.linalg.inv(jacobian)
    correction = (inverse @ (scale.residuals @ weighted.T)[..., np.newaxis])[..., 0]

    # The correction is left in the errors, as in a score test, because the hat matrix does not include the terms.
    errors = scale.covariance.residuals + working_change.unexplained - scale.information * (model_values @ residuals)
    loadings = inverse @ weighted
    contributions = loadings * errors[:, np.newaxis]
    if nuisance is not None:
        unweighted_loadings = inverse[0] @ instruments
        contributions += nuisance.compute_nuisance_scores(unweighted_loadings, 0)
        loadings *= np.sqrt(nuisance.compute_efficient_fractions(unweighted_loadings, 0))
    influence = Influence(model_values + correction, contributions, loadings)
    return Solution(influence, model_values, gram, flag(~is_independent, Estimability.COLLINEAR))


def project_change(scale: Scale, terms: AdjustedTerms, change: NDArray) -> NDArray[np.float64]:
    """Return the coefficients of `terms` for a model's `change`, without any correction by residuals."""
    instruments = terms.residuals if terms.instruments is None else terms.instruments
    weighted = instruments * scale.sample.weights
    jacobian = np.array([(weighted * information) @ terms.residuals.T for information in scale.information])
    return _solve(jacobian + _build_ridge(terms), (scale.information * change) @ weighted.T)


def assess_collinearity(terms: AdjustedTerms, gram: NDArray) -> StatusArray:
    """Return COLLINEAR for each term that the other inputs and all other terms determine."""
    inflation = np.linalg.inv(gram + _build_ridge(terms)).diagonal() * terms.total_squares
    return flag(~((inflation < config.MAX_VIF) & (inflation > 0)), Estimability.COLLINEAR)


def _build_ridge(terms: AdjustedTerms) -> NDArray[np.float64]:
    return np.diag(RIDGE * terms.total_squares + (terms.total_squares <= 0))


def _solve(matrices: NDArray, vectors: NDArray) -> NDArray[np.float64]:
    return np.linalg.solve(matrices, vectors[..., np.newaxis])[..., 0]
