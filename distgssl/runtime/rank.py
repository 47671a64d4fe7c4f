"""What a solver sees: its partitions, vectors over them, and sums over all ranks."""

import itertools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from distgssl.base.monitor import Monitor
from distgssl.kernels.dense import pick_rows
from distgssl.runtime.checkpoint import Checkpoints
from distgssl.runtime.comm import Comm, total
from distgssl.runtime.memory import Account, Computed, Parted, ScratchFile, Shelf, Vector, aligned_zeros
from distgssl.runtime.plan import Plan
from distgssl.runtime.shard import Shard
from distgssl.store.snapshot import Snapshot

Array = NDArray[Any]
T = TypeVar("T")


class Shared(Parted):
    """The one vector that products gather from: a rank's own rows, and its halo.

    Every `Rank.shared` is a view of the same memory, so one is valid until the next is asked for.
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
    """One process's part in a solve. Every rank runs the same code, and so makes the same collective calls."""

    def __init__(
        self, snapshot: Snapshot, plan: Plan, shard: Shard, comm: Comm, scratch: str, monitor: Monitor
    ) -> None:
        self.snapshot, self.shard, self.comm, self.scratch, self.monitor = snapshot, shard, comm, scratch, monitor
        self.graph, self.nodes = snapshot.generation, snapshot.nodes
        self.width = plan.width
        """The most columns that a product takes at once."""
        self.share = plan.shares[comm.rank]
        self.bounds = snapshot.bounds[shard.parts.start : shard.parts.stop + 1]
        self.count = len(shard.parts)
        self.index = Computed(lambda i: i)
        self.span = Computed(lambda i: range(*self.bounds[i : i + 2].tolist()))
        """Each partition's global node numbers."""
        self.first = Computed(lambda i: self.local[i])
        """Where each partition's rows start in a `Shared` vector."""
        self.passes = 0
        self.trace: dict[str, list[float]] = {}
        """Each solver's residuals, iteration by iteration."""
        self.checkpoints: Checkpoints
        self.due = False
        self.batch = (0, 1)
        """Which batch of columns is being solved, and of how many."""
        self._lasting = ScratchFile(scratch)
        self._pool = ThreadPoolExecutor(self.share.threads, "distgssl")

    def prepare(self) -> None:
        """Load what exchange needs, and divide the memory."""
        shard, share = self.shard, self.share
        shard.account.allowance = share.allowances()[2]
        if self.comm.size > 1 and not shard.send:
            self.monitor.update("loading blocks")
            shard.connect(self.snapshot, self.comm, self.scratch, lambda read: self.each(read, self.index))
        halo = shard.extent - share.nodes
        if share.required(halo) > share.host.usable:
            raise share.host.refuse(share.required(halo), "this job")
        hot, warm, blocks = share.allowances(halo)
        shard.account.allowance = blocks
        self._hot, self._warm = Account(hot), Account(warm - max(0, shard.account.used - blocks))
        self.local = (self.bounds - shard.start + shard.offset).tolist()
        self._arena = aligned_zeros(shard.extent * share.gather_row)

    def close(self) -> None:
        """Stop the threads and let go of the memory."""
        self._pool.shutdown(cancel_futures=True)
        vars(self).clear()

    def each(self, function: Callable[..., object], *args: Any) -> None:
        """Call `function` for each own partition, on threads, with that partition's piece of every `Parted`."""

        def call(*pieces: Any) -> None:
            function(*pieces)  # what it returns may be mapped rows, which must not stay resident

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
                    results[i] = function(*[arg[i] if isinstance(arg, Parted) else arg for arg in args])
            except BaseException as error:
                failed.append(error)

        helpers = [self._pool.submit(work) for _ in range(self.share.threads - 1)]
        work()
        wait(helpers)
        if failed:
            raise failed.pop(0)
        return results

    def collect(self, function: Callable[..., T], *args: Any) -> list[T]:
        """Return the answers of `each` for all the graph's partitions, in order."""
        answers = self.comm.gather((self.answers(function, *args), self.checkpoints.is_due()))
        self.due = answers[0][1]  # the first rank's clock decides for all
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
        accounts, file = [self._hot, self._warm] if hot else [self._warm], ScratchFile(self.scratch)
        vector = Vector(self.bounds - self.bounds[0], columns, dtype, accounts, self._lasting if lasting else file)
        vector.lasting = lasting
        return vector

    def set_aside(self, vector: Vector) -> Vector:
        """Return a vector as one that lasts."""
        if vector.in_memory:
            vector.lasting = True
            return vector
        lasting = self.vector(vector.columns, vector.dtype, lasting=True)
        self.each(np.copyto, lasting, vector)
        return lasting

    def temporary(self, length: int, in_memory: bool) -> Computed:
        """Return integers, all zero, as the only piece. On disk, each look at it maps it anew."""
        file = ScratchFile(self.scratch)
        vector = Vector(np.array([0, length]), 1, np.int64, [Account(8 * length * in_memory)], file)
        return Computed(lambda _: vector[0].ravel())

    def map(self, function: Callable[..., Array], *args: Any, hot: bool = False) -> Vector:
        """Return the vector whose rows `function` computes from each partition's pieces of `args`."""
        made: list[Vector] = []
        lock = threading.Lock()

        def fill(i: int, *pieces: Any) -> None:
            rows = function(*pieces)
            rows = rows[:, None] if rows.ndim == 1 else rows
            with lock:
                if not made:
                    made.append(self.vector(rows.shape[1], rows.dtype, hot))
            made[0][i][:] = rows

        self.each(fill, self.index, *args)
        return made.pop()

    def shared(self, columns: int = 1, dtype: DTypeLike = np.float64, slot: int = 0) -> Shared:
        """View the gathered vector's memory as `columns` columns, or as the `slot`-th of several such."""
        size = self.shard.extent * columns * np.dtype(dtype).itemsize
        return Shared(
            self, self._arena[slot * size : (slot + 1) * size].view(dtype).reshape(self.shard.extent, columns)
        )

    def widest_shared(self, columns: int) -> Shared:
        """Return a gathered vector of its own with all these columns if every rank has room, or else a narrower one."""
        most, size = max(2, self.width), 8 * columns * self.shard.extent
        if columns > most:
            wide = Shared(self, np.empty(0))
            if all(self.comm.gather(self._hot.charge(size, wide) or self._warm.charge(size, wide))):
                wide.rows = aligned_zeros(size).view(np.float64).reshape(-1, columns)
                return wide
        return self.shared(min(columns, most))

    def flat(self, dtype: DTypeLike) -> Array:
        """View that memory as one array."""
        return self._arena.view(dtype)

    def spare(self) -> int:
        """Return the bytes that a temporary may take while no other is in use and no solver runs."""
        return (
            sum(max(0, each.allowance - each.used) for each in (self._hot, self._warm)) // 2 + self.share.working // 4
        )

    def shelf(self) -> Shelf:
        """Return an empty shelf for the blocks of a matrix."""
        return Shelf(ScratchFile(self.scratch), self.count)

    def blocks(self, side: str) -> Shelf:
        """Return the rows of W (``out``) or of its transpose (``in``)."""
        side = self.snapshot.side(side)

        def load() -> Shelf:
            self.monitor.update("loading blocks")
            return self.shard.load(self.snapshot, side, self.scratch, lambda read: self.each(read, self.index), None)

        return self.keep(side, load)

    def keep(self, name: str, make: Callable[[], T]) -> T:
        """Return something that depends on the graph alone, making it only if no earlier job did."""
        if name not in self.shard.kept:
            self.shard.kept[name] = make()
        return self.shard.kept[name]

    def keep_vector(self, name: str, make: Callable[[], Parted]) -> Parted:
        """Do the same for a vector, which then counts among the blocks."""

        def shelved() -> Parted:
            shelf = self.shelf()
            self.each(lambda i, rows: shelf.put(i, [rows.copy()], self.shard.account), self.index, make())
            return Computed(lambda i: shelf[i][0])

        return self.keep(name, shelved)

    def rows(self, vector: Parted, nodes: Array) -> Array:
        """Return the rows of some nodes, given in increasing order, on every rank."""

        def pick(span: range, rows: Array) -> Array:
            return rows[nodes[within(nodes, span)] - span.start]

        return np.concatenate(self.collect(pick, self.span, vector))

    def progress(self, stage: str, residual: float, tol: float, start: float = 1.0) -> None:
        """Record an iteration's residual, on its way from `start` to `tol`."""
        trace = self.trace.setdefault(stage, [])
        trace.append(float(residual))
        done = np.log(start / max(residual, tol)) / np.log(start / tol) if start > tol else 1.0
        self.monitor.update(
            stage,
            (self.batch[0] + np.clip(done, 0, 1)) / self.batch[1],
            f"iteration {len(trace)}, residual {residual:.1e}",
        )


def within(nodes: Array, span: range) -> slice:
    """Return the positions of the sorted `nodes` that lie in `span`."""
    return slice(*np.searchsorted(nodes, [span.start, span.stop]).tolist())
