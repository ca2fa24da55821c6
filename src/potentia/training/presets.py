"""Named sets of estimator parameters.

`PRESETS` maps a name to keyword arguments for any of the estimators:

- ``"auto"``: the default method, which selects among its own hyperparameter configurations.
- ``"plain"``: training without a potentiality rule.
- ``"joint"``: the `JointInformation` rule, on one tanh layer of ten units.
- ``"neutralized"``: the `Neutralized` rule, on ten tanh layers of ten units.

``PotentialityClassifier("joint")`` fits the same model as ``PotentialityClassifier(**PRESETS["joint"])``. In the first
form, any parameter that is not "auto" overrides the preset's value.
"""

from collections.abc import Mapping
from typing import Any

from potentia.networks.rules import JointInformation, Neutralized, Rule

# The settings that the presets for the two papers share.
_PAPER_SETTINGS = {"activation": "tanh", "n_knots": 0, "n_estimators": 10, "validation_fraction": 0.3}

PRESETS: dict[str, dict[str, Any]] = {
    "auto": {},
    "plain": {"potentiality": None},
    "joint": {
        **_PAPER_SETTINGS,
        "potentiality": JointInformation(),
        "hidden_layer_sizes": (10,),
        "batch_size": 32,
        "learning_rate_init": 0.01,
        "max_iter": 300,
    },
    "neutralized": {
        **_PAPER_SETTINGS,
        "potentiality": Neutralized(gamma_diachronic=0.01),  # Suited to 1,000 epochs and eleven weight matrices.
        "hidden_layer_sizes": (10,) * 10,
        "batch_size": 64,
        "learning_rate_init": 0.001,
        "max_iter": 1000,
    },
}


def resolve_preset(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Replace a preset's name in `potentiality` by its rule, and fill the parameters that are "auto" from it."""
    resolved = dict(parameters)
    potentiality = parameters["potentiality"]
    if isinstance(potentiality, str):
        for name, value in PRESETS[potentiality].items():
            if name == "potentiality" or is_auto(parameters[name]):
                resolved[name] = value
    return resolved


def get_rule(potentiality: Rule | str | None) -> Rule | None:
    """Return the rule that an estimator's `potentiality` selects, or None for plain training and for "auto"."""
    if isinstance(potentiality, str):
        # A loaded model has only the repr of a user-defined rule, which is not a preset's name.
        return PRESETS.get(potentiality, {}).get("potentiality")
    return potentiality


def is_auto(value: object) -> bool:
    """Return whether a parameter is "auto". Comparing an array-valued parameter directly would be elementwise."""
    return isinstance(value, str) and value == "auto"
