"""Zip and tar archives, whose members are named as if the archive were a folder: ``data.zip/edges.csv``."""

import contextlib
import re
import shutil
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from typing import IO, Any

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.formats.streams import reading

ARCHIVE = re.compile(
    r"(?i)(?P<archive>.*?\.(zip|tgz|tar(\.gz|\.bz2|\.xz)?))(/(?P<members>[^?]*(\?(?!.*=).*)?))?(?P<query>\?.*)?"
)


@contextlib.contextmanager
def _members(archive: Location) -> Iterator[dict[str, Callable[[], Any]]]:
    with reading(archive.__str__), archive.open() as stream:
        if archive.name.lower().endswith(".zip"):
            with zipfile.ZipFile(stream) as zipped:
                if any(each.flag_bits & 1 for each in zipped.infolist()):
                    raise InputError(f"{archive}: the archive is encrypted; unpack it first")
                yield {m.filename: lambda m=m: zipped.open(m) for m in zipped.infolist() if not m.is_dir()}  # type: ignore[misc]
        else:
            with tarfile.open(fileobj=stream) as tar:
                yield {m.name.removeprefix("./"): lambda m=m: tar.extractfile(m) for m in tar if m.isfile()}  # type: ignore[misc]


def unpack(archive: Location, choose: Callable[[list[str]], list[str]], folder: Location) -> list[Location]:
    """Copy the members that `choose` picks under `folder`. Their own folders are not recreated."""
    copies = []
    with _members(archive) as members:
        for number, name in enumerate(choose(sorted(members))):
            copy = folder / str(number) / (re.split(r"[/\\:]", name)[-1].strip(".") or "member")
            copy.alias = f"{archive}/{name}"
            member: IO[bytes]
            with members[name]() as member, copy.writing() as out:
                shutil.copyfileobj(member, out, 1 << 20)
            copies.append(copy)
    return copies
