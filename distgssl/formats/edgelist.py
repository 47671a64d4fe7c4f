"""Edge lists in text: plain ones, exports with named columns, SNAP, KONECT and adjacency lists."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.formats import arrow
from distgssl.formats.delimited import Rows, TextRange
from distgssl.formats.layout import (
    INTEGER,
    NUMBER,
    Layout,
    Line,
    decimal_mark,
    detect,
    find_column,
    find_columns,
    parse_delimiter,
    read_head,
)
from distgssl.formats.source import Batch, ReadOptions, Rejects, Source, usable_weights, weight_fault

RANGE_BYTES = 1 << 25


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
    decimal: str | None = None
    bipartite: bool = False
    largest: int | None = None
    """Ids must be numbers from 1 to this."""

    def batches(self, size: int, rejects: Rejects) -> Iterator[Batch]:
        """Yield the edges."""
        for rows in self.text.rows(size, rejects):
            batch = self._batch(rows, rejects)
            if self.bipartite:
                left, right = arrow.join("left:", rows.strings(0)), arrow.join("right:", rows.strings(1))
                codes, batch.dictionary = arrow.encode(arrow.pa.concat_arrays([left, right]))
                batch.source, batch.target = codes.reshape(2, -1)
            yield batch

    def _batch(self, rows: Rows, rejects: Rejects) -> Batch:
        batch = read_ids(rows, 2, rejects)
        count = len(rows)
        if self.largest is not None:
            ids = np.array([batch.source, batch.target])
            if batch.dictionary is not None:
                ids = np.where(arrow.search(batch.dictionary, "^[1-9][0-9]{0,17}$"), 1, 0)[ids]
            outside = ((ids < 1) | (ids > self.largest)).any(axis=0)
            rows.reject(outside, rejects, lambda _: f"row and column must be numbers from 1 to {self.largest}")
        if len(self.text.columns) == 3:
            batch.weight = rows.numbers(2, self.decimal)
            rows.reject(~usable_weights(batch.weight), rejects, lambda row: weight_fault(rows.show(2, row)))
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
        for first in read_head(file, options.encoding)[:1]:
            if re.match(r"\s*\d+[,:;]", first.text):
                raise InputError(f"{file}, line {first.number}: adjacency lists must be separated by blanks alone")
            text = TextRange(file, options.encoding, " ", 2, (0, 1), start=first.start, line=first.number)
            source.pieces += map(AdjacencyText, text.split(RANGE_BYTES))
    return source


def _is_adjacency(lines: list[Line]) -> bool:
    """Lines of numbers in many lengths, no two starting alike, cannot be an edge list with a few bad rows."""
    rows = [line.text.split() for line in lines if not line.is_comment]
    lengths = [len(row) for row in rows]
    ragged = len(set(lengths)) >= 3 and max(map(lengths.count, set(lengths))) <= 0.7 * len(rows) and len(rows) > 5
    return ragged and len({row[0] for row in rows}) == len(rows) and all(INTEGER.fullmatch("".join(r)) for r in rows)


def _weight_column(name: str, layout: Layout, ends: list[int], options: ReadOptions, konect: str | None) -> int | None:
    if options.weights == "none" or (konect == "unweighted" and options.weights is None):
        return None
    if options.weights is not None or layout.names:
        return find_column(name, layout.names, layout.count, "weight", options.weights)
    others = [i for i in layout.usable if i not in ends]
    if not others or not (konect or (len(others) == 1 and layout.holds(others[0], NUMBER, 0.5))):
        return None
    values = layout.column(others[0])
    if not konect and all(re.fullmatch(r"(9\d{8}|[12]\d{9})(\.\d+|(\d{3}){0,3})|(19|20)\d{6}", v) for v in values):
        raise InputError(
            f"{name}, line {layout.first and layout.first.number}: the third column holds values like {values[0]}, "
            "which look like timestamps; pass --weights none to ignore it or --weights 3 to use it as weights"
        )
    return others[0]


def _refuse_lookalikes(name: str, layout: Layout, ends: list[int], options: ReadOptions) -> None:
    """Stop at files that would read as an edge list, and are something else."""
    first, guessed = layout.first.text if layout.first else "", options.target is None and not layout.names
    ids = [value for column in ends for value in layout.column(column)]
    floats = [value for value in ids if re.fullmatch(r"\d+[.,]0+|\d([.,]\d+)?E\+\d+", value)]
    lookalikes = {
        f"whole ids of which some were saved as floats, such as {floats and floats[0]}, and would be other nodes; save "
        "them as integers, or pass --source and --target to keep them apart": options.target is None
        and 0 < len(floats) == sum(not INTEGER.fullmatch(value) for value in ids) < len(ids),
        "JSON; save it as CSV or Parquet": re.match(r'\s*(\[\s*)?\{\s*"', first),
        "NetworkX's edges with attributes; save them with write_weighted_edgelist": re.search(
            r" \{'.*'weight':|\{'weight':", first
        )
        and options.weights != "none",
        "an adjacency matrix; load it in Python and pass the matrix": layout.count > 3
        and len(layout.sample) > 2
        and (layout.names or layout.sample[0])[1:4] == layout.column(0)[:3],
        "source, relation and target; pass --target 3, or --target 2 if the second column is meant": guessed
        and layout.count == 3
        and len(layout.sample) > 1
        and len(set(layout.column(1))) == 1
        and not layout.holds(2, NUMBER, 0.5)
        and not layout.holds(1, INTEGER),
    }
    for kind in (kind for kind, found in lookalikes.items() if found):
        raise InputError(f"{name}, line {layout.first and layout.first.number}: this looks like {kind}")


def _is_marked_undirected(name: str, layout: Layout) -> bool:
    """Read the Type column of a Gephi export."""
    folded = [column.lower() for column in layout.names]
    kinds = {kind.lower() for kind in layout.column(folded.index("type"))} if "type" in folded else set()
    if kinds >= {"directed", "undirected"}:
        raise InputError(f"{name}: its Type column mixes Directed and Undirected; pass --undirected, or remove it")
    return kinds == {"undirected"}


def edge_list_source(files: list[Location], options: ReadOptions) -> Source:
    """Read edge lists. The first file with rows decides the layout of all."""
    source = Source(str(files[0]), [])
    roles = {"source": options.source, "target": options.target}
    shared: Layout | None = None
    for file in files:
        name, lines = str(file), read_head(file, options.encoding)
        if all(line.is_comment for line in lines):
            if lines and lines[-1].end > 1 << 19:
                raise InputError(f"{name}: it starts with more comments than the limit of 512 KiB")
            continue
        if shared is None:
            if options.format is None and _is_adjacency(lines):
                return adjacency_source(files, options)
            konect = re.match(r"%\s*(sym|asym|bip)\b\s*(\w*)", lines[0].text)
            delimiter = parse_delimiter(options.delimiter) or (" " if konect else None)
            shared = layout = detect(lines, roles, delimiter, options.header)
            if layout.count < 2:
                first = layout.first or lines[0]
                raise InputError(
                    f"{name}, line {first.number}: expected a source and a target, but found one field in "
                    f"{first.text[:80]!r}; if they are separated by something unusual, pass --delimiter"
                )
            columns = find_columns(name, layout.names, layout.usable, roles)
            weight = _weight_column(name, layout, columns, options, konect[2] or "weighted" if konect else None)
            _refuse_lookalikes(name, layout, columns, options)
            if weight in columns:
                raise InputError(f"{name}: expected a source and a target beside the column of weights")
            columns += [] if weight is None else [weight]
            decimal = decimal_mark(name, layout, columns[2:], options.decimal)
            source.weighted = weight is not None
            source.directed = not (options.undirected or (konect and konect[1] != "asym"))
            source.directed = source.directed and not _is_marked_undirected(name, layout)
            shown = [repr(layout.names[i]) if i < len(layout.names) else f"column {i + 1}" for i in columns]
            weights = f"weights in {shown[2]}" if source.weighted else "no weights"
            source.notes.append(f"read edges from {shown[0]} to {shown[1]}, {weights}, {layout.describe()}")
            own = columns
        else:
            layout, own = _like(shared, columns, name, lines)
        text = TextRange.of(file, options.encoding, layout, own, 2)
        source.pieces += [
            EdgeText(part, decimal, bool(konect and konect[1] == "bip")) for part in text.split(RANGE_BYTES)
        ]
    return source


def _like(shared: Layout, columns: list[int], name: str, lines: list[Line]) -> tuple[Layout, list[int]]:
    """Lay out a later file of a set, which may repeat the first one's header, in any order, or have none."""
    if shared.names:
        wanted = {f"column {i + 1}": shared.names[i] for i in columns if i < len(shared.names)}
        layout = detect(lines, dict(wanted), shared.delimiter, None)
        if {column.casefold() for column in wanted.values()} <= {column.casefold() for column in layout.names}:
            return layout, find_columns(name, layout.names, layout.usable, dict(wanted))
    layout = detect(lines, {"source": None, "target": None}, shared.delimiter, False)
    named = detect(lines, {"source": None, "target": None}, shared.delimiter, None)
    if named.header and find_column(name, named.names, 0, "source", None) is not None:
        if shared.names:
            raise InputError(f"{name}, line {named.header.number}: its header differs from the first file's")
        layout = named
    return replace(layout, count=shared.count), columns
