"""A job's output folder. It may hold the user's own files too, so only names that a run writes are ever touched.

It has ``runs/<number>/`` with each run's files, and ``current.json``, whose replacement publishes one.
"""

import contextlib
import json
import os
import re
from dataclasses import asdict, dataclass, fields

from distgssl.base import disk
from distgssl.base.errors import InputError, StoreError
from distgssl.base.location import Location
from distgssl.base.monitor import warn
from distgssl.base.reports import write_json
from distgssl.nightly import lease
from distgssl.store.generations import numbered

FORMAT_VERSION = 1
TABLE_FORMATS = ("parquet", "tsv", "csv", "tsv.gz")
STATE, REPORT = "state.parquet", "report.json"
TABLES = ("labels", "changes", "pagerank", "trustrank", "antitrustrank")
RUN_FILES = [*(f"{table}.{ending}" for table in TABLES for ending in TABLE_FORMATS), STATE, REPORT]
NAMES = ("runs", "locks", "current", "current.json", "held.json")


@dataclass(frozen=True, kw_only=True)
class Record:
    """The content of ``current.json`` or ``held.json``. Its paths start at the output folder."""

    format_version: int = FORMAT_VERSION
    run: int
    folder: str
    labels: str
    changes: str
    report: str
    generation: int
    nodes: int
    edges: int
    ids: str
    classes: list[str | int]
    identity: str
    """A digest of the links, labels and options."""
    guards: list[float | None]
    reasons: list[str]
    published: str | None = None
    ranks: list[str] | None = None
    """The files of any PageRanks."""


class Output:
    """The folder."""

    def __init__(self, location: Location) -> None:
        self.location, self.locks = location, location / "locks"

    def __truediv__(self, name: str) -> Location:
        return self.location / name

    def read(self, name: str) -> Record | None:
        """Read ``current`` or ``held``."""
        file = self / f"{name}.json"
        try:
            content = json.loads(file.read())
            if (version := content["format_version"]) == FORMAT_VERSION:
                return Record(**{field.name: content[field.name] for field in fields(Record) if field.name in content})
        except FileNotFoundError:
            return None
        except InputError:
            raise
        except (ValueError, KeyError, TypeError):
            raise StoreError(f"{file} is damaged, or not a job's; restore it, or choose another output") from None
        raise StoreError(f"{file} has format version {version}, and this distgssl reads {FORMAT_VERSION}; upgrade it")

    def write(self, name: str, record: Record) -> None:
        """Replace ``current`` or ``held``."""
        write_json(self / f"{name}.json", asdict(record))

    def check_ownership(self) -> None:
        """Refuse a folder in which no job has run, and where something else has the names that one would write."""
        if self.read("current") or self.read("held"):
            return
        leases = [(self.locks / f"{number:08d}").children() for number in numbered(self.locks)]
        if leases and all(name == lease.FILE or disk.is_temporary(name) for names in leases for name in names):
            if set(numbered(self / "runs")) - {1}:
                raise StoreError(f"{self.location} has runs but no current.json; restore that, or move the runs away")
            return
        taken = [f"{folder}/{number:08d}" for folder in ("runs", "locks") for number in numbered(self / folder)]
        taken += ["current"] if "current" in self.location.children() else []
        if taken:
            raise InputError(f"{self / taken[0]} is not this job's, so it is left alone; choose another output")

    def missing(self, record: Record) -> list[str]:
        """Name the files of a run that are gone."""
        names = (record.labels, record.changes, record.report, f"{record.folder}/{STATE}", *(record.ranks or ()))
        return [name for name in names if not (self / name).size()]

    def clear(self, number: int) -> str:
        """Make room for a run, and return its folder."""
        name = f"runs/{number:08d}"
        if others := [each for each in (self / name).children() if each not in RUN_FILES and each[0] != "."]:
            raise InputError(f"{self / name / others[0]} is not this job's, so it is left alone; move it away")
        (self / "held.json").remove_file()
        (self / name).remove_named(RUN_FILES)
        return name

    def _link(self, folder: str) -> None:
        link, draft = (self / "current").path, (self / disk.temporary_name()).path
        target = os.readlink(link).replace(os.sep, "/") if os.path.islink(link) else None
        if os.path.lexists(link) and not re.fullmatch(r"runs/\d{8}", target or ""):
            warn(f"{link} is not this job's link, so it is left alone; current.json names the results")
        elif target != folder:
            with contextlib.suppress(OSError):  # not every system allows links, and current.json is enough
                os.symlink(folder, draft, target_is_directory=True)
                if os.name == "nt" and target:  # it cannot replace a link to a folder
                    os.remove(link)
                os.replace(draft, link)

    def tidy(self, current: Record, keep: int) -> None:
        """Do what follows publishing. A run that was killed just then leaves it to the next."""
        held = self.read("held")
        if held and held.run > current.run:
            (self / held.folder).remove_named(RUN_FILES)
        if held:
            (self / "held.json").remove_file()
        if self.location.is_local:
            self._link(current.folder)
        for number in numbered(self / "runs"):
            if number <= current.run - keep:
                (self / f"runs/{number:08d}").remove_named(RUN_FILES)
