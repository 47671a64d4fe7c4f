"""A walk that keeps only each node's few best classes. A row holds their scores, and then their codes."""

import numpy as np

from distgssl.base.types import Array
from distgssl.kernels.jit import kernel
from distgssl.kernels.lanes import prefetch

KEPT = 8
U = np.uint64


@kernel
def sweep(
    starts: Array,
    index: Array,
    values: Array | None,
    first: int,
    backward: bool,
    scale: Array,
    label_starts: Array,
    codes: Array,
    strengths: Array,
    before: Array,
    own: Array,
    sums: Array,
    seen: Array,
) -> int:
    """Do one Gauss–Seidel sweep of ``g = scale (W g) + y`` over a partition. Returns how many best classes changed.

    Other partitions' rows are read from `before`. `sums` is zero for each class, and `seen` has room for one more.
    """
    changed = 0
    for step in range(len(own)):
        u, count = len(own) - 1 - step if backward else step, 0
        for e in range(starts[u], starts[u + 1]):
            prefetch(before, index[min(e + U(16), U(len(index) - 1))], (0,) * 16)
            local, weight = U(index[e]) - U(first), scale[u] * (1.0 if values is None else values[e])
            row = own[local] if local < U(len(own)) else before[index[e]]
            for j in range(KEPT):
                if row[j] == 0:
                    break
                code = U(row[KEPT + j])
                seen[count] = code
                count += sums[code] == 0
                sums[code] += max(weight * row[j], 1e-300)
        for e in range(label_starts[u], label_starts[u + 1]):
            seen[count] = codes[e]
            count += sums[codes[e]] == 0
            sums[codes[e]] += strengths[e]
        was = own[u, KEPT] if own[u, 0] else -1
        own[u, :] = 0
        for i in range(count):
            score, j = np.float32(sums[seen[i]]), KEPT - 1
            sums[seen[i]] = 0
            if score > max(own[u, j], 1e-30):
                while j and own[u, j - 1] < score:
                    own[u, j], own[u, KEPT + j] = own[u, j - 1], own[u, KEPT + j - 1]
                    j -= 1
                own[u, j], own[u, KEPT + j] = score, seen[i]
        changed += was != (own[u, KEPT] if own[u, 0] else -1)
    return changed
