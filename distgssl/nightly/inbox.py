"""Which files of the inbox are yet to be applied.

A night's entries are files or folders named ``NAME.add``, ``NAME.remove``, ``NAME.full`` or ``NAME.vertices``,
with any ending after that. The store's manifest records the ones that it includes, so applying a night and
recording it are one step.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.base.monitor import warn
from distgssl.formats.files import BESIDE_DATA

ENTRY = re.compile(r"(?P<night>.+?)\.(?P<kind>full|vertices|remove|add)(\..*)?")
UNFINISHED = re.compile(r"^[._]|\.(tmp|temp|part|partial|crdownload)$")


def order(night: str) -> list[Any]:
    """Sort names with the numbers in them by value, so that night 10 follows night 9."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", night))]


@dataclass
class Night:
    """The entries that share a name."""

    name: str
    entries: dict[str, list[Location]] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    awaited: str = ""
    """The marker or unfinished entry that keeps it from being applied."""


@dataclass
class Pending:
    """The nights to apply now, those that must wait, and the journal afterwards."""

    nights: list[Night]
    waiting: list[str]
    journal: dict[str, Any]
    awaited: str = ""
    """What the first of those that wait is waiting for."""


def _nights(inbox: Location, needs_marker: bool) -> list[Night]:
    names = inbox.children()
    if not names and inbox.is_local and not inbox.exists():
        raise InputError(f"{inbox}: no such folder")
    nights: dict[str, Night] = {}
    for name in names:
        match = ENTRY.fullmatch(name)
        if (
            name.endswith(".done")
            or name.startswith("._")
            or (not UNFINISHED.search(name) and BESIDE_DATA.search(name))
        ):
            continue
        if match:
            night = nights.setdefault(match["night"].lstrip("._"), Night(match["night"].lstrip("._")))
            if UNFINISHED.search(name):
                night.awaited = f"{name} to be renamed"
            else:
                night.entries.setdefault(match["kind"], []).append(inbox / name)
                night.sizes[name] = (inbox / name).size()
        elif not UNFINISHED.search(name):
            warn(f"{inbox / name} is passed over: name it NAME.add.tsv, NAME.remove.tsv or NAME.full.tsv")
    for night in nights.values():
        if needs_marker and f"{night.name}.done" not in names:
            night.awaited = night.awaited or f"{night.name}.done"
    return sorted(nights.values(), key=lambda night: order(night.name))


def find_pending(inbox: Location, journal: dict[str, Any], needs_marker: bool) -> Pending:
    """Hold the inbox against the journal. A night that is not ready holds up all later ones, up to a full crawl."""
    applied, new, present = journal.get("applied", {}), [], set()
    for night in _nights(inbox, needs_marker):
        present.add(night.name)
        if night.name in journal.get("superseded", []):
            continue
        if night.name in applied:
            if changed := [name for name, size in night.sizes.items() if applied[night.name].get(name) != size]:
                raise InputError(
                    f"{inbox / changed[0]} came or changed after {night.name} was applied; put its changes "
                    "under a later name"
                )
        elif "last" in journal and order(night.name) <= order(journal["last"]):
            raise InputError(
                f"{inbox}: {night.name} came after the later {journal['last']} was applied; give it a later "
                "name, or remove it"
            )
        else:
            new.append(night)
    start = max((i for i, night in enumerate(new) if not night.awaited and "full" in night.entries), default=0)
    stop = next((i for i in range(start, len(new)) if new[i].awaited), len(new))
    nights, journal = new[start:stop], dict(journal)
    if nights:
        journal["applied"] = {name: sizes for name, sizes in applied.items() if name in present}
        journal["applied"].update({night.name: night.sizes for night in nights})
        journal["last"] = nights[-1].name
        replaced = [*journal.get("superseded", []), *(night.name for night in new[:start])]
        journal["superseded"] = [name for name in replaced if name in present]
    for night in nights:
        if "vertices" in night.entries and "full" not in night.entries:
            raise InputError(f"{night.entries['vertices'][0]}: a vertices file goes with a full crawl of the same name")
    return Pending(nights, [night.name for night in new[stop:]], journal, new[stop].awaited if new[stop:] else "")
