"""The trained ensemble and its raw predictions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from potentia import parallel
from potentia.engine.encoded_table import KNOTS, LEVEL, MISSING, VALUE, EncodedTable
from potentia.engine.layout import ACTIVATIONS, Layout, Workspace, allocate_workspace
from potentia.engine.network import Network, build_layout, check_shape
from potentia.families import Family
from potentia.prediction.encoding import Encoding

__all__ = ["KNOTS", "LEVEL", "MISSING", "VALUE", "Predictor"]

# Rows are predicted in chunks whose encoded values fit in the processor's cache.
_VALUES_PER_CHUNK = 1 << 18
_MIN_CHUNK_ROWS = 256
_MIN_VALUES_PER_ROW = 16


@dataclass(frozen=True)
class Predictor:
    """An ensemble as plain arrays. The following steps define its raw prediction, and are all that an exporter needs.

    1. Slot `s` reads the column `encoding.sources[s]`. Starting at `encoding.feature_offsets[s]`, it has
       `encoding.widths[s]` rows of `lookup_table` and entries of `encoding.knots`. Its term depends on
       `encoding.kinds[s]`:

       - VALUE: its one row times v. With the slot's entries of `encoding`, z = (clip(x, low, high) - center) / scale
         and v = z / (1 + softness z⁴)^¼. If x is missing, v = 0.
       - MISSING: its one row times (m - center) / scale, where m is 1 if x is missing and 0 otherwise.
       - KNOTS: its rows, interpolated linearly at v between its knots, and constant outside them.
       - LEVEL: for the level with code c, the row whose index is the slot's c-th entry of `knots`. For code -1, zero.

    2. A member's first preactivations are its biases, `layers[0][member, 0]`, plus the terms of all slots.
    3. Each later layer maps preactivations p to `activation(p) @ layer[member, 1:] + layer[member, 0]`.
    4. The raw prediction is the mean over members of the last layer's result, times `scale`, plus `offset`.
    """

    encoding: Encoding
    layers: tuple[NDArray[np.float32], ...]  # Each of shape (n_members, 1 + fan_in, fan_out), with the biases in row 0.
    activations: tuple[str, ...]  # One per member.
    family: Family
    offset: float
    scale: float

    def __post_init__(self) -> None:
        # The arrays may come from a file, and the kernels have no bounds checks.
        if len(self.layers) < 2:
            raise ValueError(
                f"`layers` has length {len(self.layers)}; expected at least one hidden layer and the output."
            )
        for activation in self.activations:
            if activation not in ACTIVATIONS:
                raise ValueError(f"`activations` contains {activation!r}; expected one of {ACTIVATIONS}.")
        fan_in = len(self.encoding.knots)
        for index, layer in enumerate(self.layers):
            name = f"layers[{index}]"
            if layer.ndim != 3 or layer.size == 0:
                raise ValueError(f"`{name}` has shape {layer.shape}; expected three nonzero dimensions.")
            is_output_layer = index == len(self.layers) - 1
            fan_out = self.family.output_count if is_output_layer else layer.shape[2]
            check_shape(name, layer, (len(self.activations), 1 + fan_in, fan_out))
            if not np.isfinite(layer).all():
                raise ValueError(f"`{name}` has NaN or infinite values; expected finite weights.")
            fan_in = fan_out
        if not np.isfinite([self.offset, self.scale]).all():
            raise ValueError(f"`offset` is {self.offset} and `scale` is {self.scale}; expected finite values.")
        _ = self.layout  # `build_layout` checks that the engine can index the first layer.

    def __getstate__(self) -> dict[str, object]:
        # Pickling would detach a network's layers from the aligned array that they view. Networks are rebuilt lazily.
        return {name: value for name, value in vars(self).items() if name not in ("networks", "layout")}

    @property
    def member_count(self) -> int:
        return len(self.layers[0])

    @property
    def output_count(self) -> int:
        return self.layers[-1].shape[2]

    @property
    def lookup_table(self) -> NDArray[np.float32]:
        """The first preactivations' term for each value, knot and level, of shape (n_members, n_features, n_units)."""
        return np.array([network.lookup_table for network in self.networks])

    @cached_property
    def layout(self) -> Layout:
        """The engine's layout, with the first member's activation."""
        layer_sizes = [layer.shape[2] for layer in self.layers]
        return build_layout(self.encoding.basis, layer_sizes, self.activations[0], self.family.engine_loss)

    @cached_property
    def networks(self) -> list[Network]:
        """The members, in the form that the engine evaluates."""
        return [
            self.create_network(member).set_layers([layer[member] for layer in self.layers])
            for member in range(self.member_count)
        ]

    def create_network(self, member: int) -> Network:
        """Return a network of zeros with the shape and activation of the member with index `member`."""
        return Network(self.layout._replace(activation=ACTIVATIONS.index(self.activations[member])))

    def allocate_workspace(self) -> Workspace:
        """Return scratch arrays with which one thread can evaluate any member."""
        return allocate_workspace(self.layout)

    def to_raw_prediction(self, outputs: NDArray) -> NDArray[np.float64]:
        """Undo the standardization of the target on a network's `outputs`."""
        return outputs * self.scale + self.offset

    def iter_chunks(self, row_count: int) -> Iterator[slice]:
        """Yield slices that partition `row_count` rows into chunks that fit in the processor's cache."""
        values_per_row = max(len(self.encoding.sources), self.output_count, _MIN_VALUES_PER_ROW)
        chunk_size = max(_VALUES_PER_CHUNK // values_per_row, _MIN_CHUNK_ROWS)
        for start in range(0, row_count, chunk_size):
            yield slice(start, min(start + chunk_size, row_count))

    def predict_raw(self, columns: Sequence[NDArray]) -> NDArray[np.float64]:
        """Return the raw prediction, of shape (n_rows, n_outputs). `columns` has one array per input column."""
        row_count = len(columns[0])
        raw_prediction = np.empty((row_count, self.output_count))

        def predict_chunk(chunk: slice) -> None:
            encoded = self.encoding.encode_rows(columns, chunk)
            raw_prediction[chunk] = self.predict_raw_encoded(encoded, self.allocate_workspace())

        parallel.run_parallel(predict_chunk, self.iter_chunks(row_count))
        return raw_prediction

    def predict_raw_encoded(self, encoded: EncodedTable, workspace: Workspace) -> NDArray[np.float64]:
        """Return the raw prediction for all rows of `encoded`, of shape (n_rows, n_outputs)."""
        rows = np.arange(encoded.row_count, dtype=np.int32)
        output_sums = np.zeros((encoded.row_count, self.output_count))
        for network in self.networks:
            network.add_outputs(workspace, encoded, rows, output_sums)
        return self.to_raw_prediction(output_sums / self.member_count)
