"""Running tasks and solves in this process, on threads. `cluster.ClusterEngine` runs them on workers."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.base.monitor import Monitor, active_monitor, monitor
from distgssl.base.sizes import GB, MB
from distgssl.base.types import Report
from distgssl.base.workspace import Workspace, default_scratch
from distgssl.kernels import jit
from distgssl.runtime.checkpoint import CheckpointFolder, CheckpointLostError
from distgssl.runtime.columns import Columns
from distgssl.runtime.comm import Comm
from distgssl.runtime.machine import LIBRARIES, machine_memory, machine_threads, memory_limit, release_freed, resident
from distgssl.runtime.plan import Host, Plan, make_plan
from distgssl.runtime.process import memory
from distgssl.runtime.settings import BUDGET_FRACTION, Settings
from distgssl.runtime.work import Launch, Work, run_rank
from distgssl.store.arrays import GROUP

T = TypeVar("T")
LEAST_TASK, MOST_TASK = 64 * MB, GB // 2
TASK_FRACTION = 0.6
"""Tasks plan on this much of the budget. The rest covers results in memory and the allocators' leftovers."""


@dataclass(frozen=True)
class EngineTasks:
    """One-pass work on an engine, at most `concurrency` tasks at a time in each process."""

    engine: "Engine"
    host: Host
    processes: int
    concurrency: int
    memory: int

    @property
    def slots(self) -> int:
        """How many run at once."""
        return self.processes * self.concurrency

    @property
    def most(self) -> int:
        """Bytes that one may use if it runs alone."""
        return self.host.usable

    @property
    def cache_limit(self) -> int:
        """What loaded blocks may keep meanwhile."""
        return max(0, self.host.usable - int(self.concurrency * self.memory / TASK_FRACTION))

    def map(self, stage: str, function: Callable[..., T], items: Sequence[Any], *shared: Any) -> list[T]:
        """Return ``function(item, *shared)`` for each item."""
        return list(self.engine.execute(self, stage, function, items, shared, max(1, len(items))))

    def stream(self, stage: str, function: Callable[..., T], items: Sequence[Any], *shared: Any) -> Iterator[T]:
        """Yield them in order, holding only a few at a time."""
        return self.engine.execute(self, stage, function, items, shared, 4 * self.slots)

    def steady(self) -> "EngineTasks":
        """Round the memory down, so that it is the same in another run although more or less is free."""
        return replace(self, memory=MOST_TASK >> max(0, math.ceil(math.log2(MOST_TASK / self.memory))))

    def fit(self, size: int, purpose: str) -> "EngineTasks":
        """Run fewer at once if that gives each `size` bytes, or refuse the job."""
        if size <= self.memory:
            return self
        if size > self.host.usable:
            raise self.host.refuse(size, purpose)
        concurrency = max(1, min(self.concurrency, int(self.host.usable * TASK_FRACTION) // size))
        return replace(self, concurrency=concurrency, memory=size)


@dataclass
class Outcome:
    """A finished solve. `workspace` holds its columns, if they are on disk."""

    report: Report
    columns: Columns
    workspace: Workspace | None


class _Stage(Monitor):
    """Stops a stage's other tasks when one fails."""

    def __init__(self, parent: Monitor) -> None:
        super().__init__()
        self._parent = parent

    def check(self) -> None:
        self._parent.check()
        super().check()


class Engine:
    """This process and its threads."""

    in_process = True

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        if jit.uncached:  # a read-only install without a home folder
            with contextlib.suppress(OSError, InputError):
                jit.cache_in((default_scratch() / "kernels").path)

    @property
    def scratch(self) -> Location:
        """This process's own disk."""
        return default_scratch() if self.settings.scratch is None else self.settings.locate(self.settings.scratch)

    def work_root(self, near: Location | None = None) -> Location:
        """Return the folder that all workers share, for a job on the store `near`."""
        return self.scratch if self.settings.work_dir is None else self.settings.locate(self.settings.work_dir)

    def workspace(self, near: Location | None = None) -> Workspace:
        """Make a temporary folder that all workers share."""
        workspace = Workspace(self.work_root(near))
        if not self.in_process:
            (workspace.location / "zarr.json").write(GROUP)
            self.check_visible(workspace.location / "zarr.json")
        return workspace

    def job(self) -> contextlib.AbstractContextManager[None]:
        """Mark where a job begins and ends, for what must be kept between its tasks."""
        return contextlib.nullcontext()

    def dask_scheduler(self) -> contextlib.AbstractContextManager[Any]:
        """Have Dask collections compute here."""
        import dask

        return dask.config.set(scheduler="threads", num_workers=self.tasks().concurrency)

    @cached_property
    def _limits(self) -> tuple[int, int]:
        """The memory and threads that this process may have. Finding them takes a tenth of a small job's time."""
        return memory_limit(), machine_threads()

    def hosts(self) -> list[Host]:
        """Return what each process offers now."""
        settings, (most, threads) = self.settings, self._limits
        overhead = LIBRARIES if settings.whole_process else max(0, LIBRARIES - resident())
        budget = settings.budget or int(BUDGET_FRACTION * (machine_memory(most) + memory.idle)) + overhead
        limit = int(0.9 * most)
        cap = "nearly all that the machine, container or SLURM job allows" if budget > limit else ""
        return [Host(min(budget, limit), overhead, settings.threads or threads, cap=cap)]

    def check_visible(self, *files: Location) -> None:
        """Refuse the job unless every worker can see these files."""

    def tasks(self) -> EngineTasks:
        """Divide the memory among as many tasks as it and the threads allow."""
        hosts = self.hosts()
        host = min(hosts, key=lambda host: host.usable)
        if host.usable < LEAST_TASK:
            raise host.refuse(LEAST_TASK, "even the smallest job")
        room = int(host.usable * TASK_FRACTION)
        concurrency = max(1, min(max(each.threads for each in hosts), room // LEAST_TASK))
        return EngineTasks(self, host, len(hosts), concurrency, min(room // concurrency, MOST_TASK))

    def execute(
        self, tasks: EngineTasks, stage: str, function: Callable[..., T], items: Sequence[Any], shared: Any, window: int
    ) -> Iterator[T]:
        """Run tasks on Dask's threaded scheduler, `window` at a time. A lone task needs no scheduler."""
        watcher, done = monitor(), itertools.count(1)
        stage_monitor = _Stage(watcher)
        memory.evict(tasks.cache_limit)
        release_freed()

        def run(item: Any) -> T:
            token = active_monitor.set(stage_monitor)
            try:
                stage_monitor.check()
                result = function(item, *shared)
            finally:
                active_monitor.reset(token)
            watcher.update(stage, next(done) / len(items))
            return result

        watcher.update(stage)
        if len(items) <= 1 or tasks.concurrency == 1:
            yield from map(run, items)
            return
        import dask.threaded

        with ThreadPoolExecutor(tasks.concurrency, "distgssl") as pool:
            try:
                for start in range(0, len(items), window):
                    graph = {(stage, i): (partial(run, item),) for i, item in enumerate(items[start : start + window])}
                    yield from dask.threaded.get(graph, list(graph), pool=pool)
            finally:
                stage_monitor.cancelled.set()

    def plan(self, work: Work, width: int | None = None) -> Plan:
        """Plan a solve on the hosts as they are now, or refuse it."""
        return make_plan(work.snapshot.generation, self.hosts(), work.needs, width)

    def solve(self, work: Work, result_bytes: int = 16) -> Outcome:
        """Run a solve whose result takes `result_bytes` for each node, resuming it if it left a checkpoint."""
        checkpoints = CheckpointFolder(self.work_root(work.snapshot.location), work.identity)
        plan = self.plan(work)
        small = self.in_process and work.snapshot.nodes * result_bytes <= plan.allotments[0].host.usable // 8
        workspace = None if small else self.workspace(work.snapshot.location)
        with contextlib.ExitStack() as failure:
            if workspace:
                failure.callback(workspace.close)
            self.check_visible(work.snapshot.location / "zarr.json")
            attempts = itertools.count()

            def launch(resuming: bool) -> Launch:
                attempt, resume = next(attempts), checkpoints.latest() if resuming else None
                fitted = self.plan(work, resume["width"] if resume else None) if resume or attempt else plan
                results, every = workspace.location if workspace else None, self.settings.checkpoint_every
                return Launch(
                    work.snapshot, fitted, checkpoints, f"{checkpoints.job}.{attempt}", every, resume, results
                )

            try:
                report, columns = self.run(work, partial(launch, True))
            except CheckpointLostError:  # it was the same job's, which is running too and has moved on
                report, columns = self.run(work, partial(launch, False))
            checkpoints.clear()
            failure.pop_all()
        return Outcome(report, columns, workspace)

    def run(self, work: Work, launch: Callable[[], Launch]) -> tuple[Report, Columns]:
        """Run the one rank here."""
        return run_rank(work, launch(), Comm(), self.scratch, monitor())
