"""Making confidence believable.

The final logits count the same evidence again through each node's neighbours. So they are tempered, which changes no
label, until their mean confidence is that of the logits before, corrected by how the held-out labels fared.
"""

import math
from dataclasses import dataclass

import numpy as np

from distgssl.base.types import Array
from distgssl.linalg.vectors import Vector
from distgssl.methods.auto.softmax import softmax
from distgssl.runtime.rank import Rank

SAMPLE_CELLS = 50_000
DOUBT = 30
"""So many held-out labels raise confidence halfway to what they show."""
CAUTION = 0.6
"""Mean confidence stays this many standard errors below what the held-out labels suggest."""


@dataclass
class Check:
    """The logits of held-out nodes, against their classes."""

    logits: Array
    truth: Array

    def __post_init__(self) -> None:
        self.right = self.logits.argmax(axis=1) == self.truth
        self.recalls = [self.right[self.truth == code].mean() for code in np.unique(self.truth)]

    def discount(self, fair: bool) -> float:
        """Return how much to take off mean confidence. It can be negative only if the labels are a `fair` sample."""
        count = len(self.truth)
        excess = (softmax(self.logits).max(axis=1) - self.right).sum()
        excess = excess / count if excess > 0 else excess / (count + DOUBT) * fair
        accuracy = (self.right.sum() + 1) / (count + 2)
        return excess + CAUTION * np.sqrt(accuracy * (1 - accuracy) / max(count, 4))


def _gaps(logits: Array) -> Array:
    """Return each logit less its node's greatest, with a row for each class, since NumPy is slow along short rows."""
    by_class = np.ascontiguousarray(logits.T)
    return by_class - by_class.max(axis=0)


def _mean_confidence(gaps: Array) -> float:
    return float(np.mean(1 / np.exp(gaps).sum(axis=0), dtype=np.float64))


def sharpness(rank: Rank, before: Vector, after: Vector, unlabelled: Vector, discount: float) -> float:
    """Return the factor for the logits `after`, which is at most one."""
    sample = np.arange(0, rank.nodes, rank.nodes * after.columns // SAMPLE_CELLS + 1)
    sample = sample[rank.rows(unlabelled, sample).ravel()]
    if not len(sample):
        return 1.0
    goal, gaps = _mean_confidence(_gaps(rank.rows(before, sample))) - discount, _gaps(rank.rows(after, sample))
    low, high = 0.02, 1.0
    for _ in range(12):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if _mean_confidence(middle * gaps) > goal else (middle, high)
    return high
