"""One run at a time, on local disk and object storage alike, without a dead run ever blocking the next.

Each run holds the next numbered lease, and leaves in it how it ended.
"""

import contextlib
import json
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, fields

from distgssl.base import owners
from distgssl.base.display import now
from distgssl.base.errors import BusyError, HeldBackError
from distgssl.base.failures import local_failure
from distgssl.base.location import Location
from distgssl.base.reports import describe_failure
from distgssl.store.generations import create_numbered, numbered, require_exclusive

FILE = "lease.json"
BEAT_SECONDS, EXPIRY_SECONDS = 10, 120
_ended_here: set[str] = set()
"""The tokens of this process's runs that could not record their end."""


@dataclass
class Lease:
    """A run's record of itself."""

    machine: str = ""
    pid: int = 0
    started: str = "an unknown time"
    token: str = ""
    beat: float = 0.0
    ended: bool = False
    error: str | None = None
    failures: int = 0
    """How many runs in a row had failed before this one."""
    last_failure: str | None = None

    @property
    def is_alive(self) -> bool:
        """Whether its run goes on. A stopped process cannot beat, and still will when it is resumed."""
        if self.ended or self.token in _ended_here:
            return False
        status = owners.process_status(self.pid) if self.machine == _machine() else "running"
        return status == "stopped" or (status == "running" and time.time() - self.beat < EXPIRY_SECONDS)

    @property
    def holder(self) -> str:
        """Who runs it."""
        return f"process {self.pid} on {self.machine.partition(' ')[0]}, since {self.started}"

    def failed(self) -> tuple[int, str | None]:
        """Return how many runs in a row have failed by now, and how the last of them did."""
        if self.is_alive:
            return self.failures, self.last_failure
        if self.ended and not self.error:
            return 0, None
        cause = self.error or "it was killed, or could not record its end"
        return self.failures + 1, f"the run started at {self.started}: {cause}"


def _machine() -> str:
    return f"{socket.gethostname()} {owners.machine()}"


def latest(folder: Location) -> tuple[int, Lease]:
    """Return the last lease and its number, which is zero before the first run."""
    number = max(numbered(folder), default=0)
    with contextlib.suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        content = json.loads((folder / f"{number:08d}/{FILE}").read())
        return number, Lease(**{field.name: content[field.name] for field in fields(Lease) if field.name in content})
    return number, Lease(ended=not number)


@contextlib.contextmanager
def leased(folder: Location) -> Iterator[Callable[[], None]]:
    """Hold the next lease. Yields a check that nobody has taken over, to call before each change."""
    require_exclusive(folder)
    number, last = latest(folder)
    failures, last_failure = last.failed()
    lease = Lease(_machine(), os.getpid(), now(), secrets.token_hex(8), failures=failures, last_failure=last_failure)
    file, stop = folder / f"{number + 1:08d}/{FILE}", threading.Event()

    def content() -> bytes:
        lease.beat = time.time()
        return json.dumps(asdict(lease)).encode()

    def check() -> None:
        if max(numbered(folder), default=0) != number + 1:
            raise BusyError(f"another run took this one for dead and took over: {latest(folder)[1].holder}")

    def beat() -> None:
        while not stop.wait(BEAT_SECONDS):
            with contextlib.suppress(Exception):  # whatever went wrong, the next beat may get through
                file.write(content())

    if last.is_alive:
        raise BusyError(f"another run is in progress: {last.holder}")
    try:
        if not create_numbered(folder, number + 1, FILE, content()):
            raise BusyError("another run is in progress: it has just started")
    except BaseException:
        _ended_here.add(lease.token)  # a request that failed may still have arrived
        raise
    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        check()
        for older in numbered(folder)[:-2]:
            (folder / f"{older:08d}").remove_named([FILE])
        yield check
    except BaseException as error:
        if not isinstance(error, HeldBackError):
            lease.error = describe_failure(local_failure(error) if isinstance(error, OSError) else error)
        raise
    finally:
        stop.set()
        heart.join()
        lease.ended = True
        try:
            file.write(content())
        except Exception:  # the lease then expires, unless it can be emptied, which even a full disk allows
            _ended_here.add(lease.token)
            if file.is_local:
                with contextlib.suppress(OSError):
                    os.truncate(file.path, 0)
