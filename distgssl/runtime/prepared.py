"""``I − S − Σ u vᵀ`` for a scaled symmetric matrix S of the graph, as CG applies it many times."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from distgssl.base.types import Array
from distgssl.kernels import dense, products
from distgssl.kernels.links import ends_of
from distgssl.linalg.block_jacobi import BlockJacobi
from distgssl.linalg.cg import Transformed
from distgssl.linalg.vectors import Partitioned, Vector, beside
from distgssl.runtime.far import Block, Far, Terms
from distgssl.runtime.matrix import Matrix
from distgssl.runtime.memory import Kept, zero_rows
from distgssl.store.links import Links

Pairs = list[tuple[Vector, Vector]]
Cross = Callable[[Array], None]


def _scaled_blocks(matrix: Matrix, s: Vector, t: Vector, two_terms: bool, dtype: DTypeLike) -> Partitioned:
    """Give each edge the value ``s_source w t_target``. The values are kept while they fit, and the keys are shared."""
    rank, halo = matrix.rank, matrix.rank.halo
    mirrored = two_terms and matrix.is_symmetric  # a link then stands for two edges
    scales, far_scales, kept = beside(s, t), np.empty((halo.slots, 2)), Kept(rank.count)
    rank.each(halo.copy_in, rank.index, scales, far_scales)
    halo.fetch(rank.comm, far_scales)

    def block(i: int) -> Block:
        if matrix.is_symmetric:
            (outer, _), (inner, _), loops = matrix.blocks[i]
        else:
            outer, inner, loops = rank.links[i]

        def compute(i: int) -> tuple[Array, Array]:
            own, values = scales[i], (np.empty(len(outer.keys), dtype), np.empty(len(inner.keys), dtype))
            products.scale_links(*outer, own, far_scales, mirrored, values[0])
            products.scale_links(*inner, own, own, mirrored, values[1])
            return values

        outer, inner = map(Links, (outer.keys, inner.keys), kept.get(i, compute, rank.shard.account))
        return Block(Terms(outer, outer), Terms(inner, inner), loops.part(0, 0))

    return Partitioned(block)


def _subtract(far: Far, p: Vector, q: Vector) -> Array:
    """End a product: add the pushed sums to q, replace it by ``p − q``, and return ``p · q``."""

    def subtract(i: int, p: Array, q: Array) -> Array:
        far.add_to(i, q)
        return dense.subtract_from(p, q, p)

    return far.rank.sum(subtract, far.rank.index, p, q)


class UnitDiagonal:
    """The matrix whose S is the part of ``diag(s) W diag(t) + diag(t) Wᵀ diag(s)`` off its diagonal.

    Without `two_terms`, `matrix` is symmetric, s equals t, and S is only ``diag(s) M diag(s)``.
    """

    def __init__(self, matrix: Matrix, s: Vector, t: Vector, two_terms: bool, pairs: Pairs, dtype: DTypeLike) -> None:
        self.rank, self.pairs, self.blocks = matrix.rank, pairs, _scaled_blocks(matrix, s, t, two_terms, dtype)

    def __call__(self, p: Vector, q: Vector) -> Array:
        """Write the product with p, and return ``p · q``."""
        rank, far = self.rank, Far(self.rank, p.columns, p.dtype, True)
        sums = [rank.sum(dense.column_sums, p, v) for _, v in self.pairs]

        def multiply(block: Block, p: Array, cross: Cross, q: Array, *us: Array) -> None:
            q[:] = 0
            cross(q)
            block.add_inside(p, q)
            for u, weights in zip(us, sums):
                dense.add_outer(q, u, weights)

        far.load_all(p)
        far.visit(multiply, self.blocks, p, q, *(u for u, _ in self.pairs))
        return _subtract(far, p, q)

    def transformed(self, blocked: bool) -> Transformed:
        """Return it with block-Jacobi, or else without its leaves if those are most of the nodes."""
        rank = self.rank
        if blocked:
            streamed = rank.links.is_streamed
            return BlockJacobi(
                rank, self, self.blocks, lambda p: Far(rank, p.columns, p.dtype, not streamed), self.pairs, streamed
            )
        slots = rank.sum(len, Partitioned(rank.halo.rows.__getitem__))
        if self.pairs or not rank.graph.has_many_leaves(slots):
            return Transformed(rank, self)
        return WithoutLeaves(self)


class WithoutLeaves(Transformed):
    """The Schur complement that is left when the *leaves* are eliminated.

    Those have no slot, and no two of them are linked. So their block is the identity, and each is exactly the sum of
    what it pulls. On a host graph, that leaves CG a third of the nodes and takes a third fewer iterations.
    """

    def __init__(self, whole: UnitDiagonal) -> None:
        self._rank, self._blocks, rank = whole.rank, whole.blocks, whole.rank

        def core(i: int, links: Any) -> list[Array]:
            """Return the rows that stay, and the places among those of the ones with slots."""
            stays, (rows, columns, _) = np.zeros(len(rank.span[i]), bool), ends_of(links.inner.keys)
            stays[rank.halo.rows[i]] = True
            stays[columns[~stays[rows]]] = True
            return [np.flatnonzero(stays).astype(np.uint32), (stays.cumsum(dtype=np.uint32) - 1)[rank.halo.rows[i]]]

        arrays = rank.keep_arrays("core", Partitioned(lambda i: core(i, rank.links[i])))
        self._rows, self._places = Partitioned(lambda i: arrays[i][0]), Partitioned(lambda i: arrays[i][1])
        super().__init__(rank.among(self._rows), whole)

    def _far(self, x: Vector) -> Far:
        return Far(self._rank, x.columns, x.dtype, False, self._places)

    def _pulled(self, far: Far, block: Block, span: range, rows: Array, p: Array) -> tuple[Array, Array]:
        """Return a vector that is zero at the leaves, and what each row pulls from it."""
        x, y = zero_rows(len(span), p.shape[1], p.dtype), zero_rows(len(span), p.shape[1], p.dtype)
        dense.put_rows(x, rows, p)
        far.pull(block.outer.pulled, y)
        block.add_inside(x, y)
        return x, y

    def forward(self, b: Vector) -> Vector:
        """Return the right-hand side of the rest, to which the leaves pass on theirs."""
        far, out = self._far(b), self.space.vector(b.columns, b.dtype, hot=True)

        def pass_on(i: int, block: Block, rows: Array, b: Array, out: Array) -> None:
            x, y = b.copy(), b.copy()
            dense.put_rows(x, rows, np.zeros_like(out))
            far.push(i, block.outer.pushed, x)
            block.add_inside(x, y)
            out[:] = dense.take_rows(y, rows)

        far.load_all(out)
        far.each(pass_on, self._blocks, self._rows, b, out, pulls=False)
        far.add_all_to(out)
        return out

    def backward(self, x: Vector, b: Vector) -> Vector:
        """Return the whole solution, in the place of b."""
        far = self._far(x)

        def fill_in(_: int, block: Block, span: range, rows: Array, x: Array, b: Array) -> None:
            b += self._pulled(far, block, span, rows, x)[1]
            dense.put_rows(b, rows, x)

        far.load_all(x)
        far.each(fill_in, self._blocks, self._rank.span, self._rows, x, b, pushes=False)
        return b

    def __call__(self, p: Vector, q: Vector) -> Array:
        """Write the product with p, and return ``p · q``."""
        rank, far = self._rank, self._far(p)

        def multiply(i: int, block: Block, span: range, rows: Array, p: Array, q: Array) -> None:
            again, x = self._pulled(far, block, span, rows, p)
            q[:] = dense.take_rows(x, rows)
            dense.put_rows(x, rows, p)  # the leaves push what they have pulled, and the rest their own
            far.push(i, block.outer.pushed, x)
            dense.put_rows(again, rows, q)
            dense.put_rows(x, rows, np.zeros_like(p))
            block.add_inside(x, again)
            q[:] = dense.take_rows(again, rows)

        far.load_all(p)
        far.each(multiply, self._blocks, rank.span, self._rows, p, q)
        return _subtract(far, p, q)
