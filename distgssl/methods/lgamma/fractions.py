"""Fractional γ below 2: L^γ as a sum of fractions r(L), and (r(L) + μD_γ) z = μy as an augmented system."""

import numpy as np

from distgssl.base.types import Array
from distgssl.graph.search import components
from distgssl.kernels import dense
from distgssl.linalg.augmented import Augmented
from distgssl.linalg.rational import MOST_POLES, Fractions
from distgssl.linalg.refine import Solution, not_converged
from distgssl.linalg.vectors import Vector, isin, lazily, ratio
from distgssl.methods.lgamma.formula import STAGE, Solver, System
from distgssl.methods.seeds import Seeds
from distgssl.runtime.rank import Rank

COLUMNS = 2
"""Classes at a time. The layers fill the rest of a pass, and each takes memory."""
LAYER_BYTES = 5 * 8 * COLUMNS * (MOST_POLES + 1)
"""The most that a node's rows of the solver's five vectors take."""
MOST_PIECES = 40_000
"""The pieces, one for each partition that a labelled component reaches, whose sums are kept apart."""
PIECE_BYTES = 3 * 8 * COLUMNS * (MOST_POLES + 1)
MOST_REACH = 400
"""However small μ is, the graph's own spectral gap usually keeps the iterations down to what this gives."""
DAMPING = 3.0
"""Makes an indefinite system's pivots suit both hubs and leaves; 1, 10 and 30 each do worse on some graphs."""


def serve(gamma: float | str, normalized: bool) -> bool:
    """Say whether a model's power is one that fractions serve."""
    return not isinstance(gamma, str) and gamma % 1 > 0 and gamma < 2 and not normalized


def labelled_components(rank: Rank, seeds: Seeds) -> tuple[Vector, bool]:
    """Number the components with most labels from 1. Also says whether that is all the labelled ones."""
    labels = components(rank)
    homes, counts = np.unique(rank.rows(labels, seeds.nodes), return_counts=True)
    best = homes[np.argsort(-counts, kind="stable")[:MOST_PIECES]]
    pieces = np.cumsum(rank.sum(lambda labels: np.isin(best, labels).astype(np.int32), labels))
    kept = np.sort(best[pieces <= max(pieces[0], MOST_PIECES)])
    group = (lazily(np.searchsorted, kept, labels) + 1) * isin(labels, kept)
    return group, len(kept) == len(homes)


class FractionSolver(Solver):
    """Solves for z = D_γ⁻¹f, with a layer for each fraction."""

    columns = COLUMNS

    def __init__(self, system: System, fractions: Fractions, augmented: Augmented, reach: float) -> None:
        """`reach` is the mean degree over the eigenvalue at which L^γ and μD_γ are alike."""
        self.system, self.augmented, self.reach = system, augmented, reach
        terms = {"poles": fractions.poles, "weights": fractions.weights}
        self.report = {
            "form": "rational",
            "degree": len(fractions.poles),
            "fractions": terms,
            "preconditioner": "jacobi",
        }

    @classmethod
    def fit(cls, system: System) -> "FractionSolver | None":
        """Find fractions that are near enough to the power, unless they would not serve."""
        laplacian, gamma, seeds = system.laplacian, system.gamma, system.seeds
        rank, mean = laplacian.rank, laplacian.mean_degree
        typical = system.mu * np.exp(-2 * rank.sum(np.sum, np.log(system.inverse_root)) / rank.nodes)
        # m = μD_γ, but an outlier's entry may be so small that rounding would swamp its equation.
        m = rank.store(np.maximum(system.mu / system.inverse_root**2, 1e-9 * typical))
        # The fractions must follow the power down to where it meets m, also around the labels with the weakest links.
        usual, lowest = (
            float(np.exp(np.clip(np.log(value) / gamma, np.log(1e-7 * mean), np.log(laplacian.top))))
            for value in (typical, min(typical, rank.rows(m, seeds.nodes).min()))
        )
        # One rank fits them, since machines round differently. Poles nearer to zero would be lost in rounding.
        fitted = None if rank.comm.rank else Fractions.fit(gamma, 1e-10 * mean, lowest, laplacian.top, system.slack)
        fractions, (group, complete) = rank.comm.gather(fitted)[0], labelled_components(rank, seeds)
        if fractions is None or (gamma < 1 and not complete):  # poles near zero need every component's correction
            return None
        pivot = lazily(fractions, laplacian.degree) + (DAMPING if gamma > 1 else 1) * m
        augmented = Augmented(
            rank, laplacian.matrix.wide_laplacian(), laplacian.degree, fractions.table, m, pivot, group
        )
        return cls(system, fractions, augmented, min(mean / usual, MOST_REACH))

    def passes(self, columns: int) -> float:
        iterations = 0.7 * np.sqrt(2 + 2 * self.reach) * np.log(2 / self.system.tol)
        return min(iterations, 20 * self.system.laplacian.rank.nodes) * len(self.augmented.table) * columns / 8

    def solve(self, y: Vector, guess: Vector | None) -> Solution:
        """Return f. What a layer's residual adds to that of z is no greater than itself, so their sum bounds that."""
        augmented, rank, tol = self.augmented, self.system.laplacian.rank, self.system.reachable_tol
        b, columns, layers = self.system.mu * y, y.columns, len(self.augmented.table)
        sizes, residual = np.sqrt(rank.sum(lambda b: dense.dot(b, b), b)), rank.vector(columns)

        def subtract(product: Array, x: Array, degree: Array, b: Array, residual: Array) -> Array:
            product[:, :columns] -= b
            # A pole near zero magnifies the rounding of Lz, which stands for no more error than z's own.
            rounding = dense.scale(np.empty_like(x), x, degree, 1e-13 * augmented.table[:, 1].repeat(columns))
            np.abs(product, out=product)
            product -= np.abs(rounding, out=rounding)
            np.maximum(product, 0, out=product)
            residual[:] = sum(np.hsplit(product, layers))
            return dense.dot(product, product).reshape(layers, columns)

        def measure(z: Vector) -> Array:
            augmented.times(z, product := rank.vector(z.columns), columns)
            squares = rank.sum(subtract, product, z, self.system.laplacian.degree, b, residual)
            return ratio(np.sqrt(squares).cumsum(axis=0)[-1], sizes)

        def watch(estimate: Array) -> None:
            rank.progress(STAGE, estimate.max(), tol)

        z, iterations = augmented.solve(b, True, np.full(columns, tol), measure, self.system.limit, watch)
        relative = float(measure(z).max())
        if not relative <= tol and iterations >= self.system.limit:
            raise not_converged(STAGE, relative, tol, iterations)
        return Solution(rank.store(z.band(0, columns) * (augmented.m / self.system.mu)), residual, relative, iterations)
