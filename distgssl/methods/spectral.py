"""Directed spectral clustering (section 4): the top eigenvectors of Θ, and the normalised cut."""

from typing import Any

import numpy as np

from distgssl.base.errors import InputError
from distgssl.base.types import Array, Report
from distgssl.graph.search import components, large_components
from distgssl.kernels import dense
from distgssl.linalg.eigen import top_eigenvectors
from distgssl.linalg.vectors import Vector, isin, ratio
from distgssl.methods.seeds import Seeds, batch_width, random_signs
from distgssl.methods.stationary import Teleport
from distgssl.methods.walks import directed, flow, regularised
from distgssl.points.kmeans import unit_rows
from distgssl.runtime.columns import Columns, Outputs
from distgssl.runtime.rank import Rank

OPERATORS = {"directed": directed, "flow": flow, "regularised": regularised}
SINGLE_TOL = 1e-5
"""Eigenvectors to this tolerance can be found in single precision."""


def block_size(k: int) -> int:
    """Return the columns to iterate on for k clusters. Spare ones widen the gap that sets the rate."""
    return -(-(k + max(5, k // 2)) // 8) * 8


def _among(rank: Rank, least: int) -> tuple[Vector | None, Report]:
    """Mark the components of at least `least` nodes, unless that is all of the graph or none of it."""
    labels, large = components(rank), large_components(rank, least)
    count = int(rank.sum(np.count_nonzero, labels == rank.numbers))
    if len(large) in (0, count):
        return None, {"components": count, "small_components": 0}
    return rank.store(1.0 * isin(labels, large)), {"components": count, "small_components": count - len(large)}


def embed(rank: Rank, method: str, how: Teleport, k: int, least: int, tol: float) -> tuple[Report, Outputs]:
    """Find the eigenvectors of Θ for its k greatest eigenvalues, on the components of at least `least` nodes."""
    among, report = _among(rank, least)
    theta = OPERATORS[method](rank, how, among)
    assert theta.root is not None
    size = np.sqrt(rank.sum(np.sum, theta.root**2))
    root = rank.store(ratio(theta.root, size))
    nodes = int(rank.sum(np.count_nonzero, root))
    if nodes < max(k, 2):
        raise InputError(f"{k} clusters are more than the {nodes} nodes that there are to cluster")
    # The top eigenvector is known. Moving its eigenvalue to −1 keeps it out of the iteration.
    shift = -2 if nodes > block_size(k) else -3  # in a tiny graph, even an eigenvalue of −1 may be wanted
    theta.pairs = [*theta.pairs, (rank.store(shift * root), root)]
    dtype = np.float32 if tol >= SINGLE_TOL else np.float64

    width = 2 * rank.width if dtype == np.float32 and block_size(k) % (2 * rank.width) == 0 else rank.width

    def start() -> list[Vector]:
        def draw(first: int) -> Vector:
            x = rank.store(
                (random_signs(rank, first, width) + 0.37 * random_signs(rank, first + 10**6, width)) * (root > 0)
            )
            return rank.map(np.asarray, x - root * rank.sum(dense.column_sums, x, root), dtype, hot=True)

        return [draw(first) for first in range(0, block_size(k), width)]

    basis, values, iterations = top_eigenvectors(rank, theta.complement(dtype), start, k - 1, tol, how.limit)
    outputs: Outputs = {"0": (root, 0)}
    for i, vector in enumerate(basis[: -(-(k - 1) // width)]):
        # An eigenvector's sign is arbitrary. Its entry of greatest size is made positive.
        highest, lowest = rank.max(lambda x: (x.max(axis=0, initial=0), -x.min(axis=0, initial=0)), vector)
        rank.each(dense.scale, vector, vector, dense.ONES, np.where(highest >= lowest, 1.0, -1.0))
        outputs.update({str(1 + i * width + j): (vector, j) for j in range(min(width, k - 1 - i * width))})
    report.update(theta.report, eigenvalues=[1.0, *values.tolist()], iterations=iterations, left_out=rank.nodes - nodes)
    return report, outputs


def _cut(rank: Rank, method: str, how: Teleport, cluster: Vector, k: int) -> dict[str, Any]:
    """Return equation 8, or 6 for two parts: Σ vol ∂V_i / vol V_i, where vol ∂S = vol S − ⟨√π 1_S, Θ √π 1_S⟩."""
    sizes = rank.sum(lambda cluster: np.bincount(cluster[:, 0] + 1, minlength=k + 1), cluster)
    theta = OPERATORS[method](rank, how, 1.0 * (cluster >= 0) if sizes[0] else None)
    width, leaving = batch_width(rank, k), []
    for first in range(0, k, width):
        x = rank.store(theta.root * (cluster == first + np.arange(width)))
        out = rank.vector(width)
        theta.times(x, out)
        volume = rank.sum(dense.dot, x, x)
        leaving += ratio(volume - rank.sum(dense.dot, x, out), volume).clip(0).tolist()
    return {"normalized_cut": sum(leaving[:k]), "sizes": sizes[1:].tolist()}


def assign(
    rank: Rank, method: str, how: Teleport, embedding: Columns, k: int, centres: Array | None
) -> tuple[Report, Outputs]:
    """Give each node its nearest centre or, without centres, its side of the second eigenvector."""

    def nearest(i: int) -> Array:
        inside, rows = unit_rows(embedding, rank.shard.parts[i], k)
        cluster = np.full(len(inside), -1, np.int32)
        cluster[inside] = (
            rows[:, 1] < 0
            if centres is None
            else (np.square(centres).sum(axis=1) - 2 * rows @ centres.T).argmin(axis=1)
        )
        return cluster

    cluster = rank.map(nearest, rank.index)
    return _cut(rank, method, how, cluster, k), {"cluster": (cluster, 0)}


def normalized_cut(rank: Rank, method: str, how: Teleport, parts: Seeds) -> tuple[Report, Outputs]:
    """Measure a given partition. The nodes that it does not name make up one more part."""
    k = parts.classes
    return _cut(rank, method, how, k + rank.placed(parts.nodes, 0 * parts.codes, parts.codes - k, 1), k + 1), {}
