"""The tests of one input by itself, over all outcomes."""

from typing import NamedTuple

import numpy as np

from potentia.inference import config
from potentia.inference.estimability import Estimability
from potentia.inference.estimands.curve import Shape
from potentia.inference.estimands.partial_effect import InputPlan, MainEffects
from potentia.inference.terms.numeric import NumericTerms
from potentia.inference.variance.multiple_testing import combine_p_values


class InputTests(NamedTuple):
    """P-values, or NaN where a test cannot be made."""

    #: H0: the input has no main effect.
    main_effect: float
    #: H0: its slope is 0.
    slope: float = np.nan
    #: H0: it is linear on the link scale.
    nonlinearity: float = np.nan
    #: H0: it has no effect where the inputs that it interacts with are at their means.
    effect_at_partner_means: float = np.nan


def compute_input_tests(plan: InputPlan, effects: MainEffects, shape: Shape, scales: slice) -> InputTests:
    """`scales` selects the scales whose tests count."""
    terms = plan.terms
    reported = effects.reported[scales]
    shapes = shape.estimates[scales]
    if not isinstance(terms, NumericTerms):
        # The reported estimates lack all the terms of a dependence, whereas the shape lacks only the last one.
        is_collinear = Estimability.COLLINEAR in reported[-1].status and plan.adoption is None
        if plan.is_staggered:
            reported = effects.reported[:1]
        return InputTests(
            combine_p_values([combine_p_values(estimate.test()) for estimate in (shapes if is_collinear else reported)])
        )

    slope = combine_p_values([combine_p_values(estimate.p_values[:, 0]) for estimate in reported])
    link = shape.estimates[-1]
    is_estimated = link.status.min(axis=0) < Estimability.COLLINEAR
    if np.isnan(slope) or not is_estimated[0]:
        indicators = np.arange(1, terms.main_count)
        return InputTests(
            combine_p_values([slope, *(combine_p_values(estimate.test(indicators)) for estimate in shapes)]), slope
        )
    all_terms = combine_p_values([combine_p_values(estimate.test()) for estimate in shapes])
    nonlinear_terms = terms.main_count + np.flatnonzero(is_estimated[terms.main_count :])
    if not len(nonlinear_terms):
        weights = [1 - config.ALL_TERMS_WEIGHT, config.ALL_TERMS_WEIGHT]
        return InputTests(combine_p_values([slope, all_terms if terms.main_count > 1 else slope], weights), slope)

    # The slope on the rank alone, which a long tail cannot weaken.
    rank_contrast = (terms.rank_coefficients * is_estimated) @ shape.gram * is_estimated
    rank_contrast[1 : terms.main_count] = 0
    rank_slope = combine_p_values(
        link.apply_contrasts(rank_contrast[np.newaxis] / np.abs(rank_contrast).max()).p_values
    )
    quadratic = combine_p_values(link.p_values[:, nonlinear_terms[0]])
    nonlinearity = combine_p_values([quadratic, combine_p_values(link.test(nonlinear_terms))])
    weights = [config.SLOPE_WEIGHT, config.RANK_SLOPE_WEIGHT, config.QUADRATIC_WEIGHT, config.ALL_TERMS_WEIGHT]
    return InputTests(combine_p_values([slope, rank_slope, quadratic, all_terms], weights), slope, nonlinearity)
