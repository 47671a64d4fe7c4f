"""Blocks of feature vectors on disk."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.base.monitor import monitor
from distgssl.formats import arrow
from distgssl.formats.features import Block
from distgssl.formats.source import Batch, Rejects
from distgssl.store.spill import Spill


@dataclass(frozen=True)
class Points:
    """Consecutive points, dense or sparse. As a piece of a graph, it declares them as nodes."""

    spill: Spill
    first: int
    shape: tuple[int, int]

    @classmethod
    def write(cls, folder: Location, matrix: Any, first: int, names: pa.Array | None, **more: Any) -> "Points":
        """Put some rows on disk, with any further arrays."""
        parts = () if isinstance(matrix, np.ndarray) else ("data", "indices", "indptr")
        arrays = {name: getattr(matrix, name) for name in parts} or {"data": matrix.ravel()}
        ids = arrow.to_numpy(names) if names is not None and names.type == pa.int64() else None
        spill = Spill.write(folder, **arrays, **more, ids=ids, names=names if ids is None else None)
        return cls(spill, first, matrix.shape)

    def read(self, start: int = 0, stop: int | None = None) -> Any:
        """Return a range of its rows."""
        from scipy.sparse import csr_matrix

        stop, columns = self.shape[0] if stop is None else stop, self.shape[1]
        if "indices" not in self.spill:
            return self.spill.read("data", start * columns, stop * columns).reshape(-1, columns)
        starts = self.spill.read("indptr", start, stop + 1)
        data, indices = (self.spill.read(name, starts[0], starts[-1]) for name in ("data", "indices"))
        return csr_matrix((data, indices, starts - starts[0]), (stop - start, columns))

    @property
    def named(self) -> bool:
        """Whether the rows came with names."""
        return "names" in self.spill or "ids" in self.spill

    def names(self) -> pa.Array:
        """Return the rows' names, or else their numbers."""
        if "names" in self.spill:
            return self.spill.strings("names")
        return arrow.from_numpy(self.spill.read("ids") if self.named else self.first + np.arange(self.shape[0]))

    def batches(self, size: int, rejects: Rejects) -> Iterator[Batch]:
        """Yield the nodes."""
        names = self.names()
        numbers = names.type == pa.int64()
        yield Batch(arrow.to_numpy(names)) if numbers else Batch(np.arange(len(names)), dictionary=names)


def checked(blocks: Iterator[Block], what: str = "features") -> Iterator[tuple[Any, int, pa.Array | None]]:
    """Yield each block that has rows as floats, with the number of its first row and its names."""
    first, columns = 0, None
    for matrix, names in blocks:
        monitor().update(f"reading {what}", 0, f"{first:,} rows")
        matrix = matrix.astype(np.float32 if matrix.dtype == np.float32 else np.float64, copy=False)
        for row in np.flatnonzero(~(np.ravel(abs(matrix).sum(axis=1)) < 1e18))[:1]:
            name = "" if names is None else f" ({names[int(row)].as_py()!r})"
            raise InputError(
                f"the {what} of point {first + row}{name}, counting from 0, are missing, not finite or above 1e18"
            )
        if matrix.shape[1] != (columns := columns or matrix.shape[1]):
            raise InputError(f"point {first} has {matrix.shape[1]} {what}, and the first has {columns}")
        if matrix.shape[0]:
            yield matrix, first, names
        first += matrix.shape[0]
    if not first:
        raise InputError(f"no rows of {what} found")
