"""Scoring the latest rows with a model refitted on the earlier rows. Random splits are optimistic for dated rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from potentia.data import privacy
from potentia.data.column_data import format_date_label
from potentia.data.sample import Sample
from potentia.data.target import Target
from potentia.deployment.state import TemporalHoldout
from potentia.deployment.validation_scores import estimate_mean
from potentia.diagnostics.records import Diagnostic, make_warning
from potentia.errors import InputError
from potentia.inference import config
from potentia.inference.findings import Findings
from potentia.inference.sample import InferenceSample
from potentia.inference.scoring.ridge_regression import RidgeRegression
from potentia.inference.scoring.scores import compare_models
from potentia.inference.terms.construction import estimate_linear_count
from potentia.training.train import TrainingResult

_HOLDOUT_FRACTION = 0.25
_MIN_ROWS_PER_SIDE = 20
# Bounds on the number of rows drawn for scoring and for the baseline regression. Wide tables get fewer rows.
_MIN_ROW_BUDGET = 1000
_MAX_ROW_BUDGET = 40_000
# The holdout counts as worse if its loss significantly exceeds the reference loss by this fraction.
_MIN_LOSS_INCREASE = 0.1


def score_temporal_holdout(
    sample: Sample, refit: Callable[[Sample], TrainingResult], findings: Findings, seed: int
) -> TemporalHoldout | None:
    """Return the scores on the latest quarter of the rows, or None if the rows cannot be split by time."""
    time_name, time = _find_time_column(sample)
    if time is None:
        return None
    frequencies = sample.design.row_frequencies
    start_time = _find_holdout_start(time, frequencies)
    if start_time is None:
        return None
    # A row whose time is NaN is on neither side.
    is_earlier = time < start_time
    is_later = time >= start_time

    earlier_sample = _take_training_rows(sample, np.flatnonzero(is_earlier))
    if (earlier_sample.y == earlier_sample.y[0]).all():
        return None
    try:
        training = refit(earlier_sample)
    except InputError:  # The earlier rows form a single cluster, or have no input that varies.
        return None

    rows = InferenceSample.from_sample(sample).draw_subsample(_compute_row_budget(sample))
    rows = rows.take(np.flatnonzero((is_earlier | is_later)[rows.rows]))
    is_holdout = is_later[rows.rows]
    if is_holdout.sum() < _MIN_ROWS_PER_SIDE:
        return None
    holdout = rows.take(np.flatnonzero(is_holdout))

    family = sample.target.family
    intercept = family.fit_intercept(earlier_sample.y, earlier_sample.design.weights)
    constant_raw = np.tile(intercept, (len(holdout), 1))
    regression_raw = RidgeRegression(rows).predict_out_of_fold(is_holdout[np.newaxis])[is_holdout]
    ensemble_raw = training.predictor.predict_raw(_mask_unknown_levels(holdout, earlier_sample))
    table = compare_models(family, [constant_raw, regression_raw, ensemble_raw], holdout.y, holdout.design)

    # The refit has fewer rows than the full fit, which alone can raise the loss. Compare with the worse of the two.
    full_fit_loss = findings.get_scores().loc["potentia", "loss"]
    reference_loss = max(full_fit_loss, _compute_out_of_fold_loss(earlier_sample, training))
    return TemporalHoldout(
        column=time_name,
        start=_format_start_date(start_time, time, frequencies) if sample.time is None else "",
        training_row_count=int(frequencies @ is_earlier),
        holdout_row_count=int(frequencies @ is_later),
        table=table.set_index("model"),
        is_worse=_is_significantly_worse(holdout, ensemble_raw, reference_loss),
    )


def diagnose_temporal_holdout(holdout: TemporalHoldout | None, target: Target) -> tuple[Diagnostic, ...]:
    """Return a warning if the model does significantly worse on the temporal holdout."""
    if holdout is None or not holdout.is_worse:
        return ()
    loss = float(holdout.table.loc["potentia", "loss"])
    return (make_warning("later_rows_worse", measure=target.family.terminology.loss, loss=loss),)


def _find_time_column(sample: Sample) -> tuple[str, NDArray | None]:
    """Return the name and the values of the `time` argument, or else of the first date input."""
    if sample.time is not None:
        return "time", sample.time
    for column, values in zip(sample.schema.columns, sample.columns, strict=True):
        if column.kind == "date":
            return column.name, values
    return "", None


def _find_holdout_start(time: NDArray, frequencies: NDArray) -> float | None:
    """Return the time at which the latest `_HOLDOUT_FRACTION` of the observations start. Ties are not split."""
    is_known = ~np.isnan(time)
    unique_times, time_indices = np.unique(time[is_known], return_inverse=True)
    cumulative_rows = np.cumsum(np.bincount(time_indices))
    cumulative_observations = np.cumsum(np.bincount(time_indices, frequencies[is_known]))

    # A split at index i falls between unique_times[i] and unique_times[i + 1].
    smaller_side_rows = np.minimum(cumulative_rows, cumulative_rows[-1] - cumulative_rows)
    valid_splits = np.flatnonzero(smaller_side_rows >= _MIN_ROWS_PER_SIDE)
    if not len(valid_splits):
        return None
    training_fractions = cumulative_observations[valid_splits] / cumulative_observations[-1]
    best_split = valid_splits[np.abs(training_fractions - (1 - _HOLDOUT_FRACTION)).argmin()]
    return float(unique_times[best_split + 1])


def _format_start_date(start_time: float, days: NDArray, frequencies: NDArray) -> str:
    """Return the date of the first holdout row, rounded unless `MIN_SHARED_ROWS` observations have it."""
    sorted_days = privacy.sort_observations(np.floor(days), frequencies)
    [rounded_day] = privacy.round_locations(sorted_days, np.floor(start_time))
    return format_date_label(np.ceil(rounded_day))


def _take_training_rows(sample: Sample, rows: NDArray[np.intp]) -> Sample:
    """Return `sample` restricted to `rows`. Per-row fields that training does not read are cleared."""
    return replace(
        sample,
        columns=tuple(values[rows] for values in sample.columns),
        y=sample.y[rows],
        design=sample.design.take(rows),
        exposure=None if sample.exposure is None else sample.exposure[rows],
        source_rows=None,
        time=None,
        unpooled_codes={},
        other_imputations=(),
        follow_up=None if sample.follow_up is None else sample.follow_up.take(rows),
    )


def _compute_row_budget(sample: Sample) -> int:
    """Return the number of rows for which the baseline regression's design matrix fits its memory budget."""
    row_count = config.MAX_BASIS_CELLS // estimate_linear_count(sample.schema.columns)
    return int(np.clip(row_count, _MIN_ROW_BUDGET, _MAX_ROW_BUDGET))


