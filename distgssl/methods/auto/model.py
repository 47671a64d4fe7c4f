"""The steps of ``--method auto``: learn the weights, add up the evidence, fit the population, and calibrate."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from distgssl.base.types import Array
from distgssl.kernels import evidence
from distgssl.linalg.vectors import Vector
from distgssl.methods.auto import calibration, features, population, softmax, trees
from distgssl.methods.auto.features import Side
from distgssl.methods.auto.folds import FOLDS, HeldOut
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


def _left_to_degrees(found: Array) -> float:
    """Return the say of degrees, which ends where features or scores bring half of the weighted evidence."""
    says = np.sqrt(np.square(found - found.mean(axis=1, keepdims=True)).sum(axis=(0, 1)))
    return max(0, 1 - 2 * says[len(Walks.typical) :].sum() / (says.sum() or 1))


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
    walks: Walks = field(init=False)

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

    def _add_up(self, weights: dict[str, float], far: Vector, side: Side) -> Vector:
        logits = self.rank.vector(far.columns, np.float32)
        for name in self.walks.add(logits, weights, far):
            self._note(name, logits)
        for name, kind in side.kinds.items():
            self.rank.each(np.add, logits, kind * np.float32(weights[name]), logits)
            self._note(name, logits)
        return logits

    def _decide(self, scores: Vector, scored: Vector, seeds: Seeds, rule: Rule) -> Decision:
        leaders = Leaders.start(self.rank)
        leaders.add(self.rank, ScoreBatch(scores, 0, np.ones(seeds.classes), 0), keep=True)
        decision = decide(self.rank, leaders, seeds, rule, scored)
        if rule.priors is not None:
            self.rank.each(np.multiply, scores, decision.batches[0].factors, scores)
        return decision

    def label(self, sets: list[Seeds], rule: Rule, finish: Callable[[int, Decision], Any]) -> list[Any]:
        rank, (seeds,) = self.rank, sets
        self.walks = Walks(rank, seeds, self.preconditioner, self.tol or TOL, self.max_iter, self.start)
        side = self._side(single := seeds.single())
        hidden, found, folds = self._held_out(self.walks, side, rule.relabel)
        weights = _learn(single, hidden.codes, found, side)
        found = found * np.array([*weights.values()][:-1])

        far, scored, solved = self.walks.finish(self.tol is None and not rule.keep_scores)
        logits, grown, usual = self._add_up(weights, far, side), 0.0, population.have_usual_degrees(rank, single)
        rank.put(logits, hidden.nodes, found.sum(axis=2))  # a labelled node is judged by the rest of the graph
        if self.features and usual:  # or they learn how the labels were picked
            grown = self._grow_trees(logits, weights["prior"] * np.log(single.counts + 0.5), side, seeds, hidden)
            self._note("trees", logits)
        hidden_logits, described = rank.rows(logits, hidden.nodes), side.present or rank.numbers < 0
        rank.each(evidence.rule_out, far, described, logits)
        rank.each(np.logical_or, scored, described, scored)

        # Labels that were picked by degree are too easy to tell apart to show that links do not join like nodes.
        ties = float(np.clip((weights["direction"] + weights["undirected"]) / 1.3, 0 if usual else 0.5, 1))
        fixed = single.where(np.full(len(single.nodes), not rule.relabel))
        degrees = 0.0 if grown else _left_to_degrees(found)
        fitted = population.fit(rank, logits, scored, single, fixed, weights["prior"], ties, degrees)
        scores, offset, fair = fitted.logits, fitted.offset, usual and fitted.shares_agree
        if self.metric == "balanced":
            rank.each(np.subtract, scores, offset.astype(np.float32), scores)
            offset = 0 * offset
        self._note("prior", logits, offset)
        self._note("neighbours and degrees", scores)

        check = calibration.Check(hidden_logits + offset, hidden.codes)
        unlabelled = scored & ~rank.indicator(fixed.nodes)
        discount = check.discount(fair)
        sharpness = calibration.sharpness(rank, logits + offset.astype(np.float32), scores, unlabelled, discount)
        rank.each(evidence.to_probabilities, scores, scored, sharpness)

        claims = fair and len(hidden.nodes) > 0
        self.steps = {name: sharpness * step for name, step in self.steps.items()}
        self.state = {f"walk {code}": (far, code) for code in range(seeds.classes)}
        self.report = {
            "metric": self.metric,
            "weights": weights,
            "dropped": [name for name, weight in weights.items() if not weight],
            "trees": grown,
            "folds": folds,
            "held_out": len(hidden.nodes),
            "labels_resemble_the_rest": fair,
            "held_out_accuracy": check.right.mean() if claims else None,
            "held_out_balanced_accuracy": np.mean(check.recalls) if claims else None,
            **solved,
        }
        return [finish(0, self._decide(scores, scored, seeds, rule))]
