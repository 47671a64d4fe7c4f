"""``--method auto``: a blend of walks whose weights are learned from held-out labels.

The labels are dealt into folds that are solved as extra columns. Scores are linear in the labels, so the folds
add up to the full solve, and a labelled node's scores from the other folds are held-out ones.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from distgssl.base.types import Array
from distgssl.graph.search import components
from distgssl.kernels import dense
from distgssl.linalg.vectors import Vector, beside, ratio
from distgssl.methods import softmax, walks
from distgssl.methods.decision import TRUST, Decision, Leaders, Rule, ScoreBatch, decide
from distgssl.methods.labelling import Model
from distgssl.methods.seeds import Seeds, batch_width, one_hot, side_by_side
from distgssl.methods.stationary import Teleport
from distgssl.methods.theta import Regularised
from distgssl.methods.walks import inverse_root
from distgssl.runtime.matrix import Matrix
from distgssl.runtime.rank import Rank, within

ALPHAS = {"flow": 0.9, "authority": 0.7, "hub": 0.7, "undirected": 0.99}
FEATURES = (*ALPHAS, "prior", "degree")
TYPICAL = np.array(
    [
        [0.0, 0.0, 0.05, 2.8, 0.3, 0.0],  # sparse graphs whose classes are far-reaching communities
        [0.25, 0.35, 0.5, 1.4, 0.75, 0.1],  # denser ones, where shared neighbours say as much
        [-0.65, 1.25, 0.2, 0.05, 1.85, 0.9],  # classes that are roles: alike nodes share parents, not links
    ]
)
"""Rounded from the weights that citation, blog, encyclopaedia and university graphs choose with many labels."""
ODDS, STIFFNESS = np.array([0.45, 0.35, 0.2]), 25.0
FLOOR = 0.02
"""Added to each share, over the number of classes, so that a walk that never arrives has a finite say."""
DEGREE_SHRINK = 3
MOST_CELLS = 200_000
"""Held-out nodes times classes."""


def _log_shares(scores: Array, mass: Array) -> Array:
    shares = scores.clip(0) * ratio(np.ones(1), mass).astype(scores.dtype)
    total, classes = shares.sum(axis=1, keepdims=True), scores.shape[1]
    return np.log(np.divide(shares, total, out=np.full_like(shares, 1 / classes), where=total > 0) + FLOOR / classes)


def _centred(scores: Array, mass: Array, main_mass: Array, main: Array) -> Array:
    """Return each node's direction away from the mixture that the main component tends to as α nears one.

    Only the labels inside that component count towards the mixture, since no other's mass ever gets there.
    """
    main_mass = np.where(main_mass > 1e-9 * mass, main_mass, 0)
    mixture, scale = ratio(main_mass, main_mass.sum(axis=-1, keepdims=True)), inverse_root(main_mass)
    scores = ratio(scores, abs(scores).sum(axis=1, keepdims=True))
    away = np.where(main, (scores - mixture * scores.sum(axis=1, keepdims=True)) * scale, ratio(scores, mass))
    away -= away.mean(axis=1, keepdims=True)
    return ratio(away, np.linalg.norm(away, axis=1, keepdims=True))


def _feature(name: str, scores: Array, masses: Array, main: Array) -> Array:
    return _centred(scores, masses[0], masses[1], main) if name == "undirected" else _log_shares(scores, masses[0])


def _solve_walk(rank: Rank, name: str, seeds: Seeds, part: Array, main: Vector, model: "Blend") -> dict[str, Any]:
    """Return the walk's scores, with a labelled node's own part left out, and each part's masses."""
    theta, classes, parts = getattr(walks, name)(rank, model.teleport), seeds.classes, part.max() + 1
    # The fewer the labels, the fainter the scores far from them.
    tol = model.tol * min(1, 30 * np.sqrt(len(seeds.nodes) / rank.nodes))
    solver = Regularised(theta, ALPHAS[name], model.preconditioner, tol, model.teleport.limit, stage=f"the {name} walk")
    sides = {"authority": "in", "hub": "out"}
    root = theta.root or rank.map(np.sqrt, Matrix(rank, sides[name]).row_sums())
    columns = side_by_side([seeds.where(part == q) for q in range(parts)])
    width, weights = batch_width(rank, columns.classes), [rank.map(np.asarray, root), rank.map(np.multiply, root, main)]

    def start() -> dict[str, Any]:
        return {
            "scores": rank.vector(classes, np.float32),
            "noise": rank.vector(1, np.float32),
            "masses": [],
            "iterations": 0,
            "residual": 0.0,
        }

    for s in rank.loop("walk", start):
        first = s.step * width
        if first >= columns.classes:
            masses = np.hstack(s.masses)[:, : columns.classes].reshape(2, parts, classes)
            return {**vars(s), "masses": masses, "stationary": theta.stationary}
        rank.batch, y = (s.step, -(-columns.classes // width)), one_hot(rank, columns, first, width)
        # Every label of the undirected walk carries the same mass, whatever its degree.
        solution = solver.solve(ratio(y, root) if name == "undirected" else y)
        s.masses.append(np.array([rank.sum(dense.column_sums, solution.x, weight) for weight in weights]))
        last = min(first + width, columns.classes)

        def add(span: range, scores: Array, noise: Array, f: Array, residual: Array) -> None:
            here = within(seeds.nodes, span)
            for q in range(first // classes, (last - 1) // classes + 1):
                low, high = max(first, q * classes), min(last, (q + 1) * classes)
                f[seeds.nodes[here][part[here] == q] - span.start, low - first : high - first] = 0
                scores[:, low - q * classes : high - q * classes] += f[:, low - first : high - first].astype(np.float32)
            if name == "undirected":
                np.maximum(noise[:, 0], abs(residual).max(axis=1, initial=0), out=noise[:, 0], casting="same_kind")

        rank.each(add, rank.span, s.scores, s.noise, solution.x, solution.residual)
        s.iterations, s.residual = s.iterations + solution.iterations, max(s.residual, solution.relative)
        del solution
    raise AssertionError


def _degrees(rank: Rank) -> Vector:
    """Return log(1 + degree), in and out, standardised."""
    logs = rank.store(np.log1p(beside(Matrix(rank, "in").row_counts(), Matrix(rank, "out").row_counts())))
    mean = rank.sum(dense.column_sums, logs) / rank.nodes
    spread = np.sqrt(rank.sum(lambda logs: dense.dot(x := logs - mean, x), logs) / rank.nodes + 1e-9)
    return rank.map(lambda logs: ((logs - mean) / spread).astype(np.float32), logs)


def _learn(features: Array, truth: Array) -> tuple[Array, list[str]]:
    """Fit the weights, then drop each walk without which the held-out labels are explained better."""
    kept = np.ones(len(FEATURES), bool)
    weights, evidence = softmax.fit(features, truth, TYPICAL, ODDS, STIFFNESS)
    # Few labels cannot show that a walk is useless, and the typical weights are then the better guide.
    for j in range(len(ALPHAS) if len(truth) >= 100 else 0):
        trial = kept & (np.arange(len(FEATURES)) != j)
        fitted, fit = softmax.fit(features[:, :, trial], truth, TYPICAL[:, trial], ODDS, STIFFNESS)
        if fit > evidence:
            kept, evidence, weights = trial, fit, np.zeros(len(FEATURES))
            weights[kept] = fitted
    return weights, [name for name, keep in zip(FEATURES, kept) if not keep]


@dataclass
class Blend(Model):
    """The model."""

    rank: Rank
    teleport: Teleport
    metric: str
    preconditioner: str | None
    tol: float

    def label(self, sets: list[Seeds], rule: Rule, finish: Callable[[int, Decision], Any]) -> list[Any]:
        decision, self.report, self.stationary = blend(self.rank, sets[0], self, rule)
        for batch in decision.batches:
            self.rank.each(np.multiply, batch.scores, batch.factors, batch.scores)
        return [finish(0, decision)]


def blend(rank: Rank, seeds: Seeds, recipe: Blend, rule: Rule) -> tuple[Decision, dict[str, Any], Vector | None]:
    """Return the decision, whose scores are probabilities, a report, and π."""
    classes, counts, labels = seeds.classes, seeds.counts, components(rank)
    homes = rank.rows(labels, seeds.nodes).ravel()
    values, sizes = np.unique(homes, return_counts=True)
    main = Vector(lambda i: labels[i] == values[sizes.argmax()])
    folds = 3 if rank.graph.edges > 10**6 and len(seeds.nodes) > 30 * classes else 5
    fold = seeds.folds(folds)
    part = np.unique(fold, return_inverse=True)[1]
    solved = {
        name: rank.remember("walk", lambda: _solve_walk(rank, name, seeds, part, main, recipe)) for name in ALPHAS
    }
    far = solved["undirected"]
    scored = rank.map(
        lambda scores, noise: TRUST * abs(scores).sum(axis=1) > noise[:, 0] + 1e-27, far["scores"], far["noise"]
    )

    degrees = _degrees(rank)
    own_degrees, own_class = rank.rows(degrees, seeds.nodes).astype(np.float64), np.arange(classes)
    sums = np.column_stack([np.bincount(seeds.codes, column, classes) for column in own_degrees.T])
    held = np.flatnonzero((fold >= 0) & rank.rows(scored, seeds.nodes).ravel())
    held = held[:: len(held) * classes // MOST_CELLS + 1]
    nodes, truth = seeds.nodes[held], seeds.codes[held]
    is_own, inside = truth[:, None] == own_class, rank.rows(main, nodes)
    columns = [
        _feature(
            name,
            rank.rows(walk["scores"], nodes).astype(np.float64),
            walk["masses"].sum(axis=1)[:, None] - walk["masses"][:, part[held]],
            inside,
        )
        for name, walk in solved.items()
    ]
    means = (sums - is_own[:, :, None] * own_degrees[held, None]) / (counts - is_own + DEGREE_SHRINK)[:, :, None]
    columns += [np.log(counts - is_own + 0.5), (means * (own_degrees[held, None] - means / 2)).sum(axis=2)]
    features = np.stack(columns, axis=2)
    weights, dropped = _learn(features, truth)

    factors = 1 / (counts + 0.5) if recipe.metric == "balanced" else np.ones(classes)
    means = sums / (counts + DEGREE_SHRINK)[:, None]
    offset = weights[-2] * np.log(counts + 0.5) - weights[-1] * np.square(means).sum(axis=1) / 2 + np.log(factors)

    def probabilities(main: Array, degrees: Array, *scores: Array) -> Array:
        logits = offset + weights[-1] * (degrees[:, :1] * means[:, 0] + degrees[:, 1:] * means[:, 1])
        for name, weight, rows in zip(solved, weights, scores):
            logits += weight * _feature(name, rows, solved[name]["masses"].sum(axis=1), main) if weight else 0
        return softmax.softmax(logits)

    scores = rank.map(probabilities, main, degrees, *(walk["scores"] for walk in solved.values()))
    leaders = Leaders.start(rank)
    leaders.add(rank, ScoreBatch(scores, 0, np.ones(classes), 0), keep=True)
    decision = decide(rank, leaders, seeds, rule, scored)
    right = (features @ weights + np.log(factors)).argmax(axis=1) == truth
    report = {
        "metric": recipe.metric,
        "weights": dict(zip(FEATURES, weights)),
        "dropped": dropped,
        "folds": folds,
        "held_out": len(held),
        "held_out_accuracy": right.mean() if len(held) else None,
        "held_out_balanced_accuracy": np.mean([right[truth == c].mean() for c in np.unique(truth)])
        if len(held)
        else None,
        "iterations": sum(walk["iterations"] for walk in solved.values()),
        "residual": max(walk["residual"] for walk in solved.values()),
    }
    return decision, report, solved["flow"]["stationary"]
