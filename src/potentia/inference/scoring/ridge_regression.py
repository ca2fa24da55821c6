"""The cross-validated ridge regression that the ensemble's predictions are compared with.

It only predicts, so it also serves tables with more terms than rows, and stops at a rough optimum.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from potentia.families.base import TINY
from potentia.inference import config
from potentia.inference.fixed_effects import build_indicators
from potentia.inference.linear_algebra import center_terms, compute_gram
from potentia.inference.model_terms import ModelTerms
from potentia.inference.sample import InferenceSample
from potentia.inference.terms.construction import build_terms

_PENALTIES = 10.0 ** np.arange(7)
# With this many observations per coefficient, the smallest penalty is as good as any.
_AMPLE_ROWS_PER_COEFFICIENT = 200
# The largest gradient that is left, in standard errors.
_TOLERANCE = 0.15
_MAX_EVALUATIONS = 300
_MAX_SCALING_ROWS = 5000


class _Coefficients(NamedTuple):
    intercepts: NDArray[np.float64]  # Of shape (n_fits, n_outputs).
    slopes: NDArray[np.float64]  # Of shape (n_fits, n_indices, n_terms).


class RidgeRegression:
    """The family's classical model on the observed inputs, with an indicator for missing and isolated values."""

    def __init__(self, sample: InferenceSample, model_terms: ModelTerms | None = None) -> None:
        self._sample = sample
        self._family = sample.family
        if model_terms is None:
            used_columns = [index for index, column in enumerate(sample.source.schema.columns) if column.is_used]
            model_terms = ModelTerms({index: build_terms(sample, index) for index in used_columns}, (), False, None)
        self._levels = build_indicators(list(model_terms.list_absorbed_levels(sample).values()), len(sample))
        fractions = sample.weights / sample.weights.sum()
        # In the table's order, so that the regression owes nothing to the networks.
        parts = [
            terms.evaluate(sample.get_observed(index), terms.main_count)
            for index, terms in sorted(model_terms.inputs.items())
        ]
        matrix = center_terms(np.vstack(parts), fractions)
        del parts
        if len(matrix) <= min(config.MAX_LINEAR_TERMS, len(sample)):  # Uncorrelated terms are fitted in few steps.
            matrix = np.linalg.eigh(compute_gram(matrix, fractions))[1].T @ matrix
        self._variances = np.append(np.einsum("kr,kr,r->k", matrix, matrix, fractions), self._levels @ fractions)
        # The products with this matrix take most of the time, and a rough optimum needs no more precision.
        self._matrix = matrix.astype(np.float32)
        self._constant = self._family.fit_intercept(sample.y, sample.design.weights)
        self._unit = self._family.fit_target_scaling(sample.y, sample.design.weights)[1]
        self._standardize_loss()

    def predict_constant(self) -> NDArray[np.float64]:
        return np.tile(self._constant, (len(self._sample), 1))

    def predict_out_of_fold(self, is_held_out: NDArray[np.bool_]) -> NDArray[np.float64]:
        """Return each fold's raw prediction on its held-out rows, at the best penalty.

        `is_held_out` has shape (n_folds, n_rows). Each fold is fitted on all its other rows.
        """
        coefficient_count = len(self._variances) * self._family.index_count
        has_ample_rows = self._sample.design.observation_count > _AMPLE_ROWS_PER_COEFFICIENT * coefficient_count
        scoring_weights = self._weights * is_held_out.any(axis=0)
        best_prediction = self.predict_constant()
        best_loss = np.inf
        start = None
        for penalty in _PENALTIES[:1] if has_ample_rows else _PENALTIES:
            start = self._fit(~is_held_out.all(axis=0, keepdims=True), penalty, start)
            fits = start if len(is_held_out) == 1 else self._fit(~is_held_out, penalty, start)
            prediction = self.predict_constant()
            for fold_prediction, rows in zip(self._predict(fits), is_held_out, strict=True):
                prediction[rows] = fold_prediction[rows]
            loss = self._family.compute_losses(prediction, self._sample.y) @ scoring_weights
            if not loss < best_loss:
                break
            best_prediction = prediction
            best_loss = loss
        return best_prediction

    def _standardize_loss(self) -> None:
        """Find the factor that makes the loss a log likelihood, and the standard errors of a model without inputs."""
        family = self._family
        sample = self._sample
        design = sample.design
        rows = sample.draw_positions(_MAX_SCALING_ROWS)
        y = sample.y[rows]
        weights = design.row_weights[rows]
        constant = np.tile(self._constant, (len(y), 1))
        scores, information = family.compute_score(constant, y)
        gradient = family.compute_gradient(constant, y)
        precisions = sample.exposure[rows] / sample.exposure.mean()
        dispersion = (weights * precisions @ np.square(scores)).sum() / (weights @ information).sum() + TINY
        loss_factor = np.linalg.norm(scores) / (np.linalg.norm(self._sum_by_index(gradient)) + TINY) / dispersion
        self._weights = design.row_weights * (loss_factor * design.observation_count / design.row_count)
        mean_information = np.average(information, axis=0, weights=weights)
        self._curvatures = mean_information * self._unit**2 / dispersion * design.observation_count

        if family.index_count == family.output_count:
            self._intercept_errors = np.diag(self._curvatures**-0.5)
        else:
            # The thresholds around a rare class can hardly move apart, so the optimizer must step in these units.
            all_gradients = family.compute_gradient(self.predict_constant(), sample.y).T
            values, vectors = np.linalg.eigh(compute_gram(all_gradients, design.row_weights / len(sample)))
            precisions = (np.maximum(values, 0) + 1 / len(sample)) * design.observation_count
            self._intercept_errors = vectors / np.sqrt(precisions) @ vectors.T

    def _sum_by_index(self, by_output: NDArray) -> NDArray:
        if self._family.index_count == self._family.output_count:
            return by_output
        return by_output.reshape(*by_output.shape[:-1], self._family.index_count, -1).sum(axis=-1)

    def _predict(self, coefficients: _Coefficients) -> NDArray[np.float64]:
        """Return raw predictions of shape (n_fits, n_rows, n_outputs)."""
        slopes = np.concatenate(coefficients.slopes)
        sums = slopes[:, : len(self._matrix)].astype(np.float32) @ self._matrix
        if self._levels.shape[0]:
            sums = sums + slopes[:, len(self._matrix) :] @ self._levels
        by_index = sums.reshape(*coefficients.slopes.shape[:2], -1).mT.astype(np.float64)
        if 1 < self._family.index_count < self._family.output_count:
            by_index = np.repeat(by_index, self._family.output_count // self._family.index_count, axis=-1)
        return self._unit * by_index + (self._constant + self._unit * coefficients.intercepts)[:, np.newaxis]

    def _fit(self, is_training: NDArray[np.bool_], penalty: float, start: _Coefficients | None) -> _Coefficients:
        """Fit once per row of `is_training`, all in one run of L-BFGS, with each coefficient in standard errors."""
        from scipy.optimize import minimize  # `scipy.optimize` is slow to import.

        family = self._family
        fit_count = len(is_training)
        output_count = family.output_count
        y = np.concatenate([self._sample.y] * fit_count)
        weights = (is_training * self._weights).ravel()
        slope_precisions = np.outer(self._curvatures, self._variances) + penalty
        std_errors = np.append(np.ones(output_count), slope_precisions) ** -0.5

        def unpack(point: NDArray) -> _Coefficients:
            values = point.reshape(fit_count, -1) * std_errors
            slopes = values[:, output_count:].reshape(fit_count, *slope_precisions.shape)
            return _Coefficients(values[:, :output_count] @ self._intercept_errors, slopes)

        def compute_loss_and_gradient(point: NDArray) -> tuple[float, NDArray]:
            coefficients = unpack(point)
            slopes = coefficients.slopes
            raw_prediction = self._predict(coefficients).reshape(-1, output_count)
            loss = family.compute_losses(raw_prediction, y) @ weights + penalty / 2 * np.square(slopes).sum()
            by_output = family.compute_gradient(raw_prediction, y) * (self._unit * weights)[:, np.newaxis]
            by_output = by_output.reshape(fit_count, -1, output_count)
            by_index = self._sum_by_index(by_output).mT.reshape(-1, len(self._sample))
            by_term = np.hstack([by_index.astype(np.float32) @ self._matrix.T, by_index @ self._levels.T])
            slope_gradient = (by_term.reshape(slopes.shape) + penalty * slopes).reshape(fit_count, -1)
            intercept_gradient = np.einsum("fro->fo", by_output) @ self._intercept_errors
            return float(loss), (np.hstack([intercept_gradient, slope_gradient]) * std_errors).ravel()

        point = np.zeros(len(std_errors))
        if start is not None:
            point = np.append(np.linalg.solve(self._intercept_errors, start.intercepts.T), start.slopes) / std_errors
        options = {"gtol": _TOLERANCE, "ftol": 0, "maxfun": _MAX_EVALUATIONS, "maxls": 8}
        with np.errstate(over="ignore", invalid="ignore"):  # A trial step may go too far.
            result = minimize(
                compute_loss_and_gradient, np.tile(point, fit_count), jac=True, method="L-BFGS-B", options=options
            )
        return unpack(result.x)
