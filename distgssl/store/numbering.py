"""The second stage of ingest: number the nodes in the order of their ids, which keeps a crawl's locality.

Integers in a range that a bitmap can cover are ranked by counting bits. All other ids go through a dictionary
that is sorted in buckets, so that it never has to fit in memory. Both give the same numbers.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distgssl.base.location import Location
from distgssl.base.tasks import Tasks
from distgssl.base.types import Array
from distgssl.formats import arrow
from distgssl.kernels.names import locate
from distgssl.kernels.numbering import Subset
from distgssl.store.parse import Chunk, in_groups, narrow, spread_sample
from distgssl.store.spill import Spill, discard, group_by

SIGN = np.uint64(1 << 63)
KEY_BYTES = 64
"""Offsets, codes and hash table that go with each key of a bucket."""


@dataclass(frozen=True)
class RangeNumbering:
    """Integer ids from `low` on: all `count` of them, or those in a bitmap."""

    count: int
    low: int = 0
    bitmap: Spill | None = None
    translated: bool = False
    """The chunks that go with it already hold node numbers."""

    def _subset(self) -> Subset | None:
        if self.bitmap is None:
            return None
        subset = Subset(0)
        subset.bitmap = self.bitmap.read("bitmap")
        return subset

    def translator(self) -> Callable[[Array], Array]:
        """Return a function from a chunk's ids to node numbers."""
        if self.translated:
            return RangeNumbering(self.count).translator()
        subset = self._subset()

        def translate(ids: Array) -> Array:
            numbers = ids.astype(np.int64)
            numbers -= self.low
            if subset is not None:
                subset.rank(numbers, numbers)
            return numbers

        return translate

    def names(self, start: int, stop: int) -> pa.Array:
        """Return the ids of a range of nodes."""
        subset = self._subset()
        return arrow.from_numpy((np.arange(start, stop) if subset is None else subset.members(start, stop)) + self.low)


@dataclass(frozen=True)
class SortedNumbering:
    """Ids in sorted buckets. The chunks that go with it already hold node numbers."""

    count: int
    buckets: list[Spill]
    bounds: Array
    textual: bool

    def translator(self) -> Callable[[Array], Array]:
        """Return a function from a chunk's ids to node numbers."""
        return RangeNumbering(self.count).translator()

    def names(self, start: int, stop: int) -> pa.Array:
        """Return the ids of a range of nodes."""
        slices = zip(self.buckets, self.bounds.tolist(), self.bounds[1:].tolist())
        keys = pa.concat_arrays(
            [
                bucket.strings("keys", max(start, low) - low, min(stop, high) - low)
                for bucket, low, high in slices
                if low < stop and start < high
            ]
        )
        if self.textual:
            return keys
        return arrow.from_numpy((arrow.spans(keys)[0].view(">u8").astype(np.uint64) ^ SIGN).view(np.int64))


Numbering = RangeNumbering | SortedNumbering


def _mark(chunks: list[Chunk], low: int, span: int) -> Array:
    subset = Subset(span)
    for chunk in chunks:
        for ids in chunk.ends():
            subset.add(ids.astype(np.int64) - low if low else ids)
    return subset.bitmap


def _integer_keys(ids: Array, textual: bool) -> tuple[Array, pa.Array]:
    """Encode integers as distinct keys: decimals, or eight bytes that sort as the numbers do."""
    raw = (ids.astype(np.int64).view(np.uint64) ^ SIGN).astype(">u8").view(np.uint8)
    codes, keys = arrow.encode(arrow.strings(raw, np.arange(0, len(raw) + 1, 8)))
    if textual:
        distinct = np.empty(len(keys), np.int64)
        distinct[codes] = ids
        keys = arrow.as_text(distinct)
    return codes, keys


def _bucket(chunk: Chunk, column: str, splitters: pa.Array, textual: bool, folder: Location) -> tuple[Spill, Array]:
    """Group a chunk's distinct ids by bucket. Returns them, and the memory that each bucket needs for them."""
    if column not in chunk.spill:
        codes, keys = _integer_keys(np.concatenate(chunk.ends()), textual)
    elif column == "names":
        codes, keys = np.empty(0, np.int64), chunk.spill.strings(column)
    else:
        codes, keys = np.concatenate(chunk.ends()), chunk.spill.strings(column)
    buckets = np.empty(len(keys), np.int64)
    locate(*arrow.spans(keys), *arrow.spans(splitters), buckets)
    used = np.arange(len(keys))
    if len(codes):  # a dictionary may list ids of rows that were dropped
        used = np.flatnonzero(np.bincount(codes, minlength=len(keys)))
    order, cuts = group_by(buckets[used], len(splitters) + 1)
    position = np.empty(len(keys), np.uint32)
    position[used[order]] = np.arange(len(order))
    keys = arrow.take(keys, used[order])
    needs = 3 * np.diff(arrow.spans(keys)[1][cuts]) + KEY_BYTES * np.diff(cuts)
    return Spill.write(folder, keys=keys, cuts=cuts, codes=position[codes]), needs


