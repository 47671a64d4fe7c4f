"""L^γ-PageRank: f = μ (L^γ D_γ⁻¹ + μI)⁻¹ y.

With M = D_γ^−½ L^γ D_γ^−½ that is the positive definite system (M + μI) x = μ D_γ^−½ y, and f = D_γ^½ x.
The normalised model has M = (D^−½ L D^−½)^γ, and D in the place of D_γ.
"""

from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgssl.kernels import dense
from distgssl.linalg.cg import Watcher, conjugate_gradients
from distgssl.linalg.chebyshev import Power
from distgssl.linalg.refine import MARGIN, Solution, refine, unit_columns
from distgssl.methods.cost import check_cost, fewest_passes
from distgssl.methods.laplacian import Laplacian
from distgssl.methods.layers import COLUMNS, layered_solver, squared_system, takes_fractions
from distgssl.methods.recipe import Recipe
from distgssl.methods.seeds import Known, batch_width
from distgssl.methods.theta import OneStep, Regularised
from distgssl.methods.tuning import choose_mu, choose_power
from distgssl.runtime.memory import Computed, Parted, Vector

Array = NDArray[Any]
STAGE = "L^gamma-PageRank"
SLACK = 1000
"""The polynomial or the fractions may change the scores by this multiple of the solver's tolerance, relatively."""


def default_mu(gamma: float) -> float:
    """Let μ shrink with γ, as the small eigenvalues of L^γ do, but not so far that CG crawls."""
    return max(0.01**gamma, 1e-5)


