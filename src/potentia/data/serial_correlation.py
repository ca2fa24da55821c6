"""Test a quick regression's residuals for correlation along time, and divide the time into independent blocks.

Clustering on long blocks gives standard errors that are robust to serial correlation (Bester, Conley and Hansen, 2011).
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from potentia import parallel
from potentia.data.schema import Column

_CALENDAR_NAME = re.compile(r"(?i:t|yr|year|quarter|month|week|day|date|time|period|trend)")
_MIN_TIME_COUNT = 20
# Dependence counts if it is significant at about 2%, and raises the variance of a mean by this factor.
_MIN_Z_SCORE = 2.0
_MIN_VARIANCE_INFLATION = 1.2
# A block spans this many integrated autocorrelation times. The variance is then at most a tenth too small.
_BLOCK_LENGTH_FACTOR = 5
_MIN_BLOCK_COUNT = 10
# Residuals are near a unit root if adjacent rows correlate this much, and are worth fewer independent times than this.
_UNIT_ROOT_CORRELATION = 0.7
_UNIT_ROOT_EFFECTIVE_COUNT = 50
# A regression lowers the correlation of its residuals by about this much, divided by the number of times.
_CORRELATION_BIAS = 6
# The size of the quick regression.
_MAX_REGRESSION_ROWS = 10_000
_MAX_NUMERIC_TERMS = 100
_MIN_ROWS_PER_TERM = 5
_MAX_TREND_SEGMENTS = 4
_MIN_TIMES_PER_TREND_SEGMENT = 50


class SerialCorrelation(NamedTuple):
    """The result of `detect_serial_correlation`."""

    block_count: int
    has_unit_root: bool


def find_time_input(columns: Sequence[Column], arrays: Sequence[NDArray]) -> int | None:
    """Return the index of the first date input, or else of a calendar number with one row for each period."""
    for index, column in enumerate(columns):
        if column.kind == "date":
            return index
    for index, column in enumerate(columns):
        if column.kind == "numeric" and _CALENDAR_NAME.fullmatch(column.name.strip()):
            gaps = np.diff(np.sort(arrays[index]))
            if gaps.min() > 0 and np.median(gaps) < 1.2 * gaps.min():
                return index
    return None


def detect_serial_correlation(
    columns: Sequence[Column], arrays: Sequence[NDArray], y: NDArray, time: NDArray
) -> SerialCorrelation | None:
    """Return the dependence among rows at the same or adjacent `time`, or None if there is none. `y` is numeric."""
    time_indices = _rank_times(time)
    time_count = int(time_indices.max()) + 1
    if time_count < _MIN_TIME_COUNT:
        return None
    with parallel.single_threaded_blas:
        residuals = _compute_residuals(columns, arrays, y, time, time_count)
    if residuals.std() < 1e-6:  # Only rounding error is left.
        return None

    # The first bin has the rows without a time.
    sums = np.bincount(time_indices + 1, residuals)[1:]
    squares = np.bincount(time_indices + 1, residuals**2)[1:]
    same_time_products = sums**2 - squares
    adjacent_products = sums[:-1] * sums[1:]
    if not _is_dependent(same_time_products, squares.sum()) and not _is_dependent(
        2 * adjacent_products, np.sum(sums**2)
    ):
        return None

    autocorrelation_time = _estimate_autocorrelation_time(sums)
    effective_count = time_count / autocorrelation_time
    block_count = max(int(effective_count / _BLOCK_LENGTH_FACTOR), _MIN_BLOCK_COUNT)
    # Many rows per time make the sums persistent even if a row's residual is mostly its own.
    row_counts = np.bincount(time_indices + 1)[1:]
    row_correlation = adjacent_products.sum() / (row_counts[:-1] @ row_counts[1:]) / np.mean(residuals**2)
    row_correlation += _CORRELATION_BIAS / time_count
    has_unit_root = row_correlation > _UNIT_ROOT_CORRELATION and effective_count < _UNIT_ROOT_EFFECTIVE_COUNT
    return SerialCorrelation(block_count, bool(has_unit_root))


def assign_time_blocks(time: NDArray, block_count: int) -> NDArray[np.int32]:
    """Return the block of each row. Blocks have equally many distinct times, and share the rows without one."""
    time_indices = _rank_times(time)
    blocks = time_indices * block_count // max(int(time_indices.max()) + 1, 1)
    is_missing = time_indices < 0
    blocks[is_missing] = np.arange(is_missing.sum()) % block_count
    return blocks.astype(np.int32)


def _rank_times(time: NDArray) -> NDArray[np.int64]:
    """Return each row's index among the sorted distinct times, or -1 for NaN."""
    _, indices = np.unique(time, return_inverse=True)
    return np.where(np.isnan(time), -1, indices).astype(np.int64)


