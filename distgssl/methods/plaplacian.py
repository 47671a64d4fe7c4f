"""Equation 18, argmin Ω_p(f) + μ‖f − y‖², for the teleporting walk, by iteratively reweighted least squares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgssl.base.errors import InputError
from distgssl.kernels import dense
from distgssl.linalg.cg import Operator, conjugate_gradients, ratio
from distgssl.linalg.refine import Solution, not_converged
from distgssl.methods.stationary import Teleport
from distgssl.methods.walks import TeleportingWalk
from distgssl.runtime.matrix import Matrix
from distgssl.runtime.memory import Parted, Vector
from distgssl.runtime.rank import Rank

Array = NDArray[Any]
EPSILON = 1e-12
"""Added to ‖∇f‖², so that a flat region has a finite weight when p < 2."""
REDUCTION, INNER_LIMIT = 0.1, 200
"""Reweighting gains less than a digit, so a more exact inner solve would be wasted."""
STAGE = "p-Laplacian"


class PLaplacian:
    """Solves equation 19, p Δ_p f + 2μ(f − y) = 0, with μ = 1/α − 1. Its unknown is g = f / √π."""

    teleports, signed = True, False

    def __init__(self, rank: Rank, how: Teleport, p: float, alpha: float, tol: float, limit: int) -> None:
        self.rank, self.walk, self.p, self.tol, self.limit = rank, TeleportingWalk(rank, how), p, tol, limit
        self.mu, self.own = 1 / alpha - 1, 0.0
        self.stationary: Vector | None = self.walk.pi
        self.density: Any = rank.map(np.sqrt, self.walk.pi)
        self.report = {"p": p, "alpha": alpha, "damping": how.damping, "stationary": self.walk.report}

    def _ahead(self, x: Vector) -> Vector:
        """Replace x by (A + c1ᵀ)x, which is Px but for jumps that land on their start."""
        rank, total = self.rank, self.rank.sum(dense.column_sums, x)
        rank.each(dense.add_outer, Matrix(rank, "out").times(x, left=self.walk.share, out=x), self.walk.jump, total)
        return x

    def _behind(self, x: Vector) -> Vector:
        """Do the same with the transpose."""
        rank, total = self.rank, self.rank.sum(dense.column_sums, x, self.walk.jump)
        rank.each(dense.add_outer, Matrix(rank, "in").times(x, right=self.walk.share, out=x), dense.ONES, total)
        return x

    def _weights(self, g: Vector, p: float) -> Vector:
        """Return pω/2 for ω = π (‖∇f‖² + ε)^(p/2 − 1), where ‖∇_v f‖² = π_v Σ_u P_vu (g_u − g_v)²."""
        rank, walk = self.rank, self.walk
        mean = rank.sum(dense.column_sums, g, walk.pi)

        def weight(pi: Array, jump: Array, g: Array, first: Array, second: Array) -> None:
            g = g - mean
            second += (dense.scale(np.empty_like(g), g, 1 + jump) - 2 * first) * g
            np.power(dense.scale(second, second.clip(0), pi) + EPSILON, p / 2 - 1, out=second)
            dense.scale(second, second, pi, p / 2)

        first = rank.map(lambda g: g - mean, g)  # differences are unchanged, and less is lost in the squares
        second = rank.map(np.square, first, hot=True)
        rank.each(weight, walk.pi, walk.jump, g, self._ahead(first), self._ahead(second))
        return second

    def _system(self, omega: Vector) -> tuple[Operator, Vector]:
        """Return the matrix for fixed weights between two factors that scale its diagonal to one, and that factor.

        With ω standing for pω/2 it is (ω + Pᵀω + 2μπ)g − ωPg − Pᵀ(ωg), in which P's diagonal cancels.
        """
        rank, walk, loops = self.rank, self.walk, Matrix(self.rank, "out").loops()
        own = rank.map(np.asarray, omega)
        scale, ahead, behind = (rank.vector(omega.columns, hot=True) for _ in range(3))

        def prepare(i: int, pi: Array, jump: Array, share: Array, omega: Array, own: Array, scale: Array) -> None:
            dense.add_outer(dense.scale(own, omega, 1 + jump, add=True), pi, np.full(own.shape[1], 2 * self.mu))
            dense.scale(scale, omega, -2 * (jump + (0 if loops is None else share * loops[i])))
            np.divide(1, np.sqrt(np.maximum(own + scale, 2 * self.mu * pi)), out=scale)
            own *= scale * scale
            omega *= scale

        def spread(x: Array, scale: Array, omega: Array, ahead: Array, behind: Array) -> None:
            np.multiply(x, scale, out=ahead)
            np.multiply(x, omega, out=behind)

        def combine(x: Array, own: Array, scale: Array, omega: Array, ahead: Array, behind: Array, out: Array) -> Array:
            np.multiply(own, x, out=out)
            out -= np.multiply(ahead, omega, out=ahead)
            out -= np.multiply(behind, scale, out=behind)
            return dense.dot(x, out)

        def operator(x: Vector, out: Vector) -> Array:
            rank.each(spread, x, scale, omega, ahead, behind)
            return rank.sum(combine, x, own, scale, omega, self._ahead(ahead), self._behind(behind), out)

        rank.each(prepare, rank.index, walk.pi, walk.jump, walk.share, omega, self._behind(own), scale)
        return operator, scale

    def solve(self, y: Parted, columns: int, guess: Vector | None = None) -> Solution:
        """Return f for each column of y, starting from `guess` or else from the solution for p = 2."""
        rank, root = self.rank, self.density
        sizes, r = np.sqrt(rank.sum(lambda y: dense.dot(y, y), y)), rank.vector(columns, hot=True)

        def start() -> dict[str, Any]:
            if guess is None:
                return {"g": rank.vector(columns), "count": 0}
            # The solution has y's component along √π, which fixes the scale of the guess.
            along = [rank.sum(dense.column_sums, f, root) for f in (y, guess)]
            return {"g": rank.map(lambda f, root: f * ratio(*along) / root, guess, root), "count": 0}

        def subtract(r: Array, y: Array, root: Array, scale: Array) -> Array:
            """Leave the scaled system's residual in r. Return the squares of the residual on the scale of y."""
            plain = dense.scale(y.copy(), r / scale, 1 / root, -0.5 / self.mu, add=True)
            np.multiply(dense.scale(r, plain, root, 2 * self.mu), scale, out=r)
            return dense.dot(plain, plain)

        for s in rank.checkpoints.loop("irls", start):
            p = self.p if s.step or guess else 2.0
            operator, scale = self._system(self._weights(s.g, p))
            operator(rank.map(np.divide, s.g, scale), r)
            relative = ratio(np.sqrt(rank.sum(subtract, r, y, root, scale)), sizes)
            rank.progress(STAGE, relative.max(), self.tol)
            if relative.max() <= self.tol:
                rank.each(dense.scale, s.g, s.g, root)
                self._refuse_collapse(s.g, sizes)
                # Stiff weights make a residual far larger than the error, so it says nothing about single nodes.
                return Solution(s.g, rank.vector(columns), float(relative.max()), s.count)
            if s.count >= self.limit:
                raise not_converged(f"the {STAGE}", relative.max(), self.tol, s.count)
            reduction = np.where(relative <= self.tol, 1, REDUCTION)
            x, count = conjugate_gradients(rank, operator, r, reduction, INNER_LIMIT, lambda _: None)
            rank.each(lambda g, x, scale: dense.scale(g, x * scale, columns=min(1, 2 / p), add=True), s.g, x, scale)
            s.count += max(1, count)
            del operator, scale, x
        raise AssertionError

    def _refuse_collapse(self, f: Vector, sizes: Array) -> None:
        rank = self.rank
        along = rank.sum(dense.column_sums, f, self.density)
        rest = rank.sum(lambda f, root: dense.dot(x := f - along * root, x), f, self.density)
        if ((np.sqrt(rest) < 1e-2 * abs(along)) & (sizes > 0)).any():
            raise InputError(
                f"with p = {self.p:g} and alpha = {1 / (1 + self.mu):g} the solution has collapsed to a "
                "multiple of √π, "
                "which tells no classes apart; lower --alpha or raise --p"
            )
