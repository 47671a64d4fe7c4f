"""Iterative refinement: cheap inner solves, checked against the true residual.

Wilkinson, "Rounding Errors in Algebraic Processes", 1963.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from distgssl.base.errors import ConvergenceError
from distgssl.base.types import Array
from distgssl.kernels import dense
from distgssl.linalg.vectors import Space, Vector, Watcher, ratio

MARGIN = 0.3
"""Inner solves aim this far below what is needed, since they measure the residual in their own way."""
STALLS = 3


class System(Protocol):
    """A positive definite matrix A, and an approximate way to solve with it."""

    def times(self, x: Vector, out: Vector) -> None:
        """Write ``A x`` in the precision of x."""

    def improve(self, x: Vector, r: Vector, reduction: Array, round: int, limit: int, watch: Watcher) -> int:
        """Add to x about ``A⁻¹ r``, in the columns whose `reduction` is below one. Returns the iterations."""


@dataclass
class Solution:
    """The solution of a system, with its residual."""

    x: Vector
    residual: Vector
    relative: float
    """The greatest relative residual of a column."""
    iterations: int


def not_converged(stage: str, residual: float, tol: float, iterations: int, stalled: bool = False) -> ConvergenceError:
    """Return the error for a solver that gave up."""
    advice = "rounding allows no better, so raise --tol" if stalled else "raise --max-iter or --tol"
    return ConvergenceError(
        f"{stage} did not converge: the residual is {residual:.2e} after {iterations} iterations, "
        f"and the tolerance {tol:g}; {advice}"
    )


def refine(
    space: Space,
    system: System,
    b: Vector,
    tol: float,
    limit: int,
    stage: str,
    guess: Vector | None = None,
    rough: bool = False,
) -> Solution:
    """Solve ``A x = b`` to ``‖b − A x‖ ≤ tol ‖b‖`` in every column, perhaps from a multiple of `guess`.

    A `rough` solve is one correction in single precision. It may fall short, and its caller judges the residual.
    """
    columns, dtype = b.columns, np.float32 if rough else np.float64
    r = space.vector(columns, dtype)

    def subtract(product: Array, b: Array, scale: Array | float = 1.0) -> Array:
        dense.scale(product, product, columns=-scale)
        dense.scale(product, b, add=True)
        return dense.dot(product, product)

    def start() -> dict[str, Any]:
        return {
            "x": guess or space.vector(columns, dtype),
            "iterations": 0,
            "stalls": 0,
            "last": np.full(columns, np.inf),
        }

    def load(r: Array, b: Array) -> Array:
        r[:] = b
        return dense.dot(r, r)

    sizes = np.sqrt(space.sum(load, r, b))
    for s in space.loop("refine", start):
        x, relative = s.x, np.sign(sizes)
        if s.step or guess:
            system.times(x, r)
            scale: Any = 1.0
            if not s.step:  # the multiple of the guess with the least error in A's norm
                scale = ratio(space.sum(dense.dot, x, b), space.sum(dense.dot, x, r))
                space.each(dense.scale, x, x, dense.ONES, scale)
            relative = ratio(np.sqrt(space.sum(subtract, r, b, scale)), sizes)
        open_ = ~(relative <= tol)
        if not open_.any() or (rough and s.step):
            return Solution(x, r, float(relative.max()), s.iterations)
        stalls = s.stalls + (open_ & ~(relative < 0.7 * s.last))
        if s.iterations >= limit or stalls.max() >= STALLS:
            raise not_converged(stage, relative.max(), tol, s.iterations, s.iterations < limit)

        def watch(reduced: Array, before: Array = relative) -> None:
            space.progress(stage, (reduced * before).max(), tol)

        reduction = np.where(open_, MARGIN * ratio(np.array(tol), relative), np.inf)
        s.iterations += system.improve(x, r, reduction, s.step, limit - s.iterations, watch)
        s.x, s.stalls, s.last = x, stalls, relative
    raise AssertionError


def unit_columns(
    space: Space, r: Vector, reduction: Array, dtype: Any, rows: Any = dense.ONES, hot: bool = True
) -> tuple[Vector, Array]:
    """Copy the open columns of ``rows * r`` for an inner solve, scaled to suit any precision. Returns the scales."""
    sizes = np.sqrt(space.sum(dense.dot, r, r)) * (reduction < 1)
    out = space.vector(r.columns, dtype, hot)
    space.each(dense.scale, out, r, rows, ratio(np.ones(1), sizes))
    return out, sizes
