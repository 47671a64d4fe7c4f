"""Ranks on Dask workers. Everything here that is not Dask's public interface is in this file.

Messages go from worker to worker over Dask's own connections, and so under its TLS, through a handler like
those of Dask's peer-to-peer shuffle. Workers on one host pass halo values through a mapped file instead.
"""

import asyncio
import contextlib
import mmap
import os
import pickle
import queue
import socket
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import distributed
import numpy as np
from distributed.comm import connect
from distributed.protocol import to_serialize

from distgssl.base.errors import CancelledError, DistgsslWarning
from distgssl.base.location import Location
from distgssl.base.monitor import Monitor, Progress
from distgssl.base.types import Array
from distgssl.base.workspace import Workspace
from distgssl.runtime.comm import Combine, Comm, PeerLostError
from distgssl.runtime.plan import EXCHANGE_BYTES

HANDLER = "distgssl_stream"
_inboxes: defaultdict[tuple[str, int, int], queue.SimpleQueue[Any]] = defaultdict(queue.SimpleQueue)
_CLOSED = object()


async def _receive(comm: Any, attempt: str, source: int, target: int) -> None:
    """Queue one peer's messages, in order, until its connection closes."""
    inbox = _inboxes[attempt, source, target]
    try:
        while True:
            inbox.put((await comm.read())["body"])
    except OSError:
        inbox.put(_CLOSED)
        # The reader may not have started yet, or may never start.
        asyncio.get_running_loop().call_later(600, _inboxes.pop, (attempt, source, target), None)


def install(worker: Any) -> tuple[int, int | None]:
    """Let a worker take messages for ranks. Returns its threads and its memory limit."""
    worker.handlers[HANDLER] = _receive
    return worker.state.nthreads, worker.memory_manager.memory_limit


class TaskMonitor(Monitor):
    """Stops a task that nobody waits for any more: it was cancelled, or its client or scheduler is gone."""

    def __init__(self, worker: Any, listener: Callable[[Progress], None] | None = None) -> None:
        super().__init__(listener)
        self._worker, self._key = worker, worker.get_current_task()

    def warn(self, message: str) -> None:
        """Have the client show a warning, once for all ranks."""
        if self.listener:
            distributed.warn(message, DistgsslWarning)

    def check(self) -> None:
        """Raise if the task is no longer wanted."""
        task = self._worker.state.tasks.get(self._key)
        if task is None or task.state == "cancelled" or self._worker.status.name in ("closing", "closed"):
            raise CancelledError("the job was cancelled")


