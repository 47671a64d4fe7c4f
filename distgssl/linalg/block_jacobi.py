"""Block-Jacobi preconditioning, with one symmetric Gauss–Seidel sweep standing for each block's inverse."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from distgssl.base.types import Array
from distgssl.kernels import dense, symmetric
from distgssl.kernels.lanes import width
from distgssl.linalg.vectors import Partitioned, Space, Vector


@dataclass
class BlockJacobi:
    """``(I − L)⁻¹ A (I − L)⁻ᵀ`` for ``A = I − L − Lᵀ − E − Σ u vᵀ``, where L is inside the partitions and E is not.

    Its product visits each entry once, and so costs no more than one with A.

    References
    ----------
    Eisenstat, "Efficient implementation of a class of preconditioned conjugate gradient methods", 1981.
    """

    space: Space
    rows: Partitioned
    """Each partition's offsets, columns and values of L, and then of E."""
    gathered: Callable[[int, Any], Any]
    """Gives a vector of some columns and type whose ``exchange()`` fills the ``rows`` that E's columns index."""
    pairs: list[tuple[Vector, Vector]]

    def forward(self, b: Vector) -> None:
        """Carry a right-hand side into the preconditioned system: b ← (I − L)⁻¹ b."""
        self.space.each(lambda rows, b: symmetric.forward(*rows[:3], b, width(b)), self.rows, b)

    def backward(self, x: Vector) -> None:
        """Carry a solution out of it: x ← (I − L)⁻ᵀ x."""
        self.space.each(lambda rows, x: symmetric.backward(*rows[:3], x, width(x)), self.rows, x)

    def __call__(self, p: Vector, q: Vector) -> Array:
        """Write ``q = t + (I − L)⁻¹ (p − t − E t − Σ u vᵀt)`` for ``t = (I − L)⁻ᵀ p``, and return ``p · q``."""
        t = self.gathered(p.columns, p.dtype)

        def sweep_back(rows: Any, p: Array, t: Array, *vs: Array) -> list[Array]:
            t[:] = p
            symmetric.backward(*rows[:3], t, width(t))
            return [dense.column_sums(t, v) for v in vs]

        # Without pairs there is nothing to add up, and the processes need not wait for each other.
        each: Any = self.space.sum if self.pairs else self.space.each
        sums = each(sweep_back, self.rows, p, t, *(v for _, v in self.pairs))
        t.exchange()

        def sweep_on(rows: Any, own: Array, p: Array, q: Array, *us: Array) -> Array:
            dot = np.empty((1, q.shape[1]))
            if us:
                q[:] = p
            for j, u in enumerate(us):
                dense.add_outer(q, u, -sums[j])
            symmetric.finish_product(*rows, t.rows, own, q if us else p, p, q, dot, width(q))
            return dot[0]

        return self.space.sum(sweep_on, self.rows, t, p, q, *(u for u, _ in self.pairs))
