"""Equation 18, argmin Ω_p(f) + μ‖f − y‖², for the teleporting walk, by iteratively reweighted least squares."""

from typing import Any

import numpy as np

from distgssl.base.errors import InputError
from distgssl.base.types import Array
from distgssl.kernels import dense
from distgssl.linalg.cg import conjugate_gradients
from distgssl.linalg.refine import Solution, not_converged
from distgssl.linalg.vectors import Operator, Vector, ratio
from distgssl.methods.labelling import ScoringModel
from distgssl.methods.stationary import Teleport
from distgssl.methods.walks import TeleportingWalk
from distgssl.runtime.matrix import Matrix
from distgssl.runtime.rank import Rank

EPSILON = 1e-12
"""Added to ‖∇f‖², so that a flat region has a finite weight when p < 2."""
REDUCTION, INNER_LIMIT = 0.1, 200
"""Reweighting gains less than a digit, so a more exact inner solve would be wasted."""
STAGE = "p-Laplacian"


class Reweighted(ScoringModel):
    """Solves equation 19, p Δ_p f + 2μ(f − y) = 0, with μ = 1/α − 1. Its unknown is g = f / √π."""

    teleports = True

    def __init__(self, rank: Rank, how: Teleport, p: float, alpha: float, tol: float, limit: int, balance: str) -> None:
        self.balance, self.start = balance, how.start
        self.rank, self.walk, self.p, self.tol, self.limit = rank, TeleportingWalk(rank, how), p, tol, limit
        self.mu, self.state = 1 / alpha - 1, {"stationary": (self.walk.pi, 0)}
        self.density: Vector = rank.store(np.sqrt(self.walk.pi))
        self.report = {"p": p, "alpha": alpha, "damping": how.damping, "stationary": self.walk.report}

    def _ahead(self, x: Vector) -> Vector:
        """Replace x by (A + c1ᵀ)x, which is Px but for jumps that land on their start."""
        rank, total = self.rank, self.rank.sum(dense.column_sums, x)
        rank.each(dense.add_outer, Matrix(rank, "out").times(x, left=self.walk.follow, out=x), self.walk.jump, total)
        return x

    def _behind(self, x: Vector) -> Vector:
        """Do the same with the transpose."""
        rank, total = self.rank, self.rank.sum(dense.column_sums, x, self.walk.jump)
        rank.each(dense.add_outer, Matrix(rank, "in").times(x, right=self.walk.follow, out=x), dense.ONES, total)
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

        first = rank.store(g - mean)  # differences are unchanged, and less is lost in the squares
        second = rank.store(first**2, hot=True)
        rank.each(weight, walk.pi, walk.jump, g, self._ahead(first), self._ahead(second))
        return second

    def _system(self, omega: Vector) -> tuple[Operator, Vector]:
        """Return the matrix for fixed weights between two factors that scale its diagonal to one, and that factor.

        With ω standing for pω/2 it is (ω + Pᵀω + 2μπ)g − ωPg − Pᵀ(ωg), in which P's diagonal cancels.
        """
        rank, walk, loops = self.rank, self.walk, Matrix(self.rank, "out").loops()
        own = rank.store(omega)
        scale, ahead, behind = (rank.vector(omega.columns, hot=True) for _ in range(3))

        def prepare(i: int, pi: Array, jump: Array, follow: Array, omega: Array, own: Array, scale: Array) -> None:
            dense.add_outer(dense.scale(own, omega, 1 + jump, add=True), pi, np.full(own.shape[1], 2 * self.mu))
            dense.scale(scale, omega, -2 * (jump + (0 if loops is None else follow * loops[i])))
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

        rank.each(prepare, rank.index, walk.pi, walk.jump, walk.follow, omega, self._behind(own), scale)
        return operator, scale

    def solve(self, y: Vector, guess: Vector | None = None) -> Solution:
        """Return f for each column of y, starting from `guess` or else from the solution for p = 2."""
        rank, root, columns = self.rank, self.density, y.columns
        sizes, r = np.sqrt(rank.sum(lambda y: dense.dot(y, y), y)), rank.vector(columns, hot=True)

        def start() -> dict[str, Any]:
            if guess is None:
                return {"g": rank.vector(columns), "count": 0}
            # The solution has y's component along √π, which fixes the scale of the guess.
            along = [rank.sum(dense.column_sums, f, root) for f in (y, guess)]
            return {"g": rank.store(guess * ratio(*along) / root), "count": 0}

        def subtract(r: Array, y: Array, root: Array, scale: Array) -> Array:
            """Leave the scaled system's residual in r. Return the squares of the residual on the scale of y."""
            plain = dense.scale(y.copy(), r / scale, 1 / root, -0.5 / self.mu, add=True)
            np.multiply(dense.scale(r, plain, root, 2 * self.mu), scale, out=r)
            return dense.dot(plain, plain)

        for s in rank.loop("irls", start):
            p = self.p if s.step or guess else 2.0
            operator, scale = self._system(self._weights(s.g, p))
            operator(rank.store(s.g / scale), r)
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
