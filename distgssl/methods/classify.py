"""The programs behind `classify` and `evaluate`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgssl.methods.blend import blend
from distgssl.methods.gamma import choose_gamma
from distgssl.methods.labelling import Model, add_to_seeds, label_sets
from distgssl.methods.laplacian import Laplacian
from distgssl.methods.layers import LAYER_BYTES, MOST_PIECES, PIECE_BYTES, takes_fractions
from distgssl.methods.lgamma import LGamma
from distgssl.methods.plaplacian import PLaplacian
from distgssl.methods.recipe import Recipe
from distgssl.methods.seeds import Known
from distgssl.methods.theta import Regularised
from distgssl.methods.walks import WALKS
from distgssl.runtime.columns import Outputs
from distgssl.runtime.plan import Needs
from distgssl.runtime.rank import Rank
from distgssl.runtime.warm import Warm

Array = NDArray[Any]
METHODS = (*WALKS, "p-laplacian", "lgamma", "auto")


def needs_of(recipe: Recipe, known: Known, sets: int = 1, keep_scores: bool = False) -> Needs:
    """Say what a recipe asks of the planner."""
    columns, kept = known.classes * sets, 8 * known.classes * (keep_scores or recipe.priors is not None)
    fixed = 64 * len(known.nodes) * sets
    if recipe.method == "lgamma":
        # The augmented system doubles the columns, and D_γ and μ are found in wide batches.
        columns = (
            columns
            if recipe.gamma == 1 and recipe.mu != "auto"
            else 2 * columns
            if recipe.gamma == 2 and recipe.mu != "auto"
            else max(8, columns)
        )
        fixed += PIECE_BYTES * min(MOST_PIECES, 100 * len(known.nodes)) * (recipe.gamma != 1)
        needs = Needs(columns, hot=48, warm=40, per_node=136 + kept, per_entry=16, fixed=fixed, traffic=8)
        layered = takes_fractions(recipe.gamma, recipe.normalized)
        return replace(needs, hot=200, row=LAYER_BYTES) if layered else needs
    if recipe.method == "p-laplacian":
        return Needs(columns, hot=72, warm=56, per_node=96 + kept, sweeps=True, fixed=fixed, traffic=24)
    if recipe.method == "auto":
        return Needs(
            6 * known.classes,
            hot=20,
            warm=24,
            per_node=128 + 32 * known.classes,
            per_entry=16,
            fixed=fixed + 4 * 10**7,
            sweeps=True,
            row=64 * known.classes,
        )
    return Needs(
        columns,
        hot=20,
        warm=16 * (1 + (recipe.alpha > 0.9995)),
        per_node=96 + kept,
        per_entry=7 if recipe.blocked else 12,
        sweeps=recipe.method in ("flow", "directed"),
        fixed=fixed,
    )


def _model(rank: Rank, known: Known, recipe: Recipe, warm: Warm | None) -> Model:
    if recipe.method == "lgamma":
        laplacian = Laplacian(rank, recipe.normalized)
        gamma, estimate = choose_gamma(laplacian, known, recipe)
        model = LGamma(laplacian, known, gamma, recipe)
        model.report.update(estimate)
        return model  # type: ignore[return-value]
    if recipe.method == "p-laplacian":
        return PLaplacian(rank, recipe.teleport(warm), recipe.p, recipe.alpha, recipe.tol, recipe.limit)
    walk = WALKS[recipe.method] if isinstance(recipe.method, str) else recipe.method
    return Regularised(walk(rank, recipe.teleport(warm)), recipe.alpha, recipe.blocked, recipe.tol, recipe.limit)


def classify(
    rank: Rank, known: Known, recipe: Recipe, keep_scores: bool, warm: Warm | None
) -> tuple[dict[str, Any], Outputs]:
    """Label every node. With `keep_scores`, the outputs also hold each class's balanced scores, and π."""
    if recipe.method == "auto":
        decision, report, stationary = blend(rank, known, recipe, warm)
        own = 0.0
    else:
        model = _model(rank, known, recipe, warm)
        (decision,), counts = label_sets(rank, model, [known], recipe, lambda _, decision: decision, keep_scores, warm)
        report, stationary, own = {**model.report, **counts}, model.stationary, model.own
    outputs: Outputs = {name: (decision.pop(name), 0) for name in ("label", "confidence")}
    for scores, _, weights, first in decision.pop("kept") * keep_scores:
        add_to_seeds(rank, scores, known, first, own)
        rank.each(np.multiply, scores, np.pad(weights, (0, scores.columns - len(weights))), scores)
        outputs.update({str(first + j): (scores, j) for j in range(len(weights))})
    if keep_scores and stationary:
        outputs["stationary"] = (stationary, 0)
    return {**report, **decision}, outputs


def evaluate(rank: Rank, known: Known, training: list[Array], recipe: Recipe) -> tuple[dict[str, Any], Outputs]:
    """Label the graph from each subset of the labels, and count how the rest came out.

    For each subset that gives every class's hidden, predicted and correctly predicted nodes.
    """
    sets = [known.where(chosen) for chosen in training]

    def count(i: int, decision: dict[str, Any]) -> Array:
        truth, label = known.codes[~training[i]], rank.rows(decision["label"], known.nodes[~training[i]]).ravel()
        return np.array(
            [np.bincount(codes, minlength=known.classes) for codes in (truth, label[label >= 0], truth[label == truth])]
        )

    def alone(i: int) -> Array:
        if recipe.method == "auto":
            return count(i, blend(rank, sets[i], recipe, None)[0])
        return label_sets(
            rank, _model(rank, sets[i], recipe, None), sets[i : i + 1], recipe, lambda _, decision: count(i, decision)
        )[0][0]

    # A model that learns from its labels must not see the hidden ones. Any other serves all subsets at once.
    if "auto" in (recipe.method, recipe.gamma, recipe.mu):
        run: Callable[[int], Array] = lambda i: rank.checkpoints.remember("subset", lambda: alone(i))  # noqa: E731
        return {"counts": [run(i) for i in range(len(sets))]}, {}
    return {"counts": label_sets(rank, _model(rank, sets[0], recipe, None), sets, recipe, count)[0]}, {}
