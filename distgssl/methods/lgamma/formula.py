"""L^γ-PageRank: f = μ (L^γ D_γ⁻¹ + μI)⁻¹ y.

With M = D_γ^−½ L^γ D_γ^−½ that is the positive definite system (M + μI) x = μ D_γ^−½ y, and f = D_γ^½ x.
The normalised model has M = (D^−½ L D^−½)^γ, and D in the place of D_γ.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from distgssl.base.types import Array, Report
from distgssl.kernels import dense
from distgssl.linalg.chebyshev import Power
from distgssl.linalg.refine import Solution
from distgssl.linalg.vectors import Vector
from distgssl.methods.lgamma.degree import choose_power
from distgssl.methods.lgamma.laplacian import Laplacian
from distgssl.methods.seeds import Seeds

STAGE = "L^gamma-PageRank"
SLACK = 1000
"""The polynomial or the fractions may change the scores by this multiple of the solver's tolerance, relatively."""


@dataclass
class System:
    """(M + μI) x = μ D_γ^−½ y, and when it counts as solved."""

    laplacian: Laplacian
    gamma: float
    mu: float
    inverse_root: Vector
    """D_γ^−½."""
    shift: float
    """A typical entry of μD_γ."""
    seeds: Seeds
    tol: float
    limit: int

    @property
    def slack(self) -> float:
        """How far an approximation of L^γ may change the scores."""
        return float(np.clip(SLACK * self.tol, 1e-8, 1e-2))

    @property
    def reachable_tol(self) -> float:
        """The tolerance, or what rounding allows with this μ."""
        return max(self.tol, 1e-15 / self.mu)

    @cached_property
    def power(self) -> Power:
        """L^γ as a polynomial."""
        if self.gamma % 1:
            return choose_power(self.laplacian, self.seeds, self.gamma, self.shift, self.slack)
        return Power(self.gamma, self.laplacian.top, round(self.gamma))

    def product(self, x: Vector, out: Vector, mu: float | None = None, inverse_root: Vector | None = None) -> Array:
        """Write (M + μI) x, perhaps with another μ or D_γ^−½, and return its inner product with x."""
        laplacian, mu = self.laplacian, self.mu if mu is None else mu
        scale: Any = dense.ONES if laplacian.normalized else inverse_root or self.inverse_root
        scaled = x if laplacian.normalized else laplacian.spare(x.columns, 1)
        if scaled is not x:
            laplacian.rank.each(dense.scale, scaled, x, scale)
        laplacian.power(self.power, scaled, out)

        def finish(out: Array, x: Array, scale: Array) -> Array:
            dense.scale(dense.scale(out, out, scale), x, columns=mu, add=True)
            return dense.dot(x, out)

        return laplacian.rank.sum(finish, out, x, scale)

    def x_of(self, f: Vector | None) -> Vector | None:
        """Turn scores into the system's unknown, in place."""
        if f:
            self.laplacian.rank.each(dense.scale, f, f, self.inverse_root)
        return f

    def f_of(self, solution: Solution) -> Solution:
        """Turn a solution back into scores, in place."""
        for x in (solution.x, solution.residual):
            self.laplacian.rank.each(np.divide, x, self.inverse_root, x)
        return solution


class Solver:
    """One way to solve a system."""

    columns = 1 << 30
    """The most that it takes at once."""
    report: Report

    def passes(self, columns: int) -> float:
        """Predict its work for a batch."""
        raise NotImplementedError

    def solve(self, y: Vector, guess: Vector | None) -> Solution:
        """Return f. A residual above the tolerance means that it broke down."""
        raise NotImplementedError
