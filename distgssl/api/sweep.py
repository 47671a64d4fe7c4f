"""Sweep cuts, conductance and the choice of γ."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from distgssl.api.matching import match_seeds
from distgssl.api.public import public
from distgssl.api.result import Result, solve
from distgssl.api.run import Run
from distgssl.api.tables import View
from distgssl.base.errors import InputError
from distgssl.base.types import Report
from distgssl.methods import sweep as programs
from distgssl.methods.catalog import GAMMA, LGamma
from distgssl.methods.classify import needs_of
from distgssl.methods.decision import Rule
from distgssl.methods.lgamma import gamma as estimation
from distgssl.methods.seeds import Seeds
from distgssl.runtime.needs import Needs
from distgssl.runtime.work import Work

FORM_NEEDS = Needs(8, hot=40, cold=24, per_node=64, per_link=8, traffic=8)


@public
def sweep(run: Run, graph: Any, seeds: Any) -> Result:
    """Find, for each class, the set around its seeds with the least generalised conductance.

    Nodes are ranked by their L^γ-PageRank over D_γ, and the prefixes within a seed's component are tried.

    Parameters
    ----------
    graph : Graph, store or anything that `ingest` takes
        Direction is ignored: the weights are max(W, Wᵀ).
    seeds : path, list or labels
        A bare list is one class, named ``seed``.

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
    method, class_, graph = LGamma.among(run.options), run.option("class_"), run.graph(graph, seeds)
    matched = match_seeds(run, graph, seeds, bare=True)
    everyone, matched = matched.seeds.nodes, matched if class_ is None else matched.only(class_)
    classes, needs = matched.classes, needs_of(method, matched.seeds, Rule())
    if method.mu == "auto" and len(classes) < 2:
        raise InputError("--mu auto compares classes on held-out labels, so it takes at least two")
    probes = 0 if method.gamma in (1, 2) else programs.PROBES
    gathered = 16 if method.gamma in (1, 2, "auto") else 0
    needs = replace(needs, per_node=needs.per_node + len(classes) + 32 + 4 * probes, gathered=gathered)

    def describe(report: Report) -> Report:
        run.summary.append(f"gamma {report['gamma']:g}, mu {report['mu']:g}")
        for kind, found in zip(classes[:20], report["sets"]):
            run.summary.append(f"{kind}: {found['size']:,} nodes, conductance {found['conductance']:.4g}")
        return {**report, "classes": classes, "sets": dict(zip(classes, report["sets"]))}

    program = partial(programs.sweep, seeds=matched.seeds, method=method, rule=run.option("cut"), everyone=everyone)
    work = Work(graph.snapshot, needs, program)
    return solve(run, graph, work, View({}, "label", classes, members=True), describe, classes=matched.originals)


@public
def conductance(run: Run, graph: Any, nodes: Any, gamma: float | Sequence[float] = 1) -> Any:
    """Return a set's generalised conductance, 1ᵀL^γ1 / min(vol S, vol Sᶜ), with volumes in D_γ.

    Parameters
    ----------
    graph : Graph, store or anything that `ingest` takes
    nodes : list or path
    gamma : float or sequence of floats

    Returns
    -------
    float, or an array for several γ

    Examples
    --------
    >>> round(conductance([(0, 1), (1, 2), (2, 3)], [0, 1]), 4)
    0.3333
    """
    gammas, graph = [GAMMA.check("gamma", each) for each in np.atleast_1d(gamma).tolist()], run.graph(graph)
    members = Seeds.of(match_seeds(run, graph, nodes, bare=True).seeds.nodes)
    program = partial(programs.conductance, nodes=members, gammas=gammas, diagonal=run.option("diagonal"))
    values = run.engine.solve(Work(graph.snapshot, FORM_NEEDS, program), 0).report["conductance"]
    if None in values:
        raise InputError("the set, or the rest of the graph, has no links, so it has no conductance")
    return np.array(values) if np.ndim(gamma) else values[0]


@public
def estimate_gamma(run: Run, graph: Any, seeds: Any) -> Any:
    """Estimate the γ under which the seeds' classes have the least conductance.

    A walk from each class's seeds, as long as the greatest distance between them, guesses at the class. A single
    seed walks four steps. Of seeds in several components, those in the one that holds most are used.

    Parameters
    ----------
    graph : Graph, store or anything that `ingest` takes
    seeds : path, list or labels

    Returns
    -------
    float or dict
    """
    gammas, graph = np.arange(5, max(5, int(5 * run.option("most") + 1e-9)) + 1) / 5, run.graph(graph)
    matched = match_seeds(run, graph, seeds, bare=True)
    program, classes = partial(estimation.estimate_gamma, seeds=matched.seeds, gammas=gammas), matched.classes
    report = run.engine.solve(Work(graph.snapshot, FORM_NEEDS, program), 0).report
    if not any(report["classes"]):
        raise InputError("no seed has a link, so there is nothing to estimate gamma from")
    report = run.publish(run.report(graph, **{**report, "classes": dict(zip(classes, report["classes"]))}))
    return report if run.option("details") else report["gamma"]
