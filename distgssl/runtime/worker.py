"""What runs on a Dask worker: its description, a one-pass task, and a rank."""

import contextlib
import pickle
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from distributed import get_worker, secede

from distgssl.base.location import Location
from distgssl.base.monitor import Progress, active_monitor
from distgssl.base.workspace import default_scratch
from distgssl.runtime import peers
from distgssl.runtime.machine import machine_memory, memory_limit
from distgssl.runtime.process import memory
from distgssl.runtime.work import run_rank


class Offer(NamedTuple):
    """What a worker has: threads, and bytes."""

    threads: int
    limit: int | None
    """Dask's."""
    most: int
    free: int
    reserved: int


def describe(dask_worker: Any) -> Offer:
    """Make a worker ready for ranks, and say what it has."""
    limit = memory_limit()
    return Offer(*peers.install(dask_worker), limit, machine_memory(limit) + memory.idle, memory.reserved)


def unseen(files: list[Location]) -> list[str]:
    """Name the files that this worker cannot see."""
    missing = []
    for file in files:
        with contextlib.suppress(Exception):  # whatever stops it, the worker cannot see the file
            if file.exists():
                continue
        missing.append(str(file))
    return missing


def run_task(
    item: bytes, function: Callable[..., Any], shared: tuple[Any, ...], concurrency: int, cache_limit: int
) -> Any:
    """Run a one-pass task, when fewer than `concurrency` are running."""
    token = active_monitor.set(peers.TaskMonitor(get_worker()))
    try:
        with memory.running_task(concurrency):
            memory.evict(cache_limit)
            # Pickled, because Dask would walk a nested answer and turn its lists into tuples.
            return pickle.dumps(function(pickle.loads(item), *shared), 5)
    finally:
        active_monitor.reset(token)


def run_worker_rank(packed: bytes, scratch: Location | None, topic: str) -> bytes:
    """Run a rank, outside the worker's thread pool so that other jobs' tasks and ranks can start."""
    worker, (work, launch) = get_worker(), pickle.loads(packed)
    addresses = [each.host.address for each in launch.plan.allotments]
    last = [0.0]

    def publish(progress: Progress) -> None:
        if time.monotonic() - last[0] > 0.2:
            last[0] = time.monotonic()
            worker.log_event(topic, [launch.attempt, progress.stage, progress.fraction, progress.detail])

    watcher = peers.TaskMonitor(worker, publish if worker.address == addresses[0] else None)
    secede()
    scratch = scratch or default_scratch()
    with contextlib.closing(peers.Peers(worker, launch.attempt, addresses, scratch, watcher)) as comm:
        return pickle.dumps(run_rank(work, launch, comm, scratch, watcher))
