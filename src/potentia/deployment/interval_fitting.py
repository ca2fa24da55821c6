"""Estimation of an `IntervalModel` from out-of-fold residuals. `prediction_intervals` describes the method."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri, logit

from potentia.data.privacy import round_locations, sort_observations
from potentia.data.sample import Sample
from potentia.deployment.bins import Bins
from potentia.deployment.prediction_intervals import (
    QUANTILE_PROBABILITIES,
    IntervalModel,
    ScaleFactor,
    compute_linear_predictor,
    compute_mean_and_std,
)
from potentia.deployment.subsampling import build_sampling_design
from potentia.deployment.validation_scores import estimate_mean
from potentia.families import Family
from potentia.limits import MIN_SHARED_ROWS
from potentia.training.train import TrainingResult

# Effective rows per band of the linear predictor. A mean needs fewer rows than a quantile in the tail does.
_ROWS_PER_QUANTILE_BAND = 300
_ROWS_PER_SCALE_BAND = 100
_ROWS_PER_ZERO_BAND = 30
_MAX_BANDS = 12

_MAX_SCALE_FACTORS = 8
# The family-wise level, over all inputs, of the tests that select scale factors.
_SCALE_FACTOR_ALPHA = 0.05

_BACKTEST_LEVEL = 0.9
_MIN_BACKTEST_COVERAGE = 0.85
_MIN_BACKTEST_ROWS = 10

#: An input's bins, and the bin index of each row.
type BinnedInput = tuple[Bins, NDArray[np.integer]]


def fit_ensemble_intervals(
    sample: Sample, training: TrainingResult, rows: NDArray[np.intp], binned_inputs: Sequence[BinnedInput]
) -> IntervalModel:
    """Return the interval model of the trained ensemble, from those of `rows` that have an out-of-fold prediction.

    The bin indices in `binned_inputs` correspond to `rows`.
    """
    design = build_sampling_design(sample, rows)
    is_held_out = ~np.isnan(training.out_of_fold_raw[rows, 0])
    rows = rows[is_held_out]
    out_of_fold_raw = training.out_of_fold_raw[rows]
    exposure = 1.0 if sample.exposure is None else sample.exposure[rows]
    intervals = fit_intervals(
        sample.target.family,
        out_of_fold_raw,
        observed=sample.y[rows] * exposure,
        exposure=exposure,
        weights=design.row_weights[is_held_out],
        frequencies=design.row_frequencies[is_held_out],
        binned_inputs=[(bins, bin_indices[is_held_out]) for bins, bin_indices in binned_inputs],
    )
    return replace(
        intervals,
        scales=intervals.scales * _estimate_ensemble_scale_ratio(sample, training, rows),
        is_stationary=_is_stationary(sample, out_of_fold_raw, rows, intervals),
    )


def fit_intervals(
    family: Family,
    out_of_fold_raw: NDArray,
    observed: NDArray,
    exposure: NDArray | float,
    weights: NDArray,
    frequencies: NDArray,
    binned_inputs: Sequence[BinnedInput],
) -> IntervalModel:
    """Return the interval model for the residuals of `observed`, which is the target multiplied by its exposure.

    `out_of_fold_raw` has shape (n_rows, 1), and the other arrays have shape (n_rows,).
    """
    is_integer = family.is_count and bool(np.allclose(observed, observed.round(), rtol=1e-12, atol=1e-6))
    linear_predictor = compute_linear_predictor(out_of_fold_raw, exposure)
    mean, std = compute_mean_and_std(family, out_of_fold_raw, exposure, is_integer)
    # The quantiles of jittered counts round to the quantiles of the counts (Machado and Santos Silva, 2005).
    jitter = np.random.default_rng(0).uniform(-0.5, 0.5, len(observed)) if is_integer else 0
    residuals = (observed + jitter - mean) / std
    effective_size = weights.sum() ** 2 / (np.square(weights) / frequencies).sum()

    magnitudes = _winsorize_magnitudes(residuals)
    scale_knots, scales = _fit_scale_curve(linear_predictor, magnitudes, weights, frequencies, effective_size)
    row_scales = np.interp(linear_predictor, scale_knots, scales)
    scale_factors, row_scales = _fit_scale_factors(magnitudes, row_scales, weights, frequencies, binned_inputs)
    scores = residuals / row_scales

    band_knots, bands = _split_into_bands(linear_predictor, weights, effective_size // _ROWS_PER_QUANTILE_BAND)
    band_size = effective_size / len(bands)
    quantiles = [_estimate_quantiles(scores[rows], weights[rows], frequencies[rows], band_size) for rows in bands]

    zero_knots, zero_bands = _split_into_bands(linear_predictor, weights, effective_size // _ROWS_PER_ZERO_BAND)
    zero_fractions = [np.average(observed[rows] == 0, weights=weights[rows]) for rows in zero_bands]
    max_fractions = [np.average(observed[rows] == family.max_target, weights=weights[rows]) for rows in zero_bands]

    return IntervalModel(
        scale_knots=scale_knots,
        scales=scales,
        scale_factors=scale_factors,
        band_knots=band_knots,
        quantiles=np.array(quantiles),
        zero_knots=zero_knots,
        zero_fractions=np.array(zero_fractions),
        max_fractions=np.array(max_fractions),
        max_level=_compute_max_level(band_size, frequencies.sum()),
        is_integer=is_integer,
        is_signed=bool(observed.min() < 0),
    )


def _winsorize_magnitudes(residuals: NDArray) -> NDArray:
    """Return the absolute residuals, capped at their 99th percentile and shifted to be strictly positive."""
    magnitudes = np.abs(residuals)
    return np.minimum(magnitudes, np.quantile(magnitudes, 0.99)) + 1e-9 * magnitudes.max() + 1e-300


def _compute_max_level(band_size: float, observation_count: int) -> float:
    """Return the coverage of the range of `band_size` scores, 1 - 2 / (band_size + 1), rounded down to 0.001."""
    if observation_count < 2 * MIN_SHARED_ROWS:  # `_estimate_quantiles` needs two blocks.
        return 0.0
    thousandths = int(1000 - 2000 / (band_size + 1) + 1e-6)
    return min(thousandths / 1000, 0.999)


def _split_into_bands(
    linear_predictor: NDArray, weights: NDArray, requested_count: float
) -> tuple[NDArray[np.float64], list[NDArray[np.intp]]]:
    """Split the rows by their linear predictor into bands of about equal weight.

    Return the mean linear predictor of each band, and the row indices of each band.
    """
    band_count = int(np.clip(requested_count, 1, _MAX_BANDS))
    order = np.argsort(linear_predictor, kind="stable")
    split_weights = np.arange(1, band_count) * weights.sum() / band_count
    split_indices = np.searchsorted(np.cumsum(weights[order]), split_weights)
    bands = [rows for rows in np.split(order, split_indices) if len(rows)]
    means = [np.average(linear_predictor[rows], weights=weights[rows]) for rows in bands]
    return np.maximum.accumulate(means), bands  # Rounding could otherwise leave tied means out of order.


def _fit_scale_curve(
    linear_predictor: NDArray, magnitudes: NDArray, weights: NDArray, frequencies: NDArray, effective_size: float
) -> tuple[NDArray, NDArray]:
    """Return knots of the linear predictor, and the mean of `magnitudes` at each knot."""
    knots, bands = _split_into_bands(linear_predictor, weights, effective_size // _ROWS_PER_SCALE_BAND)
    scales = np.array([np.average(magnitudes[rows], weights=weights[rows]) for rows in bands])

    # Half of an outer band's rows lie beyond its knot, so add a knot at each end, on the overall log-linear trend.
    end_knots = round_locations(
        sort_observations(linear_predictor, frequencies), np.quantile(linear_predictor, [0.01, 0.99])
    )
    if not end_knots[0] < knots[0] < knots[-1] < end_knots[1]:
        return knots, scales
    centered_knots = knots - knots.mean()
    slope = centered_knots @ np.log(scales) / (centered_knots @ centered_knots)
    log_ratios = np.clip(slope * (end_knots - knots[[0, -1]]), -1, 1)
    end_scales = scales[[0, -1]] * np.exp(log_ratios)
    return np.r_[end_knots[0], knots, end_knots[1]], np.r_[end_scales[0], scales, end_scales[1]]


def _fit_scale_factors(
    magnitudes: NDArray,
    row_scales: NDArray,
    weights: NDArray,
    frequencies: NDArray,
    binned_inputs: Sequence[BinnedInput],
) -> tuple[tuple[ScaleFactor, ...], NDArray]:
    """Select the inputs that significantly change the scale of the residuals, the strongest first.

    Return their factors, and `row_scales` multiplied by those factors.
    """
    squared_weights = np.square(weights) / frequencies

    def compute_relative_deviations(scales: NDArray) -> NDArray:
        ratios = magnitudes / scales
        return ratios / np.average(ratios, weights=weights) - 1

    def estimate_bin_effects(binned_input: BinnedInput, deviations: NDArray) -> tuple[float, NDArray]:
        """Return the chi-squared statistic over its critical value, and each bin's mean deviation, shrunk toward 0."""
        bins, bin_indices = binned_input
        bin_weights = np.bincount(bin_indices, weights, bins.count)
        means = np.bincount(bin_indices, weights * deviations, bins.count) / np.maximum(bin_weights, 1e-300)

        bin_sizes = np.square(bin_weights) / np.maximum(np.bincount(bin_indices, squared_weights, bins.count), 1e-300)
        is_too_small = np.bincount(bin_indices, frequencies, bins.count) < MIN_SHARED_ROWS
        bin_sizes[is_too_small] = 0  # The multiplier of such a bin becomes 1.
        precisions = bin_sizes / (np.average(np.square(deviations), weights=weights) + 1e-12)

        statistic = float(precisions @ np.square(means))
        degrees_of_freedom = max(int(np.count_nonzero(bin_weights)) - 1, 1)
        critical_value = chdtri(degrees_of_freedom, _SCALE_FACTOR_ALPHA / len(binned_inputs))
        signal_to_noise = precisions * max(statistic - degrees_of_freedom, 0) / max(precisions.sum(), 1e-300)
        return statistic / critical_value, means * signal_to_noise / (signal_to_noise + 1)

    deviations = compute_relative_deviations(row_scales)
    strengths = np.array([estimate_bin_effects(binned_input, deviations)[0] for binned_input in binned_inputs])
    candidates = np.argsort(-strengths, kind="stable")[: np.count_nonzero(strengths > 1)]

    factors: list[ScaleFactor] = []
    for candidate in candidates:
        # Test again, since the factors selected so far may account for this input.
        strength, bin_effects = estimate_bin_effects(binned_inputs[candidate], deviations)
        if strength > 1 and len(factors) < _MAX_SCALE_FACTORS:
            bins, bin_indices = binned_inputs[candidate]
            multipliers = 1 + bin_effects
            factors.append(ScaleFactor(bins, multipliers))
            row_scales = row_scales * multipliers[bin_indices]
            deviations = compute_relative_deviations(row_scales)
    return tuple(factors), row_scales


