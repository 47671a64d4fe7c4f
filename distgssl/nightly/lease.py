"""One run at a time, on local disk and object storage alike, without a dead run ever blocking the next."""

import contextlib
import json
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import psutil

from distgssl.base.display import now
from distgssl.base.errors import BusyError
from distgssl.base.location import Location
from distgssl.store.generations import create_numbered, numbered

BEAT_SECONDS, EXPIRY_SECONDS = 10, 120


def _machine() -> str:
    """Name the space in which process ids mean something. Containers can share a host name and not that."""
    namespace = "/proc/self/ns/pid"
    return f"{socket.gethostname()} {os.readlink(namespace) if os.path.islink(namespace) else ''}"


def _is_alive(lease: dict[str, Any]) -> bool:
    if lease["ended"]:
        return False
    recent = time.time() - lease["beat"] < EXPIRY_SECONDS
    if lease["machine"] != _machine():
        return recent
    try:
        process = psutil.Process(lease["pid"])
        return process.status() != psutil.STATUS_ZOMBIE and (recent or abs(process.create_time() - lease["born"]) < 2)
    except psutil.Error as error:
        return recent and isinstance(error, psutil.AccessDenied)


def _latest(folder: Location) -> tuple[int, dict[str, Any] | None]:
    number = max(numbered(folder), default=0)
    with contextlib.suppress(FileNotFoundError, ValueError, KeyError):
        lease = json.loads((folder / f"{number:08d}/lease.json").read())
        return number, lease if _is_alive(lease) else None
    return number, None


def holder(folder: Location) -> str | None:
    """Describe the run in progress, if there is one."""
    lease = _latest(folder)[1]
    return lease and f"process {lease['pid']} on {lease['machine'].split()[0]}, since {lease['started']}"  # type: ignore[return-value]


@contextlib.contextmanager
def leased(folder: Location) -> Iterator[Callable[[], None]]:
    """Hold the next numbered lease. Yields a check that nobody has taken over, to call before publishing."""
    number, other = _latest(folder)
    lease = {
        "machine": _machine(),
        "pid": os.getpid(),
        "born": psutil.Process().create_time(),
        "started": now(),
        "token": secrets.token_hex(8),
    }

    def content(ended: bool = False) -> bytes:
        return json.dumps({**lease, "beat": time.time(), "ended": ended}).encode()

    def check() -> None:
        if max(numbered(folder)) != number + 1:
            raise BusyError(f"another run took this one for dead and took over: {holder(folder)}")

    if other or not create_numbered(folder, number + 1, "lease.json", content()):
        raise BusyError(f"another run is in progress: {holder(folder) or 'it has just started'}")
    file, stop = folder / f"{number + 1:08d}/lease.json", threading.Event()

    def beat() -> None:
        while not stop.wait(BEAT_SECONDS):
            with contextlib.suppress(OSError):
                file.write(content())

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        check()
        for older in numbered(folder)[:-2]:
            (folder / f"{older:08d}").remove()
        yield check
    finally:
        stop.set()
        heart.join()
        with contextlib.suppress(OSError):  # it then expires by itself
            file.write(content(ended=True))
