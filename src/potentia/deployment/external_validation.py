"""Validation of a fitted model on a new table: scores, calibration, subgroups and drift."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia import parallel
from potentia.data.alignment import require_aligned_indexes
from potentia.data.column_data import ColumnData
from potentia.data.fingerprint import has_same_rows
from potentia.data.sample import Sample, prepare_validation_sample
from potentia.data.table_view import to_table_view
from potentia.data.types import ColumnKey, TableLike, VectorLike
from potentia.deployment import drift
from potentia.deployment.prediction_intervals import IntervalPredictor
from potentia.deployment.state import DeploymentState
from potentia.deployment.subgroups import iter_subgroups, read_subgroup_column
from potentia.deployment.subsampling import build_sampling_design, draw_subsample
from potentia.deployment.validation_scores import compute_scores, estimate_mean
from potentia.diagnostics.phrases import format_count
from potentia.diagnostics.records import Diagnostic, make_warning
from potentia.errors import InputError, require_number
from potentia.inference.scoring.calibration import split_calibration_bins
from potentia.limits import MIN_SHARED_ROWS
from potentia.training.survival_baseline import fit_survival_models

#: An input has drifted if its population stability index reaches this customary threshold and is significant.
MIN_DRIFT_PSI = 0.1
#: The family-wise significance level of the drift tests.
DRIFT_ALPHA = 0.05
#: The level of the prediction intervals whose coverage is measured.
INTERVAL_LEVEL = 0.9


@dataclass(frozen=True)
class ValidationResults[State: DeploymentState]:
    """The tables of a validation. They hold none of the validated rows."""

    fitted: State
    observation_count: int
    level: float  # Of the confidence intervals.
    scores: pd.DataFrame
    calibration: pd.DataFrame
    by: str  # The name of the column that defines the subgroups, or "".
    subgroups: pd.DataFrame | None
    drift: pd.DataFrame | None  # None if the model has no input profiles.
    diagnostics: tuple[Diagnostic, ...]


def validate_model[State: DeploymentState](
    fitted: State,
    X: TableLike,
    y: VectorLike,
    by: ColumnKey | VectorLike | None,
    level: float,
    *,
    sample_weight: VectorLike | None = None,
    groups: VectorLike | None = None,
    strata: VectorLike | None = None,
    frequency: VectorLike | None = None,
    exposure: VectorLike | None = None,
    entry: VectorLike | None = None,
) -> ValidationResults[State]:
    """Score `fitted` on `X` and `y`, overall and in the subgroups of `by`, with confidence intervals at `level`."""
    require_number("level", level, above=0, below=1)
    require_aligned_indexes(X=X, y=y, by=by)
    sample = prepare_validation_sample(
        fitted.schema,
        fitted.target,
        X,
        y,
        sample_weight=sample_weight,
        groups=groups,
        strata=strata,
        frequency=frequency,
        exposure=exposure,
        entry=entry,
        fit_diagnostics=fitted.training_diagnostics,
    )
    sample = fit_survival_models(sample, refit_baseline=False)
    observation_count = sample.design.observation_count
    if observation_count < MIN_SHARED_ROWS:
        raise InputError(
            f"Too few rows: X has {format_count(observation_count, 'row')} to validate on; expected at least "
            f"{MIN_SHARED_ROWS}."
        )

    raw_prediction = fitted.predictor.predict_raw(sample.columns)
    row_coverage, interval_diagnostics = _compute_row_coverage(fitted, sample, raw_prediction)
    scorer = _RowScorer(sample, raw_prediction, row_coverage, level)

    by_name = ""
    subgroup_scores = None
    if by is not None:
        by_name, by_values = read_subgroup_column(by, to_table_view(X))
        subgroup_scores = scorer.score_subgroups(by_values)

    diagnostics = [*sample.diagnostics, *interval_diagnostics]
    if has_same_rows(sample, fitted.training_fingerprint):
        diagnostics.insert(0, make_warning("training_rows"))

    return ValidationResults(
        fitted=fitted,
        observation_count=observation_count,
        level=level,
        scores=scorer.score_rows(np.arange(len(raw_prediction))),
        calibration=_build_calibration_table(sample, raw_prediction, level),
        by=by_name,
        subgroups=subgroup_scores,
        drift=_build_drift_table(fitted, sample) if fitted.profiles else None,
        diagnostics=tuple(diagnostics),
    )


@dataclass(frozen=True)
class _RowScorer:
    """Scores the predictions for subsets of a sample's rows."""

    sample: Sample
    raw_prediction: NDArray
    row_coverage: NDArray | None  # As `_compute_row_coverage` returns it.
    level: float

    def score_rows(self, rows: NDArray[np.intp]) -> pd.DataFrame:
        """Return the table of `compute_scores` for `rows`, with the coverage of their prediction intervals."""
        sample = self.sample
        design = sample.design.take(rows)
        table = compute_scores(sample.target.family, self.raw_prediction[rows], sample.y[rows], design, self.level)
        if self.row_coverage is not None:
            table.loc["interval_coverage"] = _estimate_coverage(self.row_coverage, sample, rows, self.level)
        return table

    def score_subgroups(self, by_values: ColumnData) -> pd.DataFrame:
        """Return the scores indexed by group and measure. `by_values` has one value per row of the user's table."""
        if self.sample.source_rows is not None:
            by_values = by_values.take(self.sample.source_rows)
        frequencies = self.sample.design.row_frequencies
        rows_by_label = dict(iter_subgroups(by_values, frequencies))
        tables = [self.score_rows(rows).assign(rows=int(frequencies[rows].sum())) for rows in rows_by_label.values()]
        return pd.concat(tables, keys=list(rows_by_label), names=["group"])


