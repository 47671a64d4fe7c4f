"""The top eigenvectors of a symmetric matrix with a spectrum in [−1, 1], by filtered subspace iteration.

Zhou, Saad, Tiago and Chelikowsky, "Self-consistent-field calculations using Chebyshev-filtered subspace
iteration", 2006. Almost all its work is products with blocks, and it needs few sums across ranks.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from distgssl.base.types import Array
from distgssl.kernels import dense
from distgssl.linalg.refine import not_converged
from distgssl.linalg.vectors import Product, Space, Vector

MOST_DEGREE = 60


def _filter(space: Space, product: Product, x: Vector, cut: float, top: float, degree: int) -> Vector:
    """Return ``T(A) x / T(top)`` for the Chebyshev polynomial T that is at most one on ``[−1, cut]``."""
    radius, centre = (cut + 1) / 2, (cut - 1) / 2
    older, q = space.vector(x.columns, x.dtype, hot=True), space.vector(x.columns, x.dtype, hot=True)
    first = shrink = radius / (top - centre)
    for j in range(degree):
        previous, shrink = shrink, 1 / (2 / first - shrink) if j else shrink
        factor = (2 if j else 1) * shrink / radius
        product(x, q)
        space.each(dense.recur, older, x, q, np.array([-shrink * previous, factor * (1 - centre), -factor]))
        x, older = older, x
    return x


def _rayleigh_ritz(space: Space, product: Product, basis: list[Vector]) -> tuple[Array, Array]:
    """Rotate the basis into orthonormal Ritz vectors. Returns their values, greatest first, and residuals."""
    images = [space.vector(x.columns, x.dtype) for x in basis]
    for x, image in zip(basis, images):
        product(x, image)
    count = len(basis)

    def stack(parts: Any) -> Array:
        return np.concatenate(parts, axis=1, dtype=np.float64)

    gram, form = space.sum(
        lambda *parts: [(x := stack(parts[:count])).T @ x, x.T @ stack(parts[count:])], *basis, *images
    )
    sizes = np.sqrt(np.diag(gram)).clip(1e-150)
    spread, axes = np.linalg.eigh(gram / np.outer(sizes, sizes))
    kept = spread > 1e3 * np.finfo(basis[0].dtype).eps ** 2 + 1e-14  # a small graph has too few dimensions
    whiten = axes[:, kept] / np.sqrt(spread[kept]) / sizes[:, None]
    gaps, turn = np.linalg.eigh(whiten.T @ (form + form.T) / 2 @ whiten)
    lacking = len(gram) - len(gaps)
    rotation, gaps = np.pad(whiten @ turn, ((0, 0), (0, lacking))), np.pad(gaps, (0, lacking), constant_values=4)

    def rotate(*parts: Array) -> Array:
        x = stack(parts[:count]) @ rotation
        residual = stack(parts[count:]) @ rotation - x * gaps
        for part, columns in zip(parts, np.hsplit(x, count)):
            part[:] = columns
        return np.einsum("ij,ij->j", residual, residual)

    return 1 - gaps, np.sqrt(space.sum(rotate, *basis, *images))


def top_eigenvectors(
    space: Space, product: Product, start: Callable[[], list[Vector]], count: int, tol: float, limit: int
) -> tuple[list[Vector], Array, int]:
    """Iterate, by a `product` that writes ``(I − A) x``, from a random basis until
    ``‖A x − λ x‖ ≤ tol`` for the top `count` Ritz pairs.

    Returns the basis, whose first columns are the eigenvectors, their eigenvalues, and the iterations.
    """
    with threadpool_limits(1, "blas"):  # the partitions already run on threads
        for s in space.loop("subspace", lambda: {"basis": start(), "iterations": 0}):
            values, residuals = _rayleigh_ritz(space, product, s.basis)
            worst = residuals[:count].max()
            space.progress("eigenvectors", worst, tol)
            if worst <= tol:
                return s.basis, values[:count], s.iterations
            if s.iterations >= limit:
                raise not_converged("the eigenvectors", worst, tol, s.iterations)
            cut = max(-0.9, min(values[-1], values[count - 1] - 1e-4))
            top = max(values[0] + residuals[0], cut + 1e-4)
            growth = np.arccosh(np.maximum(1 + 1e-9, 1 + 2 * (np.array([top, values[count - 1]]) - cut) / (cut + 1)))
            # No more than the last wanted vector needs, nor so much that the first swamps it in rounding.
            # The others hold only as much of the first as its own residual allows.
            swamp = (4 if s.basis[0].dtype == np.float32 else 10) - max(-10, np.log(residuals[0] + 1e-300))
            degree = min(swamp / growth[0], np.log(4 * worst / tol) / growth[1], MOST_DEGREE, limit - s.iterations)
            degree = max(1, int(np.ceil(degree)))
            for i in range(len(s.basis)):
                s.basis[i] = _filter(space, product, s.basis[i], cut, top, degree)
            s.iterations += degree
    raise AssertionError
