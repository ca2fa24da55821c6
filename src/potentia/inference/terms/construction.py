"""Build an input's terms and contrasts from its observed values."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from potentia.data.schema import Column
from potentia.inference import config
from potentia.inference.estimability import Estimability, assess_levels
from potentia.inference.findings import describe_step
from potentia.inference.sample import InferenceSample
from potentia.inference.terms.base import Contrast, InputTerms
from potentia.inference.terms.categorical import CategoricalTerms, assign_level_codes, format_level
from potentia.inference.terms.grid import build_grid
from potentia.inference.terms.isolated_values import IsolatedRange, split_isolated_values
from potentia.inference.terms.numeric import NumericTerms

_CALENDAR_STEPS = np.array([1, 7, 30, 365, 3650])


def build_terms(sample: InferenceSample, index: int, is_imputed: bool = False, is_absorbed: bool = False) -> InputTerms:
    """Return the terms of the column `index`. With `is_absorbed`, no level of a category has a term."""
    if sample.source.schema.columns[index].levels:
        return _build_categorical_terms(sample, index, is_imputed, is_absorbed)
    return _build_numeric_terms(sample, index, is_imputed)


def estimate_linear_count(columns: Sequence[Column]) -> int:
    """Return about how many coefficients the classical model of the used `columns` has, before the terms are built."""
    count = 1
    for column in columns:
        if column.is_used:
            count += min(len(column.levels) - 1, config.MAX_LEVEL_TERMS) if column.levels else 1
            count += column.is_numeric and column.missing_count > 0
    return count


def _build_numeric_terms(sample: InferenceSample, index: int, is_imputed: bool) -> NumericTerms:
    column = sample.source.schema.columns[index]
    values = sample.get_observed(index)
    all_distinct, all_counts = _count_distinct_values(column, values, sample.design.frequencies)
    regular, isolated_ranges = split_isolated_values(all_distinct, all_counts)
    distinct = all_distinct[regular]
    counts = all_counts[regular]

    mean = distinct[0] + (counts / counts.sum()) @ (distinct - distinct[0])
    spread = _compute_root_mean_square(distinct - mean, counts)
    independent_count = min(counts.sum(), sample.effective_row_count)
    if sample.design.is_constant_within_groups(np.nan_to_num(values)):
        independent_count = sample.design.cluster_count
    grid = build_grid(column, distinct, counts, mean, spread, independent_count)
    terms = NumericTerms(
        index=index,
        column=column,
        is_imputed=is_imputed,
        contrasts=(),
        counts=grid.counts,
        grid=grid,
        mean=mean,
        spread=spread,
        linear_spread=_compute_root_mean_square(all_distinct - mean, all_counts),
        isolated_ranges=tuple(isolated_ranges),
        has_missing=column.missing_count > 0,
    )
    step = _choose_step(column, distinct, counts, spread)
    return replace(terms, contrasts=_list_numeric_contrasts(sample, terms, step))


def _count_distinct_values(column: Column, values: NDArray, frequencies: NDArray | None) -> tuple[NDArray, NDArray]:
    is_observed = ~np.isnan(values)
    counts: NDArray
    if frequencies is None:
        distinct, counts = np.unique(values[is_observed], return_counts=True)
    else:
        distinct, codes = np.unique(values[is_observed], return_inverse=True)
        counts = np.bincount(codes, frequencies[is_observed])
    if len(distinct) < 2:  # A subset of the rows can miss a nearly constant column's other values.
        return np.array([column.low, column.high]), np.ones(2)
    return distinct, counts.astype(np.float64)


def _compute_root_mean_square(deviations: NDArray, counts: NDArray) -> float:
    largest = np.abs(deviations).max()  # Squares in the column's own units could overflow.
    return float(largest * np.sqrt(counts @ np.square(deviations / largest) / counts.sum()))


def _choose_step(column: Column, distinct: NDArray, counts: NDArray, spread: float) -> float:
    """Return the power of ten nearest to `spread`, but no less than the spacing of the values. Dates use days."""
    if column.kind == "date":
        return float(_CALENDAR_STEPS[np.abs(np.log(_CALENDAR_STEPS / spread)).argmin()])
    # The offset favors the smaller step, which stays within the data.
    step = float(f"1e{round(np.log10(spread) - 0.2)}")
    if not np.any(distinct % 1):
        step = max(step, 1)
    gaps = np.diff(distinct)
    if counts.min() >= config.MIN_ROWS and np.allclose(gaps, gaps[0], atol=0):
        step = max(step, float(f"{gaps[0]:.6g}"))
    return step


def _list_numeric_contrasts(sample: InferenceSample, terms: NumericTerms, step: float) -> tuple[Contrast, ...]:
    has_variation = terms.counts.sum() - terms.counts.max() >= config.MIN_ROWS
    slope = Contrast(
        label=describe_step(step, terms.column.kind),
        level="",
        shift=step,
        code=0,
        term=0,
        linear_term=0,
        status=Estimability.OK if has_variation else Estimability.TOO_FEW_ROWS,
        multiplier=step / terms.spread,
        linear_multiplier=step / terms.linear_spread,
    )
    if terms.main_count == 1:
        return (slope,)
    status = assess_levels(sample, terms.assign_codes(sample.get_observed(terms.index)), terms.code_count)
    levels = [_format_isolated_range(terms, isolated_range) for isolated_range in terms.isolated_ranges]
    if terms.has_missing:
        levels.append("missing")
    contrasts = [slope]
    for code, level in enumerate(levels, 1):
        # Not even the value of a few rows is listed.
        is_listed = code != terms.missing_term and status[code] != Estimability.TOO_FEW_ROWS
        contrasts.append(
            Contrast(f"{level} vs the rest", level, np.nan, code, code, None, Estimability(status[code]), is_listed)
        )
    return tuple(contrasts)


def _format_isolated_range(terms: NumericTerms, isolated_range: IsolatedRange) -> str:
    if isolated_range.low == isolated_range.high:
        return terms.format_value(isolated_range.low)
    lowest, highest = terms.grid.values[[0, -1]]
    if isolated_range.low > highest:
        return f"over {terms.format_value(_round_between(highest, isolated_range.low))}"
    return f"under {terms.format_value(_round_between(isolated_range.high, lowest))}"


def _round_between(low: float, high: float) -> float:
    """Return a round border for the gap between two values, each of which may be one person's."""
    digits = -int(np.floor(np.log10(high / 4 - low / 4)))
    return round(float(low / 2 + high / 2), digits)


