"""What runs on a Dask worker: its description, a one-pass task, and a rank."""

import contextlib
import pickle
import threading
import time
from collections.abc import Callable
from typing import Any

from distributed import get_worker, secede

from distgssl.base.location import Location
from distgssl.base.monitor import Progress, active_monitor
from distgssl.base.workspace import default_scratch
from distgssl.runtime import peers, shard
from distgssl.runtime.columns import Columns
from distgssl.runtime.machine import machine_memory, memory_limit
from distgssl.runtime.work import Launch, reserved_bytes, run_rank

_running = 0
_turn = threading.Condition()


def describe(dask_worker: Any) -> dict[str, Any]:
    """Make a worker ready for ranks, and say what it has."""
    peers.install(dask_worker)
    return {
        "threads": dask_worker.state.nthreads,
        "limit": dask_worker.memory_manager.memory_limit,
        "free": machine_memory() + shard.idle_bytes(),
        "most": memory_limit(),
        "reserved": reserved_bytes(),
    }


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
    global _running
    watcher = peers.TaskMonitor(get_worker())
    with _turn:
        _turn.wait_for(lambda: _running < concurrency)
        _running += 1
    token = active_monitor.set(watcher)
    try:
        shard.evict(cache_limit)
        # Pickled, because Dask would walk a nested answer and turn its lists into tuples.
        return pickle.dumps(function(pickle.loads(item), *shared), 5)
    finally:
        active_monitor.reset(token)
        with _turn:
            _running -= 1
            _turn.notify_all()


def run_worker_rank(packed: bytes, scratch: Location | None, topic: str) -> bytes:
    """Run a rank, outside the worker's thread pool so that other jobs' tasks and ranks can start."""
    worker, launch = get_worker(), pickle.loads(packed)
    assert isinstance(launch, Launch)
    addresses = [share.host.address for share in launch.plan.shares]
    last = [0.0]

    def publish(progress: Progress) -> None:
        if time.monotonic() - last[0] > 0.2:
            last[0] = time.monotonic()
            worker.log_event(topic, [launch.attempt, progress.stage, progress.fraction, progress.detail])

    watcher = peers.TaskMonitor(worker, publish if worker.address == addresses[0] else None)
    secede()
    scratch = scratch or default_scratch()
    with contextlib.closing(peers.Peers(worker, launch.attempt, addresses, scratch, watcher)) as comm:
        outcome: tuple[dict[str, Any], Columns] = run_rank(launch, comm, scratch, watcher)
    return pickle.dumps(outcome)
