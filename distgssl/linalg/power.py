"""Power iteration for a walk that restarts, with Gauss–Seidel sweeps and extrapolation.

The stationary distribution is proportional to the solution of ``x = b + A x``. Sweeps in single
precision find corrections to x, and plain power steps in double precision apply and check them.

Arasu, Novak, Tomkins and Tomlin, "PageRank computation and the structure of the web", 2002; Brezinski and
Redivo-Zaglia, "The PageRank vector: properties, computation, approximation, and acceleration", 2006.
"""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from distgssl.base.types import Report
from distgssl.kernels import dense
from distgssl.linalg.refine import STALLS, not_converged
from distgssl.linalg.vectors import Partitioned, Space, Vector, lazily

DEPTH = 6
"""Sweeps between extrapolations."""
FASTEST = 0.5
"""The next sweep's change is not expected to fall below this share of the last's, however fast it has been falling."""
SINGLE_FLOOR = 1e-5
STAGE = "stationary distribution"


class Transitions(Protocol):
    """A matrix A with no negative entries, whose columns add up to less than one."""

    sinks: Vector
    """Says which of its columns are zero."""
    swept: Partitioned
    """The rows that sweeps visit, in their order. Only sinks may be missing."""
    space: Space
    """That of the vectors with just those rows."""
    fits_single: bool
    """Its entries are within the range of single precision."""

    def times(self, x: Vector, out: Vector) -> None:
        """Write ``A x``."""

    def sweeps(self, x: Vector, b: Vector) -> Iterator[Callable[[Partitioned], float]]:
        """Yield Gauss–Seidel sweeps ``x ← b + A x``. Each records its change where it is told, and returns its size."""


def _extrapolate(space: Space, x: Vector, history: Vector) -> None:
    """Replace x by the mixture of the last iterates whose change is least (reduced-rank extrapolation)."""
    gram = space.sum(lambda history: dense.gram(history.reshape(DEPTH, -1)), history)
    sizes = np.sqrt(np.diag(gram))
    if sizes.min() > 0:
        mixture = np.linalg.solve(gram / np.outer(sizes, sizes) + 1e-11 * np.eye(DEPTH), 1 / sizes) / sizes
        back = (mixture - np.cumsum(mixture)) / mixture.sum()
        space.each(
            lambda x, h: dense.add_combination(h.reshape(DEPTH, -1), back.astype(x.dtype), x.ravel()), x, history
        )


def _sweeps(a: Transitions, b: Vector, goal: float, limit: int, watch: Any) -> tuple[Vector, int]:
    """Sweep until the next change in L1 would be below `goal`, or rounding keeps it from falling."""
    space = a.space
    history = space.vector(DEPTH, b.dtype, hot=True)

    def start() -> dict[str, Any]:
        return {"x": space.store(b, hot=True), "count": 0, "last": np.inf, "setbacks": 0, "rest": 0}

    for s in space.loop("sweeps", start):
        moved = 0.0
        for slot, sweep in zip(range(DEPTH), a.sweeps(s.x, b)):
            before, moved = moved, sweep(Partitioned(lambda i: history[i].reshape(DEPTH, -1)[slot]))
            s.count += 1
            watch(moved)
            if moved * (max(FASTEST, moved / before) if moved < before else 1) <= goal or s.count >= limit:
                return s.x, s.count
        if not moved < s.last:
            if moved < 4 * np.finfo(b.dtype).eps * space.sum(lambda x: float(abs(x).sum()), s.x):
                return s.x, s.count
            # Extrapolation minimises another norm, and can hinder. It rests, for longer each time that it does.
            s.setbacks, s.rest = s.setbacks + 1, s.setbacks
        if not s.rest:
            _extrapolate(space, s.x, history)
        s.last, s.rest = moved, max(0, s.rest - 1)
    raise AssertionError


def restarted_walk(
    space: Space, a: Transitions, b: Vector, damping: float, tol: float, limit: int, guess: Vector | None = None
) -> tuple[Vector, Report]:
    """Solve ``x = b + A x``, where b sums to one and no column of A to more than `damping`.

    Stops when ``x / Σx`` is certainly within `tol` of its limit in L1: for the walk G that sends the lost mass
    to b, that distance is at most ``‖Gx − x‖₁ / ((1 − damping) Σx)``, whatever the size of the graph.
    """
    dtype, stepped = np.float32 if a.fits_single and damping <= 0.995 else np.float64, space.vector()
    start = lambda: {"x": guess or space.vector(), "count": 0, "stalls": 0, "last": np.inf}  # noqa: E731
    for s in space.loop("power", start):
        size, bound, mass = 1.0, np.inf, 1.0
        if s.step or guess:
            a.times(s.x, stepped)
        space.each(np.add, stepped, b, stepped)
        if s.step or guess:
            # Nodes that pass nothing on are settled by this one step, so only the others have a residual.
            space.each(lambda x, new, sinks: np.copyto(x, new, where=sinks), s.x, stepped, a.sinks)
            mass, gained = space.sum(lambda x, new: (x.sum(), (new - x).sum()), s.x, stepped)
            size, gap = space.sum(
                lambda x, new, b: (abs(new - x).sum(), abs(new - x - gained * b).sum()), s.x, stepped, b
            )
            bound = (gap / (1 - damping) + 2 * size) / mass if mass > 0 else np.inf
        if bound <= tol:
            return stepped, {"iterations": s.count, "error_bound": float(bound)}
        stalls = s.stalls + (not bound < 0.7 * s.last and s.step > 0)
        if s.count >= limit or stalls >= STALLS:
            raise not_converged(f"the {STAGE}", min(bound, 2.0), tol, s.count, s.count < limit)
        left = lazily(lambda new, x, rows: ((new - x).take(rows) / size).astype(dtype), stepped, s.x, a.swept)
        residual = a.space.store(left, hot=True)
        bound = min(bound, 2 / (1 - damping))
        goal = max(0.7 * tol / bound, SINGLE_FLOOR if dtype == np.float32 else 1e-13)
        watch = lambda moved: space.progress(STAGE, bound * moved, tol)  # noqa: E731
        correction, count = _sweeps(a, residual, goal, limit - s.count, watch)
        space.each(
            lambda x, e, rows: x.put(rows, np.maximum(x.take(rows) + np.float64(size) * e[:, 0], 0)),
            s.x,
            correction,
            a.swept,
        )
        del left, residual, correction
        s.count, s.stalls, s.last = s.count + count, stalls, bound
    raise AssertionError
