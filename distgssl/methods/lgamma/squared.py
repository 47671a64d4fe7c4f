"""γ = 2: (L² + μD_γ) z = b as an augmented system, whose cost hubs leave alone. CG mends what it leaves."""

from functools import cached_property

import numpy as np

from distgssl.base.types import Array
from distgssl.kernels import dense
from distgssl.linalg.augmented import SQUARE, Augmented
from distgssl.linalg.refine import MARGIN
from distgssl.linalg.vectors import Vector, Watcher, where
from distgssl.methods.lgamma.formula import System
from distgssl.methods.lgamma.fractions import DAMPING, labelled_components
from distgssl.methods.lgamma.polynomial import PolynomialSolver


class SquaredSolver(PolynomialSolver):
    """Takes its first correction from the augmented system, which doubles the columns."""

    def __init__(self, system: System) -> None:
        super().__init__(system)
        self.columns = max(1, self.rank.width // 2)

    @cached_property
    def _augmented(self) -> Augmented:
        laplacian, m = self.system.laplacian, self.rank.store(self.system.mu / self.system.inverse_root**2)
        pivot, group = laplacian.degree**2 + DAMPING * m, labelled_components(self.rank, self.system.seeds)[0]
        return Augmented(self.rank, laplacian.matrix.wide_laplacian(), laplacian.degree, SQUARE, m, pivot, group)

    def correction(self, b: Vector, reduction: Array, round: int, limit: int, watch: Watcher) -> tuple[Vector, int]:
        if round:
            return super().correction(b, reduction, round, limit, watch)
        rank, inverse_root, product = self.rank, self.system.inverse_root, self.rank.vector(b.columns)

        def residual(z: Vector) -> Array:
            self.times(rank.store(z / inverse_root), product)
            return np.sqrt(rank.sum(dense.descend, product, b, np.ones(b.columns)))

        z, iterations = self._augmented.solve(b / inverse_root, False, reduction / MARGIN * 0.9, residual, limit, watch)
        return rank.store(
            where(residual(z) < 1, z / inverse_root, 0)
        ), iterations  # after a breakdown, CG starts afresh
