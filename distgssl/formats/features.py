"""Feature vectors, a bounded number of rows at a time."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.formats import arrow
from distgssl.formats.delimited import TextRange
from distgssl.formats.files import reading, suffix
from distgssl.formats.layout import NUMBER, decimal_mark, detect, find_column, is_known, parse_delimiter, read_head
from distgssl.formats.objects import library, to_table
from distgssl.formats.source import ReadOptions, Rejects
from distgssl.formats.tables import as_ids, value_type

ID_HEADING = re.compile(r"(?i:(.*[_ .-])?id|index|node|name|unnamed: 0|__index_level_0__)|.*[a-z](Id|ID)|")
"""The headings of a column of names. pandas leaves its index's empty, or makes one up."""
MEANT_AS_NUMBER = re.compile(rf"{NUMBER.pattern}|[-+]?\d{{1,3}}([\s']\d{{3}})+([.,]\d*)?", re.IGNORECASE)
"""Spaces between thousands are not read, but they must not turn a feature into the names."""
TOTAL = r"(?i)(grand )?(totals?|sum):?"
Block = tuple[Any, pa.Array | None]
"""A dense or CSR matrix, and perhaps a name for each of its rows."""


@dataclass(frozen=True)
class FeatureOptions:
    """How to read features."""

    text: ReadOptions
    id_column: str | int | None
    ignore: tuple[str | int, ...]
    size: int
    """Bytes in a block."""


def _choose(
    name: str, names: list[str], numeric: dict[int, bool], options: FeatureOptions, notes: list[str]
) -> tuple[int | None, list[int]]:
    """Return the column of names, if any, and those of features."""
    count = max(numeric, default=-1) + 1
    ignored = {find_column(name, names, count, "--ignore-column", each) for each in options.ignore}
    usable = [i for i in numeric if i not in ignored]
    ids = None if options.id_column is None else find_column(name, names, count, "--id-column", options.id_column)
    headed = [i for i in usable if names and ID_HEADING.fullmatch(names[i])]
    if ids is None:
        ids = next(iter(headed + [i for i in usable[:1] if not numeric[i]]), None)
    columns = [i for i in usable if i != ids]
    for i in columns:
        shown = names[i] if names else i + 1
        if not numeric[i] or (names and len(names[i]) > 1 and is_known("class", names[i])):
            what = "looks like the classes" if numeric[i] else "is not numeric"
            raise InputError(
                f"{name}: the column {shown!r} {what}; pass --ignore-column {shown}, or --id-column {shown} "
                "if it has the names"
            )
    if not columns:
        raise InputError(f"{name}: no columns of features found")
    named = "rows are numbered from 0" if ids is None else f"names in column {ids + 1}"
    notes.append(f"read {len(columns)} features; {named}")
    return ids, columns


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


def _table_blocks(tables: Iterable[pa.Table], name: str, options: FeatureOptions, notes: list[str]) -> Iterator[Block]:
    chosen = None
    for table in tables:
        if chosen is None:
            kinds = {i: value_type(field.type) for i, field in enumerate(table.schema)}
            numeric = {
                i: pa.types.is_nested(kind) or (pa.types.is_primitive(kind) and not pa.types.is_temporal(kind))
                for i, kind in kinds.items()
            }
            chosen = _choose(name, table.column_names, numeric, options, notes)
        if len(table):
            ids = None if chosen[0] is None else as_ids(table[chosen[0]].combine_chunks(), name)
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


