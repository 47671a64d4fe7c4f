"""Sweep cuts, conductance and the choice of γ."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from distgssl.api.matching import read_known
from distgssl.api.options import Options, SeedOptions, choice
from distgssl.api.recipes import check_gamma, for_graph, make_recipe
from distgssl.api.result import Result, solve
from distgssl.api.run import running
from distgssl.api.tables import View
from distgssl.base.errors import InputError
from distgssl.methods import gamma as estimation
from distgssl.methods import sweep as programs
from distgssl.methods.classify import needs_of
from distgssl.methods.seeds import Known
from distgssl.runtime.plan import Needs
from distgssl.runtime.work import Work

FORM_NEEDS = Needs(8, hot=40, warm=24, per_node=64, per_entry=8, traffic=8)


def sweep(
    graph: Any,
    seeds: Any,
    *,
    gamma: float | str = 2,
    mu: float | str | None = None,
    diagonal: str | None = None,
    class_: Any = None,
    tol: float | None = None,
    max_iter: int | None = None,
    **options: Unpack[Options],
) -> Result:
    """Find, for each class, the set around its seeds with the least generalised conductance.

    Nodes are ranked by their L^γ-PageRank over D_γ, and every prefix within a seed's component is tried.

    Parameters
    ----------
    graph : Graph, store or anything that `ingest` takes
        Direction is ignored: the weights are max(W, Wᵀ).
    seeds : path, list or labels
        A bare list is one class, named ``seed``.
    gamma, mu, diagonal, tol, max_iter
        As for `classify` with ``method="lgamma"``.
    class_ : optional
        Sweep only this class.
    **options
        `output`, `report`, `plot`, `dry_run`, and the keywords of `ingest` and `connect`.

    Returns
    -------
    Result
        With the columns ``node`` and ``label``, and a row for each membership. Its report gives each set's
        size and conductance under ``sets``.

    Examples
    --------
    >>> triangles = [(0, 1), (1, 2), (2, 0), (2, 3), (3, 4), (4, 5), (5, 3)]
    >>> sweep(triangles, [0], gamma=1).to_pandas()["node"].tolist()
    [0, 1, 2]
    """
    with running("sweep", options) as run:
        fields = make_recipe("lgamma", tol, max_iter, gamma=gamma, mu=mu, diagonal=diagonal)
        graph = run.graph(graph, seeds)
        matched = read_known(run, graph, seeds, bare=True)
        matched = matched if class_ is None else matched.only(class_)
        known, classes = matched.known, matched.classes
        if mu == "auto" and known.classes < 2:
            raise InputError("--mu auto compares classes on held-out labels, so it takes at least two")
        recipe = for_graph(fields, graph)
        needs = needs_of(recipe, known)
        needs = replace(
            needs, per_node=needs.per_node + known.classes + 32 + 4 * programs.PROBES * (gamma not in (1, 2))
        )

        def describe(report: dict[str, Any]) -> dict[str, Any]:
            run.summary.append(f"gamma {report['gamma']:g}, mu {report['mu']:g}")
            for kind, found in zip(classes[:20], report["sets"]):
                run.summary.append(f"{kind}: {found['size']:,} nodes, conductance {found['conductance']:.4g}")
            return {**report, "classes": classes, "sets": dict(zip(classes, report["sets"]))}

        work = Work(graph.snapshot, programs.sweep, {"known": known, "recipe": recipe}, needs)
        return solve(run, graph, work, View({}, "label", classes, members=True), describe, classes=matched.originals)


def conductance(
    graph: Any,
    nodes: Any,
    gamma: float | Sequence[float] = 1,
    *,
    diagonal: str = "auto",
    **options: Unpack[SeedOptions],
) -> Any:
    """Return a set's generalised conductance, 1ᵀL^γ1 / min(vol S, vol Sᶜ), with volumes in D_γ.

    Parameters
    ----------
    graph : Graph, store or anything that `ingest` takes
    nodes : list or path
    gamma : float or sequence of floats
    diagonal : {"auto", "exact", "estimate"}
        How to obtain D_γ. It is always exact for γ = 1 and 2.
    **options
        The keywords of `ingest` and `connect`.

    Returns
    -------
    float, or an array for several γ

    Examples
    --------
    >>> round(conductance([(0, 1), (1, 2), (2, 3)], [0, 1]), 4)
    0.3333
    """
    with running("conductance", options, SeedOptions) as run:
        gammas = [check_gamma(each) for each in np.atleast_1d(gamma).tolist()]
        graph = run.graph(graph)
        members = read_known(run, graph, nodes, bare=True).known.nodes
        arguments = {
            "nodes": Known.of(members),
            "gammas": gammas,
            "diagonal": choice("diagonal", diagonal, ("auto", "exact", "estimate")),
        }
        values = run.engine.solve(Work(graph.snapshot, programs.conductance, arguments, FORM_NEEDS), 0).report[
            "conductance"
        ]
        if None in values:
            raise InputError("the set, or the rest of the graph, has no links, so it has no conductance")
        return np.array(values) if np.ndim(gamma) else values[0]


def estimate_gamma(
    graph: Any, seeds: Any, *, most: float = 7, details: bool = False, **options: Unpack[SeedOptions]
) -> Any:
    """Estimate the γ under which the seeds' classes have the least conductance.

    A walk from each class's seeds, as long as the greatest distance between them, guesses at the class. A single
    seed walks four steps. Of seeds in several components, those in the one that holds most are used.

    Parameters
    ----------
    graph : Graph, store or anything that `ingest` takes
    seeds : path, list or labels
    most : float
        The candidates are 1, 1.2, … up to this.
    details : bool
        Return a report, with each class's own estimate and its conductance for every candidate.
    **options
        The keywords of `ingest` and `connect`.

    Returns
    -------
    float or dict
    """
    with running("estimate_gamma", options, SeedOptions) as run:
        gammas = np.arange(5, max(5, int(5 * check_gamma(most) + 1e-9)) + 1) / 5
        graph = run.graph(graph)
        matched = read_known(run, graph, seeds, bare=True)
        known, classes = matched.known, matched.classes
        report = run.engine.solve(
            Work(graph.snapshot, estimation.estimate_gamma, {"known": known, "gammas": gammas}, FORM_NEEDS), 0
        ).report
        if not any(report["classes"]):
            raise InputError("no seed has a link, so there is nothing to estimate gamma from")
        report = run.publish(run.report(graph, **{**report, "classes": dict(zip(classes, report["classes"]))}))
        return report if details else report["gamma"]
