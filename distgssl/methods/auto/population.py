"""What the unlabelled nodes say: each class's share, its degrees, and how its nodes link to each other.

Labels are seldom a fair sample, so these come from the predictions for all nodes, by a few steps of mean-field EM in a
degree-corrected block model (Decelle, Krzakala, Moore and Zdeborová, 2011). The labels' own counts get half a say, and
their degrees none beyond what the predictions bear out.
"""

from dataclasses import dataclass

import numpy as np

from distgssl.base.types import Array
from distgssl.kernels import evidence
from distgssl.linalg.vectors import Vector, lazily, ratio
from distgssl.methods.seeds import Seeds, in_bands
from distgssl.runtime.matrix import Matrix
from distgssl.runtime.rank import Rank, within

STEPS = 3
COUNTS, SHARES, DEGREES = 0.5, 0.75, 1.5
"""The weights of the labels' counts, of the predicted shares, and of degrees."""
MODULARITY, BLOCKS = 1.0, 0.5
"""The weights of two views of a node's neighbours: their surplus of a class, and their likelihood under it."""
BLUR, MOST_INSIDE = 2.5, 0.8
"""Uncertain predictions understate the share of links that stay inside a class, by about this factor."""
SHRINK = 3
"""A class's mean degrees count so many ordinary nodes too."""


def traits(rank: Rank) -> Vector:
    """Return each node's number of links, and its standardised log(1 + degree), in and out."""

    def logs(*counts: Array) -> Array:
        return np.log1p(np.array([each.ravel() for each in counts], np.float32))

    def make() -> Vector:
        counts = [Matrix(rank, side).row_counts() for side in ("in", "out")]
        mean, square = rank.sum(lambda *c: [(x := logs(*c)).sum(1, float), (x * x).sum(1, float)], *counts) / rank.nodes
        spread = np.sqrt((square - mean**2).clip(0) + 1e-3)

        def rows(links: Array, *counts: Array) -> Array:
            return np.column_stack([links, *((logs(*counts) - mean[:, None]) / spread[:, None])]).astype(np.float32)

        return lazily(rows, counts[0] + counts[1] if rank.graph.directed else counts[0], *counts)

    return rank.keep_vector("traits", make)


def have_usual_degrees(rank: Rank, seeds: Seeds) -> bool:
    """Say whether the labelled nodes could have been drawn without regard to their degrees."""
    return bool(
        abs(rank.rows(traits(rank), seeds.nodes)[:, 1:].mean(axis=0)).max() < 0.15 + 3 / len(seeds.nodes) ** 0.5
    )


class Neighbours:
    """Means over each node's neighbours.

    A node chooses its own links, but anyone can link to it. So a link to it counts for less if it comes from a node
    with more links than usual, and a spammer cannot frame many nodes at once.
    """

    def __init__(self, rank: Rank) -> None:
        self._rank, self._out, self._in = rank, Matrix(rank, "out"), Matrix(rank, "in")
        total, self._say = self._out.row_sums(), None
        if rank.graph.directed:
            usual = max(1, rank.graph.edges) / max(1, rank.sum(np.count_nonzero, total))
            self._say = rank.map(lambda links: usual / np.maximum(links, usual), self._out.row_counts())
            total = total + self._in.times(self._say)
        self._left = rank.store(ratio(1.0, total))

    def mean(self, x: Vector, out: Vector) -> None:
        """Write the means of x, which may have any number of columns."""

        def multiply(x: Vector, out: Vector) -> None:
            self._out.times(x, self._left, out=out)
            if self._say:
                self._in.times(x, self._left, self._say, out, add=True)

        in_bands(self._rank, multiply, x, out)


def _link_terms(volumes: Array, inside: Array) -> tuple[Array, Array]:
    """Return each class's logit as an intercept and a slope in the share of a node's neighbours that have it."""
    expected = ratio(volumes, volumes.sum()).clip(1e-6, 1 - 1e-6)
    stays = (expected + BLUR * (ratio(inside, volumes) - expected)).clip(expected, np.maximum(expected, MOST_INSIDE))
    own, other = np.log(stays / expected), np.log((1 - stays) / (1 - expected))
    return BLOCKS * other - MODULARITY * expected, BLOCKS * (own - other) + MODULARITY


@dataclass
class Population:
    """The outcome."""

    logits: Vector
    offset: Array
    """The part of each class's logits that comes from its share."""
    shares_agree: bool
    """The classes' shares among the labels could be those of a fair sample."""


def fit(
    rank: Rank, logits: Vector, scored: Vector, seeds: Seeds, fixed: Seeds, counts: float, ties: float, degrees: float
) -> Population:
    """Improve the logits of the `scored` nodes. The `fixed` ones keep their labels meanwhile.

    `counts` is the weight that held-out labels give to their classes' counts, and `ties`, from 0 to 1, says how far
    they found that links join like nodes. `degrees`, likewise, is the say that other evidence leaves to degrees.
    """
    classes, own_traits, neighbours = seeds.classes, traits(rank), Neighbours(rank)
    q, near = rank.vector(classes, np.float32), rank.vector(classes, np.float32)
    own = rank.rows(own_traits, seeds.nodes)[:, 1:].astype(np.float64)
    labelled = np.array([np.bincount(seeds.codes, column, classes) for column in own.T]) / (seeds.counts + SHRINK)
    terms, weight = np.zeros((5, classes)), DEGREES * degrees
    terms[0] = offset = from_counts = COUNTS * counts * np.log((seeds.counts + 0.5) / (seeds.counts + 0.5).sum())

    def predict(span: range, q: Array, logits: Array, near: Array, traits: Array, scored: Array) -> None:
        evidence.adjusted(logits, near, traits, terms.astype(np.float32), q)
        evidence.to_probabilities(q, scored)
        here = within(fixed.nodes, span)
        q[fixed.nodes[here] - span.start] = 0
        q[fixed.nodes[here] - span.start, fixed.codes[here]] = 1

    def tally(q: Array, near: Array, traits: Array) -> Array:
        evidence.tally(q, near, traits, sums := np.zeros((5, classes)))
        return sums

    for step in range(STEPS):
        rank.monitor.update("fitting the classes' shares", step / STEPS)
        rank.each(predict, rank.span, q, logits, near, own_traits, scored)
        if ties:
            neighbours.mean(q, near)
        sizes, volumes, *sums, inside = rank.sum(tally, q, near, own_traits)
        shares, predicted = (sizes + 1e-3) / (sizes + 1e-3).sum(), np.array(sums) / (sizes + SHRINK)
        means = np.where(labelled * predicted > 0, labelled.clip(-2 * abs(predicted), 2 * abs(predicted)), 0)
        offset = from_counts + SHARES * np.log(shares)
        terms[0], terms[2:4] = offset - weight * np.square(means).sum(axis=0) / 2, weight * means
        terms[[1, 4]] = ties * np.array(_link_terms(volumes, inside))
    rank.each(evidence.adjusted, logits, near, own_traits, terms.astype(np.float32), q)
    gap = abs(shares - seeds.counts / len(own)).sum() / 2
    return Population(q, offset, bool(gap < 0.1 + np.sqrt(classes / len(own)) / 2))
