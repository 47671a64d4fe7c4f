"""Directed spectral clustering."""

from typing import Any, Unpack

import numpy as np

from distgssl.api.matching import read_known
from distgssl.api.options import Options, SeedOptions, choice, count, number
from distgssl.api.result import Result, dry_run, solve
from distgssl.api.run import Run, running
from distgssl.api.tables import View
from distgssl.base.extras import need
from distgssl.base.location import PathLike
from distgssl.base.monitor import monitor, warn
from distgssl.formats.output import output_kind
from distgssl.methods import spectral
from distgssl.methods.stationary import Teleport
from distgssl.runtime.columns import Columns
from distgssl.runtime.plan import Needs
from distgssl.runtime.work import Work

MOST_CLUSTERS = 256
SAMPLE = 100_000
"""Points on which the centres are first found. Only a larger embedding needs dask-ml."""


def _sample(columns: Columns, k: int, share: float) -> Any:
    (p,) = columns.parts
    points = spectral.points(columns, p, k)[1]
    return points[np.random.default_rng(p).random(len(points)) < share], len(points)


def _chunk(columns: Columns, k: int) -> Any:
    return spectral.points(columns, min(columns.parts), k)[1]


def _centres(run: Run, embedding: Columns, k: int, nodes: int, seed: int) -> Any:
    """Run k-means from several starts on a sample, then with dask-ml from the best of them on everything."""
    from threadpoolctl import threadpool_limits

    parts = [embedding.only(p) for p in sorted(embedding.parts)]
    samples, sizes = zip(*run.engine.tasks().map("sampling the embedding", _sample, parts, k, SAMPLE / nodes))
    monitor().update("k-means")
    with threadpool_limits(1):  # sums in one order, whatever the threads
        centres = (
            need("sklearn.cluster", "ml")
            .KMeans(k, n_init=4, random_state=seed)
            .fit(np.vstack(samples))
            .cluster_centers_
        )
    if nodes <= SAMPLE:
        return centres
    import dask
    import dask.array as da

    chunks = [
        da.from_delayed(dask.delayed(_chunk, pure=False)(_Opaque(part), k), (size, k), np.float32)
        for part, size in zip(parts, sizes)
        if size
    ]
    with run.engine.dask_scheduler():
        return (
            need("dask_ml.cluster", "ml")
            .KMeans(k, init=centres, max_iter=20, tol=1e-4)
            .fit(da.concatenate(chunks))
            .cluster_centers_
        )


class _Opaque:
    """Hides columns from Dask, which would take a dataclass apart."""

    def __init__(self, columns: Columns) -> None:
        self.parts, self.read_rows = columns.parts, columns.read_rows


def _teleport(method: str, damping: float, max_iter: int = 10_000) -> Teleport:
    choice("method", method, spectral.OPERATORS)
    damping = number("damping", damping, 0, 1)
    return Teleport(damping, max(1e-9, 1e-14 / (1 - damping)), count("max_iter", max_iter))


def cluster(
    graph: Any,
    k: int,
    *,
    method: str = "directed",
    damping: float = 0.85,
    min_component: int | None = None,
    embedding: PathLike | None = None,
    seed: int = 0,
    tol: float = 1e-5,
    max_iter: int = 10_000,
    **options: Unpack[Options],
) -> Result:
    """Split a directed graph so that its random walk seldom crosses between the parts.

    Two clusters come from the sign of Θ's second eigenvector. More come from k-means on its top k eigenvectors,
    with each node's row scaled to unit length.

    Parameters
    ----------
    graph : Graph, store or anything that `ingest` takes
    k : int
    method : {"directed", "flow"}
    damping : float
        The probability of following a link.
    min_component : int, optional
        Components with fewer nodes are left out and get no cluster, since each would otherwise use one up. By
        default a tenth of the mean cluster size; 1 keeps all.
    embedding : path, optional
        Write the eigenvectors here too.
    seed : int
        For k-means.
    tol : float
        The bound on ``‖Θx − λx‖`` for each eigenvector.
    max_iter : int
    **options
        `output`, `report`, `plot`, `dry_run`, and the keywords of `ingest` and `connect`.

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
    with running("cluster", options) as run:
        k, how, tol = count("k", k, 2, MOST_CLUSTERS), _teleport(method, damping, max_iter), number("tol", tol, 0, 1)
        if k > 2:
            need("sklearn.cluster", "ml")
        if target := run.output("embedding", embedding):
            output_kind(target, None)
        graph, block = run.graph(graph), spectral.block_size(k)
        least = graph.nodes // (10 * k) if min_component is None else count("min_component", min_component)
        size = 4 if tol >= spectral.SINGLE_TOL else 8
        needs = Needs(
            block,
            hot=24,
            warm=0,
            per_node=112 + 2 * size * block,
            per_entry=4 + size,
            sweeps=True,
            row=48 * block,
            traffic=size,
        )
        work = Work(
            graph.snapshot,
            spectral.embed,
            {"method": method, "how": how, "k": k, "least": least, "tol": tol, "limit": how.limit},
            needs,
        )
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
        centres = (
            _centres(run, found.columns, k, graph.nodes - first["left_out"], count("seed", seed, 0, 2**32 - 1))
            if k > 2
            else None
        )
        view = View({f"eigenvector_{j + 1}": str(j) for j in range(k)})
        vectors = Result(
            view.pieces(graph, found.columns, run.engine.tasks()),
            run.report(graph, eigenvalues=first["eigenvalues"]),
            graph,
            found,
        )

        def describe(report: dict[str, Any]) -> dict[str, Any]:
            run.summary.append(
                f"{k} clusters of {', '.join(f'{size:,}' for size in report['sizes'][:20])} nodes; normalised "
                f"cut {report['normalized_cut']:.4g}"
            )
            if embedding is not None:
                vectors.write(embedding)
            return {"method": method, "k": k, **report, **first, "passes": first["passes"] + report["passes"]}

        arguments = {"method": method, "how": how, "embedding": found.columns, "k": k, "centres": centres}
        result = solve(
            run,
            graph,
            Work(graph.snapshot, spectral.assign, arguments, Needs(k, per_node=112, row=32 * k)),
            View({"cluster": "cluster"}, "cluster"),
            describe,
        )
        result.embedding = vectors
        return result


def normalized_cut(
    graph: Any, parts: Any, *, method: str = "directed", damping: float = 0.85, **options: Unpack[SeedOptions]
) -> float:
    """Return the directed normalised cut, Σ vol ∂V_i / vol V_i: each part's probability of being left.

    Parameters
    ----------
    graph : Graph, store or anything that `ingest` takes
    parts : list, path, mapping, Series or table
        A set of nodes, or nodes with their parts. The nodes not named make up one more part.
    method : {"directed", "flow"}
    damping : float
    **options
        The keywords of `ingest` and `connect`.

    Returns
    -------
    float
    """
    with running("normalized_cut", options, SeedOptions) as run:
        how, graph = _teleport(method, damping), run.graph(graph)
        known = read_known(run, graph, parts.to_arrow() if isinstance(parts, Result) else parts, bare=True).known
        arguments = {"method": method, "how": how, "nodes": known.nodes, "codes": known.codes, "k": known.classes}
        work = Work(graph.snapshot, spectral.normalized_cut, arguments, Needs(known.classes + 1, per_node=112))
        return float(run.engine.solve(work, 0).report["normalized_cut"])
