"""Where and within what limits a job runs."""

import json
import math
import os
import pathlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from distgssl.base.errors import InputError
from distgssl.base.location import Location, PathLike
from distgssl.base.options import Number, Options, Path, Values, Whole, option
from distgssl.base.sizes import parse_size

BUDGET_FRACTION = 0.7
"""How much of a machine's free memory, or a worker's limit, a job takes by default. Dask pauses at 0.8."""


class Size(Values):
    """Bytes, as people write them."""

    def check(self, name: str, value: Any) -> Any:
        parse_size(value)
        return value


class StorageOptions(Values):
    """A mapping, which the command line gives as JSON or in a file. No error repeats it, since it may hold secrets."""

    def parse(self, text: str) -> dict[str, Any]:
        try:
            options = FromFile(json.loads(pathlib.Path(text[1:]).read_text("utf-8-sig") if text[:1] == "@" else text))
        except (OSError, ValueError, TypeError):
            raise InputError("expected a JSON object, or @FILE for a readable file that holds one") from None
        options.file = text[1:] if text[:1] == "@" else None
        return options


class FromFile(dict[str, Any]):
    """Options that remember their file, so that no output replaces it."""

    file: str | None = None


@dataclass(frozen=True)
class ClusterOptions(Options):
    """Which cluster a job runs on, if any."""

    workers: int | None = option(None, Whole(1, 1024), "start a Dask cluster on this machine, on loopback only")
    scheduler: Any = option(None, Values("ADDRESS"), "use a running Dask cluster: an address, client or cluster")
    tls_ca_file: PathLike | None = option(None, Path(), "the certificate authority for a tls:// scheduler")
    tls_cert: PathLike | None = option(None, Path(), "the certificate for it")
    tls_key: PathLike | None = option(None, Path(), "the private key for it")


@dataclass(frozen=True)
class Settings(Options):
    """The limits that `connect` and every computing function share."""

    memory: str | int | None = option(
        None, Size("SIZE"), "the most that each process holds, like 4GB (70% of the free)"
    )
    threads: int | None = option(None, Whole(1, 4096), "threads in each process (all cores)")
    scratch: PathLike | None = option(None, Path("DIR"), "each process's local disk")
    work_dir: PathLike | None = option(None, Path("URL"), "a folder that all workers share")
    checkpoint_every: float = option(300.0, Number(0, math.inf, "[]"), "seconds between checkpoints")
    worker_timeout: float = option(60.0, Number(2, math.inf, "[]"), "seconds of silence after which a worker is lost")
    storage_options: Mapping[str, Any] | None = option(
        None, StorageOptions("JSON|@FILE"), "fsspec's, for all URLs or by prefix"
    )
    whole_process: bool = False
    """The budget covers the whole process, not only what the job adds to it."""

    def __post_init__(self) -> None:
        super().__post_init__()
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
