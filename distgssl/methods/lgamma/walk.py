"""γ = 1: personalised PageRank, which is the undirected walk with α = 1 / (1 + μ)."""

from distgssl.linalg.refine import Solution
from distgssl.linalg.vectors import Vector
from distgssl.methods.lgamma.formula import STAGE, System
from distgssl.methods.lgamma.polynomial import PolynomialSolver
from distgssl.methods.theta import OneStep, Regularised


class WalkSolver(PolynomialSolver):
    """Solves with I − αΘ, where Θ = I − M. An isolated node keeps its own label."""

    def __init__(self, system: System, preconditioner: str | None) -> None:
        super().__init__(system)
        theta = OneStep(self.rank, system.inverse_root, extra=1.0 * (system.laplacian.degree == 0), matrix="links")
        self._walk = Regularised(theta, 1 / (1 + system.mu), preconditioner, system.tol, system.limit, stage=STAGE)
        self.report["preconditioner"] = self._walk.report["preconditioner"]

    def solve(self, y: Vector, guess: Vector | None) -> Solution:
        return self.system.f_of(self._walk.solve(y * self.system.inverse_root, self.system.x_of(guess)))
