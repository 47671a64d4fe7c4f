"""Passes over one partition's sparse rows. `values` is None where every entry is one."""

from typing import Any

import numpy as np

from distgssl.base.types import Array, Width
from distgssl.kernels.jit import inlined, kernel
from distgssl.kernels.lanes import double, fma, load, prefetch, store, zeros

U = np.uint64
RUN = 2048
"""A longer row is added up in double precision. In single, rounding would swallow a hub's later terms."""
AHEAD = 48
"""Entries between the one being added and the one being prefetched: enough to cover a trip to memory."""


@inlined
def _add_entry(total: Any, e: int, index: Array, values: Array | None, x: Array, w: Width) -> Any:
    prefetch(x, index[min(e + U(AHEAD), U(len(index) - 1))], w)
    if values is None:
        return total + load(x, index[e], w)
    return fma(values[e], load(x, index[e], w), total)


@inlined
def row_sum(starts: Array, index: Array, values: Array | None, u: int, x: Array, w: Width) -> Any:
    """Return row u of the matrix times x."""
    total, start, stop = zeros(x, w), starts[u], starts[u + 1]
    if stop - start > U(RUN):
        exact = double(total)
        for e in range(start, stop):
            exact = _add_entry(exact, e, index, values, x, w)
        return total + exact
    for e in range(start, stop):
        total = _add_entry(total, e, index, values, x, w)
    return total


@kernel
def multiply(
    starts: Array, index: Array, values: Array | None, x: Array, left: Array, add: bool, out: Array, w: Width
) -> None:
    """Write ``left * (M @ x)`` to `out`, or add it. An empty `left` is all ones."""
    for u in range(len(out)):
        scale = left[u] if len(left) else 1.0
        total = load(out, u, w) if add else zeros(out, w)
        if scale != 0:
            total = fma(scale, row_sum(starts, index, values, u, x, w), total)
        store(out, u, total)


@kernel
def laplacian_step(
    starts: Array,
    index: Array,
    values: Array | None,
    degree: Array,
    unit: Array,
    x: Array,
    first: int,
    weights: Array,
    other: Array,
    source: Array,
    out: Array,
    w: Width,
) -> None:
    """Write ``a (D − W) x + b x + c other + d source`` for ``weights = (a, b, c, d)``. `out` may be `other`.

    With a `unit` that is not empty, x has been multiplied by it, and the matrix is ``unit (D − W) unit``.
    """
    a, b, c, d = weights[0], weights[1], weights[2], weights[3]
    for u in range(len(out)):
        own = load(x, first + u, w)
        product = degree[u] * own - row_sum(starts, index, values, u, x, w)
        if len(unit):
            product, own = unit[u] * product, own * (1 / unit[u])
        total = fma(a, product, b * own)
        if c != 0:
            total = fma(c, load(other, u, w), total)
        if d != 0:
            total = fma(d, load(source, u, w), total)
        store(out, u, total)


@kernel
def take_band(x: Array, band: int, out: Array, w: Width) -> None:
    """Copy out as many columns as `out` has, from the column `band` on."""
    for u in range(len(out)):
        store(out, u, load(x[u, band:], 0, w))


@kernel
def laplacian_band(
    starts: Array, index: Array, values: Array | None, x: Array, first: int, band: int, out: Array, w: Width
) -> None:
    """Write ``(D − W) x`` to such columns of `out`, from differences, so that constants give zero."""
    last = U(len(index) - 1)
    for u in range(len(out)):
        own, total = load(x, first + u, w), zeros(x, w)
        for e in range(starts[u], starts[u + 1]):
            ahead = index[min(e + U(AHEAD // 2), last)]
            for column in range(0, len(w), 8):
                prefetch(x[ahead], column, (0,))
            difference = own - load(x, index[e], w)
            total = total + difference if values is None else fma(values[e], difference, total)
        store(out[u, band:], 0, total)


@kernel
def merge_greatest(
    a_starts: Array,
    a_index: Array,
    a_values: Array | None,
    b_starts: Array,
    b_index: Array,
    b_values: Array | None,
    first: int,
    starts: Array,
    index: Array,
    values: Array,
) -> int:
    """Write the entrywise maximum of two blocks, less the column ``first + u`` of each row u. Returns the entries."""
    at = 0
    for u in range(len(starts) - 1):
        i, j = a_starts[u], b_starts[u]
        while i < a_starts[u + 1] or j < b_starts[u + 1]:
            a = U(a_index[i]) if i < a_starts[u + 1] else ~U(0)
            b = U(b_index[j]) if j < b_starts[u + 1] else ~U(0)
            v = min(a, b)
            index[U(at)] = v
            if a_values is not None and b_values is not None:
                values[U(at)] = max(a_values[i] if a == v else 0.0, b_values[j] if b == v else 0.0)
            at += v != U(first + u)
            i += U(a == v)
            j += U(b == v)
        starts[u + 1] = at
    return at


@kernel
def diagonal(starts: Array, index: Array, values: Array | None, first: int, out: Array) -> None:
    """Write each row's own entry."""
    for u in range(len(out)):
        for e in range(starts[u], starts[u + 1]):
            if index[e] == first + u:
                out[u] = 1.0 if values is None else values[e]


@kernel
def row_totals(starts: Array, values: Array, power: int, out: Array) -> None:
    """Write the sum of each row's values, or of their squares."""
    for u in range(len(out)):
        total = 0.0
        for e in range(starts[u], starts[u + 1]):
            total += values[e] if power == 1 else values[e] * values[e]
        out[u] = total
