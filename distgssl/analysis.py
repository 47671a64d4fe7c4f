"""Discrete analysis on directed graphs, operators for large graphs, and the parts for a walk of your own.

`Walk` is section 5 of Zhou, Huang and Schölkopf for a graph that fits in memory. Functions on nodes are arrays
in the order of `Graph.node_ids`; functions on edges are sparse matrices with the pattern of the walk's.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve

from distgssl.api.operators import laplacian_power, small_matrix, theta
from distgssl.base.errors import InputError
from distgssl.base.options import Number
from distgssl.methods.catalog import GAMMA
from distgssl.methods.theta import OneStep, Theta
from distgssl.runtime.matrix import Matrix

__all__ = ["Matrix", "OneStep", "Theta", "Walk", "laplacian_power", "lgamma_graph", "theta"]
Array = NDArray[np.float64]


class Walk:
    """A random walk that can reach every node from every other.

    Parameters
    ----------
    transitions : matrix
        P, dense or sparse. Rows are scaled to sum to one, so a weight matrix gives its natural walk.

    Attributes
    ----------
    transitions : scipy.sparse.csr_array
    stationary : ndarray
        π.

    Examples
    --------
    >>> walk = Walk([[0, 1, 0], [0, 0, 1], [1, 0, 0]])
    >>> walk.laplacian([1.0, 0.0, 0.0]).round(2).tolist()
    [1.0, -0.5, -0.5]
    """

    def __init__(self, transitions: Any) -> None:
        p = sparse.csr_array(transitions, dtype=np.float64, copy=True)
        p.sum_duplicates()
        p.eliminate_zeros()
        n = p.shape[0]
        if p.shape != (n, n) or not (np.isfinite(p.data) & (p.data > 0)).all():
            raise InputError("a walk's matrix must be square, with finite entries of at least 0")
        if n < 2 or connected_components(p, connection="strong")[0] > 1:
            raise InputError(
                "the graph is not strongly connected, so π is not unique and positive; use Walk.teleporting"
            )
        self._from, self._to = np.repeat(np.arange(n), np.diff(p.indptr)), p.indices
        p.data /= p.sum(axis=1)[self._from]
        balance = (sparse.eye_array(n) - p.T).tocsc()[1:]
        rest, known = balance[:, 1:], -balance[:, [0]].toarray().ravel()
        pi = np.append(1, np.linalg.solve(rest.toarray(), known) if p.nnz > n * n / 20 else spsolve(rest, known))
        self.transitions, self.stationary = p, pi / pi.sum()
        self._root = np.sqrt(self.stationary)
        self._flow = np.sqrt(self.stationary[self._from] * p.data)

    @classmethod
    def teleporting(cls, graph: Any, damping: float = 0.85, **options: Any) -> "Walk":
        """Return the walk that follows a link, or else jumps to any other node. Every pair is then an edge.

        Parameters
        ----------
        graph : Graph, store or anything that `ingest` takes
            Of at most 5,000 nodes.
        damping : float
        """
        w, damping = small_matrix(graph, **options).toarray(), Number(0, 1).check("damping", damping)
        degree = w.sum(axis=1, keepdims=True)
        jump = np.where(degree > 0, 1 - damping, 1) / max(1, len(w) - 1)
        return cls(damping * w / np.where(degree > 0, degree, 1) + jump * (1 - np.eye(len(w))))

    def _on_edges(self, values: Array) -> sparse.csr_array:
        return sparse.csr_array((values, self._to.copy(), self.transitions.indptr.copy()), self.transitions.shape)

    def gradient(self, f: ArrayLike) -> sparse.csr_array:
        """Return (∇f)([u, v]) = √(π(u) p(u, v)) (f(v) / √π(v) − f(u) / √π(u)), equation 9."""
        g = np.asarray(f, np.float64) / self._root
        return self._on_edges(self._flow * (g[self._to] - g[self._from]))

    def gradient_norm(self, f: ArrayLike) -> Array:
        """Return ‖∇_v f‖ over the edges that leave each node, equation 10."""
        return np.sqrt(self.gradient(f).power(2).sum(axis=1))

    def divergence(self, g: Any) -> Array:
        """Return each node's net outflow of a function on edges, equation 13."""
        weighted = self._on_edges(self._flow).multiply(sparse.csr_array(g))
        return (weighted.sum(axis=1) - weighted.sum(axis=0)) / self._root

    def dirichlet(self, f: ArrayLike, p: float = 2) -> float:
        """Return the p-Dirichlet form Ω_p(f) = ½ Σ ‖∇_v f‖^p, equation 11."""
        return float((self.gradient_norm(f) ** Number(1, closed="[").check("p", p)).sum() / 2)

    def laplacian(self, f: ArrayLike) -> Array:
        """Return Δf = −½ div ∇f, equation 14."""
        return -self.divergence(self.gradient(f)) / 2

    def p_laplacian(self, f: ArrayLike, p: float) -> Array:
        """Return Δ_p f = −½ div(‖∇f‖^(p − 2) ∇f), equation 17. A node with no gradient adds nothing."""
        norm = self.gradient_norm(f)
        weights = np.where(norm > 0, norm, 1) ** (Number(1, closed="[").check("p", p) - 2)
        return -self.divergence(sparse.diags_array(weights) @ self.gradient(f)) / 2


def lgamma_graph(graph: Any, gamma: float, **options: Any) -> tuple[Array, Array]:
    """Return the graph that L^γ = D_γ − W_γ codes for: long jumps for γ < 1, and signed weights for γ > 1.

    Parameters
    ----------
    graph : Graph, store or anything that `ingest` takes
        Of at most 5,000 nodes. Its weights are taken as max(W, Wᵀ), without loops.
    gamma : float

    Returns
    -------
    weights : ndarray
        W_γ, with a zero diagonal.
    degrees : ndarray
        The diagonal of D_γ.

    Examples
    --------
    >>> lgamma_graph([(0, 1), (1, 2)], 2)[0][0].round().tolist()
    [0.0, 3.0, -1.0]
    """
    gamma, w = GAMMA.check("gamma", gamma), small_matrix(graph, **options)
    w = w.maximum(w.T).toarray()
    values, vectors = np.linalg.eigh(np.diag(w.sum(axis=1)) - w)
    power = (vectors * np.where(values > 1e-13 * values[-1], values, 0) ** gamma) @ vectors.T
    degrees = power.diagonal().copy()
    return np.diag(degrees) - power, degrees
