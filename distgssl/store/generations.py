"""Publishing, listing and pruning the generations of a store.

Data goes under ``data/<token>``, where no reader looks, and becomes a generation when
``generations/<number>/zarr.json`` is created. That is exclusive, so of two writers one wins.
"""

import contextlib
import json
import os
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from distgssl.base.display import now
from distgssl.base.errors import BusyError, InputError, StoreError
from distgssl.base.location import Location
from distgssl.base.workspace import Workspace
from distgssl.store import manifest
from distgssl.store.arrays import GROUP, flush, flush_entries
from distgssl.store.manifest import Generation

ROOT = json.dumps({"zarr_format": 3, "node_type": "group", "attributes": {"format": "distgssl"}}).encode()
GRACE_SECONDS = 7 * 86400
"""How long data that no manifest names is left alone, since its writer may still be running."""


def create_numbered(folder: Location, number: int, name: str, data: bytes) -> bool:
    """Create ``folder/<number>/name``, whole, unless it exists. Says whether this call did."""
    target = folder / f"{number:08d}"
    if not folder.is_local:
        try:
            target.fs.pipe_file((target / name).path, data, mode="create")
        except OSError:  # servers word a failed condition differently, so look at what is there
            if not (target / name).exists():
                raise
            return (target / name).read() == data  # a request that was retried meets its own object
        return True
    with Workspace(folder) as draft:
        (draft.location / name).write(data)
        try:
            os.rename(draft.location.path, target.path)  # fails if a folder with files is there
        except OSError:
            if (target / name).exists():
                return False
            raise
    flush_entries(folder.path)
    return True


def numbered(folder: Location) -> list[int]:
    """Return the numbers in a folder, in order."""
    names = folder.children()
    if names and not folder.is_local:  # some servers go on listing a folder whose objects are gone
        names = sorted({path.removeprefix(folder.path).split("/")[1] for path in folder.fs.find(folder.path)})
    return [int(name) for name in names if len(name) == 8 and name.isdecimal()]


def numbers(store: Location) -> list[int]:
    """Return the generations that a store has."""
    return numbered(store / "generations")


def looks_like_store(location: Location) -> bool:
    """Say whether a path is meant as a store, not as edge files."""
    return location.name.endswith(".zarr") or (location / "zarr.json").exists() or bool(numbers(location))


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
        raise StoreError(f"{file} is missing. Restore it, or ingest again") from None


def publish(store: Location, generation: Generation, after: int, action: str) -> Generation:
    """Make `generation` the one that follows number `after`."""
    generation = replace(generation, number=after + 1, created=now(), action=action)
    # The number is free again if its generation was pruned, so look for later ones too.
    if max(numbers(store), default=0) != after or not create_numbered(
        store / "generations", after + 1, "zarr.json", manifest.encode(generation)
    ):
        raise BusyError(f"another writer changed {store} first, so nothing was applied; run this again")
    return generation


@dataclass(frozen=True)
class Draft:
    """Where tasks write the arrays of a coming generation."""

    root: Location
    folder: str
    after: int
    durable: bool


@contextlib.contextmanager
def drafting(store: Location, after: int, durable: bool = True) -> Iterator[Draft]:
    """Make room for new arrays, and remove them again if the block fails before they are published."""
    draft = Draft(store, f"data/{int(time.time())}-{secrets.token_hex(6)}", after, durable)
    try:
        for path, content in {"": ROOT, "generations/": GROUP, "data/": GROUP, draft.folder + "/": GROUP}.items():
            if not (file := store / f"{path}zarr.json").exists():
                with file.replacing() if durable else file.open("wb") as out:
                    out.write(content)
        yield draft
    except BaseException:
        with contextlib.suppress(OSError, StoreError):
            later = [read_generation(store, number) for number in numbers(store) if number > after]
            if not any(path.startswith(draft.folder) for path in _paths(later)):
                (store / draft.folder).remove()
        raise


def commit(draft: Draft, generation: Generation, action: str) -> Generation:
    """Publish a draft whose arrays are all written."""
    if draft.durable:
        flush(draft.root / draft.folder)
    return publish(draft.root, generation, draft.after, action)


@contextlib.contextmanager
def creating(store: Location, overwrite: bool, durable: bool = True) -> Iterator[Draft]:
    """Draft a graph that does not build on an earlier one. A new local store's folder appears only when whole."""
    kept, children = numbers(store), store.children()
    if kept and not overwrite:
        raise StoreError(f"{store} already holds a graph; pass --overwrite to replace it")
    marker = store / "zarr.json"
    if not kept and (store.fs.isfile(store.path) or (children and not (marker.exists() and marker.read() == ROOT))):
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
    flush_entries(store.parent.path)


def _paths(generations: list[Generation]) -> set[str]:
    return {stored.path for each in generations for part in each.partitions for stored in part.arrays.values()}


def prune(store: Location, keep: int, spare: frozenset[int] = frozenset()) -> list[int]:
    """Remove all but the last `keep` generations and those in `spare`, with the data that only they use."""
    if keep < 1:
        raise InputError("at least one generation must be kept")
    read_generation(store)
    doomed = [number for number in numbers(store)[:-keep] if number not in spare]
    released: set[str] = set()
    for number in doomed:
        with contextlib.suppress(StoreError):  # a damaged one goes too; its data goes after the grace period
            released |= _paths([read_generation(store, number)])
    if doomed and store.is_local:
        with Workspace(store / "generations") as trash:  # renamed, so that none is ever seen half gone
            for number in doomed:
                os.rename((store / f"generations/{number:08d}").path, (trash.location / str(number)).path)
    for number in doomed:
        (store / f"generations/{number:08d}").remove()
    # Read only now, so that a rollback that was published meanwhile keeps its data.
    used = _paths([read_generation(store, number) for number in numbers(store)])
    used_folders, released_folders = ({path.split("/")[1] for path in paths} for paths in (used, released))
    for token in (store / "data").children():
        started = token.partition("-")[0]
        abandoned = started.isdecimal() and int(started) < time.time() - GRACE_SECONDS
        if token not in used_folders and (token in released_folders or abandoned):
            (store / "data" / token).remove()
    for path in released - used:
        if path.split("/")[1] in used_folders:
            (store / path).remove()
    return doomed


def rollback(store: Location, number: int) -> Generation:
    """Publish an earlier generation's graph as the latest."""
    return publish(store, read_generation(store, number), numbers(store)[-1], f"rollback to {number}")
