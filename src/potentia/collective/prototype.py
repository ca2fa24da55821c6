"""The prototypes of a fitted model's members, with one output for each index of the family."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from potentia.collective.inputs import PrototypeInputs, compute_moments
from potentia.engine.layout import Workspace
from potentia.engine.network import Network
from potentia.families import Family
from potentia.networks.prototypes import center_logits, compute_correlations, estimate_prototype
from potentia.prediction.predictor import Predictor

# Correlations use a sample of at most this many matrix elements, but at least this many rows.
_MAX_SAMPLE_ELEMENTS = 2_000_000
_MIN_SAMPLE_ROWS = 2000


def compute_sample_size(predictor: Predictor, row_count: int) -> int:
    """Return how many of `row_count` rows the supposed prototype is computed from."""
    elements_per_row = max(len(predictor.encoding.sources), predictor.output_count)
    return min(row_count, max(_MAX_SAMPLE_ELEMENTS // elements_per_row, _MIN_SAMPLE_ROWS))


def combine_outputs(values: NDArray, family: Family) -> NDArray:
    """Map the last axis from the network's outputs to the family's indices. A single value is already an index."""
    if values.shape[-1] == 1:
        return values
    if family.reported_index_count == 1:
        return values @ family.index_weights[:, np.newaxis]
    return center_logits(values)


def compute_mean_slopes(
    network: Network, workspace: Workspace, preactivations: NDArray, row_weights: NDArray, family: Family
) -> NDArray[np.float32]:
    """Return the mean slope of each index with respect to the first hidden layer's `preactivations`.

    The result has shape (n_units, n_indices).
    """
    unit_count = network.layout.sizes[1]
    fractions = (row_weights / row_weights.sum()).astype(np.float32)
    weights_by_index = np.eye(family.output_count)
    if family.reported_index_count == 1:
        weights_by_index = family.index_weights[np.newaxis]
    slopes = [
        fractions @ network.compute_input_gradients(workspace, preactivations, output_weights)
        for output_weights in weights_by_index
    ]
    return np.transpose(slopes)[:unit_count]


def estimate_member_prototypes(
    predictor: Predictor, inputs: PrototypeInputs, layers: Sequence[NDArray], slopes: NDArray, method: str
) -> NDArray[np.float64]:
    """Return each network's prototype, of shape (n_networks, n_inputs, n_indices). `layers` include biases."""
    weights = [layer[:, 1:] for layer in layers]
    by_feature = estimate_prototype(weights, slopes, method, partial(combine_outputs, family=predictor.family))
    return inputs.aggregate_features(predictor.encoding, by_feature)


def compute_supposed_prototype(
    family: Family, raw_inputs: sparse.csr_array, y: NDArray, row_weights: NDArray
) -> NDArray[np.float64]:
    """Return each input's correlation with the target, of shape (n_inputs, n_indices).

    The target enters as its score under a model without inputs. That is the centered value, or the centered indicator
    of a class. For ordered classes it is a rank, and for times to an event the martingale residual.
    """
    fractions = row_weights / row_weights.sum()
    intercepts = np.tile(family.fit_intercept(y, row_weights), (len(y), 1))
    scores = family.compute_score(intercepts, y)[0][:, : family.reported_index_count].astype(np.float64)
    scores -= fractions @ scores
    scores /= np.abs(scores).max() or 1  # Keeps the squares finite.
    _, input_variances = compute_moments(raw_inputs, fractions)
    covariances = raw_inputs.T @ (fractions[:, np.newaxis] * scores)
    return compute_correlations(covariances, input_variances, fractions @ scores**2)
