"""Prediction intervals for new rows. `interval_fitting` estimates their model from out-of-fold residuals.

A conformity score is a residual divided by its expected scale, which depends on the prediction and on the inputs that
significantly change it. The quantiles of the scores are stored for a few bands of the prediction, as in Mondrian
conformal prediction, so that low and high predictions each have their own coverage and skew.

No residual measures the error outside an input's training range, and the model continues no trend there. The interval
of such a row is widened by twice the largest change that the input causes over the same distance inside the range. If
that change exceeds the interval's width, the result would depend on the shape of an unobserved effect, and it is NaN.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from potentia.data.schema import Column, Schema
from potentia.deployment.bins import Bins
from potentia.diagnostics.records import Diagnostic, make_warning
from potentia.errors import InputError, require_number
from potentia.families import Family
from potentia.prediction.predictor import Predictor

# The probabilities at which quantiles are stored. They are denser in the tails, which reach 0.0005.
QUANTILE_PROBABILITIES = ndtr(np.linspace(-3.3, 3.3, 133))

# Steps of the grid on which an input's effect is traced across its training range.
_GRID_STEPS = 8
# The fitted change understates the true one: the networks flatten where rows are sparse, as near the range's ends.
_SAFETY_FACTOR = 2
# Extrapolation margins are measured at one level, so that the same rows are NaN at every level.
_REFERENCE_LEVEL = 0.9
# New rows from the training distribution often exceed a numeric input's range a little. Up to this fraction of the
# range they keep an interval, however wide.
_NUMERIC_TOLERANCE = 0.5


@dataclass(frozen=True)
class ScaleFactor:
    """The multiplicative effect of one input on the scale of the residuals."""

    bins: Bins
    multipliers: NDArray[np.float64]  # (n_bins,)

    def __post_init__(self) -> None:
        if self.multipliers.shape != (self.bins.count,):
            raise ValueError(f"`multipliers` has shape {self.multipliers.shape}; expected ({self.bins.count},).")


@dataclass(frozen=True)
class IntervalModel:
    """The distribution of the residuals, given a row's linear predictor and its inputs.

    Each `*_knots` array holds ascending values of the linear predictor. The field after it holds the values at those
    knots, which are interpolated linearly.
    """

    scale_knots: NDArray[np.float64]
    scales: NDArray[np.float64]  # The mean absolute residual, in units of the family's standard deviation.
    scale_factors: tuple[ScaleFactor, ...]
    band_knots: NDArray[np.float64]
    quantiles: NDArray[np.float64]  # (n_bands, n_probabilities) Quantiles of the conformity scores.
    zero_knots: NDArray[np.float64]
    zero_fractions: NDArray[np.float64]  # The fraction of targets that are 0.
    max_fractions: NDArray[np.float64]  # At `zero_knots`, the fraction of targets that equal `Family.max_target`.
    max_level: float  # The highest coverage level that the number of residuals supports.
    is_integer: bool  # Whether the target is a count.
    is_signed: bool  # Whether any training target was negative.
    is_stationary: bool = True  # False if the residuals change with the `time` argument of `fit`.

    def __post_init__(self) -> None:
        for name in ("scale_knots", "band_knots", "zero_knots"):
            knots = getattr(self, name)
            if knots.ndim != 1 or knots.size == 0:
                raise ValueError(f"`{name}` has shape {knots.shape}; expected a non-empty vector.")
        expected_shapes = {
            "scales": self.scale_knots.shape,
            "quantiles": (len(self.band_knots), len(QUANTILE_PROBABILITIES)),
            "zero_fractions": self.zero_knots.shape,
            "max_fractions": self.zero_knots.shape,
        }
        for name, expected_shape in expected_shapes.items():
            shape = getattr(self, name).shape
            if shape != expected_shape:
                raise ValueError(f"`{name}` has shape {shape}; expected {expected_shape}.")

    def compute_bounds(
        self,
        family: Family,
        raw_prediction: NDArray,
        exposure: NDArray | float,
        columns: Sequence[NDArray],
        level: float,
        margins: NDArray | float = 0.0,
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the lower and the upper bound of each row. Each is crossed with probability (1 - level) / 2.

        Both bounds move outward by `margins`, and are NaN where `margins` is.
        """
        require_number("level", level, above=0, below=1)
        if level > self.max_level:
            raise InputError(
                f"level={level:g} is too high: the fit held out too few rows for an interval of {level * 100:g}%. "
                f"Use a level of at most {self.max_level:g}, or fit on more rows."
            )
        low, high = self.compute_raw_bounds(family, raw_prediction, exposure, columns, level)
        if not self.is_signed:
            # An end of the support that has more than a tail's probability belongs to the interval.
            tail_probability = (1 - level) / 2
            linear_predictor = compute_linear_predictor(raw_prediction, exposure)
            zero_fraction = np.interp(linear_predictor, self.zero_knots, self.zero_fractions)
            max_fraction = np.interp(linear_predictor, self.zero_knots, self.max_fractions)
            low[zero_fraction > tail_probability] = 0
            high[max_fraction > tail_probability] = family.max_target
        low = low - margins
        high = high + margins
        if not self.is_signed:
            low = np.clip(low, 0, family.max_target)
            high = np.clip(high, 0, family.max_target)
        if self.is_integer:
            return low.round(), high.round()
        return low, high

    def compute_raw_bounds(
        self,
        family: Family,
        raw_prediction: NDArray,
        exposure: NDArray | float,
        columns: Sequence[NDArray],
        level: float,
    ) -> NDArray[np.float64]:
        """Return the bounds, of shape (2, n_rows), before they are restricted to the target's support."""
        linear_predictor = compute_linear_predictor(raw_prediction, exposure)
        mean, scale = compute_mean_and_std(family, raw_prediction, exposure, self.is_integer)
        scale *= np.interp(linear_predictor, self.scale_knots, self.scales)
        for factor in self.scale_factors:
            bin_indices = factor.bins.assign_bins(columns[factor.bins.column])
            scale *= factor.multipliers[bin_indices]

        tail_probability = (1 - level) / 2
        bounds = []
        for probability in (tail_probability, 1 - tail_probability):
            band_scores = [np.interp(probability, QUANTILE_PROBABILITIES, quantiles) for quantiles in self.quantiles]
            bounds.append(mean + scale * np.interp(linear_predictor, self.band_knots, band_scores))
        return np.array(bounds)


