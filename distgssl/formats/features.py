"""Feature vectors, a bounded number of rows at a time."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.formats import arrow
from distgssl.formats.delimited import TextRange
from distgssl.formats.feature_columns import feature_readings
from distgssl.formats.frames import Frame, has_own_index
from distgssl.formats.head import read_head
from distgssl.formats.headings import INTEGER
from distgssl.formats.ids import Originals, library
from distgssl.formats.layout import Layout, layouts
from distgssl.formats.options import Dialect, FeatureOptions
from distgssl.formats.parquet import open_parquet
from distgssl.formats.readings import Reading, decide, decimal_mark
from distgssl.formats.sample import Sample
from distgssl.formats.source import Rejects
from distgssl.formats.streams import reading, suffix

TOTAL = r"(?i)(grand )?(totals?|sum):?"
Block = tuple[Any, pa.Array | None]
"""A dense or CSR matrix, and perhaps a name for each of its rows."""


@dataclass
class FeatureReader:
    """How to read features, and what was found out meanwhile."""

    options: FeatureOptions
    dialect: Dialect
    size: int
    """Bytes in a block."""
    notes: list[str]
    named: bool = False
    """Unless a heading says otherwise, the first column names the rows."""
    originals: Originals = field(default_factory=Originals)
    headings: list[str] = field(default_factory=list)

    def decide(self, samples: Sequence[Sample], first_is_id: bool = False) -> tuple[Reading, list[int], list[int]]:
        """Return the reading, with its column of names, if it has one, and its columns of features."""
        found = decide(samples, partial(feature_readings, options=self.options, first_is_id=first_is_id or self.named))
        ids, columns = [found.columns["name"]] if "name" in found.columns else [], list(found.columns.values())
        named = f"names in {found.sample.title(ids[0])}" if ids else "rows are numbered from 0"
        self.notes.append(f"read {len(columns) - len(ids)} features; {named}")
        self.headings = [str(found.sample.choice(i)) for i in columns[len(ids) :] if found.sample.names]
        return found, ids, columns[len(ids) :]


def _matrix_blocks(matrix: Any, name: str, size: int) -> Iterator[Block]:
    from scipy import sparse

    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or not matrix.shape[1]:
        raise InputError(
            f"{name}: expected a matrix of real numbers with a row for each point, not {matrix.dtype} {matrix.shape}"
        )
    matrix = sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix
    step = max(
        1,
        size // (12 * (matrix.nnz // max(1, matrix.shape[0]) + 1) if sparse.issparse(matrix) else 8 * matrix.shape[1]),
    )
    for start in range(0, matrix.shape[0], step):
        yield matrix[start : start + step], None


def _table_blocks(frames: Iterable[Frame], name: str, reader: FeatureReader) -> Iterator[Block]:
    chosen = None
    for frame in frames:
        if len(table := frame.table):
            chosen = chosen or reader.decide([Sample.of(name, table)])[1:]
            ids = frame.ids(chosen[0][0], name, reader.originals) if chosen[0] else None
            if ids is not None and ids.null_count:
                raise InputError(f"{name}: some rows have no name")
            try:  # a column may hold a whole vector in each row
                values = [table[i].to_numpy() for i in chosen[1]]
                matrix = np.column_stack(
                    [np.stack(v) if pa.types.is_nested(table[i].type) else v for i, v in zip(chosen[1], values)]
                ).astype(np.float64)
            except (TypeError, ValueError) as error:
                raise InputError(f"{name}: every row needs the same number of numeric features ({error})") from None
            yield matrix, ids


def _layouts(file: Location, dialect: Dialect) -> tuple[list[Layout], bool]:
    """Lay a file out. Also says whether it is word2vec's, whose first line counts its rows and their features."""
    head = read_head(file, dialect.encoding)
    counts, *rows = [line.text.split() for line in head.lines[:3]] or [[]]
    counted = len(counts) == 2 and all(map(INTEGER.fullmatch, counts)) and dialect.header is not False
    counted = counted and bool(rows) and all(len(row) == int(counts[1]) + 1 > 2 for row in rows)
    return layouts(head, replace(dialect, header=True, delimiter=" ") if counted else dialect, {}), counted


