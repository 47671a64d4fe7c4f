"""The main job."""

from collections.abc import Callable, Mapping
from typing import Any, Unpack

import numpy as np

from distgssl.api.graph import Graph
from distgssl.api.matching import several_classes
from distgssl.api.options import Options, count, number
from distgssl.api.recipes import DEFAULT_METHOD, for_graph, make_recipe, read_priors
from distgssl.api.result import Result, solve
from distgssl.api.run import Run, running
from distgssl.api.tables import View
from distgssl.api.warm import read_start
from distgssl.base.errors import InputError
from distgssl.base.monitor import warn
from distgssl.base.wording import flag
from distgssl.methods import classify as programs
from distgssl.methods.recipe import Recipe
from distgssl.methods.seeds import Known
from distgssl.runtime.work import Work

LISTED = 10_000
"""The most contradicted labels that a report lists."""


def _describe(
    run: Run, graph: Graph, known: Known, classes: list[Any], recipe: Recipe, unmatched: int, report: dict[str, Any]
) -> dict[str, Any]:
    counts, (doubted, votes) = report.pop("counts"), report.pop("contradicted")
    shares = counts / counts.sum()
    method = recipe.method if isinstance(recipe.method, str) else getattr(recipe.method, "__name__", "custom")
    names = (
        graph.as_stored(graph.snapshot.names_of(known.nodes[doubted[:LISTED]], run.engine.tasks())).to_pylist()
        if len(doubted)
        else []
    )
    shown = np.sort(np.argsort(-shares, kind="stable")[:12])
    settings = "".join(f", {name} {report[name]:g}" for name in ("alpha", "gamma", "mu", "p") if name in report)
    run.summary += [
        f"{len(known.nodes):,} labels in {known.classes} classes; {method}{settings}: {report['iterations']} "
        f"iterations, residual {report['residual']:.1e}",
        "predicted shares: "
        + ", ".join(f"{classes[c]} {shares[c]:.1%}" for c in shown)
        + (", ..." if known.classes > 12 else ""),
    ]
    fate = "were changed" if recipe.relabel else "are kept (see --relabel and --report)"
    lines = {
        f"{report['unreached']:,} nodes have no path to a labelled node, and get no label": report["unreached"],
        f"{report['from_nearest']:,} distant nodes take their nearest neighbours' label, with confidence 0": report[
            "from_nearest"
        ],
        f"the graph contradicts {len(doubted):,} given labels, which {fate}": len(doubted),
        f"D_gamma was estimated, by {report.get('diagonal')}": report.get("diagonal") in ("sketch", "moments"),
        f"held-out accuracy {report.get('held_out_accuracy') or 0:.1%}": report.get("held_out_accuracy") is not None,
    }
    run.summary += [line for line, applies in lines.items() if applies]
    if recipe.priors is not None and np.nanmax(abs(shares - recipe.priors)) > max(0.01, 2 / counts.sum()):
        warn("the predicted shares miss --priors: given labels, ties and nodes that only one class reaches cannot move")
    return {
        "method": method,
        **({} if method == "auto" else {"balance": recipe.balance}),
        "tol": recipe.tol,
        "classes": classes,
        "labels": dict(zip(classes, known.counts)),
        "unmatched_labels": unmatched,
        "predicted": dict(zip(classes, counts)),
        "predicted_shares": dict(zip(classes, shares)),
        "contradicted_count": len(doubted),
        "contradicted": [
            {"node": name, "given": classes[known.codes[i]], "predicted": classes[vote]}
            for name, i, vote in zip(names, doubted, votes)
        ],
        **report,
    }


