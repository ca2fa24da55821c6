"""The Python interface to the kernels. Compiled code has no bounds checks, so array shapes are validated here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from potentia.engine import evaluation, optimizer
from potentia.engine.encoded_table import EncodedTable
from potentia.engine.layout import (
    ACTIVATIONS,
    Layout,
    Weights,
    Workspace,
    allocate_aligned,
    allocate_workspace,
    round_up_to_width,
)
from potentia.engine.losses import LOSSES, count_target_columns
from potentia.engine.optimizer import RANDOM_STATE, UPDATE_COUNT, AdamState, TrainingData
from potentia.engine.tiles import BLOCK_ROWS

_NO_PREACTIVATIONS = np.zeros((0, 0), np.float32)
_MAX_TABLE_SIZE = 2**31 - 1  # `Workspace.table_offsets` is int32.


def check_shape(name: str, array: NDArray, expected: tuple[int, ...]) -> None:
    """Raise ValueError unless `array` has the shape `expected`."""
    if array.shape != expected:
        raise ValueError(f"`{name}` has shape {array.shape}; expected {tuple(map(int, expected))}.")


@dataclass(frozen=True)
class Basis:
    """The features that the slots expand to. See `layout` for the kinds of slot."""

    dense_count: int  # Number of dense slots.
    numeric_count: int  # Number of dense slots plus knot slots.
    widths: NDArray[np.int64]  # (slots,) number of features in each slot
    knots: NDArray[np.float32]  # (features,) value of the linear term at each knot
    gain: NDArray[np.float32]  # (features,) height of each ramp or level indicator
    row_fractions: NDArray[np.float32]  # (features,) fraction of training rows at each knot or level, for centering

    def __post_init__(self) -> None:
        slot_count = self.widths.size
        check_shape("widths", self.widths, (slot_count,))
        if not 0 <= self.dense_count <= self.numeric_count <= slot_count:
            raise ValueError(
                f"`dense_count` is {self.dense_count} and `numeric_count` is {self.numeric_count}; "
                f"expected 0 <= dense_count <= numeric_count <= {slot_count}."
            )
        dense_widths = self.widths[: self.dense_count]
        if (dense_widths != 1).any():
            raise ValueError(f"`widths` of the dense slots is {dense_widths}; expected all to be 1.")
        if ((self.widths < 1) | (self.widths > self.knots.size)).any():
            raise ValueError(f"`widths` is {self.widths}; expected values from 1 to {self.knots.size}.")
        feature_count = int(self.widths.sum())
        check_shape("knots", self.knots, (feature_count,))
        check_shape("gain", self.gain, (feature_count,))
        check_shape("row_fractions", self.row_fractions, (feature_count,))


def build_layout(
    basis: Basis, layer_sizes: Sequence[int], activation: str, loss: str, loss_constants: Sequence[float] = ()
) -> Layout:
    """Return the layout of a network whose hidden and output layers have `layer_sizes` units."""
    feature_count = len(basis.knots)
    strides = [round_up_to_width(layer_sizes[0]), *layer_sizes[1:]]
    if min(layer_sizes) < 1:
        raise ValueError(f"`layer_sizes` is {list(layer_sizes)}; expected at least one unit in every layer.")
    table_size = (feature_count + 2) * strides[0]
    if table_size > _MAX_TABLE_SIZE:
        raise ValueError(
            f"`layer_sizes[0]` is {layer_sizes[0]}, which with {feature_count} features needs a lookup table of "
            f"{table_size} values; expected at most {_MAX_TABLE_SIZE}."
        )
    fan_ins = [feature_count, *layer_sizes[:-1]]
    sizes = [len(basis.widths), *layer_sizes]
    matrix_sizes = [round_up_to_width((1 + fan_in) * stride) for fan_in, stride in zip(fan_ins, strides, strict=True)]
    block_sizes = [(1 + round_up_to_width(size)) * BLOCK_ROWS for size in sizes]
    return Layout(
        activation=ACTIVATIONS.index(activation),
        loss=LOSSES.index(loss),
        depth=len(layer_sizes),
        dense_count=basis.dense_count,
        numeric_count=basis.numeric_count,
        sizes=np.array(sizes, np.int64),
        strides=np.array(strides, np.int64),
        matrix_offsets=_compute_offsets(matrix_sizes),
        block_offsets=_compute_offsets(block_sizes),
        row_offsets=1 + _compute_offsets(basis.widths),
        knots=_prepend_bias_entry(basis.knots),
        gain=_prepend_bias_entry(basis.gain),
        row_fractions=_prepend_bias_entry(basis.row_fractions),
        loss_constants=np.array(loss_constants, np.float32),
    )


def _compute_offsets(sizes: ArrayLike) -> NDArray[np.int64]:
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def _prepend_bias_entry(feature_values: NDArray) -> NDArray[np.float32]:
    return np.concatenate([[0], feature_values]).astype(np.float32)


def split_layers(layout: Layout, parameters: NDArray[np.float32]) -> list[NDArray[np.float32]]:
    """Return views of flat `parameters` as matrices of shape (..., 1 + fan_in, fan_out), with the biases in row 0."""
    heights = [layout.row_offsets[-1], *(layout.sizes[1:-1] + 1)]
    layers = []
    for index, height in enumerate(heights):
        start = layout.matrix_offsets[index]
        stride = layout.strides[index]
        padded_matrix = parameters[..., start : start + height * stride].reshape(*parameters.shape[:-1], height, stride)
        layers.append(padded_matrix[..., : layout.sizes[index + 1]])
    return layers


def stack_layers(layout: Layout, member_parameters: Sequence[NDArray[np.float32]]) -> tuple[NDArray[np.float32], ...]:
    """Return one array of shape (members, 1 + fan_in, fan_out) per layer, from each member's flat parameters."""
    member_layers = [split_layers(layout, parameters) for parameters in member_parameters]
    return tuple(np.array(matrices) for matrices in zip(*member_layers, strict=True))


