"""Solving ``(r(L) + m) x = b``, for a square or a sum of fractions r, through a larger system that holds only L.

For the square that is ``[[m, L], [L, −I]] [x; z] = [b; 0]``, and each fraction adds one such layer z. A power of L
has that power of its condition number, which hubs make large and no diagonal preconditioner undoes. The larger
system is preconditioned node by node, so hubs cost nothing. Above γ = 1 it is indefinite, and CG's iterates jump
about; their mean, weighted by the inverse squares of their residuals, does not. That is the quasi-minimal residual
smoothing of Zhou and Walker, "Residual smoothing techniques for iterative methods", 1994.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from distgssl.base.types import Array
from distgssl.kernels import augmented
from distgssl.linalg.vectors import Partitioned, Product, Space, Vector, Watcher, lazily, ratio

SQUARE = np.array([[0.0, 0, 0, 0], [1, 0, -1, 0]])
"""The table of L², as `kernels.augmented` reads it."""
PATIENCE = 1000
"""Iterations without halving its residual after which a column is left to plain CG."""


def _add_up(parts: Sequence[Array], places: Array) -> Array:
    """Add the parts' rows, in order, to their places."""
    sums = np.zeros((places.max() + 1, *parts[0].shape[1:]))
    np.add.at(sums, places, np.concatenate(parts))
    return sums


class Augmented:
    """The system of a `table`. `pivot` stands for ``r(L) + m`` at each node.

    Each layer has a slow mode for each component, its constant vector. So the components that `group` numbers
    from 1 on also get the correction that suits their mean residual.
    """

    def __init__(
        self, space: Space, laplacian: Product, degree: Vector, table: Array, m: Vector, pivot: Vector, group: Vector
    ) -> None:
        self.space, self.laplacian, self.table, self.m = space, laplacian, table, m
        self._present = Partitioned(functools.cache(lambda i: np.unique(group[i])))
        here, self._places = np.unique(np.concatenate(space.answers(np.asarray, self._present)), return_inverse=True)
        self._everywhere = np.concatenate(space.gather(here))

        def describe(degree: Array, pivot: Array, m: Array, group: Array, present: Array) -> Array:
            return np.hstack([degree, 1 / pivot, 1 / m, np.searchsorted(present, group)])

        def weigh(nodes: Array, m: Array, present: Array) -> Array:
            places = nodes[:, 3].astype(np.intp)
            return np.column_stack([np.bincount(places, weights, len(present)) for weights in (None, m[:, 0])])

        self.nodes = space.store(lazily(describe, degree, pivot, m, group, self._present))
        weights = _add_up(space.answers(weigh, self.nodes, m, self._present), self._places)
        self._sizes, self._masses = self._by_group(space.gather(weights)).T[:, :, None, None]

    def _by_group(self, parts: Sequence[Array]) -> Array:
        """Add up what each process has for each group that is present in it."""
        sums = _add_up(parts, self._everywhere)
        sums[0] = 0
        return sums

    def times(self, p: Vector, q: Vector, columns: int) -> Array:
        """Write the product with p to q, and return their inner products."""

        def assemble(m: Array, p: Array, q: Array) -> Array:
            out = np.empty((1, columns))
            augmented.assemble(self.table, m.ravel(), p, q, out, (0,) * columns)
            return out[0]

        self.laplacian(p, q)
        return self.space.sum(assemble, self.m, p, q)

    def _descend(self, r: Vector, q: Vector, step: Array) -> tuple[Array, Array, Array]:
        """Move the residual. Returns its preconditioned square, its weighted square and the groups' corrections."""
        k, table = len(step), self.table

        def descend(nodes: Array, present: Array, r: Array, q: Array) -> tuple[Array, Array]:
            out = np.zeros((2 + len(present) * len(table), k))
            augmented.descend(table, nodes, r, q, step, out, (0,) * k)
            return out[:2], out[2:].reshape(-1, len(table), k)

        squares, parts = zip(*self.space.answers(descend, self.nodes, self._present, r, q))
        squares, parts = zip(*self.space.gather((np.add.accumulate(squares)[-1], _add_up(parts, self._places))))
        (inner, norm), sums = np.add.accumulate(squares)[-1], self._by_group(parts)
        # This solves the system in which L is zero. Sums run along one axis, so that no column affects another.
        flow, own = table[1:, 3:], table[1:, 2:3] + table[1:, 3:]
        top = ratio(sums[:, :1] + (flow / own * sums[:, 1:]).cumsum(axis=1)[:, -1:], self._masses)
        coarse = np.hstack([top, (ratio(sums[:, 1:], self._sizes) + flow * top) / own])
        return inner + (sums * coarse).reshape(-1, k).cumsum(axis=0)[-1], norm, coarse

    def solve(
        self, b: Vector, whole: bool, reduction: Array, measure: Callable[[Vector], Array], limit: int, watch: Watcher
    ) -> tuple[Vector, int]:
        """Iterate until ``measure(x)``, each column's true relative residual, is below `reduction`, or a breakdown.

        x has every layer if `whole`, and otherwise only the first.
        """
        space, k = self.space, len(reduction)

        def advance(coarse: Array, *vectors: Vector, factors: Array) -> None:
            own = Partitioned(lambda i: coarse[self._present[i]])
            space.each(augmented.advance, self.table, self.nodes, own, *vectors, factors, (0,) * k)

        def start() -> dict[str, Any]:
            r = space.store(lazily(np.pad, b, ((0, 0), (0, k * (len(self.table) - 1)))), hot=True)
            p = space.vector(r.columns, hot=True)
            x, smooth = (space.vector(r.columns if whole else k, hot=True) for _ in range(2))
            inner, norm, coarse = self._descend(r, p, np.zeros(k))
            advance(coarse, r, p, x, smooth, factors=np.zeros((3, k)))
            vectors = {"r": r, "p": p, "x": x, "smooth": smooth}
            # The layers' residuals overstate that of x, so a measure of x alone is due earlier.
            check = reduction * (1 if whole else 100)
            progress = {"weight": np.ones(k), "check": check, "mark": np.ones(k), "since": np.zeros(k)}
            return {**vectors, **progress, "inner": inner, "first": norm, "active": (reduction < 1) & (norm > 0)}

        q: Vector | None = None
        for s in space.loop("augmented", start):
            if not s.active.any() or s.step >= limit:
                return s.smooth, s.step
            q = q or space.vector(s.p.columns, hot=True)
            curvature = self.times(s.p, q, k)
            s.active &= abs(curvature) > 1e-14 * abs(s.inner)
            step = ratio(s.inner, curvature, s.active)
            inner, norm, coarse = self._descend(s.r, q, step)
            weight = ratio(s.first, np.maximum(norm, 1e-40 * s.first), s.active)
            s.weight = s.weight + weight
            factors = np.array([step, weight / s.weight, ratio(inner, s.inner, s.active)])
            advance(coarse, s.r, s.p, s.x, s.smooth, factors=factors)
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
