"""Removing old generations and their data. `generations` says how this is ordered with other writers."""

import contextlib
import os
import re
import time

from distgssl.base import owners
from distgssl.base.errors import InputError, StoreError
from distgssl.base.location import Location
from distgssl.base.workspace import Workspace
from distgssl.store import manifest
from distgssl.store.generations import CLAIM, numbers, read_generation, read_generations, require_exclusive
from distgssl.store.manifest import Generation

DRAFT = re.compile(r"(?P<time>\d+)-[0-9a-f]{12}")


def _paths(generations: list[Generation]) -> set[str]:
    return {stored.path for each in generations for part in each.partitions for stored in part.arrays.values()}


def _is_old(name: re.Match[str]) -> bool:
    return int(name["time"]) < time.time() - owners.ABANDONED_SECONDS


def _claims(store: Location) -> list[re.Match[str]]:
    """Return the claims of writers that may still publish, and remove the others."""
    standing = []
    for claim in filter(None, map(CLAIM.fullmatch, (store / "data").children())):
        if owners.is_orphan(claim[0]) or _is_old(claim):
            (store / "data" / claim[0]).remove()
        else:
            standing.append(claim)
    return standing


def _remove_manifests(store: Location, doomed: list[int]) -> None:
    folders = [store / f"generations/{number:08d}" for number in doomed]
    if not store.is_local:
        for folder in folders:
            (folder / "zarr.json").remove_file()
    elif folders:
        with Workspace(store / "generations") as trash:  # renamed, so that none is ever seen half gone
            for folder in folders:
                with contextlib.suppress(FileNotFoundError):  # another prune took it
                    os.rename(folder.path, (trash.location / folder.name).path)


def _needed(store: Location) -> set[str]:
    """Return the arrays of all generations, coming ones included. A claim goes after its manifest has come."""
    coming = []
    for claim in _claims(store):
        with contextlib.suppress(FileNotFoundError):
            file = store / f"data/{claim[0]}/zarr.json"
            coming.append(manifest.decode(file.read(), file))
    return _paths(coming + read_generations(store))


def prune(store: Location, keep: int, spare: frozenset[int] = frozenset()) -> list[int]:
    """Remove all but the last `keep` generations and those in `spare`, with the data that only they use."""
    if keep < 1:
        raise InputError("at least one generation must be kept")
    require_exclusive(store)
    read_generation(store)
    older = numbers(store)[:-keep]
    # A number that a slow writer still aims at stays taken, so that the writer fails.
    spare |= {int(claim["number"]) for claim in _claims(store)}
    doomed = [number for number in older if number not in spare]
    released: set[str] = set()
    for number in doomed:
        with contextlib.suppress(StoreError):  # a damaged one goes too; its data goes when it is old
            released |= _paths([read_generation(store, number)])
    _remove_manifests(store, doomed)
    needed = _needed(store)
    needed_folders, released_folders = ({path.split("/")[1] for path in paths} for paths in (needed, released))
    for draft in filter(None, map(DRAFT.fullmatch, (store / "data").children())):
        # A young folder that no manifest has named may be a running writer's.
        if draft[0] not in needed_folders and (draft[0] in released_folders or _is_old(draft)):
            (store / "data" / draft[0]).remove()
    for path in released - needed:
        if path.split("/")[1] in needed_folders:
            (store / path).remove()
    return doomed
