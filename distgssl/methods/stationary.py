"""Stationary distributions of walks that teleport."""

from dataclasses import dataclass

import numpy as np

from distgssl.base.types import Report
from distgssl.linalg.power import restarted_walk
from distgssl.linalg.vectors import Vector, lazily, ratio, where
from distgssl.methods.seeds import Seeds, one_hot
from distgssl.runtime.columns import Outputs
from distgssl.runtime.matrix import Matrix
from distgssl.runtime.needs import Needs
from distgssl.runtime.rank import Rank
from distgssl.runtime.transitions import ScaledColumns
from distgssl.runtime.warm import WarmStart

PAGERANK_NEEDS = Needs(hot=88, cold=0, per_node=48, finds_pi=True)


@dataclass(frozen=True)
class Teleport:
    """How π is to be found. `damping` is section 3's η, to follow a link. Section 6's η = 0.01 is damping 0.99."""

    damping: float
    tol: float
    limit: int
    start: WarmStart | None = None


def everywhere(rank: Rank, value: float = 1.0) -> Vector:
    """Return a constant vector."""
    return lazily(lambda span: np.full(len(span), value), rank.span)


def following(rank: Rank, damping: float, side: str = "out") -> Vector:
    """Return η / d for each node with links, so that A = diag(η / d) W holds the probabilities of following them."""
    return rank.store(ratio(damping, Matrix(rank, side).row_sums()))


def stationary(
    rank: Rank, how: Teleport, follow: Vector, restart: Vector, stay: Vector | None = None, reverse: bool = False
) -> tuple[Vector, Report]:
    """Return the π with ``(1 + stay) π = Wᵀ (follow π) + const restart``, and how it was found.

    `stay` is the probability that a jump would have landed on its own start, for a walk that forbids that. The
    solver's unknown is x = (1 + stay) π, up to a factor.
    """
    gain = 1.0 if stay is None else 1 / (1 + stay)
    follow = follow if stay is None else rank.store(follow * gain)
    if guess := how.start and how.start.vector(rank, ["stationary"], 1):
        x, degree = where(guess > 0, guess, 0) / gain, Matrix(rank, "in" if reverse else "out").row_sums()
        guess = rank.store(x / (rank.sum(np.sum, x * (1 - follow * degree)) or 1))  # x loses exactly what restarts
    walk = ScaledColumns(Matrix(rank, "out" if reverse else "in"), follow)
    x, report = restarted_walk(rank, walk, restart, how.damping, how.tol, how.limit, guess or None)
    pi = x if stay is None else x * gain
    return rank.store(pi / rank.sum(np.sum, pi)), report


def pagerank(rank: Rank, how: Teleport, seeds: Seeds | None, reverse: bool) -> tuple[Report, Outputs]:
    """Find PageRank (Page, Brin, Motwani and Winograd, 1999). Jumps and dangling nodes lead to the seeds, or to all."""
    restart = everywhere(rank, 1 / rank.nodes) if seeds is None else one_hot(rank, seeds, 0, 1) / seeds.weights.sum()
    pi, report = stationary(rank, how, following(rank, how.damping, "in" if reverse else "out"), restart, None, reverse)
    return report, {"score": (pi, 0)}
