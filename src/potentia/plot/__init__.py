"""Figures of a fitted model. Each function draws on the Axes `ax`, or on a new figure, and returns the Axes.

matplotlib is slow to import, so it is imported when a function of this package is first accessed.
"""

from importlib import import_module
from typing import Any

_FUNCTION_NAMES_BY_MODULE = {
    "analysis_figures": ("balance", "overlap", "subgroups"),
    "findings_figures": (
        "calibration",
        "curve",
        "effects",
        "explain",
        "inputs",
        "interactions",
        "pair",
        "scores",
        "survival",
    ),
    "network_figures": ("history", "network", "prototype", "prototype_images", "weights"),
    "step_figures": ("accuracy", "by_step", "joint_information", "peaks", "schedule"),
    "weight_figures": (
        "adjusted_weights",
        "collective_weights",
        "compare_prototypes",
        "hinton",
        "individual_ratios",
        "logistic_coefficients",
    ),
}
__all__ = [name for names in _FUNCTION_NAMES_BY_MODULE.values() for name in names]


def __getattr__(name: str) -> Any:
    for module_name, function_names in _FUNCTION_NAMES_BY_MODULE.items():
        if name in function_names:
            return getattr(import_module(f"{__name__}.{module_name}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
