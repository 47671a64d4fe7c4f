"""Recognising how a table of text is laid out: its delimiter, title, header and columns."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, field

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.formats.files import open_text, reading
from distgssl.kernels.text import MAX_LINE

_OF_A_NODE = "(node|vertex|page|paper|url|uri|host|domain|user|id|name|label)*"
KNOWN = {
    "source": f"(source|src|from|citing|origin|start|parent|follower|sender|u|"
    f"(node|vertex|id|gene|protein)[1a]){_OF_A_NODE}",
    "target": f"(target|tgt|dst|dest|destination|to|cited|end|child|followee|receiver|recipient|v|"
    f"(node|vertex|id|gene|protein)[2b]){_OF_A_NODE}",
    "weight": "(edge|link)?(weights?|w|wt|strength|count|value)",
    "node": "(node|vertex|page|paper|url|uri|host|domain|site|user|seed|address|id|name)+s?",
    "class": "(class|label|category|topic|subject|group|community|type|tag|y)(id|name|label)?s?",
    "id": "(node|vertex)?(id|index)",
    "name": "(node|vertex)?(name|url|host|domain|label)",
}
DELIMITERS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
NUMBER = re.compile(
    r"[-+]?((\d+[.,]?\d*|[.,]\d+|\d{1,3}(,\d{3})+(\.\d*)?|\d{1,3}(\.\d{3})+,\d*)([eE][-+]?\d+)?|nan|inf|infinity)",
    re.IGNORECASE,
)
INTEGER = re.compile(r"[0-9]+")
SAMPLE_ROWS = 300
TITLE_ROWS = 20


@dataclass(frozen=True)
class Line:
    """One line at the head of a file."""

    number: int
    start: int
    end: int
    text: str

    @property
    def is_comment(self) -> bool:
        """Whether it is a comment whatever the ids are. ``%C3%89ire`` and ``#tag`` may be ids."""
        return bool(re.match(r"\s*(([#%])( |\2|$)|sep=.$)", self.text))

    def fields(self, delimiter: str) -> list[str]:
        """Split it, leaving off empty fields at the end."""
        text = self.text.replace("\t", " ").strip() if delimiter == " " else self.text
        try:
            fields = [part.strip() for part in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))]
        except csv.Error:  # a field past the module's limit, which the tokenizer will refuse by name
            fields = text.split(delimiter)
        while fields and not fields[-1]:
            fields.pop()
        return fields


def read_head(file: Location, encoding: str) -> list[Line]:
    """Return the first lines that are not blank."""
    lines: list[Line] = []
    rows = 0
    with reading(lambda: f"{file}, line 1"), open_text(file, encoding) as stream:
        data = stream.read(MAX_LINE + 4)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{file}: this is a workbook or a zip archive; save it as CSV, or unpack it")
    if (zero := data.find(b"\0", 0, 4096)) >= 0:
        number = data.count(b"\n", 0, zero) + 1
        raise InputError(
            f"{file}, line {number}: a zero byte, so this is not UTF-8 text. For UTF-16 pass --encoding utf-16; "
            "a compressed file's name must end in .gz, .zst, .bz2 or .xz"
        )
    start = 3 if data.startswith(b"\xef\xbb\xbf") else 0
    for number, match in enumerate(re.compile(rb"([^\r\n]*)(\r\n|\r|\n|\Z)").finditer(data, start), 1):
        if len(match[1]) > MAX_LINE:
            raise InputError(f"{file}, line {number}: the line is longer than the limit of 1 MiB")
        if rows == SAMPLE_ROWS or (not match[2] and len(data) == MAX_LINE + 4):
            break
        line = Line(number, match.start(), match.end(), match[1].decode(errors="replace"))
        if line.text.strip(' \t\xa0,;|"'):
            lines.append(line)
            rows += not line.is_comment
    return lines


def is_known(role: str, name: str) -> bool:
    """Say whether a column name is a usual one for this role."""
    return bool(re.fullmatch(KNOWN[role], re.sub(r"[\W_]", "", name.lower())))


