"""The last stages of ingest: cut the nodes into partitions, send each edge to its two, and sort them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.base.tasks import Tasks
from distgssl.base.types import Array
from distgssl.formats import arrow
from distgssl.kernels.shuffle import (
    COLUMN_BITS,
    DECLARED,
    MERGES,
    compress,
    count_bins,
    radix_sort,
    scatter,
    sort_repeats,
)
from distgssl.store.arrays import Stored, write_array
from distgssl.store.generations import Draft
from distgssl.store.manifest import SIDES, Generation, Partition
from distgssl.store.numbering import Numbering, rows_per_task
from distgssl.store.parse import Chunk, in_groups
from distgssl.store.snapshot import Block, index_type
from distgssl.store.spill import Spill, discard, group_by

NODE_COST = 16
"""A node costs a solve about as much as this many entries."""
LEAST_COST, MOST_COST = 1 << 20, 1 << 22
"""A partition is large enough to dwarf the overhead of a call, and small enough to stream."""
MAX_ROWS = 1 << (64 - COLUMN_BITS)


@dataclass(frozen=True)
class Layout:
    """How a graph is cut. Partitions are whole bins of ``2**shift`` nodes."""

    shift: int
    bounds: Array
    partition_of_bin: Array
    directed: bool
    weighted: bool
    repeats: str
    integer_ids: bool

    @property
    def sides(self) -> tuple[str, ...]:
        """The orientations that are stored."""
        return SIDES if self.directed else SIDES[:1]


def _histogram(chunks: list[Chunk], numbering: Numbering, shift: int) -> Array:
    counts, translate = np.zeros((numbering.count >> shift) + 1, np.int64), numbering.translator()
    for chunk in chunks:
        for ids in chunk.ends():
            count_bins(translate(ids), shift, counts)
    return counts


def _cut(chunks: list[Chunk], numbering: Numbering, partitions: int | None, tasks: Tasks) -> tuple[int, Array]:
    """Balance the partitions. Only the edges decide this: not their order, the memory or the workers."""
    nodes = numbering.count
    shift = max(0, (nodes - 1).bit_length() - (14 if nodes < 1 << 22 else 18))
    edges = [chunk for chunk in chunks if "target" in chunk.spill]
    groups = in_groups(edges, rows_per_task(sum(chunk.rows for chunk in edges), tasks))
    cost = NODE_COST * np.diff(np.minimum(np.arange((nodes >> shift) + 2) << shift, nodes))
    for counts in tasks.stream("counting edges", _histogram, groups, numbering, shift):
        cost += counts
    total = np.cumsum(cost)
    if partitions is None:
        partitions = -(-int(total[-1]) // min(max(int(total[-1]) // 32, LEAST_COST), MOST_COST))
        partitions += partitions % 2 if partitions > 1 else 0
    partitions = min(partitions, len(total))
    cuts = np.searchsorted(total, np.arange(1, partitions) * (total[-1] / partitions)) + 1
    bounds = np.unique(np.minimum([0, *(cuts << shift), nodes], nodes))
    if np.diff(bounds).max() > MAX_ROWS:
        raise InputError(f"--partitions {partitions} puts more than {MAX_ROWS:,} nodes in one; ask for more")
    return shift, bounds


def _shuffle(chunks: list[Chunk], numbering: Numbering, layout: Layout, folder: Location) -> tuple[list[Spill], Array]:
    """Write one file for each side, with its keys grouped by partition. Also returns their counts."""
    translate, count = numbering.translator(), len(layout.bounds) - 1
    parts: dict[str, list[tuple[Array, Array, Array | None]]] = {side: [] for side in layout.sides}
    for chunk in chunks:
        ends = [translate(ids) for ids in chunk.ends()]
        if len(ends) == 1:
            ones = np.ones(chunk.rows) if layout.weighted else None
            parts["out"].append((ends[0], np.full(chunk.rows, DECLARED), ones))
            continue
        weights = chunk.spill.read("weight") if layout.weighted else None
        parts["out"].append((ends[0], ends[1], weights))
        if layout.directed:
            parts["in"].append((ends[1], ends[0], weights))
        else:
            links = ends[0] != ends[1]
            parts["out"].append((ends[1][links], ends[0][links], None if weights is None else weights[links]))
    spills, sizes = [], []
    for side in layout.sides:
        bins = np.zeros(len(layout.partition_of_bin), np.int64)
        for rows, _, _ in parts[side]:
            count_bins(rows, layout.shift, bins)
        sizes.append(np.bincount(layout.partition_of_bin, bins, count).astype(np.int64))
        cuts = arrow.offsets_of(sizes[-1])
        keys = np.empty(cuts[-1], np.uint64)
        values = np.empty(cuts[-1] if layout.weighted else 0)
        cursors = cuts.copy()
        for part in parts[side]:
            scatter(*part, layout.shift, layout.partition_of_bin, layout.bounds, cursors, keys, values)
        spills.append(Spill.write(folder, keys=keys, weights=values, cuts=cuts))
        del keys, values
    return spills, np.array(sizes)


def _shuffle_names(chunk: Chunk, numbering: Numbering, layout: Layout, folder: Location) -> Spill:
    nodes = numbering.translator()(chunk.ends()[0])
    order, cuts = group_by(layout.partition_of_bin[nodes >> layout.shift], len(layout.bounds) - 1)
    return Spill.write(folder, nodes=nodes[order], names=arrow.take(chunk.spill.strings("names"), order), cuts=cuts)


def _given_names(p: int, ids: pa.Array, first: int, spills: list[Spill]) -> pa.Array:
    """Return the name that the vertices files give each of a partition's ids."""
    found = [(spill, *segment) for spill in spills if (segment := spill.segment(p))[0] < segment[1]]
    rows = np.concatenate([np.empty(0, np.int64), *(spill.read("nodes", a, b) - first for spill, a, b in found)])
    position = np.full(len(ids), -1)
    position[rows] = np.arange(len(rows))
    if position.min() < 0:
        raise InputError(
            f"the id {ids[int(position.argmin())].as_py()} has edges but is in no vertices file; give all of "
            "them, from the same release, with each id written as the edges write it"
        )
    given = pa.concat_arrays([spill.strings("names", a, b) for spill, a, b in found])
    names = arrow.take(given, position)
    for i in np.flatnonzero(arrow.to_numpy(pc.not_equal(given, arrow.take(names, rows))))[:1].tolist():
        raise InputError(
            f"the vertices files name the id {ids[int(rows[i])].as_py()} both {given[i].as_py()!r} and "
            f"{names[int(rows[i])].as_py()!r}"
        )
    return names


