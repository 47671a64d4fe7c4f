"""Edge lists in text: plain ones, exports with named columns, SNAP, KONECT and adjacency lists."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow.compute as pc

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.formats import arrow
from distgssl.formats.delimited import Rows, TextRange
from distgssl.formats.edge_columns import describe, direction_column, edge_readings, mixed_directions
from distgssl.formats.head import Head, read_head
from distgssl.formats.headings import INTEGER, is_known
from distgssl.formats.layout import Layout, layouts
from distgssl.formats.options import ReadOptions
from distgssl.formats.parquet import partition_columns
from distgssl.formats.readings import Reading, decide, decimal_mark, question
from distgssl.formats.source import Batch, Rejects, Source, usable_weights, weight_fault
from distgssl.formats.where import Condition, conditions, satisfied

SAVED_AS_FLOAT = r"\d+[.,]0+|\d([.,]\d+)?[eE]\+\d+"


def read_ids(rows: Rows, fields: int, rejects: Rejects) -> Batch:
    """Read the first one or two fields as node ids."""
    ids = [rows.integers(field) for field in range(fields)]
    if all(column is not None for column in ids):
        return Batch(*ids)  # type: ignore[arg-type]
    codes, dictionary = rows.encode(fields, rejects)
    return Batch(codes[0], codes[1] if fields > 1 else None, dictionary=dictionary)


@dataclass(frozen=True)
class EdgeText:
    """A range of an edge list, whose wanted columns are source, target and perhaps weight."""

    text: TextRange
    weighted: bool
    decimal: str | None = None
    largest: tuple[int, int] | None = None
    """Sources and targets must be numbers from 1 to these."""
    whole: bool = False
    """The ids of the first rows are whole numbers, so that one like ``1e+05`` would be such a number too."""
    direction: str | None = None
    """What the last wanted column, Gephi's Type, says in the first row."""
    where: tuple[Condition, ...] = ()
    """Their columns come next after the ends and the weight."""

    def batches(self, size: int, rejects: Rejects) -> Iterator[Batch]:
        """Yield the edges."""
        for rows in self.text.rows(size, rejects):
            if self.where:
                tested = [rows.strings(2 + self.weighted + j) for j in range(len(self.where))]
                rows.reject(~satisfied(self.where, tested), Rejects(skip=True), str)
            if direction := self.direction:
                kinds = pc.ascii_lower(rows.strings(-1))
                rows.reject(~arrow.search(kinds, f"^({direction})?$"), Rejects(), lambda _: mixed_directions(direction))
            yield self._batch(rows, rejects)

    def _batch(self, rows: Rows, rejects: Rejects) -> Batch:
        batch = read_ids(rows, 2, rejects)
        count = len(rows)
        if self.whole and batch.dictionary is not None:
            floats = arrow.search(batch.dictionary, f"^({SAVED_AS_FLOAT})$")[np.array([batch.source, batch.target])]
            rows.reject(
                floats.any(axis=0),
                Rejects(),
                lambda row: (
                    f"the id {rows.show(floats[:, row].argmax(), row)} would be a node of its own, if whole ids were "
                    "saved as floats; save them as integers, or pass --source and --target to keep it apart"
                ),
            )
        if largest := self.largest:
            ids = np.array([batch.source, batch.target])
            if batch.dictionary is not None:
                ids = np.where(arrow.search(batch.dictionary, "^[1-9][0-9]{0,17}$"), 1, 0)[ids]
            outside = ((ids < 1) | (ids > np.array(largest)[:, None])).any(axis=0)
            rows.reject(outside, rejects, lambda _: f"row and column must be numbers from 1 to {max(largest)}")
        if self.weighted:
            batch.weight = rows.numbers(2, self.decimal)
            rows.reject(~usable_weights(batch.weight), rejects, lambda row: weight_fault(rows.show(2, row)))
        batch.origin = rows.place, rows.lines
        return batch if len(rows) == count else self._batch(rows, rejects)


