"""One process's part in a solve: its partitions, vectors over them, and sums over all ranks."""

import contextlib
import copy
import itertools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from distgssl.base.errors import CancelledError
from distgssl.base.monitor import Monitor
from distgssl.base.types import Array
from distgssl.linalg.vectors import Loop, Partitioned, Vector, lazily, pieces
from distgssl.runtime.checkpoint import CheckpointFolder, Checkpoints, Effort
from distgssl.runtime.comm import Comm, total
from distgssl.runtime.halo import Halo
from distgssl.runtime.machine import reuse_freed
from distgssl.runtime.memory import Account, BlockArrays, Kept, ScratchFile, StoredVector, aligned_zeros
from distgssl.runtime.plan import Plan
from distgssl.runtime.shard import LinkStream, Shard
from distgssl.store.snapshot import Snapshot

T = TypeVar("T")
DECODING_BYTES = 40
"""What a pass allocates and frees for each link of a partition that it streams."""


class Rank:
    """The `Space` of a solve. Every rank runs the same code, and so makes the same collective calls."""

    def __init__(
        self,
        snapshot: Snapshot,
        plan: Plan,
        shard: Shard,
        comm: Comm,
        scratch: str,
        monitor: Monitor,
        checkpoints: CheckpointFolder,
        every: float,
    ) -> None:
        self.snapshot, self.shard, self.comm, self.scratch, self.monitor = snapshot, shard, comm, scratch, monitor
        self.graph, self.nodes, self.width = snapshot.generation, snapshot.nodes, plan.width
        self.allotment, self.effort = plan.allotments[comm.rank], Effort(plan.width)
        self.checkpoints = Checkpoints(checkpoints, every, comm, shard.parts, monitor, self.effort, self._allocate)
        self.bounds, self.count = snapshot.bounds[shard.parts.start : shard.parts.stop + 1], len(shard.parts)
        self.index = Partitioned(lambda i: i)
        self.span = Partitioned(lambda i: range(*self.bounds[i : i + 2].tolist()))
        """Each partition's global node numbers."""
        self.numbers = Vector(lambda i: np.arange(*self.bounds[i : i + 2]))
        """Each node's global number."""
        self.batch = (0, 1)
        """Which batch of columns is being solved, and of how many."""
        self._rows: list[int] = np.diff(self.bounds).tolist()
        self._failures: list[BaseException] = []
        self._lasting, self._pool = ScratchFile(scratch), ThreadPoolExecutor(self.allotment.threads, "distgssl")
        own = self.allotment
        reuse_freed(DECODING_BYTES * max(self.graph.partitions[p].links for p in shard.parts))
        self.links = LinkStream(snapshot, shard, own.threads, Account(own.packed()), self.block_arrays())
        """Each partition's `PartitionLinks`."""

    def prepare(self) -> None:
        """Find the halo, and divide the memory."""
        shard, own = self.shard, self.allotment
        shard.account.allowance = own.allowances()[2] - own.packed()
        if "halo" not in shard.kept:
            self.monitor.update("loading blocks")
            self.links.connect(self.comm, lambda function: self.each(function, self.index))
        self.halo: Halo = shard.kept["halo"]
        found = replace(own, slots=self.halo.slots, halo=max(self.halo.size, own.halo * own.whole_rows))
        if found.required() > own.host.usable:
            raise own.host.refuse(found.required(), "this job")
        hot, cold, blocks = found.allowances()
        shard.account.allowance = blocks - own.packed()
        self._hot, self._cold = Account(hot), Account(cold - max(0, shard.account.used - shard.account.allowance))
        self._shared = aligned_zeros(found.shared())

    def close(self) -> None:
        """Stop the threads and let go of the memory."""
        self._pool.shutdown(cancel_futures=True)
        self.links.close()
        vars(self).clear()

    def among(self, rows: Partitioned) -> "Rank":
        """Return the space of the vectors that have only some `rows` of each partition."""
        space = copy.copy(self)
        space._rows = [len(rows[i]) for i in range(self.count)]
        return space

    def loop(self, name: str, start: Callable[[], dict[str, Any]]) -> Iterator[Loop]:
        """Yield a state once for each step, without end. `start` makes it, unless it comes from a checkpoint."""
        return self.checkpoints.loop(name, start)

    def remember(self, name: str, compute: Callable[[], T]) -> T:
        """Return a result that checkpoints carry, so that a resumed solve does not compute it again."""
        return self.checkpoints.remember(name, compute)

    def each(self, function: Callable[..., object], *args: Any) -> None:
        """Call `function` for each own partition, on threads, with that partition's piece of every operand."""

        self._run(function, args, False)

    def answers(self, function: Callable[..., T], *args: Any) -> list[T]:
        """Do the same, and return what each call returned."""
        return self._run(function, args, True)

    def _run(self, function: Callable[..., Any], args: tuple[Any, ...], keeping: bool) -> list[Any]:
        """The last partition starts first. Where links are short, those before it then never wait for its pushes."""
        results: list[Any] = [None] * self.count
        turn, failures = itertools.count(self.count - 1, -1), self._failures

        def work() -> None:
            try:
                while (i := next(turn)) >= 0:
                    self.check()
                    results[i] = function(*pieces(args, i))
                    if not keeping:  # it may be mapped rows, which must not stay resident
                        results[i] = None
            except BaseException as error:
                failures.append(error)

        helpers = [self._pool.submit(work) for _ in range(self.allotment.threads - 1)]
        work()
        for helper in helpers:
            if not helper.cancel():  # a pass can be over before a helper has woken
                helper.result()
        if failures:
            del failures[1:]
            raise failures.pop()
        return results

    def check(self) -> None:
        """Raise if the job is no longer wanted, or another thread has failed."""
        self.monitor.check()
        if self._failures:
            raise CancelledError("another thread failed")

    @contextlib.contextmanager
    def meanwhile(self, exchange: Callable[[], None]) -> Iterator[None]:
        """Talk to the other ranks on another thread, during a block that does not."""
        talking = self._pool.submit(exchange)
        yield
        talking.result()

    def gather(self, value: T) -> list[T]:
        """Return every rank's value, in order."""
        values = self.comm.gather((value, self.checkpoints.is_due()))
        self.checkpoints.due = values[0][1]  # the first rank's clock decides for all
        return [value for value, _ in values]

    def collect(self, function: Callable[..., T], *args: Any) -> list[T]:
        """Return the answers of `each` for all the graph's partitions, in order."""
        return [answer for answers in self.gather(self.answers(function, *args)) for answer in answers]

    def sum(self, function: Callable[..., Any], *args: Any) -> Any:
        """Add up a number or array over all partitions."""
        return total(self.gather(total(self.answers(function, *args))))

    def max(self, function: Callable[..., Any], *args: Any) -> Any:
        """Take the greatest over all partitions, element by element."""
        return np.max(self.gather(np.max(self.answers(function, *args), axis=0)), axis=0)

    def vector(
        self, columns: int = 1, dtype: DTypeLike = np.float64, hot: bool = False, lasting: bool = False
    ) -> Vector:
        """Return zeros. A `hot` vector is touched in every iteration, and so is the last to go to disk.

        The `lasting` ones, of which there may be one for each class, share a file that is freed only at the end.
        """
        return self._allocate(self._rows, columns, dtype, hot, lasting)

    def _allocate(self, rows: list[int], columns: int, dtype: DTypeLike, hot: bool, lasting: bool) -> Vector:
        accounts, file = [self._hot, self._cold] if hot else [self._cold], ScratchFile(self.scratch)
        vector = StoredVector(
            np.array([0, *itertools.accumulate(rows)]), columns, dtype, accounts, self._lasting if lasting else file
        )
        vector.lasting = lasting
        return vector

    def set_aside(self, vector: Vector) -> Vector:
        """Return a vector as one that lasts."""
        if isinstance(vector, StoredVector) and vector.in_memory:
            vector.lasting = True
            return vector
        lasting = self.vector(vector.columns, vector.dtype, lasting=True)
        self.each(np.copyto, lasting, vector)
        return lasting

    def temporary(self, length: int, in_memory: bool) -> Partitioned:
        """Return integers, all zero, as the only piece. On disk, each look at it maps it anew."""
        file = ScratchFile(self.scratch)
        vector = StoredVector(np.array([0, length]), 1, np.int64, [Account(8 * length * in_memory)], file)
        return Partitioned(lambda _: vector[0].ravel())

    def store(self, x: Vector, hot: bool = False) -> Vector:
        """Compute a vector's rows, and keep them."""
        made: list[Vector] = []
        lock = threading.Lock()

        def fill(i: int, rows: Array) -> None:
            with lock:
                if not made:
                    made.append(self.vector(rows.shape[1], rows.dtype, hot))
            made[0][i][:] = rows

        self.each(fill, self.index, x)
        return made.pop()

    def map(self, function: Callable[..., Array], *operands: Any, hot: bool = False) -> Vector:
        """Return the vector whose rows `function` computes from each partition's pieces of the operands."""
        return self.store(lazily(function, *operands), hot)

    def shared(self, length: int, dtype: DTypeLike, after: int = 0) -> Array:
        """View, `after` so many bytes, the memory that all passes over the links use in turn."""
        stop = after + length * np.dtype(dtype).itemsize
        assert stop <= len(self._shared), "the method's needs do not cover this pass"
        return self._shared[after:stop].view(dtype)

    def borrow(self, length: int) -> Array | None:
        """Return so many floats in memory, if every rank has room for them."""
        owner = aligned_zeros(8 * length).view(np.float64)
        fits = self._hot.charge(owner.nbytes, owner) or self._cold.charge(owner.nbytes, owner)
        return owner if all(self.comm.gather(fits)) else None

    def spare(self) -> int:
        """Return the bytes that a temporary may take while no other is in use and no solver runs."""
        return (
            sum(max(0, each.allowance - each.used) for each in (self._hot, self._cold)) // 2
            + self.allotment.working // 4
        )

    def block_arrays(self) -> BlockArrays:
        """Return room for the blocks of a matrix."""
        return BlockArrays(ScratchFile(self.scratch), self.count)

    def keep(self, name: str, make: Callable[[], T]) -> T:
        """Return something that depends on the graph alone, making it only if no earlier job did."""
        if name not in self.shard.kept:
            self.shard.kept[name] = make()
        return self.shard.kept[name]

    def keep_pieces(self, name: str, make: Partitioned) -> Partitioned:
        """Do the same for pieces that are made from the links. Those that do not fit are made again at each use."""
        kept, account = self.keep(name, lambda: Kept(self.count)), self.shard.account
        return Partitioned(lambda i: kept.get(i, make.__getitem__, account))

    def keep_arrays(self, name: str, make: Partitioned) -> BlockArrays:
        """Do the same for some arrays about each partition's nodes. Those that do not fit go to scratch."""
        if name not in self.shard.kept:
            arrays = self.block_arrays()
            self.each(arrays.put, self.index, make, self.shard.account)
            self.shard.kept[name] = arrays
        return self.shard.kept[name]

    def keep_vector(self, name: str, make: Callable[[], Vector]) -> Vector:
        """Do the same for a vector."""
        passes = self.effort.passes
        vector = None if name in self.shard.kept else make()
        self.effort.passes = passes  # so that a report does not depend on what earlier jobs left
        arrays = self.keep_arrays(name, Partitioned(lambda i: [vector[i].copy()]))  # type: ignore[index]
        return Vector(lambda i: arrays[i][0])

    def rows(self, vector: Vector, nodes: Array) -> Array:
        """Return the rows of some nodes, given in increasing order, on every rank."""

        def pick(span: range, rows: Array) -> Array:
            return rows[nodes[within(nodes, span)] - span.start]

        return np.concatenate(self.collect(pick, self.span, vector))

    def put(self, vector: Vector, nodes: Array, rows: Array) -> None:
        """Overwrite the rows of some nodes, given in increasing order."""

        def put(span: range, out: Array) -> None:
            here = within(nodes, span)
            out[nodes[here] - span.start] = rows[here]

        self.each(put, self.span, vector)

    def placed(self, nodes: Array, columns: Array, values: Array, width: int) -> Vector:
        """Return a vector with some entries given, by increasing node, and zeros in all others."""

        def rows(span: range) -> Array:
            out, here = np.zeros((len(span), width), values.dtype), within(nodes, span)
            out[nodes[here] - span.start, columns[here]] = values[here]
            return out

        return lazily(rows, self.span)

    def indicator(self, nodes: Array, dtype: DTypeLike = bool) -> Vector:
        """Return ones at some nodes, given in increasing order, and zeros at all others."""
        return self.placed(nodes, 0 * nodes, np.ones(len(nodes), dtype), 1)

    def progress(self, stage: str, residual: float, tol: float) -> None:
        """Record an iteration's residual, on its way from one to `tol`."""
        trace = self.effort.trace.setdefault(stage, [])
        trace.append(float(residual))
        done = np.log(max(residual, tol)) / np.log(tol) if tol < 1 else 1.0
        self.monitor.update(
            stage,
            (self.batch[0] + np.clip(done, 0, 1)) / self.batch[1],
            f"iteration {len(trace)}, residual {residual:.1e}",
        )


def within(nodes: Array, span: range) -> slice:
    """Return the positions of the sorted `nodes` that lie in `span`."""
    return slice(*np.searchsorted(nodes, [span.start, span.stop]).tolist())
