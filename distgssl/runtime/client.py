"""The client: where jobs run, and jobs that run in the background."""

import concurrent.futures
import contextlib
import contextvars
import copy
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Generic, Self, TypeVar

from distgssl.base.errors import CancelledError, ClusterError, InputError
from distgssl.base.location import PathLike
from distgssl.base.monitor import Monitor, Progress, active_monitor
from distgssl.base.wording import as_keywords
from distgssl.runtime import process
from distgssl.runtime.engine import Engine
from distgssl.runtime.machine import machine_threads
from distgssl.runtime.settings import ClusterOptions, Settings

T = TypeVar("T")
_connected: list["Client"] = []
_current: contextvars.ContextVar[Engine | None] = contextvars.ContextVar("engine", default=None)


class Job(Generic[T]):
    """A function running in the background, from `Client.submit`."""

    def __init__(self, engine: Engine, function: Callable[[], T]) -> None:
        self._monitor = Monitor()
        self._future: concurrent.futures.Future[T] = concurrent.futures.Future()

        def run() -> None:
            _current.set(engine)
            active_monitor.set(self._monitor)
            try:
                result = function()
                self._monitor.progress = Progress("done", 1.0)
                self._future.set_result(result)
            except BaseException as error:
                self._future.set_exception(error)

        threading.Thread(target=run, name="distgssl-job").start()

    @property
    def progress(self) -> Progress:
        """The current stage and how far along it is."""
        return self._monitor.progress

    @property
    def status(self) -> str:
        """One of ``running``, ``finished``, ``cancelled`` and ``failed``."""
        if not self.done():
            return "running"
        return "cancelled" if self.cancelled() else "failed" if self._future.exception() else "finished"

    def done(self) -> bool:
        """Say whether the job has ended, in any way."""
        return self._future.done()

    def cancel(self) -> bool:
        """Stop the job and wait until it has. Returns whether it was stopped before it could finish."""
        self._monitor.cancelled.set()
        concurrent.futures.wait([self._future])
        return self.cancelled()

    def cancelled(self) -> bool:
        """Say whether the job ended by being cancelled."""
        return self.done() and isinstance(self._future.exception(), CancelledError)

    def result(self, timeout: float | None = None) -> T:
        """Wait for the function's return value, or raise its error.

        Parameters
        ----------
        timeout : float, optional
            Seconds after which to raise `TimeoutError`. The job goes on.
        """
        return self._future.result(timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        """Wait for the job, and return its error if it had one."""
        return self._future.exception(timeout)

    def add_done_callback(self, callback: Callable[["Job[T]"], object]) -> None:
        """Call ``callback(job)`` when the job ends."""
        self._future.add_done_callback(lambda _: callback(self))

    def __repr__(self) -> str:
        where = "" if self.done() else f": {self.progress.stage}, {self.progress.fraction:.0%}"
        return f"<distgssl.Job {self.status}{where}>"


class Client:
    """Local threads or a Dask cluster, from `connect`. Until it is closed, every function runs on it.

    Attributes
    ----------
    dask : distributed.Client or None
        The cluster's own client.
    """

    def __init__(
        self, settings: Settings, dask: Any = None, own: bool = False, cleanup: contextlib.ExitStack | None = None
    ) -> None:
        self.settings, self.dask, self._own = settings, dask, own
        self._cleanup = cleanup or contextlib.ExitStack()
        self._jobs: list[Job[Any]] = []
        self._closed = False

    def engine(self, **changes: Any) -> Engine:
        """Return what runs a job's tasks and ranks."""
        settings = replace(self.settings, **changes)
        if self.dask is None:
            return Engine(settings)
        from distgssl.runtime.cluster import ClusterEngine

        return ClusterEngine(settings, self.dask, self._own)

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Job[T]:
        """Start ``function(*args, **kwargs)`` in the background.

        Parameters
        ----------
        function : callable
            Such as `classify`, or a function of your own that calls several.

        Returns
        -------
        Job
        """
        if self._closed:
            raise InputError("this client is closed")
        job = Job(self.engine(), lambda: function(*args, **kwargs))
        self._jobs = [*(each for each in self._jobs if not each.done()), job]
        return job

    def close(self) -> None:
        """Cancel the jobs still running, free the loaded blocks, and stop any cluster that `connect` started."""
        self._closed = True
        for job in self._jobs:
            job.cancel()
        if self in _connected:
            _connected.remove(self)
        if self.dask is None:
            process.forget()
        elif not self._own and self.dask.status == "running":
            with contextlib.suppress(Exception):  # a cluster that is gone holds nothing
                self.dask.run(process.forget, on_error="ignore", callback_timeout=2)
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        where = (
            f"{self.settings.threads or machine_threads()} threads"
            if self.dask is None
            else self.dask.scheduler_info(0).get("address")
        )
        return f"<distgssl.Client {'closed' if self._closed else where}>"


def _open(scheduler: Any, workers: int | None, tls: tuple[Any, ...], settings: Settings) -> Client:
    if scheduler is None and workers is None:
        return Client(settings)
    if scheduler is not None and workers is not None:
        raise InputError("pass --workers to start a cluster or --scheduler to use one, not both")
    workers = ClusterOptions(workers).workers
    import distributed

    from distgssl.runtime.local_cluster import start_workers

    if isinstance(scheduler, distributed.Client):
        return Client(settings, scheduler, isinstance(scheduler.cluster, distributed.LocalCluster))
    with contextlib.ExitStack() as cleanup:
        if workers is not None:
            scheduler = cleanup.enter_context(start_workers(workers, settings))
        try:
            security = None
            if any(tls):
                files = [settings.locate(file).path if file else None for file in tls]
                security = distributed.Security(
                    require_encryption=True, tls_ca_file=files[0], tls_client_cert=files[1], tls_client_key=files[2]
                )
            client = distributed.Client(
                scheduler, set_as_default=False, security=security, timeout=min(30, settings.worker_timeout)
            )
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            cause = error.__cause__ or error
            raise ClusterError(f"cannot connect to the Dask scheduler at {scheduler}: {cause}") from None
        cleanup.callback(client.close, timeout=5)
        return Client(settings, client, isinstance(scheduler, distributed.LocalCluster), cleanup.pop_all())


def connect(
    scheduler: Any = None,
    *,
    workers: int | None = None,
    threads: int | None = None,
    memory: str | int | None = None,
    scratch: PathLike | None = None,
    work_dir: PathLike | None = None,
    checkpoint_every: float = 300.0,
    worker_timeout: float = 60.0,
    storage_options: Mapping[str, Any] | None = None,
    tls_ca_file: PathLike | None = None,
    tls_cert: PathLike | None = None,
    tls_key: PathLike | None = None,
) -> Client:
    """Choose where jobs run. Every computing function also takes these keywords, for that call alone.

    Parameters
    ----------
    scheduler : str, distributed.Client or Dask cluster, optional
        A running cluster, such as ``"tcp://scheduler:8786"``. Without it or `workers`, jobs use local threads.
    workers : int, optional
        Start this many worker processes on this machine, listening on loopback only.
    threads : int, optional
        Threads in each process. By default all its cores.
    memory : str or int, optional
        The most that a job adds to this process, and the most that each worker holds, such as ``"4GB"``. By
        default 70% of what the machine, container or worker allows.
    scratch : path, optional
        Each process's local disk, for what does not fit in memory. It is always cleaned.
    work_dir : path or URL, optional
        A folder that all workers share, for shuffle files, checkpoints and large results.
    checkpoint_every : float
        Seconds between checkpoints.
    worker_timeout : float
        Seconds of silence after which a worker counts as lost.
    storage_options : mapping, optional
        fsspec options for all URLs, or a mapping from URL prefixes to such options.
    tls_ca_file, tls_cert, tls_key : path, optional
        The certificates for a ``tls://`` scheduler.

    Returns
    -------
    Client

    Examples
    --------
    >>> import distgssl as dg
    >>> with dg.connect(threads=2) as client:
    ...     job = client.submit(dg.pagerank, [("a", "b"), ("b", "a")])
    ...     job.result().to_pandas()["score"].tolist()
    [0.5, 0.5]
    """
    try:
        settings = Settings(memory, threads, scratch, work_dir, checkpoint_every, worker_timeout, storage_options)
        client = _open(scheduler, workers, (tls_ca_file, tls_cert, tls_key), settings)
    except InputError as error:
        raise type(error)(as_keywords(str(error))) from None
    _connected.append(client)
    return client


def _ambient(changes: dict[str, Any]) -> Engine:
    """Return the engine of the running job, the last `connect`, Dask's current client or else local threads."""
    if (engine := _current.get()) is not None:
        engine = copy.copy(engine)
        engine.settings = replace(engine.settings, **changes)
        return engine
    if _connected:
        return _connected[-1].engine(**changes)
    if distributed := sys.modules.get("distributed"):
        with contextlib.suppress(ValueError):
            dask = distributed.Client.current()
            return Client(Settings(), dask, isinstance(dask.cluster, distributed.LocalCluster)).engine(**changes)
    return Engine(Settings(**changes))


@contextlib.contextmanager
def using(scheduler: Any = None, workers: int | None = None, **options: Any) -> Iterator[Engine]:
    """Run a block on the current engine with some settings changed, or on a cluster of its own."""
    tls = tuple(options.pop(name, None) for name in ("tls_ca_file", "tls_cert", "tls_key"))
    engine = _ambient({name: value for name, value in options.items() if value is not None})
    with contextlib.ExitStack() as stack:
        if scheduler is not None or workers is not None:
            engine = stack.enter_context(_open(scheduler, workers, tls, engine.settings)).engine()
        stack.enter_context(engine.job())
        stack.callback(_current.reset, _current.set(engine))
        yield engine
