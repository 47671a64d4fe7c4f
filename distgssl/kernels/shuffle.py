"""Edges as sortable 64-bit keys: the row within its partition above, the column below."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgssl.kernels.jit import kernel

Array = NDArray[Any]
U = np.uint64
COLUMN_BITS = 40
DECLARED = (1 << COLUMN_BITS) - 1
"""The column of a key that is no edge, and only says that its row is a node."""


@kernel
def count_bins(nodes: Array, shift: int, counts: Array) -> None:
    """Add to a histogram whose bins hold ``2**shift`` nodes."""
    for node in nodes:
        counts[U(node >> shift)] += 1


@kernel
def scatter(
    rows: Array,
    columns: Array,
    weights: Array | None,
    shift: int,
    partition_of_bin: Array,
    bounds: Array,
    cursors: Array,
    keys: Array,
    values: Array,
) -> None:
    """Append each edge's key to its row's partition, at ``cursors[partition]``."""
    for e in range(len(rows)):
        partition = U(partition_of_bin[U(rows[e] >> shift)])
        at = U(cursors[partition])
        cursors[partition] += 1
        keys[at] = U(rows[e] - bounds[partition]) << U(COLUMN_BITS) | U(columns[e])
        if weights is not None:
            values[at] = weights[e]


@kernel
def compress(
    keys: Array, weights: Array | None, add: bool, first: int, degree: Array, declared: Array, index: Array, sums: Array
) -> tuple[int, int, int]:
    """Turn sorted keys into sparse rows, adding up repeats or else keeping the greatest. Returns the edges, repeats and self-loops."""
    edges = repeats = loops = 0
    last = ~U(0)
    for e in range(len(keys)):
        key = keys[e]
        row, column = key >> U(COLUMN_BITS), key & U(DECLARED)
        if column == U(DECLARED):
            declared[row] = 1
        elif key == last:
            repeats += 1
            if weights is not None:
                sums[edges - 1] = sums[edges - 1] + weights[e] if add else max(sums[edges - 1], weights[e])
        else:
            index[U(edges)] = column
            if weights is not None:
                sums[edges] = weights[e]
            degree[row] += 1
            loops += column == row + U(first)
            edges += 1
        last = key
    return edges, repeats, loops


@kernel
def patch_rows(
    degree: Array,
    index: Array,
    weights: Array | None,
    keys: Array,
    changes: Array,
    new_index: Array,
    new_weights: Array,
) -> int:
    """Apply sorted changes to sparse rows: set a weight, or drop the edge at zero. Updates `degree`."""
    read = write = change = 0
    for row in range(len(degree)):
        end, begin = read + np.int64(degree[row]), write
        while True:
            pending = change < len(keys) and keys[change] >> U(COLUMN_BITS) == U(row)
            column = keys[change] & U(DECLARED) if pending else U(DECLARED)
            while read < end and U(index[U(read)]) < column:
                new_index[U(write)] = index[U(read)]
                if weights is not None:
                    new_weights[U(write)] = weights[U(read)]
                read += 1
                write += 1
            if not pending:
                break
            read += read < end and U(index[read]) == column
            if changes[change] > 0:
                new_index[write] = column
                if weights is not None:
                    new_weights[write] = changes[change]
                write += 1
            change += 1
        degree[row] = write - begin
    return write
