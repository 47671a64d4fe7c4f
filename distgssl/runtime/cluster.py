"""Driving a Dask cluster: launching tasks and ranks, watching the workers, and recovering from their loss."""

import asyncio
import concurrent.futures
import contextlib
import pickle
import secrets
import time
import weakref
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, TypeVar

import cloudpickle
import dask
from distributed import KilledWorker

from distgssl.base.errors import CancelledError, ClusterError, InputError
from distgssl.base.location import Location
from distgssl.base.monitor import monitor, warn
from distgssl.base.version import __version__
from distgssl.base.workspace import PREFIX
from distgssl.runtime import peers, worker
from distgssl.runtime.comm import PeerLostError
from distgssl.runtime.engine import Engine, EngineTasks
from distgssl.runtime.plan import Host
from distgssl.runtime.settings import LIBRARIES, SHARE, Settings
from distgssl.runtime.work import Columns, Launch

T = TypeVar("T")
RETRIES = 3
POLL_SECONDS = 0.25
WORKER_OVERHEAD = LIBRARIES + 50 * 10**6
WORK_DIR = ".distgssl-work"
GONE = "lost the Dask scheduler; start it and run the same command again to resume"
_checked: weakref.WeakKeyDictionary[Any, set[str]] = weakref.WeakKeyDictionary()
_progress: weakref.WeakKeyDictionary[Any, dict[str, Any]] = weakref.WeakKeyDictionary()


class _WorkerLostError(Exception):
    """A worker left while the driver waited."""


