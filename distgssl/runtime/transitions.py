"""A walk's transitions, as power iteration applies them: whole products, and Gauss–Seidel sweeps."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from distgssl.base.types import Array
from distgssl.kernels import sweeps
from distgssl.linalg.vectors import Partitioned, Space, Vector, lazily
from distgssl.runtime.far import Block, Terms, Turns
from distgssl.runtime.matrix import Matrix
from distgssl.store.links import Links

WINDOW, LONGEST = 2048, 127
"""Rows are swept by length within windows, so that the processor can predict where each ends."""


class _Arranged(NamedTuple):
    """A block whose rows are places in the order of a sweep, with its inner links grouped by their targets."""

    outer: Terms
    starts: Array
    sources: Array
    values: Array | None


def _inner_passes(block: Block) -> list[tuple[Links, bool]]:
    return [(block.inner.pulled, True), (block.inner.pushed, False), (block.loops, True)]


def _lengths(block: Block, place: Array) -> Array:
    """Count the inner links that point to each place."""
    counts = np.zeros(len(place), np.uint64)
    for links, pulled in _inner_passes(block):
        sweeps.by_target(*links, pulled, place, counts, np.empty(0, np.uint32), np.empty(0))
    return counts


def _arrange(block: Block, order: Array, rows: int, dtype: DTypeLike) -> _Arranged:
    place, weighted = np.full(rows, sweeps.ABSENT, np.uint32), block.loops.weights is not None
    place[order] = np.arange(len(order))
    starts = np.append(np.uint64(0), _lengths(block, place)[: len(order)].cumsum())
    sources, values, cursors = np.empty(starts[-1], np.uint32), np.empty(starts[-1] if weighted else 0), starts.copy()
    for links, pulled in _inner_passes(block):
        sweeps.by_target(*links, pulled, place, cursors, sources, values)

    def placed(links: Links) -> Links:
        keys, weights = links.rewritten(sweeps.place_rows, place)
        return Links(keys, None if weights is None else weights.astype(dtype))

    inward = placed(block.outer.pulled)
    outer = Terms(inward, inward if block.outer.pushed is block.outer.pulled else placed(block.outer.pushed))
    return _Arranged(outer, starts, sources, values.astype(dtype) if weighted else None)


class ScaledColumns:
    """``M diag(scale)``, for `linalg.power`. Sweeps leave out the sinks, but for those that others push to."""

    def __init__(self, matrix: Matrix, scale: Vector) -> None:
        self._matrix, self._scale, self.sinks, rank = matrix, scale, scale == 0, matrix.rank
        extreme = (scale > 1e12) | ((scale > 0) & (scale < 1e-12))
        self.fits_single = not (rank.graph.weighted and rank.max(np.any, extreme))
        passing = Matrix(rank, "in" if matrix.name == "out" else "out").row_counts()

        def order(i: int) -> list[Array]:
            swept, slotted = passing[i][:, 0] > 0, rank.halo.rows[i]
            swept[slotted] = True
            rows, place = np.flatnonzero(swept), np.arange(len(swept), dtype=np.uint32)
            lengths = np.minimum(_lengths(matrix.blocks[i], place)[rows], LONGEST).astype(np.int64)
            keys = rows // WINDOW * (LONGEST + 1) + lengths
            rows = rows[np.argsort(keys.astype(np.min_scalar_type(keys.max(initial=0))), kind="stable")]
            place[rows] = np.arange(len(rows))
            return [rows.astype(np.uint32), place[slotted]]

        arrays = rank.keep_arrays(f"{matrix.name} order", Partitioned(order))
        self.swept, self._places = Partitioned(lambda i: arrays[i][0]), Partitioned(lambda i: arrays[i][1])
        self.space: Space = rank.among(self.swept)
        self._rounded: Vector | None = None

    def times(self, x: Vector, out: Vector) -> None:
        """Write the product."""
        self._matrix.times(x, right=self._scale, out=out)

    def sweeps(self, x: Vector, b: Vector) -> Iterator[Callable[[Partitioned], float]]:
        """Yield Gauss–Seidel sweeps. Other partitions' values are those from before the sweep."""
        matrix, rank, space, dtype = self._matrix, self._matrix.rank, self.space, b.dtype
        blocks = rank.keep_pieces(
            f"{matrix.name} arranged {dtype if rank.graph.weighted else ''}",
            Partitioned(lambda i: _arrange(matrix.blocks[i], self.swept[i], len(rank.span[i]), dtype)),
        )
        rounded = lazily(lambda scale, rows: scale.take(rows).astype(dtype), self._scale, self.swept)
        scale = self._rounded = self._rounded or space.store(rounded, hot=True)
        z, halo = space.store(x * scale, hot=True), rank.halo
        # A sweep reads what the last one published and pushed. Sums are in double precision, for the hubs.
        sums, values = rank.shared(2 * halo.slots, np.float64), rank.shared(2 * halo.slots, dtype, 16 * halo.slots)
        (old, new), sums[:] = zip(values.reshape(2, -1), sums.reshape(2, -1)), 0

        def visit(i: int, block: _Arranged, turns: Turns, *vectors: Array | None) -> float:
            moved, places, own = 0.0, self._places[i], halo.own(i)
            b, scale, z, x, change = (vector if vector is None else vector.ravel() for vector in vectors)
            if change is not None:
                moved = sweeps.sweep(
                    *block.outer.pulled, *block[1:], places, old[0], old[1][own], b, scale, z, x, change
                )
            turns.take(i, sweeps.publish, *block.outer.pushed, places, z, new[0][own], new[1])
            return moved

        def sweep(changes: Partitioned | None) -> float:
            nonlocal old, new
            moved = rank.sum(visit, rank.index, blocks, Turns(rank), b, scale, z, x, changes)
            halo.fetch(rank.comm, new[0][:, None])
            halo.give_back(rank.comm, new[1][:, None], np.add)
            old, new = new, old
            new[1][:] = 0
            rank.effort.passes += changes is not None
            return moved

        sweep(None)
        while True:
            yield sweep
