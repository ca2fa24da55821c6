"""A treatment that is a step function of time within each unit, as in a difference in differences.

Units and periods then determine the treatment, so its effect is identified only if theirs add up. Products and the
networks would absorb it, and must not be adjusted for. If units adopt at different times, a regression would also use
treated rows as controls (Goodman-Bacon, 2021), so `staggered` estimates the effect.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from potentia.data.design import renumber_labels
from potentia.diagnostics.phrases import quote_text
from potentia.errors import InputError
from potentia.inference import config
from potentia.inference.adjustment.basis import Block
from potentia.inference.cross_fit import CrossFit
from potentia.inference.linear_algebra import standardize_terms
from potentia.inference.terms.base import InputTerms

# Units and periods are sought among the fixed effects, and among this many inputs that correlate with the treatment.
_MAX_CORRELATED_INPUTS = 4
# A step function of two inputs has at least about this correlation with one of them.
_MIN_CORRELATION = 0.1
_SCREENING_ROWS = 1000


@dataclass(frozen=True)
class Adoption:
    """Each row's unit and period, as consecutive labels. Within a unit, the treated rows have the later periods."""

    unit_column: int
    period_column: int
    units: NDArray[np.integer]
    periods: NDArray[np.integer]
    is_treated: NDArray[np.bool_]

    @property
    def start_periods(self) -> NDArray[np.intp]:
        """Each unit's first treated period, or the number of periods if it has none."""
        starts = np.full(self.units.max() + 1, self.periods.max() + 1)
        np.minimum.at(starts, self.units[self.is_treated], self.periods[self.is_treated])
        return starts

    @property
    def is_compared(self) -> NDArray[np.bool_]:
        """The treated rows whose unit and whose period both have untreated rows."""
        has_untreated_unit = np.bincount(self.units, ~self.is_treated) > 0
        has_untreated_period = np.bincount(self.periods, ~self.is_treated) > 0
        return self.is_treated & has_untreated_unit[self.units] & has_untreated_period[self.periods]

    @property
    def is_staggered(self) -> bool:
        """Whether this is a panel in which units adopt in different periods, and treated rows have controls."""
        is_panel = 2 * (self.periods.max() + 1) <= len(np.unique(self.units * np.int64(len(self.units)) + self.periods))
        switches = np.bincount(self.units, ~self.is_treated) * np.bincount(self.units, self.is_treated) > 0
        return bool(is_panel and len(np.unique(self.start_periods[switches])) > 1 and self.is_compared.any())


