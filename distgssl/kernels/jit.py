"""The one way in which kernels are compiled."""

import contextlib
from collections.abc import Callable
from typing import Any

import numba
from numba.core.caching import FunctionCache

# Kernels allocate nothing, so they need no reference counting, which would cost atomic operations in every call.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
uncached: list[Any] = []


class _Cache(FunctionCache):
    """Numba's cache, less its start-up of the whole compiler: half a second, which loading a kernel does not need."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(Exception):
            return self._load_overload(signature, context)
        return super().load_overload(signature, context)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, cache on disk and release the GIL."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    try:
        compiled._cache = _Cache(function)
    except RuntimeError:  # neither the package's folder nor the user's cache is writable
        uncached.append(compiled)
    return compiled


def cache_in(folder: str) -> None:
    """Give the uncached kernels, and any later ones, a folder that only this user can write in."""
    numba.config.CACHE_DIR = folder
    with contextlib.suppress(RuntimeError, IndexError):
        while uncached:
            compiled = uncached.pop()
            compiled._cache = _Cache(compiled.py_func)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a step that only kernels call."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
