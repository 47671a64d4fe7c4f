"""Opening users' files as streams of UTF-8, whole or not at all."""

import bz2
import codecs
import contextlib
import io
import lzma
import posixpath
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

import pyarrow as pa
from isal import igzip, isal_zlib

from distgssl.base.errors import InputError
from distgssl.base.location import Location

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

DAMAGE: Any = (
    *(EOFError, OSError, UnicodeError, pa.ArrowInvalid),
    *(zstd.ZstdError, isal_zlib.error, lzma.LZMAError, zlib.error, zipfile.BadZipFile, tarfile.TarError),
)


class _Streams(io.RawIOBase):
    """Compressed streams laid end to end. The standard library stops in silence at one that it cannot read."""

    def __init__(self, file: IO[bytes], start: Callable[[], Any]) -> None:
        self._file, self._start, self._stream = file, start, start()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            if self._stream.eof:
                packed = self._stream.unused_data.lstrip(b"\0")
                while not packed and (packed := self._file.read(1 << 16)):
                    packed = packed.lstrip(b"\0")  # padding
                if not packed:
                    return 0
                self._stream = self._start()
            elif (
                not (packed := self._file.read(1 << 17) if self._stream.needs_input else b"")
                and self._stream.needs_input
            ):
                raise EOFError("it ends within a compressed stream")
            if data := self._stream.decompress(packed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)


def _all_streams(start: Callable[[], Any]) -> Callable[[IO[bytes]], Any]:
    return lambda file: io.BufferedReader(_Streams(file, start))


DECOMPRESSORS = {
    ".gz": igzip.open,
    ".bz2": _all_streams(bz2.BZ2Decompressor),
    ".xz": _all_streams(lzma.LZMADecompressor),
    ".lzma": _all_streams(lzma.LZMADecompressor),
    ".zst": zstd.open,
}


def compression(file: Location) -> str | None:
    """Return the ending that names the file's compression."""
    ending = posixpath.splitext(file.name)[1].lower()
    return ending if ending in DECOMPRESSORS else None


def suffix(file: Location) -> str:
    """Return the file's ending under any compression, in lower case."""
    name = posixpath.splitext(file.name)[0] if compression(file) else file.name
    return posixpath.splitext(name)[1].lower()


def is_utf8(encoding: str) -> bool:
    """Say whether text in this encoding needs no conversion."""
    return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")


@contextlib.contextmanager
def open_text(file: Location, encoding: str = "utf-8") -> Iterator[IO[bytes]]:
    """Open a file as decompressed UTF-8."""
    with file.open() as raw, DECOMPRESSORS.get(compression(file) or "", contextlib.nullcontext)(raw) as stream:  # type: ignore[operator]
        if is_utf8(encoding):
            yield stream
        else:
            yield io.BufferedReader(pa.transcoding_input_stream(pa.PythonFile(stream, "r"), encoding, "utf-8"))


@contextlib.contextmanager
def reading(place: Callable[[], str]) -> Iterator[None]:
    """Report a file that cannot be read to its end as the user's to fix."""
    try:
        yield
    except DAMAGE as error:
        if getattr(error, "errno", None):  # the system's trouble, which says nothing of the file's content
            raise
        if isinstance(error, zstd.ZstdError) and "too much memory" in str(error):
            cause = "was compressed with a window of over 128 MiB (zstd's `long` option); compress it without that"
        else:
            cause = f"is cut short, damaged or misnamed ({error})"
        raise InputError(f"{place()}: the file {cause}") from None
