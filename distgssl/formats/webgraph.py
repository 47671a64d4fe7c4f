"""WebGraph's BVGraph, read in sequence from its ``.graph`` and ``.properties`` files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.formats.source import Batch, Rejects, Source, declare_nodes
from distgssl.kernels import bvgraph

MAX_WINDOW = 1 << 12
MAX_DEGREE = 1 << 26


@dataclass(frozen=True)
class BitStream:
    """A whole ``.graph`` file: each list may copy from earlier ones, so it cannot be split."""

    file: Location
    shape: tuple[int, int, int, int]
    """Nodes, window size, shortest interval and ζ parameter."""
    arcs: int

    def batches(self, size: int, rejects: Rejects) -> Iterator[Batch]:
        """Yield the edges."""
        shape, window = np.array(self.shape), self.shape[1]
        offsets, out = np.zeros(size // 16 + window + 2, np.int64), np.empty(size // 16, np.int64)
        cursor, pending = np.zeros(3, np.int64), b""
        cursor[bvgraph.STATUS] = bvgraph.NEEDS_INPUT
        node = row = arcs = 0
        with self.file.open() as stream:
            while node < shape[0]:
                if cursor[bvgraph.STATUS] == bvgraph.NEEDS_INPUT:
                    more = stream.read(size // 16)
                    if not more or len(pending) > 8 * MAX_DEGREE:
                        raise InputError(f"{self.file}: the file is cut short or damaged at node {node}")
                    pending = pending[cursor[bvgraph.BIT] // 8 :] + more
                    data = np.frombuffer(bytearray(pending + bytes(16)), np.uint8)
                    cursor[: bvgraph.STATUS] = cursor[bvgraph.BIT] % 8, 8 * len(pending)
                end = bvgraph.decode(data, cursor, node, row, shape, offsets, out)
                sources = np.repeat(np.arange(node, node + end - row), np.diff(offsets[row : end + 1]))
                node, arcs = node + end - row, arcs + len(sources)
                stuck = cursor[bvgraph.STATUS] == bvgraph.NEEDS_ROOM and end == row
                too_long = stuck and len(out) - offsets[row] > 2 * min(self.arcs, MAX_DEGREE)
                if cursor[bvgraph.STATUS] == bvgraph.DAMAGED or too_long or arcs > self.arcs:
                    raise InputError(f"{self.file}: the file is damaged at or before node {node}")
                yield Batch(sources, out[offsets[row] : offsets[end]].copy())
                row = min(end, window)
                kept = out[offsets[end - row] : offsets[end]]
                out = np.empty(2 * len(out), np.int64) if stuck else out
                out[: len(kept)] = kept
                offsets[: row + 1] = offsets[end - row : end + 1] - offsets[end - row]


def webgraph_source(file: Location) -> Source:
    """Read the graph that `file`, with any ending, belongs to. Ids are node numbers, from 0."""
    stem = re.sub(r"\.(graph|properties)$", "", file.name)
    graph, properties = file.parent / f"{stem}.graph", file.parent / f"{stem}.properties"
    for needed in (graph, properties):
        if not needed.exists():
            raise InputError(f"{needed}: no such file; a WebGraph needs both its .graph and its .properties")
    with properties.open() as stream:
        values = dict(re.findall(r"(?m)^\s*(\w+)\s*[=:][ \t]*(.*?)\s*$", stream.read(1 << 20).decode("latin-1")))
    if not values.get("graphclass", "").endswith("BVGraph") or values.get("version", "0") != "0":
        raise InputError(f"{properties}: only graphclass BVGraph, version 0, can be read")
    if values.get("compressionflags") or values.get("endianness", "big") != "big":
        raise InputError(f"{properties}: only the default codes can be read; recompress without compressionflags")

    def number(key: str, least: int, most: int, default: str = "") -> int:
        value = values.get(key, default)
        if not re.fullmatch(r"[0-9]{1,18}", value) or not least <= int(value) <= most:
            raise InputError(f"{properties}: {key} must be a number from {least} to {most:,}, not {value!r}")
        return int(value)

    # Every node takes at least one bit.
    nodes = number("nodes", 0, 8 * graph.size())
    arcs = number("arcs", 0, nodes * nodes)
    window, shortest = number("windowsize", 0, MAX_WINDOW), number("minintervallength", 0, 1 << 31)
    stream_piece = BitStream(graph, (nodes, window, shortest, number("zetak", 1, 16, "3")), arcs)
    pieces = [stream_piece, declare_nodes(str(properties), 0, nodes, arcs)]
    return Source(str(graph), pieces, promised=arcs, notes=["read as WebGraph"])  # type: ignore[arg-type]
