"""The steps of ``--method auto``: learn the weights, add up the evidence, fit the population, and calibrate."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from distgssl.base.types import Array
from distgssl.kernels import evidence
from distgssl.linalg.vectors import Vector
from distgssl.methods.auto import features, population, softmax, trees
from distgssl.methods.auto.features import Side
from distgssl.methods.auto.folds import FOLDS, MOST_CELLS, HeldOut
from distgssl.methods.auto.walks import Walks
from distgssl.methods.decision import Decision, Leaders, Rule, ScoreBatch, decide
from distgssl.methods.labelling import Model
from distgssl.methods.seeds import Seeds, in_bands, one_hot
from distgssl.points.by_node import NodeRows
from distgssl.runtime.matrix import Matrix
from distgssl.runtime.rank import Rank
from distgssl.runtime.warm import WarmStart

GRAPHS = {"far-reaching communities": 0.9, "dense communities": 0.05, "roles": 0.04, "links that say nothing": 0.01}
"""Typical graphs, and their odds. Learning starts from each one's weights."""
PRIOR = 0.8, 1.0, 1.2, 1.0
WALKS_BESIDE = 0.3
"""Beside features or scores, the walks typically keep this share of their weights."""
STIFFNESS, LEAST_WEIGHT = 50.0, 0.05
TOL = 1e-7
DOUBT = 30
"""So many held-out labels raise confidence halfway to what they show."""
CAUTION = 0.6
"""Mean confidence stays this many standard errors below what the held-out labels suggest."""


def _learn(seeds: Seeds, truth: Array, found: Array, side: Side) -> dict[str, float]:
    """Fit one weight for each kind of evidence, and one for the counts of the other labels."""
    counts = np.log(seeds.counts - (truth[:, None] == np.arange(seeds.classes)) + 0.5)
    centres = np.array([*Walks.typical.values(), *([0] * len(GRAPHS) for _ in side.kinds), PRIOR]).T
    odds = np.array([*GRAPHS.values()])
    if side.kinds:  # it may be useless, so the graphs without it stay among the typical ones
        shares = np.array([features.TYPICAL[name] for name in side.kinds]).T / (1 + (len(side.kinds) > 6))
        walks = centres[[0, 1, 3], : len(Walks.typical)] * WALKS_BESIDE
        centres = np.vstack([centres, np.hstack([walks, shares, np.ones((3, 1))])])
        odds = np.append(odds, np.ones(3))
    weights = softmax.fit(np.dstack([found, counts]), truth, centres, odds, STIFFNESS)
    names = [*Walks.typical, *side.kinds, "prior"]
    return {name: float(w) * bool(abs(w) >= LEAST_WEIGHT or name in side.kinds) for name, w in zip(names, weights)}


def _sharpness(logits: Array, confidence: float) -> float:
    """Return the factor, at most one, that gives some rows of logits this mean confidence."""
    low, high = 0.02, 1.0
    for _ in range(12):
        middle = np.sqrt(low * high)
        low, high = (
            (low, middle) if softmax.softmax(middle * logits).max(axis=1).mean() > confidence else (middle, high)
        )
    return high


