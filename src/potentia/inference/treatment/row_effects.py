"""Each row's predicted effect, and its evaluation in sorted groups (Chernozhukov and others, 2025)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtr

from potentia.diagnostics.phrases import quote_text
from potentia.diagnostics.records import Diagnostic
from potentia.errors import InputError
from potentia.families.base import TINY
from potentia.inference import config
from potentia.inference.estimability import format_status, has_estimate, has_test
from potentia.inference.treatment.effect_scores import Columns, EffectScorer, Member
from potentia.inference.treatment.subgroups import Subgroups
from potentia.inference.treatment.treatment_effects import TreatmentEffects
from potentia.inference.treatment.treatment_fit import Question
from potentia.inference.variance.estimate import Estimate, compute_ci_half_width

_GROUP_COUNT = 5
# Scores that agree to this fraction of the largest effect are tied.
_RELATIVE_TOLERANCE = 1e-6
# The slope is estimated between the groups' means, and a larger one would inflate the scores in the tails.
_MAX_SLOPE = 2.0
# Each row's outcome trains the scores of the other folds. Under a constant effect, each pair of rows thus enters the
# slope twice, which can double the variance that treats the scores as fixed.
_VARIANCE_FACTOR = 2.0


class _GroupEffects(NamedTuple):
    """The effects of one contrast on one outcome, with one term per group."""

    among: str
    estimate: Estimate
    mean_scores: NDArray[np.float64]
    row_counts: NDArray[np.float64]
    diagnostics: list[Diagnostic]


class _Calibration(NamedTuple):
    """For one contrast and outcome, the predicted effect is `intercept` + `slope` × the score."""

    intercept: float
    slope: float
    p_value: float
    overall: _GroupEffects
    groups: _GroupEffects


class RowEffects:
    """The predictions for the comparison of `question`. Outcomes enter their calibration, but not their order."""

    def __init__(self, effects: TreatmentEffects, question: Question, members: Sequence[Member]) -> None:
        if effects.first.plan.is_staggered:
            raise InputError(
                f"Units adopt {quote_text(effects.name)} at different times, so only its average effect on the treated "
                "is identified. Use `effect` with among='treated'."
            )
        self._effects = effects
        self._question = question
        self._fit = fit = effects.first
        comparison = fit.prepare(question).comparison
        self._scorer = EffectScorer(fit, comparison, members)
        outcomes = fit.effects.scale.names
        #: The contrast and the outcome of each row of `predict`.
        self.labels = [(contrast, outcome) for contrast in comparison.contrast_labels for outcome in outcomes]

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """Why some contrast has no average effect, and so no predictions."""
        return list(
            dict.fromkeys(
                diagnostic for calibration in self._calibrations for diagnostic in calibration.overall.diagnostics
            )
        )

    def predict(self, columns: Columns | None = None) -> NDArray[np.float64]:
        """Return the effects of new rows, or by default of the table's own, of shape (n_labels, n_rows)."""
        scores = self._scorer.sample_scores if columns is None else self._scorer.score_rows(columns)
        scores = scores.reshape(len(self.labels), -1)
        return np.array([fit.intercept + fit.slope * row for fit, row in zip(self._calibrations, scores, strict=True)])

    def tabulate_groups(self, level: float) -> pd.DataFrame:
        tables = []
        for (contrast, outcome), calibration in zip(self.labels, self._calibrations, strict=True):
            groups = calibration.groups
            estimate = groups.estimate
            [values] = estimate.reported_values
            [half_widths] = compute_ci_half_width(estimate.std_errors, estimate.df, level)
            predicted = calibration.intercept + calibration.slope * groups.mean_scores
            columns = {
                "input": self._effects.name,
                "contrast": contrast,
                "outcome": outcome,
                "among": groups.among,
                "group": np.arange(1, len(values) + 1),
                "predicted": np.where(groups.row_counts >= config.MIN_ROWS, predicted, np.nan),
                "effect": values,
                "std_error": estimate.std_errors[0],
                "ci_low": values - half_widths,
                "ci_high": values + half_widths,
                "rows": groups.row_counts.astype(int),
                "heterogeneity_p_value": calibration.p_value,
                "status": format_status(estimate.status)[0],
            }
            tables.append(pd.DataFrame(columns))
        return pd.concat(tables, ignore_index=True)

    @cached_property
    def _calibrations(self) -> list[_Calibration]:
        return [self._calibrate(*cell) for cell in np.ndindex(self._scorer.sample_scores.shape[:2])]

    def _calibrate(self, contrast: int, outcome: int) -> _Calibration:
        scores = self._scorer.sample_scores[contrast, outcome]
        overall = self._estimate_groups(contrast, outcome, None)
        tolerance = _RELATIVE_TOLERANCE * (np.nanmax(np.abs(scores)) + abs(overall.estimate.values.item())) + TINY
        subgroups = _group_by_rank(np.round(scores / tolerance), self._fit.observed.design.row_frequencies)
        groups = overall if len(subgroups.labels) == 1 else self._estimate_groups(contrast, outcome, subgroups)
        slope, p_value = _estimate_slope(groups)
        if self._fit.is_classical:
            slope = 1.0
        intercept = overall.estimate.reported_values.item() - slope * overall.mean_scores.item()
        return _Calibration(intercept, slope, p_value, overall, groups)

    def _estimate_groups(self, contrast: int, outcome: int, subgroups: Subgroups | None) -> _GroupEffects:
        """Estimate the effects among all rows or, if some group lacks overlap, in the overlap population."""
        for among in ("all", "overlap"):
            question = replace(self._question, among=among, by=subgroups)
            estimate, diagnostics = self._effects.estimate_contrast(question, contrast + 1, "difference")
            if has_estimate(estimate.status[outcome]).all():
                break
        setup = self._fit.prepare(question)
        arms = setup.comparison.arms
        scores = self._scorer.sample_scores[contrast, outcome]
        sample_scores = scores[self._fit.cross_fit.sample.rows]
        populations = self._fit.list_populations(setup, [arms[0], arms[contrast + 1]])
        weights = np.array([population.fractions for population in populations]) * ~np.isnan(sample_scores)
        mean_scores = weights @ np.nan_to_num(sample_scores) / (weights.sum(axis=1) + TINY)
        row_counts = self._effects.count_eligible(setup)
        return _GroupEffects(among, _select_outcome(estimate, outcome), mean_scores, row_counts, diagnostics)


