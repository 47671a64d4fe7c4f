"""Making, opening, describing and checking stores."""

from collections.abc import Mapping
from typing import Any

from distgssl.api.graph import Graph
from distgssl.api.public import public
from distgssl.api.run import Run, running
from distgssl.base.errors import StoreError
from distgssl.base.location import PathLike
from distgssl.base.options import Whole
from distgssl.base.types import Report
from distgssl.store.generations import numbers, read_generation
from distgssl.store.snapshot import Snapshot
from distgssl.store.verify import find_damage


@public
def ingest(run: Run, edges: Any, store: PathLike | None = None) -> Graph:
    """Store a graph as sparse blocks in Zarr.

    Parameters
    ----------
    edges : path, list of paths, matrix, graph or table
        Files, folders or globs in any supported format (``"-"`` is standard input); a SciPy or NumPy adjacency
        matrix; a NetworkX or igraph graph; a pandas, Polars, Arrow or Dask table; or a list of pairs.
    store : path or URL, optional
        Where to write. Without it the store is temporary, and lasts as long as the graph.

    Returns
    -------
    Graph

    Examples
    --------
    >>> ingest([("a", "b"), ("b", "c")])
    <distgssl.Graph: 3 nodes, 2 edges, directed, unweighted; temporary>
    """
    graph = run.ingest(lambda spool: run.source(edges, spool), store, run.option("overwrite"))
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
    with running("open_graph", {"storage_options": storage_options}) as run:
        location = run.store(store)
        return Graph(
            Snapshot(
                location,
                read_generation(location, None if generation is None else Whole().check("generation", generation)),
            )
        )


@public
def info(run: Run, graph: Any) -> Report:
    """Count a graph's nodes, edges, dangling nodes, self-loops and duplicates, and give its sizes.

    Parameters
    ----------
    graph : Graph, store or anything that `ingest` takes

    Returns
    -------
    dict
    """
    graph = run.graph(graph)
    store = graph.snapshot.location
    return run.publish({**graph.info(), "bytes_on_disk": store.size(), "notes": run.summary[:-1]})


@public
def verify(run: Run, store: Graph | PathLike) -> Report:
    """Read every array of every generation, and check it against its manifest.

    Parameters
    ----------
    store : Graph, path or URL

    Returns
    -------
    dict
        A report, if nothing is damaged.

    Raises
    ------
    StoreError
        Naming each damaged piece.
    """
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
        return verify(store, **run.options)
    if damage:
        more = [f"and {len(damage) - 20} more"] if len(damage) > 20 else []
        raise StoreError("\n".join([f"{location} is damaged:", *damage[:20], *more]))
    run.summary.append(f"{location} is whole: {len(seen):,} arrays in {len(kept)} generations")
    return run.publish(run.report(generations=kept, arrays=len(seen)))