class ClusterEngine(Engine):
    """The workers of a `distributed.Client`. `own` says that they run on this machine and share its disks."""

    in_process = False

    def __init__(self, settings: Settings, client: Any, own: bool) -> None:
        super().__init__(settings)
        self.client, self._own = client, own
        self._beats: dict[str, tuple[float, float]] = {}
        self._looked = 0.0

    def work_root(self, near: Location | None = None) -> Location:
        """Return the shared folder: by default beside the store, or else in the current folder."""
        if self._own or self.settings.work_dir is not None:
            return super().work_root(near)
        while near is not None and PREFIX in near.url:  # a temporary store is already in it
            near = near.parent
        if near is not None and near.name == WORK_DIR:
            return near
        return (Location(".") if near is None else near.parent) / WORK_DIR

    def dask_scheduler(self) -> contextlib.AbstractContextManager[Any]:
        """Have Dask collections compute on the cluster."""
        return dask.config.set(scheduler=self.client)

    def _start(self, call: Callable[[], Awaitable[T]]) -> concurrent.futures.Future[T]:
        async def run() -> T:
            return await call()

        if self.client.status != "running":
            raise ClusterError(GONE)
        return asyncio.run_coroutine_threadsafe(run(), self.client.loop.asyncio_loop)

    def _look(self) -> bool:
        """Update the list of workers, dropping any that fell silent. Says whether one left."""
        now, timeout = time.monotonic(), self.settings.worker_timeout
        try:
            beats = self._start(lambda: peers.heartbeats(self.client)).result(timeout)
            known = {address: self._beats.get(address, (None, now)) for address in beats}
            known = {a: known[a] if known[a][0] == beats[a] else (beats[a], now) for a in beats}
            for address in [address for address, (_, since) in known.items() if now - since > timeout]:
                warn(f"the worker {address} has been silent for {timeout:g} seconds, and was dropped")
                self._start(lambda: peers.drop_worker(self.client, address)).result(timeout)
                del known[address]
        except (OSError, concurrent.futures.CancelledError, AttributeError):
            raise ClusterError(GONE) from None
        lost = bool(self._beats.keys() - known.keys())
        self._beats, self._looked = known, now  # type: ignore[assignment]
        return lost

    def _wait(self, call: Callable[[], Awaitable[T]], tick: Callable[[], None] | None = None) -> T:
        """Wait for a call, which may hang on a frozen worker, until it ends or a worker leaves."""
        pending, empty_since = self._start(call), time.monotonic()
        try:
            while not concurrent.futures.wait([pending], POLL_SECONDS).done:
                monitor().check()
                if tick:
                    tick()
                if time.monotonic() - self._looked >= 2 * POLL_SECONDS and self._look():
                    raise _WorkerLostError
                empty_since = time.monotonic() if self._beats else empty_since
                if time.monotonic() - empty_since > self.settings.worker_timeout:
                    raise ClusterError("the cluster has no workers; start some and run the same command again")
            return pending.result()
        except KilledWorker:
            raise ClusterError(
                "workers kept dying on one task; their logs say why, and a lower --memory may help"
            ) from None
        except (concurrent.futures.CancelledError, OSError) as error:
            self._look()  # raises if the scheduler is what went
            if isinstance(error, CancelledError):
                monitor().check()
            if isinstance(error, concurrent.futures.CancelledError) or "distributed" in type(error).__module__:
                raise _WorkerLostError from error
            raise
        finally:
            # It ends once its tasks are released, and cancelling it sooner makes Dask log errors.
            if not pending.done() and self.client.status == "running":
                loop = self.client.loop.asyncio_loop
                loop.call_soon_threadsafe(loop.call_later, 30, pending.cancel)

    def _persist(self, call: Callable[[], Awaitable[T]]) -> T:
        """Wait for a call that can simply be made again when a worker leaves."""
        for _ in range(RETRIES + len(self._beats) + 1):
            with contextlib.suppress(_WorkerLostError):
                return self._wait(call)
        raise ClusterError("the cluster keeps losing workers; run the same command again when it is steady")

    def _ask(self, function: Callable[..., T], *args: Any, only: list[str] | None = None) -> dict[str, T]:
        """Call a function on the workers, leaving out any that go meanwhile."""

        def call() -> Awaitable[dict[str, Any]]:
            asked = [address for address in self._beats if only is None or address in only]
            return self.client.run(function, *args, workers=asked, on_error="return")

        answers = self._persist(call)
        for address, answer in answers.items():
            if isinstance(answer, Exception) and not isinstance(answer, OSError):
                raise InputError(f"the worker {address} cannot run distgssl: {answer!r}")
        return {address: answer for address, answer in answers.items() if not isinstance(answer, OSError)}

    def hosts(self) -> list[Host]:
        """Check the workers' versions, and return what each offers now."""

        def version() -> str:  # local, so that it travels whole to a worker that lacks the package
            import importlib.util

            return importlib.import_module("distgssl").__version__ if importlib.util.find_spec("distgssl") else "none"

        self._look()
        if not self._beats:
            self._persist(lambda: self.client.wait_for_workers(1))
            self._look()
        checked = _checked.setdefault(self.client, set())
        if new := list(self._beats.keys() - checked):
            for address, found in self._ask(version, only=new).items():
                if found != __version__:
                    raise InputError(
                        f"the worker {address} has distgssl version {found}, and this client {__version__}"
                    )
                checked.add(address)
        described = self._ask(worker.describe, only=list(checked))
        neighbours = Counter(address.rpartition(":")[0] for address in described)
        hosts = []
        for address, has in sorted(described.items()):
            whole = int(SHARE * (has["limit"] or has["free"] / neighbours[address.rpartition(":")[0]]))
            # Beside another job, take what it leaves, or at least the margin under Dask's own limit.
            budget = self.settings.budget or max(whole - has["reserved"], WORKER_OVERHEAD + whole // 4)
            hosts.append(Host(budget, WORKER_OVERHEAD, self.settings.threads or has["threads"], address))
        if not hosts:
            raise ClusterError("no worker answers; check that they run, and that the scheduler can reach them")
        return hosts

    def check_visible(self, *files: Location) -> None:
        """Refuse the job unless every worker can see these files."""
        if not self._beats:
            self.hosts()
        for address, missing in self._ask(worker.unseen, list(files)).items():
            if missing:
                raise InputError(
                    f"the worker {address} cannot see {missing[0]}; inputs, stores and --work-dir must be on "
                    "storage that all workers share"
                )

    def execute(
        self, tasks: EngineTasks, stage: str, function: Callable[..., T], items: Sequence[Any], shared: Any, window: int
    ) -> Iterator[T]:
        """Run tasks on the workers, `window` at a time. Dask repeats those of a worker that is lost."""
        client, name = self.client, f"distgssl-{stage.replace(' ', '-')}-{secrets.token_hex(8)}"
        monitor().update(stage)
        common = client.submit(pickle.loads, pickle.dumps(shared), key=f"{name}-shared")
        futures: deque[Any] = deque()
        submitted = 0
        try:
            for done in range(len(items)):
                while submitted < min(len(items), done + min(window, 64 * tasks.slots)):
                    arguments = (
                        pickle.dumps(items[submitted], 5),
                        function,
                        common,
                        tasks.concurrency,
                        tasks.cache_limit,
                    )
                    futures.append(
                        client.submit(worker.run_task, *arguments, key=(name, submitted), priority=-submitted)
                    )
                    submitted += 1
                answer = self._persist(lambda: client.gather(futures[0], asynchronous=True))
                futures.popleft().release()
                monitor().update(stage, (done + 1) / len(items))
                yield pickle.loads(answer)
        finally:
            for future in [*futures, common]:
                future.release()

    def run(self, launch: Callable[[int], Launch]) -> tuple[dict[str, Any], Columns]:
        """Run one rank on each worker, and after a loss again on those that remain, from the last checkpoint."""
        if self.client not in _progress:
            heard = _progress[self.client] = {}
            self.client.subscribe_topic(self._topic, lambda event: heard.update({event[1][0]: event[1][1:]}))
        for attempt in range(RETRIES + 1):
            current = launch(attempt)
            try:
                outcomes = self._attempt(current)
            except (_WorkerLostError, PeerLostError):
                warn("a worker was lost; carrying on from the last checkpoint")
                time.sleep(POLL_SECONDS)  # for the scheduler to notice too
                continue
            report = outcomes[0][0]
            report["run"].update(plan=current.plan.describe(), recoveries=attempt)
            return report, Columns({p: part for _, own in outcomes for p, part in own.parts.items()}, current.results)
        raise ClusterError(f"workers were lost {RETRIES + 1} times; run the same command again to resume")

    @property
    def _topic(self) -> str:
        return f"distgssl-{self.client.id}"

    def _attempt(self, launch: Launch) -> list[tuple[dict[str, Any], Columns]]:
        client, heard, packed = self.client, _progress[self.client], cloudpickle.dumps(launch, 5)
        scratch = None if self.settings.scratch is None else self.scratch
        addresses = [share.host.address for share in launch.plan.shares]
        futures = [
            client.submit(
                worker.run_worker_rank,
                packed,
                scratch,
                self._topic,
                key=(f"distgssl-rank-{launch.attempt}", r),
                workers=[address],
            )
            for r, address in enumerate(addresses)
        ]

        def tick() -> None:
            if launch.attempt in heard:
                monitor().update(*heard[launch.attempt])
            if set(addresses) - self._beats.keys():
                raise _WorkerLostError

        try:
            while True:
                try:
                    return [
                        pickle.loads(each)
                        for each in self._wait(lambda: client.gather(futures, asynchronous=True), tick)
                    ]
                except _WorkerLostError as error:
                    if error.__cause__ or set(addresses) - self._beats.keys():
                        raise
                except PeerLostError:
                    # A rank that fails hangs up on its peers, whose complaint may arrive before its own.
                    time.sleep(2 * POLL_SECONDS)
                    for error in [future.exception() for future in futures if future.status == "error"]:  # type: ignore[misc]
                        if not isinstance(error, PeerLostError | CancelledError | KilledWorker):
                            raise error from None
                    raise
        finally:
            heard.pop(launch.attempt, None)
            for future in futures:
                future.release()  # a rank that nobody waits for stops by itself
