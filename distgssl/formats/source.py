"""What every edge format is reduced to: pieces that tasks can read, each a stream of batches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
import pyarrow as pa

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.base.types import Array
from distgssl.formats import arrow
from distgssl.formats.ids import Originals

MAX_NODES = (1 << 39) - 2
SAMPLES = 5


@dataclass
class Rejects:
    """Malformed rows: an error at the first, or with `skip` a count and a few samples."""

    skip: bool = False
    count: int = 0
    samples: list[tuple[Callable[[int], str], int, str]] = field(default_factory=list)

    def add(self, place: Callable[[int], str], lines: Array, cause: Callable[[int], str]) -> None:
        """Record the rows at `lines`. ``cause(i)`` describes the i-th, and ``place(line)`` names a line."""
        if len(lines) and not self.skip:
            raise InputError(f"{place(int(lines[0]))}: {cause(0)}")
        self.count += len(lines)
        for i in range(min(len(lines), SAMPLES - len(self.samples))):
            self.samples.append((place, int(lines[i]), cause(i)))


@dataclass
class Batch:
    """Some edges or, without `target`, some nodes that exist whether or not they have edges.

    `source` and `target` are int64: the ids themselves, or positions in `dictionary`. `names` gives declared
    nodes the names that stand for their ids.
    """

    source: Array
    target: Array | None = None
    weight: Array | None = None
    dictionary: pa.Array | None = None
    names: pa.Array | None = None
    targets: bool = False
    """The declared nodes are of the targets' kind, where that is another."""
    origin: tuple[Callable[[int], str], Array] | None = None
    """What names a line of its input, and each row's line."""

    def ids(self, codes: Array) -> pa.Array:
        """Return the ids that some of its sources or targets stand for."""
        return arrow.from_numpy(codes) if self.dictionary is None else arrow.take(self.dictionary, codes)

    def where(self, keep: Array) -> "Batch":
        """Return the chosen rows."""
        pick = [None if column is None else column[keep] for column in (self.target, self.weight)]
        return Batch(self.source[keep], pick[0], pick[1], self.dictionary)


class Piece(Protocol):
    """A part of the input that one task reads from start to end."""

    def batches(self, size: int, rejects: Rejects) -> Iterator[Batch]:
        """Yield batches of at most about `size` bytes of input and ``size / 16`` rows."""


@dataclass
class Source:
    """A graph to be ingested."""

    name: str
    pieces: list[Piece]
    weighted: bool = False
    directed: bool = True
    integers: bool = False
    """The ids were given as integers, not as text that happens to hold digits."""
    named: bool = False
    """Vertices files give every id a name."""
    repeats: str = "sum"
    """A repeated edge gets the ``sum`` of its weights, the ``greatest``, or the number of ``distinct`` ones."""
    group: str | None = None
    """Its nodes are the hosts or domains of pages."""
    promised: int | None = None
    """How many edge rows a header announced."""
    check_rows: Callable[[int], None] | None = None
    """Holds the number of edge rows against what was assumed of the head."""
    explain_twins: Callable[[str], str] | None = None
    """Says where a name is given to several ids."""
    filtered: bool = False
    """It keeps only the rows that ``--where`` asks for."""
    sides_apart: bool = False
    """Its ids already say ``left:`` or ``right:``."""
    originals: Originals = field(default_factory=Originals)
    order: pa.Array | None = None
    """The ids in the order that their object has them."""
    notes: list[str] = field(default_factory=list)
    files: list[Location] = field(default_factory=list)
    only_files: bool = False
    """Those files and the options decide the whole graph."""


@dataclass(frozen=True)
class NodeRange:
    """Declares consecutive integer ids."""

    start: int
    stop: int
    targets: bool = False

    def batches(self, size: int, rejects: Rejects) -> Iterator[Batch]:
        """Yield the ids."""
        for start in range(self.start, self.stop, size // 16):
            yield Batch(np.arange(start, min(self.stop, start + size // 16)), targets=self.targets)


@dataclass(frozen=True)
class TwoSided:
    """A piece whose sources and targets are different kinds of node, whatever their ids."""

    piece: Piece

    def batches(self, size: int, rejects: Rejects) -> Iterator[Batch]:
        """Yield the edges and nodes, with ``left:`` or ``right:`` before each id."""
        for batch in self.piece.batches(size // 4, rejects):
            sides = [("right:" if batch.targets else "left:", batch.source), ("right:", batch.target)]
            names = [arrow.join(side, arrow.as_text(batch.ids(codes))) for side, codes in sides if codes is not None]
            codes, dictionary = arrow.encode(pa.concat_arrays(names))
            source, *target = codes.reshape(len(names), -1)
            yield replace(batch, source=source, target=target[0] if target else None, dictionary=dictionary)


def declare_nodes(name: str, first: int, count: int, edges: int) -> NodeRange:
    """Declare the nodes that a header announces, unless their number is absurd."""
    if not 0 <= count <= min(MAX_NODES, max(10**8, 1000 * edges)):
        raise InputError(
            f"{name}: declares {count:,} nodes for {edges:,} edges; the limit is 100 million, or 1,000 for each edge"
        )
    return NodeRange(first, first + count)


def usable_weights(weights: Array) -> Array:
    """Say which weights are zero, or positive and small and large enough for sums and reciprocals to exist."""
    return (weights == 0) | ((weights >= 1e-290) & (weights <= 1e290))


def weight_fault(value: object) -> str:
    """Say what is wrong with a weight."""
    return (
        f"the weight {value} is negative, not a number, or outside 1e-290 to 1e290; "
        "--weights none ignores weights, and --decimal names the decimal mark"
    )
