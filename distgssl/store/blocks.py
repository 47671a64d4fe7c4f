"""The last stages of ingest: send each edge to the partition that keeps it, and sort and store each partition."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.base.tasks import Tasks
from distgssl.base.types import Array
from distgssl.formats import arrow
from distgssl.kernels.shuffle import MERGES, compress, make_keys, scatter, sort_keys
from distgssl.store import links
from distgssl.store.arrays import Stored, write_array
from distgssl.store.generations import Draft
from distgssl.store.layout import Layout
from distgssl.store.manifest import Generation, Partition
from distgssl.store.numbering import Numbering
from distgssl.store.parse import Chunk
from distgssl.store.routing import Parcel, Slice, joined, route
from distgssl.store.spill import discard, group_by, in_groups


@dataclass(frozen=True)
class Shuffled:
    """Where a partition's rows wait to be sorted."""

    p: int
    keys: list[Slice]
    given_names: list[Slice] | None
    ids: Callable[[], pa.Array]


def _shift(layout: Layout) -> int:
    return links.tight_shift(int(np.diff(layout.bounds).max()))


def _shuffle(
    groups: list[list[Chunk]], numbering: Numbering, layout: Layout, graph: Generation, folder: Location
) -> list[Parcel]:
    """Write a file for each group of chunks, with its keys grouped by partition."""
    translate, levels, table = numbering.translator(), layout.levels.read("levels"), layout.partition_of_bin()
    shifts = layout.cell_shift, layout.bin_shift, _shift(layout)

    def keyed(chunk: Chunk, sizes: Array) -> tuple[Array, Array]:
        ends = [translate(ids) for ids in chunk.ends()]
        if len(ends) == 1:  # declared nodes, which get a column that no node has
            partitions = table[ends[0] >> layout.bin_shift]
            sizes += np.bincount(partitions, minlength=len(sizes))
            rows = (ends[0] - layout.bounds[partitions]).view(np.uint64)
            return partitions, np.uint64(numbering.count << shifts[2]) | rows << np.uint64(1)
        partitions, keys = np.empty(chunk.rows, np.uint32), np.empty(chunk.rows, np.uint64)
        make_keys(*ends, graph.directed, levels, table, layout.bounds, shifts, partitions, keys, sizes)
        return partitions, keys

    def parcel(chunks: list[Chunk]) -> Parcel:
        sizes = np.zeros(len(layout.bounds) - 1, np.int64)
        found = [keyed(chunk, sizes) for chunk in chunks]
        cuts = arrow.offsets_of(sizes)
        upper = np.promote_types(np.min_scalar_type(numbering.count << shifts[2] >> 32), np.uint16)
        low, high, cursors = np.empty(cuts[-1], np.uint32), np.empty(cuts[-1], upper), cuts.copy()
        weights = np.empty(cuts[-1]) if graph.weighted else None
        for chunk, (partitions, keys) in zip(chunks, found):
            scatter(partitions, keys, cursors, low, high, places := np.empty(chunk.rows * graph.weighted, np.int64))
            if weights is not None:
                weights[places] = chunk.spill.read("weight") if "weight" in chunk.spill else 1
        return Parcel.write(folder, cuts, low=low, high=high, weight=weights)

    return [parcel(chunks) for chunks in groups]


def _shuffle_names(chunk: Chunk, numbering: Numbering, layout: Layout, folder: Location) -> Parcel:
    nodes = numbering.translator()(chunk.ends()[0])
    order, cuts = group_by(layout.partition_of_bin()[nodes >> layout.bin_shift], len(layout.bounds) - 1)
    return Parcel.write(folder, cuts, nodes=nodes[order], names=arrow.take(chunk.spill.strings("names"), order))


