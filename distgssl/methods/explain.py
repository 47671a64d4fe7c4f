"""Why a node has its class.

Θ is symmetric, so the solution for a single node's y, read at each seed, is that seed's part in the node's score.
"""

from dataclasses import dataclass

import numpy as np

from distgssl.base.types import Array, Report
from distgssl.linalg.vectors import Vector
from distgssl.methods.auto.model import Blend
from distgssl.methods.catalog import Method
from distgssl.methods.decision import Rule
from distgssl.methods.seeds import Seeds, batch_width, one_hot
from distgssl.methods.theta import Regularised
from distgssl.runtime.columns import Outputs
from distgssl.runtime.rank import Rank

NEIGHBOURS, TRACING_TOL = 10, 1e-5


@dataclass
class Explanation:
    """That of one node."""

    label: int
    confidence: float
    scores: Array
    contributions: Array
    """For each seed."""
    neighbours: Array
    shares: Array
    """Of all that its own class brings to the node, what comes through each of those neighbours."""
    evidence: dict[str, float]


def _strongest(rank: Rank, x: Vector) -> tuple[Array, Array]:
    """Return the nodes with a column's greatest positive entries, and their shares of all positive ones."""

    def top(span: range, x: Array) -> tuple[Array, Array, float]:
        rows = np.flatnonzero(x > 0)
        best = rows[np.argsort(-x[rows, 0], kind="stable")[:NEIGHBOURS]]
        return best + span.start, x[best, 0], x[rows].sum()

    nodes, values, totals = (np.hstack(each) for each in zip(*rank.collect(top, rank.span, x)))
    best = np.argsort(-values, kind="stable")[:NEIGHBOURS]
    return nodes[best], values[best] / totals.sum()


def explain(rank: Rank, seeds: Seeds, nodes: Array, method: Method, rule: Rule) -> tuple[Report, Outputs]:
    """Classify, and explain some nodes, which are in increasing order."""
    model = method.model(rank, seeds, None)
    if isinstance(model, Blend):
        model.watched = nodes
    (decision,) = model.label([seeds], rule, lambda _, decision: decision)
    labels, confidences = (rank.rows(each, nodes).ravel() for each in (decision.label, decision.confidence))
    columns = [batch.scores.band(j, j + 1) for batch in decision.batches for j in range(len(batch.factors))]
    scores, steps = np.hstack([rank.rows(column, nodes) for column in columns]), {}
    if isinstance(model, Blend):
        solver, steps = model.walks.far, model.steps
        solver.tol = model.tol or TRACING_TOL
    else:
        assert isinstance(model, Regularised)
        solver, y = model, seeds.times(np.concatenate([batch.factors for batch in decision.batches])[seeds.codes])

    def trace(first: int) -> Array:
        if isinstance(model, Blend):  # only its walks are linear in the labels
            return model.walks.trace(units, first, width, model.report["weights"])
        return rank.rows(solver.solve(one_hot(rank, units, first, width)).x, seeds.nodes) * y.weights[:, None]

    found, width, units = [], batch_width(rank, len(nodes)), Seeds.of(nodes, np.arange(len(nodes)), len(nodes))
    for first in range(0, len(nodes), width):
        parts = rank.remember("seeds", lambda: trace(first))
        solver.theta.times(rank.store(one_hot(rank, units, first, width)), links := rank.vector(width))
        for j, i in enumerate(range(first, min(len(nodes), first + width))):
            label, rival = labels[i], np.where(np.arange(seeds.classes) == labels[i], -np.inf, scores[i]).argmax()
            through = _strongest(rank, links.band(j, j + 1) * columns[label] * (label >= 0))
            evidence = {name: float(step[i, label] - step[i, rival]) for name, step in steps.items() if label >= 0}
            found.append(Explanation(int(label), float(confidences[i]), scores[i], parts[:, j], *through, evidence))
    return {"explanations": found}, {}
