"""Finding users' labels and seeds in a graph."""

from typing import Any

import numpy as np

from distgssl.api.graph import Graph
from distgssl.api.run import Run
from distgssl.base.errors import InputError
from distgssl.base.monitor import warn
from distgssl.base.workspace import Workspace
from distgssl.formats import arrow
from distgssl.formats.labels import read_labels
from distgssl.methods.seeds import Known


def read_known(run: Run, graph: Graph, given: Any, ignore: Any = (), bare: bool = False) -> tuple[Known, list[Any]]:
    """Read labels or seeds and find them in the graph. Returns them, and the classes that some were found of."""
    tasks, what = run.engine.tasks(), "seeds" if bare else "labelled nodes"
    with Workspace(run.engine.scratch) as spool:
        encoding, column = run.reading.encoding, run.options.get("label_column")
        labels = read_labels(given, run.locate, spool.location, tasks, encoding, ignore, bare, column)
    run.ledger.reads(labels.files)
    run.summary += labels.notes
    run.engine.check_visible(graph.snapshot.location / "zarr.json")
    nodes = graph.snapshot.find(graph.as_stored(labels.nodes), tasks)
    missing = np.flatnonzero(nodes < 0)
    if len(missing):
        examples = ", ".join(repr(name) for name in arrow.take(labels.nodes, missing[:5]).to_pylist())
        message = (
            f"{len(missing):,} of the {len(nodes):,} {what} in {labels.name} are not in the graph, such as {examples}"
        )
        if 2 * len(missing) > len(nodes):
            flipped = graph.snapshot.find(graph.as_stored(arrow.reverse_hosts(arrow.as_text(labels.nodes))), tasks)
            if 2 * np.count_nonzero(flipped >= 0) > len(nodes):
                advice = "write them as www.example.com" if graph.reverse_hosts else "pass --reverse-hosts"
                raise InputError(f"{message}. They match with their parts reversed (com.example.www), so {advice}")
            sample = graph.as_stored(graph.snapshot.names_of(np.arange(min(3, graph.nodes)), tasks)).to_pylist()
            raise InputError(
                f"{message}. The graph's ids look like {', '.join(map(repr, sample))}; ids must match exactly"
            )
        warn(message)
    run.unmatched = len(missing)
    found = np.flatnonzero(nodes >= 0)
    found = found[np.argsort(nodes[found])]
    present, codes = np.unique(labels.codes[found], return_inverse=True)
    return Known(nodes[found], codes, len(present)), [labels.classes[code] for code in present]


def several_classes(run: Run, graph: Graph, labels: Any, ignore: Any) -> tuple[Known, list[Any]]:
    """Read labels that must have at least two classes in the graph."""
    known, classes = read_known(run, graph, labels, ignore)
    if known.classes < 2:
        raise InputError(
            f"the labels in the graph have only the class {classes[0]!r}, and classifying takes two. To find the "
            "nodes around one class, use `sweep` or `pagerank --seeds`"
        )
    return known, classes
