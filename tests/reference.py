"""A slow reference network in float64, on the explicitly expanded basis. It shares no code with the engine.

A network is a list of matrices of shape (1 + fan_in, fan_out), with the biases in the first row.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_softmax, softmax


class Activation(NamedTuple):
    function: Callable
    derivative: Callable  # Takes the preactivation.


ACTIVATIONS = {
    "identity": Activation(lambda x: x, np.ones_like),
    "relu": Activation(lambda x: np.maximum(x, 0), lambda x: 1.0 * (x > 0)),
    "tanh": Activation(np.tanh, lambda x: np.cosh(x) ** -2),
    "logistic": Activation(expit, lambda x: expit(x) * expit(-x)),
}


def expand_basis(basis, encoded):
    """Return the centered features of `encoded`, of shape (n_rows, n_features). `encoded` has one column per slot."""
    feature_ends = np.cumsum(basis.widths)
    columns = []
    for slot, values in enumerate(np.asarray(encoded, float).T):
        if slot < basis.dense_count:
            columns.append(values[:, np.newaxis])
            continue
        width = basis.widths[slot]
        features = slice(feature_ends[slot] - width, feature_ends[slot])
        knots = basis.knots[features]
        gain = basis.gain[features]
        expand_slot = _expand_knot_slot if slot < basis.numeric_count else _expand_level_slot
        means = basis.row_fractions[features] @ expand_slot(np.arange(width), knots, gain)
        is_unknown_category = values[:, np.newaxis] < 0
        columns.append(np.where(is_unknown_category, 0, expand_slot(values, knots, gain) - means))
    return np.hstack(columns)


def _expand_knot_slot(positions, knots, gain):
    linear_term = np.interp(positions, np.arange(len(knots)), knots)
    ramps = np.clip(positions[:, np.newaxis] - np.arange(len(knots) - 1), 0, 1) * gain[1:]
    return np.column_stack([linear_term, ramps])


def _expand_level_slot(codes, _, gain):
    return (codes[:, np.newaxis] == np.arange(len(gain))) * gain.astype(float)


def run_forward_pass(layers, activation, features):
    """Return the preactivations of every layer. The last are the outputs."""
    preactivations = [layers[0][0] + features @ layers[0][1:]]
    for layer in layers[1:]:
        preactivations.append(layer[0] + ACTIVATIONS[activation].function(preactivations[-1]) @ layer[1:])
    return preactivations


def run_backward_pass(layers, activation, preactivations, output_gradients):
    """Return the gradients with respect to every layer's preactivations, from those with respect to the outputs."""
    deltas = [output_gradients]
    for index in range(len(layers) - 1, 0, -1):
        derivatives = ACTIVATIONS[activation].derivative(preactivations[index - 1])
        deltas.insert(0, deltas[0] @ layers[index][1:].T * derivatives)
    return deltas


def compute_row_losses(loss, outputs, targets, constants):
    """Return each row's loss, of shape (n_rows,), and its gradient, of shape (n_rows, n_outputs)."""
    if loss == "hazard":
        return _compute_hazard_losses(outputs, targets.astype(float), constants)
    y = targets[:, np.newaxis].astype(float)
    output_indices = np.arange(outputs.shape[1])
    if loss == "squared":
        terms = (outputs - y) ** 2 / 2
        gradients = outputs - y
    elif loss == "softmax":
        one_hot = y == output_indices
        terms = -log_softmax(outputs, axis=1) * one_hot
        gradients = softmax(outputs, axis=1) - one_hot
    elif loss == "tweedie":
        power, dispersion = constants
        mean = np.exp(outputs)
        terms = (_integrate_exp(outputs, 2 - power) - y * _integrate_exp(outputs, 1 - power)) / dispersion
        gradients = (mean - y) * mean ** (1 - power) / dispersion
    elif loss == "fractional":
        terms = (np.logaddexp(0, outputs) - y * outputs) / constants[0]
        gradients = (expit(outputs) - y) / constants[0]
    else:
        thresholds = constants[1:] if loss == "cumulative" else 0
        logits = outputs + thresholds
        is_above = y > output_indices
        terms = np.logaddexp(0, logits) - is_above * logits
        gradients = expit(logits) - is_above
    return terms.sum(axis=1), gradients


