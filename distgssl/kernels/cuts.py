"""How the cut 1ᵀL^γ1 of a growing set changes as each node joins, for γ = 1 and 2.

Nodes join in order of falling `score`, and then of rising number.
"""

import numpy as np

from distgssl.base.types import Array
from distgssl.kernels.jit import inlined, kernel


@inlined
def _before(score: Array, a: int, b: int) -> bool:
    return score[a] > score[b] or (score[a] == score[b] and a < b)


@kernel
def first_power(starts: Array, index: Array, values: Array | None, score: Array, first: int, out: Array) -> None:
    """Write each row's change: its links to later nodes enter the cut, and those to earlier ones leave."""
    for u in range(len(out)):
        for e in range(starts[u], starts[u + 1]):
            weight = 1.0 if values is None else values[e]
            out[u] += -weight if _before(score, np.int64(index[e]), first + u) else weight


@inlined
def _sift(order: Array, nodes: Array, score: Array, root: int, count: int) -> None:
    while 2 * root + 1 < count:
        child = 2 * root + 1
        if child + 1 < count and _before(score, nodes[order[child]], nodes[order[child + 1]]):
            child += 1
        if not _before(score, nodes[order[root]], nodes[order[child]]):
            return
        order[root], order[child] = order[child], order[root]
        root = child


@kernel
def second_power(
    starts: Array,
    index: Array,
    values: Array | None,
    score: Array,
    first: int,
    unit: float,
    nodes: Array,
    order: Array,
    out: Array,
) -> None:
    """Write, for each entry of L, how the square of its row's sum changes when its column joins.

    Row u's entries go to ``starts[u] + u`` on, the diagonal last, with their columns in `nodes`. Changes are
    whole multiples of `unit`, so that they add up to the same in any order.
    """
    for u in range(len(starts) - 1):
        begin, count = np.int64(starts[u]), np.int64(starts[u + 1] - starts[u]) + 1
        row, degree = nodes[begin + u :], 0.0
        for j in range(count - 1):
            row[j], order[j] = index[begin + j], j
            degree += 1.0 if values is None else values[begin + j]
        row[count - 1], order[count - 1] = first + u, count - 1
        for root in range(count // 2 - 1, -1, -1):  # heapsort: no recursion and no worst case, even for a hub
            _sift(order, row, score, root, count)
        for end in range(count - 1, 0, -1):
            order[0], order[end] = order[end], order[0]
            _sift(order, row, score, 0, end)
        total, square = 0.0, 0
        for j in order[:count]:
            total += degree if j == count - 1 else -1.0 if values is None else -values[begin + j]
            previous, square = square, int(total * total / unit + 0.5)
            out[begin + u + j] = square - previous
