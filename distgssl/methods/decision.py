"""From columns of scores to one label and one confidence for each node."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from distgssl.base.types import Array
from distgssl.graph.search import fill_from_nearest, joined_to
from distgssl.kernels.decide import BEST, NOISE, SECOND, TOTAL, keep_best
from distgssl.linalg.vectors import Vector, ratio
from distgssl.methods.seeds import Seeds
from distgssl.runtime.rank import Rank, within

NO_RESIDUAL: Any = np.empty((0, 1))
TRUST = 0.05
"""A node's scores have vanished when its own residual is more than this share of them."""
STRONG, FAINTEST = 30, 1e-25
"""No error is that many times the greatest residual, and single precision cannot follow scores below that."""
LABEL_MASK = (1 << 32) - 1
PRIOR_ROUNDS = 120


@dataclass(frozen=True)
class Rule:
    """What decides labels, besides the scores."""

    priors: Array | None = None
    """Each class's share, or NaN where it is not known."""
    relabel: bool = False
    keep_scores: bool = False
    keep_state: bool = False
    """Keep what a later run can start from."""
    mark_given: bool = False
    """Say which nodes had a label."""
    teleports: bool = False
    """Scores reach nodes that no path does."""
    support: Vector | None = None
    """Where scores have signs, confidence rises with the winner's lead times this."""


@dataclass
class ScoreBatch:
    """The scores of the classes from `first_class` on: the columns from `start` on, times their `factors`."""

    scores: Vector
    start: int
    factors: Array
    first_class: int

    def times(self, factors: Array) -> "ScoreBatch":
        """Apply a further factor for each of all classes."""
        return replace(self, factors=self.factors * factors[self.first_class : self.first_class + len(self.factors)])


@dataclass
class Leaders:
    """Each node's best two scores so far and the class of the best, with any batches that are kept."""

    best: Vector
    label: Vector
    batches: list[ScoreBatch]

    @classmethod
    def start(cls, rank: Rank) -> "Leaders":
        """Return the state before any scores."""
        return cls(rank.vector(4, np.float32), rank.vector(1, np.int32), [])

    def add(self, rank: Rank, batch: ScoreBatch, residual: Any = NO_RESIDUAL, keep: bool = False) -> None:
        """Take in a batch. The first class starts afresh."""

        def add(scores: Array, residual: Array, best: Array, label: Array) -> None:
            keep_best(scores, residual, batch.start, batch.factors, batch.first_class, best, label.ravel())

        rank.each(add, batch.scores, residual, self.best, self.label)
        self.batches += [batch] if keep else []


@dataclass
class Tally:
    """How the nodes came out."""

    predicted: Array
    """By class."""
    unreached: int
    from_nearest: int
    contradicted: Array
    """The positions of the labels that the graph votes against."""
    votes: Array
    against: Array
    """The share of each one's scores that the winning class has. The highest comes first."""
    confidences: Array
    """How many labelled nodes have a confidence in each twentieth."""


@dataclass
class Decision:
    """Each node's label, or -1, and its confidence."""

    label: Vector
    confidence: Vector
    tally: Tally
    batches: list[ScoreBatch]


def trusted(rank: Rank, best: Vector) -> Vector:
    """Say which nodes' scores stand clear of the solver's error.

    The test is against a node's own residual, so the size of the graph does not affect it. But error spreads as
    scores do, so a faint score counts only if a path of trusted nodes leads to it from a strong one.
    """
    scored = rank.map(lambda best: (best[:, TOTAL] > FAINTEST) & (best[:, NOISE] <= TRUST * best[:, TOTAL]), best)
    noise, doubted = rank.max(
        lambda best, scored: (best[:, NOISE].max(initial=0), best[~scored[:, 0], NOISE].max(initial=0)), best, scored
    )
    if not doubted:
        return scored
    keys = rank.map(lambda best, scored: np.where(scored[:, 0], best[:, TOTAL] > STRONG * noise, -1), best, scored)
    fill_from_nearest(rank, keys)
    return rank.store(keys > 0)


