"""Run the estimands over all inputs of one cross-fit, and pool them over further imputations."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from potentia.families.base import TINY
from potentia.inference import config
from potentia.inference.cross_fit import CrossFit
from potentia.inference.estimability import Estimability, has_estimate
from potentia.inference.estimands.absorbed_levels import compute_levels_p_value, estimate_absorbed_levels
from potentia.inference.estimands.curve import adjust_all_terms, build_partner_products, estimate_shape
from potentia.inference.estimands.input_sets import InputSet, find_sets
from potentia.inference.estimands.interaction import Factors, Interaction, build_factors, find_interactions
from potentia.inference.estimands.partial_effect import (
    InputPlan,
    InputPlanner,
    MainEffects,
    fit_inputs,
    iter_imputed_effects,
    list_estimated_inputs,
    pool_effects,
)
from potentia.inference.estimands.survival_curve import SurvivalCurveEstimator, SurvivalCurves
from potentia.inference.results.input_summary import AbsorbedLevels, InputEstimates
from potentia.inference.results.input_tests import compute_input_tests
from potentia.inference.results.significance import SignificantPair, select_pairs
from potentia.inference.terms.base import InputTerms


@dataclass
class Estimation:
    """The estimates of a fit. They hold no arrays that are as long as the sample, but for an adoption's labels."""

    #: By column, in descending order of importance.
    inputs: dict[int, InputEstimates]
    #: The scales whose tests count.
    test_scales: slice
    interactions: list[Interaction] = field(default_factory=list)
    #: The number of inputs in the search for interactions.
    searched_count: int = 0
    pairs: list[SignificantPair] = field(default_factory=list)
    sets: list[InputSet] = field(default_factory=list)
    survival_curves: list[SurvivalCurves] = field(default_factory=list)
    imputation_count: int = 1

    @property
    def plans(self) -> list[InputPlan]:
        return [estimates.plan for estimates in self.inputs.values() if estimates.plan is not None]


def run_estimands(cross_fit: CrossFit) -> Estimation:
    fixed_effects = cross_fit.sample.source.fixed_effects
    inputs = {
        index: InputEstimates(terms, _estimate_absorbed_levels(cross_fit, terms))
        for index, terms in cross_fit.inputs.items()
        if index not in fixed_effects
    }
    estimation = Estimation(inputs, cross_fit.test_fits)
    planner = InputPlanner(cross_fit)
    factors = _estimate_inputs(cross_fit, planner, estimation)

    main_effect_columns = [index for index in factors if inputs[index].tests.main_effect <= config.PATTERN_LEVEL]
    estimation.interactions = find_interactions(cross_fit, factors, main_effect_columns)
    estimation.searched_count = len(factors)
    estimation.pairs = select_pairs(estimation.interactions, len(factors))
    _condition_shapes_on_partners(cross_fit, estimation)
    estimation.sets = find_sets(cross_fit, planner.rank_equivalents)
    return estimation


def pool_further_imputations(estimation: Estimation, cross_fits: Iterable[CrossFit]) -> None:
    """Replace the main effects of `estimation` by those pooled with the other imputations' `cross_fits`.

    Shapes, survival curves, interactions and sets come from the first imputation alone. A single imputation adds the
    between-imputation variance twice, so their variances grow by that factor of the main effects.
    """
    first_effects = {index: entry.effects for index, entry in estimation.inputs.items() if entry.effects is not None}
    effects = {index: [first] for index, first in first_effects.items()}
    for cross_fit in cross_fits:
        estimation.imputation_count += 1
        for index, imputed_effects in iter_imputed_effects(cross_fit, estimation.plans, first_effects):
            effects[index].append(imputed_effects)
    if estimation.imputation_count == 1:
        return

    factors = {index: _compute_single_imputation_factors(by_imputation) for index, by_imputation in effects.items()}
    for index, by_imputation in effects.items():
        estimates = estimation.inputs[index]
        assert estimates.plan is not None and estimates.shape is not None
        estimates.effects = pool_effects(by_imputation)
        estimates.shape = estimates.shape.inflate(factors[index])
        estimates.tests = compute_input_tests(
            estimates.plan, estimates.effects, estimates.shape, estimation.test_scales
        )
    estimation.survival_curves = [
        replace(curves, risks=curves.risks.inflate(factors[curves.column][0])) for curves in estimation.survival_curves
    ]
    link_factors = {index: float(by_scale[-1].max()) for index, by_scale in factors.items()}
    interactions = [_inflate_test(interaction, link_factors) for interaction in estimation.interactions]
    estimation.interactions = sorted(interactions, key=lambda interaction: interaction.p_value)
    estimation.pairs = select_pairs(estimation.interactions, estimation.searched_count)
    estimation.sets = [_inflate_test(input_set, link_factors) for input_set in estimation.sets]


