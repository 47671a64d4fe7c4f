"""Each point's nearest neighbours, as a source of edges."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from distgssl.base.errors import InputError
from distgssl.base.extras import need
from distgssl.base.location import Location
from distgssl.base.monitor import monitor, warn
from distgssl.base.tasks import Tasks
from distgssl.base.types import Array, Report
from distgssl.formats import arrow
from distgssl.formats.features import Block
from distgssl.formats.source import Batch, Rejects, Source
from distgssl.points.blocks import Points, checked
from distgssl.store.spill import Spill

EXACT_WORK = 4e12
"""Points squared times features: past this, about a minute of exact search, the search is approximate."""
TREE_DIMENSIONS = 15
RECALL_SAMPLE = 200
LEAST_WEIGHT = 1e-30
"""An outlier's weights would otherwise round to zero, and cut it off."""


def spill_points(blocks: Iterator[Block], cosine: bool, folder: Location) -> list[Points]:
    """Check blocks of features, and put them on disk."""
    from sklearn.preprocessing import normalize

    stored, centre = [], None
    for matrix, first, names in checked(blocks):
        if cosine:
            matrix = normalize(matrix)
        elif isinstance(matrix, np.ndarray):  # distances come from squares, which a large offset would swamp
            centre = np.sort(matrix[:999], axis=0)[min(len(matrix), 999) // 2] if centre is None else centre
            matrix = matrix - centre
        stored.append(Points.write(folder, matrix, first, names))
    return stored


def _without_self(distances: Array, neighbours: Array, own: Array, k: int) -> tuple[Array, Array]:
    """Keep each point's k nearest others. Among duplicates a point need not come first, or at all."""
    distances = np.where((neighbours == own[:, None]) | (neighbours < 0), np.inf, distances)
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, order, 1), np.take_along_axis(neighbours, order, 1)


def _search_tree(points: Array, queries: Array, k: int, reach: Array) -> tuple[Array, Array]:
    """Find up to k points within about each query's `reach`. The others are infinitely far."""
    from scipy.spatial import KDTree

    stored = KDTree(points, 64, balanced_tree=False).indices  # in a tree's order, the search stays in the cache
    tree, distances, found = KDTree(points[stored], 32), np.empty((len(reach), k)), np.empty((len(reach), k), np.int64)
    bounds = np.unique(np.quantile(reach, [0.2, 0.4, 0.6, 0.8, 0.9, 0.97, 0.995, 1], method="higher"))
    groups = np.searchsorted(bounds, reach)
    for group, bound in enumerate(bounds):  # the library takes one bound for all its queries
        rows = groups == group
        distances[rows], found[rows] = tree.query(queries[rows], range(1, k + 1), distance_upper_bound=bound)
    return distances, np.append(stored, 0)[found]


def _search(queries: Any, own: Array, blocks: list[Points], k: int) -> tuple[Array, Array]:
    """Search every block exactly, keeping the best so far. The queries' own comes first, and bounds the others."""
    from scipy.spatial import KDTree
    from sklearn.neighbors import NearestNeighbors

    tree = isinstance(queries, np.ndarray) and queries.shape[1] <= TREE_DIMENSIONS
    order = KDTree(queries, 64, balanced_tree=False).indices if tree else np.arange(len(own))
    queries, own = queries[order], own[order]
    best = np.full((len(own), k), np.inf), np.full((len(own), k), -1)
    for block in sorted(blocks, key=lambda block: not block.first <= own[0] < block.first + block.shape[0]):
        monitor().check()
        points, most = block.read(), min(k + 1, block.shape[0])
        if tree:
            distances, found = _search_tree(points, queries, most, best[0][:, -1])
        else:
            distances, found = NearestNeighbors(n_neighbors=most, algorithm="brute").fit(points).kneighbors(queries)
        best = _without_self(np.hstack([best[0], distances]), np.hstack([best[1], found + block.first]), own, k)
    back = np.argsort(order)
    return best[0][back], best[1][back]


