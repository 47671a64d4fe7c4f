"""Labelled nodes, and the columns that they make."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgssl.runtime.memory import Computed, Parted
from distgssl.runtime.rank import Rank, within

Array = NDArray[Any]


@dataclass(frozen=True)
class Known:
    """Nodes in increasing order, each with a class below `classes` and a strength: the entries of y."""

    nodes: Array
    codes: Array
    classes: int
    weights: Array

    @classmethod
    def of(cls, nodes: Array, codes: Array | None = None, classes: int = 1) -> "Known":
        """Return labels that count alike, by default all of one class."""
        return cls(nodes, np.zeros(len(nodes), np.int64) if codes is None else codes, classes, np.ones(len(nodes)))

    def as_one(self) -> "Known":
        """Return them as one class."""
        return Known(self.nodes, np.zeros(len(self.nodes), np.int64), 1, self.weights)

    @property
    def totals(self) -> Array:
        """The weight of each class."""
        return np.bincount(self.codes, self.weights, self.classes)

    @property
    def counts(self) -> Array:
        """The labels of each class."""
        return np.bincount(self.codes, minlength=self.classes)

    def where(self, keep: Array) -> "Known":
        """Return some of the labels."""
        return Known(self.nodes[keep], self.codes[keep], self.classes, self.weights[keep])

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


def side_by_side(sets: list[Known]) -> Known:
    """Give each set's classes their own columns. A node may then appear several times."""
    starts = np.cumsum([0, *(known.classes for known in sets)])
    nodes = np.concatenate([known.nodes for known in sets])
    order = np.argsort(nodes, kind="stable")
    codes = np.concatenate([known.codes + start for known, start in zip(sets, starts)])
    return Known(nodes[order], codes[order], int(starts[-1]), np.concatenate([known.weights for known in sets])[order])


def batch_width(rank: Rank, columns: int) -> int:
    """Return the power of two in which to take `columns` columns."""
    return min(rank.width, 1 << (columns - 1).bit_length())


def one_hot(rank: Rank, known: Known, first: int, width: int, value: float = 1.0) -> Parted:
    """Return the indicator columns of the classes from `first` on, times `value`."""
    known = known.where((known.codes >= first) & (known.codes < first + width))

    def rows(i: int) -> Array:
        span = rank.span[i]
        out, here = np.zeros((len(span), width)), within(known.nodes, span)
        out[known.nodes[here] - span.start, known.codes[here] - first] = value * known.weights[here]
        return out

    return Computed(rows)


def random_signs(rank: Rank, first: int, width: int) -> Parted:
    """Return some columns of a fixed random matrix of ±1, the same however the work is divided."""

    def rows(i: int) -> Array:
        span = rank.span[i]
        draws = [
            np.random.default_rng([span.start, j]).integers(0, 2, len(span), bool) for j in range(first, first + width)
        ]
        return np.where(np.stack(draws, axis=1), 1.0, -1.0)

    return Computed(rows)
