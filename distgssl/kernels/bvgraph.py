"""Decoding WebGraph's BVGraph bit stream, with its default codes. No input can make it leave its arrays."""

from typing import Any

import numpy as np

from distgssl.base.types import Array
from distgssl.kernels.bits import leading_zeros, swap_bytes, word
from distgssl.kernels.jit import inlined, kernel

U = np.uint64
DONE, NEEDS_INPUT, NEEDS_ROOM, DAMAGED = 0, 1, 2, 3
BIT, LIMIT, STATUS = 0, 1, 2
"""Fields of the cursor: the next bit, the bits available, and why reading stopped."""


@inlined
def _peek(data: Array, cursor: Array) -> Any:
    """Return the next 57 or more bits, leftmost first."""
    if cursor[BIT] > cursor[LIMIT]:
        return ~U(0)
    return swap_bytes(word(data, cursor[BIT] >> 3)) << U(cursor[BIT] & 7)


@inlined
def _take(data: Array, cursor: Array, count: int) -> Any:
    if count > 56:
        cursor[STATUS] = DAMAGED
        return 0
    value = np.int64((_peek(data, cursor) >> U(1)) >> U(63 - count))
    cursor[BIT] += count
    return value


@inlined
def _unary(data: Array, cursor: Array) -> int:
    count = 0
    while True:
        run = leading_zeros(_peek(data, cursor))
        if run < 56:
            cursor[BIT] += run + 1
            return count + run
        cursor[BIT] += 56
        count += 56


@inlined
def _gamma(data: Array, cursor: Array) -> int:
    length = _unary(data, cursor)
    return (1 << min(length, 56) | _take(data, cursor, length)) - 1


@inlined
def _zeta(data: Array, cursor: Array, k: int) -> int:
    level = _unary(data, cursor) * k
    low = 1 << min(level, 56)
    value = _take(data, cursor, level + k - 1)
    return value + low - 1 if value < low else 2 * value + _take(data, cursor, 1) - 1


@inlined
def _signed(value: int) -> int:
    return (value >> 1) ^ -(value & 1)


@inlined
def _successors(
    data: Array, cursor: Array, node: int, row: int, degree: int, shape: Array, offsets: Array, out: Array
) -> bool:
    """Decode one list into `out`, as three increasing runs that are then merged. False if it is impossible."""
    nodes, window, shortest, k = shape[0], shape[1], shape[2], shape[3]
    # The runs are built one list's length further on, and merged back into place.
    base = at = offsets[row] + degree
    full = base + degree
    back = _unary(data, cursor) if window else 0
    if back > min(window, row):
        return False
    if back:
        read, end = offsets[row - back], offsets[row - back + 1]
        blocks = _gamma(data, cursor)
        if blocks > end - read + 1:
            return False
        for block in range(blocks + 1):
            length = end - read if block == blocks else _gamma(data, cursor) + (block > 0)
            if length > end - read or (block % 2 == 0 and length > full - at):
                return False
            if block % 2 == 0:
                for i in range(length):
                    out[at + i] = out[read + i]
                at += length
            read += length
    copied = at
    if at < full and shortest:
        left = node
        for interval in range(_gamma(data, cursor)):
            gap = _gamma(data, cursor)
            left += gap + 1 if interval else _signed(gap)
            length = _gamma(data, cursor) + shortest
            if length > full - at or left < 0 or left + length > nodes:
                return False
            for i in range(length):
                out[at + i] = left + i
            at += length
            left += length
    ranged, target = at, node
    while at < full:
        gap = _zeta(data, cursor, k)
        target += gap + 1 if at > ranged else _signed(gap)
        if target < 0 or target >= nodes:
            return False
        out[at] = target
        at += 1
    a, b, c = base, copied, ranged
    for write in range(offsets[row], base):
        x = out[a] if a < copied else nodes
        y = out[b] if b < ranged else nodes
        z = out[c] if c < full else nodes
        least = min(x, y, z)
        if least == nodes or (x == least) + (y == least) + (z == least) > 1:
            return False
        out[write] = least
        a += x == least
        b += y == least
        c += z == least
    return True


@kernel
def decode(data: Array, cursor: Array, node: int, row: int, shape: Array, offsets: Array, out: Array) -> int:
    """Decode lists from `node` on into rows from `row` on, which follow those that they may copy from.

    `shape` is the node count, window size, shortest interval and ζ parameter. `data` has 16 spare bytes.
    Returns the next row, with the cursor at its first bit and saying why decoding stopped there.
    """
    while node < shape[0]:
        start = cursor[BIT]
        cursor[STATUS] = DONE
        degree = _gamma(data, cursor)
        if degree > shape[0]:
            cursor[STATUS] = DAMAGED
        elif row + 1 >= len(offsets) or offsets[row] + 2 * degree > len(out):
            cursor[STATUS] = NEEDS_ROOM
        elif degree and not _successors(data, cursor, node, row, degree, shape, offsets, out):
            cursor[STATUS] = DAMAGED
        if cursor[BIT] > cursor[LIMIT]:
            cursor[STATUS] = NEEDS_INPUT
        if cursor[STATUS] != DONE:
            cursor[BIT] = start
            return row
        offsets[row + 1] = offsets[row] + degree
        row += 1
        node += 1
    cursor[STATUS] = DONE
    return row