def _compute_hazard_losses(outputs, targets, constants):
    """A tied event of cause c has the likelihood S(start of the tie) * hazard_c * (1 - exp(-x)) / x."""
    cause_count = int(constants[1])
    edges = np.reshape(constants[2:], (cause_count, -1))
    times = targets[:, :-1].reshape(len(targets), 3, cause_count, 1)
    exits, tie_starts, entries = np.clip(times, edges[:, :-1], edges[:, 1:]).reshape(len(targets), 3, -1).swapaxes(0, 1)
    cumulative_hazards = np.exp(outputs) * (tie_starts - entries)
    tie_hazards = np.exp(outputs) * (exits - tie_starts)
    x = tie_hazards.sum(axis=1, keepdims=True) + 1e-100
    has_event = targets[:, -1:] == np.arange(outputs.shape[1])
    losses = (cumulative_hazards - has_event * outputs).sum(axis=1) - np.log(-np.expm1(-x) / x)[:, 0]
    return losses, cumulative_hazards - has_event + tie_hazards / x * (1 + x * np.exp(-x) / np.expm1(-x))


def _integrate_exp(x, rate):
    """Return an antiderivative of exp(rate * x)."""
    return x if rate == 0 else np.exp(x) ** rate / rate


def compute_objective(layers, activation, loss, features, targets, weights, penalty, constants=()):
    """Return the weighted sum of the rows' losses, plus the L2 penalty."""
    outputs = run_forward_pass(layers, activation, features)[-1]
    losses, _ = compute_row_losses(loss, outputs, targets, constants)
    return weights @ losses + penalty / 2 * sum((layer**2).sum() for layer in layers)


def compute_gradients(layers, activation, loss, features, targets, weights, penalty, constants=()):
    """Return the gradient of `compute_objective` with respect to each matrix."""
    preactivations = run_forward_pass(layers, activation, features)
    _, output_gradients = compute_row_losses(loss, preactivations[-1], targets, constants)
    deltas = run_backward_pass(layers, activation, preactivations, weights[:, np.newaxis] * output_gradients)
    layer_inputs = [features, *map(ACTIVATIONS[activation].function, preactivations[:-1])]
    return [
        np.vstack([delta.sum(axis=0), inputs.T @ delta]) + penalty * layer
        for layer, inputs, delta in zip(layers, layer_inputs, deltas, strict=True)
    ]


class Adam:
    """Kingma and Ba's optimizer, with ε inside the square root. It updates `layers` in place."""

    def __init__(self, layers, beta1=0.9, beta2=0.99, epsilon=1e-8):
        self.layers = layers
        self.beta1 = beta1
        self.beta2 = beta2
        self.epsilon = epsilon
        self.update_count = 0
        self.first_moments = [np.zeros(layer.shape) for layer in layers]
        self.second_moments = [np.zeros(layer.shape) for layer in layers]

    def apply_gradients(self, gradients, learning_rate):
        self.update_count += 1
        arrays = zip(self.layers, self.first_moments, self.second_moments, gradients, strict=True)
        for layer, first_moment, second_moment, gradient in arrays:
            first_moment[:] = self.beta1 * first_moment + (1 - self.beta1) * gradient
            second_moment[:] = self.beta2 * second_moment + (1 - self.beta2) * gradient**2
            corrected_first = first_moment / (1 - self.beta1**self.update_count)
            corrected_second = second_moment / (1 - self.beta2**self.update_count)
            layer -= learning_rate * corrected_first / np.sqrt(corrected_second + self.epsilon**2)
