"""Reading and writing whole files on any fsspec back end, with what each one can promise."""

import contextlib
import errno
import io
import os
import posixpath
import tempfile
from collections.abc import Iterator
from typing import IO, Any

from distgssl.base import disk
from distgssl.base.failures import request

OBJECT_STORES = {"s3", "gs", "abfs", "memory"}
"""Here an upload appears whole, and can be made to fail if its name is taken. On HDFS, SFTP, SMB and the rest,
fsspec writes in place, and its exclusive creation is a look followed by a write."""
READ_BYTES = 1 << 22
UPLOAD_BYTES = 1 << 24
"""S3 takes 10,000 parts, so this allows a file of 160 GB."""


def protocols(fs: Any) -> set[str]:
    """Return the names of a back end."""
    return {fs.protocol} if isinstance(fs.protocol, str) else set(fs.protocol)


class Download(io.RawIOBase):
    """A remote file read by ranges, each of which is checked for its length and retried on its own."""

    def __init__(self, fs: Any, path: str, place: str) -> None:
        self._place, self._position = place, 0
        self._file = request(place, lambda: fs.open(path, "rb", cache_type="none"))
        request(place, lambda: self._file.seek(0, os.SEEK_END))
        self._size = self._file.tell()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readall(self) -> bytes:
        return self.read(max(0, self._size - self._position)) or b""

    def readinto(self, buffer: Any) -> int:
        buffer = memoryview(buffer).cast("B")
        count = max(0, min(len(buffer), self._size - self._position))

        def fetch() -> bytes:
            self._file.seek(self._position)
            if len(data := self._file.read(count)) != count:
                raise ConnectionError("the answer was cut short")
            return data

        buffer[:count] = request(self._place, fetch) if count else b""
        self._position += count
        return count

    def close(self) -> None:
        with contextlib.suppress(Exception):  # nothing is lost if a read's connection does not close
            self._file.close()
        super().close()


def serves_ranges(fs: Any, path: str, place: str) -> bool:
    """Say whether a file can be read from the middle. Some web servers send only the whole, or not its length."""

    def probe() -> bool:
        with fs.open(path, "rb", cache_type="none") as file:
            try:
                file.seek(1)
                file.read(1)
            except ValueError:
                return False
            return bool(file.size)

    return "http" not in protocols(fs) or request(place, probe)


class _Upload(io.RawIOBase):
    """The parts of an S3 upload, which its library retries."""

    def __init__(self, file: Any, place: str) -> None:
        self._file, self._place = file, place

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._file.tell()

    def write(self, data: Any) -> int:
        data = memoryview(data).cast("B")
        for start in range(0, len(data), UPLOAD_BYTES):
            request(self._place, lambda: self._file.write(data[start : start + UPLOAD_BYTES]), retry=False)
        return len(data)


@contextlib.contextmanager
def _streaming(fs: Any, path: str, place: str) -> Iterator[Any]:
    file = request(place, lambda: fs.open(path, "wb", autocommit=False, block_size=UPLOAD_BYTES))
    try:
        yield _Upload(file, place)
        request(place, file.close, retry=False)
        request(place, file.commit)
    except BaseException:
        with contextlib.suppress(Exception):  # parts that stay behind are in no listing
            file.discard()
        file.closed = True  # or collecting it would send the rest
        raise


def _upload_and_rename(fs: Any, source: str, path: str) -> None:
    folder = posixpath.dirname(path)
    draft = f"{folder}/{disk.temporary_name()}"
    fs.makedirs(folder, exist_ok=True)
    try:
        fs.put_file(source, draft)
        try:
            fs.mv(draft, path)
        except OSError as error:
            if error.errno != errno.EEXIST:  # SMB does not rename onto a file
                raise
            fs.rm_file(path)
            fs.mv(draft, path)
    except BaseException:
        with contextlib.suppress(Exception):
            fs.rm_file(draft)
        raise


@contextlib.contextmanager
def replacing(fs: Any, path: str, place: str) -> Iterator[IO[bytes]]:
    """Open a file that appears whole when the block ends, and not at all if it fails.

    Only S3's open files can be given up. Azure's commit whatever they hold when they close, so every other back end
    gets the finished file from local disk.
    """
    if "s3" in protocols(fs):
        with _streaming(fs, path, place) as stream:
            yield stream
        return
    disk.sweep(tempfile.gettempdir())
    local = os.path.join(tempfile.gettempdir(), disk.temporary_name())
    try:
        with open(local, "wb", opener=lambda path, flags: os.open(path, flags | os.O_EXCL, 0o600)) as file:
            yield file
        if protocols(fs) & OBJECT_STORES:
            request(place, lambda: fs.put_file(local, path))
        else:
            request(place, lambda: _upload_and_rename(fs, local, path))
    finally:
        disk.remove(local)
