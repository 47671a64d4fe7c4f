"""Typed tables of edges: Parquet files, and Arrow, pandas or Polars tables in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.formats import arrow
from distgssl.formats.edge_columns import describe, direction_column, edge_readings, mixed_directions
from distgssl.formats.frames import Frame
from distgssl.formats.ids import as_ids
from distgssl.formats.options import ReadOptions
from distgssl.formats.parquet import ParquetFile, first_rows, open_parquet
from distgssl.formats.readings import decide
from distgssl.formats.sample import Sample
from distgssl.formats.source import Batch, Rejects, Source, usable_weights, weight_fault
from distgssl.formats.where import Condition, conditions, satisfied
from distgssl.kernels.text import MAX_ID

PIECE_ROWS = 1 << 20


@dataclass(frozen=True)
class RowOf:
    """Names a row of a table."""

    name: str

    def __call__(self, row: int) -> str:
        return f"{self.name}, row {row}"


def value_type(kind: pa.DataType) -> pa.DataType:
    """Look through a dictionary type."""
    return kind.value_type if pa.types.is_dictionary(kind) else kind


@dataclass(frozen=True)
class EdgeRows:
    """What the columns of a table are: source, target, perhaps a weight, those of `where`, and perhaps Gephi's Type."""

    weighted: bool
    direction: str | None
    where: tuple[Condition, ...] = ()

    def batch(self, table: pa.Table, name: str, first: int, rejects: Rejects) -> Batch:
        """Read rows of which the first is number `first`, counted from 0."""
        columns, lines = [column.combine_chunks() for column in table.columns], np.arange(len(table)) + first + 1
        if self.where:
            kept = np.flatnonzero(satisfied(self.where, columns[2 + self.weighted :]))
            columns, lines = [column.take(arrow.from_numpy(kept)) for column in columns], lines[kept]
        ends = [as_ids(column, name) for column in columns[:2]]
        textual = not all(pa.types.is_integer(end.type) for end in ends)
        bad = np.zeros(len(lines), bool)
        if textual:
            ends = [arrow.as_text(end) for end in ends]
        for end in ends:
            if end.null_count:
                bad |= arrow.to_numpy(end.is_null())
            if textual:
                lengths = arrow.to_numpy(pc.binary_length(end))
                bad |= (lengths == 0) | (lengths > MAX_ID)
        rejects.add(RowOf(name), lines[bad], lambda _: "an id is missing, or longer than 64 KiB")
        if direction := self.direction:
            kinds = pc.utf8_lower(pc.fill_null(arrow.as_text(columns[-1]), direction))
            other = np.flatnonzero(~arrow.search(kinds, f"^({direction})?$"))
            Rejects().add(RowOf(name), lines[other], lambda _: mixed_directions(direction))
        weight = None
        if self.weighted:
            try:
                weights = columns[2].cast(pa.float64(), safe=False)
            except pa.ArrowException as error:
                raise InputError(f"{name}: weights must be numbers ({error}); --weights none ignores them") from None
            weight = arrow.to_numpy(weights)
            if weights.null_count:
                weight[arrow.to_numpy(weights.is_null())] = np.nan
            rows = np.flatnonzero(~usable_weights(weight) & ~bad)
            rejects.add(RowOf(name), lines[rows], lambda i: weight_fault(weights[rows[i]].as_py()))
            bad[rows] = True
        if bad.any():
            ends = [arrow.take(end, np.flatnonzero(~bad)) for end in ends]
            weight = None if weight is None else weight[~bad]
        if not textual:
            return Batch(arrow.to_numpy(ends[0]), arrow.to_numpy(ends[1]), weight, origin=(RowOf(name), lines[~bad]))
        codes, dictionary = arrow.encode(pa.concat_arrays(ends))
        return Batch(
            codes[: len(ends[0])], codes[len(ends[0]) :], weight, dictionary, origin=(RowOf(name), lines[~bad])
        )


def choose_columns(name: str, head: pa.Table, options: ReadOptions) -> tuple[list[int], EdgeRows, Source]:
    """Decide which columns to read."""
    reading = decide([Sample.of(name, head)], partial(edge_readings, options=options))
    columns, direction = list(reading.columns.values()), direction_column(reading.sample, options)
    kinds = [value_type(head.schema.types[i]) for i in columns[:2]]
    integers = all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in kinds)
    rows = EdgeRows("weight" in reading.columns, direction and direction[1], conditions(reading.sample, options.where))
    source = Source(name, [], rows.weighted, rows.direction != "undirected", integers, notes=[describe(reading)])
    source.filtered, columns = True, columns + [each.column for each in rows.where]
    return columns + ([direction[0]] if direction else []), rows, source


def _row_bytes(kinds: list[pa.DataType]) -> int:
    return 16 if all(pa.types.is_primitive(kind) for kind in kinds) else 128


@dataclass(frozen=True)
class TableSlice:
    """Rows of a table in memory, reduced to the wanted columns."""

    table: pa.Table
    rows: EdgeRows
    first: int
    name: str

    def batches(self, size: int, rejects: Rejects) -> Iterator[Batch]:
        """Yield the edges."""
        step = size // _row_bytes(self.table.schema.types)
        for start in range(0, len(self.table), step):
            yield self.rows.batch(self.table.slice(start, step), self.name, self.first + start, rejects)

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled slice would carry the whole table's buffers.
        return TableSlice, (self.table.take(np.arange(len(self.table))), self.rows, self.first, self.name)


def table_source(frame: Frame, options: ReadOptions, name: str = "the table") -> Source:
    """Read a table in memory."""
    columns, rows, source = choose_columns(name, frame.table, options)
    ends = [frame.ids(i, name, source.originals) for i in columns[:2]]
    source.originals.dtype, source.integers = None, all(end.type == pa.int64() for end in ends)
    for end in ends if not source.integers else ():  # integers in one column, beside text in the other
        source.originals.values.update({str(i): i for i in end.unique().to_pylist() if isinstance(i, int)})
    table = pa.table([*ends, *(frame.table[i] for i in columns[2:])], list(map(str, range(len(columns)))))
    source.pieces += [
        TableSlice(table.slice(at, PIECE_ROWS), rows, at, name) for at in range(0, len(table), PIECE_ROWS)
    ]
    return source


@dataclass(frozen=True)
class RowGroups:
    """Consecutive row groups of a Parquet file."""

    file: ParquetFile
    columns: list[str]
    rows: EdgeRows
    groups: list[int]
    row_bytes: int

    def batches(self, size: int, rejects: Rejects) -> Iterator[Batch]:
        """Yield the edges."""
        first = sum(self.file.group_rows[: self.groups[0]])
        for table in self.file.tables(size // self.row_bytes, self.columns, self.groups):
            yield self.rows.batch(table, str(self.file.file), first, rejects)
            first += len(table)


def parquet_source(files: list[Location], options: ReadOptions) -> Source:
    """Read Parquet files. The first decides the columns of all."""
    opened = open_parquet(files)
    head = first_rows(opened)
    columns, rows, source = choose_columns(str(files[0]), head, options)
    names, row_bytes = [head.column_names[i] for i in columns], _row_bytes([head.schema.types[i] for i in columns])
    for file in opened:
        pieces = arrow.offsets_of(np.array(file.group_rows, int))[:-1] // PIECE_ROWS
        for piece in np.unique(pieces):
            source.pieces.append(RowGroups(file, names, rows, np.flatnonzero(pieces == piece).tolist(), row_bytes))
    return source
