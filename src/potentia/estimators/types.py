"""Type aliases for arguments that several public methods share."""

from collections.abc import Mapping
from typing import Literal

#: The scale of an effect: that of the outcome's mean, or that of the linear predictor.
type EffectScale = Literal["response", "link"]

#: The target population of an effect: the ATE, the ATT or the ATO.
type Population = Literal["all", "treated", "overlap"]

#: How a network is compressed to a prototype.
type PrototypeMethod = Literal["slopes", "product", "joint"]

#: The prototype methods whose measures are recorded during training.
type HistoryMethod = Literal["slopes", "product"]

#: For each named numeric input, the increase that its effect is reported for.
type Steps = Mapping[str, float]

#: The columns of `history` that hold a measure.
type HistoryMeasure = Literal[
    "validation_loss",
    "joint_information",
    "potentiality",
    "entropy",
    "ratio_potentiality",
    "divergence",
    "significant_ratio_potentiality",
    "similarity",
]
