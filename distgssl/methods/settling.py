"""When more iterations could no longer change the labels or their confidence in any way that matters.

A node's error is its neighbourhood's residual, spread by (I − αΘ)⁻¹. That magnifies a residual which changes sign from
node to node not at all, and a smooth one by 1 / (1 − α). What CG leaves is between the two, so a node's error is taken
to be its own residual times their geometric mean.

A node's *followers* are those whose scores come from it, such as a hub's leaves. They share its error without a
residual of their own, and send that error back. So a node with many both counts for more and is trusted less.
"""

import numpy as np

from distgssl.base.types import Array
from distgssl.graph.search import joined_to
from distgssl.kernels.decide import NOISE, TOTAL, count_doubtful
from distgssl.linalg.refine import MARGIN
from distgssl.linalg.vectors import Vector, lazily, ratio
from distgssl.runtime.matrix import Matrix
from distgssl.runtime.rank import Rank

LABELS, CONFIDENCES, CONFIDENCE_ERROR = 1e-4, 2e-4, 0.01
"""The shares of the nodes whose label may be in doubt, and whose confidence may be off by so much.

The second is a fifth of what is promised, since a smooth residual, as on a grid, does more harm than assumed.
"""
FIRST, LAST = 0.004, 1e-5
"""The first tolerance, times the root of the labelled share. Single precision serves down to the last."""
FACTORS = np.array([1, 2, 4, 8, 16, 32, 128], np.float32)


def first_tolerance(rank: Rank, labels: int) -> float:
    """Return the tolerance that is usually enough. The fewer the labels, the fainter most nodes' scores."""
    return float(np.clip(FIRST * np.sqrt(labels / rank.nodes), LAST, 1))


def next_tolerance(tol: float, residual: float, factor: float, final: float) -> float:
    """Return what to solve to after a `shortfall`. That is the `final` one, where single precision would not do."""
    goal = min(tol, residual) / factor
    return final if tol <= LAST or goal < MARGIN * LAST else max(goal, LAST, final)


def _followers(rank: Rank) -> Vector:
    """Return how many nodes step to each, if all take one step along a link in either direction."""
    matrix, x = Matrix(rank, "either"), rank.vector()
    rank.each(lambda x: x.fill(1), x)
    matrix.times(x, out=x)
    rank.each(np.copyto, x, ratio(1.0, x))
    return lazily(np.asarray, matrix.times(x, out=x), np.float32)


def shortfall(rank: Rank, best: Vector, labelled: Array, alpha: float, caution: float = 1.0) -> float:
    """Return by what factor the residual should still fall, or zero if the answer is settled.

    `best` is that of `Leaders`. Later steps may magnify the error by `caution`. Infinity can mean that scores fade out,
    and where they do depends on the start, so a solve must then begin afresh.
    """
    factors = FACTORS * np.float32((1 - alpha) ** 0.5 / caution)

    def count(best: Array, followers: Array) -> Array:
        counts = np.zeros((2, len(FACTORS)))
        count_doubtful(best, followers.ravel(), LABELS * rank.nodes, factors, CONFIDENCE_ERROR, counts)
        return counts

    doubtful = rank.sum(count, best, rank.keep_vector("followers", lambda: _followers(rank)))
    unscored = lazily(lambda best: best[:, TOTAL] == 0, best)
    # Scores are still on their way if a node without any has a residual.
    if rank.sum(np.count_nonzero, unscored) > LABELS / 10 * rank.nodes and rank.max(
        lambda best, unscored: best[unscored[:, 0], NOISE].any(), best, unscored
    ):
        doubtful += rank.sum(np.count_nonzero, unscored & joined_to(rank, labelled))
    enough = (doubtful <= np.array([[LABELS], [CONFIDENCES]]) * rank.nodes).all(axis=0)
    return 0.0 if enough[0] else float(FACTORS[enough].min(initial=np.inf))
