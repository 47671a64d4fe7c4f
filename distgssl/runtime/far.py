"""The part of a product that crosses between partitions, and between ranks."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from distgssl.base.types import Array
from distgssl.kernels import dense, products
from distgssl.kernels.bits import LINE
from distgssl.kernels.lanes import width
from distgssl.kernels.products import BOTH, DIFFERENCES, PULL, PUSH
from distgssl.linalg.vectors import Partitioned, Vector
from distgssl.runtime.rank import Rank
from distgssl.store.links import Links

APART, FINISHED = LINE // 8, np.uint64(2**64 - 1)
NO_TURN = np.empty(0, np.uint64), np.empty(0, np.int64), 0
"""The last arguments of a kernel that shares no columns."""


class Terms(NamedTuple):
    """Links that carry their columns' values to their rows, and those that do the reverse. They may be the same."""

    pulled: Links
    pushed: Links


class Block(NamedTuple):
    """The part of a matrix that one partition keeps."""

    outer: Terms
    inner: Terms
    loops: Links

    def add_inside(self, x: Array, y: Array, differences: bool = False) -> None:
        """Add to y the terms that stay inside the partition."""
        pulled, pushed = self.inner
        both = [(pulled, DIFFERENCES if differences else BOTH)]
        passes = both if pulled is pushed else [(pulled, PULL), (pushed, PUSH)]
        for links, mode in [*passes, (self.loops, PULL)]:
            if len(links.keys):
                products.multiply(*links, *mode, x, y, x, y, 1, width(y), *NO_TURN)


class Turns:
    """Orders one pass's pushes. Every partition must take its turn, once."""

    def __init__(self, rank: Rank) -> None:
        self._rank, self._passed = rank, np.zeros(APART * rank.count, np.uint64)
        self._places = np.arange(0, APART * rank.count, APART)

    def reset(self) -> None:
        """Begin another pass."""
        self._passed[:] = 0

    def take(self, i: int, kernel: Callable[..., int], keys: Array, *arguments: Any) -> None:
        """Run a kernel that pushes along the i-th partition's links, behind the partitions that started before."""
        turn, at = self._places[i : i + 1], 0
        if len(keys):
            turn = self._places[i:][self._passed[APART * i :: APART] != FINISHED]
        while (at := kernel(keys, *arguments, self._passed, turn, at)) < len(keys):
            self._rank.check()
            time.sleep(2e-5)
        self._passed[APART * i] = FINISHED


