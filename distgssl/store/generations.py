"""Publishing and listing the generations of a store.

Data goes under ``data/<token>``, where no reader looks, and becomes a generation when
``generations/<number>/zarr.json`` is created. That is exclusive, so of two writers one wins.

Pruning is ordered with that step by claims. A writer first stores a claim, which is a copy of its manifest, and only
then checks that what it builds on is still there. A prune first removes manifests, and only then reads the claims and
deletes data. Whichever comes second sees the other.
"""

import contextlib
import json
import os
import re
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from distgssl.base import disk, owners
from distgssl.base.display import now
from distgssl.base.errors import BusyError, DistgsslError, InputError, StoreError
from distgssl.base.location import Location
from distgssl.base.workspace import Workspace
from distgssl.store import manifest
from distgssl.store.arrays import GROUP
from distgssl.store.manifest import Generation

ROOT = json.dumps({"zarr_format": 3, "node_type": "group", "attributes": {"format": "distgssl"}}).encode()
CLAIM = re.compile(rf"(?P<time>\d+)-{owners.OWNED}\.claim-(?P<number>\d+)")


def require_exclusive(folder: Location) -> None:
    """Refuse to keep a store or a job's output where two writers could both believe that they had won."""
    if not folder.creates_exclusively:
        raise InputError(
            f"{folder}: this kind of storage cannot create a file exclusively, so two writers could overwrite each "
            "other; use a local or mounted folder, S3, Google Cloud Storage or Azure"
        )


def create_numbered(folder: Location, number: int, name: str, data: bytes) -> bool:
    """Create ``folder/<number>/name``, whole, unless it exists. Says whether this call did."""
    target = folder / f"{number:08d}"
    if not folder.is_local:
        try:
            (target / name).request(lambda fs, path: fs.pipe_file(path, data, mode="create"))
        except FileExistsError:
            return (target / name).read() == data  # a request that was retried meets its own object
        return True
    with Workspace(folder) as draft:
        (draft.location / name).write(data)
        try:
            os.rename(draft.location.path, target.path)  # fails if a folder with files is there
        except OSError:
            if target.children():
                return False
            raise
    disk.sync_names(folder.path)
    return True


def numbered(folder: Location) -> list[int]:
    """Return the numbers in a folder, in order."""
    # Some servers go on listing a folder whose objects are gone.
    names = folder.children() if folder.is_local else sorted({path.split("/")[0] for path in folder.files()})
    return [int(name) for name in names if len(name) == 8 and name.isdecimal()]


def numbers(store: Location) -> list[int]:
    """Return the generations that a store has."""
    return numbered(store / "generations")


def looks_like_store(location: Location) -> bool:
    """Say whether a path is meant as a store, not as edge files."""
    if location.name.endswith(".zarr"):
        return True
    return location.is_folder() and ((location / "zarr.json").exists() or bool(numbers(location)))


def read_generation(store: Location, number: int | None = None) -> Generation:
    """Read a generation, by default the latest."""
    kept = numbers(store)
    if not kept:
        state = "is not a distgssl store, or its ingest never finished" if store.exists() else "does not exist"
        raise StoreError(f"{store} {state}; make one with `distgssl ingest`")
    if number is not None and number not in kept:
        raise StoreError(f"{store} has no generation {number}; it has {', '.join(map(str, kept))}")
    file = store / f"generations/{number or kept[-1]:08d}/zarr.json"
    try:
        return manifest.decode(file.read(), file)
    except FileNotFoundError:
        if numbers(store) != kept:  # it was pruned just now
            return read_generation(store, number)
        raise StoreError(f"{file} is missing. Restore it, or ingest again") from None


def read_generations(store: Location) -> list[Generation]:
    """Read all the generations that a store had at one moment."""
    while True:
        kept = numbers(store)
        try:
            return [read_generation(store, number) for number in kept] or [read_generation(store)]
        except StoreError:
            if numbers(store) == kept:
                raise


def _overtaken(store: Location) -> BusyError:
    return BusyError(f"another writer changed {store} first, so nothing was applied; run this again")


def publish(store: Location, generation: Generation, after: int, action: str) -> Generation:
    """Make `generation`, which shares data with the one whose number it bears, follow number `after`."""
    require_exclusive(store)
    shared = {generation.number, after} if after else set()
    generation = replace(generation, number=after + 1, created=now(), action=action)
    content = manifest.encode(generation)
    claim = store / f"data/{int(time.time())}-{owners.owned_name()}.claim-{generation.number}"
    if after:
        (claim / "zarr.json").write(content)
    kept = numbers(store)
    free = max(kept, default=0) == after and shared <= set(kept)
    # If this fails, its request may yet arrive. The claim then stays until it lapses.
    created = free and create_numbered(store / "generations", generation.number, "zarr.json", content)
    if after:
        with contextlib.suppress(DistgsslError, OSError):
            claim.remove()
    if not created:
        raise _overtaken(store)
    return generation


@dataclass
class Draft:
    """Where tasks write the arrays of a coming generation."""

    root: Location
    folder: str
    after: int
    durable: bool
    offered: bool = False
    """Its manifest may have been published, so its arrays must stay."""


@contextlib.contextmanager
def drafting(store: Location, after: int, durable: bool = True) -> Iterator[Draft]:
    """Make room for new arrays, and remove them again if the block fails before they are published."""
    require_exclusive(store)
    draft = Draft(store, f"data/{int(time.time())}-{secrets.token_hex(6)}", after, durable)
    try:
        for path, content in {"": ROOT, "generations/": GROUP, "data/": GROUP, draft.folder + "/": GROUP}.items():
            if not (file := store / f"{path}zarr.json").exists():
                file.write(content, durable)
        yield draft
    except BaseException as error:
        if not draft.offered or isinstance(error, BusyError):
            with contextlib.suppress(DistgsslError, OSError):  # a later prune will
                (store / draft.folder).remove()
        if isinstance(error, StoreError) and after and after not in numbers(store):
            raise _overtaken(store) from None
        raise


def commit(draft: Draft, generation: Generation, action: str) -> Generation:
    """Publish a draft whose arrays are all written."""
    if draft.durable and draft.root.is_local:
        disk.sync_tree((draft.root / draft.folder).path)
    draft.offered = True
    return publish(draft.root, replace(generation, number=draft.after), draft.after, action)


@contextlib.contextmanager
def creating(store: Location, overwrite: bool, durable: bool = True) -> Iterator[Draft]:
    """Draft a graph that does not build on an earlier one. A new local store's folder appears only when whole."""
    require_exclusive(store)
    kept, children = numbers(store), [name for name in store.children() if not disk.is_temporary(name)]
    if kept and not overwrite:
        raise StoreError(f"{store} already holds a graph; pass --overwrite to replace it")
    marker = store / "zarr.json"
    if not kept and (store.is_file() or (children and not (marker.exists() and marker.read() == ROOT))):
        raise StoreError(f"{store} exists and is not a distgssl store, so it is left alone; choose another name")
    if not (store.is_local and durable) or store.exists():
        with drafting(store, max(kept, default=0), durable) as draft:
            yield draft
        return
    with Workspace(store.parent) as staging:
        with drafting(staging.location, 0) as draft:
            yield draft
        try:
            os.rename(staging.location.path, store.path)
        except OSError:
            if store.exists():
                raise BusyError(f"another writer created {store} first") from None
            raise
    disk.sync_names(store.parent.path)


def rollback(store: Location, number: int) -> Generation:
    """Publish an earlier generation's graph as the latest."""
    return publish(store, read_generation(store, number), numbers(store)[-1], f"rollback to {number}")
