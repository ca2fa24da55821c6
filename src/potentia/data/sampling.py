"""Read the `sample_weight`, `frequency`, `groups` and `strata` arguments into a `Design`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia.data.column_data import to_column_data
from potentia.data.design import Design, normalize_weights, renumber_labels
from potentia.data.labels import clean_labels
from potentia.data.notation import Notation
from potentia.data.row_selection import RowSelection
from potentia.data.table_view import TableView, read_vector
from potentia.data.text_columns import convert_text_column
from potentia.data.types import VectorLike
from potentia.diagnostics.records import Diagnostic, make_note, make_warning
from potentia.errors import InputError
from potentia.limits import MIN_SHARED_ROWS

# The observations of a frequency table are assigned at random to this many blocks, which the splits then distribute.
_SPLIT_BLOCK_COUNT = 20
# If at least this fraction of the rows have distinct inputs, a row's observations are treated as duplicates.
_MIN_DISTINCT_FRACTION = 0.9
# Fewer than `MIN_SHARED_ROWS` observations may have at most this fraction of the total weight.
_MAX_DOMINANT_FRACTION = 0.99
# float64 represents all integers up to this one exactly.
_MAX_OBSERVATIONS = 2**53
# A table looks aggregated if it has a row for at least this fraction of the combinations of its inputs' values.
_MIN_FILLED_CELL_FRACTION = 0.5


class ParsedDesign(NamedTuple):
    """The result of `read_design`."""

    source_rows: NDArray[np.intp] | None  # See `RowSelection.source_rows`.
    design: Design
    diagnostics: list[Diagnostic]


class _FrequencyBlocks(NamedTuple):
    """A frequency table with one row for each non-empty combination of a source row and a split block."""

    source_rows: NDArray[np.intp]
    frequencies: NDArray[np.float64]
    split_blocks: NDArray[np.int32]


def read_design(
    table: TableView,
    sample_weight: VectorLike | None = None,
    groups: VectorLike | None = None,
    strata: VectorLike | None = None,
    frequency: VectorLike | None = None,
    eligible_rows: NDArray[np.intp] | None = None,
) -> ParsedDesign:
    """Return the rows of `table` that have a positive weight, and their design. `eligible_rows` restricts them."""
    weights = None if sample_weight is None else _read_weights(sample_weight, table)
    frequencies = None if frequency is None else _read_frequencies(frequency, table)
    source_rows = _find_positive_rows(weights, frequencies)
    eligible_count = table.row_count
    if eligible_rows is not None:
        eligible_count = len(eligible_rows)
        source_rows = eligible_rows if source_rows is None else np.intersect1d(source_rows, eligible_rows)
    diagnostics = []
    if source_rows is not None and len(source_rows) < eligible_count:
        diagnostics.append(make_note("weightless_rows", rows=eligible_count - len(source_rows)))

    split_blocks = None
    if frequencies is None or frequencies.max() <= 1:
        frequencies = None
    else:
        if source_rows is None:
            source_rows = np.arange(table.row_count)
        frequencies = frequencies[source_rows]
        if groups is None:
            source_rows, frequencies, split_blocks = _assign_split_blocks(source_rows, frequencies)

    rows = RowSelection(table, source_rows)
    group_labels, stratum_labels = _read_groups_and_strata(groups, strata, rows)
    design = Design(
        row_count=table.row_count if source_rows is None else len(source_rows),
        weights=_combine_weights(weights, frequencies, rows),
        frequencies=frequencies,
        groups=group_labels,
        strata=stratum_labels,
        split_blocks=split_blocks,
    )
    diagnostics += _detect_single_cluster_strata(design)
    return ParsedDesign(source_rows, design, diagnostics)


def reject_dominant_weights(design: Design, rows: RowSelection) -> None:
    """Raise `InputError` if a few observations have nearly all the weight, so that no effect can be estimated."""
    if design.weights is None:
        return
    top_rows = np.argsort(-design.weights / design.row_frequencies)[:MIN_SHARED_ROWS]
    top_rows = top_rows[np.cumsum(design.row_frequencies[top_rows]) < MIN_SHARED_ROWS]
    if design.weights[top_rows].sum() > _MAX_DOMINANT_FRACTION * design.weights.sum():
        raise InputError(
            f"Fewer than {MIN_SHARED_ROWS} rows have over {_MAX_DOMINANT_FRACTION:.0%} of the total weight, and the "
            f"largest weight is in {rows.describe_row(int(top_rows[0]))}. Correct or trim sample_weight (--weights), "
            "or the exposure, which multiplies it."
        )


def regroup_split_blocks(design: Design, source_rows: NDArray | None, inputs: Sequence[NDArray]) -> Design:
    """Return `design` with one split block per source row, if nearly all source rows have distinct `inputs`.

    The observations of such a row are duplicates. Training on one and validating on another would inflate the score.
    """
    if design.split_blocks is None or source_rows is None:
        return design
    first_rows = np.flatnonzero(np.diff(source_rows, prepend=-1))
    is_repeat = pd.DataFrame({index: values[first_rows] for index, values in enumerate(inputs)}).duplicated()
    distinct_fraction = 1 - is_repeat.mean()
    if distinct_fraction >= _MIN_DISTINCT_FRACTION and len(first_rows) > _SPLIT_BLOCK_COUNT:
        return replace(design, split_blocks=renumber_labels(source_rows))
    return design


def detect_frequency_weights(
    table: TableView, sample_weight: VectorLike | None, inputs: Sequence[NDArray], y: NDArray
) -> list[Diagnostic]:
    """Return a warning if `sample_weight` looks like the counts of an aggregated table.

    That is the case if the weights are integers and the table has one row per combination of values.
    """
    if sample_weight is None:
        return []
    weights = _read_nonnegative_numbers(sample_weight, "sample_weight", "weight", table)
    if np.any(weights % 1) or not 1 < weights.max() <= _MAX_OBSERVATIONS:
        return []
    cell_count = 1
    for values in inputs:
        cell_count *= len(pd.unique(values))
        if cell_count * _MIN_FILLED_CELL_FRACTION > len(y):
            return []
    if pd.DataFrame(np.column_stack([*inputs, y])).duplicated().any():
        return []
    return [make_warning("weights_look_like_counts", rows=len(y), total=float(weights.sum()))]


def _read_nonnegative_numbers(values: VectorLike, parameter: str, noun: str, table: TableView) -> NDArray[np.float64]:
    """Return one finite, non-negative number per row of `table`. A scalar is broadcast."""
    if isinstance(values, int | float):
        values = np.full(table.row_count, values)
    all_rows = RowSelection(table)
    column_data = all_rows.read_column(values, parameter)
    if column_data.has_labels:
        column_data = convert_text_column(parameter, column_data, "number", Notation(decimal=".")).data
    numbers = column_data.values.astype(np.float64)
    remedy = f"`{parameter}` must be a finite number, 0 or more, in every row."
    all_rows.reject_rows(~np.isfinite(numbers), f"The {noun} is missing, infinite or not a number", remedy)
    all_rows.reject_rows(numbers < 0, f"The {noun} is negative", remedy)
    return numbers


def _read_weights(sample_weight: VectorLike, table: TableView) -> NDArray[np.float64]:
    """Return the weights, with 0 for those that are negligible in float32, the precision of training."""
    weights = _read_nonnegative_numbers(sample_weight, "sample_weight", "weight", table)
    mean_weight = np.sum(weights / len(weights))  # Summing first could overflow.
    weights[weights < mean_weight * float(np.finfo(np.float32).eps)] = 0
    return weights


def _read_frequencies(frequency: VectorLike, table: TableView) -> NDArray[np.float64]:
    frequencies = _read_nonnegative_numbers(frequency, "frequency", "frequency", table)
    frequencies[frequencies < np.finfo(np.float64).eps] = 0
    all_rows = RowSelection(table)
    remedy = "`frequency` must be a count of observations. Pass other weights as sample_weight (--weights)."
    all_rows.reject_rows(frequencies % 1 != 0, "The frequency is not a whole number", remedy)
    is_too_large = frequencies > _MAX_OBSERVATIONS / table.row_count
    all_rows.reject_rows(is_too_large, "The frequency is too large to sum exactly", remedy)
    return frequencies


def _find_positive_rows(weights: NDArray | None, frequencies: NDArray | None) -> NDArray[np.intp] | None:
    """Return the rows whose weight and frequency are both positive, or None if all rows are."""
    masks = [values > 0 for values in (weights, frequencies) if values is not None]
    if not masks:
        return None
    is_positive = np.logical_and.reduce(masks)
    if not is_positive.any():
        raise InputError("All weights are zero. At least one row must have a positive sample_weight and frequency.")
    return None if is_positive.all() else np.flatnonzero(is_positive)


def _combine_weights(weights: NDArray | None, frequencies: NDArray | None, rows: RowSelection) -> NDArray | None:
    """Return `Design.weights`, from the `weights` of all source rows and the `frequencies` of the selected rows."""
    if weights is None:
        return None if frequencies is None else normalize_weights(frequencies)
    row_weights = rows.take(weights / weights.max())  # Without scaling, the sum could overflow.
    if frequencies is not None:
        row_weights = row_weights * frequencies
    return normalize_weights(row_weights)


def _assign_split_blocks(source_rows: NDArray[np.intp], frequencies: NDArray[np.float64]) -> _FrequencyBlocks:
    """Assign each observation to a random block, so that a split of the blocks randomly splits the expanded table."""
    block_probabilities = np.full(_SPLIT_BLOCK_COUNT, 1 / _SPLIT_BLOCK_COUNT)
    counts = np.random.default_rng(0).multinomial(frequencies.astype(np.int64), block_probabilities)
    rows, blocks = np.nonzero(counts)
    return _FrequencyBlocks(source_rows[rows], counts[rows, blocks].astype(np.float64), renumber_labels(blocks))


def _read_groups_and_strata(
    groups: VectorLike | None, strata: VectorLike | None, rows: RowSelection
) -> tuple[NDArray[np.int32] | None, NDArray[np.int32] | None]:
    """Return `Design.groups` and `Design.strata`."""
    group_labels = None if groups is None else _read_labels(groups, "groups", "group", rows)
    stratum_labels = None if strata is None else _read_labels(strata, "strata", "stratum", rows)
    if group_labels is not None and stratum_labels is not None:
        # Surveys often restart the numbering of clusters in each stratum.
        nested_labels = stratum_labels * np.int64(group_labels.max() + 1) + group_labels
        group_labels = pd.factorize(nested_labels)[0].astype(np.int32)
    if group_labels is not None and not group_labels.any():
        raise InputError("All rows are in one group, so none can be held out. Pass at least two `groups`, or omit it.")
    if stratum_labels is not None and not stratum_labels.any():
        stratum_labels = None  # A single stratum is the same as no stratification.
    return group_labels, stratum_labels


def _read_labels(labels: VectorLike, parameter: str, noun: str, rows: RowSelection) -> NDArray[np.int32]:
    """Return the selected rows of `labels` as integers, numbered from 0 by first appearance."""
    column = read_vector(labels, parameter, rows.table.row_count).column
    column_data = to_column_data(column)
    if rows.source_rows is not None:
        column_data = column_data.take(rows.source_rows)
    if column_data.kind == "text":
        column_data = clean_labels(column_data)
    remedy = f"Give each of those rows a separate value of `{parameter}`, or remove them."
    rows.reject_rows(column_data.is_missing(), f"The {noun} is missing", remedy)
    return pd.factorize(column_data.values)[0].astype(np.int32)


def _detect_single_cluster_strata(design: Design) -> list[Diagnostic]:
    if design.strata is None:
        return []
    stratum_count = int((design.stratum_sizes == 1).sum())
    return [make_warning("lonely_units", strata=stratum_count)] if stratum_count else []
