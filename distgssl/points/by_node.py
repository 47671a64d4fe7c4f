"""Rows of numbers about nodes, matched to a graph by name and grouped by its partitions."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from distgssl.base.location import Location
from distgssl.base.types import Array
from distgssl.linalg.vectors import Vector
from distgssl.points.blocks import Points
from distgssl.runtime.rank import Rank
from distgssl.store.snapshot import Snapshot


@dataclass(frozen=True)
class Placed:
    """A block's rows in the order of their nodes, without those that the graph lacks."""

    points: Points
    span: range
    """The partitions that it has rows for."""
    digest: str
    missing: int
    examples: list[Any]


def place(block: Points, snapshot: Snapshot, spell: Callable[[pa.Array], pa.Array], folder: Location) -> Placed:
    """Find a block's nodes, under the names that `spell` gives, and rewrite it in their order."""
    names = block.names()
    nodes = snapshot.find(spell(names), None)
    lost, order = np.flatnonzero(nodes < 0), np.argsort(nodes, kind="stable")
    order = order[len(lost) :]
    nodes, matrix = nodes[order], block.read()[order]
    digest = hashlib.sha1(nodes.data, usedforsecurity=False)
    for part in [matrix] if isinstance(matrix, np.ndarray) else [matrix.data, matrix.indices, matrix.indptr]:
        digest.update(part.data)
    cuts = np.searchsorted(nodes, snapshot.bounds)
    filled = np.flatnonzero(np.diff(cuts))
    span = range(filled[0], filled[-1] + 1) if len(filled) else range(0)
    points = Points.write(folder, matrix, 0, None, nodes=nodes, cuts=cuts)
    return Placed(points, span, digest.hexdigest(), len(lost), [names[row].as_py() for row in lost[:3].tolist()])


@dataclass(frozen=True)
class NodeRows:
    """A row for some of a graph's nodes, and what turns such rows into `columns` dense ones."""

    blocks: list[Placed]
    columns: int
    transform: Callable[[Any], Array]

    @property
    def identity(self) -> str:
        """What a checkpoint knows it by."""
        return hashlib.sha256("".join(block.digest for block in self.blocks).encode()).hexdigest()

    def _chunks(self, p: int, span: range) -> Iterator[tuple[Array, Array]]:
        step = max(1, (1 << 20) // self.columns)
        for points in (block.points for block in self.blocks if p in block.span):
            first, last = points.spill.segment(p)
            for start in range(first, last, step):
                stop = min(last, start + step)
                yield points.spill.read("nodes", start, stop) - span.start, self.transform(points.read(start, stop))

    def load(self, rank: Rank, width: int, dtype: DTypeLike = np.float32) -> tuple[list[Vector], Vector]:
        """Return the columns in bands of some width, with zeros for nodes without a row, and which nodes have one."""
        from threadpoolctl import threadpool_limits

        bands = [rank.vector(width, dtype, lasting=True) for _ in range(0, self.columns, width)]
        present = rank.vector(1, bool)

        def fill(i: int, span: range) -> None:
            for rows, values in self._chunks(rank.shard.parts[i], span):
                present[i][rows] = True
                here = slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] + 1 == len(rows) else rows
                for band, first in zip(bands, range(0, self.columns, width)):
                    band[i][here, : self.columns - first] = values[:, first : first + width]

        with threadpool_limits(1, "blas"):  # the partitions already run on threads
            rank.each(fill, rank.index, rank.span)
        return bands, present
