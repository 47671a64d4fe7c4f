"""Changing a store, and managing its generations."""

from dataclasses import replace
from typing import Any

from distgssl.api.graph import Graph
from distgssl.api.public import public
from distgssl.api.run import Run
from distgssl.base.errors import BusyError, InputError, OutageError
from distgssl.base.location import Location, PathLike
from distgssl.base.monitor import warn
from distgssl.base.options import Whole
from distgssl.store import compact as compaction
from distgssl.store import generations as history
from distgssl.store import prune as pruning
from distgssl.store.delta import read_delta
from distgssl.store.snapshot import Snapshot
from distgssl.store.update import add_stored_weights, apply_delta


def _latest(location: Location) -> Snapshot:
    return Snapshot(location, history.read_generation(location))


def _finish(run: Run, snapshot: Snapshot, store: Graph | PathLike) -> Graph:
    graph = Graph(snapshot, store._workspace if isinstance(store, Graph) else None)
    run.describe(graph)
    run.summary[-1] = f"generation {graph.generation}: {run.summary[-1]}"
    graph.report = run.publish(run.report(graph))
    return graph


def _compact(run: Run, base: Snapshot) -> Snapshot:
    with history.drafting(base.location, base.generation.number) as draft, run.engine.workspace(base.location) as work:
        generation = compaction.compact(base, draft, work.location, run.engine.tasks())
        return run.published(base.location, history.commit(draft, generation, "compact"))


def apply_steps(
    run: Run, base: Snapshot, steps: list[tuple[bool, Any]], journal: dict[str, Any] | None = None
) -> Snapshot:
    """Apply links to add (True) or remove, in order, as one generation, and compact the store if that is due."""
    engine, before = run.engine, base.generation
    engine.check_visible(base.location / "zarr.json")
    if run.reading.group not in (None, before.group):
        raise InputError(f"{base.location} is not grouped by {run.reading.group}; only a new ingest can change that")
    run.reading = replace(
        run.reading, group=before.group, undirected=run.reading.undirected or bool(before.group and not before.directed)
    )
    with engine.workspace(base.location) as work:
        sources = [
            (adding, run.source(edges, work.location / str(i), **({} if adding else {"weights": "none"})))
            for i, (adding, edges) in enumerate(steps)
        ]
        delta = read_delta(sources, before, run.reading.skip_bad_rows, engine.tasks())
    if before.group:
        delta = add_stored_weights(base, delta, engine.tasks())
    with history.drafting(base.location, before.number) as draft:
        generation = apply_delta(base, delta, draft, engine.tasks())
        generation.journal = before.journal if journal is None else journal
        after = run.published(base.location, history.commit(draft, generation, "update"))
    adding = int((delta.weight > 0).sum())
    run.summary += delta.notes
    run.summary.append(
        f"{adding:,} links to add or set and {len(delta.weight) - adding:,} to remove changed the edges by "
        f"{generation.edges - before.edges:+,} and the nodes by {generation.nodes - before.nodes:+,}"
    )
    if compaction.is_due(generation):
        try:
            after = _compact(run, after)
            run.summary.append("compacted the store")
        except (
            BusyError,
            InputError,
            OutageError,
            OSError,
        ) as error:  # the update itself is published, and must not look failed
            warn(f"the update is applied, but the store was not compacted: {error}")
    return after


@public
def update(run: Run, store: Graph | PathLike, add: Any = None, remove: Any = None) -> Graph:
    """Apply changed links as a new generation, which shares its unchanged data with the last.

    Removals come first. Removing an absent link does nothing. Adding a present link does nothing in an
    unweighted graph, and sets its weight in a weighted one. A node that loses its last link goes, unless it
    was declared by a vertices file, a matrix, a graph object or a row of weight 0.

    A grouped store takes links between pages, and each one adds or takes away one from a weight. It does not know its
    pages, so give only links that are really new, or really gone.

    Parameters
    ----------
    store : Graph, path or URL
        The changes apply to the store's latest generation.
    add, remove : anything that `ingest` takes, optional

    Returns
    -------
    Graph
        The new generation.

    Raises
    ------
    BusyError
        If another writer published first. Nothing is applied then.
    """
    steps = [(adding, edges) for adding, edges in ((False, remove), (True, add)) if edges is not None]
    steps = [(adding, edges) for adding, edges in steps if not (isinstance(edges, list | tuple) and not edges)]
    if not steps:
        raise InputError("nothing to do: pass --add, --remove or both")
    return _finish(run, apply_steps(run, _latest(run.store(store)), steps), store)


@public
def compact(run: Run, store: Graph | PathLike) -> Graph:
    """Rewrite the latest generation as a fresh ingest would. `update` does this by itself when it is due.

    Parameters
    ----------
    store : Graph, path or URL

    Returns
    -------
    Graph
    """
    return _finish(run, _compact(run, _latest(run.store(store))), store)


@public
def generations(run: Run, store: Graph | PathLike) -> list[dict[str, Any]]:
    """List a store's generations, oldest first.

    Parameters
    ----------
    store : Graph, path or URL

    Returns
    -------
    list of dict
        With the keys ``generation``, ``created``, ``action``, ``nodes`` and ``edges``.
    """
    rows = [
        {"generation": g.number, "created": g.created, "action": g.action, "nodes": g.nodes, "edges": g.edges}
        for g in history.read_generations(run.store(store))
    ]
    run.publish(run.report(generations=rows))
    return rows


@public
def rollback(run: Run, store: Graph | PathLike, to: int) -> Graph:
    """Publish an earlier generation's graph as a new generation. Nothing is deleted.

    Parameters
    ----------
    store : Graph, path or URL
    to : int
        The generation to return to.

    Returns
    -------
    Graph
    """
    location = run.store(store)
    return _finish(run, run.published(location, history.rollback(location, Whole().check("to", to))), store)


@public
def prune(run: Run, store: Graph | PathLike, keep: int) -> list[int]:
    """Remove old generations, and the data that no kept one uses.

    Parameters
    ----------
    store : Graph, path or URL
    keep : int
        How many of the latest to keep. A reader of a removed one gets an error, never wrong data.

    Returns
    -------
    list of int
        The generations removed.
    """
    removed = pruning.prune(run.store(store), Whole().check("keep", keep))
    run.publish(run.report(removed=removed))
    return removed
