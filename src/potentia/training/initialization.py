"""The initial weights of a member."""

import numpy as np
from numpy.typing import NDArray

from potentia.engine.layout import Layout
from potentia.engine.network import Network, get_ramp_mask


def initialize_network(
    layout: Layout,
    intercept: NDArray,
    starts_from_constant: bool,
    generator: np.random.Generator,
    signs: NDArray | None = None,
) -> Network:
    """Return a network with normal weights of variance 1 / fan_in, and `intercept` as the output layer's biases.

    If `starts_from_constant`, the ramp weights and the output weights are zero, so that all nonlinearity and all
    structure come from the data. That initialization is also invariant to the order of the classes.
    `signs` is the result of `monotone.build_weight_signs`.
    """
    network = Network(layout)
    for layer in network.layers:
        fan_in = len(layer) - 1
        layer[1:] = generator.standard_normal(layer[1:].shape, np.float32) / np.sqrt(fan_in)
    first_layer = network.layers[0]
    output_layer = network.layers[-1]
    output_layer[0] = intercept
    if starts_from_constant:
        # Without the ramps, the effective fan-in is the number of slots.
        feature_count = len(first_layer) - 1
        first_layer *= np.sqrt(feature_count / layout.sizes[0])
        first_layer[get_ramp_mask(layout)] = 0
        output_layer[1:] = 0
    if signs is not None:
        constrained_parameters = np.nan_to_num(signs) * abs(network.parameters)
        network.parameters[:] = np.where(signs == 0, network.parameters, constrained_parameters)
    network.refresh_table()
    return network