def _read_keys(group: range, spills: list[Spill], weighted: bool) -> list[tuple[Array, Array | None]]:
    """Read the keys and weights of consecutive partitions, with one read from each file."""
    cuts = np.array([spill.read("cuts", group.start, group.stop + 1) for spill in spills]).reshape(-1, len(group) + 1)
    places = np.cumsum(np.diff(cuts), axis=0) - np.diff(cuts)
    columns = []
    for name, dtype in (("keys", np.uint64), ("weights", np.float64))[: 1 + weighted]:
        out = [np.empty(size, dtype) for size in np.diff(cuts).sum(axis=0)]
        for spill, cut, place in zip(spills, cuts.tolist(), places.tolist()):
            if len(group) == 1:
                spill.read(name, cut[0], out=out[0][place[0] : place[0] + cut[1] - cut[0]])
                continue
            values = spill.read(name, cut[0], cut[-1])
            for i, target in enumerate(out):
                target[place[i] : place[i] + cut[i + 1] - cut[i]] = values[cut[i] - cut[0] : cut[i + 1] - cut[0]]
        columns.append(out)
    return list(zip(columns[0], columns[1] if weighted else [None] * len(group)))


def sort_keys(keys: Array, weights: Array | None, rows: int, columns: int) -> tuple[Array, Array | None]:
    """Sort edges, and the weights of repeats too, so that input order cannot change a rounded sum."""
    keys, weights = radix_sort(keys, weights, rows, columns)
    if weights is not None:
        sort_repeats(keys, weights)
    return keys, weights


def write_block(draft: Draft, p: int, side: str, block: Block) -> dict[str, Stored]:
    """Store one side of a partition."""
    arrays = {"degree": np.diff(block.starts).astype(np.uint32), "index": block.index, "weight": block.values}
    return write_arrays(draft, p, {f"{side}.{name}": values for name, values in arrays.items() if values is not None})


def write_arrays(draft: Draft, p: int, arrays: dict[str, Array]) -> dict[str, Stored]:
    """Store some of a partition's arrays."""
    return {name: write_array(draft.root, f"{draft.folder}/{p}.{name}", values) for name, values in arrays.items()}


def write_names(draft: Draft, p: int, names: pa.Array, part: Partition) -> None:
    """Store a partition's ids, and note their range."""
    if names.type == pa.int64():
        arrays = {"id": arrow.to_numpy(names)}
    else:
        text, offsets = arrow.spans(names)
        arrays = {"name.text": text, "name.length": np.diff(offsets).astype(np.uint32)}
    part.arrays.update(write_arrays(draft, p, arrays))
    part.least, part.greatest = pc.min(names).as_py(), pc.max(names).as_py()


