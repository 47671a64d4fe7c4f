"""Byte strings held as spans of one array: copying, deduplicating and bucketing them."""

from typing import Any

import numpy as np

from distgssl.base.types import Array
from distgssl.kernels.bits import leading_zeros, swap_bytes, word
from distgssl.kernels.jit import inlined, kernel
from distgssl.kernels.lanes import prefetch

U = np.uint64
AHEAD = 16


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


@inlined
def _hash(text: Array, at: int, end: int) -> Any:
    mixed = U(end - at)
    for i in range(at, end - 8, 8):
        mixed = (mixed ^ word(text, i)) * U(0x9E3779B97F4A7C15)
        mixed ^= mixed >> U(32)
    mixed = (mixed ^ _chunk(text, max(at, end - 8), end)) * U(0x9E3779B97F4A7C15)
    return (mixed ^ mixed >> U(32)) * U(0xD6E8FEB86659FD93)


@inlined
def _equal(text: Array, a: int, b: int, length: int) -> bool:
    last = max(0, length - 8)
    differ = _chunk(text, a + last, a + length) ^ _chunk(text, b + last, b + length)
    for i in range(0, last, 8):
        differ |= word(text, a + i) ^ word(text, b + i)
    return differ == 0


@kernel
def deduplicate(text: Array, starts: Array, ends: Array, table: Array, codes: Array, firsts: Array) -> int:
    """Give equal spans one code, in order of first appearance. Returns how many are distinct.

    `table` is zeroed uint64, a power of two longer than the spans. ``firsts[code]`` gets the start and end of the
    code's first span.
    """
    shift, count = U(leading_zeros(U(len(table))) + 1), 0
    # Hashing runs ahead of probing, so that each slot is fetched by the time that it is needed.
    for ahead in range(len(starts) + AHEAD):
        if ahead < len(starts):
            prefetch(text, starts[min(ahead + AHEAD, len(starts) - 1)], (0,))
            codes[ahead] = mixed = _hash(text, starts[ahead], ends[ahead])
            prefetch(table, mixed >> shift, (0,))
        if ahead < AHEAD:
            continue
        i = U(ahead - AHEAD)
        slot, tag, length = U(codes[i]) >> shift, U(codes[i]) >> U(8) & U(0xFFFFFF), ends[i] - starts[i]
        while table[slot]:
            code = (table[slot] >> U(24)) - U(1)
            same = table[slot] & U(0xFFFFFF) == tag and firsts[code, 1] - firsts[code, 0] == length
            if same and _equal(text, starts[i], firsts[code, 0], length):
                break
            slot = (slot + U(1)) & U(len(table) - 1)
        if not table[slot]:
            firsts[count, 0], firsts[count, 1] = starts[i], ends[i]
            count += 1
            table[slot] = U(count) << U(24) | tag
        codes[i] = (table[slot] >> U(24)) - U(1)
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


@kernel
def hash_urls(text: Array, offsets: Array, ends: Array, hashes: Array) -> None:
    """Hash each URL, and find where its path, query or fragment starts."""
    for i in range(len(ends)):
        at, end, passed = offsets[i], offsets[i + 1], False
        hashes[i] = _hash(text, at, end)
        while at < end and text[at] != ord("?") and text[at] != ord("#"):
            if text[at] == ord("/"):
                if (
                    passed
                    or at + 1 == end
                    or text[at + 1] != ord("/")
                    or (at > offsets[i] and text[at - 1] != ord(":"))
                ):
                    break
                at, passed = at + 1, True
            at += 1
        ends[i] = at
