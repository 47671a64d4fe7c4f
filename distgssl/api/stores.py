"""Making, opening, describing and checking stores."""

from collections.abc import Mapping
from typing import Any, Unpack

from distgssl.api.graph import Graph
from distgssl.api.options import InputOptions, RunOptions, count
from distgssl.api.run import running
from distgssl.base.errors import StoreError
from distgssl.base.location import PathLike
from distgssl.store.generations import numbers, read_generation
from distgssl.store.snapshot import Snapshot
from distgssl.store.verify import find_damage


def ingest(
    edges: Any, store: PathLike | None = None, *, overwrite: bool = False, **options: Unpack[InputOptions]
) -> Graph:
    """Store a graph as sparse blocks in Zarr.

    Parameters
    ----------
    edges : path, list of paths, matrix, graph or table
        Files, folders or globs in any supported format (``"-"`` is standard input); a SciPy or NumPy adjacency
        matrix; a NetworkX or igraph graph; a pandas, Polars, Arrow or Dask table; or a list of pairs.
    store : path or URL, optional
        Where to write. Without it the store is temporary, and lasts as long as the graph.
    overwrite : bool
        Replace an existing store.

    Other Parameters
    ----------------
    format : {"edges", "adjacency", "parquet", "mtx", "webgraph"}, optional
    delimiter : str, optional
    header : bool, optional
    source, target, weights : str or int, optional
        Columns, by name or by number from 1. ``weights="none"`` ignores weights.
    decimal : {".", ","}, optional
    encoding : str
        By default UTF-8.
    undirected : bool
        Each row is a link in both directions.
    skip_bad_rows : bool
        Count malformed rows and go on.
    vertices : path or list of paths, optional
        Files that list the nodes, perhaps with a name for each id.
    reverse_hosts : bool
        Names are written ``com.example``, and are to be shown and matched as ``example.com``.
    partitions : int, optional
    **options
        Also `report`, `quiet` and the keywords of `connect`.

    Returns
    -------
    Graph

    Examples
    --------
    >>> ingest([("a", "b"), ("b", "c")])
    <distgssl.Graph: 3 nodes, 2 edges, directed, unweighted; temporary>
    """
    with running("ingest", options, InputOptions) as run:
        graph = run.ingest(lambda spool: run.source(edges, spool), store, overwrite)
        run.describe(graph)
        graph.report = run.publish(run.report(graph))
        return graph


def open_graph(
    store: PathLike, generation: int | None = None, *, storage_options: Mapping[str, Any] | None = None
) -> Graph:
    """Open a store. Only its manifest is read.

    Parameters
    ----------
    store : path or URL
    generation : int, optional
        By default the latest.
    storage_options : mapping, optional

    Returns
    -------
    Graph
    """
    with running("open_graph", {"storage_options": storage_options}, RunOptions) as run:
        location = run.store(store)
        return Graph(
            Snapshot(
                location, read_generation(location, None if generation is None else count("generation", generation))
            )
        )


def info(graph: Any, **options: Unpack[InputOptions]) -> dict[str, Any]:
    """Count a graph's nodes, edges, dangling nodes, self-loops and duplicates, and give its sizes.

    Parameters
    ----------
    graph : Graph, store or anything that `ingest` takes
    **options
        As for `ingest`.

    Returns
    -------
    dict
    """
    with running("info", options, InputOptions) as run:
        graph = run.graph(graph)
        store = graph.snapshot.location
        return run.publish({**graph.info(), "bytes_on_disk": store.size(), "notes": run.summary[:-1]})


def verify(store: Graph | PathLike, **options: Unpack[RunOptions]) -> dict[str, Any]:
    """Read every array of every generation, and check it against its manifest.

    Parameters
    ----------
    store : Graph, path or URL
    **options
        `report`, `quiet` and the keywords of `connect`.

    Returns
    -------
    dict
        A report, if nothing is damaged.

    Raises
    ------
    StoreError
        Naming each damaged piece.
    """
    with running("verify", options, RunOptions) as run:
        location = run.store(store)
        damage: list[str] = []
        seen: set[str] = set()
        kept = numbers(location) or [read_generation(location).number]
        run.engine.check_visible(location / "generations")
        for number in kept:
            try:
                damage += find_damage(Snapshot(location, read_generation(location, number)), seen, run.engine.tasks())
            except StoreError as error:
                damage.append(str(error))
        if damage and not set(kept) <= set(numbers(location)):  # some were pruned meanwhile, which is no damage
            return verify(store, **options)
        if damage:
            more = [f"and {len(damage) - 20} more"] if len(damage) > 20 else []
            raise StoreError("\n".join([f"{location} is damaged:", *damage[:20], *more]))
        run.summary.append(f"{location} is whole: {len(seen):,} arrays in {len(kept)} generations")
        return run.publish(run.report(generations=kept, arrays=len(seen)))
