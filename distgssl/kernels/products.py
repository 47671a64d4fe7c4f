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
PULL, PUSH, BOTH, DIFFERENCES = (True, None, None), (None, True, None), (True, True, None), (True, True, True)
"""What `multiply` does. With the last, a link carries the difference of its ends' values, so constants give zero.

None is a type of its own, so each is compiled apart, without the others' branches.
"""
BATCH, SPINS = 1024, 100_000
"""Links between two looks at the other partitions, and the looks after which a kernel lets its thread sleep."""
RUN = 32
"""So many links of one column are added up apart. In single precision, a hub's sum would swallow its later terms."""
NEAR, AHEAD, SOON = 56, 144, 768
"""Links between the one being added and the one whose row, whose column, or whose key is being prefetched."""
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


@kernel
def multiply(
    keys: Array,
    values: Array | None,
    pulls: bool | None,
    pushes: bool | None,
    differences: bool | None,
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
    outer = far_y.ctypes.data != y.ctypes.data
    for first in range(start, len(keys), BATCH):
        stop = min(first + BATCH, len(keys))
        if not take_turn(keys, first, stop, passed, turn):
            return first
        for run in range(first, stop, RUN):
            e, end = U(run), U(min(run + RUN, stop))
            v, total = column_of(keys[e]) * U(step), zeros(y, w)
            one_column, prefetches = column_of(keys[end - U(1)]) == column_of(keys[e]), end + U(AHEAD) < U(len(keys))
            for k in range(e, end):
                stream(keys, k + U(SOON))
                if outer and prefetches:
                    next_u, next_v = row_of(keys[k + U(NEAR)]), column_of(keys[k + U(AHEAD)]) * U(step)
                    if pulls is not None:
                        prefetch(y, next_u, w)
                        prefetch(far_x, next_v, w)
                    if pushes is not None:
                        prefetch(x, next_u, w)
                        prefetch(far_y, next_v, w)
                u, v = row_of(keys[k]), column_of(keys[k]) * U(step)
                own, other = load(x, u, w), load(far_x, v, w)
                if differences is not None:
                    own, other = own - other, other - own
                if pulls is not None:
                    store(y, u, _add(load(y, u, w), values, k, other))
                if pushes is not None:
                    if one_column:
                        total = _add(total, values, k, own)
                    else:
                        store(far_y, v, _add(load(far_y, v, w), values, k, own))
            if pushes is not None and one_column:
                store(far_y, v, load(far_y, v, w) + total)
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
        total, last = zeros(t, w), ~U(0)
        for e in range(len(keys)):
            stream(keys, U(e) + U(SOON))
            u, v = row_of(keys[e]), column_of(keys[e])
            if v != last:  # reading back what was just stored would make each link wait for the last
                total, last = load(t, v, w), v
            total = _add(total, values, e, (load(t, u, w) + FLUSH) - FLUSH)
            store(t, v, total)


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
