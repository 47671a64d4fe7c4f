"""Θ and L^γ as SciPy operators, which run the solvers' own code on this machine's threads."""

import threading
import weakref
from collections.abc import Callable
from typing import Any, Unpack

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator

from distgssl.api.graph import Graph
from distgssl.api.options import InputOptions, choice, count, number
from distgssl.api.recipes import check_gamma
from distgssl.api.run import Run, running
from distgssl.base.errors import InputError
from distgssl.base.monitor import Monitor
from distgssl.linalg.chebyshev import Power
from distgssl.methods.laplacian import EXACT_NODES, Laplacian
from distgssl.methods.seeds import batch_width
from distgssl.methods.stationary import Teleport
from distgssl.methods.walks import WALKS
from distgssl.runtime.checkpoint import CheckpointFolder, Checkpoints
from distgssl.runtime.comm import Comm
from distgssl.runtime.engine import Engine
from distgssl.runtime.memory import Vector
from distgssl.runtime.plan import Needs, make_plan
from distgssl.runtime.rank import Rank
from distgssl.runtime.shard import Shard


def _operator(run: Run, graph: Graph, build: Callable[[Rank], Callable[[Vector, Vector], Any]]) -> LinearOperator:
    """Keep a rank of its own open for as long as the operator lives."""
    engine = Engine(run.engine.settings)
    plan = make_plan(graph.snapshot.generation, engine.hosts(), Needs(8, hot=24, per_entry=8))
    rank = Rank(
        graph.snapshot, plan, Shard(graph.snapshot, [plan.shares[0].parts], 0), Comm(), engine.scratch.path, Monitor()
    )
    rank.checkpoints = Checkpoints(rank, CheckpointFolder(engine.scratch, ""), np.inf)
    rank.prepare()
    product, lock = build(rank), threading.Lock()

    def times(x: Any) -> Any:
        if np.iscomplexobj(x):
            return times(x.real) + 1j * times(x.imag)
        x = np.asarray(x, np.float64).reshape(graph.nodes, -1)
        width, result = batch_width(rank, x.shape[1]), np.empty(x.shape)
        with lock:
            source, out = rank.vector(width, hot=True), rank.vector(width, hot=True)
            for first in range(0, x.shape[1], width):
                given, wanted = x[:, first : first + width], result[:, first : first + width]
                rank.each(
                    lambda span, rows: np.copyto(rows[:, : given.shape[1]], given[span.start : span.stop]),
                    rank.span,
                    source,
                )
                product(source, out)
                rank.each(
                    lambda span, rows: np.copyto(wanted[span.start : span.stop], rows[:, : given.shape[1]]),
                    rank.span,
                    out,
                )
        return result

    operator = LinearOperator((graph.nodes,) * 2, times, times, times, np.float64, times)
    weakref.finalize(times, rank.close)
    return operator


def theta(
    graph: Any, method: Any = "directed", *, damping: float = 0.85, **options: Unpack[InputOptions]
) -> LinearOperator:
    """Return a method's Θ, with rows in the order of `Graph.node_ids`. It is never formed.

    Parameters
    ----------
    graph : Graph, store or anything that `ingest` takes
    method : str or callable
        Any of `classify`'s walks, or one of your own.
    damping : float
    **options
        The keywords of `ingest`, `memory` and `threads`.

    Returns
    -------
    scipy.sparse.linalg.LinearOperator

    Examples
    --------
    >>> (theta([(0, 1), (1, 0)]) @ [1.0, 0.0]).round(9) + 0
    array([0., 1.])
    """
    with running("theta", options, InputOptions) as run:
        walk = method if callable(method) else WALKS[choice("method", method, WALKS)]
        damping = number("damping", damping, 0, 1)
        return _operator(
            run, run.graph(graph), lambda rank: walk(rank, Teleport(damping, 1e-13 / (1 - damping), 100_000)).times
        )


def laplacian_power(
    graph: Any, gamma: float, *, degree: int | None = None, normalized: bool = False, **options: Unpack[InputOptions]
) -> LinearOperator:
    """Return L^γ of max(W, Wᵀ): exact products for a whole γ, and otherwise a Chebyshev polynomial.

    Parameters
    ----------
    graph : Graph, store or anything that `ingest` takes
    gamma : float
    degree : int, optional
        The polynomial is accurate for eigenvalues above about ``λ_max (8 / degree)²``. By default that is a
        thousandth of the mean degree.
    normalized : bool
        Take the power of D^−½ L D^−½.
    **options
        The keywords of `ingest`, `memory` and `threads`.

    Returns
    -------
    scipy.sparse.linalg.LinearOperator
    """
    with running("laplacian_power", options, InputOptions) as run:
        gamma = check_gamma(gamma)

        def build(rank: Rank) -> Callable[[Vector, Vector], None]:
            laplacian = Laplacian(rank, normalized)
            laplacian.check_range(gamma)
            default = int(8 * np.sqrt(1000 * laplacian.top / (1 if normalized else laplacian.mean_degree)))
            power = Power(
                gamma, laplacian.top, default if degree is None else count("degree", degree, int(gamma) + 2, 10**6), 8
            )
            return lambda x, out: laplacian.power(power, x, out)

        return _operator(run, run.graph(graph), build)


def small_matrix(graph: Any, options: Any) -> csr_array:
    """Return W, for a function whose answer is dense."""
    with running("analysis", options, InputOptions) as run:
        graph = run.graph(graph)
        if graph.nodes > EXACT_NODES:
            raise InputError(
                f"the answer is a dense matrix, so the graph may have {EXACT_NODES:,} nodes, not {graph.nodes:,}"
            )
        return graph.to_scipy()
