"""The encoded table that the first layer reads, and the kernel that computes it from raw values."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from potentia.engine.compiling import kernel
from potentia.engine.simd import VECTOR_WIDTH, broadcast, load, offset_pointer, store, to_pointers, where_less

# The kinds of slot. VALUE (a standardized value) and MISSING (a missing indicator) are both dense. See `layout`.
VALUE, MISSING, KNOTS, LEVEL = range(4)
SCALING_FIELD_COUNT = 5
_CHUNK_ROWS = 256


class SlotParameters(NamedTuple):
    """The parameters that map a raw value to each slot's encoded value. See `prediction.encoding.Encoding`."""

    kinds: NDArray[np.int64]  # (slots,)
    feature_offsets: NDArray[np.int64]  # (slots + 1,) offset of each slot in `knots`
    knots: NDArray[np.float32]  # (features,) knots on the soft-clipped scale, or each level's row within its slot
    scaling: NDArray[np.float64]  # (slots, SCALING_FIELD_COUNT) low, high, center, scale, softness


@dataclass(frozen=True)
class EncodedTable:
    """A row-major table of slot values, padded at the end because the kernels read whole vectors."""

    buffer: NDArray[np.float32]
    row_count: int
    slot_count: int

    @classmethod
    def allocate_empty(cls, row_count: int, slot_count: int) -> EncodedTable:
        """Return a table of zeros."""
        return cls(np.zeros(row_count * slot_count + VECTOR_WIDTH, np.float32), row_count, slot_count)

    @property
    def matrix(self) -> NDArray[np.float32]:
        """A view of shape (rows, slots), without the padding."""
        return self.buffer[:-VECTOR_WIDTH].reshape(self.row_count, self.slot_count)

    @property
    def read_only_buffer(self) -> NDArray[np.float32]:
        """The view that kernels receive. It is always read-only, so that Numba compiles only one signature."""
        view = self.buffer.view()
        view.flags.writeable = False
        return view


def encode_slots(
    parameters: SlotParameters, slots: NDArray[np.int64], raw: NDArray[np.float64], out: NDArray[np.float32]
) -> None:
    """Encode `raw`, of shape (len(slots), rows), into `out`, of shape (rows, len(slots))."""
    if raw.shape != (len(slots), len(out)) or out.shape[1] != len(slots):
        raise ValueError(
            f"`raw` has shape {raw.shape} and `out` has shape {out.shape}; "
            f"expected {(len(slots), len(out))} and {(len(out), len(slots))}."
        )
    if not out.flags.c_contiguous:
        raise ValueError(f"`out` has strides {out.strides}; expected a C-contiguous array.")
    _encode_chunks(parameters, slots, raw, out, np.zeros(_CHUNK_ROWS, np.float32))


@kernel
def _encode_chunks(parameters: SlotParameters, slots: NDArray, raw: NDArray, out: NDArray, scratch: NDArray) -> None:
    slot_count, total_row_count = raw.shape
    parameters_ptr = to_pointers(parameters)
    knots = parameters_ptr.knots
    chunk = to_pointers(scratch)
    for start in range(0, total_row_count, _CHUNK_ROWS):
        row_count = min(_CHUNK_ROWS, total_row_count - start)
        for index in range(slot_count):
            slot = slots[index]
            values = offset_pointer(to_pointers(raw), index * total_row_count + start)
            kind = parameters_ptr.kinds[slot]
            first_feature = parameters_ptr.feature_offsets[slot]
            end_feature = parameters_ptr.feature_offsets[slot + 1]
            scaling = offset_pointer(parameters_ptr.scaling, SCALING_FIELD_COUNT * slot)
            low = scaling[0]
            high = scaling[1]
            center = scaling[2]
            inverse_scale = 1 / scaling[3]
            softness = scaling[4]

            if kind == LEVEL:
                for row in range(row_count):
                    is_known = 0 <= values[row] < end_feature - first_feature
                    chunk[row] = knots[first_feature + int(values[row])] if is_known else -1
            elif kind == MISSING:
                for row in range(row_count):
                    chunk[row] = (np.isnan(values[row]) - center) * inverse_scale
            else:
                for row in range(row_count):
                    z = (min(max(values[row], low), high) - center) * inverse_scale
                    chunk[row] = 0.0 if np.isnan(values[row]) else z / np.sqrt(np.sqrt(1 + softness * z**4))

            if kind == KNOTS:
                # The position between the knots is the sum of all ramps, which needs no search and no branch.
                for row in range(0, row_count, VECTOR_WIDTH):
                    value = load(chunk, row)
                    position = broadcast(0)
                    for knot in range(first_feature + 1, end_feature):
                        inverse_spacing = np.float32(1) / (knots[knot] - knots[knot - 1])
                        ramp = (value - knots[knot - 1]) * inverse_spacing
                        position = position + where_less(0, ramp, where_less(ramp, 1, ramp, 1), 0)
                    store(chunk, row, position)

            out_column = offset_pointer(to_pointers(out), start * slot_count + index)
            for row in range(row_count):
                out_column[row * slot_count] = chunk[row]
