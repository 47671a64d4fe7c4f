"""An earlier result, matched to this graph's nodes by name, as a starting point."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from distgssl.base.location import Location
from distgssl.base.tasks import Tasks
from distgssl.formats import arrow
from distgssl.runtime.memory import Vector
from distgssl.runtime.rank import Rank
from distgssl.store.snapshot import Snapshot
from distgssl.store.spill import Spill, group_by


@dataclass(frozen=True)
class Warm:
    """Columns of an earlier result, grouped by this graph's partitions."""

    spills: list[Spill]
    columns: dict[str, str]
    """The array of the spills that serves under each name."""
    matched: int
    identity: str = "warm"
    """A start changes no answer, so any one may take up another's checkpoint."""

    def vector(self, rank: Rank, names: Sequence[str], width: int) -> Vector | None:
        """Return the named columns, with zeros for what the earlier result lacks, or None if it lacks all."""
        present = [(j, self.columns[name]) for j, name in enumerate(names) if name in self.columns]
        if not present:
            return None
        vector = rank.vector(width)
        cuts = [spill.read("cuts", rank.shard.parts.start, rank.shard.parts.stop + 1) for spill in self.spills]

        def fill(i: int, out: Any) -> None:
            for spill, cut in zip(self.spills, cuts):
                if cut[i] < cut[i + 1]:
                    values = np.zeros((width, cut[i + 1] - cut[i]), np.float32)
                    for j, column in present:
                        spill.read(column, cut[i], out=values[j])
                    out[spill.read("rows", cut[i], cut[i + 1])] = values.T

        rank.each(fill, rank.index, vector)
        return vector


class _Inline:
    """Runs the tasks of a task in place."""

    def stream(self, stage: str, function: Callable[..., Any], items: Sequence[Any], *shared: Any) -> Any:
        return (function(item, *shared) for item in items)


def find_inline(snapshot: Snapshot, names: pa.Array) -> Any:
    """Look names up from within a task."""
    return snapshot.find(names, _Inline())  # type: ignore[arg-type]


def _match(piece: Callable[[], pa.Table], columns: dict[str, str], snapshot: Snapshot, folder: Location) -> Spill:
    table = piece()
    nodes = find_inline(snapshot, table["node"].combine_chunks())
    found = np.flatnonzero(nodes >= 0)
    partition = np.searchsorted(snapshot.bounds, nodes[found], "right") - 1
    order, cuts = group_by(partition, len(snapshot.partitions))
    found = found[order]
    arrays = {}
    for name, key in columns.items():
        values = arrow.to_numpy(table[name].combine_chunks().cast(pa.float32(), safe=False).fill_null(0))[found]
        arrays[key] = np.where(np.isfinite(values), values, 0)
    return Spill.write(folder, rows=(nodes[found] - snapshot.bounds[partition[order]]), cuts=cuts, **arrays)


def match(
    pieces: list[Callable[[], pa.Table]], names: dict[str, str], snapshot: Snapshot, folder: Location, tasks: Tasks
) -> Warm:
    """Match pieces of an earlier result, each a table with ``node`` and the keys of `names`, which serve as its values."""
    columns = {name: f"c{j}" for j, name in enumerate(names)}
    spills = tasks.map("matching the earlier result", _match, pieces, columns, snapshot, folder)
    return Warm(
        spills, {names[name]: key for name, key in columns.items()}, sum(spill.length("rows") for spill in spills)
    )
