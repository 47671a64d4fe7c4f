"""Byte strings held as spans of one array: copying, deduplicating and bucketing them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgssl.kernels.bits import swap_bytes, word
from distgssl.kernels.jit import inlined, kernel
from distgssl.kernels.lanes import prefetch

Array = NDArray[Any]
U = np.uint64


@inlined
def _chunk(text: Array, at: int, end: int) -> Any:
    """Read up to eight bytes, padded with zeros, never past the array."""
    if end - at >= 8:
        return word(text, at)
    if at + 8 <= len(text):
        return word(text, at) & ((U(1) << U(8 * (end - at))) - U(1))
    value = U(0)
    for i in range(end - at):
        value |= U(text[at + i]) << U(8 * i)
    return value


@inlined
def _compare(a: Array, i: int, a_end: int, b: Array, j: int, b_end: int) -> int:
    while i < a_end and j < b_end:
        x, y = _chunk(a, i, a_end), _chunk(b, j, b_end)
        if x != y:
            return -1 if swap_bytes(x) < swap_bytes(y) else 1
        i += 8
        j += 8
    return (a_end - i) - (b_end - j)


@kernel
def copy_spans(text: Array, starts: Array, offsets: Array, out: Array) -> None:
    """Copy each span to ``out[offsets[i]:offsets[i + 1]]``."""
    for i in range(len(starts)):
        source, target = U(starts[i]), U(offsets[i])
        for j in range(U(offsets[i + 1] - offsets[i])):
            out[target + j] = text[source + j]


@kernel
def deduplicate(text: Array, starts: Array, ends: Array, table: Array, codes: Array, firsts: Array) -> int:
    """Give equal spans one code, in order of first appearance. Returns how many are distinct.

    `table` is zeroed uint64, a power of two longer than the spans. ``firsts[code]`` is the code's first span.
    """
    mask = U(len(table) - 1)
    for i in range(len(starts)):
        at, end = np.int64(starts[i]), np.int64(ends[i])
        mixed = U(end - at)
        while at < end:
            mixed = (mixed ^ _chunk(text, at, end)) * U(0x9E3779B97F4A7C15)
            mixed ^= mixed >> U(32)
            at += 8
        codes[i] = (mixed * U(0xD6E8FEB86659FD93)) >> U(1)
    count = 0
    for i in range(len(starts)):
        if i + 16 < len(starts):
            prefetch(table, (U(codes[i + 16]) >> U(24)) & mask, (0,))
        tag = U(codes[i]) & U(0xFFFFFF)
        slot = (U(codes[i]) >> U(24)) & mask
        while True:
            entry = table[slot]
            if entry == 0:
                firsts[count], codes[i] = i, count
                count += 1
                table[slot] = U(count) << U(24) | tag
                break
            if entry & U(0xFFFFFF) == tag:
                code = np.int64(entry >> U(24)) - 1
                j = firsts[code]
                if _compare(text, starts[i], ends[i], text, starts[j], ends[j]) == 0:
                    codes[i] = code
                    break
            slot = (slot + U(1)) & mask
    return count


@kernel
def locate(text: Array, offsets: Array, ordered: Array, ordered_offsets: Array, out: Array) -> None:
    """For each string, count the sorted strings that are not above it."""
    for i in range(len(out)):
        low, high = 0, len(ordered_offsets) - 1
        while low < high:
            mid = (low + high) >> 1
            if _compare(text, offsets[i], offsets[i + 1], ordered, ordered_offsets[mid], ordered_offsets[mid + 1]) < 0:
                high = mid
            else:
                low = mid + 1
        out[i] = low
