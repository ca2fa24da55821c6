"""All that the rows say about one input by itself: its effects, its curve, its tests and its pattern."""

from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from potentia.inference import config
from potentia.inference.estimands.curve import Shape
from potentia.inference.estimands.partial_effect import InputPlan, MainEffects
from potentia.inference.results import patterns
from potentia.inference.results.curves import Curve, build_level_curve, build_numeric_curve, find_runs
from potentia.inference.results.effect_columns import ContrastEstimates, arrange_by_contrast, arrange_network_effects
from potentia.inference.results.input_tests import InputTests
from potentia.inference.sample import InferenceSample
from potentia.inference.terms.base import InputTerms
from potentia.inference.terms.categorical import CategoricalTerms
from potentia.inference.terms.numeric import NumericTerms
from potentia.inference.variance.estimate import Estimate
from potentia.inference.variance.multiple_testing import combine_p_values

_NO_TESTS = InputTests(np.nan)


class AbsorbedLevels(NamedTuple):
    """The estimates of a category's absorbed levels by scale, where they were needed, and their test."""

    effects: list[Estimate] | None = None
    regression: list[Estimate] | None = None
    p_value: float = np.nan


@dataclass
class InputEstimates:
    """What the estimands found for one input. Only `terms` and `absorbed` exist if all its levels are absorbed."""

    terms: InputTerms
    absorbed: AbsorbedLevels
    plan: InputPlan | None = None
    effects: MainEffects | None = None
    network_effects: list[NDArray[np.float64]] | None = None
    shape: Shape | None = None
    tests: InputTests = _NO_TESTS


class ScaleEffects(NamedTuple):
    effect: ContrastEstimates
    regression: ContrastEstimates
    networks: NDArray[np.float64]
    adjustment: str


@dataclass(frozen=True)
class InputSummary:
    terms: InputTerms
    effects: list[ScaleEffects]  # One per scale.
    curve: Curve
    #: For H0: no main effect, and for H0: linear on the link scale.
    p_value: float
    nonlinearity_p_value: float
    patterns: patterns.Patterns  # Per outcome.
    is_affected: NDArray[np.bool_]  # Per outcome, whether the input clearly moves it.
    has_main_effect: bool  # Clearly, and not only with other inputs.
    main_outcome: int


def summarize_input(
    sample: InferenceSample, estimates: InputEstimates, outcome_counts: list[int], default_adjustment: str
) -> InputSummary:
    """`outcome_counts` has one entry per scale. `default_adjustment` is that of an input without a plan."""
    terms = estimates.terms
    effects = [
        _arrange_effects(estimates, scale, count, default_adjustment) for scale, count in enumerate(outcome_counts)
    ]
    response = effects[0].effect
    is_affected = np.array([combine_p_values(p_values) <= config.FDR_LEVEL for p_values in response.p_values.T])
    if isinstance(terms, NumericTerms):
        assert estimates.shape is not None
        curve = build_numeric_curve(sample, terms, estimates.shape)
        runs = find_runs(terms, estimates.shape)
        input_patterns = patterns.describe_numeric_input(response, estimates.tests, runs)
        is_affected |= runs.z_scores.max(axis=0) > config.CURVE_CRITICAL_VALUE
    else:
        curve = build_level_curve(cast(CategoricalTerms, terms), response)
        input_patterns = patterns.describe_categorical_input(terms, response)

    p_value = combine_p_values([estimates.tests.main_effect, estimates.absorbed.p_value])
    # With a correlated partner, a product alone looks like a nonlinear main effect.
    main_effect_p_value = np.fmax(p_value, estimates.tests.effect_at_partner_means)
    has_main_effect = (
        main_effect_p_value <= config.PATTERN_LEVEL or combine_p_values(response.p_values) <= config.FDR_LEVEL
    )
    return InputSummary(
        terms=terms,
        effects=effects,
        curve=curve,
        p_value=p_value,
        nonlinearity_p_value=estimates.tests.nonlinearity,
        patterns=input_patterns,
        is_affected=is_affected,
        has_main_effect=has_main_effect,
        main_outcome=patterns.choose_main_outcome(curve, is_affected, sample.family.is_ordered),
    )


def _arrange_effects(
    estimates: InputEstimates, scale: int, outcome_count: int, default_adjustment: str
) -> ScaleEffects:
    def select[Item](by_scale: list[Item] | None) -> Item | None:
        return None if by_scale is None else by_scale[scale]

    terms = estimates.terms
    main_effects = estimates.effects
    reported = None if main_effects is None else main_effects.reported[scale]
    regression = None if main_effects is None else select(main_effects.regression)
    effect = arrange_by_contrast(terms, outcome_count, reported, select(estimates.absorbed.effects))
    return ScaleEffects(
        effect,
        arrange_by_contrast(terms, outcome_count, regression, select(estimates.absorbed.regression), is_linear=True),
        arrange_network_effects(terms, select(estimates.network_effects), effect),
        default_adjustment if estimates.plan is None else estimates.plan.kinds[scale],
    )