def _compute_row_coverage(
    fitted: DeploymentState, sample: Sample, raw_prediction: NDArray
) -> tuple[NDArray | None, list[Diagnostic]]:
    """Return 1 for each row inside its prediction interval, 0 outside and NaN without one, and the causes of NaN.

    The array is None if the model has no intervals at `INTERVAL_LEVEL`.
    """
    if fitted.intervals is None or fitted.intervals.max_level < INTERVAL_LEVEL:
        return None, []
    exposure = 1.0 if sample.exposure is None else sample.exposure
    interval_predictor = IntervalPredictor(fitted.intervals, fitted.predictor, fitted.schema)
    bounds, diagnostics = interval_predictor.predict_bounds(sample.columns, raw_prediction, exposure, INTERVAL_LEVEL)
    # `sample.y` was divided by the exposure. The same division keeps a count that equals a bound exactly equal.
    low, high = bounds / exposure
    is_covered = (low <= sample.y) & (sample.y <= high)
    return np.where(np.isnan(low), np.nan, is_covered), diagnostics


def _estimate_coverage(row_coverage: NDArray, sample: Sample, rows: NDArray[np.intp], level: float) -> NDArray:
    """Return the coverage and its confidence interval, over those of `rows` that have a prediction interval."""
    rows = rows[~np.isnan(row_coverage[rows])]
    if sample.design.row_frequencies[rows].sum() < MIN_SHARED_ROWS:
        return np.full(3, np.nan)
    coverage = estimate_mean(row_coverage[rows], build_sampling_design(sample, rows), level)
    return np.clip(coverage, 0, 1)


def _build_calibration_table(sample: Sample, raw_prediction: NDArray, level: float) -> pd.DataFrame:
    """Return the mean predicted and observed value of each outcome, in bins of the prediction."""
    family = sample.target.family
    frequencies = sample.design.row_frequencies
    predicted_by_outcome = family.compute_response(raw_prediction).T
    observed_by_outcome = family.compute_observed(raw_prediction, sample.y).T
    records = []
    for outcome, predicted, observed in zip(
        sample.target.outcomes, predicted_by_outcome, observed_by_outcome, strict=True
    ):
        for rows in split_calibration_bins(predicted, frequencies):
            design = sample.design.take(rows)
            predicted_mean = np.average(predicted[rows], weights=design.weights)
            observed_mean, ci_low, ci_high = estimate_mean(observed[rows], design, level)
            records.append((outcome, predicted_mean, observed_mean, ci_low, ci_high, design.observation_count))
    return pd.DataFrame(records, columns=["outcome", "predicted", "observed", "ci_low", "ci_high", "rows"])


def _build_drift_table(fitted: DeploymentState, sample: Sample) -> pd.DataFrame:
    """Return the drift measures of each used input, in descending order of the population stability index."""
    rows = draw_subsample(len(sample.y))
    design = build_sampling_design(sample, rows)

    def measure_drift(reference: drift.InputProfile) -> dict[str, float]:
        bins = reference.bins
        bin_indices = bins.assign_bins(sample.columns[bins.column][rows])
        current = drift.InputProfile.from_bins(bins, bin_indices, design)
        return {
            "psi": drift.compute_stability_index(reference, current),
            "p_value": drift.compute_drift_p_value(reference, current),
            "higher": drift.compute_probability_higher(reference, current),
        }

    records = list(parallel.map_parallel(measure_drift, fitted.profiles, len(rows)))
    input_names = [fitted.schema.names[profile.bins.column] for profile in fitted.profiles]
    table = pd.DataFrame(records, index=pd.Index(input_names, name="input"))
    # The Bonferroni correction keeps false alarms rare, however many inputs there are.
    is_significant = table["p_value"] <= DRIFT_ALPHA / len(table)
    table["drifted"] = (table["psi"] >= MIN_DRIFT_PSI) & is_significant
    return table.sort_values("psi", ascending=False, kind="stable")
