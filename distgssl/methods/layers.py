"""(L^γ + m)x = b as an augmented system: for γ = 2, and for fractions below it, whose cost hubs then leave alone."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgssl.kernels import dense
from distgssl.linalg.augmented import SQUARE, Augmented
from distgssl.linalg.cg import ratio
from distgssl.linalg.rational import MOST_POLES, Fractions
from distgssl.linalg.refine import Solution, not_converged
from distgssl.methods.laplacian import Laplacian
from distgssl.methods.search import components
from distgssl.methods.seeds import Known
from distgssl.runtime.memory import Computed, Parted, Vector
from distgssl.runtime.rank import Rank

Array = NDArray[Any]
COLUMNS = 2
"""Classes at a time. The layers fill the rest of a pass, and each takes memory."""
LAYER_BYTES = 5 * 8 * COLUMNS * (MOST_POLES + 1)
"""The most that a node's rows of the solver's five vectors take."""
MOST_PIECES = 40_000
"""The pieces, one for each partition that a labelled component reaches, whose sums the ranks exchange."""
PIECE_BYTES = 3 * 8 * COLUMNS * (MOST_POLES + 1)
MOST_REACH = 400
"""However small μ is, the graph's own spectral gap usually keeps the iterations down to what this gives."""
DAMPING = 3.0
"""Makes an indefinite system's pivots suit both hubs and leaves; 1, 10 and 30 each do worse on some graphs."""


def takes_fractions(gamma: float | str, normalized: bool) -> bool:
    """Say whether a model's power is one that fractions serve."""
    return not isinstance(gamma, str) and gamma % 1 > 0 and gamma < 2 and not normalized


def _groups(rank: Rank, known: Known) -> tuple[Parted, bool]:
    """Number the components with most labels from 1. Also says whether that is all the labelled ones."""
    labels = components(rank)
    homes, counts = np.unique(rank.rows(labels, known.nodes), return_counts=True)
    best = homes[np.argsort(-counts, kind="stable")[:MOST_PIECES]]
    pieces = np.cumsum(rank.sum(lambda labels: np.isin(best, labels).astype(np.int32), labels))
    kept = np.sort(best[pieces <= max(pieces[0], MOST_PIECES)])
    group = Computed(lambda i: (np.searchsorted(kept, labels[i]) + 1) * np.isin(labels[i], kept))
    return group, len(kept) == len(homes)


def squared_system(laplacian: Laplacian, known: Known, m: Vector) -> Augmented:
    """Return the system for L² + m."""
    pivot = Computed(lambda i: laplacian.degree[i] ** 2 + DAMPING * m[i])
    return Augmented(laplacian.matrix, SQUARE, m, pivot, _groups(laplacian.rank, known)[0])


@dataclass
class Layered:
    """The system for r(L) + μD_γ, with r a sum of fractions."""

    system: Augmented
    fractions: Fractions
    mu: float
    reach: float
    """The mean degree over the eigenvalue at which L^γ and μD_γ are alike."""

    @property
    def report(self) -> dict[str, Any]:
        """What to say of it."""
        fractions = {"poles": self.fractions.poles, "weights": self.fractions.weights}
        return {
            "form": "rational",
            "degree": len(self.fractions.poles),
            "fractions": fractions,
            "preconditioner": "jacobi",
        }

    def passes(self, columns: int, tol: float) -> float:
        """Predict the work for a batch of columns, in passes of eight."""
        rank = self.system.rank
        iterations = min(0.7 * np.sqrt(2 + 2 * self.reach) * np.log(2 / tol), 20 * rank.nodes)
        return iterations * len(self.system.table) * columns / 8

    def solve(self, y: Parted, columns: int, tol: float, limit: int, stage: str) -> Solution:
        """Return f = D_γx. Its residual is above `tol` only after a breakdown.

        What a layer's residual adds to that of x is no greater than itself, so their sum bounds the true one.
        """
        system, rank, layers = self.system, self.system.rank, len(self.system.table)
        b = Computed(lambda i: self.mu * y[i])
        sizes, residual = np.sqrt(rank.sum(lambda b: dense.dot(b, b), b)), rank.vector(columns)

        def subtract(product: Array, x: Array, degree: Array, b: Array, residual: Array) -> Array:
            product[:, :columns] -= b
            residual[:], squares = 0, []
            for j in range(layers):
                # A pole near zero magnifies the rounding of Lz, which stands for no more error than z's own.
                own = slice(j * columns, (j + 1) * columns)
                layer = (abs(product[:, own]) - 1e-13 * abs(system.table[j, 1] * degree * x[:, own])).clip(0)
                residual += layer
                squares.append(dense.dot(layer, layer))
            return np.array(squares)

        def measure(x: Vector) -> Array:
            system.times(x, product := rank.vector(x.columns), columns)
            return ratio(
                np.sqrt(rank.sum(subtract, product, x, system.matrix.row_sums(), b, residual)).cumsum(axis=0)[-1], sizes
            )

        def watch(estimate: Array) -> None:
            rank.progress(stage, estimate.max(), tol)

        x, iterations = system.solve(b, True, np.full(columns, tol), measure, limit, watch)
        relative = float(measure(x).max())
        if not relative <= tol and iterations >= limit:
            raise not_converged(stage, relative, tol, iterations)
        f = rank.map(lambda x, m: x[:, :columns] * (m / self.mu), x, system.m)
        return Solution(f, residual, relative, iterations)


def layered_solver(
    laplacian: Laplacian, known: Known, gamma: float, mu: float, unit: Vector, slack: float
) -> Layered | None:
    """Prepare for D_γ = unit⁻² with fractions that err by `slack`, relatively, unless they would not serve."""
    rank, mean = laplacian.rank, laplacian.mean_degree
    typical = mu * np.exp(-2 * rank.sum(lambda unit: np.log(unit).sum(), unit) / rank.nodes)
    # An outlier's entry may be so small that rounding would swamp its equation.
    m = rank.map(lambda unit: np.maximum(mu / unit**2, 1e-9 * typical), unit)
    # The fractions must follow the power down to where it meets m, also around the labels with the weakest links.
    usual, lowest = (
        float(np.exp(np.clip(np.log(value) / gamma, np.log(1e-7 * mean), np.log(laplacian.top))))
        for value in (typical, min(typical, rank.rows(m, known.nodes).min()))
    )
    # One rank fits them, since machines round differently. Poles nearer to zero would be lost in rounding.
    fitted = None if rank.comm.rank else Fractions.fit(gamma, 1e-10 * mean, lowest, laplacian.top, slack)
    fractions = rank.comm.gather(fitted)[0]
    group, complete = _groups(rank, known)
    if fractions is None or (gamma < 1 and not complete):  # poles near zero need every component's correction
        return None
    pivot = Computed(lambda i: fractions(laplacian.degree[i]) + (DAMPING if gamma > 1 else 1) * m[i])
    return Layered(
        Augmented(laplacian.matrix, fractions.table, m, pivot, group), fractions, mu, min(mean / usual, MOST_REACH)
    )
