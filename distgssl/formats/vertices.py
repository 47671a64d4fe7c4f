"""Vertices files: lists of ids (Graphalytics), or ids with names (Common Crawl, Web Data Commons)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.formats import arrow
from distgssl.formats.delimited import TextRange
from distgssl.formats.edgelist import RANGE_BYTES, read_ids
from distgssl.formats.layout import INTEGER, Layout, detect, find_columns, read_head
from distgssl.formats.source import Batch, Rejects, Source


@dataclass(frozen=True)
class VertexText:
    """A range of a vertices file, whose wanted columns are the id and perhaps its name."""

    text: TextRange

    def batches(self, size: int, rejects: Rejects) -> Iterator[Batch]:
        """Yield the nodes."""
        for rows in self.text.rows(size, rejects):
            fields = len(self.text.columns)
            if fields == 2:
                # Reading every field as text first drops the rows that are not.
                codes, distinct = rows.encode(2, rejects)
            batch = read_ids(rows, 1, rejects)
            yield (replace(batch, names=arrow.take(distinct, np.ascontiguousarray(codes[1]))) if fields == 2 else batch)


def add_vertices(source: Source, files: list[Location], encoding: str) -> None:
    """Declare the nodes of vertices files in `source`. The first file with rows decides the layout of all."""
    shared: Layout | None = None
    for file in files:
        lines = read_head(file, encoding)
        layout = detect(lines, {"id": None}, shared.delimiter if shared else None)
        if not layout.first:
            continue
        if shared is None:
            shared = layout
            columns = layout.usable[:2]
            if len(columns) == 2 and layout.names:
                columns = find_columns(str(file), layout.names, layout.usable, {"id": None, "name": None})
            elif len(columns) == 2 and not layout.holds(columns[0], INTEGER, 0.6):
                columns.reverse()
                if not layout.holds(columns[0], INTEGER, 0.6):
                    raise InputError(
                        f"{file}, line {layout.first.number}: expected a numeric id beside each name, "
                        "or a header with the columns id and name"
                    )
            source.named = len(columns) == 2
            names = f" and names in column {columns[1] + 1}" if source.named else ""
            source.notes.append(f"read vertices with ids in column {columns[0] + 1}{names}, {layout.describe()}")
        text = TextRange.of(file, encoding, replace(layout, count=shared.count), columns, 1)
        source.pieces += map(VertexText, replace(text, numeric=text.numeric and columns[0] == 0).split(RANGE_BYTES))
    if shared is None:
        raise InputError(f"{files[0]}: no vertices found")
