"""Conversions that let one formula accept NumPy arrays, JAX arrays and PyTorch tensors.

Neither JAX nor PyTorch is imported here: an array of either library implies that the caller has imported it.
"""

import sys
from types import ModuleType
from typing import Any

import numpy as np
from array_api_compat import array_namespace, is_jax_array, is_torch_array
from numpy.typing import NDArray

#: A NumPy array, a JAX array or a PyTorch tensor. The three have no common static type.
type Array = Any


def get_namespace(array: Array) -> ModuleType:
    """Return the array API namespace of `array`."""
    # Training calls this for every layer and epoch, and NumPy needs no compatibility wrapper.
    if isinstance(array, np.ndarray):
        return np
    return array_namespace(array)


def is_traced(value: object) -> bool:
    """Return whether `value` is a JAX tracer, whose numeric value is not available to Python."""
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(value, jax.core.Tracer)


def convert_to_array(values: Array) -> Array:
    """Return JAX arrays and PyTorch tensors unchanged, and anything else as a NumPy array."""
    if isinstance(values, np.ndarray) or not (is_torch_array(values) or is_jax_array(values)):
        return np.asarray(values)
    return values


def convert_to_float(values: Array) -> Array:
    """Return `values` as a float32 or float64 array of the same library, without a copy if it already is one."""
    if type(values) is np.ndarray and values.dtype.type is np.float32:
        return values  # The case that training repeats for every layer and epoch.
    array = convert_to_array(values)
    xp = get_namespace(array)
    if array.dtype == xp.float32 or array.dtype == xp.float64:
        return array
    if xp is np:
        return array.astype(np.float64)
    # Not every accelerator supports float64.
    return xp.astype(array, xp.float32)


def convert_to_numpy(values: Array) -> NDArray:
    """Return `values` as a float32 or float64 NumPy array, which may share memory with `values`."""
    array = convert_to_float(values)
    if is_torch_array(array):
        return array.numpy(force=True)
    return np.asarray(array)


def is_mutable_float_array(values: Array) -> bool:
    """Return whether floating-point results can be written to `values` in place."""
    if isinstance(values, np.ndarray):
        return values.flags.writeable and values.dtype.kind == "f"
    if is_torch_array(values):
        is_tracked = values.requires_grad and sys.modules["torch"].is_grad_enabled()
        return values.is_floating_point() and not is_tracked
    return False
