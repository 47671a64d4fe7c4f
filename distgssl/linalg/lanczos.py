"""The Lanczos process, run for each column on its own, and what follows from it.

Lanczos, "An iteration method for the solution of the eigenvalue problem of linear differential and integral
operators", 1950.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from distgssl.base.types import Array
from distgssl.kernels import dense
from distgssl.linalg.refine import not_converged
from distgssl.linalg.vectors import Loop, Operator, Space, Vector, ratio

MOST_STEPS = 1024


def lanczos(space: Space, operator: Operator, start: Vector, done: Callable[[Loop], bool], **extra: Any) -> Loop:
    """Take steps until `done`, which sees the state, with `extra`, after each.

    The state has the starting norms `size`, the lists `alpha` and `beta` of the tridiagonal matrix's entries,
    and the basis vector `v` that the last of them belong to. A column that exhausts its space turns to zeros.
    """

    def begin() -> dict[str, Any]:
        w = space.store(start, hot=True)
        size = np.sqrt(space.sum(dense.dot, w, w))
        return {"w": w, "v": space.vector(w.columns, hot=True), "size": size, "alpha": [], "beta": [], **extra}

    spare: Vector | None = None
    for s in space.loop("lanczos", begin):
        last = s.beta[-1] if s.beta else s.size
        space.each(dense.scale, s.w, s.w, dense.ONES, ratio(np.ones(1), last))
        spare = spare or space.vector(s.w.columns, hot=True)
        alpha = operator(s.w, spare)

        def orthogonalise(w: Array, v: Array, previous: Array, alpha: Array = alpha, last: Array = last) -> Array:
            dense.descend(w, previous, last)
            return dense.descend(w, v, alpha)

        beta = np.sqrt(space.sum(orthogonalise, spare, s.w, s.v))
        s.w, s.v, spare = spare, s.w, s.v
        s.alpha.append(alpha)
        s.beta.append(np.where(beta > 1e-9 * np.abs(s.alpha).max(axis=0), beta, 0.0))
        if done(s):
            return s
    raise AssertionError


def spectrum(state: Loop, column: int) -> tuple[Array, Array]:
    """Return the Gauss nodes and weights of a column, for a matrix that has no negative eigenvalues."""
    from scipy.linalg import eigh_tridiagonal

    alpha, beta = np.array(state.alpha)[:, column], np.array(state.beta)[:, column]
    steps = len(alpha) if beta.all() else int(np.argmin(beta)) + 1
    nodes, vectors = eigh_tridiagonal(alpha[:steps], beta[: steps - 1], lapack_driver="stev", check_finite=False)
    # A small power would turn the rounding in a zero eigenvalue into a large error.
    return np.where(nodes > 1e-13 * nodes[-1], nodes, 0), (vectors[0] * state.size[column]) ** 2


def power_forms(space: Space, operator: Operator, x: Vector, powers: Array, tol: float) -> Array:
    """Return ``x_jᵀ A^γ x_j`` for each column j and power γ, by Gauss quadrature.

    That is exact for whole powers after ``γ / 2 + 1`` steps. Otherwise a column stops when doubling its steps
    changes no value by more than `tol`, relatively.

    Golub and Meurant, "Matrices, Moments and Quadrature with Applications", 2010.
    """
    whole = bool((powers == np.round(powers)).all())
    first = int(powers.max()) // 2 + 1 if whole else 8

    def done(s: Loop) -> bool:
        steps = len(s.alpha)
        if steps < first or (not whole and steps & (steps - 1)):
            return False
        if s.forms is None:
            s.forms, s.open = np.zeros((len(s.size), len(powers))), np.ones(len(s.size), bool)
        for j in np.flatnonzero(s.open).tolist():
            nodes, weights = spectrum(s, j)
            forms = weights @ nodes[:, None] ** powers
            s.open[j] = not whole and bool((abs(forms - s.forms[j]) > tol * forms).any())
            s.forms[j] = forms
        return not s.open.any() or steps >= MOST_STEPS

    return lanczos(space, operator, x, done, forms=None, open=None).forms


def shifted_solutions(
    space: Space,
    operator: Operator,
    b: Vector,
    shifts: Array,
    rows_of: Callable[[Vector], Array],
    tol: float,
    limit: int,
) -> Array:
    """Return some rows of ``(A + σI)⁻¹ b`` for every shift σ, all from one sequence of products.

    The result has the axes shift, row and column. This is CG in its Lanczos form, whose basis no shift changes.
    """

    def done(s: Loop) -> bool:
        v = rows_of(s.v)
        if s.x is None:
            s.pivot, s.weight = (
                np.ones((2, len(shifts), 1, len(s.size))) * np.array([np.ones_like(s.size), s.size])[:, None, None]
            )
            s.x, s.p, coupling = np.zeros((len(shifts), *v.shape)), 0.0, 0.0
        else:
            coupling = s.beta[-2]
            s.weight = -coupling / s.pivot * s.weight
        s.p = v - coupling / s.pivot * s.p
        s.pivot = s.alpha[-1] + shifts[:, None, None] - coupling**2 / s.pivot
        s.x = s.x + s.weight / s.pivot * s.p
        relative = ratio(abs(s.beta[-1] * s.weight / s.pivot), s.size)
        s.weight = s.weight * (relative > tol)
        s.alpha, s.beta = s.alpha[-2:], s.beta[-2:]
        space.progress("choosing mu", relative.max(), tol)
        if relative.max() > tol and s.step + 1 >= limit:
            raise not_converged("choosing mu", relative.max(), tol, limit)
        return bool(relative.max() <= tol)

    return lanczos(space, operator, b, done, x=None).x