def _sort_bucket(bucket: int, grouped: list[Spill], folder: Location) -> tuple[Spill, bytes | None]:
    """Rank one bucket's ids. Returns the sorted ids with every chunk's ranks, and an id that came twice."""
    parts = [spill.strings("keys", *spill.segment(bucket)) for spill in grouped]
    cuts = arrow.offsets_of(np.array([len(part) for part in parts]))
    keys = pa.concat_arrays(parts)
    del parts
    codes, keys = arrow.encode(keys)
    repeated = (
        keys.view(pa.large_binary())[int(np.bincount(codes).argmax())].as_py() if len(keys) < len(codes) else None
    )
    order = arrow.to_numpy(pc.sort_indices(keys))
    ranks = np.empty(len(order), np.uint32)
    ranks[order] = np.arange(len(order))
    return Spill.write(folder, keys=arrow.take(keys, order), ranks=ranks[codes], cuts=cuts), repeated


def _renumber(item: tuple[int, Chunk, Spill], numbering: SortedNumbering, folder: Location) -> Chunk:
    index, chunk, grouped = item
    slices = zip(numbering.buckets, numbering.bounds)
    table = np.concatenate([bucket.read("ranks", *bucket.segment(index)) + low for bucket, low in slices])
    numbers = narrow(table, 0, numbering.count)[grouped.read("codes")]
    spill = Spill.write(
        folder,
        source=numbers[: chunk.rows],
        target=numbers[chunk.rows :] if "target" in chunk.spill else None,
        weight=chunk.spill.read("weight") if "weight" in chunk.spill else None,
        names=chunk.spill.strings("names") if "names" in chunk.spill else None,
    )
    return Chunk(spill)


def _sort(
    chunks: list[Chunk], column: str, textual: bool, folder: Location, tasks: Tasks
) -> tuple[SortedNumbering, list[Spill], list[bytes]]:
    """Sort the distinct values of a column. Also returns each chunk's grouped keys, and some repeated values."""
    samples, shares, total = [], [], 0
    for chunk in chunks:
        if column in chunk.spill:
            keys, size = arrow.from_list(chunk.sample), chunk.spill.length(f"{column}.offsets")
            size = 3 * chunk.spill.length(column) + KEY_BYTES * size
        else:
            keys, size = _integer_keys(np.array(chunk.sample), textual)[1], 2 * chunk.rows * (KEY_BYTES + 24)
        samples.append(keys)
        shares.append(np.full(len(keys), size / len(keys)))
        total += size
    # Buckets are made small, because a sample only estimates them and small hash tables are faster.
    count = -(-total // min(tasks.memory // 3, max(1 << 25, total // 64)))
    sample = pa.concat_arrays(samples)
    order = arrow.to_numpy(pc.sort_indices(sample))
    picks = np.searchsorted(np.cumsum(np.concatenate(shares)[order]), np.arange(1, count) * (total / count))
    splitters = arrow.take(sample, order[np.minimum(picks, len(order) - 1)])
    grouped, needs = [], np.zeros(count, np.int64)
    for spill, need in tasks.stream("grouping ids", _bucket, chunks, column, splitters, textual, folder):
        grouped.append(spill)
        needs += need
    done = tasks.fit(int(needs.max()), "sorting ids").map("sorting ids", _sort_bucket, range(count), grouped, folder)
    bounds = arrow.offsets_of(np.array([spill.length("keys.offsets") - 1 for spill, _ in done]))
    numbering = SortedNumbering(int(bounds[-1]), [spill for spill, _ in done], bounds, textual)
    return numbering, grouped, [repeated for _, repeated in done if repeated]


def number_nodes(chunks: list[Chunk], folder: Location, tasks: Tasks) -> tuple[Numbering, list[Chunk]]:
    """Number every id that the chunks hold. Returns the numbering, and the chunks that its translator takes."""
    textual = any("dictionary" in chunk.spill for chunk in chunks)
    low, rows = min(chunk.low for chunk in chunks), sum(chunk.rows for chunk in chunks)
    span = max(chunk.high for chunk in chunks) - low + 1
    if not textual and span <= min(tasks.memory // 2, 256 * rows + (1 << 20)):
        subset = Subset(span)
        for bitmap in tasks.stream("finding nodes", _mark, in_groups(chunks, rows_per_task(rows, tasks)), low, span):
            subset.bitmap |= bitmap
        gaps = Spill.write(folder, bitmap=subset.bitmap) if len(subset) < span else None
        return RangeNumbering(len(subset), low, gaps), chunks
    numbering, grouped, _ = _sort(chunks, "dictionary", textual, folder, tasks)
    items = list(zip(range(len(chunks)), chunks, grouped))
    renumbered = tasks.map("numbering nodes", _renumber, items, numbering, folder)
    discard(grouped + [chunk.spill for chunk in chunks])
    return numbering, renumbered


def rows_per_task(rows: int, tasks: Tasks) -> int:
    """Return the rows that one task takes of a cheap pass: a few tasks for each slot, but none tiny."""
    return max(1 << 20, rows // (4 * tasks.slots))


def _sample_names(chunk: Chunk) -> Chunk:
    return replace(chunk, sample=arrow.take(chunk.spill.strings("names"), spread_sample(chunk.rows)).to_pylist())


def repeated_name(chunks: list[Chunk], count: int, folder: Location, tasks: Tasks) -> str | None:
    """Return a name that the chunks give to two of their `count` ids, if there is one."""
    named = tasks.map("checking names", _sample_names, [chunk for chunk in chunks if "names" in chunk.spill])
    names, grouped, repeated = _sort(named, "names", True, folder, tasks)
    discard(grouped + names.buckets)
    return repeated[0].decode() if names.count < count and repeated else None
