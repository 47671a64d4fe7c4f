"""Passes over one partition's links, in the order of their columns.

A link *pulls* its column's value to its row, and *pushes* its row's value to its column. Rows belong to one thread, but
columns are shared. So partitions take turns: one pushes to a column only after all that started before it have passed
that column. They follow each other along the columns, and every sum is made in one order whatever the threads.

Columns' values are every `step`-th row of `far_x`, and their sums every `step`-th of `far_y`.
"""

from typing import Any

import numpy as np

from distgssl.base.types import Array, Width
from distgssl.kernels.bits import acquire, release, stream
from distgssl.kernels.jit import inlined, kernel
from distgssl.kernels.lanes import double, fma, load, prefetch, store, zeros
from distgssl.kernels.links import column_of, row_of

U = np.uint64
PULL, PUSH, DIFFERENCES = 1, 2, 4
"""What `multiply` does. With the last, a link carries the difference of its ends' values, so constants give zero."""
BATCH, SPINS = 1024, 100_000
"""Links between two looks at the other partitions, and the looks after which a kernel lets its thread sleep."""
RUN = 32
"""So many links of one column are added up apart. In single precision, a hub's sum would swallow its later terms."""
AHEAD, SOON = 160, 768
"""Links between the one being added and the one whose column, or whose key, is being prefetched."""
FLUSH = 1e-30
"""Added and taken away, this rounds far smaller values to zero: subnormal floats are very slow."""


@inlined
def take_turn(keys: Array, start: int, stop: int, passed: Array, turn: Array) -> bool:
    """Say whether a range of links may be pushed, after waiting a little.

    `turn` holds this partition's place in `passed`, and then those of the earlier ones that have not finished.
    """
    if not len(turn):
        return True
    release(passed, turn[0], column_of(keys[start]))
    spins = SPINS
    for i in range(1, len(turn)):
        while acquire(passed, turn[i]) <= column_of(keys[stop - 1]):
            spins -= 1
            if not spins:
                return False
    return True


@inlined
def _add(total: Any, values: Array | None, e: int, x: Any) -> Any:
    if values is None:
        return total + x
    stream(values, U(e) + U(SOON))
    return fma(values[e], x, total)


@inlined
def _prefetch(keys: Array, e: int, soon: int, far: Array, step: int, w: Width) -> None:
    stream(keys, e + U(SOON))
    prefetch(far, column_of(keys[e + soon]) * U(step), w)


@kernel
def multiply(
    keys: Array,
    values: Array | None,
    mode: int,
    x: Array,
    y: Array,
    far_x: Array,
    far_y: Array,
    step: int,
    w: Width,
    passed: Array,
    turn: Array,
    start: int,
) -> int:
    """Add each link's terms to y and `far_y`, from `start` on. Returns where it stopped, for want of its turn."""
    for first in range(start, len(keys), BATCH):
        e, stop = U(first), U(min(first + BATCH, len(keys)))
        if not take_turn(keys, first, np.int64(stop), passed, turn):
            return first
        while e < stop:
            end, column = min(e + U(RUN), stop), column_of(keys[e])
            if column_of(keys[end - U(1)]) == column:
                v, total = column * U(step), zeros(y, w)
                while e < stop and column_of(keys[e]) == column:
                    stream(keys, U(e) + U(SOON))
                    u = row_of(keys[e])
                    own, other = load(x, u, w), load(far_x, v, w)
                    if mode & DIFFERENCES:
                        own, other = own - other, other - own
                    if mode & PULL:
                        store(y, u, _add(load(y, u, w), values, e, other))
                    total = _add(total, values, e, own)
                    e += U(1)
                if mode & PUSH:
                    store(far_y, v, load(far_y, v, w) + total)
                continue
            soon = U(AHEAD if end + U(AHEAD) <= U(len(keys)) else 0)
            if mode == PULL:
                for k in range(e, end):
                    _prefetch(keys, k, soon, far_x, step, w)
                    u, v = row_of(keys[k]), column_of(keys[k]) * U(step)
                    store(y, u, _add(load(y, u, w), values, k, load(far_x, v, w)))
            elif mode == PUSH:
                for k in range(e, end):
                    _prefetch(keys, k, soon, far_y, step, w)
                    u, v = row_of(keys[k]), column_of(keys[k]) * U(step)
                    store(far_y, v, _add(load(far_y, v, w), values, k, load(x, u, w)))
            else:
                for k in range(e, end):
                    _prefetch(keys, k, soon, far_x, step, w)
                    prefetch(far_y, column_of(keys[k + soon]) * U(step), w)
                    u, v = row_of(keys[k]), column_of(keys[k]) * U(step)
                    own, other = load(x, u, w), load(far_x, v, w)
                    if mode & DIFFERENCES:
                        own, other = own - other, other - own
                    store(y, u, _add(load(y, u, w), values, k, other))
                    store(far_y, v, _add(load(far_y, v, w), values, k, own))
            e = end
    return len(keys)


@kernel
def substitute(keys: Array, values: Array, transposed: bool, t: Array, w: Width) -> None:
    """Replace t by ``(I − L)⁻¹ t`` or ``(I − L)⁻ᵀ t``, for the strictly lower triangle L inside a partition."""
    if transposed:
        for e in range(len(keys) - 1, -1, -1):
            stream(keys, e - SOON)
            stream(values, e - SOON)
            u, v = row_of(keys[U(e)]), column_of(keys[U(e)])
            store(t, u, fma(values[U(e)], (load(t, v, w) + FLUSH) - FLUSH, load(t, u, w)))
    else:
        for e in range(len(keys)):
            stream(keys, U(e) + U(SOON))
            u, v = row_of(keys[e]), column_of(keys[e])
            store(t, v, _add(load(t, v, w), values, e, (load(t, u, w) + FLUSH) - FLUSH))


@kernel
def scale_links(
    keys: Array, weights: Array | None, scales: Array, far_scales: Array, mirrored: bool, out: Array
) -> None:
    """Write each edge's weight times its source's first scale and its target's second. `mirrored` adds its reverse."""
    last = U(len(keys) - 1)
    for e in range(len(keys)):
        stream(keys, U(e) + U(SOON))
        prefetch(far_scales, column_of(keys[min(U(e + AHEAD), last)]), (0, 0))
        u, v, inward = row_of(keys[e]), column_of(keys[e]), keys[e] & U(1)
        weight = 1.0 if weights is None else weights[e]
        value = weight * scales[u, inward] * far_scales[v, U(1) - inward]
        out[e] = value + weight * scales[u, U(1) - inward] * far_scales[v, inward] if mirrored else value


@kernel
def load_far(x: Array, scale: Array, rows: Array, far_x: Array, far_y: Array, step: int, w: Width) -> None:
    """Write some rows of ``scale * x`` to `far_x`, and clear their sums. An empty `scale` is all ones."""
    for j in range(len(rows)):
        store(far_x, j * step, double(load(x, rows[j], w)) * (scale[rows[j]] if len(scale) else 1.0))
        store(far_y, j * step, zeros(far_y, w))


@kernel
def add_far(far_y: Array, step: int, rows: Array, factor: float, scale: Array, y: Array, w: Width) -> None:
    """Add ``factor * scale`` times those sums to the same rows of y."""
    for j in range(len(rows)):
        u = rows[j]
        store(y, u, fma(factor * scale[u] if len(scale) else factor, load(far_y, j * step, w), load(y, u, w)))
