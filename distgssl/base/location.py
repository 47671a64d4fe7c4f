"""A path or URL together with the credentials that open it."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
import secrets
import time
from collections.abc import Iterator
from functools import cached_property
from typing import IO, Any

from distgssl.base.errors import InputError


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

    def __str__(self) -> str:
        if self.is_local:
            return self.url
        return re.sub(
            r"(?<=://)([^/]*|[^/:]*:(?!\d+/).*)@|\?.*" + ("" if self.url.startswith("http") else "=.*"), "", self.url
        )

    def __repr__(self) -> str:
        return f"Location({str(self)!r})"

    def __truediv__(self, name: str) -> Location:
        return Location(f"{self.url}/{name}", **self.options)

    def __getstate__(self) -> dict[str, Any]:
        return {"url": self.url, "is_local": self.is_local, "options": self.options}

    @cached_property
    def _opened(self) -> tuple[Any, str]:
        import fsspec

        if self.is_local:
            return fsspec.filesystem("file"), self.url
        try:
            # Other processes write here too, so a remembered listing would be a stale one.
            return fsspec.url_to_fs(self.url, **{"use_listings_cache": False, **self.options})
        except (ImportError, ValueError) as error:
            raise InputError(f"{self}: {error} (for S3, install the package's `s3` extra)") from None

    @property
    def fs(self) -> Any:
        """The fsspec file system."""
        return self._opened[0]

    @property
    def path(self) -> str:
        """The path inside `fs`."""
        return self._opened[1]

    @property
    def name(self) -> str:
        """The last part of the path."""
        return posixpath.basename(str(self))

    @property
    def parent(self) -> Location:
        """The folder that holds this location."""
        return Location(posixpath.dirname(self.url), **self.options)

    def at(self, path: str) -> Location:
        """Return another path of the same file system."""
        if self.is_local or "://" in path:
            return Location(path, **self.options)
        return Location(self.url.removesuffix(self.path.lstrip("/")) + path.lstrip("/"), **self.options)

    def exists(self) -> bool:
        """Say whether a file or folder is here."""
        return bool(self.fs.exists(self.path))

    def children(self) -> list[str]:
        """Return the sorted names in this folder, or none if it is absent."""
        try:
            paths = self.fs.ls(self.path, detail=False)
        except (FileNotFoundError, NotADirectoryError):
            return []
        return sorted(posixpath.basename(p.rstrip("/")) for p in paths if p.rstrip("/") != self.path)

    def open(self, mode: str = "rb", **options: Any) -> IO[bytes]:
        """Open the file, making its folder first if it is to be written."""
        if "w" in mode and self.is_local:
            os.makedirs(self.parent.path, exist_ok=True)
        return self.fs.open(self.path, mode, **options)

    def read(self) -> bytes:
        """Return the whole file."""
        return self.fs.cat_file(self.path)

    def put(self, data: bytes) -> None:
        """Write a file that nobody reads yet, without waiting for the disk."""
        if self.is_local:
            os.makedirs(self.parent.path, exist_ok=True)
        self.fs.pipe_file(self.path, data)

    @contextlib.contextmanager
    def replacing(self) -> Iterator[IO[bytes]]:
        """Open a file that appears whole when the block ends, and not at all if it fails."""
        if not self.is_local:
            upload = self.open("wb", autocommit=False)
            try:
                with upload:
                    yield upload
            except BaseException:
                upload.discard()  # type: ignore[attr-defined]
                raise
            upload.commit()  # type: ignore[attr-defined]
            return
        target = Location(os.path.realpath(self.path))
        draft = target.parent / f".{target.name[:100]}.{secrets.token_hex(4)}.partial"
        try:
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            for wait in (0.05, 0.2, 1, 3) if os.name == "nt" else ():  # Windows refuses while a reader has it open
                with contextlib.suppress(PermissionError):
                    return os.replace(draft.path, target.path)
                time.sleep(wait)
            os.replace(draft.path, target.path)
        finally:
            draft.remove()

    def write(self, data: bytes) -> None:
        """Replace the file in one step."""
        with self.replacing() as file:
            file.write(data)

    def remove(self) -> None:
        """Delete the file or the folder and all below it, if it exists."""
        with contextlib.suppress(FileNotFoundError):
            self.fs.rm(self.path, recursive=True)


PathLike = str | os.PathLike[str] | Location
