"""Detect the scikit-learn tools that rewrite `y` before `fit`, which leaves no trace in the arguments."""

import inspect
from types import FrameType


def find_sklearn_caller(function_name: str) -> FrameType | None:
    """Return the stack frame of the scikit-learn function `function_name`, if it is among the callers."""
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name == function_name and frame.f_globals.get("__name__", "").startswith("sklearn."):
            return frame
        frame = frame.f_back
    return None