def classify(
    graph: Any,
    labels: Any,
    *,
    method: str | Callable[..., Any] = DEFAULT_METHOD,
    alpha: float | None = None,
    damping: float | None = None,
    p: float | None = None,
    gamma: float | str | None = None,
    mu: float | str | None = None,
    laplacian: str | None = None,
    diagonal: str | None = None,
    metric: str | None = None,
    preconditioner: str | None = None,
    balance: str | None = None,
    priors: Mapping[Any, float] | str | None = None,
    relabel: bool = False,
    scores: bool = False,
    top: int | None = None,
    min_confidence: float | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    warm_start: Any = None,
    **options: Unpack[Options],
) -> Result:
    """Label every node that a path, in either direction, joins to a labelled one.

    Parameters
    ----------
    graph : Graph, store or anything that `ingest` takes
    labels : path, mapping, Series or table
        Nodes and their classes.
    method : str or callable
        ``flow``, ``directed``, ``degree``, ``undirected``, ``hub``, ``authority``, ``second-order``,
        ``p-laplacian``, ``lgamma``, ``auto``, or a walk of your own (see `analysis.OneStep`).
    alpha : float, optional
        How far labels spread, in f = (1 − α)(I − αΘ)⁻¹y. By default 0.9; 0.99 for ``directed`` and 0.5 for
        ``p-laplacian``.
    damping : float, optional
        The probability of following a link, by default 0.85.
    p : float, optional
        For ``p-laplacian``: from 1 to 10, by default 1.5.
    gamma, mu : float or "auto", optional
        For ``lgamma``: f = μ(L^γ D_γ⁻¹ + μI)⁻¹y. By default γ = 2 and μ = max(0.01^γ, 1e-5).
    laplacian : {"combinatorial", "normalized"}, optional
        For ``lgamma``. The normalised one is a different model, and much cheaper on graphs with hubs.
    diagonal : {"auto", "exact", "estimate"}, optional
        For ``lgamma``: how to obtain D_γ. By default exactly up to 5,000 nodes.
    metric : {"accuracy", "balanced"}, optional
        What ``auto`` aims for.
    preconditioner : {"block-jacobi", "jacobi"}, optional
        By default block-Jacobi where the store's blocks hold most edges.
    balance : {"tempered", "none", "mass", "counts"}, optional
        Each class's mass is left as it is (``none``), made equal (``mass``), or made proportional to its number
        of labels (``counts``) or to the square root of that (``tempered``). The default is ``mass`` for
        ``directed`` and ``lgamma``, and otherwise ``tempered``.
    priors : mapping or str, optional
        Known shares of some or all classes, which the predicted shares are made to match.
    relabel : bool
        Let the graph overrule given labels.
    scores : bool
        Add a ``score_<class>`` column for each class, after balancing.
    top : int, optional
        Keep only each class's most confident nodes.
    min_confidence : float, optional
        Keep only the rows with at least this confidence.
    tol : float, optional
        The bound on each column's true relative residual, by default 1e-7.
    max_iter : int, optional
    warm_start : Result or path, optional
        An earlier result with scores, matched by node and class name.
    **options
        `output`, `report`, `plot`, `dry_run`, and the keywords of `ingest` and `connect`.

    Returns
    -------
    Result
        With the columns ``node``, ``label`` and ``confidence``.

    Raises
    ------
    InputError
        If most labels are not in the graph, or fewer than two classes are.
    ConvergenceError

    Examples
    --------
    >>> links = [("a", "b"), ("b", "c"), ("c", "d"), ("e", "f")]
    >>> classify(links, {"a": "x", "d": "y"}, method="undirected").to_arrow()["label"].to_pylist()
    ['x', 'x', 'y', 'y', None, None]
    """
    with running("classify", options) as run:
        fields = make_recipe(
            method, tol, max_iter, alpha=alpha, damping=damping, p=p, gamma=gamma, mu=mu, laplacian=laplacian,
            diagonal=diagonal, metric=metric, preconditioner=preconditioner, balance=balance,
        )  # fmt: skip
        top = None if top is None else count("top", top)
        least = number("min_confidence", min_confidence or 0, 0, 1, "[]")
        graph = run.graph(graph, labels, warm_start)
        matched = several_classes(run, graph, labels)
        known, classes = matched.known, matched.classes
        if len(known.nodes) == graph.nodes > known.classes > 2 and not (relabel or scores):
            example = flag("ignore_class", str(classes[int(known.counts.argmax())]))
            raise InputError(
                "every node has a label, so there is nothing to classify. If a class marks the unlabelled ones, name "
                f"it, as in {example}; to check the labels against the graph, pass --relabel"
            )
        recipe = for_graph(fields, graph, priors=read_priors(priors, classes), relabel=bool(relabel))
        score_columns = {f"score_{kind}": str(code) for code, kind in enumerate(classes)}
        state = {**score_columns, "stationary": "stationary"}
        warm = read_start(run, graph, warm_start, {**state, "score": "stationary"})
        arguments = {"known": known, "recipe": recipe, "keep_scores": bool(scores), "warm": warm}
        work = Work(
            graph.snapshot, programs.classify, arguments, programs.needs_of(recipe, known, keep_scores=bool(scores))
        )
        columns = {"label": "label", "confidence": "confidence", **(score_columns if scores else {})}
        view = View(columns, "label", classes, min_confidence=least)
        return solve(
            run,
            graph,
            work,
            view,
            lambda report: _describe(run, graph, known, classes, recipe, matched.unmatched, report),
            ("confidence", top),
            state if scores else None,
            matched.originals,
        )
