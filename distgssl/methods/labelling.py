"""Models, and solving for the classes of one or more sets of labels in batches of columns that share passes."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from distgssl.base.types import Array, Report
from distgssl.graph.search import components
from distgssl.kernels import dense
from distgssl.linalg.refine import Solution
from distgssl.linalg.vectors import Loop, Vector, beside, isin, lazily, ratio
from distgssl.methods.decision import Decision, Leaders, Rule, ScoreBatch, decide
from distgssl.methods.seeds import Seeds, batch_width, one_hot, side_by_side
from distgssl.runtime.columns import Outputs
from distgssl.runtime.rank import Rank, within
from distgssl.runtime.warm import WarmStart

T = TypeVar("T")
BALANCES = {"none": None, "mass": 0.0, "adaptive": 0.5, "tempered": 0.5, "counts": 1.0}
"""Each class's mass is made proportional to this power of its number of labels."""


class Model:
    """A method on a graph."""

    report: Report
    state: Outputs = {}  # noqa: RUF012
    """What a later run can start from, besides the scores."""

    def label(self, sets: list[Seeds], rule: Rule, finish: Callable[[int, Decision], T]) -> list[T]:
        """Label the graph from each set in turn, and return ``finish(i, decision)`` for each."""
        raise NotImplementedError


def class_factors(balance: str, mass: Array, counts: Array) -> Array:
    """Return the factor for each class's scores."""
    power = BALANCES[balance]
    return np.ones(len(counts)) if power is None else ratio(counts**power, abs(mass))


def reached(rank: Rank, seeds: Seeds, first: int, width: int) -> Vector:
    """Say, for a batch of classes, which nodes a path joins to one of their labels."""
    labels = components(rank)
    homes = rank.rows(labels, seeds.nodes).ravel()
    return beside(*(isin(labels, np.unique(homes[seeds.codes == code])) for code in range(first, first + width)))


def warm_guess(
    rank: Rank, start: WarmStart | None, seeds: Seeds, first: int, width: int, prefix: str = ""
) -> Vector | None:
    """Return a batch's earlier scores, without those in components that their class's labels have since left."""
    guess = start and start.vector(rank, [f"{prefix}{code}" for code in range(first, first + width)], width)
    if guess:
        rank.each(np.multiply, guess, reached(rank, seeds, first, width), guess)
    return guess or None


def add_to_seeds(rank: Rank, scores: Vector, seeds: Seeds, first: int, amount: float) -> None:
    """Add a multiple of y to the batch that starts at column `first`."""
    seeds = seeds.where((seeds.codes >= first) & (seeds.codes < first + scores.columns))

    def add(span: range, scores: Array) -> None:
        here = within(seeds.nodes, span)
        scores[seeds.nodes[here] - span.start, seeds.codes[here] - first] += amount * seeds.weights[here]

    rank.each(add, rank.span, scores)


