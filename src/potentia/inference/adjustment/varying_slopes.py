"""A covariate's slope that differs between the levels of a high-cardinality input, such as clinics.

If it differs in both an input and the outcome, it confounds although the levels' intercepts are absorbed.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import chdtrc

from potentia.families.base import TINY
from potentia.inference import config
from potentia.inference.adjustment.basis import Basis
from potentia.inference.fixed_effects import build_indicators

_MAX_FACTORS = 3
_MAX_COVARIATES = 30
_MAX_SLOPES = 6


class VaryingSlope(NamedTuple):
    factor: int  # Column indices.
    covariate: int


def build_slope_indicators(basis: Basis, slope: VaryingSlope, weights: NDArray) -> sparse.csr_array:
    """Return the matrix with one row per level, which holds the covariate centered within that level."""
    codes = basis.sample.get_unpooled_codes(slope.factor)
    centered = _center_within_levels(_evaluate_covariate(basis, slope.covariate), codes, weights)
    return build_indicators([codes], len(weights), [centered])


def find_outcome_slopes(basis: Basis, scores: NDArray, weights: NDArray) -> list[VaryingSlope]:
    """Return the varying slopes that explain the weighted `scores` of any index, the clearest first."""
    sample = basis.sample
    columns = sample.source.schema.columns
    categories = {index for index in basis.inputs if not columns[index].is_numeric} | basis.absorbed.keys()
    factors = {index: sample.get_unpooled_codes(index) for index in sorted(categories)}
    level_counts = {index: np.count_nonzero(np.bincount(codes) > 2) for index, codes in factors.items()}
    many_levels = [index for index in factors if level_counts[index] > config.MAX_FEW_LEVELS]
    many_levels = sorted(many_levels, key=lambda index: -level_counts[index])[:_MAX_FACTORS]
    many_levels = [index for index in many_levels if not _is_panel(basis, factors[index])]
    covariates = [index for index, terms in basis.inputs.items() if terms.has_slope or terms.linear_count == 1]
    covariates = [index for index in covariates if index not in sample.source.fixed_effects][:_MAX_COVARIATES]

    p_values = {}
    for covariate in covariates if many_levels else []:
        values = _evaluate_covariate(basis, covariate)
        for factor in many_levels:
            centered = _center_within_levels(values, factors[factor], weights)
            p_values[VaryingSlope(factor, covariate)] = _test_level_slopes(scores, centered, factors[factor])
    significant = [slope for slope in p_values if p_values[slope] * len(p_values) < config.OUTCOME_SELECTION_LEVEL]
    return sorted(significant, key=p_values.__getitem__)[:_MAX_SLOPES]


def explains_terms(basis: Basis, slope: VaryingSlope, residuals: NDArray, weights: NDArray) -> bool:
    """Return whether the varying slope explains any of an input's `residuals`."""
    codes = basis.sample.get_unpooled_codes(slope.factor)
    centered = _center_within_levels(_evaluate_covariate(basis, slope.covariate), codes, weights)
    return _test_level_slopes(residuals * weights, centered, codes) < config.INPUT_SELECTION_LEVEL


def _test_level_slopes(scores: NDArray, covariate: NDArray, codes: NDArray) -> float:
    """Return Bonferroni's p-value, over the rows of `scores`, that their slope on `covariate` is 0 in every level."""
    sizes = np.bincount(codes)
    covariate_squares = np.bincount(codes, np.square(covariate))
    p_values = []
    for row_scores in scores:
        products = row_scores * covariate
        # The first variance allows for unequal errors, and the second is exact under permutation however small a level.
        robust_variances = np.bincount(codes, np.square(products)) * sizes
        permutation_variances = np.bincount(codes, np.square(row_scores)) * covariate_squares
        variances = np.maximum(robust_variances, permutation_variances) / np.maximum(sizes - 1, 1)
        statistic = (np.square(np.bincount(codes, products)) / (variances + TINY)).sum()
        p_values.append(chdtrc(max(np.count_nonzero(variances), 1), statistic))
    return float(min(p_values, default=1) * len(p_values))


def _evaluate_covariate(basis: Basis, column: int) -> NDArray[np.float64]:
    terms = basis.inputs[column]
    values = terms.evaluate(basis.sample.get_completed(column), 1)[0]
    return np.clip(values, -config.MAX_Z_SCORE, config.MAX_Z_SCORE)


def _center_within_levels(values: NDArray, codes: NDArray, weights: NDArray) -> NDArray[np.float64]:
    means = np.bincount(codes, weights * values) / np.bincount(codes, weights)
    centered = values - means[codes]
    # Where the covariate is constant within a level, only rounding error is left.
    return np.where(np.abs(centered) > np.sqrt(np.finfo(float).eps), centered, 0)


def _is_panel(basis: Basis, units: NDArray) -> bool:
    """Return whether some column numbers periods, in most of which each of `units` has one row.

    Covariates trend in a panel, so their slopes by unit would absorb the units' own trends, and with those much of a
    treatment's effect over time (Wolfers, 2006). Such trends are left to the user.
    """
    sample = basis.sample
    unit_count = units.max() + 1
    if np.bincount(units).max() * unit_count > 2 * len(units):
        return False
    candidates = [sample.get_observed(index) for index in basis.inputs]
    candidates += [sample.get_unpooled_codes(index) for index in basis.absorbed]
    if sample.source.time is not None:
        candidates.append(sample.source.time[sample.rows])
    for values in candidates:
        periods, distinct = pd.factorize(values, use_na_sentinel=False)
        if (
            len(distinct) * unit_count <= 2 * len(units)
            and pd.Index(units * np.int64(len(distinct)) + periods).is_unique
        ):
            return True
    return False