class LGamma:
    """The model for one γ, with the fractions or the polynomial that these labels need."""

    teleports = False
    density = stationary = None

    def __init__(self, laplacian: Laplacian, known: Known, gamma: float, recipe: Recipe) -> None:
        self.rank = rank = laplacian.rank
        self.laplacian, self.known, self.gamma, self.recipe, self.signed = laplacian, known, gamma, recipe, gamma > 1
        self.mu = recipe.mu if isinstance(recipe.mu, float) else default_mu(gamma)
        self.slack = float(np.clip(SLACK * recipe.tol, 1e-8, 1e-2))
        self.report: dict[str, Any] = {
            "gamma": gamma,
            "laplacian": "normalized" if recipe.normalized else "combinatorial",
        }
        laplacian.check_range(gamma)
        self._typical = 1.0 if recipe.normalized else laplacian.mean_degree**gamma
        self._shift = self.mu * self._typical
        rational = takes_fractions(gamma, recipe.normalized)
        if not rational or recipe.mu == "auto":
            # Finding D_γ and the degree takes time too, so what is plainly hopeless is refused first.
            degree = gamma if gamma % 1 == 0 else 8 * np.sqrt(laplacian.top / self._typical ** (1 / gamma))
            self._check_cost(fewest_passes(laplacian, gamma, self.mu, degree, self._typical, 1, recipe.tol)[0], False)
        self.diagonal, self.report["diagonal"] = (
            (laplacian.degree, "degree") if recipe.normalized else laplacian.diagonal(gamma, recipe.diagonal)
        )
        # An isolated node keeps its own label, whatever positive number stands for its degree.
        self.unit = rank.map(lambda d: np.where(d > 0, d, self._typical) ** -0.5, self.diagonal)
        if recipe.mu == "auto":
            self.mu, self.report["mu_scores"] = rank.checkpoints.remember("mu", self._choose_mu)
        self.own, self.report["mu"] = self.mu / (1 + self.mu), self.mu
        self._layered = layered_solver(laplacian, known, gamma, self.mu, self.unit, self.slack) if rational else None
        self._walk = None
        if self._layered:
            passes = self._check_cost(self._layered.passes(batch_width(rank, known.classes), recipe.tol), True)
            self.report.update(self._layered.report, predicted_passes=passes)
        else:
            self._prepare_cg()
        if gamma == 1:  # personalised PageRank, which is the undirected walk with α = 1 / (1 + μ)
            theta = OneStep(rank, self.unit, extra=rank.map(lambda d: 1.0 * (d == 0), self.diagonal), matrix="links")
            self._walk = Regularised(theta, 1 / (1 + self.mu), recipe.blocked, recipe.tol, recipe.limit, STAGE)
            self.report["preconditioner"] = self._walk.report["preconditioner"]

    def _check_cost(self, passes: float, announce: bool) -> int:
        return check_cost(
            self.laplacian, passes, self.known.classes, self.gamma, self.mu, self.recipe.patient, announce
        )

    @cached_property
    def power(self) -> Power:
        """L^γ as a polynomial."""
        if self.gamma % 1:
            return choose_power(self.laplacian, self.known, self.gamma, self._shift, self.slack)
        return Power(self.gamma, self.laplacian.top, round(self.gamma))

    def _choose_mu(self) -> tuple[float, dict[str, float]]:
        # A polynomial is linear near zero, and so overstates the entries of outliers, whose degrees are tiny.
        # That would slow the search, which cannot precondition, and their own scores do not matter to it.
        slope = self.power.slope if self.gamma % 1 and not self.laplacian.normalized else 0.0
        unit = self.rank.map(lambda unit, d: np.maximum(unit**-2, slope * d) ** -0.5, self.unit, self.laplacian.degree)
        return choose_mu(self.rank, partial(self._product, unit, 0.0), unit, self.known, self.mu, self.recipe)

    def _prepare_cg(self) -> None:
        """Choose the polynomial and the preconditioner."""
        power = self.power
        passes, self.inverse = fewest_passes(
            self.laplacian, self.gamma, self.mu, power.degree, *self._spread(), self.recipe.tol
        )
        self.report.update(
            form="polynomial",
            degree=power.degree,
            preconditioner="polynomial" if self.inverse else "jacobi",
            predicted_passes=self._check_cost(passes, True),
        )
        if self.gamma % 1:
            self.report["interval"] = [power.low, power.top]
        if self.inverse:
            self.report["preconditioner_degree"] = self.inverse.repeats * (len(self.inverse.factor.coefficients) - 1)

    def _spread(self) -> tuple[float, float]:
        """Return the geometric mean of D_γ, and its arithmetic mean over its harmonic one."""
        if self.laplacian.normalized:
            return 1.0, 1.0
        sums = (
            self.rank.sum(lambda unit: (np.log(unit).sum(), (unit**-2).sum(), (unit**2).sum()), self.unit)
            / self.rank.nodes
        )
        return float(np.exp(-2 * sums[0])), float(sums[1] * sums[2])

    def _precondition(self, r: Vector, out: Vector) -> Array:
        """Write a polynomial's guess at (M + μI)⁻¹r, which is good if D_γ is about constant on smooth vectors."""
        assert self.inverse
        rank, laplacian = self.rank, self.laplacian
        root: Any = dense.ONES if laplacian.normalized else Computed(lambda i: 1 / self.unit[i])
        x, free = laplacian.spare(r.columns, 1), [laplacian.spare(r.columns), out]
        rank.each(dense.scale, x, r, root)
        for _ in range(self.inverse.repeats):
            product = self.inverse.factor.apply(laplacian.step, x, *free)
            x, free = product, [x, *(vector for vector in free if vector is not product)]
        rank.each(dense.scale, out, x, root)
        return rank.sum(dense.dot, r, out)

    def _product(self, unit: Any, shift: float, x: Vector, out: Vector) -> Array:
        """Write (M + shift I)x, and return its inner product with x."""
        rank, laplacian = self.rank, self.laplacian
        unit = dense.ONES if laplacian.normalized else unit
        scaled = x if laplacian.normalized else laplacian.spare(x.columns, 1)
        if scaled is not x:
            rank.each(dense.scale, scaled, x, unit)
        laplacian.power(self.power, scaled, out)

        def finish(out: Array, x: Array, unit: Array) -> Array:
            dense.scale(dense.scale(out, out, unit), x, columns=shift, add=True)
            return dense.dot(x, out)

        return rank.sum(finish, out, x, unit)

    def times(self, x: Vector, out: Vector) -> None:
        """Write (M + μI)x."""
        self._product(self.unit, self.mu, x, out)

    def improve(self, x: Vector, r: Vector, reduction: Array, round: int, limit: int, watch: Watcher) -> int:
        """Add a correction: for γ = 2 first from the augmented system, and otherwise from CG."""
        rank = self.rank
        b, sizes = unit_columns(rank, r, reduction, np.float64)
        if self.gamma == 2 and not self.laplacian.normalized and round == 0 and 2 * x.columns <= max(2, rank.width):
            correction, iterations = self._augmented(b, reduction / MARGIN * 0.9, limit, watch)
        else:
            operator = partial(self._product, self.unit, self.mu)
            precondition = self._precondition if self.inverse else None
            correction, iterations = conjugate_gradients(
                rank, operator, b, reduction.clip(1e-13, 1), limit, watch, precondition
            )
        rank.each(dense.scale, x, correction, dense.ONES, sizes, True)
        return iterations

    def _augmented(self, b: Vector, reduction: Array, limit: int, watch: Watcher) -> tuple[Vector, int]:
        rank, unit, product = self.rank, self.unit, self.rank.vector(b.columns)

        def measure(x: Vector) -> Array:
            self.times(rank.map(np.divide, x, unit), product)
            return np.sqrt(rank.sum(dense.descend, product, b, np.ones(b.columns)))

        system = squared_system(self.laplacian, self.known, rank.map(lambda unit: self.mu / unit**2, unit))
        x, iterations = system.solve(Computed(lambda i: b[i] / unit[i]), False, reduction, measure, limit, watch)
        useful = measure(x) < 1  # after a breakdown, plain CG starts afresh
        return rank.map(lambda x, unit: np.where(useful, x / unit, 0), x, unit), iterations

    def solve(self, y: Parted, columns: int, guess: Vector | None = None) -> Solution:
        """Return f for the columns of y."""
        rank, unit, recipe = self.rank, self.unit, self.recipe
        tol, squared = max(recipe.tol, 1e-15 / self.mu), self.gamma == 2 and not self.laplacian.normalized
        if columns > (COLUMNS if self._layered else max(1, rank.width // 2) if squared else columns):
            return self._solve_halves(y, columns, guess)
        if layered := self._layered:
            found = rank.checkpoints.remember(
                "layers", lambda: vars(layered.solve(y, columns, tol, recipe.limit, STAGE))
            )
            if found["relative"] <= tol:
                return Solution(**found)
            if columns > 1:  # one broke down or stalled, which must not change the other
                return self._solve_halves(y, columns, guess)
            self._prepare_cg()
        if guess:
            rank.each(dense.scale, guess, guess, unit)
        if self._walk:
            solution = self._walk.solve(Computed(lambda i: y[i] * unit[i]), columns, guess)
        else:
            b = Computed(lambda i: y[i] * (self.mu * unit[i]))
            solution = refine(rank, self, b, columns, tol, recipe.limit, STAGE, guess)
        for vector in (solution.x, solution.residual):
            rank.each(np.divide, vector, unit, vector)
        return solution

    def _solve_halves(self, y: Parted, columns: int, guess: Vector | None) -> Solution:
        """Split a batch, since an augmented system multiplies the columns."""
        rank = self.rank

        def solve(half: slice) -> dict[str, Any]:
            start = guess and rank.map(lambda guess: guess[:, half], guess)
            return vars(self.solve(Computed(lambda i: y[i][:, half]), columns // 2, start))

        a, b = (
            rank.checkpoints.remember("half", lambda: solve(half))
            for half in (slice(columns // 2), slice(columns // 2, None))
        )
        x, residual = (rank.map(lambda a, b: np.hstack([a, b]), a[name], b[name]) for name in ("x", "residual"))
        return Solution(x, residual, max(a["relative"], b["relative"]), a["iterations"] + b["iterations"])