def _inflate_test[Tested: (Interaction, InputSet)](tested: Tested, factors: Mapping[int, float]) -> Tested:
    """Return `tested` with the p-value of a variance that grows by the largest of its columns' `factors`."""
    factor = max(factors.get(column, 1.0) for column in tested.columns)
    z_score = ndtri(tested.p_value / 2)
    return replace(tested, p_value=float(2 * ndtr(z_score / np.sqrt(factor))))


def _compute_single_imputation_factors(effects: Sequence[MainEffects]) -> list[NDArray[np.float64]]:
    """Return (U + 2 B) / U by scale and outcome, averaged over the terms."""
    factors = []
    for estimates in zip(*(imputed.reported for imputed in effects), strict=True):
        within = np.mean([estimate.variances for estimate in estimates], axis=0)
        between = np.var([estimate.values for estimate in estimates], axis=0, ddof=1)
        # A term without an estimate, as in a collinear set, says nothing about the imputations.
        is_estimated = np.all([has_estimate(estimate.status) for estimate in estimates], axis=0)
        ratios = np.where(is_estimated, between / (within + between / config.MAX_VIF + TINY), 0)
        factors.append(1 + 2 * ratios.sum(axis=1) / np.maximum(is_estimated.sum(axis=1), 1))
    return factors


def _estimate_inputs(cross_fit: CrossFit, planner: InputPlanner, estimation: Estimation) -> dict[int, Factors]:
    """Fill in each input's effects, shape and tests, and the survival curves. Return the inputs' factors."""
    survival = SurvivalCurveEstimator(cross_fit)
    factors: dict[int, Factors] = {}
    for batch in cross_fit.iter_batches(list_estimated_inputs(cross_fit)):
        fits = fit_inputs(cross_fit, planner.plan(batch))
        adjusted = adjust_all_terms(cross_fit, fits)
        shapes = cross_fit.sample.map_parallel(
            lambda pair: estimate_shape(cross_fit, *pair), zip(fits, adjusted, strict=True)
        )
        for fit, all_terms, shape in zip(fits, adjusted, shapes, strict=True):
            estimates = estimation.inputs[fit.plan.terms.index]
            estimates.plan = fit.plan
            estimates.effects = fit.effects
            estimates.network_effects = fit.network_effects
            estimates.shape = shape
            estimates.tests = compute_input_tests(fit.plan, fit.effects, shape, estimation.test_scales)
            survival.add(fit, all_terms[0])
            if input_factors := build_factors(fit, all_terms[-1], shape, len(factors)):
                factors[fit.plan.terms.index] = input_factors
    estimation.survival_curves = survival.curves
    return factors


def _estimate_absorbed_levels(cross_fit: CrossFit, terms: InputTerms) -> AbsorbedLevels:
    codes = cross_fit.basis.absorbed.get(terms.index)
    if codes is None:
        return AbsorbedLevels()
    reported_count = sum(
        contrast.term is None and contrast.status != Estimability.TOO_FEW_ROWS for contrast in terms.contrasts
    )
    levels = AbsorbedLevels()
    if reported_count > 1 or (codes >= 0).mean() > config.MIN_ABSORBED_FRACTION:
        levels = levels._replace(p_value=compute_levels_p_value(cross_fit, terms))
    if not reported_count:
        return levels
    effects = [estimate_absorbed_levels(cross_fit, terms, fit.scale, fit.residualizer) for fit in cross_fit.fits]
    regression = [
        estimate_absorbed_levels(cross_fit, terms, fit.classical.scale, fit.residualizer)
        for fit in cross_fit.fits
        if fit.classical is not None
    ]
    return levels._replace(effects=effects, regression=regression or None)


def _condition_shapes_on_partners(cross_fit: CrossFit, estimation: Estimation) -> None:
    """Estimate again the shapes of the interacting inputs that seem nonlinear, at their partners' means."""
    partners: dict[int, list[int]] = {}
    for pair in estimation.pairs:
        first, second = pair.interaction.columns
        partners.setdefault(first, []).append(second)
        partners.setdefault(second, []).append(first)
    inputs = estimation.inputs
    curved = [inputs[index].terms for index in partners if inputs[index].tests.nonlinearity <= config.FDR_LEVEL]
    plans = {plan.terms.index: plan for plan in estimation.plans}
    for batch in cross_fit.iter_batches(curved):
        fits = fit_inputs(cross_fit, [plans[terms.index] for terms in batch], with_networks=False)
        products = [build_partner_products(cross_fit, terms.index, partners[terms.index]) for terms in batch]
        for fit, adjusted in zip(fits, adjust_all_terms(cross_fit, fits, products), strict=True):
            estimates = inputs[fit.plan.terms.index]
            estimates.shape = estimate_shape(cross_fit, fit, adjusted)
            tests = compute_input_tests(fit.plan, fit.effects, estimates.shape, estimation.test_scales)
            # The main effect's p-value stays, since the partners were selected by the outcome.
            estimates.tests = estimates.tests._replace(
                nonlinearity=tests.nonlinearity, effect_at_partner_means=tests.main_effect
            )
