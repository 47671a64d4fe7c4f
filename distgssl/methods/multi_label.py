"""Several classes for a node. Each class is a column of numbers to spread, and a question of its own.

For each of some walks, f(y) / f(1) is the class's share among the labelled nodes nearby. One logistic regression,
fitted to held-out nodes, turns those shares, the class's frequency and the node's degree into a probability.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from distgssl.base.types import Array, Report
from distgssl.graph.search import joined_to
from distgssl.linalg.vectors import Vector, ratio
from distgssl.methods import walks
from distgssl.methods.auto import softmax
from distgssl.methods.catalog import Auto, Method, Undirected
from distgssl.methods.labelling import reached
from distgssl.methods.seeds import Seeds, batch_width, one_hot
from distgssl.methods.theta import Regularised
from distgssl.runtime.columns import Outputs
from distgssl.runtime.matrix import Matrix
from distgssl.runtime.needs import Needs
from distgssl.runtime.rank import Rank

FOLDS, MOST_CLASSES, MOST_HELD = 4, 32, 4000
"""Learning hides so many folds, and looks at no more classes and nodes than this."""
SHRINK = 0.2
"""Each share is mixed with so much of the class's frequency, so that its logarithm is finite."""
Spread = Callable[[Vector], Vector]


def _spreads(rank: Rank, seeds: Seeds, method: Method) -> dict[str, Spread]:
    if not isinstance(method, Auto):
        model = method.model(rank, seeds, None)
        return {method.name: lambda y: model.solve(y).x}  # type: ignore[attr-defined]

    def step(theta: walks.Theta) -> Spread:
        def spread(y: Vector) -> Vector:
            theta.times(y, out := rank.vector(y.columns))
            return out

        return spread

    theta = walks.undirected(rank)
    far = Regularised(theta, 0.9, method.preconditioner, method.tol or 1e-5, method.max_iter)
    two_step = {"authority": walks.authority, "hub": walks.hub}
    near = {name: step(walk(rank)) for name, walk in list(two_step.items())[: 1 + rank.graph.directed]}
    return {"undirected": lambda y: far.solve(y).x, "neighbours": step(theta), **near}


class _Evidence:
    """What some labels say about each class."""

    def __init__(self, rank: Rank, spreads: dict[str, Spread], seeds: Seeds) -> None:
        nodes = np.unique(seeds.nodes)
        self.rank, self.spreads, self.seeds, self.frequency = (
            rank,
            spreads,
            seeds,
            (seeds.totals + 0.5) / (len(nodes) + 1),
        )
        everyone = one_hot(rank, Seeds.of(nodes), 0, 1)
        self.totals = [rank.remember("ones", lambda: spread(everyone)) for spread in spreads.values()]
        logs = np.log1p(Matrix(rank, "out").row_counts() + Matrix(rank, "in").row_counts())
        self.degree = rank.store(logs - rank.sum(np.sum, logs) / rank.nodes)

    def kinds(self, first: int, width: int) -> list[Vector]:
        """Return the evidence about a batch of classes. A walk's is the logarithm of its share over the frequency."""
        y = one_hot(self.rank, self.seeds, first, width)
        frequency = np.resize(self.frequency[first : first + width].clip(max=0.999), width)

        def lift(f: Array, total: Array) -> Array:
            return np.where(total > 0, np.log((ratio(f, total).clip(0, 1) / frequency + SHRINK) / (1 + SHRINK)), 0)

        spread = [self.rank.remember("spread", lambda: each(y)) for each in self.spreads.values()]
        lifts = [self.rank.map(lift, f, total) for f, total in zip(spread, self.totals)]
        ones = 0 * self.degree + np.ones(width)
        odds = ones * np.log(frequency / (1 - frequency))
        return [odds, ones, ones * self.degree, *lifts, *(each * self.degree for each in lifts)]


