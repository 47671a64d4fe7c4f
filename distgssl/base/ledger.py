"""All that one call reads and writes, so that no output lands on an input or on another output."""

import contextlib
import os
import posixpath

from distgssl.base import remote
from distgssl.base.errors import InputError
from distgssl.base.location import Location


def _resolved(file: Location) -> str:
    """Spell a place in one way, whatever links and whichever of its back end's protocols name it."""
    if file.is_local:
        return os.path.normcase(os.path.realpath(file.path)).replace(os.sep, "/")
    return f"{min(remote.protocols(file.fs))}://{posixpath.normpath(file.path.partition('?')[0]).strip('/')}"


def _is_same(a: Location, b: Location) -> bool:
    if a.is_local and b.is_local:
        with contextlib.suppress(OSError):  # this also sees hard links, mounts and names that differ in case
            return os.path.samefile(a.path, b.path)
    return a.is_local == b.is_local and _resolved(a) == _resolved(b)


def is_within(file: Location, folder: Location) -> bool:
    """Say whether a location is `folder` or lies below it."""
    if file.is_local and folder.is_local:
        file = Location(os.path.realpath(file.path))
        while not _is_same(file, folder):
            if file.parent.url == file.url:
                return False
            file = file.parent
        return True
    return file.is_local == folder.is_local and (_resolved(file) + "/").startswith(_resolved(folder) + "/")


class Ledger:
    """The inputs and outputs of a call. Each entry is held against the earlier ones, so their order does not matter.

    Attributes
    ----------
    outputs : dict
        By keyword. One that was refused is no longer here, so not even a failure's report goes there.
    """

    def __init__(self) -> None:
        self.outputs: dict[str, Location] = {}
        self._inputs: list[tuple[Location, str, tuple[str, ...]]] = []

    def reads(self, files: list[Location], role: str = "an input", replaced_by: tuple[str, ...] = ()) -> None:
        """Record files, or folders with all below them, that only the outputs `replaced_by` may write to."""
        entries = [(file.origin or file, role, replaced_by) for file in files if not file.is_stream]
        self._inputs += entries
        for name in list(self.outputs):
            self._check(name, entries)

    def writes(self, name: str, target: Location) -> Location:
        """Record an output. A stream replaces nothing, so several outputs may share one."""
        others = [(other, f"the {key}", ()) for key, other in self.outputs.items() if not other.is_stream]
        self.outputs[name] = target
        self._check(name, [*self._inputs, *others])
        return target

    def _check(self, name: str, entries: list[tuple[Location, str, tuple[str, ...]]]) -> None:
        target = self.outputs[name]
        for file, role, replaced_by in () if target.is_stream else entries:
            if name not in replaced_by and (is_within(target, file) or is_within(file, target)):
                del self.outputs[name]
                where = "is" if _is_same(target, file) else f"overlaps {file}, which is"
                raise InputError(f"the {name} {target} {where} {role} of this job; write it elsewhere")
