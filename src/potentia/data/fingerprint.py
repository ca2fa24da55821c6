"""Hash a sample, so that a fitted model can recognize its training rows without storing them."""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from potentia import parallel
from potentia.data.sample import Sample
from potentia.families.follow_up import COMPETING_EVENT, FollowUp

_CHUNK_SIZE = 1 << 16


def compute_fingerprint(sample: Sample) -> str:
    """Return 32 hexadecimal digits: 16 for the used inputs and the target, in row order, and 16 for the design."""
    design = sample.design
    design_arrays = [sample.exposure, design.weights, design.frequencies, design.groups, design.strata]
    design_arrays += [sample.unpooled_codes[index] for index in sample.fixed_effects if index in sample.unpooled_codes]
    design_arrays += _list_follow_up_arrays(sample.follow_up)
    for other in sample.other_imputations:
        design_arrays += _list_row_arrays(other)
    return _hash_rows(sample) + _hash_arrays(design_arrays, design.row_count)


def has_same_rows(sample: Sample, fingerprint: str) -> bool:
    """Return whether `sample` has the inputs and the target of `fingerprint`, regardless of its design."""
    return fingerprint.startswith(_hash_rows(sample))


def _hash_rows(sample: Sample) -> str:
    return _hash_arrays(_list_row_arrays(sample), len(sample.y))


def _list_row_arrays(sample: Sample) -> list[NDArray]:
    inputs = [values for column, values in zip(sample.schema.columns, sample.columns, strict=True) if column.is_used]
    # `sample.y` is not hashed: values that a family derives can differ between machines in the last digits.
    return [*inputs, *sample.raw_targets]


def _list_follow_up_arrays(follow_up: FollowUp | None) -> list[NDArray]:
    """Return the entry times and the competing events, which `raw_targets` lacks. Format 2 had neither."""
    if follow_up is None:
        return []
    arrays: list[NDArray] = []
    if follow_up.entry is not None:
        arrays.append(follow_up.entry)
    if COMPETING_EVENT in follow_up.causes:
        arrays.append(follow_up.cause)
    return arrays


def _hash_arrays(arrays: Sequence[NDArray | None], row_count: int) -> str:
    digests = parallel.map_parallel(_hash_array, arrays, row_count)
    return hashlib.sha256(b"".join(digests)).hexdigest()[:16]


def _hash_array(values: NDArray | None) -> bytes:
    """Return the digest of `values` in single precision, which survives a round trip through a text file."""
    hasher = hashlib.sha256()
    if values is None:
        return hasher.digest()
    for start in range(0, len(values), _CHUNK_SIZE):
        with np.errstate(over="ignore"):
            chunk = values[start : start + _CHUNK_SIZE].astype("<f4", order="C")
        # Canonicalize -0.0 and NaN, which have several bit patterns.
        chunk += 0
        chunk[np.isnan(chunk)] = np.nan
        hasher.update(chunk.data)
    return hasher.digest()
