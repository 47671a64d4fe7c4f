"""Whole rows of a symmetric matrix, from links that are kept at one end."""

from distgssl.base.types import Array
from distgssl.kernels.jit import kernel


@kernel
def append(rows: Array, columns: Array, weights: Array | None, cursors: Array, index: Array, values: Array) -> None:
    """Append entries to their rows, each at ``cursors[row]``."""
    for e in range(len(rows)):
        index[cursors[rows[e]]] = columns[e]
        if weights is not None:
            values[cursors[rows[e]]] = weights[e]
        cursors[rows[e]] += 1
