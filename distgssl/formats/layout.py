"""The ways in which a table may be laid out: its delimiter, title and header. `readings` chooses among them."""

import itertools
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from distgssl.formats.head import Head, Line
from distgssl.formats.headings import INDEX, INTEGER, NUMBER, is_known, shape, stem, sureness
from distgssl.formats.options import Dialect
from distgssl.formats.sample import Sample

DELIMITERS = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "|", " ": "space"}
"""Each is less often part of a value than the next."""
TITLE_ROWS, EVEN = 20, 0.7
Roles = Mapping[str, Any]
"""The roles that a table must fill, each with the column that the user chose, if any."""


@dataclass(frozen=True, kw_only=True)
class Layout(Sample):
    """One way to split the head of a text file."""

    dialect: Dialect
    delimiter: str
    header: Line | None = None
    lines: list[Line] = field(default_factory=list)
    """Those of `rows`."""

    @property
    def place(self) -> str:
        return f"{self.name}, line {self.lines[0].number}" if self.lines else self.name

    @property
    def choices(self) -> dict[str, Any]:
        prefix = self.dialect.prefix
        return {f"{prefix}delimiter": DELIMITERS.get(self.delimiter), f"{prefix}header": bool(self.header)}

    @property
    def separation(self) -> str:
        """Its delimiter, in words."""
        word = DELIMITERS.get(self.delimiter, "")
        return f"separated by {word + 's' if word.isalpha() else repr(self.delimiter)}"

    def describe(self) -> str:
        return f", {self.separation}, with {f'a header on line {self.header.number}' if self.header else 'no header'}"

    @property
    def evenness(self) -> float:
        """The share of rows that have its number of fields."""
        even = [len(row) > 1 and not any(row[self.count :]) and len(row) >= min(self.count, 3) for row in self.rows]
        return sum(even) / len(even) if even else float(self.count > 1)

    def _mixes_in(self, delimiter: str) -> bool:
        return any(self.holds(i, re.compile(f".*[{delimiter}].*"), EVEN) for i in range(2))

    @property
    def _overlap(self) -> float:
        return max((self.overlap(*pair) for pair in itertools.combinations(range(min(self.count, 5)), 2)), default=0)

    def leaves_open(self, other: "Layout") -> bool:
        """Say whether its ids hold another delimiter, which gives cleaner, fewer or likelier fields."""
        better = not other._mixes_in(self.delimiter) or other.count < self.count or other._overlap > self._overlap
        return self._mixes_in(other.delimiter) and better


