"""One process's part in a solve: its partitions, vectors over them, and sums over all ranks."""

import itertools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from distgssl.base.monitor import Monitor
from distgssl.base.types import Array
from distgssl.kernels.dense import pick_rows
from distgssl.linalg.vectors import Loop, Partitioned, Vector, lazily, pieces
from distgssl.runtime.checkpoint import CheckpointFolder, Checkpoints, Effort
from distgssl.runtime.comm import Comm, total
from distgssl.runtime.memory import Account, BlockArrays, ScratchFile, StoredVector, aligned_zeros
from distgssl.runtime.plan import Plan
from distgssl.runtime.shard import Shard
from distgssl.store.snapshot import Snapshot

T = TypeVar("T")


class Gathered(Vector):
    """The one vector that products gather from: a rank's own rows, and its halo.

    Every `Rank.gathered` is a view of the same memory, so one is valid until the next is asked for.
    """

    def __init__(self, rank: "Rank", rows: Array) -> None:
        self.rows, self._rank = rows, rank

    def __getitem__(self, i: int) -> Array:
        return self.rows[self._rank.local[i] : self._rank.local[i + 1]]

    def exchange(self) -> None:
        """Fetch the halo's current values from their owners."""
        self._rank.comm.move(self.rows, self._rank.shard.send, self._rank.shard.receive, pick_rows)

    def return_halo(self) -> None:
        """Add the halo's values to their owners' rows. Use integers, which add up alike in any order."""
        shard = self._rank.shard
        for rows, values in zip(shard.send, self._rank.comm.swap([self.rows[part] for part in shard.receive])):
            self.rows[rows] += values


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
        self.checkpoints = Checkpoints(checkpoints, every, comm, shard.parts, monitor, self.effort, self.vector)
        self.bounds, self.count = snapshot.bounds[shard.parts.start : shard.parts.stop + 1], len(shard.parts)
        self.index = Partitioned(lambda i: i)
        self.span = Partitioned(lambda i: range(*self.bounds[i : i + 2].tolist()))
        """Each partition's global node numbers."""
        self.first = Partitioned(lambda i: self.local[i])
        """Where each partition's rows start in a `Gathered` vector."""
        self.numbers = Vector(lambda i: np.arange(*self.bounds[i : i + 2]))
        """Each node's global number."""
        self.batch = (0, 1)
        """Which batch of columns is being solved, and of how many."""
        self._lasting, self._pool = ScratchFile(scratch), ThreadPoolExecutor(self.allotment.threads, "distgssl")

    def prepare(self) -> None:
        """Load what exchange needs, and divide the memory."""
        shard, own = self.shard, self.allotment
        shard.account.allowance = own.allowances()[2]
        if self.comm.size > 1 and not shard.send:
            self.monitor.update("loading blocks")
            shard.connect(self.snapshot, self.comm, self.scratch, lambda read: self.each(read, self.index))
        halo = shard.extent - own.nodes
        if own.required(halo) > own.host.usable:
            raise own.host.refuse(own.required(halo), "this job")
        hot, cold, blocks = own.allowances(halo)
        shard.account.allowance = blocks
        self._hot, self._cold = Account(hot), Account(cold - max(0, shard.account.used - blocks))
        self.local = (self.bounds - shard.start + shard.offset).tolist()
        self._arena = aligned_zeros(shard.extent * own.gather_row)

    def close(self) -> None:
        """Stop the threads and let go of the memory."""
        self._pool.shutdown(cancel_futures=True)
        vars(self).clear()

    def loop(self, name: str, start: Callable[[], dict[str, Any]]) -> Iterator[Loop]:
        """Yield a state once for each step, without end. `start` makes it, unless it comes from a checkpoint."""
        return self.checkpoints.loop(name, start)

    def remember(self, name: str, compute: Callable[[], T]) -> T:
        """Return a result that checkpoints carry, so that a resumed solve does not compute it again."""
        return self.checkpoints.remember(name, compute)

    def each(self, function: Callable[..., object], *args: Any) -> None:
        """Call `function` for each own partition, on threads, with that partition's piece of every operand."""

        def call(*own: Any) -> None:
            function(*own)  # what it returns may be mapped rows, which must not stay resident

        self.answers(call, *args)

    def answers(self, function: Callable[..., T], *args: Any) -> list[T]:
        """Do the same, and return what each call returned."""
        results: list[Any] = [None] * self.count
        turn = itertools.count()
        failed: list[BaseException] = []

        def work() -> None:
            try:
                while (i := next(turn)) < self.count and not failed:
                    self.monitor.check()
                    results[i] = function(*pieces(args, i))
            except BaseException as error:
                failed.append(error)

        helpers = [self._pool.submit(work) for _ in range(self.allotment.threads - 1)]
        work()
        wait(helpers)
        if failed:
            raise failed.pop(0)
        return results

    def collect(self, function: Callable[..., T], *args: Any) -> list[T]:
        """Return the answers of `each` for all the graph's partitions, in order."""
        answers = self.comm.gather((self.answers(function, *args), self.checkpoints.is_due()))
        self.checkpoints.due = answers[0][1]  # the first rank's clock decides for all
        return [answer for answers_of_rank, _ in answers for answer in answers_of_rank]

    def sum(self, function: Callable[..., Any], *args: Any) -> Any:
        """Add up a number or array over all partitions."""
        return total(self.collect(function, *args))

    def max(self, function: Callable[..., Any], *args: Any) -> Any:
        """Take the greatest over all partitions, element by element."""
        return np.max(self.collect(function, *args), axis=0)

    def vector(
        self, columns: int = 1, dtype: DTypeLike = np.float64, hot: bool = False, lasting: bool = False
    ) -> Vector:
        """Return zeros. A `hot` vector is touched in every iteration, and so is the last to go to disk.

        The `lasting` ones, of which there may be one for each class, share a file that is freed only at the end.
        """
        accounts, file = [self._hot, self._cold] if hot else [self._cold], ScratchFile(self.scratch)
        vector = StoredVector(
            self.bounds - self.bounds[0], columns, dtype, accounts, self._lasting if lasting else file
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

    def gathered(self, columns: int = 1, dtype: DTypeLike = np.float64, slot: int = 0) -> Gathered:
        """View the gathered vector's memory as `columns` columns, or as the `slot`-th of several such."""
        size = self.shard.extent * columns * np.dtype(dtype).itemsize
        return Gathered(
            self, self._arena[slot * size : (slot + 1) * size].view(dtype).reshape(self.shard.extent, columns)
        )

    def widest_gathered(self, columns: int) -> Gathered:
        """Return a gathered vector of its own with all these columns if every rank has room, or else a narrower one."""
        most, size = max(2, self.width), 8 * columns * self.shard.extent
        if columns > most:
            wide = Gathered(self, np.empty(0))
            if all(self.comm.gather(self._hot.charge(size, wide) or self._cold.charge(size, wide))):
                wide.rows = aligned_zeros(size).view(np.float64).reshape(-1, columns)
                return wide
        return self.gathered(min(columns, most))

    def flat(self, dtype: DTypeLike) -> Array:
        """View that memory as one array."""
        return self._arena.view(dtype)

    def spare(self) -> int:
        """Return the bytes that a temporary may take while no other is in use and no solver runs."""
        return (
            sum(max(0, each.allowance - each.used) for each in (self._hot, self._cold)) // 2
            + self.allotment.working // 4
        )

    def block_arrays(self) -> BlockArrays:
        """Return room for the blocks of a matrix."""
        return BlockArrays(ScratchFile(self.scratch), self.count)

    def blocks(self, side: str) -> BlockArrays:
        """Return the rows of W (``out``) or of its transpose (``in``)."""
        side = self.snapshot.side(side)

        def load() -> BlockArrays:
            self.monitor.update("loading blocks")
            return self.shard.load(self.snapshot, side, self.scratch, lambda read: self.each(read, self.index), None)

        return self.keep(side, load)

    def keep(self, name: str, make: Callable[[], T]) -> T:
        """Return something that depends on the graph alone, making it only if no earlier job did."""
        if name not in self.shard.kept:
            self.shard.kept[name] = make()
        return self.shard.kept[name]

    def keep_vector(self, name: str, make: Callable[[], Vector]) -> Vector:
        """Do the same for a vector, which then counts among the blocks."""

        def kept() -> Vector:
            arrays = self.block_arrays()
            self.each(lambda i, rows: arrays.put(i, [rows.copy()], self.shard.account), self.index, make())
            return Vector(lambda i: arrays[i][0])

        return self.keep(name, kept)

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
