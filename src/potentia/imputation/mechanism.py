"""Find the columns whose missingness is a consequence of the outcome, so that adjusting for it would cause bias."""

import numpy as np
from scipy.special import ndtri

from potentia.data.sample import Sample
from potentia.imputation.chain import list_imputed_columns
from potentia.imputation.features import Feature, Term, encode_levels, list_linear_terms
from potentia.imputation.predictors import build_predictors
from potentia.imputation.rows import take_rows
from potentia.imputation.screening import CovariateRanker, draw_subsample
from potentia.imputation.selection import MAX_COVARIATES, ForwardSelector, SelectionRows

_MAX_ROWS = 20_000
_FAMILYWISE_LEVEL = 0.01
# Missingness may depend on the outcome in any shape, so its normal score is cut at these points.
_OUTCOME_BIN_EDGES = ndtri(np.arange(1, 12) / 12)


def list_outcome_dependent_columns(sample: Sample) -> list[int]:
    """Return the imputed columns whose missing indicator is related to other inputs, but only through the outcome.

    An absence that has an effect of its own is, given the outcome, related to the outcome's other causes.
    """
    imputed_columns = set(list_imputed_columns(sample))
    if not imputed_columns:
        return []
    rng = np.random.default_rng(0)
    rows = draw_subsample(len(sample.y), _MAX_ROWS, rng)
    counts = sample.design.row_frequencies[rows]
    predictors = build_predictors(take_rows(sample, rows, counts), imputed_columns)
    ranker = CovariateRanker(predictors.covariates, predictors.outcome, counts, rng)
    all_rows = SelectionRows(np.arange(len(rows)), np.arange(len(rows)), counts, counts.sum())

    def is_explained(indicator: Feature, features: list[Feature], required: list[Term]) -> bool:
        selector = ForwardSelector([(), *required], list_linear_terms(features), all_rows)
        return bool(selector.select_terms(indicator.values[np.newaxis], _FAMILYWISE_LEVEL)[0])

    outcome_features = _expand_outcome(predictors.outcome)
    indices = []
    for indicator in predictors.indicators:
        if not is_explained(indicator, outcome_features, []):
            continue
        covariates = ranker.rank_covariates(indicator.column, [indicator], MAX_COVARIATES)
        is_related = is_explained(indicator, covariates, [])
        if is_related and not is_explained(indicator, covariates, list_linear_terms(outcome_features)):
            indices.append(indicator.column)
    return indices


def _expand_outcome(outcome: list[Feature]) -> list[Feature]:
    features = list(outcome)
    for feature in outcome:
        if feature.score is not None:
            features += [feature.score, *encode_levels(np.digitize(feature.score.values, _OUTCOME_BIN_EDGES))]
    return features
