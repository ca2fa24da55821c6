"""Whether one odds ratio holds between all ordered classes, and one hazard ratio at all times.

Under the null hypothesis, each output is its own intercept plus one index, which may be any function of the inputs.
Each input gets a score test of a trend in its effect across the outputs (Grambsch and Therneau, 1994). The score is
orthogonal to the index in every row, so an error in the index does not count as a trend.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from potentia.data.design import Design
from potentia.families.base import TINY
from potentia.inference import config
from potentia.inference.models.regression_model import RegressionModel
from potentia.inference.sample import InferenceSample
from potentia.inference.terms.base import InputTerms
from potentia.inference.terms.categorical import format_level
from potentia.inference.terms.numeric import NumericTerms
from potentia.inference.variance.estimate import compute_p_value

_MAX_CELLS = 500_000
_MAX_LEVELS = 10


class Trend(NamedTuple):
    column: int
    level: str  # Empty for a numeric input.
    #: The change in the log ratio from the first output to the last.
    change: float
    p_value: float


def find_nonproportional_inputs(model: RegressionModel) -> tuple[Trend, ...]:
    """Return the trends that are both significant and large, the clearest first."""
    trends = estimate_trends(model)
    max_p_value = config.PROPORTIONALITY_LEVEL / max(len(trends), 1)
    min_change = np.log(config.MIN_RATIO_CHANGE)
    clear_trends = [trend for trend in trends if trend.p_value <= max_p_value and abs(trend.change) >= min_change]
    return tuple(sorted(clear_trends, key=lambda trend: trend.p_value))


def estimate_trends(model: RegressionModel) -> list[Trend]:
    family = model.sample.family
    if family.index_count == family.output_count:
        return []
    positions = np.arange(len(model.sample))[model.sample.draw_positions(_MAX_CELLS // family.output_count)]
    sample = model.sample.take(positions)
    proportional_prediction = model.likelihood.compute_raw_prediction(model.fit.index)[positions]
    scores, information = family.compute_trend_score(proportional_prediction, sample.y)
    return [
        Trend(index, level, *_test_trend(term, scores, information, sample.design))
        for index, terms in sorted(model.model_terms.inputs.items())
        if index not in sample.source.fixed_effects
        for level, term in _iter_comparisons(sample, terms)
    ]


def _iter_comparisons(sample: InferenceSample, terms: InputTerms) -> Iterator[tuple[str, NDArray]]:
    """Yield terms that differ by 1 between a level and the rest, or between the upper and the lower half."""
    values = sample.get_observed(terms.index)
    if isinstance(terms, NumericTerms):
        yield "", 2 * terms.compute_ranks(values)
        return
    levels = np.argsort(-terms.counts, kind="stable")[:_MAX_LEVELS].tolist()
    if terms.column.is_numeric:
        levels = [1]
    elif terms.code_count == 2:
        levels = [1 - terms.column.reference]
    codes = terms.assign_codes(values)
    for level in levels:
        yield format_level(terms.column, level), codes == level


def _test_trend(term: NDArray, scores: NDArray, information: NDArray, design: Design) -> tuple[float, float]:
    """Return the change and its p-value."""
    weights = design.row_weights
    centered = term - np.average(term, weights=weights * information + TINY)
    contributions = weights * centered * scores
    variances = np.square(weights * centered) * information / design.row_frequencies
    if not variances.sum() > np.finfo(float).eps:
        return 0.0, 1.0
    # A few skewed scores can make the sandwich far too small, so the model's variance is its floor.
    std_error = np.sqrt(max(float(design.estimate_variance(contributions)), variances.sum()))
    df = np.maximum(design.compute_degrees_of_freedom(variances), 1)
    change = contributions.sum() / (weights * information @ np.square(centered))
    return float(change), float(compute_p_value(contributions.sum(), std_error, df))
