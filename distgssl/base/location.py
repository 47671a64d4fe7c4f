"""A path or URL together with the credentials that open it."""

from __future__ import annotations

import contextlib
import io
import os
import posixpath
import re
import stat
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import IO, Any, TypeVar

from distgssl.base import disk, remote
from distgssl.base.errors import InputError, OutageError
from distgssl.base.failures import request, without_secrets

T = TypeVar("T")


class Location:
    """A local path or fsspec URL with its own storage options.

    Every function that takes a path also takes a ``Location``, so that one job can mix locations that need
    different credentials. The options never appear in ``str``, ``repr``, reports or stores.

    Parameters
    ----------
    url : str or path
        Such as ``crawl.zarr`` or ``s3://bucket/crawl.zarr``.
    **storage_options
        Passed to the fsspec file system.

    Examples
    --------
    >>> Location("s3://bucket/edges", anon=True) / "part-0.gz"
    Location('s3://bucket/edges/part-0.gz')
    """

    def __init__(self, url: str | os.PathLike[str], **storage_options: Any) -> None:
        text = os.fspath(url).removeprefix("file://")
        self.is_local = "://" not in text
        if self.is_local:
            text = os.path.abspath(os.path.expanduser(text)).replace(os.sep, "/")
        self.url = text.rstrip("/") or "/"
        self.options = storage_options
        self.alias: str | None = None
        self.origin: Location | None = None
        """If it is a copy: what messages call it, and the file or archive that it came from."""

    def _split_query(self) -> tuple[str, str]:
        """Part the URL from its query. Outside HTTP, a ``?`` without a ``=`` after it belongs to the name."""
        query = None if self.is_local else re.search(r"\?.*" if self.url.startswith("http") else r"\?.*=.*", self.url)
        return (self.url[: query.start()], query[0]) if query else (self.url, "")

    def __str__(self) -> str:
        if self.alias or self.is_local:
            return self.alias or self.url
        user = r"[^/]*" if self.url.startswith(("http", "ftp")) else r"[^/]*:[^/]*"  # Azure's box@account is a place
        return re.sub(rf"(?<=://)({user}|[^/:]*:(?!\d+/).*)@", "", self._split_query()[0])

    def __repr__(self) -> str:
        return f"Location({str(self)!r})"

    def __truediv__(self, name: str) -> Location:
        url, query = self._split_query()
        return Location(f"{url.rstrip('/')}/{name}{query}", **self.options)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_opened"}

    @cached_property
    def _opened(self) -> tuple[Any, str]:
        import fsspec

        try:
            # Other processes write here too, so a remembered listing would be a stale one.
            options = {"use_listings_cache": False, **self.options}
            return request(str(self), lambda: fsspec.url_to_fs(self.url, **options))
        except ImportError as error:
            said = without_secrets(str(error))
            raise InputError(f"{self}: {said} (for S3, install the package's `s3` extra)") from None

    @property
    def fs(self) -> Any:
        """The fsspec file system."""
        return self._opened[0]

    @property
    def path(self) -> str:
        """The path inside `fs`."""
        return self.url if self.is_local else self._opened[1]

    @property
    def name(self) -> str:
        """The last part of the path."""
        return posixpath.basename(self._split_query()[0])

    @property
    def parent(self) -> Location:
        """The folder that holds this location."""
        url, query = self._split_query()
        return Location(posixpath.dirname(url) + query, **self.options)

    @property
    def is_stream(self) -> bool:
        """Whether it is a pipe, a device or an open file such as ``/dev/stderr``."""
        return self.is_local and disk.is_stream(self.url)

    @property
    def creates_exclusively(self) -> bool:
        """Whether, of two writers that create one name here, exactly one succeeds."""
        return self.is_local or bool(remote.protocols(self.fs) & remote.OBJECT_STORES)

    def request(self, call: Callable[[Any, str], T]) -> T:
        """Return ``call(fs, path)``, tried again while the storage is out of reach."""
        fs, path = self._opened
        return request(str(self), lambda: call(fs, path))

    def _status(self) -> tuple[str, int] | None:
        """Return ``file`` or ``directory`` with the size, or None if nothing is here. An outage is no absence."""
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            if self.is_local:
                status = os.stat(self.url)
                return "directory" if stat.S_ISDIR(status.st_mode) else "file", status.st_size
            info = self.request(lambda fs, path: fs.info(path))
            return "directory" if info["type"] == "directory" else "file", info["size"] or 0
        return None

    def exists(self) -> bool:
        """Say whether a file or folder is here."""
        return self._status() is not None

    def is_file(self) -> bool:
        """Say whether a file is here."""
        return (self._status() or "-")[0] == "file"

    def is_folder(self) -> bool:
        """Say whether a folder is here."""
        return (self._status() or "-")[0] == "directory"

    def size(self) -> int:
        """Return the bytes of a file, or of all files below a folder."""
        kind, size = self._status() or ("file", 0)
        return size if kind == "file" else sum(self.files().values())

    def stamp(self) -> tuple[str, int, str] | None:
        """Return a file's name, its size and what changes whenever it does, if anything does."""
        if self.is_stream or self.url.lower().startswith(("http:", "https:")):  # fsspec's key for those is the URL
            return None
        if self.is_local:
            status = os.stat(self.path)
            return str(self), status.st_size, f"{status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}"
        return str(self), self.size(), self.request(lambda fs, path: fs.ukey(path))

    def children(self) -> list[str]:
        """Return the sorted names in this folder, or none if it is absent."""
        try:
            if self.is_local:
                return sorted(os.listdir(self.url))
            paths = self.request(lambda fs, path: fs.ls(path, detail=False))
        except (FileNotFoundError, NotADirectoryError):
            return []
        return sorted({posixpath.basename(p.rstrip("/")) for p in paths if p.strip("/") != self.path.strip("/")})

    def files(self) -> dict[str, int]:
        """Return the size of every file below this folder, by its relative path."""
        if self.is_local:
            return disk.files(self.url) if self.is_folder() else {}
        # Unless told to raise, fsspec passes over the folders that it cannot list.
        errors = {} if remote.protocols(self.fs) & remote.OBJECT_STORES else {"on_error": "raise"}
        try:
            found = self.request(lambda fs, path: fs.find(path, detail=True, **errors))
        except FileNotFoundError:
            return {}
        root = self.path.strip("/") + "/"
        sizes = {path.lstrip("/"): info["size"] or 0 for path, info in found.items() if info["type"] != "directory"}
        return {path[len(root) :]: size for path, size in sizes.items() if path.startswith(root) and path[-1] != "/"}

    def open(self, buffered: bool = True) -> IO[bytes]:
        """Open the file to read. Unless `buffered`, a remote read fetches no more than it is asked for."""
        if self.is_local:
            return open(self.url, "rb")
        download: Any = remote.Download(self.fs, self.path, str(self))
        return io.BufferedReader(download, remote.READ_BYTES) if buffered else download

    def read(self) -> bytes:
        """Return the whole file."""
        if self.is_local:
            with self.open() as file:
                return file.read()
        return self.request(lambda fs, path: fs.cat_file(path))

    def writing(self) -> contextlib.AbstractContextManager[IO[bytes]]:
        """Open a file that nobody reads yet, which need not wait for the disk."""
        if not self.is_local:
            return self.replacing()
        os.makedirs(self.parent.url, exist_ok=True)
        return open(self.url, "wb")

    def replacing(self) -> contextlib.AbstractContextManager[IO[bytes]]:
        """Open a file that appears whole when the block ends, and not at all if it fails."""
        return disk.replacing(self.url) if self.is_local else remote.replacing(self.fs, self.path, str(self))

    def write(self, data: bytes, durable: bool = True) -> None:
        """Replace the file in one step or, if nobody reads it yet and it need not be `durable`, just write it."""
        if not self.is_local and self.creates_exclusively:
            self.request(lambda fs, path: fs.pipe_file(path, data))
            return
        with self.replacing() if durable else self.writing() as file:
            file.write(data)

    def remove_file(self) -> None:
        """Delete a file, if it exists. Its name is never taken for a pattern, as fsspec's ``rm`` takes it."""
        with contextlib.suppress(FileNotFoundError):
            if self.is_local:
                os.remove(self.url)
            else:
                self.request(lambda fs, path: fs.rm_file(path))

    def remove_named(self, names: Collection[str]) -> None:
        """Delete some of this folder's files, and then the folder if it holds no others."""
        remove_files([self / name for name in self.children() if name in names])
        if self.is_local:
            disk.sweep(self.url)
            with contextlib.suppress(OSError):
                os.rmdir(self.url)

    def remove(self) -> None:
        """Delete the file or the folder and all below it, if it exists, or say why that failed."""
        if self.is_local:
            return disk.remove(self.url)
        if not (names := self.files()) and self.is_file():
            return self.remove_file()
        remove_files([self / name for name in names])
        if left := names and self.files().keys() & names:
            raise OutageError(f"{self / min(left)} is still there after it was deleted; run this again")
        if not self.creates_exclusively:  # a true file system, whose empty folders stay
            with contextlib.suppress(FileNotFoundError):
                for folder in sorted(self.request(lambda fs, path: fs.find(path, withdirs=True)), reverse=True):
                    self.request(lambda fs, _: fs.rmdir(folder))


def remove_files(files: list[Location]) -> None:
    """Delete files, each by a request of its own, since S3's library drops the failures of a batch."""
    if len(files) > 1 and not files[0].is_local and files[0].creates_exclusively:
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(Location.remove_file, files))
    else:
        for file in files:
            file.remove_file()


PathLike = str | os.PathLike[str] | Location
