"""The labels that are hidden, to learn from how well the others predict them."""

from dataclasses import dataclass

import numpy as np

from distgssl.base.types import Array
from distgssl.methods.seeds import Seeds

FOLDS = 4
MOST_CELLS = 200_000
"""Held-out nodes times classes."""


@dataclass(frozen=True)
class HeldOut:
    """Labels that are hidden in turn, a fold at a time."""

    seeds: Seeds
    fold: Array
    training: list[Seeds]
    """For each fold, the labels that remain."""

    @classmethod
    def of(cls, seeds: Seeds, folds: int) -> "HeldOut":
        """Hide the first few of `FOLDS` folds."""
        single = seeds.single()
        fold = single.folds(FOLDS)
        used = [each for each in range(folds) if (fold == each).any()]
        held = np.flatnonzero(np.isin(fold, used))
        held = held[:: len(held) * seeds.classes // MOST_CELLS + 1]
        training = [seeds.where(~np.isin(seeds.nodes, single.nodes[fold == each])) for each in used]
        return cls(single.where(held), np.searchsorted(used, fold[held]), training)
