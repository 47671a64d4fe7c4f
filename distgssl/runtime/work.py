"""One solve, as every rank runs it: from a generation and a program to columns of results."""

import contextlib
import dataclasses
import hashlib
import marshal
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from distgssl.base.location import Location
from distgssl.base.monitor import Monitor
from distgssl.base.types import Report
from distgssl.base.version import __version__
from distgssl.runtime.checkpoint import CheckpointFolder
from distgssl.runtime.columns import Columns, Outputs, save
from distgssl.runtime.comm import Comm
from distgssl.runtime.machine import release_freed
from distgssl.runtime.needs import Needs
from distgssl.runtime.plan import Plan
from distgssl.runtime.process import memory
from distgssl.runtime.rank import Rank
from distgssl.runtime.shard import Shard
from distgssl.store.snapshot import Snapshot


@dataclass(frozen=True)
class Work:
    """A program that every rank runs. It takes the rank, and returns a report and `Outputs`."""

    snapshot: Snapshot
    needs: Needs
    program: partial[tuple[Report, Outputs]]

    @property
    def identity(self) -> str:
        """A digest of everything that decides the answer, under which its checkpoints are filed."""
        digest = hashlib.sha256()

        def feed(value: Any) -> None:
            if dataclasses.is_dataclass(value) and not isinstance(value, type):
                value = getattr(value, "identity", None) or [type(value).__name__, vars(value)]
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

        feed([__version__, self.snapshot.generation.fingerprint, self.program.func.__qualname__, self.program.keywords])
        return digest.hexdigest()[:32]


@dataclass(frozen=True)
class Launch:
    """What the driver tells every rank."""

    snapshot: Snapshot
    plan: Plan
    checkpoints: CheckpointFolder
    attempt: str = ""
    every: float = math.inf
    resume: dict[str, Any] | None = None
    """A checkpoint's index."""
    results: Location | None = None
    """Where results go. None keeps them in memory."""


def _shard(launch: Launch, comm: Comm) -> Shard:
    """Reuse the blocks of an earlier job, if every rank still has its part of them and they fit the plan."""
    own = launch.plan.allotments[comm.rank]
    fresh = Shard(launch.snapshot, [each.parts for each in launch.plan.allotments], comm.rank)
    fresh.born = launch.attempt
    kept, allowance = memory.check_out(fresh.key), own.allowances()[2]
    if kept and kept.account.used > allowance:
        kept = None
    state = kept and (kept.born, sorted(kept.kept))
    agreed = all(other == state for other in comm.gather(state))
    memory.evict(max(0, allowance - max(own.blocks, kept.held if kept else 0)) // 2)
    return kept if kept and agreed else fresh


@contextlib.contextmanager
def open_rank(launch: Launch, comm: Comm, scratch: Location, monitor: Monitor) -> Iterator[Rank]:
    """Reserve a rank's memory and load what it needs. Its blocks stay for later jobs, unless it fails."""
    own = launch.plan.allotments[comm.rank]
    with memory.solving(f"{launch.checkpoints.job} {own.host.address}", own.peak(), monitor):
        shard = _shard(launch, comm)
        release_freed()
        rank = Rank(launch.snapshot, launch.plan, shard, comm, scratch.path, monitor, launch.checkpoints, launch.every)
        with contextlib.closing(rank):
            rank.prepare()
            rank.checkpoints.resume(launch.resume)
            yield rank
        memory.check_in(shard)


def run_rank(work: Work, launch: Launch, comm: Comm, scratch: Location, monitor: Monitor) -> tuple[Report, Columns]:
    """Run one rank's part. Every rank returns the same report, and its own partitions of the result."""
    with open_rank(launch, comm, scratch, monitor) as rank:
        report, outputs = work.program(rank)
        folder = launch.results and launch.results / launch.attempt
        parts = dict(zip(rank.shard.parts, rank.answers(lambda i: save(outputs, i, folder), rank.index)))
        halo, sent = zip(*comm.gather((rank.halo.size, comm.sent)))
        run = {
            "resumed": rank.checkpoints.resumed,
            "checkpoints": rank.checkpoints.count,
            "halo": halo,
            "bytes_sent": sent,
        }
        effort = {"passes": rank.effort.passes, "convergence": rank.effort.trace}
    return {**report, **effort, "run": {**run, "plan": launch.plan.describe(), "recoveries": 0}}, Columns(parts)
