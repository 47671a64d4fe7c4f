"""Bringing each segment's rows together from many files, with a number of requests in proportion to the data.

Reading a slice of every file for every segment would take the square. So where there are many of both, rounds of tasks
first merge some files' slices of a range of segments into one file.
"""

import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from distgssl.base.location import Location
from distgssl.base.tasks import Tasks
from distgssl.base.types import Array
from distgssl.store.spill import Spill, discard, in_groups

FAN = 128
"""A segment is read straight from this many files."""


class Slice(NamedTuple):
    """Some consecutive rows of a file."""

    spill: Spill
    start: int
    stop: int

    def read(self, name: str) -> Any:
        """Read them in one column, of numbers or strings."""
        read = self.spill.strings if f"{name}.offsets" in self.spill else self.spill.read
        return read(name, self.start, self.stop)


def _concatenate(parts: list[Any]) -> Any:
    return pa.concat_arrays(parts) if isinstance(parts[0], pa.Array) else np.concatenate(parts)


def joined(slices: list[Slice], name: str) -> Any:
    """Read one column of some slices, end to end."""
    return _concatenate([each.read(name) for each in slices])


@dataclass(frozen=True)
class Parcel:
    """Rows grouped by the segments from `first` on. Their cuts have a file of their own, which outlasts the rows."""

    rows: Spill
    cuts: Spill
    first: int = 0

    @classmethod
    def write(cls, folder: Location, cuts: Array, first: int = 0, **columns: Any) -> "Parcel":
        """Write columns, whose segments start and stop at the `cuts`."""
        return cls(Spill.write(folder, **columns), Spill.write(folder, cuts=cuts), first)

    def cuts_of(self, segments: range) -> Array:
        """Return where some segments start, and where the last stops."""
        return self.cuts.read("cuts", segments.start - self.first, segments.stop - self.first + 1)


def _merge(job: tuple[range, list[Parcel]], folder: Location) -> Parcel:
    segments, parcels = job
    cuts, columns = np.array([parcel.cuts_of(segments) for parcel in parcels]), {}
    places = (cuts - cuts[:, :1]).tolist()
    for name in (name for name in parcels[0].rows.layout if not name.endswith(".offsets")):
        parts = [Slice(parcel.rows, own[0], own[-1]).read(name) for parcel, own in zip(parcels, cuts.tolist())]
        columns[name] = _concatenate(
            [part[own[j] : own[j + 1]] for j in range(len(segments)) for part, own in zip(parts, places)]
        )
    return Parcel.write(folder, np.sum(places, axis=0), segments.start, **columns)


def _merge_round(segments: range, parcels: list[Parcel], folder: Location, tasks: Tasks) -> dict[range, list[Parcel]]:
    """Divide a range of segments, and return the few files that hold each part of it."""
    edges = np.linspace(0, len(segments), min(FAN, math.isqrt(len(segments))) + 1).astype(int)
    parts = [segments[start:stop] for start, stop in itertools.pairwise(edges)]
    rows = np.array([np.diff(parcel.cuts_of(segments)[edges]) for parcel in parcels])
    sizes = rows * sum(parcel.rows.size for parcel in parcels) // max(1, rows.sum())
    jobs = [
        (part, group)
        for part, own, size in zip(parts, rows.T, sizes.T)
        for group in in_groups(np.flatnonzero(own).tolist(), size[own > 0].tolist(), tasks.memory // 4)
    ]
    jobs.sort(key=lambda job: job[1][-1])  # so that the first files can go before the last are read
    readers, merged = np.count_nonzero(rows, axis=1), {part: list[Parcel]() for part in parts}
    items = [(part, [parcels[i] for i in group]) for part, group in jobs]
    for (part, group), parcel in zip(jobs, tasks.stream("merging files", _merge, items, folder)):
        merged[part].append(parcel)
        readers[group] -= 1
        discard([parcels[i].rows for i in group if not readers[i]])
    return merged


def route(parcels: list[Parcel], segments: range, folder: Location, tasks: Tasks) -> list[list[Slice]]:
    """Return where each segment's rows are, in the order of the parcels. It may delete and replace their files."""
    if min(len(parcels), len(segments)) > FAN:
        merged = _merge_round(segments, parcels, folder, tasks)
        return [slices for part, files in merged.items() for slices in route(files, part, folder, tasks)]
    found: list[list[Slice]] = [[] for _ in segments]
    for parcel in parcels:
        for slices, (start, stop) in zip(found, itertools.pairwise(parcel.cuts_of(segments).tolist())):
            slices += [Slice(parcel.rows, start, stop)] if start < stop else []
    return found


def files_of(routed: list[list[Slice]]) -> list[Spill]:
    """Return the files that some segments lie in."""
    return list({each.spill.file.url: each.spill for slices in routed for each in slices}.values())
