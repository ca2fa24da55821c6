"""Each input given all the others: the coefficients of its main terms, and those of all its terms together."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from potentia.inference.adjustment.basis import Block
from potentia.inference.adjustment.residualizer import Adjustment
from potentia.inference.cross_fit import Changes, CrossFit, ScaleFit
from potentia.inference.estimability import Estimability, StatusArray
from potentia.inference.estimands.adoption import Adoption, AdoptionFinder
from potentia.inference.estimands.equation import (
    AdjustedTerms,
    WorkingChange,
    adjust_changes,
    adjust_terms,
    assess_collinearity,
    project_change,
    solve_equation,
)
from potentia.inference.estimands.staggered import StaggeredEffect
from potentia.inference.rank_equivalence import find_rank_equivalents
from potentia.inference.terms.base import InputTerms
from potentia.inference.variance.estimate import Estimate, pool_imputations

type AdjustmentKind = Literal["linear", "additive", "interactions"]


@dataclass(frozen=True)
class InputPlan:
    """How one input's effects are estimated. The first imputation decides it for all."""

    terms: InputTerms
    adjustment: Adjustment  # Of the main terms.
    kinds: tuple[AdjustmentKind, ...]  # One per scale.
    adoption: Adoption | None
    status: Estimability

    @property
    def is_linear(self) -> bool:
        """Whether the classical model gives the effects on every scale."""
        return set(self.kinds) == {"linear"}

    @cached_property
    def is_staggered(self) -> bool:
        return self.adoption is not None and self.adoption.is_staggered


@dataclass(frozen=True)
class MainEffects:
    """One input's estimates. Each list has one entry per scale, and its coefficients are per unit of the terms."""

    reported: list[Estimate]  # Of the main terms.
    regression: list[Estimate] | None  # Of the linear terms, in the classical model.


class SolvedTerms(NamedTuple):
    """The parts of a `Solution` that are not as long as the sample."""

    estimate: Estimate
    gram: NDArray[np.float64]
    status: StatusArray


@dataclass(frozen=True)
class InputFit:
    """One input's arrays, which are as long as the sample. Each list has one entry per scale."""

    plan: InputPlan
    effects: MainEffects
    #: The networks' own coefficients of the main terms, without any correction.
    network_effects: list[NDArray[np.float64]]
    #: The solution of the main terms' equation, also where the classical model gives the effects.
    solved: list[SolvedTerms]
    main_terms: list[AdjustedTerms]
    working_changes: list[WorkingChange]
    #: The main terms as the other inputs predict them.
    fitted_terms: NDArray[np.float64]


def list_estimated_inputs(cross_fit: CrossFit) -> list[InputTerms]:
    """Return the inputs that have terms and are no fixed effects, the most important first."""
    fixed_effects = cross_fit.sample.source.fixed_effects
    return [terms for index, terms in cross_fit.inputs.items() if terms.main_count and index not in fixed_effects]


class InputPlanner:
    def __init__(self, cross_fit: CrossFit) -> None:
        self._cross_fit = cross_fit
        self._adoption_finder = AdoptionFinder(cross_fit)
        self.rank_equivalents = find_rank_equivalents(cross_fit.sample, list(cross_fit.inputs.values()))

    def plan(self, batch: Sequence[InputTerms]) -> list[InputPlan]:
        cross_fit = self._cross_fit
        values, undefined_cells = evaluate_terms(cross_fit, batch, is_whole=False)
        minimal_adjustments = [cross_fit.selector.build_minimal((terms.index,)) for terms in batch]
        adjustments = cross_fit.selector.select(values, minimal_adjustments, undefined_cells)
        return [self._build_plan(terms, adjustment) for terms, adjustment in zip(batch, adjustments, strict=True)]

    def _build_plan(self, terms: InputTerms, adjustment: Adjustment) -> InputPlan:
        cross_fit = self._cross_fit
        status = Estimability.COLLINEAR if terms.index in self.rank_equivalents else Estimability.OK
        adoption = self._adoption_finder.find(terms) if cross_fit.model_terms.is_complete else None
        scale_count = len(cross_fit.fits)
        if adoption is not None:
            linear: AdjustmentKind = "linear"
            return InputPlan(terms, Adjustment((terms.index,)), (linear,) * scale_count, adoption, status)
        kinds: list[AdjustmentKind] = [classify_adjustment(cross_fit, adjustment)] * scale_count
        if kinds[0] == "linear" and not terms.is_classical:
            kinds = ["additive"] * scale_count
        if kinds[0] == "linear" and cross_fit.choices.nonproportional_trends:
            # The classical model's probabilities are then wrong, and only the residuals' correction repairs them.
            kinds[0] = "additive"
        return InputPlan(terms, adjustment, tuple(kinds), None, status)


