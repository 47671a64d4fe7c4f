"""The graph's matrices, as products with partitioned vectors."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from distgssl.base.errors import InputError
from distgssl.kernels import dense, sparse, sweeps, symmetric
from distgssl.kernels.lanes import width
from distgssl.kernels.shuffle import shrink
from distgssl.runtime.memory import Computed, Parted, Shelf, Vector
from distgssl.runtime.rank import Rank, Shared

Array = NDArray[Any]
CACHED_NODES = 500_000
"""Past this a vector outgrows the cache. A partition that touches most of it then does better to read it in order."""
Scaling = Parted | None
"""A diagonal matrix, as a vector of one column. None is the identity."""


def diagonal_of(scaling: Scaling) -> Any:
    """Return a scaling as kernels take it."""
    return dense.ONES if scaling is None else scaling


def share(rank: Rank, x: Parted, columns: int, dtype: DTypeLike = np.float64, right: Scaling = None) -> Shared:
    """Put ``right * x`` where products gather from, halo included."""
    shared = rank.shared(columns, dtype)
    if right is None:
        rank.each(np.copyto, shared, x)
    else:
        rank.each(dense.scale, shared, x, right)
    shared.exchange()
    return shared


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
    def blocks(self) -> Shelf:
        """Each partition's offsets, columns and values."""
        return self.rank.blocks(self.name) if self.name in ("out", "in") else self.rank.keep(self.name, self._merge)

    def _merge(self) -> Shelf:
        rank, shelf = self.rank, self.rank.shelf()

        def merge(i: int, a: Any, b: Any, first: int) -> None:
            room = len(a[1]) + len(b[1])
            starts, index = np.zeros(len(a[0]), np.uint64), np.empty(room, a[1].dtype)
            values = np.empty(room * rank.graph.weighted)
            count = sparse.merge_greatest(
                *a, *b, first if self.name == "links" else -len(starts), starts, index, values
            )
            shelf.put(
                i,
                (starts, shrink(index, count), shrink(values, count) if rank.graph.weighted else None),
                rank.shard.account,
            )

        rank.each(merge, rank.index, rank.blocks("out"), rank.blocks("in"), rank.first)
        return shelf

    def arranged(self, dtype: DTypeLike) -> Shelf:
        """Return the rows laid out for sweeps, less those whose columns are empty."""
        rank = self.rank
        passing = Matrix(rank, "in" if self.name == "out" else "out").row_sums()

        def make() -> Shelf:
            shelf = rank.shelf()

            def arrange(i: int, block: Any, passing: Array, first: int) -> None:
                shelf.put(
                    i,
                    sweeps.arrange(block[0], block[1], block[2], passing, first, rank.shard.extent, dtype),
                    rank.shard.account,
                )

            rank.each(arrange, rank.index, self.blocks, passing, rank.first)
            return shelf

        return rank.keep(f"{self.name} arranged {dtype if rank.graph.weighted else ''}", make)

    def row_sums(self, power: int = 1) -> Parted:
        """Return the sum of each row's values, or of their squares."""

        def sums(block: Any) -> Array:
            if block[2] is None:
                return np.diff(block[0]).astype(np.float64)[:, None]
            out = np.empty((len(block[0]) - 1, 1))
            sparse.row_totals(block[0], block[2], power, out.ravel())
            return out

        def make() -> Parted:
            rank, name = self.rank, self.name
            if name == "out" and name not in rank.shard.kept:  # PageRank needs no more of W than this
                return Computed(lambda i: sums(rank.snapshot.unindexed_block(rank.shard.parts[i], name)))
            blocks = self.blocks
            return Computed(lambda i: sums(blocks[i]))

        return self.rank.keep_vector(f"{self.name} sums {power if self.rank.graph.weighted else 1}", make)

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
        rows = share(rank, x, x.columns, x.dtype, right).rows
        out = rank.vector(x.columns, x.dtype) if out is None else out

        def multiply(block: Any, left: Array, out: Array) -> None:
            sparse.multiply(*block, rows, left.ravel(), add, out, width(out))

        rank.each(multiply, blocks, diagonal_of(left), out)
        rank.passes += 1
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
        rows, factors = share(rank, x, x.columns, right=unit).rows, np.array(weights, np.float64)

        def step(block: Any, degree: Array, unit: Array, first: int, other: Array, source: Array, out: Array) -> None:
            sparse.laplacian_step(
                *block, degree.ravel(), unit.ravel(), rows, first, factors, other, source, out, width(out)
            )

        rank.each(step, blocks, degree, diagonal_of(unit), rank.first, other or out, source or out, out)
        rank.passes += 1
        return out

    def wide_laplacian(self, x: Vector, out: Vector, shared: Shared) -> Vector:
        """Write ``(D − M) x``, in as many passes as it takes to get its columns through `shared`."""
        rank, blocks, w = self.rank, self.blocks, width(shared.rows)

        def step(block: Any, first: int, band: int, out: Array) -> None:
            sparse.laplacian_band(*block, shared.rows, first, band, out, w)

        for band in np.arange(0, x.columns, len(w)).clip(max=x.columns - len(w)).tolist():
            rank.each(sparse.take_band, x, band, shared, w)
            shared.exchange()
            rank.each(step, blocks, rank.first, band, out)
            rank.passes += 1
        return out


