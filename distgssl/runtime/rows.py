"""Whole rows of a symmetric matrix, for the two methods that must see all of a node's links at once.

Each link is copied to both its ends. The copy stays in memory while that lasts, and otherwise goes to scratch.
"""

import itertools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from distgssl.base.types import Array
from distgssl.kernels.links import ends_of
from distgssl.kernels.numbering import Subset
from distgssl.kernels.rows import append
from distgssl.linalg.vectors import Partitioned, Vector
from distgssl.runtime.halo import Halo
from distgssl.runtime.matrix import Matrix
from distgssl.runtime.memory import BlockArrays

Entries = tuple[Array, Array, Any]
"""Rows, columns and weights."""


def _between(entries: Entries, start: int, stop: int) -> Entries:
    """Return the entries of a range of rows, from those of increasing rows."""
    rows, columns, weights = entries
    own = slice(*np.searchsorted(rows, [start, stop]).tolist())
    return rows[own], columns[own], None if weights is None else weights[own]


def _copy(matrix: Matrix, needed: Subset) -> BlockArrays:
    """Return each partition's offsets, global columns and weights, and add the columns to `needed`."""
    rank, arrays, counts = matrix.rank, matrix.rank.block_arrays(), matrix.row_counts()
    cursors, nodes = rank.vector(1, np.int64), rank.halo.nodes.members(0, rank.halo.slots)

    def deliver(i: int, cursors: Array, *parcels: Entries) -> None:
        _, index, values = arrays[i]
        for rows, columns, weights in (_between(each, *rank.bounds[i : i + 2]) for each in parcels):
            append(
                rows - rank.bounds[i],
                columns,
                weights,
                cursors.ravel(),
                index,
                np.empty(0) if weights is None else values,
            )

    def ends(i: int) -> list[Entries]:
        """Return a partition's entries by their columns, in which they increase, and by their own rows."""
        (outer, _), (inner, _), loops = matrix.blocks[i]
        first, found = rank.bounds[i], []
        for links in (outer, inner, loops):
            rows, columns, _ = ends_of(links.keys)
            found.append((nodes[columns] if links is outer else columns + first, rows + first, links.weights))
        return found

    def begin(i: int, counts: Array, cursors: Array) -> None:
        starts = np.append(0, counts.cumsum()).astype(np.uint64)
        index, size = np.empty(starts[-1], np.uint32 if rank.nodes <= 1 << 32 else np.uint64), int(starts[-1])
        values, cursors[:, 0] = np.empty(size * rank.graph.weighted), starts[:-1]
        outer, inner, loops = ends(i)
        for rows, columns, weights in (inner, loops, *((b, a, w) for a, b, w in (outer, inner))):
            append(rows - rank.bounds[i], columns, weights, cursors.ravel(), index, values)
        needed.add(outer[0])
        arrays.put(i, [starts, index, values if rank.graph.weighted else None], rank.shard.account)

    rank.each(begin, rank.index, counts, cursors)
    for i in reversed(range(most := max(rank.comm.gather(rank.count)))):
        rank.monitor.update("gathering rows", 1 - i / most)
        outer = ends(i)[0] if i < rank.count else (nodes[:0], nodes[:0], np.empty(0) if rank.graph.weighted else None)
        parcels = rank.comm.swap([_between(outer, *span) for span in itertools.pairwise(rank.shard.cuts.tolist())])
        for _, columns, _ in parcels if rank.comm.size > 1 else ():
            needed.add(columns)
        rank.each(deliver, rank.index, cursors, *parcels)
    return arrays


class Rows:
    """Each partition's `blocks` of offsets, columns and weights. Columns are the slots of a halo of their own."""

    def __init__(self, matrix: Matrix) -> None:
        self._rank = rank = matrix.rank
        name, needed = f"{matrix.name} rows", Subset(rank.nodes)
        if name not in rank.shard.kept:
            rank.each(lambda numbers: needed.add(numbers.ravel()), rank.numbers)
            arrays = _copy(matrix, needed)
            rank.keep(f"{name} halo", lambda: Halo(needed, rank.bounds, rank.shard.cuts, rank.comm))
            if rank.comm.size > 1:
                rank.each(lambda block: needed.below(block[1], block[1]), arrays)
            rank.keep(name, lambda: arrays)
        self.blocks: BlockArrays = rank.shard.kept[name]
        self.halo: Halo = rank.shard.kept[f"{name} halo"]
        self.first = Partitioned(self.halo.first.__getitem__)
        """Each partition's first slot."""

    def room(self, columns: int, dtype: DTypeLike, after: int = 0) -> tuple[Array, Vector]:
        """Return a row for each slot, `after` so many bytes of the rank's shared memory, and its own nodes' rows."""
        values = self._rank.shared(self.halo.slots * columns, dtype, after).reshape(-1, columns)
        return values, Vector(lambda i: values[self.halo.own(i)])

    def gather(self, x: Vector) -> Array:
        """Return x at every slot."""
        values, own = self.room(x.columns, x.dtype)
        self._rank.each(np.copyto, own, x)
        self.halo.fetch(self._rank.comm, values)
        return values
