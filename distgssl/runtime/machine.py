"""The cores and memory that this process may use, within the limits of its container or SLURM job."""

import contextlib
import ctypes
import functools
import math
import os
import sys
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa

from distgssl.base.sizes import MB

LIBRARIES = 330 * MB
"""What a process holds once it has imported the libraries and compiled the kernels."""
CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


@functools.cache
def _cgroup_files(root: Path, membership: Path, controller: str, name: str) -> list[Path]:
    """Find a file in this process's control groups and those above them, of both versions. Each one's limit binds.

    Dask reads only the topmost group's memory, which in a SLURM job or systemd unit is the whole machine's.
    """
    own = {"": "/", controller: "/"}
    with contextlib.suppress(OSError):
        for line in membership.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own.update({each: path for each in controllers.split(",") if each in own})
    below = {each: Path(path.lstrip("/")) for each, path in own.items()}
    files = (root / each / group / name for each, path in below.items() for group in (path, *path.parents))
    return list(filter(os.path.exists, files))


def _numbers(*files: Path) -> list[int]:
    """Read files that hold a limit. An absent file, ``max`` and -1 mean none."""
    with contextlib.suppress(OSError, ValueError):
        numbers = [int(word) for file in files for word in file.read_text().split()]
        return numbers if min(numbers) > 0 else []
    return []


def _slurm(name: str) -> int:
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _slurm_cores() -> int:
    return _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE")


def machine_threads() -> int:
    """Count the cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    new, old = (_cgroup_files(CGROUPS, MEMBERSHIP, "cpu", name) for name in ("cpu.max", "cpu.cfs_quota_us"))
    for quota in [*map(_numbers, new), *(_numbers(file, file.with_name("cpu.cfs_period_us")) for file in old)]:
        cores = min(cores, math.ceil(quota[0] / quota[1])) if quota else cores
    return min(cores, _slurm_cores() or cores)


def memory_limit() -> int:
    """Return the most that this process could ever hold."""
    limits = [psutil.virtual_memory().total, _slurm("MEM_PER_NODE") << 20]
    limits.append(_slurm("MEM_PER_CPU") * max(1, _slurm_cores()) << 20)
    for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
        limits += [limit for file in _cgroup_files(CGROUPS, MEMBERSHIP, "memory", name) for limit in _numbers(file)]
    return min(filter(None, limits))


def machine_memory(limit: int) -> int:
    """Return the bytes that are free for this process, which has this `memory_limit`."""
    return min(psutil.virtual_memory().available, limit - resident())


@functools.lru_cache(1)
def _process(pid: int) -> psutil.Process:
    return psutil.Process(pid)


def resident() -> int:
    """Return this process's resident bytes."""
    return _process(os.getpid()).memory_info().rss


def reuse_freed(size: int) -> None:
    """Have the allocator keep about so many freed bytes for each thread, which would otherwise fault them in again.

    glibc keeps twice the largest block under 32 MiB that it has mapped and freed; see M_MMAP_THRESHOLD in mallopt(3).
    """
    np.empty(min(size // 2, 32 * MB), np.uint8)


def release_freed() -> None:
    """Have the allocators return what one stage has freed, since the next may ask a different one for memory."""
    if resident() > LIBRARIES:
        pa.default_memory_pool().release_unused()
        if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
            trim(0)
