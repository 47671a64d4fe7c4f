"""Going through nodes in order of a score, a bounded number at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from distgssl.base.types import Array
from distgssl.linalg.vectors import Vector
from distgssl.runtime.rank import Rank

Key = tuple[float, int]
"""A place in the order: a score and a node. Higher scores come first, and then lower numbers."""
SAMPLES_PER_BUCKET = 64


def up_to(score: Array, span: range, key: Key) -> Array:
    """Say which of a partition's nodes come no later than `key`."""
    score = score.ravel()
    return (score > key[0]) | ((score == key[0]) & (np.arange(span.start, span.stop) <= key[1]))


def _descending(scores: Array) -> Array:
    """Return the stable order. Sorting in any order and then mending the ties is several times faster."""
    order = np.argsort(-scores)
    same = np.diff(scores[order]) == 0
    tied = np.flatnonzero(np.append(same, False) | np.append(False, same)) if len(scores) else order
    rows = np.sort(order[tied])
    order[tied] = rows[np.argsort(-scores[rows], kind="stable")]
    return order


def ranked(rank: Rank, score: Vector, inside: Vector, payloads: list[Vector]) -> Iterator[tuple[Array, Array, Array]]:
    """Yield the nodes that are `inside`, their scores and their rows of `payloads`, in order, on every rank.

    A sample gives the bounds of buckets that fit in memory, and each bucket is gathered and sorted in turn.
    """
    columns = sum(payload[0].shape[1] for payload in payloads)
    room = max(1024, min(rank.comm.gather(rank.spare())) // (8 * (6 * columns + 16)))
    stride = room // SAMPLES_PER_BUCKET

    def pick(span: range, score: Array, rows: Array, *payloads: Array) -> tuple[Array, ...]:
        return (
            rows + span.start,
            score[rows, 0],
            np.hstack([np.empty((len(rows), 0)), *(payload[rows] for payload in payloads)]),
        )

    def gather(function: Any, *args: Any) -> tuple[Array, Array, Array]:
        nodes, scores, rows = (
            np.concatenate(parts) for parts in zip(*rank.collect(function, rank.span, score, inside, *args))
        )
        order = _descending(scores)
        return nodes[order], scores[order], rows.take(order, axis=0)

    def sample(span: range, score: Array, inside: Array) -> tuple[Array, ...]:
        rows = np.flatnonzero(inside)
        return pick(span, score, rows[np.random.default_rng(span.start).random(len(rows)) * stride < 1])

    nodes, scores, _ = gather(sample)
    keys = [(np.inf, -1), *list(zip(scores, nodes))[SAMPLES_PER_BUCKET::SAMPLES_PER_BUCKET], (-np.inf, rank.nodes)]
    for done, (after, last) in enumerate(zip(keys, keys[1:])):  # noqa: RUF007
        rank.monitor.update("ranking", done / len(keys))

        def bucket(
            span: range, score: Array, inside: Array, *payloads: Array, after: Key = after, last: Key = last
        ) -> Any:
            return pick(
                span,
                score,
                np.flatnonzero(inside[:, 0] & up_to(score, span, last) & ~up_to(score, span, after)),
                *payloads,
            )

        if len((found := gather(bucket, *payloads))[0]):
            yield found


def running_sums(rows: Array, carried: Array | float) -> Array:
    """Continue cumulative sums, rounding exactly as one long sum would."""
    rows[0] += carried
    return np.cumsum(rows, axis=0, out=rows)
