"""Driving a Dask cluster: launching tasks and ranks, watching the workers, and recovering from their loss."""

import asyncio
import concurrent.futures
import contextlib
import functools
import itertools
import pickle
import secrets
import time
import weakref
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, TypeVar

import cloudpickle
import dask
from distributed import KilledWorker

from distgssl.base.disk import TEMPORARY
from distgssl.base.errors import CancelledError, ClusterError, InputError
from distgssl.base.location import Location
from distgssl.base.monitor import monitor, warn
from distgssl.base.types import Report
from distgssl.base.version import __version__
from distgssl.runtime import peers, process, worker
from distgssl.runtime.columns import Columns
from distgssl.runtime.comm import PeerLostError
from distgssl.runtime.engine import Engine, EngineTasks
from distgssl.runtime.machine import LIBRARIES
from distgssl.runtime.plan import Host
from distgssl.runtime.settings import BUDGET_FRACTION, Settings
from distgssl.runtime.work import Launch, Work

T = TypeVar("T")
RETRIES = 3
POLL_SECONDS = 0.25
WORKER_OVERHEAD = LIBRARIES + 50 * 10**6
WORK_DIR = ".distgssl-work"
GONE = "lost the Dask scheduler; start it and run the same command again to resume"
EMPTY = "the cluster has no workers; start some, or raise --worker-timeout to wait for them, and run this again"
PAUSED = "Dask has paused every worker, as it does at 80% of their memory; free some, and run this again"
_checked: weakref.WeakKeyDictionary[Any, set[str]] = weakref.WeakKeyDictionary()
_progress: weakref.WeakKeyDictionary[Any, dict[str, Any]] = weakref.WeakKeyDictionary()


class _WorkerLostError(Exception):
    """A worker left while the driver waited."""


class _Clock:
    """Seconds for which this process has been watching. Time spent stopped, by Ctrl-Z or sleep, counts for little."""

    def __init__(self) -> None:
        self._last, self._watched = time.monotonic(), 0.0

    def __call__(self) -> float:
        step, self._last = time.monotonic() - self._last, time.monotonic()
        self._watched += min(step, 4 * POLL_SECONDS)
        return self._watched


