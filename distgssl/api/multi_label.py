"""`classify --multi-label`."""

from functools import partial

from distgssl.api.commands import ClassifyOptions
from distgssl.api.graph import Graph
from distgssl.api.matching import Matched
from distgssl.api.result import Result, solve
from distgssl.api.run import Run
from distgssl.api.tables import View
from distgssl.base.errors import InputError
from distgssl.base.types import Report
from distgssl.base.wording import flag
from distgssl.methods import multi_label
from distgssl.methods.catalog import Method
from distgssl.runtime.work import Work


def refuse_others(run: Run) -> None:
    """Refuse the options that assume one class for each node."""
    for name in ("votes", "features", "base_scores", "priors", "relabel", "warm_start", "metric", "balance"):
        if run.options.get(name, False) is not False:
            raise InputError(f"{flag(name)} does not go with --multi-label")


def label_several(run: Run, graph: Graph, matched: Matched, method: Method, own: ClassifyOptions) -> Result:
    """Return a row for each class predicted or, with scores, one for each node with a column for each class."""
    refuse_others(run)
    seeds, classes = matched.seeds, matched.classes
    work = Work(
        graph.snapshot, multi_label.needs_of(method, seeds), partial(multi_label.label, seeds=seeds, method=method)
    )

    def describe(report: Report) -> Report:
        run.summary.append(
            f"{len(seeds.nodes):,} labels in {seeds.classes} classes; {sum(report['predicted']):,} pairs of a node "
            f"and a class have a probability of at least {report['threshold']:.2f}"
        )
        counts = {"labels": dict(zip(classes, seeds.counts)), "predicted": dict(zip(classes, report["predicted"]))}
        return {"method": method.name, "classes": classes, **report, **counts}

    view = View({"confidence": ""}, "label", classes, members=True, predictions=bool(own.top))
    if own.scores:
        if own.top:
            raise InputError("with --multi-label, --scores has no rows by class, so --top does not apply")
        return solve(run, graph, work, View({f"score_{kind}": str(i) for i, kind in enumerate(classes)}), describe)
    return solve(
        run, graph, work, view, describe, ("confidence", own.top), classes=matched.originals,
        least=lambda report: own.min_confidence or report["threshold"],
    )  # fmt: skip
