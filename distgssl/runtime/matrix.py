"""The graph's matrices, as products with partitioned vectors."""

import functools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from distgssl.base.errors import InputError
from distgssl.base.types import Array
from distgssl.kernels import dense, sparse
from distgssl.kernels.lanes import width
from distgssl.kernels.shuffle import shrink
from distgssl.linalg.vectors import Product, Vector, beside, lazily
from distgssl.runtime.memory import BlockArrays, StoredVector
from distgssl.runtime.rank import Gathered, Rank

Scaling = Vector | None
"""A diagonal matrix, as a vector of one column. None is the identity."""


def diagonal_of(scaling: Scaling) -> Any:
    """Return a scaling as kernels take it."""
    return dense.ONES if scaling is None else scaling


def gather(rank: Rank, x: Vector, dtype: DTypeLike = np.float64, right: Scaling = None) -> Gathered:
    """Put ``right * x`` where products gather from, halo included."""
    gathered = rank.gathered(x.columns, dtype)
    if right is None:
        rank.each(np.copyto, gathered, x)
    else:
        rank.each(dense.scale, gathered, x, right)
    gathered.exchange()
    return gathered


class Matrix:
    """W (``out``), its transpose (``in``), or max(W, Wᵀ) with or without the self-loops (``both``, ``links``)."""

    def __init__(self, rank: Rank, name: str) -> None:
        if name not in ("out", "in", "both", "links"):
            raise InputError(f"there is no matrix {name!r}: W is 'out', its transpose 'in', and their maximum 'both'")
        self.rank = rank
        loopless = not any(part.self_loops for part in rank.graph.partitions)
        name = "both" if name == "links" and loopless else name
        self.name = name if rank.graph.directed or name == "links" else "out"

    @property
    def blocks(self) -> BlockArrays:
        """Each partition's offsets, columns and values."""
        return self.rank.blocks(self.name) if self.name in ("out", "in") else self.rank.keep(self.name, self._merge)

    def _merge(self) -> BlockArrays:
        rank, arrays = self.rank, self.rank.block_arrays()

        def merge(i: int, a: Any, b: Any, first: int) -> None:
            room = len(a[1]) + len(b[1])
            starts, index = np.zeros(len(a[0]), np.uint64), np.empty(room, a[1].dtype)
            values = np.empty(room * rank.graph.weighted)
            count = sparse.merge_greatest(
                *a, *b, first if self.name == "links" else -len(starts), starts, index, values
            )
            arrays.put(
                i,
                (starts, shrink(index, count), shrink(values, count) if rank.graph.weighted else None),
                rank.shard.account,
            )

        rank.each(merge, rank.index, rank.blocks("out"), rank.blocks("in"), rank.first)
        return arrays

    def row_sums(self, power: int = 1) -> Vector:
        """Return the sum of each row's values, or of their squares."""

        def sums(block: Any) -> Array:
            if block[2] is None:
                return np.diff(block[0]).astype(np.float64)[:, None]
            out = np.empty((len(block[0]) - 1, 1))
            sparse.row_totals(block[0], block[2], power, out.ravel())
            return out

        def make() -> Vector:
            rank, name = self.rank, self.name
            if name == "out" and name not in rank.shard.kept:  # PageRank needs no more of W than this
                return Vector(lambda i: sums(rank.snapshot.unindexed_block(rank.shard.parts[i], name)))
            blocks = self.blocks
            return Vector(lambda i: sums(blocks[i]))

        return self.rank.keep_vector(f"{self.name} sums {power if self.rank.graph.weighted else 1}", make)

    def row_counts(self) -> Vector:
        """Return the number of entries in each row."""
        return lazily(lambda block: np.diff(block[0]), self.blocks)

    def loops(self) -> Scaling:
        """Return the diagonal, unless it is zero."""

        def own(block: Any, first: int) -> Array:
            out = np.zeros(len(block[0]) - 1)
            sparse.diagonal(*block, first, out)
            return out

        if self.name == "links" or not any(part.self_loops for part in self.rank.graph.partitions):
            return None
        return self.rank.keep_vector("loops", lambda: self.rank.map(own, self.blocks, self.rank.first))

    def times(
        self, x: Vector, left: Scaling = None, right: Scaling = None, out: Vector | None = None, add: bool = False
    ) -> Vector:
        """Return ``left * (M @ (right * x))``, in `out` or added to it. `out` may be `x`."""
        rank, blocks = self.rank, self.blocks
        if not isinstance(x, StoredVector) or x.dtype.kind != "f":
            x = lazily(np.ascontiguousarray, x, np.float32 if x.dtype == np.float32 else np.float64)
        out, most = out or rank.vector(x.columns, x.dtype), rank.allotment.gather_row // x.dtype.itemsize
        if x.columns > most:
            product = beside(*(self.times(x.band(j, j + most), left, right) for j in range(0, x.columns, most)))
            rank.each(np.copyto, out, out + product if add else product)
            return out
        rows = gather(rank, x, x.dtype, right).rows

        def multiply(block: Any, left: Array, out: Array) -> None:
            sparse.multiply(*block, rows, left.ravel(), add, out, width(out))

        rank.each(multiply, blocks, diagonal_of(left), out)
        rank.effort.passes += 1
        return out

    def laplacian(
        self,
        x: Vector,
        out: Vector,
        weights: Any = (1, 0, 0, 0),
        other: Vector | None = None,
        source: Vector | None = None,
        unit: Scaling = None,
    ) -> Vector:
        """Write ``a L x + b x + c other + d source`` to `out`, which may be any of them, for L = unit (D − M) unit."""
        rank, blocks, degree = self.rank, self.blocks, self.row_sums()
        rows, factors = gather(rank, x, right=unit).rows, np.array(weights, np.float64)

        def step(block: Any, degree: Array, unit: Array, first: int, other: Array, source: Array, out: Array) -> None:
            sparse.laplacian_step(
                *block, degree.ravel(), unit.ravel(), rows, first, factors, other, source, out, width(out)
            )

        rank.each(step, blocks, degree, diagonal_of(unit), rank.first, other or out, source or out, out)
        rank.effort.passes += 1
        return out

    def wide_laplacian(self) -> Product:
        """Return what writes ``(D − M) x`` for any number of columns, in as many passes as memory makes that take."""
        rank, blocks, widest = self.rank, self.blocks, functools.lru_cache(1)(self.rank.widest_gathered)

        def multiply(block: Any, *rest: Any) -> None:
            sparse.laplacian_band(*block, *rest)

        def product(x: Vector, out: Vector) -> None:
            gathered = widest(x.columns)
            w = width(gathered.rows)
            for band in np.arange(0, x.columns, len(w)).clip(max=x.columns - len(w)).tolist():
                rank.each(sparse.take_band, x, band, gathered, w)
                gathered.exchange()
                rank.each(multiply, blocks, gathered.rows, rank.first, band, out, w)
                rank.effort.passes += 1

        return product
