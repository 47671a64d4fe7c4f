"""Conjugate gradients for several right-hand sides at once."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from distgssl.base.errors import ConvergenceError
from distgssl.base.types import Array
from distgssl.kernels import dense
from distgssl.linalg.vectors import Operator, Space, Vector, Watcher, ratio


@dataclass
class Transformed:
    """A system in the form in which CG solves it. As it is, that is the system itself."""

    space: Space
    """That of the transformed vectors."""
    original: Operator

    def forward(self, b: Vector) -> Vector:
        """Return the transformed right-hand side, perhaps in the place of b."""
        return b

    def __call__(self, p: Vector, q: Vector) -> Array:
        """Write the transformed product with p, and return ``p · q``."""
        return self.original(p, q)

    def backward(self, x: Vector, b: Vector) -> Vector:
        """Return the solution that a transformed one stands for."""
        return x


def conjugate_gradients(
    space: Space, a: Operator, r: Vector, reduction: Array, limit: int, watch: Watcher, m: Operator | None = None
) -> tuple[Vector, int]:
    """Solve ``A x = r`` for a positive definite A, using up `r`, with the preconditioner M ≈ A⁻¹.

    Column j stops at ``‖r_j − A x_j‖ ≤ reduction_j ‖r_j‖`` and is then frozen, because iterating on an exact
    solution divides zero by zero. All stop after `limit` iterations. Returns x and the iterations taken.

    References
    ----------
    Hestenes and Stiefel, "Methods of conjugate gradients for solving linear systems", 1952.
    """

    def start() -> dict[str, Any]:
        rr = space.sum(dense.dot, r, r)
        x, p = space.vector(r.columns, r.dtype, hot=True), space.store(r, hot=True)
        return {"x": x, "r": r, "p": p, "rr": rr, "rr_0": rr, "rz": m(r, p) if m else rr}

    q = space.vector(r.columns, r.dtype, hot=True)
    for s in space.loop("cg", start):
        active = s.rr > reduction**2 * s.rr_0
        if not active.any() or s.step >= limit:
            return s.x, s.step
        pq = a(s.p, q)  # q = A p
        if not (pq[active] > 0).all():
            raise ConvergenceError("the system is not positive definite in floating point; lower --alpha or raise --mu")
        alpha = ratio(s.rz, pq, active)
        s.rr = space.sum(dense.descend, s.r, q, alpha)  # r −= α q
        z, rz = s.r, s.rr
        if m and (s.rr > reduction**2 * s.rr_0).any():
            z, rz = q, m(s.r, q)  # z = M r
        beta, s.rz = ratio(rz, s.rz, active), rz
        space.each(dense.advance, s.x, s.p, z, alpha, beta)  # x += α p, and p = z + β p
        watch(np.sqrt(ratio(s.rr, s.rr_0)))
    raise AssertionError
