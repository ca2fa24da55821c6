"""Uncalibrated predictions of each row's effect, from the ensemble's members or from the classical model."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from potentia.inference.sample import InferenceSample
from potentia.inference.treatment.arms import Comparison
from potentia.inference.treatment.treatment_fit import TreatmentFit

#: One array for each column of the schema.
type Columns = Sequence[NDArray]
#: Maps columns to a prediction. It has shape (n_rows, n_outputs) if it is raw, and else (n_outcomes, n_rows).
type Predict = Callable[[Columns], NDArray[np.float64]]


class Member(NamedTuple):
    """One network of the ensemble. A test can use the true function."""

    predict_raw: Predict
    #: A mask of the sample's rows on which it was not trained.
    is_held_out: NDArray[np.bool_]


class EffectScorer:
    """Scores have shape (n_contrasts, n_outcomes, n_rows). They use observed inputs, since imputed ones use outcomes.

    A member's score is its predicted effect less its mean over the rows that it held out. That removes the differences
    between members that prune a weak treatment and those that keep it, and each fold's negative correlation with the
    mean effect of the other folds.
    """

    def __init__(self, fit: TreatmentFit, comparison: Comparison, members: Sequence[Member]) -> None:
        self._fit = fit
        self._comparison = comparison
        self._members = [member for member in members if member.is_held_out.any()]
        self._member_means: list[NDArray[np.float64]] = []
        columns = fit.observed.source.columns
        #: The scores of the table's own rows. Those of the networks are out of fold.
        self.sample_scores = self._score_out_of_fold(columns) if not fit.is_classical else self.score_rows(columns)

    def score_rows(self, columns: Columns) -> NDArray[np.float64]:
        """Return the scores of new rows, from all members."""
        if self._fit.is_classical:
            return self._mask_undefined(self._compute_differences(self._predict_classical, columns), columns)
        total = sum(
            self._score_with_member(member, columns) - mean
            for member, mean in zip(self._members, self._member_means, strict=True)
        )
        return self._mask_undefined(np.asarray(total) / len(self._members), columns)

    def _score_out_of_fold(self, columns: Columns) -> NDArray[np.float64]:
        outcome_count = len(self._fit.effects.scale.outcomes)
        totals = np.zeros((len(self._comparison.contrast_labels), outcome_count, len(self._fit.observed)))
        member_counts = np.zeros(len(self._fit.observed))
        for member in self._members:
            rows = np.flatnonzero(member.is_held_out)
            differences = self._score_with_member(member, [values[rows] for values in columns])
            mean = differences.mean(axis=-1, keepdims=True)
            self._member_means.append(mean)
            totals[..., rows] += differences - mean
            member_counts[rows] += 1
        # A row that no member held out has the score 0, which stands for the average effect.
        return self._mask_undefined(totals / np.maximum(member_counts, 1), columns)

    def _score_with_member(self, member: Member, columns: Columns) -> NDArray[np.float64]:
        scale = self._fit.effects.scale
        family = self._fit.observed.family
        return self._compute_differences(lambda changed: scale.convert(family, member.predict_raw(changed)), columns)

    def _predict_classical(self, columns: Columns) -> NDArray[np.float64]:
        """Predict with the fixed effects, and the terms of missing numbers, at their means."""
        scale = self._fit.effects.scale
        model = scale.model
        weights = model.sample.weights
        row_count = len(columns[0])
        sample = InferenceSample(model.sample.source, slice(None), model.sample.design, tuple(columns))
        index_change = np.zeros((len(model.fit.coefficients), row_count))
        for column, term_slice in model.linear_slices.items():
            terms = model.model_terms.inputs[column].evaluate_linear(sample.get_completed(column))
            means = np.average(model.terms[term_slice], axis=1, weights=weights)
            index_change += model.fit.coefficients[:, term_slice] @ np.nan_to_num(terms - means[:, np.newaxis])
        mean_prediction = np.average(model.raw_prediction, axis=0, weights=weights)
        return scale.transform(mean_prediction + model.likelihood.expand_index(index_change))

    def _compute_differences(self, predict: Predict, columns: Columns) -> NDArray[np.float64]:
        index = self._fit.terms.index
        reference, *others = (
            predict([*columns[:index], values, *columns[index + 1 :]])
            for values in self._list_arm_values(columns[index])
        )
        return np.array(others) - reference

    def _list_arm_values(self, observed: NDArray) -> list[NDArray]:
        """A step that would leave the treatment's range is replaced by the last step within it."""
        comparison = self._comparison
        if not comparison.is_step:
            dtype = np.float64 if self._fit.terms.column.is_numeric else observed.dtype
            return [np.full(len(observed), arm.value, dtype) for arm in comparison.arms]
        start = np.fmin(observed.astype(np.float64), comparison.max_value - comparison.step)
        return [start, start + comparison.step]

    def _mask_undefined(self, scores: NDArray, columns: Columns) -> NDArray[np.float64]:
        """A missing or isolated value cannot be moved by a step."""
        terms = self._fit.terms
        if self._comparison.is_step:
            scores[..., terms.assign_codes(columns[terms.index]) != 0] = np.nan
        return scores
