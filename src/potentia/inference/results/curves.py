"""An input's curve on the response scale, from the same coefficients as its tests."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from potentia.inference import config
from potentia.inference.estimability import Estimability
from potentia.inference.estimands.curve import Shape
from potentia.inference.results.effect_columns import ContrastEstimates
from potentia.inference.sample import InferenceSample
from potentia.inference.terms.categorical import CategoricalTerms
from potentia.inference.terms.numeric import NumericTerms
from potentia.inference.variance.estimate import Estimate

_MAX_COMPARED_POINTS = 14


@dataclass(frozen=True)
class Curve:
    """The fields are the columns of the findings' `curve_table`."""

    label: NDArray[np.object_] | str
    value: NDArray[np.float64]
    rows: NDArray
    # Of shape (n_outcomes, n_points).
    effect: NDArray[np.float64]
    std_error: NDArray[np.float64]
    freedom: NDArray[np.float64]


class Runs(NamedTuple):
    """A curve's clearest rise and its clearest fall, each of shape (2, n_outcomes)."""

    z_scores: NDArray[np.float64]
    sizes: NDArray[np.float64]


def build_level_curve(terms: CategoricalTerms, effects: ContrastEstimates) -> Curve:
    def add_reference(values: NDArray, reference_value: float) -> NDArray[np.float64]:
        return np.insert(values, terms.reference, reference_value, axis=0).T

    return Curve(
        label=terms.labels,
        value=terms.level_values,
        rows=terms.counts,
        effect=add_reference(effects.values, 0),
        std_error=add_reference(effects.std_errors, 0),
        freedom=add_reference(effects.df, 1),
    )


def build_numeric_curve(sample: InferenceSample, terms: NumericTerms, shape: Shape) -> Curve:
    """Return the curve, which ends where few rows lie beyond. A last point stands for missing values."""
    grid = terms.grid
    inner_points = _find_inner_points(terms.counts, config.MIN_ROWS)
    nearest_inner_points = np.clip(np.arange(len(terms.counts)), inner_points[0], inner_points[-1])
    # The curve is evaluated at the rounded values, or its heights would reveal the exact ones.
    values, merged_points = np.unique(grid.rounded_values[nearest_inner_points], return_inverse=True)
    counts = np.bincount(merged_points, terms.counts)
    point_terms = grid.interpolate(terms.grid_terms.T, values).T
    detail = grid.interpolate(shape.detail, values)
    detail_variance = grid.interpolate(shape.detail_variance, values)
    if terms.missing_term is not None and terms.contrasts[-1].status != Estimability.TOO_FEW_ROWS:
        values = np.append(values, np.nan)
        counts = np.append(counts, sample.design.row_frequencies @ np.isnan(sample.get_observed(terms.index)))
        point_terms = np.vstack([point_terms, np.eye(point_terms.shape[1])[terms.missing_term]])
        detail = np.pad(detail, ((0, 0), (0, 1)))
        detail_variance = np.pad(detail_variance, ((0, 0), (0, 1)))
    estimate = _combine_terms(terms, shape, point_terms)
    std_errors = np.sqrt(np.square(estimate.std_errors) + detail_variance)
    return Curve("", values, counts, estimate.reported_values + detail, std_errors, estimate.df)


def find_runs(terms: NumericTerms, shape: Shape) -> Runs:
    inner_points = _find_inner_points(
        terms.counts, max(config.MIN_ROWS, config.PATTERN_TAIL_FRACTION * terms.counts.sum())
    )
    points = np.unique(inner_points[np.linspace(0, len(inner_points) - 1, _MAX_COMPARED_POINTS).astype(int)])
    first, second = np.triu_indices(len(points), 1)
    estimate = _combine_terms(terms, shape, terms.grid_terms[points])
    heights = estimate.values + shape.detail[:, points]
    variances = estimate.variances + shape.detail_variance[:, points]
    differences = heights[:, second] - heights[:, first]
    difference_variances = variances[:, second] + variances[:, first] - 2 * estimate.covariance[:, first, second]
    has_test = ~np.isnan(estimate.z_scores[:, first]) & (difference_variances > 0)
    sizes = np.array([differences, -differences])
    z_scores = sizes / np.sqrt(np.where(has_test, difference_variances, np.inf))
    clearest = z_scores.argmax(axis=-1, keepdims=True)
    return Runs(np.take_along_axis(z_scores, clearest, -1)[..., 0], np.take_along_axis(sizes, clearest, -1)[..., 0])


def _combine_terms(terms: NumericTerms, shape: Shape, point_terms: NDArray) -> Estimate:
    """Return the heights at some points. A collinear nonlinear term is left out, and does not withhold them."""
    estimate = shape.estimates[0]
    is_dropped = estimate.status[0] == Estimability.COLLINEAR
    is_dropped[: terms.main_count] = False
    return estimate.apply_contrasts(point_terms * ~is_dropped)


def _find_inner_points(counts: NDArray, min_count: float) -> NDArray[np.intp]:
    """Return the points with `min_count` observations at or beyond them on each side, and at least two points."""
    outer_counts = np.minimum(np.cumsum(counts), np.cumsum(counts[::-1])[::-1])
    return np.flatnonzero(outer_counts >= min(min_count, np.sort(outer_counts)[-2]))
