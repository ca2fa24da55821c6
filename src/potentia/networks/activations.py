"""Elementwise activation functions and their derivatives. Each keeps the dtype of its argument."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, ndtr

from potentia.errors import InputError

_SELU_ALPHA = 1.6732632423543772
_SELU_SCALE = 1.0507009873554805
_GELU_CUBIC = 0.044715
_GELU_SCALE = math.sqrt(8 / math.pi)


@dataclass(frozen=True)
class Activation:
    """A named function, with its parameters if it has any, such as the negative slope of "leaky_relu"."""

    name: str
    parameters: tuple[float | NDArray, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or self.name not in _FUNCTIONS:
            raise InputError(f"activation must be one of {', '.join(map(repr, _FUNCTIONS))}, not {self.name!r}.")

    def apply(self, preactivations: NDArray) -> NDArray:
        return _FUNCTIONS[self.name][0](preactivations, *self.parameters)

    def compute_derivative(self, preactivations: NDArray, values: NDArray) -> NDArray:
        """Return the derivative at `preactivations`. Most derivatives reuse `values`, the result of `apply`."""
        derivative = _FUNCTIONS[self.name][1](preactivations, values, *self.parameters)
        return derivative.astype(preactivations.dtype, copy=False)


def _apply_leaky_relu(preactivations: NDArray, negative_slope: float | NDArray = 0.01) -> NDArray:
    return np.maximum(preactivations, 0) + np.asarray(negative_slope, preactivations.dtype) * np.minimum(
        preactivations, 0
    )


def _differentiate_leaky_relu(
    preactivations: NDArray, values: NDArray, negative_slope: float | NDArray = 0.01
) -> NDArray:
    slope = np.asarray(negative_slope, preactivations.dtype)
    return slope + (1 - slope) * (preactivations > 0)


def _apply_elu(preactivations: NDArray, alpha: float = 1.0, scale: float = 1.0) -> NDArray:
    return scale * (np.maximum(preactivations, 0) + alpha * np.expm1(np.minimum(preactivations, 0)))


def _differentiate_elu(preactivations: NDArray, values: NDArray, alpha: float = 1.0, scale: float = 1.0) -> NDArray:
    return np.where(preactivations > 0, scale, values + scale * alpha)


def _apply_softplus(preactivations: NDArray, beta: float = 1.0) -> NDArray:
    return np.logaddexp(0, beta * preactivations) / beta


def _differentiate_softplus(preactivations: NDArray, values: NDArray, beta: float = 1.0) -> NDArray:
    return expit(beta * preactivations)


def _apply_hardtanh(preactivations: NDArray, low: float = -1.0, high: float = 1.0) -> NDArray:
    return np.clip(preactivations, low, high)


def _differentiate_hardtanh(preactivations: NDArray, values: NDArray, low: float = -1.0, high: float = 1.0) -> NDArray:
    return (preactivations > low) & (preactivations < high)


def _recover_gate(preactivations: NDArray, values: NDArray, gate_at_zero: float) -> NDArray:
    """Return g(x) for an activation x g(x). A division is much cheaper than evaluating g again."""
    return np.divide(values, preactivations, out=np.full_like(preactivations, gate_at_zero), where=preactivations != 0)


def _differentiate_gelu(preactivations: NDArray, values: NDArray) -> NDArray:
    density = np.exp(-0.5 * preactivations * preactivations) / math.sqrt(2 * math.pi)
    return _recover_gate(preactivations, values, 0.5) + preactivations * density


def _apply_gelu_tanh(preactivations: NDArray) -> NDArray:
    return preactivations * expit(_GELU_SCALE * preactivations * (1 + _GELU_CUBIC * preactivations * preactivations))


def _differentiate_gelu_tanh(preactivations: NDArray, values: NDArray) -> NDArray:
    gate = _recover_gate(preactivations, values, 0.5)
    return gate + values * (1 - gate) * _GELU_SCALE * (1 + 3 * _GELU_CUBIC * preactivations * preactivations)


def _differentiate_silu(preactivations: NDArray, values: NDArray) -> NDArray:
    gate = _recover_gate(preactivations, values, 0.5)
    return gate + values * (1 - gate)


def _differentiate_mish(preactivations: NDArray, values: NDArray) -> NDArray:
    gate = _recover_gate(preactivations, values, math.tanh(math.log(2)))
    return gate + preactivations * (1 - gate * gate) * expit(preactivations)


# By name: the function of the preactivations, and the derivative as a function of the preactivations and the values.
_FUNCTIONS: dict[str, tuple[Callable[..., NDArray], Callable[..., NDArray]]] = {
    "identity": (lambda preactivations: preactivations, lambda preactivations, values: np.ones_like(preactivations)),
    "relu": (lambda preactivations: np.maximum(preactivations, 0), lambda preactivations, values: preactivations > 0),
    "tanh": (np.tanh, lambda preactivations, values: 1 - values * values),
    "logistic": (expit, lambda preactivations, values: values * (1 - values)),
    "leaky_relu": (_apply_leaky_relu, _differentiate_leaky_relu),
    "elu": (_apply_elu, _differentiate_elu),
    "selu": (
        partial(_apply_elu, alpha=_SELU_ALPHA, scale=_SELU_SCALE),
        partial(_differentiate_elu, alpha=_SELU_ALPHA, scale=_SELU_SCALE),
    ),
    "gelu": (lambda preactivations: preactivations * ndtr(preactivations), _differentiate_gelu),
    "gelu_tanh": (_apply_gelu_tanh, _differentiate_gelu_tanh),
    "silu": (lambda preactivations: preactivations * expit(preactivations), _differentiate_silu),
    "mish": (lambda preactivations: preactivations * np.tanh(_apply_softplus(preactivations)), _differentiate_mish),
    "softplus": (_apply_softplus, _differentiate_softplus),
    "hardtanh": (_apply_hardtanh, _differentiate_hardtanh),
}
IDENTITY = Activation("identity")
