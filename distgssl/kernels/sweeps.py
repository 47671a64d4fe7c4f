"""Gauss–Seidel sweeps over one partition, with its inner links grouped by their targets."""

import numpy as np

from distgssl.base.types import Array
from distgssl.kernels.bits import stream
from distgssl.kernels.jit import kernel
from distgssl.kernels.links import BELOW_COLUMN, column_of, row_of
from distgssl.kernels.products import BATCH, take_turn

U = np.uint64
ABSENT = 2**32 - 1
"""The place of a node that is not swept."""
LONG = 2048
"""A longer row is added up in double precision. In single, rounding would swallow a hub's later terms."""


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
        term = far_x[column_of(pulled[e])]
        change[row_of(pulled[e])] += term if weights is None else term * weights[e]
    moved = 0.0
    for u in range(len(x)):
        total, start = change[u], starts[u]
        stream(index, start + U(512))
        if starts[u + 1] - start > U(LONG):
            exact = np.float64(total)
            for e in range(start, starts[u + 1]):
                exact += z[index[e]] if values is None else z[index[e]] * values[e]
            total, start = x.dtype.type(exact), starts[u + 1]
        for e in range(start, starts[u + 1]):
            if values is None:
                total += z[index[e]]
            else:
                total += z[index[e]] * values[e]
        change[u] = total - x[u]
        moved += abs(total - x[u])
        x[u], z[u] = total, total * share[u]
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
        for e in range(U(first), U(stop)):
            stream(keys, e + U(512))
            term = z[row_of(keys[e])]
            sums[column_of(keys[e])] += term if weights is None else term * weights[e]
    return len(keys)
