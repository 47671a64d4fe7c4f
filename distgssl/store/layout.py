"""The third stage of ingest: count each node's links, to decide which end keeps each and where partitions are cut.

Only the edges decide this: not their order, the memory or the workers.
"""

from dataclasses import dataclass

import numpy as np

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.base.tasks import Tasks
from distgssl.base.types import Array
from distgssl.kernels.links import ROW_BITS
from distgssl.kernels.shuffle import MOST_COUNT, count_ends
from distgssl.store.numbering import Numbering
from distgssl.store.parse import Chunk
from distgssl.store.spill import Spill, shares

NODE_COST = 16
"""A node costs a solve about as much as this many ends of links."""
LEAST_COST, MOST_COST, PARTITIONS = 1 << 20, 1 << 22, 64
"""A partition is large enough to dwarf the overhead of a call, and small enough to stream. Else there are so many."""
CELL_BITS, BIN_BITS = 28, 18
"""Past 2²⁸ nodes, neighbours in the numbering share a count. Partitions are cut from at most 2¹⁸ bins of nodes."""
OUT_LINK = 16
"""An out-link counts for so many in-links. Then dangling nodes keep most of their links, which sweeps for π skip."""
LEVELS = 66
SLAB = 1 << 20


@dataclass(frozen=True)
class Layout:
    """Partitions are whole bins of ``2**bin_shift`` nodes, and each cell of ``2**cell_shift`` has a level."""

    bounds: Array
    bin_shift: int
    cell_shift: int
    levels: Spill

    def partition_of_bin(self) -> Array:
        """Return each bin's partition."""
        firsts = np.arange((self.bounds[-1] >> self.bin_shift) + 1) << self.bin_shift
        return np.searchsorted(self.bounds[1:-1], firsts, "right").astype(np.uint32)

    def levels_in(self, p: int) -> Array:
        """Return the levels of a partition's nodes."""
        cells = np.arange(*self.bounds[p : p + 2]) >> self.cell_shift
        return self.levels.read("levels", cells[0], cells[-1] + 1)[cells - cells[0]]


def levels_of(degrees: Array) -> Array:
    """Return levels that rise by four whenever the degree doubles."""
    table = np.floor(4 * np.log2(np.arange(min(degrees.max(), MOST_COUNT) + 1).clip(0.9)) + 1 + 1e-9).astype(np.uint8)
    return table.take(degrees, mode="clip")


def _count(chunks: list[Chunk], numbering: Numbering, shift: int, directed: bool, folder: Location) -> Spill:
    counts, translate = np.zeros((numbering.count - 1 >> shift) + 1, np.uint16), numbering.translator()
    for chunk in chunks:
        for ids, each in zip(chunk.ends(), (OUT_LINK if directed else 1, 1)):
            count_ends(translate(ids), shift, each, counts)
    return Spill.write(folder, counts=counts)


def _cut(cost: Array, shift: int, nodes: int, partitions: int | None) -> Array:
    total = np.cumsum(cost + NODE_COST * np.diff(np.minimum(np.arange(len(cost) + 1) << shift, nodes)))
    if partitions is None:
        partitions = -(-int(total[-1]) // min(max(-(-int(total[-1]) // PARTITIONS), LEAST_COST), MOST_COST))
        partitions += partitions % 2 if partitions > 1 else 0
    partitions = min(partitions, len(total))
    cuts = np.searchsorted(total, np.arange(1, partitions) * (total[-1] / partitions)) + 1
    bounds = np.unique(np.minimum([0, *(cuts << shift), nodes], nodes))
    if np.diff(bounds).max() > 1 << ROW_BITS:
        raise InputError(f"--partitions {partitions} puts more than {1 << ROW_BITS:,} nodes in one; ask for more")
    return bounds


def plan_layout(
    chunks: list[Chunk], numbering: Numbering, directed: bool, partitions: int | None, folder: Location, tasks: Tasks
) -> Layout:
    """Find the levels, and balance the partitions."""
    bits = (numbering.count - 1).bit_length()
    cell_shift, bin_shift = max(0, bits - CELL_BITS), max(0, bits - (14 if bits <= 22 else BIN_BITS))
    cells, edges = (numbering.count - 1 >> cell_shift) + 1, [chunk for chunk in chunks if "target" in chunk.spill]
    tasks = tasks.fit(2 * cells + (1 << 25), "counting the nodes' links")
    groups = shares(edges, [chunk.rows for chunk in edges], tasks.slots)
    counted = tasks.map("counting edges", _count, groups, numbering, cell_shift, directed, folder)

    def degrees(start: int) -> Array:
        stop = min(cells, start + SLAB)
        total = sum((spill.read("counts", start, stop) for spill in counted), np.zeros(stop - start, np.int64))
        return total.clip(max=MOST_COUNT)

    levels, ends, cost = np.empty(cells, np.uint8), np.zeros(LEVELS), np.zeros((numbering.count - 1 >> bin_shift) + 1)
    for start in range(0, cells, SLAB):
        levels[start : start + SLAB] = own = levels_of(counts := degrees(start))
        ends += np.bincount(own, counts, LEVELS)
    # A node keeps the links whose other end is higher, as if those were drawn at random. Hubs may link to each other.
    kept = (1 - (ends.cumsum() - ends / 2) / max(1, ends.sum())).clip(1 / 8)
    for start in range(0, cells, SLAB):
        counts = degrees(start)
        bins = np.arange(start, start + len(counts)) >> bin_shift - cell_shift
        cost += np.bincount(bins, counts * kept[levels[start : start + SLAB]], len(cost))
    cost *= 2 * sum(chunk.rows for chunk in edges) / max(1, cost.sum())
    return Layout(
        _cut(cost, bin_shift, numbering.count, partitions), bin_shift, cell_shift, Spill.write(folder, levels=levels)
    )
