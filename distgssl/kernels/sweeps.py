"""Gauss–Seidel sweeps over one partition, with its inner links grouped by their targets."""

import numpy as np

from distgssl.base.types import Array
from distgssl.kernels.bits import stream
from distgssl.kernels.jit import inlined, kernel
from distgssl.kernels.lanes import prefetch
from distgssl.kernels.links import BELOW_COLUMN, column_of, row_of
from distgssl.kernels.products import AHEAD, BATCH, RUN, take_turn

U = np.uint64
ABSENT = 2**32 - 1
"""The place of a node that is not swept."""


@kernel
def by_target(
    keys: Array, weights: Array | None, pulled: bool, place: Array, cursors: Array, index: Array, values: Array
) -> None:
    """Append each link's source to its target's row, by their places. With an empty `index`, only count."""
    for e in range(len(keys)):
        u, v = place[row_of(keys[e])], place[column_of(keys[e])]
        target, source = (u, v) if pulled else (v, u)
        if target != ABSENT:
            if len(index):
                index[cursors[target]] = source
                if weights is not None:
                    values[cursors[target]] = weights[e]
            cursors[target] += U(1)


@kernel
def place_rows(keys: Array, weights: Array | None, place: Array, out: Array, values: Array) -> np.int64:
    """Give links the places of their rows, and leave out those that have none. Returns how many are left."""
    at = U(0)
    for e in range(len(keys)):
        stream(keys, e + 512)
        out[at] = keys[e] & ~U(BELOW_COLUMN) | U(place[row_of(keys[e])]) << U(1)
        if weights is not None:
            values[at] = weights[e]
        at += U(place[row_of(keys[e])] != ABSENT)
    return np.int64(at)


@inlined
def _term(z: Array, node: np.uint64, weights: Array | None, e: np.uint64) -> float:
    return z[node] if weights is None else z[node] * weights[e]


@kernel
def sweep(
    pulled: Array,
    weights: Array | None,
    starts: Array,
    index: Array,
    values: Array | None,
    places: Array,
    far_x: Array,
    sums: Array,
    b: Array,
    share: Array,
    z: Array,
    x: Array,
    change: Array,
) -> float:
    """Do ``x ← b + M z`` row by row, keeping ``z = share * x``. Returns the L1 norm of the change.

    Outside the partition, z is that of `far_x`, and what `sums` has received for the rows at `places`.
    """
    for u in range(len(x)):
        change[u] = b[u]
    for j in range(len(places)):
        change[places[j]] += sums[j]
    for e in range(len(pulled)):
        stream(pulled, e + 512)
        change[row_of(pulled[e])] += _term(far_x, column_of(pulled[e]), weights, U(e))
    moved = 0.0
    for u in range(len(x)):
        # In single precision, rounding would swallow a hub's later terms. Four at a time, fewer wait for the total.
        total, e, stop = np.float64(change[u]), starts[u], starts[u + 1]
        while e + U(4) <= stop:
            stream(index, e + U(512))
            f, g, h = e + U(1), e + U(2), e + U(3)
            pair = _term(z, U(index[e]), values, e) + _term(z, U(index[f]), values, f)
            total += pair + (_term(z, U(index[g]), values, g) + _term(z, U(index[h]), values, h))
            e += U(4)
        for k in range(e, stop):
            total += _term(z, U(index[k]), values, k)
        new = x.dtype.type(total)
        change[u] = new - x[u]
        moved += abs(new - x[u])
        x[u], z[u] = new, new * share[u]
    return moved


@kernel
def publish(
    keys: Array,
    weights: Array | None,
    places: Array,
    z: Array,
    own: Array,
    sums: Array,
    passed: Array,
    turn: Array,
    start: int,
) -> int:
    """Write z at `places` to `own`, and push it along some links as `products.multiply` does."""
    for j in range(0 if start else len(places)):
        own[j] = z[places[j]]
    for first in range(start, len(keys), BATCH):
        stop = min(first + BATCH, len(keys))
        if not take_turn(keys, first, stop, passed, turn):
            return first
        for run in range(first, stop, RUN):
            e, end, total = U(run), U(min(run + RUN, stop)), 0.0
            one_column, prefetches = column_of(keys[end - U(1)]) == column_of(keys[e]), end + U(AHEAD) < U(len(keys))
            for k in range(e, end):
                stream(keys, k + U(512))
                term = _term(z, row_of(keys[k]), weights, k)
                if one_column:
                    total += term
                else:
                    if prefetches:
                        prefetch(sums, column_of(keys[k + U(AHEAD)]), (0,))
                    sums[column_of(keys[k])] += term
            sums[column_of(keys[e])] += total
    return len(keys)
