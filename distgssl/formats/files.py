"""Finding users' files, and opening them as streams of UTF-8."""

import codecs
import contextlib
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
from fsspec.utils import infer_compression
from isal import isal_zlib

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
BESIDE_DATA = re.compile(r"^([._]|readme|license|meta\.)|(\.(crc|md5|sha\d+|asc|sig|bak|orig|old)|~)$", re.IGNORECASE)


def is_path(value: object) -> bool:
    """Say whether `value` names a file."""
    return isinstance(value, str | os.PathLike | Location)


def expand(pattern: Location) -> list[Location]:
    """Return the files that a path, folder or glob stands for, less markers such as ``_SUCCESS``."""
    fs, root = pattern.fs, pattern.path
    if fs.isfile(root):
        return [pattern]
    if fs.isdir(root):
        paths = fs.find(root)
    elif re.search(r"[*?\[]", root):
        paths = [path for match in fs.glob(root) for path in fs.find(match)]
        root = posixpath.dirname(re.split(r"[*?\[]", root)[0])
    else:
        raise InputError(f"{pattern}: no such file or folder")
    below = {path: path[len(root) :].split("/") for path in paths}
    found = [pattern.at(path) for path in sorted(paths) if not any(map(BESIDE_DATA.search, below[path]))]
    if not found:
        raise InputError(f"{pattern}: no files found")
    return found


def find_files(paths: Any, locate: Locate, spool: Location) -> list[Location]:
    """Expand one or more paths, each file once. Standard input (``-``) and pipes are copied under `spool`."""
    found: dict[str, Location] = {}
    for number, path in enumerate([paths] if is_path(paths) else paths):
        location = locate(path)
        if path == "-" or (location.is_local and is_stream(location.path)):
            copy = spool / str(number) / ("standard input" if path == "-" else location.name)
            with copy.open("wb") as out, contextlib.ExitStack() as stack:
                stream = sys.stdin.buffer if path == "-" else stack.enter_context(open(location.path, "rb"))
                shutil.copyfileobj(stream, out, 1 << 20)
            location = copy
        found.update({file.url: file for file in expand(location)})
    return list(found.values())


def is_stream(path: str) -> bool:
    """Say whether a local path is a pipe or device."""
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def label(file: Location) -> str:
    """Name a file in a message."""
    return file.name if file.name == "standard input" else str(file)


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
    with file.open(compression=compression(file)) as stream:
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
        cause = "cannot be opened" if isinstance(error, PermissionError) else "is cut short, damaged or misnamed"
        raise InputError(f"{place()}: the file {cause} ({error})") from None