def classify_adjustment(cross_fit: CrossFit, adjustment: Adjustment) -> AdjustmentKind:
    """Return how far an effect with `adjustment` leaves the classical model."""
    if cross_fit.choices.uses_networks or adjustment.last_block > Block.ADDITIVE or adjustment.varying_slopes:
        return "interactions"
    if cross_fit.is_classical and adjustment.last_block == Block.LINEAR:
        return "linear"
    return "additive"


def evaluate_terms(
    cross_fit: CrossFit, batch: Sequence[InputTerms], is_whole: bool
) -> tuple[list[NDArray], list[NDArray | None]]:
    """Return each input's main terms, or all its terms, and the masks of their undefined cells."""

    def evaluate_input(terms: InputTerms) -> tuple[NDArray, NDArray | None]:
        observed = cross_fit.sample.get_observed(terms.index)
        values = terms.evaluate(observed, None if is_whole else terms.main_count)
        return values, terms.find_undefined_cells(observed, len(values))

    results = list(cross_fit.sample.map_parallel(evaluate_input, batch))
    return [values for values, _ in results], [cells for _, cells in results]


def fit_inputs(cross_fit: CrossFit, plans: Sequence[InputPlan], with_networks: bool = True) -> list[InputFit]:
    """Estimate the main effects of a batch of inputs on every scale."""
    batch = [plan.terms for plan in plans]
    adjustments = [plan.adjustment for plan in plans]
    values, undefined_cells = evaluate_terms(cross_fit, batch, is_whole=False)
    adjusted = [_adjust_main_terms(fit, plans, values, undefined_cells) for fit in cross_fit.fits]
    fitted_terms = [terms.values - terms.residuals for terms in adjusted[0]]

    def compute_changes(position: int) -> list[Changes]:
        terms = batch[position]
        replacements = terms.build_replacements(fitted_terms[position], adjusted[0][position].residuals)
        mixture = [({terms.index: replacement.values}, replacement.probability) for replacement in replacements]
        return cross_fit.compute_changes(mixture, with_networks)

    changes = list(cross_fit.sample.map_parallel(compute_changes, range(len(batch))))
    working_changes = [
        adjust_changes(fit, [by_scale[scale].working for by_scale in changes], adjustments)
        for scale, fit in enumerate(cross_fit.fits)
    ]
    regressions = estimate_regressions(cross_fit, batch)

    def fit_input(position: int) -> InputFit:
        plan = plans[position]
        main_terms = [by_input[position] for by_input in adjusted]
        input_changes = [by_input[position] for by_input in working_changes]
        solved = [
            _solve_main_terms(plan, *parts) for parts in zip(cross_fit.fits, main_terms, input_changes, strict=True)
        ]
        status = np.maximum(plan.terms.term_status[: plan.terms.main_count], plan.status)
        reported = [
            solution.estimate.restrict(np.maximum(status, assess_collinearity(terms, solution.gram)))
            for solution, terms in zip(solved, main_terms, strict=True)
        ]
        network_effects = [
            project_change(fit.scale, terms, change.networks)
            for fit, terms, change in zip(cross_fit.fits, main_terms, changes[position], strict=True)
            if change.networks is not None
        ]
        effects = _prefer_classical(cross_fit, plan, reported, regressions[position])
        return InputFit(plan, effects, network_effects, solved, main_terms, input_changes, fitted_terms[position])

    return list(cross_fit.sample.map_parallel(fit_input, range(len(batch))))


