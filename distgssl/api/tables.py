"""A solve's columns as tables with names, a piece at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from distgssl.api.graph import Graph
from distgssl.base.tasks import Tasks
from distgssl.base.types import Array
from distgssl.formats import arrow
from distgssl.formats.ids import id_array
from distgssl.runtime.columns import Columns

Piece = Callable[[], pa.Table]
NAME_COPIES, CELL_BYTES = 6, 100
"""Writing text holds this many copies of a name, and this many bytes for each other value."""


def _numbers(column: Array) -> Array | None:
    """Say which entries are not NaN, unless all are."""
    return ~np.isnan(column) if column.dtype == np.float64 and np.isnan(column).any() else None


@dataclass(frozen=True)
class View:
    """Which of a solve's columns a table shows, and how."""

    columns: dict[str, str]
    """The solve's column under each heading."""
    coded: str | None = None
    """The heading whose values are positions in `classes`, or plain numbers without them. -1 is missing."""
    classes: list[Any] = field(default_factory=list)
    members: bool = False
    """The solve has a column for each class, and the table a row for each value that is at least `min_confidence`."""
    min_confidence: float = 0.0
    predictions: bool = False
    """Leave out the nodes that the solve's column ``given`` marks."""
    raw_names: bool = False
    """Ids keep the type and spelling that the store has."""

    def table(self, graph: Graph, columns: Columns, p: int, part: int = 0, parts: int = 1) -> pa.Table:
        """Return a part of one partition's rows."""
        names = graph.snapshot.living_names(p) if self.raw_names else graph.snapshot.names(p)
        start, stop = len(names) * part // parts, len(names) * (part + 1) // parts
        names = names[start:stop]
        if self.members:
            members = columns.read_rows(p, list(map(str, range(len(self.classes)))), start, stop)
            stacked = np.column_stack(members)
            stacked = (
                stacked * (columns.read_rows(p, ["given"], start, stop)[0] == 0)[:, None]
                if self.predictions
                else stacked
            )
            rows, codes = np.nonzero((stacked > 0) & (stacked >= np.float32(self.min_confidence)))
            names, values = arrow.take(names, rows), {"label": codes.astype(np.int32)}
            values |= dict.fromkeys(self.columns, stacked[rows, codes])
        else:
            values = dict(zip(self.columns, columns.read_rows(p, list(self.columns.values()), start, stop)))
            if self.min_confidence or self.predictions:
                (confidence,) = columns.read_rows(p, ["confidence"], start, stop)
                given = columns.read_rows(p, ["given"], start, stop)[0] if self.predictions else 0
                rows = np.flatnonzero((confidence >= np.float32(self.min_confidence)) & (given == 0))
                names, values = arrow.take(names, rows), {heading: each[rows] for heading, each in values.items()}
        table = {"node": names if self.raw_names else graph.as_stored(names)}
        for heading, column in values.items():
            table[heading] = arrow.from_numpy(column, column >= 0 if heading == self.coded else _numbers(column))
        if self.classes and self.coded:
            table[self.coded] = pa.DictionaryArray.from_arrays(table[self.coded], id_array(self.classes), safe=False)
        return pa.Table.from_arrays(list(table.values()), list(table))

    def pieces(self, graph: Graph, columns: Columns, tasks: Tasks) -> list[Piece]:
        """Cut the table into pieces that a task can hold as text."""
        pieces: list[Piece] = []
        most = min(tasks.memory // 4, 1 << 26)
        for p, part in enumerate(graph.snapshot.partitions):
            names = part.arrays["name.text"].length if "name.text" in part.arrays else 20 * part.rows
            cells = part.rows * (len(self.columns) + len(self.classes) * self.members + 1)
            parts = -(-(NAME_COPIES * names + CELL_BYTES * cells) // most)
            pieces += [Part(self, graph, columns.only(p), p, i, parts, 4 * names + 2 * most) for i in range(parts)]
        return pieces


@dataclass(frozen=True)
class Part:
    """A piece of a view, with the memory that a task needs to write it."""

    view: View
    graph: Graph
    columns: Columns
    p: int
    part: int
    parts: int
    need: int

    def __call__(self) -> pa.Table:
        return self.view.table(self.graph, self.columns, self.p, self.part, self.parts)


def fitted(tasks: Tasks, pieces: list[Piece]) -> Tasks:
    """Run no more tasks at once than can hold their pieces."""
    return tasks.fit(max(getattr(piece, "need", 0) for piece in pieces), "writing the nodes' names")


def _best(table: pa.Table, by: str, count: int) -> pa.Table:
    """Keep the `count` rows with the greatest `by`, for each label if there are labels. Earlier rows win ties."""
    order = np.argsort(-arrow.to_numpy(table[by].combine_chunks()), kind="stable")
    if "label" not in table.column_names:
        return table.take(arrow.from_numpy(order[:count]))
    indices = table["label"].combine_chunks().indices
    codes = np.where(arrow.to_numpy(indices.is_valid()), arrow.to_numpy(indices), -1)
    order = order[np.argsort(codes[order], kind="stable")]
    place = np.arange(len(order)) - np.searchsorted(codes[order], codes[order])
    return table.take(arrow.from_numpy(order[(place < count) & (codes[order] >= 0)]))


def _best_of_piece(piece: Piece, by: str, count: int) -> pa.Table:
    return _best(piece(), by, count)


def top_rows(pieces: list[Piece], by: str, count: int, tasks: Tasks) -> pa.Table:
    """Return the best rows of all pieces, best first."""
    best: list[pa.Table] = []
    for table in fitted(tasks, pieces).stream("choosing the top rows", _best_of_piece, pieces, by, count):
        best.append(table)
        if sum(map(len, best[1:])) > len(best[0]):
            tasks.fit(4 * sum(each.nbytes for each in best), f"--top {count}")
            best = [_best(pa.concat_tables(best), by, count)]
    return _best(pa.concat_tables(best), by, count)


def constant(table: pa.Table) -> list[Piece]:
    """Offer a table in memory as pieces."""
    return [table.combine_chunks]