def _build_categorical_terms(
    sample: InferenceSample, index: int, is_imputed: bool, is_absorbed: bool
) -> CategoricalTerms:
    column = sample.source.schema.columns[index]
    codes = assign_level_codes(column, sample.get_observed(index))
    if column.is_numeric:
        level_values = np.array([column.low, column.high, np.nan][: 3 if column.missing_count else 2])
    else:
        level_values = np.arange(len(column.levels))
    level_count = len(level_values)
    counts = np.bincount(codes, sample.design.frequencies, level_count).astype(np.float64)
    weight_totals = np.bincount(codes, sample.design.weights, level_count)

    if column.is_numeric:
        term_levels = np.delete(np.arange(level_count), column.reference)
    elif is_absorbed or _are_nested_in_clusters(sample, codes):
        term_levels = np.zeros(0, np.intp)
    else:
        term_levels = _choose_term_levels(column, codes, counts)
    # A level that is imputed needs a term, and so does the missing level.
    termless_fraction = float(1 - counts[[column.reference, *term_levels]].sum() / counts.sum())
    is_imputed = is_imputed and level_count - 1 in term_levels and termless_fraction <= config.MIN_ABSORBED_FRACTION
    terms = CategoricalTerms(
        index=index,
        column=column,
        is_imputed=is_imputed,
        contrasts=(),
        counts=counts,
        level_values=level_values,
        # A level without rows counts as one row of mean weight, which keeps its propensity positive.
        weight_fractions=np.where(weight_totals > 0, weight_totals, 1) / weight_totals.sum(),
        term_levels=term_levels,
        linear_levels=term_levels[term_levels != level_count - 1] if is_imputed else term_levels,
    )
    return replace(terms, contrasts=_list_level_contrasts(terms, assess_levels(sample, codes, level_count)))


def _choose_term_levels(column: Column, codes: NDArray, counts: NDArray) -> NDArray[np.intp]:
    """Return the most frequent levels. Ties go to the first to occur, so that renaming a level changes nothing."""
    first_rows = np.full(len(counts), len(codes))
    first_rows[codes[::-1]] = np.arange(len(codes))[::-1]
    levels = np.lexsort((first_rows, -counts))
    is_eligible = (levels != column.reference) & (counts[levels] > 0)
    if column.has_pooled_level:
        is_eligible &= levels != len(column.named_levels)
    return levels[is_eligible][: config.MAX_LEVEL_TERMS]


def _are_nested_in_clusters(sample: InferenceSample, codes: NDArray) -> bool:
    """Return whether each level lies in one cluster, so that no contrast has a cluster-robust variance."""
    groups = sample.design.groups
    if groups is None or sample.design.cluster_count < config.MIN_CLUSTERS:
        return False
    group_by_level = np.zeros(codes.max() + 1, groups.dtype)
    group_by_level[codes] = groups
    return np.array_equal(group_by_level[codes], groups)


def _list_level_contrasts(terms: CategoricalTerms, status: NDArray) -> tuple[Contrast, ...]:
    column = terms.column
    reference = terms.reference
    term_by_level = {level: term for term, level in enumerate(terms.term_levels.tolist())}
    linear_term_by_level = {level: term for term, level in enumerate(terms.linear_levels.tolist())}
    contrasts = []
    for level in range(terms.code_count):
        if level == reference:
            continue
        label = format_level(column, level)
        is_value = column.is_numeric and level < 2
        contrasts.append(
            Contrast(
                label=f"{label} vs {column.levels[reference]}",
                level=label,
                shift=float(terms.level_values[level] - terms.level_values[reference]) if is_value else np.nan,
                code=level,
                term=term_by_level.get(level),
                linear_term=linear_term_by_level.get(level),
                status=Estimability(max(status[level], status[reference])),
                is_listed=is_value or not column.is_numeric,
            )
        )
    return tuple(contrasts)
