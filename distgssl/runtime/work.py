"""One solve, as every rank runs it: from a generation and a program to columns of results."""

import contextlib
import dataclasses
import hashlib
import marshal
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgssl.base.location import Location
from distgssl.base.monitor import Monitor
from distgssl.base.version import __version__
from distgssl.runtime import shard as shards
from distgssl.runtime.checkpoint import CheckpointFolder, Checkpoints
from distgssl.runtime.columns import Columns, Outputs, save
from distgssl.runtime.comm import Comm
from distgssl.runtime.machine import release_freed
from distgssl.runtime.plan import Needs, Plan
from distgssl.runtime.rank import Rank
from distgssl.store.snapshot import Snapshot

Array = NDArray[Any]


@dataclass(frozen=True)
class Work:
    """``program(rank, **arguments)``, which returns a report and `Outputs`."""

    snapshot: Snapshot
    program: Callable[..., tuple[dict[str, Any], Outputs]]
    arguments: dict[str, Any]
    needs: Needs

    @property
    def identity(self) -> str:
        """A digest of everything that decides the answer, under which its checkpoints are filed."""
        digest = hashlib.sha256()

        def feed(value: Any) -> None:
            if dataclasses.is_dataclass(value) and not isinstance(value, type):
                value = getattr(value, "identity", None) or vars(value)
            if isinstance(value, np.ndarray):
                digest.update(f"{value.dtype}{value.shape}".encode() + value.tobytes())
            elif isinstance(value, dict | list | tuple):
                digest.update(f"[{len(value)}".encode())
                for item in sorted(value.items()) if isinstance(value, dict) else value:
                    feed(item)
            elif callable(value):  # a user's own walk, whose name says nothing about its code
                import cloudpickle

                digest.update(cloudpickle.dumps(value) + marshal.dumps(getattr(value, "__code__", None)))
            else:
                digest.update(f"{value!r};".encode())

        feed([__version__, self.snapshot.generation.fingerprint, self.program.__qualname__, self.arguments])
        return digest.hexdigest()[:32]


@dataclass(frozen=True)
class Launch:
    """What the driver tells every rank."""

    work: Work
    plan: Plan
    attempt: str
    checkpoints: CheckpointFolder
    every: float
    resume: dict[str, Any] | None
    results: Location | None
    """Where results go. None keeps them in memory."""


_reserved: dict[str, int] = {}
_turn = threading.Condition()


def reserved_bytes() -> int:
    """Return the memory that solves running in this process have planned on."""
    with _turn:
        return sum(_reserved.values())


@contextlib.contextmanager
def _reserving(job: str, size: int, monitor: Monitor) -> Iterator[None]:
    """Announce a job's memory, once any earlier attempt of it has let go of its own."""
    with _turn:
        while job in _reserved:
            monitor.check()
            _turn.wait(0.1)
        _reserved[job] = size
    try:
        yield
    finally:
        with _turn:
            del _reserved[job]
            _turn.notify_all()


def _shard(launch: Launch, comm: Comm) -> shards.Shard:
    """Reuse the blocks of an earlier job, if every rank still has its part of them and they fit the plan."""
    share = launch.plan.shares[comm.rank]
    fresh = shards.Shard(launch.work.snapshot, [each.parts for each in launch.plan.shares], comm.rank)
    fresh.born = launch.attempt
    kept = shards.check_out(fresh.key)
    allowance = share.allowances()[2]
    if kept and kept.account.used > allowance:
        kept = None
    state = kept and (kept.born, sorted(kept.kept))
    agreed = all(other == state for other in comm.gather(state))
    shards.evict(max(0, allowance - max(share.blocks, kept.held if kept else 0)) // 2)
    return kept if kept and agreed else fresh


def run_rank(launch: Launch, comm: Comm, scratch: Location, monitor: Monitor) -> tuple[dict[str, Any], Columns]:
    """Run one rank's part. Every rank returns the same report, and its own partitions of the result."""
    work, plan = launch.work, launch.plan
    peak = plan.describe()["ranks"][comm.rank]["peak_memory"] - plan.shares[comm.rank].host.overhead
    with _reserving(f"{launch.attempt.partition('.')[0]} {plan.shares[comm.rank].host.address}", peak, monitor):
        shard = _shard(launch, comm)
        release_freed()
        with contextlib.closing(Rank(work.snapshot, plan, shard, comm, scratch.path, monitor)) as rank:
            rank.checkpoints = Checkpoints(rank, launch.checkpoints, launch.every)
            rank.prepare()
            rank.checkpoints.resume(launch.resume)
            report, outputs = work.program(rank, **work.arguments)
            folder = launch.results and launch.results / launch.attempt
            parts = dict(zip(shard.parts, rank.answers(lambda i: save(outputs, i, folder), rank.index)))
            halos = comm.gather((shard.extent - rank.share.nodes, comm.sent))
            report = {**report, "passes": rank.passes, "convergence": rank.trace}
            report["run"] = {
                "resumed": rank.checkpoints.resumed,
                "checkpoints": rank.checkpoints.count,
                "halo": [halo for halo, _ in halos],
                "bytes_sent": [sent for _, sent in halos],
            }
        shards.check_in(shard)
    return report, Columns(parts)