class Peers(Comm):
    """One rank's connections to the others."""

    def __init__(self, worker: Any, attempt: str, addresses: list[str], scratch: Location, monitor: Monitor) -> None:
        self.rank, self.size = addresses.index(worker.address), len(addresses)
        self._worker, self._attempt, self._addresses, self._monitor = worker, attempt, addresses, monitor
        self._others = [r for r in range(self.size) if r != self.rank]
        self._outboxes: dict[int, asyncio.Queue[Any]] = {r: asyncio.Queue() for r in self._others}
        self._loop = worker.loop.asyncio_loop
        self._senders = [asyncio.run_coroutine_threadsafe(self._deliver(r), self._loop) for r in self._others]
        self._inboxes = {r: _inboxes[attempt, r, self.rank] for r in self._others}
        self._scratch = scratch
        self._chunk = max(EXCHANGE_BYTES // max(1, self.size - 1), 1 << 16) // 4096 * 4096
        self._maps: dict[int, tuple[Array, Array]] | None = None
        self._rounds = [0] * self.size
        self._files = contextlib.ExitStack()

    async def _deliver(self, target: int) -> None:
        comm = await connect(self._addresses[target], **self._worker.connection_args)
        try:
            await comm.write(
                {"op": HANDLER, "attempt": self._attempt, "source": self.rank, "target": target, "reply": False}
            )
            while (body := await self._outboxes[target].get()) is not _CLOSED:
                await comm.write({"body": body})
            await comm.close()
        finally:
            comm.abort()

    def _send(self, target: int, body: Any) -> None:
        self._loop.call_soon_threadsafe(self._outboxes[target].put_nowait, body)

    def _wait(self, source: int) -> Any:
        while True:
            self._monitor.check()
            try:
                body = self._inboxes[source].get(timeout=0.1)
            except queue.Empty:
                if not any(sender.done() for sender in self._senders):
                    continue
                body = _CLOSED
            if body is _CLOSED:
                raise PeerLostError(f"the worker {self._worker.address} lost touch with {self._addresses[source]}")
            return body

    def _post(self, target: int, value: Any) -> None:
        data = pickle.dumps(value)
        self._send(target, data if len(data) < 1 << 16 else to_serialize(data))

    def swap(self, values: list[Any]) -> list[Any]:
        """Send ``values[r]`` to each rank r, and return what each sent here."""
        for r in self._others:
            self._post(r, values[r])
        return [values[r] if r == self.rank else pickle.loads(self._wait(r)) for r in range(self.size)]

    def gather(self, value: Any) -> list[Any]:
        """Return every rank's value, in rank order. What a rank knows doubles with each message that it gets."""
        known = [value]
        while len(known) < self.size:
            self._post((self.rank - len(known)) % self.size, known[: self.size - len(known)])
            known += pickle.loads(self._wait((self.rank + len(known)) % self.size))
        return known[-self.rank :] + known[: -self.rank]

    def _share_memory(self) -> dict[int, tuple[Array, Array]]:
        """Map two buffers each way for every peer on this host that can see this rank's scratch folder."""

        def mapped(path: str, slot: int) -> Array:
            with open(path, "r+b") as file:
                window = mmap.mmap(file.fileno(), 0)
            return np.frombuffer(window, np.uint8).reshape(-1, 2, self._chunk)[slot]

        here = socket.gethostname() if os.environ.get("DISTGSSL_SHARED_MEMORY") != "0" else self._worker.address
        near = [r for r, host in enumerate(self.gather(here)) if host == here and r != self.rank]
        path = (self._files.enter_context(Workspace(self._scratch)).location / "halo").path
        with open(path, "wb") as file:
            for _ in near:
                file.write(bytes(2 * self._chunk))
        offers = self.swap([(path, near.index(r)) if r in near else None for r in range(self.size)])
        seen = [r in near and os.access(offers[r][0], os.R_OK | os.W_OK) for r in range(self.size)]
        mutual = [r for r, sees in enumerate(self.swap(seen)) if sees and seen[r]]
        maps = {r: (mapped(path, near.index(r)), mapped(*offers[r])) for r in mutual}
        self.gather(None)  # no file may go before all have mapped it
        return maps

    def move(self, rows: Array, send: list[Array], receive: list[Array], combine: Combine | None) -> None:
        """Exchange with one peer after another, in a fixed order and in rounds of bounded size.

        A peer's round proves that it has read our round before last.
        """
        if self._maps is None:
            self._maps = self._share_memory()
        whole = rows.view(f"V{rows.shape[1] * rows.itemsize}")[:, 0]  # as single values, rows are picked much faster
        for r in ((turn - self.rank) % self.size for turn in range(self.size)):
            step = (self._chunk if r in self._maps else EXCHANGE_BYTES // 2) // whole.itemsize
            for start in range(0, max(len(send[r]), len(receive[r])), step):
                out, targets = whole[send[r][start : start + step]].view(np.uint8), receive[r][start : start + step]
                if r in self._maps:
                    self._maps[r][0][self._rounds[r] % 2, : len(out)] = out
                self._send(r, None if r in self._maps else to_serialize(out.data))
                body = self._wait(r)
                source = self._maps[r][1][self._rounds[r] % 2] if r in self._maps else np.frombuffer(body, np.uint8)
                values = source[: len(targets) * whole.itemsize].view(rows.dtype)
                whole[targets] = (combine(whole[targets].view(rows.dtype), values) if combine else values).view(
                    whole.dtype
                )
                self._rounds[r] += 1
                self.sent += len(out)

    def close(self) -> None:
        """Close the connections once their last messages are out."""
        for r in self._others:
            self._send(r, _CLOSED)
            _inboxes.pop((self._attempt, r, self.rank), None)
        for sender in self._senders:  # one that is stuck on a frozen peer never gets that far
            self._loop.call_soon_threadsafe(self._loop.call_later, 60, sender.cancel)
        self._maps = None
        self._files.close()


def event_loop(client: Any) -> asyncio.AbstractEventLoop:
    """Return the loop on which a client talks to its scheduler."""
    return client.loop.asyncio_loop


async def drop_worker(client: Any, address: str) -> None:
    """Have the scheduler give up on a frozen worker now, not after its five minutes."""
    await client.scheduler.unregister(address=address, stimulus_id=f"distgssl-frozen-{address}")


class WorkerState(NamedTuple):
    """What the scheduler knows of a worker."""

    last_seen: float
    """By the scheduler's own clock."""
    paused: bool
    """It starts no task: its memory is nearly full, or it is retiring."""
    busy: bool


async def worker_states(client: Any) -> dict[str, WorkerState]:
    """Ask the scheduler about every worker."""
    states = {}
    for address, worker in (await client.scheduler.identity(n_workers=-1))["workers"].items():
        tasks = worker["metrics"].get("task_counts", {})
        busy = bool(tasks.get("executing") or tasks.get("long-running"))
        states[address] = WorkerState(worker["last_seen"], worker["status"] not in ("running", "init"), busy)
    return states
