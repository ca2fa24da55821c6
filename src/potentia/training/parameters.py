"""Validation of the estimators' parameters, before any work is done."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from potentia.engine.layout import ACTIVATIONS
from potentia.errors import InputError, require_number
from potentia.networks.rules import Rule
from potentia.training.presets import PRESETS, is_auto

# The keyword arguments of `require_number` for each parameter that is a number or "auto".
_NUMERIC_BOUNDS: dict[str, dict[str, Any]] = {
    "batch_size": {"at_least": 1, "below": 2**31, "integer": True},
    "learning_rate_init": {"above": 0},
    "weight_decay": {"at_least": 0},
    "max_iter": {"at_least": 1, "below": 2**31, "integer": True},
    "validation_fraction": {"above": 0, "below": 1},
    "n_estimators": {"at_least": 1, "below": 10_001, "integer": True},
    "n_knots": {"at_least": 0, "below": 1025, "integer": True},
}
_CHOICES: dict[str, Sequence[object]] = {
    "activation": ("auto", *ACTIVATIONS),
    "early_stopping": (True, False),
    "interpret": (True, False, "networks"),
}
_MAX_LAYER_SIZE = 8192


def require_choice(name: str, value: object, allowed: Sequence[object]) -> None:
    """Raise InputError unless `value`, the value of the parameter `name`, is in `allowed`."""
    if value not in allowed:
        raise InputError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}.")


def check_parameters(parameters: Mapping[str, Any]) -> None:
    """Raise InputError for the first invalid value among the parameters that all estimators share."""
    _check_potentiality(parameters["potentiality"])
    for name, bounds in _NUMERIC_BOUNDS.items():
        if not is_auto(parameters[name]):
            require_number(name, parameters[name], **bounds)
    _check_hidden_layer_sizes(parameters["hidden_layer_sizes"])
    for name, allowed in _CHOICES.items():
        require_choice(name, parameters[name], allowed)
    _check_n_jobs(parameters["n_jobs"])


def _check_potentiality(potentiality: object) -> None:
    if isinstance(potentiality, Rule):
        potentiality.check()
        return
    is_preset_name = isinstance(potentiality, str) and potentiality in PRESETS
    if potentiality is not None and not is_preset_name:
        names = ", ".join(f'"{name}"' for name in PRESETS)
        raise InputError(f"potentiality must be {names}, None or a rule such as Neutralized(), not {potentiality!r}.")


def _check_hidden_layer_sizes(hidden_layer_sizes: object) -> None:
    if is_auto(hidden_layer_sizes):
        return
    sizes = np.array(hidden_layer_sizes, object, ndmin=1).tolist()
    if not sizes:
        raise InputError(f"hidden_layer_sizes must have at least one layer, such as (16,), not {hidden_layer_sizes!r}.")
    for size in sizes:
        require_number("Each of hidden_layer_sizes", size, at_least=1, below=_MAX_LAYER_SIZE + 1, integer=True)


def _check_n_jobs(n_jobs: object) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of cores, or -1 for all of them, not {n_jobs!r}.")
