"""The programs behind `classify` and `evaluate`."""

from dataclasses import replace

import numpy as np

from distgssl.base.types import Array, Report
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
    if rule.keep_scores:
        for batch in decision.batches:
            outputs.update({str(batch.first_class + j): (batch.scores, j) for j in range(len(batch.factors))})
    if rule.keep_scores or rule.keep_state:
        outputs.update(model.state)
    return {**model.report, "census": decision.census}, outputs


def evaluate(rank: Rank, seeds: Seeds, training: list[Array], method: Method, rule: Rule) -> tuple[Report, Outputs]:
    """Label the graph from each subset of the labels, and count each class's hidden, predicted and correct nodes."""
    sets = [seeds.where(chosen) for chosen in training]

    def count(i: int, decision: Decision) -> Array:
        truth, label = seeds.codes[~training[i]], rank.rows(decision.label, seeds.nodes[~training[i]]).ravel()
        groups = truth, label[label >= 0], truth[label == truth]
        return np.array([np.bincount(codes, minlength=seeds.classes) for codes in groups])

    def alone(i: int) -> Array:
        return method.model(rank, sets[i], None).label([sets[i]], rule, lambda _, decision: count(i, decision))[0]

    # A model that learns from its labels must not see the hidden ones. Any other serves all subsets at once.
    if method.learns:
        return {"counts": [rank.remember("subset", lambda: alone(i)) for i in range(len(sets))]}, {}
    return {"counts": method.model(rank, sets[0], None).label(sets, rule, count)}, {}
