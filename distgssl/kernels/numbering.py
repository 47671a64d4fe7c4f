"""Renumbering a subset of the integers in order, with a bitmap and running counts."""

import numpy as np

from distgssl.base.types import Array
from distgssl.kernels.bits import mark, ones, trailing_zeros
from distgssl.kernels.jit import inlined, kernel

U = np.uint64


@kernel
def _mark(values: Array, bitmap: Array) -> None:
    for value in values:
        mark(bitmap, value)


@inlined
def members_below(bitmap: Array, before: Array, value: int) -> np.int64:
    """Count a `Subset`'s members below a value."""
    return before[value >> U(6)] + ones(bitmap[value >> U(6)] & (U(1) << (value & U(63))) - U(1))


@kernel
def _count_below(values: Array, bitmap: Array, before: Array, out: Array) -> None:
    for i in range(len(values)):
        out[i] = members_below(bitmap, before, U(values[i]))


@kernel
def _members(bitmap: Array, slot: int, skip: int, out: Array) -> None:
    at = -skip
    while at < len(out):
        bits = bitmap[slot]
        while bits and at < len(out):
            if at >= 0:
                out[at] = slot * 64 + trailing_zeros(bits)
            at += 1
            bits &= bits - U(1)
        slot += 1


class Subset:
    """A set of integers below `limit`, at two bits each. Callers keep every value below the limit."""

    def __init__(self, limit: int) -> None:
        self.bitmap = np.zeros(limit // 64 + 1, np.uint64)
        self._before: Array | None = None

    def add(self, values: Array) -> None:
        """Put values in the set."""
        _mark(values, self.bitmap)
        self._before = None

    @property
    def before(self) -> Array:
        """How many members lie below each word of the bitmap, and then in all."""
        if self._before is None:
            before = np.zeros(len(self.bitmap) + 1, np.int64)
            np.cumsum(np.bitwise_count(self.bitmap), out=before[1:])
            self._before = before
        return self._before

    def __len__(self) -> int:
        return int(self.before[-1])

    def members(self, start: int, stop: int) -> Array:
        """Return the members whose ranks lie in a range."""
        out = np.empty(stop - start, np.int64)
        slot = int(np.searchsorted(self.before, start, "right")) - 1
        _members(self.bitmap, slot, start - int(self.before[slot]), out)
        return out

    def below(self, values: Array, out: Array | None = None) -> Array:
        """Return how many members lie below each value."""
        _count_below(values, self.bitmap, self.before, out := np.empty_like(values) if out is None else out)
        return out

    def flags(self, start: int, stop: int) -> Array:
        """Say which integers of a range are members."""
        bits = np.unpackbits(self.bitmap[start // 64 : stop // 64 + 1].view(np.uint8), bitorder="little")
        return bits[start % 64 :][: stop - start].view(bool)
