"""One night's results: classified, written, and judged by the guards."""

from functools import partial
from typing import Any

import numpy as np

from distgssl.api.classify import classify
from distgssl.api.graph import Graph
from distgssl.api.run import Run, write_json
from distgssl.api.tables import View
from distgssl.api.warm import match_earlier
from distgssl.api.writing import write_table
from distgssl.base.location import Location
from distgssl.nightly.changes import CODE, Comparison, state_piece
from distgssl.nightly.job import JobFile

FORMAT_VERSION = 1


def _objections(job: JobFile, last: dict[str, Any], graph: Graph, flipped: float, kept: int) -> list[str]:
    """Say what the guards have against a run, given the share of labels that flipped and the nodes that stayed."""
    reasons = (
        [f"{flipped:.1%} of the labels flipped, and max_flipped is {job.max_flipped:g}"]
        if flipped > job.max_flipped
        else []
    )
    for what, before, after in (("nodes that stay", last["nodes"], kept), ("edges", last["edges"], graph.edges)):
        if after < (1 - job.max_shrink) * before:
            reasons.append(f"the {what} fell from {before:,} to {after:,}, and max_shrink is {job.max_shrink:g}")
    return reasons


def write_run(
    run: Run, job: JobFile, output: Location, graph: Graph, current: dict[str, Any] | None, identity: str
) -> dict[str, Any]:
    """Classify, and write a run that is not yet published. Returns its record."""
    engine = run.engine
    number = current["run"] + 1 if current else 1
    name = f"runs/{number:08d}"
    (output / "held.json").remove()
    (output / name).remove()
    earlier, options = None, dict(job.classify)
    if current:
        wanted = [CODE, "stationary", *(f"score_{kind}" for kind in current["classes"])] if job.warm_start else [CODE]
        earlier = match_earlier(run, graph, output / current["folder"] / "state.parquet", wanted)
    shown, least = options.pop("scores", False), options.pop("min_confidence", 0)
    warm = earlier if earlier and len(earlier.columns) > 1 else None
    result = classify(
        graph,
        job.labels,
        scores=shown or job.warm_start,
        warm_start=warm,
        min_confidence=least,
        encoding=run.reading.encoding,
        **options,
    )
    classes, columns, state = result.report["classes"], result.columns, result.state.columns if result.state else {}
    ids = graph.snapshot.generation.ids
    comparison = Comparison(
        graph,
        earlier,
        current["classes"] if current else [],
        classes,
        ids == "integer" == (current or {"ids": ids})["ids"],
    )
    had, flipped, gained = np.sum(
        engine.tasks().map("comparing", comparison.count, [columns.only(p) for p in columns.parts]), axis=0
    ).tolist()
    scores = {heading: column for heading, column in state.items() if shown and heading != "stationary"}
    textual = any("id" not in part.arrays for part in graph.snapshot.partitions)
    tables: dict[str, Any] = {
        f"labels.{job.format}": result.pieces(
            View({"label": "label", "confidence": "confidence", **scores}, "label", classes, min_confidence=least)
        ),
        f"changes.{job.format}": comparison.pieces(columns),
        "state.parquet": [
            partial(state_piece, piece, textual)
            for piece in result.pieces(View({CODE: "label", **(state if job.warm_start else {})}, raw_names=True))
        ],
    }
    for file, pieces in tables.items():
        write_table(pieces, output / name / file, False, engine)
    reasons = _objections(job, current, graph, flipped / max(1, had), earlier.matched) if current and earlier else []
    gone = current["nodes"] - earlier.matched if current and earlier else 0
    run.summary += [
        *result.report["summary"][1:],
        f"{flipped:,} labels flipped, {gained:,} nodes gained one, and {gone:,} nodes are gone",
    ]
    changes = {"flipped": flipped, "flipped_share": flipped / max(1, had), "gained": gained, "nodes_gone": gone}
    write_json(
        output / name / "report.json",
        run.report(graph, run=number, changes=changes, guards=reasons, classify=result.report),
    )
    files = {
        kind: f"{name}/{kind}.{ending}"
        for kind, ending in (("labels", job.format), ("changes", job.format), ("report", "json"))
    }
    counts = {
        "generation": graph.generation,
        "nodes": graph.nodes,
        "edges": graph.edges,
        "ids": ids,
        "classes": classes,
    }
    return {
        "format_version": FORMAT_VERSION,
        "run": number,
        "folder": name,
        **files,
        **counts,
        "identity": identity,
        "reasons": reasons,
    }
