"""Temporary folders that go when their owner does, even an owner that was killed."""

import contextlib
import functools
import getpass
import os
import tempfile
import threading
import time
import weakref
from typing import Self

from distgssl.base import disk
from distgssl.base.errors import InputError
from distgssl.base.location import Location

TOUCH_SECONDS = 3600
_open: set[str] = set()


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

    Its name says which process made it, and the next workspace under the same parent removes it if that is gone. To
    other machines, a local one shows that it is in use by its time of modification.
    """

    def __init__(self, parent: Location) -> None:
        self.location = parent / disk.temporary_name()
        if parent.is_local:
            disk.sweep(parent.path)
            os.makedirs(self.location.path)
            _open.add(self.location.path)
            _start_touching()
        self.close = weakref.finalize(self, _remove, self.location, os.getpid())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _remove(folder: Location, owner: int) -> None:
    _open.discard(folder.url)
    if os.getpid() == owner:  # not a forked copy
        with contextlib.suppress(Exception):  # what stays is swept later, and must not hide the job's own outcome
            folder.remove()


@functools.cache
def _start_touching() -> None:
    def touch() -> None:
        while True:
            time.sleep(TOUCH_SECONDS)
            for path in _open.copy():
                with contextlib.suppress(OSError):
                    os.utime(path)

    threading.Thread(target=touch, name="distgssl-workspaces", daemon=True).start()