class _Table:
    """A head split at one delimiter, and the evidence on whether one of its rows is a header."""

    def __init__(self, head: Head, dialect: Dialect, delimiter: str, roles: Roles) -> None:
        self.head, self.dialect, self.delimiter, self.roles = head, dialect, delimiter, roles
        self.fields = {
            line: line.fields(delimiter, dialect.quoting) for line in head.records(delimiter, dialect.quoting)
        }
        counts = [len(row) for line, row in self.fields.items() if not line.is_marked]
        counts = counts or [len(row) for row in self.fields.values()] or [0]
        # Titles stand at the top, and a short row is more often the faulty one than a full row is.
        self.count = max(Counter(counts[len(counts) // 4 :]).most_common(1)[0][0], min(len(roles), max(counts)))
        self.lines = [line for line, row in self.fields.items() if not line.is_marked or len(row) == self.count]

    def below(self, header: Line | None) -> Layout:
        """Lay the table out under a header, or none."""
        lines = [line for line in self.lines if header is None or line.number > header.number]
        rows = [self.fields[line] for line in lines if not header or line.text.lstrip("\ufeff") != header.text]
        layout = Layout(self.head.name, self.count, [], rows, dialect=self.dialect, delimiter=self.delimiter)
        layout, names = replace(layout, header=header, lines=lines), self._names(header) if header else []
        if all(INTEGER.fullmatch(name) for name in names):  # counts, or the numbers that pandas gives columns
            return layout
        # R leaves the column of row names without a heading.
        quoted = header is not None and header.text.startswith('"')
        row_names = layout.is_key(0) and (quoted or (layout.is_counter(0) and not layout.holds(1, NUMBER)))
        names = ["", *names] if len(names) == self.count - 1 and row_names else names
        return replace(layout, names=names, count=len(names))

    def _names(self, line: Line) -> list[str]:
        return [name.lstrip("#% ") for name in self.fields[line]]

    def _blends_in(self, line: Line) -> bool:
        """Say whether other rows have values like this one's: node1 is no heading among node2 and node3."""

        def stems(row: Line) -> set[tuple[int, str]]:
            values = [(i, value) for i, value in enumerate(self.fields[row]) if value and not NUMBER.fullmatch(value)]
            return {(i * (i > 1), value.rstrip("0123456789")) for i, value in values}

        own = stems(line)
        return bool(own) and any(own & stems(row) for row in self.lines if row.text.lstrip("\ufeff") != line.text)

    def _is_named(self, line: Line) -> bool:
        """Say whether a row has the names that the user chose, or only usual ones, or one for every role."""
        names = [name.casefold() for name in self._names(line)]
        chosen = [
            str(name).casefold() for name in self.roles.values() if isinstance(name, str) and not name.isdecimal()
        ]
        if chosen:
            return set(chosen) <= set(names)
        every_role = self.roles and all(any(sureness(role, name) for name in names) for role in self.roles)
        only_usual = len(names) == self.count > 1 and all(is_known(name) or INDEX.fullmatch(name) for name in names)
        return bool(every_role or only_usual) and not self._blends_in(line)

    def _may_be_header(self, line: Line) -> set[bool]:
        """Say what the first full row may be: a header (True), data (False), or either."""
        layout, names = self.below(line), self._names(line)
        ids = 2 if "source" in self.roles else 1
        if layout.rows and len(names) > 1 + (ids > 1) and INDEX.fullmatch(names[0]) and all(names[1:]):
            return {True}
        if not layout.rows or len(names) < ids or self._blends_in(line):
            return {False}
        shapes = [{shape(value) for value in layout.column(i)} for i in range(len(names))]
        apart = [bool(name) and len(own) == 1 and shape(name) not in own for name, own in zip(names, shapes)]
        numbers = [differs and own == {"number"} for differs, own in zip(apart, shapes)]
        if len(names) > 1 and names == [str(i) for i in range(len(names))]:
            if any(not layout.holds(i, INTEGER, 0.5) for i in range(len(names)) if i < ids or not self.roles):
                return {True}
        # Among labels only the ids count: a class in words above classes in numbers is a label.
        elif any(numbers[: 1 if "node" in self.roles else None]) and not any(map(NUMBER.fullmatch, names[:ids])):
            return {True}
        if ids == 1:
            known = sum(map(is_known, names))
            heads_ids = sureness("node", names[0]) or sureness("id", names[0])
            return {bool(heads_ids or (len(names) > 2 and known > 1) or (known and all(apart[:1] + apart[2:])))}
        if any(self.head.recurs(name, line, self.delimiter) for name in names[:2]):
            return {False}
        hinted = any(map(is_known, names)) or (stem(names[0]) == stem(names[1]) and shape(names[0]) != "number")
        if hinted and all(apart[:2]):
            return {True}
        # A first row that shares no id with any other is odd only if nearly all others do.
        uses = Counter(value for row in layout.rows for value in set(row[:2]))
        lone = [all(uses[value] == 1 for value in row[:2]) for row in layout.rows]
        odd = hinted or all(apart[:2]) or (len(lone) > 2 and sum(lone) <= len(lone) / 10)
        wordy = all(shape(name) in ("word", "numbered") for name in names if name) or names[:2] == ["0", "1"]
        return {True, False} if odd and wordy else {False}

    def layouts(self) -> list[Layout]:
        """Return the layout, or two if the first row could be a header or not. Only a title may stand above one."""
        top, header = self.lines[:TITLE_ROWS], self.dialect.header
        if header is False or not top:
            return [self.below(None)]
        for i, line in enumerate(top):
            values = self.fields[line]
            full = sum(map(bool, values)) >= min(2, self.count) and self.count - 1 <= len(values) <= self.count + 1
            if self._is_named(line) or (header and (full or all(map(INTEGER.fullmatch, values)))):
                return [self.below(line)]
            titled = i == 0 and len(top) > 2 and not self._blends_in(line) and not NUMBER.fullmatch(values[0])
            if full and not (titled and self._is_named(top[1])):
                return [self.below(line if named else None) for named in sorted(self._may_be_header(line))]
        return [self.below(None)]


def layouts(head: Head, dialect: Dialect, roles: Roles) -> list[Layout]:
    """Return every layout that fits the head of a file or, if none does, the one whose faults are worth naming."""
    rows = [line for line in head.lines if not line.is_comment and not line.is_marked] or head.lines
    text = "\n".join(line.text for line in rows)
    # Numbers hold no blanks, so between numbers every blank separates, and a comma is a decimal one.
    if " " in text and all(
        re.fullmatch(r"\s*\d+[ \t]+\d+([ \t]+[-+.,\deE]+)*\s*", line.text) for line in rows[1:] or rows
    ):
        present = " " if len(rows) > 1 or "\t" not in text else "\t"
    else:
        present = "".join(delimiter for delimiter in DELIMITERS if delimiter in text) or "\t"
    tables = {each: _Table(head, dialect, each, roles).layouts() for each in dialect.delimiter or present}
    even = [each for each in tables if tables[each][0].evenness >= EVEN] or [
        max(tables, key=lambda d: tables[d][0].evenness)
    ]
    named = [each for each in even if tables[each][0].names and any(map(is_known, tables[each][0].names))]
    best, *others = named or even
    first = tables[best][0]
    if best == "\t" and " " in others and first.evenness < 1 == tables[" "][0].evenness:
        return tables[" "]
    rivals = [each for each in others if best != "\t" and first.leaves_open(tables[each][0])]
    return [layout for each in (best, *rivals) for layout in tables[each]]