def shuffle(
    chunks: list[Chunk], numbering: Numbering, layout: Layout, graph: Generation, folder: Location, tasks: Tasks
) -> list[Shuffled]:
    """Send the chunks' rows to their partitions, deleting each chunk once that is done."""
    partitions, cells = range(len(layout.bounds) - 1), layout.levels.size
    listed = [chunk for chunk in chunks if "names" in chunk.spill]
    named = route(
        tasks.map("shuffling names", _shuffle_names, listed, numbering, layout, folder), partitions, folder, tasks
    )
    tasks, sizes = tasks.fit(cells + (1 << 25), "the nodes' levels"), [chunk.rows for chunk in chunks]
    fitting = (tasks.memory - cells) * 2 // 3 // (20 + 8 * graph.weighted)
    groups = in_groups(chunks, sizes, min(fitting, max(1 << 20, sum(sizes) // (32 * tasks.slots))))
    # Each task reads all the levels, and so takes enough edges to make that worth while.
    jobs, parcels = in_groups(groups, [sum(chunk.rows for chunk in group) for group in groups], cells // 4), []
    for job, written in zip(jobs, tasks.stream("shuffling edges", _shuffle, jobs, numbering, layout, graph, folder)):
        parcels += written
        discard([chunk.spill for group in job for chunk in group])
    keys, ids = route(parcels, partitions, folder, tasks), numbering.readers(layout.bounds)
    return [Shuffled(p, keys[p], named[p] if listed else None, ids[p]) for p in partitions]


def _given_names(ids: pa.Array, first: int, slices: list[Slice]) -> pa.Array:
    """Return the name that the vertices files give each of a partition's ids."""
    rows = joined(slices, "nodes") - first if slices else np.empty(0, np.int64)
    position = np.full(len(ids), -1)
    position[rows] = np.arange(len(rows))
    if position.min() < 0:
        raise InputError(
            f"the id {ids[int(position.argmin())].as_py()} has edges but is in no vertices file; give all of "
            "them, from the same release, with each id written as the edges write it"
        )
    given = joined(slices, "names")
    names = arrow.take(given, position)
    for i in np.flatnonzero(arrow.to_numpy(pc.not_equal(given, arrow.take(names, rows))))[:1].tolist():
        raise InputError(
            f"the vertices files name the id {ids[int(rows[i])].as_py()} both {given[i].as_py()!r} and "
            f"{names[int(rows[i])].as_py()!r}"
        )
    return names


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


def _build(own: Shuffled, layout: Layout, graph: Generation, merge: str, draft: Draft) -> tuple[Partition, int, int]:
    """Store a partition. Returns it with its repeated edges, and its edges inside the block."""
    first, stop = layout.bounds[own.p : own.p + 2].tolist()
    keys, weights = np.empty(0, np.uint64), np.empty(0) if graph.weighted else None
    if own.keys:
        keys = joined(own.keys, "high").astype(np.uint64)
        keys <<= np.uint64(32)
        keys |= joined(own.keys, "low")
        keys, weights = sort_keys(keys, joined(own.keys, "weight") if graph.weighted else None)
    part, declared = Partition(stop - first, {}), np.zeros(stop - first, np.uint8)
    count, repeats = compress(keys, weights, MERGES.index(merge), _shift(layout), layout.bounds[-1], declared)
    kept = links.Links(keys, weights).part(0, count)
    inside = links.count(part, kept, first, graph.directed)
    arrays = {**links.encode(kept, part.rows), "level": layout.levels_in(own.p)}
    part.arrays = write_arrays(draft, own.p, {**arrays, "declared": declared} if declared.any() else arrays)
    names = own.ids() if own.given_names is None else _given_names(own.ids(), first, own.given_names)
    write_names(draft, own.p, names.cast(pa.int64()) if graph.ids == "integer" else names, part)
    return part, repeats, inside


def build_blocks(
    shuffled: list[Shuffled], layout: Layout, graph: Generation, merge: str, draft: Draft, tasks: Tasks
) -> int:
    """Store the partitions of `graph`, with one of `MERGES` for repeated edges. Returns how many those were."""
    largest = max(sum(each.stop - each.start for each in own.keys) for own in shuffled)
    tasks = tasks.fit(largest * (52 if graph.weighted else 36) + (1 << 25), f"a partition of {largest:,} links")
    parts, repeats, inside = zip(*tasks.map("sorting blocks", _build, shuffled, layout, graph, merge, draft))
    graph.partitions = list(parts)
    graph.in_block = sum(inside) / max(1, graph.edges)
    return sum(repeats)
