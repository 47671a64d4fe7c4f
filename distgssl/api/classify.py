"""The main job."""

from functools import partial
from typing import Any

import numpy as np

from distgssl.api.about_nodes import Evidence
from distgssl.api.commands import ClassifyOptions
from distgssl.api.graph import Graph
from distgssl.api.matching import Matched, several_classes
from distgssl.api.multi_label import label_several
from distgssl.api.public import public
from distgssl.api.result import Result, solve
from distgssl.api.run import Run
from distgssl.api.tables import View
from distgssl.api.warm import read_start
from distgssl.base.errors import InputError
from distgssl.base.monitor import warn
from distgssl.base.options import Number
from distgssl.base.types import Report
from distgssl.base.wording import flag, suggestion
from distgssl.formats import arrow
from distgssl.methods import classify as programs
from distgssl.methods.catalog import ManyClasses, Method, allow_settling, choose_method, suited
from distgssl.methods.decision import Rule
from distgssl.runtime.work import Work

LISTED = 10_000
"""The most contradicted labels that a report lists."""


def read_priors(priors: Any, classes: list[Any]) -> Any:
    """Return each class's share, or NaN, from a mapping or from text like ``spam=0.05,news=0.3``."""
    if priors is None:
        return None
    if isinstance(priors, str):
        pairs = [item.rpartition("=") for item in priors.split(",") if item.strip()]
        try:
            priors = {name.strip(): float(text.rstrip("% ")) / (100 if "%" in text else 1) for name, _, text in pairs}
        except ValueError:
            raise InputError(f"{flag('priors', priors)}: write shares like spam=0.05,news=0.3") from None
    if not hasattr(priors, "items"):
        raise InputError("--priors must map classes to their shares")
    names, shares = [str(kind) for kind in classes], np.full(len(classes), np.nan)
    for name, share in priors.items():
        if str(name) not in names:
            raise InputError(
                f"--priors: {name!r} is not among the classes {', '.join(names[:20])}{suggestion(name, names)}"
            )
        shares[names.index(str(name))] = Number(0, 1).check("priors", share)
    total, complete = np.nansum(shares), not np.isnan(shares).any()
    if abs(total - 1) > 0.011 if complete else total >= 1:
        raise InputError(f"--priors: the shares add up to {total:g}; give less than 1 for some classes, or 1 for all")
    return shares / total if complete else shares


def _describe(run: Run, graph: Graph, matched: Matched, method: Method, rule: Rule, report: Report) -> Report:
    tally, seeds, classes = report.pop("tally"), matched.seeds.single(), matched.classes
    shares, doubted = tally.predicted / tally.predicted.sum(), tally.contradicted
    name = getattr(getattr(method, "walk", None), "__name__", method.name)
    listed_nodes, places = np.unique(seeds.nodes[doubted[:LISTED]], return_inverse=True)
    nodes = arrow.take(graph.snapshot.names_of(listed_nodes, run.engine.tasks()), places) if len(doubted) else None
    shown = np.sort(np.argsort(-shares, kind="stable")[:12])
    settings = "".join(f", {key} {report[key]:g}" for key in ("alpha", "gamma", "mu", "p") if key in report)
    fate = "were changed" if rule.relabel else "are kept (see --relabel and --report)"
    listed = ", ".join(f"{classes[c]} {shares[c]:.1%}" for c in shown) + ", ..." * (len(classes) > 12)
    distant = tally.from_nearest
    lines = {
        f"{len(seeds.nodes):,} labels in {seeds.classes} classes; {name}{settings}: {report['iterations']} iterations, "
        f"residual {report['residual']:.1e}": True,
        f"predicted shares: {listed}": True,
        f"{tally.unreached:,} nodes have no path to a labelled node, and get no label": tally.unreached,
        f"{distant:,} distant nodes take their nearest neighbours' label, with confidence 0": distant,
        f"the graph contradicts {len(doubted):,} given labels, which {fate}": len(doubted),
        f"each node kept its {report.get('classes_kept')} best classes; a named --method is exact": report.get(
            "classes_kept"
        ),
        "the labels are no fair sample, so no held-out accuracy is claimed": report.get("labels_resemble_the_rest")
        is False,
        f"D_gamma was estimated, by {report.get('diagonal')}": report.get("diagonal") in ("sketch", "moments"),
        f"held-out accuracy {report.get('held_out_accuracy') or 0:.1%}": report.get("held_out_accuracy") is not None,
    }
    run.summary += [line for line, applies in lines.items() if applies]
    if rule.priors is not None and np.nanmax(abs(shares - rule.priors)) > max(0.01, 2 / tally.predicted.sum()):
        warn("the predicted shares miss --priors: given labels, ties and nodes that only one class reaches cannot move")
    return {
        "method": name,
        "tol": method.tol,
        "stopped_by": "residual",
        "classes": classes,
        "labels": dict(zip(classes, seeds.counts)),
        "unmatched_labels": matched.unmatched,
        "predicted": dict(zip(classes, tally.predicted)),
        "predicted_shares": dict(zip(classes, shares)),
        "contradicted_count": len(doubted),
        "contradicted": [
            {"node": node, "given": classes[seeds.codes[i]], "predicted": classes[vote], "score": score}
            for node, i, vote, score in zip(
                graph.as_stored(nodes).to_pylist() if nodes else [], doubted, tally.votes, tally.against
            )
        ],
        "confidence_histogram": tally.confidences,
        "unreached": tally.unreached,
        "from_nearest": tally.from_nearest,
        **report,
    }


