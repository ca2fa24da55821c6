"""A treatment's conditional log hazard ratios, overall or by subgroup.

Subgroups get one Cox model with the treatment's terms for each subgroup. If the adjustment is linear, its other terms
are those of the classical model. Otherwise it also has the working model's index without the treatment, and in each
subgroup the treatment as the other inputs predict it, so that an error of that index has only a second-order effect.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from potentia.inference import config
from potentia.inference.estimability import Estimability, StatusArray, flag
from potentia.inference.glm.solver import fit_glm
from potentia.inference.linear_algebra import (
    center_terms,
    compute_gram,
    compute_sums_of_squares,
    find_independent_terms,
)
from potentia.inference.models.classical_effects import RegressionEffects
from potentia.inference.models.delta_method import Functional
from potentia.inference.models.regression_model import RegressionModel
from potentia.inference.scales import LinkScale
from potentia.inference.treatment.arms import Arm
from potentia.inference.treatment.treatment_fit import Setup, TreatmentFit
from potentia.inference.variance.estimate import Estimate


def estimate_log_hazard_ratios(fit: TreatmentFit, setup: Setup) -> list[Estimate]:
    """Return each other arm's log hazard ratio to the reference, with one term per subgroup."""
    terms = fit.terms
    reference, *others = setup.comparison.arms
    # Two values of a numeric treatment are compared on its curve, and a step along its slope.
    is_curve = terms.has_slope and not setup.comparison.is_step and fit.plan.kinds[-1] != "linear"
    term_count = terms.main_count + is_curve * terms.nonlinear_count
    row = setup.comparison.find_eligible(fit.cross_fit.sample.get_observed(terms.index)).argmax()
    arm_terms = terms.evaluate(np.array([arm.values[row] for arm in setup.comparison.arms]), term_count).T
    contrasts = arm_terms[1:] - arm_terms[0]
    if setup.question.by is None and not is_curve:
        default_estimate = fit.default_fit.effects.reported[-1]
        return [default_estimate.apply_contrasts(contrast[np.newaxis]) for contrast in contrasts]

    members = setup.subgroups.get_members(fit.cross_fit.sample)
    coefficients = _estimate_subgroup_coefficients(fit, members, term_count)
    estimates = []
    for arm, contrast in zip(others, contrasts, strict=True):
        estimate = coefficients.apply_contrasts(np.kron(np.eye(len(members)), contrast))
        estimates.append(estimate.restrict(_assess_events(fit, members, [reference, arm])))
    return estimates


def _estimate_subgroup_coefficients(fit: TreatmentFit, members: NDArray[np.bool_], term_count: int) -> Estimate:
    """Return the coefficients of the treatment's first `term_count` terms, ordered by subgroup and then by term."""
    cross_fit = fit.cross_fit
    sample = cross_fit.sample
    model = cross_fit.model
    # The rows in no subgroup get their own coefficients, too.
    groups = np.vstack([members, ~members.any(axis=0)])[:, np.newaxis]
    values = fit.terms.evaluate(sample.get_observed(fit.terms.index), term_count)
    controls = _build_controls(fit, groups, values)
    all_terms = np.vstack([controls, *(groups * values)])

    absorbed_terms = model.fit.fixed_effects.absorb(all_terms)
    weights = model.fit.evaluation.working_weights
    is_independent = np.ones(len(all_terms), bool)
    is_independent[1:] = find_independent_terms(
        compute_gram(center_terms(absorbed_terms[1:], weights), weights),
        compute_sums_of_squares(all_terms[1:], weights),
    )
    problem = model.problem
    cox_fit = fit_glm(problem.likelihood, all_terms[is_independent], problem.indicators, problem.separation)
    cox_model = RegressionModel(sample, model.model_terms, problem, all_terms[is_independent], cox_fit)
    effects = RegressionEffects(LinkScale(sample, cox_model, cross_fit.status), None)

    # The gradient of a dropped term is 0.
    treatment_indices = len(controls) + np.arange(len(members) * term_count)
    gradients = np.zeros((len(treatment_indices), 1, *cox_fit.coefficients.shape))
    gradients[:, 0, 0] = np.eye(len(all_terms))[np.ix_(treatment_indices, is_independent)]
    no_intercepts = np.zeros((1, sample.family.output_count))
    functionals = [
        Functional(gradient[:, 0] @ cox_fit.coefficients[0], gradient, no_intercepts) for gradient in gradients
    ]
    estimate = effects.covariance.estimate(effects.linearize(functionals))
    # A dropped nonlinear term leaves a coarser curve.
    is_main = np.resize(np.arange(term_count) < fit.terms.main_count, len(treatment_indices))
    is_collinear = is_main & ~is_independent[treatment_indices]
    return estimate.restrict(flag(is_collinear, Estimability.COLLINEAR)).restrict(fit.plan.status)


def _build_controls(fit: TreatmentFit, groups: NDArray[np.bool_], values: NDArray) -> NDArray[np.float64]:
    """Return the constant and the other terms that the treatment's `values` are adjusted for."""
    cross_fit = fit.cross_fit
    model = cross_fit.model
    other_slices = [terms for column, terms in model.linear_slices.items() if column != fit.terms.index]
    controls = [model.terms[:1], *(model.terms[terms] for terms in other_slices), groups[1:, 0]]
    if fit.plan.kinds[-1] != "linear":
        link_fit = cross_fit.fits[-1]
        undefined_cells = fit.terms.find_undefined_cells(cross_fit.sample.get_observed(fit.terms.index), len(values))
        [residuals] = link_fit.residualizer.residualize([values], [fit.plan.adjustment], [undefined_cells])
        controls += [
            link_fit.scale.fitted - fit.default_fit.working_changes[-1].change,
            *(groups * (values - residuals)),
        ]
    return np.vstack(controls)


def _assess_events(fit: TreatmentFit, members: NDArray[np.bool_], arms: Sequence[Arm]) -> StatusArray:
    """Return each subgroup's status. The ratio is 0 or infinite if a compared level has no events there."""
    event_counts = fit.cross_fit.sample.event_counts
    assert event_counts is not None
    cells = [members] if fit.terms.has_slope else [members & arm.members for arm in arms]
    cell_counts = np.array(cells) @ event_counts
    return np.maximum(
        flag(cell_counts.sum(axis=0) < config.MIN_ROWS, Estimability.TOO_FEW_EVENTS),
        flag(cell_counts.min(axis=0) == 0, Estimability.OUT_OF_RANGE),
    )
