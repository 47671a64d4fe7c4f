"""What the links alone say: connected components, and each node's nearest labelled ones."""

from typing import Any

import numpy as np

from distgssl.base.types import Array
from distgssl.kernels import search
from distgssl.linalg.vectors import Vector, isin
from distgssl.runtime.matrix import Matrix, gather
from distgssl.runtime.rank import Rank

LINK_BYTES = 64
"""Memory for one link, with its share of the nodes, while the last part of a search is gathered."""
FIRST_HOPS, MOST_PASSES = 8, 500
"""After so many hops, a frontier that would need more passes than this at its present pace is followed on disk."""
STEPS_PER_MAPPING = 1 << 10
"""A step on disk can make several pages resident, so the files are mapped anew after this many."""


def _sides(rank: Rank) -> list[Any]:
    return [Matrix(rank, side).blocks for side in ("out", "in")[: 1 + rank.graph.directed]]


def components(rank: Rank) -> Vector:
    """Return the least node of each node's component, ignoring direction."""

    def make() -> Vector:
        sides = _sides(rank)[: 1 if rank.comm.size == 1 else 2]
        labels, parent = rank.gathered(1, np.int64), rank.gathered(1, np.int64, slot=1).rows.ravel()
        for start in range(0, len(parent), 1 << 20):
            parent[start : start + (1 << 20)] = np.arange(start, min(len(parent), start + (1 << 20)))
        for blocks in sides:
            for i in range(rank.count):
                rank.monitor.update("finding components", i / rank.count)
                search.unite(*blocks[i][:2], rank.first[i], parent)
        rank.each(np.copyto, labels, rank.numbers)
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
    return isin(labels, np.unique(rank.rows(labels, nodes)))


def hops_to_reach(matrix: Matrix, nodes: Array, share: float) -> float:
    """Return within how many hops of `nodes` a share lies of all that they reach. It is at least one.

    Past `MOST_PASSES` hops, the search is taken to go on at its mean pace.
    """
    rank, counts = matrix.rank, [len(nodes)]
    goal = share * rank.sum(np.count_nonzero, joined_to(rank, nodes))
    reached = rank.store(rank.indicator(nodes, np.float32))
    while counts[-1] < goal and len(counts) <= MOST_PASSES:
        rank.each(np.sign, matrix.times(reached, out=reached, add=True), reached)
        counts.append(rank.sum(np.count_nonzero, reached))
    return max(1.0, float(np.interp(goal, counts, range(len(counts))) * max(1, goal / counts[-1])))


def fill_from_nearest(rank: Rank, keys: Vector) -> None:
    """Give every node whose key is zero the greatest key among the nearest nodes with a positive one.

    A negative key blocks the way.

    The frontier advances by one pass for each hop while that pays. Then one breadth-first search ends it, in memory
    or on disk, so a long chain costs time in proportion to its length.
    """
    sides = _sides(rank)
    room = min(rank.comm.gather(rank.spare())) // LINK_BYTES

    def open_links(keys: Array, *blocks: Any) -> int:
        unset = np.flatnonzero(keys == 0)
        return sum(int((block[0][unset + 1] - block[0][unset]).sum()) for block in blocks)

    left, gains = rank.sum(open_links, keys, *sides), [np.inf]
    while left:
        rank.monitor.update("labelling distant nodes", 0, f"{left:,} links to go")
        keyed = gather(rank, keys, np.int64).rows.ravel()
        crawling = len(gains) > FIRST_HOPS and gains[-1] < min(left / MOST_PASSES, 2 * gains[-FIRST_HOPS])
        if crawling or (left <= room and gains[-1] < left / 4):
            return _finish(rank, keys, keyed, sides, left, left <= room)

        def advance(first: int, keys: Array, *blocks: Any, keyed: Array = keyed) -> int:
            for block in blocks:
                search.greatest_neighbour(block[0], block[1], keyed, first, keys.ravel())
            return open_links(keys, *blocks)

        gains.append(left - (left := rank.sum(advance, rank.first, keys, *sides)))
        if not gains[-1]:
            return


def _finish(rank: Rank, keys: Vector, keyed: Array, sides: list[Any], links: int, in_memory: bool) -> None:
    """Take one hop, then search the graph of the nodes that were unset, which every rank gathers."""

    def unset_rows(first: int, span: range, *blocks: Any) -> Array:
        linked = np.any([block[0][1:] > block[0][:-1] for block in blocks], axis=0)
        return np.flatnonzero((keyed[first : first + len(span)] == 0) & linked)

    # The unset nodes are numbered in order, and each learns its neighbours' numbers from a gathered vector.
    counts = rank.collect(lambda *pieces: len(unset_rows(*pieces)), rank.first, rank.span, *sides)
    firsts, numbers = np.cumsum([0, *counts]).tolist(), rank.gathered(1, np.int64, slot=1)

    def number(i: int, out: Array, *pieces: Any) -> None:
        p = rank.shard.parts[i]
        out[unset_rows(*pieces), 0] = np.arange(firsts[p], firsts[p + 1])

    rank.each(number, rank.index, numbers, rank.first, rank.span, *sides)
    numbers.exchange()

    def extract(i: int) -> tuple[Array, Array, Array]:
        blocks, own = [side[i] for side in sides], keys[i].ravel()
        rows, pairs = unset_rows(rank.first[i], rank.span[i], *blocks), []
        for starts, index, _ in blocks:
            search.greatest_neighbour(starts, index, keyed, rank.first[i], own)
            begins, lengths = starts[rows].astype(np.int64), (starts[rows + 1] - starts[rows]).astype(np.int64)
            columns = index[np.repeat(begins - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())]
            both = keyed[columns] == 0
            pairs.append([np.repeat(np.arange(len(rows)), lengths)[both], numbers.rows[columns[both], 0]])
        sources, targets = np.concatenate(pairs, axis=1)
        return own[rows], np.bincount(sources, minlength=len(rows)), targets[np.argsort(sources, kind="stable")]

    index, filled = rank.temporary(links, in_memory), 0
    starts, found, level, queue = (rank.temporary(firsts[-1] + 1, in_memory) for _ in range(4))
    for p in (p for p, count in enumerate(counts) if count):
        own = extract(p - rank.shard.parts.start) if p in rank.shard.parts else None
        hop, degrees, targets = next(each for each in rank.comm.gather(own) if each)
        found[0][firsts[p] : firsts[p + 1]] = hop
        starts[0][firsts[p] + 1 : firsts[p + 1] + 1] = filled + np.cumsum(degrees)
        index[0][filled : filled + len(targets)] = targets
        filled += len(targets)
    cursor, steps = np.zeros(4, np.int64), 1 << 24 if in_memory else STEPS_PER_MAPPING
    while search.spread(starts[0], index[0], found[0][:-1], level[0], queue[0], cursor, steps):
        rank.monitor.check()

    def write(i: int, keys: Array, *pieces: Any) -> None:
        p = rank.shard.parts[i]
        keys[unset_rows(*pieces), 0] = found[0][firsts[p] : firsts[p + 1]]

    rank.each(write, rank.index, keys, rank.first, rank.span, *sides)
