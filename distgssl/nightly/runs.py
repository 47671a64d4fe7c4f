"""One night's results: classified, written, and judged by the guards."""

import json
from collections.abc import Callable
from dataclasses import astuple, replace
from functools import partial
from typing import Any

import numpy as np

from distgssl.api.classify import label_graph
from distgssl.api.graph import Graph
from distgssl.api.pagerank import pagerank
from distgssl.api.run import Run, running
from distgssl.api.tables import View
from distgssl.api.warm import match_earlier
from distgssl.api.writing import write_table
from distgssl.base.reports import jsonable, write_json
from distgssl.nightly.changes import CODE, Comparison, state_piece
from distgssl.nightly.guards import Counts
from distgssl.nightly.job import JobFile
from distgssl.nightly.output import REPORT, STATE, Output, Record


def _counts(record: Record, report: dict[str, Any]) -> Counts:
    return Counts(record.nodes, record.edges, report["labels"], report["predicted"])


def write_run(
    run: Run,
    job: JobFile,
    output: Output,
    graph: Graph,
    current: Record | None,
    identity: str,
    check_lease: Callable[[], None],
) -> Record:
    """Classify, and write a run that is not yet published. Returns its record."""
    engine, number = run.engine, current.run + 1 if current else 1
    check_lease()
    name, earlier, options = output.clear(number), None, dict(job.classify)
    missing = output.missing(current) if current else []
    if current and f"{current.folder}/{STATE}" not in missing:
        wanted = [f"{name}_{kind}" for name in ("score", "walk") for kind in current.classes]
        wanted = [CODE, "stationary", *wanted] if job.warm_start else [CODE]
        earlier = match_earlier(run, graph, output / current.folder / STATE, wanted)
    shown, least = options.pop("scores", False), options.pop("min_confidence", 0)
    warm = earlier if earlier and len(earlier.columns) > 1 else None
    options.update(scores=shown, warm_start=warm, min_confidence=least, encoding=run.reading.encoding)
    with running("classify", options) as inner:
        result = label_graph(inner, graph, job.labels, job.warm_start)
    classes, columns, state = result.report["classes"], result.columns, result.state.columns if result.state else {}
    ids = graph.snapshot.generation.ids
    integers = ids == "integer" == (current.ids if current else ids)
    comparison = Comparison(graph, earlier, current.classes if current else [], classes, integers)
    had, flipped, gained = np.sum(
        engine.tasks().map("comparing", comparison.count, [columns.only(p) for p in columns.parts]), axis=0
    ).tolist()
    scores = {heading: column for heading, column in state.items() if shown and column.isdecimal()}
    textual = any("id" not in part.arrays for part in graph.snapshot.partitions)
    tables: dict[str, Any] = {
        f"labels.{job.format}": result.pieces(
            View({"label": "label", "confidence": "confidence", **scores}, "label", classes, min_confidence=least)
        ),
        f"changes.{job.format}": comparison.pieces(columns),
        STATE: [
            partial(state_piece, piece, textual)
            for piece in result.pieces(View({CODE: "label", **(state if job.warm_start else {})}, raw_names=True))
        ],
    }
    for file, pieces in tables.items():
        check_lease()
        write_table(pieces, output / name / file, False, engine)
    for table, keywords in job.ranks.items():
        check_lease()
        pagerank(graph, encoding=run.reading.encoding, **keywords).write(
            output / name / f"{table}.{job.format}", parts=False
        )
    record = Record(
        run=number,
        folder=name,
        labels=f"{name}/labels.{job.format}",
        changes=f"{name}/changes.{job.format}",
        report=f"{name}/{REPORT}",
        generation=graph.generation,
        nodes=graph.nodes,
        edges=graph.edges,
        ids=ids,
        classes=classes,
        identity=identity,
        guards=jsonable(astuple(job.guards)),
        reasons=[],
        ranks=[f"{name}/{table}.{job.format}" for table in job.ranks],
    )
    if current and earlier and current.report not in missing:
        last = _counts(current, json.loads((output / current.report).read())["classify"])
        reasons = job.guards.objections(last, _counts(record, result.report), flipped / max(1, had), earlier.matched)
        record = replace(record, reasons=reasons)
    elif current and current.identity != identity:
        record = replace(record, reasons=[f"{missing[-1]} is gone, so the guards cannot compare this run with that"])
    gone = current.nodes - earlier.matched if current and earlier else 0
    run.summary += [
        *result.report["summary"][1:],
        f"{flipped:,} labels flipped, {gained:,} nodes gained one, and {gone:,} nodes are gone",
    ]
    changes = {"flipped": flipped, "flipped_share": flipped / max(1, had), "gained": gained, "nodes_gone": gone}
    report = run.report(graph, run=number, changes=changes, guards=record.reasons, classify=result.report)
    write_json(output / record.report, report)
    return record
