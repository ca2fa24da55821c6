"""The one covariance estimator: a bias-reduced sandwich for the sampling design, with a floor for rare events."""

import numpy as np
from numpy.typing import NDArray

from potentia.families.base import TINY
from potentia.inference.estimability import StatusArray
from potentia.inference.sample import InferenceSample
from potentia.inference.variance.estimate import Estimate, compute_prior_fraction
from potentia.inference.variance.influence import Influence
from potentia.inference.variance.leverage import HatMatrix

# Relative to the mean. It keeps a row whose outcome is all but certain from dividing by zero.
_MIN_RELATIVE_VARIANCE = 1e-6


class CovarianceEstimator:
    """Turns the influence functions that share the `residuals` of one fit into estimates.

    `residuals` and `variances`, their variance function, have shape (n_outcomes, n_rows). `status` has one entry per
    outcome, and `min_error` is each outcome's least residual standard deviation.
    """

    def __init__(
        self,
        sample: InferenceSample,
        hat_matrix: HatMatrix,
        residuals: NDArray,
        variances: NDArray,
        status: StatusArray,
        min_error: NDArray | float = 0.0,
    ) -> None:
        self._design = design = sample.design
        self.hat_matrix = hat_matrix
        self._status = status[:, np.newaxis]
        variances = variances / (variances.mean(axis=1, keepdims=True) + TINY)
        variances = np.maximum(variances, _MIN_RELATIVE_VARIANCE)
        standardizers = np.sqrt(sample.weights / variances)
        #: The bias-reduced residuals, from which influence functions are built.
        self.residuals = hat_matrix.adjust(residuals * standardizers) / standardizers

        variances = variances * (sample.exposure.mean() / sample.exposure)
        fractions = sample.weights / sample.weights.sum()
        mean_variances = variances @ fractions
        squares = np.square(residuals) / hat_matrix.residual_fraction
        mean_squares = squares @ fractions
        self._dispersions = mean_squares / mean_variances + TINY
        self._missing_dispersions = np.maximum(np.square(min_error) - mean_squares, 0) / mean_variances

        # A residual's fourth cumulant is taken to be proportional to its variance, as that of a count is.
        fourth_moments = np.square(squares / self._dispersions[:, np.newaxis]) @ fractions
        cumulants = np.maximum(fourth_moments - 3 * np.square(variances) @ fractions, 0) / mean_variances
        self._excess_kurtosis = cumulants[:, np.newaxis] / variances / design.row_frequencies

        # Under subsampling, the model-based variance is that of all rows, which is a lower bound.
        probabilities = 1 if sample.inclusion_probabilities is None else sample.inclusion_probabilities
        self._deviations = np.sqrt(variances * probabilities / design.row_frequencies)[:, np.newaxis]

    def estimate(self, influence: Influence) -> Estimate:
        design = self._design
        sandwich = self._compute_sandwich(influence.contributions)
        loadings = influence.loadings * self._deviations
        unit_covariance = loadings @ loadings.mT
        model_covariance = self._dispersions[:, np.newaxis, np.newaxis] * unit_covariance

        # Satterthwaite's degrees of freedom of a sum of squared residuals, in a normal part and one from kurtosis.
        unit_variances = np.einsum("okk->ok", unit_covariance) + TINY
        squared_fractions = np.square(np.square(loadings) / unit_variances[..., np.newaxis])
        event_df = 2 / (np.vecdot(squared_fractions, self._excess_kurtosis[:, np.newaxis]) + TINY)
        df = self.hat_matrix.compute_df(loadings)
        design_df = max(design.cluster_count - design.stratum_count, 1)
        df = np.clip(df * design_df / max(design.cluster_count - 1, 1), 1, design_df)

        estimate = Estimate(
            values=influence.values,
            covariance=apply_variance_floor(sandwich, model_covariance, event_df),
            model_covariance=model_covariance,
            df=df,
            variance_df=1 / (1 / df + 1 / event_df),
            design_df=design_df,
            status=np.broadcast_to(self._status, influence.values.shape),
        )
        return estimate.add_covariance(self._missing_dispersions[:, np.newaxis, np.newaxis] * unit_covariance)

    def estimate_level_means(self, values: NDArray, loadings: NDArray, codes: NDArray) -> Estimate:
        """Return `values`, of shape (n_outcomes, n_levels), flattened into outcomes with one term each.

        Each is a sum of its own level's residuals with `loadings`, of shape (n_outcomes or 1, n_rows). This serves any
        number of levels.
        """
        design = self._design
        level_count = values.shape[1]
        cell_levels = codes
        cells = np.arange(len(codes))
        copies = design.row_frequencies
        if design.groups is not None:
            cell_keys, cells = np.unique(design.groups * np.int64(level_count) + codes, return_inverse=True)
            cell_levels = cell_keys % level_count
            copies = np.ones(len(cell_keys))

        def sum_by_level(rows: NDArray) -> NDArray[np.float64]:
            return np.array([np.bincount(codes, row, level_count) for row in rows]) + TINY

        def sum_squared_cells(rows: NDArray) -> NDArray[np.float64]:
            squares = [np.square(np.bincount(cells, row)) / copies for row in rows]
            return np.array([np.bincount(cell_levels, row, level_count) for row in squares]) + TINY

        parts = np.square(loadings * self._deviations[:, 0])
        unit_variances = sum_by_level(parts)
        fractions = parts / unit_variances[:, codes]
        event_df = 2 / (sum_by_level(np.square(fractions) * self._excess_kurtosis) + TINY)
        df = np.clip(1 / sum_squared_cells(fractions) - 1, 1, design.observation_count)
        model_variances = (self._dispersions[:, np.newaxis] * unit_variances).reshape(-1, 1, 1)
        sandwich = sum_squared_cells(loadings * self.residuals).reshape(-1, 1, 1)
        return Estimate(
            values=values.reshape(-1, 1),
            covariance=apply_variance_floor(sandwich, model_variances, event_df.reshape(-1, 1)),
            model_covariance=model_variances,
            df=df.reshape(-1, 1),
            variance_df=(1 / (1 / df + 1 / event_df)).reshape(-1, 1),
            design_df=max(design.cluster_count - design.stratum_count, 1),
            status=np.repeat(self._status, level_count, axis=0),
        )

    def _compute_sandwich(self, contributions: NDArray) -> NDArray[np.float64]:
        """With strata, each cluster's total is centered on its stratum's mean (Binder, 1983)."""
        design = self._design
        if design.strata is not None:
            totals = design.compute_cluster_deviations(contributions)
        elif design.groups is not None:
            totals = design.sum_by_cluster(contributions)
        elif design.frequencies is not None:
            totals = contributions / np.sqrt(design.frequencies)
        else:
            totals = contributions
        return totals @ totals.mT


def apply_variance_floor(sandwich: NDArray, model_covariance: NDArray, event_df: NDArray) -> NDArray[np.float64]:
    """Raise each variance to a fraction of the model-based one, which is near 1 if `event_df` is small.

    A sandwich collapses where all outcomes happen to agree, as in a level without events. With normal residuals or many
    events, the floor is far below the sandwich and changes nothing.
    """
    model_variances = np.einsum("okk->ok", model_covariance)
    floors = compute_prior_fraction(event_df) * model_variances
    deficits = np.maximum(floors - np.einsum("okk->ok", sandwich), 0)
    factors = np.sqrt(deficits / (model_variances + TINY))
    return sandwich + factors[..., np.newaxis] * model_covariance * factors[:, np.newaxis]
