"""The nodes that compute the raw prediction from the columns, in the steps that `Predictor` documents.

Each function appends nodes to `graph` and returns the name of the resulting tensor.
"""

from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from potentia.deployment.onnx.graph import DOUBLE, FLOAT, INT64, Graph
from potentia.prediction.encoding import Encoding
from potentia.prediction.predictor import KNOTS, LEVEL, MISSING, Predictor

_OPERATOR_BY_ACTIVATION = {"identity": "Identity", "relu": "Relu", "tanh": "Tanh", "logistic": "Sigmoid"}
# Values gathered from the lookup table per chunk of rows: about what a processor's cache holds.
_MAX_GATHERED_VALUES = 1 << 20
_MIN_CHUNK_SIZE = 16


def add_raw_prediction(graph: Graph, predictor: Predictor, columns: dict[int, str]) -> str:
    """Add the raw prediction, as doubles of shape (n_rows, n_outputs).

    `columns` maps a column's index to a tensor of doubles: its numbers, or the codes of its levels.
    """
    slot_columns = [graph.Unsqueeze(columns[source], [1]) for source in predictor.encoding.sources.tolist()]
    slot_values = graph.Concat(*slot_columns, axis=1)  # (n_rows, n_slots)
    unit_count = predictor.member_count * predictor.layers[0].shape[2]
    values_per_row = 2 * len(slot_columns) * unit_count  # A slot gathers at most two rows of the lookup table.
    chunk_size = max(_MAX_GATHERED_VALUES // values_per_row, _MIN_CHUNK_SIZE)
    outputs = graph.add_chunk_loop(
        slot_values,
        chunk_size,
        lambda body, chunk: _add_ensemble_mean(body, predictor, chunk),
        predictor.output_count,
    )
    scaled_outputs = graph.Mul(graph.Cast(outputs, to=DOUBLE), float(predictor.scale))
    return graph.Add(scaled_outputs, float(predictor.offset))


def _add_ensemble_mean(graph: Graph, predictor: Predictor, slot_values: str) -> str:
    """Add the mean output of the members. Members with the same activation are computed as one batch."""
    member_order = np.argsort(predictor.activations, kind="stable")
    preactivations = _add_first_layer(graph, predictor, slot_values, member_order)
    preactivations = graph.Reshape(preactivations, [0, predictor.member_count, -1])
    preactivations = graph.Transpose(preactivations, perm=[1, 0, 2])  # (n_members, n_rows, n_units)

    batch_outputs = []
    batch_start = 0
    for activation, batch in groupby(member_order, key=lambda member: predictor.activations[member]):
        members = list(batch)
        add_activation = getattr(graph, _OPERATOR_BY_ACTIVATION[activation])
        units = graph.Slice(preactivations, [batch_start], [batch_start + len(members)], [0])
        for layer in predictor.layers[1:]:
            biases = layer[members, :1]
            weights = layer[members, 1:]
            units = graph.Add(graph.MatMul(add_activation(units), weights), biases)
        batch_outputs.append(units)
        batch_start += len(members)
    return graph.ReduceMean(graph.Concat(*batch_outputs, axis=0), axes=[0], keepdims=0)


def _add_first_layer(graph: Graph, predictor: Predictor, slot_values: str, members: NDArray[np.intp]) -> str:
    """Add the first layer's preactivations, with the units of all `members` concatenated.

    They are the biases plus a weighted sum of rows of the lookup table.
    """
    encoding = predictor.encoding
    lookup_table = np.concatenate(predictor.lookup_table[members], axis=1)
    unknown_level_row = len(lookup_table)
    lookup_table = np.concatenate([lookup_table, np.zeros_like(lookup_table[:1])])
    row_indices = []
    coefficients = []

    dense_slots = np.flatnonzero(encoding.kinds < KNOTS)
    if len(dense_slots):
        values = _add_standardization(graph, encoding, slot_values, dense_slots)
        row_indices.append(graph.Expand(encoding.feature_offsets[dense_slots], graph.Shape(values)))
        coefficients.append(values)

    knot_slots = np.flatnonzero(encoding.kinds == KNOTS)
    if len(knot_slots):
        values = _add_standardization(graph, encoding, slot_values, knot_slots)
        lower_knot, fraction = _add_knot_search(graph, encoding, values, knot_slots)
        row_indices += [lower_knot, graph.Add(lower_knot, 1)]
        coefficients += [graph.Sub(np.float32(1), fraction), fraction]

    level_slots = np.flatnonzero(encoding.kinds == LEVEL)
    if len(level_slots):
        codes = graph.Cast(graph.Gather(slot_values, level_slots, axis=1), to=INT64)
        # For a level, `knots` holds the index of its lookup row within the slot.
        row_by_feature = np.repeat(encoding.feature_offsets[:-1], encoding.widths) + encoding.knots.astype(np.int64)
        level_rows = graph.Gather(row_by_feature, graph.Add(codes, encoding.feature_offsets[level_slots]))
        row_indices.append(graph.Where(graph.Less(codes, 0), unknown_level_row, level_rows))
        coefficients.append(graph.Expand(np.float32(1), graph.Shape(codes)))

    gathered_rows = graph.Gather(lookup_table, graph.Concat(*row_indices, axis=1))  # (n_rows, n_terms, n_units)
    weighted_sums = graph.MatMul(graph.Unsqueeze(graph.Concat(*coefficients, axis=1), [1]), gathered_rows)
    biases = predictor.layers[0][members, 0].ravel()
    return graph.Add(weighted_sums, biases)


def _add_standardization(graph: Graph, encoding: Encoding, slot_values: str, slots: NDArray[np.intp]) -> str:
    """Add the clipped, imputed, standardized and softly bounded values of the numeric `slots`, as floats."""
    center = encoding.center[slots]
    is_indicator = encoding.kinds[slots] == MISSING
    values = graph.Gather(slot_values, slots, axis=1)
    is_missing = graph.IsNaN(values)
    values = graph.Min(graph.Max(values, encoding.low[slots]), encoding.high[slots])
    # A missing indicator is 1 or 0. Any other slot keeps its value, or is imputed with its center.
    values = graph.Where(is_missing, np.where(is_indicator, 1, center), graph.Mul(values, 1.0 - is_indicator))
    z_scores = graph.Div(graph.Sub(values, center), encoding.scale[slots])

    # z / (1 + softness * z**4) ** (1 / 4)
    squares = graph.Mul(z_scores, z_scores)
    radicand = graph.Add(graph.Mul(graph.Mul(squares, squares), encoding.softness[slots]), 1.0)
    return graph.Cast(graph.Div(z_scores, graph.Sqrt(graph.Sqrt(radicand))), to=FLOAT)


def _add_knot_search(graph: Graph, encoding: Encoding, values: str, slots: NDArray[np.intp]) -> tuple[str, str]:
    """Add a binary search: the feature index of the knot below each value, and the fraction of the gap to the next."""
    first_knots = encoding.feature_offsets[slots]
    knot_counts = encoding.widths[slots]
    max_lower_knots = first_knots + knot_counts - 2
    lower_knot = graph.Expand(first_knots, graph.Shape(values))
    for bit in reversed(range(int(knot_counts.max() - 2).bit_length())):
        candidate = graph.Min(graph.Add(lower_knot, 1 << bit), max_lower_knots)
        is_below_candidate = graph.Less(values, graph.Gather(encoding.knots, candidate))
        lower_knot = graph.Where(is_below_candidate, lower_knot, candidate)

    gaps = np.diff(encoding.knots, append=np.float32(np.inf))
    distance = graph.Sub(values, graph.Gather(encoding.knots, lower_knot))
    fraction = graph.Div(distance, graph.Gather(gaps, lower_knot))
    return lower_knot, graph.Clip(fraction, np.float32(0), np.float32(1))