def _estimate_quantiles(
    scores: NDArray, weights: NDArray, frequencies: NDArray, effective_size: float
) -> NDArray[np.float64]:
    """Return the quantiles at `QUANTILE_PROBABILITIES`.

    A new score is below the k-th of n with probability k / (n + 1). An order statistic is one row's residual, so only
    means of blocks of `MIN_SHARED_ROWS` observations are used. They are interpolated linearly in the logit of the
    probability, which is exact for exponential tails.
    """
    repeats = np.minimum(frequencies, MIN_SHARED_ROWS).astype(np.intp)
    order = np.argsort(scores, kind="stable")
    order = np.repeat(order, repeats[order])
    block_count = len(order) // MIN_SHARED_ROWS
    if block_count < 2:
        return np.zeros(len(QUANTILE_PROBABILITIES))
    ordered_weights = (weights / repeats)[order]
    midpoints = (np.cumsum(ordered_weights) - ordered_weights / 2) / weights.sum()
    logits = logit((midpoints * effective_size + 0.5) / (effective_size + 1))

    blocks = np.arange(len(order)) * block_count // len(order)
    block_scores = np.bincount(blocks, scores[order]) / np.bincount(blocks)
    block_logits = np.bincount(blocks, logits) / np.bincount(blocks)
    slopes = np.diff(block_scores) / np.maximum(np.diff(block_logits), 1e-9)
    # The outer segments extend to the probabilities of the first and the last observation.
    quantile_logits = np.clip(logit(QUANTILE_PROBABILITIES), logits[0], logits[-1])
    segments = np.clip(np.searchsorted(block_logits, quantile_logits) - 1, 0, block_count - 2)
    return block_scores[segments] + slopes[segments] * (quantile_logits - block_logits[segments])


