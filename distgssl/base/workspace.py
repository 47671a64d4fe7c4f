"""Temporary folders that go when their owner does, even an owner that was killed."""

import contextlib
import getpass
import os
import secrets
import shutil
import tempfile
import weakref
from typing import Any, Self

from distgssl.base.errors import InputError
from distgssl.base.location import Location

PREFIX = ".distgssl-tmp-"


def default_scratch() -> Location:
    """Return a folder under the system's temporary one that only this user can read."""
    user = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    folder = os.path.join(tempfile.gettempdir(), f"distgssl-{user}")
    os.makedirs(folder, mode=0o700, exist_ok=True)
    if hasattr(os, "getuid") and os.lstat(folder).st_uid != user:
        raise InputError(f"{folder} belongs to another user; pass --scratch and --work-dir")
    return Location(folder)


class Workspace:
    """A fresh folder under `parent`, removed by `close`, by garbage collection or at exit.

    A local one is guarded by a file lock. The system frees the lock of a killed process, and the next
    workspace made under the same parent then removes what that process left.
    """

    def __init__(self, parent: Location) -> None:
        self.location = parent / f"{PREFIX}{secrets.token_hex(8)}"
        lock = None
        if parent.is_local:
            os.makedirs(parent.path, exist_ok=True)
            _sweep(parent)
            lock = _lock(self.location)
            lock.acquire()
            os.mkdir(self.location.path)
        self.close = weakref.finalize(self, _remove, self.location, lock)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _lock(folder: Location) -> Any:
    from filelock import FileLock

    return FileLock(folder.path + ".lock", timeout=0, thread_local=False)


def _remove(folder: Location, lock: Any) -> None:
    with contextlib.suppress(Exception):  # storage that is out of reach has its own kinds of error
        if lock is None:
            folder.remove()
        else:
            shutil.rmtree(folder.path, ignore_errors=True)
            lock.release()
            os.remove(lock.lock_file)


def _sweep(parent: Location) -> None:
    for name in os.listdir(parent.path):
        if name.startswith(PREFIX) and not name.endswith(".lock"):
            lock = _lock(parent / name)
            with contextlib.suppress(OSError):  # filelock's Timeout is one: the owner is alive
                lock.acquire()
                _remove(parent / name, lock)
