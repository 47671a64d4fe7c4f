"""One partition's links, and the arrays that hold them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from distgssl.base.types import Array
from distgssl.kernels import links as kernels
from distgssl.kernels.links import SHIFT
from distgssl.kernels.shuffle import shrink
from distgssl.store.manifest import Partition

LINK_ARRAYS = "link", "weight", "patch", "patch_weight"


class Links(NamedTuple):
    """Increasing keys, as `kernels.links` describes them. No `weights` means all ones."""

    keys: Array
    weights: Array | None

    def part(self, start: int, stop: int | None = None) -> "Links":
        """Return some consecutive ones."""
        return Links(self.keys[start:stop], None if self.weights is None else self.weights[start:stop])

    def where(self, keep: Array) -> "Links":
        """Return the chosen ones."""
        return Links(self.keys[keep], None if self.weights is None else self.weights[keep])

    def between(self, first: int, stop: int) -> tuple[int, int]:
        """Return where those start and stop whose columns lie in a range."""
        low, high = np.searchsorted(self.keys, np.array([first << SHIFT, stop << SHIFT], np.uint64)).tolist()
        return low, high

    def blank(self, room: int) -> tuple[Array, Array]:
        """Return keys and weights for a kernel to write so many links like these."""
        return np.empty(room, np.uint64), np.empty(0 if self.weights is None else room)

    def _written(self, blank: tuple[Array, Array], count: int) -> "Links":
        return Links(shrink(blank[0], count), None if self.weights is None else shrink(blank[1], count))

    def rewritten(self, kernel: Callable[..., int], *arguments: object, room: int | None = None) -> "Links":
        """Return what ``kernel(keys, weights, *arguments, new keys, new weights)`` writes, and counts.

        It gets `room` for so many, by default as many as there are.
        """
        blank = self.blank(len(self.keys) if room is None else room)
        return self._written(blank, kernel(*self, *arguments, *blank) if len(blank[0]) else 0)

    def inside(self, first: int, rows: int) -> tuple["Links", "Links"]:
        """Return a partition's links among its own nodes, and its loops. Their columns are its rows."""
        own = self.part(*self.between(first, first + rows))
        inner, loops = self.blank(len(own.keys)), self.blank(min(2 * rows, len(own.keys)))
        count = kernels.part_loops(*own, first, *inner, *loops)
        return self._written(inner, len(own.keys) - count), self._written(loops, count)

    def patched(self, keys: Array, changes: Array) -> "Links":
        """Apply sorted changes: set a weight, or drop the link at zero."""
        return self.rewritten(kernels.patch, keys, changes, room=len(self.keys) + len(keys))


def tight_shift(rows: int) -> int:
    """Return where the column starts in the shortest keys that serve so many rows."""
    return (rows - 1).bit_length() + 1


def encode(links: Links, rows: int) -> dict[str, Array]:
    """Return the arrays that hold some links."""
    kernels.to_gaps(links.keys, tight_shift(rows), gaps := np.empty_like(links.keys))
    arrays = {"link": gaps.astype(np.uint32) if gaps.max(initial=0) < 1 << 32 else gaps}
    return arrays if links.weights is None else {**arrays, "weight": links.weights}


def decode(part: Partition, read: Callable[[str], Array]) -> Links:
    """Return a partition's links, with its patch applied. `read` gives its arrays by name."""
    gaps = read("link")
    kernels.from_gaps(gaps, tight_shift(part.rows), keys := np.empty(len(gaps), np.uint64))
    links = Links(keys, read("weight") if "weight" in part.arrays else None)
    return links.patched(read("patch"), read("patch_weight")) if "patch" in part.arrays else links


def count(part: Partition, links: Links, first: int, directed: bool) -> int:
    """Record how many links, edges and self-loops a partition has. Returns its edges inside the block."""
    inner, loops = links.inside(first, part.rows)
    part.links, part.self_loops = len(links.keys), len(loops.keys)
    part.edges = part.links if directed else 2 * part.links - part.self_loops
    return len(inner.keys) * (1 if directed else 2) + part.self_loops