@public
def classify(run: Run, graph: Any, labels: Any) -> Result:
    """Label every node that a path, in either direction, joins to a labelled one.

    Parameters
    ----------
    graph : Graph, store or anything that `ingest` takes
    labels : path, mapping, Series or table
        Nodes and their classes.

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
    return label_graph(run, graph, labels)


def label_graph(run: Run, graph: Any, labels: Any, keep_state: bool = False) -> Result:
    """Do the work of `classify`. With `keep_state`, a later run can start from the result."""
    own, method = ClassifyOptions.among(run.options), choose_method(run.options)
    evidence = Evidence(run, own)
    graph = run.graph(graph, labels, own.warm_start, *evidence.given, nodes=evidence.nodes)
    matched = several_classes(run, graph, labels)
    seeds, classes = matched.seeds, matched.classes
    if own.multi_label:
        return label_several(run, graph, matched, method, own)
    if len(seeds.nodes) == graph.nodes > seeds.classes > 2 and not (own.relabel or own.scores or own.votes):
        example = flag("ignore_class", str(classes[int(seeds.counts.argmax())]))
        raise InputError(
            "every node has a label, so there is nothing to classify. If a class marks the unlabelled ones, name "
            f"it, as in {example}; to check the labels against the graph, pass --relabel"
        )
    (method,) = evidence.added_to([suited(method, run.options, seeds.classes)], graph, classes)
    keep_scores = own.scores or (keep_state and method.resumes_from_scores)
    method = method if keep_scores else allow_settling(method, run.options, seeds.classes, graph.edges)
    rule = Rule(read_priors(own.priors, classes), own.relabel, keep_scores, keep_state, mark_given=bool(own.top))
    classes_kept = [] if isinstance(method, ManyClasses) else classes
    scores = {f"score_{kind}": str(code) for code, kind in enumerate(classes_kept)}
    state = {f"walk_{kind}": f"walk {code}" for code, kind in enumerate(classes_kept)} | {"stationary": "stationary"}
    state = state | scores
    start = read_start(run, graph, own.warm_start, {**state, "score": "stationary"})
    program = partial(programs.classify, seeds=seeds, method=method, rule=rule, start=start)
    work = Work(graph.snapshot, programs.needs_of(method, seeds, rule), program)
    columns = {"label": "label", "confidence": "confidence", **(scores if own.scores else {})}
    view = View(columns, "label", classes, min_confidence=own.min_confidence, predictions=bool(own.top))
    describe = partial(_describe, run, graph, matched, method, rule)
    return solve(
        run,
        graph,
        work,
        view,
        describe,
        ("confidence", own.top),
        state if own.scores or keep_state else None,
        matched.originals,
    )