def estimate_regressions(cross_fit: CrossFit, batch: Sequence[InputTerms]) -> list[list[Estimate] | None]:
    """Return each input's effects in the classical model, by scale, or None if it has none."""
    estimated = [terms for terms in batch if terms.linear_count]
    by_scale = [fit.classical.estimate(estimated) for fit in cross_fit.fits if fit.classical is not None]
    by_column = {
        terms.index: [estimates[position] for estimates in by_scale] for position, terms in enumerate(estimated)
    }
    return [by_column.get(terms.index) or None for terms in batch]


def iter_imputed_effects(
    cross_fit: CrossFit, plans: Sequence[InputPlan], first_effects: Mapping[int, MainEffects]
) -> Iterator[tuple[int, MainEffects]]:
    """Yield each input's column and its effects in a further imputation, with no more work than its plan needs."""
    plan_by_column = {plan.terms.index: plan for plan in plans}
    for batch in cross_fit.iter_batches([plan.terms for plan in plans if not plan.is_linear]):
        for fit in fit_inputs(cross_fit, [plan_by_column[terms.index] for terms in batch], with_networks=False):
            yield fit.plan.terms.index, fit.effects
    for batch in cross_fit.iter_batches([plan.terms for plan in plans if plan.is_linear]):
        for terms, regression in zip(batch, estimate_regressions(cross_fit, batch), strict=True):
            # The effect of being missing does not depend on the imputed values.
            reported = first_effects[terms.index].reported
            yield terms.index, _prefer_classical(cross_fit, plan_by_column[terms.index], reported, regression)


def pool_effects(effects: Sequence[MainEffects]) -> MainEffects:
    """Combine one input's effects over the imputations."""
    reported = [
        pool_imputations(estimates) for estimates in zip(*(imputed.reported for imputed in effects), strict=True)
    ]
    regressions = [imputed.regression for imputed in effects if imputed.regression is not None]
    regression = [pool_imputations(estimates) for estimates in zip(*regressions, strict=True)]
    return MainEffects(reported, regression or None)


def _adjust_main_terms(
    fit: ScaleFit, plans: Sequence[InputPlan], values: Sequence[NDArray], undefined_cells: Sequence[NDArray | None]
) -> list[AdjustedTerms]:
    adjusted = adjust_terms(fit, values, [plan.adjustment for plan in plans], undefined_cells)
    instruments = {}
    for position, plan in enumerate(plans):
        input_instruments = plan.terms.build_instruments(values[position], adjusted[position].residuals)
        if input_instruments is not None and not plan.is_linear:
            instruments[position] = input_instruments
    adjustments = [plans[position].adjustment for position in instruments]
    for position, residuals in zip(
        instruments, fit.residualizer.residualize(list(instruments.values()), adjustments), strict=True
    ):
        adjusted[position] = adjusted[position]._replace(instruments=residuals)
    return adjusted


def _solve_main_terms(plan: InputPlan, fit: ScaleFit, terms: AdjustedTerms, change: WorkingChange) -> SolvedTerms:
    solution = solve_equation(fit.scale, terms, change)
    estimate = fit.scale.covariance.estimate(fit.working.use_all_rows(solution.influence, plan.terms))
    return SolvedTerms(estimate, solution.gram, solution.status)


def _prefer_classical(
    cross_fit: CrossFit, plan: InputPlan, reported: list[Estimate], regression: list[Estimate] | None
) -> MainEffects:
    """Return the effects, with the classical model's in place of `reported` if the adjustment is linear."""
    terms = plan.terms
    if plan.adoption is not None and plan.is_staggered:
        staggered = StaggeredEffect(cross_fit, terms, plan.adoption)
        return MainEffects(
            [staggered.estimate(fit.scale, cross_fit.response_scale) for fit in cross_fit.fits], regression
        )
    if regression is None:
        return MainEffects(reported, regression)
    shared = [contrast for contrast in terms.contrasts if contrast.linear_term is not None]
    main_terms = np.array([contrast.term for contrast in shared])
    linear_terms = np.array([contrast.linear_term for contrast in shared], np.intp)
    selection = np.eye(terms.linear_count)[linear_terms]
    classical = [
        estimate.replace_terms(main_terms, plain_estimate.apply_contrasts(selection)) if kind == "linear" else estimate
        for estimate, plain_estimate, kind in zip(reported, regression, plan.kinds, strict=True)
    ]
    return MainEffects(classical, regression)
