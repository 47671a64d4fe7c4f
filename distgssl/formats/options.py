"""The user's word on how to read each input. None leaves a decision to the reader."""

from dataclasses import dataclass
from typing import Any

from distgssl.base.errors import InputError
from distgssl.base.options import Choice, Options, Switch, Text, Values, Whole, option
from distgssl.base.wording import flag

FORMATS = ("edges", "adjacency", "matrix", "parquet", "mtx", "webgraph", "graphml", "gexf", "gml", "pajek")
DELIMITER_WORDS = {"tab": "\t", "\\t": "\t", "space": " ", "whitespace": " ", "comma": ",", "semicolon": ";"}


class Delimiter(Values):
    """A character, or its name."""

    def check(self, name: str, value: Any) -> str:
        value = DELIMITER_WORDS.get(str(value), value)
        if not (isinstance(value, str) and len(value) == 1 and value.isascii()) or value in '"\r\n\0':
            raise InputError(f"{flag(name, str(value))}: give one ASCII character, tab or space")
        return value


class Classes(Values):
    """One class or several."""

    def check(self, name: str, value: Any) -> list[Any]:
        classes = list(value) if hasattr(value, "__len__") and not isinstance(value, str) else [value]
        if any(isinstance(each, float) and not each.is_integer() for each in classes):
            raise InputError(f"{flag(name)} must be a class, or a list of classes, in quotes")
        return classes


class Encoding(Text):
    """One that Python knows."""

    def check(self, name: str, value: Any) -> str:
        try:
            "".encode(super().check(name, value))
        except LookupError:
            raise InputError(f"{flag(name, value)}: no such encoding; try cp1252, latin-1 or utf-16") from None
        return value


COLUMN, OPTIONAL_COLUMN = Values("COLUMN"), Values("COLUMN|none")
DELIMITER = None, Delimiter("CHAR"), "a character, tab or space (recognised)"
HEADER = None, Switch(negatable=True), "whether the first row is a header (recognised)"
QUOTING = None, Choice("csv", "none"), "whether quotes enclose values, even over line breaks, or are just text"
DECIMAL = None, Choice(".", ","), "the decimal mark (recognised)"
ENCODING = "utf-8", Encoding("NAME"), "of all text files"


@dataclass(frozen=True)
class Dialect:
    """How one input's text is split. Its options' names start with `prefix`."""

    delimiter: str | None = None
    header: bool | None = None
    quoting: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    prefix: str = ""

    @classmethod
    def of(cls, options: Options, prefix: str, encoding: str) -> "Dialect":
        """Take the options with a prefix."""
        given = {name: getattr(options, prefix + name, None) for name in ("delimiter", "header", "quoting", "decimal")}
        return cls(**given, encoding=encoding, prefix=prefix)

    def flag(self, name: str, *value: Any) -> str:
        """Spell one of its options."""
        return flag(self.prefix + name, *value)


@dataclass(frozen=True)
class ReadOptions(Options):
    """Reading edges."""

    format: str | None = option(None, Choice(*FORMATS), "(recognised)")
    delimiter: str | None = option(*DELIMITER)
    header: bool | None = option(*HEADER)
    quoting: str | None = option(*QUOTING)
    source: str | int | None = option(None, COLUMN, "by name, or number from 1")
    target: str | int | None = option(None, COLUMN, "by name, or number from 1")
    weights: str | int | None = option(None, OPTIONAL_COLUMN, "the column or attribute of weights")
    decimal: str | None = option(*DECIMAL)
    encoding: str = option(*ENCODING)
    undirected: bool = option(False, Switch(), "each row links both ways")
    bipartite: bool | None = option(
        None, Switch(negatable=True), "sources and targets are different kinds of node, named left:ID and right:ID"
    )
    group: str | None = option(None, Choice("host", "domain"), "roll the URLs of pages up, and count the links between")
    where: Any = option((), Values("COLUMN!=VALUE", repeated=True), "keep only such rows (= too); may be repeated")
    skip_bad_rows: bool = option(False, Switch(), "count malformed rows and go on")
    reverse_hosts: bool = option(False, Switch(), "show and match com.example as example.com")
    partitions: int | None = option(None, Whole(), "blocks to cut the graph into (by its size)")
    vertices: Any = option(None, Values("FILE...", repeated=True), "files that list the nodes, perhaps with names")
    vertex_id_column: str | int | None = option(None, COLUMN, "their column of the ids that the edges use")
    vertex_name_column: str | int | None = option(
        None, OPTIONAL_COLUMN, "their column of names, or the attribute that names the nodes of a graph file"
    )
    vertex_delimiter: str | None = option(*DELIMITER)
    vertex_header: bool | None = option(*HEADER)
    vertex_quoting: str | None = option(*QUOTING)

    @property
    def dialect(self) -> Dialect:
        """That of the edge files."""
        return Dialect.of(self, "", self.encoding)


@dataclass(frozen=True)
class LabelOptions(Options):
    """Reading labels or seeds."""

    node_column: str | int | None = option(None, COLUMN, "their column of nodes, by name or number from 1")
    label_column: str | int | None = option(None, OPTIONAL_COLUMN, "their column of classes")
    weight_column: str | int | None = option(None, OPTIONAL_COLUMN, "their column of strengths (one named weight)")
    ignore_class: Any = option((), Classes("NAME", repeated=True), "leave out a class's labels; may be repeated")
    unlabelled: Any = option(None, Values("VALUE"), "a value, such as -1, that marks a node without a label")
    label_delimiter: str | None = option(*DELIMITER)
    label_header: bool | None = option(*HEADER)
    label_quoting: str | None = option(*QUOTING)
    label_decimal: str | None = option(*DECIMAL)


@dataclass(frozen=True)
class FeatureOptions(Options):
    """Reading features."""

    id_column: str | int | None = option(None, OPTIONAL_COLUMN, "their column of names (or rows count from 0)")
    ignore_column: Any = option((), Values("COLUMN", repeated=True), "leave out a column; may be repeated")


@dataclass(frozen=True)
class SideOptions(FeatureOptions):
    """Reading features beside edges, whose options are the plain ones."""

    feature_delimiter: str | None = option(*DELIMITER)
    feature_header: bool | None = option(*HEADER)
    feature_quoting: str | None = option(*QUOTING)
    feature_decimal: str | None = option(*DECIMAL)
