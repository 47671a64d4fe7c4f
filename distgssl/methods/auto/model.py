"""The steps of ``--method auto``: learn the weights, add up the evidence, fit the population, and calibrate."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from distgssl.base.types import Array
from distgssl.kernels import evidence
from distgssl.linalg.vectors import Vector
from distgssl.methods.auto import population, softmax
from distgssl.methods.auto.folds import FOLDS, MOST_CELLS, HeldOut
from distgssl.methods.auto.walks import Walks
from distgssl.methods.decision import Decision, Leaders, Rule, ScoreBatch, decide
from distgssl.methods.labelling import Model
from distgssl.methods.seeds import Seeds
from distgssl.runtime.rank import Rank, within
from distgssl.runtime.warm import WarmStart

GRAPHS = {"far-reaching communities": 0.45, "dense communities": 0.35, "roles": 0.2, "links that say nothing": 0.05}
"""Typical graphs, and their odds. Learning starts from each one's weights."""
PRIOR = 0.8, 1.0, 1.2, 1.0
STIFFNESS, LEAST_WEIGHT = 50.0, 0.05
TOL = 1e-7
DOUBT = 30
"""So many held-out labels raise confidence halfway to what they show."""
CAUTION = 0.6
"""Mean confidence stays this many standard errors below what the held-out labels suggest."""


def _learn(seeds: Seeds, truth: Array, found: Array, typical: dict[str, tuple[float, ...]]) -> dict[str, float]:
    """Fit one weight for each kind of evidence, and one for the counts of the other labels."""
    counts = np.log(seeds.counts - (truth[:, None] == np.arange(seeds.classes)) + 0.5)
    centres, odds = np.array([*typical.values(), PRIOR]).T, np.array([*GRAPHS.values()])
    weights = softmax.fit(np.dstack([found, counts]), truth, centres, odds, STIFFNESS)
    return {name: float(w) * bool(abs(w) >= LEAST_WEIGHT) for name, w in zip([*typical, "prior"], weights)}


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
    rank: Rank, before: Vector, after: population.Population, open_: Vector, held: Array, right: Array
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
    return _sharpness(rank.rows(after.logits, sample), claimed - excess - margin)


@dataclass
class Blend(Model):
    """The model. Its scores are probabilities."""

    rank: Rank
    start: WarmStart | None
    metric: str
    preconditioner: str | None
    tol: float | None
    max_iter: int

    def label(self, sets: list[Seeds], rule: Rule, finish: Callable[[int, Decision], Any]) -> list[Any]:
        rank, (seeds,) = self.rank, sets
        classes, walks = seeds.classes, Walks(rank, seeds, self.preconditioner, self.max_iter, self.start)
        # On a large graph, only the folds that fit into one batch of eight columns.
        held = HeldOut.of(seeds, FOLDS if walks.cheap or rule.relabel else min(FOLDS, max(1, 8 // classes)))
        found = walks.held_out(held) if held.training else np.zeros((0, classes, len(walks.typical)))
        informed = np.ptp(found, axis=1).any(axis=1)
        found, hidden = found[informed], held.seeds.where(informed)
        weights = _learn(seeds, hidden.codes, found, walks.typical)
        hidden_logits = found @ np.array([weights[name] for name in walks.typical])

        far, scored, solved = walks.finish(self.tol or TOL, self.tol is None and not rule.keep_scores)
        logits = rank.vector(classes, np.float32)
        walks.add(logits, weights, far)

        def hide_own(span: range, logits: Array) -> None:  # a labelled node is judged by the rest of the graph
            here = within(hidden.nodes, span)
            logits[hidden.nodes[here] - span.start] = hidden_logits[here]

        rank.each(hide_own, rank.span, logits)
        rank.each(evidence.rule_out, far, logits)
        ties = float(np.clip((weights["direction"] + weights["undirected"]) / 1.3, 0, 1))
        fixed = seeds.where(np.full(len(seeds.nodes), not rule.relabel))
        fitted = population.fit(rank, logits, scored, seeds, fixed, weights["prior"], ties)

        if self.metric == "balanced":
            rank.each(np.subtract, fitted.logits, fitted.offset.astype(np.float32), fitted.logits)
            fitted.offset = np.zeros(classes)
        hidden_logits += fitted.offset
        right, scores = hidden_logits.argmax(axis=1) == hidden.codes, fitted.logits
        open_ = scored & ~rank.placed(fixed.nodes, 0 * fixed.codes, fixed.codes >= 0, 1)
        sharpness = _calibrate(rank, logits, fitted, open_, hidden_logits, right)
        rank.each(evidence.to_probabilities, scores, scored, sharpness)
        leaders = Leaders.start(rank)
        leaders.add(rank, ScoreBatch(scores, 0, np.ones(classes), 0), keep=True)
        decision = decide(rank, leaders, seeds, rule, scored)
        if rule.priors is not None:
            rank.each(np.multiply, scores, decision.batches[0].factors, scores)

        claims = fitted.like_labels and len(right) > 0
        recalls = [right[hidden.codes == code].mean() for code in np.unique(hidden.codes)]
        self.state = {f"walk {code}": (far, code) for code in range(classes)}
        self.report = {
            "metric": self.metric,
            "weights": weights,
            "dropped": [name for name, weight in weights.items() if not weight],
            "folds": len(held.training),
            "held_out": len(right),
            "labels_resemble_the_rest": fitted.like_labels,
            "held_out_accuracy": right.mean() if claims else None,
            "held_out_balanced_accuracy": np.mean(recalls) if claims else None,
            **solved,
        }
        return [finish(0, decision)]
