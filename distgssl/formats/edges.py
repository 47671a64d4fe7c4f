"""Choosing the reader for whatever the user calls a graph."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from distgssl.base.errors import InputError
from distgssl.base.ledger import is_within
from distgssl.base.location import Location
from distgssl.formats import exchange
from distgssl.formats.edgelist import adjacency_source, edge_list_source
from distgssl.formats.files import Locate, find_files, is_path
from distgssl.formats.grouping import group_source
from distgssl.formats.ids import Originals
from distgssl.formats.market import market_source
from distgssl.formats.matrices import matrix_text_source
from distgssl.formats.objects import object_source
from distgssl.formats.options import ReadOptions
from distgssl.formats.source import Source, TwoSided
from distgssl.formats.streams import open_text, reading, suffix
from distgssl.formats.tables import parquet_source
from distgssl.formats.vertices import add_vertices
from distgssl.formats.webgraph import webgraph_source

ENDINGS = {".properties": "webgraph", ".parquet": "parquet", ".pq": "parquet", ".mtx": "mtx", ".adjlist": "adjacency"}
SIGNS = {"parquet": rb"\APAR1\x15", "mtx": rb"(?i)\A%+matrixmarket", **exchange.SIGNS}


def recognise(file: Location, encoding: str) -> str:
    """Name a file's format, from its ending or its first bytes, or refuse it by name."""
    ending = suffix(file)
    if ending == ".graph" and (file.parent / f"{file.name[:-6]}.properties").exists():
        return "webgraph"
    if ending in ENDINGS:
        return ENDINGS[ending]
    with reading(lambda: f"{file}, line 1"), open_text(file, encoding) as stream:
        start = stream.read(1 << 13).removeprefix(b"\xef\xbb\xbf")
    for kind in (kind for kind, sign in SIGNS.items() if re.search(sign, start)):
        return kind
    unread = [what for sign, what in exchange.UNREAD.items() if re.search(sign, start)]
    for what in unread + [what for endings, what in exchange.UNREAD_ENDINGS.items() if ending in endings]:
        raise InputError(f"{file}: this looks like {what}")
    return "edges"


def open_source(
    edges: Any, options: ReadOptions, locate: Locate, spool: Location, others: Sequence[Location] = ()
) -> Source:
    """Decide how to read paths or an object. Streams are copied under `spool`.

    A folder's vertices files, and the `others` that the job reads, such as its labels, are not also edges.
    """
    vertices = find_files(options.vertices, locate, spool / "vertices") if options.vertices else []
    if is_path(edges) or (isinstance(edges, list | tuple) and edges and all(map(is_path, edges))):
        files, listed = find_files(edges, locate, spool / "edges"), {str(file) for file in vertices}
        files = [file for file in files if str(file) not in listed]
        files = [file for file in files if not any(is_within(file, other) for other in others)] or files
        if not files:
            raise InputError("every file given is a vertices file; give the edges too")
        source, options = _file_source(files, options, spool)
        source.files, source.only_files = files, True
    else:
        source = object_source(edges, options, spool)
    if options.where and not source.filtered:
        raise InputError(f"--where needs edges in a table with columns, and {source.name} is none")
    if options.bipartite and not source.sides_apart:
        if vertices:
            raise InputError("--vertices cannot say which side its nodes are on, so it does not go with --bipartite")
        pieces: Any = list(map(TwoSided, source.pieces))
        source = replace(source, pieces=pieces, directed=False, integers=False, originals=Originals(), order=None)
    if vertices:
        add_vertices(source, vertices, options)
        source.files += vertices
    source.directed = source.directed and not options.undirected
    return group_source(source, options.group) if options.group else source


def _file_source(files: list[Location], options: ReadOptions, spool: Location) -> tuple[Source, ReadOptions]:
    kind = options.format or recognise(files[0], options.encoding)
    if kind == "edges":
        return edge_list_source(files, options)
    if kind in ("parquet", "adjacency"):
        return (parquet_source if kind == "parquet" else adjacency_source)(files, options), options
    # A WebGraph's files share their name up to the ending.
    others = [
        file for file in files[1:] if kind != "webgraph" or file.name.split(".")[0] != files[0].name.split(".")[0]
    ]
    if others:
        raise InputError(f"{files[0]} holds a whole graph, so it cannot be read together with {others[0]}")
    if kind in exchange.SIGNS:
        return exchange.exchange_source(kind, files[0], options, spool), options
    if kind == "webgraph":
        return webgraph_source(files[0]), options
    return (market_source if kind == "mtx" else matrix_text_source)(files[0], options), options