@dataclass(frozen=True)
class AdjacencyText:
    """A file whose lines hold a node and then its successors."""

    text: TextRange

    def batches(self, size: int, rejects: Rejects) -> Iterator[Batch]:
        """Yield the nodes and the edges."""
        for rows in self.text.lists(size):
            batch = read_ids(rows, 2, rejects)
            heads = rows.starts[0] == rows.starts[1]
            yield Batch(batch.source[heads], dictionary=batch.dictionary)
            yield batch.where(~heads)


def adjacency_source(files: list[Location], options: ReadOptions) -> Source:
    """Read adjacency lists."""
    source = Source(str(files[0]), [], notes=["read as adjacency lists: a node, then its successors"])
    for file in files:
        for first in read_head(file, options.encoding).lines[:1]:
            if re.match(r"\s*\d+[,:;]", first.text):
                raise InputError(f"{file}, line {first.number}: adjacency lists must be separated by blanks alone")
            text = TextRange(file, options.dialect, " ", 2, (0, 1), start=first.start, line=first.number)
            source.pieces += map(AdjacencyText, text.split())
    return source


def _is_adjacency(head: Head) -> bool:
    """Lines of numbers in many lengths, no two starting alike, cannot be an edge list with a few bad rows."""
    rows = [line.text.split() for line in head.lines if not line.is_comment]
    lengths = [len(row) for row in rows]
    ragged = len(set(lengths)) >= 3 and max(map(lengths.count, set(lengths))) <= 0.7 * len(rows) and len(rows) > 5
    return ragged and len({row[0] for row in rows}) == len(rows) and all(INTEGER.fullmatch("".join(r)) for r in rows)


def _counts_row(layout: Layout, options: ReadOptions) -> list[int] | None:
    """Return the numbers of the first row, if they could be counts: of the nodes, and last of the edges."""
    first = layout.rows[0] if len(layout.rows) > 1 and not layout.header and options.header is None else []
    if not first or not all(INTEGER.fullmatch(value) and len(value) < 19 for value in first):
        return None
    ids = {value for row in layout.rows[1:] for value in row[:2]}
    within = all(not INTEGER.fullmatch(value) or int(value) <= max(map(int, first[:-1] or first)) for value in ids)
    return list(map(int, first)) if within and len(ids) <= max(map(int, first[:-1] or first)) else None


def _ask_if_counts(reading: Reading, counts: list[int], rows: int) -> None:
    layout = reading.sample
    if counts[-1] == rows - 1 and counts[0] > 2:
        as_counts = replace(layout, rows=layout.rows[1:])
        raise question(
            layout.place,
            [
                Reading(as_counts, reading.columns, {"header": True}, "the first row counts the nodes and edges"),
                Reading(layout, reading.columns, {"header": False}, "the first row is an edge"),
            ],
        )


def _first_reading(head: Head, options: ReadOptions) -> Reading:
    if re.search(r"\{'weight':|\{'.*'weight':", head.lines[-1].text) and options.weights != "none":
        raise InputError(
            f"{head.name}: these are NetworkX's edges with attributes; save them with write_weighted_edgelist"
        )
    found = layouts(head, options.dialect, {"source": options.source, "target": options.target})
    first = found[0]
    if len(first.rows) > 1 and len(first.rows[0]) != first.count and _counts_row(first, options):
        # A row of counts that has another number of fields cannot be an edge.
        found = layouts(head, replace(options.dialect, header=True), {"source": None, "target": None})
    if all(line.text.endswith(" {}") for line in first.lines) and options.source is options.target is None:
        options = replace(options, source=1, target=2)  # NetworkX's edges without attributes
    return decide(found, partial(edge_readings, options=options))


