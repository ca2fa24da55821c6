"""The rule of the default method: neutralized potentiality per feature and per input."""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np
from numpy.typing import NDArray

from potentia.networks.rules import Rule

# An input whose norm is at least this multiple of the median norm is not treated as a noise input.
_SIGNAL_NORM_RATIO = 3
_EPSILON = 1e-30  # Avoids 0 / 0 for a matrix of zeros.


class Selective(Rule):
    """Shrinks the first-layer weights of each feature (a linear term, a ramp or a level) by three factors.

    Let u be the norm of the feature's weights, and U the norm over all features of its input. The factors are

    - ``(u / max u) ** (feature_strength * h)``,
    - ``(U / max U) ** (input_strength * h)``, and
    - ``min(U / threshold, 1) ** (noise_input_strength * h)``.

    The last is 1 for every input above the threshold, so it can be strong without shrinking the informative inputs.
    The diachronic potentiality h decays with the learning rate, so that training can always restore a needed weight.
    `feature_offsets` is `Encoding.feature_offsets`.
    """

    def __init__(
        self,
        feature_offsets: NDArray[np.int64],
        feature_strength: float,
        input_strength: float,
        noise_input_strength: float,
        beta: float = 1.2,
    ) -> None:
        self.feature_offsets = feature_offsets
        self.feature_strength = feature_strength
        self.input_strength = input_strength
        self.noise_input_strength = noise_input_strength
        self.beta = beta

    def replace_offsets(self, feature_offsets: NDArray[np.int64]) -> Self:
        """Return a copy of the rule for a first layer that has other `feature_offsets`."""
        rule = copy(self)
        rule.feature_offsets = feature_offsets
        return rule

    def apply(self, layers: Sequence[NDArray], step: int, steps: int) -> None:
        """Shrink `layers[0]` in place."""
        # This runs hundreds of times in a fit of a few milliseconds, so it uses array methods and squared norms.
        first_layer = layers[0]
        h = (step / steps) ** self.beta * (1 - step / steps)
        squared_norms = np.einsum("ij,ij->i", first_layer, first_layer) + _EPSILON
        factors = (squared_norms / squared_norms.max()) ** (self.feature_strength * h / 2)
        if self.input_strength or self.noise_input_strength:
            factors *= self._compute_input_factors(squared_norms, h)
        first_layer *= factors[:, np.newaxis]

    def _compute_input_factors(self, squared_feature_norms: NDArray, h: float) -> NDArray:
        """Return, for each feature, the product of the two factors that depend on its input's norm."""
        starts = self.feature_offsets[:-1]
        squared_norms = np.add.reduceat(squared_feature_norms, starts)
        sorted_norms = np.sort(squared_norms)
        median = sorted_norms[len(sorted_norms) // 2]
        maximum = sorted_norms[-1]
        squared_threshold = min(_SIGNAL_NORM_RATIO**2 * median, maximum)
        factors = (squared_norms / maximum) ** (self.input_strength * h / 2)
        factors *= np.minimum(squared_norms / squared_threshold, 1) ** (self.noise_input_strength * h / 2)
        return factors.repeat(self.feature_offsets[1:] - starts)
