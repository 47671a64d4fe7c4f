"""The one way in which kernels are compiled."""

import contextlib
from collections.abc import Callable
from typing import Any

import numba
from numba.core.caching import FunctionCache

from distgssl.base.errors import InputError
from distgssl.base.workspace import default_scratch

# Kernels allocate nothing, so they need no reference counting, which would cost atomic operations in every call.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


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
        with contextlib.suppress(OSError, RuntimeError, InputError):
            numba.config.CACHE_DIR = (default_scratch() / "kernels").path
            compiled._cache = _Cache(function)
    return compiled


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a step that only kernels call."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