class ClusterEngine(Engine):
    """The workers of a `distributed.Client`. `own` says that they run on this machine and share its disks."""

    in_process = False

    def __init__(self, settings: Settings, client: Any, own: bool) -> None:
        super().__init__(settings)
        self.client, self._own = client, own
        self._beats: dict[str, tuple[float, float]] = {}
        """Each usable worker's last heartbeat, and when that was first seen here."""
        self._paused: set[str] = set()
        self._clock, self._looked = _Clock(), 0.0
        self._claims: list[Any] = []
        """Futures that the job holds until it ends."""

    @contextlib.contextmanager
    def job(self) -> Iterator[None]:
        """Let an adaptive cluster retire its last worker only once the job has ended."""
        self._claims = []
        try:
            yield
        finally:
            for claim in self._claims:
                claim.release()

    def work_root(self, near: Location | None = None) -> Location:
        """Return the shared folder: by default beside the store, or else in the current folder."""
        if self._own or self.settings.work_dir is not None:
            return super().work_root(near)
        while near is not None and TEMPORARY in near.url:  # a temporary store is already in it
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
        return asyncio.run_coroutine_threadsafe(run(), peers.event_loop(self.client))

    def _from_scheduler(self, call: Callable[[], Awaitable[T]]) -> T:
        pending, started = self._start(call), self._clock()
        try:
            while not concurrent.futures.wait([pending], POLL_SECONDS).done:
                if self._clock() - started > self.settings.worker_timeout:
                    raise ClusterError(GONE)
            return pending.result()
        except (OSError, concurrent.futures.CancelledError, AttributeError):
            raise ClusterError(GONE) from None

    def _look(self) -> bool:
        """Update the list of usable workers, dropping any that fell silent. Says whether one left it.

        A worker that Dask has paused starts no task, so it leaves the list once it has none running.
        """
        states = self._from_scheduler(lambda: peers.worker_states(self.client))
        now, timeout, known = self._clock(), self.settings.worker_timeout, {}
        self._paused = {address for address, state in states.items() if state.paused}
        for address, state in states.items():
            beat, since = self._beats.get(address, (None, now))
            since = since if beat == state.last_seen else now
            if now - since > timeout:
                warn(f"the worker {address} has been silent for {timeout:g} seconds, and was dropped")
                self._from_scheduler(lambda: peers.drop_worker(self.client, address))
            elif state.busy or not state.paused:
                known[address] = (state.last_seen, since)
        lost = bool(self._beats.keys() - known.keys())
        self._beats, self._looked = known, now
        return lost

    def _wait(self, call: Callable[[], Awaitable[T]], tick: Callable[[], None] | None = None) -> T:
        """Wait for a call, which may hang on a frozen worker, until it ends or a worker leaves."""
        pending, empty_since = self._start(call), self._clock()
        try:
            while not concurrent.futures.wait([pending], POLL_SECONDS).done:
                monitor().check()
                if tick:
                    tick()
                if self._clock() - self._looked >= 2 * POLL_SECONDS and self._look():
                    raise _WorkerLostError
                empty_since = self._clock() if self._beats else empty_since
                if self._clock() - empty_since > self.settings.worker_timeout:
                    raise ClusterError(PAUSED if self._paused else EMPTY)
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
                loop = peers.event_loop(self.client)
                loop.call_soon_threadsafe(loop.call_later, 30, pending.cancel)

    def _persist(self, call: Callable[[], Awaitable[T]], tick: Callable[[], None] | None = None) -> T:
        """Wait for a call that can simply be made again when a worker leaves."""
        for _ in range(RETRIES + len(self._beats) + 1):
            with contextlib.suppress(_WorkerLostError):
                return self._wait(call, tick)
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

    def _claim(self) -> Any:
        """Submit a task that does nothing, and hold its result.

        An adaptive cluster starts a worker only when it sees a task, and retires it unless it holds a result. It
        does not see calls made with `Client.run`, nor what the client does between tasks.
        """
        self._claims.append(self.client.submit(int, key=f"distgssl-claim-{secrets.token_hex(8)}"))
        return self._claims[-1]

    def _summon(self) -> None:
        """Wait for a worker that takes tasks."""
        if not self._claims:
            self._claim()
        self._look()
        while not self._beats.keys() - self._paused:
            if self._paused:  # blocks kept from an earlier job may be what filled them
                self._start(lambda: self.client.run(process.forget, workers=list(self._paused), on_error="ignore"))
            self._persist(functools.partial(self.client.gather, self._claim(), asynchronous=True))
            self._look()

    def hosts(self) -> list[Host]:
        """Return what each worker offers now. Those that were asked may all leave before they have answered."""
        for _ in range(RETRIES):
            if hosts := self._describe_workers():
                return hosts
        raise ClusterError("no worker answers; check that they run, and that the scheduler can reach them")

    def _describe_workers(self) -> list[Host]:
        """Check their versions too."""

        def version() -> str:  # local, so that it travels whole to a worker that lacks the package
            import importlib.util

            return importlib.import_module("distgssl").__version__ if importlib.util.find_spec("distgssl") else "none"

        self._summon()
        checked = _checked.setdefault(self.client, set())
        if new := list(self._beats.keys() - checked):
            for address, found in self._ask(version, only=new).items():
                if found != __version__:
                    raise InputError(
                        f"the worker {address} has distgssl version {found}, and this client {__version__}"
                    )
                checked.add(address)
        described = self._ask(worker.describe, only=list(checked - self._paused))
        neighbours = Counter(address.rpartition(":")[0] for address in described)
        hosts = []
        for address, has in sorted(described.items()):
            whole = int(BUDGET_FRACTION * (has.limit or has.free / neighbours[address.rpartition(":")[0]]))
            if self.settings.budget and not has.limit:
                whole = int(0.9 * has.most)
            # Beside another job, take what it leaves, or at least the margin under Dask's own limit.
            room = max(whole - has.reserved, min(whole, WORKER_OVERHEAD + whole // 8))
            budget = min(room, self.settings.budget or room)
            cap = "all that its memory limit and other jobs leave" if budget == room else ""
            hosts.append(Host(budget, WORKER_OVERHEAD, self.settings.threads or has.threads, address, cap))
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
        common, tries = client.submit(pickle.loads, pickle.dumps(shared), key=f"{name}-shared"), itertools.count()
        futures: dict[int, Any] = {}

        def submit(i: int) -> None:
            arguments = pickle.dumps(items[i], 5), function, common, tasks.concurrency, tasks.cache_limit
            futures[i] = client.submit(worker.run_task, *arguments, key=(name, i, next(tries)), priority=-i)

        def gather(i: int) -> Awaitable[bytes]:
            return client.gather(futures[i], asynchronous=True)

        def move_off_paused() -> None:
            if idle := list(self._paused - self._beats.keys()):
                queued = self._from_scheduler(lambda: client.processing(idle))
                for key in [key for keys in queued.values() for key in keys if key[0] == name and key[1] in futures]:
                    futures[key[1]].release()
                    submit(key[1])

        try:
            for done in range(len(items)):
                for i in range(done + len(futures), min(len(items), done + min(window, 64 * tasks.slots))):
                    submit(i)
                answer = self._persist(lambda: gather(done), move_off_paused)
                futures.pop(done).release()
                monitor().update(stage, (done + 1) / len(items))
                yield pickle.loads(answer)
        finally:
            for future in [*futures.values(), common]:
                future.release()

    def run(self, work: Work, launch: Callable[[], Launch]) -> tuple[Report, Columns]:
        """Run one rank on each worker, and after a loss again on those that remain, from the last checkpoint."""
        if self.client not in _progress:
            heard = _progress[self.client] = {}
            self.client.subscribe_topic(self._topic, lambda event: heard.update({event[1][0]: event[1][1:]}))
        for attempt in range(RETRIES + 1):
            try:
                outcomes = self._attempt(work, launch())
            except (_WorkerLostError, PeerLostError):
                warn("a worker was lost; carrying on from the last checkpoint")
                time.sleep(POLL_SECONDS)  # for the scheduler to notice too
                continue
            report = outcomes[0][0]
            report["run"]["recoveries"] = attempt
            return report, Columns({p: part for _, own in outcomes for p, part in own.parts.items()})
        raise ClusterError(f"workers were lost {RETRIES + 1} times; run the same command again to resume")

    @property
    def _topic(self) -> str:
        return f"distgssl-{self.client.id}"

    def _attempt(self, work: Work, launch: Launch) -> list[tuple[Report, Columns]]:
        client, heard, packed = self.client, _progress[self.client], cloudpickle.dumps((work, launch), 5)
        scratch = None if self.settings.scratch is None else self.scratch
        addresses = [each.host.address for each in launch.plan.allotments]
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
