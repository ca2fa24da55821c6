"""Estimate which inputs of a table affect an outcome, in which direction, and with what uncertainty."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from potentia import export, measures, papers, plot
    from potentia.errors import InputError, PotentiaWarning
    from potentia.estimators import PotentialityClassifier, PotentialityRegressor, PotentialitySurvival, load
    from potentia.estimators.networks import Networks
    from potentia.io.files import read_table
    from potentia.networks.rules import JointInformation, Neutralized, Rule
    from potentia.training.presets import PRESETS

__version__ = "0.3.0"
__all__ = [
    "PRESETS",
    "InputError",
    "JointInformation",
    "Networks",
    "Neutralized",
    "PotentiaWarning",
    "PotentialityClassifier",
    "PotentialityRegressor",
    "PotentialitySurvival",
    "Rule",
    "export",
    "load",
    "measures",
    "papers",
    "plot",
    "read_table",
]

# Names are imported on first use, so that `potentia --help` does not wait for scikit-learn and Numba.
_MODULE_BY_NAME = {
    "InputError": "potentia.errors",
    "JointInformation": "potentia.networks.rules",
    "Networks": "potentia.estimators.networks",
    "Neutralized": "potentia.networks.rules",
    "PRESETS": "potentia.training.presets",
    "PotentiaWarning": "potentia.errors",
    "PotentialityClassifier": "potentia.estimators",
    "PotentialityRegressor": "potentia.estimators",
    "PotentialitySurvival": "potentia.estimators",
    "Rule": "potentia.networks.rules",
    "load": "potentia.estimators",
    "read_table": "potentia.io.files",
}
# `torch` is not in `__all__`, because `from potentia import *` must work without PyTorch.
_SUBMODULES = ("export", "measures", "papers", "plot", "torch")


def __getattr__(name: str) -> Any:
    if name in _MODULE_BY_NAME:
        return getattr(import_module(_MODULE_BY_NAME[name]), name)
    if name in _SUBMODULES:
        return import_module(f"potentia.{name}")
    raise AttributeError(f"module 'potentia' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
