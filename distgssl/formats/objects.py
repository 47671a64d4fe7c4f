"""Graphs that are Python objects: matrices, NetworkX and igraph graphs, tables and lists of pairs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.formats import arrow
from distgssl.formats.files import expand
from distgssl.formats.source import Batch, ReadOptions, Rejects, Source, declare_nodes, usable_weights, weight_fault
from distgssl.formats.tables import PIECE_ROWS, parquet_source, table_source


def library(value: object) -> set[str]:
    """Name the packages that an object's class and its bases come from, without importing any."""
    return {kind.__module__.split(".")[0] for kind in type(value).__mro__}


def id_array(values: Sequence[Any]) -> pa.Array:
    """Return Python ids as int64 if all are such integers, and otherwise as text."""
    if all(isinstance(value, Integral) and -(2**63) <= int(value) < 2**63 for value in values):
        return arrow.from_numpy(np.array(values, np.int64))
    return arrow.from_list("" if value is None or value != value else str(value) for value in values)


@dataclass(frozen=True)
class Ready:
    """A batch that needs no reading."""

    batch: Batch

    def batches(self, size: int, rejects: Rejects) -> Iterator[Batch]:
        """Yield it."""
        yield self.batch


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
            values = self.values[span].astype(np.float64)
            batch = Batch(rows, self.columns[span] + np.int64(self.first), values if self.weighted else None)
            for i in np.flatnonzero(~usable_weights(values))[:1] if self.weighted else ():
                column = self.columns[start + i] + self.first
                raise InputError(f"{self.name}, row {rows[i]}, column {column}: {weight_fault(values[i])}")
            yield batch if values.all() else batch.where(values != 0)


def matrix_source(matrix: Any, options: ReadOptions, name: str = "the matrix", first: int = 0) -> Source:
    """Read an adjacency matrix, dense or sparse, whose rows are the nodes `first`, `first` + 1, …."""
    from scipy import sparse

    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(
            f"{name} has shape {matrix.shape}, and an adjacency matrix is square; "
            "pass a list of edges as a table or a list of pairs"
        )
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {matrix.dtype} values, and weights must be real numbers")
    nodes = declare_nodes(name, first, matrix.shape[0], matrix.size)
    matrix = sparse.csr_array(matrix if sparse.issparse(matrix) else matrix.astype(np.float64, copy=False))
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    if options.undirected:
        matrix = sparse.triu(matrix.maximum(matrix.T) if (matrix.data >= 0).all() else matrix + matrix.T, format="csr")
    weighted = options.weights != "none" and not (matrix.data == 1).all()
    source = Source(name, [nodes], weighted, integers=True)
    cuts = np.unique([0, *np.searchsorted(matrix.indptr, range(0, matrix.nnz, PIECE_ROWS)), matrix.shape[0]])
    for start, stop in zip(cuts[:-1].tolist(), cuts[1:].tolist()):
        offsets = matrix.indptr[start : stop + 1].astype(np.int64)
        span = slice(offsets[0], offsets[-1])
        source.pieces.append(MatrixRows(name, start, offsets, matrix.indices[span], matrix.data[span], weighted, first))
    return source


def _graph_source(nodes: list[Any], pairs: Any, weights: list[Any], directed: bool, options: ReadOptions) -> Source:
    """Read a graph whose edges are pairs of positions in `nodes`. Weights that are None count as one."""
    ids = id_array(nodes)
    if len(ids.unique()) < len(ids) or (ids.type != pa.int64() and arrow.search(ids, "^$").any()):
        raise InputError("the graph's nodes must have distinct, non-empty names when written as text")
    ends = np.array(pairs, np.int64).reshape(-1, 2)
    columns = {"source": arrow.take(ids, ends[:, 0]), "target": arrow.take(ids, ends[:, 1])}
    if options.weights != "none" and any(weight is not None for weight in weights):
        try:
            columns["weight"] = arrow.from_numpy(np.array([1 if w is None else w for w in weights], np.float64))
        except (TypeError, ValueError) as error:
            raise InputError(f"the graph's weights must be numbers ({error})") from None
    elif options.weights not in (None, "none") and len(ends):
        raise InputError(f"no edge of the graph has the attribute {options.weights!r}")
    source = table_source(pa.table(columns), ReadOptions())
    declared = Batch(arrow.to_numpy(ids)) if source.integers else Batch(np.arange(len(ids)), dictionary=ids)
    return replace(source, pieces=[*source.pieces, Ready(declared)], directed=directed, notes=[])


def to_table(table: Any) -> pa.Table:
    """Convert a pandas, Polars or Arrow table. A pandas column of mixed objects becomes text."""
    if "pandas" not in library(table):
        return pa.table(table)
    columns = {}
    for name, column in table.items():
        try:
            columns[str(name)] = pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError):
            columns[str(name)] = id_array(column.tolist())
    return pa.table(columns)


def object_source(graph: Any, options: ReadOptions, spool: Location) -> Source:
    """Read any supported object. A Dask table is first written under `spool`, by its own scheduler."""
    origin = library(graph)
    attribute = options.weights or "weight"
    if "networkx" in origin:
        position = {node: i for i, node in enumerate(graph)}
        edges = list(graph.edges(data=attribute))
        pairs = [(position[u], position[v]) for u, v, _ in edges]
        return _graph_source(list(position), pairs, [edge[2] for edge in edges], graph.is_directed(), options)
    if "igraph" in origin:
        nodes = graph.vs["name"] if "name" in graph.vs.attributes() else list(range(graph.vcount()))
        weights = graph.es[attribute] if attribute in graph.es.attributes() else []
        return _graph_source(nodes, graph.get_edgelist(), weights, graph.is_directed(), options)
    if origin & {"scipy", "numpy"}:
        return matrix_source(graph, options)
    if "dask" in origin and hasattr(graph, "to_parquet"):
        folder = spool / "table"
        graph.rename(columns=str).to_parquet(folder.url, write_index=False, storage_options=folder.options)
        return parquet_source(expand(folder), options)
    if "polars" in origin and hasattr(graph, "collect"):
        graph = graph.collect()
    if origin & {"pandas", "polars", "pyarrow"} and hasattr(graph, "columns"):
        return table_source(to_table(graph), options)
    if isinstance(graph, list | tuple) and all(isinstance(edge, list | tuple) for edge in graph):
        if {len(edge) for edge in graph} not in ({2}, {3}):
            raise InputError("a list of edges must hold (source, target) pairs or (source, target, weight) triples")
        columns = list(zip(*graph))
        arrays = [id_array(columns[0]), id_array(columns[1]), *(arrow.from_list(map(str, c)) for c in columns[2:])]
        return table_source(pa.table(arrays, ["source", "target", "weight"][: len(arrays)]), options)
    raise InputError(
        f"cannot read a graph from {type(graph).__name__}; pass paths, a SciPy or NumPy matrix, a NetworkX or "
        "igraph graph, a pandas, Polars, Arrow or Dask table, or a list of pairs"
    )
