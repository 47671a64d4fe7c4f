"""Vertices files: lists of ids (Graphalytics), or ids with names (Common Crawl, Web Data Commons)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.formats import arrow
from distgssl.formats.delimited import TextRange
from distgssl.formats.edgelist import read_ids
from distgssl.formats.head import read_head
from distgssl.formats.headings import INTEGER
from distgssl.formats.layout import Layout, layouts
from distgssl.formats.options import Dialect, ReadOptions
from distgssl.formats.readings import Reading, decide
from distgssl.formats.sample import Sample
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


def _readings(sample: Sample, options: ReadOptions) -> list[Reading]:
    """List the columns that may hold the ids, each with those that may hold their names."""
    columns, chosen_id, chosen_name = sample.filled, options.vertex_id_column, options.vertex_name_column
    whole = [i for i in columns if sample.holds(i, INTEGER, 0.6)]
    ids = [sample.find("vertex_id_column", chosen_id)] if chosen_id else sample.named("id")
    ids = ids or (columns[:1] if len(columns) == 1 or sample.names else [i for i in whole if i in columns[:2]][:1])
    if not ids:
        raise InputError(
            f"{sample.place}: expected a numeric id beside each name; name the columns with --vertex-id-column and "
            "--vertex-name-column"
        )
    readings = []
    for i in ids:
        others = [j for j in columns if j != i and not sample.is_index(j)]
        names: list[Any] = [j for j in sample.named("name") if j != i]
        if chosen_name:
            names = [None if chosen_name == "none" else sample.find("vertex_name_column", chosen_name)]
        elif not names:  # a name is text that differs in every row; numbers beside it are counts
            texts = [j for j in others if j not in whole]
            sure = not sample.names and len(columns) <= 3 and len(texts) == 1
            names = texts if sure else [None, *(j for j in others if sample.is_key(j))]
        for j in names:
            choices = {"vertex_id_column": sample.choice(i), "vertex_name_column": sample.choice(j)}
            readings.append(Reading(sample, {"id": i} | ({} if j is None else {"name": j}), choices))
    return readings


def _explain_twins(texts: list[TextRange], name: str) -> str:
    places = []
    for text in texts:
        for rows in text.rows(1 << 22, Rejects(skip=True)):
            same = arrow.to_numpy(pc.equal(rows.strings(1), arrow.literal(name)))
            places += [rows.place(line) for line in rows.lines[same][:2].tolist()]
    return (
        f" ({' and '.join(places[:2])}). Change one, or pass --vertex-name-column none to know the nodes by their ids"
    )


def add_vertices(source: Source, files: list[Location], options: ReadOptions) -> None:
    """Declare the nodes of vertices files in `source`. The first file with rows decides the layout of all."""
    dialect, reading, texts = Dialect.of(options, "vertex_", options.encoding), None, []
    for file in files:
        found = layouts(read_head(file, options.encoding), dialect, {"id": options.vertex_id_column})
        if not found[0].rows:
            continue
        layout = found[0]
        if reading is None:
            reading = decide(found, partial(_readings, options=options))
            assert isinstance(reading.sample, Layout)
            layout, dialect = reading.sample, replace(dialect, delimiter=reading.sample.delimiter)
            shown = " and ".join(f"{role}s in {layout.title(i)}" for role, i in reading.columns.items())
            source.notes.append(f"read vertices with {shown}{layout.describe()}")
        elif layout.names and layout.names != reading.sample.names:
            raise InputError(f"{file}: its header differs from the first file's")
        text = TextRange.of(file, replace(layout, count=reading.sample.count), list(reading.columns.values()))
        texts.append(replace(text, numeric=text.numeric and text.columns[0] == 0))
    if reading is None:
        raise InputError(f"{files[0]}: no vertices found")
    source.pieces += [VertexText(part) for text in texts for part in text.split()]
    source.named, source.explain_twins = "name" in reading.columns, partial(_explain_twins, texts)
    source.integers = source.integers and not source.named
