"""A fitted model's members as ordinary networks, and the features that their first layer reads."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from potentia.engine.encoded_table import KNOTS, LEVEL, EncodedTable
from potentia.networks.adapters import build_member
from potentia.networks.member import Member
from potentia.prediction.encoding import Encoding
from potentia.prediction.predictor import Predictor


def expand_features(encoding: Encoding, encoded: EncodedTable, feature_order: NDArray) -> NDArray[np.float64]:
    """Build the basis that the engine only looks up, with one column per row index in `feature_order`."""
    features = np.empty((encoded.row_count, len(encoding.knots)))
    for slot, kind in enumerate(encoding.kinds):
        columns = slice(encoding.feature_offsets[slot], encoding.feature_offsets[slot + 1])
        positions = encoded.matrix[:, [slot]].astype(np.float64)
        indices = np.arange(encoding.widths[slot])
        gains = encoding.gain[columns]
        fractions = encoding.row_fractions[columns].astype(np.float64)
        if kind == LEVEL:
            is_known = positions >= 0
            features[:, columns] = is_known * gains * ((positions == indices) - fractions)
        elif kind == KNOTS:
            knots = encoding.knots[columns]
            ramps = np.clip(positions - indices + 1, 0, 1)
            ramp_means = np.cumsum(fractions[::-1])[::-1]
            features[:, columns] = gains * (ramps - ramp_means)
            # The slot's first feature is its linear term.
            features[:, columns.start] = np.interp(positions[:, 0], indices, knots) - fractions @ knots
        else:
            features[:, columns] = positions
    features = features[:, feature_order]
    # A rare level may read another level's row. Its column is then 0, so that the row counts once.
    _, first_indices = np.unique(feature_order, return_index=True)
    features[:, np.setdiff1d(np.arange(len(feature_order)), first_indices)] = 0
    return features


def extract_members(predictor: Predictor, layers: Sequence[NDArray], feature_order: NDArray) -> tuple[Member, ...]:
    """Convert `layers`, each of shape (n_members, 1 + fan_in, fan_out).

    The members' outputs times `predictor.scale` are the raw prediction.
    """
    members = []
    for index, activation in enumerate(predictor.activations):
        weights = [layer[index, 1:].astype(np.float64) for layer in layers]
        biases = [layer[index, 0].astype(np.float64) for layer in layers]
        weights[0] = weights[0][feature_order]
        biases[-1] += predictor.offset / predictor.scale
        members.append(build_member(weights, biases, activation))
    return tuple(members)
