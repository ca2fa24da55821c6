"""The means and effects of one treatment in one completed table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from potentia.diagnostics.phrases import quote_text
from potentia.errors import InputError
from potentia.inference import config
from potentia.inference.adjustment.basis import Block
from potentia.inference.adjustment.residualizer import Adjustment
from potentia.inference.cross_fit import CrossFit
from potentia.inference.estimability import Estimability, flag
from potentia.inference.estimands.equation import WorkingChange, adjust_terms, solve_equation
from potentia.inference.estimands.partial_effect import InputFit, InputPlan, InputPlanner, fit_inputs
from potentia.inference.linear_algebra import standardize_terms
from potentia.inference.models.classical_effects import RegressionEffects
from potentia.inference.sample import InferenceSample
from potentia.inference.scales import ResponseScale
from potentia.inference.terms.categorical import CategoricalTerms
from potentia.inference.terms.numeric import NumericTerms
from potentia.inference.treatment.arms import Arm, Comparison, Treatment
from potentia.inference.treatment.categorical import CategoricalTreatment
from potentia.inference.treatment.correction import Correction
from potentia.inference.treatment.numeric import NumericTreatment
from potentia.inference.treatment.populations import POPULATIONS, Population
from potentia.inference.treatment.subgroups import Subgroups, build_subgroups
from potentia.inference.variance.estimate import Estimate
from potentia.inference.variance.influence import Influence, concatenate_terms
from potentia.inference.variance.multiple_testing import combine_p_values

_MAX_CACHED_CORRECTIONS = 2


@dataclass(frozen=True)
class Question:
    """The arguments of `Analysis.effect`, with `by` as a column index or as the subgroups themselves."""

    among: str = "all"
    by: int | Subgroups | None = None
    step: float | None = None
    values: Any = None


class Setup(NamedTuple):
    """What a question needs from one completed table."""

    question: Question
    comparison: Comparison
    subgroups: Subgroups
    correction: Correction


class TreatmentFit:
    """A further imputation takes its plan, its subgroups and its choice of the classical model from the `first`."""

    def __init__(
        self, cross_fit: CrossFit, column: int, observed: InferenceSample, first: TreatmentFit | None = None
    ) -> None:
        #: All rows of the table, without any imputed value.
        self.observed = observed
        self.cross_fit = cross_fit
        self.terms = terms = cross_fit.inputs[column]
        self.treatment: Treatment
        if isinstance(terms, NumericTerms):
            self.treatment = NumericTreatment(cross_fit, terms)
        else:
            self.treatment = CategoricalTreatment(cross_fit, cast(CategoricalTerms, terms))
        self.plan: InputPlan = InputPlanner(cross_fit).plan([terms])[0] if first is None else first.plan
        #: Whether the classical model gives the means.
        self.is_classical: bool = self._suits_classical_model() if first is None else first.is_classical
        response_fit = cross_fit.fits[0]
        #: The regression whose predictions the means start from.
        self.effects: RegressionEffects = (self.is_classical and response_fit.classical) or response_fit.working
        self._corrections: dict[tuple[object, ...], Correction] = {}
        self._get_subgroups: Callable[[int | Subgroups | None], Subgroups] = (
            lru_cache(1)(self._build_subgroups) if first is None else first._get_subgroups
        )

    @cached_property
    def default_fit(self) -> InputFit:
        """The input's fit as in the default effects."""
        return fit_inputs(self.cross_fit, [self.plan], with_networks=False)[0]

    def prepare(self, question: Question) -> Setup:
        if question.among not in POPULATIONS:
            raise InputError(f"among must be 'all', 'treated' or 'overlap', not {question.among!r}.")
        if question.by == self.terms.index:
            name = quote_text(self.terms.column.name)
            raise InputError(f"The effect of {name} cannot be split by itself. Choose another column.")
        comparison = self.treatment.build_comparison(question.values, question.step)
        subgroups = self._get_subgroups(question.by)
        is_slope = comparison.is_step and question.among == "overlap" and not self.is_classical
        key = (question.by, comparison.point_masses, is_slope)
        if key not in self._corrections:
            correction = self._build_correction(comparison, subgroups, is_slope)
            self._corrections = dict([*self._corrections.items(), (key, correction)][-_MAX_CACHED_CORRECTIONS:])
        return Setup(question, comparison, subgroups, self._corrections[key])

    def list_populations(self, setup: Setup, arms: Sequence[Arm]) -> list[Population]:
        """Return the population of each subgroup for comparing `arms`."""
        sample = self.cross_fit.sample
        is_eligible = setup.comparison.find_eligible(sample.get_observed(self.terms.index))
        populations = [
            Population(setup.question.among, arms, setup.comparison.is_step, members & is_eligible, sample.design)
            for members in setup.subgroups.get_members(sample)
        ]
        if not populations[0].exists:
            raise InputError(
                f"It is not clear which rows of {quote_text(self.terms.column.name)} are the treated. Pass two "
                "frequent `values`, the reference first, or use among='all' or among='overlap'."
            )
        return populations

    def estimate_means(self, setup: Setup, arms: Sequence[Arm]) -> list[Influence]:
        """Return each arm's means, with one term per subgroup."""
        populations = self.list_populations(setup, arms)
        if self._uses_coefficients(setup):
            return [self._standardize(arm, populations[0].fractions) for arm in arms]
        means = []
        for arm in arms:
            by_subgroup = [setup.correction.estimate_mean(arm, population.fractions) for population in populations]
            means.append(self.effects.use_all_rows(concatenate_terms(by_subgroup), self.terms))
        return means

    def estimate(self, setup: Setup, influence: Influence) -> Estimate:
        """Return a function of `estimate_means` with its covariance."""
        covariance = self.effects.covariance if self._uses_coefficients(setup) else self.effects.scale.covariance
        is_undefined = np.isnan(influence.values)
        estimate = covariance.estimate(replace(influence, values=np.nan_to_num(influence.values)))
        return estimate.restrict(flag(is_undefined, Estimability.OUT_OF_RANGE)).restrict(self.plan.status)

    def _uses_coefficients(self, setup: Setup) -> bool:
        """The classical model has no terms for subgroups, so there its residuals are corrected by them."""
        return self.is_classical and setup.question.by is None

    def _standardize(self, arm: Arm, fractions: NDArray) -> Influence:
        """Return the classical model's mean prediction under `arm`."""
        effects = self.effects
        completed = self.cross_fit.sample.get_completed(self.terms.index)
        values = np.where(fractions > 0, arm.values, completed)
        change = self.terms.evaluate_linear(values) - self.terms.evaluate_linear(completed)
        functional, predictions = effects.delta_method.standardize(
            self.terms, change, effects.scale.transform, fractions
        )
        influence = effects.linearize([functional])
        spread = fractions * (predictions - functional.values[:, np.newaxis])
        return replace(influence, contributions=influence.contributions + spread[:, np.newaxis])

    def _suits_classical_model(self) -> bool:
        """Return whether the adjustment is linear and the effect does not vary with the propensity.

        Otherwise the populations have different effects, which the classical model would not tell apart.
        """
        if self.plan.adoption is not None:
            return True
        if self.plan.kinds[0] != "linear":
            return False
        fit = self.cross_fit.fits[-1]
        residuals = self.treatment.compute_residuals()
        products = residuals * standardize_terms(self.treatment.confounders.predictions)
        [terms] = adjust_terms(fit, [products], [Adjustment(())])
        no_change = np.zeros_like(fit.scale.residuals)
        estimate = solve_equation(fit.scale, terms, WorkingChange(no_change, no_change)).estimate(fit.scale)
        return not combine_p_values(estimate.test()) < config.BLOCK_SELECTION_LEVEL

    def _build_subgroups(self, by: int | Subgroups | None) -> Subgroups:
        if isinstance(by, Subgroups):
            return by
        return build_subgroups(self.observed, None if by is None else self.cross_fit.inputs[by])

    def _build_correction(self, comparison: Comparison, subgroups: Subgroups, is_slope: bool) -> Correction:
        cross_fit = self.cross_fit
        adjustment = self.plan.adjustment
        if not self.is_classical and not is_slope and cross_fit.choices.uses_networks:
            # The propensity is among the controls, so the basis must explain only what that leaves.
            minimal = cross_fit.selector.build_minimal((self.terms.index,), Block.ADDITIVE)
            [adjustment] = cross_fit.selector.select([self.treatment.compute_residuals()], [minimal])
        return Correction(
            cross_fit,
            cast(ResponseScale, self.effects.scale),
            self.treatment,
            comparison,
            subgroups.get_members(cross_fit.sample),
            adjustment,
            is_flexible=not self.is_classical,
            slope=self.default_fit if is_slope else None,
        )