def _group_by_rank(scores: NDArray, frequencies: NDArray) -> Subgroups:
    """Return the fifths of `scores`, the lowest first. Tied rows stay together, so there can be fewer groups."""
    is_defined = ~np.isnan(scores)
    _, value_codes = np.unique(scores[is_defined], return_inverse=True)
    counts = np.bincount(value_codes, frequencies[is_defined])
    midranks = (np.cumsum(counts) - counts / 2) / counts.sum()
    fifths, group_codes = np.unique((_GROUP_COUNT * midranks).astype(np.intp), return_inverse=True)
    codes = np.full(len(scores), -1, np.int8)
    codes[is_defined] = group_codes[value_codes]
    return Subgroups(tuple(str(number) for number in range(1, len(fifths) + 1)), codes)


def _estimate_slope(groups: _GroupEffects) -> tuple[float, float]:
    """Return the shrunken slope of the groups' effects on their mean scores, and its one-sided p-value."""
    estimate = groups.estimate
    [is_testable] = has_test(estimate.status)
    if is_testable.sum() < 2:
        return 0.0, np.nan
    precisions = is_testable / (estimate.model_covariance[0].diagonal() + TINY)
    precisions /= precisions.sum()
    deviations = groups.mean_scores - precisions @ groups.mean_scores
    contrast = precisions * deviations / (precisions @ np.square(deviations) + TINY)
    trend = estimate.apply_contrasts(contrast[np.newaxis]).inflate(np.array([_VARIANCE_FACTOR]))
    z_score = trend.z_scores.item()
    # The positive-part James-Stein factor, which is 0 for a slope of less than one standard error.
    shrinkage = 1 - 1 / max(z_score, 1) ** 2
    return min(shrinkage * trend.values.item(), _MAX_SLOPE), float(stdtr(trend.df.item(), -z_score))


def _select_outcome(estimate: Estimate, outcome: int) -> Estimate:
    names = ("values", "covariance", "model_covariance", "df", "variance_df", "status")
    return replace(estimate, **{name: getattr(estimate, name)[[outcome]] for name in names})
