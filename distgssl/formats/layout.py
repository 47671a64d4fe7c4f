"""Recognising how a table of text is laid out: its delimiter, title, header and columns."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, field

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.formats.files import label, open_text, reading
from distgssl.kernels.text import MAX_LINE

_OF_A_NODE = "(node|vertex|page|paper|url|uri|host|domain|user|id|name|label)*"
KNOWN = {
    "source": f"(source|src|from|citing|origin|start|parent|follower|node1|nodea|vertex1|id1){_OF_A_NODE}",
    "target": f"(target|tgt|dst|dest|destination|to|cited|end|child|followee|node2|nodeb|vertex2|id2){_OF_A_NODE}",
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
    with reading(lambda: f"{label(file)}, line 1"), open_text(file, encoding) as stream:
        data = stream.read(MAX_LINE + 4)
    if b"\0" in data[:4096]:
        raise InputError(
            f"{label(file)}, line 1: this is not UTF-8 text. For UTF-16 pass --encoding utf-16; a compressed file's "
            "name must end in .gz, .zst, .bz2 or .xz"
        )
    start = 3 if data.startswith(b"\xef\xbb\xbf") else 0
    for number, match in enumerate(re.compile(rb"([^\r\n]*)(\r\n|\r|\n|\Z)").finditer(data, start), 1):
        if len(match[1]) > MAX_LINE:
            raise InputError(f"{label(file)}, line {number}: the line is longer than the limit of 1 MiB")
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
        return min(known, key=lambda i: names[i].lower() != role, default=None)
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
        """The columns that hold something and, under a header, have a name."""
        if self.names:
            return [i for i, name in enumerate(self.names) if name]
        return [i for i in range(self.count) if self.column(i)]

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


def detect(
    lines: list[Line], roles: dict[str, str | int | None], delimiter: str | None = None, header: bool | None = None
) -> Layout:
    """Recognise a table whose columns play these roles, each with the column that the user chose, if any."""
    rows = [line for line in lines if not line.is_comment]
    if delimiter is None:
        delimiter = _guess_delimiter(rows) if rows else "\t"
    fields = {line: line.fields(delimiter) for line in lines}
    count = Counter(len(fields[line]) for line in rows[len(rows) // 4 :]).most_common(1)[0][0] if rows else 0
    # A short row is more often the faulty one than a full row is.
    count = max(count, min(len(roles), max((len(fields[line]) for line in rows), default=0)))
    rows = [line for line in rows if line.text.lstrip()[0] not in "#%" or len(fields[line]) == count]

    def names_every_role(line: Line) -> bool:
        names = [name.lstrip("#% ").casefold() for name in fields[line]]
        return bool(roles) and all(
            str(chosen).casefold() in names
            if isinstance(chosen, str) and not INTEGER.fullmatch(chosen)
            else any(is_known(role, name) for name in names)
            for role, chosen in roles.items()
        )

    def below(line: Line | None) -> Layout:
        data = [row for row in rows if line is None or row.number > line.number]
        names = [name.lstrip("#% ") for name in fields[line]] if line else []
        sample = [fields[row] for row in data]
        return Layout(delimiter, max(count, len(names)), line, names, data[0] if data else None, sample)

    def is_text_above_numbers(line: Line) -> bool:
        layout = below(line)
        numeric = [i for i in range(count) if layout.holds(i, NUMBER)]
        repeats = any(name in layout.column(i) for i, name in enumerate(fields[line]))
        return bool(numeric) and not repeats and not any(NUMBER.fullmatch(name) for name in fields[line])

    if header is not False:
        for line in rows[:TITLE_ROWS]:
            full = len(fields[line]) == count
            if names_every_role(line) or (full and (header or is_text_above_numbers(line))):
                return below(line)
            # Only a title may stand above the header, and a title does not look like a row.
            if full and (delimiter != " " or any(map(NUMBER.fullmatch, fields[line][:1]))):
                break
            if full and not any(len(fields[later]) != count for later in rows[:TITLE_ROWS]):
                break
    return below(None)


def decimal_mark(name: str, layout: Layout, columns: list[int], chosen: str | None) -> str | None:
    """Return the decimal mark of numeric columns. None means a point, with no marks between thousands."""
    if chosen not in (None, ".", ","):
        raise InputError(f"--decimal {chosen!r}: give . or ,")
    values = [value for column in columns for value in layout.column(column)]
    commas = [value for value in values if "," in value]
    if chosen or not commas:
        return chosen
    if any("." in value for value in values) or all(re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", v) for v in commas):
        raise InputError(
            f"{name}: in {commas[0]!r} the comma may mark decimals or thousands; "
            "pass --decimal , for decimal commas or --decimal . for decimal points"
        )
    return ","
