"""Copies of the graph's matrices that are laid out for one solver's many products."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from distgssl.base.types import Array
from distgssl.kernels import dense, sparse, sweeps, symmetric
from distgssl.kernels.lanes import width
from distgssl.kernels.shuffle import shrink
from distgssl.linalg.block_jacobi import BlockJacobi
from distgssl.linalg.vectors import Operator, Partitioned, Vector, beside, lazily
from distgssl.runtime.matrix import Matrix, gather
from distgssl.runtime.memory import BlockArrays

CACHED_NODES = 500_000
"""Past this a vector outgrows the cache. A partition that touches most of it then does better to read it in order."""
Pairs = list[tuple[Vector, Vector]]


class ScaledColumns:
    """``M diag(scale)`` as the transitions of a walk, for `linalg.power`."""

    def __init__(self, matrix: Matrix, scale: Vector) -> None:
        self._matrix, self._scale, self.sinks, rank = matrix, scale, scale == 0, matrix.rank
        extreme = (scale > 1e12) | ((scale > 0) & (scale < 1e-12))
        self.fits_single = not (rank.graph.weighted and rank.max(np.any, extreme))
        self._rounded: Vector | None = None

    def times(self, x: Vector, out: Vector) -> None:
        """Write the product."""
        self._matrix.times(x, right=self._scale, out=out)

    def _arranged(self, dtype: DTypeLike) -> BlockArrays:
        rank = self._matrix.rank
        passing = Matrix(rank, "in" if self._matrix.name == "out" else "out").row_sums()

        def make() -> BlockArrays:
            def arrange(i: int, block: Any, passing: Array, first: int) -> None:
                arrays.put(i, sweeps.arrange(*block[:3], passing, first, rank.shard.extent, dtype), rank.shard.account)  # type: ignore[call-arg]

            arrays = rank.block_arrays()
            rank.each(arrange, rank.index, self._matrix.blocks, passing, rank.first)
            return arrays

        return rank.keep(f"{self._matrix.name} arranged {dtype if rank.graph.weighted else ''}", make)

    def sweeps(self, x: Vector, b: Vector) -> Iterator[Callable[[Partitioned], float]]:
        """Yield Gauss–Seidel sweeps. Other partitions' entries are those from before the sweep."""
        rank, blocks = self._matrix.rank, self._arranged(b.dtype)
        scale = self._rounded = self._rounded or rank.store(lazily(np.asarray, self._scale, b.dtype), hot=True)
        both, old, new = rank.flat(b.dtype), rank.gathered(1, b.dtype), rank.gathered(1, b.dtype, slot=1)

        def sweep_rows(block: Any, *vectors: Array) -> float:
            return sweeps.sweep(*block, both, *(vector.ravel() for vector in vectors))

        def sweep(changes: Partitioned) -> float:
            old.exchange()
            rank.effort.passes += 1
            return rank.sum(sweep_rows, blocks, new, scale, b, x, changes)

        rank.each(lambda x, scale, old, new: np.copyto(new, np.multiply(x, scale, out=old)), x, scale, old, new)
        while True:
            yield sweep
            rank.each(np.copyto, old, new)


def _split(a: Matrix, transposed: Matrix | None, s: Vector, t: Vector, blocked: bool, dtype: DTypeLike) -> BlockArrays:
    """Hold the entries off the diagonal: if `blocked`, those inside each partition apart from the rest."""
    rank, first_term, second_term = a.rank, a.blocks, transposed.blocks if transposed else None
    scales, kept = gather(rank, beside(s, t)).rows, rank.block_arrays()

    def build(i: int, a: Any, b: Any, first: int) -> None:
        rows = len(a[0]) - 1
        b = b or (np.zeros(rows + 1, np.uint64), *a[1:])
        room = len(a[1]) + int(b[0][-1]) + 1
        lower = np.zeros(rows + 1, np.uint64), np.empty(room, np.uint32), np.empty(room, dtype)
        outer = np.zeros(rows + 1, np.uint64), np.empty(room, a[1].dtype), np.empty(room, dtype)
        low, out = symmetric.split(*a, *b, scales, first, rows * blocked, *lower, *outer)
        arrays: Any = outer[0], shrink(outer[1], out), shrink(outer[2], out)
        if blocked:
            arrays = lower[0], shrink(lower[1], low), shrink(lower[2], low), *arrays
        elif rank.nodes > CACHED_NODES and rank.graph.in_block < 0.5 and out > rank.nodes / 2:
            arrays = symmetric.by_column(arrays[0], arrays[1], arrays[2], rank.shard.extent)
        kept.put(i, arrays, rank.shard.account)

    rank.each(build, rank.index, first_term, second_term, rank.first)
    return kept


def unit_diagonal(
    a: Matrix, transposed: Matrix | None, s: Vector, t: Vector, pairs: Pairs, blocked: bool, dtype: DTypeLike
) -> Operator:
    """Return ``I − S − Σ u vᵀ``, for the part S of ``diag(s) A diag(t) + diag(t) Aᵀ diag(s)`` off its diagonal.

    `transposed` is None if A is symmetric and s equals t; S is then the first term alone. With `blocked` the operator
    is a `BlockJacobi`.
    """
    rank, rows = a.rank, _split(a, transposed, s, t, blocked, dtype)

    def counted(columns: int, dtype: DTypeLike) -> Any:
        rank.effort.passes += 1
        return rank.gathered(columns, dtype)

    def product(p: Vector, q: Vector) -> Array:
        def subtract(rows: Any, p: Array, q: Array, *us: Array) -> Array:
            q[:] = p
            for u, weights in zip(us, sums):
                dense.add_outer(q, u, -weights)
            if len(rows) == 2:
                symmetric.subtract_by_column(*rows, x, q, width(q))
            else:
                sparse.multiply(*rows, x, np.full(len(q), -1.0), True, q, width(q))
            return dense.dot(p, q)

        sums, x = [rank.sum(dense.column_sums, p, v) for _, v in pairs], gather(rank, p, p.dtype).rows
        rank.effort.passes += 1
        return rank.sum(subtract, rows, p, q, *(u for u, _ in pairs))

    return BlockJacobi(rank, rows, counted, pairs) if blocked else product
