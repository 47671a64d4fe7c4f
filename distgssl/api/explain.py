"""Explaining labels."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from distgssl.api.about_nodes import Evidence
from distgssl.api.classify import read_priors
from distgssl.api.commands import ExplainOptions
from distgssl.api.graph import Graph
from distgssl.api.matching import find_nodes, several_classes
from distgssl.api.public import public
from distgssl.api.result import Result, deliver, dry_run
from distgssl.api.run import Run
from distgssl.api.tables import constant
from distgssl.base.errors import InputError
from distgssl.base.types import Array, Report
from distgssl.formats import arrow
from distgssl.formats.grouping import grouped
from distgssl.formats.ids import id_array
from distgssl.methods import explain as programs
from distgssl.methods.catalog import Auto, Walk, choose_method
from distgssl.methods.classify import needs_of
from distgssl.methods.decision import Rule
from distgssl.runtime.work import Work

MOST_NODES = 1000


def _find(run: Run, graph: Graph, given: Any) -> Array:
    given = [given] if isinstance(given, str) or not hasattr(given, "__iter__") else list(given)
    if not 0 < len(given) <= MOST_NODES:
        raise InputError(f"--node takes from 1 to {MOST_NODES:,} nodes")
    names = grouped(replace(graph.originals).encode(given), graph.group)
    nodes = find_nodes(graph, names, run.engine.tasks())
    for i in np.flatnonzero(nodes < 0)[:1].tolist():
        raise InputError(f"--node: {given[i]!r} is not in the graph")
    return np.unique(nodes)


def _lines(entry: Report) -> list[str]:
    if entry["label"] is None:
        return [f"{entry['node']}: no path leads to a label"]
    through = ", ".join(f"{each['node']} {each['share']:.0%}" for each in entry["neighbours"][:3])
    evidence = ", ".join(f"{name} {value:+.1f}" for name, value in entry["evidence"].items())
    how = "as given" if entry["given"] else f"confidence {entry['confidence']:.2f}"
    lines = [f"{entry['node']}: {entry['label']}, {how}" + f"; through {through}" * bool(through)]
    return lines + [f"  lead in log odds over the next class: {evidence}"] * bool(evidence)


@public
def explain(run: Run, graph: Any, labels: Any, node: Any) -> Result:
    """Say which labelled nodes gave some nodes their scores, and through which neighbours.

    For a walk, a class's contributions add up to the node's score. For ``auto``, they are shares of its walks.

    Parameters
    ----------
    graph : Graph, store or anything that `ingest` takes
    labels : path, mapping, Series or table
    node : id or list of ids

    Returns
    -------
    Result
        With the columns ``node``, ``seed``, ``label`` and ``contribution``, largest first. The report's
        ``explanations`` give each node's label, scores and ``neighbours``, and for ``auto`` how much each kind of
        ``evidence`` put its class ahead of the next.

    Examples
    --------
    >>> explain([("a", "b"), ("b", "c"), ("c", "d")], {"a": "x", "d": "y"}, "b")["seed"].tolist()
    ['a', 'd']
    """
    own, method = ExplainOptions.among(run.options), choose_method(run.options)
    if not isinstance(method, Auto | Walk):
        raise InputError(f"explain takes auto or a walk, and {method.name} is neither")
    evidence = Evidence(run, own)
    graph = run.graph(graph, labels, *evidence.given, nodes=evidence.nodes)
    matched, nodes = several_classes(run, graph, labels), _find(run, graph, node)
    seeds, classes, (method,) = matched.seeds, matched.classes, evidence.added_to([method], graph, matched.classes)
    rule = Rule(read_priors(own.priors, classes), own.relabel, keep_scores=method.resumes_from_scores)
    needs = needs_of(method, seeds, rule)
    needs = replace(needs, columns=max(needs.columns, len(nodes)), cold=needs.cold + 16)
    needs = replace(needs, constant=needs.constant + 64 * len(nodes) * len(seeds.nodes))
    work = Work(graph.snapshot, needs, partial(programs.explain, seeds=seeds, nodes=nodes, method=method, rule=rule))
    if run.options.get("dry_run"):
        return dry_run(run, graph, work)
    found = run.engine.solve(work, 0).report["explanations"]
    named = np.unique(np.concatenate([nodes, seeds.nodes, *(each.neighbours for each in found)]))
    names = graph.as_stored(graph.snapshot.names_of(named, run.engine.tasks()))

    def name(numbers: Any) -> pa.Array:
        return arrow.take(names, np.searchsorted(named, np.atleast_1d(numbers)))

    tables, entries = [], []
    for number, each in zip(nodes, found):
        order = np.argsort(-each.contributions, kind="stable")[: own.top]
        order = order[each.contributions[order] != 0]
        columns = (
            name(np.full(len(order), number)),
            name(seeds.nodes[order]),
            arrow.take(id_array(classes), seeds.codes[order]),
        )
        tables.append(
            pa.table([*columns, arrow.from_numpy(each.contributions[order])], ["node", "seed", "label", "contribution"])
        )
        entries.append(
            {
                "node": name(number)[0].as_py(),
                "label": classes[each.label] if each.label >= 0 else None,
                "given": bool(number in seeds.nodes and not own.relabel),
                "confidence": each.confidence,
                "scores": dict(zip(classes, each.scores)),
                "neighbours": [{"node": n, "share": s} for n, s in zip(name(each.neighbours).to_pylist(), each.shares)],
                "evidence": each.evidence,
            }
        )
    run.summary += [line for entry in entries[:20] for line in _lines(entry)]
    result = Result(
        constant(pa.concat_tables(tables)), run.report(graph, method=method.name, explanations=entries), graph
    )
    result.originals |= {"seed": graph.originals, "label": matched.originals}
    return deliver(run, result)
