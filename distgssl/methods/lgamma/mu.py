"""Choosing μ."""

from functools import partial

import numpy as np

from distgssl.base.types import Array
from distgssl.graph.search import hops_to_reach
from distgssl.linalg.lanczos import shifted_solutions
from distgssl.linalg.vectors import ratio
from distgssl.methods.labelling import class_factors
from distgssl.methods.lgamma.formula import System
from distgssl.methods.lgamma.laplacian import Laplacian
from distgssl.methods.seeds import Seeds, batch_width, one_hot, side_by_side

MU_STEPS = 10.0 ** np.array([0, -0.5, 0.5, -1, 1, 1.5, -1.5, 2, 2.5, 3])
"""The candidates of ``--mu auto`` as multiples of the default, the nearest to it first."""
FOLDS, MOST_HELD = 4, 4000


def default_mu(laplacian: Laplacian, seeds: Seeds, gamma: float) -> float:
    """Return λ^γ, for the eigenvalue λ of a wave as long as the labels must travel: about 1 / hops².

    Where a few hops reach nearly everything, λ is 0.01, or up to five times that if degrees are even.
    """
    hops = laplacian.rank.remember("hops", lambda: hops_to_reach(laplacian.matrix, seeds.nodes, 0.95))
    most = np.interp(hops, [2.2, 3.2], [0.05, 0.01]) if laplacian.is_even else 0.01
    return float(f"{max(min(most, 0.2 / hops**2) ** min(gamma, 2.5), 1e-10):.2g}")


def choose_mu(system: System, balance: str) -> tuple[float, dict[str, float]]:
    """Score the candidates around the system's μ on held-out labels, by the mean of accuracy and balanced accuracy."""
    laplacian, rank, seeds, mu = system.laplacian, system.laplacian.rank, system.seeds, system.mu
    # A polynomial is linear near zero, and so overstates the entries of outliers, whose degrees are tiny.
    # That would slow the search, which cannot precondition, and their own scores do not matter to it.
    slope = system.power.slope if system.gamma % 1 and not laplacian.normalized else 0.0
    inverse_root = rank.store(np.maximum(system.inverse_root**-2, slope * laplacian.degree) ** -0.5)
    operator = partial(system.product, mu=0.0, inverse_root=inverse_root)
    classes, folds = seeds.classes, seeds.folds(FOLDS)
    # With many labels one fold is evidence enough, and the others need not be solved apart.
    used = FOLDS if len(folds) < MOST_HELD // 4 else 1
    held = np.flatnonzero((folds >= 0) & (folds < used))
    held = held[:: len(held) // MOST_HELD + 1]
    if len(held) < 2 * classes:
        return mu, {}
    group = np.where((folds >= 0) & (folds < used), folds, used)
    columns = side_by_side([seeds.where(group != fold) for fold in range(used)])
    mus, width = mu * MU_STEPS, batch_width(rank, columns.classes)
    mus = mus[(mus <= 10) & (mus >= 1e-11)]

    def solve(first: int) -> Array:
        b, rows_of = one_hot(rank, columns, first, width) * inverse_root, partial(rank.rows, nodes=seeds.nodes[held])
        return shifted_solutions(rank, operator, b, mus, rows_of, 1e-5, system.limit)

    batches = [rank.remember("shifts", lambda: solve(first)) for first in range(0, columns.classes, width)]
    x = np.concatenate(batches, axis=2)[:, :, : columns.classes]
    x = x * class_factors(balance, columns.totals, columns.totals)  # mass is conserved
    own = x.reshape(len(mus), len(held), used, classes)[:, np.arange(len(held)), group[held]]
    right, truth = own.argmax(axis=2) == seeds.codes[held], seeds.codes[held]
    counts = np.bincount(truth, minlength=classes)
    scores = (right.mean(axis=1) + right @ ratio(np.ones(1), counts)[truth] / np.count_nonzero(counts)) / 2
    doubt = (mus != mu) * np.sqrt(max(scores[0] * (1 - scores[0]), 0.1) / len(held))  # a few labels can mislead
    return float(mus[(scores - doubt).argmax()]), {f"{mu:.3g}": float(score) for mu, score in sorted(zip(mus, scores))}
