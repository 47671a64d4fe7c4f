"""A generation's manifest: every array that it uses, and the counts that describe it."""

import hashlib
import json
import secrets
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from distgssl.base.errors import StoreError
from distgssl.base.location import Location
from distgssl.store.arrays import Stored

FORMAT_VERSION = 2


@dataclass
class Partition:
    """A range of nodes, with the links that are kept at them."""

    rows: int
    """Stored rows, those of removed nodes included."""
    arrays: dict[str, Stored]
    least: int | str = 0
    greatest: int | str = 0
    """The range of its names, which lets a look-up pass over it."""
    links: int = 0
    edges: int = 0
    """What it keeps, after its patch, and how many entries of W that makes. An undirected link makes two."""
    shared: int = 0
    """Its nodes at which links end that other partitions keep."""
    dangling: int = 0
    self_loops: int = 0
    removed: int = 0
    appended: bool = False
    """Its nodes came after the last ingest or compaction, so they are out of order."""


@dataclass
class Generation:
    """One immutable version of a graph."""

    ids: str
    """``integer``, or ``text``: the type in which ids come back."""
    directed: bool
    weighted: bool
    partitions: list[Partition]
    reverse_hosts: bool = False
    duplicates: int = 0
    zero_weights: int = 0
    bad_rows: int = 0
    in_block: float = 0.0
    """The share of edges whose ends were in one partition when the nodes were numbered."""
    number: int = 1
    created: str = ""
    action: str = "ingest"
    journal: dict[str, Any] = field(default_factory=dict)
    """The nightly job's record of the files that this generation includes."""
    group: str | None = None
    """``host`` or ``domain``, if its nodes are groups of pages. It is stored only then."""

    @property
    def nodes(self) -> int:
        """How many nodes there are."""
        return sum(part.rows - part.removed for part in self.partitions)

    @property
    def edges(self) -> int:
        """How many entries W has."""
        return sum(part.edges for part in self.partitions)

    @property
    def format_version(self) -> int:
        """That of its arrays. A rollback can put those of format 1 in a later manifest."""
        return FORMAT_VERSION if "link" in self.partitions[0].arrays else 1

    def has_many_leaves(self, shared: int) -> bool:
        """Say whether eliminating the leaves pays, where so many nodes are `shared` and so can be none."""
        return self.in_block <= 0.5 and shared < 0.6 * self.nodes

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the content, the same wherever and whenever the same graph was stored."""
        arrays = [sorted((name, *stored[1:]) for name, stored in part.arrays.items()) for part in self.partitions]
        return digest([self.ids, self.directed, self.weighted, arrays])


def digest(value: Any) -> str:
    """Hash anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def encode(generation: Generation) -> bytes:
    """Write a manifest as the metadata of a Zarr group."""
    content = {name: getattr(generation, name) for name in Generation.__dataclass_fields__}
    content = {name: value for name, value in content.items() if value is not None}
    content["partitions"] = [vars(part) for part in generation.partitions]
    attributes = {"format_version": FORMAT_VERSION, "sha256": digest(content), "generation": content}
    attributes["writer"] = secrets.token_hex(8)  # so that no writer takes another's manifest for its own
    return json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}).encode()


def decode(data: bytes, file: Location) -> Generation:
    """Read and check a manifest."""
    try:
        attributes = json.loads(data)["attributes"]
        version, content = attributes["format_version"], attributes.get("generation")
        intact = version not in (1, FORMAT_VERSION) or digest(content) == attributes["sha256"]
    except (ValueError, KeyError, TypeError):
        intact = False
    if not intact:
        raise StoreError(f"{file} is damaged. Restore it, or ingest again")
    if version not in (1, FORMAT_VERSION):
        raise StoreError(f"{file} has format version {version}, and this distgssl reads {FORMAT_VERSION}; upgrade it")
    for part in content["partitions"] if version == 1 else ():  # what it does not record is bounded from above
        entries = part.pop("entries")
        part.update(edges=entries["out"], links=sum(entries.values()), shared=part["rows"] - part["removed"])
    partitions = [
        Partition(**{**part, "arrays": {name: Stored(*stored) for name, stored in part["arrays"].items()}})
        for part in content["partitions"]
    ]
    return Generation(**{**content, "partitions": partitions})
