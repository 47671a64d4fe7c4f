"""The rows of labels or seeds, from files or an object, within the memory budget."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.base.types import Array
from distgssl.formats import arrow
from distgssl.formats.delimited import TextRange
from distgssl.formats.edges import recognise
from distgssl.formats.frames import Frame
from distgssl.formats.head import read_head
from distgssl.formats.headings import is_known
from distgssl.formats.ids import Originals
from distgssl.formats.label_columns import label_readings
from distgssl.formats.layout import Layout, layouts
from distgssl.formats.options import Dialect, LabelOptions
from distgssl.formats.parquet import first_rows, open_parquet, partition_columns
from distgssl.formats.readings import Reading, decide, decimal_mark
from distgssl.formats.sample import Sample
from distgssl.formats.source import Rejects, usable_weights
from distgssl.formats.tables import RowOf

UNNAMED = "seed"
"""The class of the nodes in a bare list."""


@dataclass
class LabelRows:
    """Some rows. A null or empty class marks a node without a label."""

    nodes: pa.Array
    classes: pa.Array
    weights: Array | None
    lines: Array
    place: Callable[[int], str]


@dataclass
class LabelReader:
    """Reads labels or, if `bare`, seeds, which need no class."""

    options: LabelOptions
    encoding: str
    bare: bool
    in_graph: Callable[[list[str]], bool]
    """Says whether most of some names are nodes, which decides between columns or delimiters that both fit."""
    classes: Originals = field(default_factory=Originals)
    notes: list[str] = field(default_factory=list)

    def _decide(self, samples: list[Any]) -> Reading:
        readings_of = partial(label_readings, options=self.options, bare=self.bare)
        return decide(samples, readings_of, lambda reading: self.in_graph([row[0] for row in reading.rows]))

    def _note(self, reading: Reading) -> None:
        shown = " and ".join(reading.sample.title(i) for i in reading.columns.values())
        self.notes.append(
            f"read {'labels' if 'class' in reading.columns else 'seeds'} from {shown}{reading.sample.describe()}"
        )

    def _checked(self, rows: LabelRows) -> LabelRows:
        if rows.weights is not None:
            labelled = arrow.to_numpy(rows.classes.is_valid()) & arrow.search(arrow.as_text(rows.classes), ".")
            bad = np.flatnonzero(~usable_weights(rows.weights) & labelled)
            Rejects().add(rows.place, rows.lines[bad], lambda _: "the weight is negative, missing or not a number")
        return rows

    def _text(self, file: Location) -> Iterator[LabelRows]:
        head, dialect = read_head(file, self.encoding), Dialect.of(self.options, "label_", self.encoding)
        roles = {"node": self.options.node_column, "class": self.options.label_column}
        roles = {role: None if chosen == "none" else chosen for role, chosen in roles.items()}
        found = layouts(head, dialect, roles)
        if self.bare and (found[0].count < 2 or found[0].evenness < 0.7 or found[0].delimiter == " "):
            # A bare list's names may hold blanks, or any other delimiter.
            whole = layouts(head, Dialect(**{**vars(dialect), "delimiter": "\t"}), {"node": roles["node"]})
            found = (
                whole if found[0].evenness < 0.7 else found if found[0].header or dialect.delimiter else found + whole
            )
        if not found[0].rows:
            return
        reading = self._decide(found)
        assert isinstance(reading.sample, Layout)
        self._note(reading)
        columns, weighted = list(reading.columns.values()), "weight" in reading.columns
        decimal = decimal_mark(reading.sample, columns[-1:] * weighted)
        for rows in TextRange.of(file, reading.sample, columns, 1, len(columns) - 1).rows(1 << 22, Rejects()):
            codes, distinct = rows.encode(len(columns) - weighted, Rejects())
            classes = arrow.take(distinct, codes[1]) if len(codes) > 1 else pa.repeat(arrow.literal(UNNAMED), len(rows))
            weights = rows.numbers(-1, decimal) if weighted else None
            yield self._checked(LabelRows(arrow.take(distinct, codes[0]), classes, weights, rows.lines, rows.place))

    def _typed(self, frame: Frame, columns: dict[str, int], name: str, first: int = 0) -> LabelRows:
        nodes, lines = frame.ids(columns["node"], name, Originals()), np.arange(len(frame.table)) + first + 1
        missing = np.flatnonzero(arrow.to_numpy(nodes.is_null()))
        Rejects().add(RowOf(name), lines[missing], lambda _: "the node is missing")
        classes, weights = pa.repeat(arrow.literal(UNNAMED), len(nodes)), None
        if "class" in columns:
            classes = frame.ids(columns["class"], name, self.classes)
        if "weight" in columns:
            try:
                weights = frame.table[columns["weight"]].cast(pa.float64(), safe=False).to_numpy()
            except pa.ArrowException as error:
                raise InputError(f"{name}: weights must be numbers ({error})") from None
        return self._checked(LabelRows(nodes, classes, weights, lines, RowOf(name)))

    def frame(self, frame: Frame, name: str) -> Iterator[LabelRows]:
        """Read a table in memory."""
        if len(frame.table):
            yield self._typed(frame, self._decide([Sample.of(name, frame.table)]).columns, name)

    def files(self, files: list[Location]) -> Iterator[LabelRows]:
        """Read text files, each by its own head, or Parquet files, all by the first one's."""
        if recognise(files[0], self.encoding) != "parquet":
            if keys := [key for key in partition_columns(files)[0] if is_known(key)]:
                raise InputError(
                    f"{files[0]}: its folders hold the column {keys[0]!r}, which is read only beside Parquet files"
                )
            for file in files:
                yield from self._text(file)
            return
        opened = open_parquet(files)
        head = first_rows(opened)
        reading = self._decide([Sample.of(str(files[0]), head)])
        self._note(reading)
        columns = {role: i for i, role in enumerate(reading.columns)}
        for parquet in opened:
            first = 0
            for table in parquet.tables(1 << 16, [head.column_names[i] for i in reading.columns.values()]):
                yield self._typed(Frame(table), columns, str(parquet.file), first)
                first += len(table)
