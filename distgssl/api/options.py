"""The keywords that many functions share, and checks on the values of options."""

import math
from collections.abc import Collection, Mapping
from typing import Any, TypedDict

from distgssl.base.location import PathLike
from distgssl.base.options import Choice, Number, Whole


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
    quoting: str | None
    bipartite: bool | None
    vertex_id_column: str | int | None
    vertex_name_column: str | int | None
    vertex_delimiter: str | None
    vertex_header: bool | None
    vertex_quoting: str | None


class SeedOptions(InputOptions, total=False):
    """How labels or seeds are read."""

    node_column: str | int | None
    label_column: str | int | None
    weight_column: str | int | None
    ignore_class: Any
    unlabelled: Any
    label_delimiter: str | None
    label_header: bool | None
    label_quoting: str | None
    label_decimal: str | None


class Options(SeedOptions, total=False):
    """What becomes of a result: `output` is passed to `Result.write`, and `plot` to `Result.plot`."""

    output: PathLike | None
    parts: bool | None
    plot: PathLike | None
    dry_run: bool


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Check that an option is one of some words."""
    return Choice(*choices).check(name, value)


def number(name: str, value: Any, low: float, high: float = math.inf, closed: str = "") -> float:
    """Check that an option is a number between two bounds. `closed` names the ones allowed: ``[``, ``]``."""
    return Number(low, high, closed).check(name, value)


def count(name: str, value: Any, low: int = 1, high: float = math.inf) -> int:
    """Check that an option is a whole number."""
    return Whole(low, high).check(name, value)
