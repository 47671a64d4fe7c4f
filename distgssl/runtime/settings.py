"""Where and within what limits a job runs."""

import contextlib
import ctypes
import math
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import pyarrow as pa

from distgssl.base.errors import InputError
from distgssl.base.location import Location, PathLike
from distgssl.base.sizes import MB, parse_size

SHARE = 0.7
"""How much of a machine's free memory, or a worker's limit, a job takes by default. Dask pauses at 0.8."""
LIBRARIES = 330 * MB
"""What a process holds once it has imported the libraries and compiled the kernels."""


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


def _cgroup(*names: str) -> list[float]:
    """Read the numbers of the first control-group file that exists and sets a limit."""
    for name in names:
        with contextlib.suppress(OSError, ValueError):
            return [float(word) for word in Path("/sys/fs/cgroup", name).read_text().split()]
    return []


def machine_threads() -> int:
    """Count the cores that this process or its container may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _cgroup("cpu.max")
    return min(cores, math.ceil(quota[0] / quota[1])) if quota else cores


def machine_memory() -> int:
    """Return the bytes that are free for this process, within its container's or SLURM job's limit."""
    limits = _cgroup("memory.max", "memory/memory.limit_in_bytes")
    if os.environ.get("SLURM_MEM_PER_NODE", "0").lstrip("0").isdecimal():
        limits.append(int(os.environ["SLURM_MEM_PER_NODE"]) << 20)
    return int(min([psutil.virtual_memory().available, *(limit - resident() for limit in limits)]))


def resident() -> int:
    """Return this process's resident bytes."""
    return psutil.Process().memory_info().rss


def release_freed() -> None:
    """Have the allocators return what one stage has freed, since the next may ask a different one for memory."""
    if resident() > LIBRARIES:
        pa.default_memory_pool().release_unused()
        if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
            trim(0)
