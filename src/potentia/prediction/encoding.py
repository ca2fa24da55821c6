"""The encoding of the input columns as the table of slots that the first layer reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from potentia import parallel
from potentia.data import privacy
from potentia.data.quality_checks import find_outlier_rows
from potentia.data.schema import Column, Schema
from potentia.engine.encoded_table import KNOTS, LEVEL, MISSING, VALUE, EncodedTable, SlotParameters, encode_slots
from potentia.engine.network import Basis, check_shape
from potentia.errors import InputError
from potentia.limits import MIN_SHARED_ROWS
from potentia.prediction.slots import Slot, compute_unit_free_bounds, fit_level_slot, fit_numeric_slots

# More rows would not improve the estimates of the knots and of the features' means.
_MAX_FITTING_ROWS = 100_000
# Rows are converted to float64 and encoded in chunks, which bounds the temporary memory.
_VALUES_PER_CHUNK = 1 << 17
_MIN_CHUNK_ROWS = 128


@dataclass(frozen=True)
class Encoding:
    """The fitted parameters of every slot, in the engine's order. `engine.layout` defines slots and features.

    A numeric value x becomes z = (clip(x, low, high) - center) / scale, and is then soft-clipped to
    z / (1 + softness z⁴)^¼. `Predictor` describes each kind of slot.
    """

    # These have shape (n_slots,).
    sources: NDArray[np.int64]  # The index of the input column that the slot reads.
    kinds: NDArray[np.int64]  # VALUE, MISSING, KNOTS or LEVEL.
    widths: NDArray[np.int64]  # The slot's number of features.
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    center: NDArray[np.float64]
    scale: NDArray[np.float64]
    softness: NDArray[np.float64]
    # These have shape (n_features,). See `engine.network.Basis`.
    knots: NDArray[np.float32]  # In a level slot, the row of each level within the slot.
    gain: NDArray[np.float32]
    row_fractions: NDArray[np.float32]

    def __post_init__(self) -> None:
        # The arrays may come from a file, and the kernels index with them without bounds checks.
        slot_count = self.sources.size
        if slot_count == 0:
            raise ValueError("`sources` is empty; expected at least one slot.")
        scaling_names = ("low", "high", "center", "scale", "softness")
        for name in ("sources", "kinds", "widths", *scaling_names):
            check_shape(name, getattr(self, name), (slot_count,))
        if not np.isin(self.kinds, (VALUE, MISSING, KNOTS, LEVEL)).all():
            raise ValueError(f"`kinds` is {self.kinds}; expected values from {VALUE} to {LEVEL}.")
        if (np.diff(np.maximum(self.kinds, MISSING)) < 0).any():
            raise ValueError(f"`kinds` is {self.kinds}; expected dense slots, then knot slots, then level slots.")
        for name in (*scaling_names, "knots", "gain", "row_fractions"):
            if not np.isfinite(getattr(self, name)).all():
                raise ValueError(f"`{name}` has NaN or infinite values; expected finite values.")
        self._check_level_rows()

    def _check_level_rows(self) -> None:
        widths = self.basis.widths  # `Basis` validates the widths and the shapes of the features' arrays.
        is_level = np.repeat(self.kinds == LEVEL, widths)
        level_rows = self.knots[is_level]
        slot_widths = np.repeat(widths, widths)[is_level]
        is_valid = (level_rows >= 0) & (level_rows < slot_widths) & (level_rows % 1 == 0)
        if not is_valid.all():
            raise ValueError(
                f"`knots` has the values {level_rows[~is_valid]} in level slots; "
                "expected integers from 0 to the slot's width minus 1."
            )

    def __getstate__(self) -> dict[str, object]:
        # joblib may load arrays as read-only memory maps, and those of `_slot_parameters` must be writable.
        return {name: value for name, value in vars(self).items() if name != "_slot_parameters"}

    @cached_property
    def scaling(self) -> NDArray[np.float64]:
        """The columns low, high, center, scale and softness, of shape (n_slots, 5)."""
        return np.column_stack([self.low, self.high, self.center, self.scale, self.softness])

    @cached_property
    def basis(self) -> Basis:
        """The features, in the form that `build_layout` takes."""
        return Basis(
            dense_count=int((self.kinds < KNOTS).sum()),
            numeric_count=int((self.kinds < LEVEL).sum()),
            widths=self.widths,
            knots=self.knots,
            gain=self.gain,
            row_fractions=self.row_fractions,
        )

    @cached_property
    def feature_offsets(self) -> NDArray[np.int64]:
        """The index of each slot's first feature, followed by the number of features. The shape is (slots + 1,)."""
        return np.concatenate([[0], np.cumsum(self.widths)])

    @cached_property
    def slots_by_column(self) -> NDArray[np.intp]:
        """The slot indices in the order of the input columns, with a column's value before its missing indicator."""
        return np.lexsort((self.kinds == MISSING, self.sources))

    @cached_property
    def _slot_parameters(self) -> SlotParameters:
        # Copies are always writable and contiguous, so Numba compiles only one signature.
        return SlotParameters(self.kinds.copy(), self.feature_offsets.copy(), self.knots.copy(), self.scaling.copy())

    def get_column_slots(self, column: int) -> NDArray[np.int64]:
        """Return the indices of the slots that read the input column with index `column`."""
        return np.flatnonzero(self.sources == column)

    def encode_rows(self, columns: Sequence[NDArray], rows: slice | NDArray = slice(None)) -> EncodedTable:
        """Return the encoded table for `rows` of `columns`, which has one array per input column."""
        values = [columns[source] for source in self.sources.tolist()]
        if isinstance(rows, slice):
            values = [column[rows] for column in values]
            row_indices = None
            row_count = len(values[0])
        else:
            # Indexing would copy the columns, so `encode_into` does it one chunk at a time.
            row_indices = rows
            row_count = len(rows)
        encoded = EncodedTable.allocate_empty(row_count, len(values))
        self.encode_into(np.arange(len(values)), values, encoded.matrix, row_indices)
        return encoded

    def encode_into(
        self, slots: NDArray[np.int64], values: Sequence[NDArray], out: NDArray[np.float32], rows: NDArray | None = None
    ) -> None:
        """Encode `values`, one raw array per entry of `slots`, into `out`, of shape (rows, len(slots)).

        If `rows` is not None, only those rows of `values` are encoded.
        """
        chunk_size = max(_VALUES_PER_CHUNK // max(len(slots), 1), _MIN_CHUNK_ROWS)

        def encode_chunk(start: int) -> None:
            chunk = slice(start, start + chunk_size)
            source_rows = chunk if rows is None else rows[chunk]
            raw = np.empty((len(slots), len(out[chunk])))
            for index, column in enumerate(values):
                raw[index] = column[source_rows]
            encode_slots(self._slot_parameters, slots, raw, out[chunk])

        parallel.run_parallel(encode_chunk, range(0, len(out), chunk_size))

    def compute_basis_means(
        self, encoded: EncodedTable, slot: int, values: NDArray | None = None
    ) -> NDArray[np.float64]:
        """Return, for each knot or level of `slot`, the mean over rows of its interpolation weight times `values`.

        `values` has shape (n_rows,), and defaults to ones.
        """
        positions = encoded.matrix[:, slot]
        width = int(self.widths[slot])
        if values is None:
            values = np.ones(len(positions))
        lower_knots = positions.astype(np.intp)
        upper_terms = (positions - lower_knots) * values
        lower_sums = np.bincount(lower_knots, values - upper_terms, width)
        upper_sums = np.bincount(lower_knots + 1, upper_terms, width + 1)
        return (lower_sums + upper_sums[:width]) / len(positions)


def fit_encoding(
    schema: Schema, columns: Sequence[NDArray], n_knots: int, frequencies: NDArray | None = None
) -> Encoding:
    """Fit the encoding to the input `columns`. It does not use the target, so it leaks nothing into validation.

    `frequencies` is the number of observations in each row, and determines whether a value or a level is rare.
    """
    row_count = len(columns[0])
    rows: slice | NDArray = slice(None)
    if row_count > _MAX_FITTING_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(row_count, _MAX_FITTING_ROWS, replace=False))

    def fit_slots(source: int) -> list[Slot]:
        return _fit_column_slots(source, schema.columns[source], columns[source], frequencies, rows, n_knots)

    slots = list(chain.from_iterable(parallel.map_parallel(fit_slots, range(len(columns)), row_count)))
    if not slots:
        raise InputError("No input can be used: every column is constant, empty or an identifier.")
    encoding = _stack_slots(slots)

    encoded = encoding.encode_rows(columns, rows)
    for slot in range(encoding.basis.dense_count, len(slots)):
        features = slice(encoding.feature_offsets[slot], encoding.feature_offsets[slot + 1])
        encoding.row_fractions[features] = encoding.compute_basis_means(encoded, slot)
    return encoding


