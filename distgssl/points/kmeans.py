"""k-means on the rows of an embedding."""

from typing import Any

import numpy as np

from distgssl.base.extras import need
from distgssl.base.monitor import monitor
from distgssl.base.types import Array
from distgssl.runtime.columns import Columns
from distgssl.runtime.engine import Engine

SAMPLE = 100_000
"""Points on which the centres are first found. Only a larger embedding needs dask-ml."""


def unit_rows(columns: Columns, p: int, k: int) -> tuple[Array, Array]:
    """Return which of a partition's nodes are clustered, and their rows of the embedding at unit length."""
    rows = np.column_stack(
        [each.astype(np.float32) for each in columns.read_rows(p, list(map(str, range(k))), 0, None)]
    )
    inside = rows[:, 0] > 0
    rows = rows[inside] / abs(rows[inside]).max(axis=1, keepdims=True)
    return inside, rows / np.linalg.norm(rows, axis=1, keepdims=True)


def _sample(columns: Columns, k: int, chance: float) -> Any:
    (p,) = columns.parts
    points = unit_rows(columns, p, k)[1]
    return points[np.random.default_rng(p).random(len(points)) < chance], len(points)


def _chunk(columns: Columns, k: int) -> Any:
    return unit_rows(columns, min(columns.parts), k)[1]


def find_centres(engine: Engine, embedding: Columns, k: int, nodes: int, seed: int) -> Any:
    """Run k-means from several starts on a sample, then with dask-ml from the best of them on everything."""
    from threadpoolctl import threadpool_limits

    parts = [embedding.only(p) for p in sorted(embedding.parts)]
    samples, sizes = zip(*engine.tasks().map("sampling the embedding", _sample, parts, k, SAMPLE / nodes))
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
    with engine.dask_scheduler():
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
