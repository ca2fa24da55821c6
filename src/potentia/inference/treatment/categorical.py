"""A treatment with levels."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from potentia.data.column_data import format_label
from potentia.diagnostics.phrases import format_list, quote_text
from potentia.errors import InputError
from potentia.inference import config
from potentia.inference.cross_fit import CrossFit
from potentia.inference.terms.categorical import CategoricalTerms
from potentia.inference.treatment.arms import Arm, Comparison, PropensityGroups, Treatment, require_distinct_values
from potentia.inference.treatment.propensity import find_confounders

_MAX_FURTHER_TERMS = 200
_MAX_LOG_ODDS = 14


class CategoricalTreatment(Treatment):
    terms: CategoricalTerms

    def __init__(self, cross_fit: CrossFit, terms: CategoricalTerms) -> None:
        if not terms.main_count:
            raise InputError(
                f"Cannot estimate a cluster-robust variance for {quote_text(terms.column.name)}: each level lies in "
                "one group of `groups`, or is one small set. Choose another input."
            )
        self.terms = terms
        self._design = cross_fit.sample.design
        observed = cross_fit.sample.get_observed(terms.index)
        self._codes = terms.assign_codes(observed)
        self._indicators = terms.evaluate(observed)
        self._levels = [terms.reference, *terms.term_levels.tolist()]
        self.confounders = find_confounders(cross_fit, terms.index, self._indicators, is_binary=True)

    @property
    def leading_count(self) -> int:
        return self.terms.main_count

    def build_comparison(self, values: Any, step: float | None) -> Comparison:
        terms = self.terms
        name = quote_text(terms.column.name)
        if step is not None:
            raise InputError(f"{name} has levels, so it takes no step. Choose two of them with values.")
        level_by_label = {
            terms.labels[level]: level for level in sorted(self._levels) if terms.counts[level] >= config.MIN_ROWS
        }
        if values is None:
            others = [
                level
                for level in level_by_label.values()
                if level < len(terms.column.levels) and level != terms.reference
            ]
            levels = [terms.reference, *others]
        else:
            levels = [self._find_level(value, level_by_label) for value in require_distinct_values(values)]
        if len(levels) < 2 or terms.counts[levels[0]] < config.MIN_ROWS:
            raise InputError(f"{name} lacks two levels with {config.MIN_ROWS} rows each. Ask about another input.")
        arms = [self._build_arm(level) for level in levels]
        labels = [f"{arm.label} vs {arms[0].label}" for arm in arms[1:]]
        return Comparison(arms, labels, lambda observed: np.isin(terms.assign_codes(observed), self._levels))

    def compute_controls(self) -> NDArray[np.float64]:
        return np.vstack([self._log_odds, self._propensities[1:], self.confounders.products])

    def compute_residuals(self) -> NDArray[np.float64]:
        return self._indicators - self._propensities[1:]

    def evaluate_further_terms(self, values: NDArray, comparison: Comparison) -> NDArray[np.float64]:
        indicators = self.terms.evaluate(values)
        return np.vstack(
            [indicator * modifiers for indicator, modifiers in zip(indicators, self._modifiers, strict=True)]
        )

    def group_by_propensity(self) -> PropensityGroups:
        """The propensity is that of any level other than the reference."""
        arms = self.build_comparison(None, None).arms
        return PropensityGroups([arm.label for arm in arms], [arm.members for arm in arms], 1 - self._propensities[0])

    @cached_property
    def _propensities(self) -> NDArray[np.float64]:
        """Of the reference, and then of each level that has a term. Each is modeled against all other levels."""
        others = expit(np.clip(self.confounders.predictions, -_MAX_LOG_ODDS, _MAX_LOG_ODDS))
        reference = np.prod(1 - others, axis=0)
        if len(others) > 1:
            reference *= np.mean(self._codes == self.terms.reference) / np.prod(1 - others.mean(axis=1))
        return softmax(np.log(np.vstack([reference, others])), axis=0)

    @property
    def _log_odds(self) -> NDArray[np.float64]:
        return np.log(self._propensities[1:] / self._propensities[0])

    @cached_property
    def _modifiers(self) -> list[NDArray[np.float64]]:
        """For each level, as many modifiers as the smaller of its two arms supports."""
        terms = self.terms
        counts = terms.counts
        if self._design.is_constant_within_groups(self._indicators):
            counts = counts * self._design.cluster_count / self._design.observation_count
        modifiers = []
        for level, log_odds in zip(terms.term_levels, self._log_odds, strict=True):
            count = min(
                counts[[level, terms.reference]].min() / config.ROWS_PER_MODIFIER, _MAX_FURTHER_TERMS / terms.main_count
            )
            modifiers.append(self.list_modifiers(log_odds - log_odds.mean(), count))
        return modifiers

    def _find_level(self, value: Any, level_by_label: dict[str, int]) -> int:
        labels = [format_label(value)]
        if isinstance(value, bool | np.bool_):
            labels.append(format_label(int(value)))
        for label in labels:
            if label in level_by_label:
                return level_by_label[label]
        raise InputError(
            f"{quote_text(self.terms.column.name)} has no level {quote_text(labels[0])} with enough rows to compare. "
            f"Choose from {format_list(level_by_label, 12)}."
        )

    def _build_arm(self, level: int) -> Arm:
        members = self._codes == level
        propensity = self._propensities[self._levels.index(level)]
        lowest_supported = np.sort(propensity[members])[: config.MIN_ROWS][-1]
        lacks_overlap = propensity < min(config.MIN_OVERLAP_PROPENSITY * members.mean(), lowest_supported)
        value = self.terms.level_values[level]
        return Arm(self.terms.labels[level], np.full(len(members), value), value, members, propensity, lacks_overlap)
