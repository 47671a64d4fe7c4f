"""Stationary distributions of walks that teleport."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgssl.linalg.cg import ratio
from distgssl.linalg.power import restarted_walk
from distgssl.methods.seeds import Known, one_hot
from distgssl.runtime.columns import Outputs
from distgssl.runtime.matrix import Matrix
from distgssl.runtime.memory import Computed, Parted, Vector
from distgssl.runtime.plan import Needs
from distgssl.runtime.rank import Rank
from distgssl.runtime.warm import Warm

Array = NDArray[Any]
PAGERANK_NEEDS = Needs(hot=72, warm=0, per_node=48, sweeps=True, sides=1)


@dataclass(frozen=True)
class Teleport:
    """How π is to be found."""

    damping: float
    tol: float
    limit: int
    warm: Warm | None = None


def everywhere(rank: Rank, value: float = 1.0) -> Parted:
    """Return a constant vector."""
    return Computed(lambda i: np.full((len(rank.span[i]), 1), value))


def following(rank: Rank, damping: float, side: str = "out") -> Vector:
    """Return η / d for each node with links, so that A = diag(η / d) W holds the probabilities of following them."""
    return rank.map(lambda degree: ratio(np.array(damping), degree), Matrix(rank, side).row_sums())


def stationary(
    rank: Rank, how: Teleport, share: Vector, restart: Parted, stay: Parted | None = None, reverse: bool = False
) -> tuple[Vector, dict[str, Any]]:
    """Return the π with ``(1 + stay) π = Wᵀ (share π) + const restart``, and how it was found.

    `stay` is the probability that a jump would have landed on its own start, for a walk that forbids that.
    """
    gain = everywhere(rank) if stay is None else rank.map(lambda stay: 1 / (1 + stay), stay)
    if stay is not None:
        share = rank.map(np.multiply, share, gain)
    guess = how.warm.vector(rank, ["stationary"], 1) if how.warm else None
    if guess:
        degree = Matrix(rank, "in" if reverse else "out").row_sums()
        rank.each(lambda x, gain: np.divide(x.clip(0), gain, out=x), guess, gain)
        lost = rank.sum(lambda x, share, d: (x * (1 - share * d)).sum(), guess, share, degree)
        rank.each(lambda x: np.divide(x, lost or 1, out=x), guess)  # the solution loses exactly what restarts
    x, report = restarted_walk(
        rank, Matrix(rank, "out" if reverse else "in"), share, restart, how.damping, how.tol, how.limit, guess
    )
    if stay is not None:
        rank.each(np.multiply, x, gain, x)
    total = rank.sum(np.sum, x)
    rank.each(np.divide, x, total, x)
    return x, report


def pagerank(rank: Rank, how: Teleport, seeds: Known | None, reverse: bool) -> tuple[dict[str, Any], Outputs]:
    """Find PageRank: jumps, and the mass of dangling nodes, go to the seeds or else to all nodes."""
    restart = everywhere(rank, 1 / rank.nodes) if seeds is None else one_hot(rank, seeds, 0, 1, 1 / seeds.weights.sum())
    share = following(rank, how.damping, "in" if reverse else "out")
    pi, report = stationary(rank, how, share, restart, reverse=reverse)
    return report, {"score": (pi, 0)}
