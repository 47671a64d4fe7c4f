"""Keeping each node's best two classes as batches of scores go by."""

import numpy as np

from distgssl.base.types import Array
from distgssl.kernels.jit import kernel

BEST, SECOND, TOTAL, NOISE = range(4)


@kernel
def keep_best(
    scores: Array, residual: Array, start: int, weights: Array, first_class: int, leaders: Array, label: Array
) -> None:
    """Take in the weighted columns from `start` on. The earlier class wins a tie, and one that never arrived loses.

    `leaders` holds each node's best and second score, the sum of its scores' sizes, and its largest residual. An
    empty `residual` is all zeros.
    """
    for u in range(len(label)):
        best, second, total, noise = leaders[u, BEST], leaders[u, SECOND], leaders[u, TOTAL], leaders[u, NOISE]
        winner = label[u]
        if first_class == 0:
            best = second = np.float32(-np.inf)
            total = noise = np.float32(0)
        for j in range(len(weights)):
            score = np.float32(scores[u, start + j] * weights[j])
            total += abs(score)
            score = score if score != 0 else np.float32(-np.inf)
            winner = first_class + j if score > best else winner
            second = max(second, min(best, score))
            best = max(best, score)
            if len(residual):
                noise = max(noise, np.float32(abs(residual[u, start + j]) * weights[j]))
        leaders[u, BEST], leaders[u, SECOND], leaders[u, TOTAL], leaders[u, NOISE] = best, second, total, noise
        label[u] = winner


@kernel
def count_doubtful(
    leaders: Array, followers: Array, many: float, factors: Array, allowed: float, counts: Array
) -> None:
    """Count, for each increasing factor, the nodes whose residual is not below that times their lead.

    The second row counts those where it is not below that times an `allowed` share of their scores. A node counts for
    its followers, and its residual grows with their root once they are `many`.
    """
    for u in range(len(leaders)):
        noise = leaders[u, NOISE] * np.sqrt(1 + followers[u] / many)
        for row, room in enumerate((np.float64(leaders[u, BEST] - leaders[u, SECOND]), allowed * leaders[u, TOTAL])):
            for j in range(len(factors)):
                if noise == 0 or noise < factors[j] * room:
                    break
                counts[row, j] += max(1, followers[u])
