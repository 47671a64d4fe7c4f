"""Choosing the reader for a graph that is a Python object."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.formats.dask_tables import dask_source
from distgssl.formats.frames import Frame
from distgssl.formats.graphs import graph_source
from distgssl.formats.ids import library
from distgssl.formats.matrices import matrix_source, named_matrix_source
from distgssl.formats.options import ReadOptions
from distgssl.formats.source import Source
from distgssl.formats.tables import table_source

HEADINGS = ["source", "target", "weight"]


def _columns_source(columns: list[Any], options: ReadOptions) -> Source:
    """Read sources, targets and perhaps weights."""
    if len({len(column) for column in columns}) > 1:
        raise InputError("the sources, targets and any weights must be equally many")
    if all(isinstance(column, np.ndarray) and column.dtype.kind in "iufU" for column in columns):
        return table_source(
            Frame(pa.table(list(map(np.ascontiguousarray, columns)), HEADINGS[: len(columns)])), options
        )
    frame = Frame.of_lists(dict(zip(HEADINGS, map(list, columns[:2]))))
    for weights in columns[2:]:
        frame.table = frame.table.append_column("weight", pa.array(map(str, weights), pa.string()))
    return table_source(frame, options)


def _array_source(array: Any, options: ReadOptions) -> Source:
    """Read an adjacency matrix, an edge in each row, or an ``edge_index`` with one in each column."""
    kind = options.format
    if kind is None and array.ndim == 2 and array.shape[0] != array.shape[1]:
        binary = array.dtype.kind in "biuf" and array.size > 4 and np.isin(array, (0, 1)).all()
        kind = "edges" if not binary and (array.shape[1] in (2, 3) or len(array) == 2) else None
    if kind != "edges":
        return matrix_source(array, options)
    by_column = len(array) == 2 and array.shape[1] != 2 and (array.shape[1] != 3 or array.dtype.kind != "f")
    if array.ndim != 2 or not (by_column or array.shape[1] in (2, 3)):
        raise InputError(f"an array of edges has the shape (E, 2), (E, 3) or (2, E), and not {array.shape}")
    return _columns_source(list(array if by_column else array.T), options)


def _frame_source(table: Any, options: ReadOptions) -> Source:
    """Read a table of edges or, if its rows and columns bear the same names, an adjacency matrix."""
    if "pandas" in library(table) and options.format != "edges":
        square = len(table) == table.shape[1] and set(table.index) == set(table.columns)
        counted = square and len(table) <= 3 and list(table.columns) == list(range(len(table)))
        if options.format == "matrix" or (square and not counted):
            try:
                matrix = table.to_numpy(np.float64, na_value=0)
            except (TypeError, ValueError) as error:
                raise InputError(f"an adjacency matrix must hold numbers ({error})") from None
            return named_matrix_source(matrix, table.index.tolist(), table.columns.tolist(), options, "the table")
    return table_source(Frame.of(table), options)


def _view_source(view: Any, options: ReadOptions) -> Source:
    """Read NetworkX's ``G.edges``, whose third items are keys or attributes, and which may have no direction."""
    kind = type(view).__name__
    rows = [(*edge[:2], edge[-1] if getattr(view, "_data", False) is not False else None) for edge in view]
    weights = [w.get(options.weights or "weight") if isinstance(w, Mapping) else w for _, _, w in rows]
    columns = [[row[0] for row in rows], [row[1] for row in rows]]
    if "Multi" in kind or any(weight is not None for weight in weights):
        columns.append([1 if weight is None else weight for weight in weights])
    source = _columns_source(columns, options if options.weights == "none" else replace(options, weights=None))
    return replace(source, directed=kind.startswith(("Out", "In")))


def _sequence_source(edges: Iterable[Any], options: ReadOptions) -> Source:
    """Read pairs or triples, or else a sequence of sources with one of targets."""
    items = list(edges)
    if not all(hasattr(item, "__len__") and not isinstance(item, str | bytes | Mapping) for item in items):
        raise InputError("a list of edges must hold (source, target) pairs or (source, target, weight) triples")
    lengths, arrays = {len(item) for item in items}, all(hasattr(item, "__array__") for item in items)
    rows = lengths in ({2}, {3})
    if len(items) in (2, 3) and (not rows or (isinstance(edges, tuple) and arrays)):
        return _columns_source([np.asarray(item) if arrays else item for item in items], options)
    if not rows:
        raise InputError("a list of edges must hold (source, target) pairs or (source, target, weight) triples")
    if isinstance(edges, tuple) and len(items) == 2 and all(isinstance(item, list) for item in items):
        raise InputError("are these two edges, or the sources and the targets? Pass list(edges), or list(zip(*edges))")
    return _columns_source(list(zip(*items)), options)


def object_source(graph: Any, options: ReadOptions, spool: Location) -> Source:
    """Read any supported object. Any files that this takes go under `spool`."""
    origin = library(graph)
    if origin & {"networkx", "igraph"} and hasattr(graph, "is_directed"):
        return graph_source(graph, options)
    if "networkx" in origin and "Edge" in type(graph).__name__:
        return _view_source(graph, options)
    if "scipy" in origin:
        return matrix_source(graph, options)
    if "dask" in origin and hasattr(graph, "to_parquet"):
        return dask_source(graph, options, spool)
    if origin & {"pandas", "polars", "pyarrow"} and hasattr(type(graph), "columns"):
        return _frame_source(graph, options)
    if hasattr(graph, "__array__") and np.ndim(graph) == 2:
        return _array_source(np.asarray(graph), options)
    if isinstance(graph, Iterable) and not isinstance(graph, Mapping | bytes):
        return _sequence_source(graph, options)
    raise InputError(
        f"cannot read a graph from {type(graph).__name__}; pass paths, a SciPy or NumPy matrix, a NetworkX or "
        "igraph graph, a pandas, Polars, Arrow or Dask table, or pairs"
    )
