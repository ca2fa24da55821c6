"""Pruning: a member drops its least salient slots during its run, and trains on with the others.

A slot that potentiality has only suppressed still lets the network fit noise, and still costs time.
"""

import numpy as np
from numpy.typing import NDArray

from potentia.engine.encoded_table import EncodedTable
from potentia.engine.layout import ACTIVATIONS, Layout, allocate_workspace
from potentia.engine.losses import LOSSES
from potentia.engine.network import Basis, Network, build_layout
from potentia.training.config import TrainingConfig

# The fractions of the run after which slots are dropped. Between them, the network shifts weight from dropped slots
# to correlated ones, and finds interactions that the noise had masked.
_PRUNING_FRACTIONS = (3 / 16, 5 / 16, 7 / 16)


def build_pruning_schedule(config: TrainingConfig, slot_count: int) -> dict[int, int]:
    """Return the number of slots to keep, by the step that starts with them. Each stage keeps the same fraction."""
    if config.kept_slot_count is None:
        return {}
    steps = [int(fraction * config.step_count) + 1 for fraction in _PRUNING_FRACTIONS]
    kept_counts = np.geomspace(slot_count, config.kept_slot_count, len(steps) + 1)[1:]
    return {step: round(kept_count) for step, kept_count in zip(steps, kept_counts, strict=True)}


def compute_saliencies(
    network: Network,
    encoded: EncodedTable,
    rows: NDArray[np.int32],
    weights: NDArray | None,
    generator: np.random.Generator,
) -> NDArray[np.float64]:
    """Return each slot's mean squared contribution to the outputs on `rows`, to first order.

    `weights` has one entry per entry of `rows`.
    """
    workspace = allocate_workspace(network.layout)
    # With random signs, one backward pass estimates the sum of squares over all outputs.
    output_signs = generator.choice([-1, 1], (len(rows), network.layout.sizes[-1]))
    preactivations = network.compute_preactivations(workspace, encoded, rows)
    gradients = network.compute_input_gradients(workspace, preactivations, output_signs)
    contributions = np.zeros((len(rows), encoded.slot_count), np.float32)
    network.add_slot_contributions(workspace, encoded, rows, gradients, contributions)
    return np.average(np.square(contributions, dtype=np.float64), axis=0, weights=weights)


def restrict_layout(layout: Layout, slot_mask: NDArray[np.bool_]) -> tuple[Layout, NDArray[np.bool_]]:
    """Return the layout that has only the slots in `slot_mask`, and the mask of its parameters among `layout`'s."""
    widths = np.diff(layout.row_offsets)
    feature_mask = slot_mask.repeat(widths)
    basis = Basis(
        dense_count=int(slot_mask[: layout.dense_count].sum()),
        numeric_count=int(slot_mask[: layout.numeric_count].sum()),
        widths=widths[slot_mask],
        knots=layout.knots[1:][feature_mask],
        gain=layout.gain[1:][feature_mask],
        row_fractions=layout.row_fractions[1:][feature_mask],
    )
    restricted_layout = build_layout(
        basis,
        layer_sizes=layout.sizes[1:].tolist(),
        activation=ACTIVATIONS[layout.activation],
        loss=LOSSES[layout.loss],
        loss_constants=layout.loss_constants.tolist(),
    )
    stride = layout.strides[0]
    parameter_mask = np.ones(layout.matrix_offsets[-1], bool)
    parameter_mask[stride : layout.matrix_offsets[1]] = feature_mask.repeat(stride)  # The first row holds the biases.
    return restricted_layout, parameter_mask


def restrict_table(encoded: EncodedTable, slot_mask: NDArray[np.bool_]) -> EncodedTable:
    """Return a copy of `encoded` that has only the slots in `slot_mask`."""
    restricted = EncodedTable.allocate_empty(encoded.row_count, int(slot_mask.sum()))
    np.compress(slot_mask, encoded.matrix, axis=1, out=restricted.matrix)
    return restricted
