"""The terms of a category, or of a numeric input with two values: an indicator for each level but the reference."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from potentia.data.design import renumber_labels
from potentia.data.schema import Column
from potentia.inference import config
from potentia.inference.sample import InferenceSample
from potentia.inference.terms.base import Bins, InputTerms, Points, Replacement, Scenarios

#: The networks give this code what the average level adds.
UNKNOWN_LEVEL = -1
# The networks are evaluated once per replacement, so only this many levels get one of their own.
_MAX_REPLACED_LEVELS = 2
_MAX_FACTORS = 3
_MAX_REPRESENTATIVE_LEVELS = 5


@dataclass(frozen=True, kw_only=True)
class CategoricalTerms(InputTerms):
    """Levels without a term, other than the reference, are absorbed as fixed effects."""

    #: Each level as the column holds it: a code, or the lower value, the higher value and NaN.
    level_values: NDArray
    #: Each level's fraction of the total weight.
    weight_fractions: NDArray[np.float64]
    #: The levels of the main terms, the most frequent first.
    term_levels: NDArray[np.intp]
    #: The levels of the linear terms. They lack the missing level if the input is imputed.
    linear_levels: NDArray[np.intp]

    @property
    def reference(self) -> int:
        return self.column.reference

    @property
    def main_count(self) -> int:
        return len(self.term_levels)

    @property
    def linear_count(self) -> int:
        return len(self.linear_levels)

    @property
    def code_count(self) -> int:
        return len(self.level_values)

    @property
    def has_slope(self) -> bool:
        return False

    @property
    def missing_term(self) -> int | None:
        if not self.column.missing_count:
            return None
        return find_index(self.term_levels, self.code_count - 1)

    @property
    def labels(self) -> NDArray[np.object_]:
        return np.array([format_level(self.column, level) for level in range(self.code_count)], object)

    @property
    def hidden_levels(self) -> NDArray[np.intp]:
        is_high_cardinality = self.code_count > config.MAX_LEVEL_TERMS
        return np.flatnonzero(is_high_cardinality & (self.counts < config.MIN_VISIBLE_LEVEL_SIZE))

    def assign_codes(self, values: NDArray) -> NDArray[np.intp]:
        return assign_level_codes(self.column, values)

    def evaluate(self, values: NDArray, count: int | None = None) -> NDArray[np.float64]:
        return self._evaluate_indicators(values, self.term_levels[:count])

    def evaluate_linear(self, completed: NDArray) -> NDArray[np.float64]:
        return self._evaluate_indicators(completed, self.linear_levels)

    def evaluate_additive(self, observed: NDArray, completed: NDArray, nonlinear_count: int) -> NDArray[np.float64]:
        return self._evaluate_indicators(observed, np.setdiff1d(self.term_levels, self.linear_levels))

    def evaluate_factors(self, observed: NDArray, completed: NDArray) -> NDArray[np.float64]:
        levels = self.linear_levels[:_MAX_FACTORS]
        return self._evaluate_indicators(completed, levels) - self.weight_fractions[levels, np.newaxis]

    def draw_smooth_steps(
        self, observed: NDArray, completed: NDArray, generator: np.random.Generator, count: int
    ) -> NDArray[np.float32]:
        heights = np.zeros((count, self.code_count), np.float32)
        heights[:, [self.reference, *self.term_levels]] = generator.uniform(-1, 1, (1 + self.main_count, count)).T
        return heights.take(self.assign_codes(completed), axis=1)

    def build_marginal_scenarios(self, completed: NDArray) -> Scenarios:
        """The first scenario gives every row the reference level, and each other one a level with a term."""
        levels = np.eye(1 + self.linear_count)
        return Scenarios(-self.evaluate_linear(completed), levels[:, 1:], levels[1:] - levels[0])

    def build_instruments(self, terms: NDArray, residuals: NDArray) -> NDArray[np.float64] | None:
        """Compare each level with the reference alone, weighted toward the rows that could have had either.

        A regression on all indicators mixes in the other levels' effects (Goldsmith-Pinkham, Hull and Kolesár, 2024).
        """
        if not 2 <= self.main_count < config.MAX_FEW_LEVELS:
            return None
        fitted = terms - residuals
        floors = config.MIN_RELATIVE_PROPENSITY * self.weight_fractions
        level_propensities = np.maximum(fitted, floors[self.term_levels, np.newaxis])
        reference_propensity = np.maximum(1 - fitted.sum(axis=0), floors[self.reference])
        pairwise_propensities = level_propensities / (level_propensities + reference_propensity)
        is_reference = 1 - terms.sum(axis=0)
        return terms - pairwise_propensities * (terms + is_reference)

    def build_replacements(self, fitted: NDArray, residuals: NDArray) -> list[Replacement]:
        """Return the reference and the most frequent levels with their propensities, and the average of the rest."""
        separate_count = self.main_count if self.main_count <= _MAX_REPLACED_LEVELS else 1
        values = self.level_values[[self.reference, *self.term_levels[:separate_count]]].tolist()
        probabilities = [1 - fitted.sum(axis=0), *fitted[:separate_count]]
        if separate_count < self.main_count:
            values.append(UNKNOWN_LEVEL)
            probabilities.append(fitted[separate_count:].sum(axis=0))
        row_count = fitted.shape[1]
        return [
            Replacement(np.full(row_count, value), probability)
            for value, probability in zip(values, probabilities, strict=True)
        ]

    def compute_center(self, fitted: NDArray) -> NDArray:
        if not self.column.is_numeric:
            return np.full(fitted.shape[1], UNKNOWN_LEVEL)
        probability = np.clip(fitted[0], 0, 1)
        reference_value, other_value = self.level_values[[self.reference, 1 - self.reference]]
        return reference_value * (1 - probability) + other_value * probability

    def assign_bins(self, values: NDArray, bin_count: int) -> Bins:
        if self.column.is_numeric:
            levels = np.arange(2)
        else:
            levels = np.sort(np.argsort(-self.counts, kind="stable")[: bin_count + 1])
        bin_by_level = np.full(self.code_count, -1)
        bin_by_level[levels] = np.arange(len(levels))
        points = Points(self.level_values[levels], self.labels[levels])
        return Bins(bin_by_level[self.assign_codes(values)], points, self.level_values[self.reference])

    def choose_points(self, sample: InferenceSample) -> tuple[Points, NDArray[np.float64]]:
        levels = np.array([self.reference, *self.term_levels[self.term_status == 0]])
        levels = np.sort(levels[:_MAX_REPRESENTATIVE_LEVELS])
        if self.get_absorbed_codes(sample) is not None:  # The terms then do not describe the whole sample.
            levels = levels[:0]
        terms = (levels[:, np.newaxis] == self.term_levels) - self.weight_fractions[self.term_levels]
        return Points(self.level_values[levels], self.labels[levels]), terms

    def get_absorbed_codes(self, sample: InferenceSample) -> NDArray[np.int32] | None:
        if self.main_count == self.code_count - 1:
            return None
        is_absorbed = ~np.isin(sample.get_observed(self.index), [self.reference, *self.term_levels])
        if not is_absorbed.any():
            return None
        codes = np.full(len(sample), -1, np.int32)
        codes[is_absorbed] = renumber_labels(sample.get_unpooled_codes(self.index)[is_absorbed])
        return codes

    def _evaluate_indicators(self, values: NDArray, levels: NDArray) -> NDArray[np.float64]:
        return (self.assign_codes(values) == levels[:, np.newaxis]).astype(np.float64)


def assign_level_codes(column: Column, values: NDArray) -> NDArray[np.intp]:
    """Return the levels of a category, or 0, 1 and 2 for a numeric column's lower, higher and missing values."""
    if not column.is_numeric:
        return values
    return np.where(np.isnan(values), 2, values > column.low / 2 + column.high / 2)


def format_level(column: Column, level: int) -> str:
    return column.levels[level] if level < len(column.levels) else "missing"


def find_index(levels: NDArray, level: int) -> int | None:
    """Return the position of `level` in `levels`, or None if it is absent."""
    positions = np.flatnonzero(levels == level)
    return int(positions[0]) if len(positions) else None
