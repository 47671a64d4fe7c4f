"""Reading one generation. Callers see only its living nodes, numbered from zero without gaps."""

import contextlib
import functools
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distgssl.base.errors import StoreError
from distgssl.base.location import Location
from distgssl.base.tasks import Tasks
from distgssl.base.types import Array
from distgssl.formats import arrow
from distgssl.kernels.links import ends_of, renumber_columns
from distgssl.kernels.numbering import Subset
from distgssl.store import format_1
from distgssl.store.arrays import read_array, read_chunks
from distgssl.store.generations import numbers, read_generation
from distgssl.store.links import LINK_ARRAYS, Links, decode
from distgssl.store.manifest import Generation

DECIMAL = "^(0|-?[1-9][0-9]{0,18})$"
FEW_NAME_BYTES = 1 << 20
"""So many are read sooner than tasks would start."""


Packed = dict[str, list[bytes]]
"""The compressed chunks of some arrays."""


class Snapshot:
    """One generation of a store. It pickles as a reference, so tasks can carry it."""

    def __init__(self, location: Location, generation: Generation) -> None:
        self.location, self.generation = location, generation
        self.partitions = generation.partitions
        self.stored_bounds = arrow.offsets_of(np.array([part.rows for part in self.partitions]))
        self.bounds = arrow.offsets_of(np.array([part.rows - part.removed for part in self.partitions]))
        self.nodes = int(self.bounds[-1])

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.location, self.generation.number, self.generation.fingerprint)

    @contextlib.contextmanager
    def _unless_pruned(self) -> Iterator[None]:
        try:
            yield
        except StoreError:
            if self.generation.number in numbers(self.location):
                raise
            raise StoreError(
                f"generation {self.generation.number} of {self.location} was removed; open the store again"
            ) from None

    def array(self, p: int, name: str, packed: Packed | None = None) -> Array:
        """Read one of a partition's arrays, or decode it from `packed`."""
        with self._unless_pruned():
            return read_array(self.location, self.partitions[p].arrays[name], packed[name] if packed else None)

    def packed(self, p: int) -> Packed:
        """Read the arrays that hold a partition's links, and leave them compressed."""
        arrays = self.partitions[p].arrays
        with self._unless_pruned():
            return {name: read_chunks(self.location, arrays[name]) for name in LINK_ARRAYS if name in arrays}

    @cached_property
    def _migrated_levels(self) -> Array:
        return np.concatenate([self.levels(p) for p in range(len(self.partitions))])

    def levels(self, p: int) -> Array:
        """Read the level of each stored row. Of two nodes in different partitions, the lower keeps their link."""
        if self.generation.format_version == 1:
            return format_1.levels(self.partitions[p], functools.partial(self.array, p))
        return self.array(p, "level")

    def stored_links(self, p: int, packed: Packed | None = None) -> Links:
        """Read a partition's links, in stored numbering."""
        part, read = self.partitions[p], functools.partial(self.array, p, packed=packed)
        if self.generation.format_version == 1:
            return format_1.links(part, read, int(self.stored_bounds[p]), self._migrated_levels)
        return decode(part, read)

    def links(self, p: int, packed: Packed | None = None) -> Links:
        """Read a partition's links."""
        keys, weights = self.stored_links(p, packed)
        if self.nodes < self.stored_bounds[-1]:
            renumber_columns(keys, self._living.bitmap, self._living.before, keys)
        if self.partitions[p].removed:
            gone = np.cumsum(~self._living.flags(*self.stored_bounds[p : p + 2]), dtype=np.uint64)
            keys -= (gone << np.uint64(1))[ends_of(keys)[0]]
        return Links(keys, weights)

    def edges(self, p: int) -> tuple[Array, Array, Array | None]:
        """Read them as sources, targets and weights. An undirected link comes once."""
        keys, weights = self.links(p)
        rows, columns, inward = ends_of(keys)
        rows += self.bounds[p]
        return np.where(inward, columns, rows), np.where(inward, rows, columns), weights

    def removed(self, p: int) -> Array:
        """Return the stored rows of a partition whose nodes are gone."""
        return self.array(p, "removed") if self.partitions[p].removed else np.empty(0, np.uint32)

    def declared(self, p: int) -> Array:
        """Say, for each stored row, whether its node stays even without links."""
        part = self.partitions[p]
        return self.array(p, "declared") > 0 if "declared" in part.arrays else np.zeros(part.rows, bool)

    @cached_property
    def _living(self) -> Subset:
        gone = Subset(int(self.stored_bounds[-1]))
        for p in range(len(self.partitions)):
            gone.add(self.removed(p) + self.stored_bounds[p])
        np.invert(gone.bitmap, out=gone.bitmap)
        return gone

    def stored_names(self, p: int) -> pa.Array:
        """Read the id of every stored row: int64 or strings, whichever the partition holds."""
        if "id" in self.partitions[p].arrays:
            return arrow.from_numpy(self.array(p, "id"))
        return arrow.strings(self.array(p, "name.text"), arrow.offsets_of(self.array(p, "name.length")))

    def living_names(self, p: int) -> pa.Array:
        """Read them for the living rows."""
        names = self.stored_names(p)
        return (
            arrow.take(names, np.delete(np.arange(len(names)), self.removed(p)))
            if self.partitions[p].removed
            else names
        )

    def names(self, p: int) -> pa.Array:
        """Read a partition's node ids as the user gave them."""
        names = self.living_names(p)
        return names if self.generation.ids == "integer" else arrow.as_text(names)

    def names_of(self, nodes: Array, tasks: Tasks) -> pa.Array:
        """Return the ids of some nodes, given in increasing order."""
        cuts = np.searchsorted(nodes, self.bounds)
        wanted = [(p, nodes[cuts[p] : cuts[p + 1]] - self.bounds[p]) for p in np.flatnonzero(np.diff(cuts)).tolist()]
        return pa.concat_arrays(tasks.map("naming nodes", _names_of, wanted or [(0, nodes)], self))

    def find(self, names: pa.Array, tasks: Tasks | None, stored: bool = False) -> Array:
        """Return the number of each named node, or -1. With `stored`, its stored row, even if it was removed.

        A caller that is itself a task gives no `tasks`.
        """
        found = np.full(len(names), -1, np.int64)
        queries = []
        for kind in {type(part.least) for part in self.partitions}:
            rows, keys = _as_integers(names) if kind is int else (np.arange(len(names)), arrow.as_text(names))
            order = arrow.to_numpy(pc.sort_indices(keys))
            rows, keys = rows[order], keys.take(arrow.from_numpy(order))
            for p, part in enumerate(self.partitions):
                if type(part.least) is kind:
                    start, stop = _count_below(keys, part.least, False), _count_below(keys, part.greatest, True)
                    if start < stop:
                        queries.append((rows[start:stop], (p, arrow.take(keys, np.arange(start, stop)))))
        asked, answer_one = [query for _, query in queries], functools.partial(_find, snapshot=self, stored=stored)
        letters = sum(part.arrays["name.text"].length for part in self.partitions if "name.text" in part.arrays)
        here = tasks is None or 8 * self.nodes + letters <= FEW_NAME_BYTES
        answers = map(answer_one, asked) if here else tasks.stream("matching names", answer_one, asked)  # type: ignore[union-attr]
        for (rows, _), answer in zip(queries, answers):
            found[rows] = np.maximum(found[rows], answer)
        return found


