"""Solving ``(L² + m) x = b`` through the larger system ``[[m, L], [L, −I]] [x; z] = [b; 0]``.

Squaring L squares its condition number, which hubs make large, and no diagonal preconditioner undoes that. The
larger system holds L itself. It is indefinite, so CG's iterates jump about; their mean, weighted by the inverse
squares of their residuals, does not.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgssl.kernels import augmented
from distgssl.linalg.cg import Watcher, ratio
from distgssl.runtime.matrix import Matrix
from distgssl.runtime.memory import Parted, Vector
from distgssl.runtime.rank import Rank

Array = NDArray[Any]
PATIENCE = 1000
"""Iterations without halving its residual after which a column is left to plain CG."""


def solve_squared(
    rank: Rank,
    matrix: Matrix,
    m: Parted,
    b: Vector,
    reduction: Array,
    measure: Callable[[Vector], Array],
    limit: int,
    watch: Watcher,
) -> tuple[Vector, int]:
    """Iterate until ``measure(x)``, each column's true relative residual, is below `reduction`, or a breakdown."""
    k, d = b.columns, matrix.row_sums()
    w, q = (0,) * k, rank.vector(2 * k, hot=True)

    def assemble(m: Array, p: Array, q: Array) -> Array:
        out = np.empty((1, k))
        augmented.assemble(m.ravel(), p, q, out, w)
        return out[0]

    def descend(d: Array, m: Array, r: Array, q: Array, step: Array) -> Array:
        out = np.empty((2, k))
        augmented.descend(d.ravel(), m.ravel(), r, q, step, out, w)
        return out

    def advance(d: Array, m: Array, *rest: Array) -> None:
        augmented.advance(d.ravel(), m.ravel(), *rest, w)

    def start() -> dict[str, Any]:
        r = rank.map(lambda b: np.hstack([b, np.zeros_like(b)]), b, hot=True)
        p, x, smooth = (rank.vector(columns, hot=True) for columns in (2 * k, k, k))
        inner, norm = rank.sum(descend, d, m, r, q, np.zeros(k))
        rank.each(advance, d, m, r, p, x, smooth, np.zeros((3, k)))
        state = {"r": r, "p": p, "x": x, "smooth": smooth, "inner": inner, "first": norm, "weight": np.ones(k)}
        return {
            **state,
            "active": (reduction < 1) & (norm > 0),
            "check": 100 * reduction,
            "mark": np.ones(k),
            "since": np.zeros(k),
        }

    for s in rank.checkpoints.loop("augmented", start):
        if not s.active.any() or s.step >= limit:
            return s.smooth, s.step
        curvature = rank.sum(assemble, m, s.p, matrix.laplacian(s.p, q))
        s.active &= abs(curvature) > 1e-14 * abs(s.inner)
        step = ratio(s.inner, curvature, s.active)
        inner, norm = rank.sum(descend, d, m, s.r, q, step)
        weight = ratio(s.first, np.maximum(norm, 1e-40 * s.first), s.active)
        s.weight = s.weight + weight
        factors = np.array([step, weight / s.weight, ratio(inner, s.inner, s.active)])
        rank.each(advance, d, m, s.r, s.p, s.x, s.smooth, factors)
        s.inner, estimate = inner, s.weight**-0.5
        if (due := s.active & (estimate <= s.check)).any():
            true = measure(s.smooth)
            s.active &= ~(due & (true <= reduction))
            s.check = np.where(due, estimate * np.clip(ratio(reduction, true, due), 0.05, 0.8), s.check)
        halved = estimate < s.mark / 2
        s.mark, s.since = np.where(halved, estimate, s.mark), np.where(halved, 0, s.since + 1)
        s.active &= (s.since < PATIENCE) & (estimate > 1e-15)
        watch(estimate * s.active)
    raise AssertionError