def _fit_priors(rank: Rank, leaders: Leaders, scored: Vector, fixed: Seeds, priors: Array) -> Array:
    """Find class weights under which the predicted shares match the known ones, and leave `leaders` using them.

    Each log-weight steps against the sign of its class's error, with a stride that halves when that flips.
    """
    classes = len(priors)
    log_weights, strides, last = np.zeros(classes), np.ones(classes), np.zeros(classes)

    def shares(log_weights: Array) -> Array:
        for batch in leaders.batches:
            leaders.add(rank, batch.times(np.exp(log_weights)))

        def count(span: range, label: Array, scored: Array) -> Array:
            label, here = np.where(scored, label, classes).ravel(), within(fixed.nodes, span)
            label[fixed.nodes[here] - span.start] = fixed.codes[here]
            return np.bincount(label, minlength=classes + 1)[:classes]

        return rank.sum(count, rank.span, leaders.label, scored)

    best = (np.inf, log_weights)
    for _ in range(PRIOR_ROUNDS):
        counts = shares(log_weights)
        errors = np.nan_to_num(counts - priors * counts.sum())
        best = min(best, (abs(errors).sum(), log_weights), key=lambda pair: pair[0])
        wrong = np.sign(errors) * (abs(errors) > max(0.5, 2e-4 * counts.sum()))
        if not wrong.any() or strides[wrong != 0].max() < 1e-4:
            break
        strides = np.minimum(strides * np.where(wrong * last < 0, 0.5, np.where(wrong * last > 0, 1.2, 1)), 4)
        log_weights, last = (log_weights - wrong * strides).clip(-40, 40), wrong
        rank.monitor.update("matching priors", 0, f"off by {abs(errors).max() / counts.sum():.2%}")
    shares(best[1])
    return np.exp(best[1])


def decide(rank: Rank, leaders: Leaders, seeds: Seeds, rule: Rule, scored: Vector | None = None) -> Decision:
    """Decide. `scored` says which nodes' scores mean anything, where the residuals do not."""
    scored, seeds = scored or trusted(rank, leaders.best), seeds.single()
    if rule.teleports:
        rank.each(np.logical_and, scored, joined_to(rank, seeds.nodes), scored)
    factors = np.ones(seeds.classes)
    if rule.priors is not None:
        factors = _fit_priors(
            rank, leaders, scored, seeds.where(np.full(len(seeds.nodes), not rule.relabel)), rule.priors
        )
    voted = np.where(rank.rows(scored, seeds.nodes), rank.rows(leaders.label, seeds.nodes), -1).ravel()
    own = rank.rows(leaders.best, seeds.nodes)
    doubted = np.flatnonzero((voted >= 0) & (voted != seeds.codes))
    against = ratio(own[:, BEST], own[:, TOTAL])
    doubted = doubted[np.argsort(-against[doubted], kind="stable")]
    fixed = seeds.where(voted < 0) if rule.relabel else seeds

    def judge(span: range, best: Array, label: Array, scored: Array, support: Any, confidence: Array) -> Array:
        """Write the confidence. Return keys that hold the best score above the label, or zero without one."""
        lead = best[:, BEST] - best[:, SECOND].clip(-best[:, TOTAL]) if rule.support else best[:, BEST]
        np.divide(lead, best[:, TOTAL], out=confidence[:, 0], where=scored[:, 0] & (best[:, TOTAL] > 0))
        if rule.support:
            confidence[:] = 1 - 1 / (1 + support * confidence)
        np.clip(confidence, 0, 1, out=confidence)
        strength, here = abs(best[:, BEST]), within(fixed.nodes, span)
        rows = fixed.nodes[here] - span.start
        strength[rows], label[rows, 0], scored[rows], confidence[rows] = np.inf, fixed.codes[here], True, 1
        keys = strength.view(np.int32).astype(np.int64) << 32 | LABEL_MASK - label[:, 0].astype(np.int64)
        return keys * scored[:, 0]

    confidence = rank.vector(1, np.float32)
    keys = rank.map(judge, rank.span, leaders.best, leaders.label, scored, rule.support, confidence)
    unscored = rank.nodes - int(rank.sum(np.count_nonzero, scored))
    if unscored:
        fill_from_nearest(rank, keys)
        rank.each(
            lambda label, keys: np.copyto(label, np.where(keys, LABEL_MASK - (keys & LABEL_MASK), -1), "unsafe"),
            leaders.label,
            keys,
        )
    counts = rank.sum(lambda label: np.bincount(label.ravel() + 1, minlength=seeds.classes + 1), leaders.label)
    bins = rank.sum(
        lambda c, label: np.bincount((19.999 * c[label >= 0]).astype(np.uint8), minlength=20), confidence, leaders.label
    )
    tally = Tally(
        counts[1:], int(counts[0]), unscored - int(counts[0]), doubted, voted[doubted], against[doubted], bins
    )
    return Decision(leaders.label, confidence, tally, [batch.times(factors) for batch in leaders.batches])
