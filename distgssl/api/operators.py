"""Θ and L^γ as SciPy operators, which run the solvers' own code on this machine's threads."""

import contextlib
import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator

from distgssl.api.graph import Graph
from distgssl.api.public import public
from distgssl.api.run import Run
from distgssl.base.errors import InputError
from distgssl.base.monitor import Monitor
from distgssl.base.options import Whole
from distgssl.linalg.chebyshev import Power
from distgssl.linalg.vectors import Vector
from distgssl.methods.catalog import GAMMA, Walk, choose_method
from distgssl.methods.lgamma.laplacian import EXACT_NODES, Laplacian
from distgssl.methods.seeds import batch_width
from distgssl.methods.stationary import Teleport
from distgssl.runtime.checkpoint import CheckpointFolder
from distgssl.runtime.comm import Comm
from distgssl.runtime.engine import Engine
from distgssl.runtime.needs import Needs
from distgssl.runtime.plan import make_plan
from distgssl.runtime.rank import Rank
from distgssl.runtime.work import Launch, open_rank


def _operator(run: Run, graph: Graph, build: Callable[[Rank], Callable[[Vector, Vector], Any]]) -> LinearOperator:
    """Keep a rank of its own open for as long as the operator lives."""
    engine = Engine(run.engine.settings)
    plan = make_plan(graph.snapshot.generation, engine.hosts(), Needs(8, hot=24, per_link=8))
    stack, launch = contextlib.ExitStack(), Launch(graph.snapshot, plan, CheckpointFolder(engine.scratch, ""))
    rank = stack.enter_context(open_rank(launch, Comm(), engine.scratch, Monitor()))
    product, lock = build(rank), threading.Lock()

    def times(x: Any) -> Any:
        if np.iscomplexobj(x):
            return times(x.real) + 1j * times(x.imag)
        x = np.asarray(x, np.float64).reshape(graph.nodes, -1)
        width, result = batch_width(rank, x.shape[1]), np.empty(x.shape)
        with lock:
            out = rank.vector(width, hot=True)
            for first in range(0, x.shape[1], width):
                given = np.pad(x[:, first : first + width], ((0, 0), (0, max(0, first + width - x.shape[1]))))
                product(rank.map(lambda span: given[span.start : span.stop], rank.span, hot=True), out)
                result[:, first : first + width] = np.vstack(rank.collect(np.array, out))[:, : x.shape[1] - first]
        return result

    operator = LinearOperator((graph.nodes,) * 2, times, times, times, np.float64, times)
    weakref.finalize(times, stack.close)
    return operator


@public
def theta(run: Run, graph: Any, method: Any = "directed") -> LinearOperator:
    """Return a method's Θ, with rows in the order of `Graph.node_ids`. It is never formed.

    Parameters
    ----------
    graph : Graph, store or anything that `ingest` takes
    method : str or callable
        Any of `classify`'s walks, or one of your own.

    Returns
    -------
    scipy.sparse.linalg.LinearOperator

    Examples
    --------
    >>> (theta([(0, 1), (1, 0)]) @ [1.0, 0.0]).round(9) + 0
    array([0., 1.])
    """
    walk, damping = choose_method({"method": method}), run.option("damping")
    if not isinstance(walk, Walk):
        raise InputError(f"the method {method!r} is no walk, and has no Θ")
    teleport = Teleport(damping, 1e-13 / (1 - damping), 100_000)
    return _operator(run, run.graph(graph), lambda rank: walk.theta(rank, teleport).times)


@public
def laplacian_power(run: Run, graph: Any, gamma: float) -> LinearOperator:
    """Return L^γ of max(W, Wᵀ): exact products for a whole γ, and otherwise a Chebyshev polynomial.

    Parameters
    ----------
    graph : Graph, store or anything that `ingest` takes
    gamma : float

    Returns
    -------
    scipy.sparse.linalg.LinearOperator
    """
    gamma, degree, normalized = GAMMA.check("gamma", gamma), run.option("degree"), run.option("normalized")

    def build(rank: Rank) -> Callable[[Vector, Vector], None]:
        laplacian = Laplacian(rank, normalized)
        laplacian.check_range(gamma)
        default = int(8 * np.sqrt(1000 * laplacian.top / (1 if normalized else laplacian.mean_degree)))
        power = Power(
            gamma, laplacian.top, default if degree is None else Whole(int(gamma) + 2).check("degree", degree), 8
        )
        return lambda x, out: laplacian.power(power, x, out)

    return _operator(run, run.graph(graph), build)


@public
def small_matrix(run: Run, graph: Any) -> csr_array:
    """Return W, for a function whose answer is dense."""
    graph = run.graph(graph)
    if graph.nodes > EXACT_NODES:
        raise InputError(
            f"the answer is a dense matrix, so the graph may have {EXACT_NODES:,} nodes, not {graph.nodes:,}"
        )
    return graph.to_scipy()
