"""Gauss–Seidel sweeps inside one partition, over a copy of its rows that is laid out for them.

The copy leaves out the rows that pass nothing on, and sorts the rest by length within windows, so that the
processor can predict where each ends. An entry whose row has already been swept points into a second vector,
of new values. Other partitions' entries never do, so partitions can be swept in any order.
"""

from typing import Any

import numpy as np

from distgssl.base.types import Array
from distgssl.kernels.jit import kernel
from distgssl.kernels.lanes import prefetch
from distgssl.kernels.sparse import AHEAD, RUN

U = np.uint64
WINDOW, LONGEST = 2048, 127


@kernel
def _arrange(
    starts: Array,
    index: Array,
    values: Array | None,
    rows: Array,
    turn: Array,
    first: int,
    new: int,
    out_index: Array,
    out_values: Array,
) -> None:
    at, own = U(0), U(len(turn) - 1)
    for i in range(len(rows)):
        for e in range(starts[rows[i]], starts[rows[i] + 1]):
            v = U(index[e])
            out_index[at] = v + U(new) * U(turn[min(v - U(first), own)] < i)
            if values is not None:
                out_values[at] = values[e]
            at += U(1)


def arrange(
    starts: Array, index: Array, values: Array | None, active: Array, first: int, new: int, dtype: Any
) -> tuple[Array | None, ...]:
    """Return the `active` rows in the order of a sweep, with their offsets, columns and values."""
    lengths, rows = np.diff(starts), np.flatnonzero(active)
    keys = rows // WINDOW * (LONGEST + 1) + np.minimum(lengths[rows], LONGEST).astype(np.int64)
    rows = rows[np.argsort(keys.astype(np.min_scalar_type(keys.max(initial=0))), kind="stable")].astype(np.uint32)
    turn, offsets = np.full(len(lengths) + 1, len(rows), np.int32), np.zeros(len(rows) + 1, np.uint64)
    turn[rows] = np.arange(len(rows))
    np.cumsum(lengths[rows], out=offsets[1:])
    out_index = np.empty(offsets[-1], np.uint32 if new < 2**31 else np.uint64)
    out_values = np.empty(0 if values is None else offsets[-1], dtype)
    _arrange(starts, index, values, rows, turn, first, new, out_index, out_values)
    return rows, offsets, out_index, None if values is None else out_values


@kernel
def sweep(
    rows: Array,
    starts: Array,
    index: Array,
    values: Array | None,
    z: Array,
    own: Array,
    share: Array,
    b: Array,
    x: Array,
    change: Array,
) -> float:
    """Do ``x ← b + M @ (share * x)`` row by row, and return the L1 norm of the change.

    `z` holds the old and the new ``share * x``, and `own` is this partition's part of the new.
    """
    moved, last = 0.0, U(len(index) - 1)
    for i in range(len(rows)):
        u, start = rows[i], starts[i]
        total = b[u]
        if starts[i + 1] - start > U(RUN):  # a hub has more terms than single precision can add up
            exact = np.float64(total)
            for e in range(start, starts[i + 1]):
                exact += z[index[e]] if values is None else z[index[e]] * values[e]
            total, start = x.dtype.type(exact), starts[i + 1]
        for e in range(start, starts[i + 1]):
            prefetch(z, index[min(e + U(2 * AHEAD), last)], (0,))
            if values is None:
                total += z[index[e]]
            else:
                total += z[index[e]] * values[e]
        change[u] = total - x[u]
        moved += abs(total - x[u])
        x[u], own[u] = total, total * share[u]
    return moved
