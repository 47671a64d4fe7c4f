"""A stored graph."""

import weakref
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from distgssl.base.workspace import Workspace
from distgssl.formats import arrow
from distgssl.formats.ids import Originals
from distgssl.runtime import process
from distgssl.store.snapshot import Snapshot
from distgssl.store.spill import group_by

MOST_CHUNKS = 128
"""Every chunk of rows draws on every other's links, so their number squared is that of the tasks."""


def _entries(group: range, snapshot: Snapshot) -> Any:
    """Return the entries of W that some partitions keep."""
    from scipy.sparse import coo_array

    found: list[Any] = [snapshot.edges(p) for p in group]
    kind = np.int32 if snapshot.nodes < 2**31 else np.int64
    rows, columns = (np.concatenate([edges[end] for edges in found], dtype=kind) for end in (0, 1))
    weights = np.concatenate([edges[2] for edges in found]) if snapshot.generation.weighted else np.ones(len(rows))
    if not snapshot.generation.directed:
        links = rows != columns
        rows, columns, weights = (
            np.append(a, b[links]) for a, b in ((rows, columns), (columns, rows), (weights, weights))
        )
    return coo_array((weights, (rows, columns)), shape=(snapshot.nodes,) * 2)


def _split(group: range, graph: "Graph", bounds: list[int]) -> list[Any]:
    """Divide them by ranges of rows. The task holds the graph, and so keeps a temporary store alive."""
    from scipy.sparse import coo_array

    w = _entries(group, graph.snapshot)
    order, cuts = group_by(np.searchsorted(bounds, w.row, "right") - 1, len(bounds) - 1)
    return [
        coo_array((w.data[own], (w.row[own] - start, w.col[own])), shape=(stop - start, graph.nodes))
        for own, start, stop in zip(np.split(order, cuts[1:-1]), bounds, bounds[1:])
    ]


def _merge(*parts: Any) -> Any:
    from scipy.sparse import csr_array

    weights, rows, columns = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("data", "row", "col")
    )
    return csr_array((weights, (rows, columns)), shape=parts[0].shape)


class Graph:
    """One generation of a store, from `ingest` or `open_graph`. Later updates do not change it.

    Attributes
    ----------
    nodes, edges : int
        `edges` counts the entries of W, so an undirected link counts twice.
    directed, weighted : bool
    generation : int
    group : str or None
        ``host`` or ``domain``, if the nodes are groups of pages.
    report : dict
        What the call that made it decided and counted.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        workspace: Workspace | None = None,
        reverse_hosts: bool = False,
        originals: Originals | None = None,
        order: pa.Array | None = None,
    ) -> None:
        self.originals, self.order = originals or Originals(), order
        stored = snapshot.generation
        self.snapshot, self._workspace = snapshot, workspace
        self.reverse_hosts = (reverse_hosts or stored.reverse_hosts) and stored.ids == "text"
        self.nodes, self.edges, self.generation = snapshot.nodes, stored.edges, stored.number
        self.directed, self.weighted = stored.directed, stored.weighted
        self.group = stored.group
        self.report: dict[str, Any] = {}
        if workspace:
            weakref.finalize(workspace, process.forget, stored.fingerprint)

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph, (self.snapshot, None, self.reverse_hosts)

    def __repr__(self) -> str:
        kind = f"{'directed' if self.directed else 'undirected'}, {'weighted' if self.weighted else 'unweighted'}"
        where = "temporary" if self._workspace else f"{self.snapshot.location}, generation {self.generation}"
        return f"<distgssl.Graph: {self.nodes:,} nodes, {self.edges:,} edges, {kind}; {where}>"

    def as_stored(self, names: pa.Array) -> pa.Array:
        """Spell users' names as the store does, or the other way round."""
        return arrow.reverse_hosts(arrow.as_text(names)) if self.reverse_hosts else names

    def info(self) -> dict[str, Any]:
        """Return the counts and sizes that `distgssl info` prints."""
        stored, parts = self.snapshot.generation, self.snapshot.partitions
        sizes = [
            array.length * (8 if name == "link" else np.dtype(array.dtype).itemsize)
            for part in parts
            for name, array in part.arrays.items()
        ]
        loops = sum(part.self_loops for part in parts)
        return {
            "nodes": self.nodes,
            "edges": self.edges,
            **({} if self.directed else {"undirected_links": (self.edges + loops) // 2}),
            "dangling": sum(part.dangling for part in parts),
            "self_loops": loops,
            "duplicates": stored.duplicates,
            "zero_weights": stored.zero_weights,
            "bad_rows": stored.bad_rows,
            "directed": self.directed,
            "weighted": self.weighted,
            "ids": stored.ids,
            **({"group": self.group} if self.group else {}),
            "partitions": len(parts),
            "share_in_blocks": round(stored.in_block, 4),
            "bytes_in_memory": sum(sizes),
            "generation": self.generation,
            "format_version": stored.format_version,
        }

    def node_ids(self) -> Any:
        """Return the ids as a `pandas.Index`, in the order of the matrix's rows and of every result."""
        import pandas as pd

        names = self._names()
        values = self.originals.to_pandas(names) if self.originals else names.to_pandas()
        return pd.Index(values, name="node", tupleize_cols=False)

    def _names(self) -> pa.ChunkedArray:
        return pa.chunked_array([self.as_stored(self.snapshot.names(p)) for p in range(len(self.snapshot.partitions))])

    def aligned(self, length: int) -> pa.Array | None:
        """Return the nodes that the entries of an array stand for, if it has one for each. For the package's own use.

        The order is that of the object that the graph was made from, or else the store's. Where the ids are numbers
        from 0, of which some have no links, entry i is node i.
        """
        if length == self.nodes:
            return self._names().combine_chunks() if self.order is None else self.order
        ranges = [bound for part in self.snapshot.partitions for bound in (part.least, part.greatest)]
        numbered = all(isinstance(bound, int) and 0 <= bound < length for bound in ranges)
        return arrow.from_numpy(np.arange(length)) if numbered and self.order is None else None

    def to_dask(self) -> Any:
        """Return the adjacency matrix W as a Dask array whose chunks are SciPy sparse arrays of whole rows."""
        import dask
        import dask.array as da
        from scipy.sparse import csr_array

        partitions = range(len(self.snapshot.partitions))
        step = -(-len(partitions) // MOST_CHUNKS)
        groups = [partitions[start : start + step] for start in partitions[::step]]
        bounds = sorted({*self.snapshot.bounds[[group.start for group in groups]].tolist(), self.nodes})
        pieces = [dask.delayed(partial(_split, group, self, bounds), pure=False)() for group in groups]
        chunks = [
            da.from_delayed(
                dask.delayed(_merge)(*(each[j] for each in pieces)),
                (rows, self.nodes),
                np.float64,
                meta=csr_array((0, 0)),
            )
            for j, rows in enumerate(np.diff(bounds).tolist())
        ]
        return da.concatenate(chunks)

    def to_scipy(self) -> Any:
        """Return W as one `scipy.sparse.csr_array`."""
        return _entries(range(len(self.snapshot.partitions)), self.snapshot).tocsr()
