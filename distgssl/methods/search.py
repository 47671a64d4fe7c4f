"""What the links alone say: connected components, and each node's nearest labelled ones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgssl.kernels import search
from distgssl.runtime.matrix import Matrix, share
from distgssl.runtime.memory import Parted, Vector
from distgssl.runtime.rank import Rank

Array = NDArray[Any]
PAIR_BYTES = 96
"""Memory for one link while the last part of a search is gathered and sorted."""


def _sides(rank: Rank) -> list[Any]:
    return [Matrix(rank, side).blocks for side in ("out", "in")[: 1 + rank.graph.directed]]


def components(rank: Rank) -> Parted:
    """Return the least node of each node's component, ignoring direction."""

    def make() -> Parted:
        sides = _sides(rank)[: 1 if rank.comm.size == 1 else 2]
        labels, parent = rank.shared(1, np.int64), rank.shared(1, np.int64, slot=1).rows.ravel()
        for start in range(0, len(parent), 1 << 20):
            parent[start : start + (1 << 20)] = np.arange(start, min(len(parent), start + (1 << 20)))
        for blocks in sides:
            for i in range(rank.count):
                rank.monitor.update("finding components", i / rank.count)
                search.unite(*blocks[i][:2], rank.first[i], parent)
        rank.each(lambda out, span: np.copyto(out[:, 0], np.arange(span.start, span.stop)), labels, rank.span)
        # Each rank has joined what its own links join. Least labels then cross between ranks until none falls.
        while True:
            labels.exchange()
            before = rank.sum(np.sum, labels)
            search.least_in_tree(parent, labels.rows.ravel())
            if rank.comm.size == 1 or rank.sum(np.sum, labels) == before:
                return labels

    return rank.keep_vector("components", make)


def large_components(rank: Rank, least: int) -> Array:
    """Return the components that have at least `least` nodes."""
    labels = components(rank)

    def likely(labels: Array) -> Array:  # a large component has at least its share of some partition
        values, counts = np.unique(labels, return_counts=True)
        return values[counts * rank.nodes >= least * len(labels)]

    candidates = np.unique(np.concatenate(rank.collect(likely, labels)))
    if not len(candidates):
        return candidates

    def count(labels: Array) -> Array:
        return np.bincount(np.searchsorted(candidates, labels[np.isin(labels, candidates)]), minlength=len(candidates))

    return candidates[rank.sum(count, labels) >= least]


def joined_to(rank: Rank, nodes: Array) -> Vector:
    """Return whether a path, in any direction, joins each node to one of `nodes`."""
    labels = components(rank)
    wanted = np.unique(rank.rows(labels, nodes))
    return rank.map(lambda labels: np.isin(labels, wanted), labels)


def fill_from_nearest(rank: Rank, keys: Vector) -> None:
    """Give every node whose key is zero the greatest key among the nearest nodes with a positive one.

    A negative key blocks the way.

    The frontier advances by one pass for each hop until the links of the unset nodes fit in memory. Then one
    breadth-first search ends it, so a long chain costs no more than a short one.
    """
    sides = _sides(rank)
    room = min(rank.comm.gather(rank.spare())) // PAIR_BYTES

    def open_links(keys: Array, *blocks: Any) -> int:
        unset = np.flatnonzero(keys == 0)
        return sum(int((block[0][unset + 1] - block[0][unset]).sum()) for block in blocks)

    left, gained = rank.sum(open_links, keys, *sides), np.inf
    while left:
        rank.monitor.update("labelling distant nodes", 0, f"{left:,} links to go")
        shared = share(rank, keys, 1, np.int64).rows.ravel()
        if left <= room and gained < left / 4:
            return _finish(rank, keys, shared, sides)

        def advance(first: int, keys: Array, *blocks: Any, shared: Array = shared) -> int:
            for block in blocks:
                search.greatest_neighbour(block[0], block[1], shared, first, keys.ravel())
            return open_links(keys, *blocks)

        gained = left - (left := rank.sum(advance, rank.first, keys, *sides))
        if not gained:
            return


def _finish(rank: Rank, keys: Vector, shared: Array, sides: list[Any]) -> None:
    """Take one hop, then search the graph of the nodes that were unset, which every rank gathers."""
    ids = rank.shared(1, np.int64, slot=1)
    rank.each(lambda out, span: np.copyto(out[:, 0], np.arange(span.start, span.stop)), ids, rank.span)
    ids.exchange()

    def extract(span: range, first: int, keys: Array, *blocks: Any) -> tuple[Array, Array, Array]:
        keys, pairs = keys.ravel(), []
        unset = np.flatnonzero((keys == 0) & np.any([block[0][1:] > block[0][:-1] for block in blocks], axis=0))
        for starts, index, _ in blocks:
            search.greatest_neighbour(starts, index, shared, first, keys)
            begins, lengths = starts[unset].astype(np.int64), (starts[unset + 1] - starts[unset]).astype(np.int64)
            columns = index[np.repeat(begins - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())]
            both = shared[columns] == 0
            pairs.append([np.repeat(unset + span.start, lengths)[both], ids.rows[columns[both], 0]])
        links = np.concatenate(pairs, axis=1)
        return unset + span.start, keys[unset], links[:, np.argsort(links[0], kind="stable")]

    nodes, found, links = (
        np.concatenate(parts, axis=-1) for parts in zip(*rank.collect(extract, rank.span, rank.first, keys, *sides))
    )
    starts = np.append(np.searchsorted(links[0], nodes), links.shape[1])
    search.spread(starts, np.searchsorted(nodes, links[1]), found, *np.empty((2, len(nodes)), np.int64))

    def write(span: range, keys: Array) -> None:
        here = slice(*np.searchsorted(nodes, [span.start, span.stop]))
        keys[nodes[here] - span.start, 0] = found[here]

    rank.each(write, rank.span, keys)
