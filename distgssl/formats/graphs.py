"""NetworkX and igraph graphs, with the meaning that their own libraries give them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from distgssl.base.errors import InputError
from distgssl.base.wording import flag
from distgssl.formats import arrow
from distgssl.formats.frames import Frame
from distgssl.formats.headings import sureness
from distgssl.formats.ids import Originals, is_missing, library, plain
from distgssl.formats.options import ReadOptions
from distgssl.formats.source import Batch, Rejects, Source
from distgssl.formats.tables import table_source


@dataclass(frozen=True)
class Ready:
    """A batch that needs no reading."""

    batch: Batch

    def batches(self, size: int, rejects: Rejects) -> Iterator[Batch]:
        """Yield it."""
        yield self.batch


def listed_source(nodes: list[Any], ends: Any, weights: Any, directed: bool, name: str) -> Source:
    """Read a graph whose edges are pairs of positions in `nodes`."""
    originals = Originals()
    ids, ends = originals.encode(nodes), np.array(ends, np.int64).reshape(-1, 2)
    if ids.null_count or len(ids.unique()) < len(ids) or (ids.type != pa.int64() and arrow.search(ids, "^$").any()):
        raise InputError(f"{name}: its nodes must have distinct, non-empty names")
    columns = {"source": arrow.take(ids, ends[:, 0]), "target": arrow.take(ids, ends[:, 1])}
    if weights is not None:
        try:
            columns["weight"] = arrow.from_numpy(np.array(weights, np.float64))
        except (TypeError, ValueError) as error:
            raise InputError(f"{name}: its weights must be numbers ({error})") from None
    source = table_source(Frame(pa.table(columns)), ReadOptions(source="source", target="target"), name)
    source.pieces.append(
        Ready(Batch(arrow.to_numpy(ids)) if source.integers else Batch(np.arange(len(ids)), dictionary=ids))
    )
    return replace(source, directed=directed, notes=[], originals=originals, order=ids)


def graph_source(graph: Any, options: ReadOptions, file: str = "") -> Source:
    """Read a graph object. An edge without a weight counts as one, and parallel edges add up.

    One that comes from a `file` is treated as any file is: ids are text, and weights may have any usual name.
    """
    naming = options.vertex_name_column if options.vertex_name_column != "none" else None
    if "networkx" in library(graph):
        position = {node: i for i, node in enumerate(graph)}
        nodes = [name for _, name in graph.nodes(data=naming)] if naming else list(position)
        edges = list(graph.edges(data=True))
        ends, parallel = [(position[u], position[v]) for u, v, _ in edges], graph.is_multigraph()
        attributes = {name for _, _, data in edges for name in data}
        values_of: Any = lambda name: [data.get(name) for _, _, data in edges]  # noqa: E731
    else:
        named = (naming or "name") in graph.vs.attributes()
        nodes = graph.vs[naming or "name"] if named else [None if naming else i for i in range(graph.vcount())]
        ends, parallel = graph.get_edgelist(), graph.has_multiple()
        attributes, values_of = set(graph.es.attributes()), graph.es.__getitem__
    usual = sorted(attributes, key=lambda name: -sureness("weight", str(name)))[:1] if file else []
    attribute = options.weights or next((name for name in usual if sureness("weight", name)), "weight")
    weights: Any = None
    if attribute in attributes:
        weights = [1 if is_missing(weight) else weight for weight in values_of(attribute)]
    elif options.weights not in (None, "none") and ends:
        raise InputError(f"{flag('weights', attribute)}: no edge of the graph has that attribute")
    elif parallel and options.weights is None and not file:
        weights = np.ones(len(ends))
    nodes = [None if is_missing(node) else str(plain(node)) for node in nodes] if file else nodes
    if file and all(str(node).isdecimal() and str(int(str(node))) == node for node in nodes):
        nodes = list(map(int, nodes))  # so that they are in the order of their values, as in any other file
    source = listed_source(nodes, ends, weights, graph.is_directed(), file or "the graph")
    source.notes += [f"weights in {attribute!r}"] if attribute in attributes else []
    return replace(source, integers=False, originals=Originals()) if file else source