def get_ramp_mask(layout: Layout) -> NDArray[np.bool_]:
    """Return whether each row of the first matrix is the weight of a ramp."""
    is_ramp = np.arange(layout.row_offsets[-1]) < layout.row_offsets[layout.numeric_count]
    is_ramp[0] = False  # The biases.
    is_ramp[layout.row_offsets[: layout.numeric_count]] = False  # The linear terms.
    return is_ramp


class Network:
    """One member of an ensemble, initialized to zero.

    `layers` are views of the flat array `parameters`. After changing either in place, call `refresh_table`.
    In the methods, `preactivations` are those of the first hidden layer. They and their `gradients` have shape
    (rows, layout.strides[0]), and are zero in the padding after the last unit.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        # A value at the last knot reads one more row, with a coefficient of zero, so both arrays have a padding row.
        stride = int(layout.strides[0])
        padded_parameters = allocate_aligned(layout.matrix_offsets[-1] + stride)
        lookup_table = allocate_aligned((layout.row_offsets[-1] + 1) * stride)
        self.parameters = padded_parameters[:-stride]
        self.layers = split_layers(layout, self.parameters)
        self._weights = Weights(padded_parameters, lookup_table)

    @property
    def lookup_table(self) -> NDArray[np.float32]:
        """The preactivation term of each dense slot, knot and level, of shape (features, units)."""
        first_matrix = self.layers[0]
        height, unit_count = first_matrix.shape
        dense_end = 1 + self.layout.dense_count
        table = self._weights.lookup_table.reshape(-1, self.layout.strides[0])
        return np.concatenate([first_matrix[1:dense_end], table[dense_end:height, :unit_count]])

    def set_layers(self, layers: Sequence[NDArray]) -> Self:
        """Copy the matrices `layers` into the network, and refresh its lookup table."""
        for destination, source in zip(self.layers, layers, strict=True):
            destination[:] = source
        self.refresh_table()
        return self

    def set_parameters(self, parameters: NDArray[np.float32]) -> Self:
        """Copy the flat `parameters` into the network, and refresh its lookup table."""
        self.parameters[:] = parameters
        self.refresh_table()
        return self

    def refresh_table(self) -> None:
        """Recompute the lookup table from the parameters."""
        evaluation.refresh_table(self.layout, self._weights)

    def add_outputs(
        self, workspace: Workspace, encoded: EncodedTable, rows: NDArray[np.int32], outputs: NDArray[np.float64]
    ) -> None:
        """Add the outputs for `rows` of `encoded` to `outputs`, of shape (len(rows), outputs)."""
        _check_slot_count(encoded, self.layout)
        check_shape("outputs", outputs, (len(rows), self.layout.sizes[-1]))
        table = encoded.read_only_buffer
        evaluation.add_outputs(self.layout, self._weights, workspace, table, rows, outputs, _NO_PREACTIVATIONS)

    def compute_outputs(
        self, workspace: Workspace, encoded: EncodedTable, rows: NDArray[np.int32]
    ) -> NDArray[np.float64]:
        """Return the outputs for `rows` of `encoded`, of shape (len(rows), outputs)."""
        outputs = np.zeros((len(rows), self.layout.sizes[-1]))
        self.add_outputs(workspace, encoded, rows, outputs)
        return outputs

    def compute_preactivations(
        self, workspace: Workspace, encoded: EncodedTable, rows: NDArray[np.int32]
    ) -> NDArray[np.float32]:
        """Return the first hidden layer's preactivations for `rows` of `encoded`."""
        _check_slot_count(encoded, self.layout)
        outputs = np.zeros((len(rows), self.layout.sizes[-1]))
        preactivations = np.empty((len(rows), self.layout.strides[0]), np.float32)
        table = encoded.read_only_buffer
        evaluation.add_outputs(self.layout, self._weights, workspace, table, rows, outputs, preactivations)
        return preactivations

    def add_changed_outputs(
        self,
        workspace: Workspace,
        preactivations: NDArray,
        rows: NDArray[np.int32],
        slots: NDArray,
        values: NDArray,
        outputs: NDArray,
    ) -> None:
        """Add to `outputs[rows]` the outputs after `slots` change from `values[0]` to `values[1]`.

        `preactivations` are those of `rows` before the change. `values` has shape (2, len(outputs), len(slots)).
        """
        check_shape("values", values, (2, len(outputs), len(slots)))
        check_shape("preactivations", preactivations, (len(rows), self.layout.strides[0]))
        evaluation.add_changed_outputs(
            self.layout, self._weights, workspace, preactivations, rows, slots, values, outputs
        )

    def compute_input_gradients(
        self, workspace: Workspace, preactivations: NDArray[np.float32], output_weights: ArrayLike
    ) -> NDArray[np.float32]:
        """Return the gradient of each row's `outputs · output_weights` with respect to its `preactivations`.

        `output_weights` is broadcast to shape (rows, outputs).
        """
        row_count = len(preactivations)
        broadcast_weights = np.empty((row_count, self.layout.sizes[-1]), np.float32)
        broadcast_weights[:] = output_weights
        gradients = np.empty((row_count, self.layout.strides[0]), np.float32)
        preactivations = preactivations.reshape(gradients.shape)
        evaluation.compute_input_gradients(
            self.layout, self._weights, workspace, preactivations, broadcast_weights, gradients
        )
        return gradients

    def add_slot_contributions(
        self,
        workspace: Workspace,
        encoded: EncodedTable,
        rows: NDArray[np.int32],
        gradients: NDArray,
        contributions: NDArray[np.float32],
    ) -> None:
        """Add to `contributions[row, slot]` the dot product of `gradients[row]` and the slot's preactivation term."""
        check_shape("contributions", contributions, (len(rows), self.layout.sizes[0]))
        check_shape("gradients", gradients, (len(rows), self.layout.strides[0]))
        table = encoded.read_only_buffer
        evaluation.add_slot_contributions(self.layout, self._weights, workspace, table, rows, gradients, contributions)