def _build(
    group: range, shuffled: list[list[Spill]], named: list[Spill], numbering: Numbering, layout: Layout, draft: Draft
) -> list[tuple[Partition, int, int]]:
    """Store consecutive partitions. Returns each with its repeated edges and its edges inside the block."""
    bounds = layout.bounds.tolist()
    parts = {p: Partition(bounds[p + 1] - bounds[p], {}, {}, 0, 0) for p in group}
    counts = {}
    for side, spills in zip(layout.sides, shuffled):
        pending = _read_keys(group, spills, layout.weighted)
        for p, part in parts.items():
            keys, weights = sort_keys(*pending.pop(0), part.rows, numbering.count)
            degree, declared = np.zeros(part.rows, np.uint32), np.zeros(part.rows, np.uint8)
            index, sums = np.empty(len(keys), index_type(numbering.count)), np.empty(len(keys) * layout.weighted)
            edges, repeats, loops = compress(
                keys, weights, MERGES.index(layout.repeats), bounds[p], degree, declared, index, sums
            )
            del keys, weights
            block = Block(arrow.offsets_of(degree), index[:edges], sums[:edges] if layout.weighted else None)
            part.arrays.update(write_block(draft, p, side, block))
            part.entries.update(dict.fromkeys(SIDES if side == "out" else [side], edges))
            if side == "out":
                part.dangling, part.self_loops = part.rows - int(np.count_nonzero(degree)), loops
                counts[p] = (repeats, int(np.count_nonzero(block.index - index.dtype.type(bounds[p]) < part.rows)))
                part.arrays.update(write_arrays(draft, p, {"declared": declared} if declared.any() else {}))
    for p, part in parts.items():
        names = numbering.names(bounds[p], bounds[p + 1])
        names = _given_names(p, names, bounds[p], named) if named else names
        write_names(draft, p, names.cast(pa.int64()) if layout.integer_ids else names, part)
    return [(part, *counts[p]) for p, part in parts.items()]


def build_blocks(
    chunks: list[Chunk],
    numbering: Numbering,
    generation: Generation,
    partitions: int | None,
    draft: Draft,
    folder: Location,
    tasks: Tasks,
    repeats: str = "sum",
) -> int:
    """Store the chunks' edges as the partitions of `generation`. Returns how many entries were repeats."""
    shift, bounds = _cut(chunks, numbering, partitions, tasks)
    partition_of_bin = np.searchsorted(bounds[1:-1], np.arange((numbering.count >> shift) + 1) << shift, "right")
    layout = Layout(
        shift,
        bounds,
        partition_of_bin.astype(np.uint32),
        generation.directed,
        generation.weighted,
        repeats,
        generation.ids == "integer",
    )
    # A row is held as two numbers, a key and a weight or two; mirroring doubles all that.
    row_bytes = (28 + 16 * layout.weighted) * (1 if layout.directed else 2)
    rows = sum(chunk.rows for chunk in chunks)
    groups = in_groups(chunks, min(tasks.memory * 2 // 3 // row_bytes, max(1 << 20, rows // (32 * tasks.slots))))
    shuffled: list[list[Spill]] = [[] for _ in layout.sides]
    sizes = np.zeros((len(layout.sides), len(bounds) - 1), np.int64)
    for spills, counts in tasks.stream("shuffling edges", _shuffle, groups, numbering, layout, folder):
        sizes += counts
        for files, spill in zip(shuffled, spills):
            files.append(spill)
    listed = [chunk for chunk in chunks if "names" in chunk.spill]
    named = tasks.map("shuffling names", _shuffle_names, listed, numbering, layout, folder)
    discard([chunk.spill for chunk in chunks])

    largest = max(int(sizes.max()), 1)
    sorting = largest * (44 if layout.weighted else 20) + (1 << 25)
    tasks = tasks.fit(sorting, f"a partition of {largest:,} entries")
    spare = (tasks.memory - sorting) // (largest * (24 if layout.weighted else 12))
    step = max(1, min(spare, len(groups) // 8, (len(bounds) - 1) // (4 * tasks.slots)))
    ranges = [range(p, min(p + step, len(bounds) - 1)) for p in range(0, len(bounds) - 1, step)]
    built = [
        each
        for done in tasks.map("sorting blocks", _build, ranges, shuffled, named, numbering, layout, draft)
        for each in done
    ]
    generation.partitions = [part for part, _, _ in built]
    generation.in_block = sum(inside for _, _, inside in built) / max(1, generation.edges)
    return sum(repeats for _, repeats, _ in built)
