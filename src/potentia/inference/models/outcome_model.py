"""Out-of-fold predictions of the outcome, with inputs overridden at will."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from potentia import parallel
from potentia.data.splits import Splits
from potentia.engine.layout import Workspace
from potentia.inference.terms.categorical import UNKNOWN_LEVEL
from potentia.prediction.predictor import Predictor

_CHUNK_CELLS = 1 << 19
_MIN_CHUNK_ROWS = 1024

#: New values or level codes of some inputs, by column index.
type Overrides = Mapping[int, NDArray]


class OutcomeModel(Protocol):
    """A flexible model of the outcome for some rows, none of which it was trained on. A test can use the truth."""

    def predict_out_of_fold(self, overrides: Overrides) -> NDArray[np.float64]:
        """Return the raw prediction, of shape (n_rows, n_outputs). It is NaN in a row that was never held out."""


#: Takes a table's columns, the indices of some rows, and by column the levels that must count as unknown.
type OutcomeModelFactory = Callable[[Sequence[NDArray], NDArray[np.intp], Mapping[int, NDArray]], OutcomeModel]


class OutOfFoldNetworks:
    """The mean of the members that held each row out. It keeps the first layer's sums, so an override is cheap."""

    def __init__(
        self,
        predictor: Predictor,
        splits: Splits,
        columns: Sequence[NDArray],
        rows: NDArray[np.integer],
        hidden_levels: Mapping[int, NDArray] | None = None,
    ) -> None:
        self._predictor = predictor
        self._hidden_levels = hidden_levels or {}
        self._thread_state = threading.local()
        visible_columns = [self._hide_levels(index, values[rows]) for index, values in enumerate(columns)]
        self._encoded = predictor.encoding.encode_rows(visible_columns)

        is_held_out = splits.validation[:, rows]
        member_counts = is_held_out.sum(axis=0)[:, np.newaxis]
        self._member_counts = np.where(member_counts > 0, member_counts, np.nan)
        self._members = []
        for network, mask in zip(predictor.networks, is_held_out, strict=True):
            member_rows = np.flatnonzero(mask).astype(np.int32)
            if len(member_rows):
                preactivations = network.compute_preactivations(self._get_workspace(), self._encoded, member_rows)
                self._members.append((network, member_rows, preactivations))

    def predict_out_of_fold(self, overrides: Overrides) -> NDArray[np.float64]:
        encoding = self._predictor.encoding
        row_count = self._encoded.row_count
        slots = np.concatenate([np.zeros(0, np.int64), *map(encoding.get_column_slots, overrides)])
        old_and_new = np.empty((2, row_count, len(slots)), np.float32)
        if len(slots):
            old_and_new[0] = self._encoded.matrix[:, slots]
            values = [self._hide_levels(source, overrides[source]) for source in encoding.sources[slots].tolist()]
            encoding.encode_into(slots, values, old_and_new[1])
        workspace = self._get_workspace()
        outputs = np.zeros((row_count, self._predictor.output_count))
        for network, member_rows, preactivations in self._members:
            network.add_changed_outputs(workspace, preactivations, member_rows, slots, old_and_new, outputs)
        return self._predictor.to_raw_prediction(outputs / self._member_counts)

    def _hide_levels(self, column: int, values: NDArray) -> NDArray:
        if column not in self._hidden_levels:
            return values
        return np.where(np.isin(values, self._hidden_levels[column]), UNKNOWN_LEVEL, values.astype(np.intp))

    def _get_workspace(self) -> Workspace:
        if not hasattr(self._thread_state, "workspace"):
            self._thread_state.workspace = self._predictor.allocate_workspace()
        return self._thread_state.workspace


def predict_all_rows(
    factory: OutcomeModelFactory, columns: Sequence[NDArray], hidden_levels: Mapping[int, NDArray]
) -> NDArray[np.float64]:
    """Return the out-of-fold raw prediction of every row, computed in chunks that bound the memory."""
    row_count = len(columns[0])
    chunk_size = max(_CHUNK_CELLS // len(columns), _MIN_CHUNK_ROWS)

    def predict_chunk(start: int) -> NDArray:
        rows = np.arange(start, min(start + chunk_size, row_count))
        return factory(columns, rows, hidden_levels).predict_out_of_fold({})

    return np.concatenate(list(parallel.map_parallel(predict_chunk, range(0, row_count, chunk_size))))
