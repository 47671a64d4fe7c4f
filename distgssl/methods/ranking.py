"""How well scores put true cases first. Equal scores count as one threshold, as in scikit-learn."""

import numpy as np

from distgssl.base.types import Array


def _counts(scores: Array, truth: Array) -> tuple[Array, Array, Array]:
    """Return each distinct score, from the highest, with the true and the false cases that have at least it."""
    thresholds, which = np.unique(-scores, return_inverse=True)
    return -thresholds, np.bincount(which, truth).cumsum(), np.bincount(which, ~truth).cumsum()


def curve(scores: Array, truth: Array) -> tuple[Array, Array, Array]:
    """Return thresholds, with the precision and the recall of each. Some case must be true."""
    thresholds, hits, misses = _counts(scores, truth)
    return thresholds, hits / (hits + misses), hits / hits[-1]


def average_precision(scores: Array, truth: Array) -> float:
    """Return the mean of the precisions at which the true cases are found."""
    _, precision, recall = curve(scores, truth)
    return float(precision @ np.diff(recall, prepend=0))


def roc_auc(scores: Array, truth: Array) -> float:
    """Return the probability that a true case comes before a false one."""
    _, hits, misses = _counts(scores, truth)
    return float((hits - np.diff(hits, prepend=0) / 2) @ np.diff(misses, prepend=0) / (hits[-1] * misses[-1]))
