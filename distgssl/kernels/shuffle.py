"""Edges as sortable 64-bit keys: the row within its partition above, the column below."""

import numpy as np

from distgssl.base.types import Array
from distgssl.kernels.jit import kernel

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
def _radix_pass(
    keys: Array, weights: Array | None, shift: int, counts: Array, new_keys: Array, new_weights: Array
) -> None:
    """Sort stably by the digit at `shift`, which has ``len(counts)`` values, a power of two."""
    mask, at = U(len(counts) - 1), 0
    for key in keys:
        counts[key >> U(shift) & mask] += 1
    for digit in range(len(counts)):
        counts[digit], at = at, at + counts[digit]
    for e in range(len(keys)):
        digit = keys[e] >> U(shift) & mask
        new_keys[U(counts[digit])] = keys[e]
        if weights is not None:
            new_weights[U(counts[digit])] = weights[e]
        counts[digit] += 1


@kernel
def _sort_nearly_sorted(keys: Array, weights: Array | None, moves: int) -> bool:
    """Sort by insertion, unless that takes more than `moves` moves for each key passed. Says whether it did."""
    spent = 0
    for e in range(1, len(keys)):
        at = U(e)
        while at > 0 and keys[at - U(1)] > keys[at]:
            keys[at - U(1)], keys[at] = keys[at], keys[at - U(1)]
            if weights is not None:
                weights[at - U(1)], weights[at] = weights[at], weights[at - U(1)]
            at -= U(1)
            spent += 1
        if spent > moves * e + 4096:
            return False
    return True


def shrink(array: Array, length: int) -> Array:
    """Give back the unused end of an array that owns its memory and has no views. Unlike a copy, this touches none."""
    array.resize(min(length, len(array)), refcheck=False)
    return array


def sort_by_bits(keys: Array, weights: Array | None, *fields: tuple[int, int, int]) -> tuple[Array, Array | None]:
    """Sort stably, using up the arrays, by fields of (lowest bit, bits, bits in a pass), least significant first."""
    spare = np.empty_like(keys), np.empty(0) if weights is None else np.empty_like(weights)
    for low, bits, most in fields:
        size = -(-bits // -(-bits // most)) if bits else 1
        for shift in range(low, low + bits, size):
            _radix_pass(keys, weights, shift, np.zeros(1 << min(size, low + bits - shift), np.int64), *spare)
            if weights is None:
                keys, spare = spare[0], (keys, spare[1])
            else:
                (keys, weights), spare = spare, (keys, weights)
    return keys, weights


def radix_sort(keys: Array, weights: Array | None, rows: int, columns: int) -> tuple[Array, Array | None]:
    """Sort keys and their weights, using up both. Files in the order of their sources need only the rows sorted."""
    by_row = (COLUMN_BITS, (rows - 1).bit_length(), 64 - COLUMN_BITS)
    if _sort_nearly_sorted(keys, weights, 1):
        return keys, weights
    keys, weights = sort_by_bits(keys, weights, by_row)
    if _sort_nearly_sorted(keys, weights, 1):
        return keys, weights
    return sort_by_bits(keys, weights, (0, columns.bit_length(), 11), by_row)  # enough bits to tell DECLARED apart


@kernel
def sort_repeats(keys: Array, weights: Array) -> None:
    """Sort the weights within each run of equal keys, by Shell's method, since most runs are short."""
    start = 0
    for stop in range(1, len(keys) + 1):
        if stop < len(keys) and keys[stop] == keys[start]:
            continue
        gap = stop - start
        while gap > 1:
            gap = 1 if gap < 12 else gap * 5 // 11
            for i in range(start + gap, stop):
                value, j = weights[i], i
                while j - gap >= start and weights[j - gap] > value:
                    weights[j], j = weights[j - gap], j - gap
                weights[j] = value
        start = stop


MERGES = "sum", "greatest", "distinct"


@kernel
def compress(
    keys: Array,
    weights: Array | None,
    merge: int,
    first: int,
    degree: Array,
    declared: Array,
    index: Array,
    sums: Array,
) -> tuple[int, int, int]:
    """Turn sorted keys into sparse rows, with one of `MERGES` for repeats. Counts edges, repeats and loops."""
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
                more = weights[e] if merge == 0 else np.float64(weights[e] != weights[e - 1])
                sums[edges - 1] = max(sums[edges - 1], weights[e]) if merge == 1 else sums[edges - 1] + more
        else:
            index[U(edges)] = column
            if weights is not None:
                sums[edges] = 1.0 if merge == 2 else weights[e]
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
            if read < end and U(index[read]) == column:
                read += 1
            if changes[change] > 0:
                new_index[write] = column
                if weights is not None:
                    new_weights[write] = changes[change]
                write += 1
            change += 1
        degree[row] = write - begin
    return write
