"""One cross-fit for each completed version of a sample. A complete sample has only one."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from potentia.data.sample import Sample
from potentia.imputation import iter_imputations, list_imputed_columns, list_outcome_dependent_columns
from potentia.inference import config
from potentia.inference.cross_fit import CrossFit, Resources
from potentia.inference.model_terms import ModelTerms, build_model_terms, cluster_by_sets
from potentia.inference.models.outcome_model import OutcomeModelFactory
from potentia.inference.sample import InferenceSample
from potentia.inference.terms.categorical import CategoricalTerms
from potentia.inference.terms.construction import estimate_linear_count

# `analyze` estimates one input's effect, so it can afford this multiple of the rows and the memory.
_ANALYSIS_BUDGET_FACTOR = 2


def iter_cross_fits(
    source: Sample,
    make_outcome_model: OutcomeModelFactory,
    importances: NDArray,
    seed: int,
    out_of_fold_prediction: NDArray | None = None,
    is_analysis: bool = False,
) -> Iterator[CrossFit]:
    """Yield the cross-fits lazily. All have the same rows, terms and model choices."""
    source = _ungroup_chance_duplicates(source)
    budget_factor = _ANALYSIS_BUDGET_FACTOR if is_analysis else 1
    table_cells = len(source.y) * len(source.columns)
    max_cells = budget_factor * config.MAX_BASIS_CELLS + config.BASIS_CELLS_PER_TABLE_CELL * table_cells
    resources = Resources(make_outcome_model, importances, max_cells, out_of_fold_prediction)
    max_row_count = _compute_row_budget(source, max_cells, budget_factor * config.MAX_ROWS)
    sample = InferenceSample.from_sample(source).draw_subsample(max_row_count)

    imputed_columns = list_imputed_columns(source) if source.imputes_missing and not source.other_imputations else []
    model_terms = build_model_terms(sample, importances, imputed_columns)
    sample = cluster_by_sets(sample, model_terms)
    other_samples = (
        replace(sample, source=other, completed_columns=other.columns) for other in source.other_imputations
    )
    if any(terms.is_imputed for terms in model_terms.inputs.values()):
        outcome_dependent_columns = list_outcome_dependent_columns(source)
        model_terms = _empty_missing_levels(model_terms, outcome_dependent_columns)
        other_samples = (
            _complete_sample(sample, _keep_imputed(source, columns, model_terms), outcome_dependent_columns)
            for columns in iter_imputations(source, config.MAX_IMPUTATION_COUNT, seed)
        )
        first_sample = next(other_samples)
    else:
        first_sample = sample

    cross_fit = CrossFit(first_sample, model_terms, resources)
    choices = cross_fit.choices
    yield cross_fit
    del cross_fit
    other_count = None
    if not source.other_imputations:
        other_count = _count_imputations(source, model_terms, choices.uses_networks or sample.is_subsample) - 1
    resources = resources._replace(out_of_fold_prediction=None)
    for other_sample in islice(other_samples, other_count):
        yield CrossFit(other_sample, model_terms, resources, choices)


def _count_imputations(source: Sample, model_terms: ModelTerms, is_costly: bool) -> int:
    is_incomplete = np.zeros(len(source.y), bool)
    for index, terms in model_terms.inputs.items():
        if terms.is_imputed:
            is_incomplete |= terms.assign_codes(source.columns[index]) == terms.code_count - 1
    fraction = np.average(is_incomplete, weights=source.design.weights)
    max_count = config.MAX_COSTLY_IMPUTATION_COUNT if is_costly else config.MAX_IMPUTATION_COUNT
    return int(
        np.clip(np.ceil(fraction / config.INCOMPLETE_FRACTION_PER_IMPUTATION), config.MIN_IMPUTATION_COUNT, max_count)
    )


def _ungroup_chance_duplicates(source: Sample) -> Sample:
    """Return `source` without its groups if they are rows whose inputs coincide, but whose targets do not.

    Keeping such rows together does a split no harm. As clusters, they would only add noise to every standard error.
    """
    groups = source.design.groups
    if groups is None or source.grouped_by != "duplicates":
        return source
    _, target_codes, target_counts = np.unique(source.raw_targets[0], return_inverse=True, return_counts=True)
    first_rows = np.unique(groups, return_index=True)[1][groups]
    is_repeat = first_rows != np.arange(len(groups))
    agreement = np.mean(target_codes[is_repeat] == target_codes[first_rows[is_repeat]])
    chance_agreement = np.square(target_counts / len(groups)).sum()
    if agreement - chance_agreement >= config.MIN_DUPLICATE_KAPPA * (1 - chance_agreement):
        return source
    design = replace(source.design, groups=None)
    others = tuple(replace(other, design=design, grouped_by=None) for other in source.other_imputations)
    return replace(source, design=design, grouped_by=None, other_imputations=others)


def _keep_imputed(source: Sample, columns: tuple[NDArray, ...], model_terms: ModelTerms) -> tuple[NDArray, ...]:
    """Return `columns` with the observed values of any input whose terms keep its missing values apart."""
    imputed = {index for index, terms in model_terms.inputs.items() if terms.is_imputed}
    return tuple(columns[index] if index in imputed else values for index, values in enumerate(source.columns))


def _empty_missing_levels(model_terms: ModelTerms, columns: list[int]) -> ModelTerms:
    """Return `model_terms` in which the missing level of each category in `columns` has no rows and is not listed."""
    inputs = dict(model_terms.inputs)
    for index in columns:
        terms = inputs[index]
        if isinstance(terms, CategoricalTerms) and terms.is_imputed:
            contrasts = (*terms.contrasts[:-1], replace(terms.contrasts[-1], is_listed=False))
            inputs[index] = replace(terms, contrasts=contrasts, counts=np.append(terms.counts[:-1], 0))
    return replace(
        model_terms, inputs=inputs, regressors=tuple(inputs[terms.index] for terms in model_terms.regressors)
    )


def _complete_sample(
    sample: InferenceSample, columns: tuple[NDArray, ...], outcome_dependent_columns: list[int]
) -> InferenceSample:
    """Return `sample` with the completed `columns`. Those that are missing because of the outcome count as observed.

    To adjust for their indicators, or to estimate their effects on the observed rows, would condition on the outcome.
    """
    observed_columns = list(sample.source.columns)
    for index in outcome_dependent_columns:
        observed_columns[index] = columns[index]
    return replace(sample, source=replace(sample.source, columns=tuple(observed_columns)), completed_columns=columns)


def _compute_row_budget(source: Sample, max_cells: float, max_row_count: int) -> int:
    """Return how many rows the budgets of memory and time afford."""
    family = source.target.family
    term_count = min(estimate_linear_count(source.schema.columns), config.MAX_LINEAR_TERMS)
    input_count = sum(column.is_used for column in source.schema.columns)
    row_counts = [
        max_row_count,
        max_cells / (term_count + config.MIN_NONLINEAR_TERMS),
        config.MAX_LINEAR_MULTIPLICATIONS / term_count**2,
        config.MAX_EVALUATIONS / input_count / family.output_count,
    ]
    if family.index_count > 2:
        # The draw's size is random, and must stay within the multinomial model's budget.
        affordable_count = 0.9 * config.MAX_MULTINOMIAL_MULTIPLICATIONS / (term_count * family.index_count) ** 2
        if affordable_count >= config.MIN_SUBSAMPLE_ROWS:
            row_counts.append(affordable_count)
    return int(min(max(min(row_counts), config.MIN_SUBSAMPLE_ROWS), max_row_count))