def find_column(name: str, names: list[str], count: int, role: str, chosen: str | int | None) -> int | None:
    """Return the column that the user chose, by name or number from 1, or else the one with a known name."""
    if chosen is None:
        known = [i for i, column in enumerate(names) if is_known(role, column)]
        return min(
            known,
            key=lambda i: (role not in names[i].lower(), "label" not in names[i].lower() or role != "class"),
            default=None,
        )
    folded = [column.casefold() for column in names]
    if chosen in names:
        return names.index(str(chosen))
    if str(chosen).casefold() in folded:
        return folded.index(str(chosen).casefold())
    if INTEGER.fullmatch(str(chosen)) and 1 <= int(chosen) <= count:
        return int(chosen) - 1
    have = ", ".join(names) if names else f"numbered 1 to {count}"
    raise InputError(f"{name}: no column {chosen!r} for the {role}; the columns are {have}")


def find_columns(name: str, names: list[str], usable: list[int], roles: dict[str, str | int | None]) -> list[int]:
    """Return a column for each role. Roles that no name settles take the first columns left."""
    found = [find_column(name, names, max(usable, default=-1) + 1, role, chosen) for role, chosen in roles.items()]
    left = iter([i for i in usable if i not in found])
    columns = [next(left, -1) if column is None else column for column in found]
    if -1 in columns or len(set(columns)) < len(columns):
        raise InputError(f"{name}: expected a column each for {' and '.join(roles)}")
    return columns


@dataclass
class Layout:
    """What the head of a file shows."""

    delimiter: str
    count: int
    """Fields in a row."""
    header: Line | None = None
    names: list[str] = field(default_factory=list)
    first: Line | None = None
    """The first row of data."""
    sample: list[list[str]] = field(default_factory=list)

    def column(self, index: int) -> list[str]:
        """Return the sampled values of a column."""
        return [row[index] for row in self.sample if index < len(row) and row[index]]

    def holds(self, index: int, pattern: re.Pattern[str], share: float = 1.0) -> bool:
        """Say whether at least this share of a column's sampled values have a form."""
        values = self.column(index)
        return bool(values) and sum(bool(pattern.fullmatch(value)) for value in values) >= share * len(values)

    @property
    def usable(self) -> list[int]:
        """The columns that have names or, where under two have, that hold something."""
        named = [i for i, name in enumerate(self.names) if name]
        return named if len(named) > 1 else [i for i in range(self.count) if self.column(i) or i in named]

    def describe(self) -> str:
        """State the decisions, for the summary."""
        header = f"a header on line {self.header.number}" if self.header else "no header"
        return f"separated by {DELIMITERS.get(self.delimiter, repr(self.delimiter))}, with {header}"


