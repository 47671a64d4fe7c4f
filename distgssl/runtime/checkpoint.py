"""Saving and restoring the loops that a solve is in.

A solve is deterministic, so it resumes by running again from the top: each loop that was open finds its saved
state under the same path and jumps to its step, and each remembered result is read back, not recomputed.
Rows are saved by node number, so any number of ranks can resume.
"""

import contextlib
import copy
import json
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from isal.isal_zlib import crc32

from distgssl.base import owners, records
from distgssl.base.errors import DistgsslError
from distgssl.base.location import Location
from distgssl.base.monitor import Monitor
from distgssl.linalg.vectors import Loop, Vector
from distgssl.runtime.comm import Comm
from distgssl.runtime.memory import StoredVector
from distgssl.store.manifest import digest

T = TypeVar("T")
NAME = re.compile(rf"checkpoint-(?P<identity>[0-9a-f]{{32}})-(?P<time>\d{{20}})-(?P<job>{owners.OWNED})")


class CheckpointLostError(DistgsslError):
    """The checkpoint that a solve resumed from was removed before all of it was read."""


@dataclass
class Effort:
    """What a solve has done so far."""

    width: int
    """The most columns that a product takes at once."""
    passes: int = 0
    trace: dict[str, list[float]] = field(default_factory=dict)
    """Each solver's residuals, iteration by iteration."""


class _Frame:
    def __init__(self, path: str) -> None:
        self.path = path
        self.state: Loop | None = None
        self.entered: Counter[str] = Counter()
        self.remembered: dict[str, Loop] = {}


@dataclass(frozen=True)
class CheckpointFolder:
    """Where one job files its checkpoints, beside those of other jobs, which may be the same job run at once."""

    root: Location
    identity: str
    job: str = field(default_factory=owners.owned_name)

    def _all(self) -> list[re.Match[str]]:
        return list(filter(None, map(NAME.fullmatch, self.root.children())))

    def fresh_name(self) -> str:
        """Name a new checkpoint."""
        return f"checkpoint-{self.identity}-{time.time_ns():020d}-{self.job}"

    def latest(self) -> dict[str, Any] | None:
        """Return the index of the newest whole checkpoint of this solve, whoever saved it."""
        for name in reversed([name[0] for name in self._all() if name["identity"] == self.identity]):
            with contextlib.suppress(FileNotFoundError, ValueError, KeyError, TypeError):
                index = json.loads((self.root / name / "index.json").read())
                if digest(index["content"]) == index["sha256"]:
                    return index["content"]
        return None

    def clear(self) -> None:
        """After a solve, delete its checkpoints but for those still being written, and any that are a week old."""
        for name in self._all():
            ended = name["job"] == self.job or owners.is_orphan(name["job"])
            same = name["identity"] == self.identity and (ended or (self.root / name[0] / "index.json").exists())
            if same or int(name["time"]) < time.time_ns() - owners.ABANDONED_SECONDS * 10**9:
                (self.root / name[0]).remove()