class AdoptionFinder:
    def __init__(self, cross_fit: CrossFit) -> None:
        self._sample = sample = cross_fit.sample
        self._inputs = cross_fit.inputs
        linear = cross_fit.basis.get_block(Block.LINEAR)
        self._rows = sample.draw_positions(_SCREENING_ROWS)
        self._standardized = standardize_terms(cross_fit.basis.linear_terms[:, self._rows])
        self._get_codes = cache(self._compute_codes)
        self._get_times = cache(self._compute_times)
        self._owners = linear.columns[:, 0]
        absorbed = cross_fit.basis.absorbed
        self._fixed_effects = {*sample.source.fixed_effects}
        self._fixed_effects |= {
            index for index in absorbed if (absorbed[index] >= 0).mean() > config.MIN_ABSORBED_FRACTION
        }

    def find(self, terms: InputTerms) -> Adoption | None:
        """Return the structure of a two-valued input that is a step function, or None.

        Raise `InputError` if its adoption is staggered and some of its values are missing.
        """
        level_count = terms.code_count - (terms.missing_term is not None)
        if terms.has_slope or level_count != 2 or terms.index not in self._owners:
            return None
        codes = terms.assign_codes(self._sample.get_observed(terms.index))
        is_observed = codes < level_count
        adoption = self._search_step_function(terms, codes != terms.column.reference, is_observed)
        if terms.missing_term is None:
            return adoption
        if adoption is not None and adoption.is_staggered:
            raise InputError(
                f"Units adopt {quote_text(terms.column.name)} at different times, and it has missing values. Its "
                "effect needs every row's treatment. Fill it in from each unit's adoption date, or drop those rows."
            )
        return None

    def _search_step_function(
        self, terms: InputTerms, is_other_level: NDArray, is_observed: NDArray
    ) -> Adoption | None:
        candidates = [*sorted(self._fixed_effects), *self._list_correlated_inputs(terms)]
        columns = self._sample.source.schema.columns
        unit_columns = [index for index in candidates if columns[index].levels or not columns[index].is_used]
        for unit_column in unit_columns:
            for period_column in candidates:
                if period_column != unit_column:
                    adoption = self._match_step_function(unit_column, period_column, is_other_level, is_observed)
                    if adoption is not None:
                        return adoption
        return None

    def _list_correlated_inputs(self, terms: InputTerms) -> list[int]:
        treatment = self._standardized[self._owners == terms.index][0]
        correlations = np.abs(self._standardized @ treatment) / len(treatment)
        order = np.argsort(-correlations)[: np.count_nonzero(correlations > _MIN_CORRELATION)]
        columns = [index for index in dict.fromkeys(self._owners[order].tolist()) if index != terms.index]
        return [index for index in columns if index not in self._fixed_effects][:_MAX_CORRELATED_INPUTS]

    def _match_step_function(
        self, unit_column: int, period_column: int, is_other_level: NDArray, is_observed: NDArray
    ) -> Adoption | None:
        units = self._get_codes(unit_column)
        times = self._get_times(period_column)
        if np.isnan(times.sum()):
            return None
        # Most candidates fail on a few rows already.
        rows = np.arange(len(units))[self._rows]
        rows = rows[is_observed[rows]]
        if not _is_constant_in_cells(units[rows], times[rows], is_other_level[rows]):
            return None
        units, times, is_other_level = units[is_observed], times[is_observed], is_other_level[is_observed]
        for is_treated, order in _list_orientations(is_other_level, times):
            if _is_step_function(units, order, is_treated) and _is_unlikely_by_chance(units, is_treated):
                return Adoption(unit_column, period_column, units, np.unique(order, return_inverse=True)[1], is_treated)
        return None

    def _compute_codes(self, column: int) -> NDArray[np.integer]:
        if self._sample.source.schema.columns[column].is_numeric:
            return renumber_labels(self._inputs[column].assign_codes(self._sample.get_completed(column)))
        return self._sample.get_unpooled_codes(column)

    def _compute_times(self, column: int) -> NDArray:
        """Return a number's values, or a category's integer codes."""
        if self._sample.source.schema.columns[column].is_numeric:
            return self._sample.get_completed(column)
        return self._sample.get_unpooled_codes(column)


def _list_orientations(is_other_level: NDArray, times: NDArray) -> list[tuple[NDArray, NDArray]]:
    """Return either level as the treated one, with the order of time. A category's order is unknown."""
    orders = [times]
    if times.dtype.kind != "f":
        # The treated fraction never falls over time, so it orders the periods.
        fractions = np.bincount(times, is_other_level) / np.maximum(np.bincount(times), 1)
        ranks = np.argsort(np.argsort(fractions, kind="stable"))
        orders = [times.astype(float), ranks[times].astype(float)]
    return [
        (is_other_level, orders[0]),
        (~is_other_level, orders[0]),
        *((is_other_level, order) for order in orders[1:]),
    ]


def _is_constant_in_cells(units: NDArray, times: NDArray, is_treated: NDArray) -> bool:
    """Return whether no treated row shares both its unit and its time with an untreated one."""
    cells = units + 1j * times
    return set(cells[is_treated].tolist()).isdisjoint(cells[~is_treated].tolist())


def _is_step_function(units: NDArray, times: NDArray, is_treated: NDArray) -> bool:
    last_untreated = np.full(units.max() + 1, -np.inf)
    np.maximum.at(last_untreated, units[~is_treated], times[~is_treated])
    return bool((times[is_treated] > last_untreated[units[is_treated]]).all())


def _is_unlikely_by_chance(units: NDArray, is_treated: NDArray) -> bool:
    """Return whether a random order of each unit's rows would rarely put its treated rows last."""
    sizes = np.bincount(units)
    treated_counts = np.bincount(units, is_treated)
    log_arrangements = gammaln(sizes + 1) - gammaln(treated_counts + 1) - gammaln(sizes - treated_counts + 1)
    return bool(log_arrangements.sum() > -np.log(config.ADOPTION_LEVEL))
