"""Out-of-fold predictions, and the reduction in loss from averaging members.

The mean of m members has a loss that is A (1 - 1 / m) lower than that of an average member. A is the ensemble's
*ambiguity* (Krogh and Vedelsby, 1995), which measures how much the members disagree.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from potentia.data.sample import Sample
from potentia.prediction.predictor import Predictor
from potentia.training.member import TrainedMember

_MAX_AMBIGUITY_ROWS = 8192


def estimate_ambiguity(predictor: Predictor, sample: Sample) -> tuple[float, float]:
    """Return the ensemble's ambiguity and its loss, on a subsample of the rows.

    Both are approximate on small tables, because the members were trained on most of these rows.
    """
    row_count = min(len(sample.y), _MAX_AMBIGUITY_ROWS)
    rows = np.random.default_rng(0).choice(len(sample.y), row_count, replace=False)
    encoded = predictor.encoding.encode_rows(sample.columns, rows)
    encoded_rows = np.arange(row_count, dtype=np.int32)
    workspace = predictor.allocate_workspace()
    raw_predictions = [
        predictor.to_raw_prediction(network.compute_outputs(workspace, encoded, encoded_rows))
        for network in predictor.networks
    ]

    def compute_mean_loss(raw_prediction: NDArray) -> float:
        losses = predictor.family.compute_losses(raw_prediction, sample.y[rows])
        return float(np.average(losses, weights=sample.design.row_weights[rows]))

    member_loss = float(np.mean([compute_mean_loss(raw_prediction) for raw_prediction in raw_predictions]))
    ensemble_loss = compute_mean_loss(np.mean(raw_predictions, axis=0))
    ambiguity = max(member_loss - ensemble_loss, 0) / (1 - 1 / predictor.member_count)
    return ambiguity, ensemble_loss


def average_out_of_fold(
    predictor: Predictor,
    members: Sequence[TrainedMember],
    validation_masks: NDArray[np.bool_],
    sample: Sample,
    default_ambiguity: float,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the out-of-fold raw predictions, of shape (n_rows, n_outputs), and each row's excess loss.

    The prediction is the mean over the members that held the row out, or NaN if none did. The excess loss is what
    averaging all members instead would save, and follows from the ambiguity of the row's members. A row with one
    member uses the mean ambiguity of the rows with several, or `default_ambiguity` if there are no such rows.
    `validation_masks` has shape (n_members, n_rows).
    """
    row_count = len(sample.y)
    family = sample.target.family
    member_counts = validation_masks.sum(axis=0)
    has_several = member_counts > 1
    raw_prediction = np.zeros((row_count, predictor.output_count))
    member_loss_sums = np.zeros(row_count)
    for member, mask in zip(members, validation_masks, strict=True):
        rows = np.flatnonzero(mask)
        member_prediction = predictor.to_raw_prediction(member.out_of_fold_outputs)
        raw_prediction[rows] += member_prediction
        is_shared = has_several[rows]
        if is_shared.any():
            shared_rows = rows[is_shared]
            member_loss_sums[shared_rows] += family.compute_losses(member_prediction[is_shared], sample.y[shared_rows])
    with np.errstate(invalid="ignore"):
        raw_prediction /= member_counts[:, np.newaxis]

    ambiguities = np.full(row_count, default_ambiguity)
    if has_several.any():
        loss_reductions = member_loss_sums[has_several] / member_counts[has_several]
        loss_reductions -= family.compute_losses(raw_prediction[has_several], sample.y[has_several])
        ambiguities[has_several] = loss_reductions / (1 - 1 / member_counts[has_several])
        ambiguities[~has_several] = ambiguities[has_several].mean()
    excess_loss = ambiguities * (1 / np.maximum(member_counts, 1) - 1 / len(members))
    excess_loss[member_counts == 0] = 0
    return raw_prediction, excess_loss
