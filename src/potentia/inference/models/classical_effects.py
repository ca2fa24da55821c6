"""The effects of a regression's linear terms on either scale, with their robust covariance."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from potentia.families import Multinomial
from potentia.inference.estimability import Estimability, flag
from potentia.inference.models.all_rows import AllRowsFit
from potentia.inference.models.delta_method import DeltaMethod, Functional
from potentia.inference.scales import LinkScale, Scale
from potentia.inference.terms.base import InputTerms
from potentia.inference.variance.covariance import CovarianceEstimator
from potentia.inference.variance.estimate import Estimate
from potentia.inference.variance.influence import Influence


class RegressionEffects:
    """Estimates from the coefficients of the model of `scale`: themselves, or their average marginal effects."""

    def __init__(self, scale: Scale, all_rows: AllRowsFit | None) -> None:
        self.scale = scale
        self._model = model = scale.model
        self._all_rows = all_rows
        family = model.sample.family
        is_multinomial = isinstance(family, Multinomial)
        # The index whose scores carry each outcome's variance.
        self._indices = scale.outcomes if is_multinomial else np.zeros(len(scale.outcomes), np.intp)
        # The link scale of a multinomial model sets each class against all others, which no coefficient does.
        self._reports_coefficients = model.likelihood.is_quadratic or (
            isinstance(scale, LinkScale) and not is_multinomial
        )

    @cached_property
    def delta_method(self) -> DeltaMethod:
        evaluation = self._model.fit.evaluation
        standardizers = np.sqrt(evaluation.weights / evaluation.information)
        scores = self._model.hat_matrix.adjust(evaluation.scores * standardizers) / standardizers
        return DeltaMethod(self._model, scores, self._all_rows)

    @cached_property
    def covariance(self) -> CovarianceEstimator:
        """The loadings of a function of the coefficients are on the scores, on either scale."""
        if self._reports_coefficients or isinstance(self.scale, LinkScale):
            return self.scale.covariance
        evaluation = self._model.fit.evaluation
        scores = evaluation.scores[self._indices]
        variances = evaluation.information[self._indices]
        return CovarianceEstimator(self.scale.sample, self._model.hat_matrix, scores, variances, self.scale.status)

    def estimate(self, batch: Sequence[InputTerms]) -> list[Estimate]:
        """Return each input's effects, one per linear term. The inputs must have linear terms."""
        if not batch:
            return []
        by_input = self.scale.sample.map_parallel(self._list_functionals, batch)
        influence = self.linearize([functional for functionals in by_input for functional in functionals])
        stops = np.cumsum([terms.linear_count for terms in batch]).tolist()
        estimates = []
        for terms, stop in zip(batch, stops, strict=True):
            estimate = self.covariance.estimate(influence.take(slice(stop - terms.linear_count, stop)))
            estimates.append(
                estimate.restrict(flag(self.delta_method.find_aliased_terms(terms), Estimability.COLLINEAR))
            )
        return estimates

    def linearize(self, functionals: Sequence[Functional]) -> Influence:
        return self.delta_method.linearize(functionals, self._indices)

    def use_all_rows(self, influence: Influence, terms: InputTerms) -> Influence:
        """Return an estimate about one input, corrected by what all rows change in that input's coefficients."""
        if self._all_rows is None or not terms.linear_count or terms.index not in self._model.linear_slices:
            return influence
        indices: NDArray[np.intp] = np.unique(self._indices)
        functionals = self.delta_method.select_coefficients(terms, indices)
        control = self.delta_method.linearize(functionals, indices, uses_all_rows=False)
        return self._all_rows.apply_control(influence, control, self.delta_method.linearize(functionals, indices))

    def _list_functionals(self, terms: InputTerms) -> list[Functional]:
        if self._reports_coefficients:
            return self.delta_method.select_coefficients(terms, self._indices)
        return self.delta_method.average_effects(terms, self.scale.transform)
