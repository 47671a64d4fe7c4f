"""The cuts of all prefixes of an order, in one pass."""

import threading
from typing import Any

import numpy as np

from distgssl.kernels import cuts
from distgssl.linalg.vectors import Vector
from distgssl.runtime.matrix import Matrix
from distgssl.runtime.rows import Rows


def cut_changes(matrix: Matrix, gamma: float, score: Vector, volume: Vector) -> Vector:
    """Return what each node adds to the cut 1ᵀL^γ1, for γ = 1 or 2, when nodes join by falling score."""
    rank, rows = matrix.rank, Rows(matrix)
    blocks, scores = rows.blocks, rows.gather(score).ravel()
    if gamma == 1:
        out = rank.vector()
        rank.each(
            lambda block, first, out: cuts.first_power(*block, scores, first, out.ravel()), blocks, rows.first, out
        )
        return out
    unit = 2.0 ** (np.ceil(np.log2(rank.sum(np.sum, volume) or 1)) - 61)
    (totals, own), lock = rows.room(1, np.int64, scores.nbytes), threading.Lock()
    totals[:] = 0

    def scatter(block: Any, first: int) -> None:
        nodes, changes = np.empty((2, len(block[1]) + len(block[0]) - 1), np.int64)
        order = np.empty(int(np.diff(block[0]).max(initial=0)) + 1, np.int64)
        cuts.second_power(*block, scores, first, unit, nodes, order, changes)
        with lock:
            np.add.at(totals.ravel(), nodes, changes)

    rank.each(scatter, blocks, rows.first)
    rows.halo.give_back(rank.comm, totals, np.add)
    return rank.store(own * unit)
