"""L^γ-PageRank: f = μ (L^γ D_γ⁻¹ + μI)⁻¹ y.

With M = D_γ^−½ L^γ D_γ^−½ that is the positive definite system (M + μI) x = μ D_γ^−½ y, and f = D_γ^½ x.
The normalised model has M = (D^−½ L D^−½)^γ, and D in the place of D_γ.
"""

import itertools
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgssl.kernels import dense
from distgssl.linalg.augmented import solve_squared
from distgssl.linalg.cg import Watcher, conjugate_gradients, ratio
from distgssl.linalg.chebyshev import Power, RoughInverse, degrees
from distgssl.linalg.lanczos import MOST_STEPS, lanczos, shifted_solutions, spectrum
from distgssl.linalg.refine import MARGIN, Solution, refine, unit_columns
from distgssl.methods.cost import check_cost, fewest_passes
from distgssl.methods.labelling import class_weights
from distgssl.methods.laplacian import Laplacian
from distgssl.methods.recipe import Recipe
from distgssl.methods.seeds import Known, batch_width, one_hot, side_by_side
from distgssl.methods.theta import OneStep, Regularised
from distgssl.runtime.checkpoint import Loop
from distgssl.runtime.memory import Computed, Parted, Vector
from distgssl.runtime.rank import within

Array = NDArray[Any]
STAGE = "L^gamma-PageRank"
POLYNOMIAL_SLACK = 1000
"""The polynomial may change the scores by this multiple of the solver's tolerance, relatively."""
REACHES = (2.0, 3.0, 4.0, 5.0, 7.0)
MU_STEPS = 10.0 ** np.array([0, -0.5, 0.5, -1, 1, 1.5, -1.5, 2, 2.5, 3])
"""The candidates of ``--mu auto`` as multiples of the default, the nearest to it first."""
FOLDS, MOST_HELD = 4, 4000


def default_mu(gamma: float) -> float:
    """Let μ shrink with γ, as the small eigenvalues of L^γ do, but not so far that CG crawls."""
    return max(0.01**gamma, 1e-5)


