"""Adjacency matrices: SciPy's and NumPy's, data frames with a row and a column for each node, and text."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.formats import arrow
from distgssl.formats.delimited import TextRange
from distgssl.formats.graphs import listed_source
from distgssl.formats.head import read_head
from distgssl.formats.headings import NUMBER
from distgssl.formats.layout import layouts
from distgssl.formats.options import ReadOptions
from distgssl.formats.readings import decimal_mark
from distgssl.formats.source import Batch, NodeRange, Rejects, Source, declare_nodes, usable_weights, weight_fault
from distgssl.formats.tables import PIECE_ROWS

MAX_DENSE = 4096
"""The most rows of a dense matrix in a file."""


@dataclass(frozen=True)
class MatrixRows:
    """Consecutive rows of a CSR matrix."""

    name: str
    row: int
    offsets: Any
    columns: Any
    values: Any
    weighted: bool
    first: int

    def batches(self, size: int, rejects: Rejects) -> Iterator[Batch]:
        """Yield the entries that are not zero."""
        for start in range(0, len(self.columns), size // 16):
            span = slice(start, start + size // 16)
            counts = np.diff(np.clip(self.offsets - self.offsets[0], span.start, span.stop))
            rows = np.repeat(np.arange(len(counts)) + (self.row + self.first), counts)
            values = self.values[span].astype(np.float64) if self.weighted else self.values[span]
            batch = Batch(rows, self.columns[span] + np.int64(self.first), values if self.weighted else None)
            for i in np.flatnonzero(~usable_weights(values))[:1] if self.weighted else ():
                column = self.columns[start + i] + self.first
                raise InputError(f"{self.name}, row {rows[i]}, column {column}: {weight_fault(values[i])}")
            yield batch if values.all() else batch.where(values != 0)


def matrix_source(matrix: Any, options: ReadOptions, name: str = "the matrix", first: int = 0) -> Source:
    """Read an adjacency matrix, dense or sparse, whose rows are the nodes `first`, `first` + 1, …."""
    from scipy import sparse

    if matrix.ndim != 2 or (matrix.shape[0] != matrix.shape[1] and not options.bipartite):
        raise InputError(
            f"{name} has shape {matrix.shape}, and an adjacency matrix is square; if its rows and columns are "
            "different kinds of node, pass --bipartite"
        )
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {matrix.dtype} values, and weights must be real numbers")
    nodes = declare_nodes(name, first, matrix.shape[0], matrix.size)
    matrix = sparse.csr_array(matrix if sparse.issparse(matrix) else matrix.astype(np.float64, copy=False))
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    if options.undirected and not options.bipartite:
        matrix = sparse.triu(matrix.maximum(matrix.T) if (matrix.data >= 0).all() else matrix + matrix.T, format="csr")
    weighted = options.weights != "none" and not (matrix.data == 1).all()
    source = Source(name, [nodes], weighted, integers=True)
    if options.bipartite:
        source.pieces.append(NodeRange(first, first + matrix.shape[1], targets=True))
    cuts = np.unique([0, *np.searchsorted(matrix.indptr, range(0, matrix.nnz, PIECE_ROWS)), matrix.shape[0]])
    for start, stop in zip(cuts[:-1].tolist(), cuts[1:].tolist()):
        offsets = matrix.indptr[start : stop + 1].astype(np.int64)
        span = slice(offsets[0], offsets[-1])
        source.pieces.append(MatrixRows(name, start, offsets, matrix.indices[span], matrix.data[span], weighted, first))
    return source


def named_matrix_source(matrix: Any, rows: list[Any], columns: list[Any], options: ReadOptions, name: str) -> Source:
    """Read a dense matrix whose rows and columns have names, in any order."""
    if options.bipartite:
        nodes, places = (
            [*(f"left:{row}" for row in rows), *(f"right:{c}" for c in columns)],
            len(rows) + np.arange(len(columns)),
        )
    elif sorted(map(str, rows)) == sorted(map(str, columns)):
        position = {str(row): i for i, row in enumerate(rows)}
        nodes, places = rows, np.array([position[str(column)] for column in columns])
    else:
        raise InputError(f"{name}: its rows and columns name different nodes; if they are two kinds, pass --bipartite")
    if options.undirected and not options.bipartite:
        matrix = matrix[:, np.argsort(places)]
        matrix, places = np.triu(np.maximum(matrix, matrix.T)), np.sort(places)
    u, v = np.nonzero(matrix)
    weights = None if options.weights == "none" or (matrix[u, v] == 1).all() else matrix[u, v]
    source = listed_source(nodes, np.column_stack([u, places[v]]), weights, not options.bipartite, name)
    return replace(source, sides_apart=bool(options.bipartite))


def matrix_text_source(file: Location, options: ReadOptions) -> Source:
    """Read a matrix written as a table, perhaps with names above it and before it. Otherwise ids count from 0."""
    head = read_head(file, options.encoding)
    layout = layouts(head, replace(options.dialect, header=False), {})[0]
    top = layout.rows[0] if layout.rows else []
    headed = options.header or not all(map(NUMBER.fullmatch, top)) or len(top) < layout.count
    if options.header is not False and (headed or (len(layout.rows) == layout.count + 1 and not options.bipartite)):
        layout = replace(layout, header=layout.lines[0], lines=layout.lines[1:], rows=layout.rows[1:])
    headings = top if layout.header else []
    named = not layout.holds(0, NUMBER) or (bool(headings) and (not headings[0] or len(headings) < layout.count))
    named = named or (bool(headings) and headings[1:4] == layout.column(0)[:3])
    if layout.count > MAX_DENSE + 1:
        raise InputError(f"{file}: a dense matrix may have {MAX_DENSE} columns; save its entries as an edge list")
    names, blocks, columns = [], [np.empty((0, layout.count - named))], range(named, layout.count)
    decimal = decimal_mark(layout, list(columns))
    for rows in TextRange.of(file, replace(layout, header=None), list(range(layout.count))).rows(1 << 22, Rejects()):
        if named:
            codes, distinct = rows.encode(1, Rejects())
            names += arrow.take(distinct, codes[0]).to_pylist()
        blocks.append(np.column_stack([rows.numbers(j, decimal) for j in columns]))
        rows.reject(~usable_weights(blocks[-1]).all(axis=1), Rejects(), lambda _: weight_fault("in this row"))
    matrix = np.vstack(blocks)
    if not headings and not named:
        return replace(matrix_source(matrix, options, str(file)), integers=False)
    above = headings[-len(columns) :]
    return named_matrix_source(matrix, names or above, above or names, options, str(file))
