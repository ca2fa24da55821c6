"""Decorators that compile the engine's functions with Numba: `kernel` for entry points, `routine` for the others."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from numba import njit
from numba.core import event

from potentia.engine.caching import TolerantCache

_JIT_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "nsz"},  # Full fastmath would optimize the NaN checks away.
    "_nrt": False,  # Kernels allocate nothing, so they need no reference counting.
}
_ENGINE_SOURCE = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_SOURCE_HASH = hashlib.sha256(_ENGINE_SOURCE).hexdigest()[:12]


def routine(function: Callable[..., Any]) -> Any:
    """Mark a function that only other compiled functions call. It is compiled and cached with its callers."""
    return njit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_JIT_OPTIONS)


def kernel(function: Callable[..., Any]) -> Any:
    """Mark a function that Python calls. It is compiled on its first call and cached on disk."""
    # Numba invalidates a cache entry only when the function's own file changes. With the hash of all engine sources
    # in the entry's name, a change to a routine invalidates it too.
    function.__qualname__ += f"_{_SOURCE_HASH}"
    dispatcher = njit(function, no_cfunc_wrapper=True, **_JIT_OPTIONS)
    with suppress(RuntimeError):  # Raised if no cache directory is writable. Every process then compiles the kernel.
        dispatcher._cache = TolerantCache(function)
    return dispatcher


class _FirstCompileListener(event.Listener):
    """Calls `callback` at the start of the first compilation."""

    def __init__(self, callback: Callable[[], None]) -> None:
        self._pending_callbacks = [callback]

    def on_start(self, _: event.Event) -> None:
        while self._pending_callbacks:
            callback = self._pending_callbacks.pop()
            callback()

    def on_end(self, _: event.Event) -> None:
        pass


@contextmanager
def notify_on_first_compile(callback: Callable[[], None]) -> Iterator[None]:
    """Call `callback` once if Numba compiles anything inside the `with` block."""
    with event.install_listener("numba:compile", _FirstCompileListener(callback)):
        yield
