"""An earlier result, matched to this graph's nodes by name, as a starting point."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from distgssl.base.location import Location
from distgssl.base.tasks import Tasks
from distgssl.formats import arrow
from distgssl.linalg.vectors import Vector
from distgssl.runtime.rank import Rank
from distgssl.store.snapshot import Snapshot
from distgssl.store.spill import Spill, group_by


@dataclass(frozen=True)
class WarmStart:
    """Columns of an earlier result, grouped by this graph's partitions. The nodes that it lacks come last."""

    spills: list[Spill]
    spans: list[range]
    """The partitions that each spill has rows for, so that a partition opens few of them."""
    columns: dict[str, str]
    """The array of the spills that serves under each name."""
    matched: int
    identity: str = "warm"
    """A start changes no answer, so any one may take up another's checkpoint."""

    def serving(self, names: dict[str, str]) -> "WarmStart":
        """Offer those of some columns that exist, under new names."""
        return replace(self, columns={new: self.columns[old] for old, new in names.items() if old in self.columns})

    def read(self, p: int, names: Sequence[str], out: Any) -> Any:
        """Fill the columns of `out` with a partition's earlier values, where there are some."""
        present = [(j, self.columns[name]) for j, name in enumerate(names) if name in self.columns]
        for spill in (spill for spill, span in zip(self.spills, self.spans) if p in span):
            start, stop = spill.segment(p)
            if start < stop:
                values = np.zeros((out.shape[1], stop - start), np.float32)
                for j, column in present:
                    spill.read(column, start, out=values[j])
                out[spill.read("rows", start, stop)] = values.T
        return out

    def vector(self, rank: Rank, names: Sequence[str], width: int) -> Vector | None:
        """Return the named columns, with zeros for what the earlier result lacks, or None if it lacks all."""
        if not self.columns.keys() & set(names):
            return None
        vector = rank.vector(width)
        rank.each(lambda i, out: self.read(rank.shard.parts[i], names, out), rank.index, vector)
        return vector


def _match(
    piece: Callable[[], pa.Table], columns: dict[str, str], snapshot: Snapshot, folder: Location
) -> tuple[Spill, range]:
    table = piece()
    names = table["node"].combine_chunks()
    nodes = snapshot.find(names, None)
    partition = np.searchsorted(snapshot.bounds, nodes, "right") - 1
    partition[nodes < 0] = len(snapshot.partitions)
    order, cuts = group_by(partition, len(snapshot.partitions) + 1)
    arrays = {}
    for name, key in columns.items():
        column = table[name].combine_chunks().cast(pa.float32(), safe=False)
        values = arrow.to_numpy(column.fill_null(0) if column.null_count else column)[order]
        arrays[key] = np.where(np.isfinite(values), values, 0)
    found, lost = np.split(order, [cuts[-2]])
    rows = (nodes[found] - snapshot.bounds[partition[found]]).astype(np.uint32)
    spill = Spill.write(folder, rows=rows, cuts=cuts, lost=arrow.as_text(arrow.take(names, lost)), **arrays)
    return spill, range(partition[found[0]], partition[found[-1]] + 1) if len(found) else range(0)


def match(
    pieces: list[Callable[[], pa.Table]], names: list[str], snapshot: Snapshot, folder: Location, tasks: Tasks
) -> WarmStart:
    """Match pieces of an earlier result, each a table with ``node`` and the columns `names`."""
    columns = {name: f"c{j}" for j, name in enumerate(names)}
    matched = tasks.map("matching the earlier result", _match, pieces, columns, snapshot, folder)
    spills = [spill for spill, _ in matched]
    return WarmStart(spills, [span for _, span in matched], columns, sum(spill.length("rows") for spill in spills))
