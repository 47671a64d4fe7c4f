"""Reading rows of delimited text, in bounded memory and with their line numbers."""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.base.types import Array
from distgssl.formats import arrow
from distgssl.formats.headings import INTEGER
from distgssl.formats.layout import Layout
from distgssl.formats.options import Dialect
from distgssl.formats.source import Rejects
from distgssl.formats.streams import compression, is_utf8, open_text, reading
from distgssl.kernels import text as kernels
from distgssl.kernels.bits import WINDOW

RANGE_BYTES = 1 << 25
FLOAT = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


@dataclass
class Rows:
    """The wanted fields of some rows, as spans of `text`. `starts` and `ends` have one row per field."""

    text: Array
    starts: Array
    ends: Array
    lines: Array
    place: Callable[[int], str]

    def __len__(self) -> int:
        return len(self.lines)

    def reject(self, bad: Any, rejects: Rejects, cause: Callable[[int], str]) -> None:
        """Drop the rows marked `bad`, or fail at the first. ``cause(row)`` says why."""
        if bad.any():
            rows = np.flatnonzero(bad)
            rejects.add(self.place, self.lines[rows], lambda i: cause(rows[i]))
            self.starts, self.ends = (np.compress(~bad, spans, axis=1) for spans in (self.starts, self.ends))
            self.lines = self.lines[~bad]

    def show(self, field: int, row: int) -> str:
        """Quote one value in a message."""
        return repr(self.text[self.starts[field, row] : self.ends[field, row]][:80].tobytes().decode(errors="replace"))

    def integers(self, field: int) -> Array | None:
        """Return a field's values if all are decimals that print back as typed."""
        out = np.empty(len(self), np.int64)
        return out if kernels.integers(self.text, self.starts[field], self.ends[field], out) < 0 else None

    def strings(self, field: int) -> pa.Array:
        """Return a field's values, which may not be valid text."""
        return arrow.gather(self.text, self.starts[field], self.ends[field])

    def encode(self, fields: int, rejects: Rejects) -> tuple[Array, pa.Array]:
        """Return codes for the first fields, one row of codes each, and the strings that they index."""
        codes, distinct = arrow.encode_spans(self.text, self.starts[:fields].ravel(), self.ends[:fields].ravel())
        codes = codes.reshape(fields, -1)
        invalid = _invalid_text(distinct)
        if invalid is None:
            return codes, distinct
        cause = "this is not UTF-8 text; name its encoding, as in --encoding 'cp1252'"
        self.reject(invalid[codes].any(axis=0), rejects, lambda _: cause)
        return self.encode(fields, rejects)

    def numbers(self, field: int, decimal: str | None) -> Array:
        """Return a field's values as floats, with NaN for what is no number."""
        values = self.strings(field)
        if decimal:
            thousands = "[.]" if decimal == "," else ","
            grouped = rf"^[-+]?[1-9]\d{{0,2}}({thousands}\d{{3}})+([{decimal}]\d*)?$"
            plain = pc.replace_substring_regex(values, thousands, "")
            marked = pc.replace_substring_regex(values, thousands, "?")
            values = pc.replace_substring(
                pc.if_else(pc.match_substring_regex(values, grouped), plain, marked), ",", "."
            )
        with contextlib.suppress(pa.ArrowInvalid):
            return arrow.to_numpy(values.cast(pa.float64()))
        valid = pc.match_substring_regex(values, FLOAT)
        return arrow.to_numpy(pc.if_else(valid, values, arrow.literal("nan")).cast(pa.float64()))


def _invalid_text(values: pa.Array) -> Array | None:
    """Mark the values that are not UTF-8 or hold a zero byte, if there are any."""
    with contextlib.suppress(pa.ArrowInvalid):
        values.validate(full=True)
        if arrow.spans(values)[0].all():
            return None
    raw = values.view(pa.large_binary()).to_pylist()
    return np.array([b"\0" in value or value.decode(errors="ignore").encode() != value for value in raw])


