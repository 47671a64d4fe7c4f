"""A record of an ingest's finished tasks, from which the same ingest carries on after it was killed.

Ingest is deterministic, so it resumes by running again from the top, with the recorded answers in place of the tasks.
Nothing waits for the disk, so a record counts only on the machine that wrote it, until that restarts.
"""

import contextlib
import itertools
import json
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import psutil

from distgssl.base import owners, records
from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.base.tasks import Tasks
from distgssl.formats.source import Rejects
from distgssl.store.manifest import digest

T = TypeVar("T")
NAME = re.compile(r"ingest-(?P<store>[0-9a-f]{16})-(?P<job>[0-9a-f]{16})-(?P<time>\d{20})")


def _describe(value: Location | Rejects) -> str | int:
    """Record a file by its name alone, which holds no credentials, and skipped rows by their count."""
    return value.name if isinstance(value, Location) else value.count


@dataclass(frozen=True)
class Journaled:
    """`Tasks` that record their answers in a folder."""

    tasks: Tasks
    folder: Location
    slots: int
    """As at the start. How many fit a later stage can differ between runs, and must not change its tasks."""
    stages: Iterator[int] = field(default_factory=itertools.count)
    reused: list[str] = field(default_factory=list)
    """The stages of which some tasks did not have to run again."""

    memory = property(lambda self: self.tasks.memory)
    most = property(lambda self: self.tasks.most)

    def _restore(self, described: str | int) -> Location | Rejects:
        return self.folder / described if isinstance(described, str) else Rejects(True, described)

    def fit(self, size: int, purpose: str) -> "Journaled":
        """Run fewer at once if that gives each `size` bytes, or refuse the job."""
        return replace(self, tasks=self.tasks.fit(size, purpose))

    def map(self, stage: str, function: Callable[..., T], items: Sequence[Any], *shared: Any) -> list[T]:
        """Return ``function(item, *shared)`` for each item."""
        return list(self.stream(stage, function, items, *shared))

    def stream(self, stage: str, function: Callable[..., T], items: Sequence[Any], *shared: Any) -> Iterator[T]:
        """Yield them in order. Each is recorded before it is yielded, so its inputs may then be deleted."""
        folder = self.folder / f"stage-{next(self.stages)}"
        recorded = set(folder.children())
        done = next(i for i in itertools.count() if str(i) not in recorded)
        self.reused.extend([stage] if done else [])
        for i in range(done):
            yield records.decode(json.loads((folder / str(i)).read()), self._restore)
        for i, answer in enumerate(self.tasks.stream(stage, function, items[done:], *shared), done):
            record = records.encode(answer, Location | Rejects, _describe)
            with (folder / str(i)).replacing() as out:
                out.write(json.dumps(record).encode())
            yield answer


def _living_owners(folder: Location) -> list[str]:
    return [name for name in (folder / "owners").children() if not owners.is_orphan(name)]


def _adopt(folder: Location, owner: str) -> bool:
    """Take a folder, unless another process has it too. Of two that try at once, at least one sees the other."""
    (folder / f"owners/{owner}").write(b"", durable=False)
    if _living_owners(folder) == [owner]:
        return True
    (folder / f"owners/{owner}").remove_file()
    return False


@contextlib.contextmanager
def journaled(tasks: Tasks, root: Location, store: Location, job: Any) -> Iterator[Journaled]:
    """Take up the record of an ingest that `job` describes, or start one. It stays if the ingest is interrupted.

    What other ingests of this store have left is deleted, as is anything a week old.
    """
    started = owners.machine(), round(psutil.boot_time() / 10)
    place, identity = digest(str(store))[:16], digest([job, started, tasks.memory, tasks.slots])[:16]
    owner, folder = owners.owned_name(), None
    for name in filter(None, map(NAME.fullmatch, root.children())):
        old = int(name["time"]) < time.time_ns() - owners.ABANDONED_SECONDS * 10**9
        running = any(owners.machine() in each for each in _living_owners(root / name[0]))
        if (old and not running) or (name["store"] == place and _adopt(root / name[0], owner)):
            if name["job"] == identity and not (folder or old) and (root / name[0] / "whole").exists():
                folder = root / name[0]
            else:
                _delete(root / name[0])
    if folder is None:
        _adopt(folder := root / f"ingest-{place}-{identity}-{time.time_ns():020d}", owner)
        (folder / "whole").write(b"", durable=False)
    resumable = False
    try:
        yield Journaled(tasks, folder, tasks.slots)
    except BaseException as error:
        resumable = not isinstance(error, InputError | OSError)  # these would recur, and a full disk needs the room
        raise
    finally:
        with contextlib.suppress(Exception):  # a later ingest will, and the job's own outcome must not be hidden
            (folder / f"owners/{owner}").remove_file() if resumable else _delete(folder)


def _delete(folder: Location) -> None:
    """Delete a folder, its mark first, so that what a kill leaves of it is never taken up."""
    (folder / "whole").remove_file()
    folder.remove()
