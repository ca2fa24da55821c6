"""The subgroups in which a treatment's effect is estimated."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from potentia.data import privacy
from potentia.diagnostics.phrases import format_range_labels, quote_text
from potentia.diagnostics.records import Diagnostic, make_warning
from potentia.errors import InputError
from potentia.inference import config
from potentia.inference.sample import InferenceSample
from potentia.inference.terms.base import InputTerms
from potentia.inference.terms.categorical import format_level
from potentia.inference.terms.numeric import NumericTerms

# A numeric input with more distinct values is cut at its quartiles.
_MAX_SEPARATE_VALUES = 6
_QUARTILES = (0.25, 0.5, 0.75)
_MAX_SUBGROUPS = 30
_MIN_SUBGROUP_SIZE = 2 * config.MIN_ROWS


@dataclass(frozen=True, eq=False)
class Subgroups:
    labels: tuple[str, ...]
    #: For every row of the table, the index of its subgroup, or -1 if that is too small.
    codes: NDArray[np.integer]
    diagnostics: tuple[Diagnostic, ...] = ()

    def get_members(self, sample: InferenceSample) -> NDArray[np.bool_]:
        """Return a mask of shape (n_subgroups, n_rows)."""
        return self.codes[sample.rows] == np.arange(len(self.labels))[:, np.newaxis]

    def sum_values(self, values: NDArray) -> NDArray[np.float64]:
        """Return each subgroup's total of `values`, which has an entry for every row of the table."""
        return np.bincount(self.codes + 1, values, len(self.labels) + 1)[1:].astype(np.float64)


def build_subgroups(all_rows: InferenceSample, terms: InputTerms | None) -> Subgroups:
    """Return one subgroup for each level or range of an input, or a single one for None."""
    if terms is None:
        return Subgroups(("all",), np.zeros(len(all_rows), np.int8))
    name = terms.column.name
    values = all_rows.get_observed(terms.index)
    frequencies = all_rows.design.row_frequencies
    if isinstance(terms, NumericTerms):
        codes, labels = _cut_values(terms, values, frequencies)
    else:
        codes = terms.assign_codes(values)
        labels = [format_level(terms.column, level) for level in range(terms.code_count)]

    sizes = np.bincount(codes, frequencies)
    large = np.flatnonzero(sizes >= _MIN_SUBGROUP_SIZE)
    remedy = "Merge them into broader groups and fit again, or choose another column."
    if len(large) > _MAX_SUBGROUPS:
        raise InputError(
            f"{quote_text(name)} has {len(large):,} subgroups, and the limit is {_MAX_SUBGROUPS}. {remedy}"
        )
    if len(large) < 2:
        raise InputError(f"{quote_text(name)} has no two subgroups of {_MIN_SUBGROUP_SIZE} rows or more. {remedy}")
    diagnostics = []
    if small_labels := dict.fromkeys(
        labels[code] for code in np.flatnonzero((sizes > 0) & (sizes < _MIN_SUBGROUP_SIZE))
    ):
        diagnostics.append(make_warning("small_subgroups", name, groups=tuple(small_labels), least=_MIN_SUBGROUP_SIZE))
    subgroup_by_code = np.full(len(sizes), -1, np.int8)
    subgroup_by_code[large] = np.arange(len(large))
    return Subgroups(tuple(labels[code] for code in large), subgroup_by_code[codes], tuple(diagnostics))


def _cut_values(terms: NumericTerms, values: NDArray, frequencies: NDArray) -> tuple[NDArray[np.intp], list[str]]:
    is_observed = ~np.isnan(values)
    edges = np.unique(values[is_observed])
    ordered = privacy.sort_observations(values, frequencies)
    if len(edges) <= _MAX_SEPARATE_VALUES:
        labels = [terms.format_value(value) if privacy.is_shared(ordered, value) else "(other)" for value in edges]
    else:
        cuts = np.unique(
            np.quantile(values[is_observed], _QUARTILES, weights=frequencies[is_observed], method="inverted_cdf")
        )
        cuts = cuts[cuts < edges[-1]] if cuts[0] < edges[-1] else edges[-2:-1]
        # Where the maximum is shared, its rows must not attract the last cut.
        cuts = privacy.round_locations(ordered[ordered < edges[-1]], cuts)
        edges = np.unique(cuts if np.any(edges % 1) else np.floor(cuts))
        is_date = terms.column.kind == "date"
        labels = format_range_labels(
            [terms.format_value(cut) if is_date or cut % 1 == 0 else f"{cut:.6g}" for cut in edges]
        )
    return np.where(is_observed, np.searchsorted(edges, values), len(labels)), [*labels, "missing"]
