"""What L^γ-PageRank chooses from the labels: its polynomial, and μ."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgssl.linalg.cg import Operator, ratio
from distgssl.linalg.chebyshev import Power, degrees
from distgssl.linalg.lanczos import MOST_STEPS, lanczos, shifted_solutions, spectrum
from distgssl.methods.labelling import class_weights
from distgssl.methods.laplacian import Laplacian
from distgssl.methods.recipe import Recipe
from distgssl.methods.seeds import Known, batch_width, one_hot, side_by_side
from distgssl.runtime.checkpoint import Loop
from distgssl.runtime.memory import Computed, Parted
from distgssl.runtime.rank import Rank, within

Array = NDArray[Any]
REACHES = (2.0, 3.0, 4.0, 5.0, 7.0)
MU_STEPS = 10.0 ** np.array([0, -0.5, 0.5, -1, 1, 1.5, -1.5, 2, 2.5, 3])
"""The candidates of ``--mu auto`` as multiples of the default, the nearest to it first."""
FOLDS, MOST_HELD = 4, 4000


def choose_power(laplacian: Laplacian, known: Known, gamma: float, shift: float, tol: float) -> Power:
    """Take the least degree that serves the part of the spectrum in which these labels lie.

    Lanczos steps from the labels, with a sign for each class, give that part. A degree serves when it
    changes the filter shift / (λ^γ + shift) by less than `tol` there.
    """
    rank, top, ladder = laplacian.rank, laplacian.top, degrees(gamma)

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
        found = lanczos(rank, laplacian.operator, Computed(probe), done, degree=0)
        return found.degree or ladder[-1], found.reach

    return Power(gamma, top, *rank.checkpoints.remember("degree", search))


def choose_mu(
    rank: Rank, operator: Operator, unit: Parted, known: Known, mu: float, recipe: Recipe
) -> tuple[float, dict[str, float]]:
    """Score the candidates around `mu` on held-out labels, by the mean of accuracy and balanced accuracy."""
    classes, folds = known.classes, known.folds(FOLDS)
    # With many labels one fold is evidence enough, and the others need not be solved apart.
    used = FOLDS if len(folds) < MOST_HELD // 4 else 1
    held = np.flatnonzero((folds >= 0) & (folds < used))
    held = held[:: len(held) // MOST_HELD + 1]
    if len(held) < 2 * classes:
        return mu, {}
    group = np.where((folds >= 0) & (folds < used), folds, used)
    columns = side_by_side([known.where(group != fold) for fold in range(used)])
    mus, width = mu * MU_STEPS, batch_width(rank, columns.classes)
    mus = mus[mus <= 10]

    def solve(first: int) -> Array:
        y = one_hot(rank, columns, first, width)
        b = Computed(lambda i: y[i] * unit[i])
        return shifted_solutions(rank, operator, b, mus, known.nodes[held], 1e-5, recipe.limit)

    batches = [rank.checkpoints.remember("shifts", lambda: solve(first)) for first in range(0, columns.classes, width)]
    x = np.concatenate(batches, axis=2)[:, :, : columns.classes]
    x = x * class_weights(recipe.balance, columns.totals, columns.totals)  # mass is conserved
    own = x.reshape(len(mus), len(held), used, classes)[:, np.arange(len(held)), group[held]]
    right, truth = own.argmax(axis=2) == known.codes[held], known.codes[held]
    counts = np.bincount(truth, minlength=classes)
    scores = (right.mean(axis=1) + right @ ratio(np.ones(1), counts)[truth] / np.count_nonzero(counts)) / 2
    return float(mus[scores.argmax()]), {f"{mu:.3g}": float(score) for mu, score in sorted(zip(mus, scores))}
