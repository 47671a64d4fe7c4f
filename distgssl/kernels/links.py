"""Links as sortable 64-bit keys, each kept once.

A link is kept by the partition of one end, its *row*. The other end is its *column*. A key holds the column, then the
row within its partition, then one bit that is set if the edge points from the column to the row. `weights` is None
where every weight is one.
"""

import numpy as np

from distgssl.base.types import Array
from distgssl.kernels.bits import mark, stream
from distgssl.kernels.jit import inlined, kernel
from distgssl.kernels.numbering import members_below

U = np.uint64
ROW_BITS = 24
SHIFT = ROW_BITS + 1
"""Where a key's column starts."""
ROW_MASK, BELOW_COLUMN = (1 << ROW_BITS) - 1, (1 << SHIFT) - 1


@inlined
def column_of(key: int) -> np.uint64:
    """Return a key's column."""
    return key >> U(SHIFT)


@inlined
def row_of(key: int) -> np.uint64:
    """Return a key's row."""
    return key >> U(1) & U(ROW_MASK)


def is_row(u, v, u_level, v_level, together):  # type: ignore[no-untyped-def]  # numbers in kernels, and else arrays
    """Say whether u is the row of a link with v: the end of lower level.

    Of two nodes `together` in one partition, it is the earlier. Ties go to either end by turns, so that no partition
    keeps more than its share.
    """
    by_level = (u_level < v_level) | ((u_level == v_level) & ((u < v) ^ ((u + v) & 1 == 1)))
    return (together & (u <= v)) | (~together & by_level)


def keys_of(rows: Array, columns: Array, inward: Array | bool) -> Array:
    """Return the keys of some links."""
    return columns.astype(U) << U(SHIFT) | rows.astype(U) << U(1) | np.asarray(inward, U)


def ends_of(keys: Array) -> tuple[Array, Array, Array]:
    """Return their rows, their columns, and whether they point to their rows."""
    return (keys >> U(1) & U(ROW_MASK)).view(np.int64), (keys >> U(SHIFT)).view(np.int64), keys & U(1) > 0


@inlined
def widened(tight: int, shift: int) -> np.uint64:
    """Return the key for a tight one, whose column starts at `shift`."""
    return tight >> U(shift) << U(SHIFT) | tight & (U(1) << U(shift)) - U(1)


@kernel
def to_gaps(keys: Array, shift: int, gaps: Array) -> None:
    """Write the differences between consecutive tight keys."""
    last = U(0)
    for e in range(len(keys)):
        tight = column_of(keys[e]) << U(shift) | keys[e] & U(BELOW_COLUMN)
        gaps[e], last = tight - last, tight


@kernel
def from_gaps(gaps: Array, shift: int, keys: Array) -> None:
    """Undo that."""
    tight = U(0)
    for e in range(len(gaps)):
        tight += gaps[e]
        keys[e] = widened(tight, shift)


@kernel
def patch(keys: Array, weights: Array | None, changed: Array, changes: Array, out: Array, out_weights: Array) -> int:
    """Apply sorted changes: set a weight, or drop the link at zero. Returns how many links there are then."""
    read = write = 0
    for change in range(len(changed) + 1):
        key = changed[change] if change < len(changed) else ~U(0)
        while read < len(keys) and keys[U(read)] < key:
            out[U(write)] = keys[U(read)]
            if weights is not None:
                out_weights[U(write)] = weights[U(read)]
            read += 1
            write += 1
        read += read < len(keys) and keys[read] == key
        if change < len(changed) and changes[change] > 0:
            out[write] = key
            if weights is not None:
                out_weights[write] = changes[change]
            write += 1
    return write


@kernel
def mark_ends(keys: Array, first: int, rows: int, sources: Array, targets: Array, far: Array) -> None:
    """Add the links' sources and targets to two bitmaps, and the columns outside their partition to a third."""
    for key in keys:
        u, v, inward = row_of(key) + U(first), column_of(key), key & U(1)
        source, target = (v, u) if inward else (u, v)
        sources[source >> U(6)] |= U(1) << (source & U(63))
        targets[target >> U(6)] |= U(1) << (target & U(63))
        far[v >> U(6)] |= U(v - U(first) >= U(rows)) << (v & U(63))


@kernel
def mark_columns(keys: Array, bitmap: Array) -> None:
    """Add the columns to a bitmap."""
    for key in keys:
        mark(bitmap, column_of(key))


@kernel
def renumber_columns(keys: Array, bitmap: Array, before: Array, out: Array) -> None:
    """Give each column its rank among the members of a `numbering.Subset`."""
    for e in range(len(keys)):
        out[e] = U(members_below(bitmap, before, column_of(keys[e]))) << U(SHIFT) | keys[e] & U(BELOW_COLUMN)


@kernel
def by_direction(keys: Array, weights: Array | None, out: Array, out_weights: Array) -> np.int64:
    """Write the links that point to their columns, and then the others. Returns how many the first are."""
    inward = U(0)
    for e in range(len(keys)):
        inward += keys[e] & U(1)
    outward, at = U(0), U(len(keys)) - inward
    for e in range(len(keys)):
        bit = keys[e] & U(1)
        place = outward + bit * (at - outward)
        out[place] = keys[e]
        if weights is not None:
            out_weights[place] = weights[e]
        outward, at = outward + U(1) - bit, at + bit
    return np.int64(outward)


@kernel
def merge_mutual(keys: Array, weights: Array | None, out: Array, out_weights: Array) -> int:
    """Make one link, of the greater weight, out of two edges that join the same nodes. Returns how many are left."""
    at, last = -1, ~U(0)
    for e in range(len(keys)):
        again = keys[e] >> U(1) == last
        at += 1 - again
        out[U(at)], last = keys[e], keys[e] >> U(1)
        if weights is not None:
            out_weights[U(at)] = max(weights[e], weights[e - 1]) if again else weights[e]
    return at + 1


@kernel
def part_loops(
    keys: Array, weights: Array | None, first: int, out: Array, out_weights: Array, loops: Array, loop_weights: Array
) -> int:
    """Number the columns of a partition's inner links from its `first` node, and set loops apart. Counts those."""
    found = 0
    for e in range(len(keys)):
        stream(keys, e + 512)
        key = keys[e] - (U(first) << U(SHIFT))
        if column_of(key) == row_of(key):
            loops[found] = key
            if weights is not None:
                loop_weights[found] = weights[e]
            found += 1
        else:
            out[U(e - found)] = key
            if weights is not None:
                out_weights[U(e - found)] = weights[e]
    return found
