"""Attribution of each row's prediction to the original columns, by integrated gradients.

The path is a straight line from the baseline row, at which no input adds anything to the first layer, to the row.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax

from potentia import parallel
from potentia.engine.encoded_table import EncodedTable
from potentia.engine.layout import Workspace
from potentia.families import Family
from potentia.prediction.predictor import Predictor

# Quadrature points on the path, summed over the members. The members' points interleave, so that their errors cancel.
_TOTAL_PATH_POINTS = 64
_MIN_POINTS_PER_MEMBER = 4
# Quadrature points for the gradient of a class's log-odds.
_LOG_ODDS_POINTS = 4


def compute_contributions(
    predictor: Predictor, columns: Sequence[NDArray], outcome: int
) -> tuple[NDArray[np.float64], float]:
    """Return the contributions, of shape (n_rows, n_columns), and the baseline.

    A row's contributions and the baseline add up to the family's linear index number `outcome`.
    """
    encoding = predictor.encoding
    family = predictor.family
    baseline_raw = _predict_baseline_raw(predictor)
    baseline = _compute_linear_index(family, baseline_raw, outcome)[0]
    contributions = np.zeros((len(columns[0]), len(columns)))

    def attribute_chunk(chunk: slice) -> None:
        encoded = encoding.encode_rows(columns, chunk)
        workspace = predictor.allocate_workspace()
        raw_prediction = predictor.predict_raw_encoded(encoded, workspace)
        output_weights = _compute_output_weights(family, baseline_raw, raw_prediction, outcome)
        slot_contributions = _integrate_gradients(predictor, workspace, encoded, output_weights)

        # Distribute the quadrature error over the slots in proportion to their magnitudes.
        linear_index = _compute_linear_index(family, raw_prediction, outcome)
        quadrature_error = linear_index - baseline - slot_contributions.sum(axis=1)
        magnitudes = np.abs(slot_contributions) + 1e-300
        slot_contributions += magnitudes / magnitudes.sum(axis=1, keepdims=True) * quadrature_error[:, np.newaxis]

        for slot, source in enumerate(encoding.sources.tolist()):
            contributions[chunk, source] += slot_contributions[:, slot]

    parallel.run_parallel(attribute_chunk, predictor.iter_chunks(len(contributions)))
    return contributions, float(baseline)


def _predict_baseline_raw(predictor: Predictor) -> NDArray[np.float64]:
    """Return the raw prediction of the baseline row, of shape (1, n_outputs)."""
    encoding = predictor.encoding
    baseline_row = EncodedTable.allocate_empty(1, len(encoding.sources))
    # -1 is the code of an unknown level, which selects the lookup table's row of zeros.
    baseline_row.matrix[:, encoding.basis.dense_count :] = -1
    return predictor.predict_raw_encoded(baseline_row, predictor.allocate_workspace())


def _compute_linear_index(family: Family, raw_prediction: NDArray[np.float64], outcome: int) -> NDArray[np.float64]:
    """Return the quantity to attribute, of shape (n_rows,). For several classes, it is the log-odds of `outcome`."""
    if family.reported_index_count == 1:
        return family.compute_index(raw_prediction)[:, 0]
    # `compute_index` clips the log-odds, which would hide the contributions to a near-certain class.
    return raw_prediction[:, outcome] - logsumexp(np.delete(raw_prediction, outcome, axis=1), axis=1)


def _compute_output_weights(
    family: Family, baseline_raw: NDArray[np.float64], raw_prediction: NDArray[np.float64], outcome: int
) -> NDArray[np.float64]:
    """Return the gradient of the linear index with respect to the raw prediction, averaged along the path.

    The result has shape (n_rows, n_outputs).
    """
    if family.reported_index_count == 1:
        return np.tile(family.index_weights, (len(raw_prediction), 1))
    points = np.arange(0.5, _LOG_ODDS_POINTS) / _LOG_ODDS_POINTS
    other_logits = [
        np.delete(baseline_raw + point * (raw_prediction - baseline_raw), outcome, axis=1) for point in points
    ]
    other_weights = -softmax(other_logits, axis=-1).mean(axis=0)
    return np.insert(other_weights, outcome, 1, axis=1)


def _integrate_gradients(
    predictor: Predictor, workspace: Workspace, encoded: EncodedTable, output_weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return each slot's integrated gradient by the midpoint rule, of shape (n_rows, n_slots)."""
    rows = np.arange(encoded.row_count, dtype=np.int32)
    member_count = predictor.member_count
    point_count = member_count * max(_TOTAL_PATH_POINTS // member_count, _MIN_POINTS_PER_MEMBER)
    points = (np.arange(point_count, dtype=np.float32) + 0.5) / point_count

    slot_contributions = np.zeros(encoded.matrix.shape, np.float32)
    for member, network in enumerate(predictor.networks):
        # The first layer's preactivations, without their biases, are proportional to the position on the path.
        weighted_sums = network.compute_preactivations(workspace, encoded, rows)
        row_count, unit_count = weighted_sums.shape
        biases = np.tile(network.parameters[:unit_count], (row_count, 1))  # Broadcasting a short row is slower.
        weighted_sums -= biases

        gradients = np.zeros_like(weighted_sums)
        preactivations = np.empty_like(weighted_sums)
        for point in points[member::member_count]:
            np.multiply(weighted_sums, point, out=preactivations)
            preactivations += biases
            gradients += network.compute_input_gradients(workspace, preactivations, output_weights)
        network.add_slot_contributions(workspace, encoded, rows, gradients, slot_contributions)
    return slot_contributions.astype(np.float64) * (predictor.scale / point_count)