def _is_dependent(products: NDArray, independent_variance: float) -> bool:
    """Return whether the cross `products` of residuals add to a variance significantly and substantially."""
    covariance = products.sum()
    is_significant = covariance > _MIN_Z_SCORE * np.sqrt(products @ products)
    return bool(is_significant and covariance > (_MIN_VARIANCE_INFLATION - 1) * independent_variance)


def _estimate_autocorrelation_time(series: NDArray) -> float:
    """Return 1 + 2 Σ ρ(lag), summed up to the first lag whose autocorrelation ρ is not positive."""
    spectrum = np.fft.rfft(series, 2 ** (2 * len(series)).bit_length())
    autocovariances = np.fft.irfft(np.abs(spectrum) ** 2)[: len(series)]
    lag_count = np.append(autocovariances <= 0, True).argmax()
    return float(2 * autocovariances[:lag_count].sum() / autocovariances[0] - 1)


def _compute_residuals(
    columns: Sequence[Column], arrays: Sequence[NDArray], y: NDArray, time: NDArray, time_count: int
) -> NDArray[np.float64]:
    """Return the standardized `y` minus an approximate additive fit: level means, slopes, and level means again."""
    max_term_count = len(y) // _MIN_ROWS_PER_TERM
    categories = []
    terms: list[NDArray] = []
    for column, values in zip(columns, arrays, strict=True):
        if column.kind == "category" and len(column.levels) <= max_term_count:
            categories.append(values)
        elif column.is_numeric and (values is time or np.array_equal(values, time)):
            terms[:0] = _iter_trend_terms(time, time_count)
        elif column.is_numeric:
            terms.append(values)
    terms = terms[: min(max_term_count, _MAX_NUMERIC_TERMS)]

    residuals = y - y.mean()
    residuals /= residuals.std() or 1
    _subtract_level_means(residuals, categories)
    if terms:
        _subtract_linear_fit(residuals, terms)
        _subtract_level_means(residuals, categories)
    return residuals - residuals.mean()


def _iter_trend_terms(time: NDArray, time_count: int) -> Iterator[NDArray]:
    """Yield a piecewise-linear basis. A smooth trend in an input is adjusted for, and is no dependence."""
    segment_count = int(np.clip(time_count // _MIN_TIMES_PER_TREND_SEGMENT, 1, _MAX_TREND_SEGMENTS))
    for knot in np.nanquantile(time, np.arange(segment_count) / segment_count):
        yield np.maximum(time - knot, 0)


def _subtract_level_means(residuals: NDArray, categories: Sequence[NDArray]) -> None:
    for codes in categories:
        residuals -= (np.bincount(codes, residuals) / np.maximum(np.bincount(codes), 1))[codes]


def _subtract_linear_fit(residuals: NDArray, terms: Sequence[NDArray]) -> None:
    """Fit slopes on a subsample, and subtract them from all rows in place. A missing value counts as the mean."""
    rows = slice(None, None, len(residuals) // _MAX_REGRESSION_ROWS + 1)
    matrix = np.ma.masked_invalid(np.column_stack([values[rows] for values in terms]).astype(np.float64))
    means = matrix.mean(axis=0).filled(0)
    deviations = (matrix - means).filled(0)
    scales = np.abs(deviations).max(axis=0)
    scales[scales == 0] = np.inf
    slopes = np.linalg.lstsq(deviations / scales, residuals[rows], rcond=1e-8)[0] / scales
    for values, mean, slope in zip(terms, means, slopes, strict=True):
        contribution = (values - mean) * slope
        np.subtract(residuals, contribution, out=residuals, where=~np.isnan(contribution))
