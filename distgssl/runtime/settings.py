"""Where and within what limits a job runs."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from distgssl.base.errors import InputError
from distgssl.base.location import Location, PathLike
from distgssl.base.sizes import parse_size

SHARE = 0.7
"""How much of a machine's free memory, or a worker's limit, a job takes by default. Dask pauses at 0.8."""


@dataclass(frozen=True)
class Settings:
    """The options that `connect` and every computing function share."""

    memory: str | int | None = None
    threads: int | None = None
    scratch: PathLike | None = None
    work_dir: PathLike | None = None
    checkpoint_every: float = 300.0
    worker_timeout: float = 60.0
    storage_options: Mapping[str, Any] | None = None
    whole_process: bool = False
    """The budget covers the whole process, not only what the job adds to it."""

    def __post_init__(self) -> None:
        if self.memory is not None:
            parse_size(self.memory)
        if self.threads is not None and not (isinstance(self.threads, int) and 1 <= self.threads <= 4096):
            raise InputError(f"--threads {self.threads}: give a whole number from 1 to 4096")
        if not self.checkpoint_every >= 0 or not self.worker_timeout >= 2:
            raise InputError("--checkpoint-every must be at least 0 seconds, and --worker-timeout at least 2")
        if self.scratch is not None and not self.locate(self.scratch).is_local:
            raise InputError("--scratch must be a local folder; shared storage goes in --work-dir")

    def __repr__(self) -> str:
        return f"Settings(memory={self.memory!r}, threads={self.threads})"

    @property
    def budget(self) -> int | None:
        """The bytes that the user allowed each process, if any."""
        return None if self.memory is None else parse_size(self.memory)

    def locate(self, path: PathLike) -> Location:
        """Give a path the storage options of the longest prefix that it has."""
        if isinstance(path, Location):
            return path
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"expected a path, not {type(path).__name__}")
        url, options = os.fspath(path), self.storage_options or {}
        if "://" not in url:
            return Location(url)
        # A prefix ends at a slash, so that one bucket's keys never go to another whose name starts alike.
        prefixes = [key for key in options if "://" in key and (url + "/").startswith(key.removesuffix("/") + "/")]
        common = {key: value for key, value in options.items() if "://" not in key}
        return Location(url, **(options[max(prefixes, key=len)] if prefixes else common))
