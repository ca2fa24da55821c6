"""Monotonic constraints: parsing `monotonic_cst`, enforcing it by the signs of the weights, and testing it."""

from collections.abc import Iterable, Mapping
from numbers import Real

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from potentia.data.column_data import format_label
from potentia.data.design import Design
from potentia.data.sample import Sample
from potentia.data.schema import Schema
from potentia.diagnostics.phrases import format_count, quote_text, require_columns
from potentia.diagnostics.records import Diagnostic, make_warning
from potentia.engine.encoded_table import MISSING
from potentia.engine.layout import Layout, allocate_aligned
from potentia.engine.network import split_layers
from potentia.errors import InputError
from potentia.families import CompetingRisks
from potentia.prediction.encoding import Encoding

# Maps a column's index to 1 if the prediction must not decrease with it, and to -1 if it must not increase.
type Directions = Mapping[int, int]

# Hidden units cycle through these directions. A unit with direction 0 does not depend on any constrained input.
_HIDDEN_UNIT_DIRECTIONS = (1, -1, 0)
_THRESHOLD_QUANTILES = np.arange(1, 10) / 10
_SIGNIFICANCE_LEVEL = 0.01  # The probability of any warning if all constraints are true.
_MIN_CLUSTERS_PER_SIDE = 10  # With fewer on one side of a threshold, the score is not approximately normal.


def parse_directions(constraints: Mapping | Iterable | None, sample: Sample) -> dict[int, int]:
    """Validate `monotonic_cst`, and return the nonzero directions by column index.

    `constraints` maps column names or indices to directions, or lists one direction per column.
    """
    directions = {}
    for index, direction in _index_constraints(constraints, sample.schema).items():
        column = sample.schema.columns[index]
        name = quote_text(column.name)
        if not isinstance(direction, Real) or direction not in (-1, 0, 1):
            raise InputError(f"monotonic_cst must be 1 (up), -1 (down) or 0 (free), but is {direction!r} for {name}.")
        if direction == 0:
            continue
        if column.kind == "category":
            raise InputError(
                f"{name} is a category, whose levels have no order, so it cannot be monotone. "
                "Encode its levels as numbers, or remove it from monotonic_cst."
            )
        directions[index] = 1 if direction == 1 else -1
    if directions and isinstance(sample.target.family, CompetingRisks):
        raise InputError(
            "monotonic_cst cannot be used with competing events, because the risk of the event of interest depends on "
            "the hazards of both. Omit it."
        )
    if directions and sample.target.family.index_count > 1:
        raise InputError(
            "monotonic_cst cannot be used, because the target's classes have no order. "
            'If they are ordered, use family="ordinal" (--task ordinal).'
        )
    return directions


def _index_constraints(constraints: Mapping | Iterable | None, schema: Schema) -> dict[int, object]:
    """Return the values of `constraints` by column index, without validating them."""
    if constraints is None:
        return {}
    names = schema.names
    if hasattr(constraints, "items"):  # A pandas Series is not a Mapping.
        return {_find_column_index(key, schema): direction for key, direction in constraints.items()}
    if isinstance(constraints, str) or not np.iterable(constraints):
        raise InputError(
            f"monotonic_cst must map columns to directions, such as {{'income': -1}}, not {constraints!r}."
        )
    directions = list(constraints)
    if len(directions) != len(names):
        raise InputError(
            f"monotonic_cst has {format_count(len(directions), 'value')}, but the table has "
            f"{format_count(len(names), 'column')}. Pass one direction per column, or a dict."
        )
    return dict(enumerate(directions))


def _find_column_index(key: object, schema: Schema) -> int:
    """Return the index of the column `key`. An integer is an index, unless it is also the name of a column."""
    names = schema.names
    if isinstance(key, int | np.integer) and str(key) not in names and 0 <= key < len(names):
        return int(key)
    name = format_label(key)
    require_columns([name], names, "monotonic_cst")
    return names.index(name)


def build_weight_signs(directions: Directions, encoding: Encoding, layout: Layout) -> NDArray[np.float32] | None:
    """Return the required sign of each parameter: 0 if it is free, NaN if it is fixed at zero. None if all are free.

    Every feature of a numeric input increases with that input, and every activation function is increasing. So a unit
    is increasing if its weights from increasing sources are positive and those from decreasing sources are negative.
    The outputs are increasing units.
    """
    if not directions:
        return None
    slot_directions = np.array([directions.get(source, 0) for source in encoding.sources.tolist()])
    slot_directions[encoding.kinds == MISSING] = 0  # A missing value is not ordered relative to other values.
    source_directions = np.repeat(slot_directions, encoding.widths)
    signs = allocate_aligned(layout.matrix_offsets[-1])
    matrices = [layer[1:] for layer in split_layers(layout, signs)]
    for matrix in matrices:
        is_output_layer = matrix is matrices[-1]
        target_directions = np.resize(1 if is_output_layer else _HIDDEN_UNIT_DIRECTIONS, matrix.shape[1])
        matrix[:] = np.outer(source_directions, target_directions)
        matrix[np.ix_(source_directions != 0, target_directions == 0)] = np.nan
        source_directions = target_directions
    return signs


def diagnose_constraints(directions: Directions, sample: Sample, out_of_fold_raw: NDArray) -> tuple[Diagnostic, ...]:
    """Return a warning for each constraint that the data contradict.

    A false constraint leaves residuals against its direction above some threshold of the input. This runs the score
    test for a step function at several thresholds, with a Bonferroni correction.
    """
    if not directions:
        return ()
    has_prediction = np.isfinite(out_of_fold_raw[:, 0])
    scores = np.zeros(len(out_of_fold_raw))
    family = sample.target.family
    scores[has_prediction] = family.compute_score(out_of_fold_raw[has_prediction], sample.y[has_prediction])[0][:, 0]
    warnings = []
    for index, direction in directions.items():
        if not sample.schema.columns[index].is_numeric:
            continue
        min_z = _compute_min_z_statistic(sample.design, sample.columns[index], direction * scores, has_prediction)
        adjusted_p_value = ndtr(min_z) * len(_THRESHOLD_QUANTILES) * len(directions)
        if adjusted_p_value < _SIGNIFICANCE_LEVEL:
            warnings.append(make_warning("constraint_disagrees", sample.schema.names[index], direction=direction))
    return tuple(warnings)


def _compute_min_z_statistic(
    design: Design, values: NDArray, scores: NDArray, has_prediction: NDArray[np.bool_]
) -> float:
    """Return the lowest z statistic, at most 0, of `scores` above minus below a threshold of `values`."""
    is_usable = has_prediction & ~np.isnan(values)
    if not is_usable.any():
        return 0.0
    weights = design.row_weights * is_usable
    weighted_scores = weights * (scores - np.average(scores, weights=weights))
    min_z = 0.0
    for threshold in np.unique(np.quantile(values[is_usable], _THRESHOLD_QUANTILES)):
        is_above = values > threshold
        cluster_count = min(design.count_effective_clusters(weights * side) for side in (is_above, ~is_above))
        if cluster_count >= _MIN_CLUSTERS_PER_SIDE:
            score_terms = weighted_scores * (is_above - np.average(is_above, weights=weights))
            standard_error = np.sqrt(design.estimate_variance(score_terms) + 1e-300)
            min_z = min(min_z, score_terms.sum() / standard_error)
    return min_z
