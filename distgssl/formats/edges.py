"""Choosing the reader for whatever the user calls a graph."""

from typing import Any

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.formats.edgelist import adjacency_source, edge_list_source
from distgssl.formats.files import Locate, find_files, is_path, open_text, reading, suffix
from distgssl.formats.market import market_source
from distgssl.formats.objects import object_source
from distgssl.formats.source import FORMATS, ReadOptions, Source
from distgssl.formats.tables import parquet_source
from distgssl.formats.vertices import add_vertices
from distgssl.formats.webgraph import webgraph_source


def recognise(file: Location, encoding: str) -> str:
    """Name a file's format, from its ending or its first bytes."""
    if suffix(file) in (".graph", ".properties"):
        return "webgraph"
    if suffix(file) in (".parquet", ".pq"):
        return "parquet"
    with reading(lambda: f"{file}, line 1"), open_text(file, encoding) as stream:
        start = stream.read(32).removeprefix(b"\xef\xbb\xbf")
    if start.startswith(b"PAR1\x15"):
        return "parquet"
    return "mtx" if start.lower().startswith(b"%%matrixmarket") or suffix(file) == ".mtx" else "edges"


def open_source(edges: Any, options: ReadOptions, locate: Locate, spool: Location) -> Source:
    """Decide how to read paths or an object. Streams are copied under `spool`."""
    vertices = find_files(options.vertices, locate, spool / "vertices") if options.vertices else []
    if is_path(edges) or (isinstance(edges, list | tuple) and edges and all(map(is_path, edges))):
        listed = {file.url for file in vertices}
        files = [file for file in find_files(edges, locate, spool / "edges") if file.url not in listed]
        if not files:
            raise InputError("every file given is a vertices file; give the edges too")
        source = _file_source(files, options)
        source.files = files
    else:
        source = object_source(edges, options, spool)
    if vertices:
        add_vertices(source, vertices, options.encoding)
    source.directed = source.directed and not options.undirected
    return source


def _file_source(files: list[Location], options: ReadOptions) -> Source:
    kind = options.format or recognise(files[0], options.encoding)
    if kind not in FORMATS:
        raise InputError(f"--format {kind}: choose from {', '.join(FORMATS)}")
    if kind == "parquet":
        return parquet_source(files, options)
    if kind in ("edges", "adjacency"):
        return (edge_list_source if kind == "edges" else adjacency_source)(files, options)
    # A WebGraph's files share their name up to the ending.
    others = [file for file in files[1:] if kind == "mtx" or file.name.split(".")[0] != files[0].name.split(".")[0]]
    if others:
        raise InputError(f"{files[0]} holds a whole graph, so it cannot be read together with {others[0]}")
    return market_source(files[0], options) if kind == "mtx" else webgraph_source(files[0])
