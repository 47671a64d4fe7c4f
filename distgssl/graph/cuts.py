"""The cuts of all prefixes of an order, in one pass."""

import threading
from typing import Any

import numpy as np

from distgssl.kernels import cuts
from distgssl.linalg.vectors import Vector
from distgssl.runtime.matrix import Matrix, gather


def cut_changes(matrix: Matrix, gamma: float, score: Vector, volume: Vector) -> Vector:
    """Return what each node adds to the cut 1ᵀL^γ1, for γ = 1 or 2, when nodes join by falling score."""
    rank, blocks = matrix.rank, matrix.blocks
    scores = gather(rank, score).rows.ravel()
    if gamma == 1:
        out = rank.vector()
        rank.each(
            lambda block, first, out: cuts.first_power(*block, scores, first, out.ravel()), blocks, rank.first, out
        )
        return out
    unit = 2.0 ** (np.ceil(np.log2(rank.sum(np.sum, volume) or 1)) - 61)
    totals, lock = rank.gathered(1, np.int64, slot=1), threading.Lock()
    totals.rows[:] = 0

    def scatter(block: Any, first: int) -> None:
        nodes, changes = np.empty((2, len(block[1]) + len(block[0]) - 1), np.int64)
        order = np.empty(int(np.diff(block[0]).max(initial=0)) + 1, np.int64)
        cuts.second_power(*block, scores, first, unit, nodes, order, changes)
        with lock:
            np.add.at(totals.rows.ravel(), nodes, changes)

    rank.each(scatter, blocks, rank.first)
    totals.return_halo()
    return rank.map(lambda totals: totals * unit, totals)
