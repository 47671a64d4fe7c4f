"""What the links alone say: connected components, and each node's nearest labelled ones."""

from typing import Any

import numpy as np

from distgssl.base.types import Array
from distgssl.kernels import search
from distgssl.linalg.vectors import Vector, isin, lazily
from distgssl.runtime.far import NO_TURN, Far, Turns
from distgssl.runtime.matrix import Matrix
from distgssl.runtime.rank import Rank

LINK_BYTES = 64
"""Memory for one end of a link, with its share of the nodes, while the last part of a search is gathered."""
FIRST_HOPS, MOST_PASSES = 8, 500
"""After so many hops, a frontier that would need more passes than this at its present pace is followed on disk."""
STEPS_PER_MAPPING = 1 << 10
"""A step on disk can make several pages resident, so the files are mapped anew after this many."""


def _spread_out(rank: Rank, x: Vector) -> Far:
    """Put some integers at the slots, halo included, with sums of zero."""
    far, halo = Far(rank, 1, np.int64, False), rank.halo
    rank.each(halo.copy_in, rank.index, x, far.x)
    halo.fetch(rank.comm, far.x)
    far.y[:] = 0
    return far


def _take_in(rank: Rank, far: Far, combine: Any, x: Vector) -> None:
    """Combine the sums at the slots, those of other ranks included, into x."""
    halo = rank.halo

    def take(i: int, x: Array) -> None:
        x[halo.rows[i]] = combine(x.take(halo.rows[i], axis=0), far.y[halo.own(i)])

    halo.give_back(rank.comm, far.y, combine)
    rank.each(take, rank.index, x)


def _find_components(rank: Rank) -> Vector:
    """Join what this rank's own links join, in a forest of the halo below, its own nodes and the halo above."""
    halo, kind = rank.halo, np.uint32 if rank.nodes <= 1 << 32 else np.int64
    below, size = halo.first[0], rank.allotment.nodes + halo.size
    parent, columns = np.split(rank.shared(size + halo.slots, kind, 16 * halo.slots), [size])
    own = lazily(lambda numbers: (numbers + (below - rank.bounds[0])).astype(kind), rank.numbers)
    parent[:below] = columns[:below] = np.arange(below)
    parent[below + rank.allotment.nodes :] = columns[halo.first[-1] :] = np.arange(below + rank.allotment.nodes, size)

    def begin(i: int, own: Array) -> None:
        parent[own[:, 0]], columns[halo.own(i)] = own[:, 0], own[halo.rows[i], 0]

    def unite(links: Any, own: Array) -> None:
        search.unite(links.inner.keys, own[:, 0], own[:, 0], parent)
        search.unite(links.outer.keys, own[:, 0], columns, parent)

    def roots_of(places: Array) -> Array:
        search.roots(parent, places.ravel(), out := np.empty(len(places), np.int64))
        return out

    rank.monitor.update("finding components")
    rank.each(begin, rank.index, own)
    rank.each(unite, rank.links, own)
    roots = rank.map(roots_of, own)
    if rank.comm.size == 1:
        return roots
    # Least labels cross between ranks until none falls.
    labels, least, far_roots, before = rank.store(rank.numbers), np.full(size, rank.nodes), roots_of(columns), np.inf
    while (total := rank.sum(np.sum, labels)) < before:
        far, before = _spread_out(rank, labels), total
        np.minimum.at(least, far_roots, far.x[:, 0])
        for i in range(rank.count):
            np.minimum.at(least, roots[i][:, 0], labels[i][:, 0])
        far.y[:, 0] = least[far_roots]
        rank.each(lambda roots, labels: least.take(roots, out=labels), roots, labels)
        _take_in(rank, far, np.minimum, labels)
    return labels


def components(rank: Rank) -> Vector:
    """Return the least node of each node's component, ignoring direction."""
    return rank.keep_vector("components", lambda: _find_components(rank))


