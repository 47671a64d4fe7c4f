"""Typed tables of edges: Parquet files, and Arrow, pandas or Polars tables in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.formats import arrow
from distgssl.formats.files import reading
from distgssl.formats.layout import find_column, find_columns
from distgssl.formats.source import Batch, ReadOptions, Rejects, Source, usable_weights, weight_fault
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


def as_ids(column: pa.Array, name: str) -> pa.Array:
    """Return ids as int64 or strings. Integers past the signed range, and bytes, become strings."""
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    try:
        if pa.types.is_floating(column.type):  # what pandas makes of integers beside a missing value
            if (pc.max(pc.abs(column)).as_py() or 0) >= 2**53:
                raise InputError(f"{name}: ids this large lose digits as floats; store them as integers or text")
            return pc.if_else(pc.is_nan(column), None, column).cast(pa.int64())
        if pa.types.is_integer(column.type) and (column.type != pa.uint64() or (pc.max(column).as_py() or 0) < 2**63):
            return column.cast(pa.int64())
        return arrow.as_text(column)
    except pa.ArrowException as error:
        raise InputError(f"{name}: ids must be integers or text ({error})") from None


def table_batch(columns: list[pa.Array], name: str, first: int, rejects: Rejects) -> Batch:
    """Read source, target and perhaps weight columns whose first row is number `first`, counted from 0."""
    ends = [as_ids(column, name) for column in columns[:2]]
    textual = not all(pa.types.is_integer(end.type) for end in ends)
    bad = np.zeros(len(ends[0]), bool)
    if textual:
        ends = [arrow.as_text(end) for end in ends]
    for end in ends:
        if end.null_count:
            bad |= arrow.to_numpy(end.is_null())
        if textual:
            lengths = arrow.to_numpy(pc.binary_length(end))
            bad |= (lengths == 0) | (lengths > MAX_ID)
    rejects.add(RowOf(name), np.flatnonzero(bad) + first + 1, lambda _: "an id is missing, or longer than 64 KiB")
    weight = None
    if len(columns) == 3:
        try:
            weights = columns[2].cast(pa.float64(), safe=False)
        except pa.ArrowException as error:
            raise InputError(f"{name}: weights must be numbers ({error}); --weights none ignores them") from None
        weight = arrow.to_numpy(weights)
        if weights.null_count:
            weight[arrow.to_numpy(weights.is_null())] = np.nan
        rows = np.flatnonzero(~usable_weights(weight) & ~bad)
        rejects.add(RowOf(name), rows + first + 1, lambda i: weight_fault(weights[rows[i]].as_py()))
        bad[rows] = True
    if bad.any():
        ends = [arrow.take(end, np.flatnonzero(~bad)) for end in ends]
        weight = None if weight is None else weight[~bad]
    if not textual:
        return Batch(arrow.to_numpy(ends[0]), arrow.to_numpy(ends[1]), weight)
    codes, dictionary = arrow.encode(pa.concat_arrays(ends))
    return Batch(codes[: len(ends[0])], codes[len(ends[0]) :], weight, dictionary)


def choose_columns(name: str, schema: pa.Schema, options: ReadOptions) -> tuple[list[str], Source]:
    """Decide which columns hold the source, target and weight."""
    names = schema.names
    usable = [i for i, column in enumerate(names) if not column.startswith("__")]  # not a stored pandas index
    columns = find_columns(name, names, usable, {"source": options.source, "target": options.target})
    if options.weights != "none":
        weight = find_column(name, names, len(names), "weight", options.weights)
        if weight is None and names == ["0", "1", "2"]:  # a table without names is like a file without a header
            weight = 2
        columns += [] if weight is None else [weight]
    chosen = [names[i] for i in columns]
    kinds = [value_type(schema.types[i]) for i in columns[:2]]
    integers = all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in kinds)
    weights = f"weights in {chosen[2]!r}" if len(chosen) == 3 else "no weights"
    note = f"read edges from {chosen[0]!r} to {chosen[1]!r}, {weights}"
    return chosen, Source(name, [], len(chosen) == 3, integers=integers, notes=[note])


def _rows_per_batch(size: int, kinds: list[pa.DataType]) -> int:
    return size // (16 if all(pa.types.is_primitive(kind) for kind in kinds) else 128)


@dataclass(frozen=True)
class TableSlice:
    """Rows of a table in memory, reduced to the wanted columns."""

    table: pa.Table
    first: int

    def batches(self, size: int, rejects: Rejects) -> Iterator[Batch]:
        """Yield the edges."""
        step = _rows_per_batch(size, self.table.schema.types)
        for start in range(0, len(self.table), step):
            columns = [column.combine_chunks() for column in self.table.slice(start, step).columns]
            yield table_batch(columns, "the table", self.first + start, rejects)

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled slice would carry the whole table's buffers.
        return TableSlice, (self.table.take(np.arange(len(self.table))), self.first)


def table_source(table: pa.Table, options: ReadOptions) -> Source:
    """Read a table in memory."""
    columns, source = choose_columns("the table", table.schema, options)
    table = table.select(columns)
    source.pieces += [TableSlice(table.slice(start, PIECE_ROWS), start) for start in range(0, len(table), PIECE_ROWS)]
    return source


@dataclass(frozen=True)
class RowGroups:
    """Consecutive row groups of a Parquet file."""

    file: Location
    columns: list[str]
    groups: list[int]
    first: int

    def batches(self, size: int, rejects: Rejects) -> Iterator[Batch]:
        """Yield the edges."""
        import pyarrow.parquet as pq

        first = self.first
        with reading(lambda: RowOf(str(self.file))(first + 1)), self.file.open() as stream:
            file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
            step = _rows_per_batch(size, [file.schema_arrow.field(name).type for name in self.columns])
            for rows in file.iter_batches(step, self.groups, self.columns, use_threads=False):
                yield table_batch([rows[name] for name in self.columns], str(self.file), first, rejects)
                first += len(rows)


def parquet_source(files: list[Location], options: ReadOptions) -> Source:
    """Read Parquet files. The first decides the columns of all."""
    import pyarrow.parquet as pq

    source = None
    for file in files:
        with reading(file.__str__), file.open() as stream:
            parquet = pq.ParquetFile(stream)
        if source is None:
            columns, source = choose_columns(str(file), parquet.schema_arrow, options)
        if missing := set(columns) - set(parquet.schema_arrow.names):
            raise InputError(f"{file}: it lacks the column {missing.pop()!r} that the first file has")
        starts = arrow.offsets_of(
            np.array([parquet.metadata.row_group(i).num_rows for i in range(parquet.num_row_groups)], int)
        )
        for piece in np.unique(starts[:-1] // PIECE_ROWS):
            groups = np.flatnonzero(starts[:-1] // PIECE_ROWS == piece).tolist()
            source.pieces.append(RowGroups(file, columns, groups, int(starts[groups[0]])))
    assert source is not None
    return source
