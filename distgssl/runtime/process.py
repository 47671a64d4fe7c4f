"""The one owner of a process's memory: the solves and tasks that run in it, and the blocks kept between them."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from distgssl.base.monitor import Monitor
from distgssl.runtime.shard import Shard

KEPT_SHARDS = 4


class ProcessMemory:
    """Who holds what."""

    def __init__(self) -> None:
        self._turn = threading.Condition()
        self._idle: dict[Any, Shard] = {}
        """Oldest first. Loop over a copy: collecting a temporary graph calls `forget`, even amid this thread's loop."""
        self._solves: dict[str, int] = {}
        self._tasks = 0

    @property
    def reserved(self) -> int:
        """The bytes that running solves have planned on."""
        with self._turn:
            return sum(self._solves.values())

    @property
    def idle(self) -> int:
        """The bytes of the blocks that are kept for later jobs."""
        with self._turn:
            return sum(shard.held for shard in self._idle.copy().values())

    @contextlib.contextmanager
    def solving(self, job: str, size: int, monitor: Monitor) -> Iterator[None]:
        """Reserve a solve's memory, once any earlier attempt of it has let go of its own."""
        with self._turn:
            while job in self._solves:
                monitor.check()
                self._turn.wait(0.1)
            self._solves[job] = size
        try:
            yield
        finally:
            with self._turn:
                del self._solves[job]

    @contextlib.contextmanager
    def running_task(self, concurrency: int) -> Iterator[None]:
        """Wait until fewer than `concurrency` one-pass tasks are running."""
        with self._turn:
            self._turn.wait_for(lambda: self._tasks < concurrency)
            self._tasks += 1
        try:
            yield
        finally:
            with self._turn:
                self._tasks -= 1
                self._turn.notify_all()

    def check_out(self, key: Any) -> Shard | None:
        """Take a loaded shard, which no other job can then use."""
        with self._turn:
            return self._idle.pop(key, None)

    def check_in(self, shard: Shard) -> None:
        """Keep a shard for the next job."""
        with self._turn:
            self._idle[shard.key] = shard
            self.evict(self.idle)

    def evict(self, limit: int = -1, fingerprint: str | None = None) -> None:
        """Drop the longest unused shards until the rest hold at most `limit` bytes, or those of one generation."""
        with self._turn:
            for key in [key for key in self._idle.copy() if fingerprint in (None, key[0])]:
                if self.idle > limit or len(self._idle) > KEPT_SHARDS:
                    self._idle.pop(key, None)


memory = ProcessMemory()


def forget(fingerprint: str | None = None) -> None:
    """Drop the kept shards of one generation, or of all, in whichever process calls this."""
    memory.evict(fingerprint=fingerprint)
