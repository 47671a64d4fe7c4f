"""Evidence from three walks: a far-reaching undirected one, and short ones among authorities and among hubs."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

from distgssl.base.types import Array, Report
from distgssl.graph.search import components, most_labelled
from distgssl.kernels import dense, evidence
from distgssl.linalg.vectors import Loop, Vector, lazily, ratio
from distgssl.methods import settling, walks
from distgssl.methods.auto.folds import HeldOut
from distgssl.methods.decision import Leaders, ScoreBatch, trusted
from distgssl.methods.labelling import warm_guess
from distgssl.methods.precision import CHEAP
from distgssl.methods.seeds import Seeds, batch_width, copy_columns, one_hot, side_by_side
from distgssl.methods.theta import OneStep, Regularised
from distgssl.runtime.matrix import Matrix
from distgssl.runtime.rank import Rank
from distgssl.runtime.warm import WarmStart

FAR_ALPHA, NEAR_ALPHA = 0.99, 0.7
ROUGH = 0.03
"""Learning solves to this residual, times the root of the labelled share: the fewer the labels, the fainter f."""
HASTY = 5
"""Unless solves are `CHEAP`, learning takes only so many iterations."""
FIRST_TOL, CAUTION = 4e-5, 3.0
"""The tolerance that usually settles the answer, and how far directions and the population's fit magnify an error."""
FLOOR = 0.02
"""Added to each share, over the number of classes, so that a walk that never arrives has a finite say."""


