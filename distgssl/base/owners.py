"""Which process made something, and whether that process is certainly gone.

File locks cannot say: on many shared file systems, a lock is seen only on the host that took it.
"""

import contextlib
import functools
import hashlib
import os
import re
import secrets
import socket
from pathlib import Path

OWNED = r"(?P<machine>[0-9a-f]{12})-(?P<pid>\d+)-[0-9a-f]{12}"
ABANDONED_SECONDS = 7 * 86400
"""After this long without a sign of life, a process on another machine counts as gone too."""


@functools.cache
def machine() -> str:
    """Name the space in which process ids mean something. Hosts and containers can share a host name."""
    parts = [socket.gethostname()]
    with contextlib.suppress(OSError):
        parts.append(Path("/proc/sys/kernel/random/boot_id").read_text())
        parts.append(os.readlink("/proc/self/ns/pid"))
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:12]


def owned_name() -> str:
    """Return a fresh name that says which process made it."""
    return f"{machine()}-{os.getpid()}-{secrets.token_hex(6)}"


def process_status(pid: int) -> str:
    """Say whether a process of this machine is ``running``, ``stopped`` (as by Ctrl-Z) or ``gone``."""
    import psutil

    try:
        status = psutil.Process(pid).status()
    except psutil.NoSuchProcess:
        return "gone"
    except psutil.AccessDenied:
        return "running"
    return {psutil.STATUS_ZOMBIE: "gone", psutil.STATUS_STOPPED: "stopped"}.get(status, "running")


def is_orphan(name: str) -> bool:
    """Say whether a name holds an `owned_name` of a process on this machine that has ended."""
    owner = re.search(OWNED, name)
    if not owner or owner["machine"] != machine() or int(owner["pid"]) == os.getpid():
        return False
    return process_status(int(owner["pid"])) == "gone"
