"""A treatment's effect on the restricted mean survival time (RMST)."""

from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np
from numpy.typing import NDArray

from potentia.families import Family, Survival, restricted_mean
from potentia.inference.estimability import Estimability
from potentia.inference.estimands.equation import adjust_changes
from potentia.inference.estimands.partial_effect import InputFit
from potentia.inference.models.classical_effects import RegressionEffects
from potentia.inference.models.regression_model import RegressionModel
from potentia.inference.sample import InferenceSample
from potentia.inference.scales import ResponseScale
from potentia.inference.treatment.treatment_fit import Setup, TreatmentFit


class RestrictedMeanScale(ResponseScale):
    """The RMST in place of the risk by the horizon."""

    def __init__(self, sample: InferenceSample, model: RegressionModel, design_status: Estimability) -> None:
        super().__init__(sample, model, design_status)
        family = cast(Survival, sample.family)
        raw_prediction = model.raw_prediction
        self.observed = restricted_mean.compute_restricted_pseudo_outcomes(family, raw_prediction, sample.y)[np.newaxis]
        self.residuals = self.observed - self.fitted
        self.variances = restricted_mean.compute_restricted_variances(family, raw_prediction)[np.newaxis]

    def convert(self, family: Family, raw_prediction: NDArray) -> NDArray[np.float64]:
        return restricted_mean.compute_restricted_means(cast(Survival, family), raw_prediction)[np.newaxis]


class RestrictedMeanFit(TreatmentFit):
    """The plan of `risk_fit`, with means on the scale of the RMST."""

    def __init__(self, risk_fit: TreatmentFit) -> None:
        super().__init__(risk_fit.cross_fit, risk_fit.terms.index, risk_fit.observed, risk_fit)
        self._risk_fit = risk_fit
        risk_effects = risk_fit.effects
        scale = RestrictedMeanScale(self.cross_fit.sample, risk_effects.scale.model, self.cross_fit.status)
        self.effects = RegressionEffects(scale, risk_effects.delta_method.all_rows)

    @cached_property
    def default_fit(self) -> InputFit:
        """The default fit, with the working model's change in the RMST as its only change."""
        fit = self._risk_fit.default_fit
        scale = self.effects.scale
        change = scale.fitted.copy()
        for values, probability in self.terms.build_replacements(fit.fitted_terms, fit.main_terms[0].residuals):
            change -= probability * scale.transform(self.cross_fit.predict({self.terms.index: values}, scale.model))
        return replace(fit, working_changes=adjust_changes(self.cross_fit.fits[0], [change], [self.plan.adjustment]))

    def _uses_coefficients(self, setup: Setup) -> bool:
        """The RMST is chosen so as not to assume proportional hazards, so the residuals always correct the model."""
        return False
