"""Performance metrics of fixed predictions, each with a design-based confidence interval."""

from itertools import batched
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtr, stdtrit

from potentia.data.design import Design
from potentia.families import Family

_BOOTSTRAP_REPLICATES = 200
# The bootstrap subsamples a longer table to about this many rows, but to no fewer than about this many clusters.
_MAX_BOOTSTRAP_ROWS = 4000
_MIN_BOOTSTRAP_CLUSTERS = 200
_MAX_BATCH_ELEMENTS = 1 << 20  # Bootstrap weights in memory at once.

_MAX_NEWTON_STEPS = 30
_SLOPE_TOLERANCE = 1e-4


class Score(NamedTuple):
    """An estimate and its confidence interval."""

    estimate: float
    ci_low: float
    ci_high: float


_UNDEFINED_SCORE = Score(np.nan, np.nan, np.nan)


class _ClusterSubsample(NamedTuple):
    """The clusters that the bootstrap reweights. Without `groups`, each row is a cluster."""

    rows: NDArray[np.intp]
    cluster_indices: NDArray[np.intp]  # (n_rows,) Each row's cluster, numbered within the subsample.
    expansion_factors: NDArray[np.float64]  # (n_clusters,) The inverse of each cluster's inclusion probability.


def compute_scores(family: Family, raw_prediction: NDArray, y: NDArray, design: Design, level: float) -> pd.DataFrame:
    """Return the columns of `Score`, indexed by measure.

    The measures are the loss, the family's metrics and, where they apply, the bias and the calibration slope.
    """
    scores = {"loss": _estimate_loss(family, raw_prediction, y, design, level)}
    scores |= _bootstrap_metrics(family, raw_prediction, y, design, level)
    response = family.compute_response(raw_prediction)
    if response.shape[1] == 1:
        errors = response - family.compute_observed(raw_prediction, y)
        scores["bias"] = estimate_mean(errors[:, 0], design, level)
    if family.output_count == 1 or family.is_censored:
        scores["calibration_slope"] = _estimate_calibration_slope(family, raw_prediction, y, design, level)
    return pd.DataFrame(list(scores.values()), index=pd.Index(list(scores), name="measure"), dtype=float)


def estimate_mean(values: NDArray, design: Design, level: float) -> Score:
    """Return the weighted mean of `values`, with its confidence interval at `level`."""
    normalized_weights = design.row_weights / design.row_weights.sum()
    mean = float(normalized_weights @ values)
    return _build_wald_interval(mean, normalized_weights * (values - mean), design, level)


def _build_wald_interval(estimate: float, influences: NDArray, design: Design, level: float) -> Score:
    """Return `estimate` with its confidence interval, given that its error is the sum of the rows' `influences`."""
    scale = np.abs(influences).max() or 1.0  # Squares in the target's units could overflow.
    scaled_std_error = float(np.sqrt(design.estimate_variance(influences / scale)))
    half_width = _compute_critical_value(design, level) * scale * scaled_std_error
    return Score(estimate, estimate - half_width, estimate + half_width)


def _compute_critical_value(design: Design, level: float) -> float:
    """Return the two-sided critical value of Student's t, or NaN for a single cluster."""
    if design.cluster_count < 2:
        return np.nan
    degrees_of_freedom = design.compute_degrees_of_freedom(design.row_weights)
    return float(stdtrit(degrees_of_freedom, 0.5 + level / 2))


def _estimate_loss(family: Family, raw_prediction: NDArray, y: NDArray, design: Design, level: float) -> Score:
    """Return the mean loss on the family's reported scale."""
    loss = estimate_mean(family.compute_losses(raw_prediction, y), design, level)
    # The mean of a non-negative loss is skewed, so an interval on the log scale has better coverage.
    if loss.estimate > 0 and not family.is_censored:
        log_half_width = min((loss.ci_high - loss.estimate) / loss.estimate, 50)  # The cap prevents overflow.
        factor = np.exp(log_half_width)
        loss = Score(loss.estimate, loss.estimate / factor, loss.estimate * factor)
    return Score(*family.to_reported_loss(np.array(loss)))


