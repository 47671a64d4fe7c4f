"""Operators Θ, and the regularised solution f = (1 − α)(I − αΘ)⁻¹y of Theorem 3.3."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from distgssl.kernels import dense
from distgssl.linalg.cg import Operator, Watcher, conjugate_gradients
from distgssl.linalg.refine import Solution, refine, unit_columns
from distgssl.runtime.matrix import Matrix, Scaling, Split, diagonal_of
from distgssl.runtime.memory import Computed, Parted, Vector
from distgssl.runtime.rank import Rank

Array = NDArray[Any]
SINGLE_FLOOR = 3e-6
"""The reduction past which CG in single precision no longer lowers the true residual."""


@dataclass
class Inner:
    """I − αΘ as CG iterates on it: between two `scale` factors, and perhaps the sweeps of `split`."""

    operator: Operator
    scale: Scaling = None
    split: Split | None = None


class Theta:
    """A symmetric operator with eigenvalues in [−1, 1]. A subclass needs only `times`.

    Attributes
    ----------
    root : vector or None
        An eigenvector for the eigenvalue one, such as √π.
    report : dict
        How it was made.
    """

    root: Parted | None = None
    pairs: list[tuple[Parted, Parted]]

    def __init__(self, rank: Rank) -> None:
        self.rank, self.pairs = rank, []
        self.report: dict[str, Any] = {}
        self.stationary: Vector | None = None

    def times(self, x: Vector, out: Vector) -> None:
        """Write Θx to `out`, which is not x."""
        raise NotImplementedError

    def inner(self, alpha: float, blocked: bool, dtype: DTypeLike) -> Inner:
        """Prepare I − αΘ for many products."""

        def finish(q: Array, p: Array) -> Array:
            dense.recur(q, p, p, (-alpha, 1, 0))
            return dense.dot(p, q)

        def operator(p: Vector, q: Vector) -> Array:
            self.times(p, q)
            return self.rank.sum(finish, q, p)

        return Inner(operator)


class OneStep(Theta):
    """``diag(s) W diag(t) + diag(t) Wᵀ diag(s) + diag(extra) + Σ u vᵀ``, over the `pairs` (u, v).

    Without `t`, the first two terms are the one ``diag(s) M diag(s)``, for the symmetric `matrix` M.
    """

    def __init__(self, rank: Rank, s: Parted, t: Scaling = None, extra: Scaling = None, matrix: str = "both") -> None:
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
        return Computed(lambda i: terms * self.s[i] * loops[i] * self.t[i] + (0 if extra is None else extra[i]))

    def complement(self, dtype: DTypeLike) -> Callable[[Vector, Vector], None]:
        """Prepare I − Θ for many products, as one matrix."""
        rank = self.rank
        split = Split(self.matrix, self.transposed, self.s, self.t, False, dtype)
        diagonal = self._diagonal()
        diagonal = diagonal and rank.map(np.asarray, diagonal)

        def product(x: Vector, out: Vector) -> None:
            split.apply(x, out, self.pairs)
            if diagonal:
                rank.each(dense.scale, out, x, diagonal, -1.0, True)

        return product

    def inner(self, alpha: float, blocked: bool, dtype: DTypeLike) -> Inner:
        """Scale I − αΘ to a unit diagonal, which is point Jacobi, and hold it as one matrix."""
        rank, diagonal = self.rank, self._diagonal()
        scale = diagonal and rank.map(lambda diagonal: (1 - alpha * diagonal) ** -0.5, diagonal)

        def scaled(vector: Parted) -> Parted:
            return Computed(lambda i: np.sqrt(alpha) * (vector[i] if scale is None else vector[i] * scale[i]))

        split = Split(self.matrix, self.transposed, scaled(self.s), scaled(self.t), blocked, dtype)
        pairs: Any = [(rank.map(np.asarray, scaled(u)), rank.map(np.asarray, scaled(v))) for u, v in self.pairs]
        return Inner(lambda p, q: split.apply(p, q, pairs), scale, split)


@dataclass
class Regularised:
    """Solves with I − αΘ, for any labels."""

    theta: Theta
    alpha: float
    blocked: bool
    """Precondition by block-Jacobi, where Θ is one matrix."""
    tol: float
    limit: int
    stage: str = "classifying"
    report: dict[str, Any] = field(default_factory=dict)
    _inner: Inner | None = None

    def __post_init__(self) -> None:
        self.rank = self.theta.rank
        self.own, self.teleports, self.signed = 1 - self.alpha, bool(self.theta.pairs), False
        self.density, self.stationary = self.theta.root, self.theta.stationary
        self.dtype = np.float32 if self.alpha <= 0.9995 else np.float64
        blocked = self.blocked and isinstance(self.theta, OneStep)
        self.report = {
            **self.theta.report,
            "alpha": self.alpha,
            "preconditioner": "block-jacobi" if blocked else "jacobi",
        }

    def times(self, x: Vector, out: Vector) -> None:
        """Write (I − αΘ)x."""
        self.theta.times(x, out)
        self.rank.each(dense.recur, out, x, x, (-self.alpha, 1, 0))

    def improve(self, x: Vector, r: Vector, reduction: Array, round: int, limit: int, watch: Watcher) -> int:
        """Add a correction from preconditioned CG."""
        rank = self.rank
        inner = self._inner = self._inner or self.theta.inner(self.alpha, self.blocked, self.dtype)
        b, sizes = unit_columns(rank, r, reduction, self.dtype, diagonal_of(inner.scale))
        if inner.split:
            inner.split.forward(b)
        floor = SINGLE_FLOOR if self.dtype == np.float32 else 1e-12
        correction, iterations = conjugate_gradients(rank, inner.operator, b, reduction.clip(floor, 1), limit, watch)
        if inner.split:
            inner.split.backward(correction)
        rank.each(dense.scale, x, correction, diagonal_of(inner.scale), sizes, True)
        return iterations

    def solve(self, y: Parted, columns: int, guess: Vector | None = None) -> Solution:
        """Return f for the columns of y."""
        b = Computed(lambda i: dense.scale(rows := y[i], rows, columns=self.own))
        return refine(self.rank, self, b, columns, self.tol, self.limit, self.stage, guess)
