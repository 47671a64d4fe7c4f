"""Edges on their way to their partitions: counted, made into tight keys, sorted and merged."""

import numpy as np

from distgssl.base.types import Array
from distgssl.kernels.bits import stream
from distgssl.kernels.jit import inlined, kernel
from distgssl.kernels.links import column_of, is_row, row_of, widened

U = np.uint64
MOST_COUNT = 2**16 - 1
AHEAD = 32
_is_row = inlined(is_row)


@kernel
def count_ends(nodes: Array, shift: int, each: int, counts: Array) -> None:
    """Add `each` to a histogram whose cells hold ``2**shift`` nodes, and count up to `MOST_COUNT`."""
    for e in range(len(nodes)):
        stream(counts, nodes[min(e + AHEAD, len(nodes) - 1)] >> shift)
        counts[U(nodes[e] >> shift)] = min(counts[U(nodes[e] >> shift)] + each, MOST_COUNT)


@kernel
def make_keys(
    sources: Array,
    targets: Array,
    directed: bool,
    levels: Array,
    partition_of_bin: Array,
    bounds: Array,
    shifts: tuple[int, int, int],
    partitions: Array,
    keys: Array,
    sizes: Array,
) -> None:
    """Write each edge's partition and tight key, and add it to that partition's size.

    `shifts` are those of the levels' cells, the bins and the column.
    """
    cell, bin_, column = shifts
    for e in range(len(sources)):
        soon = min(e + AHEAD, len(sources) - 1)
        stream(levels, sources[soon] >> cell)
        stream(levels, targets[soon] >> cell)
        s, t = sources[e], targets[e]
        p, q = partition_of_bin[U(s >> bin_)], partition_of_bin[U(t >> bin_)]
        inward = np.int64(not _is_row(s, t, levels[U(s >> cell)], levels[U(t >> cell)], p == q))
        u, v, partitions[e] = s + inward * (t - s), t + inward * (s - t), q if inward else p
        keys[e] = U(v) << U(column) | U(2 * (u - bounds[partitions[e]]) + inward * directed)
        sizes[partitions[e]] += 1


@kernel
def scatter(partitions: Array, keys: Array, cursors: Array, low: Array, high: Array, places: Array) -> None:
    """Append each key, in halves, to its partition at ``cursors[partition]``. Also writes `places`, unless empty."""
    for e in range(len(keys)):
        at = U(cursors[partitions[e]])
        cursors[partitions[e]] += 1
        low[at], high[at] = keys[e], keys[e] >> U(32)
        if len(places):
            places[e] = at


@kernel
def _radix_pass(keys: Array, weights: Array, shift: int, counts: Array, new_keys: Array, new_weights: Array) -> None:
    """Sort stably by the digit at `shift`, which has ``len(counts)`` values, a power of two."""
    mask, at = U(len(counts) - 1), 0
    for key in keys:
        counts[key >> U(shift) & mask] += 1
    for digit in range(len(counts)):
        counts[digit], at = at, at + counts[digit]
    for e in range(len(keys)):
        digit = keys[e] >> U(shift) & mask
        new_keys[U(counts[digit])], new_weights[U(counts[digit])] = keys[e], weights[e]
        counts[digit] += 1


def shrink(array: Array, length: int) -> Array:
    """Give back the unused end of an array that owns its memory and has no views. Unlike a copy, this touches none."""
    array.resize(min(length, len(array)), refcheck=False)
    return array


def sort_keys(keys: Array, weights: Array | None) -> tuple[Array, Array | None]:
    """Sort keys, using up both arrays. Repeats are sorted by weight, so that no order of input changes a sum."""
    if weights is None:
        keys.sort()
        return keys, None
    bits, spare = max(1, int(keys.max(initial=0)).bit_length()), (np.empty_like(keys), np.empty_like(weights))
    digit = -(-bits // -(-bits // 11))
    for shift in range(0, bits, digit):
        _radix_pass(keys, weights, shift, np.zeros(1 << digit, np.int64), *spare)
        (keys, weights), spare = spare, (keys, weights)
    _sort_repeats(keys, weights)
    return keys, weights


@kernel
def _sort_repeats(keys: Array, weights: Array) -> None:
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
    keys: Array, weights: Array | None, merge: int, shift: int, nodes: int, declared: Array
) -> tuple[int, int]:
    """Turn sorted tight keys into distinct links, in place, with one of `MERGES` for repeats.

    Returns the links and the repeats. A key whose column is `nodes` is no edge, and only declares its row.
    """
    count = repeats = 0
    last, previous = ~U(0), 0.0
    for e in range(len(keys)):
        key = widened(keys[e], shift)
        if column_of(key) == U(nodes):
            declared[row_of(key)] = 1
            continue
        fresh = key != last
        keys[U(count - 1 + fresh)], last = key, key
        count, repeats = count + fresh, repeats + 1 - fresh
        if weights is not None:
            weight, merged = weights[e], 0.0 if fresh else weights[count - 1]
            more = weight if merge == 0 else np.float64(fresh or weight != previous)
            weights[count - 1], previous = max(merged, weight) if merge == 1 else merged + more, weight
    return count, repeats
