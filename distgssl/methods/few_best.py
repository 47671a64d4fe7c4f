"""The default for many classes: the undirected walk, keeping only each node's few best.

With g = D^−½ f, Theorem 3.3 is g = αD⁻¹Wg + y′, and a sweep of that costs the same for any number of classes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from distgssl.base.errors import ConvergenceError
from distgssl.base.types import Array
from distgssl.kernels import few_best
from distgssl.kernels.decide import BEST, TOTAL
from distgssl.kernels.few_best import KEPT
from distgssl.linalg.vectors import ratio
from distgssl.methods.decision import Decision, Leaders, Rule, decide
from distgssl.methods.labelling import Model
from distgssl.methods.seeds import Seeds
from distgssl.runtime.matrix import Matrix
from distgssl.runtime.rank import Rank, within
from distgssl.runtime.rows import Rows

ALPHA = 0.9
SETTLED = 1e-3
"""It stops when a sweep there and back changes no more than this share of the labels, or when the walk has no
more than this share of its mass left to spread. Near ties can swap for ever, as classes drop out and return."""


@dataclass
class FewBest(Model):
    """The model."""

    rank: Rank
    max_iter: int

    def label(self, sets: list[Seeds], rule: Rule, finish: Callable[[int, Decision], Any]) -> list[Any]:
        rank, (seeds,), matrix = self.rank, sets, Matrix(self.rank, "both")
        degree, whole = matrix.row_sums(), Rows(matrix)
        scale, own = rank.store(ratio(ALPHA, degree)), rank.rows(degree, seeds.nodes).ravel()
        # Each class's mass is the root of its labels' weight, as with ``--balance tempered``.
        own = np.where(own > 0, own / (own.mean() or 1), 1)
        y = seeds.weights / np.sqrt(own) * (seeds.totals**0.5 / seeds.times(np.sqrt(own)).totals)[seeds.codes]

        def sweep(span: range, block: Any, first: int, scale: Array, rows: Array, before: Array, way: int) -> int:
            here = within(seeds.nodes, span)
            starts = np.append(0, np.bincount(seeds.nodes[here] - span.start, minlength=len(span)).cumsum())
            labels, room = (starts, seeds.codes[here], y[here]), np.zeros(seeds.classes)
            seen = np.empty(seeds.classes + 1, np.int64)
            return few_best.sweep(*block, first, way == 1, scale.ravel(), *labels, before, rows, room, seen)

        def one_pass(rows: Any, way: int) -> int:
            rank.effort.passes += 1
            before = whole.gather(rows)
            return rank.sum(sweep, rank.span, whole.blocks, whole.first, scale, rows, before, way)

        for s in rank.loop("few best", lambda: {"rows": rank.vector(2 * KEPT, np.float32, hot=True)}):
            changed = (one_pass(s.rows, 0) + one_pass(s.rows, 1)) / rank.nodes
            rank.progress("classifying", changed, SETTLED)
            if changed <= SETTLED or ALPHA ** (2 * s.step) < SETTLED:
                break
            if s.step >= self.max_iter:
                raise ConvergenceError(
                    f"{changed:.1%} of the labels still change after {s.step} sweeps; raise --max-iter"
                )

        def lead(span: range, rows: Array, best: Array, label: Array) -> None:
            here = within(seeds.nodes, span)  # a labelled node is judged by the rest of the graph
            at = seeds.nodes[here] - span.start
            np.subtract.at(rows[:, :KEPT], at, y[here, None] * (rows[at, KEPT:] == seeds.codes[here, None]))
            winner, scores = np.zeros(len(rows), np.int64), rows[:, :KEPT]
            scores[at] = np.where(scores[at] > 1e-6 * y[here, None], scores[at], 0)
            winner[at] = scores[at].argmax(axis=1)
            everyone = np.arange(len(rows))
            best[:, BEST], best[:, TOTAL], label[:, 0] = (
                rows[everyone, winner],
                scores.sum(axis=1),
                rows[everyone, KEPT + winner],
            )

        leaders = Leaders.start(rank)
        rank.each(lead, rank.span, s.rows, leaders.best, leaders.label)
        self.report = {"classes_kept": KEPT, "iterations": 2 * s.step + 2, "residual": changed, "stopped_by": "settled"}
        return [finish(0, decide(rank, leaders, seeds, rule, rank.store(leaders.best.band(TOTAL, TOTAL + 1) > 0)))]
