"""The prototype's inputs: each numeric column, each missing-value indicator, and each level."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from potentia.data.schema import Schema
from potentia.engine.encoded_table import KNOTS, LEVEL, MISSING, EncodedTable
from potentia.prediction.encoding import Encoding

_ELEMENTS_PER_CHUNK = 1 << 17


@dataclass(frozen=True)
class PrototypeInputs:
    """The inputs, in the order of the user's columns. Each is standardized, so that all weights are comparable."""

    labels: tuple[str, ...]
    means: NDArray[np.float64]
    deviations: NDArray[np.float64]
    # (features,) The least-squares slope of each feature on its standardized input; 1 for levels.
    loadings: NDArray[np.float64]

    def aggregate_features(self, encoding: Encoding, by_feature: NDArray) -> NDArray[np.float64]:
        """Map weights of shape (..., n_features, n_indices) to weights of shape (..., n_inputs, n_indices)."""
        scaled = by_feature * self.loadings[:, np.newaxis]
        by_slot = np.add.reduceat(scaled, encoding.feature_offsets[:-1], axis=-2)
        order = encoding.slots_by_column
        counts = count_slot_inputs(encoding)[order]
        ends = np.cumsum(counts)
        by_input = np.repeat(by_slot[..., order, :], counts, axis=-2)
        for index in np.flatnonzero(encoding.kinds[order] == LEVEL):
            features = slice(*encoding.feature_offsets[order[index] : order[index] + 2])
            inputs = slice(ends[index] - counts[index], ends[index])
            levels = scaled[..., features, :] * encoding.gain[features, np.newaxis]
            levels -= (encoding.row_fractions[features] @ levels)[..., np.newaxis, :]
            # The contrast of a level with all others, per standard deviation of its indicator.
            factors = self.deviations[inputs] / np.maximum(1 - self.means[inputs], 1e-12)
            level_rows = encoding.knots[features].astype(np.intp)
            by_input[..., inputs, :] = levels[..., level_rows, :] * factors[:, np.newaxis]
        return by_input

    def standardize_columns(self, encoding: Encoding, columns: Sequence[NDArray]) -> NDArray[np.float64]:
        """Return the standardized inputs, of shape (n_rows, n_inputs)."""
        centered = build_raw_inputs(encoding, columns).toarray() - self.means
        return centered / np.where(self.deviations > 0, self.deviations, 1)

    def compute_coefficients(self, encoding: Encoding, weights: NDArray) -> NDArray[np.float64]:
        """Convert a prototype's weights, of shape (n_inputs, n_indices), to coefficients of the raw inputs."""
        factors = 1 / np.where(self.deviations > 0, self.deviations, np.inf)
        for slot, inputs in _iter_slot_inputs(encoding):
            # Each level is contrasted with all others, which a sum over the levels would count again.
            if encoding.kinds[slot] == LEVEL:
                factors[inputs] *= 1 - self.means[inputs]
        return weights * factors[:, np.newaxis]


def count_slot_inputs(encoding: Encoding) -> NDArray[np.int64]:
    """Return the number of inputs in each slot: one per level, and otherwise 1."""
    return np.where(encoding.kinds == LEVEL, encoding.widths, 1)


def _iter_slot_inputs(encoding: Encoding) -> Iterator[tuple[int, slice]]:
    """Yield each slot and the slice of its inputs, in the order of the user's columns."""
    counts = count_slot_inputs(encoding).tolist()
    start = 0
    for slot in encoding.slots_by_column.tolist():
        yield slot, slice(start, start + counts[slot])
        start += counts[slot]


