"""Finding users' files: in folders, by patterns, in archives and on streams."""

import fnmatch
import glob
import os
import posixpath
import re
import shutil
import sys
from collections.abc import Callable
from typing import IO, Any

from distgssl.base import disk, remote
from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.formats.archives import ARCHIVE, unpack

Locate = Callable[[Any], Location]
GLOB = r"[*?\[]"
BESIDE_DATA = re.compile(r"^([._]|readme|license|meta\.)|(\.(crc|md5|sha\d+|asc|sig|bak|orig|old)|~)$", re.IGNORECASE)
TABLE_FORMATS = {
    r"(^|/)_delta_log/": "Delta Lake table; pass deltalake.DeltaTable(path).file_uris()",
    r"(^|/)metadata/.*\.metadata\.json$": "Iceberg table; pass the data files of its current snapshot",
    r"(^|/)\.hoodie/": "Hudi table; export its current snapshot as Parquet",
}
"""Their folders keep the files of rows that have since been removed."""


def _data_files(place: Location, paths: list[str]) -> list[str]:
    """Return those of a folder's or archive's files that hold its data."""
    for sign, kind in TABLE_FORMATS.items():
        if any(re.search(sign, path) for path in paths):
            raise InputError(f"{place}: its files include removed rows, since it is a {kind}")
    paths = [path for path in sorted(paths) if not any(map(BESIDE_DATA.search, path.split("/")))]
    if any(posixpath.basename(path).startswith("out.") for path in paths):  # KONECT's edges, beside their attributes
        paths = [path for path in paths if not posixpath.basename(path).startswith(("ent.", "rel."))]
    if not paths:
        raise InputError(f"{place}: no files found")
    return paths


def is_path(value: object) -> bool:
    """Say whether `value` names a file."""
    return isinstance(value, str | os.PathLike | Location)


def _matching(pattern: Location) -> list[tuple[Location, str]]:
    """Return the files and folders that a glob matches, each with its path below the part that is no pattern."""
    root = pattern
    while re.search(GLOB, str(root)):
        root = root.parent
    if root is pattern:
        return []
    paths = glob.glob(pattern.path, recursive=True) if pattern.is_local else pattern.request(lambda fs, p: fs.glob(p))
    below = [path.replace(os.sep, "/").strip("/")[len(root.path.strip("/")) :].strip("/") for path in paths]
    return [(root / name, name) for name in below]


def expand(pattern: Location) -> list[Location]:
    """Return the files that a path, folder or glob stands for, less markers such as ``_SUCCESS``."""
    if pattern.is_file():
        return [pattern]
    matches = [(pattern, "")] if pattern.exists() else _matching(pattern)
    if not matches and not re.search(GLOB, str(pattern)):
        raise InputError(f"{pattern}: no such file or folder")
    found = {}
    for match, name in matches:
        below = {f"{name}/{path}": match / path for path in match.files()}
        found.update(below if below or match.is_folder() else {name: match})
    return [found[path] for path in _data_files(pattern, list(found))]


def _copy(source: Location | None, folder: Location) -> Location:
    """Copy standard input (None), a pipe, or a file that its server sends only whole."""
    copy = folder / (source.name if source else "standard input")
    copy.alias = str(source or "standard input")

    def save(stream: IO[bytes]) -> None:
        with stream, copy.writing() as out:
            shutil.copyfileobj(stream, out, 1 << 20)

    if source is None and sys.stdin is None:
        raise InputError("standard input is closed")
    if source is None or source.is_local:
        save(disk.open_stream(source.path, "rb") if source else sys.stdin.buffer)
    else:
        source.request(lambda fs, path: save(fs.open(path, block_size=0)))
    return copy


def _members(archive: Location, pattern: str | None, folder: Location) -> list[Location]:
    """Unpack the members that a pattern names, or the only one."""

    def choose(names: list[str]) -> list[str]:
        if pattern in names:
            return [pattern]
        chosen = [
            name
            for name in names
            if not pattern or fnmatch.fnmatchcase(name, pattern) or name.startswith(f"{pattern}/")
        ]
        chosen = _data_files(archive / (pattern or ""), chosen)
        if not pattern and len(chosen) > 1:
            raise InputError(
                f"{archive} holds several files: {', '.join(map(repr, chosen[:10]))}. Name one as "
                f"{archive / chosen[0]}, or all as {archive / '*'}"
            )
        return chosen

    return unpack(archive, choose, folder)


def find_files(paths: Any, locate: Locate, spool: Location) -> list[Location]:
    """Expand one or more paths, each file once. What can be read only once, or only whole, is copied under `spool`."""
    found: dict[str, Location] = {}
    for number, path in enumerate([paths] if is_path(paths) else paths):
        location, members = None if path == "-" else locate(path), None
        if location is None or location.is_stream:
            location = _copy(location, spool / str(number))
        if (inside := ARCHIVE.fullmatch(location.url)) and inside["members"]:
            archive = Location(inside["archive"] + (inside["query"] or ""), **location.options)
            location, members = (archive, inside["members"]) if archive.is_file() else (location, None)
        for i, file in enumerate(expand(location)):
            folder, origin = spool / f"{number}.{i}", file
            if not file.is_local and not remote.serves_ranges(file.fs, file.path, str(file)):
                file = _copy(file, folder)
            for each in _members(file, members, folder) if ARCHIVE.fullmatch(file.name) else [file]:
                each.origin = origin if each is not origin else None
                found[each.url if each is origin else f"{origin.url}/{each}"] = each
    return list(found.values())
