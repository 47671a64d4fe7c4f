"""Power iteration for a walk that restarts, with Gauss–Seidel sweeps and extrapolation.

The stationary distribution is proportional to the solution of ``x = b + M (share * x)``. Sweeps in single
precision find corrections to x, and plain power steps in double precision apply and check them.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgssl.kernels import dense, sweeps
from distgssl.linalg.refine import STALLS, not_converged
from distgssl.runtime.matrix import Matrix
from distgssl.runtime.memory import Parted, Vector
from distgssl.runtime.rank import Rank

Array = NDArray[Any]
DEPTH = 6
"""Sweeps between extrapolations."""
SINGLE_FLOOR = 1e-5
STAGE = "stationary distribution"


def _extrapolate(rank: Rank, x: Vector, history: Vector) -> None:
    """Replace x by the mixture of the last iterates whose change is least (reduced-rank extrapolation)."""
    gram = rank.sum(lambda history: dense.gram(history.reshape(DEPTH, -1)), history)
    sizes = np.sqrt(np.diag(gram))
    if sizes.min() > 0:
        mixture = np.linalg.solve(gram / np.outer(sizes, sizes) + 1e-11 * np.eye(DEPTH), 1 / sizes) / sizes
        back = (mixture - np.cumsum(mixture)) / mixture.sum()
        rank.each(lambda x, h: dense.add_combination(h.reshape(DEPTH, -1), back.astype(x.dtype), x.ravel()), x, history)


def _sweeps(
    rank: Rank, matrix: Matrix, share: Vector, b: Vector, goal: float, limit: int, watch: Any
) -> tuple[Vector, int]:
    """Sweep until the change in L1 is below `goal`, or rounding keeps it from falling."""
    blocks, history = matrix.arranged(b.dtype), rank.vector(DEPTH, b.dtype, hot=True)
    z, old, new = rank.flat(b.dtype), rank.shared(1, b.dtype), rank.shared(1, b.dtype, slot=1)

    def sweep(block: Any, own: Array, share: Array, b: Array, x: Array, history: Array, slot: int) -> float:
        return sweeps.sweep(
            *block, z, own.ravel(), share.ravel(), b.ravel(), x.ravel(), history.reshape(DEPTH, -1)[slot]
        )

    def start() -> dict[str, Any]:
        return {"x": rank.map(lambda b: b, b, hot=True), "count": 0, "last": np.inf, "setbacks": 0, "rest": 0}

    rank.each(np.copyto, new, 0)
    for s in rank.checkpoints.loop("sweeps", start):
        rank.each(np.multiply, s.x, share, old)
        for slot in range(DEPTH):
            if slot:
                rank.each(np.copyto, old, new)
            old.exchange()
            moved = rank.sum(sweep, blocks, new, share, b, s.x, history, slot)
            rank.passes += 1
            s.count += 1
            watch(moved)
            if moved <= goal or s.count >= limit:
                return s.x, s.count
        if not moved < s.last:
            if moved < 4 * np.finfo(b.dtype).eps * rank.sum(lambda x: float(abs(x).sum()), s.x):
                return s.x, s.count
            # Extrapolation minimises another norm, and can hinder. It rests, for longer each time that it does.
            s.setbacks, s.rest = s.setbacks + 1, s.setbacks
        if not s.rest:
            _extrapolate(rank, s.x, history)
        s.last, s.rest = moved, max(0, s.rest - 1)
    raise AssertionError


def restarted_walk(
    rank: Rank,
    matrix: Matrix,
    share: Vector,
    b: Parted,
    damping: float,
    tol: float,
    limit: int,
    guess: Vector | None = None,
) -> tuple[Vector, dict[str, Any]]:
    """Solve ``x = b + M (share * x)``, where b sums to one and no column of the product sums to over `damping`.

    Stops when ``x / Σx`` is certainly within `tol` of its limit in L1: for the walk G that sends the lost mass
    to b, that distance is at most ``‖Gx − x‖₁ / ((1 − damping) Σx)``, whatever the size of the graph.
    """
    # Weights, and so shares, may lie outside the range of single precision.
    extreme = rank.graph.weighted and rank.max(
        lambda share: ((share > 1e12) | ((share > 0) & (share < 1e-12))).any(), share
    )
    dtype = np.float64 if extreme or damping > 0.995 else np.float32
    low_share, stepped = rank.map(lambda share: share.astype(dtype), share, hot=True), rank.vector()
    start = lambda: {"x": guess or rank.vector(), "count": 0, "stalls": 0, "last": np.inf}  # noqa: E731
    for s in rank.checkpoints.loop("power", start):
        size, bound, mass = 1.0, np.inf, 1.0
        if s.step or guess:
            matrix.times(s.x, right=share, out=stepped)
        rank.each(np.add, stepped, b, stepped)
        if s.step or guess:
            # Nodes that pass nothing on are settled by this one step, so only the others have a residual.
            rank.each(lambda x, new, share: np.copyto(x, new, where=share == 0), s.x, stepped, share)
            mass, gained = rank.sum(lambda x, new: (x.sum(), (new - x).sum()), s.x, stepped)
            size, gap = rank.sum(
                lambda x, new, b: (abs(new - x).sum(), abs(new - x - gained * b).sum()), s.x, stepped, b
            )
            bound = (gap / (1 - damping) + 2 * size) / mass if mass > 0 else np.inf
        if bound <= tol:
            return stepped, {"iterations": s.count, "error_bound": float(bound)}
        stalls = s.stalls + (not bound < 0.7 * s.last and s.step > 0)
        if s.count >= limit or stalls >= STALLS:
            raise not_converged(f"the {STAGE}", min(bound, 2.0), tol, s.count, s.count < limit)
        residual = rank.map(lambda x, new: ((new - x) / size).astype(dtype), s.x, stepped, hot=True)
        bound = min(bound, 2 / (1 - damping))
        goal = max(0.7 * tol / bound, SINGLE_FLOOR if dtype == np.float32 else 1e-13)
        watch = lambda moved: rank.progress(STAGE, bound * moved, tol)  # noqa: E731
        correction, count = _sweeps(rank, matrix, low_share, residual, goal, limit - s.count, watch)
        rank.each(lambda x, e: np.maximum(x + np.float64(size) * e, 0, out=x), s.x, correction)
        del residual, correction
        s.count, s.stalls, s.last = s.count + count, stalls, bound
    raise AssertionError