class Checkpoints:
    """The resumable loops of one rank."""

    def __init__(
        self,
        folder: CheckpointFolder,
        every: float,
        comm: Comm,
        parts: range,
        monitor: Monitor,
        effort: Effort,
        new: Callable[..., Vector],
    ) -> None:
        self._folder, self._every, self._comm, self._parts = folder, every, comm, parts
        self._monitor, self._effort, self._new = monitor, effort, new
        self._stack = [_Frame("")]
        self._saved: dict[str, Any] = {}
        self._files: dict[str, Any] = {}
        self._last = time.monotonic()
        self._previous: str | None = None
        self._paused = self.resumed = self.due = False
        self.count = 0

    def is_due(self) -> bool:
        """Say whether it is time to save. It is not while a saved state has yet to be reached."""
        return not self._saved and time.monotonic() - self._last >= self._every

    def _enter(self, name: str) -> _Frame:
        parent = self._stack[-1]
        parent.entered[name] += 1
        step = "" if parent.state is None else parent.state.step
        self._stack.append(_Frame(f"{parent.path}@{step}/{name}#{parent.entered[name]}"))
        return self._stack[-1]

    def loop(self, name: str, start: Callable[[], dict[str, Any]]) -> Iterator[Loop]:
        """Yield a loop's state once for each step, without end. `start` makes it, unless it was saved."""
        frame = self._enter(name)
        try:
            saved = self._saved.pop(frame.path, None)
            frame.state = state = Loop(**({"step": 0, **start()} if saved is None else self._decode(saved)))
            while True:
                frame.entered.clear()
                frame.remembered.clear()
                yield state
                state.step += 1
                if self.due and not self._paused:
                    frame.remembered.clear()
                    self._save()
        finally:
            self._stack.remove(frame)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Save nothing during a block of short loops whose results no state holds."""
        self._paused, before = True, self._paused
        self._enter("paused")
        try:
            yield
        finally:
            self._paused = before
            self._stack.pop()

    def remember(self, name: str, compute: Callable[[], T]) -> T:
        """Return a result that later checkpoints of this step carry, so that it is computed only once."""
        frame = self._enter(name)
        try:
            saved = self._saved.pop(frame.path, None)
            value = compute() if saved is None else self._decode(saved)["value"]
        finally:
            self._stack.remove(frame)
        self._stack[-1].remembered[frame.path] = Loop(value=value)
        return value

    def _save(self) -> None:
        vectors: list[Vector] = []

        def number(vector: StoredVector) -> dict[str, Any]:
            vectors.append(vector)
            return {"vector": len(vectors) - 1, "kind": [vector.columns, vector.dtype.name, vector.hot, vector.lasting]}

        states = {frame.path: frame.state for frame in self._stack if frame.state is not None}
        for frame in self._stack:
            states.update(frame.remembered)
        encoded = {path: records.encode(vars(state), StoredVector, number) for path, state in states.items()}
        name = self._comm.gather(self._folder.fresh_name())[0]
        file, places, offset = f"{name}/{self._comm.rank}", {}, 0
        with (self._folder.root / file).writing() as out:
            for j, vector in enumerate(vectors):
                for i, p in enumerate(self._parts):
                    self._monitor.check()
                    data = vector[i].reshape(-1).view(np.uint8).data
                    places[f"{j}.{p}"] = (file, offset, len(data), crc32(data))
                    offset += len(data)
                    out.write(data)
        files = {key: place for places_of_rank in self._comm.gather(places) for key, place in places_of_rank.items()}
        if self._comm.rank == 0:
            content = {"name": name, "states": encoded, "files": files, **vars(self._effort)}
            content = json.loads(json.dumps(content))
            index = {"content": content, "sha256": digest(content)}
            (self._folder.root / name / "index.json").write(json.dumps(index).encode())
            if self._previous:
                (self._folder.root / self._previous).remove()
        self._previous, self._last, self.due = name, time.monotonic(), False
        self.count += 1

    def _read(self, place: list[Any]) -> bytes:
        file, offset, size, checksum = place
        with contextlib.suppress(FileNotFoundError), (self._folder.root / file).open(buffered=False) as stream:
            stream.seek(offset)
            if len(data := stream.read(size)) == size and crc32(data) == checksum:
                return data
        raise CheckpointLostError(f"{self._folder.root / file} is damaged or gone")

    def resume(self, index: dict[str, Any] | None) -> None:
        """Take up a checkpoint if every rank finds its part whole. Otherwise the solve starts afresh."""
        if index is None or index["width"] != self._effort.width:
            return
        try:
            for key, place in index["files"].items():
                if int(key.split(".")[1]) in self._parts:
                    self._read(place)
            whole = True
        except CheckpointLostError:
            whole = False
        if all(self._comm.gather(whole)):
            self._saved, self._files, self.resumed = dict(index["states"]), index["files"], True
            self._previous = index["name"]
            self._effort.passes, self._effort.trace = index["passes"], copy.deepcopy(index["trace"])

    def _decode(self, record: Any) -> Any:
        try:
            return records.decode(record, self._restore)
        except ValueError as error:
            raise CheckpointLostError(str(error)) from None

    def _restore(self, saved: dict[str, Any]) -> Vector:
        (columns, dtype, *flags), places = saved["kind"], [self._files[f"{saved['vector']}.{p}"] for p in self._parts]
        vector = self._new(
            [place[2] // (columns * np.dtype(dtype).itemsize) for place in places], columns, dtype, *flags
        )
        for i, place in enumerate(places):
            vector[i][:] = np.frombuffer(self._read(place), dtype).reshape(-1, columns)
        return vector