def _text_blocks(files: list[Location], reader: FeatureReader) -> Iterator[Block]:
    first = None
    for file in files:
        found, counted = _layouts(file, reader.dialect)
        layout = found[0]
        if not layout.rows:
            continue
        if first is None:
            chosen, wanted, columns = reader.decide(found, counted)
            assert isinstance(chosen.sample, Layout)
            first = layout = chosen.sample
        if layout.names and layout.names != first.names:
            raise InputError(f"{file}: its header differs from the first file's")
        if max(columns) >= layout.count:
            raise InputError(f"{file}: it has fewer columns than the first file")
        decimal, sums = decimal_mark(layout, columns), np.zeros(len(columns))
        for rows in TextRange.of(file, layout, wanted + columns, len(wanted)).rows(reader.size // 4, Rejects()):
            names = None
            if wanted:
                codes, distinct = rows.encode(1, Rejects())
                names = arrow.take(distinct, codes[0])
            matrix = np.column_stack([rows.numbers(j + len(wanted), decimal) for j in range(len(columns))])
            bad = ~np.isfinite(matrix)
            rows.reject(
                bad.any(axis=1),
                Rejects(),
                lambda i: f"the feature {rows.show(int(bad[i].argmax()) + len(wanted), i)} is not a finite number",
            )
            if names is not None and len(matrix):
                sums = sums + matrix.sum(axis=0)
                if re.fullmatch(TOTAL, names[-1].as_py()) and np.allclose(2 * matrix[-1], sums, rtol=1e-2):
                    raise InputError(f"{rows.place(rows.lines[-1])}: this row holds the totals, not a point; remove it")
            yield matrix, names


def _npy_blocks(file: Location, size: int) -> Iterator[Block]:
    with file.open() as stream:
        old = np.lib.format.read_magic(stream) == (1, 0)
        shape, by_column, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(
            stream
        )
        if len(shape) != 2 or dtype.kind not in "biuf" or not shape[1]:
            raise ValueError(f"expected a matrix of real numbers with a row for each point, not {dtype} {shape}")
        if shape[0] * shape[1] * dtype.itemsize > file.size():
            raise ValueError(f"its header declares the shape {shape}, more than the file holds")
        begin, step = stream.tell(), max(1, size // (8 * shape[1]))
        for start in range(0, shape[0], step):
            rows = min(step, shape[0] - start)
            runs = (
                [(j * shape[0] + start, rows) for j in range(shape[1])]
                if by_column
                else [(start * shape[1], rows * shape[1])]
            )
            data = bytearray()
            for offset, count in runs:
                stream.seek(begin + offset * dtype.itemsize)
                data += stream.read(count * dtype.itemsize)
            yield np.frombuffer(data, dtype).reshape((rows, shape[1]), order="F" if by_column else "C"), None


def file_blocks(files: list[Location], reader: FeatureReader) -> Iterator[Block]:
    """Read ``.npy``, ``.npz`` (sparse, or with a matrix named X), Parquet or delimited text. Nothing is unpickled."""
    from scipy.sparse import load_npz

    kind = suffix(files[0])
    if kind == ".parquet":
        opened = open_parquet(files)
        for other in (each for each in opened if each.names != opened[0].names):
            raise InputError(f"{other.file}: its columns differ from the first file's")
        steps = [max(1, reader.size * sum(each.group_rows) // (16 * each.file.size())) for each in opened]
        tables = (table for each, step in zip(opened, steps) for table in each.tables(min(step, 1 << 16)))
        yield from _table_blocks(map(Frame, tables), str(files[0]), reader)
        return
    if kind not in (".npy", ".npz"):
        yield from _text_blocks(files, reader)
        return
    for file in files:
        try:
            with reading(file.__str__), file.open() as stream:
                if kind == ".npy":
                    yield from _npy_blocks(file, reader.size)
                else:
                    arrays = np.load(stream, allow_pickle=False)
                    if "indices" in arrays or "row" in arrays:
                        stream.seek(0)
                        matrix = load_npz(stream).tocsr()
                        matrix.check_format()
                    else:
                        matrix = arrays[arrays.files[0] if len(arrays.files) == 1 else "X"]
                    yield from _matrix_blocks(matrix, str(file), reader.size)
        except (ValueError, KeyError) as error:
            raise error if isinstance(error, InputError) else InputError(f"{file}: {error}") from None


def object_blocks(features: Any, reader: FeatureReader) -> Iterator[Block]:
    """Read a NumPy, SciPy or Dask matrix, or a pandas, Polars, Arrow or Dask table."""
    name, origin = "the features", library(features)
    features = features.to_frame() if "pandas" in origin and features.ndim == 1 else features
    if "dask" in origin and hasattr(features, "npartitions") and hasattr(features, "columns"):
        yield from _table_blocks((Frame.of(part.compute()) for part in features.partitions), name, reader)
    elif "dask" in origin and features.ndim == 2:
        for block in features.rechunk({1: -1}).to_delayed().ravel():
            yield from _matrix_blocks(block.compute(), name, reader.size)
    elif hasattr(features, "columns"):
        frame = Frame.of(features, has_own_index(features))
        if has_own_index(features) and reader.options.id_column is None and "id" not in features:
            reader.options = replace(reader.options, id_column=frame.table.column_names[0])
        step = max(1, reader.size * len(frame.table) // (2 * frame.table.nbytes + 1))
        slices = (replace(frame, table=frame.table.slice(at, step)) for at in range(0, len(frame.table), step))
        yield from _table_blocks(slices, name, reader)
    else:
        yield from _matrix_blocks(features if "scipy" in origin else np.asarray(features), name, reader.size)
