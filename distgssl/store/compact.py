"""Rebuilding a generation whose updates have left its nodes out of order."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from distgssl.base.location import Location
from distgssl.base.tasks import Tasks
from distgssl.formats import arrow
from distgssl.formats.source import Batch, Rejects, Source
from distgssl.store.blocks import build_blocks, shuffle
from distgssl.store.census import take_census
from distgssl.store.generations import Draft
from distgssl.store.layout import MOST_COST, plan_layout
from distgssl.store.manifest import Generation
from distgssl.store.numbering import Numbering, RangeNumbering, number_nodes
from distgssl.store.parse import Chunk, parse
from distgssl.store.snapshot import Snapshot

DISORDER = 0.05
"""Compaction is due when this share of the nodes is appended or removed, or of the edges is kept at appended nodes."""


def is_due(generation: Generation) -> bool:
    """Say whether updates have begun to cost a solve time or a task memory."""
    parts = generation.partitions
    rows = sum(part.rows if part.appended else part.removed for part in parts)
    edges = sum(part.edges for part in parts if part.appended)
    sizes = [part.links for part in parts if part.rows > 1 and part.appended]
    return (
        rows > DISORDER * generation.nodes or edges > DISORDER * generation.edges or max(sizes, default=0) > MOST_COST
    )


@dataclass(frozen=True)
class _Names:
    snapshot: Snapshot
    p: int

    def batches(self, size: int, rejects: Rejects) -> Iterator[Batch]:
        names = self.snapshot.living_names(self.p)
        yield (
            Batch(arrow.to_numpy(names)) if names.type == pa.int64() else Batch(np.arange(len(names)), dictionary=names)
        )


@dataclass(frozen=True)
class _Edges:
    """Some partitions' edges and declared nodes, by their new numbers."""

    snapshot: Snapshot
    group: list[int]
    numbering: Numbering
    nodes: list[Chunk]

    def batches(self, size: int, rejects: Rejects) -> Iterator[Batch]:
        translate, snapshot = self.numbering.translator(), self.snapshot
        new, at = np.empty(snapshot.nodes, np.int64), 0
        for chunk in self.nodes:
            new[at : at + chunk.rows] = translate(chunk.ends()[0])
            at += chunk.rows
        for p in self.group:
            own = new[snapshot.bounds[p] : snapshot.bounds[p + 1]]
            yield Batch(own[np.delete(snapshot.declared(p), snapshot.removed(p))])
            sources, targets, weights = snapshot.edges(p)
            edges = Batch(new[sources], new[targets], weights)
            for start in range(0, len(edges.source), size // 16):
                yield edges.where(np.arange(start, min(start + size // 16, len(edges.source))))


def compact(base: Snapshot, draft: Draft, folder: Location, tasks: Tasks) -> Generation:
    """Write the graph of `base` into `draft` as an ingest would."""
    count = len(base.partitions)
    nodes = parse(Source("", [_Names(base, p) for p in range(count)]), folder, tasks).chunks
    numbering, nodes = number_nodes(nodes, folder, tasks)
    largest = max(part.links for part in base.partitions)
    reading = tasks.fit(8 * base.nodes + 80 * largest + (1 << 26), "compaction")
    groups = [group.tolist() for group in np.array_split(np.arange(count), min(count, 2 * reading.slots))]
    edges = parse(Source("", [_Edges(base, group, numbering, nodes) for group in groups]), folder, reading).chunks
    if isinstance(numbering, RangeNumbering):
        numbering = replace(numbering, translated=True)
    generation = replace(base.generation, partitions=[])
    layout = plan_layout(edges, numbering, generation.directed, None, folder, tasks)
    build_blocks(shuffle(edges, numbering, layout, generation, folder, tasks), layout, generation, "sum", draft, tasks)
    take_census(generation, draft, tasks)
    return generation
