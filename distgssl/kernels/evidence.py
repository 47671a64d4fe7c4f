"""Row by row arithmetic on a score for each node and class.

Logarithms and exponentials are left to NumPy, whose loops are vectorised.
"""

import numpy as np

from distgssl.base.types import Array
from distgssl.kernels.jit import kernel

IMPOSSIBLE = -1e6
"""The logit of a class that cannot reach a node."""


@kernel
def to_shares(scores: Array, factors: Array, floor: float) -> None:
    """Scale the columns, and then each row to a sum of one, and add `floor`. Rows of zeros become even."""
    classes = scores.shape[1]
    for u in range(len(scores)):
        total = 0.0
        for c in range(classes):
            total += max(scores[u, c], 0) * factors[c]
        scale, least = (1 / total, floor) if total > 0 else (0.0, floor + 1 / classes)
        for c in range(classes):
            scores[u, c] = max(scores[u, c], 0) * factors[c] * scale + least


@kernel
def add_direction(
    scores: Array, group: Array, mixtures: Array, factors: Array, weight: float, away: Array, logits: Array
) -> None:
    """Add `weight` times each row's unit direction away from its group's mixture. `away` is room for one row."""
    classes = scores.shape[1]
    for u in range(len(scores)):
        g, total, mean, length = int(group[u]), 0.0, 0.0, 0.0
        for c in range(classes):
            total += scores[u, c]
        for c in range(classes):
            away[c] = (scores[u, c] - mixtures[g, c] * total) * factors[g, c]
            mean += away[c]
        mean /= classes
        for c in range(classes):
            length += (away[c] - mean) ** 2
        scale = weight / np.sqrt(length) if length > 1e-18 * mean**2 else 0.0
        for c in range(classes):
            logits[u, c] += (away[c] - mean) * scale


@kernel
def rule_out(scores: Array, exempt: Array, logits: Array) -> None:
    """Mark the classes whose scores never arrived."""
    for u in range(len(scores)):
        for c in range(0 if exempt[u, 0] else scores.shape[1]):
            logits[u, c] = IMPOSSIBLE if scores[u, c] == 0 else logits[u, c]


@kernel
def add_product(x: Array, matrix: Array, out: Array) -> None:
    """Add ``x @ matrix`` a term at a time, so that bands of any width add up alike. x may have spare columns."""
    for u in range(len(out)):
        for j in range(len(matrix)):
            for c in range(out.shape[1]):
                out[u, c] += x[u, j] * matrix[j, c]


@kernel
def tally(q: Array, near: Array, traits: Array, sums: Array) -> None:
    """Add up, for each class, q times: one, each of three `traits`, and the first trait times `near`."""
    for u in range(len(q)):
        links, first, second = traits[u, 0], traits[u, 1], traits[u, 2]
        for c in range(q.shape[1]):
            share = np.float64(q[u, c])
            sums[0, c] += share
            sums[1, c] += share * links
            sums[2, c] += share * first
            sums[3, c] += share * second
            sums[4, c] += share * links * near[u, c]


@kernel
def adjusted(logits: Array, near: Array, traits: Array, terms: Array, out: Array) -> None:
    """Write the logits plus each class's terms in one, √links, two more traits, and √links times `near`."""
    for u in range(len(out)):
        root, first, second = np.sqrt(traits[u, 0]), traits[u, 1], traits[u, 2]
        for c in range(out.shape[1]):
            field = root * (terms[1, c] + terms[4, c] * near[u, c])
            out[u, c] = logits[u, c] + terms[0, c] + first * terms[2, c] + second * terms[3, c] + field


@kernel
def _lower(logits: Array, sharpness: np.float32) -> None:
    for u in range(len(logits)):
        top = logits[u, 0]
        for c in range(logits.shape[1]):
            top = max(top, logits[u, c])
        for c in range(logits.shape[1]):
            value = (logits[u, c] - top) * sharpness
            logits[u, c] = value if value > -60 else -np.inf  # subnormal floats are very slow


@kernel
def _normalise(odds: Array, counted: Array) -> None:
    for u in range(len(odds)):
        total = np.float32(0)
        for c in range(odds.shape[1]):
            total += odds[u, c]
        scale = np.float32(counted[u]) / total
        for c in range(odds.shape[1]):
            odds[u, c] *= scale


def to_probabilities(logits: Array, counted: Array, sharpness: float = 1.0) -> None:
    """Replace each counted row by the softmax of `sharpness` times it, and the others by zeros."""
    _lower(logits, np.float32(sharpness))
    _normalise(np.exp(logits, out=logits), counted.ravel())