def _count_below(keys: pa.Array, bound: Any, inclusive: bool) -> int:
    # Python orders text by code point, which is the order of its UTF-8 bytes.
    return (bisect_right if inclusive else bisect_left)(keys, bound, key=lambda key: key.as_py())


def _as_integers(names: pa.Array) -> tuple[Array, pa.Array]:
    """Return the positions and values of the names that are integers, written as integers are."""
    if names.type == pa.int64():
        return np.arange(len(names)), names
    rows = np.flatnonzero(arrow.search(names, DECIMAL))
    digits = arrow.take(names, rows)
    long = np.flatnonzero(arrow.to_numpy(pc.binary_length(digits)) > 18)
    rows = np.delete(rows, [i for i in long.tolist() if not -(2**63) <= int(digits[i].as_py()) < 2**63])
    return rows, arrow.take(names, rows).cast(pa.int64())


def _find(query: tuple[int, pa.Array], snapshot: Snapshot, stored: bool) -> Array:
    p, keys = query
    names = snapshot.stored_names(p) if stored else snapshot.living_names(p)
    start = (snapshot.stored_bounds if stored else snapshot.bounds)[p]
    if not len(names):
        return np.full(len(keys), -1)
    if keys.type == pa.int64():
        ids, wanted = arrow.to_numpy(names), arrow.to_numpy(keys)
        order = np.argsort(ids, kind="stable")
        rows = order[np.minimum(np.searchsorted(ids[order], wanted), len(ids) - 1)]
        return np.where(ids[rows] == wanted, rows + start, -1)
    rows = arrow.encode(pa.concat_arrays([names, keys]))[0][len(names) :]
    return np.where(rows < len(names), rows + start, -1)


def _names_of(wanted: tuple[int, Array], snapshot: Snapshot) -> pa.Array:
    return arrow.take(snapshot.names(wanted[0]), wanted[1])


@functools.lru_cache(8)
def _opened(url: str, number: int, fingerprint: str) -> dict[str, Snapshot]:
    return {}


def _reopen(location: Location, number: int, fingerprint: str) -> Snapshot:
    """Open a generation on a worker, reading its manifest once however many tasks name it."""
    slot = _opened(location.url, number, fingerprint)
    if "snapshot" not in slot or slot["snapshot"].location.options != location.options:
        generation = read_generation(location, number)
        if generation.fingerprint != fingerprint:
            raise StoreError(f"{location} is a different store on this worker, or was replaced during the job")
        slot["snapshot"] = Snapshot(location, generation)
    return slot["snapshot"]
