"""The word that describes an input's effect on each outcome, should the input be significant."""

import numpy as np
from numpy.typing import NDArray

from potentia.inference import config
from potentia.inference.results.curves import Curve, Runs
from potentia.inference.results.effect_columns import ContrastEstimates
from potentia.inference.results.input_tests import InputTests
from potentia.inference.terms.base import InputTerms
from potentia.inference.variance.multiple_testing import combine_p_values

type Patterns = NDArray[np.object_]


def describe_numeric_input(effects: ContrastEstimates, tests: InputTests, runs: Runs) -> Patterns:
    """A direction is always the sign of the effect beside it. Where the curve disagrees, none is given."""
    slopes = effects.values[0]
    p_values = effects.p_values
    is_significant = p_values[0] <= config.FDR_LEVEL
    rise, fall = runs.z_scores
    agrees = np.where(slopes > 0, rise > fall, fall > rise) & ~np.isnan(slopes)
    patterns = np.where((is_significant | agrees) & ~np.isnan(slopes), _describe_direction(slopes), "differs")

    weaker_run = runs.z_scores.min(axis=0)
    has_two_arms = runs.sizes.min(axis=0) > config.MIN_TURN_FRACTION * runs.sizes.max(axis=0)
    patterns[has_two_arms & (weaker_run > config.CURVE_CRITICAL_VALUE)] = "turns"
    # Where curvature is all the evidence, or the slope runs against the clearer arm, a likely second arm suffices.
    is_only_curved = tests.nonlinearity < tests.slope and tests.slope > config.PATTERN_LEVEL
    patterns[~is_significant & (weaker_run > 1) & (is_only_curved | ~agrees)] = "turns"

    regular_p_value = min(tests.slope, np.nan_to_num(tests.nonlinearity, nan=1))
    if regular_p_value > config.PATTERN_LEVEL > combine_p_values(p_values[1:]):
        patterns[~is_significant] = "differs"  # Only the isolated or missing values matter.
    return patterns


def describe_categorical_input(terms: InputTerms, effects: ContrastEstimates) -> Patterns:
    """A numeric input with two values has a direction, unless only its being missing matters."""
    patterns = np.full(effects.status.shape[1], "differs", object)
    shift = terms.contrasts[0].shift
    if not np.isnan(shift):
        p_values = effects.p_values
        has_direction = ~(p_values[0] > np.maximum(p_values[-1], config.FDR_LEVEL)) & ~np.isnan(p_values[0])
        patterns[has_direction] = _describe_direction(effects.values[0] * shift)[has_direction]
    return patterns


def choose_main_outcome(curve: Curve, is_affected: NDArray[np.bool_], is_ordered: bool) -> int:
    """Return the outcome that the input moves most. Of ordered classes it is the highest, which follows the index."""
    if is_ordered:
        return len(is_affected) - 1
    heights = np.nan_to_num(curve.effect)
    fractions = curve.rows / curve.rows.sum()
    variances = np.square(heights) @ fractions - np.square(heights @ fractions)
    return int(np.argmax(np.where(is_affected == is_affected.max(), variances, -1)))


def _describe_direction(effects: NDArray) -> Patterns:
    return np.where(effects > 0, "raises", "lowers").astype(object)
