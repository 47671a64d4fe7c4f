"""Finding users' labels and seeds in a graph."""

import unicodedata
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from distgssl.api.graph import Graph
from distgssl.api.run import Run
from distgssl.base.errors import InputError
from distgssl.base.monitor import warn
from distgssl.base.tasks import Tasks
from distgssl.base.wording import flag, suggestion
from distgssl.base.workspace import Workspace
from distgssl.formats import arrow
from distgssl.formats.files import find_files, is_path
from distgssl.formats.grouping import grouped
from distgssl.formats.ids import Originals
from distgssl.formats.label_objects import label_frame, one_class_a_row
from distgssl.formats.label_rows import LabelReader
from distgssl.formats.labels import Labels, read_labels
from distgssl.formats.options import LabelOptions
from distgssl.methods.seeds import Seeds


@dataclass(frozen=True)
class Matched:
    """The labels that are in a graph, with the classes that they have."""

    seeds: Seeds
    classes: list[Any]
    originals: Originals
    """Turns a result's classes back into the values and type that were given."""
    unmatched: int

    def only(self, kind: Any) -> "Matched":
        """Return the labels of one class."""
        names = [str(each) for each in self.classes]
        if str(kind) not in names:
            raise InputError(
                f"{flag('class', str(kind))}: the seeds in the graph have the classes "
                f"{', '.join(names[:20])}{suggestion(kind, names)}"
            )
        code = names.index(str(kind))
        return Matched(self.seeds.where(self.seeds.codes == code).as_one(), [self.classes[code]], self.originals, 0)


def find_nodes(graph: Graph, names: pa.Array, tasks: Tasks) -> Any:
    """Return each name's node, or -1. A name that misses is tried with its accents encoded in the other way."""
    nodes = graph.snapshot.find(graph.as_stored(names), tasks)
    for form in ("NFC", "NFD") if names.type != pa.int64() and (nodes < 0).any() else ():
        rows = np.flatnonzero((nodes < 0) & arrow.search(names, r"[^\x00-\x7f]"))
        respelt = [unicodedata.normalize(form, name) for name in arrow.take(names, rows).to_pylist()]  # type: ignore[arg-type]
        found = graph.snapshot.find(graph.as_stored(arrow.from_list(respelt)), tasks)
        nodes[rows] = np.where(np.isin(found, nodes), -1, found)
    return nodes


def _read(run: Run, graph: Graph, given: Any, bare: bool, weighs: bool) -> tuple[str, Labels, Originals]:
    tasks, options = run.engine.tasks(), LabelOptions.among(run.options)

    def in_graph(names: list[str]) -> bool:
        return bool((find_nodes(graph, grouped(arrow.from_list(names), graph.group), tasks) >= 0).mean() > 0.5)

    reader, aligned = LabelReader(options, run.reading.encoding, bare, in_graph), False
    with Workspace(run.engine.scratch) as spool:
        if is_path(given):
            name = "standard input" if given == "-" else str(run.locate(given))
            files = find_files(given, run.locate, spool.location)
            run.ledger.reads(files)
            rows = reader.files(files)
        else:
            frame, aligned = label_frame(
                one_class_a_row(given) if run.options.get("multi_label") else given, bare, weighs, graph.aligned
            )
            rows = reader.frame(frame, name := "the seeds" if bare else "the labels")
        rows = (replace(part, nodes=grouped(part.nodes, graph.group)) for part in rows)
        labels = read_labels(name, rows, reader, tasks, any(map(run.options.get, ("votes", "multi_label"))))
    marked = {"-1", "-1.0"} & set(map(str, labels.classes)) and len(labels.classes) > 2
    if marked and not bare and not labels.blanks and (aligned or len(labels.codes) >= graph.nodes):
        raise InputError(f"{name} give every node a class, some of them -1; if that means none, pass --unlabelled -1")
    run.summary += dict.fromkeys(reader.notes)
    return name, labels, reader.classes


def match_seeds(run: Run, graph: Graph, given: Any, bare: bool = False, weighs: bool = False) -> Matched:
    """Read labels or, if `bare`, seeds, and find them in the graph. With `weighs`, numbers by node are weights."""
    run.engine.check_visible(graph.snapshot.location / "zarr.json")
    name, labels, originals = _read(run, graph, given, bare, weighs)
    tasks, what = run.engine.tasks(), "seeds" if bare else "labelled nodes"
    nodes = find_nodes(graph, labels.nodes, tasks)
    missing = np.flatnonzero(nodes < 0)
    if len(missing):
        examples = ", ".join(repr(name)[:200] for name in arrow.take(labels.nodes, missing[:5]).to_pylist())
        message = f"{len(missing):,} of the {len(nodes):,} {what} in {name} are not in the graph, such as {examples}"
        if 2 * len(missing) > len(nodes):
            flipped = graph.snapshot.find(graph.as_stored(arrow.reverse_hosts(arrow.as_text(labels.nodes))), tasks)
            if 2 * np.count_nonzero(flipped >= 0) > len(nodes):
                advice = "write them as www.example.com" if graph.reverse_hosts else "pass --reverse-hosts"
                raise InputError(f"{message}. They match with their parts reversed (com.example.www), so {advice}")
            sample = graph.as_stored(graph.snapshot.names_of(np.arange(min(3, graph.nodes)), tasks)).to_pylist()
            if any("://" in str(each) for each in sample) and "://" not in examples:
                raise InputError(f"{message}. Its nodes are pages, so to label hosts, read its edges with --group host")
            raise InputError(
                f"{message}. The graph's ids look like {', '.join(repr(each)[:200] for each in sample)}; ids must "
                "match exactly, and --node-column says which column has them"
            )
        warn(message)
    found = np.flatnonzero(nodes >= 0)
    found = found[np.lexsort((labels.codes[found], nodes[found]))]
    present, codes = np.unique(labels.codes[found], return_inverse=True)
    weights = np.ones(len(found)) if labels.weights is None else labels.weights[found] / labels.weights[found].mean()
    if run.options.get("votes"):
        which = np.unique(nodes[found], return_inverse=True)[1]
        weights = weights / np.bincount(which, weights)[which]
    seeds = Seeds(nodes[found], codes, len(present), weights)
    return Matched(seeds, [labels.classes[code] for code in present], originals, len(missing))


def several_classes(run: Run, graph: Graph, labels: Any) -> Matched:
    """Read labels that must have at least two classes in the graph."""
    matched = match_seeds(run, graph, labels)
    if matched.seeds.classes < 2 and not run.options.get("multi_label"):
        raise InputError(
            f"the labels in the graph have only the class {matched.classes[0]!r}, and classifying takes two. To find "
            "the nodes around one class, use `sweep`, or `pagerank` with --seeds"
        )
    return matched
