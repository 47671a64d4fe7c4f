"""The one way in which kernels are compiled. Everything that is not Numba's public interface is in this file."""

import contextlib
import functools
import hashlib
import signal
import threading
from collections.abc import Callable, Iterator
from importlib import resources
from typing import Any

import numba
from numba.core import event
from numba.core.caching import FunctionCache

# Kernels allocate nothing, so they need no reference counting, which would cost atomic operations in every call.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
uncached: list[Any] = []


@functools.cache
def _sources() -> str:
    """Digest all kernels' files. Numba's stamp misses steps in other files, and may be a time that images lose."""
    files = sorted((file for file in resources.files(__package__).iterdir() if file.name.endswith(".py")), key=str)
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


class _Cache(FunctionCache):
    """Numba's cache, less its start-up of the whole compiler: half a second, which loading a kernel does not need."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _sources()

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


class _Compilation(event.Listener):
    """Holds Ctrl-C back while the main thread compiles. Raised inside LLVM's callbacks, it would be lost."""

    def __init__(self) -> None:
        self._depth, self._handler, self._interrupted = 0, None, False

    def _note(self, *_: Any) -> None:
        self._interrupted = True

    def on_start(self, _: Any) -> None:
        if threading.current_thread() is threading.main_thread():
            self._depth += 1
            if self._depth == 1 and callable(signal.getsignal(signal.SIGINT)):
                self._handler = signal.signal(signal.SIGINT, self._note)  # type: ignore[assignment]

    def on_end(self, _: Any) -> None:
        if threading.current_thread() is threading.main_thread():
            self._depth -= 1
            if not self._depth and self._handler:
                signal.signal(signal.SIGINT, self._handler)
                interrupted, self._handler, self._interrupted = self._interrupted, None, False
                if interrupted:
                    signal.raise_signal(signal.SIGINT)


_compilation = _Compilation()
_watching: list[None] = []


@contextlib.contextmanager
def deferring_interrupts() -> Iterator[None]:
    """Let Ctrl-C take effect between compilations, and not within one."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread() and not _watching:
            stack.enter_context(event.install_listener("numba:compiler_lock", _compilation))
            _watching.append(None)
            stack.callback(_watching.clear)
        yield


def announcing(tell: Callable[[], None]) -> contextlib.AbstractContextManager[Any]:
    """Call `tell` when the first kernel has to be compiled."""
    told = functools.cache(tell)

    class Listener(event.Listener):
        def on_start(self, _: Any) -> None:
            told()

        def on_end(self, _: Any) -> None:
            pass

    return event.install_listener("numba:compile", Listener())
