"""Spreading numbers. Theorem 3.3 holds for any y, and f(y) / f(1) is then a weighted mean of the known values."""

import numpy as np

from distgssl.base.types import Array, Report
from distgssl.graph.search import fill_from_nearest
from distgssl.linalg.vectors import Vector, lazily, ratio, where
from distgssl.methods.catalog import Walk
from distgssl.methods.decision import Leaders, ScoreBatch, trusted
from distgssl.methods.seeds import Seeds, batch_width
from distgssl.points.by_node import NodeRows
from distgssl.runtime.columns import Outputs
from distgssl.runtime.rank import Rank


def propagate(rank: Rank, values: NodeRows, method: Walk) -> tuple[Report, Outputs]:
    """Estimate each column everywhere. Known values stay, and a node that no path joins to one gets NaN."""
    width, model = batch_width(rank, values.columns), method.model(rank, Seeds.of(np.zeros(0, np.int64)), None)
    (bands, known), outputs = values.load(rank, width, np.float64), Outputs()
    count = int(rank.sum(np.count_nonzero, known))

    def spread_ones() -> tuple[Vector, Vector, int]:
        solution, leaders = model.solve(1.0 * known), Leaders.start(rank)
        leaders.add(rank, ScoreBatch(solution.x, 0, np.ones(1), 0), solution.residual)
        keys = rank.store(1 * known)
        fill_from_nearest(rank, keys)  # teleportation reaches more than paths do
        return solution.x, rank.store(trusted(rank, leaders.best) & (keys > 0) | known), solution.iterations

    weight, scored, iterations = rank.remember("ones", spread_ones)
    for i, y in enumerate(bands):
        rank.batch = i, len(bands)
        mean = rank.sum(lambda y: y.T.copy().sum(axis=1), y) / count  # the tolerance is then relative to the spread
        high, low = rank.max(lambda y, known: [x.max(axis=0, initial=-np.inf, where=known) for x in (y, -y)], y, known)
        solution = model.solve((y - mean) * known)
        estimate = lazily(np.clip, mean + ratio(solution.x, weight), -low, high)
        rank.each(np.copyto, y, where(known, y, where(scored, estimate, np.nan)))
        iterations += solution.iterations
        outputs |= {str(i * width + j): (y, j) for j in range(min(width, values.columns - i * width))}
    nearest = _fill(rank, scored, list(outputs.values())) if rank.sum(np.count_nonzero, scored) < rank.nodes else 0
    unreached = int(rank.sum(lambda y: np.isnan(y[:, 0]).sum(), bands[0]))
    return {
        **model.report,
        "known": count,
        "iterations": iterations,
        "unreached": unreached,
        "from_nearest": nearest,
    }, outputs


def _fill(rank: Rank, scored: Vector, columns: list[tuple[Vector, int]]) -> int:
    """Give nodes whose scores faded out the value of a nearest scored one. Returns their number."""

    def key(y: Array, scored: Array, j: int) -> Array:
        return np.where(scored[:, 0], y[:, j].astype(np.float32).view(np.uint32).astype(np.int64) + 1, 0)

    def take(y: Array, keys: Array, scored: Array, j: int) -> int:
        rows = (keys[:, 0] > 0) & ~scored[:, 0]
        y[rows, j] = (keys[rows, 0] - 1).astype(np.uint32).view(np.float32)
        return int(rows.sum())

    for y, j in columns:
        fill_from_nearest(rank, keys := rank.map(key, y, scored, j))
        if not (filled := int(rank.sum(take, y, keys, scored, j))):
            break
    return filled
