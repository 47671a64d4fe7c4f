"""Fused arithmetic on one partition of thin matrices. Sums are float64, whatever the operands."""

import numpy as np
from numpy.typing import ArrayLike

from distgssl.base.types import Array, Width
from distgssl.kernels.jit import kernel
from distgssl.kernels.lanes import double, fma, load, store, width, zeros

ONES = np.empty(0)
"""Stands for a row scaling of all ones."""


@kernel
def _dot(x: Array, y: Array, out: Array, w: Width) -> None:
    total = zeros(out, w)
    for u in range(len(x)):
        total = fma(load(x, u, w), load(y, u, w), total)
    store(out, 0, total)


def dot(x: Array, y: Array) -> Array:
    """Return each column's inner product."""
    out = np.empty((1, x.shape[1]))
    _dot(x, y, out, width(x))
    return out[0]


@kernel
def _weighted_sum(rows: Array, x: Array, out: Array, w: Width) -> None:
    total = zeros(out, w)
    for u in range(len(x)):
        total = fma(rows[u] if len(rows) else 1.0, load(x, u, w), total)
    store(out, 0, total)


def column_sums(x: Array, rows: Array = ONES) -> Array:
    """Return ``rowsᵀ x``."""
    out = np.empty((1, x.shape[1]))
    _weighted_sum(rows.ravel(), x, out, width(x))
    return out[0]


@kernel
def _scale(rows: Array, x: Array, columns: Array, add: bool, out: Array, w: Width) -> None:
    factors = load(columns, 0, w)
    for u in range(len(x)):
        value = factors * load(x, u, w) * (rows[u] if len(rows) else 1.0)
        store(out, u, value + load(out, u, w) if add else value)


def scale(out: Array, x: Array, rows: Array = ONES, columns: Array | float = 1.0, add: bool = False) -> Array:
    """Write ``diag(rows) x diag(columns)`` to `out`, or add it."""
    _scale(rows.ravel(), x, np.full((1, x.shape[1]), columns, np.float64), add, out, width(x))
    return out


@kernel
def _add_outer(rows: Array, columns: Array, out: Array, w: Width) -> None:
    factors = load(columns, 0, w)
    for u in range(len(out)):
        store(out, u, fma(rows[u] if len(rows) else 1.0, factors, load(out, u, w)))


def add_outer(out: Array, rows: Array, columns: Array) -> None:
    """Add the rank-one matrix ``rows columnsᵀ``."""
    _add_outer(rows.ravel(), np.array([columns], np.float64), out, width(out))


@kernel
def _descend(r: Array, q: Array, step: Array, out: Array, w: Width) -> None:
    total, back = zeros(out, w), zeros(r, w) - load(step, 0, w)
    for u in range(len(r)):
        value = fma(back, load(q, u, w), load(r, u, w))
        store(r, u, value)
        total = fma(value, double(value), total)
    store(out, 0, total)


def descend(r: Array, q: Array, step: Array) -> Array:
    """Do ``r −= step q``, and return ``r · r``."""
    out = np.empty((1, r.shape[1]))
    _descend(r, q, step[None], out, width(r))
    return out[0]


@kernel
def _subtract_from(a: Array, q: Array, p: Array, out: Array, w: Width) -> None:
    total = zeros(out, w)
    for u in range(len(q)):
        value = load(a, u, w) - load(q, u, w)
        store(q, u, value)
        total = fma(load(p, u, w), double(value), total)
    store(out, 0, total)


def subtract_from(a: Array, q: Array, p: Array) -> Array:
    """Do ``q = a − q``, and return ``p · q``."""
    _subtract_from(a, q, p, out := np.empty((1, q.shape[1])), width(q))
    return out[0]


@kernel
def _advance(x: Array, p: Array, z: Array, factors: Array, w: Width) -> None:
    step, keep = zeros(x, w) + load(factors, 0, w), zeros(x, w) + load(factors, 1, w)
    for u in range(len(x)):
        direction = load(p, u, w)
        store(x, u, fma(step, direction, load(x, u, w)))
        store(p, u, fma(keep, direction, load(z, u, w)))


def advance(x: Array, p: Array, z: Array, step: Array, keep: Array) -> None:
    """Do ``x += step p``, then ``p = z + keep p``."""
    _advance(x, p, z, np.array([step, keep]), width(x))


@kernel
def _gram(history: Array, out: Array, lanes: Array, w: Width) -> None:
    count, size = history.shape
    for i in range(count):
        for j in range(i + 1):
            a, b, total = history[i], history[j], zeros(lanes, w)
            for u in range(size // len(w)):
                total = fma(load(a, u, w), load(b, u, w), total)
            store(lanes, 0, total)
            for u in range(size - size % len(w), size):
                out[i, j] += np.float64(a[u]) * b[u]
            for lane in lanes:
                out[i, j] += lane
            out[j, i] = out[i, j]


def gram(history: Array) -> Array:
    """Return the inner products among the rows of `history`."""
    out = np.zeros((len(history), len(history)))
    _gram(history, out, np.empty(16), (0,) * 16)
    return out


@kernel
def add_combination(history: Array, weights: Array, out: Array) -> None:
    """Add ``weights @ history`` to `out`."""
    for i in range(len(weights)):
        for u in range(len(out)):
            out[u] += weights[i] * history[i, u]


@kernel
def combine(y: Array, unit: Array, x: Array, other: Array, source: Array, factors: Array, out: Array, w: Width) -> None:
    """Write ``a unit y + b x + c other + d source`` for ``factors = (a, b, c, d)``. An empty `unit` is all ones."""
    a, b, c, d = factors[0], factors[1], factors[2], factors[3]
    for u in range(len(out)):
        total = fma(a * unit[u] if len(unit) else a, load(y, u, w), b * load(x, u, w))
        if c != 0:
            total = fma(c, load(other, u, w), total)
        if d != 0:
            total = fma(d, load(source, u, w), total)
        store(out, u, total)


@kernel
def _move_rows(whole: Array, rows: Array, part: Array, inward: bool, w: Width) -> None:
    for j in range(len(rows)):
        if inward:
            store(whole, rows[j], load(part, j, w))
        else:
            store(part, j, load(whole, rows[j], w))


def take_rows(whole: Array, rows: Array) -> Array:
    """Return ``whole[rows]``."""
    _move_rows(whole, rows, part := np.empty((len(rows), whole.shape[1]), whole.dtype), False, width(whole))
    return part


def put_rows(whole: Array, rows: Array, part: Array) -> None:
    """Do ``whole[rows] = part``."""
    _move_rows(whole, rows, part, True, width(whole))


@kernel
def _recur(out: Array, x: Array, y: Array, factors: Array, w: Width) -> None:
    a, b, c = factors[0], factors[1], factors[2]
    for u in range(len(out)):
        store(out, u, fma(a, load(out, u, w), fma(b, load(x, u, w), c * load(y, u, w))))


def recur(out: Array, x: Array, y: Array, factors: ArrayLike) -> None:
    """Write ``a out + b x + c y`` to `out`, for ``factors = (a, b, c)``."""
    _recur(out, x, y, np.asarray(factors, np.float64), width(out))
