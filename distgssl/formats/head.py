"""The first lines of a text file, from which its layout is recognised."""

import re
from dataclasses import dataclass, replace

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.formats.streams import open_text, reading
from distgssl.kernels.text import MAX_LINE

SAMPLE_ROWS = 300


@dataclass(frozen=True)
class Line:
    """One line, with its number and its place in bytes."""

    number: int
    start: int
    end: int
    text: str

    @property
    def is_comment(self) -> bool:
        """Whether it is a comment whatever the ids are. ``%C3%89ire`` and ``#tag`` may be ids."""
        return bool(re.match(r"\s*(([#%])( |\2|$)|sep=.$)", self.text))

    @property
    def is_marked(self) -> bool:
        """Whether it starts as a comment may."""
        return self.text.lstrip()[:1] in ("#", "%")

    def fields(self, delimiter: str, quoting: str | None = None) -> list[str]:
        """Split it as the tokenizer does: a quote counts only if it opens a field, and another closes that."""
        blank = delimiter == " "
        text = self.text.lstrip("\ufeff").replace("\t", " ").strip(" \xa0") if blank else self.text.lstrip("\ufeff")
        if quoting == "none" or '"' not in text:
            return [part.strip(" \t\xa0") for part in (re.split(" +", text) if blank else text.split(delimiter))]
        mark = re.escape(delimiter)
        field = rf' *(?:"((?:[^"]|"")*)"{"" if blank else " *"}|([^{mark}]*)){mark}'
        return [
            bare.strip(" \t\xa0") or quoted.replace('""', '"') for quoted, bare in re.findall(field, text + delimiter)
        ]


@dataclass(frozen=True)
class Head:
    """The first lines that are not blank, and the text of as many more as a mebibyte holds."""

    name: str
    lines: list[Line]
    data: bytes

    def records(self, delimiter: str, quoting: str | None) -> list[Line]:
        """Return the lines that are no comments, with those that a quoted value runs over joined into one."""
        records: list[Line] = []
        opening, start = re.compile(rf'(^|{re.escape(delimiter)}) *"([^"]|"")*$'), None
        for line in (line for line in self.lines if not line.is_comment):
            records.append(line)
            if quoting == "none" or not line.text.count('"') % 2:
                continue
            if start is None:
                start = len(records) - 1 if opening.search(line.text) else None
            else:
                text = "\n".join(each.text for each in records[start:])
                records[start:], start = [replace(records[start], end=line.end, text=text)], None
        return records[:start] if start and start > SAMPLE_ROWS // 10 else records  # the head may end within one

    def recurs(self, value: str, line: Line, delimiter: str) -> bool:
        """Say whether a value is a whole field again below a line, other than in a copy of that line."""
        if value.encode() not in (below := self.data[line.end :].replace(line.text.encode(), b"")):
            return False
        edge = re.escape(f"\r\n\t{delimiter}")
        return bool(re.search(rf'(?:^|[{edge}]) *("?){re.escape(value)}\1 *(?:[{edge}]|$)'.encode(), below))


def read_head(file: Location, encoding: str) -> Head:
    """Read the head of a file."""
    lines: list[Line] = []
    rows = 0
    with reading(lambda: f"{file}, line 1"), open_text(file, encoding) as stream:
        data = stream.read(MAX_LINE + 4)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{file}: this is a workbook, or an archive not named .zip; save it as CSV, or unpack it")
    if (zero := data.find(b"\0", 0, 4096)) >= 0:
        number = data.count(b"\n", 0, zero) + 1
        raise InputError(
            f"{file}, line {number}: a zero byte, so this is not UTF-8 text. For UTF-16 pass --encoding 'utf-16'; "
            "a compressed file's name must end in .gz, .zst, .bz2 or .xz"
        )
    start = 3 if data.startswith(b"\xef\xbb\xbf") else 0
    for number, match in enumerate(re.compile(rb"([^\r\n]*)(\r\n|\r|\n|\Z)").finditer(data, start), 1):
        if len(match[1]) > MAX_LINE:
            raise InputError(f"{file}, line {number}: the line is longer than the limit of 1 MiB")
        if rows == SAMPLE_ROWS or (not match[2] and len(data) == MAX_LINE + 4):
            break
        line = Line(number, match.start(), match.end(), match[1].decode(errors="replace"))
        if line.text.strip(' \t\xa0,;|"') or line.text.count('"') % 2:
            lines.append(line)
            rows += not line.is_comment
    if not rows and lines and lines[-1].end > 1 << 19:
        raise InputError(f"{file}: it starts with more comments than the limit of 512 KiB")
    return Head(str(file), lines, data)
