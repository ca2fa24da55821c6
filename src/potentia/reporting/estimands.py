"""The wording that depends on which estimand a model's effects have. `get_wording` selects it."""

from abc import ABC, abstractmethod
from typing import ClassVar

from potentia.data.schema import Column
from potentia.data.target import Target
from potentia.reporting import terminology
from potentia.reporting.formatting import format_number
from potentia.reporting.views import FindingsView

SMALL_SAMPLE_CORRECTION = (
    "Residuals were inflated for their leverage, and intervals use Student's t with Satterthwaite's degrees of freedom "
    "(Bell and McCaffrey, 2002)."
)

_JOINT_TEST = (
    "That test joins those of its slope or levels, its nonlinear terms and its interactions by Simes's rule, with "
    "weights fixed beforehand."
)
_SINGLE_IMPUTATION_CURVES = (
    "Curves and the tests of nonlinearity use the first imputation, with variances inflated for the imputation."
)
_DAYS_PER_UNIT = {"years": 365.25, "days": 1, "hours": 1 / 24, "minutes": 1 / 1440, "seconds": 1 / 86_400}


class EstimandWording(ABC):
    """The sentences and labels that describe one estimand."""

    #: The methods section's sentence on small samples, or "" if no correction was applied.
    small_sample_correction: ClassVar[str]

    @abstractmethod
    def describe_meaning(self, target: Target) -> str:
        """Return the introduction of the report's effects section."""

    @abstractmethod
    def describe_estimates(self, view: FindingsView) -> str:
        """Return the first sentence of the note under an exported table."""

    @abstractmethod
    def describe_estimation(self, view: FindingsView) -> list[str]:
        """Return the methods section's sentences on how the effects were estimated."""

    @abstractmethod
    def describe_tests(self, view: FindingsView) -> list[str]:
        """Return the methods section's sentences on how inputs and pairs were tested."""

    @abstractmethod
    def format_slope_contrast(self, column: Column, contrast: str, shift: float) -> str:
        """Return the label of a numeric input's slope, from the `contrast` and `shift` of its row in `effects()`."""


class OverlapWording(EstimandWording):
    """The overlap-weighted effect, as the findings of a model file of format 2 hold it."""

    small_sample_correction = SMALL_SAMPLE_CORRECTION

    def describe_estimates(self, view: FindingsView) -> str:
        return "Estimates are overlap-weighted effects from cross-fitted neural networks."

    def describe_meaning(self, target: Target) -> str:
        return (
            f"How the {target.family.terminology.response} differs between rows that differ in one input and are alike "
            "in the others, averaged over where there are such rows. A numeric input’s effect is for the step beside "
            "its name."
        )

    def describe_estimation(self, view: FindingsView) -> list[str]:
        target = view.target
        return [
            "For each input x we estimated the overlap-weighted effect E[Cov(x, y | z)] / E[Var(x | z)], with y the "
            "outcome and z all other inputs (Vansteelandt and Dukes, 2022).",
            "It compares rows that are otherwise alike, with most weight where x varies most among them, and is the "
            "regression coefficient if the relation is linear.",
            "A number's effect is per the stated step, and a level's is against a reference level.",
            "Each x was residualised on the levels, the nonlinear terms and, where they explained more of it, the "
            "products of the other inputs.",
            "Each y was residualised by networks that had not been trained on its row (cross-fitting), with x replaced "
            "by what z predicts for it.",
            "The effect is the slope of one residual on the other.",
            describe_pseudo_outcomes(target),
            _describe_ratio_estimation(target),
        ]

    def describe_tests(self, view: FindingsView) -> list[str]:
        return [
            _JOINT_TEST,
            "Curves come from the same residualised terms and the networks' finer detail, with pointwise bands.",
            f"Pairs of the leading inputs were screened for interaction in {terminology.get_link_unit(view)}, and "
            "the best tested, with Holm's adjustment over all pairs.",
        ]

    def format_slope_contrast(self, column: Column, contrast: str, shift: float) -> str:
        return contrast


