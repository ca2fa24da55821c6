"""A constant, the classical model and the ensemble, scored on the same held-out rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia.data.design import Design
from potentia.data.splits import can_split_rows, draw_validation
from potentia.families import Family
from potentia.families.base import TINY
from potentia.inference.findings import Skill
from potentia.inference.model_terms import ModelTerms
from potentia.inference.sample import InferenceSample
from potentia.inference.scoring.calibration import build_calibration_table
from potentia.inference.scoring.ridge_regression import RidgeRegression
from potentia.inference.variance.estimate import compute_ci_half_width

_MODEL_NAMES = ("constant", "regression", "potentia")
# The regression is cross-validated on the most folds that keep its predictions under this many values.
_FOLD_COUNTS = (10, 5, 3)
_MAX_FOLD_CELLS = 30_000
_FOLD_STREAM = 7
# The estimated excess loss is usually a few percent. A larger one is due to extrapolation, which averaging leaves.
_MAX_EXCESS_FRACTION = 0.1


def score_out_of_fold(
    sample: InferenceSample,
    model_terms: ModelTerms,
    raw_prediction: NDArray,
    excess_loss: NDArray,
    outcomes: NDArray[np.intp],
    seed: int,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the table of scores and that of calibration. The arrays cover all rows of the sample's source."""
    is_held_out = ~np.isnan(raw_prediction[sample.rows, 0])
    if not is_held_out.all():
        sample = sample.take(np.flatnonzero(is_held_out))
    family = sample.family
    raw_prediction = raw_prediction[sample.rows]
    predictions = [*_cross_validate_baselines(sample, model_terms, seed), raw_prediction]
    scores = compare_models(family, predictions, sample.y, sample.design, excess_loss[sample.rows])
    predicted = family.compute_response(raw_prediction).T[outcomes]
    observed = family.compute_observed(raw_prediction, sample.y).T[outcomes]
    names = [sample.source.target.outcomes[outcome] for outcome in outcomes]
    return scores, build_calibration_table(predicted, observed, sample.design, names)


def compare_models(
    family: Family, raw_predictions: Sequence[NDArray], y: NDArray, design: Design, excess_loss: NDArray | None = None
) -> pd.DataFrame:
    """Return the scores of the three models' `raw_predictions`. `excess_loss` is taken off the ensemble's losses."""
    fractions = design.row_weights / design.row_count
    losses = np.array([family.compute_losses(raw_prediction, y) for raw_prediction in raw_predictions])
    if excess_loss is not None and (mean_excess := excess_loss @ fractions) > 0:
        losses[-1] -= excess_loss * min(mean_excess, _MAX_EXCESS_FRACTION * abs(losses[-1] @ fractions)) / mean_excess
    mean_losses = losses @ fractions
    reported_losses = family.to_reported_loss(mean_losses)

    steps = 1e-6 * np.abs(mean_losses) + TINY
    derivatives = (family.to_reported_loss(mean_losses + steps) - reported_losses) / steps
    influence = derivatives[:, np.newaxis] * (losses - mean_losses[:, np.newaxis]) * fractions
    df = np.maximum(design.compute_degrees_of_freedom(np.square(fractions) / design.row_frequencies), 1)
    gains = reported_losses - reported_losses[-1]
    half_widths = compute_ci_half_width(np.sqrt(design.estimate_variance(influence - influence[-1])), df, 0.95)

    metrics = pd.DataFrame(
        [family.compute_metrics(prediction, y, design.row_weights) for prediction in raw_predictions]
    )
    for name in {"r2", "d2"} & set(metrics):  # These restate the loss.
        metrics.loc[len(metrics) - 1, name] = 1 - (1 - metrics.loc[0, name]) * mean_losses[-1] / mean_losses[0]
    gain_columns = {"gain": gains, "gain_low": gains - half_widths, "gain_high": gains + half_widths}
    return pd.DataFrame({"model": _MODEL_NAMES, "loss": reported_losses, **metrics, **gain_columns})


def classify_skill(scores: pd.DataFrame) -> Skill:
    """The ensemble beats a model only if the whole interval of its gain is above zero."""
    gain_over_constant, gain_over_regression, _ = scores["gain_low"]
    if gain_over_constant <= 0:
        return "none"
    return "as regression" if gain_over_regression <= 0 else "beyond regression"


def _cross_validate_baselines(sample: InferenceSample, model_terms: ModelTerms, seed: int) -> list[NDArray[np.float64]]:
    """Return the raw predictions of the constant and of the regression.

    The constant is that of all rows. Cross-validated, it would lose to any model that is a steadier constant.
    """
    regression = RidgeRegression(sample, model_terms)
    constant = regression.predict_constant()
    family = sample.family
    if not can_split_rows(family, sample.y, sample.design):
        return [constant, constant]
    affordable_counts = [count for count in _FOLD_COUNTS if count * constant.size <= _MAX_FOLD_CELLS]
    fold_count = max(min(max(affordable_counts, default=_FOLD_COUNTS[-1]), sample.design.cluster_count), 2)
    seed_sequence = np.random.SeedSequence([seed, _FOLD_STREAM])
    folds = draw_validation(family, sample.y, sample.design, fold_count, 1 / fold_count, seed_sequence)
    return [constant, regression.predict_out_of_fold(folds)]