def _text_blocks(files: list[Location], options: FeatureOptions, notes: list[str]) -> Iterator[Block]:
    chosen, text = None, options.text
    headings: list[str] = []
    for file in files:
        layout = detect(read_head(file, text.encoding), {}, parse_delimiter(text.delimiter), text.header)
        if not layout.first:
            continue
        top = [] if layout.header else layout.sample[0]
        counting = len(top) > 1 and top[-len(top) + (not top[0]) :] == [str(i) for i in range(len(top) - (not top[0]))]
        if text.header is None and counting and any("." in value for row in layout.sample[1:] for value in row):
            layout = detect(read_head(file, text.encoding), {}, layout.delimiter, True)  # pandas' own column names
        headings = headings or layout.names
        if layout.names and layout.names != headings:
            raise InputError(f"{file}: its header differs from the first file's")
        numeric = {i: layout.holds(i, MEANT_AS_NUMBER, 0.5) for i in range(layout.count) if layout.column(i)}
        ids, columns = chosen = chosen or _choose(str(file), layout.names, numeric, options, notes)
        decimal, wanted = decimal_mark(str(file), layout, columns, text.decimal), [] if ids is None else [ids]
        if max(columns) >= layout.count:
            raise InputError(f"{file}: it has fewer columns than the first file")
        sums = np.zeros(len(columns))
        for rows in TextRange.of(file, text.encoding, layout, wanted + columns, len(wanted)).rows(
            options.size // 4, Rejects()
        ):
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


def file_blocks(files: list[Location], options: FeatureOptions, notes: list[str]) -> Iterator[Block]:
    """Read ``.npy``, ``.npz`` (sparse, or with a matrix named X), Parquet or delimited text. Nothing is unpickled."""
    import zipfile

    import pyarrow.parquet as pq
    from scipy.sparse import load_npz

    kind = suffix(files[0])
    if kind not in (".npy", ".npz", ".parquet"):
        yield from _text_blocks(files, options, notes)
        return
    headings: list[str] = []
    for file in files:
        try:
            with reading(file.__str__), file.open() as stream:
                if kind == ".npy":
                    yield from _npy_blocks(file, options.size)
                elif kind == ".parquet":
                    parquet = pq.ParquetFile(stream)
                    if (headings := headings or parquet.schema_arrow.names) != parquet.schema_arrow.names:
                        raise ValueError("its columns differ from the first file's")
                    step = max(1, options.size * parquet.metadata.num_rows // (16 * file.size()))
                    batches = (pa.Table.from_batches([batch]) for batch in parquet.iter_batches(min(step, 1 << 16)))
                    yield from _table_blocks(batches, str(file), options, notes if file is files[0] else [])
                else:
                    arrays = np.load(stream, allow_pickle=False)
                    if "indices" in arrays or "row" in arrays:
                        stream.seek(0)
                        matrix = load_npz(stream).tocsr()
                        matrix.check_format()
                    else:
                        matrix = arrays[arrays.files[0] if len(arrays.files) == 1 else "X"]
                    yield from _matrix_blocks(matrix, str(file), options.size)
        except (ValueError, KeyError, zipfile.BadZipFile) as error:
            raise error if isinstance(error, InputError) else InputError(f"{file}: {error}") from None


def object_blocks(features: Any, options: FeatureOptions, notes: list[str]) -> Iterator[Block]:
    """Read a NumPy, SciPy or Dask matrix, or a pandas, Polars, Arrow or Dask table."""
    name, origin = "the features", library(features)
    if "dask" in origin and hasattr(features, "npartitions") and hasattr(features, "columns"):
        yield from _table_blocks((to_table(part.compute()) for part in features.partitions), name, options, notes)
    elif "dask" in origin and features.ndim == 2:
        for block in features.rechunk({1: -1}).to_delayed().ravel():
            yield from _matrix_blocks(block.compute(), name, options.size)
    elif hasattr(features, "columns"):
        indexed = "pandas" in origin and not features.index.equals(type(features)(index=range(len(features))).index)
        table = to_table(features.rename_axis("id").reset_index() if indexed and "id" not in features else features)
        step = max(1, options.size * len(table) // (2 * table.nbytes + 1))
        yield from _table_blocks(
            (table.slice(start, step) for start in range(0, len(table), step)), name, options, notes
        )
    else:
        yield from _matrix_blocks(features if "scipy" in origin else np.asarray(features), name, options.size)
