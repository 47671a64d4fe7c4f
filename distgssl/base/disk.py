"""Local files: written whole, made to survive a power cut, and cleared away when their writer was killed."""

import contextlib
import os
import re
import shutil
import stat
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO

from distgssl.base import owners

TEMPORARY = ".distgssl-temp-"
"""Starts the name of every temporary file and folder."""


def temporary_name() -> str:
    """Return a fresh name that `sweep` will recognise."""
    return TEMPORARY + owners.owned_name()


def is_temporary(name: str) -> bool:
    """Say whether `temporary_name` made a name."""
    return bool(re.fullmatch(re.escape(TEMPORARY) + owners.OWNED, name))


def sweep(folder: str) -> None:
    """Remove the temporary files and folders of processes that are gone."""
    with contextlib.suppress(OSError):
        for name in filter(is_temporary, os.listdir(folder)):
            path = os.path.join(folder, name)
            with contextlib.suppress(OSError):  # another process is sweeping too, or it is another user's
                if owners.is_orphan(name) or os.lstat(path).st_mtime < time.time() - owners.ABANDONED_SECONDS:
                    remove(path)


def remove(path: str) -> None:
    """Delete a file, a link, or a folder with all below it, if it exists."""
    while os.path.lexists(path):
        with contextlib.suppress(FileNotFoundError):  # another process is removing it too
            if os.path.isdir(path) and not os.path.islink(path):
                shutil.rmtree(path)
            else:
                os.remove(path)


def files(folder: str) -> dict[str, int]:
    """Return the size of every file below a folder, by its relative path. Links are followed, each folder once."""
    sizes, seen, pending = {}, set(), [""]
    while pending:
        below = pending.pop()
        if (real := os.path.realpath(os.path.join(folder, below))) not in seen:
            seen.add(real)
            for entry in sorted(os.scandir(real), key=lambda entry: entry.name, reverse=True):
                if entry.is_dir():
                    pending.append(f"{below}{entry.name}/")
                elif not is_temporary(entry.name):
                    sizes[below + entry.name] = entry.stat().st_size if os.path.exists(entry) else 0
    return sizes


def _descriptor(path: str) -> int | None:
    """Return the open file that a path such as ``/dev/stderr`` stands for, wherever that was redirected."""
    for _ in range(8):
        folder, name = os.path.split(path)
        if name.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(name)
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return None


def is_stream(path: str) -> bool:
    """Say whether a path is a pipe, a device or one of this process's open files."""
    return _descriptor(path) is not None or (os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)))


def open_stream(path: str, mode: str) -> IO[bytes]:
    """Open a stream where it stands, so that a log that is appended to keeps what it has."""
    descriptor = _descriptor(path)
    return open(path if descriptor is None else os.dup(descriptor), mode)


def _sync(descriptor: int, drive: bool = True) -> None:
    os.fsync(descriptor)
    if drive and sys.platform == "darwin":  # there, fsync leaves the data in the drive's own cache
        import fcntl

        with contextlib.suppress(OSError):  # network file systems lack it
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def sync_names(folder: str, drive: bool = True) -> None:
    """Make a folder's list of names survive a power cut, where the system allows it."""
    if os.name == "posix" and os.access(folder, os.R_OK):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _sync(descriptor, drive)
        finally:
            os.close(descriptor)


def sync_tree(folder: str) -> None:
    """Make a folder and all below it survive a power cut."""

    def sync(parent: str, _: list[str], names: list[str]) -> None:
        for name in names:
            with open(os.path.join(parent, name), "r+b") as file:
                _sync(file.fileno(), drive=False)
        sync_names(parent, drive=False)

    with ThreadPoolExecutor(16) as pool:  # a file system commits waiting requests together
        list(pool.map(sync, *zip(*os.walk(folder))))
    sync_names(os.path.dirname(folder))


def copy_access(old: str, new: str) -> None:
    """Let the same people read `new` as may read `old`, if that exists."""
    with contextlib.suppress(FileNotFoundError):
        status = os.stat(old)
        with contextlib.suppress(OSError, AttributeError):  # only members can give a file to a group
            os.chown(new, -1, status.st_gid)
        with contextlib.suppress(PermissionError):  # some file systems have no modes
            os.chmod(new, stat.S_IMODE(status.st_mode))


def _rename_over(draft: str, path: str) -> None:
    for wait in (0.05, 0.2, 1, 3) if os.name == "nt" else ():  # Windows refuses while a reader has it open
        with contextlib.suppress(PermissionError):
            return os.replace(draft, path)
        time.sleep(wait)
    os.replace(draft, path)


@contextlib.contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """Open a file that appears whole when the block ends. A link keeps pointing at it, and a stream stays one."""
    if is_stream(path):
        with open_stream(path, "wb") as stream:
            yield stream
        return
    path = os.path.realpath(path)
    folder = os.path.dirname(path)
    os.makedirs(folder, exist_ok=True)
    sweep(folder)
    draft = os.path.join(folder, temporary_name())
    try:
        with open(draft, "wb") as file:
            copy_access(path, draft)
            yield file
            file.flush()
            _sync(file.fileno())
        _rename_over(draft, path)
        sync_names(folder)
    finally:
        remove(draft)