def _estimate_calibration_slope(
    family: Family, raw_prediction: NDArray, y: NDArray, design: Design, level: float
) -> Score:
    """Return the slope of a regression of `y` on the model's linear index. Below 1, the predictions are too extreme.

    Newton's method fits an intercept and a slope with `raw_prediction` as the offset, so it estimates slope - 1.
    """
    weights = design.row_weights
    linear_index = family.compute_index(raw_prediction)[:, 0]
    centered_index = linear_index - np.average(linear_index, weights=weights)
    scale = np.abs(centered_index).max()
    if not scale > 1e-9 * np.abs(linear_index).max():  # The predictions are constant.
        return _UNDEFINED_SCORE
    terms = np.array([np.ones(len(y)), centered_index / scale])  # (2, n_rows)
    tolerance = _SLOPE_TOLERANCE * scale
    is_in_index = family.index_weights > 0  # False for the outputs of a competing event.

    def shift_prediction(coefficients: NDArray) -> NDArray:
        return raw_prediction + np.outer(coefficients @ terms, is_in_index)

    def compute_loss(coefficients: NDArray) -> float:
        return weights @ family.compute_losses(shift_prediction(coefficients), y)

    coefficients = np.zeros(2)
    for _ in range(_MAX_NEWTON_STEPS):
        row_scores, information = family.compute_score(shift_prediction(coefficients), y)
        inverse_hessian = np.linalg.pinv(terms * (weights * information[:, 0]) @ terms.T)
        step = inverse_hessian @ (terms @ (weights * row_scores[:, 0]))
        if np.abs(step).max() < tolerance:
            slope = 1 + coefficients[1] / scale
            influences = inverse_hessian[1] @ terms * weights * row_scores[:, 0] / scale
            return _build_wald_interval(slope, influences, design, level)
        current_loss = compute_loss(coefficients)
        while compute_loss(coefficients + step) > current_loss and np.abs(step).max() > tolerance:
            step /= 2
        coefficients += step
    return _UNDEFINED_SCORE  # No convergence: the index separates the outcomes, or they are all equal.


def _bootstrap_metrics(
    family: Family, raw_prediction: NDArray, y: NDArray, design: Design, level: float
) -> dict[str, Score]:
    """Return the family's metrics, with percentile intervals from a Bayesian bootstrap of the clusters.

    The intervals are expanded for small numbers of clusters (Hesterberg, 2015). A long table is subsampled, and each
    drawn cluster represents several, as in the bag of little bootstraps.
    """
    metrics = family.compute_metrics(raw_prediction, y, design.row_weights)
    estimates = {name: float(value) for name, value in metrics.items()}
    if design.cluster_count < 2:
        return {name: Score(estimate, np.nan, np.nan) for name, estimate in estimates.items()}

    generator = np.random.default_rng(0)
    rows, cluster_indices, expansion_factors = _subsample_clusters(family, y, design, generator)
    # The number of independent clusters that each drawn cluster represents.
    multiplicities = expansion_factors
    if design.groups is None:
        multiplicities = expansion_factors * design.row_frequencies[rows]

    def compute_reweighted_metrics(cluster_factors: NDArray) -> NDArray:
        weights = design.row_weights[rows] * cluster_factors.take(cluster_indices, axis=-1)
        return np.array(list(family.compute_metrics(raw_prediction[rows], y[rows], weights).values()))

    batch_size = max(_MAX_BATCH_ELEMENTS // len(rows), 1)
    replicates = []
    for batch in batched(range(_BOOTSTRAP_REPLICATES), batch_size, strict=False):
        gamma_draws = generator.gamma(multiplicities, size=(len(batch), len(multiplicities)))
        replicates.append(compute_reweighted_metrics(expansion_factors * gamma_draws / multiplicities))

    small_sample_factor = np.sqrt(design.cluster_count / (design.cluster_count - 1))
    tail_probability = ndtr(-_compute_critical_value(design, level) * small_sample_factor)
    percentiles = np.quantile(np.hstack(replicates), [tail_probability, 1 - tail_probability], axis=1)
    # The replicates vary around the subsample's metrics, so recenter them on the full sample's.
    low_offsets, high_offsets = percentiles - compute_reweighted_metrics(expansion_factors)
    return {
        name: Score(estimate, estimate + low_offset, estimate + high_offset)
        for (name, estimate), low_offset, high_offset in zip(estimates.items(), low_offsets, high_offsets, strict=True)
    }


def _subsample_clusters(
    family: Family, y: NDArray, design: Design, generator: np.random.Generator
) -> _ClusterSubsample:
    """Draw clusters independently, with about `_MAX_BOOTSTRAP_ROWS` rows in total."""
    if design.groups is None:
        # Each stratum of the target gets an equal quota, so a rare class keeps all of its rows.
        strata = family.assign_split_bins(y)[0]
        stratum_sizes = np.bincount(strata)
        quota = _MAX_BOOTSTRAP_ROWS / np.count_nonzero(stratum_sizes)
        probabilities = np.minimum(quota / stratum_sizes[strata], 1)
        rows = np.flatnonzero(generator.random(len(y)) < probabilities)
        return _ClusterSubsample(rows, np.arange(len(rows)), 1 / probabilities[rows])

    probability = min(max(_MAX_BOOTSTRAP_ROWS / len(y), _MIN_BOOTSTRAP_CLUSTERS / design.cluster_count), 1)
    is_drawn = generator.random(design.cluster_count) < probability
    rows = np.flatnonzero(is_drawn[design.groups])
    drawn_clusters, cluster_indices = np.unique(design.groups[rows], return_inverse=True)
    return _ClusterSubsample(rows, cluster_indices, np.full(len(drawn_clusters), 1 / probability))
