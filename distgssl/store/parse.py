"""The first stage of ingest: read each piece of the input once, into binary chunks."""

import unicodedata
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.base.monitor import monitor
from distgssl.base.tasks import Tasks
from distgssl.base.types import Array
from distgssl.formats import arrow
from distgssl.formats.source import SAMPLES, Batch, Piece, Rejects, Source
from distgssl.store.spill import Spill

SAMPLE_IDS = 64


@dataclass(frozen=True)
class Chunk:
    """A batch on disk, with the arrays ``source`` and perhaps ``target``, ``weight``, ``dictionary``, ``names``."""

    spill: Spill
    low: int = 0
    high: int = 0
    """The least and greatest of its ids, or codes."""
    sample: list[Any] = field(default_factory=list)
    """Some of its ids."""

    @property
    def rows(self) -> int:
        """Its edges or declared nodes."""
        return self.spill.length("source")

    def ends(self) -> list[Array]:
        """Read its sources, and its targets if it has any."""
        return [self.spill.read(name) for name in ("source", "target") if name in self.spill]


@dataclass
class Parsed:
    """What reading found."""

    chunks: list[Chunk]
    rejects: Rejects
    rows: int = 0
    zero_weights: int = 0
    decomposed: list[str] = field(default_factory=list)
    """Some ids that Unicode would normally write in fewer characters."""


def spread_sample(count: int) -> Array:
    """Return positions spread evenly over `count` items."""
    return np.linspace(0, count - 1, min(count, SAMPLE_IDS)).astype(np.int64)


def narrow(values: Array, low: int, high: int) -> Array:
    """Halve the bytes of integers whose range allows it."""
    return values.astype(np.uint32, copy=False) if low >= 0 and high < 1 << 32 else values.astype(np.int64, copy=False)


def _spill(batch: Batch, folder: Location) -> Chunk:
    ends = [batch.source] if batch.target is None else [batch.source, batch.target]
    low, high = min(int(end.min()) for end in ends), max(int(end.max()) for end in ends)
    columns = dict(zip(("source", "target"), (narrow(end, low, high) for end in ends)))
    spill = Spill.write(folder, **columns, weight=batch.weight, dictionary=batch.dictionary, names=batch.names)
    if batch.dictionary is None:
        return Chunk(spill, low, high, ends[-1][spread_sample(len(ends[-1]))].tolist())
    return Chunk(spill, low, high, arrow.take(batch.dictionary, spread_sample(len(batch.dictionary))).to_pylist())


def _decomposed(batch: Batch) -> list[str]:
    if batch.dictionary is None or arrow.spans(batch.dictionary)[0].max(initial=0) < 0xCC:  # where accents start
        return []
    accented = np.flatnonzero(arrow.search(batch.dictionary, r"\p{Mn}"))[:SAMPLE_IDS]
    return [
        name
        for name in arrow.take(batch.dictionary, accented).to_pylist()
        if not unicodedata.is_normalized("NFC", name)
    ]


def _parse_piece(piece: Piece, folder: Location, size: int, skip: bool) -> Parsed:
    parsed = Parsed([], Rejects(skip))
    for batch in piece.batches(size, parsed.rejects):
        monitor().check()
        batches, parsed.decomposed = [batch], parsed.decomposed or _decomposed(batch)
        parsed.rows += 0 if batch.target is None else len(batch.source)
        if batch.weight is not None and not batch.weight.all():
            # No edge, but the user named these nodes, so they stay.
            zero = batch.where(batch.weight == 0)
            parsed.zero_weights += len(zero.source)
            named = Batch(np.concatenate([zero.source, zero.target]), dictionary=batch.dictionary)  # type: ignore[list-item]
            batches = [batch.where(batch.weight > 0), named]
        parsed.chunks += [_spill(each, folder) for each in batches if len(each.source)]
    return parsed


def batch_bytes(tasks: Tasks) -> int:
    """Return how much input a task reads at a time. Its rows' spans, ids and hash table take several times that."""
    return min(max(tasks.memory // 16, 1 << 20), 1 << 24)


def check_rows(source: Source, rows: int, rejects: Rejects) -> None:
    """Hold the rows read against those announced, and note the ones skipped."""
    if source.promised is not None and rows + rejects.count != source.promised:
        raise InputError(
            f"{source.name}: its header declares {source.promised:,} entries, but it holds "
            f"{rows + rejects.count:,}; the file may be cut short"
        )
    if source.check_rows:
        source.check_rows(rows + rejects.count)
    if rejects.count:
        shown = "; ".join(f"{place(line)}: {cause}" for place, line, cause in rejects.samples[:SAMPLES])
        source.notes.append(f"skipped {rejects.count:,} bad rows" + (shown and f", such as {shown}"))


def parse(source: Source, folder: Location, tasks: Tasks, skip: bool = False) -> Parsed:
    """Read every piece."""
    total = Parsed([], Rejects(skip))
    for parsed in tasks.stream("reading edges", _parse_piece, source.pieces, folder, batch_bytes(tasks), skip):
        total.chunks += parsed.chunks
        total.rows += parsed.rows
        total.decomposed = (total.decomposed + parsed.decomposed)[: 4 * SAMPLE_IDS]
        total.zero_weights += parsed.zero_weights
        total.rejects.count += parsed.rejects.count
        total.rejects.samples = (total.rejects.samples + parsed.rejects.samples)[:SAMPLES]
    check_rows(source, total.rows, total.rejects)
    return total