@dataclass(frozen=True)
class TextRange:
    """The lines of a file that start between two byte positions."""

    file: Location
    dialect: Dialect
    delimiter: str
    count: int
    """Fields in a row."""
    columns: tuple[int, ...]
    """The wanted ones."""
    header: bytes = b""
    numeric: bool = False
    """The ids are numbers."""
    start: int = 0
    stop: int | None = None
    line: int | None = 1
    """The number of the first line, unless the range starts in mid-file."""
    optional: int = 0
    """How many of the last wanted fields may be empty."""
    spaced: bool = False
    """The wanted fields of the first rows hold blanks."""
    separation: str = "separated by spaces"

    @classmethod
    def of(cls, file: Location, layout: Layout, columns: list[int], ids: int = 1, optional: int = 0) -> "TextRange":
        """Cover a file's rows. The first `ids` of the wanted columns hold node ids."""
        above = layout.header
        start, line = (above.end, above.number + 1) if above else (0, 1)
        if layout.lines and not above:
            start, line = layout.lines[0].start, layout.lines[0].number
        # Ids that start with a comment mark are possible only among names.
        unmarked = replace(layout, rows=[row for row in layout.rows if row[0][:1] not in ("#", "%")])
        numeric = 2 * len(unmarked.rows) > len(layout.rows) and all(unmarked.holds(i, INTEGER) for i in columns[:ids])
        header = above.text.encode() if above and layout.names else b""
        spaced = any(" " in value for i in columns for value in layout.column(i))
        return cls(
            file, layout.dialect, layout.delimiter, layout.count, tuple(columns), header, numeric, start, None, line,
            optional, spaced, layout.separation,
        )  # fmt: skip

    def _is_row(self, line: bytes) -> bool:
        """Say whether a line would pass for a row by itself.

        Unless the user vouches for the quotes, no quoted value may run over such a line. So a stray quote swallows no
        rows, and a file can be cut before any such line.
        """
        fields = line.split() if self.delimiter == " " else line.rstrip(b"\r\n").split(self.delimiter.encode())
        required = self.columns[: len(self.columns) - self.optional]
        if len(fields) < (max(required) + 1 if self.delimiter == "\t" else self.count):
            return False
        values = [fields[i].strip() for i in required]
        if self.spaced or self.delimiter == "\t":
            return all(values) and len(fields) <= self.count
        return all(values) and not any(b" " in value for value in values)

    @property
    def _may_span_lines(self) -> bool:
        """Whether it has columns of free text, whose quotes may hold line breaks."""
        return self.count > len(self.columns) and self.dialect.quoting != "none"

    def split(self, size: int | None = None) -> list["TextRange"]:
        """Cut into ranges of up to about `size` bytes, if the file allows reading from the middle."""
        vouched = self._may_span_lines and self.dialect.quoting == "csv"
        if compression(self.file) or not is_utf8(self.dialect.encoding) or vouched:
            return [self]
        total = self.file.size()
        size = min(size or RANGE_BYTES, max(1 << 22, total // 8 + 1))  # a smaller file can busy several threads too
        if total <= size:
            return [self]
        with self.file.open() as stream:
            lines = stream.read(kernels.MAX_LINE).split(b"\n", 100)[:-1]
        if not lines or (self._may_span_lines and not any(map(self._is_row, lines[1:]))):
            return [self]
        cuts: list[Any] = [*range(self.start, total, size), None]
        return [
            replace(self, start=start, stop=stop, line=self.line if start == self.start else None)
            for start, stop in itertools.pairwise(cuts)
        ]

    def _row_start(self, stream: IO[bytes], position: int) -> int:
        """Return where the first row at or after `position` starts."""
        stream.seek(position - 1)
        while True:
            while (part := stream.readline(1 << 16)) and not part.endswith(b"\n"):
                pass
            start = stream.tell()
            if not self._may_span_lines or not (line := stream.readline(1 << 16)) or self._is_row(line):
                return start
            stream.seek(start)

    def _stray_quote(self) -> str:
        return (
            f"a quote opens here and closes only after what look like further rows. Pass "
            f"{self.dialect.flag('quoting', 'none')} if quotes are just text, or {self.dialect.flag('quoting', 'csv')} "
            "if they enclose values"
        )

    def place(self, line: int) -> str:
        """Name a line of this range. One in mid-file costs a count of the lines before it."""
        if self.line is None:
            with self.file.open() as stream:
                left = self._row_start(stream, self.start)
                stream.seek(0)
                while left > 0:
                    line += stream.read(min(left, 1 << 22)).count(b"\n")
                    left -= 1 << 22
        return f"{self.file}, line {line}"

    def _read(self, size: int, parse: Callable[[Array, list[int], bool], Iterator[Rows]]) -> Iterator[Rows]:
        """Hand whole lines to `parse`, which advances ``cursor = [position, end, line]``."""
        cursor = [0, 0, self.line or 1]
        with (
            reading(lambda: f"{self.place(cursor[2])} or later"),
            open_text(self.file, self.dialect.encoding) as stream,
        ):
            if self.line is None or self.stop is not None:
                start = self.start if self.line else self._row_start(stream, self.start)
                left = np.inf if self.stop is None else self._row_start(stream, self.stop) - start
                stream.seek(start)
            else:
                left = np.inf
                stream.read(self.start)
            text = np.empty(size + kernels.MAX_LINE + 2 * WINDOW, np.uint8)
            held, ended = 0, False
            while not ended:
                goal = held + int(min(size, left))
                while held < goal and (got := stream.readinto(text.data[held : min(goal, held + (1 << 20))])):  # type: ignore[attr-defined]
                    held, left = held + got, left - got
                ended = held < goal or left <= 0
                if ended:
                    text[held] = kernels.LF
                    held += 1
                cursor[:2] = 0, held if ended else _whole_lines(text, held)
                yield from parse(text, cursor, not ended or self.stop is not None)
                if ended and cursor[0] < held:  # a quote is open where the next range starts
                    closing = rb'(?:[^"]|"")*+" *[\r\n%s]' % re.escape(self.delimiter.encode())
                    if re.match(closing, stream.read(kernels.MAX_LINE) + b"\n"):
                        raise InputError(f"{self.place(cursor[2])}: {self._stray_quote()}")
                    yield from parse(text, cursor, False)
                held -= cursor[0]
                if held > kernels.MAX_LINE:
                    raise InputError(f"{self.place(cursor[2])}: the line is longer than the limit of 1 MiB")
                text[:held] = text[cursor[0] : cursor[0] + held]

    def rows(self, size: int, rejects: Rejects) -> Iterator[Rows]:
        """Yield the well-formed rows. Each batch's text is overwritten by the next."""
        slots = np.full(self.count, -1, np.int32)
        slots[list(self.columns)] = range(len(self.columns))
        header = np.frombuffer(bytearray(self.header), np.uint8)
        least = self.count if self.delimiter == " " and not self.header else max(self.columns) + 1
        quote, required = -1 if self.dialect.quoting == "none" else kernels.QUOTE, len(self.columns) - self.optional

        def parse(text: Array, cursor: list[int], more: bool) -> Iterator[Rows]:
            count = capacity = max(1, min(size // 8 // max(2, len(self.columns)), cursor[1] // 2 + 1))
            while count == capacity:
                starts, ends = np.empty((2, len(self.columns), capacity), np.int64)
                lines, faults = np.empty(capacity, np.int64), np.empty(capacity, np.uint8)
                extents = np.empty((capacity, 2), np.int32)
                count, cursor[0], cursor[2] = kernels.tokenize(
                    text, *cursor, ord(self.delimiter), quote, slots, required, least, header, self.numeric, more,
                    starts, ends, lines, faults, extents,
                )  # fmt: skip
                rows, faults = Rows(text, starts[:, :count], ends[:, :count], lines[:count], self.place), faults[:count]

                def whole(row: int) -> bytes:
                    return text[extents[row, 0] : extents[row, 1]].tobytes()

                for row in np.flatnonzero(faults).tolist() if self.dialect.quoting is None else ():
                    if any(map(self._is_row, whole(row).splitlines()[1:])):
                        raise InputError(f"{self.place(lines[row])}: {self._stray_quote()}")
                bad = (faults != 0) & (faults != kernels.SPANS)
                rows.reject(bad, rejects, lambda row: self._fault(faults[row], whole(row)))
                if len(rows):
                    yield rows

        return self._read(size, parse)

    def lists(self, size: int) -> Iterator[Rows]:
        """Yield each line's first word paired with itself, and then with each word after it."""

        def parse(text: Array, cursor: list[int], more: bool) -> Iterator[Rows]:
            starts, ends = np.empty((2, 2, cursor[1] // 2 + 1), np.int64)
            lines = np.empty(starts.shape[1], np.int64)
            count, cursor[2] = kernels.tokenize_lists(text, cursor[1], cursor[2], starts, ends, lines)
            cursor[0] = cursor[1]
            if count:
                yield Rows(text, starts[:, :count], ends[:, :count], lines[:count], self.place)

        return self._read(size // 4, parse)

    def _fault(self, code: int, row: bytes) -> str:
        found, shape = row[:80].splitlines()[0].decode(errors="replace"), f"{self.count} fields {self.separation}"
        return {
            kernels.MISSING: f"expected {shape}, but one is missing or empty in {found!r}",
            kernels.EXTRA: f"expected {shape}, but found more in {found!r}",
            kernels.LONG_LINE: "the line is longer than the limit of 1 MiB",
            kernels.LONG_ID: "a value is longer than the limit of 64 KiB",
            kernels.FAILED_CELL: f"a spreadsheet's error stands where an id should, in {found!r}",
            kernels.BROKEN: f"a quoted value runs over a line break in {found!r}",
        }[code]


def _whole_lines(text: Array, held: int) -> int:
    """Return the end of the last whole line. A final CR may be half of a CRLF, so it ends none."""
    for start in (max(0, held - 4096), 0):
        tail = text[start:held].tobytes()
        if (end := max(tail.rfind(b"\n"), tail.rfind(b"\r", 0, -1))) >= 0:
            return start + end + 1
    return 0