def build_raw_inputs(
    encoding: Encoding, columns: Sequence[NDArray], rows: NDArray | slice = slice(None)
) -> sparse.csr_array:
    """Return the unstandardized inputs, of shape (n_rows, n_inputs). Level indicators make the matrix sparse."""
    row_count = len(columns[0][rows])
    slot_count = len(encoding.sources)
    data = np.empty((row_count, slot_count))
    indices = np.empty((row_count, slot_count), np.int32)
    for position, (slot, inputs) in enumerate(_iter_slot_inputs(encoding)):
        values = columns[encoding.sources[slot]][rows]
        low, high, center, scale, _ = encoding.scaling[slot]
        indices[:, position] = inputs.start
        if encoding.kinds[slot] == LEVEL:
            data[:, position] = values >= 0
            indices[:, position] += np.maximum(values, 0)
        elif encoding.kinds[slot] == MISSING:
            data[:, position] = np.isnan(values)
        else:
            clipped = np.clip(values, low, high, dtype=np.float64)
            data[:, position] = np.where(np.isnan(values), 0, (clipped - center) / scale)
    row_starts = np.arange(0, data.size + 1, slot_count, dtype=np.int32 if data.size < 2**31 else np.int64)
    return sparse.csr_array((data.ravel(), indices.ravel(), row_starts), shape=(row_count, inputs.stop))


def compute_moments(raw_inputs: sparse.csr_array, fractions: NDArray) -> tuple[NDArray, NDArray]:
    """Return each input's mean and variance. `fractions` are the row weights, and sum to 1."""
    chunk_size = max(_ELEMENTS_PER_CHUNK * len(fractions) // raw_inputs.nnz, 1)
    chunks = (slice(start, start + chunk_size) for start in range(0, len(fractions), chunk_size))
    means = fractions @ raw_inputs
    squares = sum(fractions[chunk] @ raw_inputs[chunk].power(2) for chunk in chunks)
    return means, np.maximum(squares - means**2, 0)


def fit_inputs(
    schema: Schema, encoding: Encoding, encoded: EncodedTable, raw_inputs: sparse.csr_array
) -> PrototypeInputs:
    """Compute the inputs' labels, moments and loadings. `encoded` and `raw_inputs` hold the same rows."""
    row_count = raw_inputs.shape[0]
    means, variances = compute_moments(raw_inputs, np.full(row_count, 1 / row_count))
    deviations = np.sqrt(variances)
    by_slot = raw_inputs.data.reshape(row_count, -1)
    loadings = np.ones(len(encoding.knots))
    labels = []
    for position, (slot, inputs) in enumerate(_iter_slot_inputs(encoding)):
        labels += _build_labels(schema, encoding, slot)
        if encoding.kinds[slot] == LEVEL:
            continue
        features = slice(encoding.feature_offsets[slot], encoding.feature_offsets[slot + 1])
        standardized = (by_slot[:, position] - means[inputs.start]) / (deviations[inputs.start] or 1)
        if encoding.kinds[slot] == KNOTS:
            covariances = encoding.compute_basis_means(encoded, slot, standardized)
            loadings[features] = encoding.gain[features] * np.cumsum(covariances[::-1])[::-1]
            loadings[features.start] = covariances @ encoding.knots[features]
        else:
            loadings[features] = np.mean(standardized * encoded.matrix[:, slot])
    return PrototypeInputs(tuple(labels), means, deviations, loadings)


def _build_labels(schema: Schema, encoding: Encoding, slot: int) -> list[str]:
    column = schema.columns[encoding.sources[slot]]
    if encoding.kinds[slot] == LEVEL:
        return [f"{column.name} = {level}" for level in column.levels]
    if encoding.kinds[slot] == MISSING:
        return [f"{column.name} is missing"]
    return [column.name]


def name_features(schema: Schema, encoding: Encoding) -> tuple[list[str], NDArray[np.intp]]:
    """Return the names and row indices of the first matrix's rows, in the order of the user's columns and levels."""
    names = []
    indices = []
    for slot in encoding.slots_by_column.tolist():
        start = encoding.feature_offsets[slot]
        width = encoding.widths[slot]
        labels = _build_labels(schema, encoding, slot)
        names += labels
        if encoding.kinds[slot] == KNOTS:
            names += [f"{labels[0]}, ramp {ramp}" for ramp in range(1, width)]
        if encoding.kinds[slot] == LEVEL:
            indices.append(start + encoding.knots[start : start + width])
        else:
            indices.append(start + np.arange(width))
    return names, np.concatenate(indices).astype(np.intp)
