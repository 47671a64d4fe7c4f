"""A synthetic crawl with planted classes. Any range of it can be made on its own, in bounded memory."""

from dataclasses import dataclass

import numpy as np

from distgssl.base.types import Array

U = np.uint64
SEGMENT = 1 << 16
"""Hosts never cross a multiple of this, so a segment's hosts follow from its number alone."""
INSIDE_HOST = 0.8
SAME_CLASS = 0.5
"""Of the links that leave their host, at least this share go to a host of the same class."""
MOST_LINKS = 4096


def _mix(values: Array, key: int) -> Array:
    x = (values.astype(U) + U(key % 2**64)) * U(0x9E3779B97F4A7C15)
    x = (x ^ (x >> U(31))) * U(0xD6E8FEB86659FD93)
    return x ^ (x >> U(29))


@dataclass(frozen=True)
class Crawl:
    """Hosts are ranges of pages with heavy-tailed sizes, and degrees are heavy-tailed in both directions.

    Classes are planted on runs of pages that hold whole hosts, in a fixed pattern, so that a link can aim at
    a class without a table of all hosts.
    """

    nodes: int
    degree: float
    classes: int
    dangling: float
    shuffled: bool
    seed: int

    @property
    def run(self) -> int:
        """Pages in a run of one class: a power of two, small enough that every class has several."""
        return int(min(SEGMENT // 8, 2 ** np.floor(np.log2(max(1, self.nodes / (8 * self.classes))))))

    def class_of(self, pages: Array) -> Array:
        """Return each page's planted class."""
        return pages // self.run % self.classes

    def ids(self, pages: Array) -> Array:
        """Return each page's id: itself, or its image under a seeded permutation (a Feistel network)."""
        if not self.shuffled:
            return pages
        half = U(((self.nodes - 1).bit_length() + 1) // 2)
        mask, ids, todo = (U(1) << half) - U(1), pages.astype(U), np.arange(len(pages))
        while len(todo):  # repeated on whatever lands past the last node
            left, right = ids[todo] >> half, ids[todo] & mask
            for turn in range(4):
                left, right = right, left ^ (_mix(right, 4 * self.seed + turn << 32) & mask)
            ids[todo] = left << half | right
            todo = todo[ids[todo] >= self.nodes]
        return ids.astype(np.int64)

    def segment(self, number: int) -> tuple[Array, Array, Array]:
        """Return one segment's distinct links in order, as pages, and a random number for each of its pages."""
        rng = np.random.default_rng([self.seed, number])
        start = number * SEGMENT
        size = min(SEGMENT, self.nodes - start)
        hosts = np.cumsum((20 * (1 + rng.pareto(1.1, size // 20 + 1))).clip(max=SEGMENT).astype(np.int64))
        cuts = np.unique(np.concatenate([hosts[hosts < size], np.arange(0, size, self.run), [size]]))
        # A lognormal with this spread has mean e^½. A few more are drawn, since some will repeat.
        mean = 1.13 * self.degree / (1 - self.dangling)
        degrees = (
            np.ceil(rng.lognormal(np.log(max(mean - 0.5, 0.1)) - 0.5, 1.0, size)).clip(max=MOST_LINKS).astype(np.int64)
        )
        sources = np.repeat(np.arange(size), np.where(rng.random(size) < self.dangling, 0, degrees))
        host = (np.searchsorted(cuts, np.arange(size), "right") - 1)[sources]
        # Early pages of a host draw more of its links, as home pages do.
        targets = start + cuts[host] + (np.diff(cuts)[host] * rng.random(len(sources)) ** 1.5).astype(np.int64)
        sources += start
        away = np.flatnonzero(rng.random(len(sources)) >= INSIDE_HOST)
        popular = (self.nodes * rng.random(len(away)) ** 3).astype(np.int64)
        far = (_mix(popular, self.seed) % U(self.nodes)).astype(np.int64)
        alike = far + (self.class_of(sources[away]) - self.class_of(far)) * self.run
        targets[away] = np.where((rng.random(len(away)) < SAME_CLASS) & (alike < self.nodes), alike, far)
        links = np.sort((sources - start) * self.nodes + targets)
        links = links[np.diff(links, prepend=-1) != 0]
        return links // self.nodes + start, links % self.nodes, rng.random(size)