def _exact(block: Points, blocks: list[Points], k: int, folder: Location) -> tuple[Spill, float]:
    distances, neighbours = _search(block.read(), block.first + np.arange(block.shape[0]), blocks, k)
    spill = Spill.write(folder, distances=distances.ravel(), neighbours=neighbours.ravel())
    return spill, float(distances[:, -1].sum())


def _approximate(blocks: list[Points], k: int, folder: Location) -> tuple[list[tuple[Spill, float]], float]:
    """Search by nearest-neighbour descent, and measure its recall on a sample against the exact search."""
    from pynndescent import NNDescent
    from scipy import sparse

    parts = [block.read().astype(np.float32) for block in blocks]
    points = sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.vstack(parts)
    del parts
    own = np.arange(points.shape[0])
    # One thread, because its result depends on their number.
    neighbours, distances = NNDescent(
        points, n_neighbors=min(max(2 * k, 24), len(own) - 1), random_state=0, n_jobs=1
    ).neighbor_graph
    distances, neighbours = _without_self(distances.astype(np.float64), neighbours.astype(np.int64), own, k)
    sample = np.random.default_rng(0).choice(len(own), min(RECALL_SAMPLE, len(own)), replace=False)
    recall = np.mean(distances[sample] <= _search(points[sample], sample, blocks, k)[0][:, -1:] * (1 + 1e-4))
    spans = [slice(block.first, block.first + block.shape[0]) for block in blocks]
    spills = [
        Spill.write(folder, distances=distances[span].ravel(), neighbours=neighbours[span].ravel()) for span in spans
    ]
    return [(spill, float(distances[span, -1].sum())) for spill, span in zip(spills, spans)], float(recall)


@dataclass(frozen=True)
class _Neighbours:
    """One block's links, and its points' names."""

    points: Points
    found: Spill
    sigma: float

    def batches(self, size: int, rejects: Rejects) -> Iterator[Batch]:
        own = self.points.first + np.arange(self.points.shape[0])
        yield Batch(own, names=arrow.as_text(self.points.names()) if self.points.named else None)
        neighbours = self.found.read("neighbours")
        weights = np.exp(-((self.found.read("distances") / self.sigma) ** 2)).clip(LEAST_WEIGHT)
        yield Batch(np.repeat(own, len(neighbours) // len(own)), neighbours, weights).where(neighbours >= 0)


def neighbour_source(
    tasks: Tasks,
    blocks: list[Points],
    k: int,
    sigma: float | None,
    approximate: bool | None,
    folder: Location,
    report: Report,
) -> Source:
    """Search, and give the links with their Gaussian weights. What was chosen goes into `report`."""
    points = sum(block.shape[0] for block in blocks)
    if points <= k:
        raise InputError(f"{points} points cannot each have {k} neighbours; lower -k")
    values = sum(block.spill.length("data") for block in blocks)
    if approximate is None:
        approximate = points * values > EXACT_WORK and blocks[0].shape[1] > TREE_DIMENSIONS
    if approximate:
        need("pynndescent", "ml")
        tasks = tasks.fit(
            12 * values + 120 * max(k, 12) * points + 6 * 10**8, "an approximate search (--no-approximate needs less)"
        )
        ((found, report["recall"]),) = tasks.map("searching", _approximate, [blocks], k, folder)
        if report["recall"] < 0.9:
            warn(
                f"the approximate search found only {report['recall']:.0%} of the true neighbours; "
                "--no-approximate finds all"
            )
    else:
        rows = max(block.shape[0] for block in blocks)
        found = tasks.fit(100 * (k + 1) * rows + 10**8, "the search").map(
            "searching", _exact, blocks, blocks, k, folder
        )
    report.update(k=k, approximate=approximate, sigma=sigma or sum(total for _, total in found) / points or 1.0)
    pieces: Any = [_Neighbours(block, spill, report["sigma"]) for block, (spill, _) in zip(blocks, found)]
    search = f"approximate search, recall {report['recall']:.1%} on a sample" if approximate else "exact search"
    notes = [f"{k} neighbours by {search}; sigma {report['sigma']:.4g}"]
    return Source(
        "the features",
        pieces,
        True,
        False,
        integers="names" not in blocks[0].spill,
        named=blocks[0].named,
        repeats="greatest",
        notes=notes,
    )
