"""The keywords that many functions share, and checks on the values of options."""

import difflib
import importlib
import math
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any, TypedDict

from distgssl.base.errors import InputError
from distgssl.base.location import PathLike


class RunOptions(TypedDict, total=False):
    """Where a job runs. See `connect`; `quiet` turns the progress bar off."""

    scheduler: Any
    workers: int | None
    threads: int | None
    memory: str | int | None
    scratch: PathLike | None
    work_dir: PathLike | None
    checkpoint_every: float | None
    worker_timeout: float | None
    storage_options: Mapping[str, Any] | None
    tls_ca_file: PathLike | None
    tls_cert: PathLike | None
    tls_key: PathLike | None
    quiet: bool
    report: PathLike | None


class InputOptions(RunOptions, total=False):
    """How edges are read. See `ingest`."""

    format: str | None
    delimiter: str | None
    header: bool | None
    source: str | int | None
    target: str | int | None
    weights: str | int | None
    decimal: str | None
    encoding: str
    undirected: bool
    skip_bad_rows: bool
    vertices: Any
    reverse_hosts: bool
    partitions: int | None


class Options(InputOptions, total=False):
    """What becomes of a result: `output` is passed to `Result.write`, and `plot` to `Result.plot`.

    `label_column` names the column of classes in a table of labels.
    """

    output: PathLike | None
    parts: bool | None
    plot: PathLike | None
    dry_run: bool
    label_column: str | int | None


def flag(name: str) -> str:
    """Spell a keyword as its flag."""
    return "--" + name.replace("_", "-")


def suggestion(word: str, choices: Collection[str]) -> str:
    """Offer the nearest choice, if one is near."""
    close = difflib.get_close_matches(str(word).lower(), choices, 1)
    return f"; did you mean {close[0]!r}?" if close else ""


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Check that an option is one of some words."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{flag(name)} {value}: choose from {', '.join(choices)}{suggestion(value, choices)}")
    return value


def number(name: str, value: Any, low: float, high: float = math.inf, closed: str = "") -> float:
    """Check that an option is a number between two bounds. `closed` names the ones allowed: ``[``, ``]``."""
    valid = isinstance(value, Real) and not isinstance(value, bool)
    if not (valid and (low < value < high or (value == low and "[" in closed) or (value == high and "]" in closed))):
        limits = [f"{'at least' if '[' in closed else 'above'} {low:g}"]
        limits += [f"{'at most' if ']' in closed else 'below'} {high:g}"] if high < math.inf else []
        raise InputError(f"{flag(name)} {value}: give a number {' and '.join(limits)}")
    return float(value)


def count(name: str, value: Any, low: int = 1, high: float = math.inf) -> int:
    """Check that an option is a whole number."""
    if number(name, value, low, high, "[]" if high < math.inf else "[") % 1:
        raise InputError(f"{flag(name)} {value}: give a whole number")
    return int(value)


def need(module: str, extra: str) -> Any:
    """Import a library that an extra installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"this needs the package's `{extra}` extra: pip install '.[{extra}]' in its folder ({error})"
        ) from None
