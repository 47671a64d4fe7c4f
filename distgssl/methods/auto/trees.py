"""Extra trees over the blend, for what no weighted sum can see. They count as far as their out-of-bag scores earn."""

import numpy as np

from distgssl.base.types import Array
from distgssl.linalg.vectors import Vector
from distgssl.methods.auto import softmax
from distgssl.methods.seeds import Seeds
from distgssl.runtime.rank import Rank

LEAST_LABELS, MOST_LABELS, TREES = 100, 10_000, 100
LEAST_GAIN = 0.005
"""In log loss. For less, predicting every node is not worth its time."""


def blend_in(rank: Rank, logits: Vector, offset: Array, inputs: list[Vector], hidden: Seeds) -> float:
    """Improve logits in place, and return the trees' share. At `hidden` nodes nothing may depend on their own label."""
    from sklearn.ensemble import ExtraTreesClassifier

    hidden = hidden.where(np.arange(len(hidden.nodes)) % (len(hidden.nodes) // MOST_LABELS + 1) == 0)
    if len(hidden.nodes) < LEAST_LABELS:
        return 0.0

    def table(logits: Array, *others: Array) -> tuple[Array, Array]:
        p = softmax.softmax(logits + offset)
        return p, np.hstack([p, *others], dtype=np.float32)

    def mixed(p: Array, votes: Array, share: float) -> Array:
        p = (1 - share) * p
        p[:, forest.classes_] += share * votes
        return np.log(p + 1e-6)

    rank.monitor.update("growing trees")
    p, rows = table(*(rank.rows(each, hidden.nodes) for each in (logits, *inputs)))
    leaf = max(3, len(rows) * hidden.classes // 10_000)
    forest = ExtraTreesClassifier(
        TREES, min_samples_leaf=leaf, max_features=0.3, bootstrap=True, oob_score=True, random_state=0
    )
    votes, shares = forest.fit(rows, hidden.codes).oob_decision_function_, np.linspace(0, 1, 11)
    losses = [-mixed(p, votes, share)[np.arange(len(p)), hidden.codes].mean() for share in shares]
    if min(losses) > losses[0] - LEAST_GAIN:
        return 0.0
    share = float(shares[np.argmin(losses)])

    def predict(out: Array, *others: Array) -> None:
        for start in range(0, len(out), step := (1 << 20) // rows.shape[1]):
            own, some = table(*(each[start : start + step] for each in (out, *others)))
            out[start : start + step] = mixed(own, forest.predict_proba(some), share) - offset

    rank.each(predict, logits, *inputs)
    rank.put(logits, hidden.nodes, mixed(p, votes, share) - offset)
    return share
