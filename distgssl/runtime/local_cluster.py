"""Starting a Dask cluster on this machine, on loopback only."""

import contextlib
import logging
import os
import signal
from collections.abc import Iterator
from multiprocessing import resource_tracker

import dask
import distributed

from distgssl.base.errors import ClusterError, ResourceError
from distgssl.runtime.machine import machine_threads
from distgssl.runtime.settings import Settings

TUNING = {
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,  # an allocator may keep freed memory
    "distributed.worker.profile.enabled": False,  # sampling stacks costs the GIL
    "distributed.scheduler.worker-ttl": None,  # the engine watches for silence, and allows for Ctrl-Z
}
FILES, FILES_PER_WORKER = 48, 24
"""The sockets and pipes that this process opens for a cluster. Dask hangs if it runs out."""


def _allow_files(workers: int) -> None:
    if os.name == "posix":
        import resource

        need, (soft, hard) = FILES + FILES_PER_WORKER * workers, resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= hard < need:
            raise ResourceError(f"--workers {workers} needs `ulimit -n {need}`, and the limit is {hard}")
        if 0 <= soft < need:
            resource.setrlimit(resource.RLIMIT_NOFILE, (need, hard))


@contextlib.contextmanager
def _without_interrupts() -> Iterator[None]:
    """Start threads and processes that Ctrl-C, which goes to the whole terminal, leaves for this one to stop."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    resource_tracker.ensure_running()  # starting it would lift the mask
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextlib.contextmanager
def start_workers(workers: int, settings: Settings) -> Iterator[distributed.LocalCluster]:
    """Run a cluster until the block ends."""
    _allow_files(workers)
    with contextlib.ExitStack() as stack:
        try:
            with dask.config.set(TUNING), _without_interrupts():
                cluster = distributed.LocalCluster(
                    n_workers=workers,
                    threads_per_worker=settings.threads or max(1, machine_threads() // workers),
                    host="127.0.0.1",
                    dashboard_address=None,
                    worker_dashboard_address="127.0.0.1:0",
                    scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                    memory_limit=0,  # ranks keep to their own budget, and Dask could not spill them
                    local_directory=settings.locate(settings.scratch).path if settings.scratch else None,
                    silence_logs=logging.CRITICAL,
                )
                stack.enter_context(cluster)
        except RuntimeError as error:
            raise ClusterError(f"cannot start {workers} workers: {error.__cause__ or error}") from None
        yield cluster