class LGamma:
    """The model for one γ, with the polynomial that these labels need."""

    teleports = False
    density = stationary = None

    def __init__(self, laplacian: Laplacian, known: Known, gamma: float, recipe: Recipe) -> None:
        self.rank = rank = laplacian.rank
        self.laplacian, self.gamma, self.recipe, self.signed = laplacian, gamma, recipe, gamma > 1
        self.mu = recipe.mu if isinstance(recipe.mu, float) else default_mu(gamma)
        laplacian.check_range(gamma)
        self.inverse: RoughInverse | None = None
        self.power = Power(gamma, laplacian.top, max(1, round(gamma)))
        self.report: dict[str, Any] = {
            "gamma": gamma,
            "laplacian": "normalized" if recipe.normalized else "combinatorial",
        }
        self._typical = 1.0 if recipe.normalized else laplacian.mean_degree**gamma
        # Finding D_γ and the degree takes time too, so what is plainly hopeless is refused first.
        degree = gamma if gamma % 1 == 0 else 8 * np.sqrt(laplacian.top / self._typical ** (1 / gamma))
        passes = fewest_passes(laplacian, gamma, self.mu, degree, self._typical, 1, recipe.tol)[0]
        check_cost(laplacian, passes, known.classes, gamma, self.mu, recipe.patient, announce=False)
        diagonal, kind = (
            (laplacian.degree, "degree") if recipe.normalized else laplacian.diagonal(gamma, recipe.diagonal)
        )
        self.diagonal = diagonal
        # An isolated node keeps its own label, whatever positive number stands for its degree.
        self.unit = rank.map(lambda d: np.where(d > 0, d, self._typical) ** -0.5, diagonal)
        if gamma % 1:
            self._choose_degree(known)
        if recipe.mu == "auto":
            self.mu, self.report["mu_scores"] = rank.checkpoints.remember("mu", lambda: self._choose_mu(known))
        self.own = self.mu / (1 + self.mu)
        self.report.update(mu=self.mu, diagonal=kind, degree=self.power.degree, preconditioner="jacobi")
        passes, self.inverse = fewest_passes(laplacian, gamma, self.mu, self.power.degree, *self._spread(), recipe.tol)
        self.report["predicted_passes"] = check_cost(
            laplacian, passes, known.classes, gamma, self.mu, recipe.patient, announce=True
        )
        if self.inverse:
            self.report.update(
                preconditioner="polynomial",
                preconditioner_degree=self.inverse.repeats * (len(self.inverse.factor.coefficients) - 1),
            )
        self._walk = None
        if gamma == 1:  # personalised PageRank, which is the undirected walk with α = 1 / (1 + μ)
            theta = OneStep(rank, self.unit, extra=rank.map(lambda d: 1.0 * (d == 0), diagonal), matrix="links")
            self._walk = Regularised(theta, 1 / (1 + self.mu), recipe.blocked, recipe.tol, recipe.limit, STAGE)
            self.report["preconditioner"] = self._walk.report["preconditioner"]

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

    def _choose_degree(self, known: Known) -> None:
        """Take the least degree that serves the part of the spectrum in which these labels lie.

        Lanczos steps from the labels, with a sign for each class, give that part. A degree serves when it
        changes the filter μd / (λ^γ + μd) by less than the tolerance there.
        """
        rank, gamma, top = self.rank, self.gamma, self.laplacian.top
        shift, ladder = self.mu * self._typical, degrees(gamma)
        tol = float(np.clip(POLYNOMIAL_SLACK * self.recipe.tol, 1e-8, 1e-2))

        def probe(i: int) -> Array:
            span = rank.span[i]
            out, here = np.zeros(len(span)), within(known.nodes, span)
            out[known.nodes[here] - span.start] = np.cos(2.4 * known.codes[here]) + 0.5
            return out

        def done(s: Loop) -> bool:
            steps = len(s.alpha)
            if steps < 32 or steps & (steps - 1):
                return False
            nodes, weights = spectrum(s, 0)
            exact = shift / (nodes**gamma + shift)

            def error(degree: int) -> tuple[float, float]:
                """Return the least error that this degree allows, and the reach that gives it."""
                gaps = [shift / (Power(gamma, top, degree, reach)(nodes) + shift) - exact for reach in REACHES]
                return min(zip(np.sqrt(np.square(gaps) @ weights / (weights @ exact**2)).tolist(), REACHES))

            last = steps >= MOST_STEPS or not s.beta[-1].any()
            # The nodes show a polynomial's swings only up to about their own number.
            errors = ((k, *error(k)) for k in ladder if last or k <= 4 * steps)
            good = ((b[0], b[2]) for a, b in itertools.pairwise(errors) if a[1] <= 4 * tol and b[1] <= tol)
            before, (s.degree, s.reach) = s.degree, next(good, (0, REACHES[0]))
            return last or 0 < s.degree <= (steps if s.degree > before else 4 * steps)

        def search() -> tuple[int, float]:
            found = lanczos(rank, self.laplacian.operator, Computed(probe), done, degree=0)
            return found.degree or ladder[-1], found.reach

        self.power = Power(gamma, top, *rank.checkpoints.remember("degree", search))
        self.report["interval"] = [self.power.low, top]

    def _product(self, shift: float, x: Vector, out: Vector) -> Array:
        """Write (M + shift I)x, and return its inner product with x."""
        rank, laplacian = self.rank, self.laplacian
        unit: Any = dense.ONES if laplacian.normalized else self.unit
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
        self._product(self.mu, x, out)

    def improve(self, x: Vector, r: Vector, reduction: Array, round: int, limit: int, watch: Watcher) -> int:
        """Add a correction: for γ = 2 first from the augmented system, and otherwise from CG."""
        rank = self.rank
        b, sizes = unit_columns(rank, r, reduction, np.float64)
        if self.gamma == 2 and not self.laplacian.normalized and round == 0 and 2 * x.columns <= max(2, rank.width):
            correction, iterations = self._augmented(b, reduction / MARGIN * 0.9, limit, watch)
        else:
            operator, precondition = partial(self._product, self.mu), self._precondition if self.inverse else None
            correction, iterations = conjugate_gradients(
                rank, operator, b, reduction.clip(1e-13, 1), limit, watch, precondition
            )
        rank.each(dense.scale, x, correction, dense.ONES, sizes, True)
        return iterations

    def _augmented(self, b: Vector, reduction: Array, limit: int, watch: Watcher) -> tuple[Vector, int]:
        rank, unit, product = self.rank, self.unit, self.rank.vector(b.columns)
        m = rank.map(lambda unit: self.mu / unit**2, unit)

        def measure(x: Vector) -> Array:
            self.times(rank.map(np.divide, x, unit), product)
            return np.sqrt(rank.sum(dense.descend, product, b, np.ones(b.columns)))

        x, iterations = solve_squared(
            rank, self.laplacian.matrix, m, rank.map(np.divide, b, unit), reduction, measure, limit, watch
        )
        useful = measure(x) < 1  # after a breakdown, plain CG starts afresh
        return rank.map(lambda x, unit: np.where(useful, x / unit, 0), x, unit), iterations

    def solve(self, y: Parted, columns: int, guess: Vector | None = None) -> Solution:
        """Return f for the columns of y."""
        rank, unit, recipe = self.rank, self.unit, self.recipe
        if self.gamma == 2 and not self.laplacian.normalized and columns > max(1, rank.width // 2):
            return self._solve_halves(y, columns, guess)
        if guess:
            rank.each(dense.scale, guess, guess, unit)
        if self._walk:
            solution = self._walk.solve(Computed(lambda i: y[i] * unit[i]), columns, guess)
        else:
            b = Computed(lambda i: y[i] * (self.mu * unit[i]))
            solution = refine(rank, self, b, columns, max(recipe.tol, 1e-15 / self.mu), recipe.limit, STAGE, guess)
        for vector in (solution.x, solution.residual):
            rank.each(np.divide, vector, unit, vector)
        return solution

    def _solve_halves(self, y: Parted, columns: int, guess: Vector | None) -> Solution:
        """Split a full batch, since the augmented system doubles the columns."""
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

    def _choose_mu(self, known: Known) -> tuple[float, dict[str, float]]:
        """Score every candidate on held-out labels, by the mean of accuracy and balanced accuracy."""
        rank, classes, folds = self.rank, known.classes, known.folds(FOLDS)
        # With many labels one fold is evidence enough, and the others need not be solved apart.
        used = FOLDS if len(folds) < MOST_HELD // 4 else 1
        held = np.flatnonzero((folds >= 0) & (folds < used))
        held = held[:: len(held) // MOST_HELD + 1]
        if len(held) < 2 * classes:
            return self.mu, {}
        group = np.where((folds >= 0) & (folds < used), folds, used)
        columns = side_by_side([known.where(group != fold) for fold in range(used)])
        mus, width = self.mu * MU_STEPS, batch_width(rank, columns.classes)
        mus = mus[mus <= 10]

        def operator(p: Vector, q: Vector) -> Array:
            return self._product(0.0, p, q)

        def solve(first: int) -> Array:
            y = one_hot(rank, columns, first, width)
            b = Computed(lambda i: y[i] * self.unit[i])
            return shifted_solutions(rank, operator, b, mus, known.nodes[held], 1e-5, self.recipe.limit)

        batches = [
            rank.checkpoints.remember("shifts", lambda: solve(first)) for first in range(0, columns.classes, width)
        ]
        x = np.concatenate(batches, axis=2)[:, :, : columns.classes]
        x = x * class_weights(self.recipe.balance, columns.counts, columns.counts)  # mass is conserved
        own = x.reshape(len(mus), len(held), used, classes)[:, np.arange(len(held)), group[held]]
        right, truth = own.argmax(axis=2) == known.codes[held], known.codes[held]
        counts = np.bincount(truth, minlength=classes)
        scores = (right.mean(axis=1) + right @ ratio(np.ones(1), counts)[truth] / np.count_nonzero(counts)) / 2
        return float(mus[scores.argmax()]), {f"{mu:.3g}": float(score) for mu, score in sorted(zip(mus, scores))}