def parse_delimiter(delimiter: str | None) -> str | None:
    """Read the value of ``--delimiter``."""
    words = {"tab": "\t", "\\t": "\t", "space": " ", "whitespace": " ", "comma": ",", "semicolon": ";"}
    delimiter = words.get(delimiter or "", delimiter)
    if delimiter is not None and (len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0'):
        raise InputError(f"--delimiter {delimiter!r}: give one ASCII character, tab or space")
    return delimiter


def _guess_delimiter(lines: list[Line]) -> str:
    rows = [line for line in lines if line.text.lstrip()[0] not in "#%"] or lines
    body = rows[len(rows) // 4 :]  # titles and headers stand at the top
    text = "".join(line.text for line in rows)
    shares = {}
    for delimiter in filter(text.__contains__, DELIMITERS):
        counts = Counter(len(line.fields(delimiter)) for line in body)
        shares[delimiter] = max((n for count, n in counts.items() if count > 1), default=0) / len(body)
    # Numbers hold no blanks, so between numbers every blank separates, and a comma is a decimal one.
    numbers = [re.fullmatch(r"\s*\d+[ \t]+\d+([ \t]+[-+.,\deE]+)*\s*", line.text) for line in body]
    if all(numbers) and any(" " in line.text for line in body):
        return " "
    return max(shares, key=lambda delimiter: min(shares[delimiter], 0.7), default="\t")


class _Head:
    """The rows at the top of a table, and the tests for whether one of them is its header."""

    def __init__(self, rows: list[Line], delimiter: str, roles: dict[str, str | int | None]) -> None:
        self.delimiter, self.roles = delimiter, roles
        self.fields = {line: line.fields(delimiter) for line in rows}
        counts = [len(self.fields[line]) for line in rows] or [0]
        # A short row is more often the faulty one than a full row is.
        self.count = max(Counter(counts[len(counts) // 4 :]).most_common(1)[0][0], min(len(roles), max(counts)))
        self.rows = [line for line in rows if line.text.lstrip()[0] not in "#%" or len(self.fields[line]) == self.count]

    def below(self, line: Line | None) -> Layout:
        """Lay the table out with this header, or none."""
        data = [row for row in self.rows if line is None or row.number > line.number]
        names = [name.lstrip("#% ") for name in self.fields[line]] if line else []
        sample = [self.fields[row] for row in data]
        return Layout(self.delimiter, len(names) or self.count, line, names, data[0] if data else None, sample)

    def _blends_in(self, line: Line) -> bool:
        """Say whether other rows have values like this one's: node1 is no heading among node2 and node3."""

        def stems(row: Line) -> set[tuple[int, str]]:
            fields = [(i, name) for i, name in enumerate(self.fields[row]) if name and not NUMBER.fullmatch(name)]
            return {(i * (i > 1), name.rstrip("0123456789")) for i, name in fields}

        own = stems(line)
        return any(own & stems(row) for row in self.rows if row.text.lstrip("\ufeff") != line.text)

    def has_known_names(self, line: Line) -> bool:
        """Say whether a row names a column for every role, or is what pandas writes above a Series."""
        names = [name.lstrip("#% ").casefold() for name in self.fields[line]]
        if len(names) == 2 and not names[0]:
            return is_known("class", names[1]) or is_known("name", names[1])
        chosen = {role: name for role, name in self.roles.items() if isinstance(name, str) and not name.isdecimal()}
        usual = [role for role in self.roles if role not in chosen]
        if not self.roles or not all(name.casefold() in names for name in chosen.values()):
            return False
        return all(any(is_known(role, name) for name in names) for role in usual) and (
            not usual or not self._blends_in(line)
        )

    def stands_out(self, line: Line) -> bool:
        """Say whether a row is text above numbers or, outside edge lists, starts with a usual name for nodes."""
        layout, fields = self.below(line), self.fields[line]
        # In a list of labels only the ids count: a class in words above classes in numbers is a label.
        numeric = any(layout.holds(i, NUMBER) for i in range(1 if "class" in self.roles else self.count))
        headed = "source" not in self.roles and is_known("node", fields[0])
        return (headed or (numeric and not any(map(NUMBER.fullmatch, fields)))) and not self._blends_in(line)

    def header(self, forced: bool) -> Line | None:
        """Find the header. Only a title may stand above it, and a title does not look like a row."""
        top = self.rows[:TITLE_ROWS]
        uneven = any(len(self.fields[line]) != self.count for line in top)
        for i, line in enumerate(top):
            fields = self.fields[line]
            full = len(fields) == self.count and (len(self.roles) != 1 or all(fields))
            if self.has_known_names(line) or (full and (forced or self.stands_out(line))):
                return line
            if i == 0 and len(self.roles) > 1 and len(top) > 2 and self.has_known_names(top[1]):
                return top[1]  # even a title with a delimiter in it
            if full and not (self.delimiter == " " and uneven and not NUMBER.fullmatch(fields[0])):
                return None
        return None


def detect(
    lines: list[Line], roles: dict[str, str | int | None], delimiter: str | None = None, header: bool | None = None
) -> Layout:
    """Recognise a table whose columns play these roles, each with the column that the user chose, if any."""
    rows = [line for line in lines if not line.is_comment]
    head = _Head(rows, delimiter or (_guess_delimiter(rows) if rows else "\t"), roles)
    return head.below(None if header is False else head.header(bool(header)))


def decimal_mark(name: str, layout: Layout, columns: list[int], chosen: str | None) -> str | None:
    """Return the decimal mark of numeric columns. None means a point, with no marks between thousands."""
    if chosen not in (None, ".", ","):
        raise InputError(f"--decimal {chosen!r}: give . or ,")
    values = [value for column in columns for value in layout.column(column)]
    commas = [value for value in values if "," in value]
    if chosen or not commas:
        return chosen
    if any(re.search(r",\d{3}\.\d", value) for value in commas):
        return "."
    if any("." in value for value in values) or all(re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", v) for v in commas):
        raise InputError(
            f"{name}: in {commas[0]!r} the comma may mark decimals or thousands; "
            "pass --decimal , for decimal commas or --decimal . for decimal points"
        )
    return ","