def most_labelled(rank: Rank, nodes: Array) -> int:
    """Return the component that holds the most of some nodes."""
    homes, counts = np.unique(rank.rows(components(rank), nodes), return_counts=True)
    return int(homes[counts.argmax()])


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
    out, into = Matrix(rank, "out").row_counts(), Matrix(rank, "in").row_counts()
    degree, room = out + into if rank.graph.directed else out, min(rank.comm.gather(rank.spare())) // LINK_BYTES

    def open_ends() -> int:
        return int(rank.sum(lambda keys, degree: degree[keys == 0].sum(), keys, degree))

    left, gains = open_ends(), [np.inf]
    while left:
        rank.monitor.update("labelling distant nodes", 0, f"{left:,} links to go")
        crawling = len(gains) > FIRST_HOPS and gains[-1] < min(left / MOST_PASSES, 2 * gains[-FIRST_HOPS])
        if crawling or (left <= room and gains[-1] < left / 4):
            return _finish(rank, keys, degree, left, left <= room)
        _advance(rank, keys)
        gains.append(left - (left := open_ends()))
        if not gains[-1]:
            return


def _advance(rank: Rank, keys: Vector) -> None:
    """Take one hop."""
    far, turns, offered = _spread_out(rank, keys), Turns(rank), rank.vector(1, np.int64)

    def offer(i: int, links: Any, x: Array, y: Array) -> None:
        x, y = x.ravel(), y.ravel()
        turns.take(i, search.offer_greatest, links.outer.keys, x, y, far.x.ravel(), far.y.ravel())
        search.offer_greatest(links.inner.keys, x, y, x, y, *NO_TURN)

    rank.each(offer, rank.index, rank.links, keys, offered)
    _take_in(rank, far, np.maximum, offered)
    rank.each(lambda keys, offered: np.copyto(keys, offered, where=keys == 0), keys, offered)


def _finish(rank: Rank, keys: Vector, degree: Vector, ends: int, in_memory: bool) -> None:
    """Take one hop, then search the graph of the nodes that were unset, which every rank gathers."""
    unset, parts = rank.store((keys == 0) & (degree > 0)), rank.shard.parts
    firsts = np.cumsum([0, *rank.collect(np.count_nonzero, unset)]).tolist()
    numbers = rank.map(
        lambda i, unset: np.where(unset, unset.cumsum(axis=0) + (firsts[parts[i]] - 1), -1), rank.index, unset
    )
    _advance(rank, keys)
    far = _spread_out(rank, numbers)

    def extract(i: int) -> tuple[Array, Array]:
        (outer, inner, _), own = rank.links[i], numbers[i].ravel()
        pairs = np.empty((min(len(outer.keys) + len(inner.keys), int(degree[i][unset[i]].sum())), 2), np.int64)
        count = search.pick_links(outer.keys, own, far.x.ravel(), pairs)
        return keys[i][unset[i]], pairs[: count + search.pick_links(inner.keys, own, own, pairs[count:])]

    chains, filled = rank.temporary(2 * ends + 2, in_memory), 0
    heads, found, level, queue = (rank.temporary(firsts[-1] + 1, in_memory) for _ in range(4))
    steps = 1 << 24 if in_memory else STEPS_PER_MAPPING
    for p in (p for p in reversed(range(len(firsts) - 1)) if firsts[p] < firsts[p + 1]):
        hop, pairs = next(each for each in rank.comm.gather(extract(p - parts.start) if p in parts else None) if each)
        found[0][firsts[p] : firsts[p + 1]] = hop
        for start in range(0, len(pairs), steps):
            search.chain(pairs[start : start + steps], filled + 4 * start, heads[0], chains[0])
        filled += 4 * len(pairs)
    cursor = np.zeros(3, np.int64)
    while search.spread(heads[0], chains[0], found[0][:-1], level[0], queue[0], cursor, steps):
        rank.monitor.check()

    def write(i: int, keys: Array, unset: Array) -> None:
        keys[unset] = found[0][firsts[parts[i]] : firsts[parts[i] + 1]]

    rank.each(write, rank.index, keys, unset)
