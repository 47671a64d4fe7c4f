"""What a run keeps for the next, and the table of labels that changed between them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from distgssl.api.graph import Graph
from distgssl.api.tables import Piece
from distgssl.api.warm import RAW
from distgssl.formats import arrow
from distgssl.runtime.columns import Columns
from distgssl.runtime.warm import WarmStart
from distgssl.store.spill import Spill

CODE = "label_code"
"""A label's place among the run's classes, plus two. One is no label, and so zero is a node that was absent."""


def state_piece(piece: Piece, textual: bool) -> pa.Table:
    """Make a piece of the state file: ids as the store spells them, label codes and single-precision scores."""
    table = piece()
    columns = {name: arrow.to_numpy(table[name].combine_chunks()) for name in table.column_names[1:]}
    columns[CODE] += 2
    arrays = {name: arrow.from_numpy(values.astype(np.float32)) for name, values in columns.items()}
    return pa.table({RAW: table["node"].cast(pa.large_string()) if textual else table["node"], **arrays})


@dataclass(frozen=True)
class Comparison:
    """The labels of two runs, by name."""

    graph: Graph
    earlier: WarmStart | None
    old_classes: list[Any]
    new_classes: list[Any]
    integers: bool
    """Both runs' ids are integers."""

    def _codes(self, columns: Columns, p: int) -> tuple[Any, Any, Any]:
        """Return a partition's old and new codes, and which differ."""
        new = columns.read(p, "label") + 2
        old = np.zeros(len(new), np.int32)
        if self.earlier:
            self.earlier.read(p, [CODE], old[:, None])
        place = {str(kind): code + 2 for code, kind in enumerate(self.new_classes)}
        return old, new, np.array([1, 1, *(place.get(str(kind), 0) for kind in self.old_classes)])[old] != new

    def _table(self, names: pa.Array, old: Any, new: Any) -> pa.Table:
        def named(codes: Any, classes: list[Any]) -> pa.Array:
            return arrow.from_list(map(str, classes or [""])).take(arrow.from_numpy(codes - 2, codes > 1))

        names = names.cast(pa.int64() if self.integers else pa.large_string())
        return pa.table(
            {
                "node": self.graph.as_stored(names),
                "old": named(old, self.old_classes),
                "new": named(new, self.new_classes),
            }
        )

    def count(self, columns: Columns) -> Any:
        """Count a partition's nodes that had a label, those whose label flipped, and those that gained one."""
        old, _, differs = self._codes(columns, *columns.parts)
        return np.array([(old > 1).sum(), (differs & (old > 1)).sum(), (differs & (old <= 1)).sum()])

    def _present(self, columns: Columns, p: int) -> pa.Table:
        old, new, differs = self._codes(columns, p)
        rows = np.flatnonzero(differs)
        return self._table(arrow.take(self.graph.snapshot.names(p), rows), old[rows], new[rows])

    def _gone(self, spill: Spill, column: str) -> pa.Table:
        old = spill.read(column, spill.length("rows")).astype(np.int32)
        rows = np.flatnonzero(old > 1)
        return self._table(arrow.take(spill.strings("lost"), rows), old[rows], np.zeros(len(rows), np.int32))

    def pieces(self, columns: Columns) -> list[Piece]:
        """Return the rows (node, old, new). A node that is new, gone or without a label has an empty side."""
        pieces: list[Piece] = [partial(self._present, columns.only(p), p) for p in sorted(columns.parts)]
        if self.earlier:
            alone = replace(self, earlier=None)
            pieces += [
                partial(alone._gone, spill, self.earlier.columns[CODE])
                for spill in self.earlier.spills
                if spill.length("lost")
            ]
        return pieces
