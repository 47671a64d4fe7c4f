"""Equation 18, argmin Ω_p(f) + μ‖f − y‖², for the teleporting walk, by iteratively reweighted least squares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgssl.base.errors import InputError
from distgssl.kernels import dense
from distgssl.linalg.cg import conjugate_gradients, ratio
from distgssl.linalg.refine import Solution, not_converged
from distgssl.methods.stationary import Teleport
from distgssl.methods.walks import TeleportingWalk
from distgssl.runtime.matrix import Matrix
from distgssl.runtime.memory import Parted, Vector
from distgssl.runtime.rank import Rank

Array = NDArray[Any]
EPSILON = 1e-12
"""Added to ‖∇f‖², so that a flat region has a finite weight when p < 2."""
INNER_LIMIT = 200
STAGE = "p-Laplacian"


class PLaplacian:
    """Solves equation 19, p Δ_p f + 2μ(f − y) = 0, with μ = 1/α − 1. Its unknown is g = f / √π."""

    teleports, signed = True, False

    def __init__(self, rank: Rank, how: Teleport, p: float, alpha: float, tol: float, limit: int) -> None:
        self.rank, self.walk, self.p, self.tol, self.limit = rank, TeleportingWalk(rank, how), p, tol, limit
        self.mu, self.own = 1 / alpha - 1, 0.0
        self.stationary: Vector | None = self.walk.pi
        self.density: Parted | None = rank.map(np.sqrt, self.walk.pi)
        self.report = {"p": p, "alpha": alpha, "damping": how.damping, "stationary": self.walk.report}

    def _weights(self, g: Vector) -> Vector:
        """Return ω = π (‖∇f‖² + ε)^(p/2 − 1), where ‖∇_v f‖² = π_v Σ_u P_vu (g_u − g_v)²."""
        rank, walk = self.rank, self.walk
        mean = rank.sum(dense.column_sums, g, walk.pi)
        g = rank.map(lambda g: g - mean, g)  # differences are unchanged, and less is lost in the squares

        def weight(pi: Array, g: Array, first: Array, second: Array) -> Array:
            return pi * ((pi * (second - 2 * g * first + g * g)).clip(0) + EPSILON) ** (self.p / 2 - 1)

        return rank.map(weight, walk.pi, g, walk.forward(g), walk.forward(rank.map(np.square, g)))

    def _times(self, omega: Vector, both: Vector, p: float, g: Vector) -> Vector:
        """Return √π (p Δ_ω f + 2μf), where 2√π Δ_ω f = (ω + Pᵀω) g − ω Pg − Pᵀ(ωg)."""
        rank, walk = self.rank, self.walk

        def combine(pi: Array, omega: Array, both: Array, g: Array, ahead: Array, behind: Array) -> Array:
            return p / 2 * (both * g - omega * ahead - behind) + 2 * self.mu * pi * g

        return rank.map(
            combine, walk.pi, omega, both, g, walk.forward(g), walk.backward(rank.map(np.multiply, omega, g))
        )

    def _correction(self, omega: Vector, both: Vector, p: float, r: Vector, reduction: Array) -> tuple[Vector, int]:
        """Solve for the weights as they are, by CG with the diagonal scaled to one."""
        rank, walk, loops = self.rank, self.walk, Matrix(self.rank, "out").loops()

        def unit(i: int, pi: Array, omega: Array, both: Array, share: Array) -> Array:
            own = 0 if loops is None else 2 * omega * share * loops[i]
            return (p / 2 * (both - own).clip(0) + 2 * self.mu * pi) ** -0.5

        scale = rank.map(unit, rank.index, walk.pi, omega, both, walk.share)

        def operator(x: Vector, out: Vector) -> Array:
            rank.each(np.multiply, self._times(omega, both, p, rank.map(np.multiply, x, scale)), scale, out)
            return rank.sum(dense.dot, x, out)

        b = rank.map(np.multiply, r, scale, hot=True)
        x, count = conjugate_gradients(rank, operator, b, reduction, INNER_LIMIT, lambda _: None)
        return rank.map(np.multiply, x, scale), count

    def solve(self, y: Parted, columns: int, guess: Vector | None = None) -> Solution:
        """Return f for each column of y, starting from `guess` or else from the solution for p = 2."""
        rank, pi = self.rank, self.walk.pi
        sizes = np.sqrt(rank.sum(lambda y: dense.dot(y, y), y))

        def start() -> dict[str, Any]:
            if guess is None:
                return {"g": rank.vector(columns), "count": 0}
            # The solution has y's component along √π, which fixes the scale of the guess.
            along = [rank.sum(lambda f, pi: dense.column_sums(f, np.sqrt(pi)), f, pi) for f in (y, guess)]
            return {"g": rank.map(lambda f, pi: f * ratio(*along) / np.sqrt(pi), guess, pi), "count": 0}

        for s in rank.checkpoints.loop("irls", start):
            p = self.p if s.step or guess else 2.0
            omega = self._weights(s.g) if s.step or guess else rank.map(lambda pi: np.repeat(pi, columns, axis=1), pi)
            both = rank.map(np.add, omega, self.walk.backward(omega))
            r = rank.map(
                lambda y, pi, product: 2 * self.mu * np.sqrt(pi) * y - product, y, pi, self._times(omega, both, p, s.g)
            )
            residual = rank.map(lambda r, pi: r / (2 * self.mu * np.sqrt(pi)), r, pi)
            relative = ratio(np.sqrt(rank.sum(dense.dot, residual, residual)), sizes)
            rank.progress(STAGE, relative.max(), self.tol)
            if relative.max() <= self.tol:
                f = rank.map(lambda g, pi: g * np.sqrt(pi), s.g, pi)
                self._refuse_collapse(f, sizes)
                # Stiff weights make a residual far larger than the error, so it says nothing about single nodes.
                return Solution(f, rank.vector(columns), float(relative.max()), s.count)
            if s.count >= self.limit:
                raise not_converged(f"the {STAGE}", relative.max(), self.tol, s.count)
            correction, count = self._correction(omega, both, p, r, np.where(relative <= self.tol, 1, 1e-2))
            rank.each(dense.scale, s.g, correction, dense.ONES, min(1, 2 / p), True)
            s.count += max(1, count)
        raise AssertionError

    def _refuse_collapse(self, f: Vector, sizes: Array) -> None:
        rank = self.rank
        along = rank.sum(lambda f, pi: dense.column_sums(f, np.sqrt(pi)), f, self.walk.pi)
        rest = rank.sum(lambda f, pi: dense.dot(x := f - along * np.sqrt(pi), x), f, self.walk.pi)
        if ((np.sqrt(rest) < 1e-2 * abs(along)) & (sizes > 0)).any():
            raise InputError(
                f"with p = {self.p:g} and alpha = {1 / (1 + self.mu):g} the solution has collapsed to a "
                "multiple of √π, "
                "which tells no classes apart; lower --alpha or raise --p"
            )
