"""Graph exchange formats, read whole by NetworkX or igraph, and the names of those that are not read."""

import io
import re
import shutil
import warnings
from dataclasses import replace
from typing import Any

from distgssl.base.errors import InputError
from distgssl.base.extras import need
from distgssl.base.location import Location
from distgssl.formats.graphs import graph_source
from distgssl.formats.options import ReadOptions
from distgssl.formats.source import Source
from distgssl.formats.streams import open_text, reading

SIGNS = {
    "graphml": rb"\A\s*<(?s:.*?)\bgraphml\b",
    "gexf": rb"\A\s*<(?s:.*?)\bgexf\b",
    "gml": rb"(?m)^\s*graph\s*\[",
    "pajek": rb"(?im)^\s*\*vertices\s+\d",
}
"""What each format's head holds."""
_GEPHI = "open it in Gephi, and export it as GraphML or CSV"
_SAVED = "a saved array or object; load it in Python, and pass that"
UNREAD = {
    rb"(?i)\A\s*nodedef>": f"GDF; {_GEPHI}",
    rb"(?m)^p +(edge|edges|col|sp|max|min) +\d+ +\d+\s*$": "DIMACS; keep the lines that start with e or a, and pass "
    "--source 2 --target 3",
    rb"(?im)^\s*(strict\s+)?(di)?graph\s*(\w+|\"[^\"]*\")?\s*\{": "DOT; pass networkx.nx_pydot.read_dot(path)",
    rb"(?i)\A\s*dl[\s,]+n[rc]?\s*=": "UCINET DL; load it with igraph.Graph.Read_DL, and pass the graph",
    rb"\A\s*(\[\s*)?\{\s*\"|\A\s*\[\s*\[": "JSON; save it as CSV or Parquet",
    rb"\A\s*<(\?xml|!DOCTYPE|html)": "XML or HTML, and neither GraphML nor GEXF; save the edges as CSV",
    rb"\A\s*\(tlp |\A\s*\*[nN]ode data": f"Tulip's or VNA; {_GEPHI}",
    rb"(?m)^LEDA\.GRAPH": "LEDA; load it with networkx.read_leda, and pass the graph",
    rb"\A>>(graph|sparse)6<<": "graph6; load it with networkx.read_graph6, and pass the graph",
    rb"\A\x93NUMPY|\AMATLAB \d|\A\x89HDF|\A\x80[\x02-\x05]": _SAVED,
    rb"\Aversion https://git-lfs": "a Git LFS pointer; fetch the file itself with `git lfs pull`",
}
UNREAD_ENDINGS = {
    (".graph", ".metis"): "METIS, or a WebGraph without its .properties; load METIS with networkit.readGraph, and pass "
    "its edges",
    (".lgl",): "LGL; load it with igraph.Graph.Read_Lgl, and pass the graph",
    (".g6", ".s6"): UNREAD[rb"\A>>(graph|sparse)6<<"],
    (
        ".npz",
        ".npy",
        ".mat",
        ".pkl",
        ".pickle",
        ".gpickle",
        ".pt",
    ): _SAVED,
    (".nt", ".ttl", ".nq"): "RDF; save its subjects and objects as CSV",
    (".7z", ".rar", ".lz4"): "an archive of a kind that is not read; unpack it",
}


def _read_with_igraph(kind: str, data: bytes, copy: Location, named: bool) -> Any:
    if kind == "pajek":
        data = re.sub(rb"(?im)^(\*\w+) +:\d.*", rb"\1", data)  # the name of a relation
        sections = {name.lower().removesuffix(b"list") for name in re.findall(rb"(?m)^\*(\w+).*\s+\d", data)}
        if sections >= {b"arcs", b"edges"}:
            raise ValueError("it mixes arcs and edges; list each edge as two arcs")
        for name in sections - {b"network", b"vertices", b"arcs", b"edges", b"matrix", b"partition", b"vector"}:
            raise ValueError(f"igraph would pass over its section *{name.decode()}; save the edges as a list")
    with copy.writing() as out:  # igraph reads only real files, and no byte-order mark
        shutil.copyfileobj(io.BytesIO(data), out)
    library = need("igraph", "graphs").Graph
    graph = library.Read_GML(copy.path) if kind == "gml" else library.Read_Pajek(copy.path)
    numbers = graph.vs["id"] if kind == "gml" else range(1, graph.vcount() + 1)
    have = [graph.vs[key] for key in ("label", "name", "id") if key in graph.vs.attributes()]
    distinct = [names for names in have if all(names) and len(set(names)) == len(names)]
    if not named:
        graph.vs["name"] = distinct[0] if distinct else list(numbers)
    return graph


def exchange_source(kind: str, file: Location, options: ReadOptions, spool: Location) -> Source:
    """Read GraphML, GEXF, GML or Pajek. Nodes are named by their ids or, in the last two, by distinct labels."""
    with reading(file.__str__), open_text(file, options.encoding) as stream:
        data = stream.read().removeprefix(b"\xef\xbb\xbf")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of attributes for drawing
            if kind in ("gml", "pajek"):
                graph = _read_with_igraph(kind, data, spool / "graph", options.vertex_name_column is not None)
            else:
                graph = getattr(need("networkx", "graphs"), f"read_{kind}")(io.BytesIO(data.lstrip()))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each parser has its own kinds
        raise InputError(f"{file}: it cannot be read as {kind}: {error}") from None
    source = graph_source(graph, options, str(file))
    return replace(source, notes=[f"read as {kind}", *source.notes])
