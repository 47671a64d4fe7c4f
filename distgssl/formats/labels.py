"""Known labels and seeds: their rows gathered, checked and reduced to one for each node."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distgssl.base.errors import InputError
from distgssl.base.tasks import Allowance, Tasks
from distgssl.base.types import Array
from distgssl.base.wording import flag
from distgssl.formats import arrow
from distgssl.formats.headings import FRACTION, NUMBER
from distgssl.formats.ids import plain
from distgssl.formats.label_rows import LabelReader, LabelRows

MAX_CLASSES = 1_000_000
TEXT_COPIES, ROW_BYTES = 5, 120
"""Checking labels and finding them in the graph holds so many copies of their text, and so much more for each."""


@dataclass
class Labels:
    """Distinct nodes and their classes, which are sorted so that input order decides nothing."""

    nodes: pa.Array
    codes: Array
    weights: Array | None
    classes: list[Any]
    """As they were given."""
    blanks: int
    """The rows that marked a node as unlabelled."""


def _concatenate(arrays: list[pa.Array]) -> pa.Array:
    mixed = len({array.type for array in arrays}) > 1
    return pa.concat_arrays([arrow.as_text(array) for array in arrays] if mixed else arrays)


def _gather(name: str, rows: Iterable[LabelRows], tasks: Tasks) -> list[LabelRows]:
    parts, allowance, classes = [], Allowance(tasks), set()
    for part in rows:
        classes.update(part.classes.unique().slice(0, MAX_CLASSES + 2).to_pylist())
        if len(classes - {None, ""}) > MAX_CLASSES:
            raise InputError(
                f"{name}: it has more classes than the limit of {MAX_CLASSES:,}; the node goes in the first column and "
                "its class in the second"
            )
        if allowance.admits(TEXT_COPIES * (part.nodes.nbytes + part.classes.nbytes) + ROW_BYTES * len(part.lines)):
            parts.append(part)
    allowance.settle(f"holding {name}")
    return parts


def _refuse_other_values(name: str, classes: list[Any]) -> None:
    """Ask about a column that may hold probabilities or lists, of which each would become a class."""
    texts = [str(kind) for kind in classes]
    parts = [re.split(r"\s*[,;|]\s*", text) for text in texts]
    words = Counter(word for each in parts for word in set(each))
    numbers, bracketed = all(map(NUMBER.fullmatch, texts)), all(re.fullmatch(r"[\[{(].*[\]})]", t) for t in texts)
    for text, own in zip(texts, parts):
        # "Arts, Crafts" is a name, unless its words are also parts of other values.
        listed = len(own) > 1 and (re.search(r"\w[,;|]\w", text) or all(words[word] > 1 for word in own))
        if not (FRACTION.fullmatch(text) if numbers else bracketed or listed):
            continue
        what = "a probability or a measurement" if numbers else "a list of classes"
        raise InputError(
            f"{name}: is {text[:80]!r} a class, or {what}? If each distinct value is a class, name the column "
            "with --label-column"
        )


def _refuse_twins(classes: list[Any], place_of: Callable[[int], str]) -> None:
    seen: dict[str, int] = {}
    for code, kind in enumerate(classes):
        folded = " ".join(unicodedata.normalize("NFKC", str(kind)).casefold().split())
        if (twin := seen.setdefault(folded, code)) != code:
            raise InputError(
                f"the classes {classes[twin]!r} ({place_of(twin)}) and {kind!r} ({place_of(code)}) differ only in "
                "case, spacing or the encoding of accents; spell them alike"
            )


def read_labels(
    name: str, rows: Iterable[LabelRows], reader: LabelReader, tasks: Tasks, several: bool = False
) -> Labels:
    """Reduce rows to labels, leaving out those that the reader's options ignore and those of weight zero.

    With `several`, a node may have several classes, and the rows of each add up.
    """
    parts, options = _gather(name, rows, tasks), reader.options
    what = "seeds" if reader.bare else "labels"
    if not sum(len(part.lines) for part in parts):
        raise InputError(f"{name}: no {what} found")
    starts = arrow.offsets_of(np.array([len(part.lines) for part in parts]))

    def place(row: int) -> str:
        i = int(np.searchsorted(starts, row, "right")) - 1
        return parts[i].place(int(parts[i].lines[row - starts[i]]))

    nodes, named = _concatenate([part.nodes for part in parts]), _concatenate([part.classes for part in parts])
    weights = None
    if any(part.weights is not None for part in parts):
        weights = np.concatenate([np.ones(len(p.lines)) if p.weights is None else p.weights for p in parts])
    left_out = {str(plain(kind)) for kind in options.ignore_class}
    marks = {"", *([] if options.unlabelled is None else [str(plain(options.unlabelled)), f"{options.unlabelled}.0"])}
    stored = sorted(named.drop_null().unique().to_pylist())
    if unknown := left_out - set(map(str, stored)):
        raise InputError(f"{flag('ignore_class', unknown.pop())}: {name} has no such class")
    kept = [kind for kind in stored if str(kind) not in left_out | marks]
    found = pc.index_in(
        named, arrow.from_list(kept) if named.type != pa.int64() else arrow.from_numpy(np.array(kept, int))
    )
    codes, labelled = arrow.to_numpy(found), arrow.to_numpy(found.is_valid())
    chosen = np.flatnonzero(labelled if weights is None else labelled & (weights > 0))
    if not len(chosen):
        cause = (
            "every weight is 0"
            if labelled.any()
            else "every class is left out"
            if left_out
            else "its column of classes is empty"
        )
        raise InputError(f"{name}: no {what} found, since {cause}")
    classes = reader.classes.decode(kept)
    if options.label_column is None:
        _refuse_other_values(name, classes)
    _refuse_twins(classes, lambda code: place(int((labelled & (codes == code)).argmax())))
    keys = arrow.encode(arrow.as_text(arrow.take(nodes, chosen)))[0].astype(np.int64)
    _, first, which = np.unique(keys * len(kept) + codes[chosen] * several, True, True)
    weights = np.ones(len(codes)) if several and weights is None else weights
    first = chosen[first]
    for i in np.flatnonzero(codes[chosen] != codes[first][which])[:1]:
        a, b = int(first[which[i]]), int(chosen[i])
        raise InputError(
            f"the node {nodes[a].as_py()!r} has the class {classes[codes[a]]!r} ({place(a)}) and the class "
            f"{classes[codes[b]]!r} ({place(b)}); keep one, or pass --votes or --multi-label"
        )
    if left_out:
        ignored = np.count_nonzero(arrow.to_numpy(pc.is_in(arrow.as_text(named), arrow.from_list(left_out))))
        reader.notes.append(f"left out {ignored:,} labels of {', '.join(sorted(left_out))}")
    if weights is not None:  # repeats add up, smallest first so that row order cannot matter
        order = np.argsort(weights[chosen], kind="stable")
        weights = np.bincount(which[order], weights[chosen][order])
    return Labels(arrow.take(nodes, first), codes[first], weights, classes, len(codes) - len(chosen))
