"""Reading what users know about their nodes besides labels: features, another model's scores, or values."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from distgssl.api.commands import EvidenceOptions
from distgssl.api.graph import Graph
from distgssl.api.run import Run
from distgssl.base.errors import InputError
from distgssl.base.extras import need
from distgssl.base.location import Location
from distgssl.base.monitor import warn
from distgssl.base.types import Array
from distgssl.base.wording import suggestion
from distgssl.formats.features import FeatureReader, file_blocks, object_blocks
from distgssl.formats.files import find_files, is_path
from distgssl.formats.grouping import grouped
from distgssl.formats.options import Dialect, FeatureOptions, SideOptions
from distgssl.methods.catalog import Auto, Method
from distgssl.points import reduction
from distgssl.points.blocks import Points, checked
from distgssl.points.by_node import NodeRows, Placed, place
from distgssl.store.spill import discard


def _spell(graph: Graph, names: pa.Array) -> pa.Array:
    return graph.as_stored(grouped(names, graph.group))


@dataclass
class Table:
    """Rows on disk, not yet matched to a graph."""

    what: str
    blocks: list[Points]
    headings: list[str]
    folder: Location

    def place(self, run: Run, graph: Graph) -> list[Placed]:
        """Match the rows to nodes, and refuse a table that names none, or one twice."""
        tasks = run.engine.tasks().fit(10**8, f"matching the {self.what}")
        placed = tasks.map(
            f"matching the {self.what}", place, self.blocks, graph.snapshot, partial(_spell, graph), self.folder
        )
        discard([block.spill for block in self.blocks])
        rows, missing = sum(block.shape[0] for block in self.blocks), sum(block.missing for block in placed)
        examples = ", ".join([repr(name)[:200] for block in placed for name in block.examples][:3])
        message = (
            f"{missing:,} of the {rows:,} rows of {self.what} are for nodes that the graph lacks, such as {examples}"
        )
        if missing == rows:
            raise InputError(f"{message}; rows are matched by name, or else row i is the node with the id i")
        if missing:
            warn(f"{message}; ingest with --vertices keeps nodes without links")
        seen = np.zeros(graph.nodes // 8 + 1, np.uint8)
        for block in placed if self.blocks[0].named else ():
            nodes = block.points.spill.read("nodes")
            bits = (1 << (nodes & 7)).astype(np.uint8)
            for node in nodes[(seen[nodes >> 3] & bits > 0) | (np.diff(nodes, prepend=-1) == 0)][:1]:
                name = graph.as_stored(graph.snapshot.names_of(np.array([node]), tasks))[0].as_py()
                raise InputError(f"the {self.what} have several rows for the node {name!r}; keep one, or their mean")
            np.bitwise_or.at(seen, nodes >> 3, bits)
        return [block for block in placed if block.span]


def read_table(run: Run, given: Any, what: str, options: FeatureOptions, most: float = np.inf) -> Table:
    """Read a file or object in any form that `knn` takes. With `most`, all numbers must lie from zero to that."""
    folder = run.stack.enter_context(run.engine.workspace()).location
    dialect = Dialect.of(options, "feature_", run.reading.encoding)
    reader = FeatureReader(options, dialect, 1 << 24, notes := list[str](), what == "values" and is_path(given))
    if is_path(given):
        run.ledger.reads(files := find_files(given, run.locate, folder / "input"))
    blocks = []
    for matrix, first, names in checked(
        file_blocks(files, reader) if is_path(given) else object_blocks(given, reader), what
    ):
        blocks.append(block := Points.write(folder, matrix, first, names))
        for row in ((matrix < 0) + (matrix > most)).nonzero()[0][:1].tolist() if most < np.inf else ():
            raise InputError(
                f"the {what} of {block.names()[row].as_py()!r}, in row {first + row + 1}, are outside [0, 1]"
            )
    if most < np.inf and blocks[0].named and not reader.headings:
        raise InputError(f"the {what} need a header, with node and then the name of each column's class")
    run.summary += [note.replace("features", f"columns of {what}") for note in notes]
    return Table(what, blocks, reader.headings, folder)


def features_of(run: Run, graph: Graph, table: Table) -> NodeRows:
    """Match features to nodes, and fit their reduction."""
    need("sklearn", "ml")
    placed, columns = table.place(run, graph), table.blocks[0].shape[1]
    projected = 32 * reduction.MOST_COLUMNS * (columns + min(graph.nodes, reduction.SAMPLE_ROWS))
    size = 10**8 + projected * (columns > reduction.MOST_COLUMNS)
    (fitted,) = run.engine.tasks().fit(size, "reducing the features").map("reducing", reduction.fit_reduction, [placed])
    return NodeRows(placed, fitted.columns, fitted)


def _probabilities(given: Any, codes: list[int], classes: int) -> Array:
    """Put columns in the order of the classes. Those without one share what is left."""
    given = reduction.as_dense(given)
    rest = (1 - given.sum(axis=1, keepdims=True)).clip(0) / max(1, classes - len(codes))
    rows = np.repeat(rest, classes, axis=1)
    rows[:, codes] = given
    return rows


def base_scores_of(run: Run, graph: Graph, table: Table, classes: list[Any]) -> NodeRows:
    """Match another model's probabilities to nodes, and their columns to classes."""
    names, columns = [str(kind) for kind in classes], table.blocks[0].shape[1]
    headings = [each if each in names else each.removeprefix("score_") for each in table.headings]
    if not headings and columns != len(names) and (columns, len(names)) != (1, 2):
        raise InputError(f"the base scores have {columns} columns, and the labels {len(names)} classes")
    for heading in (heading for heading in headings if heading not in names):
        raise InputError(
            f"the base scores have a column {heading!r}, and the labels no such class{suggestion(heading, names)}. "
            f"Head each column with its class: {', '.join(names[:20])}"
        )
    codes = [names.index(heading) for heading in headings] or list(range(len(names)))[-columns:]
    if len(set(codes)) < max(len(codes), len(names) - 1):
        raise InputError(f"the base scores need one column for each of the classes {', '.join(names[:20])}")
    return NodeRows(table.place(run, graph), len(names), partial(_probabilities, codes=codes, classes=len(names)))


class Evidence:
    """A call's features and base scores. They are read before the graph, to which they may add nodes."""

    def __init__(self, run: Run, own: EvidenceOptions) -> None:
        self._run, options = run, SideOptions.among(run.options)
        self.given = own.features, own.base_scores
        self._features = None if own.features is None else read_table(run, own.features, "features", options)
        self._scores = (
            None if own.base_scores is None else read_table(run, own.base_scores, "base scores", SideOptions(), 1)
        )
        self.nodes = [block for table in (self._features, self._scores) if table for block in table.blocks]

    def added_to(self, methods: list[Method], graph: Graph, classes: list[Any]) -> list[Method]:
        """Give the evidence to those methods that take it."""
        if not self.nodes:
            return methods
        if not any(isinstance(method, Auto) for method in methods):
            raise InputError(f"--features and --base-scores are evidence for auto, and not for {methods[0].name}")
        features = features_of(self._run, graph, self._features) if self._features else None
        scores = base_scores_of(self._run, graph, self._scores, classes) if self._scores else None
        return [replace(m, features=features, base_scores=scores) if isinstance(m, Auto) else m for m in methods]