class AdamOptimizer:
    """Trains `network` in place on `rows` of a table. See `optimizer.AdamState` for `swap_count` and `signs`."""

    def __init__(
        self,
        network: Network,
        encoded: EncodedTable,
        targets: NDArray[np.float32],
        weights: NDArray[np.float32] | None,
        rows: NDArray[np.integer],
        *,
        batch_size: int,
        seed: int,
        swap_count: int = 0,
        signs: NDArray[np.float32] | None = None,
    ) -> None:
        _check_slot_count(encoded, network.layout)
        targets = targets.reshape(len(targets), -1)
        check_shape("targets", targets, (encoded.row_count, count_target_columns(network.layout)))
        if signs is not None:
            check_shape("signs", signs, network.parameters.shape)
        if len(rows) == 0:
            raise ValueError("`rows` is empty; expected at least one training row.")
        if batch_size < 1:
            raise ValueError(f"`batch_size` is {batch_size}; expected at least 1.")

        self.network = network
        self.workspace = allocate_workspace(network.layout)
        self._data = TrainingData(encoded.read_only_buffer, _to_kernel_input(targets), _to_kernel_input(weights))
        parameter_count = len(network._weights.parameters)
        self.state = AdamState(
            batch_size=int(batch_size),
            swap_count=int(swap_count),
            gradient=allocate_aligned(parameter_count),
            momentum=allocate_aligned(parameter_count),
            variance=allocate_aligned(parameter_count),
            row_order=rows.astype(np.int32),
            counters=np.zeros(3, np.int64),
            batch=allocate_aligned((1 + targets.shape[1]) * BLOCK_ROWS),
            signs=_to_kernel_input(signs),
        )
        self.state.counters[RANDOM_STATE] = seed

    def run_updates(self, learning_rates: NDArray[np.float32], penalty: float = 0.0) -> None:
        """Make one update per entry of `learning_rates`, with an L2 `penalty` added to the mean loss."""
        network = self.network
        optimizer.run_updates(
            network.layout, network._weights, self.workspace, self.state, self._data, learning_rates, float(penalty)
        )

    def copy_moments(self, source: AdamOptimizer, parameter_mask: NDArray[np.bool_]) -> None:
        """Continue from the moment estimates of `source`, whose parameters in `parameter_mask` are this network's."""
        indices = np.flatnonzero(parameter_mask)
        self.state.momentum[: len(indices)] = source.state.momentum[indices]
        self.state.variance[: len(indices)] = source.state.variance[indices]
        self.state.counters[UPDATE_COUNT] = source.state.counters[UPDATE_COUNT]

    def reset_moments(self) -> None:
        """Reset Adam's moment estimates and their bias correction."""
        self.state.momentum[:] = 0
        self.state.variance[:] = 0
        self.state.counters[UPDATE_COUNT] = 0


def _check_slot_count(encoded: EncodedTable, layout: Layout) -> None:
    if encoded.slot_count != layout.sizes[0]:
        raise ValueError(f"`encoded` has {encoded.slot_count} slots; expected {layout.sizes[0]}.")


def _to_kernel_input(array: NDArray | None) -> NDArray[np.float32]:
    """Return `array` as a contiguous, read-only float32 array, which is empty for None.

    Arrays from another process may be read-only. If all are, Numba compiles only one signature.
    """
    if array is None:
        array = np.zeros(0)
    view = np.ascontiguousarray(array, np.float32).view()
    view.flags.writeable = False
    return view
