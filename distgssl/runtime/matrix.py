"""The graph's matrices, as products with partitioned vectors."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from distgssl.base.errors import InputError
from distgssl.base.types import Array
from distgssl.kernels import dense
from distgssl.kernels.lanes import width
from distgssl.kernels.links import by_direction, ends_of, merge_mutual
from distgssl.linalg.vectors import Partitioned, Product, Vector, beside, lazily
from distgssl.runtime.far import Block, Far, Terms
from distgssl.runtime.memory import StoredVector, zeros_like
from distgssl.runtime.rank import Rank
from distgssl.runtime.shard import PartitionLinks
from distgssl.store.links import Links

Scaling = Vector | None
"""A diagonal matrix, as a vector of one column. None is the identity."""


def diagonal_of(scaling: Scaling) -> Any:
    """Return a scaling as kernels take it."""
    return dense.ONES if scaling is None else scaling


def _scaled(x: Vector, scaling: Scaling) -> Vector:
    return x if scaling is None else lazily(lambda x, by: dense.scale(zeros_like(x), x, by), x, scaling)


def _directed(links: Links) -> Terms:
    """Return the terms of W: an edge carries its target's value to its source."""
    both = Links(np.empty_like(links.keys), None if links.weights is None else np.empty_like(links.weights))
    outward = by_direction(*links, both.keys, np.empty(0) if both.weights is None else both.weights)
    return Terms(both.part(0, outward), both.part(outward))


def _symmetric(links: PartitionLinks) -> Block:
    return Block(Terms(links.outer, links.outer), Terms(links.inner, links.inner), links.loops)


def _reweighted(block: Block, change: Callable[[Any], Any]) -> Block:
    def changed(terms: Terms) -> Terms:
        pulled = Links(terms.pulled.keys, change(terms.pulled.weights))
        return Terms(
            pulled, pulled if terms.pulled is terms.pushed else Links(terms.pushed.keys, change(terms.pushed.weights))
        )

    return Block(changed(block.outer), changed(block.inner), Links(block.loops.keys, change(block.loops.weights)))


