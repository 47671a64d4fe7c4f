"""Directed spectral clustering."""

from functools import partial
from typing import Any

from distgssl.api.commands import ClusteringOptions, SpectralOptions
from distgssl.api.matching import match_seeds
from distgssl.api.public import public
from distgssl.api.result import Result, dry_run, solve
from distgssl.api.run import Run
from distgssl.api.tables import View
from distgssl.base.extras import need
from distgssl.base.monitor import warn
from distgssl.base.types import Report
from distgssl.formats.output import output_kind
from distgssl.methods import spectral
from distgssl.methods.stationary import Teleport
from distgssl.points.kmeans import find_centres
from distgssl.runtime.needs import Needs
from distgssl.runtime.work import Work


def _teleport(damping: float, max_iter: int = 10_000) -> Teleport:
    return Teleport(damping, max(1e-9, 1e-14 / (1 - damping)), max_iter)


@public
def cluster(run: Run, graph: Any, k: int) -> Result:
    """Split a directed graph so that its random walk seldom crosses between the parts.

    Two clusters come from the sign of Θ's second eigenvector. More come from k-means on its top k eigenvectors,
    with each node's row scaled to unit length.

    Parameters
    ----------
    graph : Graph, store or anything that `ingest` takes
    k : int

    Returns
    -------
    Result
        With the columns ``node`` and ``cluster``. Its report has the ``normalized_cut`` and ``eigenvalues``.

    Examples
    --------
    >>> cycles = [(0, 1), (1, 2), (2, 0), (2, 3), (3, 4), (4, 5), (5, 3), (5, 0)]
    >>> cluster(cycles, 2).report["sizes"]
    [3, 3]
    """
    own = ClusteringOptions.among({**run.options, "k": k})
    k, how, embedding = own.k, _teleport(own.damping, own.max_iter), own.embedding
    method = own.method or ("directed" if "damping" in run.options else "regularised")
    measured = "flow" if method == "flow" else "directed"  # as `normalized_cut` does
    if k > 2:
        need("sklearn.cluster", "ml")
    if target := run.output("embedding"):
        output_kind(target, None)
    graph, block, size = run.graph(graph), spectral.block_size(k), 4 if own.tol >= spectral.SINGLE_TOL else 8
    least = own.min_component or graph.nodes // (10 * k)
    needs = Needs(block, 24, 0, 112 + 2 * size * block, 8 + size, finds_pi=True, temporaries=48 * block, traffic=size)
    work = Work(graph.snapshot, needs, partial(spectral.embed, method=method, how=how, k=k, least=least, tol=own.tol))
    if run.options.get("dry_run"):
        return dry_run(run, graph, work)
    found = run.engine.solve(work, 8 * k)
    first = found.report
    if first["left_out"]:
        warn(
            f"{first['left_out']:,} nodes in {first['small_components']:,} components of under {least:,} "
            "nodes get no cluster; --min-component 1 keeps them"
        )
    if (kept := first["components"] - first["small_components"]) >= k:
        warn(f"the graph has {kept:,} components, so the {k} clusters may only tell those apart")
    centres = find_centres(run.engine, found.columns, k, graph.nodes - first["left_out"], own.seed) if k > 2 else None
    view = View({f"eigenvector_{j + 1}": str(j) for j in range(k)})
    pieces = view.pieces(graph, found.columns, run.engine.tasks())
    vectors = Result(pieces, run.report(graph, eigenvalues=first["eigenvalues"]), graph, found)

    def describe(report: Report) -> Report:
        run.summary.append(
            f"{k} clusters of {', '.join(f'{size:,}' for size in report['sizes'][:20])} nodes; normalised "
            f"cut {report['normalized_cut']:.4g}"
        )
        if embedding is not None:
            vectors.write(embedding)
        return {"method": method, "k": k, **report, **first, "passes": first["passes"] + report["passes"]}

    program = partial(spectral.assign, method=measured, how=how, embedding=found.columns, k=k, centres=centres)
    work = Work(graph.snapshot, Needs(k, per_node=112, finds_pi=True, temporaries=32 * k), program)
    result = solve(run, graph, work, View({"cluster": "cluster"}, "cluster"), describe)
    result.embedding = vectors
    return result


@public
def normalized_cut(run: Run, graph: Any, parts: Any) -> float:
    """Return the directed normalised cut, Σ vol ∂V_i / vol V_i: each part's probability of being left.

    Parameters
    ----------
    graph : Graph, store or anything that `ingest` takes
    parts : list, path, mapping, Series or table
        A set of nodes, or nodes with their parts. The nodes not named make up one more part.

    Returns
    -------
    float
    """
    own, graph = SpectralOptions.among(run.options), run.graph(graph)
    seeds = match_seeds(run, graph, parts.to_arrow() if isinstance(parts, Result) else parts, bare=True).seeds
    program = partial(spectral.normalized_cut, method=own.method, how=_teleport(own.damping), parts=seeds)
    work = Work(graph.snapshot, Needs(seeds.classes + 1, per_node=112), program)
    return float(run.engine.solve(work, 0).report["normalized_cut"])
