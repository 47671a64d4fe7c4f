"""L^γ-PageRank as a model: its parameters, and the choice of a solver with its fallback."""

from collections.abc import Iterator

from distgssl.linalg.refine import Solution
from distgssl.linalg.vectors import Vector, beside, where
from distgssl.methods.labelling import ScoringModel
from distgssl.methods.lgamma import fractions
from distgssl.methods.lgamma.cost import check_cost, fewest_passes
from distgssl.methods.lgamma.formula import Solver, System
from distgssl.methods.lgamma.gamma import choose_gamma
from distgssl.methods.lgamma.laplacian import Laplacian
from distgssl.methods.lgamma.mu import choose_mu, default_mu
from distgssl.methods.lgamma.polynomial import PolynomialSolver
from distgssl.methods.lgamma.squared import SquaredSolver
from distgssl.methods.lgamma.walk import WalkSolver
from distgssl.methods.seeds import Seeds, batch_width
from distgssl.runtime.rank import Rank
from distgssl.runtime.warm import WarmStart

ITERATIONS = 200_000


def solvers(system: System, preconditioner: str | None) -> Iterator[Solver]:
    """Yield the best solver for a system, and then what to fall back on if that breaks down."""
    normalized = system.laplacian.normalized
    if fractions.serve(system.gamma, normalized) and (solver := fractions.FractionSolver.fit(system)):
        yield solver
    if system.gamma == 1:
        yield WalkSolver(system, preconditioner)
    else:
        yield SquaredSolver(system) if system.gamma == 2 and not normalized else PolynomialSolver(system)


class LGammaPageRank(ScoringModel):
    """The model for one graph, with the γ and μ that were given or that suit these labels."""

    def __init__(
        self, rank: Rank, seeds: Seeds, start: WarmStart | None, *, gamma: float | str, mu: float | str | None,
        laplacian: str, diagonal: str, balance: str, preconditioner: str | None, tol: float, max_iter: int | None,
    ) -> None:  # fmt: skip
        self.rank, self.start, self.balance, self._insists = rank, start, balance, max_iter is not None
        self.laplacian = matrix = Laplacian(rank, laplacian == "normalized")
        gamma, estimate = choose_gamma(matrix, seeds, gamma)
        matrix.check_range(gamma)
        self.gamma, self._classes = gamma, seeds.classes
        if gamma > 1:  # negative weights make scores overshoot, most of all on nodes with few links
            self.support = (matrix.degree / matrix.mean_degree) ** 0.5
        self.report = {"gamma": gamma, "laplacian": laplacian, **estimate}
        weight = mu if isinstance(mu, float) else default_mu(matrix, seeds, gamma)
        typical = 1.0 if matrix.normalized else matrix.mean_degree**gamma
        if not fractions.serve(gamma, matrix.normalized) or mu == "auto":
            # Finding D_γ and the polynomial's degree takes time too, so what is plainly hopeless is refused first.
            degree = gamma if gamma % 1 == 0 else 8 * (matrix.top / typical ** (1 / gamma)) ** 0.5
            passes = fewest_passes(matrix, gamma, weight, degree, typical, 1, tol)[0]
            check_cost(matrix, passes, seeds.classes, gamma, weight, self._insists, announce=False)
        self.diagonal, self.report["diagonal"] = (
            (matrix.degree, "degree") if matrix.normalized else matrix.diagonal(gamma, diagonal)
        )
        # An isolated node keeps its own label, whatever positive number stands for its degree.
        inverse_root = rank.store(where(self.diagonal > 0, self.diagonal, typical) ** -0.5)
        self.system = system = System(
            matrix, gamma, weight, inverse_root, weight * typical, seeds, tol, max_iter or ITERATIONS
        )
        if mu == "auto":
            system.mu, self.report["mu_scores"] = rank.remember("mu", lambda: choose_mu(system, balance))
        self.own, self.report["mu"] = system.mu / (1 + system.mu), system.mu
        self._coming, self._solvers = solvers(system, preconditioner), list[Solver]()
        self._solver(0)

    def _solver(self, turn: int) -> Solver:
        """Return the first choice or a fallback, preparing it if this is its first use."""
        if turn == len(self._solvers):
            self._solvers.append(solver := next(self._coming))
            passes = solver.passes(batch_width(self.rank, self._classes))
            passes = check_cost(self.laplacian, passes, self._classes, self.gamma, self.system.mu, self._insists, True)
            self.report.update(solver.report, predicted_passes=passes)
        return self._solvers[turn]

    def solve(self, y: Vector, guess: Vector | None = None) -> Solution:
        """Return f, halving a batch that is too wide or in which a column broke down."""
        rank, half = self.rank, y.columns // 2
        if y.columns <= self._solver(0).columns:
            solution = rank.remember("first choice", lambda: self._solver(0).solve(y, guess))
            if solution.relative <= self.system.reachable_tol:
                return solution
            if not half:
                return self._solver(1).solve(y, guess)
        a, b = (
            rank.remember(
                "half", lambda: self.solve(y.band(at, at + half), guess and rank.store(guess.band(at, at + half)))
            )
            for at in (0, half)
        )
        x, residual = rank.store(beside(a.x, b.x)), rank.store(beside(a.residual, b.residual))
        return Solution(x, residual, max(a.relative, b.relative), a.iterations + b.iterations)
