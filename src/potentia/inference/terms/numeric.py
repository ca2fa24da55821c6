"""A numeric input's terms: a slope, an indicator for each isolated range and for missing, and nonlinear terms."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from potentia.data.column_data import format_date_label, format_label
from potentia.inference.sample import InferenceSample
from potentia.inference.terms.base import Bins, InputTerms, Points, Replacement, Scenarios
from potentia.inference.terms.grid import Grid
from potentia.inference.terms.isolated_values import IsolatedRange

# The step of the central difference for an average slope, in standard deviations.
_DIFFERENCE_STEP = 1e-3
# The range of a smooth step's steepness, along a rank from 0 to 1.
_STEEPNESS_RANGE = (1, 4)
# One smooth step in this many treats imputed values as a level.
_MISSING_STEP_INTERVAL = 3
_REPRESENTATIVE_QUANTILES = (0.1, 0.5, 0.9)


@dataclass(frozen=True, kw_only=True)
class NumericTerms(InputTerms):
    """A *regular* value is neither isolated nor missing. The slope and the nonlinear terms are 0 at the others."""

    grid: Grid
    #: The mean and the standard deviation of the regular values.
    mean: float
    spread: float
    #: The root mean square of all values about `mean`, which scales the classical model's slope.
    linear_spread: float
    isolated_ranges: tuple[IsolatedRange, ...]
    has_missing: bool

    @property
    def main_count(self) -> int:
        return 1 + len(self.isolated_ranges) + self.has_missing

    @property
    def linear_count(self) -> int:
        return 1 + (self.has_missing and not self.is_imputed)

    @property
    def nonlinear_count(self) -> int:
        return len(self.grid.nonlinear_terms)

    @property
    def code_count(self) -> int:
        return self.main_count

    @property
    def has_slope(self) -> bool:
        return True

    @property
    def missing_term(self) -> int | None:
        return self.main_count - 1 if self.has_missing else None

    @property
    def is_classical(self) -> bool:
        return not self.isolated_ranges

    @property
    def grid_terms(self) -> NDArray[np.float64]:
        """All terms at each point of the grid, centered over the rows, of shape (n_points, n_terms)."""
        terms = self.evaluate(self.grid.values).T
        return terms - self.counts @ terms / self.counts.sum()

    @property
    def rank_coefficients(self) -> NDArray[np.float64]:
        """The combination of all terms that approximates the rank."""
        root_counts = np.sqrt(self.counts)
        return np.linalg.lstsq(self.grid_terms * root_counts[:, np.newaxis], (self.grid.ranks - 0.5) * root_counts)[0]

    def format_value(self, value: float) -> str:
        return format_date_label(value) if self.column.kind == "date" else format_label(value)

    def assign_codes(self, values: NDArray) -> NDArray[np.intp]:
        codes = np.zeros(len(values), np.intp)
        for code, isolated_range in enumerate(self.isolated_ranges, 1):
            codes[isolated_range.contains(values)] = code
        if self.has_missing:
            codes[np.isnan(values)] = self.main_count - 1
        return codes

    def evaluate(self, values: NDArray, count: int | None = None) -> NDArray[np.float64]:
        count = len(range(self.main_count + self.nonlinear_count)[:count])
        terms = np.zeros((max(count, self.main_count), len(values)))
        terms[0] = (values - self.mean) / self.spread
        if count > self.main_count:
            nonlinear_terms = self.grid.nonlinear_terms[: count - self.main_count]
            terms[self.main_count :] = self.grid.interpolate(nonlinear_terms, values)
        if self.main_count > 1:
            codes = self.assign_codes(values)
            irregular_rows = np.flatnonzero(codes)
            terms[:, irregular_rows] = 0
            terms[codes[irregular_rows], irregular_rows] = 1
        return terms[:count]

    def evaluate_linear(self, completed: NDArray) -> NDArray[np.float64]:
        slope = (completed - self.mean) / self.linear_spread
        if self.linear_count == 1:
            return slope[np.newaxis]
        is_missing = np.isnan(completed)
        return np.array([np.where(is_missing, 0, slope), is_missing])

    def evaluate_additive(self, observed: NDArray, completed: NDArray, nonlinear_count: int) -> NDArray[np.float64]:
        terms = self.evaluate(completed, self.main_count + nonlinear_count)
        parts = []
        if self.isolated_ranges:
            parts.append(terms[: 1 + len(self.isolated_ranges)])
            parts.extend(isolated_range.evaluate_within(completed) for isolated_range in self.isolated_ranges)
        if self.is_imputed:
            parts.append(np.isnan(observed)[np.newaxis])
        return np.vstack([*parts, terms[self.main_count :]])

    def evaluate_factors(self, observed: NDArray, completed: NDArray) -> NDArray[np.float64]:
        factors = self.grid.interpolate(self.grid.blend[np.newaxis], completed)
        factors[:, self.assign_codes(completed) > 0] = 0
        if not self.has_missing:
            return factors
        return np.vstack([factors, np.isnan(observed) - self.column.missing_count / self.column.row_count])

    def compute_ranks(self, values: NDArray) -> NDArray[np.float64]:
        """Return ranks from 0 to 1. A value that is not regular has the rank 0.5."""
        return np.where(self.assign_codes(values) > 0, 0.5, np.interp(values, self.grid.values, self.grid.ranks))

    def draw_smooth_steps(
        self, observed: NDArray, completed: NDArray, generator: np.random.Generator, count: int
    ) -> NDArray[np.float32]:
        centers = np.linspace(0, 1, count + 2)[1:-1, np.newaxis]
        low, high = np.log(_STEEPNESS_RANGE)
        steepness = np.exp(generator.uniform(low, high, (count, 1)))
        steps = self.grid.interpolate(np.tanh(steepness * (self.grid.ranks - centers)).astype(np.float32), completed)
        codes = self.assign_codes(completed)
        for code in range(1, self.main_count):  # Missing and isolated values take part as levels do.
            steps[:, codes == code] = generator.uniform(-1, 1, (count, 1))
        if self.is_imputed:  # Being missing can matter beside the imputed value.
            steps[::_MISSING_STEP_INTERVAL, np.isnan(observed)] = generator.choice([-1, 1])
        return steps

    def build_marginal_scenarios(self, completed: NDArray) -> Scenarios:
        step = _DIFFERENCE_STEP * self.spread / self.linear_spread
        signs = np.vstack([np.eye(self.linear_count), -np.eye(self.linear_count)])
        return Scenarios(np.zeros((self.linear_count, len(completed))), step * signs, signs.T / (2 * step))

    def find_undefined_cells(self, values: NDArray, count: int) -> NDArray[np.bool_] | None:
        if self.main_count == 1:
            return None
        term_indices = np.arange(count)
        needs_value = (term_indices == 0) | (term_indices >= self.main_count)
        return np.outer(needs_value, self.assign_codes(values) > 0)

    def build_replacements(self, fitted: NDArray, residuals: NDArray) -> list[Replacement]:
        """Return two values around the fitted one, at the means of the lower and the upper half of the residuals."""
        middle = residuals.shape[1] // 2
        halves = np.split(np.partition(residuals[0], middle), [middle])
        return [Replacement(self.compute_center(fitted + half.mean()), 0.5) for half in halves]

    def compute_center(self, fitted: NDArray) -> NDArray:
        return np.clip(self.mean + self.spread * fitted[0], self.grid.values[0], self.grid.values[-1])

    def assign_bins(self, values: NDArray, bin_count: int) -> Bins:
        grid = self.grid
        keys = grid.rounded_values if len(grid.values) <= bin_count else np.floor(grid.ranks * bin_count)
        _, bin_by_point = np.unique(keys, return_inverse=True)
        means = np.bincount(bin_by_point, self.counts * grid.rounded_values) / np.bincount(bin_by_point, self.counts)
        codes = np.where(self.assign_codes(values) > 0, -1, bin_by_point[grid.find_nearest(values)])
        return Bins(codes, Points(means, np.full(len(means), "", object)), float(means[len(means) // 2]))

    def choose_points(self, sample: InferenceSample) -> tuple[Points, NDArray[np.float64]]:
        indices = np.searchsorted(np.cumsum(self.counts), np.multiply(_REPRESENTATIVE_QUANTILES, self.counts.sum()))
        values = np.unique(self.grid.rounded_values[indices])
        is_exact = (values % 1 == 0) | (self.column.kind == "date")
        shortened = np.where(is_exact, values, [float(f"{value:.4g}") for value in values])
        labels = np.array([self.format_value(value) for value in shortened], object)
        return Points(values, labels), self.grid.interpolate(self.grid_terms.T, values).T