class Far:
    """A vector's values at the columns of the outer links, and the sums that are pushed to them.

    All share one piece of memory, so each is valid until the next is made.

    Parameters
    ----------
    paired
        Keep a node's value beside its sum, for links that use both at once.
    rows
        Where each partition's nodes with slots are in the vectors, if these do not have a row for each node.
    """

    def __init__(
        self, rank: Rank, columns: int, dtype: DTypeLike, paired: bool, rows: Any = None, memory: Array | None = None
    ) -> None:
        self.rank, self._halo, self._rows = rank, rank.halo, rows or rank.halo.rows
        slots, self._step = self._halo.slots, 1 + paired
        both = rank.shared(2 * slots * columns, dtype) if memory is None else memory
        self._x = both.reshape(2 * slots, columns)
        self._y = self._x[1 if paired else slots :]
        self.x, self.y = (each[:: self._step][:slots] for each in (self._x, self._y))
        self._turns = Turns(rank)

    def load(self, i: int, x: Array, scale: Array = dense.ONES) -> None:
        """Take the values of a partition's nodes from ``scale * x``, and clear their sums."""
        if len(rows := self._rows[i]):
            at = self._step * self._halo.first[i]
            products.load_far(x, scale.ravel(), rows, self._x[at:], self._y[at:], self._step, width(x))

    def add_to(self, i: int, y: Array, scale: Array = dense.ONES, factor: float = 1.0) -> None:
        """Add ``factor * scale`` times the sums of a partition's nodes to y."""
        if len(rows := self._rows[i]):
            at = self._step * self._halo.first[i]
            products.add_far(self._y[at:], self._step, rows, factor, scale.ravel(), y, width(y))

    def load_all(self, x: Vector, scale: Any = dense.ONES) -> None:
        """Do `load` for every partition."""
        if self._halo.slots:
            self.rank.each(self.load, self.rank.index, x, scale)

    def add_all_to(self, y: Vector, scale: Any = dense.ONES, factor: float = 1.0) -> None:
        """Do `add_to` for every partition."""
        if self._halo.slots:
            self.rank.each(self.add_to, self.rank.index, y, scale, factor)

    def _begin(self) -> None:
        self.rank.effort.passes += 1
        self._halo.clear(self.y)
        self._turns.reset()

    def _fetch(self) -> None:
        self._halo.fetch(self.rank.comm, self.x)

    def _give_back(self) -> None:
        self._halo.give_back(self.rank.comm, self.y, np.add)

    def pull(self, links: Links, y: Array) -> None:
        """Add the columns' values to the rows of y."""
        if len(links.keys):
            products.multiply(*links, *PULL, y, y, self._x, self._y, self._step, width(y), *NO_TURN)

    def push(self, i: int, links: Links, x: Array, y: Array | None = None, mode: Any = PUSH) -> None:
        """Add the rows of x to the columns' sums, in the i-th partition's turn. Other modes also pull, into y."""
        y = x if y is None else y
        if self._halo.slots:
            self._turns.take(i, products.multiply, *links, *mode, x, y, self._x, self._y, self._step, width(x))

    def begin_split(self) -> None:
        """Begin a product whose pushes come in the pass that loads the values, and whose pulls in the next."""
        self._begin()
        self.y[:] = 0

    def send(self, i: int, block: Block, x: Array) -> None:
        """Take the values of a partition's nodes, and push them."""
        self._halo.copy_in(i, x, self.x)
        self.push(i, block.outer.pushed, x)

    def exchange(self) -> None:
        """Fetch the other ranks' values, and give them their sums."""
        self._fetch()
        self._give_back()

    def receive(self, block: Block, y: Array) -> None:
        """Pull a partition's terms."""
        self.pull(block.outer.pulled, y)

    def each(self, function: Callable[..., object], *operands: Any, pulls: bool = True, pushes: bool = True) -> None:
        """Make a pass, in which `function` pulls and pushes. It gets each partition's index, and its pieces."""
        self._begin()
        if pulls:
            self._fetch()
        self.rank.each(function, self.rank.index, *operands)
        if pushes:
            self._give_back()

    def visit(
        self, function: Callable[..., object], blocks: Partitioned, x: Vector, *operands: Any, differences: bool = False
    ) -> None:
        """Make a pass that calls ``function(block, x, cross, *operands)``, where ``cross(y)`` does the outer links.

        On a cluster, the links push while the other ranks' values arrive, and pull while the sums leave.
        """
        rank = self.rank

        def cross(i: int, terms: Terms, x: Array, y: Array) -> None:
            if terms.pulled is terms.pushed:
                self.push(i, terms.pushed, x, y, DIFFERENCES if differences else BOTH)
            else:
                self.push(i, terms.pushed, x)
                self.pull(terms.pulled, y)

        def at_once(i: int, block: Any, x: Array, *others: Any) -> None:
            function(block, x, partial(cross, i, block.outer, x), *others)

        def pulling(block: Any, x: Array, *others: Any) -> None:
            function(block, x, partial(self.pull, block.outer.pulled), *others)

        if rank.comm.size == 1 or differences:
            return self.each(at_once, blocks, x, *operands)
        self._begin()
        with rank.meanwhile(self._fetch):
            rank.each(lambda i, block, x: self.push(i, block.outer.pushed, x), rank.index, blocks, x)
        with rank.meanwhile(self._give_back):
            rank.each(pulling, blocks, x, *operands)