class Split:
    """I − S for the off-diagonal part S of ``diag(s) A diag(t) + diag(t) Aᵀ diag(s)``, held as one matrix.

    With `blocked`, products apply block-Jacobi with one symmetric Gauss–Seidel sweep in each partition, in
    Eisenstat's form, which visits each entry once: ``(I − L)⁻¹ (I − S) (I − L)⁻ᵀ``.
    """

    def __init__(
        self, a: Matrix, transposed: Matrix | None, s: Parted, t: Parted, blocked: bool, dtype: DTypeLike
    ) -> None:
        """`transposed` is None if A is symmetric and s equals t; the matrix is then the first term alone."""
        self.rank = rank = a.rank
        self.blocked, self._parts = blocked, rank.shelf()
        first_term, second_term = a.blocks, transposed.blocks if transposed else None
        scales = rank.shared(2)
        rank.each(lambda out, s, t: np.concatenate([s, t], axis=1, out=out), scales, s, t)
        scales.exchange()

        def build(i: int, a: Any, b: Any, first: int) -> None:
            rows = len(a[0]) - 1
            b = b or (np.zeros(rows + 1, np.uint64), *a[1:])
            room = len(a[1]) + int(b[0][-1]) + 1
            lower = np.zeros(rows + 1, np.uint64), np.empty(room, np.uint32), np.empty(room, dtype)
            outer = np.zeros(rows + 1, np.uint64), np.empty(room, a[1].dtype), np.empty(room, dtype)
            low, out = symmetric.split(*a, *b, scales.rows, first, rows * blocked, *lower, *outer)
            arrays: Any = lower[0], *(shrink(a, low) for a in lower[1:]), outer[0], *(shrink(a, out) for a in outer[1:])
            if not blocked:
                dense_enough = rank.nodes > CACHED_NODES and rank.graph.in_block < 0.5 and out > rank.nodes / 2
                arrays = (
                    symmetric.by_column(arrays[3], arrays[4], arrays[5], rank.shard.extent)
                    if dense_enough
                    else arrays[3:]
                )
            self._parts.put(i, arrays, rank.shard.account)

        rank.each(build, rank.index, first_term, second_term, rank.first)

    def forward(self, x: Vector) -> None:
        """Carry a right-hand side into the preconditioned system."""
        if self.blocked:
            self.rank.each(lambda part, x: symmetric.forward(*part[:3], x, width(x)), self._parts, x)

    def backward(self, x: Vector) -> None:
        """Carry a solution back out of it."""
        if self.blocked:
            self.rank.each(lambda part, x: symmetric.backward(*part[:3], x, width(x)), self._parts, x)

    def apply(self, p: Vector, q: Vector, pairs: list[tuple[Parted, Parted]]) -> Array:
        """Write the product with p to q, and return ``p · q``. Each pair (u, v) adds ``u vᵀ`` to S."""
        rank = self.rank
        t = rank.shared(p.columns, p.dtype)

        def first_half(part: Any, p: Array, t: Array, *vs: Array) -> list[Array]:
            t[:] = p
            if self.blocked:
                symmetric.backward(*part[:3], t, width(t))
            return [dense.column_sums(t, v) for v in vs]

        sums: Any = (rank.sum if pairs else rank.answers)(first_half, self._parts, p, t, *(v for _, v in pairs))
        t.exchange()

        def second_half(part: Any, own: Array, p: Array, q: Array, *us: Array) -> Array:
            right, dot = p, np.empty((1, q.shape[1]))
            if us or not self.blocked:
                q[:] = p
                right = q
            for u, weights in zip(us, sums):
                dense.add_outer(q, u, -weights)
            if self.blocked:
                symmetric.finish_product(*part, t.rows, own, right, p, q, dot, width(q))
                return dot[0]
            if len(part) == 2:
                symmetric.subtract_by_column(*part, t.rows, q, width(q))
            else:
                sparse.multiply(*part, t.rows, np.full(len(q), -1.0), True, q, width(q))
            return dense.dot(p, q)

        rank.passes += 1
        return rank.sum(second_half, self._parts, t, p, q, *(u for u, _ in pairs))