class NestedWording(OverlapWording):
    """The overlap-weighted effect, from a method that leaves the classical model only as far as the data support."""

    def describe_estimates(self, view: FindingsView) -> str:
        regression = terminology.get_regression_name(view)
        if view.is_classical:
            return f"Estimates are from {regression}."
        text = (
            f"Estimates are from {regression}, extended by the nonlinear terms and interactions that the data support"
        )
        if view.methods is not None and view.methods.uses_networks:
            return f"{text}, and by cross-fitted neural networks."
        return f"{text}."

    def describe_estimation(self, view: FindingsView) -> list[str]:
        target = view.target
        sentences = [
            f"We started from {describe_classical_model(view)}, with one slope for each numeric input.",
            "A slope is per the stated step, and a level is compared with a reference level.",
            describe_marginal_effects(view),
            "Nonlinear terms and products of inputs were added where they significantly explained the outcome or the "
            "input in question (Belloni, Chernozhukov and Hansen, 2014), and the networks' out-of-fold predictions if "
            "they significantly improved the fit.",
        ]
        if view.is_classical:
            sentences.append("None did, so the estimates are those of the classical model.")
            return sentences
        uses_networks = view.methods is not None and view.methods.uses_networks
        sentences += [
            "The networks entered." if uses_networks else "Further terms entered, and the networks did not.",
            "Where an effect leaves the classical model, it is the overlap-weighted effect E[Cov(x, y | z)] / "
            "E[Var(x | z)] of the input x on the outcome y, given the other inputs z (Vansteelandt and Dukes, 2022), "
            "which is the regression coefficient if the relation is linear.",
            "It is the slope of the outcome's residual on that of x.",
            describe_pseudo_outcomes(target),
            _describe_ratio_estimation(target),
        ]
        return sentences

    def describe_tests(self, view: FindingsView) -> list[str]:
        return [
            _JOINT_TEST,
            "Curves have pointwise confidence bands.",
            _SINGLE_IMPUTATION_CURVES if view.methods is not None and view.methods.imputation_count > 1 else "",
            "Pairs of inputs were screened for interaction on the scale of the linear predictor, and the candidates "
            "tested, with Holm's adjustment over all pairs.",
        ]


class ShiftWording(EstimandWording):
    """The mean change in the prediction when an input is shifted by half a standard deviation each way."""

    small_sample_correction = ""

    def describe_estimates(self, view: FindingsView) -> str:
        return "Estimates are mean changes over half a standard deviation each way."

    def describe_meaning(self, target: Target) -> str:
        return (
            "This model holds shift effects: how the prediction changes on average when one input moves by about one "
            "standard deviation and the others stay as they are. Fit it again for effects that compare only rows that "
            "are alike."
        )

    def describe_estimation(self, view: FindingsView) -> list[str]:
        return [
            "The effect of a numeric input is the mean change in the prediction from half a standard deviation below "
            "each row's value to half above it, within the observed range; that of a level is measured from a "
            "reference level.",
            "Effects were estimated from networks that had not been trained on the row in question, and debiased "
            "(Chernozhukov, Newey and Singh, 2022).",
            "Curves are accumulated local effects (Apley and Zhu, 2020).",
        ]

    def describe_tests(self, view: FindingsView) -> list[str]:
        return []

    def format_slope_contrast(self, column: Column, contrast: str, shift: float) -> str:
        if column.kind == "date":
            return f"per {_format_duration(shift)}"
        return f"per {format_number(shift)}"


def get_wording(view: FindingsView) -> EstimandWording:
    if view.estimand == "shift":
        return ShiftWording()
    if view.methods is None:
        return OverlapWording()
    return NestedWording()


def describe_classical_model(view: FindingsView) -> str:
    """Return the classical model's name, with its treatment of ties."""
    name = terminology.get_regression_name(view)
    if view.target.family.is_censored:
        return f"{name} with Efron's method for ties (Efron, 1977)"
    return name


def describe_pseudo_outcomes(target: Target) -> str:
    """Return the sentence on how censored rows entered an effect on the risk, or "" if `target` is not censored."""
    if not target.family.is_censored:
        return ""
    return (
        "For the risk by the horizon, each outcome was replaced by a doubly robust pseudo-outcome, from the modelled "
        "hazards and a Cox model of the censoring (Robins and Rotnitzky, 1992)."
    )


def describe_marginal_effects(view: FindingsView) -> str:
    """Return the sentence on the response scale of the classical model, or "" if it needs none."""
    family = view.target.family
    if view.methods is None or not family.ratio_column:
        return ""
    if view.methods.is_conditional:
        return f"Differences in the {family.terminology.response} are from a linear model within the sets."
    return f"The regression's differences in the {family.terminology.response} are average marginal effects."


def _describe_ratio_estimation(target: Target) -> str:
    terms = target.family.terminology
    if not terms.ratio:
        return ""
    return (
        f"The {terms.ratio} is the exponential of the corresponding slope in the {terms.link_scale}, which solves the "
        "likelihood's score equation along the residual of x."
    )


def _format_duration(days: float) -> str:
    """Format a duration in the largest unit in which it is at least 2."""
    unit = next((unit for unit, unit_days in _DAYS_PER_UNIT.items() if days >= 2 * unit_days), "seconds")
    return f"{format_number(days / _DAYS_PER_UNIT[unit])} {unit}"
