"""A symmetric matrix with a unit diagonal, split for block-Jacobi as I − L − Lᵀ − E.

L is the strictly lower part inside one partition's diagonal block; E is everything outside the block. Lᵀ is
never stored: the backward sweep scatters along the rows of L.
"""

import numpy as np

from distgssl.base.types import Array, Width
from distgssl.kernels.jit import inlined, kernel
from distgssl.kernels.lanes import double, fma, load, prefetch, store, zeros
from distgssl.kernels.shuffle import COLUMN_BITS, sort_by_bits
from distgssl.kernels.sparse import AHEAD, row_sum

U = np.uint64
ROW_BITS = 64 - COLUMN_BITS
FLUSH = 1e-30
"""Added and taken away, this rounds far smaller values to zero: subnormal floats are very slow."""


@inlined
def _append(
    starts: Array,
    index: Array,
    weights: Array | None,
    u: int,
    own: float,
    scales: Array,
    side: int,
    first: int,
    block: int,
    lower_index: Array,
    lower_values: Array,
    low: int,
    outer_index: Array,
    outer_values: Array,
    out: int,
) -> tuple[int, int]:
    last = U(len(index) - 1)
    for e in range(starts[u], starts[u + 1]):
        prefetch(scales, index[min(e + U(AHEAD), last)], (0, 0))
        v = index[e]
        value = own * scales[v, side]
        if weights is not None:
            value *= weights[e]
        # Written to both, kept by at most one: the choice is too irregular to branch on.
        local = U(v) - U(first)
        lower_index[U(low)], lower_values[U(low)] = local, value
        outer_index[U(out)], outer_values[U(out)] = v, value
        low += int(local < U(min(u, block)))
        out += int((local >= U(block)) & (local != U(u)))
    return low, out


@kernel
def split(
    a_starts: Array,
    a_index: Array,
    a_weights: Array | None,
    b_starts: Array,
    b_index: Array,
    b_weights: Array | None,
    scales: Array,
    first: int,
    block: int,
    lower_starts: Array,
    lower_index: Array,
    lower_values: Array,
    outer_starts: Array,
    outer_index: Array,
    outer_values: Array,
) -> tuple[int, int]:
    """Build L and E of ``s_u A_uv t_v + t_u B_uv s_v``, where ``scales`` has the columns s and t.

    `block` is the partition's row count, or zero to put everything in E. Returns the entries of each.
    """
    low = out = 0
    for u in range(len(lower_starts) - 1):
        s, t = scales[first + u, 0], scales[first + u, 1]
        low, out = _append(
            a_starts, a_index, a_weights, u, s, scales, 1, first, block,
            lower_index, lower_values, low, outer_index, outer_values, out,
        )  # fmt: skip
        low, out = _append(
            b_starts, b_index, b_weights, u, t, scales, 0, first, block,
            lower_index, lower_values, low, outer_index, outer_values, out,
        )  # fmt: skip
        lower_starts[u + 1], outer_starts[u + 1] = low, out
    return low, out


@kernel
def backward(starts: Array, index: Array, values: Array, t: Array, w: Width) -> None:
    """Replace t by ``(I − L)⁻ᵀ t``."""
    for u in range(len(t) - 1, -1, -1):
        own = (load(t, u, w) + FLUSH) - FLUSH
        store(t, u, own)
        for e in range(starts[u], starts[u + 1]):
            v = index[e]
            store(t, v, fma(values[e], own, load(t, v, w)))


@kernel
def forward(starts: Array, index: Array, values: Array, x: Array, w: Width) -> None:
    """Replace x by ``(I − L)⁻¹ x``."""
    for u in range(len(x)):
        total = load(x, u, w)
        for e in range(starts[U(u)], starts[U(u + 1)]):
            total = fma(values[e], load(x, index[e], w), total)
        store(x, u, (total + FLUSH) - FLUSH)


@kernel
def finish_product(
    lower_starts: Array,
    lower_index: Array,
    lower_values: Array,
    starts: Array,
    index: Array,
    values: Array,
    t: Array,
    own: Array,
    right: Array,
    p: Array,
    q: Array,
    dot: Array,
    w: Width,
) -> None:
    """Write ``q = t + (I − L)⁻¹ (right − t − E t)`` and ``p · q``. `own` is this partition's part of t.

    One loop does both the sweep and E, so that the arithmetic of one hides the other's waits for memory.
    """
    for u in range(len(q)):
        total = load(right, u, w) - load(own, u, w) - row_sum(starts, index, values, u, t, w)
        for e in range(lower_starts[u], lower_starts[u + 1]):
            total = fma(lower_values[e], load(q, lower_index[e], w), total)
        store(q, u, (total + FLUSH) - FLUSH)
    inner = zeros(dot, w)
    for u in range(len(q)):
        value = load(q, u, w) + load(own, u, w)
        store(q, u, value)
        inner = fma(load(p, u, w), double(value), inner)
    store(dot, 0, inner)


@kernel
def _column_keys(starts: Array, index: Array, keys: Array) -> None:
    for u in range(len(starts) - 1):
        for e in range(starts[u], starts[u + 1]):
            keys[e] = U(index[e]) << U(ROW_BITS) | U(u)


def by_column(starts: Array, index: Array, values: Array, columns: int) -> tuple[Array, Array | None]:
    """Return entries in the order of their columns, as keys that hold the column above the row, and values."""
    keys = np.empty(len(index), np.uint64)
    _column_keys(starts, index, keys)
    return sort_by_bits(keys, values, (ROW_BITS, columns.bit_length(), 11))


@kernel
def subtract_by_column(keys: Array, values: Array, t: Array, q: Array, w: Width) -> None:
    """Do ``q −= E t`` for entries from `by_column`. It reads t in order, and only q at random."""
    for e in range(len(keys)):
        u = keys[e] & U((1 << ROW_BITS) - 1)
        store(q, u, fma(-values[e], load(t, keys[e] >> U(ROW_BITS), w), load(q, u, w)))
