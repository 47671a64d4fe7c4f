"""Files through which tasks pass arrays to each other. Any slice can be read on its own."""

import contextlib
import itertools
import secrets
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa

from distgssl.base.errors import DistgsslError
from distgssl.base.location import Location, remove_files
from distgssl.base.types import Array
from distgssl.formats import arrow

T = TypeVar("T")
_allowances: dict[str, int] = {}
_lock = threading.Lock()


@contextlib.contextmanager
def in_memory(folder: Location, allowance: int) -> Iterator[None]:
    """Let this process keep the first `allowance` bytes that are meant for `folder` in memory."""
    _allowances[folder.url] = allowance
    try:
        yield
    finally:
        del _allowances[folder.url]


def _fits(folder: Location, size: int) -> bool:
    with _lock:
        if size >= _allowances.get(folder.url, 0):
            return False
        _allowances[folder.url] -= size
        return True


@dataclass(frozen=True)
class Spill:
    """A file of named arrays, laid end to end."""

    file: Location
    layout: dict[str, tuple[int, str, int]]
    """Each array's byte offset, type and length."""
    held: dict[str, Array] | None = None
    """The arrays themselves, if no file was needed. Readers must not change them."""

    @classmethod
    def write(cls, folder: Location, **columns: Array | pa.Array | None) -> "Spill":
        """Write arrays and Arrow strings under a fresh name, so that a repeated task spoils nothing."""
        arrays = {}
        for name, column in columns.items():
            if isinstance(column, pa.Array):
                arrays[name], arrays[f"{name}.offsets"] = arrow.spans(column)
            elif column is not None:
                arrays[name] = np.ascontiguousarray(column)
        file, layout, offset = folder / secrets.token_hex(8), {}, 0
        # A slice keeps all of its base alive.
        if _fits(folder, sum(max(values.nbytes, getattr(values.base, "nbytes", 0)) for values in arrays.values())):
            return cls(file, {name: (0, values.dtype.name, len(values)) for name, values in arrays.items()}, arrays)
        with file.writing() as out:
            for name, values in arrays.items():
                layout[name] = (offset, values.dtype.name, len(values))
                out.write(values.view(np.uint8).data)
                offset += values.nbytes
        return cls(file, layout)

    def __contains__(self, name: str) -> bool:
        return name in self.layout

    @property
    def size(self) -> int:
        """The bytes of its arrays."""
        return sum(np.dtype(dtype).itemsize * length for _, dtype, length in self.layout.values())

    def length(self, name: str) -> int:
        """Return an array's length: zero if it is absent, and bytes for strings."""
        return self.layout[name][2] if name in self else 0

    def read(self, name: str, start: int = 0, stop: int | None = None, out: Array | None = None) -> Array:
        """Read a slice of an array."""
        offset, dtype, length = self.layout[name]
        if self.held is not None:
            if out is None:
                return self.held[name][start:stop]
            out[:] = self.held[name][start : start + len(out)]
            return out
        out = np.empty((length if stop is None else int(stop)) - int(start), dtype) if out is None else out
        if out.nbytes:
            with self.file.open(buffered=False) as stream:
                stream.seek(offset + int(start) * out.itemsize)
                if stream.readinto(out.view(np.uint8).data) != out.nbytes:  # type: ignore[attr-defined]
                    raise DistgsslError(f"{self.file} was cut short while the job ran; run it again")
        return out

    def strings(self, name: str, start: int = 0, stop: int | None = None) -> pa.Array:
        """Read a slice of strings."""
        offsets = self.read(f"{name}.offsets", start, None if stop is None else stop + 1)
        return arrow.strings(self.read(name, offsets[0], offsets[-1]), offsets - offsets[0])

    def segment(self, index: int) -> tuple[int, int]:
        """Return where a segment starts and stops, from the array ``cuts``."""
        start, stop = self.read("cuts", index, index + 2).tolist()
        return start, stop


def discard(spills: list[Spill]) -> None:
    """Free the space of files that no task will read again."""
    remove_files([spill.file for spill in spills if spill.held is None])
    for spill in spills:
        (spill.held or {}).clear()


def group_by(labels: Array, count: int) -> tuple[Array, Array]:
    """Return the stable order that groups equal labels below `count`, and the cuts between the groups."""
    order = np.argsort(labels.astype(np.min_scalar_type(count)), kind="stable")
    return order, arrow.offsets_of(np.bincount(labels, minlength=count))


def in_groups(items: list[T], sizes: list[int], most: int) -> list[list[T]]:
    """Gather consecutive items into groups whose sizes add up to at most `most`, or of one item."""
    groups: list[list[T]] = []
    held = 0
    for item, size in zip(items, sizes):
        if not groups or held + size > most:
            groups.append([])
            held = 0
        groups[-1].append(item)
        held += size
    return groups


def shares(items: list[T], sizes: list[int], count: int) -> list[list[T]]:
    """Divide consecutive items evenly among `count` tasks, or among fewer if those would have under a million rows."""
    owners = (np.cumsum(sizes) - sizes) // max(1 << 20, -(-sum(sizes) // count))
    return [[item for item, _ in group] for _, group in itertools.groupby(zip(items, owners), lambda pair: pair[1])]
