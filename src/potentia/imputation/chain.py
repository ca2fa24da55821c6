"""Chained equations: impute each incomplete column in turn from the others, and yield the chain's states."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from potentia.data.sample import Sample
from potentia.imputation.column_model import ColumnModel
from potentia.imputation.predictors import build_predictors, find_missing_rows
from potentia.imputation.screening import CovariateRanker
from potentia.parallel import single_threaded_blas

_MAX_MISSING_FRACTION = 0.5
_BURN_IN_CYCLES = 1  # The first cycle already draws from about the right distribution.
# Two columns are in one block if both are missing in over this fraction of the rows in which either is.
_MIN_BLOCK_OVERLAP = 0.5


class _Step(NamedTuple):
    """The arguments of one call of `ColumnModel.draw_values`."""

    model: ColumnModel
    rows: NDArray[np.intp]
    excluded_columns: frozenset[int]


def list_imputed_columns(sample: Sample) -> list[int]:
    """Return the indices of the used columns that have missing values, in at most half of the observations.

    Fixed effects are never imputed. Nor is a category with one level, such as a checkbox, which would become constant.
    """
    design = sample.design
    max_missing_count = _MAX_MISSING_FRACTION * design.observation_count
    indices = []
    for index, column in enumerate(sample.schema.columns):
        if not column.is_used or not column.missing_count or index in sample.fixed_effects:
            continue
        if not column.is_numeric and len(column.named_levels) < 2:
            continue
        if 0 < design.row_frequencies @ find_missing_rows(sample, index) <= max_missing_count:
            indices.append(index)
    return indices


def iter_imputations(sample: Sample, count: int, seed: int) -> Iterator[tuple[NDArray, ...]]:
    """Yield `count` versions of `sample.columns` in which the columns of `list_imputed_columns` are complete.

    Each imputed value is an observed value of its column. All other arrays are shared with `sample`. The first
    imputations do not depend on `count`.
    """
    rng = np.random.default_rng(seed)
    with single_threaded_blas:
        models = _build_models(sample, rng)
        first_cycle, later_cycle = _plan_cycles(models)
        if len(models) > 1:
            _run_steps(first_cycle + later_cycle * _BURN_IN_CYCLES, rng)
    for _ in range(count):
        with single_threaded_blas:
            _run_steps(later_cycle, rng)
        columns = list(sample.columns)
        for model in models:
            columns[model.index] = model.complete_column()
        yield tuple(columns)


def _build_models(sample: Sample, rng: np.random.Generator) -> list[ColumnModel]:
    indices = list_imputed_columns(sample)
    if not indices:
        return []
    predictors = build_predictors(sample, set(indices))
    ranker = CovariateRanker(predictors.covariates, predictors.outcome, sample.design.row_frequencies, rng)
    return [ColumnModel(sample, index, predictors, ranker, rng) for index in indices]


def _run_steps(steps: list[_Step], rng: np.random.Generator) -> None:
    for model, rows, excluded_columns in steps:
        model.draw_values(rows, excluded_columns, rng)


def _plan_cycles(models: list[ColumnModel]) -> tuple[list[_Step], list[_Step]]:
    """Return the steps of the first cycle, which use only columns that are already complete, and of later cycles.

    If correlated columns are missing in the same rows, each would only reproduce the other's previous draw. So a row
    in which the rest of a block is missing is drawn without that rest, as in a collapsed Gibbs sampler.
    """
    first_cycle = []
    later_cycle = []
    pending_columns = frozenset(model.index for model in models)
    for block in _group_into_blocks(models):
        for position, model in enumerate(block):
            pending_columns -= {model.index}
            rows = model.recipient_rows
            first_cycle.append(_Step(model, rows, pending_columns))
            if rest := block[position + 1 :]:
                is_rest_missing = np.all([other.is_missing[rows] for other in rest], axis=0)
                later_cycle.append(_Step(model, rows[is_rest_missing], frozenset(other.index for other in rest)))
                rows = rows[~is_rest_missing]
            later_cycle.append(_Step(model, rows, frozenset()))
    return first_cycle, later_cycle


def _group_into_blocks(models: list[ColumnModel]) -> list[list[ColumnModel]]:
    """Return blocks of columns that are mostly missing together. Columns with fewer missing rows come first."""
    if not models:
        return []
    models = sorted(models, key=lambda model: np.count_nonzero(model.is_missing))
    masks = np.array([model.is_missing for model in models], np.float32)
    intersections = masks @ masks.T
    unions = np.add.outer(intersections.diagonal(), intersections.diagonal()) - intersections
    block_count, labels = connected_components(intersections > _MIN_BLOCK_OVERLAP * unions)
    return [[models[index] for index in np.flatnonzero(labels == label)] for label in range(block_count)]
