"""Solving for the classes of one or more sets of labels, in batches of columns that share passes."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from distgssl.kernels import dense
from distgssl.linalg.cg import ratio
from distgssl.linalg.refine import Solution
from distgssl.methods.decision import Rule, add_scores, decide, start_tally
from distgssl.methods.recipe import BALANCES, Recipe
from distgssl.methods.seeds import Known, batch_width, one_hot, side_by_side
from distgssl.runtime.memory import Parted, Vector
from distgssl.runtime.rank import Rank, within
from distgssl.runtime.warm import Warm

Array = NDArray[Any]


class Model(Protocol):
    """Turns indicator columns y into scores f."""

    own: float
    """How much of its own label a node's score holds outright."""
    teleports: bool
    """Scores reach nodes that no path does."""
    signed: bool
    """Negative scores mean something, and are not just the solver's error."""
    density: Parted | None
    """The weights under which f has the same total as y, if not ones."""
    stationary: Vector | None
    report: dict[str, Any]

    def solve(self, y: Parted, columns: int, guess: Vector | None = None) -> Solution:
        """Return f, and a residual on the same scale."""


def add_to_seeds(rank: Rank, scores: Vector, known: Known, first: int, amount: float) -> None:
    """Add a multiple of y to the batch that starts at column `first`."""
    known = known.where((known.codes >= first) & (known.codes < first + scores.columns))

    def add(span: range, scores: Array) -> None:
        here = within(known.nodes, span)
        scores[known.nodes[here] - span.start, known.codes[here] - first] += amount * known.weights[here]

    rank.each(add, rank.span, scores)


def class_weights(balance: str, mass: Array, counts: Array) -> Array:
    """Return the factor for each class's scores."""
    power = BALANCES[balance]
    return np.ones(len(counts)) if power is None else ratio(counts**power, abs(mass))


def label_sets(
    rank: Rank,
    model: Model,
    sets: list[Known],
    recipe: Recipe,
    finish: Callable[[int, dict[str, Any]], Any],
    keep_scores: bool = False,
    warm: Warm | None = None,
) -> tuple[list[Any], dict[str, Any]]:
    """Label the graph from each set in turn. Returns ``finish(i, decision)`` for each, and the solver's counts."""
    columns, classes = side_by_side(sets), sets[0].classes
    width = batch_width(rank, columns.classes)
    # A warm start leaves traces of old scores in a component that has since been cut off.
    rule = Rule(recipe.priors, recipe.relabel, model.teleports or warm is not None, model.signed)
    start: Any = lambda: {"tally": None, "results": [], "iterations": 0, "residual": 0.0}  # noqa: E731
    for s in rank.checkpoints.loop("batches", start):
        first = s.step * width
        last = min(first + width, columns.classes)
        rank.batch = (s.step, -(-columns.classes // width))
        guess = warm.vector(rank, [str(column) for column in range(first, last)], width) if warm else None
        solution = model.solve(one_hot(rank, columns, first, width), width, guess)
        f = rank.set_aside(solution.x) if keep_scores or recipe.priors is not None else solution.x
        s.iterations = s.iterations + solution.iterations
        s.residual = max(s.residual, solution.relative)
        density = model.density if recipe.balance == "tempered" and model.density else dense.ONES
        weights = class_weights(
            recipe.balance, rank.sum(dense.column_sums, f, density)[: last - first], columns.totals[first:last]
        )
        # A labelled node is judged by the rest of the graph, not by its own label.
        add_to_seeds(rank, f, columns, first, -model.own)
        for i in range(first // classes, (last - 1) // classes + 1):
            low, high = max(first, i * classes), min(last, (i + 1) * classes)
            batch: list[Any] = [f, low - first, weights[low - first : high - first], low - i * classes]
            s.tally = s.tally or start_tally(rank)
            add_scores(rank, s.tally, f, solution.residual, *batch[1:])
            if keep_scores or recipe.priors is not None:
                s.tally["kept"].append(batch)
            if high == (i + 1) * classes:
                s.results.append(finish(i, decide(rank, s.tally, sets[i], rule)))
                s.tally = None
        if last == columns.classes:
            return s.results, {"iterations": s.iterations, "residual": s.residual}
        del solution, f, guess, batch
    raise AssertionError
