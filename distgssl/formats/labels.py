"""Known labels and seeds, from a file, mapping, Series, table or list."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.base.tasks import Allowance, Tasks
from distgssl.formats import arrow
from distgssl.formats.delimited import TextRange
from distgssl.formats.edges import recognise
from distgssl.formats.files import Locate, find_files, is_path, reading
from distgssl.formats.layout import INTEGER, detect, find_columns, is_known, read_head
from distgssl.formats.objects import id_array, library, to_table
from distgssl.formats.source import Rejects
from distgssl.formats.tables import RowOf, as_ids

Array = NDArray[Any]
MAX_CLASSES = 10_000
TEXT_COPIES, ROW_BYTES = 5, 120
"""Checking labels and finding them in the graph holds so many copies of their text, and so much more for each."""
UNNAMED = "seed"
"""The class of the nodes in a bare list."""


@dataclass
class Labels:
    """Distinct nodes and their classes, which are sorted so that input order decides nothing."""

    name: str
    nodes: pa.Array
    codes: Array
    classes: list[Any]
    notes: list[str]
    files: list[Location]


@dataclass
class _Part:
    nodes: pa.Array
    classes: pa.Array
    lines: Array
    place: Callable[[int], str]


def _columns(name: str, names: list[str], usable: list[int], bare: bool, chosen: Any) -> list[int]:
    """Choose the column of nodes and, unless a bare list has no other, that of classes."""
    if len(usable) == 1 and bare:
        return usable
    if len(usable) > 2 and chosen is None and names:
        known = [i for i in usable if is_known("class", names[i])]
        # In an export, "label" beside "id" is often the name to display.
        if not known or (
            is_known("name", names[known[0]])
            and any("class" in column.lower() for column in names)
            and len(known) == 1
            and "class" not in names[known[0]].lower()
        ):
            raise InputError(
                f"{name}: which of {', '.join(names[i] for i in usable)} holds the classes? Pass --label-column"
            )
    return find_columns(name, names, usable, {"node": None, "class": chosen})


def _text_parts(file: Location, encoding: str, bare: bool, chosen: Any, notes: list[str]) -> Iterable[_Part]:
    lines = read_head(file, encoding)
    layout = detect(lines, {"node": None, "class": chosen})
    words = [line.text.split() for line in lines if not line.is_comment]
    # Names with spaces in a bare list: uneven rows, or a second word that never repeats, as a class would.
    spaced = (
        layout.delimiter == " "
        and not layout.header
        and (
            len(set(map(len, words))) > 1
            or (
                len({row[-1] for row in words}) == len(words) > 1
                and not any(map(INTEGER.fullmatch, words[0]))
                and all(row[-1][0].isupper() for row in words)
            )
        )
    )
    if bare and (layout.count == 1 or spaced):
        layout = detect(lines, {"node": None}, "\t" if spaced else layout.delimiter)
    if not layout.first:
        return
    place = f"{file}, line {layout.first.number}"
    if layout.count < 2 and not bare:
        raise InputError(f"{place}: expected a node and its class, but found one field")
    if bare and len(layout.sample) == 1 and layout.count > 1 + (layout.delimiter == "\t") and not layout.header:
        raise InputError(
            f"{place}: is {layout.first.text[:80]!r} several seeds, one name, or a seed and its class? Put each seed "
            "on its own line, in quotes if it has spaces, and a tab before any class"
        )
    columns = _columns(str(file), layout.names, layout.usable, bare, chosen)
    shown = " and ".join(repr(layout.names[i]) if layout.names else f"column {i + 1}" for i in columns)
    notes.append(f"read {'labels' if len(columns) == 2 else 'seeds'} from {shown}, {layout.describe()}")
    rejects = Rejects()
    for rows in TextRange.of(file, encoding, layout, columns, 1).rows(1 << 22, rejects, optional=True):
        codes, distinct = rows.encode(len(columns), rejects)
        classes = arrow.take(distinct, codes[1]) if len(columns) == 2 else pa.repeat(arrow.literal(UNNAMED), len(rows))
        yield _Part(arrow.take(distinct, codes[0]), classes, rows.lines, rows.place)


def _table_part(table: pa.Table, name: str, bare: bool, chosen: Any) -> _Part:
    usable = [i for i, column in enumerate(table.column_names) if not column.startswith("__")]
    columns = [table[i].combine_chunks() for i in _columns(name, table.column_names, usable, bare, chosen)]
    nodes = as_ids(columns[0], name)
    classes = as_ids(columns[1], name) if len(columns) == 2 else pa.repeat(arrow.literal(UNNAMED), len(nodes))
    if nodes.null_count:
        raise InputError(f"{RowOf(name)(int(arrow.to_numpy(nodes.is_null()).argmax()) + 1)}: the node is missing")
    known = np.flatnonzero(arrow.to_numpy(classes.is_valid()))  # a missing class marks an unlabelled node
    return _Part(arrow.take(nodes, known), arrow.take(classes, known), known + 1, RowOf(name))


def _object_table(labels: Any, bare: bool) -> pa.Table:
    if hasattr(labels, "compute"):
        labels = labels.compute()
    if "pandas" in library(labels) and not hasattr(labels, "columns"):
        if (
            bare
            and type(labels).__name__ == "Series"
            and labels.is_unique
            and labels.index.dtype.kind == "i"
            and labels.index.name is None
        ):
            raise InputError(
                "is this Series a list of seeds, or their classes by node? Pass list(series) or series.to_dict()"
            )
        if type(labels).__name__ != "Series":  # an Index
            return _object_table(labels.tolist(), bare)
        labels = labels.dropna()
        pairs = list(zip(labels.index.tolist(), labels.tolist()))
    elif "pandas" in library(labels) and labels.shape[1] == 1 and not bare:
        return _object_table(labels.iloc[:, 0], bare)
    elif hasattr(labels, "columns"):
        return to_table(labels)
    elif isinstance(labels, Mapping):
        pairs = list(labels.items())
    elif bare and isinstance(labels, Iterable):
        return pa.table({"node": id_array(list(labels))})
    else:
        raise InputError(f"cannot read labels from {type(labels).__name__}; pass a file, mapping, Series or table")
    pairs = [(node, kind) for node, kind in pairs if kind is not None and kind == kind and kind != ""]
    # pandas turns integer classes into floats as soon as one is missing.
    kinds = [int(kind) if isinstance(kind, float) and kind.is_integer() else kind for _, kind in pairs]
    kinds = [str(kind) if isinstance(kind, bool | np.bool_) else kind for kind in kinds]
    return pa.table({"node": id_array([node for node, _ in pairs]), "class": id_array(kinds)})


def _concatenate(arrays: list[pa.Array]) -> pa.Array:
    mixed = len({array.type for array in arrays}) > 1
    return pa.concat_arrays([arrow.as_text(array) for array in arrays] if mixed else arrays)


def read_labels(
    labels: Any,
    locate: Locate,
    spool: Location,
    tasks: Tasks,
    encoding: str = "utf-8",
    ignore: Iterable[Any] = (),
    bare: bool = False,
    column: Any = None,
) -> Labels:
    """Read node–class pairs or, if `bare`, perhaps only nodes. The classes in `ignore` are left out."""
    notes: list[str] = []
    parts: list[_Part] = []
    files: list[Location] = []
    allowance, kinds = Allowance(tasks), set()

    def take(part: _Part) -> None:
        kinds.update(part.classes.unique().slice(0, MAX_CLASSES + 1).to_pylist())
        if len(kinds) > MAX_CLASSES:
            raise InputError(
                f"{name}: it has more classes than the limit of {MAX_CLASSES:,}; the node goes in the first column and "
                "its class in the second"
            )
        if allowance.admits(TEXT_COPIES * (part.nodes.nbytes + part.classes.nbytes) + ROW_BYTES * len(part.lines)):
            parts.append(part)

    if is_path(labels):
        name = "standard input" if labels == "-" else str(locate(labels))
        files = find_files(labels, locate, spool)
        for file in files:
            if recognise(file, encoding) == "parquet":
                import pyarrow.parquet as pq

                with reading(file.__str__), file.open() as stream:
                    for rows in pq.ParquetFile(stream).iter_batches():
                        take(_table_part(pa.table(rows), str(file), bare, column))
            else:
                for part in _text_parts(file, encoding, bare, column, notes):
                    take(part)
    else:
        name = "the seeds" if bare else "the labels"
        take(_table_part(_object_table(labels, bare), name, bare, column))
    allowance.settle(f"holding {name}")
    if not sum(len(part.lines) for part in parts):
        raise InputError(f"{name}: no {'seeds' if bare else 'labels'} found")
    starts = arrow.offsets_of(np.array([len(part.lines) for part in parts]))

    def place(row: int) -> str:
        i = int(np.searchsorted(starts, row, "right")) - 1
        return parts[i].place(int(parts[i].lines[row - starts[i]]))

    nodes, named = _concatenate([part.nodes for part in parts]), _concatenate([part.classes for part in parts])
    distinct = named.unique()
    left_out = {str(kind) for kind in ([ignore] if isinstance(ignore, str | Number) else ignore)}
    distinct = distinct.take(pc.sort_indices(distinct))
    classes, codes = distinct.to_pylist(), arrow.to_numpy(pc.index_in(named, distinct))
    if (
        bare
        and all(re.fullmatch(r"\d*\.\d+", str(kind)) or str(kind) == "1" for kind in classes)
        and any("." in str(kind) for kind in classes)
    ):
        raise InputError(
            f"{name}: values like {classes[0]} look like weights, and seeds all count alike; list only the nodes"
        )
    if unknown := left_out - set(map(str, classes)):
        raise InputError(f"--ignore-class {unknown.pop()}: {name} has no such class")
    kept = np.array([str(kind) not in left_out for kind in classes])
    seen: dict[str, int] = {}
    for code in np.flatnonzero(kept).tolist():
        folded = " ".join(unicodedata.normalize("NFKC", str(classes[code])).casefold().split())
        if (twin := seen.setdefault(folded, code)) != code:
            raise InputError(
                f"the classes {classes[twin]!r} ({place(int((codes == twin).argmax()))}) and {classes[code]!r} "
                f"({place(int((codes == code).argmax()))}) differ only in case, spacing or the encoding of "
                "accents; spell them alike"
            )
    rows = np.flatnonzero(kept[codes])
    _, first, which = np.unique(arrow.encode(arrow.as_text(arrow.take(nodes, rows)))[0], True, True)
    first = rows[first]
    for i in np.flatnonzero(codes[rows] != codes[first][which])[:1]:
        a, b = int(first[which[i]]), int(rows[i])
        raise InputError(
            f"the node {nodes[a].as_py()!r} has the class {classes[codes[a]]!r} ({place(a)}) and the class "
            f"{classes[codes[b]]!r} ({place(b)}); keep one"
        )
    if left_out:
        notes.append(f"left out {len(codes) - len(rows):,} labels of {', '.join(sorted(left_out))}")
    return Labels(name, arrow.take(nodes, first), codes[first], classes, list(dict.fromkeys(notes)), files)
