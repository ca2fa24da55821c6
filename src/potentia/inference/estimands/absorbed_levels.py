"""The effects and the test of a category's levels that are absorbed as fixed effects, and so have no terms."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from potentia.data.design import build_membership_matrix
from potentia.families.base import TINY
from potentia.inference import config
from potentia.inference.adjustment.basis import Block
from potentia.inference.adjustment.residualizer import Adjustment, Residualizer
from potentia.inference.cross_fit import CrossFit
from potentia.inference.estimability import Estimability, StatusArray, flag, has_test
from potentia.inference.fixed_effects import build_indicators
from potentia.inference.scales import LinkScale, Scale
from potentia.inference.terms.base import InputTerms
from potentia.inference.terms.categorical import UNKNOWN_LEVEL
from potentia.inference.variance.estimate import Estimate
from potentia.inference.variance.multiple_testing import combine_p_values


def estimate_absorbed_levels(
    cross_fit: CrossFit, terms: InputTerms, scale: Scale, residualizer: Residualizer
) -> Estimate:
    """Return each level's effect on its own rows, against the reference, by the model of `scale`.

    The estimate has one term, and an outcome for each of the scale's outcomes and each level. The pooled level is the
    mean of the rare ones.
    """
    sample = cross_fit.sample
    codes = sample.get_observed(terms.index)
    membership = build_membership_matrix(codes, label_count=terms.code_count)
    change = scale.fitted - _predict_at_level(cross_fit, terms, scale, terms.column.reference)
    weights = sample.weights * scale.information
    totals = weights @ membership.T + TINY
    values = (weights * change + sample.weights * scale.residuals) @ membership.T / totals
    estimate = scale.covariance.estimate_level_means(values, sample.weights / totals[:, codes], codes)

    # The reference and the other inputs are uncertain too, by as much as an average level is for its weight.
    level_weights = residualizer.weights @ membership.T + TINY
    linear_terms = cross_fit.basis.linear_terms
    level_means = membership.multiply(residualizer.weights) @ linear_terms.T / level_weights[:, np.newaxis]
    leverage = residualizer.compute_leverage(level_means)
    level_variances = estimate.variances.reshape(values.shape)
    is_compared = np.bincount(codes, minlength=terms.code_count) >= 2
    dispersions = np.median((level_variances * level_weights)[:, is_compared], axis=1, keepdims=True)
    total = estimate.add_covariance((dispersions * leverage).reshape(-1, 1, 1))
    level_fractions = estimate.variances / total.variances
    df = 1 / (np.square(level_fractions) / estimate.df + np.square(1 - level_fractions) / estimate.design_df)

    status = np.maximum(
        flag(leverage * level_weights > config.MAX_VIF**2, Estimability.COLLINEAR),
        _assess_absorbed_levels(cross_fit, terms, scale, codes),
    )
    return replace(total, df=df).restrict(status.reshape(-1, 1))


def compute_levels_p_value(cross_fit: CrossFit, terms: InputTerms) -> float:
    """Return the p-value that different clusters of one level have unrelated residuals.

    This is the jackknife test of Chao and others (2012), which holds for any number of levels, however small, and for
    unequal variances.
    """
    sample = cross_fit.sample
    scale = cross_fit.response_scale
    others = [codes for index, codes in cross_fit.basis.absorbed.items() if index != terms.index]
    residualizer = Residualizer(cross_fit.basis, sample.weights, build_indicators(others, len(sample)))
    differences = scale.observed - _predict_at_level(cross_fit, terms, scale, UNKNOWN_LEVEL)
    [residuals] = residualizer.residualize([differences], [Adjustment((terms.index,), Block.ADDITIVE)])
    codes = sample.get_unpooled_codes(terms.index)
    p_values = [_test_level_totals(cross_fit, row / (row.std() or 1) * sample.weights, codes) for row in residuals]
    return combine_p_values(np.where(has_test(scale.status), p_values, np.nan))


def _predict_at_level(cross_fit: CrossFit, terms: InputTerms, scale: Scale, level: int) -> NDArray[np.float64]:
    model = scale.model
    raw_prediction = cross_fit.predict({terms.index: np.full(len(cross_fit.sample), level)}, model)
    return scale.transform(raw_prediction - model.likelihood.expand_index(model.compute_fixed_effects(terms.index)))


def _assess_absorbed_levels(cross_fit: CrossFit, terms: InputTerms, scale: Scale, codes: NDArray) -> StatusArray:
    """Return, by outcome and level, whether a level is separated, or is made up of another column's absorbed levels."""
    sizes = np.maximum(np.bincount(codes, minlength=terms.code_count), 1)
    signs = scale.model.likelihood.find_boundary_signs()
    signs = signs[scale.outcomes] if len(signs) > 2 else signs[:1]
    is_separated = np.array([np.abs(np.bincount(codes, row, terms.code_count)) == sizes for row in signs])
    status = np.broadcast_to(flag(is_separated, Estimability.TOO_FEW_EVENTS), (len(scale.outcomes), terms.code_count))
    if isinstance(scale, LinkScale):  # The estimate is infinite.
        status = np.where(status > 0, Estimability.OUT_OF_RANGE, status)
    if terms.index == cross_fit.model_terms.small_set_column:
        return np.full_like(status, Estimability.NOT_IDENTIFIED)

    others = [other for index, other in cross_fit.basis.absorbed.items() if index != terms.index]
    indicators = build_indicators(others, len(codes))
    overlaps = indicators @ build_membership_matrix(codes, label_count=terms.code_count).T
    explained = (1 / np.maximum(indicators.sum(axis=1), 1)) @ overlaps.power(2) / sizes
    return np.maximum(status, flag(explained > 1 - 1 / config.SET_VIF, Estimability.COLLINEAR))


def _test_level_totals(cross_fit: CrossFit, scores: NDArray, codes: NDArray) -> float:
    design = cross_fit.sample.design
    level_weights = np.bincount(codes, cross_fit.sample.weights)
    totals = np.bincount(codes, scores)
    copies = design.row_frequencies
    if design.groups is not None:
        cells, cell_by_row = np.unique(design.groups * np.int64(len(totals)) + codes, return_inverse=True)
        scores = np.bincount(cell_by_row, scores)
        codes = cells % len(totals)
        copies = np.ones(len(cells))
    squares = np.bincount(codes, copies * np.square(scores / copies))
    fourth_powers = np.bincount(codes, copies * (scores / copies) ** 4)

    # Each level adds the products of its different clusters' scores, whose variance is twice the next line's entry.
    statistic = ((np.square(totals) - squares) / level_weights).sum()
    variances = np.maximum(np.square(squares) - fourth_powers, 0) / np.square(level_weights)
    has_pairs = variances.sum() * config.MAX_VIF**2 > (fourth_powers / np.square(level_weights)).sum()
    has_totals = np.square(totals).sum() * config.MAX_VIF > squares.sum()
    if not (has_pairs and has_totals):
        return np.nan
    # A scaled chi-square has the statistic's variance, and about its skewness.
    df = np.square(np.sqrt(variances).sum()) / variances.sum()
    return float(chdtrc(df, max(df + statistic * np.sqrt(df / variances.sum()), 0)))