def _konect_options(head: Head, options: ReadOptions) -> ReadOptions:
    """Take in what KONECT's first line declares."""
    declared = re.match(r"%\s*(sym|asym|bip)\b\s*(\w*)", head.lines[0].text)
    if not declared:
        return options
    row = next(line.text for line in head.lines if not line.is_comment)
    weighted = declared[2] != "unweighted" and len(re.split(r"[\s,]+", row.strip())) > 2
    return replace(
        options,
        delimiter=options.delimiter or ("," if re.match(r"\d+,", row) else " "),
        header=bool(options.header),
        source=options.source or 1,
        target=options.target or 2,
        weights=options.weights or (3 if weighted else "none"),
        undirected=options.undirected or declared[1] == "sym",
        bipartite=declared[1] == "bip" if options.bipartite is None else options.bipartite,
    )


def _later_layout(first: Layout, columns: list[int], head: Head) -> tuple[Layout, list[int]]:
    """Lay out a later file of a set, which may repeat the first one's header, in any order, or have none."""
    dialect = replace(first.dialect, delimiter=first.delimiter, header=None)
    names = {f"column {i}": first.names[i] for i in columns if first.names and first.names[i]}
    layout = layouts(head, dialect, names or {"source": None, "target": None})[0]
    if first.header and not first.names and first.dialect.header:
        return replace(layouts(head, replace(dialect, header=True), {})[0], count=first.count), columns
    if layout.names == first.names and layout.names:
        return layout, columns
    if names and {name.casefold() for name in names.values()} <= {name.casefold() for name in layout.names}:
        return layout, [layout.find("source", first.choice(i)) for i in columns]
    layout = layouts(head, dialect, {"source": None, "target": None})[0]
    if layout.header and first.dialect.header is not False and (first.names or any(map(is_known, layout.names))):
        if first.names or [layout.named("source"), layout.named("target")] != [[i] for i in columns[:2]]:
            raise InputError(f"{head.name}, line {layout.header.number}: its header differs from the first file's")
        return replace(layout, count=first.count), columns
    return replace(layouts(head, replace(dialect, header=False), {})[0], count=first.count), columns


def edge_list_source(files: list[Location], options: ReadOptions) -> tuple[Source, ReadOptions]:
    """Read edge lists. The first file with rows decides for all. Also returns the options with what it declares."""
    source, first = Source(str(files[0]), []), None
    if keys := [key for key in partition_columns(files)[0] if is_known(key)]:
        raise InputError(
            f"{files[0]}: its folders hold the column {keys[0]!r}, which is read only beside Parquet files"
        )
    for file in files:
        head = read_head(file, options.encoding)
        if all(line.is_comment for line in head.lines):
            continue
        if first is None:
            if options.format is None and _is_adjacency(head):
                return adjacency_source(files, options), options
            options = _konect_options(head, options)
            reading = _first_reading(head, options)
            assert isinstance(reading.sample, Layout)
            first, direction = reading.sample, direction_column(reading.sample, options)
            where, source.filtered = conditions(first, options.where), True
            columns = [
                *reading.columns.values(),
                *(each.column for each in where),
                *(direction[:1] if direction else ()),
            ]
            source.weighted, source.directed = "weight" in reading.columns, not direction or direction[1] == "directed"
            source.notes.append(describe(reading))
            if (counts := _counts_row(first, options)) and not where:
                source.check_rows = partial(_ask_if_counts, reading, counts)
            ids = [value for i in columns[:2] for value in first.column(i)]
            whole = [bool(INTEGER.fullmatch(value)) for value in ids]
            numeric = any(whole) and all(each or re.fullmatch(SAVED_AS_FLOAT, v) for each, v in zip(whole, ids))
            piece = partial(
                EdgeText,
                weighted=source.weighted,
                decimal=decimal_mark(first, columns[2:3] * source.weighted),
                whole=numeric and options.target is None,
                direction=direction and direction[1],
                where=where,
            )
            layout, own = first, columns
        else:
            layout, own = _later_layout(first, columns, head)
        source.pieces += map(piece, TextRange.of(file, layout, own, 2, len(where) + bool(direction)).split())
    return source, options