class Walks:
    """Each walk's scores, as the logarithms of their shares. The undirected walk also gives a `direction`.

    On a well-mixed graph, shares hardly differ from the mixture that all of a component tends to as α nears one. Their
    direction away from that mixture still tells the class.
    """

    typical: ClassVar[dict[str, tuple[float, ...]]] = {
        "undirected": (0.6, 0.1, -0.6, 0.0),
        "direction": (2.1, 1.2, 0.0, 0.0),
        "authority": (0.15, 0.65, 0.8, 0.0),
        "hub": (0.15, 0.7, 0.3, 0.0),
    }

    def __init__(
        self, rank: Rank, seeds: Seeds, preconditioner: str | None, tol: float, limit: int, start: WarmStart | None
    ) -> None:
        self.rank, self.seeds, self.start, self.cheap = rank, seeds, start, rank.graph.edges * seeds.classes <= CHEAP
        out, into = Matrix(rank, "out").row_sums(), Matrix(rank, "in").row_sums()
        self._degrees = {"undirected": out + into if rank.graph.directed else out, "authority": into, "hub": out}
        scale = rank.store(walks.inverse_root(self._degrees["undirected"]))
        theta = OneStep(rank, scale, scale if rank.graph.directed else None)  # on W + Wᵀ, which needs no merging
        self.far = Regularised(theta, FAR_ALPHA, preconditioner, tol, limit)
        self._main = components(rank) == most_labelled(rank, seeds.nodes)
        self._sides = ("authority", "hub")[: 1 + rank.graph.directed]  # without direction, they are one walk

    def _equal_masses(self, seeds: Seeds) -> Seeds:
        """Scale labels for the undirected walk, so that each carries the same mass, whatever its degree."""
        return seeds.times(walks.inverse_root(self._degree("undirected", seeds)))

    def _near(self, walk: str, seeds: Seeds, first: int, width: int) -> Vector:
        """Return Θy + αΘ²y for a two-step walk."""
        rank, theta = self.rank, getattr(walks, walk)(self.rank)
        y = one_hot(rank, seeds, first, width, np.float32)
        x, out = rank.vector(width, np.float32, hot=True), rank.vector(width, np.float32, hot=True)
        theta.times(y, x)
        rank.each(dense.recur, x, y, x, (NEAR_ALPHA, 1, 0))
        theta.times(x, out)
        return out

    def _degree(self, walk: str, seeds: Seeds) -> Array:
        return self.rank.rows(self._degrees[walk], seeds.nodes).ravel()

    def _factors(self, walk: str, seeds: Seeds) -> Array:
        """Return what gives each class's scores a mass of one. Walks keep the mass of their labels."""
        degrees = self._degree(walk, seeds)
        return ratio(1.0, seeds.times(degrees > 0 if walk == "undirected" else np.sqrt(degrees)).totals)

    def _to_log_shares(self, walk: str, seeds: Seeds) -> Callable[[Array], Array]:
        """Return what changes rows of scores in place."""
        factors = self._factors(walk, seeds)

        def change(scores: Array) -> Array:
            evidence.to_shares(scores, factors, FLOOR / seeds.classes)
            return np.log(scores, out=scores)

        return change

    def _direction(self, seeds: Seeds, weight: float) -> Callable[[Array, Array, Array], None]:
        """Return what adds the direction to logits. Only the component with the most labels is taken to be mixed."""
        inside = seeds.times(self.rank.rows(self._main, seeds.nodes).ravel()).totals
        mixtures = np.array([0 * inside, ratio(inside, inside.sum())])
        factors = np.array([ratio(1.0, seeds.totals), walks.inverse_root(inside)])
        return lambda scores, main, logits: evidence.add_direction(
            scores, main.ravel(), mixtures, factors, weight, np.empty(seeds.classes), logits
        )

    def held_out(self, held: HeldOut) -> Array:
        """Solve each fold roughly, and keep only the hidden nodes' rows."""
        rank, nodes, classes = self.rank, held.seeds.nodes, self.seeds.classes
        columns, main = side_by_side(held.training), rank.rows(self._main, nodes)
        width, found = batch_width(rank, columns.classes), {}
        rough, limit = ROUGH * np.sqrt(len(self.seeds.nodes) / rank.nodes), self.far.limit if self.cheap else HASTY

        def rows(walk: str, first: int) -> Array:
            if walk == "undirected":
                y = one_hot(rank, self._equal_masses(columns), first, width)
                return rank.rows(self.far.roughly(y, rough, limit), nodes)
            return rank.rows(self._near(walk, columns, first, width), nodes)

        for walk in ("undirected", *self._sides):
            batches = [rank.remember("folds", lambda: rows(walk, first)) for first in range(0, columns.classes, width)]
            scores = np.hstack(batches)[:, : columns.classes].reshape(len(nodes), -1, classes)
            found[walk] = scores[np.arange(len(nodes)), held.fold].astype(np.float32)
        direction = np.zeros((len(nodes), classes), np.float32)
        for fold, training in enumerate(held.training):
            here, added = held.fold == fold, direction[held.fold == fold]
            self._direction(training, 1.0)(found["undirected"][here], main[here], added)
            direction[here] = added
            for walk, scores in found.items():
                scores[here] = self._to_log_shares(walk, training)(scores[here])
        return np.stack([found["undirected"], direction, found["authority"], found.get("hub", found["authority"])], 2)

    def _solve(self, tol: float, earlier: Vector | None) -> Loop:
        """Solve the undirected walk, a batch of classes at a time, going on from any `earlier` scores."""
        rank, seeds, width = self.rank, self._equal_masses(self.seeds), batch_width(self.rank, self.seeds.classes)
        factors = self._factors("undirected", self.seeds)

        def begin() -> dict[str, Any]:
            scores = earlier or rank.vector(seeds.classes, np.float32)
            return {"scores": scores, "leaders": Leaders.start(rank), "iterations": 0, "residual": 0.0}

        for s in rank.loop("batches", begin):
            first, count = s.step * width, min(width, seeds.classes - s.step * width)
            if count <= 0:
                return s
            rank.batch = s.step, -(-seeds.classes // width)
            if earlier:
                rank.each(copy_columns, guess := rank.vector(width), 0, s.scores, first)
            else:
                guess = warm_guess(rank, self.start, seeds, first, width, "walk ")  # type: ignore[assignment]
            found = self.far.approach(seeds, first, width, tol, guess, self.far.stage)
            rank.each(copy_columns, s.scores, first, found.x, 0)
            s.leaders.add(rank, ScoreBatch(found.x, 0, factors[first : first + count], first), found.residual)
            s.iterations, s.residual = s.iterations + found.iterations, max(s.residual, found.relative)
            del found, guess
        raise AssertionError

    def finish(self, may_settle: bool) -> tuple[Vector, Vector, Report]:
        """Return the undirected walk's scores, which of them stand clear of the solver's error, and a report.

        If it `may_settle`, the solve stops short of its tolerance once `settling` finds that this is enough.
        """
        rank, far, scores, iterations = self.rank, self.far, None, 0
        tol = FIRST_TOL if may_settle and not self.cheap else far.tol
        while True:
            s = rank.remember("round", lambda: vars(self._solve(tol, scores)))
            scores, best, iterations = s["scores"], s["leaders"].best, iterations + s["iterations"]
            early = tol > far.tol
            factor = early and settling.shortfall(rank, best, self.seeds.nodes, FAR_ALPHA, CAUTION)
            if not factor:
                far.release()
                report = {"iterations": iterations, "residual": s["residual"], "tol": tol}
                return scores, trusted(rank, best), {**report, "stopped_by": "settled" if early else "residual"}
            tol = settling.next_tolerance(tol, s["residual"], factor, far.tol)
            scores = None if factor == np.inf else scores

    def trace(self, units: Seeds, first: int, width: int, weights: dict[str, float]) -> Array:
        """Return each seed's share in the scores of a batch of nodes: the mean over the walks, by their weights."""
        rank, seeds = self.rank, self.seeds
        says = {**weights, "undirected": weights["undirected"] + weights["direction"]}
        says["authority"] += weights["hub"] * (not rank.graph.directed)
        shares = np.zeros((len(seeds.nodes), width))
        for walk in ("undirected", *self._sides):
            if walk == "undirected":
                x, y = self.far.solve(one_hot(rank, units, first, width)).x, self._equal_masses(seeds)
            else:
                x, y = self._near(walk, units, first, width), seeds
            parts = rank.rows(x, seeds.nodes).clip(0) * (y.weights * self._factors(walk, seeds)[seeds.codes])[:, None]
            shares += max(says[walk], 1e-6) * ratio(parts, parts.sum(axis=0))
        return ratio(shares, shares.sum(axis=0))

    def _all_near(self, walk: str) -> Vector:
        rank, seeds, width = self.rank, self.seeds, batch_width(self.rank, self.seeds.classes)
        if width == seeds.classes:
            return self._near(walk, seeds, 0, width)
        scores = rank.vector(seeds.classes, np.float32)
        for first in range(0, seeds.classes, width):
            rank.each(copy_columns, scores, first, self._near(walk, seeds, first, width), 0)
        return scores

    def add(self, logits: Vector, weights: dict[str, float], far: Vector) -> Iterator[str]:
        """Add the evidence of the walks whose weights are not zero, and yield the name of each."""
        rank = self.rank
        rank.each(self._direction(self.seeds, weights["direction"]), far, self._main, logits)
        yield "direction"
        if not rank.graph.directed:
            weights = {**weights, "authority": weights["authority"] + weights["hub"]}
        for walk in (walk for walk in ("undirected", *self._sides) if weights[walk]):
            change, weight = self._to_log_shares(walk, self.seeds), np.float32(weights[walk])
            scores = lazily(np.copy, far) if walk == "undirected" else self._all_near(walk)
            rank.each(np.add, logits, lazily(lambda x: np.multiply(change(x), weight, out=x), scores), logits)
            yield walk
