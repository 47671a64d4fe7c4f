"""What only all partitions together can say of a node, since its links may be kept anywhere."""

import numpy as np

from distgssl.base.location import Location
from distgssl.base.tasks import Tasks
from distgssl.base.types import Array
from distgssl.formats import arrow
from distgssl.kernels.links import mark_ends
from distgssl.kernels.numbering import Subset
from distgssl.store import links
from distgssl.store.arrays import read_array
from distgssl.store.blocks import write_arrays
from distgssl.store.generations import Draft
from distgssl.store.manifest import Generation, Partition
from distgssl.store.spill import shares


def _mark(group: list[tuple[Partition, int]], rows: int, root: Location) -> Array:
    bitmaps = np.zeros((3, rows // 64 + 1), np.uint64)
    for part, first in group:
        keys = links.decode(part, lambda name: read_array(root, part.arrays[name])).keys
        mark_ends(keys, first, part.rows, *bitmaps)
    return bitmaps


def take_census(generation: Generation, draft: Draft, tasks: Tasks) -> None:
    """Count each partition's dangling and shared nodes, and mark as removed those without links, unless declared."""
    parts = generation.partitions
    bounds = arrow.offsets_of(np.array([part.rows for part in parts])).tolist()
    sizes, (sources, targets, shared) = [part.links for part in parts], (Subset(bounds[-1]) for _ in range(3))
    tasks = tasks.fit(bounds[-1] + 40 * max(sizes), f"a partition of {max(sizes):,} links")
    groups = shares(list(zip(parts, bounds)), sizes, tasks.slots)
    for bitmaps in tasks.stream("checking blocks", _mark, groups, bounds[-1], draft.root):
        for subset, bitmap in zip((sources, targets, shared), bitmaps):
            subset.bitmap |= bitmap
    for p, (part, *span) in enumerate(zip(parts, bounds, bounds[1:])):
        linked = sources.flags(*span) | targets.flags(*span)
        linking = np.count_nonzero(sources.flags(*span) if generation.directed else linked)
        if "declared" in part.arrays and not linked.all():
            linked |= read_array(draft.root, part.arrays["declared"]) > 0
        removed, before = np.flatnonzero(~linked).astype(np.uint32), part.arrays.pop("removed", None)
        if before and np.array_equal(removed, read_array(draft.root, before)):
            part.arrays["removed"] = before
        elif len(removed):
            part.arrays.update(write_arrays(draft, p, {"removed": removed}))
        part.removed, part.shared = len(removed), int(np.count_nonzero(shared.flags(*span)))
        part.dangling = part.rows - part.removed - int(linking)
