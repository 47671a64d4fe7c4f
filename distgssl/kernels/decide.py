"""Keeping each node's best two classes as batches of scores go by."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgssl.kernels.jit import kernel

Array = NDArray[Any]
BEST, SECOND, TOTAL, NOISE = range(4)


@kernel
def keep_best(
    scores: Array, residual: Array, start: int, weights: Array, first_class: int, tally: Array, label: Array
) -> None:
    """Take in the weighted columns from `start` on. The earlier class wins a tie.

    `tally` holds each node's best and second score, the sum of its scores' sizes, and its largest residual. An
    empty `residual` is all zeros.
    """
    for u in range(len(label)):
        best, second, total, noise = tally[u, BEST], tally[u, SECOND], tally[u, TOTAL], tally[u, NOISE]
        winner = label[u]
        if first_class == 0:
            best = second = np.float32(-np.inf)
            total = noise = np.float32(0)
        for j in range(len(weights)):
            score = np.float32(scores[u, start + j] * weights[j])
            total += abs(score)
            winner = first_class + j if score > best else winner
            second = max(second, min(best, score))
            best = max(best, score)
            if len(residual):
                noise = max(noise, np.float32(abs(residual[u, start + j]) * weights[j]))
        tally[u, BEST], tally[u, SECOND], tally[u, TOTAL], tally[u, NOISE] = best, second, total, noise
        label[u] = winner
