"""Encode a sample's inputs, outcome and design as the predictors of the imputation models."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia.data.sample import Sample
from potentia.families.follow_up import FollowUp, RiskSets
from potentia.imputation.features import Feature, Grouping, encode_levels, encode_numbers

# A category with more levels predicts through group means and random intercepts, and not through indicators.
_MAX_INDICATORS = 30


@dataclass
class Predictors:
    """All that may predict a missing value."""

    outcome: list[Feature] = field(default_factory=list)
    #: The features of the inputs and of the design.
    covariates: list[Feature] = field(default_factory=list)
    #: The missing indicator of each imputed column.
    indicators: list[Feature] = field(default_factory=list)
    #: The partitions that get random intercepts.
    random_effects: list[Grouping] = field(default_factory=list)
    #: The clusters and the fixed effects. A column that is constant within one of them stays so.
    clusterings: list[Grouping] = field(default_factory=list)


def find_missing_rows(sample: Sample, index: int) -> NDArray[np.bool_]:
    """Return the mask of the rows in which the used column `index` is missing."""
    column = sample.schema.columns[index]
    values = sample.columns[index]
    if not column.missing_count:
        return np.zeros(len(values), bool)
    if column.is_numeric:
        return np.isnan(values)
    return values == len(column.levels) - 1


def number_levels(labels: NDArray, is_missing: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Return codes in order of first occurrence, which the names of levels do not affect, and -1 where `is_missing`."""
    codes = np.full(len(labels), -1)
    codes[~is_missing] = pd.factorize(labels[~is_missing])[0]
    return codes


def compute_sampling_weights(sample: Sample) -> NDArray[np.float64]:
    """Return the weight of one observation of each row, without its exposure."""
    weights = sample.design.row_weights / sample.design.row_frequencies
    if sample.exposure is not None:
        weights = weights / sample.exposure
    return weights


def build_predictors(sample: Sample, imputed_columns: Collection[int]) -> Predictors:
    predictors = Predictors()
    _add_outcome(predictors, sample)
    _add_design(predictors, sample)
    for index, column in enumerate(sample.schema.columns):
        if index in sample.fixed_effects or (not column.is_used and index in sample.unpooled_codes):
            labels = sample.unpooled_codes.get(index, sample.columns[index])
            grouping = Grouping.from_labels(labels, sample.design.row_frequencies, index)
            predictors.clusterings.append(grouping)
            predictors.covariates += _encode_grouping(predictors, grouping)
        elif column.is_used:
            _add_input(predictors, sample, index, is_imputed=index in imputed_columns)
    return predictors


def _encode_grouping(predictors: Predictors, grouping: Grouping) -> list[Feature]:
    """Return the indicators of the groups. If there are too many, add a random effect to `predictors` instead."""
    if len(grouping.sizes) <= _MAX_INDICATORS:
        return encode_levels(grouping.codes, grouping.column)
    predictors.random_effects.append(grouping)
    return []


def _add_input(predictors: Predictors, sample: Sample, index: int, *, is_imputed: bool) -> None:
    column = sample.schema.columns[index]
    values = sample.columns[index]
    is_missing = find_missing_rows(sample, index)
    if column.is_numeric:
        predictors.covariates += encode_numbers(values, index)
    elif len(column.levels) <= _MAX_INDICATORS:
        predictors.covariates += encode_levels(number_levels(values, is_missing), index)
    else:
        predictors.random_effects.append(Grouping.from_labels(values, sample.design.row_frequencies, index))
    if is_imputed:
        predictors.indicators.append(Feature(is_missing, index))
    elif is_missing.any():
        predictors.covariates.append(Feature(is_missing, index))


def _add_design(predictors: Predictors, sample: Sample) -> None:
    design = sample.design
    if design.groups is not None:
        clusters = Grouping.from_labels(design.groups, design.row_frequencies)
        predictors.clusterings.append(clusters)
        if sample.grouped_by != "duplicates":
            predictors.random_effects.append(clusters)
    if design.strata is not None:
        strata = Grouping.from_labels(design.strata, design.row_frequencies)
        predictors.covariates += _encode_grouping(predictors, strata)
    if sample.is_weighted:
        predictors.covariates += encode_numbers(np.log(_restore_ties(compute_sampling_weights(sample))))
    if sample.time is not None:
        predictors.covariates += encode_numbers(sample.time)


def _add_outcome(predictors: Predictors, sample: Sample) -> None:
    family = sample.target.family
    frequencies = sample.design.row_frequencies
    if family.is_censored:
        assert sample.follow_up is not None
        predictors.outcome += _encode_follow_up(sample.follow_up, sample.design.row_weights)
    elif family.has_classes and not family.is_ordered:
        predictors.outcome += _encode_grouping(predictors, Grouping.from_labels(sample.y, frequencies))
    elif sample.exposure is None:
        predictors.outcome += encode_numbers(sample.y)
    else:
        # The log likelihood is linear in the count and in the exposure.
        for values in (_restore_ties(sample.y * sample.exposure), sample.exposure, sample.y):
            predictors.outcome += encode_numbers(values)


def _encode_follow_up(follow_up: FollowUp, weights: NDArray) -> list[Feature]:
    """Return each cause's event indicator and Nelson-Aalen estimate (White and Royston, 2009), and the entry time."""
    risk_sets = RiskSets(follow_up)
    features = []
    for cause in follow_up.causes:
        is_event = follow_up.cause == cause
        features += encode_numbers(is_event.astype(np.float64))
        hazards = risk_sets.sum_exits(weights * is_event) / risk_sets.sum_at_risk(weights)
        features += encode_numbers(risk_sets.sum_over_follow_up(hazards))
    if follow_up.entry is not None:
        features += encode_numbers(follow_up.entry)
    return features


def _restore_ties(values: NDArray) -> NDArray:
    """Round computed `values` to 24 bits, or their rounding errors would get different normal scores."""
    mantissas, exponents = np.frexp(values)
    return np.ldexp(mantissas.astype(np.float32).astype(np.float64), exponents)
