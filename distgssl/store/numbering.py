"""The second stage of ingest: number the nodes in the order of their ids, which keeps a crawl's locality.

Integers in a range that a bitmap can cover are ranked by counting bits. All other ids go through a dictionary
that is sorted in buckets, so that it never has to fit in memory. Both give the same numbers.
"""

import itertools
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distgssl.base.location import Location
from distgssl.base.tasks import Tasks
from distgssl.base.types import Array
from distgssl.formats import arrow
from distgssl.kernels.names import locate
from distgssl.kernels.numbering import Subset
from distgssl.store.parse import Chunk, narrow, spread_sample
from distgssl.store.routing import Parcel, Slice, files_of, joined, route
from distgssl.store.spill import Spill, discard, group_by, shares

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
                subset.below(numbers, numbers)
            return numbers

        return translate

    def readers(self, bounds: Array) -> list[Callable[[], pa.Array]]:
        """Return what reads the ids of each range of nodes."""
        subset, ranges = self._subset(), list(itertools.pairwise(bounds.tolist()))
        if subset is None or self.bitmap is None:
            return [partial(_consecutive, start + self.low, stop + self.low) for start, stop in ranges]
        words = (np.searchsorted(subset.before, bounds, "right") - 1).tolist()
        return [
            partial(_members, Slice(self.bitmap, word, min(last + 1, len(subset.bitmap))), self.low, skip, stop - start)
            for (start, stop), word, last, skip in zip(
                ranges, words, words[1:], (bounds - subset.before[words]).tolist()
            )
        ]


def _consecutive(start: int, stop: int) -> pa.Array:
    return arrow.from_numpy(np.arange(stop - start) + start)


def _members(words: Slice, low: int, skip: int, count: int) -> pa.Array:
    subset = Subset(0)
    subset.bitmap = words.read("bitmap")
    return arrow.from_numpy(subset.members(skip, skip + count) + 64 * words.start + low)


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

    def readers(self, bounds: Array) -> list[Callable[[], pa.Array]]:
        """Return what reads the ids of each range of nodes."""
        lows = self.bounds.tolist()

        def slices(start: int, stop: int) -> list[Slice]:
            return [
                Slice(self.buckets[b], max(start, lows[b]) - lows[b], min(stop, lows[b + 1]) - lows[b])
                for b in range(bisect_right(lows, start) - 1, bisect_left(lows, stop))
            ]

        return [partial(_sorted_ids, slices(*ends), self.textual) for ends in itertools.pairwise(bounds.tolist())]


def _sorted_ids(slices: list[Slice], textual: bool) -> pa.Array:
    keys = joined(slices, "keys")
    return (
        keys
        if textual
        else arrow.from_numpy((arrow.spans(keys)[0].view(">u8").astype(np.uint64) ^ SIGN).view(np.int64))
    )


Numbering = RangeNumbering | SortedNumbering


def _mark(chunks: list[Chunk], low: int, span: int, folder: Location) -> Spill:
    subset = Subset(span)
    for chunk in chunks:
        for ids in chunk.ends():
            subset.add(ids.astype(np.int64) - low if low else ids)
    return Spill.write(folder, bitmap=subset.bitmap)


def _integer_keys(ids: Array, textual: bool) -> tuple[Array, pa.Array]:
    """Encode integers as distinct keys: decimals, or eight bytes that sort as the numbers do."""
    raw = (ids.astype(np.int64).view(np.uint64) ^ SIGN).astype(">u8").view(np.uint8)
    codes, keys = arrow.encode(arrow.strings(raw, np.arange(0, len(raw) + 1, 8)))
    if textual:
        distinct = np.empty(len(keys), np.int64)
        distinct[codes] = ids
        keys = arrow.as_text(distinct)
    return codes, keys


def _bucket(
    item: tuple[int, Chunk], column: str, splitters: pa.Array, textual: bool, folder: Location
) -> tuple[Parcel, Spill]:
    """Group a chunk's distinct ids by bucket. Returns them, and where each of its rows' ids then is."""
    index, chunk = item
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
    parcel = Parcel.write(folder, cuts, keys=arrow.take(keys, used[order]), chunk=np.full(len(order), index, np.uint32))
    return parcel, Spill.write(folder, codes=position[codes])


