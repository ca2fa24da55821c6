"""An estimator's parameters as JSON data. They record how a model was fitted, and no stored result depends on them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np


def encode_parameters(parameters: Mapping[str, object]) -> dict[str, object]:
    """Return `parameters`, as `get_params` returns them, as JSON data."""
    return {name: _encode_value(value) for name, value in parameters.items()}


def decode_parameters(data: Mapping[str, object]) -> dict[str, Any]:
    """Return the parameters that `encode_parameters` encoded as `data`."""
    return {name: _decode_value(value) for name, value in data.items()}


def _import_rule_classes() -> dict[str, type[Any]]:
    """Return the built-in rules by their names in the file.

    The import is deferred because it loads scikit-learn, which predicting does not need.
    """
    from potentia.networks.rules import JointInformation, Neutralized

    return {"JointInformation": JointInformation, "Neutralized": Neutralized}


def _encode_value(value: Any) -> object:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # The seed that was drawn from it is stored in `Run.seed`.
    for name, rule_class in _import_rule_classes().items():
        if type(value) is rule_class:
            return {"rule": name, "parameters": encode_parameters(value.get_params())}
    if isinstance(value, Mapping):
        return {"pairs": [[_encode_value(key), _encode_value(item)] for key, item in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": [_encode_value(item) for item in value]}
    if isinstance(value, Iterable):
        return [_encode_value(item) for item in value]
    # Any other object, such as a user-defined rule, is code, so only its description is stored.
    return str(value)


def _decode_value(data: object) -> object:
    match data:
        case {"rule": name, "parameters": parameters}:
            rule_class = _import_rule_classes()[name]
            return rule_class(**decode_parameters(parameters))
        case {"pairs": pairs}:
            return {_decode_value(key): _decode_value(item) for key, item in pairs}
        case {"tuple": items}:
            return tuple(_decode_value(item) for item in items)
        case list():
            return [_decode_value(item) for item in data]
        case None | str() | int() | float():
            return data
    raise ValueError(f"a parameter is {type(data).__name__}; expected a scalar, list, tuple, mapping or rule")
