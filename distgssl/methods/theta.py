"""Operators Θ, and the regularised solution f = (1 − α)(I − αΘ)⁻¹y of Theorem 3.3."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from distgssl.base.types import Array, Report
from distgssl.kernels import dense
from distgssl.linalg.cg import Transformed, conjugate_gradients
from distgssl.linalg.refine import Solution, refine, unit_columns
from distgssl.linalg.vectors import Product, Vector, Watcher
from distgssl.methods import settling
from distgssl.methods.decision import Leaders
from distgssl.methods.labelling import ScoringModel, add_to_seeds, warm_guess
from distgssl.methods.precision import SINGLE_ALPHA
from distgssl.methods.seeds import Seeds, one_hot
from distgssl.runtime.matrix import Matrix, Scaling, diagonal_of
from distgssl.runtime.prepared import Pairs, UnitDiagonal
from distgssl.runtime.rank import Rank
from distgssl.runtime.warm import WarmStart

SINGLE_FLOOR = 3e-6
"""The reduction past which CG in single precision no longer lowers the true residual."""


class Theta:
    """A symmetric operator with eigenvalues in [−1, 1]. A subclass needs only `times`.

    Attributes
    ----------
    root : vector or None
        An eigenvector for the eigenvalue one, such as √π.
    report : dict
        How it was made.
    """

    root: Vector | None = None
    pairs: list[tuple[Vector, Vector]]

    def __init__(self, rank: Rank) -> None:
        self.rank, self.pairs = rank, []
        self.report: Report = {}
        self.stationary: Vector | None = None

    def times(self, x: Vector, out: Vector) -> None:
        """Write Θx to `out`, which is not x."""
        raise NotImplementedError

    def prepare(self, alpha: float, blocked: bool, dtype: DTypeLike) -> tuple[Transformed, Scaling]:
        """Return diag(scale) (I − αΘ) diag(scale), laid out for many products, and that scale."""

        def finish(q: Array, p: Array) -> Array:
            dense.recur(q, p, p, (-alpha, 1, 0))
            return dense.dot(p, q)

        def operator(p: Vector, q: Vector) -> Array:
            self.times(p, q)
            return self.rank.sum(finish, q, p)

        return Transformed(self.rank, operator), None


class OneStep(Theta):
    """``diag(s) W diag(t) + diag(t) Wᵀ diag(s) + diag(extra) + Σ u vᵀ``, over the `pairs` (u, v).

    Without `t`, the first two terms are the one ``diag(s) M diag(s)``, for the symmetric `matrix` M.
    """

    def __init__(self, rank: Rank, s: Vector, t: Scaling = None, extra: Scaling = None, matrix: str = "both") -> None:
        super().__init__(rank)
        self.s, self.t, self.extra = s, s if t is None else t, extra
        self.matrix = Matrix(rank, matrix if t is None else "out")
        self.transposed = None if t is None else Matrix(rank, "in")

    def times(self, x: Vector, out: Vector) -> None:
        """Write Θx to `out`, which is not x."""
        self.matrix.times(x, self.s, self.t, out)
        if self.transposed:
            self.transposed.times(x, self.t, self.s, out, add=True)
        if self.extra is not None:
            self.rank.each(dense.scale, out, x, self.extra, 1.0, True)
        for u, v in self.pairs:
            self.rank.each(dense.add_outer, out, u, self.rank.sum(dense.column_sums, x, v))

    def _diagonal(self) -> Scaling:
        """Return the diagonal, the pairs aside, unless it is zero."""
        loops, extra, terms = self.matrix.loops(), self.extra, 2 if self.transposed else 1
        if loops is None:
            return extra
        return terms * self.s * loops * self.t + (0 if extra is None else extra)

    def _unit_diagonal(self, s: Vector, t: Vector, pairs: Pairs, dtype: DTypeLike) -> UnitDiagonal:
        return UnitDiagonal(self.matrix, s, t, self.transposed is not None, pairs, dtype)

    def complement(self, dtype: DTypeLike) -> Product:
        """Return the Laplacian Δ = I − Θ of equation 16, laid out for many products."""
        off_diagonal = self._unit_diagonal(self.s, self.t, self.pairs, dtype)
        diagonal = self._diagonal()
        diagonal = diagonal and self.rank.store(diagonal)

        def product(x: Vector, out: Vector) -> None:
            off_diagonal(x, out)
            if diagonal:
                self.rank.each(dense.scale, out, x, diagonal, -1.0, True)

        return product

    def prepare(self, alpha: float, blocked: bool, dtype: DTypeLike) -> tuple[Transformed, Scaling]:
        """Scale I − αΘ to a unit diagonal, which is point Jacobi, and hold it as one matrix."""
        rank, diagonal = self.rank, self._diagonal()
        scale = diagonal and rank.store((1 - alpha * diagonal) ** -0.5)

        def scaled(vector: Vector) -> Vector:
            return np.sqrt(alpha) * (vector if scale is None else vector * scale)

        pairs = [(rank.store(scaled(u)), rank.store(scaled(v))) for u, v in self.pairs]
        return self._unit_diagonal(scaled(self.s), scaled(self.t), pairs, dtype).transformed(blocked), scale


@dataclass
class Regularised(ScoringModel):
    """Solves (I − αΘ) f = (1 − α) y, for any labels. Equation 2's weight is μ = 1/α − 1."""

    theta: Theta
    alpha: float
    preconditioner: str | None
    """By default block-Jacobi, where Θ is one matrix and the partitions hold most of its entries."""
    tol: float
    limit: int
    balance: str = "none"
    start: WarmStart | None = None
    settles: bool = False
    stage: str = "classifying"

    def __post_init__(self) -> None:
        self.rank = self.theta.rank
        self.own, self.teleports = 1 - self.alpha, bool(self.theta.pairs)
        self.density, self.state = self.theta.root, {}
        if self.theta.stationary:
            self.state["stationary"] = self.theta.stationary, 0
        self._dtype = np.float32 if self.alpha <= SINGLE_ALPHA else np.float64
        wanted = self.rank.graph.in_block > 0.5 if self.preconditioner is None else self.preconditioner != "jacobi"
        self._blocked = wanted and isinstance(self.theta, OneStep)
        self.report = {
            **self.theta.report,
            "alpha": self.alpha,
            "preconditioner": "block-jacobi" if self._blocked else "jacobi",
        }

    @cached_property
    def _prepared(self) -> tuple[Transformed, Scaling]:
        return self.theta.prepare(self.alpha, self._blocked, self._dtype)

    def release(self) -> None:
        """Let go of the matrix that it has laid out."""
        vars(self).pop("_prepared", None)

    def times(self, x: Vector, out: Vector) -> None:
        """Write (I − αΘ)x."""
        if x.dtype == self._dtype == np.float32 and self._prepared[1] is None:
            self._prepared[0].original(x, out)
            return
        self.theta.times(x, out)
        self.rank.each(dense.recur, out, x, x, (-self.alpha, 1, 0))

    def improve(self, x: Vector, r: Vector, reduction: Array, round: int, limit: int, watch: Watcher) -> int:
        """Add a correction from preconditioned CG."""
        rank, (operator, scale) = self.rank, self._prepared
        b, sizes = unit_columns(rank, r, reduction, self._dtype, diagonal_of(scale), hot=operator.space is rank)
        goal = reduction.clip(SINGLE_FLOOR if self._dtype == np.float32 else 1e-12, 1)
        correction, iterations = conjugate_gradients(operator.space, operator, operator.forward(b), goal, limit, watch)
        correction = operator.backward(correction, b)
        rank.each(dense.scale, x, correction, diagonal_of(scale), sizes, True)
        return iterations

    def roughly(self, y: Vector, reduction: float, limit: int) -> Vector:
        """Return what one run of CG makes of f, unchecked."""
        x, goal = self.rank.vector(y.columns), np.full(y.columns, reduction)
        self.improve(x, (1 - self.alpha) * y, goal, 0, limit, lambda _: self.rank.monitor.update("learning"))
        return x

    def solve(self, y: Vector, guess: Vector | None = None) -> Solution:
        return refine(self.rank, self, (1 - self.alpha) * y, self.tol, self.limit, self.stage, guess)

    def approach(self, seeds: Seeds, first: int, width: int, tol: float, guess: Vector | None, stage: str) -> Solution:
        """Solve for a batch of classes, roughly if `tol` is short of the model's own."""
        rank, rough = self.rank, tol > self.tol
        dtype = np.float32 if rough else np.float64
        if guess and guess.dtype != dtype:
            guess = rank.map(np.asarray, guess, dtype)
        b = one_hot(rank, seeds.times(np.array(1 - self.alpha)), first, width, dtype)
        return refine(rank, self, b, tol, self.limit, stage, guess, rough)

    def settled(self, seeds: Seeds) -> Leaders | None:
        """Solve in single precision to one tolerance after another, and if that is not enough, carry on to `tol`."""
        if not self.settles:
            return None
        rank = self.rank

        def solve(_: Seeds, first: int, width: int) -> Solution:
            if not s.leaders:
                return self.approach(
                    seeds, first, width, s.tol, warm_guess(rank, self.start, seeds, first, width), self.stage
                )
            add_to_seeds(rank, guess := s.leaders.batches[first // width].scores, seeds, first, self.own)
            return self.approach(seeds, first, width, s.tol, guess, "settling")

        first = settling.first_tolerance(rank, len(seeds.nodes))
        for s in rank.loop("settling", lambda: {"tol": first, "leaders": None, "iterations": 0}):
            early = s.tol > self.tol
            found = self._score([seeds], solve, early, lambda _, leaders: leaders)
            (s.leaders,), s.iterations = found.results, s.iterations + found.iterations
            if not (factor := early and settling.shortfall(rank, s.leaders.best, seeds.nodes, self.alpha)):
                rule = "settled" if early else "residual"
                self.report.update(iterations=s.iterations, residual=found.residual, tol=s.tol, stopped_by=rule)
                return s.leaders
            s.tol = settling.next_tolerance(s.tol, found.residual, factor, self.tol)
            if factor == np.inf:
                s.leaders = found = None  # type: ignore[assignment]
        raise AssertionError