def _fit_column_slots(
    source: int, column: Column, values: NDArray, frequencies: NDArray | None, rows: slice | NDArray, n_knots: int
) -> list[Slot]:
    """Return the slots of the column with index `source`. `rows` is the subsample to fit on, or a slice of all rows."""
    if not column.is_used:
        return []
    if not column.is_numeric:
        level_counts = np.bincount(values, frequencies, len(column.levels))
        return [fit_level_slot(source, values[rows], level_counts, should_shrink=n_knots > 0)]
    missing_count = column.missing_count if frequencies is None else frequencies @ np.isnan(values)
    if not isinstance(rows, slice):
        subsample = values[rows]
        # If the column is nearly constant or nearly empty, only all rows show its range.
        if not privacy.is_nearly_constant(privacy.sort_extremes(subsample)):
            values = subsample
            frequencies = None if frequencies is None else frequencies[rows]
    values = _winsorize_outliers(column, values)
    return fit_numeric_slots(source, values, frequencies, missing_count >= MIN_SHARED_ROWS, n_knots)


def _winsorize_outliers(column: Column, values: NDArray) -> NDArray:
    """Clip outliers, such as codes for missing values, to just outside the range of the other values.

    They would otherwise dominate the column's scale.
    """
    outlier_rows = find_outlier_rows(column, values)
    if len(outlier_rows) == 0:
        return values
    low, high = compute_unit_free_bounds(privacy.sort_observations(np.delete(values, outlier_rows)))
    margin = (high - low) / 4
    return np.clip(values, low - margin, high + margin)


def _stack_slots(slots: Sequence[Slot]) -> Encoding:
    """Return the encoding that consists of `slots`, with `row_fractions` still zero."""
    slots = sorted(slots, key=lambda slot: max(slot.kind, MISSING))  # VALUE and MISSING are both dense.
    gain = np.concatenate([slot.gain for slot in slots]).astype(np.float32)
    low, high, center, scale, softness = np.array([slot.scaling for slot in slots], np.float64).T.copy()
    return Encoding(
        sources=np.array([slot.source for slot in slots], np.int64),
        kinds=np.array([slot.kind for slot in slots], np.int64),
        widths=np.array([len(slot.gain) for slot in slots], np.int64),
        low=low,
        high=high,
        center=center,
        scale=scale,
        softness=softness,
        knots=np.concatenate([slot.knots for slot in slots]).astype(np.float32),
        gain=gain,
        row_fractions=np.zeros_like(gain),
    )
