"""The programs behind `classify` and `evaluate`."""

from dataclasses import dataclass, replace

import numpy as np

from distgssl.base.types import Array, Report
from distgssl.linalg.vectors import ratio
from distgssl.methods import multi_label
from distgssl.methods.catalog import Method
from distgssl.methods.decision import Decision, Rule
from distgssl.methods.seeds import Seeds
from distgssl.runtime.columns import Outputs
from distgssl.runtime.needs import Needs
from distgssl.runtime.rank import Rank
from distgssl.runtime.warm import WarmStart


def needs_of(method: Method, seeds: Seeds, rule: Rule, sets: int = 1) -> Needs:
    """Add to a method's own needs those of the labels, and of any scores that are kept."""
    needs, kept = method.needs(seeds, sets), 8 * seeds.classes * (rule.keep_scores or rule.priors is not None)
    return replace(needs, per_node=needs.per_node + kept, constant=needs.constant + 64 * len(seeds.nodes) * sets)


def classify(rank: Rank, seeds: Seeds, method: Method, rule: Rule, start: WarmStart | None) -> tuple[Report, Outputs]:
    """Label every node. If the rule keeps scores, the outputs also hold each class's, and the model's state."""
    model = method.model(rank, seeds, start)
    (decision,) = model.label([seeds], rule, lambda _, decision: decision)
    outputs: Outputs = {"label": (decision.label, 0), "confidence": (decision.confidence, 0)}
    if rule.mark_given:
        outputs["given"] = rank.indicator(seeds.nodes, np.uint8), 0
    if rule.keep_scores:
        for batch in decision.batches:
            outputs.update({str(batch.first_class + j): (batch.scores, j) for j in range(len(batch.factors))})
    if rule.keep_scores or rule.keep_state:
        outputs.update(model.state)
    return {**model.report, "tally": decision.tally}, outputs


@dataclass
class Trial:
    """What became of the hidden nodes. With several labels to a node, truth and label have a column for each class."""

    nodes: Array
    truth: Array
    label: Array
    confidence: Array
    scores: Array | None
    """Each class's share of a node's scores, if they were kept."""


def evaluate(rank: Rank, seeds: Seeds, training: list[Array], method: Method, rule: Rule) -> tuple[Report, Outputs]:
    """Label the graph from each subset of the labels, and return a trial for each."""
    sets = [seeds.where(chosen) for chosen in training]

    def judge(i: int, decision: Decision) -> Trial:
        hidden, scores = seeds.where(~training[i]).single(), None
        if rule.keep_scores:
            parts = [rank.rows(b.scores, hidden.nodes)[:, b.start :][:, : len(b.factors)] for b in decision.batches]
            scores = np.hstack(parts)
            scores = ratio(scores, abs(scores).sum(axis=1, keepdims=True)).astype(np.float32)
        label, confidence = (rank.rows(each, hidden.nodes).ravel() for each in (decision.label, decision.confidence))
        return Trial(hidden.nodes, hidden.codes, label, confidence, scores)

    def alone(i: int) -> Trial:
        return method.model(rank, sets[i], None).label([sets[i]], rule, lambda _, decision: judge(i, decision))[0]

    # A model that learns from its labels must not see the hidden ones. Any other serves all subsets at once.
    if method.learns:
        return {"trials": [rank.remember("subset", lambda: alone(i)) for i in range(len(sets))]}, {}
    return {"trials": method.model(rank, sets[0], None).label(sets, rule, judge)}, {}


def evaluate_several(rank: Rank, seeds: Seeds, training: list[Array], method: Method) -> tuple[Report, Outputs]:
    """Do the same where a node may have several classes."""

    def judge(chosen: Array) -> Trial:
        (report, outputs), hidden = multi_label.label(rank, seeds.where(chosen), method), seeds.where(~chosen)
        nodes, rows = np.unique(hidden.nodes, return_inverse=True)
        scores = np.hstack([rank.rows(p, nodes) for name, (p, j) in outputs.items() if name.isdecimal() and not j])[
            :, : seeds.classes
        ]
        truth = np.zeros(scores.shape, bool)
        truth[rows, hidden.codes] = True
        return Trial(nodes, truth, scores >= np.float32(report["threshold"]), scores.max(axis=1), scores)

    return {"trials": [rank.remember("subset", lambda: judge(chosen)) for chosen in training]}, {}
