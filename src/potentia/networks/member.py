"""One multi-layer network: its forward pass, its slopes, partial compression and pruning."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from potentia import measures
from potentia.errors import InputError
from potentia.networks.activations import IDENTITY, Activation


@dataclass(frozen=True, eq=False)
class Layer:
    weights: NDArray  # (from, to)
    biases: NDArray  # (to,)
    activation: Activation = IDENTITY

    def compute_sums(self, inputs: NDArray) -> NDArray:
        sums = inputs @ self.weights
        sums += self.biases
        return sums


@dataclass(frozen=True, eq=False)
class Member:
    """A chain of layers, input side first. It computes in the dtype of its weights."""

    layers: tuple[Layer, ...]

    def __post_init__(self) -> None:
        if not self.layers:
            raise InputError("weights is empty; expected at least one matrix.")
        for index, layer in enumerate(self.layers):
            shape = layer.weights.shape
            if len(shape) != 2 or 0 in shape:
                raise InputError(f"weights[{index}] has shape {shape}; expected a matrix shaped (from, to).")
            if index and shape[0] != (unit_count := len(self.layers[index - 1].biases)):
                raise InputError(
                    f"weights[{index}] has shape {shape}; expected {unit_count} rows, one per column of "
                    f"weights[{index - 1}]. Matrices are shaped (from, to)."
                )
            if layer.biases.shape != shape[1:]:
                raise InputError(
                    f"biases[{index}] has shape {layer.biases.shape}; expected {shape[1:]}, since weights[{index}] "
                    f"has shape {shape}. Matrices are shaped (from, to)."
                )
            if not (np.isfinite(layer.weights).all() and np.isfinite(layer.biases).all()):
                raise InputError(f"weights[{index}] or biases[{index}] contains NaN or infinity.")

    @property
    def weights(self) -> list[NDArray]:
        return [layer.weights for layer in self.layers]

    @property
    def layer_sizes(self) -> tuple[int, ...]:
        """The number of inputs, then the number of units in each layer."""
        return (len(self.layers[0].weights), *(len(layer.biases) for layer in self.layers))

    @property
    def activated_layers(self) -> tuple[Layer, ...]:
        """All layers except a linear output layer."""
        if self.layers[-1].activation.name == "identity":
            return self.layers[:-1]
        return self.layers

    @property
    def backward_pass_count(self) -> int:
        """The cost of `sum_slopes`, in backward passes."""
        if len(self.activated_layers) <= 2:
            return 1
        return self.layer_sizes[-1]

    def compute_outputs(self, inputs: NDArray) -> NDArray:
        values = inputs.astype(self.layers[0].weights.dtype, copy=False)
        for layer in self.layers:
            values = layer.activation.apply(layer.compute_sums(values))
        return values

    def sum_slopes(self, inputs: NDArray) -> NDArray:
        """Sum the Jacobian of the outputs with respect to the first layer's sums over rows: (units, outputs)."""
        derivatives = list(self._iter_derivatives(inputs))
        matrices = self.weights[1:]
        if len(derivatives) == len(self.layers):
            matrices.append(np.eye(self.layer_sizes[-1], dtype=derivatives[0].dtype))
        match derivatives:
            case []:
                return len(inputs) * np.eye(self.layer_sizes[-1])
            case [first]:
                return first.sum(axis=0, dtype=np.float64)[:, np.newaxis] * matrices[0]
            case [first, second]:
                # The sum of D₁ W D₂ over rows is W times d₁ᵀd₂ elementwise, so one product serves all outputs.
                return (matrices[0] * (first.T @ second)) @ matrices[1]
        columns = []
        for output_weights in matrices[-1].T:
            deltas = derivatives[-1] * output_weights
            for matrix, derivative in zip(matrices[-2::-1], derivatives[-2::-1], strict=True):
                deltas = deltas @ matrix.T
                deltas *= derivative
            columns.append(deltas.sum(axis=0, dtype=np.float64))
        return np.column_stack(columns)

    def compress_layers(self, layer_count: int) -> Member:
        """Multiply the first `layer_count` layers into one, as if the activations between them were linear."""
        merged = self.layers[:layer_count]
        biases = merged[0].biases
        for layer in merged[1:]:
            biases = layer.compute_sums(biases)
        weights = measures.compress(layer.weights for layer in merged)
        return Member((Layer(weights, biases, merged[-1].activation), *self.layers[layer_count:]))

    def prune_weights(self, weight_count: int, relative: bool) -> Member:
        """Set all but the `weight_count` weights of largest magnitude to 0. Ties go to the earlier weight."""
        measure = measures.relative_potentiality if relative else np.abs
        magnitudes = np.concatenate([measure(matrix).ravel() for matrix in self.weights])
        is_kept = np.zeros(len(magnitudes), bool)
        is_kept[np.argsort(-magnitudes, kind="stable")[:weight_count]] = True
        masks = np.split(is_kept, np.cumsum([matrix.size for matrix in self.weights])[:-1])
        layers = [
            replace(layer, weights=np.where(mask.reshape(layer.weights.shape), layer.weights, 0))
            for layer, mask in zip(self.layers, masks, strict=True)
        ]
        return Member(tuple(layers))

    def _iter_derivatives(self, inputs: NDArray) -> Iterator[NDArray]:
        values = inputs.astype(self.layers[0].weights.dtype, copy=False)
        for layer in self.activated_layers:
            sums = layer.compute_sums(values)
            values = layer.activation.apply(sums)
            yield layer.activation.compute_derivative(sums, values)
