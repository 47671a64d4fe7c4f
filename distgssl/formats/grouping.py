"""Rolling the URLs of pages up into hosts or domains."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distgssl.base.errors import InputError
from distgssl.base.types import Array
from distgssl.formats import arrow
from distgssl.formats.ids import Originals
from distgssl.formats.source import Batch, Piece, Rejects, Source
from distgssl.kernels.names import hash_urls

_NAME = r"[^\s/:@\[\]<>\"\\.]+"
HOST = (
    rf"^\s*(?:(?:[a-z][a-z0-9+.-]*:)?//(?:.*@)?(?P<full>\[[0-9a-f:.]+\]|{_NAME}(?:\.{_NAME})*)"
    rf"|(?P<bare>{_NAME}(?:\.{_NAME})+))\.?(?::\d*)?\s*$"
)
"""A URL up to its path. Without a scheme, a host needs a dot."""


@functools.cache
def _suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()


@functools.lru_cache(1 << 17)
def _domain(host: str) -> str:
    return host if re.fullmatch(r"[\d.]+|\[.*", host) else _suffixes().privatesuffix(host) or host


def groups_of(urls: pa.Array, kind: str) -> tuple[Array, pa.Array, Array]:
    """Return each URL's code, or -1 if it is malformed; the groups that those index; and a hash of each URL."""
    text, offsets = arrow.spans(arrow.as_text(urls))
    ends, hashes = np.empty(len(urls), np.int64), np.empty(len(urls), np.uint64)
    hash_urls(text, offsets, ends, hashes)
    codes, heads = arrow.encode_spans(text, offsets[:-1].copy(), ends)
    found = pc.extract_regex(pc.utf8_lower(heads), HOST)
    valid = arrow.to_numpy(found.is_valid())
    hosts = arrow.join(*(arrow.as_text(part) for part in found.drop_null().flatten()))
    inner, groups = arrow.encode(arrow.from_list(map(_domain, hosts.to_pylist())) if kind == "domain" else hosts)
    mapped = np.full(len(heads), -1)
    mapped[valid] = inner
    return mapped[codes], groups, hashes


def grouped(names: pa.Array, kind: str | None) -> pa.Array:
    """Return the host or domain of each name that is a URL, and the others as they are."""
    if kind is None:
        return names
    codes, groups, _ = groups_of(names, kind)
    own = len(groups) + np.arange(len(names))
    return arrow.take(pa.concat_arrays([groups, arrow.as_text(names)]), np.where(codes < 0, own, codes))


@dataclass(frozen=True)
class Grouped:
    """A piece whose links join groups. Each one's weight is a hash of the page link, so that repeats can be told."""

    piece: Piece
    kind: str
    directed: bool
    name: str

    def batches(self, size: int, rejects: Rejects) -> Iterator[Batch]:
        """Yield the links between different groups, and any declared nodes."""
        for batch in self.piece.batches(size, rejects):
            ends = np.array([batch.source] if batch.target is None else [batch.source, batch.target])
            urls = batch.dictionary
            if urls is None:
                urls, ends = arrow.as_text(ends.ravel()), np.arange(ends.size).reshape(ends.shape)
            codes, groups, hashes = groups_of(urls, self.kind)
            pages, ends = ends, codes[ends]
            place, lines = batch.origin or (lambda _: self.name, np.zeros(len(batch.source), int))
            bad = np.flatnonzero(~(keep := (ends >= 0).all(axis=0)))
            rejects.add(place, lines[bad], lambda i: _fault(urls[pages[ends[:, bad[i]].argmin(), bad[i]]].as_py()))
            if batch.target is not None:
                keep &= (ends[0] != ends[1]) & (True if batch.weight is None else batch.weight > 0)
            rows = np.flatnonzero(keep)
            ends, pages = ends.take(rows, axis=1), pages.take(rows, axis=1)
            used = np.bincount(ends.ravel(), minlength=len(groups)) > 0  # only these become nodes
            ends, groups = (np.cumsum(used) - 1)[ends], arrow.take(groups, np.flatnonzero(used))
            if batch.target is None:
                yield Batch(ends[0], dictionary=groups)
                continue
            a, b = hashes[pages] if self.directed else np.sort(hashes[pages], axis=0)
            mixed = (a ^ b >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15) + b
            yield Batch(ends[0], ends[1], (mixed >> np.uint64(11)) + 1.0, groups)


def _fault(url: str) -> str:
    shown = re.sub(r"(?<=//).*@|\?.*", "", url)[:100]  # without credentials or a query
    return f"{shown!r} is not a URL with a host, which --group needs; --skip-bad-rows goes on"


def group_source(source: Source, kind: str) -> Source:
    """Roll a source of page links up."""
    if source.named:
        raise InputError("--group needs URLs in the edges themselves, and these have ids that another file names")
    pieces: Any = [Grouped(piece, kind, source.directed, source.name) for piece in source.pieces]
    notes = [*source.notes, f"grouped by {kind}; a link's weight is its number of distinct page links"]
    source = replace(source, pieces=pieces, weighted=True, repeats="distinct", group=kind, notes=notes)
    return replace(source, integers=False, promised=None, check_rows=None, originals=Originals(), order=None)
