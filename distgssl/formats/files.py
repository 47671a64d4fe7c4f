"""Finding users' files, and opening them as streams of UTF-8."""

import codecs
import contextlib
import glob
import io
import lzma
import os
import posixpath
import re
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

import pyarrow as pa
from fsspec.compression import compr
from fsspec.utils import infer_compression
from isal import isal_zlib

from distgssl.base import disk, remote
from distgssl.base.errors import InputError
from distgssl.base.location import Location

if sys.version_info >= (3, 14):
    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError

Locate = Callable[[Any], Location]
DAMAGE: Any = (
    EOFError,
    OSError,
    UnicodeError,
    ZstdError,
    isal_zlib.error,
    lzma.LZMAError,
    zlib.error,
    pa.ArrowInvalid,
)
GLOB = r"[*?\[]"
BESIDE_DATA = re.compile(r"^([._]|readme|license|meta\.)|(\.(crc|md5|sha\d+|asc|sig|bak|orig|old)|~)$", re.IGNORECASE)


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
    files = [found[path] for path in sorted(found) if not any(map(BESIDE_DATA.search, path.split("/")))]
    if not files:
        raise InputError(f"{pattern}: no files found")
    return files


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


def find_files(paths: Any, locate: Locate, spool: Location) -> list[Location]:
    """Expand one or more paths, each file once. What can be read only once, or only whole, is copied under `spool`."""
    found: dict[str, Location] = {}
    for number, path in enumerate([paths] if is_path(paths) else paths):
        location = None if path == "-" else locate(path)
        if location is None or location.is_stream:
            location = _copy(location, spool / str(number))
        for file in expand(location):
            whole = not file.is_local and not remote.serves_ranges(file.fs, file.path, str(file))
            found[file.url] = _copy(file, spool / f"{number}.{len(found)}") if whole else file
    return list(found.values())


def compression(file: Location) -> str | None:
    """Name the file's compression, from its ending."""
    return infer_compression(file.name)


def suffix(file: Location) -> str:
    """Return the file's ending under any compression, in lower case."""
    name = posixpath.splitext(file.name)[0] if compression(file) else file.name
    return posixpath.splitext(name)[1].lower()


def is_utf8(encoding: str) -> bool:
    """Say whether text in this encoding needs no conversion."""
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"--encoding {encoding}: no such encoding; try cp1252, latin-1 or utf-16") from None
    return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")


@contextlib.contextmanager
def open_text(file: Location, encoding: str) -> Iterator[IO[bytes]]:
    """Open a file as decompressed UTF-8."""
    with file.open() as raw, compr[compression(file)](raw, mode="r") as stream:
        yield (
            stream
            if is_utf8(encoding)
            else io.BufferedReader(pa.transcoding_input_stream(pa.PythonFile(stream, "r"), encoding, "utf-8"))
        )


@contextlib.contextmanager
def reading(place: Callable[[], str]) -> Iterator[None]:
    """Report a file that cannot be read to its end as the user's to fix."""
    try:
        yield
    except DAMAGE as error:
        if getattr(error, "errno", None):  # the system's trouble, which says nothing of the file's content
            raise
        raise InputError(f"{place()}: the file is cut short, damaged or misnamed ({error})") from None
