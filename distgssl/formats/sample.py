"""The first rows of a table as text, whether it is a file or a typed table, and what they say of its columns."""

import re
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from distgssl.base.errors import InputError
from distgssl.base.wording import flag
from distgssl.formats.head import SAMPLE_ROWS
from distgssl.formats.headings import INDEX, INTEGER, sureness


@dataclass(frozen=True)
class Sample:
    """Some rows, in which an empty value is a missing one."""

    name: str
    count: int
    """Columns."""
    names: list[str]
    """Their headings, if they have any."""
    rows: list[list[str]]

    @classmethod
    def of(cls, name: str, table: pa.Table) -> "Sample":
        """Sample a typed table. One whose columns are only numbered is like a file without a header."""
        values = [
            column.to_pylist()
            for column in table.slice(0, min(SAMPLE_ROWS, 20 + 20_000 // max(1, table.num_columns))).columns
        ]
        rows = [[_text(value) for value in row] for row in zip(*values)]
        names = table.column_names
        numbered = all(re.fullmatch(r"(column_?|f)?\d+", name) for name in names) and names[:1] != ["1"]
        return cls(name, len(names), [] if numbered else names, rows)

    @property
    def place(self) -> str:
        """Where its rows start."""
        return self.name

    @property
    def choices(self) -> dict[str, Any]:
        """The options that say how it was split."""
        return {}

    def describe(self) -> str:
        """Say the same for the summary."""
        return ""

    def column(self, index: int) -> list[str]:
        """Return a column's values, less the missing ones."""
        return [row[index] for row in self.rows if index < len(row) and row[index]]

    def holds(self, index: int, pattern: re.Pattern[str], share: float = 1.0) -> bool:
        """Say whether at least this share of a column's values have a form."""
        values = self.column(index)
        return bool(values) and sum(bool(pattern.fullmatch(value)) for value in values) >= share * len(values)

    def overlap(self, first: int, second: int) -> float:
        """Return the share of two columns' values that both have. The ends of edges name the same nodes."""
        a, b = set(self.column(first)), set(self.column(second))
        return len(a & b) / max(1, len(a | b))

    def is_key(self, index: int) -> bool:
        """Say whether a column has a different value in every row."""
        return len(set(self.column(index))) == len(self.rows)

    def is_counter(self, index: int) -> bool:
        """Say whether a column numbers the rows, from 0 or from 1."""
        return any(self.column(index) == [str(i + first) for i in range(len(self.rows))] for first in (0, 1))

    def is_index(self, index: int) -> bool:
        """Say whether a column is a data frame's index."""
        return index < len(self.names) and bool(INDEX.fullmatch(self.names[index]))

    @property
    def filled(self) -> list[int]:
        """The columns that have a heading, or a value in most rows."""
        named = [i for i, name in enumerate(self.names) if name]
        return [i for i in range(self.count) if i in named or 2 * len(self.column(i)) >= max(1, len(self.rows))]

    def named(self, role: str) -> list[int]:
        """Return the columns whose headings most surely name a role."""
        sure = [sureness(role, name) for name in self.names]
        return [i for i, each in enumerate(sure) if each == max(sure) > 0]

    def find(self, keyword: str, chosen: str | int) -> int:
        """Return the column that the user chose, by name or by number from 1."""
        for names, wanted in ((self.names, chosen), ([name.casefold() for name in self.names], str(chosen).casefold())):
            if wanted in names:
                return names.index(str(wanted))
        if INTEGER.fullmatch(str(chosen)) and 1 <= int(chosen) <= self.count:
            return int(chosen) - 1
        have = ", ".join(map(repr, self.names)) if self.names else f"numbered 1 to {self.count}"
        raise InputError(f"{self.name}: no column for {flag(keyword, chosen)}; the columns are {have}")

    def choice(self, index: int | None) -> str | int:
        """Return what `find` takes for a column."""
        if index is None:
            return "none"
        heading = self.names[index] if index < len(self.names) else ""
        usable = heading not in ("", "none") and heading.isprintable() and self.names.count(heading) == 1
        return heading if usable else index + 1

    def title(self, index: int) -> str:
        """Name a column in a message."""
        return repr(choice) if isinstance(choice := self.choice(index), str) else f"column {choice}"


def _text(value: Any) -> str:
    if value is None or (isinstance(value, float) and value != value):
        return ""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)[:200]
