"""Any γ: conjugate gradients, with L^γ as a polynomial and perhaps another as the preconditioner."""

import numpy as np

from distgssl.base.types import Array
from distgssl.kernels import dense
from distgssl.linalg.cg import conjugate_gradients
from distgssl.linalg.refine import Solution, refine, unit_columns
from distgssl.linalg.vectors import Vector, Watcher
from distgssl.methods.lgamma.cost import fewest_passes
from distgssl.methods.lgamma.formula import STAGE, Solver, System


class PolynomialSolver(Solver):
    """Refines x with corrections from CG."""

    def __init__(self, system: System) -> None:
        self.system, self.rank, laplacian, power = system, system.laplacian.rank, system.laplacian, system.power
        typical = spread = 1.0  # D_γ's geometric mean, and its arithmetic mean over its harmonic one
        if not laplacian.normalized:
            means = self.rank.sum(lambda u: (np.log(u).sum(), (u**-2).sum(), (u**2).sum()), system.inverse_root)
            typical, spread = np.exp(-2 * means[0] / self.rank.nodes), means[1] * means[2] / self.rank.nodes**2
        self._passes, self.inverse = fewest_passes(
            laplacian, system.gamma, system.mu, power.degree, typical, spread, system.tol
        )
        self.report = {
            "form": "polynomial",
            "degree": power.degree,
            "preconditioner": "polynomial" if self.inverse else "jacobi",
        }
        if system.gamma % 1:
            self.report["interval"] = [power.low, power.top]
        if self.inverse:
            self.report["preconditioner_degree"] = self.inverse.repeats * (len(self.inverse.factor.coefficients) - 1)

    def passes(self, columns: int) -> float:
        return self._passes

    def _precondition(self, r: Vector, out: Vector) -> Array:
        """Write a polynomial's guess at (M + μI)⁻¹r, which is good if D_γ is about constant on smooth vectors."""
        assert self.inverse
        rank, laplacian = self.rank, self.system.laplacian
        root = dense.ONES if laplacian.normalized else 1 / self.system.inverse_root
        x, free = laplacian.spare(r.columns, 1), [laplacian.spare(r.columns), out]
        rank.each(dense.scale, x, r, root)
        for _ in range(self.inverse.repeats):
            product = self.inverse.factor.apply(laplacian.step, x, *free)
            x, free = product, [x, *(vector for vector in free if vector is not product)]
        rank.each(dense.scale, out, x, root)
        return rank.sum(dense.dot, r, out)

    def correction(self, b: Vector, reduction: Array, round: int, limit: int, watch: Watcher) -> tuple[Vector, int]:
        """Return about (M + μI)⁻¹b, and the iterations that it took."""
        m = self._precondition if self.inverse else None
        return conjugate_gradients(self.rank, self.system.product, b, reduction.clip(1e-13, 1), limit, watch, m)

    def times(self, x: Vector, out: Vector) -> None:
        """Write (M + μI)x."""
        self.system.product(x, out)

    def improve(self, x: Vector, r: Vector, reduction: Array, round: int, limit: int, watch: Watcher) -> int:
        """Add a correction."""
        b, sizes = unit_columns(self.rank, r, reduction, np.float64)
        correction, iterations = self.correction(b, reduction, round, limit, watch)
        self.rank.each(dense.scale, x, correction, dense.ONES, sizes, True)
        return iterations

    def solve(self, y: Vector, guess: Vector | None) -> Solution:
        system = self.system
        b = y * (system.mu * system.inverse_root)
        return system.f_of(refine(self.rank, self, b, system.reachable_tol, system.limit, STAGE, system.x_of(guess)))