def _mixed(rank: Rank, f: Vector, root: Vector) -> Array:
    """Say, from 0 to 1, how near each column is to the stationary scores, where any head start would win every node."""
    some = slice(None, None, rank.nodes // 100_000 + 1)
    held, even = (lazily(lambda x, root: x[some] * root[some], x, root) for x in (f, root))
    gap = abs(ratio(held, rank.sum(dense.column_sums, held)) - ratio(even, rank.sum(dense.column_sums, even)))
    return (1.5 - rank.sum(dense.column_sums, gap)).clip(0, 1)


class ScoringModel(Model):
    """Turns each class's column y into scores f. The greatest wins, which for two classes is Zhou's sign f."""

    rank: Rank
    balance: str
    start: WarmStart | None
    own = 0.0
    """How much of its own label a node's score holds outright."""
    teleports = False
    """Scores reach nodes that no path does."""
    support: Vector | None = None
    """As in `Rule`."""
    density: Vector | None = None
    """The weights under which f has the same total as y, if not ones."""

    def solve(self, y: Vector, guess: Vector | None = None) -> Solution:
        """Return f, and a residual on the same scale."""
        raise NotImplementedError

    def _finished(self, decision: Decision, seeds: Seeds) -> Decision:
        """Give kept scores their own labels back, and their factors."""
        for batch in decision.batches:
            own = seeds.where(
                (seeds.codes >= batch.first_class) & (seeds.codes < batch.first_class + len(batch.factors))
            )
            add_to_seeds(self.rank, batch.scores, own, batch.first_class - batch.start, self.own)
            factors = np.ones(batch.scores.columns)
            factors[batch.start :][: len(batch.factors)] = batch.factors
            self.rank.each(np.multiply, batch.scores, factors, batch.scores)
        return decision

    def _score(
        self,
        sets: list[Seeds],
        solve: Callable[[Seeds, int, int], Solution],
        keeping: bool,
        finish: Callable[[int, Leaders], T],
    ) -> Loop:
        """Solve a batch of columns at a time. Returns the `results` of `finish` for each set, and the effort."""
        rank, columns, classes = self.rank, side_by_side(sets), sets[0].classes
        width = batch_width(rank, columns.classes)
        for s in rank.loop("batches", lambda: {"leaders": None, "results": [], "iterations": 0, "residual": 0.0}):
            first, rank.batch = s.step * width, (s.step, -(-columns.classes // width))
            last, solution = min(first + width, columns.classes), solve(columns, first, width)
            f = rank.set_aside(solution.x) if keeping else solution.x
            s.iterations, s.residual = s.iterations + solution.iterations, max(s.residual, solution.relative)
            density = self.density if self.balance in ("tempered", "adaptive") else None
            mass = rank.sum(dense.column_sums, f, density or dense.ONES)
            factors = class_factors(self.balance, mass[: last - first], columns.totals[first:last])
            add_to_seeds(rank, f, columns, first, -self.own)  # a labelled node is judged by the rest of the graph
            if density and self.balance == "adaptive":
                means = columns.totals.reshape(-1, classes).mean(axis=1).repeat(classes)
                factors *= (columns.totals / means)[first:last] ** (-_mixed(rank, f, density)[: last - first] / 2)
            for i in range(first // classes, (last - 1) // classes + 1):
                low, high = max(first, i * classes), min(last, (i + 1) * classes)
                batch = ScoreBatch(f, low - first, factors[low - first : high - first], low - i * classes)
                s.leaders = s.leaders or Leaders.start(rank)
                s.leaders.add(rank, batch, solution.residual, keeping)
                if high == (i + 1) * classes:
                    result, s.leaders = finish(i, s.leaders), None
                    s.results.append(result)
            if last == columns.classes:
                return s
            solution = f = batch = None  # type: ignore[assignment]  # before the next batch's are made
        raise AssertionError

    def settled(self, seeds: Seeds) -> Leaders | None:
        """Return scores that more iterations would not change in any way that matters, if it can stop early."""
        return None

    def label(self, sets: list[Seeds], rule: Rule, finish: Callable[[int, Decision], T]) -> list[T]:
        rank, rule = self.rank, replace(rule, teleports=self.teleports, support=self.support)
        self.report["balance"] = self.balance

        def solve(columns: Seeds, first: int, width: int) -> Solution:
            return self.solve(one_hot(rank, columns, first, width), warm_guess(rank, self.start, columns, first, width))

        def judge(i: int, leaders: Leaders) -> T:
            decision = decide(rank, leaders, sets[i], rule)
            return finish(i, self._finished(decision, sets[i]) if rule.keep_scores else decision)

        if leaders := self.settled(sets[0]):
            return [judge(0, leaders)]
        s = self._score(sets, solve, rule.keep_scores or rule.priors is not None, judge)
        self.report.update(iterations=s.iterations, residual=s.residual)
        return s.results