def compute_linear_predictor(raw_prediction: NDArray, exposure: NDArray | float) -> NDArray:
    """Return the raw prediction plus the offset log(exposure), of shape (n_rows,)."""
    return raw_prediction[:, 0] + np.log(exposure)


def compute_mean_and_std(
    family: Family, raw_prediction: NDArray, exposure: NDArray | float, is_integer: bool
) -> tuple[NDArray, NDArray]:
    """Return each row's mean, and its standard deviation up to a constant factor."""
    jitter_variance = 1 / 12 if is_integer else 0.0  # `fit_intervals` adds uniform noise of width 1 to counts.
    variance = exposure * family.compute_variance(raw_prediction)[:, 0] + jitter_variance
    mean = exposure * family.compute_response(raw_prediction)[:, 0]
    return mean, np.sqrt(variance)


@dataclass(frozen=True)
class IntervalPredictor:
    """Computes the prediction intervals of new rows, including rows outside the training range."""

    intervals: IntervalModel
    predictor: Predictor
    schema: Schema

    def predict_bounds(
        self, columns: Sequence[NDArray], raw_prediction: NDArray, exposure: NDArray | float, level: float
    ) -> tuple[NDArray[np.float64], list[Diagnostic]]:
        """Return the lower and upper bounds, of shape (2, n_rows), and a warning for each cause of NaN bounds."""
        row_count = len(raw_prediction)
        if self.intervals.is_stationary:
            margins, diagnostics = self._compute_extrapolation_margins(columns, np.broadcast_to(exposure, row_count))
        else:
            margins = np.full(row_count, np.nan)
            diagnostics = [make_warning("intervals_not_stationary")]
        family = self.predictor.family
        bounds = self.intervals.compute_bounds(family, raw_prediction, exposure, columns, level, margins)
        return np.array(bounds), diagnostics

    def _compute_extrapolation_margins(
        self, columns: Sequence[NDArray], exposure: NDArray
    ) -> tuple[NDArray, list[Diagnostic]]:
        """Return how far to widen each row's interval, or NaN, and a warning for each input that causes NaN."""
        margins = np.zeros(len(exposure))
        diagnostics = []
        for column_index, column in enumerate(self.schema.columns):
            if not (column.is_numeric and column.low < column.high):
                continue
            distances = _compute_distances(column, columns[column_index])
            rows = np.flatnonzero(distances > 0)
            if not len(rows):
                continue
            row_columns = [values[rows] for values in columns]
            low, high = self._predict_reference_bounds(row_columns, exposure[rows])
            paths = self._trace_bounds(row_columns, exposure[rows], column_index)
            changes = _compute_max_change(paths, distances[rows])

            tolerance = 0 if column.kind == "date" else _NUMERIC_TOLERANCE
            is_undefined = (distances[rows] > tolerance) & (changes > high - low)
            margins[rows] += np.where(is_undefined, np.nan, _SAFETY_FACTOR * changes)
            if is_undefined.any():
                diagnostics.append(make_warning("intervals_extrapolated", column.name, rows=int(is_undefined.sum())))
        return margins, diagnostics

    def _predict_reference_bounds(self, columns: Sequence[NDArray], exposure: NDArray) -> NDArray[np.float64]:
        """Return the raw bounds at `_REFERENCE_LEVEL`, of shape (2, n_rows)."""
        raw_prediction = self.predictor.predict_raw(columns)
        family = self.predictor.family
        return self.intervals.compute_raw_bounds(family, raw_prediction, exposure, columns, _REFERENCE_LEVEL)

    def _trace_bounds(self, columns: Sequence[NDArray], exposure: NDArray, column_index: int) -> NDArray[np.float64]:
        """Return the bounds as one input crosses its training range, of shape (_GRID_STEPS + 1, 2, n_rows)."""
        column = self.schema.columns[column_index]
        modified_columns = list(columns)
        paths = []
        for value in np.linspace(column.low, column.high, _GRID_STEPS + 1):
            modified_columns[column_index] = np.full(len(exposure), value)
            paths.append(self._predict_reference_bounds(modified_columns, exposure))
        return np.array(paths)


def _compute_distances(column: Column, values: NDArray) -> NDArray[np.float64]:
    """Return how far each value is outside the training range, in widths of that range. Inside, it is at most 0."""
    values = values.astype(np.float64, copy=False)
    return np.maximum(column.low - values, values - column.high) / (column.high - column.low)


def _compute_max_change(paths: NDArray, distances: NDArray) -> NDArray[np.float64]:
    """Return each path's modulus of continuity at its distance. Beyond a distance of 1, it is linear."""
    changes = np.zeros((_GRID_STEPS + 1, len(distances)))
    for lag in range(1, _GRID_STEPS + 1):
        changes[lag] = np.maximum(changes[lag - 1], np.abs(paths[lag:] - paths[:-lag]).max(axis=(0, 1)))
    lags = np.minimum(distances, 1) * _GRID_STEPS
    interpolation_weights = np.maximum(1 - np.abs(np.arange(_GRID_STEPS + 1)[:, np.newaxis] - lags), 0)
    return (interpolation_weights * changes).sum(axis=0) * np.maximum(distances, 1)
