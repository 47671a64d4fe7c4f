"""Vector steps of CG on an augmented system, whose vectors hold each node's layers side by side.

Layer 0 is x. Row j of `table` holds (a, b, e, h) for layer z: its equation is ``a Lx + b Lz + e z − h (x − z)``, and
it adds ``a Lz + h (x − z)`` to that of x. Row 0 holds the factor of Lx there.
"""

from distgssl.base.types import Array, Width
from distgssl.kernels.jit import inlined, kernel
from distgssl.kernels.lanes import fma, load, store, zeros


@inlined
def _block(table: Array, j: int, d: float) -> tuple[float, float]:
    """Return a layer's coupling with x and the inverse of its own entry, with d in the place of L."""
    return table[j, 0] * d - table[j, 3], 1 / (table[j, 1] * d + table[j, 2] + table[j, 3])


@kernel
def assemble(table: Array, m: Array, p: Array, q: Array, out: Array, w: Width) -> None:
    """Turn ``q = L p`` into the system's product with p, and write ``p · q``."""
    total, stride = zeros(out, w), len(table)
    for u in range(len(m)):
        at = stride * u
        x, lx = load(p, at, w), load(q, at, w)
        top, inner = fma(m[u], x, table[0, 0] * lx), zeros(out, w)
        for j in range(1, len(table)):
            z, lz = load(p, at + j, w), load(q, at + j, w)
            flow = table[j, 3] * (x - z)
            top += fma(table[j, 0], lz, flow)
            row = fma(table[j, 0], lx, fma(table[j, 1], lz, table[j, 2] * z - flow))
            store(q, at + j, row)
            inner = fma(z, row, inner)
        store(q, at, top)
        total += fma(x, top, inner)
    store(out, 0, total)


@kernel
def descend(table: Array, nodes: Array, r: Array, q: Array, step: Array, out: Array, w: Width) -> None:
    """Do ``r −= step q``. `nodes` holds each node's degree, inverse pivot, weight in the norm and local group.

    Writes r's inner product with its preconditioned self and its weighted square norm to the first two rows of
    `out`, and adds each group's sum of each layer to the others.
    """
    length, inner, norm, stride = load(step, 0, w), zeros(out, w), zeros(out, w), len(table)
    for u in range(len(nodes)):
        at, sums = stride * u, 2 + int(nodes[u, 3]) * len(table)
        reduced = load(r, at, w) - length * load(q, at, w)
        store(r, at, reduced)
        store(out, sums, load(out, sums, w) + reduced)
        own, size = zeros(out, w), nodes[u, 2] * reduced * reduced
        for j in range(1, len(table)):
            coupling, inverse = _block(table, j, nodes[u, 0])
            s = load(r, at + j, w) - length * load(q, at + j, w)
            store(r, at + j, s)
            store(out, sums + j, load(out, sums + j, w) + s)
            reduced = fma(-coupling * inverse, s, reduced)
            own, size = fma(inverse, s * s, own), fma(abs(inverse), s * s, size)
        inner += fma(nodes[u, 1] * reduced, reduced, own)
        norm += size
    store(out, 0, inner)
    store(out, 1, norm)


@kernel
def advance(
    table: Array, nodes: Array, coarse: Array, r: Array, p: Array, x: Array, smooth: Array, factors: Array, w: Width
) -> None:
    """Move x along p, `smooth` towards x, and p on, by the three rows of `factors`. x may have fewer layers."""
    step, blend, keep = load(factors, 0, w), load(factors, 1, w), load(factors, 2, w)
    stride, kept = len(table), x.shape[1] // len(w)
    for u in range(len(nodes)):
        at, group = stride * u, int(nodes[u, 3]) * len(table)
        for j in range(kept):
            value, mean = fma(step, load(p, at + j, w), load(x, kept * u + j, w)), load(smooth, kept * u + j, w)
            store(x, kept * u + j, value)
            store(smooth, kept * u + j, fma(blend, value - mean, mean))
        top = load(r, at, w)
        for j in range(1, len(table)):
            coupling, inverse = _block(table, j, nodes[u, 0])
            top = fma(-coupling * inverse, load(r, at + j, w), top)
        top *= nodes[u, 1]
        store(p, at, fma(keep, load(p, at, w), top + load(coarse, group, w)))
        for j in range(1, len(table)):
            coupling, inverse = _block(table, j, nodes[u, 0])
            z = fma(inverse, fma(-coupling, top, load(r, at + j, w)), load(coarse, group + j, w))
            store(p, at + j, fma(keep, load(p, at + j, w), z))
