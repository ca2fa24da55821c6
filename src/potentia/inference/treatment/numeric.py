"""A treatment with a slope, which is compared at given values or moved by a step."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtr

from potentia.data.column_data import format_label
from potentia.diagnostics.phrases import quote_text
from potentia.errors import InputError, require_number
from potentia.families.base import compute_bounded_exp
from potentia.inference import config
from potentia.inference.cross_fit import CrossFit
from potentia.inference.findings import describe_step
from potentia.inference.linear_algebra import RIDGE
from potentia.inference.terms.numeric import NumericTerms
from potentia.inference.treatment.arms import Arm, Comparison, PropensityGroups, Treatment, require_distinct_values
from potentia.inference.treatment.propensity import find_confounders

# A compared value gets an indicator from this many observations.
_MIN_POINT_MASS = 2 * config.ROWS_PER_MODIFIER
# A step must leave this fraction of the rows within the range.
_MIN_ELIGIBLE_FRACTION = 0.1


class NumericTreatment(Treatment):
    terms: NumericTerms

    def __init__(self, cross_fit: CrossFit, terms: NumericTerms) -> None:
        self.terms = terms
        self._sample = cross_fit.sample
        self._values = cross_fit.sample.get_observed(terms.index)
        self._is_regular = self._find_regular(self._values)
        self._slope = terms.evaluate(self._values, 1)
        self.confounders = find_confounders(cross_fit, terms.index, self._slope, is_binary=False)
        # The slope term is 0 in the rows that are not regular, which dilutes its prediction.
        self._expected = self.confounders.predictions[0] / self._is_regular.mean()

    @property
    def leading_count(self) -> int:
        return 1

    def build_comparison(self, values: Any, step: float | None) -> Comparison:
        if values is not None and step is not None:
            raise InputError("Give either values or a step, not both.")
        if values is None:
            return self._build_step(self.terms.contrasts[0].shift if step is None else step)
        points = [self._parse_value(value) for value in require_distinct_values(values)]
        arms = [
            self._build_arm(self.terms.format_value(point), np.full(len(self._values), point), point)
            for point in points
        ]
        frequencies = self._sample.design.row_frequencies
        point_masses = [
            point for point, arm in zip(points, arms, strict=True) if frequencies @ arm.members >= _MIN_POINT_MASS
        ]
        labels = [f"{arm.label} vs {arms[0].label}" for arm in arms[1:]]
        return Comparison(arms, labels, self._find_regular, point_masses=tuple(point_masses))

    def compute_controls(self) -> NDArray[np.float64]:
        return np.vstack([np.square(self._expected), self.confounders.products])

    def compute_residuals(self) -> NDArray[np.float64]:
        return self._slope - self.confounders.predictions

    def evaluate_further_terms(self, values: NDArray, comparison: Comparison) -> NDArray[np.float64]:
        terms = self.terms.evaluate(values)
        # A third of the rows stands for the smaller arm.
        modifiers = self.list_modifiers(self._expected, self._sample.effective_row_count / 3 / config.ROWS_PER_MODIFIER)
        return np.vstack([terms[1:], terms[0] * modifiers, values == np.reshape(comparison.point_masses, (-1, 1))])

    def group_by_propensity(self) -> PropensityGroups:
        """Return the rows below and above the mean, and each row's probability of lying above it."""
        is_above = self._values > self.terms.mean
        spread = self.compute_residuals()[0, self._is_regular].std() + RIDGE
        members = [self._is_regular & ~is_above, self._is_regular & is_above]
        return PropensityGroups(["below its mean", "above its mean"], members, ndtr(self._expected / spread))

    def _find_regular(self, observed: NDArray) -> NDArray[np.bool_]:
        return self.terms.assign_codes(observed) == 0

    def _build_step(self, step: float) -> Comparison:
        require_number("step", step, above=0)

        def find_eligible(observed: NDArray) -> NDArray[np.bool_]:
            return self._find_regular(observed) & (observed + step <= self.terms.grid.values[-1])

        if find_eligible(self._values).sum() < _MIN_ELIGIBLE_FRACTION * self._is_regular.sum():
            raise InputError(
                f"step={step:g} moves over {1 - _MIN_ELIGIBLE_FRACTION:.0%} of the values of "
                f"{quote_text(self.terms.column.name)} out of range. Choose a smaller step."
            )
        label = describe_step(step, self.terms.column.kind)
        arms = [
            self._build_arm("as observed", self._values, None),
            self._build_arm(f"plus {label.removeprefix('per ')}", self._values + step, None),
        ]
        return Comparison(arms, [label], find_eligible, step, self.terms.grid.values[-1])

    def _parse_value(self, value: Any) -> float:
        terms = self.terms
        try:
            if terms.column.kind == "date":
                point = pd.Timestamp(value).timestamp() / pd.Timedelta(days=1).total_seconds()
            else:
                point = float(value)
        except TypeError, ValueError:
            point = np.nan
        if not terms.grid.values[0] <= point <= terms.grid.values[-1]:
            rounded_values = terms.grid.rounded_values
            raise InputError(
                f"{quote_text(format_label(value))} is outside the data. Choose values of "
                f"{quote_text(terms.column.name)} from {terms.format_value(rounded_values.min())} to "
                f"{terms.format_value(rounded_values.max())}."
            )
        return point

    def _build_arm(self, label: str, values: NDArray, value: float | None) -> Arm:
        """A value's density is normal around what the other inputs predict. Rows that are not regular keep theirs."""
        terms = self.terms
        values = np.where(self._is_regular, values, self._values)
        observed_residuals = np.sort((self._slope[0] - self._expected)[self._is_regular])
        residuals = np.where(self._is_regular, (values - terms.mean) / terms.spread - self._expected, 0)
        spread = observed_residuals.std() + RIDGE
        outer_rank = min(config.MIN_ROWS, len(observed_residuals)) - 1
        low = min(observed_residuals[outer_rank], -config.MAX_Z_SCORE * spread)
        high = max(observed_residuals[-1 - outer_rank], config.MAX_Z_SCORE * spread)
        is_observed = values == self._values
        lacks_overlap = ((residuals < low) | (residuals > high) | self._is_in_gap(values)) & ~is_observed
        density = compute_bounded_exp(-np.square(residuals / spread) / 2)
        return Arm(label, values, value, is_observed & self._is_regular, density, lacks_overlap)

    def _is_in_gap(self, values: NDArray) -> NDArray[np.bool_]:
        """Return whether each value lies well inside an empty stretch that is wider than the input's spread."""
        distinct = np.unique(self._values[self._is_regular])
        is_wide = np.diff(distinct) > self.terms.spread
        margin = self.terms.spread / 4
        edges = np.column_stack([distinct[:-1][is_wide] + margin, distinct[1:][is_wide] - margin]).ravel()
        return np.searchsorted(edges, values) % 2 == 1
