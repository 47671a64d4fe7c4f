"""Labelled nodes, and the columns that they make."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from distgssl.base.types import Array
from distgssl.linalg.vectors import Product, Vector
from distgssl.runtime.rank import Rank


@dataclass(frozen=True)
class Seeds:
    """Nodes in increasing order, each with a class below `classes` and a strength: the entries of y."""

    nodes: Array
    codes: Array
    classes: int
    weights: Array

    @classmethod
    def of(cls, nodes: Array, codes: Array | None = None, classes: int = 1) -> "Seeds":
        """Return labels that count alike, by default all of one class."""
        return cls(nodes, np.zeros(len(nodes), np.int64) if codes is None else codes, classes, np.ones(len(nodes)))

    def as_one(self) -> "Seeds":
        """Return them as one class."""
        return Seeds(self.nodes, np.zeros(len(self.nodes), np.int64), 1, self.weights)

    @property
    def totals(self) -> Array:
        """The weight of each class."""
        return np.bincount(self.codes, self.weights, self.classes)

    @property
    def counts(self) -> Array:
        """The labels of each class."""
        return np.bincount(self.codes, minlength=self.classes)

    def where(self, keep: Array) -> "Seeds":
        """Return some of the labels."""
        return Seeds(self.nodes[keep], self.codes[keep], self.classes, self.weights[keep])

    def single(self) -> "Seeds":
        """Return each node's strongest class. A node whose strongest classes tie is left out."""
        nodes, which = np.unique(self.nodes, return_inverse=True)
        if len(nodes) == len(which):
            return self
        np.maximum.at(most := np.zeros(len(nodes)), which, self.weights)
        leads = self.weights >= most[which] * (1 - 1e-9)
        return self.where(leads & (np.bincount(which, leads) == 1)[which])

    def times(self, factors: Array) -> "Seeds":
        """Return them with each one's strength multiplied."""
        return Seeds(self.nodes, self.codes, self.classes, self.weights * factors)

    def turns(self, seed: int) -> Array:
        """Return each label's place in a seeded random order of its class."""
        order = np.lexsort((np.random.default_rng(seed).random(len(self.codes)), self.codes))
        turns = np.empty(len(order), np.int64)
        turns[order] = np.arange(len(order)) - (np.cumsum(self.counts) - self.counts)[self.codes[order]]
        return turns

    def folds(self, count: int) -> Array:
        """Deal the labels into folds, class by class. A class's only label goes in none, and gets -1."""
        folds = (self.turns(0) + (np.cumsum(self.counts) - self.counts)[self.codes]) % count
        return np.where(self.counts[self.codes] > 1, folds, -1)


def side_by_side(sets: list[Seeds]) -> Seeds:
    """Give each set's classes their own columns. A node may then appear several times."""
    starts = np.cumsum([0, *(seeds.classes for seeds in sets)])
    nodes = np.concatenate([seeds.nodes for seeds in sets])
    order = np.argsort(nodes, kind="stable")
    codes = np.concatenate([seeds.codes + start for seeds, start in zip(sets, starts)])
    return Seeds(nodes[order], codes[order], int(starts[-1]), np.concatenate([seeds.weights for seeds in sets])[order])


def batch_width(rank: Rank, columns: int) -> int:
    """Return the power of two in which to take `columns` columns."""
    return min(rank.width, 1 << (columns - 1).bit_length())


def copy_columns(out: Array, to: int, x: Array, start: int) -> None:
    """Copy as many columns as fit, from one on to another on."""
    count = min(out.shape[1] - to, x.shape[1] - start)
    out[:, to : to + count] = x[:, start : start + count]


def in_bands(rank: Rank, product: Product, x: Vector, out: Vector) -> None:
    """Apply a product to any number of columns, a batch at a time."""
    width = batch_width(rank, x.columns)
    if x.columns == width:
        product(x, out)
        return
    band, result = (rank.vector(width, x.dtype, hot=True) for _ in range(2))
    for first in range(0, x.columns, width):
        rank.each(copy_columns, band, 0, x, first)
        product(band, result)
        rank.each(copy_columns, out, first, result, 0)


def one_hot(rank: Rank, seeds: Seeds, first: int, width: int, dtype: DTypeLike = np.float64) -> Vector:
    """Return y: the columns of the classes from `first` on."""
    seeds = seeds.where((seeds.codes >= first) & (seeds.codes < first + width))
    return rank.placed(seeds.nodes, seeds.codes - first, seeds.weights.astype(dtype), width)


def random_signs(rank: Rank, first: int, width: int) -> Vector:
    """Return some columns of a fixed random matrix of ±1, the same however the work is divided."""

    def rows(i: int) -> Array:
        span = rank.span[i]
        draws = [
            np.random.default_rng([span.start, j]).integers(0, 2, len(span), bool) for j in range(first, first + width)
        ]
        return np.where(np.stack(draws, axis=1), 1.0, -1.0)

    return Vector(rows)