def _held_out(rank: Rank, spreads: dict[str, Spread], seeds: Seeds) -> tuple[Array, Array]:
    """Return rows of evidence about hidden pairs of a node and a class, and whether each pair is true."""
    chosen = np.argsort(seeds.counts, kind="stable")
    chosen = chosen[seeds.counts[chosen] >= FOLDS]  # hiding one of fewer labels says little about using them all
    chosen = chosen[:: len(chosen) // (MOST_CLASSES + 1) + 1]
    code, nodes = np.full(seeds.classes, -1), np.unique(seeds.nodes)
    code[chosen] = range(len(chosen))
    # The other classes share a last column, which is never solved, so that their nodes still count as labelled.
    codes = np.where(code < 0, len(chosen) + 8, code)[seeds.codes]
    seeds, fold = Seeds(seeds.nodes, codes, len(chosen) + 9, seeds.weights), Seeds.of(nodes).folds(FOLDS)
    rows, truth, width = [], [], batch_width(rank, max(1, len(chosen)))
    for each in range(min(FOLDS * len(chosen), FOLDS, -(-FOLDS * MOST_HELD // len(nodes)))):
        evidence = _Evidence(rank, spreads, seeds.where(~np.isin(seeds.nodes, nodes[fold == each])))
        held = nodes[fold == each][:: len(nodes) // (FOLDS * MOST_HELD) + 1]
        for first in range(0, len(chosen), width):
            found = np.dstack([rank.rows(kind, held) for kind in evidence.kinds(first, width)])
            rows += list(found.transpose(1, 0, 2)[: len(chosen) - first])
            truth += list(rank.rows(one_hot(rank, seeds, first, width), held).T[: len(chosen) - first] > 0)
    kinds = 3 + 2 * len(spreads)
    return np.vstack([np.zeros((0, kinds)), *rows]), np.concatenate([np.zeros(0, bool), *truth])


def _threshold(p: Array, truth: Array) -> float:
    """Return the probability from which on the held-out pairs have their best F1, or a half without enough of them."""
    order = np.argsort(-p, kind="stable")
    f1 = np.cumsum(truth[order]) / (np.arange(1, len(p) + 1) + truth.sum())
    return float(min(0.5, p[order][f1.argmax()])) if truth.sum() >= 20 else 0.5


def label(rank: Rank, seeds: Seeds, method: Method) -> tuple[Report, Outputs]:
    """Give each class a column of probabilities. Labelled nodes have just the classes that they were given."""
    spreads, width = _spreads(rank, seeds, method), batch_width(rank, seeds.classes)
    rows, truth = rank.remember("held out", lambda: _held_out(rank, spreads, seeds))
    typical = np.array([[1.0, 0, 0, *[1.5 / len(spreads)] * len(spreads), *[0] * len(spreads)]])
    weights = softmax.fit(np.stack([0 * rows, rows], axis=1), 1 * truth, typical, np.ones(1), 10.0)
    threshold = _threshold(1 / (1 + np.exp(-(rows * weights).sum(axis=1))), truth)
    evidence, nodes, joined = _Evidence(rank, spreads, seeds), np.unique(seeds.nodes), joined_to(rank, seeds.nodes)

    def probabilities(first: int) -> Vector:
        logits = sum(weight * kind for weight, kind in zip(weights, evidence.kinds(first, width)))
        p = rank.vector(width, np.float32, lasting=True)
        rank.each(np.copyto, p, reached(rank, seeds, first, width) / (1 + np.exp(-logits)))
        rank.put(p, nodes, rank.rows(one_hot(rank, seeds, first, width), nodes) > 0)
        return p

    outputs, predicted = Outputs(), []
    for first in range(0, seeds.classes, width):
        rank.batch, p = (
            (first // width, -(-seeds.classes // width)),
            rank.remember("batch", lambda: probabilities(first)),
        )
        outputs |= {str(first + j): (p, j) for j in range(min(width, seeds.classes - first))}
        predicted += rank.sum(lambda p: (p >= np.float32(threshold)).sum(axis=0), p).tolist()
    outputs["given"] = rank.indicator(nodes, np.uint8), 0
    names = ["frequency", "constant", "degree", *spreads, *(f"{name} by degree" for name in spreads)]
    report = {"threshold": threshold, "weights": dict(zip(names, weights)), "predicted": predicted[: seeds.classes]}
    return {**report, "unreached": rank.nodes - int(rank.sum(np.count_nonzero, joined))}, outputs


def needs_of(method: Method, seeds: Seeds) -> Needs:
    """Add to the needs of a method's walk those of the evidence, and of every class's probabilities."""
    needs = (Undirected() if isinstance(method, Auto) else method).needs(seeds, 1)
    constant = needs.constant + 10**8 + 200 * len(seeds.nodes)
    return replace(
        needs,
        cold=needs.cold + 80,
        per_node=needs.per_node + 4 * seeds.classes + 64,
        constant=constant,
        temporaries=900,
    )
