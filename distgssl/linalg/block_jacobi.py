"""Block-Jacobi preconditioning, with one symmetric Gauss–Seidel sweep standing for each block's inverse."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from distgssl.base.types import Array
from distgssl.kernels import dense
from distgssl.kernels.lanes import width
from distgssl.kernels.products import substitute
from distgssl.linalg.cg import Transformed
from distgssl.linalg.vectors import Partitioned, Vector

INDEX = Partitioned(lambda i: i)


class Coupling(Protocol):
    """One product with the entries that lie outside the diagonal blocks."""

    def load(self, i: int, x: Array) -> None:
        """Take a partition's rows of x."""

    def visit(self, function: Callable[..., object], blocks: Partitioned, x: Vector, *operands: Any) -> None:
        """Call ``function(block, x, cross, *operands)`` for each partition. ``cross(y)`` adds some of its terms."""

    def begin_split(self) -> None:
        """Begin a product that `send`, `exchange` and `receive` make, in the place of `load` and `visit`."""

    def send(self, i: int, block: Any, x: Array) -> None:
        """Take a partition's rows of x, and do what needs only those."""

    def exchange(self) -> None:
        """Do what comes between, once every partition has sent."""

    def receive(self, block: Any, y: Array) -> None:
        """Add the terms that ``cross`` would."""

    def add_to(self, i: int, y: Array) -> None:
        """Add the rest of them."""


def _solve(block: Any, transposed: bool, x: Array) -> None:
    substitute(*block.inner.pulled, transposed, x, width(x))


@dataclass
class BlockJacobi(Transformed):
    """``(I − L)⁻¹ A (I − L)⁻ᵀ`` for ``A = I − L − Lᵀ − E − Σ u vᵀ``, where L is inside the partitions and E is not.

    Its product visits each entry once, and so costs no more than one with A.

    References
    ----------
    Eisenstat, "Efficient implementation of a class of preconditioned conjugate gradient methods", 1981.
    """

    blocks: Partitioned
    """Each has L as the keys and values ``inner.pulled``."""
    coupling: Callable[[Vector], Coupling]
    """Gives E, for vectors like this one."""
    pairs: list[tuple[Vector, Vector]]
    streamed: bool = False
    """Getting a block is dear, so a product takes two passes and not three. No bit of it changes."""
    _t: Vector | None = None

    def forward(self, b: Vector) -> Vector:
        """Carry a right-hand side into the preconditioned system: b ← (I − L)⁻¹ b."""
        self.space.each(_solve, self.blocks, False, b)
        self._t = self.space.vector(b.columns, b.dtype, hot=True)
        return b

    def backward(self, x: Vector, b: Vector) -> Vector:
        """Carry a solution out of it: x ← (I − L)⁻ᵀ x."""
        self.space.each(_solve, self.blocks, True, x)
        self._t = None
        return x

    def __call__(self, p: Vector, q: Vector) -> Array:
        """Write ``q = t − (I − L)⁻¹ (t − p + E t + Σ u vᵀt)`` for ``t = (I − L)⁻ᵀ p``, and return ``p · q``."""
        outside = self.coupling(p)

        def sweep_back(i: int, block: Any, p: Array, t: Array, *vs: Array) -> list[Array]:
            t[:] = p
            _solve(block, True, t)
            if self.streamed:
                outside.send(i, block, t)
            else:
                outside.load(i, t)
            return [dense.column_sums(t, v) for v in vs]

        def couple(_: Any, t: Array, cross: Callable[[Array], None], p: Array, q: Array) -> None:
            np.subtract(t, p, out=q)
            cross(q)

        def sweep_on(i: int, block: Any, t: Array, p: Array, q: Array, *us: Array) -> Array:
            if self.streamed:
                couple(block, t, partial(outside.receive, block), p, q)
            outside.add_to(i, q)
            for j, u in enumerate(us):
                dense.add_outer(q, u, sums[j])
            _solve(block, False, q)
            return dense.subtract_from(t, q, p)

        assert self._t
        # Without pairs there is nothing to add up, and the processes need not wait for each other.
        each: Any = self.space.sum if self.pairs else self.space.each
        if self.streamed:
            outside.begin_split()
        sums = each(sweep_back, INDEX, self.blocks, p, self._t, *(v for _, v in self.pairs))
        if self.streamed:
            outside.exchange()
        else:
            outside.visit(couple, self.blocks, self._t, p, q)
        return self.space.sum(sweep_on, INDEX, self.blocks, self._t, p, q, *(u for u, _ in self.pairs))