def _mask_unknown_levels(holdout: InferenceSample, earlier_sample: Sample) -> list[NDArray]:
    """Return the holdout's columns, with the code -1 for each level that does not occur in `earlier_sample`."""
    columns = [values[holdout.rows] for values in holdout.source.columns]
    for index, column in enumerate(earlier_sample.schema.columns):
        if column.kind == "category":
            is_unknown = ~np.isin(columns[index], earlier_sample.columns[index])
            columns[index][is_unknown] = -1
    return columns


def _compute_out_of_fold_loss(sample: Sample, training: TrainingResult) -> float:
    """Return the reported loss on the rows of `sample` that `training` held out at random."""
    family = sample.target.family
    rows = np.flatnonzero(training.splits.validation.any(axis=0))
    losses = family.compute_losses(training.out_of_fold_raw[rows], sample.y[rows])
    return float(family.to_reported_loss(np.average(losses, weights=sample.design.row_weights[rows])))


def _is_significantly_worse(holdout: InferenceSample, raw_prediction: NDArray, reference_loss: float) -> bool:
    """Return whether the lower confidence limit of the holdout's loss exceeds `reference_loss` by the margin."""
    losses = holdout.family.compute_losses(raw_prediction, holdout.y)
    lower_limit = estimate_mean(losses, holdout.design, level=0.95).ci_low
    threshold = reference_loss + _MIN_LOSS_INCREASE * abs(reference_loss)
    return bool(lower_limit > 0 and holdout.family.to_reported_loss(np.array(lower_limit)) > threshold)
