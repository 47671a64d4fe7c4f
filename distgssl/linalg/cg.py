"""Conjugate gradients for several right-hand sides at once."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgssl.base.errors import ConvergenceError
from distgssl.kernels import dense
from distgssl.runtime.memory import Vector
from distgssl.runtime.rank import Rank

Array = NDArray[Any]
Operator = Callable[[Vector, Vector], Array]
"""Writes the product with its first argument to its second, and returns each column's inner product of the two."""
Watcher = Callable[[Array], None]


def ratio(top: Array, bottom: Array, active: Any = True) -> Array:
    """Divide, giving zero where a column is not active or the divisor is zero."""
    return np.divide(top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=active & (bottom != 0))


def conjugate_gradients(
    rank: Rank,
    operator: Operator,
    r: Vector,
    reduction: Array,
    limit: int,
    watch: Watcher,
    precondition: Operator | None = None,
) -> tuple[Vector, int]:
    """Solve ``A x = r`` for a positive definite A, using up `r`.

    Column j stops at ``‖r_j − A x_j‖ ≤ reduction_j ‖r_j‖`` and is then frozen, because iterating on an exact
    solution divides zero by zero. All stop after `limit` iterations. Returns x and the iterations taken.

    Hestenes and Stiefel, "Methods of conjugate gradients for solving linear systems", 1952.
    """

    def start() -> dict[str, Any]:
        squares = rank.sum(dense.dot, r, r)
        x, p = rank.vector(r.columns, r.dtype, hot=True), rank.map(lambda r: r, r, hot=True)
        inner = precondition(r, p) if precondition else squares
        return {"x": x, "r": r, "p": p, "squares": squares, "first": squares, "inner": inner}

    q = rank.vector(r.columns, r.dtype, hot=True)
    for s in rank.checkpoints.loop("cg", start):
        active = s.squares > reduction**2 * s.first
        if not active.any() or s.step >= limit:
            return s.x, s.step
        curvature = operator(s.p, q)
        if not (curvature[active] > 0).all():
            raise ConvergenceError(
                "the system is not positive definite in floating point; use a smaller --alpha or larger --mu"
            )
        step = ratio(s.inner, curvature, active)
        s.squares = rank.sum(dense.descend, s.r, q, step)
        more = precondition and (s.squares > reduction**2 * s.first).any()
        inner = precondition(s.r, q) if precondition and more else s.squares
        rank.each(dense.advance, s.x, s.p, q if more else s.r, step, ratio(inner, s.inner, active))
        s.inner = inner
        watch(np.sqrt(ratio(s.squares, s.first)))
    raise AssertionError
