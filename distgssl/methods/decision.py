"""From columns of scores to one label and one confidence for each node."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgssl.kernels.decide import BEST, NOISE, SECOND, TOTAL, keep_best
from distgssl.methods.search import fill_from_nearest, joined_to
from distgssl.methods.seeds import Known
from distgssl.runtime.memory import Parted, Vector
from distgssl.runtime.rank import Rank, within

Array = NDArray[Any]
NO_RESIDUAL = np.empty((0, 1))
TRUST = 0.05
"""A node's scores have vanished when its own residual is more than this share of them."""
STRONG, FAINTEST = 30, 1e-25
"""No error is that many times the greatest residual, and single precision cannot follow scores below that."""
LABEL_MASK = (1 << 32) - 1
PRIOR_ROUNDS = 120


def start_tally(rank: Rank) -> dict[str, Any]:
    """Return the state of a decision that has seen no scores."""
    return {"best": rank.vector(4, np.float32), "label": rank.vector(1, np.int32), "kept": []}


def add_scores(
    rank: Rank, tally: dict[str, Any], scores: Parted, residual: Any, start: int, weights: Array, first: int
) -> None:
    """Take in the classes from `first` on, which are the columns of `scores` from `start` on."""

    def add(scores: Array, residual: Array, best: Array, label: Array) -> None:
        keep_best(scores, residual, start, weights, first, best, label.ravel())

    rank.each(add, scores, residual, tally["best"], tally["label"])


def _trusted(rank: Rank, best: Vector) -> Vector:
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
    return rank.map(lambda keys: keys > 0, keys)


def _fit_priors(rank: Rank, tally: dict[str, Any], scored: Parted, fixed: Known, priors: Array) -> Array:
    """Find class weights under which the predicted shares match the known ones, and leave `tally` using them.

    Each log-weight steps against the sign of its class's error, with a stride that halves when that flips.
    """
    classes = len(priors)
    log_weights, strides, last = np.zeros(classes), np.ones(classes), np.zeros(classes)

    def shares(log_weights: Array) -> Array:
        for scores, start, weights, first in tally["kept"]:
            add_scores(
                rank,
                tally,
                scores,
                NO_RESIDUAL,
                start,
                weights * np.exp(log_weights[first : first + len(weights)]),
                first,
            )

        def count(span: range, label: Array, scored: Array) -> Array:
            label, here = np.where(scored, label, classes).ravel(), within(fixed.nodes, span)
            label[fixed.nodes[here] - span.start] = fixed.codes[here]
            return np.bincount(label, minlength=classes + 1)[:classes]

        return rank.sum(count, rank.span, tally["label"], scored)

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


@dataclass(frozen=True)
class Rule:
    """What else decides labels."""

    priors: Array | None
    relabel: bool
    teleports: bool
    """Scores reach nodes that no path does."""
    signed: bool


def decide(rank: Rank, tally: dict[str, Any], known: Known, rule: Rule, scored: Vector | None = None) -> dict[str, Any]:
    """Return the vectors ``label`` (-1 for none) and ``confidence``, with counts and the contradicted labels."""
    scored = scored or _trusted(rank, tally["best"])
    if rule.teleports:
        rank.each(np.logical_and, scored, joined_to(rank, known.nodes), scored)
    factors = np.ones(known.classes)
    if rule.priors is not None:
        factors = _fit_priors(
            rank, tally, scored, known.where(np.full(len(known.nodes), not rule.relabel)), rule.priors
        )
    voted = np.where(rank.rows(scored, known.nodes), rank.rows(tally["label"], known.nodes), -1).ravel()
    fixed = known.where(voted < 0) if rule.relabel else known

    def judge(span: range, best: Array, label: Array, scored: Array, confidence: Array) -> Array:
        """Write the confidence. Return keys that hold the best score above the label, or zero without one."""
        lead = best[:, BEST] - best[:, SECOND] if rule.signed else best[:, BEST]
        np.divide(lead, best[:, TOTAL], out=confidence[:, 0], where=scored[:, 0] & (best[:, TOTAL] > 0))
        np.clip(confidence, 0, 1, out=confidence)
        strength, here = abs(best[:, BEST]), within(fixed.nodes, span)
        rows = fixed.nodes[here] - span.start
        strength[rows], label[rows, 0], scored[rows], confidence[rows] = np.inf, fixed.codes[here], True, 1
        return (strength.view(np.int32).astype(np.int64) << 32 | LABEL_MASK - label[:, 0].astype(np.int64)) * scored[
            :, 0
        ]

    confidence = rank.vector(1, np.float32)
    keys = rank.map(judge, rank.span, tally["best"], tally["label"], scored, confidence)
    unscored = rank.nodes - int(rank.sum(np.count_nonzero, scored))
    if unscored:
        fill_from_nearest(rank, keys)
        rank.each(
            lambda label, keys: np.copyto(label, np.where(keys, LABEL_MASK - (keys & LABEL_MASK), -1), "unsafe"),
            tally["label"],
            keys,
        )
    counts = rank.sum(lambda label: np.bincount(label.ravel() + 1, minlength=known.classes + 1), tally["label"])
    doubted = np.flatnonzero((voted >= 0) & (voted != known.codes))
    return {
        "label": tally["label"],
        "confidence": confidence,
        "counts": counts[1:],
        "unreached": int(counts[0]),
        "from_nearest": unscored - int(counts[0]),
        "contradicted": np.array([doubted, voted[doubted]]),
        "kept": [
            [scores, start, weights * factors[first : first + len(weights)], first]
            for scores, start, weights, first in tally["kept"]
        ],
    }
