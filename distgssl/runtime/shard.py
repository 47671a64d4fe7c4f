"""A rank's links: streamed from the store, and kept, between jobs too, while memory allows."""

import copy
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from distgssl.kernels.links import mark_columns, renumber_columns
from distgssl.kernels.numbering import Subset
from distgssl.kernels.shuffle import shrink
from distgssl.linalg.vectors import Partitioned
from distgssl.runtime.comm import Comm
from distgssl.runtime.halo import Halo
from distgssl.runtime.memory import Account, BlockArrays, Kept
from distgssl.store.links import Links
from distgssl.store.snapshot import Packed, Snapshot


class PartitionLinks(NamedTuple):
    """A partition's links. The columns of the `outer` ones are slots of the halo, and the others' are its own rows."""

    outer: Links
    inner: Links
    loops: Links


class Shard:
    """What is known of some consecutive partitions of one generation."""

    def __init__(self, snapshot: Snapshot, ranges: list[range], rank: int) -> None:
        self.key = (snapshot.generation.fingerprint, tuple(ranges), rank)
        self.parts = ranges[rank]
        self.cuts = snapshot.bounds[[*(parts.start for parts in ranges), ranges[-1].stop]]
        self.account = Account(0)
        self.kept: dict[str, Any] = {}
        """Links, matrices and vectors that depend on the graph alone."""
        self.born = ""
        """The job that loaded it, by which ranks know that their shards belong together."""

    @property
    def held(self) -> int:
        """Bytes in memory."""
        return self.account.used + sum(each.nbytes for each in self.kept.values() if isinstance(each, Halo))


def _split(links: Links, first: int, rows: int) -> PartitionLinks:
    """Take the inner links out of some that own their memory. What is left of that holds the outer ones."""
    (inner, loops), (start, stop) = links.inside(first, rows), links.between(first, first + rows)
    for values in (values for values in links if values is not None):
        values[start : len(values) - (stop - start)] = values[stop:]
        shrink(values, len(values) - (stop - start))
    return PartitionLinks(links, inner, loops)


class LinkStream(Partitioned):
    """Gives each partition's links to one job. It reads ahead for passes that go from the last to the first.

    What cannot be kept decoded is kept compressed while `packed` lasts, and otherwise read again in each pass.
    """

    def __init__(self, snapshot: Snapshot, shard: Shard, threads: int, packed: Account, spare: BlockArrays) -> None:
        self._snapshot, self._shard, self._threads, self._account = snapshot, shard, threads, packed
        self._decoded: Kept = shard.kept.setdefault("links", Kept(len(shard.parts)))
        self._packed = Kept(len(shard.parts))
        self._migrated: BlockArrays = shard.kept.setdefault("migrated", spare)
        self._coming: dict[int, Future[Packed]] = {}
        self._readers = ThreadPoolExecutor(threads, "distgssl-read")

    def close(self) -> None:
        """Stop reading ahead."""
        self._readers.shutdown(cancel_futures=True)

    @property
    def is_streamed(self) -> bool:
        """Whether some partitions are decoded again in each pass."""
        return not all(i in self._decoded for i in range(len(self._shard.parts)))

    def _read(self, i: int) -> Packed:
        later, parts = i - self._threads, self._shard.parts
        if later >= 0 and not (later in self._decoded or later in self._packed):
            self._coming[later] = self._readers.submit(self._snapshot.packed, parts[later])
        coming = self._coming.pop(i, None)
        for unwanted in list(self._coming)[: -2 * self._threads]:
            self._coming.pop(unwanted, None)
        return coming.result() if coming else self._snapshot.packed(parts[i])

    def _unnumbered(self, i: int) -> PartitionLinks:
        snapshot, p = self._snapshot, self._shard.parts[i]
        if i in self._migrated:
            links = Links(*map(copy.copy, self._migrated[i]))  # type: ignore[arg-type]
        else:
            links = snapshot.links(p, self._packed.get(i, self._read, self._account))
        return _split(links, int(snapshot.bounds[p]), int(snapshot.bounds[p + 1] - snapshot.bounds[p]))

    def _number(self, links: PartitionLinks) -> PartitionLinks:
        nodes = self._shard.kept["halo"].nodes
        renumber_columns(links.outer.keys, nodes.bitmap, nodes.before, links.outer.keys)
        return links

    def connect(self, comm: Comm, each: Callable[[Callable[[int], object]], None]) -> None:
        """Find the columns of the outer links, and agree with the other ranks on who sends what."""
        snapshot, shard, columns = self._snapshot, self._shard, Subset(self._snapshot.nodes)

        def mark(i: int) -> None:
            mark_columns(self._decoded.get(i, self._unnumbered, shard.account).outer.keys, columns.bitmap)
            if snapshot.generation.format_version == 1 and i not in self._decoded:  # too slow to repeat in each pass
                self._migrated.put(i, snapshot.links(shard.parts[i]), Account(0))

        each(mark)
        bounds = snapshot.bounds[shard.parts.start : shard.parts.stop + 1]
        shard.kept["halo"] = Halo(columns, bounds, shard.cuts, comm)
        each(lambda i: i in self._decoded and self._number(self[i]))

    def __getitem__(self, i: int) -> PartitionLinks:
        return self._decoded.get(i, lambda i: self._number(self._unnumbered(i)), self._shard.account)
