"""Vector steps of CG on the system [[m, L], [L, −I]], whose vectors hold each node's two halves side by side."""

from typing import Any

from numpy.typing import NDArray

from distgssl.kernels.jit import inlined, kernel
from distgssl.kernels.lanes import fma, load, store, zeros

Array = NDArray[Any]
Width = tuple[int, ...]
DAMPING = 3.0
"""Makes the preconditioner's block suit both hubs and leaves; 1, 10 and 30 each do worse on some graphs."""


@inlined
def _precondition(r: Any, s: Any, d: float, m: float) -> tuple[Any, Any]:
    scale = 1 / (d * d + DAMPING * m)
    return scale * fma(d, s, r), scale * (d * r - (DAMPING * m) * s)


@kernel
def assemble(m: Array, p: Array, q: Array, out: Array, w: Width) -> None:
    """Turn ``q = L p`` into the system's product with p, and write ``p · q``."""
    total = zeros(out, w)
    for u in range(len(m)):
        x, z = load(p, 2 * u, w), load(p, 2 * u + 1, w)
        upper, lower = fma(m[u], x, load(q, 2 * u + 1, w)), load(q, 2 * u, w) - z
        store(q, 2 * u, upper)
        store(q, 2 * u + 1, lower)
        total += fma(x, upper, z * lower)
    store(out, 0, total)


@kernel
def descend(d: Array, m: Array, r: Array, q: Array, step: Array, out: Array, w: Width) -> None:
    """Do ``r −= step q``. Write r's inner product with its preconditioned self, and its weighted square norm."""
    length, inner, norm = load(step, 0, w), zeros(out, w), zeros(out, w)
    for u in range(len(m)):
        upper = load(r, 2 * u, w) - length * load(q, 2 * u, w)
        lower = load(r, 2 * u + 1, w) - length * load(q, 2 * u + 1, w)
        store(r, 2 * u, upper)
        store(r, 2 * u + 1, lower)
        a, b = _precondition(upper, lower, d[u], m[u])
        inner += fma(upper, a, lower * b)
        norm += fma(upper * (1 / m[u]), upper, lower * lower)
    store(out, 0, inner)
    store(out, 1, norm)


@kernel
def advance(d: Array, m: Array, r: Array, p: Array, x: Array, smooth: Array, factors: Array, w: Width) -> None:
    """Move x along p, `smooth` towards x, and p on, by the three rows of `factors`."""
    step, blend, keep = load(factors, 0, w), load(factors, 1, w), load(factors, 2, w)
    for u in range(len(m)):
        direction, mean = load(p, 2 * u, w), load(smooth, u, w)
        value = fma(step, direction, load(x, u, w))
        store(x, u, value)
        store(smooth, u, fma(blend, value - mean, mean))
        a, b = _precondition(load(r, 2 * u, w), load(r, 2 * u + 1, w), d[u], m[u])
        store(p, 2 * u, fma(keep, direction, a))
        store(p, 2 * u + 1, fma(keep, load(p, 2 * u + 1, w), b))