def _sort_bucket(slices: list[Slice], chunks: int, folder: Location) -> tuple[Spill, Parcel, str]:
    """Rank one bucket's ids. Returns the sorted ids, every chunk's ranks, and an id that came twice."""
    keys = joined(slices, "keys") if slices else arrow.from_list([""])[:0]
    cuts = arrow.offsets_of(np.bincount(joined(slices, "chunk") if slices else [], minlength=chunks))
    codes, keys = arrow.encode(keys)
    twice = keys.view(pa.large_binary())[int(np.bincount(codes).argmax())].as_py() if len(keys) < len(codes) else b""
    order = arrow.to_numpy(pc.sort_indices(keys))
    ranks = np.empty(len(order), np.uint32)
    ranks[order] = np.arange(len(order))
    ranked = Parcel.write(folder, cuts, ranks=ranks[codes])
    return Spill.write(folder, keys=arrow.take(keys, order)), ranked, twice.decode(errors="replace")


def _renumber(item: tuple[Chunk, Parcel, Spill, list[Slice]], bounds: Array, folder: Location) -> Chunk:
    chunk, grouped, codes, ranks = item
    table = joined(ranks, "ranks") + np.repeat(bounds[:-1], np.diff(grouped.cuts.read("cuts")))
    numbers = narrow(table, 0, int(bounds[-1]))[codes.read("codes")]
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
) -> tuple[SortedNumbering, list[tuple[Parcel, Spill]], list[Parcel], str]:
    """Sort the distinct values of a column. Also returns what `_bucket` and `_sort_bucket` do, and a repeated value."""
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
    grouped = tasks.map("grouping ids", _bucket, list(enumerate(chunks)), column, splitters, textual, folder)
    buckets = route([parcel for parcel, _ in grouped], range(count), folder, tasks)

    def need(each: Slice) -> int:
        return (each.stop - each.start) * (KEY_BYTES + 3 * each.spill.length("keys") // each.spill.length("chunk"))

    tasks = tasks.fit(max(sum(map(need, slices)) for slices in buckets), "sorting ids")
    keys, ranks, repeated = zip(*tasks.map("sorting ids", _sort_bucket, buckets, len(chunks), folder))
    discard(files_of(buckets))
    bounds = arrow.offsets_of(np.array([spill.length("keys.offsets") - 1 for spill in keys]))
    return (
        SortedNumbering(int(bounds[-1]), list(keys), bounds, textual),
        grouped,
        list(ranks),
        next(filter(None, repeated), ""),
    )


def number_nodes(chunks: list[Chunk], folder: Location, tasks: Tasks) -> tuple[Numbering, list[Chunk]]:
    """Number every id that the chunks hold. Returns the numbering, and the chunks that its translator takes."""
    textual = any("dictionary" in chunk.spill for chunk in chunks)
    low, rows = min(chunk.low for chunk in chunks), sum(chunk.rows for chunk in chunks)
    span = max(chunk.high for chunk in chunks) - low + 1
    if not textual and span <= min(tasks.memory, 256 * rows + (1 << 20)):
        subset, groups = Subset(span), shares(chunks, [chunk.rows for chunk in chunks], tasks.slots)
        for marked in tasks.stream("finding nodes", _mark, groups, low, span, folder):
            subset.bitmap |= marked.read("bitmap")
        gaps = Spill.write(folder, bitmap=subset.bitmap) if len(subset) < span else None
        return RangeNumbering(len(subset), low, gaps), chunks
    numbering, grouped, ranked, _ = _sort(chunks, "dictionary", textual, folder, tasks)
    ranks, renumbered = route(ranked, range(len(chunks)), folder, tasks), []
    items = [(chunk, *own, slices) for chunk, own, slices in zip(chunks, grouped, ranks)]
    for item, chunk in zip(items, tasks.stream("numbering nodes", _renumber, items, numbering.bounds, folder)):
        renumbered.append(chunk)
        discard([item[0].spill, item[2]])
    discard(files_of(ranks))
    return numbering, renumbered


def _sample_names(chunk: Chunk) -> Chunk:
    return replace(chunk, sample=arrow.take(chunk.spill.strings("names"), spread_sample(chunk.rows)).to_pylist())


def repeated_name(chunks: list[Chunk], count: int, folder: Location, tasks: Tasks) -> str | None:
    """Return a name that the chunks give to two of their `count` ids, if there is one."""
    named = tasks.map("checking names", _sample_names, [chunk for chunk in chunks if "names" in chunk.spill])
    names, _, ranks, repeated = _sort(named, "names", True, folder, tasks)
    discard([*(parcel.rows for parcel in ranks), *names.buckets])
    return repeated if names.count < count else None