def _calibrate(
    rank: Rank, before: Vector, after: population.Population, open_: Vector, held: Array, right: Array, risk: float
) -> float:
    """Return the sharpness for the final logits, which count the same evidence again through each node's neighbours.

    Their mean confidence is brought to that of the logits `before`, less any excess that the `held` ones show. A
    shortfall counts only if the labels are a fair sample.
    """
    sample = np.arange(0, rank.nodes, rank.nodes * before.columns // (MOST_CELLS // 4) + 1)
    sample = sample[rank.rows(open_, sample).ravel()]
    if not len(sample):
        return 1.0
    accuracy = (right.sum() + 1) / (len(right) + 2)
    excess = (softmax.softmax(held).max(axis=1) - right).sum()
    excess = excess / len(right) if excess > 0 else excess / (len(right) + DOUBT) * after.like_labels
    claimed = softmax.softmax(rank.rows(before, sample) + after.offset).max(axis=1).mean()
    margin = CAUTION * np.sqrt(accuracy * (1 - accuracy) / max(len(right), 4))
    return _sharpness(rank.rows(after.logits, sample), claimed - excess - margin - risk)


@dataclass
class Blend(Model):
    """The model. Its scores are probabilities."""

    rank: Rank
    start: WarmStart | None
    metric: str
    preconditioner: str | None
    tol: float | None
    max_iter: int
    features: NodeRows | None
    base_scores: NodeRows | None
    watched: Array | None = None
    """Nodes whose logits are followed, in `steps`."""
    steps: dict[str, Array] = field(default_factory=dict)

    def _note(self, step: str, logits: Vector, offset: Array | float = 0.0) -> None:
        """Record what a step added to the watched nodes' logits."""
        if self.watched is not None:
            self.steps[step] = self.rank.rows(logits, self.watched) + offset - sum(self.steps.values())

    def _side(self, seeds: Seeds) -> Side:
        side = Side()
        for rows, add in ((self.features, features.add_features), (self.base_scores, features.add_base_scores)):
            if rows:
                add(side, features.Filters(self.rank), rows, seeds)
        return side

    def _held_out(self, walks: Walks, side: Side, every_fold: bool) -> tuple[Seeds, Array, int]:
        """Return the hidden labels about which there is evidence, that evidence, and the number of folds."""
        seeds = walks.seeds
        # On a large graph, only the folds that fit into one batch of eight columns.
        held = HeldOut.of(seeds, FOLDS if walks.cheap or every_fold else min(FOLDS, max(1, 8 // seeds.classes)))
        found = walks.held_out(held) if held.training else np.zeros((0, seeds.classes, len(walks.typical)))
        found = np.dstack([found, *(self.rank.rows(kind, held.seeds.nodes) for kind in side.kinds.values())])
        informed = np.ptp(found, axis=1).any(axis=1)
        return held.seeds.where(informed), found[informed], len(held.training)

    def _grow_trees(self, logits: Vector, offset: Array, side: Side, seeds: Seeds, hidden: Seeds) -> float:
        rank, inputs = self.rank, [population.traits(self.rank), *side.leading]
        y = rank.store(one_hot(rank, seeds, 0, seeds.classes, np.float32))
        for direction in ("out", "in")[: 1 + rank.graph.directed]:
            matrix = Matrix(rank, direction)
            inputs.append(votes := rank.vector(seeds.classes, np.float32))
            in_bands(rank, lambda y, out: matrix.times(y, out=out), y, votes)
            if loops := matrix.loops():  # a node's own label must not come back to it
                rank.each(np.subtract, votes, y * loops, votes)
            rank.each(evidence.to_shares, votes, np.ones(seeds.classes), 0.0)
        inputs += [kind for name, kind in side.kinds.items() if name.startswith("neighbours'")]
        return trees.blend_in(rank, logits, offset, inputs, hidden)

    def label(self, sets: list[Seeds], rule: Rule, finish: Callable[[int, Decision], Any]) -> list[Any]:
        rank, (seeds,) = self.rank, sets
        classes, walks = seeds.classes, Walks(rank, seeds, self.preconditioner, self.max_iter, self.start)
        self.walks, side = walks, self._side(single := seeds.single())
        hidden, found, folds = self._held_out(walks, side, rule.relabel)
        weights = _learn(single, hidden.codes, found, side)

        far, scored, solved = walks.finish(self.tol or TOL, self.tol is None and not rule.keep_scores)
        logits, described = rank.vector(classes, np.float32), side.present or rank.numbers < 0
        for name in walks.add(logits, weights, far):
            self._note(name, logits)
        for name, kind in side.kinds.items():
            rank.each(np.add, logits, kind * np.float32(weights[name]), logits)
            self._note(name, logits)
        # A labelled node is judged by the rest of the graph.
        rank.put(logits, hidden.nodes, found @ np.array([*weights.values()][:-1]))
        solved["trees"] = 0.0
        if self.features and population.have_usual_degrees(rank, single):  # or they would learn how labels were picked
            offset = weights["prior"] * np.log(single.counts + 0.5)
            solved["trees"] = self._grow_trees(logits, offset, side, seeds, hidden)
            self._note("trees", logits)
        hidden_logits = rank.rows(logits, hidden.nodes).astype(np.float64)
        rank.each(evidence.rule_out, far, described, logits)
        rank.each(np.logical_or, scored, described, scored)

        ties = float(np.clip((weights["direction"] + weights["undirected"]) / 1.3, 0, 1))
        says = [
            np.square(x - x.mean(axis=1, keepdims=True)).sum() ** 0.5
            for x in (found * np.array([*weights.values()][:-1])).transpose(2, 0, 1)
        ]
        degrees = 0.0 if solved["trees"] else max(0, 1 - 2 * sum(says[len(walks.typical) :]) / (sum(says) or 1))
        fixed = single.where(np.full(len(single.nodes), not rule.relabel))
        fitted = population.fit(rank, logits, scored, single, fixed, weights["prior"], ties, degrees)
        if self.metric == "balanced":
            rank.each(np.subtract, fitted.logits, fitted.offset.astype(np.float32), fitted.logits)
            fitted.offset = np.zeros(classes)

        self._note("prior", logits, fitted.offset)
        self._note("neighbours and degrees", fitted.logits)
        hidden_logits += fitted.offset
        right, scores = hidden_logits.argmax(axis=1) == hidden.codes, fitted.logits
        open_ = scored & ~rank.placed(fixed.nodes, 0 * fixed.codes, fixed.codes >= 0, 1)
        recalls = [right[hidden.codes == code].mean() for code in np.unique(hidden.codes)]
        # Equal counts say nothing of the classes' shares. If the links do not either, the worst may be the largest.
        risk = (1 - ties) * (np.mean(recalls) - min(recalls)) if recalls and np.ptp(single.counts) <= 1 else 0.0
        sharpness = _calibrate(rank, logits, fitted, open_, hidden_logits, right, risk)
        self.steps = {name: sharpness * step for name, step in self.steps.items()}
        rank.each(evidence.to_probabilities, scores, scored, sharpness)
        leaders = Leaders.start(rank)
        leaders.add(rank, ScoreBatch(scores, 0, np.ones(classes), 0), keep=True)
        decision = decide(rank, leaders, seeds, rule, scored)
        if rule.priors is not None:
            rank.each(np.multiply, scores, decision.batches[0].factors, scores)

        claims = fitted.like_labels and len(right) > 0
        self.state = {f"walk {code}": (far, code) for code in range(classes)}
        self.report = {
            "metric": self.metric,
            "weights": weights,
            "dropped": [name for name, weight in weights.items() if not weight],
            "folds": folds,
            "held_out": len(right),
            "labels_resemble_the_rest": fitted.like_labels,
            "held_out_accuracy": right.mean() if claims else None,
            "held_out_balanced_accuracy": np.mean(recalls) if claims else None,
            **solved,
        }
        return [finish(0, decision)]
