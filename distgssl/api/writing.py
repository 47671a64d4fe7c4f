"""Writing the pieces of a table as one file, or as a folder of Parquet parts."""

import contextlib
import os
import re
import secrets

from distgssl.api.tables import Piece, fitted
from distgssl.base import disk
from distgssl.base.errors import DistgsslError
from distgssl.base.location import Location, remove_files
from distgssl.base.workspace import Workspace
from distgssl.formats.output import PART, encode_rows, open_output, output_kind, write_parquet
from distgssl.formats.streams import compression
from distgssl.runtime.engine import Engine


def _encode(item: tuple[int, Piece], kind: str, zipped: bool) -> tuple[bytes, int]:
    return encode_rows(item[1](), kind, item[0] == 0, zipped)


def _make(piece: Piece) -> object:
    return piece()


def _write_part(item: tuple[int, Piece], folder: Location, token: str) -> None:
    name = f"part-{item[0]:06d}-{token}.parquet"
    with (folder / name).replacing() as file:
        write_parquet([item[1]()], file)


def write_parts(pieces: list[Piece], target: Location, engine: Engine) -> None:
    """Have workers write the parts. A local folder appears whole; a remote one is whole once it has ``_SUCCESS``."""

    token = secrets.token_hex(4)

    def fill(folder: Location) -> None:
        fitted(engine.tasks(), pieces).map("writing", _write_part, list(enumerate(pieces)), folder, token)

    def remove_parts(new: bool) -> None:
        names = [name for name in target.children() if re.fullmatch(PART, name) and (token in name) == new]
        remove_files([target / name for name in names])

    if not target.is_local:
        if (target / "_SUCCESS").exists():
            (target / "_SUCCESS").remove_file()
        try:
            fill(target)
        except BaseException:
            with contextlib.suppress(DistgsslError):
                remove_parts(new=True)
            raise
        remove_parts(new=False)
        (target / "_SUCCESS").write(b"")
        return
    target = Location(os.path.realpath(target.path))
    with Workspace(target.parent) as staging:
        new, old = staging.location / "new", staging.location / "old"
        engine.check_visible(staging.location)
        os.mkdir(new.path)
        if target.is_folder():
            disk.copy_access(target.path, new.path)
        elif target.exists():  # whoever could not read the file must not read its parts
            os.chmod(new.path, (mode := os.stat(target.path).st_mode & 0o666 | 0o600) | (mode & 0o444) >> 2)
        fill(new)
        (new / "_SUCCESS").write(b"")
        try:
            if target.exists():
                os.rename(target.path, old.path)
            os.rename(new.path, target.path)
        finally:
            if old.exists() and not target.exists():
                os.rename(old.path, target.path)
    disk.sync_names(target.parent.path)


def write_table(pieces: list[Piece], target: Location | None, parts: bool, engine: Engine) -> int:
    """Write to a file or to standard output. Returns how many values were marked to stay text in spreadsheets."""
    kind, marked = output_kind(target, parts), 0
    if parts and target:
        write_parts(pieces, target, engine)
        return 0
    with open_output(target) as file:
        if kind == "parquet":
            write_parquet(fitted(engine.tasks(), pieces).stream("writing", _make, pieces), file)
            return 0
        zipped = bool(target and compression(target))
        for data, count in fitted(engine.tasks(), pieces).stream(
            "writing", _encode, list(enumerate(pieces)), kind, zipped
        ):
            file.write(data)
            marked += count
    return marked
