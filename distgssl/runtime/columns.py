"""A solve's results: a value for every node under each of some names, in memory or in the work folder."""

import itertools
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from distgssl.base.location import Location
from distgssl.base.types import Array
from distgssl.linalg.vectors import Vector
from distgssl.runtime.memory import StoredVector
from distgssl.store.spill import Spill

Outputs = dict[str, tuple[Vector, int]]
"""Each column of the result, as a vector and a column of it."""
BLOCK_BYTES = 1 << 23


class Saved(NamedTuple):
    """One column of a file that holds `width` columns row by row, so that any range of rows is one read."""

    spill: Spill
    width: int
    column: int


@dataclass
class Columns:
    """The columns of each partition, by name."""

    parts: dict[int, dict[str, Array | Saved]] = field(default_factory=dict)

    def only(self, p: int) -> "Columns":
        """Return what a task on one partition needs."""
        return Columns({p: self.parts[p]})

    def read(self, p: int, name: str) -> Array:
        """Return one partition's values."""
        return self.read_rows(p, [name], 0, None)[0]

    def read_rows(self, p: int, names: Sequence[str], start: int, stop: int | None) -> list[Array]:
        """Return a range of a partition's rows, in several columns."""
        tables: dict[str, Array] = {}
        found = []
        for values in (self.parts[p][name] for name in names):
            if isinstance(values, Saved):
                spill, width, column = values
                if spill.file.url not in tables:
                    flat = spill.read("values", start * width, None if stop is None else stop * width)
                    tables[spill.file.url] = flat.reshape(-1, width)
                found.append(tables[spill.file.url][:, column])
            else:
                found.append(values[start:stop])
        return found


def _write(outputs: Outputs, i: int, folder: Location) -> dict[str, Saved]:
    """Write columns of one type, a block of rows at a time and with one vector mapped at a time."""
    groups = [list(run) for _, run in itertools.groupby(outputs.values(), lambda each: id(each[0]))]
    runs = [(group[0][0], [j for _, j in group]) for group in groups]
    rows, dtype = len(runs[0][0][i]), runs[0][0][i].dtype
    file, step = folder / secrets.token_hex(8), max(1, BLOCK_BYTES // (len(outputs) * dtype.itemsize))
    with file.writing() as out:
        for start in range(0, rows, step):
            block = np.hstack([vector[i][start : start + step].take(columns, axis=1) for vector, columns in runs])
            out.write(block.reshape(-1).view(np.uint8).data)
    spill = Spill(file, {"values": (0, dtype.name, rows * len(outputs))})
    return {name: Saved(spill, len(outputs), j) for j, name in enumerate(outputs)}


def save(outputs: Outputs, i: int, folder: Location | None) -> dict[str, Array | Saved]:
    """Keep the outputs' rows for a rank's i-th partition: in `folder`, or else in memory."""
    saved: dict[str, Array | Saved] = {}
    if folder is None:
        for name, (vector, j) in outputs.items():
            saved[name] = (
                vector[i][:, j] if isinstance(vector, StoredVector) and vector.in_memory else vector[i][:, j].copy()
            )
        return saved
    # The columns that are named by numbers, one for each class, are read together.
    for _, names in itertools.groupby(outputs, lambda name: (name.isdecimal() or name, outputs[name][0][i].dtype)):
        saved.update(_write({name: outputs[name] for name in names}, i, folder))
    return saved