def _estimate_ensemble_scale_ratio(sample: Sample, training: TrainingResult, rows: NDArray[np.intp]) -> float:
    """Return the residual scale of the whole ensemble over that of the one or two members that held a row out."""
    weights = sample.design.row_weights[rows]
    loss = weights @ sample.target.family.compute_losses(training.out_of_fold_raw[rows], sample.y[rows])
    if not loss > 0:
        return 1.0
    excess_loss = weights @ training.out_of_fold_excess_loss[rows]
    # The excess is a noisy estimate, so it is limited to half of the loss.
    return float(np.sqrt(np.clip(1 - excess_loss / loss, 0.5, 1)))


def _is_stationary(sample: Sample, out_of_fold_raw: NDArray, rows: NDArray[np.intp], intervals: IntervalModel) -> bool:
    """Return False if an interval calibrated on the earlier rows significantly undercovers the latest quarter.

    The rows are ordered by `sample.time`. `out_of_fold_raw` corresponds to `rows`.
    """
    if sample.time is None or intervals.max_level < _BACKTEST_LEVEL:
        return True
    time = sample.time[rows]
    if np.isnan(time).all():
        return True
    split_time = np.nanquantile(time, 0.75, method="higher")
    earlier = np.flatnonzero(time < split_time)
    later = np.flatnonzero(time >= split_time)
    if min(len(earlier), len(later)) < _MIN_BACKTEST_ROWS:
        return True

    exposure = 1.0 if sample.exposure is None else sample.exposure[rows]
    columns = [values[rows] for values in sample.columns]
    low, high = intervals.compute_raw_bounds(sample.target.family, out_of_fold_raw, exposure, columns, _BACKTEST_LEVEL)
    scores = (sample.y[rows] * exposure - low) / np.maximum(high - low, 1e-300)
    tail_probability = (1 - _BACKTEST_LEVEL) / 2
    earlier_weights = build_sampling_design(sample, rows[earlier]).row_weights
    min_score, max_score = np.quantile(
        scores[earlier], [tail_probability, 1 - tail_probability], weights=earlier_weights, method="inverted_cdf"
    )
    is_covered = (min_score <= scores[later]) & (scores[later] <= max_score)
    coverage = estimate_mean(is_covered, build_sampling_design(sample, rows[later]), level=0.95)
    return not coverage.ci_high < _MIN_BACKTEST_COVERAGE  # A NaN bound counts as stationary.