class Matrix:
    """W (``out``), its transpose (``in``), or max(W, Wᵀ) with or without the self-loops (``both``, ``links``).

    ``either`` is like ``links``, but adds up the two edges of a mutual pair, and so needs no copy of the links.
    """

    def __init__(self, rank: Rank, name: str) -> None:
        if name not in ("out", "in", "both", "links", "either"):
            raise InputError(f"there is no matrix {name!r}: W is 'out', its transpose 'in', and their maximum 'both'")
        self.rank, self.is_symmetric = rank, name not in ("out", "in") or not rank.graph.directed
        self._has_loops = name not in ("links", "either") and any(part.self_loops for part in rank.graph.partitions)
        self._as_stored = name == "either" or not rank.graph.directed
        self.name = name if not self.is_symmetric or name == "either" else "both" if self._has_loops else "links"

    def _block(self, i: int) -> Block:
        links = self.rank.links[i]
        if not self.is_symmetric:
            return Block(_directed(links.outer), _directed(links.inner), links.loops)
        if not self._as_stored:
            links = PartitionLinks(
                links.outer.rewritten(merge_mutual), links.inner.rewritten(merge_mutual), links.loops
            )
        return _symmetric(links)

    @functools.cached_property
    def blocks(self) -> Partitioned:
        """Each partition's `Block`."""
        rank, name = self.rank, self.name
        made = Partitioned(self._block)
        if not self._as_stored:
            made = rank.keep_pieces("merged" if self.is_symmetric else "directed", made)

        def oriented(i: int) -> Block:
            outer, inner, loops = made[i]
            if name == "in":
                return Block(Terms(*outer[::-1]), Terms(*inner[::-1]), loops)
            return Block(outer, inner, loops if self._has_loops else loops.part(0, 0))

        return Partitioned(oriented)

    def _sums(self, name: str, change: Callable[[Any], Any]) -> Vector:
        def make() -> Vector:
            blocks, ones = self.blocks, lazily(lambda span: np.ones(len(span)), self.rank.span)
            out = self.rank.vector()
            self._multiply(Partitioned(lambda i: _reweighted(blocks[i], change)), ones, None, None, out, False)
            return out

        return self.rank.keep_vector(f"{self.name} {name if self.rank.graph.weighted else 'counts'}", make)

    def row_sums(self, power: int = 1) -> Vector:
        """Return the sum of each row's values, or of their squares."""
        return self._sums(f"sums {power}", lambda weights: weights if weights is None or power == 1 else weights**2)

    def row_counts(self) -> Vector:
        """Return the number of entries in each row."""
        return self._sums("counts", lambda _: None)

    def loops(self) -> Scaling:
        """Return the diagonal, unless it is zero."""

        def own(span: range, links: PartitionLinks) -> Array:
            out = np.zeros(len(span))
            out[ends_of(links.loops.keys)[0]] = 1 if links.loops.weights is None else links.loops.weights
            return out

        rank = self.rank
        return rank.keep_vector("loops", lambda: lazily(own, rank.span, rank.links)) if self._has_loops else None

    def _multiply(self, blocks: Partitioned, x: Vector, left: Scaling, right: Scaling, out: Vector, add: bool) -> None:
        far = Far(self.rank, x.columns, x.dtype, self.is_symmetric)

        def multiply(block: Block, x: Array, cross: Callable[[Array], None], left: Array, out: Array) -> None:
            cross(y := zeros_like(x))
            block.add_inside(x, y)
            dense.scale(out, y, left, add=add)

        far.load_all(x, diagonal_of(right))
        far.visit(multiply, blocks, _scaled(x, right), diagonal_of(left), out)
        far.add_all_to(out, diagonal_of(left))

    def times(
        self, x: Vector, left: Scaling = None, right: Scaling = None, out: Vector | None = None, add: bool = False
    ) -> Vector:
        """Return ``left * (M @ (right * x))``, in `out` or added to it. `out` may be `x`."""
        rank = self.rank
        if not isinstance(x, StoredVector) or x.dtype.kind != "f":
            x = lazily(np.ascontiguousarray, x, np.float32 if x.dtype == np.float32 else np.float64)
        out, most = out or rank.vector(x.columns, x.dtype), rank.allotment.slot_bytes // (2 * x.dtype.itemsize)
        if x.columns > most:
            product = beside(*(self.times(x.band(j, j + most), left, right) for j in range(0, x.columns, most)))
            rank.each(np.copyto, out, out + product if add else product)
        else:
            self._multiply(self.blocks, x, left, right, out, add)
        return out

    def laplacian(
        self,
        x: Vector,
        out: Vector,
        weights: Any = (1, 0, 0, 0),
        other: Vector | None = None,
        source: Vector | None = None,
        unit: Scaling = None,
        memory: Array | None = None,
    ) -> Vector:
        """Write ``a L x + b x + c other + d source`` to `out`, which may be any of them, for L = unit (D − M) unit.

        L is applied to differences, so that constants give exactly zero.
        """
        rank, factors = self.rank, np.array(weights, np.float64) * (-1, 1, 1, 1)
        far, units = Far(rank, x.columns, np.float64, True, memory=memory), diagonal_of(unit)

        def step(block: Block, scaled: Array, cross: Callable[[Array], None], unit: Array, *vectors: Array) -> None:
            cross(y := zeros_like(scaled))
            block.add_inside(scaled, y, differences=True)
            dense.combine(y, unit.ravel(), *vectors[:3], factors, vectors[3], width(y))

        far.load_all(x, units)
        far.visit(step, self.blocks, _scaled(x, unit), units, x, other or out, source or out, out, differences=True)
        far.add_all_to(out, units, factors[0])
        return out

    def wide_laplacian(self) -> Product:
        """Return what writes ``(D − M) x`` for any number of columns, in as many passes as memory makes that take."""
        rank = self.rank

        @functools.lru_cache(1)
        def room(columns: int) -> Array | None:
            return rank.borrow(2 * rank.halo.slots * columns) if 16 * columns > rank.allotment.slot_bytes else None

        def product(x: Vector, out: Vector) -> None:
            most = rank.allotment.slot_bytes // 16
            if (memory := room(x.columns)) is not None or x.columns <= most:
                self.laplacian(x, out, memory=memory)
                return
            part = rank.vector(most, hot=True)
            for band in np.arange(0, x.columns, most).clip(max=x.columns - most).tolist():
                self.laplacian(x.band(band, band + most), part)
                rank.each(lambda out, part: np.copyto(out[:, band : band + most], part), out, part)

        return product
